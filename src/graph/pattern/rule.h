/* A rule as it was read. docs/patterns.md gives the language. */
#ifndef GRAPH_PATTERN_RULE_H
#define GRAPH_PATTERN_RULE_H

#include <graph/patterns.h>

#include "graph/ir.h"
#include "graph/pattern/node.h"

enum { MAX_VARIABLES = 32 };

/* The priority of a user's rule that gives none. Every shipped rule has a lower one. */
enum { USER_PRIORITY = 100 };

/* The pattern of a partition that no rule nominated. */
#define NO_RULE_NAME "single"

enum variable_role {
    VARIABLE_TENSOR,
    VARIABLE_NUMBER, /* a float attribute of a matched op */
    VARIABLE_LET,
    VARIABLE_DIMENSION, /* an entry of a shape or of an integer attribute; never negative */
    VARIABLE_RUN,       /* any number of such entries */
};

struct variable {
    const char *name;
    enum variable_role role;
    bool is_literal, is_scalar, is_boolean, is_zeros, is_ones; /* as `where` demands */
    const struct node *shape; /* a list, if the pattern gives one */
    unsigned unchecked_ranks; /* bit i: the numerical check never saw it with rank i */
};

struct dims {
    int64_t items[RVG_MAX_RANK];
    int count;
};

/* What a variable stands for in one match. */
struct binding {
    bool is_bound;
    struct tensor *tensor; /* null for a number or a run */
    double number;
    const struct dims *run;
    int64_t open_dim; /* or 0; the number is then NaN */
};

struct rule {
    rvg_rule_info info;
    const struct item *item;
    size_t order; /* among all rules read */
    bool is_shipped;
    const struct node *pattern;     /* null if it stands for a pass */
    const struct node *replacement; /* only of a `replace` rule */
    struct kind_set absorbs;
    int64_t tile[2]; /* as `tile` gives it; 0 leaves an extent to the cost rule */
    VEC(struct variable) variables;
    VEC(const struct condition *) conditions;
    VEC(double) numbers; /* all that its text mentions */
};

/* An entry of `define` or `let`. It is parsed where it is used. */
struct definition {
    const char *name;
    VEC(const char *) parameters;
    const struct item *body;
};

/* A later one hides an earlier namesake. */
struct definitions {
    struct definition *items;
    size_t count, capacity;
};

struct rules {
    struct rule **items;
    size_t count, capacity;
};

/* Fails with the nearest name. */
rvg_status rule_named(const struct rules *rules, const char *name, size_t *index);

/* NO_VARIABLE if the rule has none of that name. */
int rule_variable(const struct rule *rule, const char *name);

/* Likewise for a token, but fails with the nearest name. */
rvg_status rule_known_variable(const struct rule *rule, const struct token *name, int *variable);

/* Reads a file's `define` into `defines` and its `rules` into `rules`. Both hold those of earlier
 * files already; a rule takes its namesake's place. */
rvg_status load_patterns(struct arena *arena, const struct item *root, bool is_shipped,
                         struct definitions *defines, struct rules *rules);

#endif
