/* Operators that compare positions, or compute them. */
#include "import/onnx/mappings.h"

struct value *onnx_positions_along(struct node *node, int64_t count, int later_axes)
{
    int64_t column[RVG_MAX_RANK] = {count, 1, 1, 1, 1, 1, 1, 1};

    if (!onnx_supports(node, later_axes < RVG_MAX_RANK, "a rank above 8") ||
        !onnx_supports(node, onnx_bounds(node, count).high < INT32_MAX, "an axis of 2^31 elements"))
        return &node->nothing;
    return onnx_reshape(node, onnx_iota(node, RVG_S32, count),
                        (struct ints){column, 1 + later_axes});
}

struct value *onnx_one_hot_mask(struct node *node, struct value *classes, int64_t depth, int axis)
{
    int64_t dims[RVG_MAX_RANK + 1];
    int rank = classes->desc.rank;

    for (int i = 0; i <= rank; i++)
        dims[i] = i == axis ? 1 : classes->desc.dims[i - (i > axis)];
    classes = onnx_reshape(node, classes, (struct ints){dims, rank + 1});
    return APPLY(node, "Equal", classes, onnx_positions_along(node, depth, rank - axis));
}

static int64_t read_depth(struct node *node)
{
    struct value *depth = onnx_input(node, 1);
    struct ints sizes = onnx_sizes(node, onnx_cast(node, depth, RVG_S64));

    if (!onnx_require(node, sizes.count == 1, "depth must be one number") ||
        !onnx_check_size(node, sizes.items[0]))
        return 0;
    return sizes.items[0];
}

static struct value *element_of(struct node *node, struct value *vector, int64_t index)
{
    return onnx_reshape(node, onnx_slice(node, vector, 0, index, 1), (struct ints){0});
}

/* The large comparison is in 32 bits, so an index that is out of range is clamped first. */
void onnx_map_one_hot(struct node *node)
{
    onnx_accept_open(node);
    struct value *indices = onnx_cast(node, onnx_input(node, 0), RVG_S64);
    struct value *values = onnx_reshape(node, onnx_input(node, 2), INTS(2));
    int axis = onnx_axis(node, onnx_int(node, "axis", -1), indices->desc.rank + 1);
    int64_t depth = read_depth(node);

    if (!onnx_has_dims(node, indices))
        return;
    struct value *size = onnx_dim_value(node, depth),
                 *is_negative = onnx_with(node, "Less", indices, 0);

    indices = APPLY(node, "Select", is_negative, APPLY(node, "Add", indices, size), indices);
    indices = APPLY(node, "Minimum", onnx_with(node, "Maximum", indices, -1), size);

    struct value *is_on = onnx_one_hot_mask(node, onnx_cast(node, indices, RVG_S32), depth, axis);
    struct value *on = element_of(node, values, 1);

    onnx_give(node, APPLY(node, "Select", is_on, on, element_of(node, values, 0)));
}

void onnx_map_eye_like(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    rvg_dtype dtype = x->desc.dtype;
    int64_t k = onnx_int(node, "k", 0);

    if (onnx_attribute(node, "dtype"))
        onnx_check(node, onnx_dtype(onnx_int(node, "dtype", 0), &dtype));
    if (!onnx_has_dims(node, x) ||
        !onnx_require(node, x->desc.rank == 2, "its input must have rank 2"))
        return;
    struct value *rows = onnx_positions_along(node, x->desc.dims[0], 1);
    struct value *columns = onnx_positions_along(node, x->desc.dims[1], 0);

    /* A sum that wraps is negative, and so no column's. */
    rows = APPLY(node, "Add", rows,
                 onnx_integer(node, rows, k < -INT32_MAX || k > INT32_MAX ? INT32_MAX : k));
    onnx_give(node, onnx_cast(node, APPLY(node, "Equal", rows, columns), dtype));
}

/* A Gather of rows. A length that is out of range gives a time that is too, which is an error. */
void onnx_map_reverse_sequence(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0), *lengths = onnx_cast(node, onnx_input(node, 1), RVG_S64);
    int64_t time = onnx_int(node, "time_axis", 0), batch = onnx_int(node, "batch_axis", 1);

    if (!onnx_has_dims(node, x) || !onnx_has_dims(node, lengths) ||
        !onnx_require(node,
                      x->desc.rank >= 2 && lengths->desc.rank == 1 && (time == 0 || time == 1) &&
                          batch == 1 - time,
                      "it needs time and batch as its first two axes, and a vector of lengths") ||
        !onnx_equate(node, lengths->desc.dims[0], x->desc.dims[batch], "the batches of its inputs"))
        return;
    struct value *times =
        onnx_cast(node, onnx_positions_along(node, x->desc.dims[time], (int)batch), RVG_S64);
    struct value *entries =
        onnx_cast(node, onnx_positions_along(node, x->desc.dims[batch], (int)time), RVG_S64);

    lengths = onnx_reshape(node, lengths, DIMS(entries->desc));
    lengths = APPLY(node, "Select", onnx_with(node, "Less", lengths, 0),
                    onnx_integer(node, lengths, INT64_MAX), lengths);

    struct value *mirrored =
        APPLY(node, "Subtract", onnx_with(node, "Subtract", lengths, 1), times);
    struct value *sources =
        APPLY(node, "Select", onnx_with(node, "Less", mirrored, 0), times, mirrored);

    sources = onnx_gather(node, onnx_iota(node, RVG_S64, x->desc.dims[time]), sources, 0);

    struct value *stride = onnx_dim_value(node, onnx_row_stride(node, x, 0, 2));
    struct value *outer = APPLY(node, "Multiply", time ? entries : sources, stride);
    struct value *offsets = APPLY(node, "Add", outer, time ? sources : entries);

    onnx_give(node, onnx_gather(node, onnx_rows(node, x, 2), offsets, 0));
}
