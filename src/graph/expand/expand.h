/* Composite ops: those that are defined by other ops, such as most gradients. */
#ifndef GRAPH_EXPAND_H
#define GRAPH_EXPAND_H

#include <graph/partition.h>

#include "graph/ir.h"

bool op_is_composite(const struct op *op);

/* Whether it is a gather that graph_expand_ops may move ahead of the ops that compute its data. */
bool op_may_go_ahead(const struct op *op);

/* RVG_UNSUPPORTED unless the op's types allow its expansion. */
rvg_status check_composite(const struct op *op);

/* Puts simple ops, with the next ids, in the place of a composite one. Its outputs keep their ids.
 * After a failure the graph can only be destroyed. */
rvg_status graph_expand_op(rvg_graph *graph, struct op *op);

/* Expands the composite ops among `ops`, which are in topological order, and lists in their place
 * the ops that do their work. */
rvg_status graph_expand_ops(struct arena *arena, rvg_graph *graph, rvg_ids *ops);

#endif
