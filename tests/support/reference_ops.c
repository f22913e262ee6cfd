/* Each op, from its definition. */
#include <ctype.h>
#include <math.h>

#include "support/reference_functions.h"
#include "support/reference_graph.h"

static const double EPSILON = 1e-5;

static struct node elementwise(struct reference_graph *g, const char *kind,
                               const struct node *inputs, size_t count)
{
    rvg_id ids[3] = {0};
    char name[32] = "";

    for (size_t i = 0; kind[i]; i++)
        name[i] = (char)tolower(kind[i]);
    for (size_t i = 0; i < count; i++)
        ids[i] = inputs[i].id;
    struct node y = node_op(g, &(rvg_op_desc){kind, .inputs = ids, .input_count = count});

    for (int64_t flat = 0; flat < y.count; flat++) {
        double values[3] = {0};

        for (size_t i = 0; i < count; i++)
            values[i] = node_at(&inputs[i], index_of(&y, flat), y.desc.rank);
        y.values[flat] = reference_function(strcmp(name, "gelu") != 0 ? name : "gelu_erf", values,
                                            (float[]){1, 0});
    }
    return y;
}

struct node node_unary(struct reference_graph *g, const char *kind, struct node x)
{
    return elementwise(g, kind, &x, 1);
}

struct node node_binary(struct reference_graph *g, const char *kind, struct node a, struct node b)
{
    return elementwise(g, kind, (struct node[]){a, b}, 2);
}

struct node node_select(struct reference_graph *g, struct node condition, struct node a,
                        struct node b)
{
    return elementwise(g, "Select", (struct node[]){condition, a, b}, 3);
}

struct node node_index(struct reference_graph *g, struct node x, int axis)
{
    struct node y =
        node_op(g, &(rvg_op_desc){"GenIndex", RVG_INPUTS(x.id), RVG_ATTRS(RVG_INT("axis", axis))});

    for (int64_t i = 0; i < y.count; i++)
        y.values[i] = (double)index_of(&y, i).at[axis];
    return y;
}

struct node node_transpose(struct reference_graph *g, struct node x, const int64_t *order)
{
    struct node y =
        node_op(g, &(rvg_op_desc){"StaticTranspose", RVG_INPUTS(x.id),
                                  RVG_ATTRS(RVG_INT_ARRAY("order", order, x.desc.rank))});

    for (int64_t i = 0; i < y.count; i++) {
        struct index to = index_of(&y, i), from = {0};

        for (int axis = 0; axis < x.desc.rank; axis++)
            from.at[order[axis]] = to.at[axis];
        y.values[i] = node_at(&x, from, x.desc.rank);
    }
    return y;
}

struct node node_reshape(struct reference_graph *g, struct node x, rvg_tensor_desc shape)
{
    struct node y =
        node_op(g, &(rvg_op_desc){"StaticReshape", RVG_INPUTS(x.id),
                                  RVG_ATTRS(RVG_INT_ARRAY("shape", shape.dims, shape.rank))});

    y.values = x.values;
    return y;
}

struct node node_broadcast(struct reference_graph *g, struct node x, rvg_tensor_desc shape)
{
    struct node y =
        node_op(g, &(rvg_op_desc){"Broadcast", RVG_INPUTS(x.id),
                                  RVG_ATTRS(RVG_INT_ARRAY("shape", shape.dims, shape.rank))});

    for (int64_t i = 0; i < y.count; i++)
        y.values[i] = node_at(&x, index_of(&y, i), y.desc.rank);
    return y;
}

