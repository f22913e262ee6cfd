/* Arithmetic on sizes that may be open. */
#include "import/onnx/node.h"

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

    if (a == b || node->status != RVG_OK ||
        (is_open && !onnx_check(node, relate_equal(relations, a, b))))
        return node->status == RVG_OK;
    return onnx_check(node, RVG_FAIL(is_open ? RVG_UNSUPPORTED : RVG_INVALID,
                                     "%s must be equal, but are %s and %s", what,
                                     rvg_dims_format(relations->dims, a).text,
                                     rvg_dims_format(relations->dims, b).text));
}

struct value *onnx_dim_value(struct node *node, int64_t dim)
{
    if (!rvg_dim_is_open(dim))
        return onnx_integer(node, &(struct value){.desc = {RVG_S64}}, dim);
    return onnx_add_op(node, (struct op_call){"Extent", NULL, 0, RVG_ATTRS(RVG_INT("dim", dim))});
}
