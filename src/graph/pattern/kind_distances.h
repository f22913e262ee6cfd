/* How far each op is from the nearest op of each kind. With it the matcher ends a repetition that
 * cannot lead to the rest of its pattern. */
#ifndef GRAPH_PATTERN_KIND_DISTANCES_H
#define GRAPH_PATTERN_KIND_DISTANCES_H

#include "graph/ir.h"
#include "graph/pattern/node.h"

/* By kind: the edges from an op to the nearest, up to UINT8_MAX. Its own kind is at 0. */
struct distances {
    uint8_t to[OP_KIND_COUNT];
};

struct kind_distances {
    struct distances *upstream, *downstream; /* by the ops' ids */
};

rvg_status kind_distances_measure(struct arena *arena, const rvg_graph *graph,
                                  struct kind_distances *measured);

/* Whether one of the kinds may lie at most `edges` away. */
bool is_within(const struct distances *distances, const struct kind_set *kinds, size_t edges);

#endif