struct node node_slice(struct reference_graph *g, struct node x, int axis, int64_t start,
                       int64_t size, int64_t step)
{
    int64_t starts[RVG_MAX_RANK] = {0}, steps[RVG_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    rvg_tensor_desc shape = x.desc;

    starts[axis] = start;
    steps[axis] = step;
    shape.dims[axis] = size;
    struct node y =
        node_op(g, &(rvg_op_desc){"Slice", RVG_INPUTS(x.id),
                                  RVG_ATTRS(RVG_INT_ARRAY("starts", starts, shape.rank),
                                            RVG_INT_ARRAY("sizes", shape.dims, shape.rank),
                                            RVG_INT_ARRAY("steps", steps, shape.rank))});

    for (int64_t i = 0; i < y.count; i++) {
        struct index index = index_of(&y, i);

        index.at[axis] = start + index.at[axis] * step;
        y.values[i] = node_at(&x, index, shape.rank);
    }
    return y;
}

struct node node_concat(struct reference_graph *g, struct node a, struct node b, int axis)
{
    struct node y = node_op(
        g, &(rvg_op_desc){"Concat", RVG_INPUTS(a.id, b.id), RVG_ATTRS(RVG_INT("axis", axis))});

    for (int64_t i = 0; i < y.count; i++) {
        struct index index = index_of(&y, i);
        bool second = index.at[axis] >= a.desc.dims[axis];

        index.at[axis] -= second ? a.desc.dims[axis] : 0;
        y.values[i] = node_at(second ? &b : &a, index, y.desc.rank);
    }
    return y;
}

struct node node_matmul(struct reference_graph *g, struct node a, struct node b)
{
    struct node y = node_op(g, &(rvg_op_desc){"MatMul", RVG_INPUTS(a.id, b.id)});
    int rank = y.desc.rank;

    for (int64_t i = 0; i < y.count; i++) {
        struct index left = index_of(&y, i), right = left;

        for (int64_t k = 0; k < a.desc.dims[a.desc.rank - 1]; k++) {
            left.at[rank - 1] = right.at[rank - 2] = k;
            y.values[i] += node_at(&a, left, rank) * node_at(&b, right, rank);
        }
    }
    return y;
}

static double sum_along(const struct node *x, struct index at, int axis)
{
    double sum = 0;

    for (at.at[axis] = 0; at.at[axis] < x->desc.dims[axis]; at.at[axis]++)
        sum += node_at(x, at, x->desc.rank);
    return sum;
}

struct node node_softmax(struct reference_graph *g, struct node x, int axis)
{
    struct node y =
        node_op(g, &(rvg_op_desc){"SoftMax", RVG_INPUTS(x.id), RVG_ATTRS(RVG_INT("axis", axis))});

    for (int64_t i = 0; i < y.count; i++) {
        struct index at = index_of(&x, i);
        double greatest = -INFINITY, sum = 0;

        for (at.at[axis] = 0; at.at[axis] < x.desc.dims[axis]; at.at[axis]++)
            greatest = fmax(greatest, node_at(&x, at, x.desc.rank));
        for (at.at[axis] = 0; at.at[axis] < x.desc.dims[axis]; at.at[axis]++)
            sum += exp(node_at(&x, at, x.desc.rank) - greatest);
        y.values[i] = exp(x.values[i] - greatest) / sum;
    }
    return y;
}

struct node node_sum(struct reference_graph *g, struct node x, int axis, bool keep_dims)
{
    struct node y = node_op(
        g, &(rvg_op_desc){"ReduceSum", RVG_INPUTS(x.id),
                          RVG_ATTRS(RVG_INTS("axes", axis), RVG_INT("keep_dims", keep_dims))});
    struct node kept = x;

    kept.desc.dims[axis] = 1;
    for (int64_t i = 0; i < y.count; i++)
        y.values[i] = sum_along(&x, index_of(&kept, i), axis);
    return y;
}

/* Each run of `length` values on its own; then the scale and shift lie along `axis`. */
static struct node normalise(struct reference_graph *g, struct node x, int64_t length, int axis,
                             const char *kind, rvg_attr attr)
{
    struct node gamma = node_constant(g, RVG_DESC(RVG_F32, x.desc.dims[axis])),
                beta = node_constant(g, gamma.desc);
    struct node y =
        node_op(g, &(rvg_op_desc){kind, RVG_INPUTS(x.id, gamma.id, beta.id),
                                  .attrs = (rvg_attr[]){attr, RVG_FLOAT("epsilon", 0.125f),
                                                        RVG_STRING("data_format", "NCX")},
                                  .attr_count = strcmp(kind, "GroupNorm") == 0 ? 3 : 2});

    for (int64_t first = 0; first < x.count; first += length) {
        double mean = 0, variance = 0;

        for (int64_t i = first; i < first + length; i++)
            mean += x.values[i] / (double)length;
        for (int64_t i = first; i < first + length; i++)
            variance += pow(x.values[i] - mean, 2) / (double)length;
        for (int64_t i = first; i < first + length; i++) {
            int64_t along = index_of(&x, i).at[axis];

            y.values[i] = (x.values[i] - mean) / sqrt(variance + 0.125) * gamma.values[along] +
                          beta.values[along];
        }
    }
    return y;
}

struct node node_layer_norm(struct reference_graph *g, struct node x)
{
    return normalise(g, x, x.desc.dims[x.desc.rank - 1], x.desc.rank - 1, "LayerNorm",
                     RVG_INT("keep_stats", false));
}

struct node node_group_norm(struct reference_graph *g, struct node x, int64_t groups)
{
    return normalise(g, x, x.count / x.desc.dims[0] / groups, 1, "GroupNorm",
                     RVG_INT("groups", groups));
}

struct node node_batch_norm(struct reference_graph *g, struct node x, bool constant)
{
    rvg_tensor_desc vector = RVG_DESC(RVG_F32, x.desc.dims[1]);
    struct node gamma = node_constant(g, vector), beta = node_constant(g, vector);
    struct node mean = (constant ? node_constant : node_input)(g, vector);
    struct node variance = node_unary(g, "Exp", node_constant(g, vector));
    struct node y =
        node_op(g, &(rvg_op_desc){"BatchNormInference",
                                  RVG_INPUTS(x.id, gamma.id, beta.id, mean.id, variance.id),
                                  RVG_ATTRS(RVG_STRING("data_format", "NCX"))});

    for (int64_t i = 0; i < y.count; i++) {
        int64_t c = index_of(&y, i).at[1];

        y.values[i] =
            (x.values[i] - mean.values[c]) / sqrt(variance.values[c] + EPSILON) * gamma.values[c] +
            beta.values[c];
    }
    return y;
}

/* What a tap of the window at `index` sees in `channel`. */
static double tap_value(const struct node *x, struct index index, int64_t channel, int64_t tap,
                        int64_t size, int64_t stride, double padding)
{
    int64_t row = index.at[2] * stride + tap / size - size / 2,
            column = index.at[3] * stride + tap % size - size / 2;

    if (row < 0 || row >= x->desc.dims[2] || column < 0 || column >= x->desc.dims[3])
        return padding;
    return node_at(x, (struct index){{index.at[0], channel, row, column}}, 4);
}

#define WINDOW_ATTRS(size, stride)                                                       \
    RVG_INTS("strides", stride, stride), RVG_INTS("pads_begin", (size) / 2, (size) / 2), \
        RVG_INTS("pads_end", (size) / 2, (size) / 2), RVG_STRING("data_format", "NCX")

struct node node_convolution(struct reference_graph *g, struct node x, int64_t channels,
                             int64_t size, int64_t stride, int64_t groups)
{
    rvg_tensor_desc shape = RVG_DESC(RVG_F32, channels, x.desc.dims[1] / groups, size, size);

    return node_convolve(g, x, node_constant(g, shape), stride);
}

struct node node_convolve(struct reference_graph *g, struct node x, struct node weights,
                          int64_t stride)
{
    int64_t channels = weights.desc.dims[0], depth = weights.desc.dims[1],
            size = weights.desc.dims[2];
    int64_t groups = x.desc.dims[1] / depth, taps = size * size;
    struct node bias = node_constant(g, RVG_DESC(RVG_F32, channels));
    struct node y =
        node_op(g, &(rvg_op_desc){"Convolution", RVG_INPUTS(x.id, weights.id, bias.id),
                                  RVG_ATTRS(WINDOW_ATTRS(size, stride), RVG_INT("groups", groups),
                                            RVG_STRING("weights_format", "OIX"))});

    for (int64_t i = 0; i < y.count; i++) {
        struct index index = index_of(&y, i);
        int64_t first = index.at[1] / (channels / groups) * depth;

        y.values[i] = bias.values[index.at[1]];
        for (int64_t k = 0; k < depth * taps; k++)
            y.values[i] += weights.values[index.at[1] * depth * taps + k] *
                           tap_value(&x, index, first + k / taps, k % taps, size, stride, 0);
    }
    return y;
}

struct node node_max_pool(struct reference_graph *g, struct node x, int64_t size, int64_t stride)
{
    struct node y = node_op(
        g, &(rvg_op_desc){"MaxPool", RVG_INPUTS(x.id),
                          RVG_ATTRS(WINDOW_ATTRS(size, stride), RVG_INTS("kernel", size, size))});

    for (int64_t i = 0; i < y.count; i++) {
        struct index index = index_of(&y, i);

        y.values[i] = -INFINITY;
        for (int64_t tap = 0; tap < size * size; tap++) {
            double value = tap_value(&x, index, index.at[1], tap, size, stride, -INFINITY);

            y.values[i] = isnan(value) || value > y.values[i] ? value : y.values[i];
        }
    }
    return y;
}
