/* Copies of a graph, of a part of one, and as bytes. Constants are shared, never copied. */
#ifndef GRAPH_COPY_H
#define GRAPH_COPY_H

#include <graph/partition.h>

#include "base/codec.h"
#include "graph/ir.h"

/* Every id holds in the clone. */
rvg_status graph_clone(const rvg_allocator *allocator, const rvg_graph *graph, rvg_graph **clone);

/* A graph of `ops`, given in topological order, at a cost that depends on them alone. Op i of it is
 * ops.items[i], and End ops follow. Its ports are `inputs` and `outputs`, in order; whatever else
 * the ops read is a constant. */
rvg_status graph_extract(const rvg_allocator *allocator, const rvg_graph *graph, rvg_ids ops,
                         rvg_ids inputs, rvg_ids outputs, rvg_graph **part);

/* Appends all that defines the graph, with each constant as its size and digest, and then
 * `outputs`, which is null or has one for each End. Equal graphs give equal bytes on every machine;
 * graph_key.c gives the format. */
rvg_status graph_key_append(struct encoder *key, const rvg_graph *graph,
                            const rvg_tensor_desc *outputs);

#endif
