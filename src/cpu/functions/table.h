/* How an elementwise function is defined: one row, and one expression. */
#ifndef CPU_FUNCTIONS_TABLE_H
#define CPU_FUNCTIONS_TABLE_H

#include "cpu/expr.h"

/* A function's inputs and params, and the type that its result will be given. */
struct call {
    expr_id x, y, z;
    float alpha, beta;
    rvg_dtype dtype;
};

/* Beside the FOR_ sets: s32 inputs are converted to f32, and the result is rounded. */
enum { FOR_S32_AS_FLOAT = 1 << TYPE_COUNT, FOR_ROUNDED = FOR_FLOAT | FOR_S32_AS_FLOAT };

struct function {
    char name[21]; /* in place, since a pointer costs the library a relocation */
    uint8_t arity, types;
    uint8_t op;                                      /* an expr_op */
    expr_id (*build)(struct expr *e, struct call c); /* null where it is just `op` */
};

struct function_table {
    const struct function *rows;
    int count;
};

extern const struct function_table forward_functions, derivatives, rounding_functions;

/* For one function that is built on another. */
expr_id function_call(struct expr *e, const char *name, struct call c);

static inline expr_id like(struct expr *e, expr_id x, double value)
{
    return expr_number(e, expr_type_of(e, x), value);
}

static inline expr_id times(struct expr *e, expr_id x, double factor)
{
    return factor == 1 ? x : expr_with(e, EXPR_MUL, x, factor);
}

#endif
