#include "backend_dnnl/lower/states.h"

#include <string.h>

#include "backend_dnnl/lower/recipes.h"
#include "backend_dnnl/lower/steps.h"
#include "base/util.h"

rvg_status lay_out_state(const rvg_dims *dims, rvg_tensor_desc *input, rvg_tensor_desc *output)
{
    rvg_tensor_desc both = output->layout == RVG_LAYOUT_STRIDED ? *output : *input;

    if (input->dtype != output->dtype || input->rank != output->rank)
        return RVG_FAIL(RVG_INVALID, "%s and %s differ in type or rank",
                        rvg_dims_format_desc(dims, output).text,
                        rvg_dims_format_desc(dims, input).text);
    if (!dtype_bytes(input->dtype))
        return RVG_FAIL(RVG_UNSUPPORTED, "a state cannot have 4-bit elements");
    for (int axis = 0; axis < both.rank; axis++)
        both.dims[axis] = max_of(dim_bound(input->dims[axis]), dim_bound(output->dims[axis]));
    RVG_TRY(desc_validate(&both));
    desc_strides(&both, both.strides);
    if (input->layout == RVG_LAYOUT_STRIDED && !desc_has_strides(input, both.strides))
        return RVG_FAIL(RVG_INVALID, "they were given different strides");
    input->layout = output->layout = RVG_LAYOUT_STRIDED;
    memcpy(input->strides, both.strides, sizeof both.strides);
    memcpy(output->strides, both.strides, sizeof both.strides);
    return RVG_OK;
}

/* Appending changes nothing old. A scatter does, and so must be the only reader. */
static bool can_update_in_place(const struct tensor *next, const struct tensor *old)
{
    const struct op *op = next->producer;
    const struct recipe *recipe = op ? recipe_of(op) : NULL;

    if (recipe && recipe->primitive == PRIMITIVE_SCATTER && op->inputs[0] == old)
        return old->reader_count == 1;
    while (op && op->kind == OP_Concat && op->inputs[0] != old)
        op = op->inputs[0]->producer;
    return op && op->kind == OP_Concat;
}

static const struct op *end_of(const struct lowering *l, const struct state *state)
{
    return l->request->graph->ends.items[state->output];
}

rvg_status bind_states(struct lowering *l)
{
    FOR_EACH (const struct state, state, l->request->graph->states) {
        const struct tensor *old = l->request->graph->inputs.items[state->input];
        const struct tensor *next = end_of(l, state)->inputs[0];
        const struct view *output = &l->output_of_end[end_of(l, state)->id];

        output->buffer->is_state = true;
        placement_of(l, old)->view.buffer = output->buffer;
        if (can_update_in_place(next, old))
            placement_of(l, next)->preferred_view = *output;
        RVG_TRY(PUSH(&l->executable->arena, l->executable->states,
                     (rvg_in_place_pair){state->input, state->output}));
    }
    return RVG_OK;
}

/* A value that lies in a state, as a slice of the old one does, is first put out of harm's way. */
static rvg_status find_value(struct lowering *l, const struct op *end, struct view *value)
{
    struct view now = placement_of(l, end->inputs[0])->view;
    struct memory_desc dense = row_major(end->inputs[0]);

    *value = now;
    if (!now.buffer->is_state || view_equal(&now, &l->output_of_end[end->id]))
        return RVG_OK;
    RVG_TRY(new_scratch(l, &dense, value));
    return emit_copy(l, PRIMITIVE_REORDER, &now, value);
}

rvg_status update_states(struct lowering *l)
{
    const rvg_graph *graph = l->request->graph;
    struct view *values;

    l->partition = RVG_NO_PARTITION;
    RVG_TRY(NEW(&l->arena, values, graph->states.count));
    for (size_t i = 0; i < graph->states.count; i++)
        RVG_TRY(find_value(l, end_of(l, &graph->states.items[i]), &values[i]));
    for (size_t i = 0; i < graph->states.count; i++)
        RVG_TRY(emit_copy(l, PRIMITIVE_REORDER, &values[i],
                          &l->output_of_end[end_of(l, &graph->states.items[i])->id]));
    return RVG_OK;
}
