/* Arithmetic, comparisons and activations. */
#include <math.h>

#include "base/util.h"
#include "cpu/elementary.h"
#include "cpu/functions/table.h"

static bool is_float(const struct expr *e, expr_id x)
{
    return type_is_float(expr_type_of(e, x));
}

static bool is_f16(const struct expr *e, expr_id x)
{
    return expr_type_of(e, x) == TYPE_F16;
}

static expr_id is_negative(struct expr *e, expr_id x)
{
    return expr_with(e, EXPR_LESS, x, 0);
}

static expr_id between(struct expr *e, expr_id x, double low, double high)
{
    if (high != INFINITY)
        x = expr_with(e, EXPR_MIN, x, high);
    return low == -INFINITY ? x : expr_with(e, EXPR_MAX, x, low > high ? high : low);
}

static expr_id absolute(struct expr *e, struct call c)
{
    return is_float(e, c.x) ? expr_unary(e, EXPR_ABS, c.x)
                            : expr_binary(e, EXPR_MAX, c.x, times(e, c.x, -1));
}

static expr_id negate(struct expr *e, struct call c)
{
    return times(e, c.x, -1);
}

static expr_id sign(struct expr *e, struct call c)
{
    expr_id positive = expr_binary(e, EXPR_LESS, like(e, c.x, 0), c.x);
    expr_id rest = expr_select(e, positive, like(e, c.x, 1), c.x);

    return expr_select(e, is_negative(e, c.x), like(e, c.x, -1), rest);
}

static expr_id square(struct expr *e, struct call c)
{
    return expr_mul(e, c.x, c.x);
}

static expr_id squared_difference(struct expr *e, struct call c)
{
    return square(e, (struct call){expr_sub(e, c.x, c.y)});
}

static expr_id divide(struct expr *e, struct call c)
{
    float y;

    if (!is_f16(e, c.x))
        return expr_divide(e, c.x, c.y);
    if (expr_is_float(e, c.y, &y))
        return times(e, c.x, 1 / y);
    return expr_divide(e, expr_convert(e, TYPE_F32, c.x), expr_convert(e, TYPE_F32, c.y));
}

static expr_id reciprocal(struct expr *e, struct call c)
{
    return expr_binary(e, EXPR_DIV, expr_float(e, 1), c.x);
}

static expr_id nearest(struct expr *e, struct call c)
{
    return is_float(e, c.x) ? expr_round(e, c.x) : c.x;
}

static expr_id round_down(struct expr *e, struct call c)
{
    expr_id near = nearest(e, c), above = expr_binary(e, EXPR_LESS, c.x, near);

    return expr_select(e, above, expr_with(e, EXPR_SUB, near, 1), near);
}

static expr_id round_upward(struct expr *e, struct call c)
{
    return times(e, round_down(e, (struct call){negate(e, c)}), -1);
}

static expr_id greater(struct expr *e, struct call c)
{
    return expr_binary(e, EXPR_LESS, c.y, c.x);
}

static expr_id greater_equal(struct expr *e, struct call c)
{
    return expr_binary(e, EXPR_LESS_EQUAL, c.y, c.x);
}

static expr_id logical_not(struct expr *e, struct call c)
{
    return expr_with(e, EXPR_XOR, c.x, 1);
}

static expr_id equal(struct expr *e, struct call c)
{
    if (expr_type_of(e, c.x) == TYPE_MASK)
        return logical_not(e, (struct call){expr_binary(e, EXPR_XOR, c.x, c.y)});
    return expr_binary(e, EXPR_EQUAL, c.x, c.y);
}

static expr_id is_nan(struct expr *e, struct call c)
{
    return expr_binary(e, EXPR_NOT_EQUAL, c.x, c.x);
}

static expr_id choose(struct expr *e, struct call c)
{
    return expr_select(e, expr_convert(e, TYPE_MASK, c.x), c.y, c.z);
}

