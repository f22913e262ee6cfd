/* The expression language: what a kernel computes for one element, as a DAG of typed nodes.
 *
 * Building never fails on the spot. The first error sticks to `status`, with its message set, and
 * whoever consumes the expression returns it. Equal nodes are shared, and unused ones cost nothing.
 * Nodes are evaluated in about the order in which they were made, except that a load waits until
 * it is needed: make them in an order that keeps few values alive. */
#ifndef CPU_EXPR_H
#define CPU_EXPR_H

#include <graph/tensor.h>

#include "base/arena.h"

enum { MAX_PORTS = 80, MAX_EXPR_INPUTS = 3 };

/* The types that are computed with. Memory has more: a load widens, and a store narrows.
 *
 * TYPE_F16 allows twice the lanes; a target without Zvfh computes it in f32. Only expr_convert
 * leads into it and out of it, which costs nothing after a load from f16 or before such a store. */
enum expr_type { TYPE_F32, TYPE_S32, TYPE_S64, TYPE_MASK, TYPE_F16, TYPE_COUNT };

enum {
    FOR_FLOAT = 1 << TYPE_F32,
    FOR_INTEGERS = 1 << TYPE_S32 | 1 << TYPE_S64,
    FOR_MASK = 1 << TYPE_MASK,
    FOR_F16 = 1 << TYPE_F16,
    FOR_FLOATS = FOR_FLOAT | FOR_F16,
    FOR_NUMBERS = FOR_FLOAT | FOR_INTEGERS,
    FOR_BITS = FOR_INTEGERS | FOR_MASK,
    FOR_ALL = FOR_NUMBERS | FOR_MASK,
};

/* X(OP, inputs, the types of its last input). Floats round to nearest; integers wrap. */
#define EXPR_OPS(X)                                                                         \
    X(CONSTANT, 0, FOR_ALL)                                                                 \
    X(LOAD, 0, FOR_ALL)                                                                     \
    X(LOAD_AT, 1, FOR_INTEGERS)                                                             \
    X(STORE, 1, FOR_ALL)                                                                    \
    X(FOLD_TAPS, 1, FOR_FLOATS)                                                             \
    X(FOLD_INTO, 1, FOR_FLOAT)                                                              \
    X(ADD, 2, FOR_NUMBERS | FOR_F16)                                                        \
    X(SUB, 2, FOR_NUMBERS | FOR_F16)                                                        \
    X(MUL, 2, FOR_NUMBERS | FOR_F16)                                                        \
    X(DIV, 2, FOR_NUMBERS)           /* see docs/accuracy.md; integer x / 0 is -1 */        \
    X(FMA, 3, FOR_FLOATS)            /* a * b + c, rounded once */                          \
    X(FNMA, 3, FOR_FLOATS)           /* c - a * b, rounded once */                          \
    X(MAX, 2, FOR_NUMBERS | FOR_F16) /* NaN if either is; a zero may have either sign */    \
    X(MIN, 2, FOR_NUMBERS | FOR_F16) /* likewise */                                         \
    X(MAX_NUMBER, 2, FOR_FLOATS)     /* cheaper: the other input if one is NaN */           \
    X(MIN_NUMBER, 2, FOR_FLOATS)     /* likewise */                                         \
    X(ABS, 1, FOR_FLOATS)                                                                   \
    X(COPY_SIGN, 2, FOR_FLOAT) /* a's magnitude with b's sign */                            \
    X(SQRT, 1, FOR_FLOAT)                                                                   \
    X(QUOTIENT, 2, FOR_FLOAT)   /* cheaper a / b: 1 ulp, for finite a and 1 <= b < 2^126 */ \
    X(HUGE_ANGLE, 3, FOR_FLOAT) /* see expr_mend_huge_angle */                              \
    X(AND, 2, FOR_BITS)                                                                     \
    X(OR, 2, FOR_BITS)                                                                      \
    X(XOR, 2, FOR_BITS)                                                                     \
    X(SHIFT_LEFT, 2, FOR_INTEGERS)  /* by b modulo the width */                             \
    X(SHIFT_RIGHT, 2, FOR_INTEGERS) /* likewise, filling with zeros */                      \
    X(EQUAL, 2, FOR_NUMBERS)        /* these four give a mask */                            \
    X(NOT_EQUAL, 2, FOR_NUMBERS)                                                            \
    X(LESS, 2, FOR_NUMBERS | FOR_F16)                                                       \
    X(LESS_EQUAL, 2, FOR_NUMBERS)                                                           \
    X(SELECT, 3, FOR_NUMBERS | FOR_F16)  /* mask a ? b : c */                               \
    X(CONVERT, 1, FOR_NUMBERS | FOR_F16) /* to integers, see expr_truncate */               \
    X(LOOK_UP, 1, FOR_NUMBERS)           /* see expr_look_up */                             \
    X(BITCAST, 1, FOR_NUMBERS)                                                              \
    X(NARROW, 1, FOR_NUMBERS) /* see expr_cast; no kernel meets it */

