/* Pad and CenterCropPad. The pads of the op Pad are numbers that are not negative, so any others
 * are dealt with here, axis by axis. */
#include "import/onnx/mappings.h"

enum mode { CONSTANT, EDGE, REFLECT, WRAP };

static const char *const modes[] = {"constant", "edge", "reflect", "wrap", NULL};

struct padding {
    enum mode mode;
    struct value *fill; /* null in the other modes */
    int64_t before[RVG_MAX_RANK], after[RVG_MAX_RANK];
};

static int64_t positive_part(struct node *node, int64_t pad)
{
    return onnx_derive(node, RVG_DIM_MAX, pad, 0);
}

static int64_t negative_part(struct node *node, int64_t pad)
{
    return positive_part(node, onnx_derive(node, RVG_DIM_SUBTRACT, 0, pad));
}

static int64_t padded_size(struct node *node, int64_t dim, int64_t before, int64_t after)
{
    int64_t size =
        onnx_derive(node, RVG_DIM_ADD, onnx_derive(node, RVG_DIM_ADD, dim, before), after);

    return onnx_check_size(node, size) ? size : 0;
}

static struct value *fill_block(struct node *node, const struct value *x, int axis, int64_t length,
                                struct value *fill)
{
    rvg_tensor_desc block = x->desc;

    block.dims[axis] = length;
    return onnx_broadcast(node, fill, DIMS(block));
}

/* A pad may be open, and may cut into the fill of the other end. */
static struct value *fill_then_cut(struct node *node, struct value *x, int axis,
                                   const struct padding *padding)
{
    int64_t size =
        padded_size(node, x->desc.dims[axis], padding->before[axis], padding->after[axis]);
    int64_t before = positive_part(node, padding->before[axis]);
    int64_t after = positive_part(node, padding->after[axis]);

    if (before)
        x = onnx_concat(node, fill_block(node, x, axis, before, padding->fill), x, axis);
    if (after)
        x = onnx_concat(node, x, fill_block(node, x, axis, after, padding->fill), axis);
    return onnx_slice(node, x, axis, negative_part(node, padding->before[axis]), size);
}

/* An open border that repeats the tensor is gathered. It may reflect or wrap once. */
static struct value *gather_borders(struct node *node, struct value *x, int axis,
                                    const struct padding *padding)
{
    int64_t dim = x->desc.dims[axis], before = positive_part(node, padding->before[axis]);
    int64_t size = padded_size(node, dim, before, positive_part(node, padding->after[axis]));
    struct value *last = onnx_dim_value(node, onnx_derive(node, RVG_DIM_SUBTRACT, dim, 1));
    struct value *zero = onnx_dim_value(node, 0), *i = onnx_iota(node, RVG_S64, size);

    i = APPLY(node, "Subtract", i, onnx_dim_value(node, before));
    if (padding->mode == EDGE)
        return onnx_gather(node, x, APPLY(node, "Maximum", APPLY(node, "Minimum", i, last), zero),
                           axis);
    if (padding->mode == REFLECT)
        i = APPLY(node, "Abs", i);

    struct value *is_past = APPLY(node, "Greater", i, last), *back;

    if (padding->mode == REFLECT)
        back = APPLY(node, "Abs", APPLY(node, "Subtract", APPLY(node, "Add", last, last), i));
    else
        back = APPLY(node, "Subtract", i, onnx_dim_value(node, dim));
    return onnx_gather(node, x, APPLY(node, "Select", is_past, back, i), axis);
}

/* Leaves in `padding` only what the op Pad takes. */
static struct value *settle_axis(struct node *node, struct value *x, int axis,
                                 struct padding *padding)
{
    int64_t *before = &padding->before[axis], *after = &padding->after[axis];
    rvg_dim_info first = onnx_bounds(node, *before), last = onnx_bounds(node, *after);
    bool is_open = rvg_dim_is_open(*before) || rvg_dim_is_open(*after);

