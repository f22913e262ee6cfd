/* Running sums and products. */
#include <string.h>

#include "import/onnx/mappings.h"

struct value *onnx_reversed(struct node *node, struct value *x, int axis)
{
    int64_t starts[RVG_MAX_RANK] = {0}, steps[RVG_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};

    if (!x->desc.dims[axis])
        return x;
    starts[axis] = onnx_derive(node, RVG_DIM_ADD, x->desc.dims[axis], -1);
    steps[axis] = -1;
    return onnx_apply(node,
                      (struct op_call){"Slice", OPERANDS(x),
                                       RVG_ATTRS(RVG_INT_ARRAY("starts", starts, x->desc.rank),
                                                 INTS_ATTR("sizes", DIMS(x->desc)),
                                                 RVG_INT_ARRAY("steps", steps, x->desc.rank))});
}

/* Bytes are widened, and wrap at the end. An open axis may be empty, so an exclusive one is padded
 * before it is cut. */
void onnx_map_cumulative(struct node *node)
{
    onnx_accept_open(node);

    struct value *x = onnx_input(node, 0);
    struct ints axes = onnx_elements(node, onnx_input(node, 1));
    bool reverse = onnx_int(node, "reverse", 0), exclusive = onnx_int(node, "exclusive", 0);
    rvg_dtype dtype = x->desc.dtype;

    if (!onnx_require(node, axes.count == 1, "it needs one axis") || !onnx_has_dims(node, x))
        return;

    int axis = onnx_axis(node, axes.items[0], x->desc.rank);
    int64_t length = x->desc.dims[axis];

    if (dtype == RVG_S8 || dtype == RVG_U8)
        x = onnx_cast(node, x, RVG_S32);
    if (exclusive) {
        struct value *identity = onnx_scalar(node, x, !strcmp(node->kind, "CumProd"));

        x = onnx_pad(node, x, axis, !reverse, reverse, identity);
        x = onnx_slice(node, x, axis, reverse, length);
    }
    x = onnx_apply(node, (struct op_call){node->kind,
                                          OPERANDS(reverse ? onnx_reversed(node, x, axis) : x),
                                          RVG_ATTRS(RVG_INT("axis", axis))});
    onnx_give(node, onnx_wrap(node, reverse ? onnx_reversed(node, x, axis) : x, dtype));
}
