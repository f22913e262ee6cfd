#include "support/random_graph.h"

#include <math.h>

#include "base/tensor_desc.h"
#include "base/util.h"

enum { MAX_ELEMENTS = 1500, MAX_MAGNITUDE = 8 };

struct builder {
    struct reference_graph *g;
    struct node nodes[MAX_NODES];
    int count;
};

static int64_t pick(struct builder *b, int64_t low, int64_t high)
{
    return random_between(&b->g->random, low, high);
}

static int any_axis(struct builder *b, struct node x)
{
    return pick(b, 0, x.desc.rank - 1);
}

static rvg_tensor_desc dense(rvg_tensor_desc desc)
{
    desc.layout = RVG_LAYOUT_DENSE;
    return desc;
}

static void shuffle_axes(struct builder *b, int rank, int64_t *order)
{
    for (int axis = 0; axis < rank; axis++) {
        int other = pick(b, 0, axis);

        order[axis] = order[other];
        order[other] = axis;
    }
}

/* In any order of axes, with gaps. */
static rvg_tensor_desc strided(struct builder *b, rvg_tensor_desc desc)
{
    int64_t order[RVG_MAX_RANK] = {0}, stride = 1;

    shuffle_axes(b, desc.rank, order);
    desc.layout = RVG_LAYOUT_STRIDED;
    for (int i = 0; i < desc.rank; i++) {
        desc.strides[order[i]] = stride;
        stride *= desc.dims[order[i]] + (pick(b, 0, 3) == 0);
    }
    return desc;
}

static struct node leaf(struct builder *b, rvg_tensor_desc desc)
{
    desc = pick(b, 0, 4) == 0 ? strided(b, desc) : dense(desc);
    return (pick(b, 0, 1) ? node_input : node_constant)(b->g, desc);
}

/* An earlier node of this shape, if one turns up. */
static struct node partner(struct builder *b, rvg_tensor_desc desc)
{
    for (int attempt = 0; attempt < 6; attempt++) {
        struct node other = b->nodes[pick(b, 0, b->count - 1)];

        if (desc_same_shape(&other.desc, &desc))
            return other;
    }
    return leaf(b, desc);
}

static struct node unary(struct builder *b, struct node x)
{
    static const char *const kinds[] = {"ReLU", "Tanh", "Sigmoid", "Abs", "GELU", "Negate"};

    return node_unary(b->g, kinds[pick(b, 0, COUNT_OF(kinds) - 1)], x);
}

static struct node binary(struct builder *b, struct node x)
{
    static const char *const kinds[] = {"Add", "Subtract", "Multiply", "Maximum"};
    const char *kind = kinds[pick(b, 0, COUNT_OF(kinds) - 1)];
    rvg_tensor_desc shape = x.desc;
    bool broadcasts = pick(b, 0, 1);

    for (int axis = 0; broadcasts && axis < shape.rank; axis++)
        shape.dims[axis] = shape.dims[axis] == 1 ? pick(b, 1, 2)
                           : pick(b, 0, 1)       ? shape.dims[axis]
                                                 : 1;
    struct node other = partner(b, shape);

    return pick(b, 0, 1) ? node_binary(b->g, kind, x, other) : node_binary(b->g, kind, other, x);
}

static struct node triangle(struct builder *b, struct node x)
{
    struct node rows = node_index(b->g, x, any_axis(b, x)),
                columns = node_index(b->g, x, any_axis(b, x));

    return node_select(b->g, node_binary(b->g, "GreaterEqual", rows, columns), x,
                       node_filled(b->g, RVG_DESC(RVG_F32, 1), -2));
}

static struct node transpose(struct builder *b, struct node x)
{
    int64_t order[RVG_MAX_RANK] = {0};

    shuffle_axes(b, x.desc.rank, order);
    return node_transpose(b->g, x, order);
}

static struct node reshape(struct builder *b, struct node x)
{
    rvg_tensor_desc shape = {RVG_F32, pick(b, 2, 4)};
    int64_t left = x.count;

    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t dim = axis < x.desc.rank && pick(b, 0, 1) ? x.desc.dims[axis] : pick(b, 1, 6);

