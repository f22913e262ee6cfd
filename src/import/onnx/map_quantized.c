/* QuantizeLinear and DequantizeLinear, and the conversions that other operators are made of. */
#include <inttypes.h>

#include "import/onnx/quantization.h"

static bool is_per_tensor(const struct grid *grid)
{
    return rvg_desc_elements(&grid->scale->desc) == 1;
}

struct value *onnx_flattened(struct node *node, struct value *x)
{
    return x && onnx_has_shape(node, x) ? onnx_reshape(node, x, INTS(rvg_desc_elements(&x->desc)))
                                        : x;
}

struct value *onnx_in_bytes(struct node *node, struct value *zeros)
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
        zero = zero && !quantizes ? onnx_in_bytes(node, zero) : zero;
        group[onnx_axis(node, grid.axis, x->desc.rank)] = grid.block;
        attrs[op.attr_count++] = RVG_INT_ARRAY("group_shape", group, x->desc.rank);
    } else if (is_per_tensor(&grid)) {
        scale = onnx_flattened(node, scale);
        zero = onnx_flattened(node, zero);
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

struct value *onnx_quantize(struct node *node, struct value *x, struct grid grid, rvg_dtype dtype)
{
    return convert(node, x, grid, dtype, true);
}

struct value *onnx_dequantize(struct node *node, struct value *x, struct grid grid, rvg_dtype dtype)
{
    return convert(node, x, grid, dtype, false);
}

struct value *onnx_open_input(struct node *node, size_t index)
{
    onnx_accept_open(node);
    return onnx_input(node, index);
}

struct grid onnx_grid_at(struct node *node, size_t input, int64_t axis)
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
    struct grid grid = onnx_grid_at(node, 1, onnx_int(node, "axis", 1));

    grid.block = onnx_int(node, "block_size", 0);
    onnx_require(node, grid.block >= 0, "block_size is %" PRId64, grid.block);
    if (grid.zero && lacks_zero_points(grid.zero->desc.dtype) && is_all_zeros(grid.zero))
        grid.zero = NULL;
    return grid;
}

/* Blocks need a fixed shape. */
static struct value *gridded_input(struct node *node, const struct grid *grid)
{
    return grid->block ? onnx_input(node, 0) : onnx_open_input(node, 0);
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
    return onnx_quantize(node, onnx_cast(node, x, precision), divisor, precision);
}

static bool is_16_bit(int64_t type)
{
    return type == ONNX__TENSOR_PROTO__DATA_TYPE__INT16 ||
           type == ONNX__TENSOR_PROTO__DATA_TYPE__UINT16;
}

/* Graphs have no integers of 16 bits. This puts an input of such a type in one that holds the same
 * numbers, and returns its type, or else 0. */
static int widen_16_bit_input(struct node *node, size_t index)
{
    struct value *x = index < node->input_count ? node->inputs[index] : NULL;

    if (!x || !is_16_bit(x->emulated))
        return 0;
    node->inputs[index] = x->narrow ? x->narrow : onnx_value(node, &x->desc, x->data);
    return x->emulated;
}

/* The integers are computed in f32, where a DequantizeLinear or a Cast finds them. */
static void give_16_bit(struct node *node, struct value *x, struct grid grid, int type)
{
    bool is_signed = type == ONNX__TENSOR_PROTO__DATA_TYPE__INT16;
    rvg_attr range[] = {RVG_FLOAT("min", is_signed ? INT16_MIN : 0),
                        RVG_FLOAT("max", is_signed ? INT16_MAX : UINT16_MAX)};

    x = onnx_cast(node, x, RVG_F32);
    x = APPLY(node, "Round", APPLY(node, "Divide", x, spread(node, grid.scale, x, &grid)));
    x = grid.zero ? APPLY(node, "Add", x, spread(node, grid.zero, x, &grid)) : x;
    x = onnx_apply(node, (struct op_call){"Clamp", OPERANDS(x), range, LENGTH(range)});

    struct value *integers = onnx_value(node, &x->desc, NULL);

    integers->emulated = type;
    integers->narrow = x;
    onnx_give(node, integers);
}

void onnx_map_quantize(struct node *node)
{
    int64_t type = onnx_int(node, "output_dtype", 0), wide = widen_16_bit_input(node, 2);
    struct grid grid = linear_grid(node);
    struct value *x = gridded_input(node, &grid), *zero = onnx_optional(node, 2);
    rvg_dtype dtype = is_16_bit(type)
                          ? RVG_S32
                          : dtype_attribute(node, "output_dtype", zero ? zero->desc.dtype : RVG_U8);
    rvg_dtype precision = dtype_attribute(node, "precision", grid.scale->desc.dtype);

    onnx_read_saturate(node, dtype);
    x = onnx_is_integral(x->desc.dtype) ? onnx_cast(node, x, RVG_F32) : x;
    if (onnx_is_half(precision) && onnx_has_shape(node, grid.scale))
        x = divide_narrowly(node, x, &grid, precision);
    if (is_16_bit(type) || wide)
        give_16_bit(node, x, grid, (int)(wide ? wide : type));
    else if (grid.zero && onnx_is_f8(dtype))
        onnx_give_as(node, quantize_in_floats(node, x, grid), dtype);
    else
        onnx_give(node, onnx_quantize(node, x, grid, dtype));
}

void onnx_map_dequantize(struct node *node)
{
    bool is_wide = widen_16_bit_input(node, 0);

    widen_16_bit_input(node, 2);

    struct grid grid = linear_grid(node);
    struct value *x = gridded_input(node, &grid);
    rvg_dtype dtype = dtype_attribute(node, "output_dtype", grid.scale->desc.dtype);

    if (is_wide || x->desc.dtype == RVG_S32 || (grid.zero && onnx_is_f8(x->desc.dtype)))
        onnx_give_as(node, dequantize_in_floats(node, x, grid), dtype);
    else
        onnx_give(node, onnx_dequantize(node, x, grid, dtype));
}
