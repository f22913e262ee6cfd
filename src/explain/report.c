/* Gathering a report: compiling what can be compiled, and sorting steps and edges by partition. */
#include "explain/report.h"

#include <string.h>

#include "archive/recompile.h"
#include "backend_dnnl/partition.h"
#include "backend_dnnl/runtime/context.h"
#include "backend_dnnl/runtime/executable.h"
#include "base/util.h"

static rvg_status (*const writers[])(const struct report *report) = {
    [RVG_FORMAT_TEXT] = write_text,
    [RVG_FORMAT_JSON] = write_json,
    [RVG_FORMAT_DOT] = write_dot,
    [RVG_FORMAT_ASM] = write_asm,
};

const char *why_only_grouped(const struct section *section)
{
    size_t moving = 0, apart = 0;

    for (size_t i = 0; i < section->steps.indices.count; i++) {
        const rvg_step_info *step = listed_step(&section->steps, i);

        if (step->loop || step->scan.step_count)
            return NULL;
        moving += strcmp(step->kernel, "none") != 0;
        apart += step->why_apart != NULL;
    }
    if (section->live_ops.count < 2 || moving < 2)
        return NULL;
    return apart ? "each step runs apart from its reader" : "no step reads another's result";
}

static rvg_status add_bare_section(struct report *report, const char *pattern)
{
    return PUSH(&report->arena, report->sections, (struct section){{pattern, true, ""}});
}

static rvg_status add_step(struct report *report, struct step_list *list,
                           const rvg_program *program, size_t step)
{
    list->program = program;
    return PUSH(&report->arena, list->indices, step);
}

/* The first `count` sections stand for the partitions from `first_partition` on. */
struct numbering {
    size_t first_partition, count;
};

static rvg_status deal_plan(struct report *report, const rvg_program *plan, bool is_one_row,
                            struct numbering numbering)
{
    const rvg_program_info *info = rvg_program_query(plan);

    for (size_t step = 0; step < info->step_count; step++) {
        size_t index = info->steps[step].partition - numbering.first_partition;

        if (index >= numbering.count && report->sections.count == numbering.count)
            RVG_TRY(add_bare_section(report, "copy"));
        struct section *section =
            &report->sections.items[index < numbering.count ? index : numbering.count];

        RVG_TRY(
            add_step(report, is_one_row ? &section->one_row_steps : &section->steps, plan, step));
    }
    return RVG_OK;
}

static rvg_status note_row_dims(struct report *report, const rvg_program *program)
{
    const rvg_dim_info *dim;

    for (size_t i = 0; (dim = rvg_dims_get(program->info.dims, i)); i++)
        if (program->executable->row_dims >> i & 1)
            RVG_TRY(PUSH(&report->arena, report->row_dims, dim->name));
    return RVG_OK;
}

static rvg_status deal_steps(struct report *report, const rvg_program *program,
                             size_t first_partition)
{
    struct numbering numbering = {first_partition, report->sections.count};

    report->whole = rvg_program_query(program);
    RVG_TRY(deal_plan(report, program, false, numbering));
    if (!program->one_row)
        return RVG_OK;
    RVG_TRY(note_row_dims(report, program));
    return deal_plan(report, program->one_row, true, numbering);
}

static rvg_status new_program(struct report *report, rvg_program ***program)
{
    RVG_TRY(PUSH(&report->arena, report->owned, NULL));
    *program = &report->owned.items[report->owned.count - 1];
    return RVG_OK;
}

static rvg_status compile_alone(struct report *report, const rvg_partitions *partitions,
                                size_t index)
{
    struct section *section = &report->sections.items[index];
    rvg_program **program;

    RVG_TRY(new_program(report, &program));
    rvg_status status = rvg_partition_compile(partitions, index, NULL, NULL, program);

    if (is_refusal(status))
        return ALLOCATED(section->why_no_steps =
                             arena_printf(&report->arena, "%s", rvg_last_error()));
    RVG_TRY(status);
    for (size_t step = 0; step < rvg_program_query(*program)->step_count; step++)
        RVG_TRY(add_step(report, &section->steps, *program, step));
    return RVG_OK;
}

static rvg_status compile(struct report *report, const rvg_partitions *partitions)
{
    rvg_program **program;

    RVG_TRY(new_program(report, &program));
    rvg_status status = rvg_partitions_compile(partitions, NULL, NULL, program);

    if (!is_refusal(status))
        return status == RVG_OK ? deal_steps(report, *program, 0) : status;
    RVG_TRY(
        ALLOCATED(report->why_not_whole = arena_printf(&report->arena, "%s", rvg_last_error())));
    for (size_t i = 0; i < report->sections.count; i++)
        if (report->sections.items[i].info.supported)
            RVG_TRY(compile_alone(report, partitions, i));
    return RVG_OK;
}

static rvg_status note_graph(struct report *report, const rvg_graph *graph)
{
    report->graph = graph;
    report->dims = &graph->dims;
    FOR_EACH (const struct state, state, graph->states)
        RVG_TRY(PUSH(&report->arena, report->states,
                     (struct state_names){graph->ends.items[state->output]->name,
                                          graph->inputs.items[state->input]->name}));
    return RVG_OK;
}

