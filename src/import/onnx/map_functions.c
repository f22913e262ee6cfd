/* The elementary functions that are formulas of others. None of the formulas cancels or overflows
 * early, and each fuses into one kernel. docs/accuracy.md has their bounds. */
#include <math.h>

#include "import/onnx/mappings.h"

static struct value *begin_formula(struct node *node)
{
    onnx_accept_open(node);
    onnx_round_once(node);

    struct value *x = onnx_input(node, 0);

    onnx_supports(node, !onnx_is_integral(x->desc.dtype), "an input of integers");
    return onnx_cast(node, x, RVG_F32);
}

static struct value *one_less(struct node *node, struct value *x)
{
    return APPLY(node, "Subtract", onnx_scalar(node, x, 1), x);
}

/* An odd function, from its value at |x|. */
static struct value *with_sign_of(struct node *node, struct value *y, struct value *x)
{
    return APPLY(node, "Multiply", y, APPLY(node, "Sign", x));
}

/* 1 - exp(-rate * size) */
static struct value *rise(struct node *node, struct value *size, float rate)
{
    return onnx_with_parameter(node, "Elu", onnx_with(node, "Multiply", size, -rate), "alpha", -1);
}

struct value *onnx_expm1(struct node *node, struct value *x)
{
    struct value *fraction = rise(node, APPLY(node, "Abs", x), 1);

    return with_sign_of(
        node, APPLY(node, "Multiply", fraction, APPLY(node, "Exp", APPLY(node, "ReLU", x))), x);
}

void onnx_map_expm1(struct node *node)
{
    onnx_give(node, onnx_expm1(node, begin_formula(node)));
}

void onnx_map_tan(struct node *node)
{
    struct value *x = begin_formula(node), *sine = APPLY(node, "Sin", x);

    onnx_give(node, APPLY(node, "Divide", sine, APPLY(node, "Cos", x)));
}

void onnx_map_asin(struct node *node)
{
    struct value *x = begin_formula(node), *below = one_less(node, x);
    struct value *square = APPLY(node, "Multiply", below, onnx_with(node, "Add", x, 1));

    onnx_give(node, APPLY(node, "Atan", APPLY(node, "Divide", x, APPLY(node, "Sqrt", square))));
}

void onnx_map_acos(struct node *node)
{
    struct value *x = begin_formula(node), *below = one_less(node, x);
    struct value *square = APPLY(node, "Divide", below, onnx_with(node, "Add", x, 1));

    onnx_give(node,
              onnx_with(node, "Multiply", APPLY(node, "Atan", APPLY(node, "Sqrt", square)), 2));
}

/* exp(size) / 2, which is finite a little further than exp(size). */
static struct value *half_exp(struct node *node, struct value *size)
{
    struct value *root = APPLY(node, "Exp", onnx_with(node, "Multiply", size, 0.5F));

    return APPLY(node, "Multiply", onnx_with(node, "Multiply", root, 0.5F), root);
}

void onnx_map_sinh(struct node *node)
{
    struct value *x = begin_formula(node), *size = APPLY(node, "Abs", x);
    struct value *fraction = rise(node, size, 2);

    onnx_give(node, with_sign_of(node, APPLY(node, "Multiply", fraction, half_exp(node, size)), x));
}

void onnx_map_cosh(struct node *node)
{
    struct value *size = APPLY(node, "Abs", begin_formula(node)), *rising = half_exp(node, size);
    struct value *falling = APPLY(node, "Exp", APPLY(node, "Negate", size));

    onnx_give(node, APPLY(node, "Add", rising, onnx_with(node, "Multiply", falling, 0.5F)));
}

/* log(1 + excess). For a large x the excess is 2 x, and its formula may have overflowed. */
static struct value *area(struct node *node, struct value *x, struct value *excess)
{
    struct value *is_large = onnx_with(node, "Greater", x, 0x1p30F);
    struct value *y = APPLY(node, "Log1p", APPLY(node, "Select", is_large, x, excess));

    return APPLY(node, "Select", is_large, onnx_with(node, "Add", y, (float)M_LN2), y);
}

void onnx_map_asinh(struct node *node)
{
    struct value *x = begin_formula(node), *size = APPLY(node, "Abs", x);
    struct value *square = APPLY(node, "Multiply", x, x);
    struct value *root = APPLY(node, "Sqrt", onnx_with(node, "Add", square, 1));
    struct value *rest = APPLY(node, "Divide", square, onnx_with(node, "Add", root, 1));

    onnx_give(node, with_sign_of(node, area(node, size, APPLY(node, "Add", size, rest)), x));
}

/* The magnitude makes the root NaN below -1 too. */
void onnx_map_acosh(struct node *node)
{
    struct value *x = begin_formula(node), *above = onnx_with(node, "Subtract", x, 1);
    struct value *square =
        APPLY(node, "Multiply", above, APPLY(node, "Abs", onnx_with(node, "Add", x, 1)));

    onnx_give(node, area(node, x, APPLY(node, "Add", above, APPLY(node, "Sqrt", square))));
}

void onnx_map_atanh(struct node *node)
{
    struct value *x = begin_formula(node), *size = APPLY(node, "Abs", x);
    struct value *odds = APPLY(node, "Divide", size, one_less(node, size));
    struct value *twice = APPLY(node, "Log1p", onnx_with(node, "Multiply", odds, 2));

    onnx_give(node, with_sign_of(node, onnx_with(node, "Multiply", twice, 0.5F), x));
}

/* ScaledTanh and ParametricSoftplus: alpha f(beta x). */
void onnx_map_scaled_function(struct node *node)
{
    struct value *x = onnx_with(node, "Multiply", begin_formula(node), onnx_float(node, "beta", 1));

    onnx_give(node, onnx_with(node, "Multiply", APPLY(node, node->kind, x),
                              onnx_float(node, "alpha", 1)));
}

void onnx_map_affine(struct node *node)
{
    struct value *x =
        onnx_with(node, "Multiply", begin_formula(node), onnx_float(node, "alpha", 1));

    onnx_give(node, onnx_with(node, "Add", x, onnx_float(node, "beta", 0)));
}
