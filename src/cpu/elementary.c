/* The coefficients are minimax fits, rounded to f32 one at a time from the lowest. */
#include "cpu/elementary.h"

#include <float.h>
#include <math.h>

#include "base/util.h"

#define POLYNOMIAL(e, x, coefficients) expr_polynomial(e, x, coefficients, COUNT_OF(coefficients))

/* ln 2 in two parts. The first is short, so that its product with an exponent is exact. */
static const float ln2_high = 0x1.62e4p-1f, ln2_low = 0x1.7f7d1cp-20f;

static expr_id add_multiple(struct expr *e, expr_id sum, float factor, expr_id x)
{
    return expr_fma(e, expr_float(e, factor), x, sum);
}

/* It rounds less, and f16 has the registers to hold its terms as vectors. */
static expr_id horner_in_f16(struct expr *e, expr_id x, const float *coefficients, int count)
{
    expr_id sum = expr_with(e, EXPR_MUL, x, coefficients[count - 1]);

    sum = expr_with(e, EXPR_ADD, sum, coefficients[count - 2]);
    for (int term = count - 3; term >= 0; term--)
        sum = expr_fma(e, sum, x, expr_number(e, TYPE_F16, coefficients[term]));
    return sum;
}

/* A vector FMA can take a scalar as a factor but not as the addend, so Horner's rule would cost two
 * instructions a term. Horner's rule in x^2 costs three for two terms. */
expr_id expr_polynomial(struct expr *e, expr_id x, const float *coefficients, int count)
{
    if (expr_type_of(e, x) == TYPE_F16)
        return horner_in_f16(e, x, coefficients, count);
    expr_id square = expr_mul(e, x, x);
    int term = count - 1;
    expr_id sum = expr_with(e, EXPR_MUL, term % 2 ? x : square, coefficients[term]);

    while (term-- > 0) {
        sum = term % 2 ? add_multiple(e, sum, coefficients[term], x)
                       : expr_with(e, EXPR_ADD, sum, coefficients[term]);
        if (term % 2 == 0 && term > 0)
            sum = expr_mul(e, sum, square);
    }
    return sum;
}

bool is_power_of_two(float value)
{
    int exponent;

    return isnormal(value) && fabsf(frexpf(value, &exponent)) == 0.5f;
}

/* The product with the reciprocal, corrected by its remainder. The divisor's sign is taken out, so
 * that a zero keeps the right one, and the remainder of an infinity is made finite. */
expr_id expr_divide(struct expr *e, expr_id x, expr_id y)
{
    float divisor;

    if (!expr_is_float(e, y, &divisor))
        return expr_binary(e, EXPR_DIV, x, y);
    if (is_power_of_two(divisor))
        return divisor == 1 ? x : expr_with(e, EXPR_MUL, x, 1 / divisor);
    if (!(fabsf(divisor) > 1 && fabsf(divisor) < 0x1p24f))
        return expr_binary(e, EXPR_DIV, x, y);

    float negative = -fabsf(divisor);
    expr_id guess = expr_with(e, EXPR_MUL, x, 1 / negative);
    expr_id remainder =
        expr_with(e, EXPR_MAX_NUMBER, add_multiple(e, x, -negative, guess), -FLT_MAX);
    expr_id quotient = add_multiple(e, guess, 1 / negative, remainder);

    return divisor < 0 ? quotient : expr_with(e, EXPR_MUL, quotient, -1);
}

expr_id expr_round(struct expr *e, expr_id x)
{
    expr_id size = expr_unary(e, EXPR_ABS, x);
    expr_id rounded = expr_with(e, EXPR_SUB, expr_with(e, EXPR_ADD, size, 0x1p23), 0x1p23);

    rounded = expr_binary(e, EXPR_COPY_SIGN, rounded, x);
    return expr_select(e, expr_with(e, EXPR_LESS, size, 0x1p23), rounded, x);
}

/* x = n ln 2 + rest, with |rest| <= ln 2 / 2. */
struct reduced {
    expr_id exponent; /* an s32 with n + bias in its low bits */
    expr_id rest;
};

enum effort { QUICK, PRECISE };

static struct reduced reduce(struct expr *e, expr_id x, int bias, enum effort effort)
{
    float shifter = INTEGER_SHIFTER + (float)bias;
    expr_id shifted = expr_with(e, EXPR_ADD, expr_with(e, EXPR_MUL, x, M_LOG2E), shifter);
    expr_id n = expr_with(e, EXPR_SUB, shifted, shifter);
    expr_id rest = add_multiple(e, x, effort == QUICK ? (float)-M_LN2 : -ln2_high, n);