#define AS_ENUMERATOR(OP, inputs, types) EXPR_##OP,
enum expr_op { EXPR_OPS(AS_ENUMERATOR) EXPR_OP_COUNT };
#undef AS_ENUMERATOR

/* How a port's elements follow one another along a row. */
enum port_columns {
    COLUMNS_CONTIGUOUS,
    COLUMNS_BROADCAST, /* one element for the whole row */
    COLUMNS_STRIDED,
};

/* How a port moves from one tap to the next. What is loaded from one that moves may reach a store
 * only through expr_fold_taps. */
enum port_taps { TAPS_NONE, TAPS_STEPPED, TAPS_LISTED };

/* A matrix in memory. Its address and strides come at run time: see stream.h. */
struct port {
    /* It is one word, so that it is passed in a register. */
    _Alignas(uint64_t) uint8_t dtype; /* rvg_dtype */
    uint8_t columns;                  /* enum port_columns */
    uint8_t taps;                     /* enum port_taps */
    bool same_every_row;              /* its row stride is 0, so its values may stay in registers */
    bool is_index;  /* an s32 port with no memory: an element's value is its address */
    bool unused[3]; /* in place of padding, since kernels are looked up by these bytes */
};

/* A position in `nodes`. Inputs come before their users. */
typedef int32_t expr_id;

struct expr_node {
    uint8_t op, type;
    uint8_t port; /* of a load, a store, a look-up or a fold into it */
    uint8_t fold; /* the op that a fold applies */
    expr_id inputs[MAX_EXPR_INPUTS];
    int64_t immediate; /* a constant's bits, the bytes added to a port's address, or a dtype */
};

struct expr {
    struct arena *arena;
    rvg_status status;
    VEC(struct expr_node) nodes;
    VEC(struct port) ports;
};

/* An empty one. */
struct expr expr_make(struct arena *arena);

/* Ports are numbered from 0, in the order in which they are added. */
int expr_port(struct expr *e, struct port port);

expr_id expr_float(struct expr *e, float value);
expr_id expr_integer(struct expr *e, enum expr_type type, int64_t value);
expr_id expr_number(struct expr *e, enum expr_type type, double value);

/* `offset` is in bytes. A store casts to the port's type. It may overwrite only elements that
 * its own value was computed from, or on RVV that an earlier store's value was loaded from through
 * the same port. There is no other order between loads and stores. */
expr_id expr_load(struct expr *e, int port, int64_t offset);
void expr_store(struct expr *e, int port, int64_t offset, expr_id value);

/* Loads from so many bytes past the port's element. Offsets of TYPE_S32 are not negative. They may
 * vary along a row only if the port has COLUMNS_BROADCAST. */
expr_id expr_load_at(struct expr *e, int port, expr_id offsets);

/* Casts `key` to s8 or u8, and gives the element that its bits count to among the 256 bytes at a
 * port's base. The port has COLUMNS_BROADCAST, and is the same in every row. */
expr_id expr_look_up(struct expr *e, int port, rvg_dtype key_dtype, expr_id key);

/* A fold's op is ADD, MUL, MAX, MIN, MAX_NUMBER or MIN_NUMBER; over nothing it gives the op's
 * identity. A sum of products may skip the products' rounding.
 *
 * expr_fold_taps folds `value` over the taps, in order. All such folds share one loop, so none may
 * read another.
 *
 * expr_fold_into folds it, in some fixed order, into what an f32 port already holds: along each row
 * if the port has COLUMNS_BROADCAST, which excludes MUL, and else down the rows, for which the port
 * is contiguous and the same in every row. All such folds of one expression go the same way. */
