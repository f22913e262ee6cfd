/* The report as text, and as an assembly listing with that text in its comments. */
#include <string.h>

#include "explain/report.h"

static void write_user_text(FILE *out, const char *before, const char *text, const char *after)
{
    fputs(before, out);
    write_escaped(out, RVG_FORMAT_TEXT, text);
    fputs(after, out);
}

static void write_plain_step(FILE *out, const rvg_step_info *step, const char *nesting,
                             const struct line_style *style)
{
    fprintf(out, "%s%s%s%s (%s, %s)", style->indent, nesting, style->step, step->primitive,
            step->implementation, step->kernel);
    for (size_t i = 0; i < step->post_op_count; i++)
        fprintf(out, " + %s", step->post_ops[i]);
    fputs(style->end, out);
}

static void write_loop(FILE *out, const rvg_loop_info *loop, const struct line_style *style)
{
    fprintf(out, "%s%sover %s", style->indent, style->loop, loop->axis_count > 1 ? "axes" : "axis");
    for (size_t i = 0; i < loop->axis_count; i++)
        fprintf(out, "%s %d", i ? "," : "", loop->axes[i]);
    fprintf(out, " of %s in tiles of %s: %zu bytes stay in cache%s",
            rvg_desc_format(&loop->result).text, strchr(rvg_desc_format(&loop->tile).text, '['),
            loop->cached_bytes, style->end);
    for (size_t i = 0; i < loop->step_count; i++)
        write_plain_step(out, &loop->steps[i], "  ", style);
}

static void write_step(FILE *out, const rvg_step_info *step, const struct line_style *style)
{
    if (step->loop)
        write_loop(out, step->loop, style);
    else
        write_plain_step(out, step, "", style);
    if (step->why_apart)
        fprintf(out, "%s  apart from its reader: %s%s", style->indent, step->why_apart, style->end);
}

void write_steps(FILE *out, const struct section *section, const struct line_style *style)
{
    const char *why = why_only_grouped(section);

    FOR_EACH (const size_t, index, section->steps)
        write_step(out, section_step(section, *index), style);
    if (why)
        fprintf(out, "%sonly grouped: %s%s", style->indent, why, style->end);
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
    write_steps(out, section, &(struct line_style){"  ", "\n", "step  ", "loop  "});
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
    static const struct line_style comment = {"", "\n#", "", "loop "};
    FILE *out = report->out;

    fputs("# ", out);
    write_heading(report);
    fputs("# Only rvv steps have generated code; a target such as rv64gcv_zvl256b gives them.\n",
          out);
    FOR_EACH (const struct section, section, report->sections)
        FOR_EACH (const size_t, step, section->steps) {
            fprintf(out, "\n# partition %zu", section_index(report, section));
            write_user_text(out, " (", section->info.pattern, "): ");
            write_step(out, section_step(section, *step), &comment);
            fputc('\n', out);
            RVG_TRY(rvg_program_list_code(section->program, *step, out));
        }
    return RVG_OK;
}