static expr_id relu(struct expr *e, struct call c)
{
    return expr_with(e, EXPR_MAX, c.x, 0);
}

static expr_id clamp(struct expr *e, struct call c)
{
    return between(e, c.x, c.alpha, c.beta);
}

static expr_id prelu(struct expr *e, struct call c)
{
    expr_id scaled = expr_mul(e, c.x, c.y);
    float slope;

    if (expr_is_float(e, c.y, &slope) && slope > 0 && isfinite(slope))
        return expr_binary(e, slope < 1 ? EXPR_MAX_NUMBER : EXPR_MIN_NUMBER, c.x, scaled);
    return expr_select(e, is_negative(e, c.x), scaled, c.x);
}

static expr_id leaky_relu(struct expr *e, struct call c)
{
    return prelu(e, (struct call){c.x, like(e, c.x, c.alpha)});
}

static expr_id linear(struct expr *e, struct call c)
{
    return expr_with(e, EXPR_ADD, times(e, c.x, c.alpha), c.beta);
}

static expr_id hard_sigmoid(struct expr *e, struct call c)
{
    return between(e, linear(e, c), 0, 1);
}

static expr_id hard_swish(struct expr *e, struct call c)
{
    expr_id gate = times(e, expr_with(e, EXPR_ADD, c.x, 3), 1.0 / 6);

    gate = expr_with(e, EXPR_MIN_NUMBER, expr_with(e, EXPR_MAX_NUMBER, gate, 0), 1);
    return expr_mul(e, c.x, gate);
}

static expr_id exponential(struct expr *e, struct call c)
{
    return expr_exp(e, c.x);
}

static expr_id logarithm(struct expr *e, struct call c)
{
    return expr_log(e, c.x);
}

static expr_id sine(struct expr *e, struct call c)
{
    return expr_sine(e, c.x, 0);
}

static expr_id cosine(struct expr *e, struct call c)
{
    return expr_sine(e, c.x, 1);
}

static expr_id arctangent(struct expr *e, struct call c)
{
    return expr_arctangent(e, c.x);
}

/* What rounding took from 1 + x is put back, to first order. It matters only while the sum is
 * small. */
static expr_id logarithm_of_one_more(struct expr *e, struct call c)
{
    expr_id x = expr_with(e, EXPR_MIN_NUMBER, c.x, 0x1p30), sum = expr_with(e, EXPR_ADD, x, 1);
    expr_id lost = expr_sub(e, x, expr_with(e, EXPR_SUB, sum, 1));

    lost = expr_binary(e, EXPR_QUOTIENT, lost, expr_with(e, EXPR_MAX_NUMBER, sum, 0.5));
    return expr_binary(e, EXPR_COPY_SIGN,
                       expr_add(e, expr_log(e, expr_with(e, EXPR_ADD, c.x, 1)), lost), c.x);
}

static expr_id truncated_remainder(struct expr *e, struct call c)
{
    return expr_remainder(e, c.x, c.y);
}

/* x / (x + addend). */
static expr_id share(struct expr *e, expr_id x, double addend)
{
    return expr_binary(e, EXPR_QUOTIENT, x, expr_with(e, EXPR_ADD, x, addend));
}

static expr_id logistic(struct expr *e, expr_id x, bool keep_nan)
{
    return share(e, expr_scaled_exp(e, x, keep_nan), ldexp(1, SCALED_EXP_BITS));
}

static expr_id sigmoid(struct expr *e, struct call c)
{
    return logistic(e, c.x, true);
}

/* A gate is a distribution function F with F(-x) = 1 - F(x). For x <= 0, a root of it is nearly a
 * polynomial, which at `lowest` is 0, or too small to matter. */
struct gate {
    int squarings, count;
    float lowest, terms[9];
};

