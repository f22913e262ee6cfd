/* Operators that read, make or change shapes. */
#include <math.h>

#include "import/onnx/mappings.h"

enum { MAX_BLOCK_SIZE = 1 << 20 };

static bool fits_rank(struct node *node, size_t rank)
{
    return onnx_supports(node, rank <= RVG_MAX_RANK, "a rank above 8");
}

static int clamped_axis(int64_t axis, int rank)
{
    axis += axis < 0 ? rank : 0;
    return axis < 0 ? 0 : (int)(axis < rank ? axis : rank);
}

void onnx_map_shape(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    int start = clamped_axis(onnx_int(node, "start", 0), x->desc.rank);
    int end = clamped_axis(onnx_int(node, "end", x->desc.rank), x->desc.rank);

    end = end < start ? start : end;
    for (int axis = start; axis < end; axis++)
        if (x->desc.dims[axis] == RVG_UNKNOWN)
            onnx_has_dims(node, x);
    onnx_give(node, onnx_dim_vector(node, (struct ints){x->desc.dims + start, end - start}));
}

void onnx_map_size(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);

    onnx_has_dims(node, x);
    onnx_give(node, onnx_dim_value(node, onnx_product(node, x, 0, x->desc.rank)));
}

static int64_t range_length(bool is_integral, struct number start, struct number limit,
                            struct number delta)
{
    if (!is_integral)
        return (int64_t)fmin(fmax(ceil(((double)limit.real - start.real) / delta.real), 0), 0x1p62);
    if (delta.integer > 0 ? limit.integer <= start.integer : limit.integer >= start.integer)
        return 0;

    uint64_t span = (uint64_t)limit.integer - start.integer, step = delta.integer;

    return (int64_t)(delta.integer > 0 ? (span - 1) / step + 1 : (-span - 1) / -step + 1);
}

static int64_t only_size(struct node *node, const struct value *value)
{
    struct ints sizes = onnx_sizes(node, value);

    return onnx_require(node, sizes.count == 1, "'%s' must be a scalar", value->name)
               ? sizes.items[0]
               : 1;
}

/* A bound of a range in integers, if it is known to be whole; else null. A range of floats up to a
 * size is exported with a cast of that size. */
static struct value *whole_bound(struct node *node, size_t input)
{
    enum { MOST_EXACT = 1 << 24 };
    struct value *bound = onnx_input(node, input);

    if (bound->desc.dtype != RVG_F32 || node->status != RVG_OK)
        return bound->data || bound->sizes ? bound : NULL;
    if (onnx_is_scalar_constant(bound)) {
        float number = onnx_load(bound, 0).real;

        return number == truncf(number) && fabsf(number) <= MOST_EXACT
                   ? onnx_dim_value(node, (int64_t)number)
                   : NULL;
    }
    const struct scheduled_node *cast = node->source->inputs[input]->producer;

    bound = cast && cast->row->map == onnx_map_cast ? node->import->values[cast->inputs[0]->index]
                                                    : NULL;
    return bound && bound->sizes && onnx_bounds(node, bound->sizes[0]).high <= MOST_EXACT ? bound
                                                                                          : NULL;
}

/* start + delta * i, computed when the program runs. Null unless its length follows from sizes. */
static struct value *open_range(struct node *node)
{
    struct value *bounds[3];

    for (size_t i = 0; i < LENGTH(bounds); i++)
        if (!(bounds[i] = whole_bound(node, i)))
            return NULL;
    if (!bounds[2]->data || !onnx_is_integral(bounds[2]->desc.dtype))
        return NULL;
    struct value *start = onnx_input(node, 0), *delta = onnx_input(node, 2);
    int64_t first = only_size(node, bounds[0]), end = only_size(node, bounds[1]);
    int64_t step = only_size(node, bounds[2]);

    if (!onnx_require(node, step, "its step is 0"))
        return start;
    struct value *range =
        onnx_iota(node, start->desc.dtype, onnx_count_steps(node, first, end, step));

    if (step != 1)
        range = APPLY(node, "Multiply", range, onnx_reshape(node, delta, (struct ints){0}));
    return first ? APPLY(node, "Add", range, onnx_reshape(node, start, (struct ints){0})) : range;
}

