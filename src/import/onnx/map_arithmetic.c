/* Powers, remainders and bits: the arithmetic whose formula depends on the type. */
#include <math.h>

#include "import/onnx/mappings.h"

/* Bytes are widened once for a whole formula. */
static struct value *widened(struct node *node, struct value *x)
{
    return onnx_is_integer(x->desc.dtype) && x->desc.dtype != RVG_S64 ? onnx_cast(node, x, RVG_S32)
                                                                      : x;
}

static bool is_whole(const struct value *value)
{
    bool whole = onnx_is_readable(value);

    for (int64_t i = 0; whole && i < rvg_desc_elements(&value->desc); i++)
        whole = (float)onnx_load(value, i).integer == onnx_load(value, i).real;
    return whole || onnx_is_integral(value->desc.dtype);
}

/* In f32. What comes out just below an integer, as the square root of 9 may, is that integer. */
static struct value *fractional_power(struct node *node, struct value *x, struct value *y,
                                      rvg_dtype dtype)
{
    struct value *power = APPLY(node, "Power", onnx_cast(node, x, RVG_F32), y);

    return onnx_cast(node, onnx_with(node, "Multiply", power, 1 + 0x1p-23F), dtype);
}

/* In a type that holds both operands. */
static struct value *integer_power(struct node *node, struct value *x, struct value *y)
{
    rvg_dtype wide = x->desc.dtype == RVG_S64 || y->desc.dtype == RVG_S64 ? RVG_S64 : RVG_S32;
    struct value *base = onnx_cast(node, x, wide);
    struct value *power = APPLY(node, "Power", base, onnx_cast(node, y, wide));

    if (!is_whole(y)) {
        y = onnx_cast(node, y, RVG_F32);
        struct value *is_exact = APPLY(node, "Equal", y, APPLY(node, "Round", y));

        power = APPLY(node, "Select", is_exact, power, fractional_power(node, x, y, wide));
    }
    return onnx_wrap(node, power, x->desc.dtype);
}

/* As a float, an integer past 2^24 is always even. So the sign is taken from the integer. */
static struct value *whole_power(struct node *node, struct value *x, struct value *y)
{
    struct value *power = APPLY(node, "Power", x, onnx_cast(node, y, RVG_F32));
    struct value *one = onnx_integer(node, y, 1);
    struct value *is_odd = APPLY(node, "Equal", APPLY(node, "BitwiseAnd", y, one), one);
    struct value *is_negative = APPLY(node, "Less", x, onnx_scalar(node, x, 0));

    return APPLY(node, "Select", APPLY(node, "And", is_odd, is_negative),
                 APPLY(node, "Negate", APPLY(node, "Abs", power)), power);
}

static bool is_exact_literal(const struct value *y)
{
    return onnx_is_real_literal(y) ||
           (onnx_is_scalar_constant(y) && fabsf(onnx_load(y, 0).real) < 0x1p24F);
}

void onnx_map_pow(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0), *y = onnx_input(node, 1);

    if (onnx_is_integral(x->desc.dtype)) {
        onnx_give(node, integer_power(node, x, y));
    } else if (is_exact_literal(y) && y->desc.rank <= x->desc.rank) {
        onnx_give(node, onnx_with_parameter(node, "Pow", x, "beta", onnx_load(y, 0).real));
    } else if (onnx_is_integral(y->desc.dtype)) {
        onnx_round_once(node);
        onnx_give(node, whole_power(node, x, y));
    } else {
        onnx_give(node, onnx_apply(node, (struct op_call){"Power", OPERANDS(x, y),
                                                          .dtype = x->desc.dtype}));
    }
}

/* Gives the remainder of a truncated quotient the divisor's sign. */
static struct value *floored(struct node *node, struct value *rest, struct value *b)
{
    struct value *below = onnx_with(node, "Less", rest, 0),
                 *above = onnx_with(node, "Greater", rest, 0);
    struct value *wrong = APPLY(node, "Select", onnx_with(node, "Less", b, 0), above, below);

    return APPLY(node, "Select", wrong, APPLY(node, "Add", rest, b), rest);
}

static struct value *integer_remainder(struct node *node, struct value *a, struct value *b,
                                       bool floors)
{
    struct value *whole = APPLY(node, "Multiply", APPLY(node, "Divide", a, b), b);
    struct value *rest = APPLY(node, "Subtract", a, whole);

    return floors ? floored(node, rest, b) : rest;
}

static struct value *float_remainder(struct node *node, struct value *a, struct value *b,
                                     bool floors)
{
    onnx_round_once(node);

    struct value *rest = APPLY(node, "Fmod", a, b);

    if (!floors)
        return rest;
    struct value *is_zero = onnx_with(node, "Equal", rest, 0);
    struct value *zero = onnx_with(node, "Multiply", APPLY(node, "Sign", b), 0);

    return APPLY(node, "Select", is_zero, zero, floored(node, rest, b));
}

void onnx_map_mod(struct node *node)
{
    onnx_accept_open(node);
    rvg_dtype dtype = onnx_input(node, 0)->desc.dtype;
    struct value *a = widened(node, onnx_input(node, 0)), *b = widened(node, onnx_input(node, 1));
    bool floors = !onnx_int(node, "fmod", 0);

    onnx_give(node, onnx_is_integral(dtype)
                        ? onnx_cast(node, integer_remainder(node, a, b, floors), dtype)
                        : float_remainder(node, a, b, floors));
}

void onnx_map_bitwise_not(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);

    onnx_give(node, onnx_with(node, "BitwiseXor", x, x->desc.dtype == RVG_U8 ? UINT8_MAX : -1));
}

/* A count that is out of range shifts all bits out. */
static struct value *shifted(struct node *node, const char *kind, struct value *x, int bits)
{
    struct value *count = widened(node, onnx_input(node, 1));
    struct value *is_in_range =
        onnx_with(node, "Equal", onnx_with(node, "BitwiseAnd", count, (float)-bits), 0);

    return APPLY(node, "Select", is_in_range, APPLY(node, kind, x, count), onnx_scalar(node, x, 0));
}

/* A negative number is shifted right as its complement, which fills it with ones. */
void onnx_map_bit_shift(struct node *node)
{
    onnx_accept_open(node);
    rvg_dtype dtype = onnx_input(node, 0)->desc.dtype;
    struct value *x = widened(node, onnx_input(node, 0));
    int bits = rvg_dtype_bits(dtype);

    onnx_require(node, onnx_attribute(node, "direction"), "it needs a direction");
    if (onnx_choice(node, "direction", (const char *[]){"RIGHT", "LEFT", NULL})) {
        onnx_give(node, onnx_wrap(node, shifted(node, "ShiftLeft", x, bits), dtype));
        return;
    }
    struct value *fill = onnx_with(node, "Maximum", onnx_with(node, "Minimum", x, 0), -1);
    struct value *moved = shifted(node, "ShiftRight", APPLY(node, "BitwiseXor", x, fill), bits);

    onnx_give(node, onnx_cast(node, APPLY(node, "BitwiseXor", moved, fill), dtype));
}