/* x F(slope x) is relu(x) + b F(slope b), with b = -|x|. */
static expr_id gated(struct expr *e, expr_id x, const struct gate *gate, float slope)
{
    expr_id line = relu(e, (struct call){x});
    expr_id b =
        expr_with(e, EXPR_MAX_NUMBER, expr_fma(e, like(e, x, -2), line, x), gate->lowest / slope);
    expr_id root = expr_polynomial(e, times(e, b, slope), gate->terms, gate->count);

    for (int i = 0; i < gate->squarings; i++)
        root = expr_mul(e, root, root);
    return expr_fma(e, b, root, line);
}

static expr_id silu(struct expr *e, struct call c)
{
    static const struct gate in_f16 = {
        2, 6, -10, {0.84131f, 0.10547f, -0.022629f, -0.007412f, -0.00075865f, -2.7239e-05f}};

    if (is_f16(e, c.x) && c.alpha >= 1)
        return gated(e, c.x, &in_f16, c.alpha);
    c.x = expr_convert(e, TYPE_F32, c.x);
    return expr_mul(e, c.x, logistic(e, times(e, c.x, c.alpha), false));
}

static expr_id hyperbolic_tangent(struct expr *e, struct call c)
{
    return share(e, expr_expm1(e, between(e, times(e, c.x, 2), -20, 20)), 2);
}

static expr_id elu(struct expr *e, struct call c)
{
    expr_id negative = expr_with(e, EXPR_MIN_NUMBER, c.x, 0);
    expr_id curve = expr_expm1(e, expr_with(e, EXPR_MAX_NUMBER, negative, -20));

    return expr_fma(e, expr_float(e, c.alpha), curve, relu(e, c));
}

static expr_id softplus(struct expr *e, struct call c)
{
    expr_id decay = expr_exp(e, times(e, absolute(e, c), -fabsf(c.alpha)));
    expr_id curve = expr_log1p_of_fraction(e, decay);
    expr_id line = expr_with(e, c.alpha < 0 ? EXPR_MIN_NUMBER : EXPR_MAX_NUMBER, c.x, 0);

    return expr_fma(e, expr_float(e, 1 / c.alpha), curve, line);
}

/* tanh(log(1 + t)) is n / (n + 2), with n = t (t + 2). Here both are scaled as t is. */
static expr_id mish(struct expr *e, struct call c)
{
    double scale = ldexp(1, SCALED_EXP_BITS);
    expr_id t = expr_scaled_exp(e, c.x, false);
    expr_id n = expr_mul(e, t, expr_with(e, EXPR_ADD, times(e, t, 1 / scale), 2));

    return expr_mul(e, c.x, share(e, n, 2 * scale));
}

/* 1 - erfc(a), where log(erfc(a)) / a is nearly a polynomial. */
static expr_id error_function(struct expr *e, struct call c)
{
    static const float terms[] = {-1.12837923f,    -0.636615157f,    -0.10282924f,
                                  0.0193799324f,   -0.000309220341f, -0.00116145436f,
                                  0.000343514024f, -3.48196809e-05f};
    expr_id a = expr_with(e, EXPR_MIN, absolute(e, c), 4);
    expr_id exponent = expr_mul(e, a, expr_polynomial(e, a, terms, COUNT_OF(terms)));

    return expr_binary(e, EXPR_COPY_SIGN, expr_expm1(e, exponent), c.x);
}

static expr_id gelu_erf(struct expr *e, struct call c)
{
    static const struct gate in_f32 = {2,
                                       9,
                                       -5.599998f,
                                       {0.840896368f, 0.167731985f, -0.0502122976f, -0.00468966318f,
                                        0.00374358543f, 7.27408889e-08f, -0.000319941959f,
                                        -6.06307549e-05f, -3.55254861e-06f}};
    static const struct gate in_f16 = {
        1, 5, -3.75f, {0.70703f, 0.28052f, -0.069885f, -0.047272f, -0.0058594f}};

    return gated(e, c.x, is_f16(e, c.x) ? &in_f16 : &in_f32, 1);
}

