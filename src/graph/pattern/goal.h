/* What the parts of the matcher share. A goal is something that remains to be matched. Goals live
 * on the stack, each linked to the next, and one that fails undoes what it did. */
#ifndef GRAPH_PATTERN_GOAL_H
#define GRAPH_PATTERN_GOAL_H

#include "graph/pattern/match.h"

struct goal;
typedef bool goal_function(struct matcher *m, const struct goal *goal);

struct goal {
    goal_function *run;
    const struct goal *next; /* null ends the match */
    const struct node *node;
    struct tensor *tensor;
    const struct goal *dot; /* what a '.' must match, but for its tensor; null matches anything */
    size_t index;           /* a stage, an input, a count of repetitions, or a set of terms */
    struct op *op;
    bool *was_reached;
};

/* match.c */

/* Matches the goal and those after it. A null goal ends the match: its conditions are tested. */
bool match_next(struct matcher *m, const struct goal *goal);
void begin_attempt(struct matcher *m);
void end_attempt(struct matcher *m);

/* Whether to end a repetition early when the rest of the pattern is too far away. Short attempts do
 * not, so that their miss names the op that differs. */
static inline bool looks_ahead(const struct matcher *m)
{
    return m->grouping && m->steps > SHORT_MATCH_STEPS;
}

/* Adds the op to the match if it may join, and goes on to match `next`. */
bool admit_op(struct matcher *m, struct op *op, const struct goal *next);
bool bind_variable(struct matcher *m, int variable, struct binding binding,
                   const struct goal *next);

/* match_backward.c: `tensor` is the result of `node`. */
goal_function match_result;

/* match_attrs.c: `op` has the attributes of `node`, from `index` on. */
goal_function match_attrs;

/* match_dims.c */

/* A part of the graph that the pattern describes with dimensions: an op's attribute, or else a
 * variable's tensor, which has a shape or is the value of a dimension. */
struct equation {
    const struct op *op;
    const struct attr_pattern *attr;
    const struct tensor *tensor;
    const struct node *node;
    const struct equation *next;
};

bool add_equation(struct matcher *m, struct equation equation, const struct goal *next);

/* Binds the dimensions from the equations, and calls `then` if all of those hold. */
bool match_dims(struct matcher *m, bool (*then)(struct matcher *m));

#endif
