#include "backend_dnnl/lower/request.h"

#include "graph/copy.h"
#include "graph/expand/expand.h"

static bool has_op_to_expand(const rvg_graph *graph)
{
    FOR_EACH_OP (op, graph)
        if (op_is_composite(op) || op_may_go_ahead(op))
            return true;
    return false;
}

rvg_status expand_request(struct arena *arena, struct lowering_request *request, rvg_graph **copy)
{
    rvg_ids *partitions;

    if (!has_op_to_expand(request->graph) && !request->graph->dims.open.count)
        return RVG_OK;
    RVG_TRY(graph_clone(&arena->allocator, request->graph, copy));
    request->graph = *copy;
    request->is_temporary = false; /* the copy's constants go before the steps run */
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
        RVG_TRY(graph_expand_ops(arena, *copy, &partitions[i]));
    return RVG_OK;
}
