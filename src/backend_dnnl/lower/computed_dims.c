#include "backend_dnnl/lower/computed_dims.h"

#include "backend_dnnl/lower/steps.h"
#include "backend_dnnl/lower/view_ops.h"
#include "backend_dnnl/quantize/quantized.h"
#include "base/util.h"

static bool is_known(const struct lowering *l, int64_t dim)
{
    return dim_stage(dims_of(l), dim) <= l->stage;
}

static rvg_status check_dim(const struct lowering *l, int64_t dim)
{
    if (is_known(l, dim))
        return RVG_OK;
    return RVG_FAIL(RVG_UNSUPPORTED,
                    "no earlier op of this program computes '%s'; compile all partitions as one",
                    rvg_dims_format(dims_of(l), dim).text);
}

static rvg_status check_tensors(const struct lowering *l, struct tensor *const *tensors,
                                size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (int axis = 0; axis < tensors[i]->desc.rank; axis++)
            RVG_TRY(check_dim(l, tensors[i]->desc.dims[axis]));
    return RVG_OK;
}

static bool sets_its_dim(const struct op *op)
{
    return op->kind == OP_SetExtent &&
           open_dim_of(op->dims, op_int(op, "dim"))->formula.kind == FORMULA_COMPUTED;
}

rvg_status keep_to_known_dims(struct lowering *l, const struct op *op)
{
    if (!dims_of(l)->computed.count)
        return RVG_OK;
    RVG_TRY(check_tensors(l, op->inputs, op->input_count));
    RVG_TRY(check_tensors(l, op->outputs, op->output_count));
    for (size_t i = 0; i < op->attr_count && !sets_its_dim(op); i++)
        FOR_EACH (const int64_t, value, attr_integers(&op->attrs[i]))
            RVG_TRY(check_dim(l, *value));
    for (size_t i = 0; i < op->output_count; i++) {
        struct view *preferred = &placement_of(l, op->outputs[i])->preferred_view;

        if (!is_known(l, preferred->offset))
            *preferred = (struct view){0};
    }
    return RVG_OK;
}

/* The step is a copy. The execution knows it by its destination; see SPACE_EXTENTS. */
rvg_status lower_set_extent(struct lowering *l, const struct op *op)
{
    int64_t dim = op_int(op, "dim");
    struct view to = {.memory = row_major(op->inputs[0])};

    RVG_TRY(materialise_inputs(l, op));
    RVG_TRY(NEW(&l->arena, to.buffer, 1));
    *to.buffer = (struct buffer){SPACE_EXTENTS, dim_index(dim)};
    to.memory.dtype = RVG_S64;
    RVG_TRY(emit_copy(l, PRIMITIVE_REORDER, &placement_of(l, op->inputs[0])->view, &to));
    l->stage = max_of(l->stage, dim_stage(op->dims, dim));
    return op_is_read(op) ? lower_extent(l, op) : RVG_OK;
}
