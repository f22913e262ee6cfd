/* Matching one rule at one op, by backtracking. */
#ifndef GRAPH_PATTERN_MATCH_H
#define GRAPH_PATTERN_MATCH_H

#include "graph/passes/grouping.h"
#include "graph/passes/pass.h"
#include "graph/pattern/kind_distances.h"

enum { SHORT_MATCH_STEPS = 64, MAX_MATCH_STEPS = 50000, MAX_MATCH_DEPTH = 2048 };

/* Which repetition last visited an op, and in which attempt. */
struct visit_mark {
    const struct node *node;
    size_t attempt;
};

/* Whether the current rule has applied anywhere, and else the attempt that came closest. */
struct record {
    bool has_applied;
    struct miss deepest;
    const struct op *start; /* of that attempt */
};

/* The kind is copied here, so that skipping the ops that cannot start a rule touches no op. */
struct listed_op {
    struct op *op;
    enum op_kind kind;
};

/* The caller sets the first fields, and zeroes the rest once. */
struct matcher {
    const struct rule *rule;
    /* Called with a whole match whose conditions hold. With false, the search goes on. */
    bool (*accept)(struct matcher *m);
    void *user;
    struct grouping *grouping;      /* for `fuse` rules only, as are the next two */
    struct visit_mark *visit_marks; /* by the ops' ids */
    struct kind_distances distances;

    VEC(struct listed_op) live_ops; /* in order, as match_list_ops found them */
    struct op *ops[MAX_MATCH_OPS];
    size_t count;
    struct binding bindings[MAX_VARIABLES];
    struct dims runs[MAX_VARIABLES];  /* that bindings point to */
    const struct equation *equations; /* the latest first */

    struct tensor *value; /* what the next stage reads */
    size_t attempt, steps, depth;
    bool follows_paths, saw_branch;
    const struct group
        *owner; /* that already holds the first op; the match is then only reported */
    struct miss closest;
    struct op *closest_ops[MAX_MATCH_OPS];
    struct record record;
};

/* Fills `live_ops`. Call it again after the graph changes. */
rvg_status match_list_ops(struct matcher *m, struct partitioning *state);

/* Call it after a rule has run over the graph. A user's rule that applied nowhere is listed as
 * idle. */
rvg_status match_close_record(struct matcher *m, struct partitioning *state);

/* Matches the pattern with its result as the op's. */
bool match_ending_at(struct matcher *m, struct op *op);

/* Matches the pattern with its first stage at the op, and notes each miss on the edges that it
 * concerns. */
bool match_starting_at(struct matcher *m, struct op *op);

/* Notes why the match cannot go on as it stands, and gives false. */
bool match_miss(struct matcher *m, struct miss miss);

/* Whether the ops matched so far can run as one node. */
bool match_is_acyclic(struct matcher *m);

#endif
