/* Where MaxPool found its maxima, and MaxUnpool, which puts values back there. An index counts the
 * elements of the whole tensor. */
#include <math.h>

#include "import/onnx/mappings.h"

enum { FIRST_SPATIAL = 2, MOST_TAPS = 1024 };

/* A window along one axis. */
struct taps {
    int64_t size, stride, dilation, before, after;
    int64_t pitch; /* what a step along the axis adds to an index */
};

static int64_t item_or(struct ints list, size_t index, int64_t fallback)
{
    return index < list.count ? list.items[index] : fallback;
}

/* The pooling has checked the attributes. Its result's size tells how much padding they imply. */
static struct taps read_taps(struct node *node, const struct value *pooled, int axis)
{
    static const char *const paddings[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", NULL};
    const rvg_tensor_desc *x = &onnx_input(node, 0)->desc;
    size_t spatial = axis - FIRST_SPATIAL;
    struct taps taps = {item_or(onnx_ints(node, "kernel_shape"), spatial, 1),
                        item_or(onnx_ints(node, "strides"), spatial, 1),
                        item_or(onnx_ints(node, "dilations"), spatial, 1), .pitch = 1};
    int64_t reach =
        (pooled->desc.dims[axis] - 1) * taps.stride + (taps.size - 1) * taps.dilation + 1;
    int64_t excess = reach > x->dims[axis] ? reach - x->dims[axis] : 0;
    const int64_t befores[] = {item_or(onnx_ints(node, "pads"), spatial, 0), excess / 2,
                               excess - excess / 2, 0};
    bool is_column_major = onnx_int(node, "storage_order", 0);

    taps.before = befores[onnx_choice(node, "auto_pad", paddings)];
    taps.after = excess > taps.before ? excess - taps.before : 0;
    for (int other = FIRST_SPATIAL; other < x->rank; other++)
        taps.pitch *= (is_column_major ? other < axis : other > axis) ? x->dims[other] : 1;
    return taps;
}

/* How far the first tap that holds each maximum is from its window's corner. The padding is NaN,
 * which equals nothing. */
static struct value *winning_offsets(struct node *node, struct value *pooled,
                                     const struct taps *taps, int64_t count)
{
    struct value *x = onnx_cast(node, onnx_input(node, 0), RVG_F32);
    int64_t before[RVG_MAX_RANK] = {0}, after[RVG_MAX_RANK] = {0};
    int64_t starts[RVG_MAX_RANK] = {0}, steps[RVG_MAX_RANK] = {1, 1};
    int rank = x->desc.rank;
    struct value *winner = onnx_cast(node, onnx_scalar(node, x, 0), RVG_S32);

    /* NOLINTBEGIN(*.uninitialized.Assign,*.UndefinedBinaryOperatorResult): each axis has taps */
    for (int axis = FIRST_SPATIAL; axis < rank; axis++) {
        before[axis] = taps[axis].before;
        after[axis] = taps[axis].after;
        steps[axis] = taps[axis].stride;
    }
    x = onnx_pad_axes(node, x, before, after, "constant", onnx_scalar(node, x, NAN));
    pooled = onnx_cast(node, pooled, RVG_F32);
    while (count-- > 0) {
        int64_t offset = 0;

        for (int64_t axis = rank - 1, rest = count; axis >= FIRST_SPATIAL;
             rest /= taps[axis--].size) {
            starts[axis] = rest % taps[axis].size * taps[axis].dilation;
            offset += starts[axis] * taps[axis].pitch;
        }
        struct op_call read = {"Slice", OPERANDS(x),
                               RVG_ATTRS(RVG_INT_ARRAY("starts", starts, rank),
                                         INTS_ATTR("sizes", DIMS(pooled->desc)),
                                         RVG_INT_ARRAY("steps", steps, rank))};
        struct value *wins = APPLY(node, "Equal", onnx_apply(node, read), pooled);

        winner = APPLY(node, "Select", wins, onnx_integer(node, winner, offset), winner);
    }
    /* NOLINTEND(*.uninitialized.Assign,*.UndefinedBinaryOperatorResult) */
    return winner;
}

/* The multiples of `step`, along one axis of `like`. */
static struct value *ramp(struct node *node, const struct value *like, int axis, rvg_dtype dtype,
                          int64_t step)
{
    rvg_tensor_desc column = {.rank = like->desc.rank - axis,
                              .dims = {like->desc.dims[axis], 1, 1, 1, 1, 1, 1, 1}};
    struct value *counted = onnx_reshape(node, onnx_iota(node, dtype, *column.dims), DIMS(column));

    return APPLY(node, "Multiply", counted, onnx_integer(node, counted, step));
}

struct value *onnx_pool_indices(struct node *node, struct value *pooled)
{
    const struct value *x = onnx_input(node, 0);
    int64_t plane = onnx_extent(x, FIRST_SPATIAL, x->desc.rank), count = 1, corner = 0;
    struct taps taps[RVG_MAX_RANK];
    double padded = 1;

