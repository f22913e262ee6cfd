/* Reductions and softmax. */
#include <math.h>
#include <string.h>

#include "import/onnx/mappings.h"

enum { EXACT_F32_INTEGERS = 1 << 24 };

/* A reduction over no axis still takes the magnitude, where it is a norm. */
static struct value *reduce_nothing(struct node *node, struct value *x)
{
    return !strncmp(node->kind, "ReduceL", strlen("ReduceL")) ? APPLY(node, "Abs", x) : x;
}

static struct value *halve_until_one(struct node *node, const char *kind, struct value *x, int axis)
{
    for (int64_t size; node->status == RVG_OK && (size = x->desc.dims[axis]) > 1;) {
        struct value *low = onnx_slice(node, x, axis, 0, size / 2);
        struct value *pairs = APPLY(node, kind, low, onnx_slice(node, x, axis, size / 2, size / 2));

        x = size % 2 ? onnx_concat(node, pairs, onnx_slice(node, x, axis, size - 1, 1), axis)
                     : pairs;
    }
    return x;
}

/* The graph's reductions are for floats. Integers stay exact as a tree of elementwise ops. */
static struct value *reduce_axes(struct node *node, struct value *x, unsigned axes, bool keep_dims)
{
    static const struct integer_reduction {
        const char *kind, *pairwise;
        int64_t neutral;
    } reductions[] = {{"ReduceSum", "Add", 0},
                      {"ReduceProd", "Multiply", 1},
                      {"ReduceMax", "Maximum", INT64_MIN},
                      {"ReduceMin", "Minimum", INT64_MAX}};
    const struct integer_reduction *tree = NULL;
    rvg_tensor_desc kept = {0};

    for (size_t i = 0; i < LENGTH(reductions); i++)
        tree = strcmp(node->kind, reductions[i].kind) ? tree : &reductions[i];
    if (!tree || !onnx_is_integral(x->desc.dtype) || !onnx_knows_dims(x) ||
        !rvg_desc_bytes(&x->desc))
        return onnx_reduce(node, node->kind, x, axes, keep_dims);
    for (int axis = 0; axis < x->desc.rank; axis++) {
        if (axes >> axis & 1 && rvg_dim_is_open(x->desc.dims[axis]))
            x = onnx_fill_to_bound(node, x, axis, onnx_integer(node, x, tree->neutral));
        x = axes >> axis & 1 ? halve_until_one(node, tree->pairwise, x, axis) : x;
        if (keep_dims || !(axes >> axis & 1))
            kept.dims[kept.rank++] = x->desc.dims[axis];
    }
    return onnx_reshape(node, x, DIMS(kept));
}

static unsigned read_axes(struct node *node, int rank)
{
    struct ints axes = onnx_list(node, "axes", 1);
    unsigned unnamed = onnx_int(node, "noop_with_empty_axes", 0) ? 0 : (1U << rank) - 1;

    return axes.count ? onnx_axis_set(node, axes, rank) : unnamed;
}

static struct value *reduce(struct node *node, struct value *x)
{
    unsigned set = read_axes(node, x->desc.rank);
    bool keep_dims = onnx_int(node, "keepdims", 1);

    if (!set)
        return reduce_nothing(node, x);
    if (x->desc.dtype != RVG_BOOLEAN)
        return reduce_axes(node, x, set, keep_dims);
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
    onnx_give(node, APPLY(node, "Log", reduce(node, onnx_input(node, 0))));
}

void onnx_map_reduce_log_sum_exp(struct node *node)
{
    onnx_accept_open(node);
    onnx_round_once(node);

    struct value *x = onnx_input(node, 0);
    unsigned axes = read_axes(node, x->desc.rank);
    bool keep_dims = onnx_int(node, "keepdims", 1);

    if (!axes) {
        onnx_give(node, x);
        return;
    }

    /* Shifted by the maximum, unless that is infinite. */
    struct value *most = onnx_reduce(node, "ReduceMax", x, axes, true);
    struct value *is_finite =
        APPLY(node, "Less", APPLY(node, "Abs", most), onnx_scalar(node, x, INFINITY));
    struct value *shift = APPLY(node, "Select", is_finite, most, onnx_scalar(node, x, 0));
    struct value *terms = APPLY(node, "Exp", APPLY(node, "Subtract", x, shift));
    struct value *sum = onnx_reduce(node, "ReduceSum", terms, axes, keep_dims);

    onnx_give(node, APPLY(node, "Add", APPLY(node, "Log", sum),
                          onnx_reshape(node, shift, DIMS(sum->desc))));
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

/* The first or last of the positions that hold the extreme, or a NaN as in NumPy. */
void onnx_map_arg_extreme(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    int axis = onnx_axis(node, onnx_int(node, "axis", 0), x->desc.rank);
    bool keep_dims = onnx_int(node, "keepdims", 1), last = onnx_int(node, "select_last_index", 0);
    int64_t size = x->desc.dims[axis];
    rvg_tensor_desc column = {.rank = x->desc.rank - axis, .dims = {size, 1, 1, 1, 1, 1, 1, 1}};
    int64_t most = onnx_bounds(node, size).high;

    onnx_has_dims(node, x);
    onnx_require(node, most > 0, "axis %d is empty", axis);
    onnx_narrow(node, size, 1, INT64_MAX);
    onnx_supports(node, most <= EXACT_F32_INTEGERS, "an axis longer than 2^24");

    struct value *found = APPLY(node, "Equal", x, reduce_axes(node, x, 1U << axis, true));
    struct value *positions = onnx_reshape(node, onnx_iota(node, RVG_F32, size), DIMS(column));

    if (!onnx_is_integral(x->desc.dtype))
        found = APPLY(node, "Or", found, APPLY(node, "IsNaN", x));
    positions = APPLY(node, "Select", found, positions,
                      onnx_scalar(node, positions, last ? 0 : (float)most));
    positions =
        onnx_reduce(node, last ? "ReduceMax" : "ReduceMin", positions, 1U << axis, keep_dims);
    onnx_give(node, onnx_cast(node, positions, RVG_S64));
}

static struct value *softmax(struct node *node, struct value *x, int axis)
{
    return onnx_apply(node,
                      (struct op_call){node->kind, OPERANDS(x), RVG_ATTRS(RVG_INT("axis", axis))});
}

/* Before opset 13 it runs over all axes from `axis` on. */
void onnx_map_softmax(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    int rank = x->desc.rank;
    int axis = onnx_axis(node, onnx_int(node, "axis", node->opset < 13 ? 1 : -1), rank);

    if (node->opset >= 13 || onnx_extent(x, axis + (rank > 0), rank) == 1) {
        onnx_give(node, softmax(node, x, axis));
        return;
    }

    struct value *rows = onnx_reshape(
        node, x, INTS(onnx_product(node, x, 0, axis), onnx_product(node, x, axis, rank)));

    onnx_give(node, onnx_reshape(node, softmax(node, rows, 1), DIMS(x->desc)));
}
