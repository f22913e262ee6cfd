#include "backend_dnnl/quantize/quantized.h"

#include "backend_dnnl/lower/conversion.h"
#include "backend_dnnl/lower/post_op_fusion.h"
#include "backend_dnnl/lower/recipes.h"
#include "backend_dnnl/lower/steps.h"
#include "backend_dnnl/sparse/constant.h"
#include "base/dtype.h"
#include "base/util.h"

/* One elementwise step that dequantises, quantises, or does both. */
struct rescaling {
    struct view source, destination;
    struct scaling in, out; /* each is skipped if it has no scale */
    const struct op *quantize;
};

static rvg_status emit_ungrouped(struct lowering *l, const struct rescaling *r)
{
    struct step_builder *builder = l->builder;
    struct chain_writer writer = {builder};
    struct view views[MAX_ARGS];
    struct op *const *pending = builder->ops;

    builder->ops = NULL; /* this step takes none of them */
    begin_step(builder, PRIMITIVE_BINARY);
    builder->ops = pending;
    open_chain(builder, &builder->desc.attributes.post);
    struct value value = append_operand(&writer, &r->source);

    if (r->in.scale.buffer)
        value = append_scaling(&writer, NULL, value, &r->in);
    if (r->out.scale.buffer)
        value = append_scaling(&writer, r->quantize, value, &r->out);
    unsigned written = builder->desc.arg_count++;

    builder->args[written].view = r->destination;
    builder->chain->stores[builder->chain->store_count++] = (struct store){value, written};
    for (unsigned i = 0; i <= written; i++) {
        views[i] = builder->args[i].view;
        builder->desc.args[i] = (struct arg){views[i].memory, i == written ? ARG_WRITTEN : 0};
    }
    return emit_plain(l, &builder->desc, views);
}

struct groups {
    int64_t first, count, size;
};

/* Keeps `count` groups of `size` elements, from group `first` on. They become two axes: the groups
 * stay, and their elements go last. */
static void take_groups(rvg_dims *dims, struct view *view, int axis, int64_t group,
                        struct groups part)
{
    struct memory_desc *memory = &view->memory;
    int64_t stride = memory->strides[axis];

    if (!view->buffer)
        return;
    view->offset = dim_add(
        dims, view->offset,
        map_slice(memory, axis, part.first * max_of(group, 1), part.count, max_of(group, 1)));
    memory->dims[memory->rank] = part.size;
    memory->strides[memory->rank++] = group && part.size > 1 ? stride : 0;
}

static rvg_status emit_rescaling(struct lowering *l, const struct rescaling *r);

static rvg_status emit_groups(struct lowering *l, struct rescaling r, int axis, struct groups part)
{
    struct scaling *scaling = r.in.group[axis] ? &r.in : &r.out;

    if (part.count * part.size == 0)
        return RVG_OK;
    if (r.source.memory.rank == RVG_MAX_RANK)
        return RVG_FAIL(RVG_UNSUPPORTED, "its groups need more than %d axes", RVG_MAX_RANK);
    take_groups(dims_of(l), &r.source, axis, scaling->group[axis], part);
    take_groups(dims_of(l), &r.destination, axis, scaling->group[axis], part);
    take_groups(dims_of(l), &scaling->scale, axis, 0, part);
    take_groups(dims_of(l), &scaling->zero, axis, 0, part);
    scaling->group[axis] = 0;
    return emit_rescaling(l, &r);
}

/* With groups, it dequantises or quantises, never both. A last, short group is a step of its own.
 */
static rvg_status emit_rescaling(struct lowering *l, const struct rescaling *r)
{
    for (int axis = 0; axis < r->source.memory.rank; axis++) {
        int64_t group = r->in.group[axis] + r->out.group[axis], size = r->source.memory.dims[axis];

        if (group) {
            RVG_TRY(emit_groups(l, *r, axis, (struct groups){0, size / group, group}));
            return emit_groups(l, *r, axis, (struct groups){size / group, 1, size % group});
        }
    }
    return emit_ungrouped(l, r);
}

static bool is_constant(const struct view *view)
{
    return !view->buffer || view_is_constant(view);
}

static rvg_status find_destination(struct lowering *l, const struct tensor *tensor, bool constant,
                                   struct view *view)
{
    struct memory_desc layout = natural_layout(l, tensor);

    *view = placement_of(l, tensor)->preferred_view;
    if (view->buffer)
        return RVG_OK;
    return new_result(l, &layout, constant, view);
}

