#include "backend_dnnl/lower/ports.h"

#include <string.h>

#include "backend_dnnl/lower/conversion.h"
#include "backend_dnnl/lower/layouts.h"
#include "backend_dnnl/lower/steps.h"
#include "base/dtype.h"
#include "base/tensor_desc.h"
#include "base/util.h"
#include "graph/edit.h"

static struct memory_desc memory_of(const rvg_tensor_desc *desc)
{
    struct memory_desc memory = {desc->dtype, desc->rank};

    memcpy(memory.dims, desc->dims, sizeof memory.dims);
    desc_strides(desc, memory.strides);
    memory_normalise(&memory);
    return memory;
}

static rvg_status new_view(struct lowering *l, enum space space, size_t index,
                           const rvg_tensor_desc *desc, struct view *view)
{
    RVG_TRY(NEW(&l->arena, view->buffer, 1));
    *view->buffer = (struct buffer){space, index, .bytes = rvg_desc_bytes(desc)};
    view->memory = memory_of(desc);
    return RVG_OK;
}

static rvg_status new_port(struct lowering *l, const char *name, const struct tensor *tensor,
                           const rvg_tensor_desc *desc, rvg_port *port)
{
    const rvg_id *ids = l->request->port_ids;

    *port = (rvg_port){.tensor = ids ? ids[l->inputs.count + l->outputs.count] : tensor->id,
                       .desc = {desc->dtype, desc->rank}};
    port->desc.layout = desc->layout == RVG_LAYOUT_STRIDED ? RVG_LAYOUT_STRIDED : RVG_LAYOUT_DENSE;
    memcpy(port->desc.dims, desc->dims, desc->rank * sizeof *desc->dims);
    desc_strides(desc, port->desc.strides);
    return ALLOCATED(port->name = arena_printf(&l->executable->arena, "%s", name));
}

static rvg_status bind_input(struct lowering *l, const struct tensor *tensor)
{
    struct view *view = &placement_of(l, tensor)->view;
    rvg_port port;

    RVG_TRY(new_view(l, SPACE_INPUT, l->inputs.count, &tensor->desc, view));
    RVG_TRY(new_port(l, tensor->name, tensor, &tensor->desc, &port));
    RVG_TRY(PUSH(&l->executable->arena, l->executable->inputs, port));
    RVG_TRY(PUSH(&l->arena, l->inputs, view->buffer));
    return widen_to_bytes(l, view);
}

/* A product can read 4-bit weights as they are. */
static bool is_only_dequantized(const struct tensor *tensor)
{
    FOR_EACH_READER (reader, tensor)
        if (!is_dequantize(reader->op) || reader != reader->op->readings)
            return false;
    return true;
}

static rvg_status bind_constant(struct lowering *l, const struct tensor *tensor)
{
    struct view *view = &placement_of(l, tensor)->view;

    if ((uintptr_t)rvg_data_bytes(tensor->data) % max_of(dtype_bytes(tensor->desc.dtype), 1))
        return RVG_FAIL(RVG_INVALID, "the data of constant '%s' is not aligned to its elements",
                        tensor->name);
    RVG_TRY(new_view(l, SPACE_WEIGHTS, 0, &tensor->desc, view));
    view->buffer->constant = tensor->data;
    return is_only_dequantized(tensor) ? RVG_OK : widen_to_bytes(l, view);
}

static void choose_layout(const struct lowering *l, const struct tensor *tensor,
                          rvg_tensor_desc *desc)
{
    struct memory_desc natural = natural_layout(l, tensor);

    desc->layout = RVG_LAYOUT_STRIDED;
    for (int axis = 0; axis < desc->rank; axis++)
        desc->strides[axis] = max_of(natural.strides[axis], 1);
}

static rvg_status bind_output(struct lowering *l, const struct op *end)
{
    const struct tensor *tensor = end->inputs[0];
    struct view *view = &l->output_of_end[end->id];
    rvg_tensor_desc desc = tensor->desc;
    rvg_port port;

    if (!tensor->producer) /* a copy of an input or a constant does not inherit its strides */
        desc.layout = RVG_LAYOUT_DENSE;
    if (l->request->outputs)
        RVG_TRY(desc_narrow(&desc, &l->request->outputs[l->outputs.count]));
    if (desc.layout == RVG_LAYOUT_ANY)
        choose_layout(l, tensor, &desc);
    RVG_TRY(new_view(l, SPACE_OUTPUT, l->outputs.count, &desc, view));
    if (!is_one_to_one(&view->memory))
        return RVG_FAIL(RVG_INVALID, "its strides make elements overlap or interleave");
    if (!placement_of(l, tensor)->preferred_view.buffer && desc.dtype == storage_type(desc.dtype))
        placement_of(l, tensor)->preferred_view = *view;
    RVG_TRY(new_port(l, end->name, tensor, &desc, &port));
    RVG_TRY(PUSH(&l->executable->arena, l->executable->outputs, port));
    return PUSH(&l->arena, l->outputs, view->buffer);
}

rvg_status bind_ports(struct lowering *l)
{
    const rvg_graph *graph = l->request->graph;

    RVG_TRY(NEW(&l->arena, l->output_of_end, graph->ops.count));
    if (l->request->partition_count) /* the steps that widen inputs open the first partition */
        l->partition = l->request->first_partition;
    FOR_EACH (struct tensor *const, input, graph->inputs)
        RVG_TRY(bind_input(l, *input));
    FOR_EACH (struct tensor *const, tensor, graph->tensors)
        if ((*tensor)->data && (*tensor)->readers)
            RVG_TRY(bind_constant(l, *tensor));
    l->partition = RVG_NO_PARTITION;
    propagate_layouts(l);
    FOR_EACH (struct op *const, end, graph->ends)
        RVG_TRY_AT(bind_output(l, *end), "output '%s'", (*end)->name);
    FOR_EACH (struct op *const, end, graph->ends)
        if (!(*end)->inputs[0]->producer)
            RVG_TRY(emit_copy(l, PRIMITIVE_REORDER, &placement_of(l, (*end)->inputs[0])->view,
                              &l->output_of_end[(*end)->id]));
    return RVG_OK;
}