    if (!onnx_require(node,
                      first.low >= INT32_MIN && last.low >= INT32_MIN &&
                          (is_open || (first.high <= INT32_MAX && last.high <= INT32_MAX)),
                      "the padding of axis %d is out of range", axis))
        return x;

    int64_t dim = x->desc.dims[axis], start = negative_part(node, *before);
    int64_t cut = onnx_derive(node, RVG_DIM_ADD, start, negative_part(node, *after));

    if (padding->fill && (is_open || !onnx_is_at_most(node, cut, dim))) {
        x = fill_then_cut(node, x, axis, padding);
        *before = *after = 0;
        return x;
    }
    int64_t kept = onnx_derive(node, RVG_DIM_SUBTRACT, dim, cut);

    onnx_check_size(node, kept);
    x = onnx_slice(node, x, axis, start, kept);
    x = is_open ? gather_borders(node, x, axis, padding) : x;
    *before = is_open ? 0 : positive_part(node, *before);
    *after = is_open ? 0 : positive_part(node, *after);
    return x;
}

static void give_padded(struct node *node, struct value *x, struct padding *padding)
{
    for (int axis = 0; axis < x->desc.rank && node->status == RVG_OK; axis++)
        x = settle_axis(node, x, axis, padding);
    onnx_give(node, onnx_pad_axes(node, x, padding->before, padding->after, modes[padding->mode],
                                  padding->fill));
}

static int listed_axis(struct node *node, struct ints axes, size_t index, int rank)
{
    return onnx_axis(node, axes.given ? axes.items[index] : (int64_t)index, rank);
}

void onnx_map_pad(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0), *fill = onnx_optional(node, 2);
    struct padding padding = {onnx_choice(node, "mode", modes)};
    struct ints pads = onnx_size_list(node, "pads", 1), axes = onnx_list(node, "axes", 3);
    size_t count = axes.given ? axes.count : (size_t)x->desc.rank;

    fill = fill ? onnx_reshape(node, fill, (struct ints){0})
                : onnx_scalar(node, x, onnx_float(node, "value", 0));
    padding.fill = padding.mode == CONSTANT ? fill : NULL;
    onnx_has_dims(node, x);
    onnx_axis_set(node, axes, x->desc.rank);
    onnx_require(node, pads.count == 2 * count, "it needs two pads for each axis");
    for (size_t i = 0; i < count && node->status == RVG_OK; i++) {
        int axis = listed_axis(node, axes, i, x->desc.rank);

        padding.before[axis] = pads.items[i];
        padding.after[axis] = pads.items[count + i];
    }
    give_padded(node, x, &padding);
}

/* Of an odd difference, the end gains or loses more than the start. */
void onnx_map_center_crop_pad(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    struct ints sizes = onnx_sizes(node, onnx_input(node, 1)), axes = onnx_ints(node, "axes");
    struct padding padding = {CONSTANT, onnx_scalar(node, x, 0)};

    onnx_has_dims(node, x);
    onnx_axis_set(node, axes, x->desc.rank);
    onnx_require(node, sizes.count == (axes.given ? axes.count : (size_t)x->desc.rank),
                 "it needs a size for each axis");
    for (size_t i = 0; i < sizes.count && onnx_check_size(node, sizes.items[i]); i++) {
        int axis = listed_axis(node, axes, i, x->desc.rank);
        int64_t gain = onnx_derive(node, RVG_DIM_SUBTRACT, sizes.items[i], x->desc.dims[axis]);
        int64_t added = onnx_derive(node, RVG_DIM_DIVIDE, positive_part(node, gain), 2);
        int64_t cut = onnx_derive(node, RVG_DIM_DIVIDE, negative_part(node, gain), 2);

        padding.before[axis] = onnx_derive(node, RVG_DIM_SUBTRACT, added, cut);
        padding.after[axis] = onnx_derive(node, RVG_DIM_SUBTRACT, gain, padding.before[axis]);
    }
    give_padded(node, x, &padding);
}
