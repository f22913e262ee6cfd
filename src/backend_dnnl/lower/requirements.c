#include "backend_dnnl/lower/requirements.h"

static rvg_status require(struct lowering *l, const struct op *op, int64_t smaller, int64_t larger)
{
    struct executable *executable = l->executable;
    struct requirement requirement = {smaller, larger};

    if (rvg_dims_query(op->dims, dim_subtract(op->dims, larger, smaller)).low >= 0)
        return RVG_OK;
    FOR_EACH (const struct requirement, listed, executable->requirements)
        if (listed->smaller == smaller && listed->larger == larger)
            return RVG_OK;
    RVG_TRY(ALLOCATED(requirement.op = arena_printf(&executable->arena, "%s", op_label(op).text)));
    return PUSH(&executable->arena, executable->requirements, requirement);
}

static rvg_status require_unless_empty(struct lowering *l, const struct op *op, int64_t size,
                                       int64_t smaller, int64_t larger)
{
    if (rvg_dims_query(op->dims, size).low > 0)
        return require(l, op, smaller, larger);
    return require(l, op, dim_min(op->dims, size, dim_subtract(op->dims, smaller, larger)), 0);
}

/* An empty slice may start anywhere. */
static rvg_status require_slice_to_fit(struct lowering *l, const struct op *op, int axis)
{
    int64_t start = op_list_item(op, "starts", axis, 0), step = op_list_item(op, "steps", axis, 1);
    int64_t size = op->outputs[0]->desc.dims[axis];

    if (!size)
        return RVG_OK;
    int64_t reach = dim_multiply(op->dims, dim_add(op->dims, size, -1), step);
    int64_t last = dim_add(op->dims, start, reach);

    RVG_TRY(require_unless_empty(l, op, size, 0, step > 0 ? start : last));
    return require_unless_empty(l, op, size, dim_add(op->dims, step > 0 ? last : start, 1),
                                op->inputs[0]->desc.dims[axis]);
}

static rvg_status require_of(struct lowering *l, const struct op *op)
{
    for (size_t i = 0; i < op->output_count; i++)
        for (int axis = 0; axis < op->outputs[i]->desc.rank; axis++)
            RVG_TRY(require(l, op, 0, op->outputs[i]->desc.dims[axis]));
    for (int axis = 0; op->kind == OP_Slice && axis < op->outputs[0]->desc.rank; axis++)
        RVG_TRY(require_slice_to_fit(l, op, axis));
    return RVG_OK;
}

rvg_status list_requirements(struct lowering *l)
{
    FOR_EACH_OP (op, l->request->graph)
        if (op_is_open(op))
            RVG_TRY(require_of(l, op));
    return RVG_OK;
}
