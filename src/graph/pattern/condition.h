/* The entries of `where`: `x is [not] a|b`, or a comparison such as `x.rank <= 4` or `2 * d < n`.
 */
#ifndef GRAPH_PATTERN_CONDITION_H
#define GRAPH_PATTERN_CONDITION_H

#include "graph/pattern/parse.h"

/* Adds a condition on the variables of the rule's pattern. */
rvg_status parse_condition(const struct scope *scope, const struct item *item);

const char *condition_text(const struct condition *condition);

/* It holds too where a variable is not bound, as in a choice that was not taken. */
bool condition_holds(const struct condition *condition, const struct binding *bindings);

/* Whether the numerical check may rely on it. The others, on types and sizes, cannot be met by
 * small f32 samples, so the rule must be right without them. */
bool condition_narrows_check(const struct condition *condition);

#endif