    if (effort == PRECISE)
        rest = add_multiple(e, rest, -ln2_low, n);
    return (struct reduced){expr_bitcast(e, TYPE_S32, shifted), rest};
}

static expr_id expm1_of_rest(struct expr *e, expr_id rest, enum effort effort)
{
    static const float quick[] = {0.499992311f, 0.166671172f, 0.0418902524f, 0.00831231568f};
    static const float precise[] = {0.49999997f, 0.166665465f, 0.0416674353f, 0.00836626161f,
                                    0.00138706621f};
    expr_id tail = effort == QUICK ? POLYNOMIAL(e, rest, quick) : POLYNOMIAL(e, rest, precise);

    return expr_fma(e, tail, expr_mul(e, rest, rest), rest);
}

/* The float with this exponent field and no mantissa; a field of 0 gives 0. A product runs on
 * more pipes than a shift does. */
static expr_id power_of_two(struct expr *e, expr_id field)
{
    return expr_bitcast(e, TYPE_F32, expr_with(e, EXPR_MUL, field, 1 << MANTISSA_BITS));
}

/* 2^bits * exp(x), where the result is normal, or so small that its exponent field is 0. */
static expr_id exp_in_range(struct expr *e, expr_id x, int bits, enum effort effort)
{
    struct reduced reduced = reduce(e, x, EXPONENT_BIAS + bits, effort);
    expr_id scale = power_of_two(e, reduced.exponent);

    return expr_fma(e, expm1_of_rest(e, reduced.rest, effort), scale, scale);
}

/* The least x for which exp_in_range holds; there it gives 0. */
static double exp_floor(int bits)
{
    return -(EXPONENT_BIAS + bits) * M_LN2;
}

/* The eighth power of exp(x / 8). At the floor it rounds to 0. */
static expr_id exp_of_negative_f16(struct expr *e, expr_id x)
{
    static const float terms[] = {1, 0.99609f, 0.47705f, 0.12878f, 0.015541f};
    expr_id eighth = expr_with(e, EXPR_MAX, expr_with(e, EXPR_MUL, x, 0.125), -2.3125);
    expr_id power = POLYNOMIAL(e, eighth, terms);

    for (int i = 0; i < 3; i++)
        power = expr_mul(e, power, power);
    return power;
}

expr_id expr_exp_of_negative(struct expr *e, expr_id x)
{
    if (expr_type_of(e, x) == TYPE_F16)
        return exp_of_negative_f16(e, x);
    return exp_in_range(e, expr_with(e, EXPR_MAX, x, exp_floor(0)), 0, QUICK);
}

expr_id expr_scaled_exp(struct expr *e, expr_id x, bool keep_nan)
{
    x = expr_with(e, keep_nan ? EXPR_MIN : EXPR_MIN_NUMBER, x, 20);
    x = expr_with(e, keep_nan ? EXPR_MAX : EXPR_MAX_NUMBER, x, exp_floor(SCALED_EXP_BITS));
    return exp_in_range(e, x, SCALED_EXP_BITS, PRECISE);
}

/* exp(x + *correction). The scale comes in two halves, to reach subnormals and infinity. */
static expr_id corrected_exp(struct expr *e, expr_id x, const expr_id *correction)
{
    x = expr_with(e, EXPR_MAX, expr_with(e, EXPR_MIN, x, 90), -105);

    struct reduced reduced = reduce(e, x, 2 * EXPONENT_BIAS, PRECISE);
    expr_id rest = correction ? expr_add(e, reduced.rest, *correction) : reduced.rest;
    expr_id fraction = expm1_of_rest(e, rest, PRECISE);
    expr_id half = expr_with(e, EXPR_SHIFT_RIGHT, reduced.exponent, 1);
    expr_id other_scale = power_of_two(e, expr_sub(e, reduced.exponent, half));
    expr_id scale = power_of_two(e, half);

    return expr_mul(e, expr_fma(e, fraction, scale, scale), other_scale);
}

expr_id expr_exp(struct expr *e, expr_id x)
{
    return corrected_exp(e, x, NULL);
}

expr_id expr_expm1(struct expr *e, expr_id x)
{
    struct reduced reduced = reduce(e, x, EXPONENT_BIAS, PRECISE);
    expr_id fraction = expm1_of_rest(e, reduced.rest, PRECISE);
    expr_id scale = power_of_two(e, reduced.exponent);

    return expr_fma(e, fraction, scale, expr_with(e, EXPR_SUB, scale, 1));
}

