/* Casts, quantisation and random numbers. Every result is then cast to its post-op's type. */
#include <float.h>
#include <math.h>

#include "base/dtype.h"
#include "base/util.h"
#include "cpu/elementary.h"
#include "cpu/functions/table.h"
#include "cpu/narrow.h"

static expr_id identity(struct expr *e, struct call c)
{
    (void)e;
    return c.x;
}

static expr_id as_float(struct expr *e, expr_id x)
{
    return expr_convert(e, TYPE_F32, x);
}

static bool is_zero(const struct expr *e, expr_id x)
{
    float value;

    return expr_is_float(e, x, &value) && value == 0;
}

/* (x - zero) * scale. */
static expr_id dequantize(struct expr *e, struct call c)
{
    bool exactly = expr_type_of(e, c.x) == TYPE_S32 && expr_type_of(e, c.z) == TYPE_S32;
    expr_id value = as_float(e, exactly ? expr_sub(e, c.x, c.z) : c.x);

    if (!exactly && !is_zero(e, c.z))
        value = expr_sub(e, value, as_float(e, c.z));
    return expr_mul(e, value, as_float(e, c.y));
}

static expr_id multiply_add(struct expr *e, struct call c)
{
    return expr_fma(e, as_float(e, c.x), as_float(e, c.y), as_float(e, c.z));
}

/* x / scale. Ties depend on its last bit, so the product with the reciprocal is corrected by its
 * remainder. That makes +inf a NaN, which does for integers, since both give the greatest. */
static expr_id unscaled(struct expr *e, struct call c)
{
    expr_id x = as_float(e, c.x), scale = as_float(e, c.y);
    float constant;
    bool is_constant = expr_is_float(e, scale, &constant);

    if (dtype_is_float(c.dtype) || (is_constant && is_power_of_two(constant)))
        return expr_divide(e, x, scale);
    if (!is_constant || fabsf(constant) < FLT_MIN) { /* a subnormal's reciprocal may overflow */
        expr_id is_tiny = expr_with(e, EXPR_LESS, expr_unary(e, EXPR_ABS, scale), FLT_MIN);
        expr_id lift = expr_select(e, is_tiny, expr_float(e, 0x1p64f), expr_float(e, 1));

        x = expr_mul(e, x, lift);
        scale = expr_mul(e, scale, lift);
    }

    expr_id inverse = expr_binary(e, EXPR_DIV, expr_float(e, 1), scale);

    inverse = expr_with(e, EXPR_MIN_NUMBER, inverse, FLT_MAX);

    expr_id guess = expr_with(e, EXPR_MAX_NUMBER, expr_mul(e, x, inverse), -0x1p32);

    return expr_fma(e, expr_ternary(e, EXPR_FNMA, guess, scale, x), inverse, guess);
}

static expr_id quantize(struct expr *e, struct call c)
{
    expr_id value = unscaled(e, c);

    if (!is_zero(e, c.z))
        value = expr_add(e, value, as_float(e, c.z));
    return c.dtype == RVG_S32 ? expr_round(e, value) : value;
}

/* A value too large for the shifter to round saturates anyway. */
static expr_id quantize_round_first(struct expr *e, struct call c)
{
    if (is_zero(e, c.z) || dtype_is_float(c.dtype))
        return quantize(e, c);
    if (c.dtype == RVG_S32)
        return expr_add(e, expr_round(e, unscaled(e, c)), as_float(e, c.z));

    expr_id shifter = expr_float(e, INTEGER_SHIFTER);

    return expr_sub(e, expr_add(e, unscaled(e, c), shifter),
                    expr_sub(e, shifter, as_float(e, c.z)));
}

/* Leaves the nearest value for the other neighbour as often as x's distance from it tells. The
 * second input is uniform in [0, 1). */
static expr_id round_stochastically(struct expr *e, struct call c)
{
    if (c.dtype == RVG_F32)
        return c.x;

    bool to_float = dtype_is_float(c.dtype);
    expr_id nearest = to_float ? expr_cast(e, c.dtype, c.x) : expr_round(e, c.x);
    expr_id spacing = to_float ? narrow_float_spacing(e, c.dtype, c.x) : expr_float(e, 1);
    expr_id rest = expr_sub(e, c.x, nearest);
    expr_id leaves =
        expr_binary(e, EXPR_LESS, expr_mul(e, c.y, spacing), expr_unary(e, EXPR_ABS, rest));

    return expr_select(
        e, leaves, expr_add(e, nearest, expr_binary(e, EXPR_COPY_SIGN, spacing, rest)), nearest);
}

static expr_id times_odd(struct expr *e, expr_id x, uint64_t factor)
{
    return expr_mul(e, x, expr_integer(e, TYPE_S64, (int64_t)factor));
}

static expr_id stirred(struct expr *e, expr_id x, int shift)
{
    return expr_binary(e, EXPR_XOR, x, expr_with(e, EXPR_SHIFT_RIGHT, x, shift));
}

/* The top 24 bits of an output of Steele, Lea and Flood's SplitMix64: the counter says which, from
 * 0, and the seed is the state. Its last stir leaves those bits alone. */
static expr_id random_uniform(struct expr *e, struct call c)
{
    const uint64_t gamma = 0x9e3779b97f4a7c15;
    expr_id first = expr_add(e, c.y, expr_integer(e, TYPE_S64, (int64_t)gamma));
    expr_id bits = expr_add(e, times_odd(e, c.x, gamma), first);

    bits = times_odd(e, stirred(e, bits, 30), 0xbf58476d1ce4e5b9);
    bits = times_odd(e, stirred(e, bits, 27), 0x94d049bb133111eb);
    return times(e, as_float(e, expr_with(e, EXPR_SHIFT_RIGHT, bits, 40)), 0x1p-24);
}

static const struct function rows[] = {
    {"dequantize", 3, FOR_NUMBERS, .build = dequantize},
    {"multiplyadd", 3, FOR_NUMBERS, .build = multiply_add},
    {"quantize", 3, FOR_NUMBERS, .build = quantize},
    {"quantize_round_first", 3, FOR_NUMBERS, .build = quantize_round_first},
    {"randomuniform", 2, 1 << TYPE_S64, .build = random_uniform},
    {"roundstochastically", 2, FOR_FLOAT, .build = round_stochastically},
    {"typecast", 1, FOR_ALL, .build = identity},
};

const struct function_table rounding_functions = {rows, COUNT_OF(rows)};
