/* Fusion rules that would join two partitions, written from the ops that those hold. */
#ifndef EXPLAIN_SUGGEST_CANDIDATES_H
#define EXPLAIN_SUGGEST_CANDIDATES_H

#include "explain/suggest/outcome.h"
#include "graph/pattern/node.h"

struct candidate {
    const char *name; /* from its main ops; others may have the same */
    const char *keys; /* its lines of YAML, after the one with its name */
    size_t bytes;     /* of the tensors on the edges that gave it */
};

struct candidates {
    struct candidate *items;
    size_t count, capacity;
};

/* Each edge gives a rule for its kinds of op, and one that also asks for its tensor's size. Equal
 * rules are listed once, and those with the most bytes first. `feeders` are the kinds that a rule
 * need not name, since it absorbs them. */
rvg_status list_candidates(struct arena *arena, const struct outcome *outcome,
                           const struct kind_set *feeders, struct candidates *candidates);

#endif