    if (plane == RVG_UNKNOWN || rvg_dim_is_open(x->desc.dims[1]))
        onnx_has_shape(node, x);
    for (int axis = FIRST_SPATIAL; axis < x->desc.rank && node->status == RVG_OK; axis++) {
        taps[axis] = read_taps(node, pooled, axis);
        count *= taps[axis].size;
        corner += taps[axis].before * taps[axis].pitch;
        padded *= (double)(taps[axis].before + x->desc.dims[axis] + taps[axis].after);
        onnx_supports(node, count <= MOST_TAPS && padded <= INT32_MAX,
                      "giving the indices of more than 1,024 taps, or in an image of 2^31 pixels,");
    }
    if (node->status != RVG_OK)
        return &node->nothing;

    struct value *index = winning_offsets(node, pooled, taps, count);
    struct value *corners = onnx_integer(node, index, -corner);

    for (int axis = FIRST_SPATIAL; axis < x->desc.rank; axis++)
        corners = APPLY(node, "Add", corners,
                        ramp(node, pooled, axis, RVG_S32, taps[axis].stride * taps[axis].pitch));
    /* A window that holds a NaN has no winner, and its corner may lie in the padding. */
    index =
        APPLY(node, "Maximum", APPLY(node, "Add", index, corners), onnx_integer(node, index, 0));

    struct value *planes =
        APPLY(node, "Add", ramp(node, pooled, 0, RVG_S64, x->desc.dims[1] * plane),
              ramp(node, pooled, 1, RVG_S64, plane));

    return APPLY(node, "Add", onnx_cast(node, index, RVG_S64), planes);
}

static struct value unpooled_shape(struct node *node, const struct value *x)
{
    struct ints given = onnx_sizes(node, onnx_optional(node, 2)), pads = onnx_ints(node, "pads");
    struct ints kernel = onnx_ints(node, "kernel_shape"), strides = onnx_ints(node, "strides");
    struct value shape = {.desc = x->desc};

    onnx_require(node, kernel.count + FIRST_SPATIAL == (size_t)x->desc.rank,
                 "kernel_shape needs a size for each spatial axis");
    onnx_require(node, !given.given || given.count == (size_t)x->desc.rank,
                 "output_shape needs a size for each axis");
    for (size_t i = 0; i < kernel.count && node->status == RVG_OK; i++) {
        int64_t *size = &shape.desc.dims[FIRST_SPATIAL + i];
        const int64_t terms[] = {item_or(pads, i, 0), item_or(pads, kernel.count + i, 0)};

        *size = onnx_derive(node, RVG_DIM_MULTIPLY, onnx_derive(node, RVG_DIM_ADD, *size, -1),
                            item_or(strides, i, 1));
        *size = onnx_derive(node, RVG_DIM_ADD, *size, kernel.items[i]);
        for (size_t end = 0; end < LENGTH(terms); end++)
            *size = onnx_derive(node, RVG_DIM_SUBTRACT, *size, terms[end]);
    }
    for (size_t axis = 0; axis < given.count && node->status == RVG_OK; axis++)
        shape.desc.dims[axis] = given.items[axis];
    return shape;
}

static struct value *flattened(struct node *node, struct value *x)
{
    return onnx_reshape(node, x, INTS(onnx_product(node, x, 0, x->desc.rank)));
}

void onnx_map_max_unpool(struct node *node)
{
    onnx_accept_open(node);

    struct value *x = onnx_input(node, 0), shape = unpooled_shape(node, x);
    struct value *zeros = onnx_broadcast(node, onnx_scalar(node, x, 0),
                                         INTS(onnx_product(node, &shape, 0, shape.desc.rank)));
    struct value *y = APPLY(node, "ScatterElements", zeros, flattened(node, onnx_input(node, 1)),
                            flattened(node, x));

    onnx_give(node, onnx_reshape(node, y, DIMS(shape.desc)));
}
