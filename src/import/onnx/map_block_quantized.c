/* ONNX Runtime's operators on weights that are quantised in blocks. */
#include <inttypes.h>

#include "import/onnx/quantization.h"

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
    struct value *a = onnx_open_input(node, 0);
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
    weights = onnx_dequantize(node, weights, grid, a->desc.dtype);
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
        grid.zero = onnx_gather(node, onnx_in_bytes(node, grid.zero), places, 1);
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
    return onnx_dequantize(node, data, in_equal_blocks(node, grid, length), grid.scale->desc.dtype);
}

/* ONNX Runtime's Gather(dequantize(data)), in which the backend finds the rows to decode. */
void onnx_map_gather_quantized(struct node *node)
{
    struct value *data = onnx_input(node, 0);
    rvg_tensor_desc table = data->desc;
    struct grid grid =
        onnx_grid_at(node, 2, onnx_axis(node, onnx_int(node, "quantize_axis", 1), table.rank));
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
            : onnx_dequantize(node, data, grid, grid.scale->desc.dtype);
    onnx_give(node, onnx_gather(node, data, onnx_open_input(node, 1), axis));
}
