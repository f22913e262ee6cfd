#include "archive/recompile.h"

#include "archive/runtime/load.h"
#include "backend_dnnl/hooks.h"

rvg_status source_request(struct source *source, const rvg_archive_entry *ports,
                          rvg_context *context, struct lowering_request *request)
{
    rvg_tensor_desc *outputs;
    rvg_id *ids;

    RVG_TRY(NEW(&source->arena, outputs, ports->output_count));
    RVG_TRY(NEW(&source->arena, ids, ports->input_count + ports->output_count));
    for (size_t i = 0; i < ports->input_count; i++)
        ids[i] = ports->inputs[i].tensor;
    for (size_t i = 0; i < ports->output_count; i++) {
        ids[ports->input_count + i] = ports->outputs[i].tensor;
        outputs[i] = desc_without_open_dims(ports->outputs[i].desc);
    }
    *request = (struct lowering_request){.context = context,
                                         .target = context->target,
                                         .graph = source->graph,
                                         .partitions = source->partitions,
                                         .partition_count = source->partition_count,
                                         .outputs = outputs,
                                         .first_partition = source->first_partition,
                                         .port_ids = ids,
                                         .arithmetic = &source->arithmetic,
                                         .tiles = source->tiles};
    return RVG_OK;
}

rvg_status compile_again(const rvg_archive *archive, size_t entry, rvg_context *context,
                         struct executable **executable)
{
    struct lowering_request request;
    struct source source;

    log_line(&context->log, LOG_DECISIONS, "%s: compiling it again", rvg_last_error());
    rvg_status status = source_read(archive, entry, &context->allocator, &source);

    if (status == RVG_OK)
        status = source_request(&source, &archive->info.entries[entry], context, &request);
    if (status == RVG_OK)
        status = lower_through_store(&request, executable);
    source_release(&source);
    RVG_TRY_AT(status, "%s, from rvgraph %s: compiling entry %zu again", archive->name,
               archive->info.release, entry);
    return RVG_OK;
}

static rvg_status partition_source(struct source *source, rvg_context *context,
                                   rvg_partitions **partitions)
{
    RVG_TRY(ALLOCATED(*partitions = rvg_allocate(&context->allocator, sizeof **partitions)));
    **partitions = (rvg_partitions){shared_retain(context),
                                    {.backend = backend_hooks_of(context),
                                     .arena = arena_make(&context->allocator),
                                     .graph = source->graph,
                                     .caller_op_count = source->graph->ops.count}};
    source->graph = NULL;
    return restore_partitions(&(*partitions)->state, source->partitions, source->patterns,
                              source->tiles, source->partition_count);
}

rvg_status archive_partitions(const rvg_archive *archive, rvg_context *context, size_t entry,
                              rvg_partitions **partitions, size_t *first)
{
    rvg_partitions *made = NULL;
    struct source source;
    rvg_status status = source_read(archive, entry, &context->allocator, &source);

    if (status == RVG_OK)
        status = partition_source(&source, context, &made);
    *first = source.first_partition;
    source_release(&source);
    if (status == RVG_OK) {
        *partitions = made;
        return RVG_OK;
    }
    rvg_partitions_destroy(made);
    rvg_locate_error("%s: entry %zu", archive->name, entry);
    return status;
}