static rvg_status list_partitions(struct report *report, const rvg_partitions *partitions)
{
    FOR_EACH (const struct partition, partition, partitions->state.partitions)
        RVG_TRY(PUSH(&report->arena, report->sections,
                     (struct section){partition->info, partition->live_ops}));
    FOR_EACH (const rvg_edge_info, edge, partitions->state.edges)
        if (edge->from < report->sections.count)
            RVG_TRY(PUSH(&report->arena, report->sections.items[edge->from].edges, edge));
    FOR_EACH (const rvg_idle_rule, idle, partitions->state.idle_rules)
        RVG_TRY(PUSH(&report->arena, report->idle_rules, idle));
    return note_graph(report, partitions->state.graph);
}

static rvg_status gather_partitions(struct report *report, const rvg_partitions *partitions)
{
    RVG_TRY(list_partitions(report, partitions));
    return compile(report, partitions);
}

static rvg_status gather_entry(struct report *report, const rvg_archive *archive,
                               rvg_context *context, size_t entry, rvg_partitions **partitions)
{
    rvg_program **program;
    size_t first_partition;

    RVG_TRY(new_program(report, &program));
    RVG_TRY(rvg_archive_load(archive, context, entry, program));
    report->target = rvg_program_query(*program)->target;
    RVG_TRY(archive_partitions(archive, context, entry, partitions, &first_partition));
    RVG_TRY(list_partitions(report, *partitions));
    return deal_steps(report, *program, first_partition);
}

/* A program knows of its partitions only which steps they gave. */
static rvg_status add_runs_of_steps(struct report *report, const rvg_program *plan, bool is_one_row)
{
    const rvg_program_info *info = rvg_program_query(plan);

    for (size_t step = 0; step < info->step_count; step++) {
        if (step == 0 || info->steps[step].partition != info->steps[step - 1].partition)
            RVG_TRY(add_bare_section(report, "compiled"));
        struct section *last = &report->sections.items[report->sections.count - 1];

        RVG_TRY(add_step(report, is_one_row ? &last->one_row_steps : &last->steps, plan, step));
    }
    return RVG_OK;
}

static rvg_status gather_program(struct report *report, const rvg_program *program)
{
    const rvg_program_info *info = report->whole = rvg_program_query(program);

    report->target = info->target;
    report->dims = info->dims;
    for (size_t i = 0; i < info->state_count; i++)
        RVG_TRY(PUSH(&report->arena, report->states,
                     (struct state_names){info->outputs[info->states[i].output].name,
                                          info->inputs[info->states[i].input].name}));
    RVG_TRY(add_runs_of_steps(report, program, false));
    if (!program->one_row)
        return RVG_OK;
    RVG_TRY(note_row_dims(report, program));
    return add_runs_of_steps(report, program->one_row, true);
}

static rvg_status begin(struct report *report, const rvg_context *context, rvg_format format,
                        FILE *out)
{
    if (!context || !out || (unsigned)format >= COUNT_OF(writers))
        return RVG_FAIL(RVG_INVALID, "cannot explain: a pointer is null, or the format is unknown");
    *report = (struct report){arena_make(&context->allocator), out, rvg_context_target(context),
                              rvg_context_why_generic(context), context->why_no_ime};
    return RVG_OK;
}

rvg_status finish_writing(FILE *out)
{
    if (fflush(out) != 0 || ferror(out))
        return RVG_FAIL(RVG_SYSTEM_ERROR, "cannot write the report: %m");
    return RVG_OK;
}

static rvg_status end(struct report *report, rvg_status status, rvg_format format)
{
    if (status == RVG_OK)
        status = writers[format](report);
    if (status == RVG_OK)
        status = finish_writing(report->out);
    FOR_EACH (rvg_program *, program, report->owned)
        rvg_program_destroy(*program);
    arena_free(&report->arena);
    return status;
}

rvg_status rvg_explain(const rvg_partitions *partitions, rvg_format format, FILE *out)
{
    struct report report;

    RVG_TRY(begin(&report, partitions ? partitions->context : NULL, format, out));
    return end(&report, gather_partitions(&report, partitions), format);
}

rvg_status rvg_explain_program(const rvg_program *program, rvg_format format, FILE *out)
{
    struct report report;

    RVG_TRY(begin(&report, program ? program->context : NULL, format, out));
    if (format == RVG_FORMAT_DOT)
        return RVG_FAIL(RVG_UNSUPPORTED, "a compiled program has no graph to draw; use its model");
    return end(&report, gather_program(&report, program), format);
}

rvg_status rvg_explain_archive(const rvg_archive *archive, rvg_context *context, size_t entry,
                               rvg_format format, FILE *out)
{
    rvg_partitions *partitions = NULL;
    struct report report;

    RVG_TRY(begin(&report, context, format, out));
    rvg_status status =
        end(&report, gather_entry(&report, archive, context, entry, &partitions), format);

    rvg_partitions_destroy(partitions);
    return status;
}