expr_id expr_fold_taps(struct expr *e, enum expr_op op, expr_id value);
void expr_fold_into(struct expr *e, enum expr_op op, int port, expr_id value);

/* The inputs have one type. */
expr_id expr_unary(struct expr *e, enum expr_op op, expr_id a);
expr_id expr_binary(struct expr *e, enum expr_op op, expr_id a, expr_id b);
expr_id expr_ternary(struct expr *e, enum expr_op op, expr_id a, expr_id b, expr_id c);

/* A binary op whose second input is a constant, converted to a's type. */
expr_id expr_with(struct expr *e, enum expr_op op, expr_id a, double b);

/* Any type to any. A number becomes a mask by != 0, and a mask becomes 0 or 1. */
expr_id expr_convert(struct expr *e, enum expr_type type, expr_id a);

/* The value that memory of `dtype` would give back. A type narrower than 32 bits rounds to nearest
 * even. Integers and 8-bit floats saturate, and NaN is the greatest integer. */
expr_id expr_cast(struct expr *e, rvg_dtype dtype, expr_id a);

/* Between f32 and s32. */
expr_id expr_bitcast(struct expr *e, enum expr_type type, expr_id a);

static inline expr_id expr_add(struct expr *e, expr_id a, expr_id b)
{
    return expr_binary(e, EXPR_ADD, a, b);
}

static inline expr_id expr_sub(struct expr *e, expr_id a, expr_id b)
{
    return expr_binary(e, EXPR_SUB, a, b);
}

static inline expr_id expr_mul(struct expr *e, expr_id a, expr_id b)
{
    return expr_binary(e, EXPR_MUL, a, b);
}

static inline expr_id expr_fma(struct expr *e, expr_id a, expr_id b, expr_id c)
{
    return expr_ternary(e, EXPR_FMA, a, b, c);
}

static inline expr_id expr_select(struct expr *e, expr_id mask, expr_id a, expr_id b)
{
    return expr_ternary(e, EXPR_SELECT, mask, a, b);
}

/* `reduced`, which nothing else reads, but where x is huge its exact reduction: see huge_angle.h.
 * `quarter_turns` is 0 or 1. */
static inline expr_id expr_mend_huge_angle(struct expr *e, expr_id reduced, expr_id x,
                                           int quarter_turns)
{
    return expr_ternary(e, EXPR_HUGE_ANGLE, reduced, x, expr_float(e, (float)quarter_turns));
}

/* Makes a failure stick, unless one already has: expr_fail(e, RVG_FAIL(...)). */
expr_id expr_fail(struct expr *e, rvg_status status);

/* For those who read or rewrite expressions. */

expr_id expr_add_node(struct expr *e, struct expr_node node);
enum expr_type expr_type_of(const struct expr *e, expr_id id);
int expr_input_count(enum expr_op op);

static inline bool expr_loads(const struct expr_node *node)
{
    return node->op == EXPR_LOAD || node->op == EXPR_LOAD_AT;
}

/* The type that holds values of `dtype`; TYPE_COUNT if that is no type. */
enum expr_type expr_type_for(rvg_dtype dtype);

float expr_fold_identity(enum expr_op op);

static inline bool type_is_float(enum expr_type type)
{
    return FOR_FLOATS >> type & 1;
}

/* Whether a node is a float constant, and which. One of TYPE_F16 is yet to be rounded. */
bool expr_is_float(const struct expr *e, expr_id id, float *value);

/* What EXPR_CONVERT makes of a float: it truncates and saturates, and NaN is the greatest. */
int64_t expr_truncate(enum expr_type type, double value);

/* What a node's value changes with. */
enum variation {
    VARIES_BY_COLUMN = 1 << 0,
    VARIES_BY_ROW = 1 << 1,
    VARIES_BY_TAP = 1 << 2,
    VARIES_AFTER_TAPS = 1 << 3, /* it reads a fold over the taps */
};

uint32_t port_variation(const struct port *port);

struct expr_usage {
    int32_t uses; /* by nodes that are needed; a store counts as used once */
    uint32_t variation;
};

/* One entry for each node, from `arena`. Returns the expression's status, or refuses a misplaced
 * tap. */
rvg_status expr_analyse(const struct expr *e, struct arena *arena, struct expr_usage **usage);

#endif
