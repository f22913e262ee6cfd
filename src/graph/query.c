/* The public questions about a graph. */
#include "graph/edit.h"

static const struct tensor *tensor_at(const rvg_graph *graph, rvg_id id)
{
    return id < rvg_graph_tensor_count(graph) ? graph->tensors.items[id] : NULL;
}

static const struct op *op_at(const rvg_graph *graph, rvg_id id)
{
    return id < rvg_graph_op_count(graph) ? graph->ops.items[id] : NULL;
}

size_t rvg_graph_input_count(const rvg_graph *graph)
{
    return graph ? graph->inputs.count : 0;
}

rvg_id rvg_graph_input(const rvg_graph *graph, size_t index)
{
    return index < rvg_graph_input_count(graph) ? graph->inputs.items[index]->id : RVG_NO_ID;
}

size_t rvg_graph_output_count(const rvg_graph *graph)
{
    size_t unread = 0;

    if (!graph || graph->ends.count)
        return graph ? graph->ends.count : 0;
    FOR_EACH (struct tensor *const, tensor, graph->tensors)
        unread += is_unread_result(*tensor);
    return unread;
}

rvg_id rvg_graph_output(const rvg_graph *graph, size_t index)
{
    if (!graph)
        return RVG_NO_ID;
    if (graph->ends.count)
        return index < graph->ends.count ? graph->ends.items[index]->inputs[0]->id : RVG_NO_ID;
    FOR_EACH (struct tensor *const, tensor, graph->tensors)
        if (is_unread_result(*tensor) && index-- == 0)
            return (*tensor)->id;
    return RVG_NO_ID;
}

const char *rvg_graph_output_name(const rvg_graph *graph, size_t index)
{
    return graph && index < graph->ends.count
               ? graph->ends.items[index]->name
               : rvg_graph_tensor_name(graph, rvg_graph_output(graph, index));
}

rvg_id rvg_graph_output_state(const rvg_graph *graph, size_t index)
{
    for (size_t i = 0; graph && i < graph->states.count; i++)
        if (graph->states.items[i].output == index)
            return rvg_graph_input(graph, graph->states.items[i].input);
    return RVG_NO_ID;
}

size_t rvg_graph_tensor_count(const rvg_graph *graph)
{
    return graph ? graph->tensors.count : 0;
}

const rvg_tensor_desc *rvg_graph_tensor_desc(const rvg_graph *graph, rvg_id tensor)
{
    const struct tensor *found = tensor_at(graph, tensor);

    return found ? &found->desc : NULL;
}

const char *rvg_graph_tensor_name(const rvg_graph *graph, rvg_id tensor)
{
    const struct tensor *found = tensor_at(graph, tensor);

    return found ? found->name : NULL;
}

rvg_data *rvg_graph_tensor_data(const rvg_graph *graph, rvg_id tensor)
{
    const struct tensor *found = tensor_at(graph, tensor);

    return found ? found->data : NULL;
}

rvg_id rvg_graph_tensor_producer(const rvg_graph *graph, rvg_id tensor)
{
    const struct tensor *found = tensor_at(graph, tensor);

    return found && found->producer ? found->producer->id : RVG_NO_ID;
}

size_t rvg_graph_op_count(const rvg_graph *graph)
{
    return graph ? graph->ops.count : 0;
}

rvg_id rvg_graph_first_op(const rvg_graph *graph)
{
    return graph && graph->first ? graph->first->id : RVG_NO_ID;
}

rvg_id rvg_graph_next_op(const rvg_graph *graph, rvg_id op)
{
    const struct op *found = op_at(graph, op);

    return found && !found->removed && found->next ? found->next->id : RVG_NO_ID;
}

const char *rvg_graph_op_kind(const rvg_graph *graph, rvg_id op)
{
    const struct op *found = op_at(graph, op);

    return found ? op_kind_name(found) : NULL;
}

const char *rvg_graph_op_name(const rvg_graph *graph, rvg_id op)
{
    const struct op *found = op_at(graph, op);

    return found ? found->name : NULL;
}

size_t rvg_graph_op_input_count(const rvg_graph *graph, rvg_id op)
{
    const struct op *found = op_at(graph, op);

    return found ? found->input_count : 0;
}

rvg_id rvg_graph_op_input(const rvg_graph *graph, rvg_id op, size_t index)
{
    const struct op *found = op_at(graph, op);

    return found && index < found->input_count ? found->inputs[index]->id : RVG_NO_ID;
}

size_t rvg_graph_op_output_count(const rvg_graph *graph, rvg_id op)
{
    const struct op *found = op_at(graph, op);

    return found ? found->output_count : 0;
}

rvg_id rvg_graph_op_output(const rvg_graph *graph, rvg_id op, size_t index)
{
    const struct op *found = op_at(graph, op);

    return found && index < found->output_count ? found->outputs[index]->id : RVG_NO_ID;
}

size_t rvg_graph_op_attr_count(const rvg_graph *graph, rvg_id op)
{
    const struct op *found = op_at(graph, op);

    return found ? found->attr_count : 0;
}

const rvg_attr *rvg_graph_op_attrs(const rvg_graph *graph, rvg_id op)
{
    const struct op *found = op_at(graph, op);

    return found ? found->attrs : NULL;
}

const rvg_attr *rvg_graph_op_attr(const rvg_graph *graph, rvg_id op, const char *name)
{
    const struct op *found = op_at(graph, op);

    return found && name ? op_attr(found, name) : NULL;
}
