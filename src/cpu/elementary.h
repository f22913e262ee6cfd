/* Elementary functions of f32, as expressions. docs/accuracy.md has their bounds. */
#ifndef CPU_ELEMENTARY_H
#define CPU_ELEMENTARY_H

#include "cpu/expr.h"

enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };

/* A sum with this is rounded to an integer, which can be read from its low bits. */
#define INTEGER_SHIFTER 0x1.8p23f

/* Whether it is one, or minus one, and its reciprocal is a float too. */
bool is_power_of_two(float value);

/* x / y. Most constant divisors need no divide, at the price of one unit in the last place of some
 * quotients below 2^-100. */
expr_id expr_divide(struct expr *e, expr_id x, expr_id y);

/* Of `count` coefficients, at least 2, with the constant term first. */
expr_id expr_polynomial(struct expr *e, expr_id x, const float *coefficients, int count);

/* To the nearest integer, ties to even. */
expr_id expr_round(struct expr *e, expr_id x);

expr_id expr_exp(struct expr *e, expr_id x);

/* A cheaper exp for x <= 0, as softmax needs it. A result below 2^-126 may be 0. It also takes f16.
 */
expr_id expr_exp_of_negative(struct expr *e, expr_id x);

/* 2^SCALED_EXP_BITS * exp(min(x, 20)), which is normal wherever exp(x) does not round to 0. It does
 * not keep NaN unless `keep_nan`. */
enum { SCALED_EXP_BITS = 32 };
expr_id expr_scaled_exp(struct expr *e, expr_id x, bool keep_nan);

/* exp(x) - 1, for |x| < 87 or NaN. */
expr_id expr_expm1(struct expr *e, expr_id x);

expr_id expr_log(struct expr *e, expr_id x);

/* log(1 + x), for 0 <= x <= 1. */
expr_id expr_log1p_of_fraction(struct expr *e, expr_id x);

/* With the special cases of C's pow. */
expr_id expr_pow(struct expr *e, expr_id x, expr_id y);

/* sin(x + quarter_turns * pi / 2), for 0 or 1 of them. */
expr_id expr_sine(struct expr *e, expr_id x, int quarter_turns);

expr_id expr_arctangent(struct expr *e, expr_id x);

/* As C's fmod: exact, with the sign of x. */
expr_id expr_remainder(struct expr *e, expr_id x, expr_id y);

#endif