/* A number with twice the precision of an f32. */
struct pair {
    expr_id high, low;
};

/* The exact a + b, where a is 0 or the larger in magnitude. */
static struct pair exact_sum(struct expr *e, expr_id a, expr_id b)
{
    expr_id high = expr_add(e, a, b);

    return (struct pair){high, expr_add(e, expr_sub(e, a, high), b)};
}

/* x = 2^exponent * (1 + fraction), with 1 + fraction in [sqrt(1/2), sqrt(2)). */
struct split {
    expr_id exponent, fraction;
};

static struct split split_positive(struct expr *e, expr_id x)
{
    enum { BITS_OF_ONE = 0x3f800000, BITS_OF_SQRT_HALF = 0x3f3504f3 };
    expr_id subnormal = expr_with(e, EXPR_LESS, x, FLT_MIN);
    expr_id normal = expr_select(e, subnormal, expr_with(e, EXPR_MUL, x, 1 << MANTISSA_BITS), x);
    expr_id bits =
        expr_with(e, EXPR_ADD, expr_bitcast(e, TYPE_S32, normal), BITS_OF_ONE - BITS_OF_SQRT_HALF);
    expr_id field = expr_convert(e, TYPE_F32, expr_with(e, EXPR_SHIFT_RIGHT, bits, MANTISSA_BITS));
    expr_id mantissa = expr_with(e, EXPR_AND, bits, (1 << MANTISSA_BITS) - 1);

    mantissa = expr_bitcast(e, TYPE_F32, expr_with(e, EXPR_ADD, mantissa, BITS_OF_SQRT_HALF));
    field = expr_select(e, subnormal, expr_with(e, EXPR_SUB, field, MANTISSA_BITS), field);

    expr_id exponent = expr_with(e, EXPR_SUB, field, EXPONENT_BIAS);

    return (struct split){exponent, expr_with(e, EXPR_SUB, mantissa, 1)};
}

/* The logarithms use log(1 + f) = 2 atanh(s), with s = f / (2 + f). */
static expr_id atanh_argument(struct expr *e, expr_id f)
{
    return expr_binary(e, EXPR_QUOTIENT, f, expr_with(e, EXPR_ADD, f, 2));
}

/* atanh(s) / s - 1, for |s| <= 0.172. */
static expr_id atanh_tail(struct expr *e, expr_id s)
{
    static const float tail[] = {0.333333313f, 0.200004861f, 0.142493859f, 0.121398769f};
    expr_id square = expr_mul(e, s, s);

    return expr_mul(e, POLYNOMIAL(e, square, tail), square);
}

/* 2 s (1 + tail), written as f - s (f - 2 tail) so that the largest term is exact. */
static expr_id log1p_from(struct expr *e, expr_id f, expr_id s, expr_id tail)
{
    return expr_ternary(e, EXPR_FNMA, s, add_multiple(e, f, -2, tail), f);
}

expr_id expr_log1p_of_fraction(struct expr *e, expr_id x)
{
    static const float tail[] = {0.333332062f, 0.200108707f, 0.139992356f, 0.140138447f};
    expr_id s = atanh_argument(e, x), square = expr_mul(e, s, s);

    return log1p_from(e, x, s, expr_mul(e, POLYNOMIAL(e, square, tail), square));
}

/* Gives 0, infinity and NaN their logarithms. */
static expr_id with_log_limits(struct expr *e, expr_id x, expr_id logarithm)
{
    logarithm = expr_select(e, expr_with(e, EXPR_LESS, x, INFINITY), logarithm, x);
    return expr_select(e, expr_with(e, EXPR_EQUAL, x, 0), expr_float(e, -INFINITY), logarithm);
}

expr_id expr_log(struct expr *e, expr_id x)
{
    struct split split = split_positive(e, x);
    expr_id s = atanh_argument(e, split.fraction);
    expr_id sum = log1p_from(e, split.fraction, s, atanh_tail(e, s));

    sum = add_multiple(e, sum, ln2_low, split.exponent);
    sum = with_log_limits(e, x, add_multiple(e, sum, ln2_high, split.exponent));
    return expr_select(e, expr_with(e, EXPR_LESS, x, 0), expr_float(e, NAN), sum);
}

