/* The report as text, and as an assembly listing with that text in its comments. */
#include "explain/report.h"

static void write_user_text(FILE *out, const char *before, const char *text, const char *after)
{
    fputs(before, out);
    write_escaped(out, RVG_FORMAT_TEXT, text);
    fputs(after, out);
}

void write_step(FILE *out, const rvg_step_info *step)
{
    fprintf(out, "%s (%s, %s)", step->primitive, step->implementation, step->kernel);
    for (size_t i = 0; i < step->post_op_count; i++)
        fprintf(out, " + %s", step->post_ops[i]);
    for (size_t i = 0; step->loop && i < step->loop->step_count; i++)
        fprintf(out, "%s %s", i ? "," : " of", step->loop->steps[i].primitive);
}

static void write_heading(const struct report *report)
{
    FILE *out = report->out;

    fprintf(out, "target %s: %zu partition%s", report->target, report->sections.count,
            report->sections.count == 1 ? "" : "s");
    if (report->whole)
        fprintf(out, ", %zu bytes of weights, %zu bytes of scratch", report->whole->weight_bytes,
                report->whole->scratchpad_bytes);
    if (report->why_generic)
        fprintf(out, "; portable kernels, because %s", report->why_generic);
    if (report->why_not_whole)
        write_user_text(out, "; does not compile as a whole: ", report->why_not_whole, "");
    fputc('\n', out);
}

static void write_op(FILE *out, const struct op *op)
{
    fprintf(out, "  op    %s", op_kind_name(op));
    if (*op->name)
        write_user_text(out, " '", op->name, "'");
    for (size_t i = 0; i < op->output_count; i++)
        fprintf(out, "%s %s", i ? "," : " ->", rvg_desc_format(&op->outputs[i]->desc).text);
    fputc('\n', out);
}

static void write_edge(const struct report *report, const rvg_edge_info *edge)
{
    const char *name = rvg_graph_tensor_name(report->graph, edge->tensor);
    FILE *out = report->out;

    fprintf(out, "  edge  to partition %zu", edge->to);
    if (*name)
        write_user_text(out, " by '", name, "'");
    if (*edge->rule)
        write_user_text(out, ": closest rule ", edge->rule, "");
    write_user_text(out, *edge->check ? ": " : "", edge->check, "\n");
}

static void write_loop(FILE *out, const rvg_loop_info *loop)
{
    fputs("  loop  over", out);
    for (size_t i = 0; i < loop->axis_count; i++)
        fprintf(out, "%s axis %d (%lld of %lld)", i ? "," : "", loop->axes[i].axis,
                (long long)loop->axes[i].tile, (long long)loop->axes[i].extent);
    fprintf(out, ": %zu bytes stay in cache\n", loop->cached_bytes);
    for (size_t i = 0; i < loop->step_count; i++) {
        fputs("    step  ", out);
        write_step(out, &loop->steps[i]);
        fputc('\n', out);
    }
}

static void write_steps(FILE *out, const struct section *section)
{
    FOR_EACH (const size_t, index, section->steps) {
        const rvg_step_info *step = section_step(section, *index);

        if (step->loop) {
            write_loop(out, step->loop);
        } else {
            fputs("  step  ", out);
            write_step(out, step);
            fputc('\n', out);
        }
        if (step->why_apart)
            fprintf(out, "  apart only grouped with its reader: %s\n", step->why_apart);
    }
}

static void write_section(const struct report *report, const struct section *section)
{
    FILE *out = report->out;

    fprintf(out, "\npartition %zu", section_index(report, section));
    write_user_text(out, ": ", section->info.pattern, "\n");
    FOR_EACH (const rvg_id, op, section->live_ops)
        write_op(out, report->graph->ops.items[*op]);
    if (!section->info.supported)
        write_user_text(out, "  unsupported: ", section->info.reason, "\n");
    if (section->why_no_steps)
        write_user_text(out, "  no steps: ", section->why_no_steps, "\n");
    write_steps(out, section);

    FOR_EACH (const rvg_edge_info *const, edge, section->edges)
        write_edge(report, *edge);
}

rvg_status write_text(const struct report *report)
{
    write_heading(report);
    FOR_EACH (const struct section, section, report->sections)
        write_section(report, section);
    FOR_EACH (const rvg_idle_rule *const, idle, report->idle_rules) {
        write_user_text(report->out, "\nrule ", (*idle)->rule, " applied nowhere: ");
        write_user_text(report->out, "", (*idle)->check, "\n");
    }
    return RVG_OK;
}

rvg_status write_asm(const struct report *report)
{
    FILE *out = report->out;

    fputs("# ", out);
    write_heading(report);
    fputs("# Only rvv steps have generated code; a target such as rv64gcv_zvl256b gives them.\n",
          out);
    FOR_EACH (const struct section, section, report->sections)
        FOR_EACH (const size_t, step, section->steps) {
            fprintf(out, "\n# partition %zu", section_index(report, section));
            write_user_text(out, " (", section->info.pattern, "): ");
            write_step(out, section_step(section, *step));
            fputc('\n', out);
            RVG_TRY(rvg_program_list_code(section->program, *step, out));
        }
    return RVG_OK;
}
