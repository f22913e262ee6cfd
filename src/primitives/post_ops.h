/* Post-ops: elementwise functions that run on a primitive's result before it is stored.
 *
 * A chain is a small DAG. It covers oneDNN's eltwise, binary and prelu post-ops, and its sum is an
 * add whose operand is the memory that the chain stores to. */
#ifndef PRIMITIVES_POST_OPS_H
#define PRIMITIVES_POST_OPS_H

#include "cpu/expr.h"

enum { MAX_POST_OPS = 32, MAX_POST_OP_INPUTS = 3, MAX_POST_OP_PARAMS = 2, MAX_STORES = 8 };

enum value_kind {
    VALUE_NONE,
    VALUE_RESULT,  /* what the primitive computed; before a fold, its source */
    VALUE_ARG,     /* an argument with the chain's dims, in any strides */
    VALUE_POST_OP, /* an earlier post-op of this chain */
    VALUE_PARAM,   /* one of the post-op's own params, as an f32 literal */
    VALUE_INDEX,   /* the s32 position along this axis of the chain's dims */
};

struct value {
    _Alignas(uint16_t) uint8_t kind; /* aligned, so that it is copied in one move */
    uint8_t index;
};

static const struct value RESULT_VALUE = {VALUE_RESULT};

static inline bool same_value(struct value a, struct value b)
{
    return a.kind == b.kind && a.index == b.index;
}

/* Whether an input of a post-op is a param, or not there at all. */
static inline bool value_is_literal(struct value value)
{
    return value.kind == VALUE_NONE || value.kind == VALUE_PARAM;
}

struct post_op {
    uint8_t function; /* a row of cpu/function.h */
    uint8_t dtype;    /* of its result; a change of type is a conversion */
    struct value inputs[MAX_POST_OP_INPUTS];
    float params[MAX_POST_OP_PARAMS];
};

/* `values` has the inputs that are not literals. An unknown function, or inputs that do not fit it,
 * stick to `e` as RVG_INVALID. */
expr_id post_op_apply(struct expr *e, const struct post_op *op, const expr_id *values,
                      bool allows_f16);

bool post_op_is(const struct post_op *op, const char *function);
bool post_op_quantizes(const struct post_op *op);

struct store {
    struct value value;
    uint16_t arg; /* with the chain's dims */
};

/* A primitive's only store may be to the memory of an operand of that chain with an equal
 * descriptor, so each element of an operand is read before that element is written, and never
 * after. Nothing else that is written overlaps anything. */
struct post_ops {
    uint16_t count, store_count;
    struct post_op ops[MAX_POST_OPS];
    struct store stores[MAX_STORES];
};

#endif
