/* Operators that pick, join and pad elements. */
#include <inttypes.h>

#include "import/onnx/mappings.h"

static int64_t clamp(int64_t x, int64_t low, int64_t high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

void onnx_map_concat(struct node *node)
{
    struct value *first = onnx_input(node, 0);
    struct value **parts = onnx_allocate(node, node->input_count, sizeof *parts);

    onnx_require(node, onnx_attribute(node, "axis"), "it has no axis");

    int axis = onnx_axis(node, onnx_int(node, "axis", 0), first->desc.rank);
    struct op_call concat = {"Concat", parts, node->input_count, RVG_ATTRS(RVG_INT("axis", axis))};

    for (size_t i = 0; parts && i < node->input_count; i++)
        parts[i] = onnx_input(node, i);
    onnx_give(node, node->input_count == 1 ? first : onnx_apply(node, concat));
}

void onnx_map_split(struct node *node)
{
    struct value *x = onnx_input(node, 0);
    struct ints sizes = onnx_list(node, "split", 1);
    int axis = onnx_axis(node, onnx_int(node, "axis", 0), x->desc.rank);
    int64_t parts = (int64_t)node->output_count, left = x->desc.dims[axis];
    int64_t even = (left + parts - 1) / parts;

    onnx_has_shape(node, x);
    onnx_require(node,
                 onnx_int(node, "num_outputs", parts) == parts &&
                     (!sizes.count || sizes.count == node->output_count),
                 "it needs one size for each output");
    for (int64_t i = 0; i < parts && node->status == RVG_OK; i++) {
        int64_t size = sizes.count ? sizes.items[i] : clamp(even, 0, left);

        if (!onnx_require(node, size >= 0 && (i + 1 < parts ? size <= left : size == left),
                          "the sizes do not add up to %" PRId64, x->desc.dims[axis]))
            return;
        onnx_give(node, onnx_wants(node, i)
                            ? onnx_slice(node, x, axis, x->desc.dims[axis] - left, size)
                            : NULL);
        left -= size;
    }
}

/* Clamps as ONNX does, and gives the number of elements. */
static int64_t clamp_slice(int64_t dim, int64_t *start, int64_t end, int64_t *step)
{
    int64_t first = *start < 0 ? *start + dim : *start, stop = end < 0 ? end + dim : end;
    int64_t stride = clamp(*step, -dim - 1, dim + 1), last = stride > 0 ? dim : dim - 1;

    first = clamp(first, 0, last);
    stop = clamp(stop, stride > 0 ? 0 : -1, last);

    int64_t size = clamp((stop - first + stride + (stride > 0 ? -1 : 1)) / stride, 0, dim);

    *start = size ? first : 0;
    *step = size > 1 ? stride : 1;
    return size;
}

void onnx_map_slice(struct node *node)
{
    struct value *x = onnx_input(node, 0);
    struct ints starts = onnx_list(node, "starts", 1), ends = onnx_list(node, "ends", 2);
    struct ints axes = onnx_list(node, "axes", 3), steps = onnx_list(node, "steps", 4);
    rvg_tensor_desc part = x->desc;
    int64_t first[RVG_MAX_RANK] = {0}, stride[RVG_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    bool is_whole = true;

    onnx_has_shape(node, x);
    onnx_axis_set(node, axes, part.rank);
    onnx_require(node,
                 starts.given && ends.count == starts.count &&
                     (!axes.given || axes.count == starts.count) &&
                     (!steps.given || steps.count == starts.count),
                 "starts, ends, axes and steps must have one length");
    for (size_t i = 0; i < starts.count && node->status == RVG_OK; i++) {
        int axis = onnx_axis(node, axes.given ? axes.items[i] : (int64_t)i, part.rank);

        first[axis] = starts.items[i];
        stride[axis] = steps.given ? steps.items[i] : 1;
        if (onnx_require(node, stride[axis], "a step is 0"))
            part.dims[axis] =
                clamp_slice(part.dims[axis], &first[axis], ends.items[i], &stride[axis]);
        is_whole &= part.dims[axis] == x->desc.dims[axis] && stride[axis] == 1;
    }

    struct op_call slice = {"Slice", OPERANDS(x),
                            RVG_ATTRS(RVG_INT_ARRAY("starts", first, part.rank),
                                      INTS_ATTR("sizes", DIMS(part)),
                                      RVG_INT_ARRAY("steps", stride, part.rank))};

    onnx_give(node, is_whole ? x : onnx_apply(node, slice));
}

/* Negative pads cut the axis, and become 0. */
static struct value *crop_axis(struct node *node, struct value *x, int axis, int64_t *before,
                               int64_t *after)
{
    int64_t dim = x->desc.dims[axis];

    if (!onnx_require(
            node, *before >= -dim && *after >= -dim && *before <= INT32_MAX && *after <= INT32_MAX,
            "the padding of axis %d is out of range", axis))
        return x;

    int64_t cut = clamp(-*before, 0, dim), kept = dim - cut - clamp(-*after, 0, dim);

    *before = clamp(*before, 0, INT32_MAX);
    *after = clamp(*after, 0, INT32_MAX);
    return onnx_slice(node, x, axis, cut, kept);
}

void onnx_map_pad(struct node *node)
{
    static const char *const modes[] = {"constant", "edge", "reflect", "wrap", NULL};
    struct value *x = onnx_input(node, 0), *fill = onnx_optional(node, 2);
    int mode = onnx_choice(node, "mode", modes);
    struct ints pads = onnx_list(node, "pads", 1), axes = onnx_list(node, "axes", 3);
    size_t count = axes.given ? axes.count : (size_t)x->desc.rank;
    int64_t before[RVG_MAX_RANK] = {0}, after[RVG_MAX_RANK] = {0};

    fill = fill ? onnx_reshape(node, fill, (struct ints){0})
                : onnx_scalar(node, x, onnx_float(node, "value", 0));
    onnx_has_shape(node, x);
    onnx_axis_set(node, axes, x->desc.rank);
    onnx_require(node, pads.count == 2 * count, "it needs two pads for each axis");
    for (size_t i = 0; i < count && node->status == RVG_OK; i++) {
        int axis = onnx_axis(node, axes.given ? axes.items[i] : (int64_t)i, x->desc.rank);

        before[axis] = pads.items[i];
        after[axis] = pads.items[count + i];
        x = crop_axis(node, x, axis, &before[axis], &after[axis]);
    }
    onnx_give(node, onnx_pad_axes(node, x, before, after, modes[mode], mode ? NULL : fill));
}

static int64_t checked_index(struct node *node, int64_t index, int64_t dim)
{
    if (!onnx_require(node, index >= -dim && index < dim,
                      "index %" PRId64 " is outside an axis of %" PRId64, index, dim))
        return 0;
    return index < 0 ? index + dim : index;
}

void onnx_map_gather(struct node *node)
{
    struct value *x = onnx_input(node, 0), *indices = onnx_input(node, 1);
    int axis = onnx_axis(node, onnx_int(node, "axis", 0), x->desc.rank);
    rvg_tensor_desc picked = x->desc;

    if (x->data || indices->desc.rank || !onnx_is_scalar_constant(indices) ||
        rvg_desc_elements(&x->desc) == RVG_UNKNOWN) {
        onnx_give(node, onnx_gather(node, x, indices, axis));
        return;
    }
    /* One constant index is a view. */
    int64_t index = checked_index(node, onnx_load(indices, 0).integer, x->desc.dims[axis]);

    for (int i = axis + 1; i < picked.rank; i++)
        picked.dims[i - 1] = picked.dims[i];
    picked.rank -= picked.rank > 0;
    onnx_give(node, onnx_reshape(node, onnx_slice(node, x, axis, index, 1), DIMS(picked)));
}

void onnx_map_trilu(struct node *node)
{
    struct value *x = onnx_input(node, 0);
    struct ints shift = onnx_elements(node, onnx_optional(node, 1));
    int axis = onnx_axis(node, -2, x->desc.rank);
    const char *comparison = onnx_int(node, "upper", 1) ? "GreaterEqual" : "LessEqual";

    if (!onnx_has_shape(node, x))
        return;

    int64_t height = x->desc.dims[axis], width = x->desc.dims[axis + 1];
    int64_t k = shift.count ? clamp(shift.items[0], -height - 1, width + 1) : 0;
    struct value *diagonal = onnx_constant(node, RVG_S32, INTS(height, 1));

    for (int64_t row = 0; diagonal->data && row < height; row++)
        onnx_store(diagonal, row, (struct number){row + k});

    struct value *kept = APPLY(node, comparison, onnx_iota(node, RVG_S32, width), diagonal);

    onnx_give(node, APPLY(node, "Select", kept, x, onnx_scalar(node, x, 0)));
}

static struct value *shifted(struct node *node, struct value *x, int axis, int64_t distance,
                             bool backward)
{
    struct value *kept =
        onnx_slice(node, x, axis, backward ? distance : 0, x->desc.dims[axis] - distance);

    return onnx_pad(node, kept, axis, backward ? 0 : distance, backward ? distance : 0,
                    onnx_scalar(node, x, 0));
}

/* A scan by doubling. */
void onnx_map_cum_sum(struct node *node)
{
    struct value *x = onnx_input(node, 0);
    struct ints axes = onnx_elements(node, onnx_input(node, 1));
    bool backward = onnx_int(node, "reverse", 0), exclusive = onnx_int(node, "exclusive", 0);

    if (!onnx_require(node, axes.count == 1, "it needs one axis") || !onnx_has_shape(node, x))
        return;

    int axis = onnx_axis(node, axes.items[0], x->desc.rank);

    onnx_round_once(node);
    if (exclusive && x->desc.dims[axis])
        x = shifted(node, x, axis, 1, backward);
    for (int64_t distance = 1; distance < x->desc.dims[axis]; distance *= 2)
        x = APPLY(node, "Add", x, shifted(node, x, axis, distance, backward));
    onnx_give(node, x);
}
