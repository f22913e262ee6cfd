/* The op table. One row of ops.def defines an op for validation, inference and patterns. */
#ifndef GRAPH_OP_TABLE_H
#define GRAPH_OP_TABLE_H

#include <graph/graph.h>

enum op_class {
    CLASS_UNARY = 1 << 0,
    CLASS_BINARY = 1 << 1,
    CLASS_ELEMENTWISE = 1 << 2, /* a function of cpu/function.h over broadcast inputs */
    CLASS_VIEW = 1 << 3,        /* an index map of its first input */
    CLASS_COMMUTATIVE = 1 << 4,
    CLASS_REDUCTION = 1 << 5,
    CLASS_BACKWARD = 1 << 6,
    CLASS_RECURRENT = 1 << 7,
};

/* The classes that patterns can name. They end with a null name. */
extern const struct named_class {
    const char *name;
    enum op_class member;
} named_classes[];

enum op_kind {
#define OP(kind, ...) OP_##kind,
#include "graph/ops.def"
#undef OP
    OP_KIND_COUNT
};

enum { ANY_COUNT = 1 << 20, MAX_OP_ATTRS = 14 };

struct attr_schema {
    rvg_attr fallback; /* its name, its type and its default */
    bool required, boolean;
    const char *const *choices; /* of a string; they end with null */
};

/* An op's inputs, or its outputs. */
struct port_schema {
    size_t fewest, most;
    const char *names; /* in order, as in "x, weights, bias" */
};

struct inference;

struct op_schema {
    const char *name;
    unsigned classes;
    struct port_schema inputs, outputs;
    rvg_status (*infer)(struct inference *inference);
    const struct attr_schema *attrs; /* they end with a null name */
};

extern const struct op_schema op_schemas[OP_KIND_COUNT];

static inline const struct op_schema *op_schema(enum op_kind kind)
{
    return &op_schemas[kind];
}

/* OP_KIND_COUNT for a name that is none. */
enum op_kind op_kind_of(const char *name);

/* Fails with the nearest name. */
rvg_status op_kind_named(const char *name, enum op_kind *kind);

/* Offers every kind to a spelling that has been offered nothing yet. */
struct spelling;
void offer_op_kinds(struct spelling *spelling);

size_t schema_attr_count(const struct op_schema *schema);

/* Null if the op has no such attribute. */
const struct attr_schema *schema_attr(const struct op_schema *schema, const char *name);

/* Likewise, but fails with the nearest name. */
rvg_status schema_attr_named(const struct op_schema *schema, const char *name,
                             const struct attr_schema **attr);

/* Checks `given` against its schema and gives it in the schema's type and spelling. */
rvg_status attr_check(const struct attr_schema *schema, const rvg_attr *given, rvg_attr *checked);

/* Fills `attrs` in the schema's order, from `given` and the defaults. Lists are not copied. */
rvg_status attrs_resolve(const struct op_schema *schema, const rvg_attr *given, size_t count,
                         rvg_attr attrs[MAX_OP_ATTRS]);

/* The bytes of a list's items; 0 for a single value. */
size_t attr_list_bytes(const rvg_attr *attr);
bool attr_equal(const rvg_attr *a, const rvg_attr *b);

#endif
