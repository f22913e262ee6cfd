#include "backend_dnnl/lower/one_row.h"

#include <string.h>

#include "base/tensor_desc.h"
#include "graph/copy.h"
#include "graph/dim_algebra.h"
#include "graph/edit.h"
#include "graph/fix_dims.h"

static bool has_fixed_weights(const struct op *op)
{
    return (op->kind == OP_MatMul || op->kind == OP_IntegerMatMul ||
            op_has_class(op, CLASS_RECURRENT)) &&
           rvg_desc_elements(&op->inputs[1]->desc) > 0;
}

/* A recurrent layer takes its time steps one by one anyway. */
static uint64_t row_names(const struct op *op)
{
    const rvg_tensor_desc *source = &op->inputs[0]->desc;
    uint64_t names = 0;

    for (int axis = op_has_class(op, CLASS_RECURRENT); axis < source->rank; axis++)
        names |= dim_names(op->dims, source->dims[axis]);
    return names;
}

uint64_t row_dims_of(const rvg_graph *graph)
{
    double weights[RVG_MAX_NAMED_DIMS] = {0}, all_weights = 0;
    uint64_t row_dims = 0;

    FOR_EACH_OP (op, graph) {
        if (!graph->dims.named.count || !has_fixed_weights(op))
            continue;
        uint64_t names = row_names(op);
        double elements = (double)rvg_desc_elements(&op->inputs[1]->desc);

        all_weights += names ? elements : 0;
        for (; names; names &= names - 1)
            weights[__builtin_ctzll(names)] += elements;
    }
    for (size_t i = 0; i < graph->dims.named.count; i++)
        if (2 * weights[i] > all_weights && rvg_dims_get(&graph->dims, i)->low <= 1)
            row_dims |= UINT64_C(1) << i;
    return row_dims;
}

static void take_strides(rvg_tensor_desc *desc, const rvg_port *port)
{
    desc->layout = RVG_LAYOUT_STRIDED;
    memcpy(desc->strides, port->desc.strides, sizeof desc->strides);
}

rvg_status narrow_request(struct arena *arena, const struct executable *general, uint64_t row_dims,
                          struct lowering_request *request, rvg_graph **copy)
{
    struct dim_values ones = {row_dims};
    rvg_tensor_desc *outputs;

    for (size_t i = 0; i < RVG_MAX_NAMED_DIMS; i++)
        ones.values[i] = 1;
    RVG_TRY(graph_clone(&arena->allocator, request->graph, copy));
    (*copy)->dims = (rvg_dims){&(*copy)->arena};
    RVG_TRY(dims_copy(&(*copy)->dims, &general->dims)); /* it begins with the graph's */
    RVG_TRY(graph_fix_dims(*copy, &ones));
    RVG_TRY(graph_infer_again(*copy));
    RVG_TRY(NEW(arena, outputs, general->outputs.count));
    for (size_t i = 0; i < general->inputs.count; i++)
        take_strides(&(*copy)->inputs.items[i]->desc, &general->inputs.items[i]);
    for (size_t i = 0; i < general->outputs.count; i++) {
        outputs[i] = (*copy)->ends.items[i]->inputs[0]->desc;
        take_strides(&outputs[i], &general->outputs.items[i]);
    }
    request->graph = *copy;
    request->outputs = outputs;
    request->general = general;
    return RVG_OK;
}
