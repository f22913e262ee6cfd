/* Giving some of a graph's open dimensions their values. */
#ifndef GRAPH_FIX_DIMS_H
#define GRAPH_FIX_DIMS_H

#include "graph/ir.h"

/* Puts the values in place of those named dimensions, which stay in the table. The caller then
 * infers every op again. After a failure the graph can only be destroyed. */
rvg_status graph_fix_dims(rvg_graph *graph, const struct dim_values *fixed);

/* Empties the table if nothing in the graph is open. */
void graph_forget_unused_dims(rvg_graph *graph);

#endif
