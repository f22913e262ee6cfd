#include "backend_dnnl/partition.h"

#include "backend_dnnl/hooks.h"
#include "backend_dnnl/passes.h"
#include "backend_dnnl/rules.h"
#include "base/allocator.h"

enum { GROUPING_PASSES = 2 }; /* the last ones, which leave the graph as it is */

static rvg_status partition(rvg_context *context, const rvg_graph *graph,
                            const struct rule_set *rules, size_t first_pass,
                            rvg_partitions **partitions)
{
    rvg_partitions *made;

    RVG_TRY(ALLOCATED(made = rvg_allocate(&context->allocator, sizeof *made)));
    *made = (rvg_partitions){shared_retain(context),
                             {rules, backend_hooks_of(context), &context->log, context->no_fusion}};
    rvg_status status = run_passes(&made->state, &context->allocator, graph,
                                   backend_passes + first_pass, backend_pass_count - first_pass);

    if (status == RVG_OK)
        *partitions = made;
    else
        rvg_partitions_destroy(made);
    return status;
}

rvg_status rvg_graph_partition(rvg_context *context, const rvg_graph *graph,
                               rvg_partitions **partitions)
{
    struct rule_set *rules = NULL;

    if (!context || !graph || !partitions)
        return RVG_FAIL(RVG_INVALID, "rvg_graph_partition: a pointer is null");
    *partitions = NULL;
    if (!context->no_fusion || context->rules) /* loaded rules may switch a pass off */
        RVG_TRY(context_rules(context, &rules));
    return partition(context, graph, rules, 0, partitions);
}

rvg_status regroup_partitions(const rvg_partitions *old, const struct rule_set *rules,
                              rvg_partitions **partitions)
{
    return partition(old->context, old->state.graph, rules, backend_pass_count - GROUPING_PASSES,
                     partitions);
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
