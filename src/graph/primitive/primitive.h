/* A primitive of the public API as a cache key, and as a graph. */
#ifndef GRAPH_PRIMITIVE_PRIMITIVE_H
#define GRAPH_PRIMITIVE_PRIMITIVE_H

#include <graph/primitive.h>

#include "base/codec.h"

/* Appends all that defines the primitive. No graph's key begins as these bytes do. It refuses a
 * description whose pointers, counts or modes are wrong. */
rvg_status primitive_key_append(struct encoder *key, const rvg_primitive_desc *primitive);

struct primitive_graph {
    rvg_graph *graph;
    const rvg_tensor_desc *outputs; /* to compile it with; they live as long as the graph */
    rvg_id summand;                 /* the input that a Sum reads, or RVG_NO_ID */
};

/* The description has passed primitive_key_append. The caller destroys the graph, also after a
 * failure. */
rvg_status primitive_graph_build(const rvg_allocator *allocator,
                                 const rvg_primitive_desc *primitive,
                                 struct primitive_graph *built);

#endif
