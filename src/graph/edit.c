#include "graph/edit.h"

#include "base/tensor_desc.h"
#include "graph/fix_dims.h"
#include "graph/infer/infer.h"
#include "graph/list.h"

static void start_reading(struct op *op, size_t slot)
{
    op->readings[slot].op = op;
    DL_APPEND(op->inputs[slot]->readers, &op->readings[slot]);
    op->inputs[slot]->reader_count++;
}

static void stop_reading(struct op *op, size_t slot)
{
    DL_DELETE(op->inputs[slot]->readers, &op->readings[slot]);
    op->inputs[slot]->reader_count--;
}

void graph_link_op(rvg_graph *graph, struct op *before, struct op *op)
{
    DL_PREPEND_ELEM(graph->first, before, op);
    graph->live_op_count++;
    for (size_t slot = 0; slot < op->input_count; slot++)
        start_reading(op, slot);
}

void graph_move_op(rvg_graph *graph, struct op *op, struct op *before)
{
    DL_DELETE(graph->first, op);
    DL_PREPEND_ELEM(graph->first, before, op);
}

void graph_set_input(struct op *op, size_t slot, struct tensor *tensor)
{
    stop_reading(op, slot);
    op->inputs[slot] = tensor;
    start_reading(op, slot);
}

static struct tensor **output_slot(const struct tensor *tensor)
{
    struct tensor **slot = tensor->producer->outputs;

    while (*slot != tensor)
        slot++;
    return slot;
}

void graph_swap_producers(struct tensor *a, struct tensor *b)
{
    struct tensor **slot_of_a = output_slot(a), **slot_of_b = output_slot(b);
    struct op *producer_of_a = a->producer;

    *slot_of_a = b;
    *slot_of_b = a;
    a->producer = b->producer;
    b->producer = producer_of_a;
}

void graph_remove_op(rvg_graph *graph, struct op *op, struct op *replacement)
{
    for (size_t slot = 0; slot < op->input_count; slot++)
        stop_reading(op, slot);
    for (size_t slot = 0; slot < op->output_count; slot++)
        op->outputs[slot]->producer = NULL;
    DL_DELETE(graph->first, op);
    graph->live_op_count--;
    op->removed = true;
    op->replaced_by = replacement;
}

void graph_fold_op(rvg_graph *graph, struct op *op, rvg_data *const *data)
{
    struct op *replacement = NULL;

    for (size_t slot = 0; slot < op->output_count; slot++) {
        struct tensor *output = op->outputs[slot];

        output->data = rvg_data_retain(data[slot]);
        output->desc.layout = RVG_LAYOUT_DENSE;
        FOR_EACH_READER (reader, output)
            if (!replacement && reader->op->kind != OP_End)
                replacement = reader->op;
    }
    graph_remove_op(graph, op, replacement);
}

rvg_status graph_settle_outputs(rvg_graph *graph)
{
    if (graph->ends.count)
        return RVG_OK;
    FOR_EACH (struct tensor *, tensor, graph->tensors)
        if (is_unread_result(*tensor))
            RVG_TRY(rvg_graph_add_output(graph, (*tensor)->name, (*tensor)->id));
    return RVG_OK;
}

rvg_status graph_bind_inputs(rvg_graph *graph, const rvg_tensor_desc *inputs)
{
    struct dim_values given = {0};

    for (size_t i = 0; i < graph->inputs.count; i++) {
        const struct tensor *input = graph->inputs.items[i];

        RVG_TRY_AT(desc_validate(&inputs[i]), "input %zu '%s'", i, input->name);
        RVG_TRY_AT(dims_check_desc(&graph->dims, &inputs[i]), "input %zu '%s'", i, input->name);
        dims_solve(&graph->dims, &input->desc, &inputs[i], &given);
    }
    if (given.known)
        RVG_TRY(graph_fix_dims(graph, &given));
    for (size_t i = 0; i < graph->inputs.count; i++) {
        struct tensor *input = graph->inputs.items[i];

        RVG_TRY_AT(desc_narrow(&input->desc, &inputs[i]), "input %zu '%s'", i, input->name);
    }
    RVG_TRY(graph_infer_again(graph));
    graph_forget_unused_dims(graph);
    return RVG_OK;
}

rvg_status graph_infer_again(rvg_graph *graph)
{
    FOR_EACH_OP (op, graph)
        RVG_TRY_AT(infer_op(op), "%s", op_label(op).text);
    return RVG_OK;
}

rvg_status desc_narrow(rvg_tensor_desc *desc, const rvg_tensor_desc *given)
{
    RVG_TRY(desc_validate(given));
    rvg_tensor_desc narrowed = *given;
    bool agree = true;

    if (given->dtype == RVG_DTYPE_UNKNOWN)
        narrowed.dtype = desc->dtype;
    else if (desc->dtype != RVG_DTYPE_UNKNOWN)
        agree = desc->dtype == given->dtype;
    if (given->rank == RVG_UNKNOWN) {
        narrowed.rank = desc->rank;
        for (int axis = 0; axis < desc->rank; axis++)
            narrowed.dims[axis] = RVG_UNKNOWN;
    }
    agree = agree && (desc->rank == RVG_UNKNOWN || desc->rank == narrowed.rank);
    for (int axis = 0; agree && axis < desc->rank; axis++)
        agree = unify_dims(&narrowed.dims[axis], desc->dims[axis]);
    if (!agree)
        return RVG_FAIL(RVG_INVALID, "it is %s, but was described as %s",
                        rvg_desc_format(desc).text, rvg_desc_format(given).text);
    RVG_TRY(desc_validate(&narrowed));
    *desc = narrowed;
    return RVG_OK;
}