rvg_status materialise(struct lowering *l, const struct tensor *tensor)
{
    const struct quantized *quantized = placement_of(l, tensor)->quantized;

    if (placement_of(l, tensor)->view.buffer)
        return RVG_OK;
    if (!quantized) /* then it is a sparse constant */
        return densify(l, tensor);
    struct rescaling r = {quantized->integers, .in = quantized->scaling};

    RVG_TRY(widen_to_bytes(l, &r.source));
    RVG_TRY(find_destination(
        l, tensor, is_constant(&r.source) && is_constant(&r.in.scale) && is_constant(&r.in.zero),
        &r.destination));
    RVG_TRY(emit_rescaling(l, &r));
    return place_tensor(l, tensor, &r.destination);
}

rvg_status materialise_inputs(struct lowering *l, const struct op *op)
{
    for (size_t i = 0; i < op->input_count; i++)
        RVG_TRY(materialise(l, op->inputs[i]));
    return RVG_OK;
}

static bool is_output(const struct tensor *tensor)
{
    FOR_EACH_READER (reader, tensor)
        if (reader->op->kind == OP_End)
            return true;
    return false;
}

rvg_status place_quantized(struct lowering *l, const struct op *op, const struct quantized *result)
{
    struct placement *placement = placement_of(l, op->outputs[0]);
    size_t steps_before = l->executable->steps.count;

    RVG_TRY(ALLOCATED(placement->quantized = arena_copy(&l->arena, result, 1, sizeof *result)));
    if (is_output(op->outputs[0]))
        RVG_TRY(materialise(l, op->outputs[0]));
    if (l->executable->steps.count > steps_before)
        return RVG_OK;
    return emit_addressing(l,
                           op_has_class(op, CLASS_VIEW) ? recipe_of(op)->view_name : "dequantize");
}

rvg_status lower_dequantize(struct lowering *l, const struct op *op)
{
    struct quantized result;

    RVG_TRY(materialise_inputs(l, op));
    result.integers = placement_of(l, op->inputs[0])->view;
    scaling_of(l, op, &result.scaling);
    return place_quantized(l, op, &result);
}

rvg_status lower_grouped_quantize(struct lowering *l, const struct op *op)
{
    struct rescaling r = {.quantize = op};

    RVG_TRY(materialise_inputs(l, op));
    r.source = placement_of(l, op->inputs[0])->view;
    scaling_of(l, op, &r.out);
    RVG_TRY(find_destination(l, op->outputs[0], false, &r.destination));
    RVG_TRY(emit_rescaling(l, &r));
    return place_tensor(l, op->outputs[0], &r.destination);
}

static bool only_products_read(const struct tensor *tensor)
{
    FOR_EACH_READER (reader, tensor)
        if (reader->op->kind != OP_MatMul && reader->op->kind != OP_Convolution)
            return false;
    return true;
}

/* A cast to a narrower float is skipped if only products read it, since they use the integers. */
bool stays_quantized(const struct lowering *l, const struct op *op, struct quantized *result)
{
    const struct placement *input = placement_of(l, op->inputs[0]);
    struct scaling *scaling = &result->scaling;

    if (!input->quantized || l->is_alone)
        return false;
    *result = *input->quantized;
    if (op->kind == OP_TypeCast)
        return dtype_is_float(op->outputs[0]->desc.dtype) &&
               rvg_dtype_bits(op->outputs[0]->desc.dtype) >= 16 &&
               only_products_read(op->outputs[0]);
    if (op->kind == OP_StaticTranspose)
        for (int axis = 0; axis < result->integers.memory.rank; axis++)
            scaling->group[axis] = input->quantized->scaling.group[op->facts.order[axis]];
    else if (!op_has_class(op, CLASS_VIEW) || !dequantizes_in_passing(input))
        return false;
    return map_view(op, &result->integers) && map_view(op, &scaling->scale) &&
           (!scaling->zero.buffer || map_view(op, &scaling->zero));
}

rvg_status emit_values(struct lowering *l, const struct tensor *tensor, const struct op *quantize,
                       const struct view *destination)
{
    const struct placement *placement = placement_of(l, tensor);
    const struct memory_desc *shape = &destination->memory;
    struct rescaling r = {.destination = *destination, .quantize = quantize};

    if (is_empty(tensor))
        return RVG_OK;
    if (!dequantizes_in_passing(placement))
        RVG_TRY(materialise(l, tensor));
    r.source = placement->view.buffer ? placement->view : placement->quantized->integers;
    if (!placement->view.buffer)
        r.in = placement->quantized->scaling;
    if (quantize) {
        scaling_of(l, quantize, &r.out);
        r.out.scale.memory = map_broadcast(&r.out.scale.memory, shape->rank, shape->dims);
        r.out.zero.memory = map_broadcast(&r.out.zero.memory, shape->rank, shape->dims);
    } else if (placement->view.buffer) {
        return emit_copy(l, PRIMITIVE_CONCAT, &r.source, destination);
    }
    return emit_rescaling(l, &r);
}
