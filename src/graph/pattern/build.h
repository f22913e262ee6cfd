/* Adds the ops of a `match` or a `replace` expression to a graph. */
#ifndef GRAPH_PATTERN_BUILD_H
#define GRAPH_PATTERN_BUILD_H

#include "graph/pattern/rule.h"

struct builder {
    rvg_graph *graph;
    const struct rule *rule;
    const struct binding *given; /* for the rule's variables */
    rvg_dtype dtype;             /* of numbers */
    struct op *before;           /* null puts the ops last */
    const char *name;            /* of the ops */
    size_t variant;              /* settles the choices; it is below the node's count of variants */
    /* Unless it is 0, each f32 result is moved as by rounding, up or down as its next bit says. */
    uint32_t jitter;
    rvg_id first_op; /* of the expression that is being built */
    struct binding used[MAX_VARIABLES];
};

/* The result is always that of a new op. After a failure the ops added so far remain. */
rvg_status build_expression(struct builder *builder, const struct node *node,
                            struct tensor **result);

#endif
