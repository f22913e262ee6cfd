/* The kinds that a primitive has beside the graph's ops. oneDNN has each as one post-op. */
#ifndef GRAPH_PRIMITIVE_FORMULAS_H
#define GRAPH_PRIMITIVE_FORMULAS_H

#include <graph/graph.h>

bool has_formula(const char *kind);

/* As rvg_graph_add_op. A Sum's last input is the output's old content. */
rvg_status add_formula(rvg_graph *graph, const rvg_op_desc *op, rvg_id *result);

#endif
