/* The gradients of the unary functions. Input x is the function's source, or where the name ends in
 * _dst its result, and input y is the gradient of the result. A corner has the flatter slope. */
#include <math.h>

#include "base/util.h"
#include "cpu/elementary.h"
#include "cpu/functions/table.h"

static expr_id above(struct expr *e, expr_id x, double bound)
{
    return expr_binary(e, EXPR_LESS, like(e, x, bound), x);
}

static expr_id where(struct expr *e, expr_id mask, expr_id gradient)
{
    return expr_select(e, mask, gradient, like(e, gradient, 0));
}

static expr_id inside(struct expr *e, expr_id x, double low, double high)
{
    return expr_binary(e, EXPR_AND, above(e, x, low), expr_with(e, EXPR_LESS, x, high));
}

static expr_id one_minus(struct expr *e, expr_id x)
{
    return expr_sub(e, expr_float(e, 1), x);
}

static expr_id sigmoid_of(struct expr *e, expr_id x)
{
    return function_call(e, "sigmoid", (struct call){x});
}

static expr_id absolute(struct expr *e, struct call c)
{
    return expr_mul(e, function_call(e, "sign", c), c.y);
}

static expr_id clamp(struct expr *e, struct call c)
{
    if (expr_type_of(e, c.x) != TYPE_F32)
        return where(e, inside(e, c.x, floorf(c.alpha), ceilf(c.beta)), c.y);
    return where(e, inside(e, c.x, c.alpha, c.beta), c.y);
}

static expr_id relu(struct expr *e, struct call c)
{
    return where(e, above(e, c.x, 0), c.y);
}

static expr_id leaky_relu(struct expr *e, struct call c)
{
    return expr_select(e, above(e, c.x, 0), c.y, times(e, c.y, c.alpha));
}

static expr_id linear(struct expr *e, struct call c)
{
    return times(e, c.y, c.alpha);
}

static expr_id square(struct expr *e, struct call c)
{
    return expr_mul(e, times(e, c.x, 2), c.y);
}

static expr_id power(struct expr *e, struct call c)
{
    if (c.alpha == 0)
        return expr_float(e, 0);
    return expr_mul(e, function_call(e, "pow", (struct call){c.x, .alpha = c.alpha - 1}),
                    times(e, c.y, c.alpha));
}

static expr_id root_from_result(struct expr *e, struct call c)
{
    return expr_binary(e, EXPR_DIV, c.y, times(e, c.x, 2));
}

static expr_id root(struct expr *e, struct call c)
{
    return root_from_result(e, (struct call){expr_unary(e, EXPR_SQRT, c.x), c.y});
}

static expr_id exponential(struct expr *e, struct call c)
{
    return expr_mul(e, expr_exp(e, c.x), c.y);
}

static expr_id logarithm(struct expr *e, struct call c)
{
    return expr_binary(e, EXPR_DIV, c.y, c.x);
}

static expr_id elu(struct expr *e, struct call c)
{
    return expr_select(e, above(e, c.x, 0), c.y, times(e, exponential(e, c), c.alpha));
}

static expr_id elu_from_result(struct expr *e, struct call c)
{
    return expr_select(e, above(e, c.x, 0), c.y,
                       expr_mul(e, expr_with(e, EXPR_ADD, c.x, c.alpha), c.y));
}

static expr_id hard_sigmoid(struct expr *e, struct call c)
{
    return where(e, inside(e, function_call(e, "linear", c), 0, 1), linear(e, c));
}

static expr_id hard_swish(struct expr *e, struct call c)
{
    expr_id slope = expr_with(e, EXPR_ADD, times(e, c.x, 1.0 / 3), 0.5);
    expr_id outside = where(e, above(e, c.x, 0), c.y);

    return expr_select(e, inside(e, c.x, -3, 3), expr_mul(e, slope, c.y), outside);
}

static expr_id sigmoid_from_result(struct expr *e, struct call c)
{
    return expr_mul(e, expr_mul(e, c.x, one_minus(e, c.x)), c.y);
}

/* The slope is even, and on the left 1 - sigmoid(x) loses no digits. */
static expr_id sigmoid(struct expr *e, struct call c)
{
    expr_id left = times(e, expr_unary(e, EXPR_ABS, c.x), -1);

    return sigmoid_from_result(e, (struct call){sigmoid_of(e, left), c.y});
}

static expr_id tanh_from_result(struct expr *e, struct call c)
{
    return expr_mul(e, expr_mul(e, one_minus(e, c.x), expr_with(e, EXPR_ADD, c.x, 1)), c.y);
}

static expr_id hyperbolic_tangent(struct expr *e, struct call c)
{
    return times(e, sigmoid(e, (struct call){times(e, c.x, 2), c.y}), 4);
}

static expr_id softplus(struct expr *e, struct call c)
{
    return expr_mul(e, sigmoid_of(e, times(e, c.x, c.alpha)), c.y);
}

