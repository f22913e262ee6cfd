#include "backend_dnnl/lower/layouts.h"

#include "backend_dnnl/lower/recipes.h"
#include "backend_dnnl/lower/steps.h"
#include "base/util.h"

static int last_axis(const struct tensor *tensor)
{
    return max_of(tensor->desc.rank - 1, 0);
}

/* The axis of a reshape's result along which the input's innermost axis begins to run. */
static int innermost_after_reshape(const struct lowering *l, const struct op *op)
{
    struct memory_desc from = row_major(op->inputs[0]), to = row_major(op->outputs[0]);
    int64_t spacing = from.strides[placement_of(l, op->inputs[0])->innermost];

    for (int axis = 0; axis < to.rank; axis++)
        if (to.strides[axis] && to.strides[axis] <= spacing)
            return axis;
    return last_axis(op->outputs[0]);
}

/* The result follows the first full-sized input that is not row-major. A convolution has probably
 * made that one, and the next convolution will want the same layout. */
static int innermost_of_inputs(const struct lowering *l, const struct op *op)
{
    const struct tensor *output = op->outputs[0];

    for (size_t i = 0; i < op->input_count; i++) {
        const struct tensor *input = op->inputs[i];
        int axis = placement_of(l, input)->innermost;
        bool fills = op_has_class(op, CLASS_ELEMENTWISE)
                         ? desc_most_elements(&input->desc) == desc_most_elements(&output->desc)
                         : i == 0 || op->kind == OP_Concat;

        if (fills && input->desc.rank == output->desc.rank && axis != last_axis(input) &&
            dim_bound(output->desc.dims[axis]) > 1)
            return axis;
    }
    return last_axis(output);
}

/* The convolution or pooling that reads a reshaped broadcast, or null. Such a reshape must copy, so
 * it may as well write that reader's layout. */
static const struct op *window_over_repeats(const struct op *reshape)
{
    if (sole_producer(reshape->inputs[0], OP_Broadcast))
        FOR_EACH_READER (reader, reshape->outputs[0])
            if (reader == reader->op->readings && recipe_of(reader->op) &&
                recipe_of(reader->op)->layout == CHANNELS_LAST)
                return reader->op;
    return NULL;
}

/* A gather keeps the order of its data, with the indices' axes in place of one. */
static int innermost_after_gather(const struct lowering *l, const struct op *op)
{
    const struct tensor *data = op->inputs[0], *result = op->outputs[0];
    int axis = placement_of(l, data)->innermost;

    axis += axis < op->facts.axis ? 0 : result->desc.rank - data->desc.rank;
    return axis >= 0 && dim_bound(result->desc.dims[axis]) > 1 ? axis : last_axis(result);
}

static int predict_innermost(const struct lowering *l, const struct op *op)
{
    switch (recipe_of(op)->layout) {
    case CHANNELS_LAST: return op->facts.axis;
    case ROW_MAJOR: return last_axis(op->outputs[0]);
    default: break;
    }
    if (recipe_of(op)->primitive == PRIMITIVE_GATHER)
        return innermost_after_gather(l, op);
    if (op->kind == OP_StaticReshape)
        return window_over_repeats(op) ? window_over_repeats(op)->facts.axis
                                       : innermost_after_reshape(l, op);
    for (int axis = 0; op->kind == OP_StaticTranspose && axis < op->outputs[0]->desc.rank; axis++)
        if (op->facts.order[axis] == placement_of(l, op->inputs[0])->innermost)
            return axis;
    return innermost_of_inputs(l, op);
}

void propagate_layouts(struct lowering *l)
{
    FOR_EACH (struct tensor *const, tensor, l->request->graph->tensors) {
        struct placement *placement = placement_of(l, *tensor);

        placement->innermost =
            placement->view.buffer ? innermost_axis(&placement->view.memory) : last_axis(*tensor);
    }
    FOR_EACH_OP (op, l->request->graph)
        if (op->kind != OP_End)
            placement_of(l, op->outputs[0])->innermost = predict_innermost(l, op);
}

/* If several readers ask for a buffer, the first wins; a request for a buffer outranks one for
 * strides only. A buffer of another type is of no use. */
static void prefer(struct lowering *l, const struct tensor *tensor, const struct view *preferred)
{
    struct placement *placement = placement_of(l, tensor);

    if (placement->preferred_view.buffer ||
        (preferred->buffer ? preferred->memory.dtype != stored_type(l, tensor)
                           : memory_is_present(&placement->preferred_view.memory)))
        return;
    placement->preferred_view = *preferred;
    placement->preferred_view.memory.dtype = stored_type(l, tensor);
}

/* If a later concatenation already wants the same parts side by side, as in a DenseNet, this one's
 * result is that stretch of the later one. */
static void find_within_later(struct lowering *l, const struct op *op, struct view *whole)
{
    struct view span = placement_of(l, op->inputs[0])->preferred_view;
    int64_t start = 0;

    if (!span.buffer || span.memory.strides[op->facts.axis] == 0)
        return;
    memory_set_dim(&span.memory, op->facts.axis, op->outputs[0]->desc.dims[op->facts.axis]);
    for (size_t i = 0; i < op->input_count; i++) {
        struct view slice = concat_slice(op, &span, &start, op->inputs[i]);

        if (!view_equal(&slice, &placement_of(l, op->inputs[i])->preferred_view))
            return;
    }
    *whole = span;
}

/* Each part prefers its slice of the result, so that the concatenation itself copies nothing. */
static rvg_status prefer_slices(struct lowering *l, const struct op *op)
{
    struct view *whole = &placement_of(l, op->outputs[0])->preferred_view;
    struct memory_desc natural = natural_layout(l, op->outputs[0]);
    int64_t start = 0;

    if (!whole->buffer)
        find_within_later(l, op, whole);
    if (!whole->buffer)
        RVG_TRY(new_scratch(l, &natural, whole));
    for (size_t i = 0; i < op->input_count; i++) {
        struct view slice = concat_slice(op, whole, &start, op->inputs[i]);

        prefer(l, op->inputs[i], &slice);
    }
    return RVG_OK;
}

static void prefer_through_view(struct lowering *l, const struct op *op)
{
    struct view preferred = placement_of(l, op->outputs[0])->preferred_view;

    if (memory_is_present(&preferred.memory) &&
        map_backward(op, &preferred.memory, &preferred.memory))
        prefer(l, op->inputs[0], &preferred);
    else if (op->kind == OP_StaticReshape) /* a row-major input needs no copy */
        prefer(l, op->inputs[0], &(struct view){.memory = row_major(op->inputs[0])});
}

rvg_status propagate_preferred_views(struct lowering *l)
{
    const struct op *first = l->request->graph->first;

    for (const struct op *op = first ? first->prev : NULL; op; op = op == first ? NULL : op->prev)
        if (op->kind == OP_Concat)
            RVG_TRY(prefer_slices(l, op));
        else if (op_has_class(op, CLASS_VIEW))
            prefer_through_view(l, op);
    return RVG_OK;
}
