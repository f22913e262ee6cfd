/* The tree of an expression. Nodes are immutable once made, and may be shared. */
#ifndef GRAPH_PATTERN_NODE_H
#define GRAPH_PATTERN_NODE_H

#include "graph/op_table.h"
#include "graph/pattern/lexer.h"

enum { MAX_MATCH_OPS = 256, MAX_RULE_NODES = 1024, MAX_CHAIN_TERMS = 8, NO_VARIABLE = -1 };

struct kind_set {
    uint64_t bits[(OP_KIND_COUNT + 63) / 64];
};

static inline bool kind_set_has(const struct kind_set *set, enum op_kind kind)
{
    return set->bits[kind / 64] >> (kind % 64) & 1;
}

static inline void kind_set_add(struct kind_set *set, enum op_kind kind)
{
    set->bits[kind / 64] |= UINT64_C(1) << (kind % 64);
}

void kind_set_merge(struct kind_set *set, const struct kind_set *other);
size_t kind_set_count(const struct kind_set *set);

/* Member `index`, in the table's order; OP_KIND_COUNT past the last. */
enum op_kind kind_set_member(const struct kind_set *set, size_t index);

enum node_type {
    NODE_ANY,      /* _ */
    NODE_DOT,      /* . */
    NODE_VARIABLE, /* x */
    NODE_NUMBER,   /* 0.5 */
    NODE_OP,       /* an op of one of `kinds`; the children are its first inputs */
    NODE_CHAIN,    /* a + b + c or a * b * c, in any grouping */
    NODE_CHOICE,   /* a | b */
    NODE_PIPE,     /* a -> b -> c */
    NODE_REPEAT,   /* a{min,max} */
    NODE_LET,      /* its child, whose result is `variable` */
    NODE_MEASURE,  /* x.rank, or x.dim(`number`) */
    NODE_LIST,     /* [a, b]; the children are formulas, and at most one run */
    NODE_RUN,      /* name..., or with NO_VARIABLE a bare ... */
};

enum measure {
    MEASURE_RANK,
    MEASURE_SHAPE,
    MEASURE_DIM,
    MEASURE_LEAST, /* of a dimension; 0 for an open one */
    MEASURE_ELEMENTS,
    MEASURE_READERS,
    MEASURE_COUNT
};

struct attr_pattern {
    rvg_attr attr;
    const struct node *formula; /* or a list of them; null if `attr` holds the value */
};

struct node {
    enum node_type type;
    struct text_position location;
    VEC(const struct node *) children;
    struct kind_set kinds;
    VEC(struct attr_pattern) attrs;
    double number;
    int variable;
    enum measure measure;
    size_t min, max;

    /* Derived by node_make. */
    struct kind_set all_kinds; /* of every op within */
    struct kind_set opening;   /* of the ops that a match may begin at */
    uint32_t variables; /* bit i: variable i stands in it, other than in an attribute or a shape */
    size_t min_ops, max_ops;
    size_t size;     /* in nodes, written out */
    size_t variants; /* the ways to settle its choices, up to some large number */
    bool has_dot;    /* one that the stage before it must fill */
    size_t reach;    /* the most ops from that dot through the result */
};

/* Whether a number is an integer that a double holds exactly. */
bool is_whole(double number);

/* `kind` is Add, Subtract, Multiply or Divide. */
double calculate(enum op_kind kind, double a, double b);

/* Whether it is an op with neither inputs nor attributes. */
bool node_is_bare_op(const struct node *node);

/* Completes a draft and checks it against the limits. */
rvg_status node_make(struct arena *arena, const struct node *draft, const struct node **node);

/* `left` and `right` joined by NODE_CHOICE or NODE_PIPE. */
rvg_status node_join(struct arena *arena, enum node_type type, const struct node *left,
                     const struct node *right, const struct node **node);

/* `left` and `right` joined by Add, Subtract, Multiply or Divide. */
rvg_status node_arithmetic(struct arena *arena, enum op_kind kind, bool in_any_grouping,
                           const struct node *left, const struct node *right,
                           const struct node **node);

/* Rewrites a node to stand after `->`: a call with inputs but no dot is fed through its first.
 * With `always_first`, so is an op without inputs, which is otherwise fed through any. */
rvg_status node_as_stage(struct arena *arena, bool always_first, const struct node **node);

/* Rewrites a node to stand as an input: a repetition that nothing feeds is fed by `_`. */
rvg_status node_as_operand(struct arena *arena, const struct node **node);

#endif
