/* Random graphs of every kind of op, with their f64 reference. Views and concatenations are
 * frequent, since layouts, preferred views and the memory plan all meet there. */
#ifndef SUPPORT_RANDOM_GRAPH_H
#define SUPPORT_RANDOM_GRAPH_H

#include "support/reference_graph.h"

enum { MAX_NODES = 24 };

struct reference_graph *random_graph(uint64_t seed);
/* Mostly windows, on images that are tall and wide enough for rings, panels and Winograd's tiles.
 */
struct reference_graph *random_network(uint64_t seed);

rvg_tensor_desc random_strides(struct reference_graph *g, rvg_tensor_desc desc);

#endif