/* Past this, the slopes of the gated functions below are 0 or 1, and their terms could overflow. */
static expr_id tamed(struct expr *e, expr_id x)
{
    return function_call(e, "clamp", (struct call){x, .alpha = -128, .beta = 128});
}

/* The gradient of x sigmoid(u), given x du/dx. */
static expr_id gated(struct expr *e, expr_id u, expr_id x_times_slope, expr_id gradient)
{
    expr_id gate = sigmoid_of(e, u);

    return expr_mul(e, expr_fma(e, expr_mul(e, x_times_slope, one_minus(e, gate)), gate, gate),
                    gradient);
}

static expr_id silu(struct expr *e, struct call c)
{
    expr_id u = tamed(e, times(e, c.x, c.alpha));

    return gated(e, u, u, c.y);
}

static expr_id gelu_tanh(struct expr *e, struct call c)
{
    expr_id x = tamed(e, c.x), line = times(e, x, M_2_SQRTPI * M_SQRT2);
    expr_id cubic = expr_mul(e, times(e, expr_mul(e, x, x), 0.044715), line);

    return gated(e, expr_add(e, line, cubic), expr_fma(e, expr_float(e, 3), cubic, line), c.y);
}

static expr_id gelu_erf(struct expr *e, struct call c)
{
    expr_id x = tamed(e, c.x);
    expr_id erf = function_call(e, "erf", (struct call){times(e, x, M_SQRT1_2)});
    expr_id distribution = expr_with(e, EXPR_ADD, times(e, erf, 0.5), 0.5);
    expr_id bell = expr_exp_of_negative(e, times(e, expr_mul(e, x, x), -0.5));

    return expr_mul(e, expr_fma(e, times(e, x, M_2_SQRTPI * M_SQRT1_2 / 2), bell, distribution),
                    c.y);
}

/* With t = exp(x) and d = t (t + 2) + 2, the gate is 1 - 2 / d and its slope 4 t (t + 1) / d^2. */
static expr_id mish(struct expr *e, struct call c)
{
    expr_id x = function_call(e, "clamp", (struct call){c.x, .alpha = -128, .beta = 20});
    expr_id t = expr_exp(e, x), n = expr_mul(e, t, expr_with(e, EXPR_ADD, t, 2));
    expr_id inverse = expr_binary(e, EXPR_QUOTIENT, expr_float(e, 1), expr_with(e, EXPR_ADD, n, 2));
    expr_id slope = expr_mul(e, expr_fma(e, t, t, t), inverse);

    return expr_mul(e, expr_mul(e, expr_fma(e, times(e, x, 4), slope, n), inverse), c.y);
}

static const struct function rows[] = {
    {"abs_backward", 2, FOR_NUMBERS, .build = absolute},
    {"clamp_backward", 2, FOR_NUMBERS, .build = clamp},
    {"clamp_backward_dst", 2, FOR_NUMBERS, .build = clamp},
    {"elu_backward", 2, FOR_FLOAT, .build = elu},
    {"elu_backward_dst", 2, FOR_FLOAT, .build = elu_from_result},
    {"exp_backward", 2, FOR_FLOAT, .build = exponential},
    {"exp_backward_dst", 2, FOR_FLOAT, .op = EXPR_MUL},
    {"gelu_erf_backward", 2, FOR_FLOAT, .build = gelu_erf},
    {"gelu_tanh_backward", 2, FOR_FLOAT, .build = gelu_tanh},
    {"hardsigmoid_backward", 2, FOR_ROUNDED, .build = hard_sigmoid},
    {"hardswish_backward", 2, FOR_ROUNDED, .build = hard_swish},
    {"leakyrelu_backward", 2, FOR_ROUNDED, .build = leaky_relu},
    {"linear_backward", 2, FOR_ROUNDED, .build = linear},
    {"log_backward", 2, FOR_FLOAT, .build = logarithm},
    {"mish_backward", 2, FOR_FLOAT, .build = mish},
    {"pow_backward", 2, FOR_FLOAT, .build = power},
    {"relu_backward", 2, FOR_NUMBERS, .build = relu},
    {"relu_backward_dst", 2, FOR_NUMBERS, .build = relu},
    {"sigmoid_backward", 2, FOR_FLOAT, .build = sigmoid},
    {"sigmoid_backward_dst", 2, FOR_FLOAT, .build = sigmoid_from_result},
    {"silu_backward", 2, FOR_FLOAT, .build = silu},
    {"softplus_backward", 2, FOR_FLOAT, .build = softplus},
    {"sqrt_backward", 2, FOR_ROUNDED, .build = root},
    {"sqrt_backward_dst", 2, FOR_ROUNDED, .build = root_from_result},
    {"square_backward", 2, FOR_NUMBERS, .build = square},
    {"tanh_backward", 2, FOR_FLOAT, .build = hyperbolic_tangent},
    {"tanh_backward_dst", 2, FOR_FLOAT, .build = tanh_from_result},
};

const struct function_table derivatives = {rows, COUNT_OF(rows)};
