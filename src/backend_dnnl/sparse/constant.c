#include "backend_dnnl/sparse/constant.h"

#include <string.h>

#include "backend_dnnl/lower/conversion.h"
#include "backend_dnnl/lower/recipes.h"
#include "backend_dnnl/lower/steps.h"
#include "backend_dnnl/memory/weights.h"
#include "base/rounding_mode.h"
#include "graph/sparse.h"

static rvg_status add_entries(struct arena *scratch, const struct op *op, float *matrix)
{
    int64_t count = sparse_entry_count(op), columns = op->outputs[0]->desc.dims[1];
    struct sparse_entry *entries;

    RVG_TRY(NEW(scratch, entries, count));
    RVG_TRY(sparse_read(op, entries));
    int callers_rounding = round_to_nearest();

    for (const struct sparse_entry *entry = entries; entry < entries + count; entry++)
        matrix[entry->row * columns + entry->column] += entry->value;
    restore_rounding(callers_rounding);
    return RVG_OK;
}

rvg_status densify(struct lowering *l, const struct tensor *tensor)
{
    struct memory_desc memory = row_major(tensor), wide = compact_like(&memory, RVG_F32);
    struct arena scratch = arena_make(&l->arena.allocator);
    struct view view;

    RVG_TRY(new_constant(l, &wide, &view));
    memset(view_address(&view), 0, view.buffer->bytes);
    rvg_status status = add_entries(&scratch, tensor->producer, (float *)view_address(&view));

    arena_free(&scratch);
    RVG_TRY(status);
    if (memory.dtype != RVG_F32)
        RVG_TRY(convert_view(l, &view, &memory));
    return place_tensor(l, tensor, &view);
}

rvg_status lower_sparse_constant(struct lowering *l, const struct op *op)
{
    RVG_TRY(emit_addressing(l, recipe_of(op)->view_name));
    FOR_EACH_READER (reader, op->outputs[0])
        if (reader->op->kind != OP_MatMul)
            return densify(l, op->outputs[0]);
    return RVG_OK;
}
