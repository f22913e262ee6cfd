/* Arithmetic on the numbers that a match binds, in conditions, shapes and attributes. A formula is
 * a tree of nodes: numbers, variables and measures, joined by + - * and /. */
#ifndef GRAPH_PATTERN_FORMULA_H
#define GRAPH_PATTERN_FORMULA_H

#include "graph/pattern/rule.h"

bool is_formula(const struct node *node);

/* The variables that a node mentions, but that are not bound. Bit i stands for variable i. */
uint32_t unbound_variables(const struct node *node, const struct binding *bindings);

/* NaN if it depends on what is unknown, so that no comparison holds. */
double formula_value(const struct node *formula, const struct binding *bindings);

/* Fails unless the value is whole. */
rvg_status formula_integer(const struct node *formula, const struct binding *bindings,
                           int64_t *integer);

/* The values of a list, with `rest` in the place of a bare `...`. */
rvg_status list_values(const struct node *list, const struct binding *bindings,
                       const struct dims *rest, struct dims *values);

/* The place of the list's `...` or `name...`; its length if it has none. */
size_t list_run_index(const struct node *list);

#endif