static expr_id gelu_tanh(struct expr *e, struct call c)
{
    static const struct gate in_f16 = {
        1, 5, -3.75f, {0.70752f, 0.28149f, -0.06842f, -0.046295f, -0.0056915f}};
    const double slope = M_2_SQRTPI * M_SQRT2;

    if (is_f16(e, c.x))
        return gated(e, c.x, &in_f16, 1);
    expr_id factor = expr_with(e, EXPR_ADD, times(e, square(e, c), 0.044715 * slope), slope);

    return expr_mul(e, c.x, logistic(e, expr_mul(e, c.x, factor), false));
}

/* By squaring. Past an exponent of 63, every base but 0, 1 and -1 has overflowed. */
static expr_id integer_power(struct expr *e, struct call c)
{
    enum { EXPONENT_BITS = 6, LAST_EVEN = (1 << EXPONENT_BITS) - 2 };
    expr_id parity = expr_with(e, EXPR_AND, c.y, 1), base = c.x, result = like(e, c.x, 1);
    expr_id exponent = expr_binary(e, EXPR_MIN, c.y, expr_with(e, EXPR_ADD, parity, LAST_EVEN));

    for (int bit = 0; bit < EXPONENT_BITS; bit++) {
        expr_id set = expr_convert(e, TYPE_MASK, expr_with(e, EXPR_AND, exponent, 1 << bit));

        result = expr_select(e, set, expr_mul(e, result, base), result);
        base = expr_mul(e, base, base);
    }

    expr_id not_unit = expr_with(e, EXPR_NOT_EQUAL, absolute(e, c), 1);
    expr_id vanishes = expr_binary(e, EXPR_AND, not_unit, is_negative(e, c.y));

    return expr_select(e, vanishes, like(e, c.x, 0), result);
}

/* The exponents that models use most have short forms, as they do in PyTorch. */
static expr_id power(struct expr *e, struct call c)
{
    float y;

    if (!is_float(e, c.x))
        return integer_power(e, c);
    if (!expr_is_float(e, c.y, &y))
        return expr_pow(e, c.x, c.y);
    if (y == 1 || y == 2 || y == 3) {
        expr_id product = y == 1 ? c.x : square(e, c);

        return y == 3 ? expr_mul(e, product, c.x) : product;
    }
    if (y == 0.5f || y == -0.5f) {
        /* Unlike the square root, the power of -0 is 0, and that of -inf is inf. */
        expr_id magnitude = expr_unary(e, EXPR_ABS, c.x);
        expr_id is_lowest = expr_with(e, EXPR_EQUAL, c.x, -INFINITY);
        expr_id root = expr_unary(e, EXPR_SQRT, expr_select(e, is_lowest, magnitude, c.x));

        root = expr_unary(e, EXPR_ABS, root);
        return y > 0 ? root : reciprocal(e, (struct call){root});
    }
    return y == -1 ? reciprocal(e, c) : expr_pow(e, c.x, c.y);
}

static expr_id constant_power(struct expr *e, struct call c)
{
    return power(e, (struct call){c.x, like(e, c.x, c.alpha)});
}