/* log(x) to about 30 bits, for x that is not negative. */
static struct pair long_log(struct expr *e, expr_id x)
{
    struct split split = split_positive(e, x);
    expr_id f = split.fraction, s = atanh_argument(e, f);

    /* What s lacks is (f - 2 s - s f) / (2 + f), and 1 / (2 + f) is (1 - s) / 2. */
    expr_id residue = expr_ternary(e, EXPR_FNMA, s, f, add_multiple(e, f, -2, s));
    expr_id low = expr_ternary(e, EXPR_FNMA, s, residue, residue);
    expr_id twice = expr_add(e, s, s);

    low = expr_fma(e, expr_mul(e, s, s), low, low);
    low = expr_fma(e, twice, atanh_tail(e, s), add_multiple(e, low, ln2_low, split.exponent));

    struct pair sum = exact_sum(e, expr_with(e, EXPR_MUL, split.exponent, ln2_high), twice);

    sum = exact_sum(e, sum.high, expr_add(e, sum.low, low));
    sum.high = with_log_limits(e, x, sum.high);
    return sum;
}

static expr_id pow_of_positive(struct expr *e, expr_id x, expr_id y)
{
    const float most_excess = 0x1p-14f; /* more means that the result is 0 or infinite anyway */
    struct pair log = long_log(e, x);
    expr_id high = expr_mul(e, y, log.high);
    expr_id excess = expr_ternary(e, EXPR_FNMA, y, log.high, high);

    excess = expr_ternary(e, EXPR_FNMA, y, log.low, excess);
    excess = expr_with(e, EXPR_MIN_NUMBER, excess, most_excess);

    expr_id low = expr_with(e, EXPR_MUL, expr_with(e, EXPR_MAX_NUMBER, excess, -most_excess), -1);

    return corrected_exp(e, high, &low);
}

static expr_id is_fractional(struct expr *e, expr_id x)
{
    return expr_binary(e, EXPR_NOT_EQUAL, expr_round(e, x), x);
}

expr_id expr_pow(struct expr *e, expr_id x, expr_id y)
{
    expr_id power = pow_of_positive(e, expr_unary(e, EXPR_ABS, x), y);
    expr_id size = expr_unary(e, EXPR_ABS, x), one = expr_float(e, 1);

    power = expr_select(e, expr_with(e, EXPR_EQUAL, size, 1), one, power);
    power = expr_select(e, expr_with(e, EXPR_EQUAL, y, 0), one, power);

    expr_id fractional = is_fractional(e, y);
    expr_id odd =
        expr_binary(e, EXPR_XOR, fractional, is_fractional(e, expr_with(e, EXPR_MUL, y, 0.5)));

    power = expr_select(e, odd, expr_binary(e, EXPR_COPY_SIGN, power, x), power);

    expr_id unreal = expr_binary(e, EXPR_AND, fractional, expr_with(e, EXPR_LESS, x, 0));

    unreal = expr_binary(e, EXPR_AND, unreal, expr_with(e, EXPR_NOT_EQUAL, x, -INFINITY));
    return expr_select(e, unreal, expr_float(e, NAN), power);
}

/* x + x^3 tail(x^2), for a tail that begins negative. Adding 0 then keeps the sign of a zero. */
static expr_id odd_series(struct expr *e, expr_id x, const float *tail, int count)
{
    expr_id square = expr_mul(e, x, x), sum = expr_polynomial(e, square, tail, count);

    return expr_fma(e, sum, expr_mul(e, expr_with(e, EXPR_ADD, x, 0), square), x);
}

#define ODD_SERIES(e, x, tail) odd_series(e, x, tail, COUNT_OF(tail))

/* x + quarter_turns * pi / 2 is n pi + rest. Pi comes in three parts, which are all positive so
 * that a zero keeps its sign. */
