/* Operators that pick and join elements. */
#include <inttypes.h>

#include "import/onnx/mappings.h"

static int64_t clamp(int64_t x, int64_t low, int64_t high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

void onnx_map_concat(struct node *node)
{
    onnx_accept_open(node);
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
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    struct ints sizes = onnx_size_list(node, "split", 1);
    int axis = onnx_axis(node, onnx_int(node, "axis", 0), x->desc.rank);
    int64_t parts = (int64_t)node->output_count, dim = x->desc.dims[axis], start = 0;
    int64_t even = onnx_count_steps(node, 0, dim, parts);

    onnx_has_dims(node, x);
    onnx_require(node,
                 onnx_int(node, "num_outputs", parts) == parts &&
                     (!sizes.count || sizes.count == node->output_count),
                 "it needs one size for each output");
    for (size_t i = 0; i < sizes.count && onnx_check_size(node, sizes.items[i]); i++)
        start = onnx_derive(node, RVG_DIM_ADD, start, sizes.items[i]);
    if (sizes.count)
        onnx_equate(node, start, dim, "the sum of the sizes and the axis");
    start = 0;
    for (int64_t i = 0; i < parts && node->status == RVG_OK; i++) {
        int64_t left = onnx_derive(node, RVG_DIM_SUBTRACT, dim, start);
        int64_t size = sizes.count ? sizes.items[i] : onnx_derive(node, RVG_DIM_MIN, even, left);

        size = onnx_derive(node, RVG_DIM_MAX, size, 0);
        onnx_give(node, onnx_wants(node, i) ? onnx_slice(node, x, axis, start, size) : NULL);
        start = onnx_derive(node, RVG_DIM_ADD, start, size);
    }
}

/* A negative position counts from the end. */
static int64_t from_start(struct node *node, int64_t position, int64_t dim)
{
    rvg_dim_info bounds = onnx_bounds(node, position);
    int64_t most = onnx_bounds(node, dim).high;

    if (!rvg_dim_is_open(position))
        position = clamp(position, -most - 1, most);
    onnx_supports(node, bounds.low >= 0 || bounds.high < 0, "a position whose sign varies");
    return bounds.low < 0 ? onnx_derive(node, RVG_DIM_ADD, position, dim) : position;
}

/* An open position that may pass the end of its axis is clamped too, until that has kept the graph
 * from being built; see struct relations. */
static int64_t within(struct node *node, int64_t position, int64_t dim, bool is_end)
{
    struct relations *relations = node->import->relations;
    int64_t clamped = onnx_derive(node, RVG_DIM_MIN, position, dim);

    if (!rvg_dim_is_open(position) || clamped == position || clamped == dim)
        return clamped;
    relations->has_clamped_slice = true;
    if (!relations->slices_fit)
        return clamped;
    if (!rvg_dim_is_open(dim))
        onnx_narrow(node, position, 0, dim);
    else if (is_end && onnx_bounds(node, dim).name)
        onnx_equate(node, position, dim, "the end of the slice and its axis");
    return position;
}

/* Clamps as ONNX does, and gives the number of elements. */
static int64_t clamp_slice(struct node *node, int64_t dim, int64_t *start, int64_t end,
                           int64_t *step)
{
    int64_t most = onnx_bounds(node, dim).high, stride = clamp(*step, -most - 1, most + 1);
    int64_t first = onnx_derive(node, RVG_DIM_MAX, from_start(node, *start, dim), 0);
    int64_t stop = onnx_derive(node, RVG_DIM_MAX, from_start(node, end, dim), stride > 0 ? 0 : -1);

    if (stride > 0) {
        stop = within(node, stop, dim, true);
    } else {
        first = onnx_derive(node, RVG_DIM_MIN, first, onnx_derive(node, RVG_DIM_SUBTRACT, dim, 1));
    }
    int64_t size = onnx_count_steps(node, first, stop, stride);

    *start = size ? first : 0;
    *step = onnx_bounds(node, size).high > 1 ? stride : 1;
    return size;
}

/* Memory is planned for a slice's upper bound, which a sum of names may put past its source's. Such
 * a slice is gathered, and so is also checked when the program runs. */
static struct value *gather_slice(struct node *node, struct value *x, int axis, int64_t start,
                                  int64_t size, int64_t step)
{
    struct value *indices = onnx_iota(node, RVG_S64, size);

    indices = APPLY(node, "Multiply", indices, onnx_dim_value(node, step));
    return onnx_gather(node, x, APPLY(node, "Add", indices, onnx_dim_value(node, start)), axis);
}

static bool outgrows(const struct node *node, int64_t dim, int64_t start, int64_t size,
                     int64_t step)
{
    int64_t room = onnx_bounds(node, dim).high - (rvg_dim_is_open(start) || step < 0 ? 0 : start);

    return rvg_dim_is_open(size) &&
           onnx_bounds(node, size).high > (room + imaxabs(step) - 1) / imaxabs(step);
}

/* The program clamps a position that it computes, so any value will do and the axis bounds it. A
 * backward slice may end before the first element, which only a count from the end can say. */
static int64_t computed_position(struct node *node, struct value *position, int64_t dim,
                                 bool counts_back)
{
    struct value *length = onnx_dim_value(node, dim), *zero = onnx_dim_value(node, 0);

    position = onnx_cast(node, position, RVG_S64);
    position = APPLY(node, "Select", APPLY(node, "Less", position, zero),
                     APPLY(node, "Add", position, length), position);
    if (counts_back)
        position =
            APPLY(node, "Subtract", onnx_dim_value(node, onnx_derive(node, RVG_DIM_ADD, dim, -1)),
                  APPLY(node, "Maximum", position, onnx_dim_value(node, -1)));
    position = APPLY(node, "Minimum", APPLY(node, "Maximum", position, zero), length);
    int64_t clamped = onnx_count_dim(node, position, dim);

    return counts_back ? onnx_derive(node, RVG_DIM_SUBTRACT, -1, clamped) : clamped;
}

static bool has_computed_sign(const struct node *node, int64_t position)
{
    rvg_dim_info bounds = onnx_bounds(node, position);

    return onnx_is_computed(node, position) && bounds.low < 0 && bounds.high >= 0;
}

static struct ints slice_positions(struct node *node, struct ints axes, struct ints steps,
                                   bool are_ends)
{
    struct value *x = onnx_input(node, 0), *list = onnx_optional(node, 1 + are_ends);
    int64_t count = list ? rvg_desc_elements(&list->desc) : 0;

    if (!list || list->data || count < 1 || count > x->desc.rank)
        return onnx_size_list(node, are_ends ? "ends" : "starts", 1 + are_ends);
    int64_t *positions = onnx_allocate(node, count, sizeof *positions);

    for (size_t i = 0; node->status == RVG_OK && i < (size_t)count; i++) {
        int axis = onnx_axis(node, i < axes.count ? axes.items[i] : (int64_t)i, x->desc.rank);
        bool counts_back = are_ends && i < steps.count && steps.items[i] < 0;
        struct value *position = onnx_element_of(node, list, (int64_t)i);
        struct ints known =
            position->data || position->sizes ? onnx_sizes(node, position) : (struct ints){0};

        positions[i] = known.count && !has_computed_sign(node, *known.items)
                           ? *known.items
                           : computed_position(node, position, x->desc.dims[axis], counts_back);
    }
    return node->status == RVG_OK ? (struct ints){positions, count, true} : (struct ints){0};
}

void onnx_map_slice(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    struct ints axes = onnx_list(node, "axes", 3), steps = onnx_list(node, "steps", 4);
    struct ints starts = slice_positions(node, axes, steps, false);
    struct ints ends = slice_positions(node, axes, steps, true);
    rvg_tensor_desc part = x->desc;
    int64_t first[RVG_MAX_RANK] = {0}, stride[RVG_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    bool is_whole = true;

    onnx_has_dims(node, x);
    onnx_axis_set(node, axes, part.rank);
    onnx_require(node,
                 starts.given && ends.count == starts.count &&
                     (!axes.given || axes.count == starts.count) &&
                     (!steps.given || steps.count == starts.count),
                 "starts, ends, axes and steps must have one length");
    for (size_t i = 0; i < starts.count && node->status == RVG_OK; i++) {
        int axis = onnx_axis(node, axes.given ? axes.items[i] : (int64_t)i, part.rank);
        int64_t start = starts.items[i], step = steps.given ? steps.items[i] : 1;

        if (!onnx_require(node, step, "a step is 0"))
            break;
        part.dims[axis] = clamp_slice(node, x->desc.dims[axis], &start, ends.items[i], &step);
        if (outgrows(node, x->desc.dims[axis], start, part.dims[axis], step)) {
            x = gather_slice(node, x, axis, start, part.dims[axis], step);
            continue;
        }
        first[axis] = start;
        stride[axis] = step;
        is_whole &= part.dims[axis] == x->desc.dims[axis] && start == 0 && step == 1;
    }

    struct op_call slice = {"Slice", OPERANDS(x),
                            RVG_ATTRS(RVG_INT_ARRAY("starts", first, part.rank),
                                      INTS_ATTR("sizes", DIMS(part)),
                                      RVG_INT_ARRAY("steps", stride, part.rank))};

    onnx_give(node, is_whole ? x : onnx_apply(node, slice));
}

static int64_t checked_index(struct node *node, int64_t index, int64_t dim)
{
    int64_t most = onnx_bounds(node, dim).high;

    if (!onnx_require(node, index >= -most && index < most,
                      "index %" PRId64 " is outside an axis of %" PRId64, index, most))
        return 0;
    onnx_narrow(node, dim, index < 0 ? -index : index + 1, INT64_MAX);
    return from_start(node, index, dim);
}

void onnx_map_gather(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0), *indices = onnx_input(node, 1);
    int axis = onnx_axis(node, onnx_int(node, "axis", 0), x->desc.rank);
    rvg_tensor_desc picked = x->desc;

    if (x->data || indices->desc.rank || !onnx_is_scalar_constant(indices) || !onnx_knows_dims(x)) {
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
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    struct ints shift = onnx_sizes(node, onnx_optional(node, 1));
    int axis = onnx_axis(node, -2, x->desc.rank);
    const char *comparison = onnx_int(node, "upper", 1) ? "GreaterEqual" : "LessEqual";

    if (!onnx_has_dims(node, x))
        return;

    int64_t height = x->desc.dims[axis], width = x->desc.dims[axis + 1];
    int64_t k = shift.count ? shift.items[0] : 0;

    k = onnx_derive(node, RVG_DIM_MAX, k, -onnx_bounds(node, height).high - 1);
    k = onnx_derive(node, RVG_DIM_MIN, k, onnx_bounds(node, width).high + 1);

    struct value *diagonal = onnx_reshape(node, onnx_iota(node, RVG_S32, height), INTS(height, 1));

    if (k)
        diagonal = APPLY(node, "Add", diagonal, onnx_cast(node, onnx_dim_value(node, k), RVG_S32));

    struct value *kept = APPLY(node, comparison, onnx_iota(node, RVG_S32, width), diagonal);

    onnx_give(node, APPLY(node, "Select", kept, x, onnx_scalar(node, x, 0)));
}
