/* If. */
#include "import/onnx/mappings.h"

void onnx_map_if(struct node *node)
{
    onnx_accept_open(node);
    struct ints condition = onnx_elements(node, onnx_input(node, 0));

    onnx_attribute(node, "then_branch");
    onnx_attribute(node, "else_branch");
    if (!onnx_require(node, condition.count == 1, "its condition must have one element"))
        return;
    const struct scheduled_graph *branch = &node->source->subgraphs[!condition.items[0]];

    if (!onnx_require(node, !branch->input_count && branch->output_count == node->output_count,
                      "its branches must take no inputs, and give its outputs") ||
        !onnx_check(node, onnx_import_nodes(node->import, branch)))
        return;
    for (size_t i = 0; i < node->output_count; i++)
        onnx_give(node, node->import->values[branch->outputs[i]->index]);
}
