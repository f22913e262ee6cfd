/* Operators that pick elements by their rank. */
#include "import/onnx/mappings.h"

enum { VALUES, INDICES };

/* The results are sorted also where they need not be. */
void onnx_map_top_k(struct node *node)
{
    onnx_accept_open(node);

    struct value *x = onnx_input(node, 0), *results[2];
    int axis = onnx_axis(node, onnx_int(node, "axis", -1), x->desc.rank);
    struct ints k = node->opset < 10
                        ? INTS(onnx_int(node, "k", -1))
                        : onnx_sizes_up_to(node, onnx_input(node, 1), x->desc.dims[axis]);

    onnx_attribute(node, "sorted");
    if (!onnx_require(node, k.count == 1, "k must be one number"))
        return;
    onnx_add_results(
        node,
        (struct op_call){"TopK", OPERANDS(x),
                         RVG_ATTRS(RVG_INT("k", k.items[0]), RVG_INT("axis", axis),
                                   RVG_INT("largest", !!onnx_int(node, "largest", 1)))},
        results, LENGTH(results));
    onnx_give(node, results[VALUES]);
    onnx_give(node, results[INDICES]);
}

void onnx_map_arg_extreme(struct node *node)
{
    onnx_accept_open(node);

    struct value *x = onnx_input(node, 0);
    int axis = onnx_axis(node, onnx_int(node, "axis", 0), x->desc.rank);
    bool keep_dims = onnx_int(node, "keepdims", 1), last = onnx_int(node, "select_last_index", 0);
    int64_t size = x->desc.dims[axis];
    rvg_tensor_desc kept = {0};

    onnx_has_dims(node, x);
    onnx_require(node, onnx_bounds(node, size).high > 0, "axis %d is empty", axis);
    onnx_narrow(node, size, 1, INT64_MAX);
    for (int i = 0; i < x->desc.rank; i++)
        if (i != axis || keep_dims)
            kept.dims[kept.rank++] = i == axis ? 1 : x->desc.dims[i];
    x = last ? onnx_reversed(node, x, axis) : x;
    x = onnx_apply(node,
                   (struct op_call){node->kind, OPERANDS(x), RVG_ATTRS(RVG_INT("axis", axis))});
    if (last)
        x = APPLY(node, "Subtract", onnx_dim_value(node, onnx_derive(node, RVG_DIM_ADD, size, -1)),
                  x);
    onnx_give(node, onnx_reshape(node, x, DIMS(kept)));
}

/* Null if it is left out. */
static struct value *optional_scalar(struct node *node, size_t input)
{
    struct value *value = onnx_optional(node, input);

    return value ? onnx_reshape(node, value, (struct ints){0}) : NULL;
}

void onnx_map_non_max_suppression(struct node *node)
{
    enum { BOXES, SCORES, LIMIT, OVERLAP, SCORE };
    enum { ROWS, COUNT };

    onnx_accept_open(node);

    struct value *boxes = onnx_input(node, BOXES), *scores = onnx_input(node, SCORES), *results[2];
    struct value *limit = optional_scalar(node, LIMIT), *overlap = optional_scalar(node, OVERLAP);
    int64_t has_centres = onnx_int(node, "center_point_box", 0), bound = limit ? INT64_MAX : 0;

    onnx_require(node, has_centres == 0 || has_centres == 1, "center_point_box must be 0 or 1");
    if (limit && limit->data && onnx_is_scalar_constant(limit))
        bound = onnx_load(limit, 0).integer;
    if (bound <= 0 || rvg_desc_elements(&scores->desc) == 0) {
        onnx_give(node, onnx_constant(node, RVG_S64, INTS(0, 3)));
        return;
    }
    onnx_add_results(node,
                     (struct op_call){"NonMaxSuppression",
                                      OPERANDS(boxes, scores, limit,
                                               overlap ? overlap : onnx_scalar(node, boxes, 0),
                                               optional_scalar(node, SCORE)),
                                      RVG_ATTRS(RVG_INT("center_point_box", has_centres),
                                                RVG_INT("bound", bound > INT32_MAX ? 0 : bound))},
                     results, LENGTH(results));
    onnx_give(node, onnx_slice(node, results[ROWS], 0, 0,
                               onnx_count_dim(node, results[COUNT], results[ROWS]->desc.dims[0])));
}
