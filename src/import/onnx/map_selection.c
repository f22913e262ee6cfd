/* Operators that pick elements by their rank. */
#include "import/onnx/mappings.h"

enum { VALUES, INDICES };

/* The results are sorted also where they need not be. */
void onnx_map_top_k(struct node *node)
{
    onnx_accept_open(node);

    struct value *x = onnx_input(node, 0), *results[2];
    int axis = onnx_axis(node, onnx_int(node, "axis", -1), x->desc.rank);
    struct ints k =
        node->opset < 10 ? INTS(onnx_int(node, "k", -1)) : onnx_sizes(node, onnx_input(node, 1));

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