        shape.dims[axis] = axis == shape.rank - 1 ? left : left % dim ? 1 : dim;
        left /= shape.dims[axis];
    }
    return node_reshape(b->g, x, shape);
}

static struct node slice(struct builder *b, struct node x)
{
    int axis = any_axis(b, x);
    int64_t step = pick(b, 1, 2), start = pick(b, 0, x.desc.dims[axis] / 2),
            size = divide_up(x.desc.dims[axis] - start, step);

    return pick(b, 0, 3) ? node_slice(b->g, x, axis, start, size, step)
                         : node_slice(b->g, x, axis, start + (size - 1) * step, size, -step);
}

static struct node broadcast(struct builder *b, struct node x)
{
    rvg_tensor_desc shape = x.desc;

    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = shape.dims[axis] == 1 ? pick(b, 1, 3) : shape.dims[axis];
    return node_broadcast(b->g, x, shape);
}

static struct node concat(struct builder *b, struct node x)
{
    struct node other = partner(b, x.desc);

    return node_concat(b->g, pick(b, 0, 1) ? unary(b, other) : other, x, any_axis(b, x));
}

static struct node matmul(struct builder *b, struct node x)
{
    rvg_tensor_desc right = pick(b, 0, 1) ? x.desc : (rvg_tensor_desc){RVG_F32, 2};

    right.dims[right.rank - 2] = x.desc.dims[x.desc.rank - 1];
    right.dims[right.rank - 1] = pick(b, 0, 1) ? right.dims[right.rank - 2] : pick(b, 1, 9);
    return rvg_desc_elements(&right) > MAX_ELEMENTS ? unary(b, x)
                                                    : node_matmul(b->g, x, partner(b, right));
}

static struct node attention(struct builder *b, struct node x)
{
    struct node scores = matmul(b, node_unary(b->g, "Tanh", x));

    return matmul(b, node_softmax(b->g, pick(b, 0, 1) ? binary(b, scores) : triangle(b, scores),
                                  x.desc.rank - 1));
}

static struct node softmax(struct builder *b, struct node x)
{
    return node_softmax(b->g, x, any_axis(b, x));
}

static struct node sum(struct builder *b, struct node x)
{
    return node_sum(b->g, x, any_axis(b, x), x.desc.rank == 2 || pick(b, 0, 1));
}

static struct node normalise(struct builder *b, struct node x)
{
    switch (pick(b, 0, 2)) {
    case 0: return node_layer_norm(b->g, x);
    case 1: return node_group_norm(b->g, x, x.desc.dims[1] % 2 ? 1 : 2);
    default: return node_batch_norm(b->g, x, pick(b, 0, 2));
    }
}

static struct node window(struct builder *b, struct node x)
{
    int64_t channels = x.desc.dims[1], stride = pick(b, 1, 2);

    if (x.desc.rank != 4)
        return reshape(b, x);
    switch (pick(b, 0, 3)) {
    case 0: return node_max_pool(b->g, x, 3, stride);
    case 1: return node_convolution(b->g, x, channels, 3, stride, channels);
    default: return node_convolution(b->g, x, pick(b, 1, 6), pick(b, 0, 1) ? 1 : 3, stride, 1);
    }
}

static struct node (*const growers[])(struct builder *, struct node) = {
    unary,   unary,   binary,    binary,    binary, triangle, transpose, transpose,
    reshape, reshape, slice,     broadcast, concat, concat,   matmul,    attention,
    softmax, sum,     normalise, window,    window, window,
};

/* Errors stay small only while values do. */
static struct node tame(struct builder *b, struct node x)
{
    double largest = 0;

    for (int64_t i = 0; i < x.count; i++)
        largest = fmax(largest, fabs(x.values[i]));
    return largest <= MAX_MAGNITUDE
               ? x
               : node_binary(b->g, "Multiply", x,
                             node_filled(b->g, RVG_DESC(RVG_F32, 1), (float)(1 / largest)));
}