static const struct function rows[] = {
    {"abs", 1, FOR_NUMBERS | FOR_F16, .build = absolute},
    {"add", 2, FOR_NUMBERS | FOR_F16, .op = EXPR_ADD},
    {"and", 2, FOR_MASK, .op = EXPR_AND},
    {"atan", 1, FOR_FLOAT, .build = arctangent},
    {"bitwiseand", 2, FOR_INTEGERS, .op = EXPR_AND},
    {"bitwiseor", 2, FOR_INTEGERS, .op = EXPR_OR},
    {"bitwisexor", 2, FOR_INTEGERS, .op = EXPR_XOR},
    {"ceil", 1, FOR_NUMBERS, .build = round_upward},
    {"clamp", 1, FOR_NUMBERS | FOR_F16, .build = clamp},
    {"cos", 1, FOR_FLOAT, .build = cosine},
    {"divide", 2, FOR_NUMBERS | FOR_F16, .build = divide},
    {"elu", 1, FOR_FLOAT, .build = elu},
    {"equal", 2, FOR_ALL, .build = equal},
    {"erf", 1, FOR_FLOAT, .build = error_function},
    {"exp", 1, FOR_FLOAT, .build = exponential},
    {"floor", 1, FOR_NUMBERS, .build = round_down},
    {"fmod", 2, FOR_FLOAT, .build = truncated_remainder},
    {"gelu_erf", 1, FOR_FLOAT | FOR_F16, .build = gelu_erf},
    {"gelu_tanh", 1, FOR_FLOAT | FOR_F16, .build = gelu_tanh},
    {"greater", 2, FOR_NUMBERS, .build = greater},
    {"greaterequal", 2, FOR_NUMBERS, .build = greater_equal},
    {"hardsigmoid", 1, FOR_ROUNDED | FOR_F16, .build = hard_sigmoid},
    {"hardswish", 1, FOR_ROUNDED | FOR_F16, .build = hard_swish},
    {"isnan", 1, FOR_NUMBERS, .build = is_nan},
    {"leakyrelu", 1, FOR_ROUNDED | FOR_F16, .build = leaky_relu},
    {"less", 2, FOR_NUMBERS, .op = EXPR_LESS},
    {"lessequal", 2, FOR_NUMBERS, .op = EXPR_LESS_EQUAL},
    {"linear", 1, FOR_ROUNDED | FOR_F16, .build = linear},
    {"log", 1, FOR_FLOAT, .build = logarithm},
    {"log1p", 1, FOR_FLOAT, .build = logarithm_of_one_more},
    {"maximum", 2, FOR_NUMBERS | FOR_F16, .op = EXPR_MAX},
    {"minimum", 2, FOR_NUMBERS | FOR_F16, .op = EXPR_MIN},
    {"mish", 1, FOR_FLOAT, .build = mish},
    {"multiply", 2, FOR_NUMBERS | FOR_F16, .op = EXPR_MUL},
    {"negate", 1, FOR_NUMBERS | FOR_F16, .build = negate},
    {"not", 1, FOR_MASK, .build = logical_not},
    {"or", 2, FOR_MASK, .op = EXPR_OR},
    {"pow", 1, FOR_NUMBERS, .build = constant_power},
    {"power", 2, FOR_NUMBERS, .build = power},
    {"prelu", 2, FOR_NUMBERS | FOR_F16, .build = prelu},
    {"reciprocal", 1, FOR_FLOAT, .build = reciprocal},
    {"relu", 1, FOR_NUMBERS | FOR_F16, .build = relu},
    {"round", 1, FOR_NUMBERS, .build = nearest},
    {"select", 3, FOR_ALL, .build = choose},
    {"shiftleft", 2, FOR_INTEGERS, .op = EXPR_SHIFT_LEFT},
    {"shiftright", 2, FOR_INTEGERS, .op = EXPR_SHIFT_RIGHT},
    {"sigmoid", 1, FOR_FLOAT, .build = sigmoid},
    {"sign", 1, FOR_NUMBERS, .build = sign},
    {"silu", 1, FOR_FLOAT | FOR_F16, .build = silu},
    {"sin", 1, FOR_FLOAT, .build = sine},
    {"softplus", 1, FOR_FLOAT, .build = softplus},
    {"sqrt", 1, FOR_ROUNDED, .op = EXPR_SQRT},
    {"square", 1, FOR_NUMBERS, .build = square},
    {"squareddifference", 2, FOR_NUMBERS, .build = squared_difference},
    {"subtract", 2, FOR_NUMBERS | FOR_F16, .op = EXPR_SUB},
    {"tanh", 1, FOR_FLOAT, .build = hyperbolic_tangent},
    {"xor", 2, FOR_MASK, .op = EXPR_XOR},
};

const struct function_table forward_functions = {rows, COUNT_OF(rows)};
