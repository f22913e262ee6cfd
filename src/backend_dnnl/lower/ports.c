#include "backend_dnnl/lower/ports.h"

#include <string.h>

#include "backend_dnnl/lower/conversion.h"
#include "backend_dnnl/lower/layouts.h"
#include "backend_dnnl/lower/states.h"
#include "backend_dnnl/lower/steps.h"
#include "base/dtype.h"
#include "base/tensor_desc.h"
#include "base/util.h"
#include "graph/edit.h"

static struct memory_desc memory_of(const rvg_tensor_desc *desc)
{
    struct memory_desc memory = {desc->dtype, desc->rank};

    for (int axis = 0; axis < desc->rank; axis++)
        memory_set_dim(&memory, axis, desc->dims[axis]);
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

static rvg_status add_port(struct lowering *l, enum space side, const char *name,
                           const struct tensor *tensor, const rvg_tensor_desc *desc)
{
    struct executable *executable = l->executable;
    size_t position = executable->inputs.count + executable->outputs.count;
    rvg_port port = {.tensor = l->request->port_ids ? l->request->port_ids[position] : tensor->id,
                     .desc = {desc->dtype, desc->rank}};

    port.desc.layout = desc->layout == RVG_LAYOUT_STRIDED ? RVG_LAYOUT_STRIDED : RVG_LAYOUT_DENSE;
    memcpy(port.desc.dims, desc->dims, desc->rank * sizeof *desc->dims);
    desc_strides(desc, port.desc.strides);
    if (l->request->general)
        port.desc = port_at(l->request->general, position)->desc;
    RVG_TRY(ALLOCATED(port.name = arena_printf(&executable->arena, "%s", name)));
    return side == SPACE_INPUT ? PUSH(&executable->arena, executable->inputs, port)
                               : PUSH(&executable->arena, executable->outputs, port);
}

static rvg_status bind_input(struct lowering *l, const struct tensor *tensor,
                             const rvg_tensor_desc *desc)
{
    struct view *view = &placement_of(l, tensor)->view;

    if (desc_is_computed(dims_of(l), desc))
        return RVG_FAIL(RVG_UNSUPPORTED,
                        "its shape is computed, so its partition cannot be compiled alone");
    RVG_TRY(new_view(l, SPACE_INPUT, l->inputs.count, desc, view));
    RVG_TRY(add_port(l, SPACE_INPUT, tensor->name, tensor, desc));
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

static rvg_status describe_output(const struct lowering *l, size_t index, rvg_tensor_desc *desc)
{
    const struct tensor *tensor = l->request->graph->ends.items[index]->inputs[0];

    *desc = tensor->desc;
    if (!tensor->producer) /* a copy of an input or a constant does not inherit its strides */
        desc->layout = RVG_LAYOUT_DENSE;
    if (l->request->outputs)
        RVG_TRY(desc_narrow(desc, &l->request->outputs[index]));
    if (desc_is_open(desc) && desc->layout == RVG_LAYOUT_ANY)
        desc->layout = RVG_LAYOUT_DENSE;
    return RVG_OK;
}

static rvg_status describe_ports(struct lowering *l, rvg_tensor_desc *inputs,
                                 rvg_tensor_desc *outputs)
{
    const rvg_graph *graph = l->request->graph;

    for (size_t i = 0; i < graph->inputs.count; i++)
        inputs[i] = graph->inputs.items[i]->desc;
    for (size_t i = 0; i < graph->ends.count; i++)
        RVG_TRY_AT(describe_output(l, i, &outputs[i]), "output '%s'", graph->ends.items[i]->name);
    FOR_EACH (const struct state, state, graph->states)
        RVG_TRY_AT(lay_out_state(&graph->dims, &inputs[state->input], &outputs[state->output]),
                   "the state of output '%s' and input '%s'",
                   graph->ends.items[state->output]->name, graph->inputs.items[state->input]->name);
    return RVG_OK;
}

static rvg_status bind_output(struct lowering *l, const struct op *end, rvg_tensor_desc *desc)
{
    const struct tensor *tensor = end->inputs[0];
    struct view *view = &l->output_of_end[end->id];

    if (desc->layout == RVG_LAYOUT_ANY)
        choose_layout(l, tensor, desc);
    RVG_TRY(new_view(l, SPACE_OUTPUT, l->outputs.count, desc, view));
    if (!is_one_to_one(&view->memory))
        return RVG_FAIL(RVG_INVALID, "its strides make elements overlap or interleave");
    RVG_TRY(add_port(l, SPACE_OUTPUT, end->name, tensor, desc));
    return PUSH(&l->arena, l->outputs, view->buffer);
}

/* Asks that the tensor be written straight to the output, or copies one that no op makes. */
static rvg_status connect_output(struct lowering *l, const struct op *end)
{
    struct placement *placement = placement_of(l, end->inputs[0]);
    const struct view *view = &l->output_of_end[end->id];

    if (view->buffer->is_state)
        return RVG_OK;
    if (!placement->preferred_view.buffer && view->memory.dtype == storage_type(view->memory.dtype))
        placement->preferred_view = *view;
    return end->inputs[0]->producer ? RVG_OK
                                    : emit_copy(l, PRIMITIVE_REORDER, &placement->view, view);
}

rvg_status bind_ports(struct lowering *l)
{
    const rvg_graph *graph = l->request->graph;
    rvg_tensor_desc *inputs, *outputs;

    RVG_TRY(NEW(&l->arena, l->output_of_end, graph->ops.count));
    RVG_TRY(NEW(&l->arena, inputs, graph->inputs.count));
    RVG_TRY(NEW(&l->arena, outputs, graph->ends.count));
    RVG_TRY(describe_ports(l, inputs, outputs));
    if (l->request->partition_count) /* the steps that widen inputs open the first partition */
        l->partition = l->request->first_partition;
    for (size_t i = 0; i < graph->inputs.count; i++)
        RVG_TRY_AT(bind_input(l, graph->inputs.items[i], &inputs[i]), "input '%s'",
                   graph->inputs.items[i]->name);
    FOR_EACH (struct tensor *const, tensor, graph->tensors)
        if ((*tensor)->data && (*tensor)->readers)
            RVG_TRY(bind_constant(l, *tensor));
    l->partition = RVG_NO_PARTITION;
    propagate_layouts(l);
    for (size_t i = 0; i < graph->ends.count; i++)
        RVG_TRY_AT(bind_output(l, graph->ends.items[i], &outputs[i]), "output '%s'",
                   graph->ends.items[i]->name);
    RVG_TRY(bind_states(l));
    FOR_EACH (struct op *const, end, graph->ends)
        RVG_TRY(connect_output(l, *end));
    return RVG_OK;
}
