#include "support/reference_functions.h"

#include <math.h>

#include "support/test.h"

static double maximum(double a, double b)
{
    return isnan(a) || a > b ? a : b;
}

static double minimum(double a, double b)
{
    return isnan(a) || a < b ? a : b;
}

static double clamp(double x, double low, double high)
{
    return minimum(maximum(x, low), high);
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double softplus(double x)
{
    return maximum(x, 0) + log1p(exp(-fabs(x)));
}

static double leaky(double x, double slope)
{
    return x < 0 ? slope * x : x;
}

static double elu(double x, double alpha)
{
    return x < 0 ? alpha * expm1(x) : x;
}

static double sign(double x)
{
    return isnan(x) ? x : (x > 0) - (x < 0);
}

static double choose(double condition, double a, double b)
{
    return condition != 0 ? a : b;
}

/* X(name, value), in the inputs x, y, z and the params alpha, beta. */
#define REFERENCES(X)                                                            \
    X(abs, fabs(x))                                                              \
    X(add, x + y)                                                                \
    X(and, (x != 0) & (y != 0))                                                  \
    X(atan, atan(x))                                                             \
    X(ceil, ceil(x))                                                             \
    X(clamp, clamp(x, alpha, beta))                                              \
    X(cos, cos(x))                                                               \
    X(dequantize, (x - z) * y)                                                   \
    X(divide, x / y)                                                             \
    X(elu, elu(x, alpha))                                                        \
    X(equal, x == y)                                                             \
    X(erf, erf(x))                                                               \
    X(exp, exp(x))                                                               \
    X(floor, floor(x))                                                           \
    X(fmod, fmod(x, y))                                                          \
    X(gelu_erf, 0.5 * x * erfc(-x / sqrt(2)))                                    \
    X(gelu_tanh, (x * sigmoid(2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)))) \
    X(greater, x > y)                                                            \
    X(greaterequal, x >= y)                                                      \
    X(hardsigmoid, clamp(alpha *x + beta, 0, 1))                                 \
    X(hardswish, (x * clamp(x / 6 + 0.5, 0, 1)))                                 \
    X(isnan, isnan(x) != 0)                                                      \
    X(leakyrelu, leaky(x, alpha))                                                \
    X(less, x < y)                                                               \
    X(lessequal, x <= y)                                                         \
    X(linear, (alpha * x + beta))                                                \
    X(log, log(x))                                                               \
    X(log1p, log1p(x))                                                           \
    X(maximum, maximum(x, y))                                                    \
    X(minimum, minimum(x, y))                                                    \
    X(mish, (x * tanh(softplus(x))))                                             \
    X(multiply, (x * y))                                                         \
    X(negate, -x)                                                                \
    X(not, x == 0)                                                               \
    X(or, (x != 0) | (y != 0))                                                   \
    X(pow, pow(x, alpha))                                                        \
    X(power, pow(x, y))                                                          \
    X(prelu, leaky(x, y))                                                        \
    X(multiplyadd, fma(x, y, z))                                                 \
    X(quantize, (float)(x / y) + (float)z)                                       \
    X(quantize_round_first, nearbyintf((float)(x / y)) + z)                      \
    X(reciprocal, 1 / x)                                                         \
    X(relu, maximum(x, 0))                                                       \
    X(round, nearbyint(x))                                                       \
    X(select, choose(x, y, z))                                                   \
    X(sigmoid, sigmoid(x))                                                       \
    X(sign, sign(x))                                                             \
    X(silu, (x * sigmoid(alpha * x)))                                            \
    X(sin, sin(x))                                                               \
    X(softplus, softplus(alpha *x) / alpha)                                      \
    X(sqrt, sqrt(x))                                                             \
    X(square, (x * x))                                                           \
    X(squareddifference, (x - y) * (x - y))                                      \
    X(subtract, x - y)                                                           \
    X(tanh, tanh(x))                                                             \
    X(typecast, x)                                                               \
    X(xor, (x != 0) != (y != 0))

#define RETURN_IF_NAMED(function, value)                         \
    if (name[0] == #function[0] && strcmp(name, #function) == 0) \
        return value;

double reference_function(const char *name, const double inputs[3], const float params[2])
{
    double x = inputs[0], y = inputs[1], z = inputs[2], alpha = params[0], beta = params[1];

    REFERENCES(RETURN_IF_NAMED)
    ck_abort_msg("%s has no reference", name);
    return NAN;
}
