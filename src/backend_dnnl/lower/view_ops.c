#include "backend_dnnl/lower/view_ops.h"

#include "backend_dnnl/lower/recipes.h"
#include "backend_dnnl/lower/steps.h"
#include "backend_dnnl/memory/weights.h"
#include "backend_dnnl/quantize/quantized.h"
#include "base/dtype.h"

/* Whether a reshape merges two neighbouring axes that were just swapped, as in ShuffleNet. */
static bool is_shuffle(const struct op *reshape)
{
    const struct op *transpose = reshape->inputs[0]->producer;
    const rvg_tensor_desc *from = &reshape->inputs[0]->desc, *to = &reshape->outputs[0]->desc;
    int moved = 0, first = 0;

    if (!transpose || transpose->kind != OP_StaticTranspose || to->rank != from->rank - 1)
        return false;
    for (int axis = from->rank - 1; axis >= 0; axis--)
        if (transpose->facts.order[axis] != axis) {
            moved++;
            first = axis;
        }
    return moved == 2 && transpose->facts.order[first] == first + 1 &&
           dim_bound(to->dims[first]) ==
               dim_bound(from->dims[first]) * dim_bound(from->dims[first + 1]);
}

/* Copies the input to where the result is wanted, or else to scratch. */
static rvg_status copy_reshaped(struct lowering *l, const struct op *op)
{
    const struct view *source = &placement_of(l, op->inputs[0])->view;
    struct view result = placement_of(l, op->outputs[0])->preferred_view, destination = result;

    if (!result.buffer || !map_backward(op, &result.memory, &destination.memory)) {
        struct memory_desc layout = natural_layout(l, op->outputs[0]);

        if (!map_backward(op, &layout, &destination.memory)) {
            layout = row_major(op->outputs[0]);
            destination.memory = row_major(op->inputs[0]);
            layout.dtype = destination.memory.dtype = stored_type(l, op->outputs[0]);
        }
        RVG_TRY(new_result(l, &layout, view_is_constant(source), &result));
        destination = (struct view){result.buffer, 0, destination.memory};
    }
    RVG_TRY(
        emit_copy(l, is_shuffle(op) ? PRIMITIVE_SHUFFLE : PRIMITIVE_REORDER, source, &destination));
    return place_tensor(l, op->outputs[0], &result);
}

bool is_widening_cast(const struct op *op)
{
    return op->kind == OP_TypeCast && dtype_is_narrow_float(op->inputs[0]->desc.dtype) &&
           op->outputs[0]->desc.dtype == RVG_F32;
}

rvg_status lower_view(struct lowering *l, const struct op *op)
{
    RVG_TRY(materialise_inputs(l, op));
    struct view view = placement_of(l, op->inputs[0])->view;

    if (op->kind != OP_TypeCast && !map_view(op, &view))
        return copy_reshaped(l, op);
    RVG_TRY(emit_addressing(l, op->kind == OP_TypeCast ? "typecast" : recipe_of(op)->view_name));
    return place_tensor(l, op->outputs[0], &view);
}

rvg_status lower_extent(struct lowering *l, const struct op *op)
{
    struct memory_desc scalar = row_major(op->outputs[0]);
    int64_t dim = op_int(op, "dim");
    struct view view = {&l->extents, dim_index(dim), scalar};

    if (!dim_is_open(dim)) {
        RVG_TRY(new_constant(l, &scalar, &view));
        *(int64_t *)view_address(&view) = dim;
    }
    RVG_TRY(emit_addressing(l, recipe_of(op)->view_name));
    return place_tensor(l, op->outputs[0], &view);
}

static bool quantizes_whole(const struct lowering *l, const struct op *op,
                            const struct tensor *whole)
{
    struct scaling scaling;

    return is_quantize(op) && op->inputs[0] == whole && whole->reader_count == 1 &&
           op_string_is(op, "qtype", "per_tensor") && scaling_of(l, op, &scaling);
}

/* The widest part goes first. Narrow ones, such as the borders of a padded image, then find their
 * lines in the cache. */
static rvg_status copy_parts(struct lowering *l, const struct op *op, const struct op *quantize,
                             const struct view *whole)
{
    size_t widest = 0;

    for (size_t i = 1; i < op->input_count; i++)
        if (dim_bound(op->inputs[i]->desc.dims[op->facts.axis]) >
            dim_bound(op->inputs[widest]->desc.dims[op->facts.axis]))
            widest = i;
    for (int round = 0; round < 2; round++) {
        int64_t start = 0;

        for (size_t i = 0; i < op->input_count; i++) {
            struct view slice = concat_slice(op, whole, &start, op->inputs[i]);

            if ((i == widest) == (round == 0))
                RVG_TRY(emit_values(l, op->inputs[i], quantize, &slice));
        }
    }
    return RVG_OK;
}

rvg_status lower_concat(struct lowering *l, struct op *const *ops, size_t count, size_t *taken)
{
    const struct op *op = ops[0];
    const struct op *quantize =
        count > 1 && quantizes_whole(l, ops[1], op->outputs[0]) ? ops[1] : NULL;
    const struct tensor *result = (quantize ? quantize : op)->outputs[0];
    struct view *whole = &placement_of(l, result)->preferred_view;
    struct memory_desc natural = natural_layout(l, result);
    size_t steps_before = l->executable->steps.count;

    *taken = quantize ? 2 : 1;
    if (!whole->buffer)
        RVG_TRY(new_scratch(l, &natural, whole));
    RVG_TRY(copy_parts(l, op, quantize, whole));
    if (l->executable->steps.count == steps_before)
        RVG_TRY(emit_addressing(l, recipe_of(op)->view_name));
    return place_tensor(l, result, whole);
}
