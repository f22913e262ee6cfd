/* The graph's reductions are for floats. Integers stay exact as a tree of elementwise ops, except
 * that the extremes of bytes are exact in floats too. */
#include <string.h>

#include "import/onnx/mappings.h"

struct tree {
    const char *kind, *pairwise;
    int64_t neutral;
};

static const struct tree trees[] = {{"ReduceSum", "Add", 0},
                                    {"ReduceProd", "Multiply", 1},
                                    {"ReduceMax", "Maximum", INT64_MIN},
                                    {"ReduceMin", "Minimum", INT64_MAX}};

static const struct tree *tree_of(const char *kind)
{
    for (size_t i = 0; i < LENGTH(trees); i++)
        if (!strcmp(kind, trees[i].kind))
            return &trees[i];
    return NULL;
}

static struct value *halve_until_one(struct node *node, const struct tree *tree, struct value *x,
                                     int axis)
{
    int64_t size = x->desc.dims[axis];

    if (rvg_dim_is_open(size))
        x = onnx_fill_to_bound(node, x, axis, onnx_integer(node, x, tree->neutral));
    else if (size == 0)
        x = onnx_pad(node, x, axis, 0, 1, onnx_integer(node, x, tree->neutral));
    while (node->status == RVG_OK && (size = x->desc.dims[axis]) > 1) {
        struct value *low = onnx_slice(node, x, axis, 0, size / 2);
        struct value *pairs =
            APPLY(node, tree->pairwise, low, onnx_slice(node, x, axis, size / 2, size / 2));

        x = size % 2 ? onnx_concat(node, pairs, onnx_slice(node, x, axis, size - 1, 1), axis)
                     : pairs;
    }
    return x;
}

/* Keeps the dims. */
static struct value *fold(struct node *node, const struct tree *tree, struct value *x,
                          unsigned axes)
{
    for (int axis = 0; axis < x->desc.rank; axis++)
        x = axes >> axis & 1 ? halve_until_one(node, tree, x, axis) : x;
    return x;
}

static struct value *truncated_mean(struct node *node, struct value *x, unsigned axes)
{
    int64_t count = 1;

    for (int axis = 0; axis < x->desc.rank; axis++)
        if (axes >> axis & 1)
            count = onnx_derive(node, RVG_DIM_MULTIPLY, count, x->desc.dims[axis]);
    struct value *sum = fold(node, trees, x, axes);

    return APPLY(node, "Divide", sum,
                 onnx_dim_value(node, onnx_derive(node, RVG_DIM_MAX, count, 1)));
}

/* One step of Newton's method takes the root in f32 to the truncated one, or to one more. */
static struct value *truncated_root(struct node *node, struct value *x)
{
    struct value *root = onnx_cast(node, APPLY(node, "Sqrt", onnx_cast(node, x, RVG_F32)), RVG_S64);
    struct value *other = APPLY(node, "Divide", x, onnx_with(node, "Maximum", root, 1));

    root = onnx_with(node, "Divide", APPLY(node, "Add", root, other), 2);

    struct value *is_above = APPLY(node, "Greater", APPLY(node, "Multiply", root, root), x);

    return APPLY(node, "Subtract", root, onnx_cast(node, is_above, RVG_S64));
}

static struct value *reduce_integers(struct node *node, const char *kind, struct value *x,
                                     unsigned axes)
{
    rvg_dtype dtype = x->desc.dtype;

    if (rvg_dtype_bits(dtype) == 8 &&
        onnx_is_among(kind, (const char *[]){"ReduceMax", "ReduceMin", NULL}))
        return onnx_cast(node, onnx_reduce(node, kind, onnx_cast(node, x, RVG_F32), axes, true),
                         dtype);
    if (tree_of(kind))
        return fold(node, tree_of(kind), x, axes);
    if (!strcmp(kind, "ReduceL1"))
        return fold(node, trees, APPLY(node, "Abs", x), axes);
    x = onnx_cast(node, x, RVG_S64);
    if (!strcmp(kind, "ReduceMean"))
        return onnx_wrap(node, truncated_mean(node, x, axes), dtype);
    return onnx_wrap(
        node, truncated_root(node, fold(node, trees, APPLY(node, "Multiply", x, x), axes)), dtype);
}

/* A tree of a few constants is folded, as sizes that were stacked in floats must be. */
static bool is_shape_arithmetic(const struct node *node, const char *kind, const struct value *x)
{
    int64_t count = rvg_desc_elements(&x->desc);

    return node->decides_shapes && onnx_is_readable(x) && count > 0 && count <= MAX_SIZES &&
           tree_of(kind);
}

struct value *onnx_reduce_numbers(struct node *node, const char *kind, struct value *x,
                                  unsigned axes, bool keep_dims)
{
    rvg_tensor_desc kept = {0};

    if (!(onnx_is_integral(x->desc.dtype) || is_shape_arithmetic(node, kind, x)) ||
        !onnx_knows_dims(x))
        return onnx_reduce(node, kind, x, axes, keep_dims);
    x = reduce_integers(node, kind, x, axes);
    for (int axis = 0; axis < x->desc.rank; axis++)
        if (keep_dims || !(axes >> axis & 1))
            kept.dims[kept.rank++] = x->desc.dims[axis];
    return onnx_reshape(node, x, DIMS(kept));
}
