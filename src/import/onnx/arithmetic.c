/* ONNX's arithmetic on narrow types, where the graph's differs. Integers wrap and do not saturate,
 * and an operator on 16-bit floats rounds once, however many ops it is made of. */
#include <string.h>

#include "import/onnx/node.h"

bool onnx_is_among(const char *kind, const char *const *kinds)
{
    while (*kinds && strcmp(kind, *kinds) != 0)
        kinds++;
    return *kinds;
}

static struct op_call with_inputs_as(struct node *node, struct op_call op, rvg_dtype dtype)
{
    struct value **inputs = onnx_allocate(node, op.input_count, sizeof *inputs);

    for (size_t i = 0; inputs && i < op.input_count; i++)
        inputs[i] = onnx_cast(node, op.inputs[i], dtype);
    op.inputs = inputs;
    return op;
}

/* Such a value need not wrap, and so stays a formula of the open dimensions. */
static bool has_32_bit_sizes(const struct node *node, const struct value *x)
{
    bool fits = x->sizes != NULL;

    for (int64_t i = 0; fits && i < rvg_desc_elements(&x->desc); i++) {
        rvg_dim_info bounds = onnx_bounds(node, x->sizes[i]);

        fits = bounds.low >= INT32_MIN && bounds.high <= INT32_MAX;
    }
    return fits;
}

struct value *onnx_wrap(struct node *node, struct value *x, rvg_dtype dtype)
{
    int bits = rvg_dtype_bits(dtype);

    if (onnx_is_integer(dtype) && bits <= 8 && x->desc.dtype != RVG_BOOLEAN &&
        !onnx_is_integer(x->desc.dtype))
        x = onnx_cast(node, x, RVG_S32);

    bool narrows = onnx_is_integer(x->desc.dtype) && onnx_is_integer(dtype) &&
                   (bits < rvg_dtype_bits(x->desc.dtype) || (bits <= 8 && dtype != x->desc.dtype));

    if (!narrows || (dtype == RVG_S32 && has_32_bit_sizes(node, x)))
        return onnx_cast(node, x, dtype);
    x = onnx_cast(node, x, x->desc.dtype == RVG_S64 ? RVG_S64 : RVG_S32);

    struct value *half = onnx_integer(node, x, INT64_C(1) << (bits - 1));
    bool is_signed = dtype != RVG_U8 && dtype != RVG_U4;

    x = is_signed ? APPLY(node, "Add", x, half) : x;
    x = APPLY(node, "BitwiseAnd", x, onnx_integer(node, x, (INT64_C(1) << bits) - 1));
    return onnx_cast(node, is_signed ? APPLY(node, "Subtract", x, half) : x, dtype);
}

static bool would_saturate(const struct op_call *op)
{
    static const char *const overflowing[] = {"Abs",   "Add",   "Divide",   "Multiply", "Negate",
                                              "PReLU", "Power", "Subtract", NULL};

    return onnx_is_among(op->kind, overflowing) &&
           (op->inputs[0]->desc.dtype == RVG_S8 || op->inputs[0]->desc.dtype == RVG_U8);
}

bool onnx_is_half(rvg_dtype dtype)
{
    return dtype == RVG_F16 || dtype == RVG_BF16;
}

static bool would_round(const struct op_call *op)
{
    static const char *const exact[] = {"Broadcast",     "Concat",          "Equal", "Gather",
                                        "GenIndex",      "Greater",         "Less",  "Pad",
                                        "StaticReshape", "StaticTranspose", "Slice", NULL};
    bool reads_halves = false;

    for (size_t i = 0; i < op->input_count; i++)
        reads_halves |= op->inputs[i] && onnx_is_half(op->inputs[i]->desc.dtype);
    return reads_halves && !op->dtype && !onnx_is_among(op->kind, exact);
}

/* A function of one element keeps its operand's type. The other ops can give f32 from operands
 * that stay narrow, which spares a copy. */
static struct op_call in_f32(struct node *node, struct op_call op)
{
    if (op.input_count == 1 && strncmp(op.kind, "Reduce", strlen("Reduce")) != 0)
        return with_inputs_as(node, op, RVG_F32);
    op.dtype = RVG_F32;
    return op;
}

struct value *onnx_apply(struct node *node, struct op_call op)
{
    if (node->status != RVG_OK)
        return &node->nothing;
    if (would_saturate(&op))
        return onnx_wrap(node, onnx_add_op(node, with_inputs_as(node, op, RVG_S32)),
                         op.inputs[0]->desc.dtype);
    return onnx_add_op(node, node->rounds_once && would_round(&op) ? in_f32(node, op) : op);
}

struct value *onnx_with(struct node *node, const char *kind, struct value *x, float number)
{
    return APPLY(node, kind, x, onnx_scalar(node, x, number));
}

struct value *onnx_with_parameter(struct node *node, const char *kind, struct value *x,
                                  const char *name, float parameter)
{
    return onnx_apply(node,
                      (struct op_call){kind, OPERANDS(x), RVG_ATTRS(RVG_FLOAT(name, parameter))});
}

void onnx_round_once(struct node *node)
{
    node->rounds_once = true;
}

struct value *onnx_rounded(struct node *node, struct value *x)
{
    if (!node->rounds_once || !x || x->desc.dtype != RVG_F32)
        return x;
    return onnx_cast(node, x, onnx_input(node, 0)->desc.dtype);
}
