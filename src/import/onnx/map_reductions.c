/* Reductions and softmax. */
#include <math.h>
#include <string.h>

#include "import/onnx/mappings.h"

/* A reduction over no axis still takes the magnitude, where it is a norm. */
static struct value *reduce_nothing(struct node *node, struct value *x)
{
    return !strncmp(node->kind, "ReduceL", strlen("ReduceL")) ? APPLY(node, "Abs", x) : x;
}

static unsigned read_axes(struct node *node, int rank)
{
    struct ints axes = onnx_list(node, "axes", 1);
    unsigned unnamed = onnx_int(node, "noop_with_empty_axes", 0) ? 0 : (1U << rank) - 1;
    unsigned named = 0;

    for (size_t i = 0; i < axes.count; i++) /* ONNX Runtime lets an axis be named twice */
        named |= 1U << onnx_axis(node, axes.items[i], rank);
    return axes.count ? named : unnamed;
}

static struct value *reduce(struct node *node, struct value *x)
{
    unsigned set = read_axes(node, x->desc.rank);
    bool keep_dims = onnx_int(node, "keepdims", 1);

    if (!set)
        return reduce_nothing(node, x);
    if (x->desc.dtype != RVG_BOOLEAN)
        return onnx_reduce_numbers(node, node->kind, x, set, keep_dims);
    x = onnx_reduce(node, node->kind, onnx_cast(node, x, RVG_F32), set, keep_dims);
    return APPLY(node, "Greater", x, onnx_scalar(node, x, 0));
}

void onnx_map_reduce(struct node *node)
{
    onnx_accept_open(node);
    onnx_give(node, reduce(node, onnx_input(node, 0)));
}

void onnx_map_reduce_sum_square(struct node *node)
{
    onnx_accept_open(node);
    onnx_round_once(node);

    struct value *x = onnx_input(node, 0);

    onnx_give(node, reduce(node, APPLY(node, "Multiply", x, x)));
}

void onnx_map_reduce_log_sum(struct node *node)
{
    onnx_accept_open(node);
    onnx_round_once(node);

    struct value *x = onnx_input(node, 0);

    onnx_give(node, onnx_wrap(node, APPLY(node, "Log", onnx_cast(node, reduce(node, x), RVG_F32)),
                              x->desc.dtype));
}

struct value *onnx_log_sum_exp(struct node *node, struct value *x)
{
    unsigned axes = read_axes(node, x->desc.rank);
    bool keep_dims = onnx_int(node, "keepdims", 1);

    if (!axes)
        return x;

    /* Shifted by the maximum, unless that is infinite. */
    struct value *most = onnx_reduce(node, "ReduceMax", x, axes, true);
    struct value *is_finite =
        APPLY(node, "Less", APPLY(node, "Abs", most), onnx_scalar(node, x, INFINITY));
    struct value *shift = APPLY(node, "Select", is_finite, most, onnx_scalar(node, x, 0));
    struct value *terms = APPLY(node, "Exp", APPLY(node, "Subtract", x, shift));
    struct value *sum = onnx_reduce(node, "ReduceSum", terms, axes, keep_dims);

    return APPLY(node, "Add", APPLY(node, "Log", sum), onnx_reshape(node, shift, DIMS(sum->desc)));
}

void onnx_map_reduce_log_sum_exp(struct node *node)
{
    onnx_accept_open(node);
    onnx_round_once(node);
    onnx_give(node, onnx_log_sum_exp(node, onnx_input(node, 0)));
}

/* Before opset 9 it has other attributes, and takes images. */
static unsigned normalized_axes(struct node *node, int rank)
{
    struct ints axes = onnx_ints(node, "axes");

    if (node->opset < 9 && onnx_int(node, "across_channels", 0))
        return ~0U;
    return onnx_axis_set(node, axes.given ? axes : INTS(0, 2, 3), rank) |
           (axes.given && !axes.count ? ~0U : 0);
}

void onnx_map_mean_variance_normalization(struct node *node)
{
    onnx_accept_open(node);
    onnx_round_once(node);

    struct value *x = onnx_input(node, 0);
    unsigned axes = normalized_axes(node, x->desc.rank);

    x = APPLY(node, "Subtract", x, onnx_reduce(node, "ReduceMean", x, axes, true));
    if (node->opset >= 9 || onnx_int(node, "normalize_variance", 1)) {
        struct value *variance =
            onnx_reduce(node, "ReduceMean", APPLY(node, "Square", x), axes, true);
        struct value *deviation = APPLY(node, "Sqrt", variance);

        x = APPLY(node, "Divide", x,
                  onnx_with(node, "Add", deviation, onnx_float(node, "epsilon", 1e-9F)));
    }
    onnx_give(node, x);
}

void onnx_map_lp_normalization(struct node *node)
{
    onnx_accept_open(node);
    onnx_round_once(node);

    struct value *x = onnx_input(node, 0), *zero = onnx_scalar(node, x, 0);
    int axis = onnx_axis(node, onnx_int(node, "axis", -1), x->desc.rank);
    int64_t p = onnx_int(node, "p", 2);
    struct value *norm = onnx_reduce(node, p == 1 ? "ReduceL1" : "ReduceL2", x, 1U << axis, true);

    onnx_require(node, p == 1 || p == 2, "p must be 1 or 2");
    onnx_give(node, APPLY(node, "Select", APPLY(node, "Equal", norm, zero), zero,
                          APPLY(node, "Divide", x, norm)));
}

static struct value *softmax(struct node *node, struct value *x, int axis)
{
    return onnx_apply(node,
                      (struct op_call){node->kind, OPERANDS(x), RVG_ATTRS(RVG_INT("axis", axis))});
}

static struct value *hardmax(struct node *node, struct value *x, int axis)
{
    int64_t size = x->desc.dims[axis];

    if (!onnx_has_dims(node, x) || !size)
        return x;
    onnx_narrow(node, size, 1, INT64_MAX);

    struct value *best =
        onnx_apply(node, (struct op_call){"ArgMax", OPERANDS(x), RVG_ATTRS(RVG_INT("axis", axis))});
    struct value *positions = onnx_positions_along(node, size, x->desc.rank - 1 - axis);

    return onnx_cast(node, APPLY(node, "Equal", positions, onnx_cast(node, best, RVG_S32)),
                     x->desc.dtype);
}

/* Before opset 13 it runs over all axes from `axis` on. */
static void map_along_axis(struct node *node,
                           struct value *(*apply)(struct node *, struct value *, int))
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    int rank = x->desc.rank;
    int axis = onnx_axis(node, onnx_int(node, "axis", node->opset < 13 ? 1 : -1), rank);

    if (node->opset >= 13 || onnx_extent(x, axis + (rank > 0), rank) == 1) {
        onnx_give(node, apply(node, x, axis));
        return;
    }

    struct value *rows = onnx_reshape(
        node, x, INTS(onnx_product(node, x, 0, axis), onnx_product(node, x, axis, rank)));

    onnx_give(node, onnx_reshape(node, apply(node, rows, 1), DIMS(x->desc)));
}

void onnx_map_softmax(struct node *node)
{
    map_along_axis(node, softmax);
}

void onnx_map_hardmax(struct node *node)
{
    map_along_axis(node, hardmax);
}
