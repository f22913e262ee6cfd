/* Scatters, which are ops of the same names. */
#include "import/onnx/mappings.h"

static void scatter(struct node *node, const rvg_attr *attrs, size_t attr_count)
{
    onnx_supports(
        node,
        !onnx_choice(node, "reduction", (const char *[]){"none", "add", "mul", "max", "min", NULL}),
        "a reduction");
    onnx_give(node,
              onnx_apply(node, (struct op_call){node->kind,
                                                OPERANDS(onnx_input(node, 0), onnx_input(node, 1),
                                                         onnx_input(node, 2)),
                                                attrs, attr_count}));
}

void onnx_map_scatter_elements(struct node *node)
{
    onnx_accept_open(node);

    scatter(node, (rvg_attr[]){RVG_INT("axis", onnx_int(node, "axis", 0))}, 1);
}

void onnx_map_scatter_nd(struct node *node)
{
    onnx_accept_open(node);

    scatter(node, NULL, 0);
}

void onnx_map_tensor_scatter(struct node *node)
{
    onnx_accept_open(node);

    static const char *const modes[] = {"linear", "circular", NULL};
    struct op_call call = {
        node->kind, OPERANDS(onnx_input(node, 0), onnx_input(node, 1), onnx_optional(node, 2)),
        RVG_ATTRS(RVG_INT("axis", onnx_int(node, "axis", -2)),
                  RVG_STRING("mode", modes[onnx_choice(node, "mode", modes)]))};

    onnx_give(node, onnx_apply(node, call));
}