/* The steps from `start` to `limit`, rounded up; or less than 1 if there are none. */
static struct value *count_at_run_time(struct node *node, struct value *start, struct value *limit,
                                       struct value *delta)
{
    struct value *span = APPLY(node, "Subtract", limit, start);

    if (!onnx_is_integral(start->desc.dtype))
        return onnx_cast(node, APPLY(node, "Ceil", APPLY(node, "Divide", span, delta)), RVG_S64);
    struct value *one = onnx_integer(node, delta, 1), *minus_one = onnx_integer(node, delta, -1);
    struct value *sign = APPLY(node, "Maximum", APPLY(node, "Minimum", delta, one), minus_one);

    return APPLY(node, "Divide", APPLY(node, "Add", span, APPLY(node, "Subtract", delta, sign)),
                 delta);
}

/* Any other range: its length is a computed dimension. */
static struct value *computed_range(struct node *node)
{
    struct value *bounds[3];

    for (size_t i = 0; i < LENGTH(bounds); i++)
        bounds[i] = onnx_reshape(node, onnx_input(node, i), (struct ints){0});
    struct value *count = count_at_run_time(node, bounds[0], bounds[1], bounds[2]);

    count = APPLY(node, "Maximum", count, onnx_integer(node, count, 0));
    struct value *steps = onnx_iota(node, bounds[0]->desc.dtype, only_size(node, count));

    return APPLY(node, "Add", APPLY(node, "Multiply", steps, bounds[2]), bounds[0]);
}

void onnx_map_range(struct node *node)
{
    onnx_accept_open(node);
    rvg_dtype dtype = onnx_input(node, 0)->desc.dtype;
    struct number bounds[3];

    if (onnx_int(node, "stash_type", 1) != 1)
        onnx_supports(node, !onnx_is_half(dtype), "a stash_type other than float");
    if (onnx_input(node, 0)->data)
        onnx_make_sizes(node, onnx_input(node, 1), RVG_UNKNOWN);
    if (!onnx_input(node, 0)->data || !onnx_input(node, 1)->data || !onnx_input(node, 2)->data) {
        struct value *range = open_range(node);

        onnx_give(node, range ? range : computed_range(node));
        return;
    }
    for (size_t i = 0; i < LENGTH(bounds); i++) {
        struct value *bound = onnx_input(node, i);
        bool is_literal = onnx_is_half(dtype) ? bound->data && rvg_desc_elements(&bound->desc) == 1
                                              : onnx_is_scalar_constant(bound);

        if (!onnx_supports(node, is_literal && bound->desc.dtype == dtype,
                           "a range whose bounds are not constant scalars of one type"))
            return;
        bounds[i] = onnx_load(bound, 0);
    }

    struct number start = bounds[0], delta = bounds[2];

    if (!onnx_require(node, delta.real != 0, "its step is 0"))
        return;

    int64_t length = range_length(onnx_is_integral(dtype), start, bounds[1], delta);
    struct value *range = onnx_constant(node, onnx_is_half(dtype) ? RVG_F32 : dtype, INTS(length));

    for (int64_t i = 0; range->data && i < length; i++)
        onnx_store(range, i,
                   (struct number){(int64_t)(start.integer + (uint64_t)i * delta.integer),
                                   (float)(start.real + (double)i * delta.real)});
    onnx_give_as(node, range, dtype);
}

static struct ints sizes_of(struct node *node, size_t input)
{
    struct ints sizes = onnx_sizes(node, onnx_input(node, input));

    for (size_t i = 0; i < sizes.count; i++)
        onnx_check_size(node, sizes.items[i]);
    return fits_rank(node, sizes.count) ? sizes : (struct ints){0};
}

void onnx_map_constant_of_shape(struct node *node)
{
    onnx_accept_open(node);
    const Onnx__AttributeProto *attribute = onnx_attribute(node, "value");
    struct value *fill = onnx_scalar(node, &node->nothing, 0);

    if (attribute && onnx_require(node, attribute->t, "attribute 'value' must be a tensor"))
        onnx_check(node, onnx_decode_tensor(node->import->model, &node->import->arena, attribute->t,
                                            &fill->desc, &fill->data));
    if (node->status == RVG_OK)
        onnx_give(node, onnx_broadcast(node, onnx_reshape(node, fill, (struct ints){0}),
                                       sizes_of(node, 0)));
}

