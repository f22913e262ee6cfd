/* Seeded values for the variables of a rule. */
#ifndef GRAPH_PATTERN_SAMPLE_H
#define GRAPH_PATTERN_SAMPLE_H

#include "graph/pattern/rule.h"

/* Consecutive numbers go through every rank and range of values, and then on at random. */
enum { SAMPLE_CYCLE = 63, NUDGES = 8 };

struct sample_choice {
    size_t number;
    bool is_roomy; /* large enough for the rule's windows, and so slower */
};

struct sample {
    rvg_graph *graph; /* holds the variables as constants */
    struct binding bindings[MAX_VARIABLES];
    struct dims runs[MAX_VARIABLES]; /* that bindings point to */
    bool is_extreme;                 /* so that one side may overflow where the other does not */
};

/* Each `nudge` from 1 to NUDGES moves the values its own way, by a few units in their last place.
 * The caller destroys the graph, also after a failure. */
rvg_status sample_make(const rvg_allocator *allocator, const struct rule *rule,
                       struct sample_choice choice, int nudge, struct sample *sample);

#endif
