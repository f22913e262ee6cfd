/* An op that inference refuses is left out, so the growers need not know what can be open. */
#include "support/open_graph.h"

#include "base/tensor_desc.h"
#include "base/util.h"

enum { NAMED = 3, MOST_TENSORS = 14, MOST_ELEMENTS = 40000 };

struct builder {
    rvg_graph *graph;
    struct random random;
    bool has_states;
    bool is_late, is_computed; /* see random_late_graph */
    bool slices_inputs;        /* whose shapes could not be computed ones */
    int64_t named[NAMED];
    rvg_id tensors[MOST_TENSORS];
    int count, outputs;
};

static int64_t pick(struct builder *b, int64_t low, int64_t high)
{
    return random_between(&b->random, low, high);
}

static rvg_tensor_desc desc_of(const struct builder *b, rvg_id x)
{
    rvg_tensor_desc desc = *rvg_graph_tensor_desc(b->graph, x);

    desc.layout = RVG_LAYOUT_DENSE;
    return desc;
}

static int any_axis(struct builder *b, rvg_id x)
{
    return (int)pick(b, 0, desc_of(b, x).rank - 1);
}

static int64_t any_size(struct builder *b)
{
    static const int64_t sizes[] = {1, 2, 3, 4, 6, 8, 20, 36};

    return pick(b, 0, 1) ? b->named[pick(b, 0, NAMED - 1)] : sizes[pick(b, 0, COUNT_OF(sizes) - 1)];
}

static int64_t derive(struct builder *b, rvg_dim_op op, int64_t left, int64_t right)
{
    int64_t dim;

    ASSERT_OK(rvg_dims_derive(rvg_graph_dims(b->graph), op, left, right, &dim));
    return dim;
}

/* Gives the first input if the op is refused. */
static rvg_id apply(struct builder *b, rvg_op_desc op)
{
    rvg_id result;

    if (rvg_graph_add_op(b->graph, &op, &result) == RVG_OK)
        return result;
    ASSERT(op.inputs, "%s", rvg_last_error());
    return op.inputs[0];
}

static rvg_id input(struct builder *b, rvg_tensor_desc desc)
{
    rvg_tensor_desc whole = desc;
    rvg_id id;

    for (int axis = 0; b->slices_inputs && axis < desc.rank; axis++)
        whole.dims[axis] = dim_bound(desc.dims[axis]);
    ASSERT_OK(rvg_graph_add_input(b->graph, NULL, &whole, &id));
    if (!b->slices_inputs)
        return id;
    return apply(
        b, (rvg_op_desc){"Slice", RVG_INPUTS(id),
                         RVG_ATTRS(RVG_INT_ARRAY("starts", (int64_t[RVG_MAX_RANK]){0}, desc.rank),
                                   RVG_INT_ARRAY("sizes", desc.dims, desc.rank))});
}

static rvg_id constant(struct builder *b, rvg_tensor_desc desc)
{
    rvg_data *data;
    rvg_id id;

    ASSERT_OK(rvg_data_create(NULL, NULL, rvg_desc_bytes(&desc), &data));
    random_fill(&b->random, rvg_data_bytes(data), rvg_desc_elements(&desc));
    ASSERT_OK(rvg_graph_add_constant(b->graph, NULL, &desc, data, &id));
    rvg_data_release(data);
    return id;
}

static void output(struct builder *b, rvg_id x, rvg_id state_input)
{
    ASSERT_OK(rvg_graph_add_output(b->graph, NULL, x));
    if (b->has_states && state_input != RVG_NO_ID)
        ASSERT_OK(rvg_graph_add_state(b->graph, b->outputs, state_input));
    b->outputs++;
}

/* An earlier tensor of this shape, if one turns up. */
static rvg_id partner(struct builder *b, rvg_tensor_desc desc)
{
    for (int attempt = 0; attempt < 4; attempt++) {
        rvg_id other = b->tensors[pick(b, 0, b->count - 1)];

        if (desc_same_shape(rvg_graph_tensor_desc(b->graph, other), &desc))
            return other;
    }
    return desc_is_open(&desc) || pick(b, 0, 3) == 0 ? input(b, desc) : constant(b, desc);
}

static rvg_id cast(struct builder *b, rvg_id x, rvg_dtype dtype)
{
    return apply(b, (rvg_op_desc){"TypeCast", RVG_INPUTS(x),
                                  .output_descs = &(rvg_tensor_desc){dtype, RVG_UNKNOWN}});
}

