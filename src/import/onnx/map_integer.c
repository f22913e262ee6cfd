/* Dynamic quantisation, and the products of integers that go with it. */
#include "import/onnx/quantization.h"

struct quantized_value onnx_quantize_dynamically(struct node *node, struct value *x)
{
    struct value *nought = onnx_scalar(node, x, 0), *one = onnx_scalar(node, x, 1);
    struct value *low =
        APPLY(node, "Minimum", onnx_reduce(node, "ReduceMin", x, ~0U, false), nought);
    struct value *high =
        APPLY(node, "Maximum", onnx_reduce(node, "ReduceMax", x, ~0U, false), nought);
    struct value *range = APPLY(node, "Subtract", high, low);
    struct value *step = APPLY(node, "Divide", range, onnx_scalar(node, x, UINT8_MAX));
    struct value *scale = APPLY(node, "Select", APPLY(node, "Equal", range, nought), one, step);
    struct value *offset = APPLY(node, "Negate", APPLY(node, "Divide", low, scale));
    struct grid grid = {scale, onnx_quantize(node, offset, (struct grid){one}, RVG_U8)};

    return (struct quantized_value){onnx_quantize(node, x, grid, RVG_U8), grid};
}

void onnx_map_dynamic_quantize(struct node *node)
{
    struct quantized_value y = onnx_quantize_dynamically(node, onnx_open_input(node, 0));

    onnx_give(node, y.integers);
    onnx_give(node, y.grid.scale);
    onnx_give(node, y.grid.zero);
}

/* As the graph's integer products take it. */
static struct value *zero_vector(struct node *node, struct value *zero, const struct value *x)
{
    return onnx_flattened(node, zero ? zero : onnx_scalar(node, x, 0));
}

void onnx_map_conv_integer(struct node *node)
{
    struct value *operands[4] = {onnx_open_input(node, 0), onnx_input(node, 1)};

    for (size_t i = 0; i < 2; i++)
        operands[i + 2] = zero_vector(node, onnx_optional(node, i + 2), operands[i]);
    onnx_give(node, onnx_convolve(node, "IntegerConvolution", operands));
}

static bool is_single(const struct value *x)
{
    return !x || rvg_desc_elements(&x->desc) == 1;
}

/* A vector of one value for each row, as a column. Any other shape broadcasts as it is. */
static struct value *along_rows(struct node *node, struct value *x)
{
    return x->desc.rank == 1 && !is_single(x) ? onnx_reshape(node, x, INTS(x->desc.dims[0], 1)) : x;
}

static struct value *ones_like(struct node *node, const struct value *x, struct ints dims)
{
    return onnx_broadcast(node, onnx_scalar(node, x, 1), dims);
}

/* (a - a_zero) x (b - b_zero). The op takes one zero point for `a`, and one for each column of `b`.
 * Any others are multiplied by the other operand's sums, and subtracted afterwards. */
static struct value *integer_product(struct node *node, struct value *a, struct value *b,
                                     struct value *a_zero, struct value *b_zero)
{
    bool is_per_matrix =
        b_zero && b_zero->desc.rank > 1 && onnx_extent(b_zero, 0, b_zero->desc.rank - 1) != 1;
    struct value *product, *sums, *zero;

    if (is_single(a_zero) && !is_per_matrix) {
        a_zero = zero_vector(node, a_zero, a);
        return APPLY(node, "IntegerMatMul", a, b, a_zero, zero_vector(node, b_zero, b));
    }
    if (!onnx_require(node, a->desc.rank >= 2 && b->desc.rank >= 2, "a vector has one zero point"))
        return &node->nothing;
    int64_t depth = a->desc.dims[a->desc.rank - 1];

    if (is_per_matrix) {
        product = integer_product(node, a, b, a_zero, NULL);
        sums = integer_product(node, a, ones_like(node, b, INTS(depth, 1)), a_zero, NULL);
        zero = b_zero;
    } else {
        product = integer_product(node, a, b, NULL, b_zero);
        sums = integer_product(node, ones_like(node, a, INTS(1, depth)), b, NULL, b_zero);
        zero = along_rows(node, a_zero);
    }
    return APPLY(node, "Subtract", product,
                 APPLY(node, "Multiply", sums, onnx_cast(node, zero, RVG_S32)));
}

void onnx_map_matmul_integer(struct node *node)
{
    struct value *a = onnx_open_input(node, 0);

    onnx_give(node, integer_product(node, a, onnx_input(node, 1), onnx_optional(node, 2),
                                    onnx_optional(node, 3)));
}

/* In the order of the ops that ONNX Runtime's quantiser writes. */
struct value *onnx_scaled_product(struct node *node, struct quantized_value a,
                                  struct quantized_value b)
{
    struct value *sums = integer_product(node, a.integers, b.integers, a.grid.zero, b.grid.zero);
    struct op_call scales = {"Multiply", OPERANDS(a.grid.scale, b.grid.scale), .dtype = RVG_F32};

    sums = onnx_cast(node, sums, RVG_F32);
    return APPLY(node, "Multiply", sums, onnx_apply(node, scales));
}

void onnx_map_matmul_integer_to_float(struct node *node)
{
    enum { A, B, A_SCALE, B_SCALE, A_ZERO, B_ZERO, BIAS };
    struct quantized_value operands[2];

    for (int i = A; i <= B; i++) {
        operands[i].integers = onnx_open_input(node, i);
        operands[i].grid =
            (struct grid){onnx_input(node, A_SCALE + i), onnx_optional(node, A_ZERO + i)};
    }
    struct value *y = onnx_scaled_product(node, operands[A], operands[B]);

    onnx_round_once(node);
    onnx_give_as(node, onnx_plus(node, y, onnx_optional(node, BIAS)),
                 operands[A].grid.scale->desc.dtype);
}

void onnx_map_dynamic_quantize_matmul(struct node *node)
{
    enum { A, B, B_GRID, BIAS = 4 };
    struct quantized_value a = onnx_quantize_dynamically(node, onnx_open_input(node, A));
    struct quantized_value b = {onnx_input(node, B), onnx_grid_at(node, B_GRID, -1)};

    onnx_give(node, onnx_plus(node, onnx_scaled_product(node, a, b), onnx_optional(node, BIAS)));
}
