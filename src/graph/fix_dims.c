#include "graph/fix_dims.h"

#include "base/tensor_desc.h"

struct fixing {
    rvg_dims *dims;
    int64_t named[RVG_MAX_NAMED_DIMS];
    struct {
        bool is_known;
        int64_t dim;
    } *fixed; /* by index */
};

static rvg_status fix(struct fixing *f, int64_t *dim)
{
    size_t index = dim_index(*dim);

    if (!index)
        return RVG_OK;
    if (!f->fixed[index].is_known)
        RVG_TRY(rvg_dims_substitute(f->dims, f->dims, *dim, f->named, &f->fixed[index].dim));
    f->fixed[index].is_known = true;
    *dim = f->fixed[index].dim;
    return RVG_OK;
}

static rvg_status fix_tensor(struct fixing *f, struct tensor *tensor)
{
    if (tensor->producer && tensor->producer->kind != OP_Wildcard)
        tensor->desc = desc_without_open_dims(tensor->desc);
    for (int axis = 0; axis < tensor->desc.rank; axis++)
        RVG_TRY(fix(f, &tensor->desc.dims[axis]));
    return RVG_OK;
}

rvg_status graph_fix_dims(rvg_graph *graph, const struct dim_values *fixed)
{
    struct fixing f = {&graph->dims};

    for (size_t i = 0; i < graph->dims.named.count; i++) {
        if (fixed->known >> i & 1)
            RVG_TRY(dims_admit(rvg_dims_get(&graph->dims, i), fixed->values[i]));
        f.named[i] = fixed->known >> i & 1 ? fixed->values[i] : graph->dims.named.items[i];
    }
    RVG_TRY(NEW(&graph->arena, f.fixed, extent_count(&graph->dims)));
    FOR_EACH (struct tensor *, tensor, graph->tensors)
        RVG_TRY(fix_tensor(&f, *tensor));
    FOR_EACH_OP (op, graph)
        for (size_t i = 0; i < op->attr_count; i++)
            FOR_EACH (int64_t, value, attr_integers(&op->attrs[i]))
                RVG_TRY(fix(&f, value));
    return RVG_OK;
}

void graph_forget_unused_dims(rvg_graph *graph)
{
    FOR_EACH (struct tensor *, input, graph->inputs)
        if (desc_is_open(&(*input)->desc))
            return;
    FOR_EACH_OP (op, graph)
        if (op_is_open(op))
            return;
    graph->dims = (rvg_dims){&graph->arena};
}
