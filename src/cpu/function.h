/* The elementwise functions that post-ops name: one row and one expression each, in functions/. */
#ifndef CPU_FUNCTION_H
#define CPU_FUNCTION_H

#include "cpu/expr.h"

enum { MAX_FUNCTION_INPUTS = 3 };

/* A function is called as its op is, in any letter case, or as the op's `mode` is where it has one
 * ("gelu_erf"). Its params are the op's float attributes, in the op table's order.
 * Returns -1 for a name that is none. */
int function_named(const char *name);

/* In lower case; null past the last row. */
const char *function_name(int function);

/* How many inputs it takes; 0 past the last row. */
int function_arity(int function);

bool function_takes(int function, rvg_dtype dtype);

/* Whether it also takes inputs of TYPE_F16. docs/accuracy.md has the errors. */
bool function_computes_in_f16(int function);

/* Appends the function to an expression, and casts the result to `dtype`. Its inputs have one type,
 * but for select's condition and those of quantisation; one that the function is not defined for
 * sticks to `e` as RVG_INVALID. */
expr_id function_apply(struct expr *e, int function, const expr_id *inputs, const float *params,
                       rvg_dtype dtype);

#endif
