/* The pipeline from a graph to its partitions. lower/lower.c has the rest of the way. */
#include "backend_dnnl/backend.h"
#include "base/allocator.h"
#include "base/util.h"

static const struct pass passes[] = {
    {"remove_dead_ops", remove_dead_ops},
    {"fold_constants", fold_constants},
    {"fold_batch_norms", fold_batch_norms},
    {"apply_replace_rules", apply_replace_rules},
    {"address_rotations", address_rotations},
    {"fold_constants", fold_constants}, /* those that a rule brought together */
    {"fold_pads", fold_pads},
    {"restore_group_norms", restore_group_norms},
    {"group_queries", group_queries},
    {"unshare_dequantizes", unshare_dequantizes},
    {"apply_fuse_rules", apply_fuse_rules},
    {"form_partitions", form_partitions},
};

rvg_status rvg_graph_partition(rvg_context *context, const rvg_graph *graph,
                               rvg_partitions **partitions)
{
    struct rule_set *rules = NULL;
    rvg_partitions *made;

    if (!context || !graph || !partitions)
        return RVG_FAIL(RVG_INVALID, "rvg_graph_partition: a pointer is null");
    *partitions = NULL;
    if (!context->no_fusion)
        RVG_TRY(context_rules(context, &rules));
    RVG_TRY(ALLOCATED(made = rvg_allocate(&context->allocator, sizeof *made)));
    *made =
        (rvg_partitions){shared_retain(context), {rules, backend_hooks_of(context), &context->log}};
    rvg_status status =
        run_passes(&made->state, &context->allocator, graph, passes, COUNT_OF(passes));

    if (status == RVG_OK)
        *partitions = made;
    else
        rvg_partitions_destroy(made);
    return status;
}

void rvg_partitions_destroy(rvg_partitions *partitions)
{
    if (!partitions)
        return;
    rvg_context *context = partitions->context;

    partitioning_release(&partitions->state);
    rvg_deallocate(&context->allocator, partitions);
    rvg_context_release(context);
}

size_t rvg_partitions_count(const rvg_partitions *partitions)
{
    return partitions ? partitions->state.partitions.count : 0;
}

const rvg_partition_info *rvg_partitions_get(const rvg_partitions *partitions, size_t index)
{
    return index < rvg_partitions_count(partitions)
               ? &partitions->state.partitions.items[index].info
               : NULL;
}

size_t rvg_partitions_edge_count(const rvg_partitions *partitions)
{
    return partitions ? partitions->state.edges.count : 0;
}

const rvg_edge_info *rvg_partitions_edge(const rvg_partitions *partitions, size_t index)
{
    return index < rvg_partitions_edge_count(partitions) ? &partitions->state.edges.items[index]
                                                         : NULL;
}

const rvg_idle_rule *rvg_partitions_idle_rule(const rvg_partitions *partitions, size_t index)
{
    return partitions && index < partitions->state.idle_rules.count
               ? &partitions->state.idle_rules.items[index]
               : NULL;
}

const rvg_graph *rvg_partitions_graph(const rvg_partitions *partitions)
{
    return partitions ? partitions->state.graph : NULL;
}

rvg_context *rvg_partitions_context(const rvg_partitions *partitions)
{
    return partitions ? partitions->context : NULL;
}
