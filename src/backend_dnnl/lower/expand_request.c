/* Composite ops are partitioned as they are, and expanded here, where their shapes are known. */
#include "backend_dnnl/lower/lower.h"
#include "graph/copy.h"
#include "graph/expand/expand.h"

static bool has_composite_op(const rvg_graph *graph)
{
    FOR_EACH_OP (op, graph)
        if (op_is_composite(op))
            return true;
    return false;
}

static rvg_status expand_partition(struct arena *arena, rvg_graph *graph, rvg_ids *partition)
{
    VEC(rvg_id) ids = {0};

    FOR_EACH (const rvg_id, id, *partition) {
        struct op *op = graph->ops.items[*id];
        size_t first = graph->ops.count;

        RVG_TRY(op_is_composite(op) ? graph_expand_op(graph, op) : PUSH(arena, ids, *id));
        for (rvg_id added = first; added < graph->ops.count; added++)
            if (!graph->ops.items[added]->removed)
                RVG_TRY(PUSH(arena, ids, added));
    }
    *partition = (rvg_ids){ids.items, ids.count};
    return RVG_OK;
}

rvg_status expand_request(struct arena *arena, struct lowering_request *request, rvg_graph **copy)
{
    rvg_ids *partitions;

    if (!has_composite_op(request->graph))
        return RVG_OK;
    RVG_TRY(graph_clone(&arena->allocator, request->graph, copy));
    request->graph = *copy;
    request->is_fleeting = false; /* the copy's constants go before the steps run */
    if (!request->partitions) {
        FOR_EACH_OP (op, *copy)
            if (op_is_composite(op))
                RVG_TRY(graph_expand_op(*copy, op));
        return RVG_OK;
    }
    RVG_TRY(ALLOCATED(partitions = arena_copy(arena, request->partitions, request->partition_count,
                                              sizeof *partitions)));
    request->partitions = partitions;
    for (size_t i = 0; i < request->partition_count; i++)
        RVG_TRY(expand_partition(arena, *copy, &partitions[i]));
    return RVG_OK;
}
