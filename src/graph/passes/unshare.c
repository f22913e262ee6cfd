/* A Dequantize that several ops read cannot be fused into any of them, so each gets a copy. */
#include "graph/edit.h"
#include "graph/passes/pass.h"

static rvg_status give_copy(rvg_graph *graph, const struct op *op, struct op *reader)
{
    rvg_tensor_desc result = op->outputs[0]->desc;
    rvg_id inputs[3];
    struct op *copy;

    for (size_t slot = 0; slot < op->input_count; slot++)
        inputs[slot] = op->inputs[slot]->id;
    result.layout = RVG_LAYOUT_DENSE;
    RVG_TRY(graph_insert_op(graph, reader,
                            &(rvg_op_desc){op_kind_name(op), op->name, inputs, op->input_count,
                                           op->attrs, op->attr_count, .output_descs = &result},
                            &copy));
    for (size_t slot = 0; slot < reader->input_count; slot++)
        if (reader->inputs[slot] == op->outputs[0])
            graph_set_input(reader, slot, copy->outputs[0]);
    return RVG_OK;
}

/* Unsupported readers and outputs keep the original. If there are none, the first reader does. */
static rvg_status unshare(const struct partitioning *state, const struct op *op)
{
    const struct tensor *result = op->outputs[0];
    const struct op *keeper = result->readers->op;

    FOR_EACH_READER (reader, result)
        keeper = backend_takes(state, reader->op) ? keeper : NULL;
    for (const struct reader *kept = NULL, *next; (next = kept ? kept->next : result->readers);)
        if (next->op == keeper || !backend_takes(state, next->op))
            kept = next;
        else
            RVG_TRY(give_copy(state->graph, op, next->op));
    return RVG_OK;
}

rvg_status unshare_dequantizes(struct partitioning *state)
{
    FOR_EACH_OP (op, state->graph)
        if (is_dequantize(op) && op->outputs[0]->reader_count > 1 && backend_takes(state, op))
            RVG_TRY(unshare(state, op));
    return RVG_OK;
}