struct reference_graph *random_graph(uint64_t seed)
{
    struct builder builder = {reference_begin(seed)}, *b = &builder;
    int size = pick(b, 3, MAX_NODES / 2);

    b->nodes[b->count++] = node_input(
        b->g, RVG_DESC(RVG_F32, pick(b, 1, 2), pick(b, 1, 6), pick(b, 1, 6), pick(b, 2, 6)));
    while (b->count < size) {
        struct node x = b->nodes[pick(b, 0, 3) ? b->count - 1 : pick(b, 0, b->count - 1)];

        x = x.count > MAX_ELEMENTS ? slice(b, x) : growers[pick(b, 0, COUNT_OF(growers) - 1)](b, x);
        b->nodes[b->count++] = tame(b, x);
    }
    node_output(b->g, b->nodes[size - 1]);
    for (int i = 0; i < size; i++)
        if (pick(b, 0, 5) == 0)
            node_output(b->g, b->nodes[i]);
    return b->g;
}

static int64_t any_width(struct builder *b)
{
    static const int64_t channels[] = {2, 5, 16, 24, 37, 48, 72};

    return channels[pick(b, 0, COUNT_OF(channels) - 1)];
}

static struct node pointwise(struct builder *b, struct node x)
{
    return node_convolution(b->g, x, any_width(b), 1, pick(b, 0, 5) ? 1 : 2, 1);
}

static struct node spatial(struct builder *b, struct node x)
{
    int64_t channels = x.desc.dims[1], stride = pick(b, 0, 3) ? 1 : 2;

    switch (pick(b, 0, 5)) {
    case 0: return node_max_pool(b->g, pick(b, 0, 1) ? node_unary(b->g, "ReLU", x) : x, 3, stride);
    case 1: return node_convolution(b->g, x, channels, 3, stride, channels % 2 ? 1 : channels / 2);
    case 2: return node_convolution(b->g, x, channels > 40 ? 16 : any_width(b), 3, stride, 1);
    default: return node_convolution(b->g, x, channels, pick(b, 0, 3) ? 3 : 5, stride, channels);
    }
}

/* Each row twice, by way of a broadcast. */
static struct node upsample(struct builder *b, struct node x)
{
    const int64_t *d = x.desc.dims;
    struct node rows = node_reshape(b->g, x, RVG_DESC(RVG_F32, d[0], d[1], d[2], 1, d[3]));

    rows = node_broadcast(b->g, rows, RVG_DESC(RVG_F32, d[0], d[1], d[2], 2, d[3]));
    return node_reshape(b->g, rows, RVG_DESC(RVG_F32, d[0], d[1], 2 * d[2], d[3]));
}

static struct node residual(struct builder *b, struct node x)
{
    return node_binary(b->g, "Add", x, partner(b, x.desc));
}

struct reference_graph *random_network(uint64_t seed)
{
    enum { MOST_ELEMENTS = 8000 };
    static struct node (*const layers[])(struct builder *, struct node) = {
        pointwise, pointwise, spatial, spatial, spatial, spatial,  residual,
        unary,     upsample,  concat,  softmax, slice,   normalise};
    struct builder builder = {reference_begin(seed)}, *b = &builder;
    int size = pick(b, 3, 7);

    b->nodes[b->count++] = node_input(b->g, RVG_DESC(RVG_F32, pick(b, 0, 3) ? 1 : 2, any_width(b),
                                                     pick(b, 5, 19), pick(b, 1, 9)));
    while (b->count < size) {
        struct node x = b->nodes[pick(b, 0, 7) ? b->count - 1 : pick(b, 0, b->count - 1)];

        x = x.count > MOST_ELEMENTS ? slice(b, x) : layers[pick(b, 0, COUNT_OF(layers) - 1)](b, x);
        b->nodes[b->count++] = tame(b, x);
    }
    node_output(b->g, b->nodes[size - 1]);
    if (pick(b, 0, 5) == 0)
        node_output(b->g, b->nodes[pick(b, 1, size - 1)]);
    return b->g;
}

rvg_tensor_desc random_strides(struct reference_graph *g, rvg_tensor_desc desc)
{
    return strided(&(struct builder){g}, desc);
}