expr_id expr_sine(struct expr *e, expr_id x, int quarter_turns)
{
    static const float pi[] = {0x1.921fb4p+1f, 0x1.4442dp-23f, 0x1.846988p-47f};
    static const float tail[] = {-0.166666567f, 0.00833298545f, -0.000198033493f, 2.59154649e-06f};
    expr_id n = expr_with(e, EXPR_MUL, x, M_1_PI), rest = x;

    n = quarter_turns ? expr_with(e, EXPR_ADD, n, 0.5) : n;
    expr_id shifted = expr_with(e, EXPR_ADD, n, INTEGER_SHIFTER);

    n = expr_with(e, EXPR_SUB, shifted, INTEGER_SHIFTER);
    n = quarter_turns ? expr_with(e, EXPR_SUB, n, 0.5) : n;
    for (size_t i = 0; i < COUNT_OF(pi); i++)
        rest = add_multiple(e, rest, -pi[i], n);

    /* An odd n flips the sign bit. */
    expr_id sign = expr_with(e, EXPR_MUL, expr_bitcast(e, TYPE_S32, shifted), INT32_MIN);

    rest = expr_bitcast(e, TYPE_F32, expr_add(e, expr_bitcast(e, TYPE_S32, rest), sign));
    rest = expr_mend_huge_angle(e, rest, x, quarter_turns);
    return ODD_SERIES(e, rest, tail);
}

/* Past 1, it is pi / 2 - atan(1 / |x|). */
expr_id expr_arctangent(struct expr *e, expr_id x)
{
    static const float tail[] = {-0.333331525f,  0.199937686f,  -0.142110243f,  0.106658928f,
                                 -0.0755199343f, 0.0432094261f, -0.0163665209f, 0.00292035984f};
    expr_id size = expr_with(e, EXPR_MIN, expr_unary(e, EXPR_ABS, x), 0x1p30);
    expr_id is_small = expr_with(e, EXPR_LESS, size, 1);
    expr_id inverse = expr_binary(e, EXPR_QUOTIENT, expr_float(e, 1), size);
    expr_id angle = ODD_SERIES(e, expr_select(e, is_small, size, inverse), tail);

    angle = expr_select(e, is_small, angle, expr_sub(e, expr_float(e, (float)M_PI_2), angle));
    return expr_binary(e, EXPR_COPY_SIGN, angle, x);
}

/* x 2^exponent, for a float that is an integer from -126 to 127. */
static expr_id times_power_of_two(struct expr *e, expr_id x, expr_id exponent)
{
    expr_id shifted = expr_with(e, EXPR_ADD, exponent, INTEGER_SHIFTER + EXPONENT_BIAS);

    return expr_mul(e, x, power_of_two(e, expr_bitcast(e, TYPE_S32, shifted)));
}

/* The fraction of x is shifted up by the difference of the exponents, some bits at a time, and each
 * time loses a multiple of the fraction of y. Every step is exact. */
expr_id expr_remainder(struct expr *e, expr_id x, expr_id y)
{
    enum { STEP_BITS = 21, ROUNDS = 14 }; /* exponents differ by 277 at most */
    expr_id size = expr_unary(e, EXPR_ABS, x), modulus = expr_unary(e, EXPR_ABS, y);
    struct split a = split_positive(e, size), b = split_positive(e, modulus);
    expr_id rest = expr_with(e, EXPR_ADD, a.fraction, 1),
            unit = expr_with(e, EXPR_ADD, b.fraction, 1);
    expr_id left = expr_sub(e, a.exponent, b.exponent);
    expr_id inverse = expr_binary(e, EXPR_DIV, expr_float(e, 1), unit);

    for (int round = 0; round < ROUNDS; round++) {
        expr_id step = expr_with(e, EXPR_MIN_NUMBER, left, STEP_BITS);

        left = expr_sub(e, left, step);
        rest = times_power_of_two(e, rest, step);
        expr_id count = expr_with(e, EXPR_ADD, expr_mul(e, rest, inverse), INTEGER_SHIFTER);

        rest =
            expr_ternary(e, EXPR_FNMA, expr_with(e, EXPR_SUB, count, INTEGER_SHIFTER), unit, rest);
    }
    rest = expr_select(e, expr_with(e, EXPR_LESS, rest, 0), expr_add(e, rest, unit), rest);

    /* The exponent may be past those of normal numbers, so it comes in two parts. */
    expr_id part =
        expr_with(e, EXPR_MAX_NUMBER, expr_with(e, EXPR_MIN_NUMBER, b.exponent, 64), -64);

    rest = times_power_of_two(e, times_power_of_two(e, rest, part), expr_sub(e, b.exponent, part));
    rest = expr_select(e, expr_binary(e, EXPR_LESS, size, modulus), size, rest);

    expr_id is_defined = expr_binary(e, EXPR_AND, expr_with(e, EXPR_LESS, size, INFINITY),
                                     expr_binary(e, EXPR_LESS, expr_float(e, 0), modulus));

    return expr_select(e, is_defined, expr_binary(e, EXPR_COPY_SIGN, rest, x), expr_float(e, NAN));
}