static rvg_id unary(struct builder *b, rvg_id x)
{
    static const char *const kinds[] = {"ReLU", "Tanh", "Sigmoid", "Negate"};

    return apply(b, (rvg_op_desc){kinds[pick(b, 0, COUNT_OF(kinds) - 1)], RVG_INPUTS(x)});
}

static rvg_id bounded(struct builder *b, rvg_id x)
{
    return apply(b, (rvg_op_desc){"Tanh", RVG_INPUTS(x)});
}

static rvg_id binary(struct builder *b, rvg_id x)
{
    static const char *const kinds[] = {"Add", "Subtract", "Multiply", "Maximum"};
    rvg_tensor_desc shape = desc_of(b, x);
    bool broadcasts = pick(b, 0, 1);

    for (int axis = 0; broadcasts && axis < shape.rank; axis++)
        if (pick(b, 0, 1))
            shape.dims[axis] = shape.dims[axis] == 1 ? any_size(b) : 1;
    rvg_id other = partner(b, shape);

    return apply(b, (rvg_op_desc){kinds[pick(b, 0, COUNT_OF(kinds) - 1)], RVG_INPUTS(x, other)});
}

/* Adds each position along an axis, counted from a length, as decoders number their tokens. */
static rvg_id positions(struct builder *b, rvg_id x)
{
    rvg_id index = apply(
        b, (rvg_op_desc){"GenIndex", RVG_INPUTS(x), RVG_ATTRS(RVG_INT("axis", any_axis(b, x)))});
    rvg_id start = apply(b, (rvg_op_desc){"Extent", RVG_ATTRS(RVG_INT("dim", any_size(b)))});

    index = cast(b, index, RVG_F32);
    start = cast(b, start, RVG_F32);
    index = apply(b, (rvg_op_desc){"Add", RVG_INPUTS(index, start)});
    index = apply(b, (rvg_op_desc){"Sin", RVG_INPUTS(index)});
    return apply(b, (rvg_op_desc){"Add", RVG_INPUTS(x, index)});
}

static rvg_id transpose(struct builder *b, rvg_id x)
{
    int64_t order[RVG_MAX_RANK] = {0};
    int rank = desc_of(b, x).rank;

    for (int axis = 0; axis < rank; axis++) {
        int64_t other = pick(b, 0, axis);

        order[axis] = order[other];
        order[other] = axis;
    }
    return apply(b, (rvg_op_desc){"StaticTranspose", RVG_INPUTS(x),
                                  RVG_ATTRS(RVG_INT_ARRAY("order", order, rank))});
}

/* Merges an axis with the next, or splits a factor off it. */
static rvg_id reshape(struct builder *b, rvg_id x)
{
    rvg_tensor_desc from = desc_of(b, x), to = {0};
    int chosen = any_axis(b, x);
    bool merges = from.rank > 2 && chosen < from.rank - 1 && (from.rank > 4 || pick(b, 0, 1));

    for (int axis = 0; axis < from.rank; axis++) {
        to.dims[to.rank++] = axis == chosen ? -1 : from.dims[axis];
        if (axis == chosen && !merges && from.rank <= 4)
            to.dims[to.rank++] = pick(b, 1, 3);
        axis += axis == chosen && merges;
    }
    return apply(b, (rvg_op_desc){"StaticReshape", RVG_INPUTS(x),
                                  RVG_ATTRS(RVG_INT_ARRAY("shape", to.dims, to.rank))});
}

