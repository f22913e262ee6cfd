/* Which values decide shapes, and which of the model's inputs must be given to build its graph. A
 * size that follows from data, such as a count of boxes, is left for the program to compute. */
#include <limits.h>

#include "import/onnx/mappings.h"

bool onnx_decides_shapes(const struct scheduled_node *node)
{
    for (size_t i = 0; i < node->proto->n_output; i++)
        if (node->outputs[i] && node->outputs[i]->decides_shapes)
            return true;
    return false;
}

static bool reads_only_shapes(const struct scheduled_node *node)
{
    return node->row->map == onnx_map_shape || node->row->map == onnx_map_size ||
           node->row->map == onnx_map_sequence_length ||
           node->row->map == onnx_map_optional_has_element;
}

/* More than a few numbers. A list of integers of unknown length may still be a shape. */
static bool holds_data(const rvg_tensor_desc *input)
{
    int64_t elements = rvg_desc_elements(input);

    if (elements == RVG_UNKNOWN)
        return input->rank > 1 || (input->rank == 1 && !onnx_is_integer(input->dtype));
    return elements > MAX_SIZES;
}

static bool reads_data(const struct scheduled_node *node)
{
    for (size_t i = 0; i < node->read_count && !reads_only_shapes(node); i++)
        if (node->inputs[i] && node->inputs[i]->is_data)
            return true;
    return false;
}

static void find_data(const struct onnx_model *model)
{
    for (size_t i = 0; i < model->graph.input_count; i++)
        model->graph.inputs[i]->is_data = holds_data(model->graph.inputs[i]->desc);
    for (size_t n = 0; n < model->node_count; n++) {
        const struct scheduled_node *node = model->nodes[n];
        bool is_data = reads_data(node);

        for (size_t i = 0; i < node->proto->n_output; i++)
            if (node->outputs[i])
                node->outputs[i]->is_data = is_data;
    }
}

static void mark_inputs(const struct scheduled_node *node)
{
    bool decides = onnx_decides_shapes(node), is_folded = false;

    for (size_t i = 0; i < node->proto->n_output; i++)
        is_folded |= node->outputs[i] && node->outputs[i]->is_folded && !node->outputs[i]->is_data;
    for (size_t i = 0; i < node->read_count; i++) {
        struct symbol *input = node->inputs[i];
        bool is_parameter = i < CHAR_BIT && node->row->parameters >> i & 1;

        if (!input)
            continue;
        input->is_folded |= is_folded || is_parameter;
        input->decides_shapes |= input->input ? input->is_folded : decides || is_parameter;
    }
}

void onnx_find_shape_inputs(struct onnx_model *model)
{
    find_data(model);
    for (size_t n = model->node_count; n-- > 0;) {
        const struct scheduled_node *node = model->nodes[n];

        if (node->row->map == onnx_map_group_query_attention)
            onnx_find_total_length(model, node);
        if (!reads_only_shapes(node))
            mark_inputs(node);
    }
}
