/* Quantised operators. All but the two with integer results are Dequantize, a float op and
 * Quantize, in which the backend finds the integer form. */
#include <inttypes.h>

#include "import/onnx/mappings.h"

struct grid {
    struct value *scale, *zero; /* the zero point may be null */
    int64_t axis, block;        /* for more than one scale; a block of 0 spans the other axes */
};

static bool is_per_tensor(const struct grid *grid)
{
    return rvg_desc_elements(&grid->scale->desc) == 1;
}

static struct value *flattened(struct node *node, struct value *x)
{
    return x && onnx_has_shape(node, x) ? onnx_reshape(node, x, INTS(rvg_desc_elements(&x->desc)))
                                        : x;
}

/* Products and gathers keep weights as integers only if their zero points are bytes. */
static struct value *in_bytes(struct node *node, struct value *zeros)
{
    rvg_dtype dtype = zeros->desc.dtype;

    return rvg_dtype_bits(dtype) == 4 ? onnx_cast(node, zeros, dtype == RVG_S4 ? RVG_S8 : RVG_U8)
                                      : zeros;
}

/* Constant scales and zero points are attributes; else they are inputs of the dynamic op. */
static struct value *convert(struct node *node, struct value *x, struct grid grid, rvg_dtype dtype,
                             bool quantizes)
{
    struct value *scale = onnx_cast(node, grid.scale, RVG_F32), *zero = grid.zero;
    bool is_grouped = grid.block && !is_per_tensor(&grid);
    int64_t group[RVG_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    rvg_attr attrs[5] = {RVG_STRING("qtype", is_grouped ? "per_group" : "per_tensor")};
    struct op_call op = {quantizes ? "DynamicQuantize" : "DynamicDequantize", .attrs = attrs, 1,
                         dtype};

    if (quantizes)
        attrs[op.attr_count++] = RVG_INT("round_first", true);
    if (is_grouped) {
        zero = zero && !quantizes ? in_bytes(node, zero) : zero;
        group[onnx_axis(node, grid.axis, x->desc.rank)] = grid.block;
        attrs[op.attr_count++] = RVG_INT_ARRAY("group_shape", group, x->desc.rank);
    } else if (is_per_tensor(&grid)) {
        scale = flattened(node, scale);
        zero = flattened(node, zero);
    } else {
        attrs[0].value.string = "per_channel";
        attrs[op.attr_count++] = RVG_INT("axis", onnx_axis(node, grid.axis, x->desc.rank));
    }

    struct value *inputs[] = {x, scale, zero};

    op.inputs = inputs;
    op.input_count = LENGTH(inputs);
    if (!is_grouped && scale->desc.rank == 1 && scale->data && (!zero || onnx_is_readable(zero))) {
        struct ints zeros = onnx_elements(node, zero);

        op.kind = quantizes ? "Quantize" : "Dequantize";
        op.input_count = 1;
        attrs[op.attr_count++] = INTS_ATTR("zps", zeros);
        attrs[op.attr_count++] = (rvg_attr){
            "scales", RVG_ATTR_FLOATS, scale->desc.dims[0], {.reals = rvg_data_bytes(scale->data)}};
    }
    return onnx_apply(node, op);
}

/* It may have open dims, and so may any input that is read after it. */
static struct value *open_input(struct node *node, size_t index)
{
    onnx_accept_open(node);
    return onnx_input(node, index);
}

/* The scale and the zero point are this input and the next. */
static struct grid grid_at(struct node *node, size_t input, int64_t axis)
{
    return (struct grid){onnx_input(node, input), onnx_optional(node, input + 1), axis};
}

static bool is_all_zeros(const struct value *x)
{
    bool zeros = x->data;

    for (size_t i = 0; zeros && i < rvg_desc_bytes(&x->desc); i++)
        zeros = !((const uint8_t *)rvg_data_bytes(x->data))[i];
    return zeros;
}

/* The graph's conversions have no zero points for these. Such a one is nearly always 0. */
static bool lacks_zero_points(rvg_dtype dtype)
{
    return onnx_is_f8(dtype) || dtype == RVG_S32;
}

static struct grid linear_grid(struct node *node)
{
    struct grid grid = grid_at(node, 1, onnx_int(node, "axis", 1));

    grid.block = onnx_int(node, "block_size", 0);
    onnx_require(node, grid.block >= 0, "block_size is %" PRId64, grid.block);
    if (grid.zero && lacks_zero_points(grid.zero->desc.dtype) && is_all_zeros(grid.zero))
        grid.zero = NULL;
    return grid;
}

/* Blocks need a fixed shape. */
static struct value *gridded_input(struct node *node, const struct grid *grid)
{
    return grid->block ? onnx_input(node, 0) : open_input(node, 0);
}

/* A grid's scales or zero points in f32, shaped to broadcast over `x`. */
static struct value *spread(struct node *node, struct value *values, const struct value *x,
                            const struct grid *grid)
{
    int64_t column[RVG_MAX_RANK] = {rvg_desc_elements(&values->desc), 1, 1, 1, 1, 1, 1, 1};

    values = onnx_cast(node, values, RVG_F32);
    if (column[0] == 1)
        return onnx_reshape(node, values, (struct ints){0});

    int axis = onnx_axis(node, grid->axis, x->desc.rank);

    if (!grid->block || !onnx_has_shape(node, x))
        return onnx_reshape(node, values, (struct ints){column, x->desc.rank - axis});

    struct value *places = onnx_iota(node, RVG_S64, x->desc.dims[axis]);

    return onnx_gather(
        node, values, APPLY(node, "Divide", places, onnx_integer(node, places, grid->block)), axis);
}

static struct value *dequantize_in_floats(struct node *node, struct value *x, struct grid grid)
{
    x = onnx_cast(node, x, RVG_F32);
    if (grid.zero)
        x = APPLY(node, "Subtract", x, spread(node, grid.zero, x, &grid));
    return APPLY(node, "Multiply", x, spread(node, grid.scale, x, &grid));
}

static struct value *quantize_in_floats(struct node *node, struct value *x, struct grid grid)
{
    x = APPLY(node, "Divide", x, spread(node, grid.scale, x, &grid));
    return APPLY(node, "Add", x, spread(node, grid.zero, x, &grid));
}

static rvg_dtype dtype_attribute(struct node *node, const char *name, rvg_dtype fallback)
{
    int64_t code = onnx_int(node, name, 0);

    if (code && node->status == RVG_OK)
        onnx_check(node, onnx_dtype(code, &fallback));
    return fallback;
}

/* Rounds x, the scale and their quotient to `precision`, and leaves the grid with scales of 1. */
static struct value *divide_narrowly(struct node *node, struct value *x, struct grid *grid,
                                     rvg_dtype precision)
{
    struct grid divisor = {onnx_cast(node, grid->scale, precision), NULL, grid->axis, grid->block};

    grid->scale = onnx_constant(node, RVG_F32, DIMS(grid->scale->desc));
    for (int64_t i = 0; grid->scale->data && i < rvg_desc_elements(&grid->scale->desc); i++)
        onnx_store(grid->scale, i, (struct number){1, 1});
    return convert(node, onnx_cast(node, x, precision), divisor, precision, true);
}

void onnx_map_quantize(struct node *node)
{
    struct grid grid = linear_grid(node);
    struct value *x = gridded_input(node, &grid), *zero = onnx_optional(node, 2);
    rvg_dtype dtype = dtype_attribute(node, "output_dtype", zero ? zero->desc.dtype : RVG_U8);
    rvg_dtype precision = dtype_attribute(node, "precision", grid.scale->desc.dtype);

    onnx_read_saturate(node, dtype);
    x = onnx_is_integral(x->desc.dtype) ? onnx_cast(node, x, RVG_F32) : x;
    if (onnx_is_half(precision) && onnx_has_shape(node, grid.scale))
        x = divide_narrowly(node, x, &grid, precision);
    if (grid.zero && onnx_is_f8(dtype))
        onnx_give_as(node, quantize_in_floats(node, x, grid), dtype);
    else
        onnx_give(node, convert(node, x, grid, dtype, true));
}

void onnx_map_dequantize(struct node *node)
{
    struct grid grid = linear_grid(node);
    struct value *x = gridded_input(node, &grid);
    rvg_dtype dtype = dtype_attribute(node, "output_dtype", grid.scale->desc.dtype);

    if (x->desc.dtype == RVG_S32 || (grid.zero && onnx_is_f8(x->desc.dtype)))
        onnx_give_as(node, dequantize_in_floats(node, x, grid), dtype);
    else
        onnx_give(node, convert(node, x, grid, dtype, false));
}

void onnx_map_dynamic_quantize(struct node *node)
{
    struct value *x = open_input(node, 0), *nought = onnx_scalar(node, x, 0);
    struct value *one = onnx_scalar(node, x, 1),
                 *all = onnx_has_open_dims(x) ? x : flattened(node, x);
    struct value *low =
        APPLY(node, "Minimum", onnx_reduce(node, "ReduceMin", all, ~0U, false), nought);
    struct value *high =
        APPLY(node, "Maximum", onnx_reduce(node, "ReduceMax", all, ~0U, false), nought);
    struct value *range = APPLY(node, "Subtract", high, low);
    struct value *step = APPLY(node, "Divide", range, onnx_scalar(node, x, UINT8_MAX));
    struct value *scale = APPLY(node, "Select", APPLY(node, "Equal", range, nought), one, step);
    struct value *offset = APPLY(node, "Negate", APPLY(node, "Divide", low, scale));
    struct value *zero = convert(node, offset, (struct grid){one}, RVG_U8, true);

    onnx_give(node, convert(node, x, (struct grid){scale, zero}, RVG_U8, true));
    onnx_give(node, scale);
    onnx_give(node, zero);
}

/* The inputs of QLinearConv and QLinearMatMul. */
enum { SOURCE, SOURCE_GRID, WEIGHTS = 3, WEIGHTS_GRID, RESULT_GRID = 6, BIAS = 8 };

static struct value *dequantized(struct node *node, size_t input, int64_t axis)
{
    return convert(node, open_input(node, input), grid_at(node, input + 1, axis), RVG_F32, false);
}

static void give_requantized(struct node *node, struct value *y)
{
    rvg_dtype dtype = onnx_input(node, RESULT_GRID + 1)->desc.dtype;

    onnx_give(node, convert(node, y, grid_at(node, RESULT_GRID, -2), dtype, true));
}

void onnx_map_qlinear_conv(struct node *node)
{
    struct value *bias = onnx_optional(node, BIAS), *x = dequantized(node, SOURCE, 1);

    if (bias)
        bias = dequantize_in_floats(
            node, bias,
            (struct grid){APPLY(node, "Multiply", onnx_input(node, SOURCE_GRID),
                                onnx_input(node, WEIGHTS_GRID))});
    give_requantized(
        node, onnx_convolve(node, "Convolution",
                            (struct value *[]){x, dequantized(node, WEIGHTS, 0), bias, NULL}));
}

void onnx_map_qlinear_matmul(struct node *node)
{
    struct value *a = dequantized(node, SOURCE, -2);

    give_requantized(node, APPLY(node, "MatMul", a, dequantized(node, WEIGHTS, -1)));
}

static void read_integer_operands(struct node *node, struct value *operands[4])
{
    for (size_t i = 0; i < 2; i++) {
        operands[i] = open_input(node, i);
        struct value *zero = onnx_optional(node, i + 2);

        operands[i + 2] = flattened(node, zero ? zero : onnx_scalar(node, operands[i], 0));
    }
}

void onnx_map_conv_integer(struct node *node)
{
    struct value *operands[4];

    read_integer_operands(node, operands);
    onnx_give(node, onnx_convolve(node, "IntegerConvolution", operands));
}

void onnx_map_matmul_integer(struct node *node)
{
    struct value *operands[4];

    read_integer_operands(node, operands);
    onnx_give(node,
              onnx_apply(node, (struct op_call){"IntegerMatMul", operands, LENGTH(operands)}));
}

/* A constant's bytes as rows of narrower elements, without a copy. */
static struct value *packed_rows(struct node *node, struct value *bytes, rvg_dtype dtype,
                                 int64_t rows, int64_t columns)
{
    rvg_tensor_desc desc = RVG_DESC(dtype, rows, columns);

    onnx_is_constant(node, bytes);
    onnx_supports(node, bytes->desc.dtype == RVG_U8,
                  "a weight or zero point that is not packed in uint8");
    if (!onnx_require(node, rvg_desc_bytes(&desc) == rvg_desc_bytes(&bytes->desc),
                      "'%s' is %s, and does not hold %s", bytes->name,
                      rvg_desc_format(&bytes->desc).text, rvg_desc_format(&desc).text))
        return &node->nothing;

    struct value *packed = onnx_value(node, &desc, bytes->data);

    packed->name = bytes->name;
    return packed;
}

/* One to a byte, since the file pads each row of them. Without any, the middle of the range serves
 * all blocks. */
static struct value *block_zeros(struct node *node, rvg_dtype dtype, int64_t rows, int64_t blocks)
{
    int bits = rvg_dtype_bits(dtype), per_byte = 8 / bits;
    int64_t padded = (blocks + per_byte - 1) / per_byte * per_byte;
    struct value *given = onnx_optional(node, 3);
    const uint8_t *packed = NULL;

    if (given && (given = packed_rows(node, given, dtype, rows, padded))->data)
        packed = rvg_data_bytes(given->data);
    else
        rows = blocks = 1;

    struct value *zeros = onnx_constant(node, RVG_U8, INTS(rows, blocks));

    for (int64_t i = 0; zeros->data && i < rows * blocks; i++) {
        int64_t at = i / blocks * padded + i % blocks;
        int zero = packed ? packed[at / per_byte] >> at % per_byte * bits : 1 << (bits - 1);

        onnx_store(zeros, i, (struct number){zero & ((1 << bits) - 1)});
    }
    return zeros;
}

/* ONNX Runtime's A x dequantize(B)^T + bias, with B in blocks along K. */
void onnx_map_matmul_nbits(struct node *node)
{
    static const char *const modes[] = {"strict", "strict", "f16", "relaxed", "s32"};
    struct value *a = open_input(node, 0);
    int64_t k = onnx_int(node, "K", 0), n = onnx_int(node, "N", 0),
            bits = onnx_int(node, "bits", 4);
    int64_t block = onnx_int(node, "block_size", 0), level = onnx_int(node, "accuracy_level", 0);
    rvg_dtype dtype = bits == 4 ? RVG_U4 : RVG_U8;
    int last = onnx_axis(node, -1, a->desc.rank);

    onnx_supports(node, bits == 4 || bits == 8, "a width other than 4 or 8 bits");
    onnx_supports(node, !onnx_optional(node, 4), "g_idx");
    onnx_supports(node, !onnx_int(node, "weight_prepacked", 0), "weight_prepacked");
    onnx_require(node, (uint64_t)level < LENGTH(modes), "accuracy_level is %" PRId64, level);
    if (!onnx_require(node,
                      k > 0 && n > 0 && block > 0 && block % 2 == 0 && (k | n | block) <= INT32_MAX,
                      "K, N or block_size is out of range"))
        return;

    int64_t blocks = (k + block - 1) / block;
    struct value *weights = packed_rows(node, onnx_input(node, 1), dtype, n, blocks * block);
    struct grid grid = {onnx_reshape(node, onnx_input(node, 2), INTS(n, blocks)),
                        block_zeros(node, dtype, n, blocks), 1, block};

    a = onnx_pad(node, a, last, 0, blocks * block - k, onnx_scalar(node, a, 0));
    weights = convert(node, weights, grid, a->desc.dtype, false);
    onnx_give(node,
              onnx_apply(node, (struct op_call){
                                   "MatMul", OPERANDS(a, weights, onnx_optional(node, 5)),
                                   RVG_ATTRS(RVG_INT("transpose_b", true),
                                             RVG_STRING("accumulation_mode", modes[level]))}));
}

/* Where the last block of each row is short, this cuts all blocks to one length. */
static struct grid in_equal_blocks(struct node *node, struct grid grid, int64_t length)
{
    int64_t block = grid.block;

    while (length % block != 0)
        block /= 2;
    if (block == grid.block || block < 4 || grid.block > length)
        return grid;
    struct value *places = onnx_iota(node, RVG_S64, length / block);

    places = APPLY(node, "Divide", places, onnx_integer(node, places, grid.block / block));
    grid.scale = onnx_gather(node, grid.scale, places, 1);
    if (grid.zero && rvg_desc_elements(&grid.zero->desc) > 1)
        grid.zero = onnx_gather(node, in_bytes(node, grid.zero), places, 1);
    grid.block = block;
    return grid;
}

/* Dequantises data whose blocks lie along its last axis, as a matrix. uint8 is packed as for
 * MatMulNBits. */
static struct value *dequantize_rows(struct node *node, struct value *data, struct grid grid,
                                     rvg_dtype dtype, int64_t length)
{
    int64_t rows = onnx_extent(data, 0, data->desc.rank - 1);
    int64_t blocks = (length + grid.block - 1) / grid.block;

    grid.axis = 1;
    grid.scale = onnx_reshape(node, grid.scale, INTS(rows, blocks));
    if (data->desc.dtype == RVG_U8) {
        grid.zero = block_zeros(node, dtype, rows, blocks);
        data = packed_rows(node, data, dtype, rows, length);
    } else {
        grid.zero = grid.zero ? onnx_reshape(node, grid.zero, INTS(rows, blocks)) : NULL;
        data = onnx_reshape(node, data, INTS(rows, length));
    }
    return convert(node, data, in_equal_blocks(node, grid, length), grid.scale->desc.dtype, false);
}

/* ONNX Runtime's Gather(dequantize(data)), in which the backend finds the rows to decode. */
void onnx_map_gather_quantized(struct node *node)
{
    struct value *data = onnx_input(node, 0);
    rvg_tensor_desc table = data->desc;
    struct grid grid =
        grid_at(node, 2, onnx_axis(node, onnx_int(node, "quantize_axis", 1), table.rank));
    int axis = onnx_axis(node, onnx_int(node, "gather_axis", 0), table.rank), last = table.rank - 1;
    int64_t bits = onnx_int(node, "bits", 4);
    bool is_packed = table.dtype == RVG_U8;

    grid.block = onnx_int(node, "block_size", 128);
    onnx_is_constant(node, data);
    onnx_supports(node, is_packed ? bits == 4 || bits == 8 : rvg_dtype_bits(table.dtype) == 4,
                  "data other than integers of 4 or 8 bits");
    onnx_require(node, !is_packed || grid.axis == last,
                 "uint8 data has blocks along its last axis only");
    if (!onnx_require(node,
                      grid.block > 0 && grid.block <= INT32_MAX && !(grid.block & (grid.block - 1)),
                      "block_size is %" PRId64 ", not a power of 2", grid.block))
        return;
    if (is_packed && bits == 4) {
        table.dtype = RVG_U4;
        table.dims[last] *= 2;
    }
    data =
        grid.axis == last
            ? onnx_reshape(node, dequantize_rows(node, data, grid, table.dtype, table.dims[last]),
                           DIMS(table))
            : convert(node, data, grid, grid.scale->desc.dtype, false);
    onnx_give(node, onnx_gather(node, data, open_input(node, 1), axis));
}
