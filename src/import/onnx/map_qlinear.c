/* Operators from quantised tensors to a quantised tensor. Each is Dequantize, a float op and
 * Quantize, as in a file of the QDQ form, and the backend finds the integer form in that. */
#include "import/onnx/quantization.h"

/* A quantised operand is three inputs: the integers, their scale and their zero point. */
enum { INTEGERS, SCALE, ZERO, OPERAND };
enum { FIRST = 0, SECOND = OPERAND, UNARY_RESULT = OPERAND, BINARY_RESULT = 2 * OPERAND };

static struct value *dequantized(struct node *node, size_t input, int64_t axis)
{
    struct value *x = onnx_open_input(node, input);

    return onnx_dequantize(node, x, onnx_grid_at(node, input + SCALE, axis), RVG_F32);
}

/* Without a zero point, the result has the type of the first input. */
static void give_quantized(struct node *node, struct value *y, size_t scale_input)
{
    struct grid grid = onnx_grid_at(node, scale_input, -2);
    const struct value *like = grid.zero ? grid.zero : onnx_input(node, FIRST);

    onnx_give(node, onnx_quantize(node, y, grid, like->desc.dtype));
}

/* A product's bias has the scale of its sums. */
static struct value *dequantized_bias(struct node *node, struct value *bias)
{
    if (!bias)
        return NULL;
    struct value *scale =
        APPLY(node, "Multiply", onnx_input(node, FIRST + SCALE), onnx_input(node, SECOND + SCALE));

    return APPLY(node, "Multiply", onnx_cast(node, bias, RVG_F32), onnx_flattened(node, scale));
}

void onnx_map_qlinear_conv(struct node *node)
{
    enum { BIAS = 8 };
    struct value *operands[4] = {dequantized(node, FIRST, 1)};

    node->is_channels_last = onnx_int(node, "channels_last", 0);
    operands[2] = dequantized_bias(node, onnx_optional(node, BIAS));
    operands[1] = dequantized(node, SECOND, 0);
    give_quantized(node, onnx_convolve(node, "Convolution", operands), BINARY_RESULT);
}

void onnx_map_qlinear_matmul(struct node *node)
{
    struct value *a = dequantized(node, FIRST, -2);

    give_quantized(node, APPLY(node, "MatMul", a, dequantized(node, SECOND, -1)), BINARY_RESULT);
}

/* Unlike Gemm's, its alpha scales the bias too. Without a scale, the result stays in floats. */
void onnx_map_qlinear_gemm(struct node *node)
{
    enum { BIAS = 6, RESULT };
    bool transpose_a = onnx_int(node, "transA", 0), transpose_b = onnx_int(node, "transB", 0);
    struct value *a = dequantized(node, FIRST, transpose_a);
    struct value *b = dequantized(node, SECOND, !transpose_b);
    struct value *bias = dequantized_bias(node, onnx_optional(node, BIAS));

    onnx_require(node, a->desc.rank == 2 && b->desc.rank == 2, "A and B must have rank 2");

    struct op_call product = {
        "MatMul", OPERANDS(a, b, bias),
        RVG_ATTRS(RVG_INT("transpose_a", transpose_a), RVG_INT("transpose_b", transpose_b))};
    struct value *y = onnx_times(node, onnx_apply(node, product), onnx_float(node, "alpha", 1));

    if (onnx_optional(node, RESULT))
        give_quantized(node, y, RESULT);
    else
        onnx_give(node, y);
}

static void map_binary(struct node *node, const char *kind)
{
    struct value *a = dequantized(node, FIRST, 1);

    give_quantized(node, APPLY(node, kind, a, dequantized(node, SECOND, 1)), BINARY_RESULT);
}

void onnx_map_qlinear_add(struct node *node)
{
    map_binary(node, "Add");
}

void onnx_map_qlinear_mul(struct node *node)
{
    map_binary(node, "Multiply");
}

void onnx_map_qlinear_sigmoid(struct node *node)
{
    give_quantized(node, APPLY(node, "Sigmoid", dequantized(node, FIRST, 1)), UNARY_RESULT);
}

static void map_unary(struct node *node, const char *name, int64_t opset)
{
    struct delegation plain = {name, OPERANDS(dequantized(node, FIRST, 1)), opset};

    give_quantized(node, onnx_delegate(node, plain), UNARY_RESULT);
}

void onnx_map_qlinear_leaky_relu(struct node *node)
{
    map_unary(node, "LeakyRelu", 0);
}

/* Its attribute `opset` tells whose Softmax it is. The axis defaults to the last in all of them. */
void onnx_map_qlinear_softmax(struct node *node)
{
    enum { ONE_AXIS_OPSET = 13 };
    int64_t opset = onnx_int(node, "opset", ONE_AXIS_OPSET);

    map_unary(node, "Softmax", onnx_attribute(node, "axis") ? opset : ONE_AXIS_OPSET);
}

void onnx_map_qlinear_average_pool(struct node *node)
{
    node->is_channels_last = onnx_int(node, "channels_last", 0);
    map_unary(node, "AveragePool", 0);
}

void onnx_map_qlinear_global_pool(struct node *node)
{
    node->is_channels_last = onnx_int(node, "channels_last", 0);
    map_unary(node, "GlobalAveragePool", 0);
}

void onnx_map_qlinear_reduce_mean(struct node *node)
{
    map_unary(node, "ReduceMean", 0);
}

/* The result's scale and zero point come first. */
void onnx_map_qlinear_concat(struct node *node)
{
    enum { PARTS = 2 };
    size_t count = node->input_count / OPERAND;
    struct value **parts = onnx_allocate(node, count + 1, sizeof *parts);

    if (!onnx_require(node, count && node->input_count % OPERAND == PARTS && onnx_optional(node, 1),
                      "it needs a scale and a zero point for its result and for each part"))
        return;
    for (size_t i = 0; i < count; i++)
        parts[i] = dequantized(node, PARTS + i * OPERAND, 1);
    give_quantized(node, onnx_delegate(node, (struct delegation){"Concat", parts, count}), 0);
}

void onnx_map_qlinear_where(struct node *node)
{
    enum { CONDITION, X, Y = X + OPERAND, RESULT = Y + OPERAND };
    struct value *x = dequantized(node, X, 1), *y = dequantized(node, Y, 1);

    onnx_require(node, onnx_optional(node, RESULT + 1), "its result has no zero point");
    give_quantized(node, APPLY(node, "Select", onnx_input(node, CONDITION), x, y), RESULT);
}
