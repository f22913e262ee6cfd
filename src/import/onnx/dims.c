/* Sizes that may be open: their arithmetic, and their values when the program runs. */
#include <inttypes.h>
#include <string.h>

#include "import/onnx/node.h"

bool onnx_knows_dims(const struct value *value)
{
    bool is_whole = true;

    for (int axis = 0; axis < value->desc.rank; axis++)
        is_whole &= value->desc.dims[axis] != RVG_UNKNOWN;
    return is_whole;
}

bool onnx_has_open_dims(const struct value *value)
{
    bool is_open = false;

    for (int axis = 0; axis < value->desc.rank; axis++)
        is_open |= rvg_dim_is_open(value->desc.dims[axis]);
    return is_open;
}

rvg_dim_info onnx_bounds(const struct node *node, int64_t dim)
{
    return rvg_dims_query(node->import->relations->dims, dim);
}

int64_t onnx_derive(struct node *node, rvg_dim_op op, int64_t a, int64_t b)
{
    int64_t result = 0;

    if (node->status == RVG_OK)
        node->status = rvg_dims_derive(node->import->relations->dims, op, a, b, &result);
    return node->status == RVG_OK ? result : 0;
}

int64_t onnx_product(struct node *node, const struct value *value, int first, int end)
{
    int64_t product = 1;

    for (int axis = first; axis < end; axis++) {
        if (value->desc.dims[axis] == RVG_UNKNOWN)
            return RVG_UNKNOWN;
        product = onnx_derive(node, RVG_DIM_MULTIPLY, product, value->desc.dims[axis]);
    }
    return product;
}

/* The bounds come first, since a plain number may be too large to subtract. */
bool onnx_is_at_most(struct node *node, int64_t a, int64_t b)
{
    rvg_dim_info left = onnx_bounds(node, a), right = onnx_bounds(node, b);

    if (left.high <= right.low || left.high > right.high || left.low > right.high)
        return left.high <= right.low;
    return onnx_derive(node, RVG_DIM_MIN, a, b) == a;
}

bool onnx_equate(struct node *node, int64_t a, int64_t b, const char *what)
{
    struct relations *relations = node->import->relations;
    bool is_open = rvg_dim_is_open(a) || rvg_dim_is_open(b);

    if (a != b && (onnx_is_computed(node, a) || onnx_is_computed(node, b))) {
        onnx_check_equal(node, a, b);
        return node->status == RVG_OK;
    }
    if (a == b || node->status != RVG_OK ||
        (is_open && !onnx_check(node, relate_equal(relations, a, b))))
        return node->status == RVG_OK;
    return onnx_check(node, RVG_FAIL(is_open ? RVG_UNSUPPORTED : RVG_INVALID,
                                     "%s must be equal, but are %s and %s", what,
                                     rvg_dims_format(relations->dims, a).text,
                                     rvg_dims_format(relations->dims, b).text));
}

void onnx_narrow(struct node *node, int64_t dim, int64_t least, int64_t most)
{
    struct relations *relations = node->import->relations;
    rvg_dim_info bounds = onnx_bounds(node, dim);

    if (!rvg_dim_is_open(dim) || node->status != RVG_OK)
        return;
    if (bounds.high > most)
        onnx_check(node, relate_at_most(relations, dim, most));
    if (bounds.low < least)
        onnx_check(node, relate_at_least(relations, dim, least));
    onnx_supports(node, !relations->revision.kind, "a size with these bounds");
}

bool onnx_check_size(struct node *node, int64_t size)
{
    onnx_require(node, size >= 0, "%" PRId64 " is a negative size", size);
    onnx_narrow(node, size, 0, INT64_MAX);
    return onnx_supports(node, onnx_bounds(node, size).low >= 0 || onnx_is_computed(node, size),
                         "a size that may be negative");
}

int64_t onnx_count_steps(struct node *node, int64_t first, int64_t end, int64_t step)
{
    int64_t stride = step < 0 ? onnx_derive(node, RVG_DIM_SUBTRACT, 0, step) : step;
    int64_t span =
        onnx_derive(node, RVG_DIM_SUBTRACT, step > 0 ? end : first, step > 0 ? first : end);

    span = onnx_derive(node, RVG_DIM_ADD, onnx_derive(node, RVG_DIM_MAX, span, 0), stride - 1);
    return onnx_derive(node, RVG_DIM_DIVIDE, span, stride);
}

struct value *onnx_dim_vector(struct node *node, struct ints dims)
{
    rvg_tensor_desc desc = RVG_DESC(RVG_S64, (int64_t)dims.count);
    bool is_open = false;

    for (size_t i = 0; i < dims.count; i++)
        is_open |= rvg_dim_is_open(dims.items[i]);
    if (!is_open)
        return onnx_vector(node, dims);
    struct value *vector = onnx_value(node, &desc, NULL);
    int64_t *sizes = onnx_allocate(node, dims.count, sizeof *sizes);

    if (sizes)
        vector->sizes = memcpy(sizes, dims.items, dims.count * sizeof *sizes);
    return vector;
}

struct value *onnx_dim_value(struct node *node, int64_t dim)
{
    return onnx_reshape(node, onnx_dim_vector(node, INTS(dim)), (struct ints){0});
}
