/* How near a rule came to matching, and what stopped it. */
#ifndef GRAPH_PATTERN_MISS_H
#define GRAPH_PATTERN_MISS_H

#include "graph/pattern/rule.h"

/* Up to CHECK_NUMBER, the graph has other ops than the pattern. After it, the ops are right but
 * were refused, which is the more useful thing to report. */
enum check {
    CHECK_COMPLETE,
    CHECK_KIND,
    CHECK_REACH,
    CHECK_INPUTS,
    CHECK_NUMBER,
    CHECK_VARIABLE,
    CHECK_SHAPE,
    CHECK_DIMENSION,
    CHECK_ATTRIBUTE,
    CHECK_CONDITION,
    CHECK_TAKEN,
    CHECK_COUNT,
    CHECK_BROADCAST,
    CHECK_SUPPORT,
    CHECK_CYCLE,
    CHECK_STEPS,
    CHECK_FIT, /* the detail is the whole message */
};

struct miss {
    enum check check;
    const struct op *op;     /* that failed the check */
    const struct node *node; /* that it was tried against */
    const char *detail;
    const struct tensor *tensor; /* that has not the wanted value or shape */
    const struct rule *rule;     /* null if none began to match */
    bool was_crossed;            /* the match went over the edge, and failed later */
    size_t depth;                /* the ops matched by then */
};

bool miss_is_closer(const struct miss *miss, const struct miss *than);

/* Null when memory runs out. */
const char *miss_describe(struct arena *arena, const struct miss *miss);

#endif