void onnx_map_reshape(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    rvg_attr attrs[] = {RVG_INT("special_zero", !onnx_int(node, "allowzero", 0)), {0}};
    struct ints shape = onnx_sizes(node, onnx_input(node, 1));

    for (size_t i = 0; i < shape.count; i++)
        if (rvg_dim_is_open(shape.items[i]))
            onnx_check_size(node, shape.items[i]);
    attrs[1] = INTS_ATTR("shape", shape);
    onnx_give(node, onnx_apply(node, (struct op_call){"StaticReshape", OPERANDS(x), attrs,
                                                      LENGTH(attrs)}));
}

void onnx_map_flatten(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    int64_t given = onnx_int(node, "axis", 1);
    int rank = x->desc.rank, axis = given == rank ? rank : onnx_axis(node, given, rank);

    onnx_give(node, onnx_reshape(
                        node, x,
                        INTS(onnx_product(node, x, 0, axis), onnx_product(node, x, axis, rank))));
}

void onnx_map_squeeze(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    struct ints axes = onnx_list(node, "axes", 1);
    unsigned named = onnx_axis_set(node, axes, x->desc.rank);
    rvg_tensor_desc kept = {0};

    if (!axes.count)
        onnx_has_dims(node, x);
    for (int axis = 0; axis < x->desc.rank; axis++) {
        int64_t dim = x->desc.dims[axis];

        if (!axes.count && rvg_dim_is_open(dim) && onnx_bounds(node, dim).low <= 1)
            onnx_has_shape(node, x); /* the rank would vary */
        if (axes.count ? !(named >> axis & 1) : dim != 1)
            kept.dims[kept.rank++] = dim;
        else if (rvg_dim_is_open(dim))
            onnx_equate(node, dim, 1, "the sizes before and after squeezing");
        else if (dim != 1 && onnx_has_dims(node, x))
            onnx_require(node, false, "axis %d of %s is not 1", axis,
                         rvg_desc_format(&x->desc).text);
    }
    onnx_give(node, onnx_reshape(node, x, DIMS(kept)));
}

void onnx_map_unsqueeze(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    struct ints axes = onnx_list(node, "axes", 1);

    if (!onnx_require(node, axes.given, "it has no axes") ||
        !fits_rank(node, x->desc.rank + axes.count))
        return;

    rvg_tensor_desc wider = {.rank = x->desc.rank + (int)axes.count};
    unsigned added = onnx_axis_set(node, axes, wider.rank);

    for (int axis = 0, old = 0; axis < wider.rank; axis++)
        wider.dims[axis] = added >> axis & 1 ? 1 : x->desc.dims[old++];
    onnx_give(node, onnx_reshape(node, x, DIMS(wider)));
}

void onnx_map_transpose(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    struct ints order = onnx_ints(node, "perm");
    rvg_tensor_desc reversed = {.rank = x->desc.rank};

    for (int axis = 0; axis < reversed.rank; axis++)
        reversed.dims[axis] = reversed.rank - 1 - axis;
    onnx_give(node, onnx_transpose(node, x, order.given ? order : DIMS(reversed)));
}

void onnx_map_expand(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    struct ints sizes = sizes_of(node, 1);
    int count = (int)sizes.count;
    rvg_tensor_desc both = {.rank = count > x->desc.rank ? count : x->desc.rank};

    onnx_has_dims(node, x);
    for (int back = 1; back <= both.rank; back++) {
        int64_t size = back <= count ? sizes.items[count - back] : 1;

        both.dims[both.rank - back] =
            size == 1 && back <= x->desc.rank ? x->desc.dims[x->desc.rank - back] : size;
    }
    onnx_give(node, onnx_broadcast(node, x, DIMS(both)));
}

enum { MAX_JOINED_COPIES = 64 };

/* Copies of an open axis cannot be merged by a reshape, so they are joined. */
static struct value *join_copies(struct node *node, struct value *x, int axis, int64_t count)
{
    struct value *copies[MAX_JOINED_COPIES];

