/* Graphs written as text. Statements end with ';', and an op is named after its first output.
 *
 *     x : f32[2,?];   c = 0.5;   y = Add x c;   z = TypeCast y f16;   out y z;
 *     y mean variance = LayerNorm x epsilon=0.1 begin_norm_axis=-1;   s = ReduceSum x axes=[0,1]
 *     dim n 0 8;   past : f32[n,4];   all = Concat past x axis=0 f32[n+2,4];   out all;   state 0
 * past
 *
 * "dim n 0 8 count" is computed from the tensor `count`. A type among an op's words describes its
 * first output. A float attribute has a point. */
#ifndef SUPPORT_GRAPH_TEXT_H
#define SUPPORT_GRAPH_TEXT_H

#include <graph/rvgraph.h>

#include "support/test.h"

/* Adds the statements to the graph, up to the first that fails. */
rvg_status graph_add_text(rvg_graph *graph, const char *text);
rvg_graph *graph_from_text(const char *text);

rvg_id tensor_named(const rvg_graph *graph, const char *name);

/* With one thread. Null `rules` gives the shipped ones; else they are switched off. */
rvg_context *context_with_rules(const char *rules);

/* Likewise, with threads that share even the smallest step. */
rvg_context *context_with_threads(const char *rules, int threads);

rvg_partitions *partition_text(rvg_context *context, const char *text);

/* Such as "sdpa(s p o) single(y)". It lasts until the next call. */
const char *summarise_partitions(const rvg_partitions *partitions);

#endif