static rvg_id slice_axis(struct builder *b, rvg_id x, int axis, int64_t start, int64_t size,
                         int64_t step)
{
    int64_t starts[RVG_MAX_RANK] = {0}, steps[RVG_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    rvg_tensor_desc shape = desc_of(b, x);

    starts[axis] = start;
    shape.dims[axis] = size;
    steps[axis] = step;
    return apply(b, (rvg_op_desc){"Slice", RVG_INPUTS(x),
                                  RVG_ATTRS(RVG_INT_ARRAY("starts", starts, shape.rank),
                                            RVG_INT_ARRAY("sizes", shape.dims, shape.rank),
                                            RVG_INT_ARRAY("steps", steps, shape.rank))});
}

static rvg_id slice(struct builder *b, rvg_id x)
{
    int axis = any_axis(b, x);
    int64_t length = desc_of(b, x).dims[axis], last = derive(b, RVG_DIM_SUBTRACT, length, 1);
    int64_t half = derive(b, RVG_DIM_DIVIDE, length, 2), part = derive(b, RVG_DIM_MIN, length, 3);

    switch (pick(b, 0, 5)) {
    case 0: return slice_axis(b, x, axis, last, 1, 1);
    case 1: return slice_axis(b, x, axis, last, length, -1);
    case 2: return slice_axis(b, x, axis, 0, half, 2);
    case 3: return slice_axis(b, x, axis, half, half, 1);
    case 4: return slice_axis(b, x, axis, 1, last, 1);
    default: return slice_axis(b, x, axis, derive(b, RVG_DIM_SUBTRACT, length, part), part, 1);
    }
}

/* Adds rows of a constant table, from a place that follows a length. */
static rvg_id add_table(struct builder *b, rvg_id x)
{
    rvg_tensor_desc shape = desc_of(b, x);
    int64_t start = any_size(b), rows = shape.dims[shape.rank - 2];
    int64_t columns = shape.dims[shape.rank - 1];
    rvg_id table = constant(b, RVG_DESC(RVG_F32, dim_bound(start) + dim_bound(rows),
                                        dim_is_open(columns) ? 1 : columns));

    table = slice_axis(b, table, 0, start, rows, 1);
    return apply(b, (rvg_op_desc){"Add", RVG_INPUTS(x, table)});
}

static rvg_id broadcast(struct builder *b, rvg_id x)
{
    rvg_tensor_desc shape = desc_of(b, x);

    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = shape.dims[axis] == 1 ? any_size(b) : shape.dims[axis];
    return apply(b, (rvg_op_desc){"Broadcast", RVG_INPUTS(x),
                                  RVG_ATTRS(RVG_INT_ARRAY("shape", shape.dims, shape.rank))});
}

static rvg_id join(struct builder *b, rvg_id first, rvg_id second, int axis)
{
    return apply(
        b, (rvg_op_desc){"Concat", RVG_INPUTS(first, second), RVG_ATTRS(RVG_INT("axis", axis))});
}

static rvg_id concat(struct builder *b, rvg_id x)
{
    rvg_tensor_desc shape = desc_of(b, x);
    int axis = any_axis(b, x);

    shape.dims[axis] = any_size(b);
    rvg_id other = partner(b, shape);

    return pick(b, 0, 1) ? join(b, unary(b, other), x, axis) : join(b, x, other, axis);
}

/* Appends x to a cache. The state is all of that, or a window that slides over it. */
static rvg_id cached_along(struct builder *b, rvg_id x, int axis, int64_t length)
{
    rvg_tensor_desc shape = desc_of(b, x);
    int64_t added = shape.dims[axis];

    shape.dims[axis] = length;
    rvg_id past = input(b, shape), present = join(b, past, x, axis);

    output(b, pick(b, 0, 3) ? present : slice_axis(b, present, axis, added, length, 1), past);
    return present;
}

static rvg_id cached(struct builder *b, rvg_id x)
{
    int axis = any_axis(b, x);

    return cached_along(b, x, axis, any_size(b));
}

/* A state that is read again after its next value was computed. */
static rvg_id recurrence(struct builder *b, rvg_id x)
{
    rvg_id old = input(b, desc_of(b, x));
    rvg_id next =
        pick(b, 0, 2) ? apply(b, (rvg_op_desc){"Add", RVG_INPUTS(old, x)}) : slice(b, old);

    output(b, next, old);
    return apply(b, (rvg_op_desc){"Multiply", RVG_INPUTS(old, bounded(b, x))});
}

static rvg_id pad(struct builder *b, rvg_id x)
{
    int64_t before[RVG_MAX_RANK] = {0}, after[RVG_MAX_RANK] = {0};
    rvg_tensor_desc shape = desc_of(b, x);
    int axis = any_axis(b, x);
    bool is_long = rvg_dims_query(rvg_graph_dims(b->graph), shape.dims[axis]).low > 2;
    static const char *const modes[] = {"constant", "edge", "reflect", "wrap"};

    before[axis] = pick(b, 0, 2);
    after[axis] = pick(b, 0, 2);
    return apply(b, (rvg_op_desc){"Pad", RVG_INPUTS(x),
                                  RVG_ATTRS(RVG_INT_ARRAY("pads_begin", before, shape.rank),
                                            RVG_INT_ARRAY("pads_end", after, shape.rank),
                                            RVG_STRING("mode", modes[pick(b, 0, is_long * 3)]))});
}

static rvg_id matmul(struct builder *b, rvg_id x)
{
    rvg_tensor_desc left = desc_of(b, x), right = left;
    bool transposes = pick(b, 0, 1);

    right.rank = pick(b, 0, 1) ? left.rank : 2;
    right.dims[right.rank - 2 + transposes] = left.dims[left.rank - 1];
    right.dims[right.rank - 1 - transposes] = any_size(b);
    rvg_id weights = partner(b, right);

    return bounded(b, apply(b, (rvg_op_desc){"MatMul", RVG_INPUTS(x, weights),
                                             RVG_ATTRS(RVG_INT("transpose_b", transposes))}));
}

static rvg_id softmax_along(struct builder *b, rvg_id x, int axis)
{
    return apply(b, (rvg_op_desc){"SoftMax", RVG_INPUTS(x), RVG_ATTRS(RVG_INT("axis", axis))});
}

static rvg_id attention(struct builder *b, rvg_id x)
{
    int axis = desc_of(b, x).rank - 2;
    int64_t past = any_size(b);
    rvg_id keys = cached_along(b, unary(b, x), axis, past);
    rvg_id values = cached_along(b, bounded(b, x), axis, past);
    rvg_id scores = apply(
        b, (rvg_op_desc){"MatMul", RVG_INPUTS(x, keys), RVG_ATTRS(RVG_INT("transpose_b", true))});

    scores = softmax_along(b, pick(b, 0, 1) ? binary(b, scores) : scores, axis + 1);
    return apply(b, (rvg_op_desc){"MatMul", RVG_INPUTS(scores, values)});
}

static rvg_id fold(struct builder *b, rvg_id x)
{
    static const char *const kinds[] = {"ReduceSum", "ReduceMean", "ReduceMax"};
    int axis = any_axis(b, x), choice = (int)pick(b, 0, 5);
    bool keeps_dims = desc_of(b, x).rank == 2 || pick(b, 0, 1);

    if (choice == 3)
        return softmax_along(b, x, axis);
    if (choice > 3)
        return apply(b, (rvg_op_desc){choice == 4 ? "LayerNorm" : "RMSNorm", RVG_INPUTS(x),
                                      RVG_ATTRS(RVG_INT("begin_norm_axis", axis),
                                                RVG_FLOAT("epsilon", 0.01f))});
    return bounded(b, apply(b, (rvg_op_desc){kinds[choice], RVG_INPUTS(x),
                                             RVG_ATTRS(RVG_INTS("axes", axis),
                                                       RVG_INT("keep_dims", keeps_dims))}));
}

static rvg_id gather(struct builder *b, rvg_id x)
{
    int axis = any_axis(b, x);

    if (rvg_dims_query(rvg_graph_dims(b->graph), desc_of(b, x).dims[axis]).low < 2)
        return x;
    rvg_id indices = input(b, RVG_DESC(RVG_S32, any_size(b)));

    return apply(b,
                 (rvg_op_desc){"Gather", RVG_INPUTS(x, indices), RVG_ATTRS(RVG_INT("axis", axis))});
}

/* Along the last axis of [batch, channels, time]. */
static rvg_id window(struct builder *b, rvg_id x)
{
    rvg_tensor_desc shape = desc_of(b, x);
    int64_t size = pick(b, 1, 3), stride = pick(b, 1, 2), channels = shape.dims[1];
    int64_t before = pick(b, 0, size - 1), after = pick(b, 0, size - 1), choice = pick(b, 0, 3);
    rvg_attr attrs[] = {RVG_STRING("data_format", "NCX"), RVG_INTS("strides", stride),
                        RVG_INTS("pads_begin", before),   RVG_INTS("pads_end", after),
                        RVG_INTS("kernel", size),         RVG_INT("exclude_pad", true)};

    if (shape.rank != 3 || dim_is_open(channels) || !channels)
        return reshape(b, x);
    if (choice < 2)
        return apply(
            b, (rvg_op_desc){choice ? "AvgPool" : "MaxPool", RVG_INPUTS(x), attrs, 5 + choice});
    rvg_id weights = constant(b, choice == 2 ? RVG_DESC(RVG_F32, size, 1, channels)
                                             : RVG_DESC(RVG_F32, size, channels, pick(b, 1, 20)));

    attrs[4] = RVG_INT("groups", choice == 2 ? channels : 1);
    return bounded(b, apply(b, (rvg_op_desc){"Convolution", RVG_INPUTS(x, weights), attrs, 5}));
}

static rvg_id (*const growers[])(struct builder *, rvg_id) = {
    unary,     binary,    binary, positions, transpose,  reshape, reshape, slice,
    add_table, broadcast, concat, cached,    recurrence, pad,     matmul,  matmul,
    attention, fold,      fold,   gather,    window,     window};

static void add_dims(struct builder *b)
{
    static const char *const names[NAMED] = {"batch", "length", "past"};
    static const int64_t highs[NAMED] = {3, 40, 12};

    for (int i = 0; i < NAMED; i++) {
        int64_t low = pick(b, 0, 3) ? pick(b, 0, 1) : 3;

        ASSERT_OK(rvg_dims_add(rvg_graph_dims(b->graph), names[i], low, low + pick(b, 1, highs[i]),
                               &b->named[i]));
    }
}

/* The value waits for all of `x`, though it does not change with that. */
static void begin_late_dim(struct builder *b, rvg_id x, int64_t dim)
{
    rvg_dim_info bounds = rvg_dims_query(rvg_graph_dims(b->graph), dim);

    b->named[NAMED - 1] = dim;
    b->slices_inputs = true;
    if (!b->is_computed)
        return;
    rvg_id value = apply(b, (rvg_op_desc){"Extent", RVG_ATTRS(RVG_INT("dim", dim))});

    if (desc_most_elements(rvg_graph_tensor_desc(b->graph, x))) {
        int64_t axes[] = {0, 1, 2, 3, 4, 5, 6, 7};

        x = apply(b, (rvg_op_desc){"ReduceSum", RVG_INPUTS(x),
                                   RVG_ATTRS(RVG_INT_ARRAY("axes", axes, desc_of(b, x).rank))});
        x = apply(b, (rvg_op_desc){"IsNaN", RVG_INPUTS(x)});
        value = apply(b, (rvg_op_desc){"Select", RVG_INPUTS(x, value, value)});
    }
    ASSERT_OK(
        rvg_graph_add_dim(b->graph, "late", value, bounds.low, bounds.high, &b->named[NAMED - 1]));
}

static rvg_graph *grow_graph(struct builder *b)
{
    int size = (int)pick(b, 2, MOST_TENSORS / 2) + 3 * b->is_late;
    int late_from = b->is_late ? (int)pick(b, 1, size / 2) : 0;

    ASSERT_OK(rvg_graph_create(NULL, &b->graph));
    add_dims(b);
    input(b, RVG_DESC(RVG_F32, b->named[0], b->named[1], b->named[2])); /* tells all extents */
    int64_t late = b->named[NAMED - 1];
    rvg_tensor_desc first = RVG_DESC(RVG_F32, b->named[0], 4 * pick(b, 1, 5), b->named[1]);

    if (pick(b, 0, 1))
        first = RVG_DESC(RVG_F32, pick(b, 0, 1) ? b->named[0] : 1, b->named[1], first.dims[1]);
    b->tensors[b->count++] = input(b, first);
    b->named[NAMED - 1] = b->is_late ? b->named[0] : late;
    while (b->count < size) {
        rvg_id x = b->tensors[pick(b, 0, 3) ? b->count - 1 : pick(b, 0, b->count - 1)];
        bool is_large = desc_most_elements(rvg_graph_tensor_desc(b->graph, x)) > MOST_ELEMENTS;

        if (b->count == late_from)
            begin_late_dim(b, x, late);
        x = (is_large ? fold : growers[pick(b, 0, COUNT_OF(growers) - 1)])(b, x);
        b->tensors[b->count++] = x;
    }
    for (int i = 0; i < size; i++)
        if (i == size - 1 || pick(b, 0, 5) == 0)
            output(b, b->tensors[i], RVG_NO_ID);
    return b->graph;
}

rvg_graph *random_open_graph(uint64_t seed, bool has_states)
{
    return grow_graph(&(struct builder){.random = {seed}, .has_states = has_states});
}

rvg_graph *random_late_graph(uint64_t seed, bool is_computed)
{
    return grow_graph(
        &(struct builder){.random = {seed}, .is_late = true, .is_computed = is_computed});
}
