/* Collecting the entries of an archive. */
#include "archive/recompile.h"
#include "archive/write.h"

struct rvg_archive_builder {
    struct arena arena;
    rvg_context *context;
    VEC(struct entry_draft) entries; /* each holds its executable and its constants */
};

rvg_status rvg_archive_builder_create(rvg_context *context, rvg_archive_builder **builder)
{
    if (!context || !builder)
        return RVG_FAIL(RVG_INVALID, "rvg_archive_builder_create: a pointer is null");
    struct arena arena = arena_make(&context->allocator);

    RVG_TRY(NEW(&arena, *builder, 1));
    **builder = (rvg_archive_builder){arena, shared_retain(context)};
    return RVG_OK;
}

void rvg_archive_builder_destroy(rvg_archive_builder *builder)
{
    if (!builder)
        return;
    FOR_EACH (struct entry_draft, entry, builder->entries) {
        shared_release(entry->executable);
        FOR_EACH (rvg_data *, constant, entry->source.constants)
            rvg_data_release(*constant);
    }
    rvg_context_release(builder->context);
    arena_free(&builder->arena);
}

static rvg_status add_entry(rvg_archive_builder *builder, const struct lowering_request *request,
                            const char *const *patterns)
{
    struct entry_draft entry;

    RVG_TRY(lower(request, &entry.executable));
    rvg_status status = source_write(&builder->arena, request, patterns, &entry.source);

    if (status == RVG_OK)
        status = PUSH(&builder->arena, builder->entries, entry);
    if (status != RVG_OK) {
        shared_release(entry.executable);
        return status;
    }
    FOR_EACH (rvg_data *, constant, entry.source.constants)
        rvg_data_retain(*constant);
    return RVG_OK;
}

static rvg_status add_request(rvg_archive_builder *builder, const rvg_partitions *partitions,
                              const struct lowering_request *request)
{
    const char **patterns;

    RVG_TRY(NEW(&builder->arena, patterns, request->partition_count));
    for (size_t i = 0; i < request->partition_count; i++)
        patterns[i] = rvg_partitions_get(partitions, request->first_partition + i)->pattern;
    return add_entry(builder, request, patterns);
}

rvg_status rvg_archive_add_graph(rvg_archive_builder *builder, const rvg_graph *graph,
                                 const rvg_tensor_desc *inputs, const rvg_tensor_desc *outputs)
{
    if (!builder || !graph)
        return RVG_FAIL(RVG_INVALID, "rvg_archive_add_graph: a pointer is null");
    struct compilation c = {builder->context, arena_make(&builder->context->allocator)};
    rvg_status status = request_graph(&c, graph, inputs, outputs);

    if (status == RVG_OK)
        status = add_request(builder, c.partitions, &c.request);
    compilation_free(&c);
    return status;
}

rvg_status rvg_archive_add_partition(rvg_archive_builder *builder, const rvg_partitions *partitions,
                                     size_t index, const rvg_tensor_desc *inputs,
                                     const rvg_tensor_desc *outputs)
{
    if (!builder || !partitions)
        return RVG_FAIL(RVG_INVALID, "rvg_archive_add_partition: a pointer is null");
    if (partitions->context != builder->context)
        return RVG_FAIL(RVG_INVALID, "the partitions and the builder have different contexts");
    struct compilation c = {builder->context, arena_make(&builder->context->allocator)};
    rvg_status status = request_partition(&c, partitions, index, inputs, outputs);

    if (status == RVG_OK)
        status = add_request(builder, partitions, &c.request);
    compilation_free(&c);
    return status;
}

rvg_status rvg_archive_add_entry(rvg_archive_builder *builder, const rvg_archive *archive,
                                 size_t entry)
{
    struct lowering_request request;
    struct source source;

    RVG_TRY(archive_check_entry(archive, builder, entry, builder));
    rvg_status status = source_read(archive, entry, &builder->context->allocator, &source);

    if (status == RVG_OK)
        status = source_request(&source, &archive->info.entries[entry], builder->context, &request);
    if (status == RVG_OK)
        status = add_entry(builder, &request, source.patterns);
    source_release(&source);
    RVG_TRY_AT(status, "%s: entry %zu", archive->name, entry);
    return RVG_OK;
}

static rvg_status check_has_entry(const rvg_archive_builder *builder)
{
    if (!builder->entries.count)
        return RVG_FAIL(RVG_INVALID, "an archive needs a graph or a partition, and none was added");
    return RVG_OK;
}

rvg_status rvg_archive_builder_save(const rvg_archive_builder *builder, const char *path)
{
    if (!builder || !path)
        return RVG_FAIL(RVG_INVALID, "rvg_archive_builder_save: a pointer is null");
    RVG_TRY(check_has_entry(builder));
    return archive_write_file(&builder->context->allocator, builder->entries.items,
                              builder->entries.count, path);
}

rvg_status rvg_archive_build(const rvg_archive_builder *builder, rvg_archive **archive)
{
    rvg_data *file;

    if (!builder || !archive)
        return RVG_FAIL(RVG_INVALID, "rvg_archive_build: a pointer is null");
    *archive = NULL;
    RVG_TRY(check_has_entry(builder));
    const rvg_allocator *allocator = &builder->context->allocator;

    RVG_TRY(archive_write(allocator, builder->entries.items, builder->entries.count, &file));
    rvg_status status =
        rvg_archive_open_data(allocator, file, RVG_OPEN_SKIP_WEIGHTS_CHECKSUM, archive);

    rvg_data_release(file);
    return status;
}
