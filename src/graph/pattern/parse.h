/* Expressions, from the loosest operator to the tightest:
 *
 *     a | b      a -> b      a + b  a - b      a * b  a / b      -a      a(...)  a?  a{m,n} */
#ifndef GRAPH_PATTERN_PARSE_H
#define GRAPH_PATTERN_PARSE_H

#include "graph/pattern/rule.h"

enum expression_role {
    EXPRESSION_FUSE,
    EXPRESSION_MATCH,
    EXPRESSION_REPLACE,
    EXPRESSION_CONDITION
};

/* What the names in an expression can mean. New variables are added to `rule`. */
struct scope {
    struct arena *arena;
    struct rule *rule;
    const struct definitions *defines, *lets;
    bool is_shipped; /* the tests check the file, so start-up need not */
};

rvg_status parse_expression(const struct scope *scope, enum expression_role role,
                            const struct item *item, const struct node **node);

/* Adds a choice of ops and classes to `kinds`. */
rvg_status parse_kinds(const struct scope *scope, const struct item *item, struct kind_set *kinds);

/* Parses a definition only to find its mistakes, since it may never be used. */
rvg_status parse_definition(const struct scope *scope, const struct definition *definition);

#endif