    if (count > MAX_JOINED_COPIES && !onnx_has_shape(node, x))
        return x;
    for (int64_t i = 0; i < count; i++)
        copies[i] = x;
    return onnx_apply(node,
                      (struct op_call){"Concat", copies, count, RVG_ATTRS(RVG_INT("axis", axis))});
}

static struct value *tile_axis(struct node *node, struct value *x, int axis, int64_t count)
{
    rvg_tensor_desc tiled = x->desc, spread = {0};
    int64_t size = x->desc.dims[axis];

    if (count == 1 || count == 0)
        return count ? x : onnx_slice(node, x, axis, 0, 0);
    if (rvg_dim_is_open(size))
        return join_copies(node, x, axis, count);
    tiled.dims[axis] = onnx_derive(node, RVG_DIM_MULTIPLY, size, count);
    if (size == 1)
        return onnx_broadcast(node, x, DIMS(tiled));
    if (!onnx_has_open_dims(x)) { /* merged, so that any rank fits */
        x = onnx_reshape(node, x, INTS(onnx_extent(x, 0, axis), onnx_extent(x, axis, tiled.rank)));
        axis = 1;
    }
    if (!fits_rank(node, x->desc.rank + 1))
        return x;
    for (int i = 0; i <= x->desc.rank; i++)
        spread.dims[spread.rank++] = i == axis ? 1 : x->desc.dims[i - (i > axis)];
    x = onnx_reshape(node, x, DIMS(spread));
    spread.dims[axis] = count;
    return onnx_reshape(node, onnx_broadcast(node, x, DIMS(spread)), DIMS(tiled));
}

void onnx_map_tile(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    struct ints repeats = sizes_of(node, 1);

    onnx_has_dims(node, x);
    onnx_require(node, repeats.count == (size_t)x->desc.rank, "it needs one count for each axis");
    for (int axis = 0; (size_t)axis < repeats.count && node->status == RVG_OK; axis++)
        x = tile_axis(node, x, axis, repeats.items[axis]);
    onnx_give(node, x);
}

/* 0 after an error. */
static int64_t block_size(struct node *node, const struct value *x)
{
    int64_t block = onnx_int(node, "blocksize", 0);

    onnx_require(node, x->desc.rank == 4, "its input must have rank 4");
    onnx_require(node, block > 0 && block <= MAX_BLOCK_SIZE, "its blocksize is out of range");
    if (rvg_dim_is_open(x->desc.dims[1]))
        onnx_has_shape(node, x);
    return onnx_has_dims(node, x) ? block : 0;
}

/* Whether the channel varies more slowly along the depth than the place in the block. */
static bool has_channels_first(struct node *node)
{
    return onnx_choice(node, "mode", (const char *[]){"DCR", "CRD", NULL});
}

void onnx_map_depth_to_space(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    bool channels_first = has_channels_first(node);
    int64_t b = block_size(node, x), *dims = x->desc.dims;

    if (!b)
        return;

    int64_t n = dims[0], c = dims[1] / (b * b), h = dims[2], w = dims[3];

    x = onnx_reshape(node, x, channels_first ? INTS(n, c, b, b, h, w) : INTS(n, b, b, c, h, w));
    x = onnx_transpose(node, x, channels_first ? INTS(0, 1, 4, 2, 5, 3) : INTS(0, 3, 4, 1, 5, 2));
    onnx_give(node, onnx_reshape(node, x,
                                 INTS(n, c, onnx_derive(node, RVG_DIM_MULTIPLY, h, b),
                                      onnx_derive(node, RVG_DIM_MULTIPLY, w, b))));
}

void onnx_map_space_to_depth(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    bool channels_first = has_channels_first(node);
    int64_t b = block_size(node, x), *dims = x->desc.dims;

    if (!b)
        return;

    int64_t n = dims[0], c = dims[1], h = onnx_derive(node, RVG_DIM_DIVIDE, dims[2], b);
    int64_t w = onnx_derive(node, RVG_DIM_DIVIDE, dims[3], b);

    x = onnx_reshape(node, x, INTS(n, c, h, b, w, b));
    x = onnx_transpose(node, x, channels_first ? INTS(0, 1, 3, 5, 2, 4) : INTS(0, 3, 5, 1, 2, 4));
    onnx_give(node, onnx_reshape(node, x, INTS(n, onnx_extent(x, 1, 4), h, w)));
}
