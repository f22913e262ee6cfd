#include "archive/runtime/load.h"

#include <string.h>

/* Portable kernels would run on a vector machine, but many times too slowly to pass unremarked. */
static bool suits(const struct target *compiled, const struct target *wanted)
{
    return target_has_rvv(compiled) == target_has_rvv(wanted) && target_runs_on(compiled, wanted);
}

static rvg_status usable_target(const rvg_archive *archive, const rvg_context *context,
                                struct target *target)
{
    const rvg_archive_info *info = &archive->info;
    const char *why_generic = context->why_generic;

    if (strcmp(archive->fingerprint, source_fingerprint) != 0)
        return RVG_FAIL(RVG_UNSUPPORTED,
                        "%s was compiled for %s by rvgraph %s (build %.8s), and this is rvgraph %s "
                        "(build %.8s) for %s",
                        archive->name, info->target, info->release, archive->fingerprint,
                        rvg_version(), source_fingerprint, context->target_text.text);
    if (target_parse(info->target, target) != RVG_OK || !suits(target, &context->target))
        return RVG_FAIL(RVG_UNSUPPORTED, "%s was compiled for %s, and the target here is %s%s%s",
                        archive->name, info->target, context->target_text.text,
                        why_generic ? " because " : "", why_generic ? why_generic : "");
    return RVG_OK;
}

rvg_status rvg_archive_check(const rvg_archive *archive, const rvg_context *context)
{
    struct target target;

    if (!archive || !context)
        return RVG_FAIL(RVG_INVALID, "rvg_archive_check: a pointer is null");
    return usable_target(archive, context, &target);
}

rvg_status load_compiled(const rvg_archive *archive, size_t entry, rvg_context *context,
                         struct executable **executable)
{
    struct target target;

    RVG_TRY(usable_target(archive, context, &target));
    RVG_TRY_AT(compiled_read(archive, entry, context, &target, executable), "%s: entry %zu",
               archive->name, entry);
    return RVG_OK;
}

rvg_status rvg_archive_load(const rvg_archive *archive, rvg_context *context, size_t entry,
                            rvg_program **program)
{
    struct executable *executable;

    if (program)
        *program = NULL;
    RVG_TRY(archive_check_entry(archive, context, entry, program));
    if (context->linked || rvg_archive_check(archive, context) == RVG_OK)
        RVG_TRY(load_compiled(archive, entry, context, &executable));
    else
        RVG_TRY(compile_again(archive, entry, context, &executable));
    rvg_status status = program_create(context, executable, program);

    shared_release(executable);
    return status;
}

static void keep(void *static_memory)
{
    (void)static_memory;
}

static rvg_status load_linked(const rvg_linked_archive *linked, const rvg_archive *archive,
                              rvg_context_options options, size_t entry, rvg_program **program)
{
    rvg_context *context;

    options.target = strcmp(archive->info.target, "generic") == 0 ? "generic" : "native";
    RVG_TRY(context_create(&options, &linked->kernels, &context));
    rvg_status status = rvg_archive_load(archive, context, entry, program);

    rvg_context_release(context);
    return status;
}

rvg_status rvg_linked_archive_load_sized(size_t options_bytes, const rvg_linked_archive *linked,
                                         const rvg_context_options *options, unsigned flags,
                                         size_t entry, rvg_program **program)
{
    rvg_context_options given;
    rvg_archive *archive = NULL;
    rvg_data *data;

    if (!linked || !program)
        return RVG_FAIL(RVG_INVALID, "rvg_linked_archive_load: a pointer is null");
    *program = NULL;
    RVG_TRY(context_read_options(options_bytes, options, &given));
    RVG_TRY(rvg_data_wrap(&given.allocator, linked->file, linked->file_bytes, keep, NULL, &data));
    rvg_status status = rvg_archive_open_data(&given.allocator, data, flags, &archive);

    if (status == RVG_OK)
        status = load_linked(linked, archive, given, entry, program);
    rvg_archive_close(archive);
    rvg_data_release(data);
    return status;
}

rvg_status(rvg_linked_archive_load)(const rvg_linked_archive *linked,
                                    const rvg_context_options *options, unsigned flags,
                                    size_t entry, rvg_program **program)
{
    return rvg_linked_archive_load_sized(FIRST_OPTIONS_BYTES, linked, options, flags, entry,
                                         program);
}
