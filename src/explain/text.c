/* The report as text, and as an assembly listing with that text in its comments. */
#include <inttypes.h>
#include <string.h>

#include "explain/report.h"

static void write_text_name(FILE *out, const char *text)
{
    write_escaped(out, RVG_FORMAT_TEXT, text);
}

static void write_user_text(FILE *out, const char *before, const char *text, const char *after)
{
    fputs(before, out);
    write_text_name(out, text);
    fputs(after, out);
}

static void write_plain_step(FILE *out, const rvg_step_info *step, const char *nesting,
                             const struct line_style *style)
{
    fprintf(out, "%s%s%s%s (%s, %s%s)", style->indent, nesting, style->step, step->primitive,
            step->implementation, step->kernel, step->computes_in_f16 ? ", f16" : "");
    for (size_t i = 0; i < step->post_op_count; i++)
        fprintf(out, " + %s", step->post_ops[i]);
    fputs(style->end, out);
}

static void write_loop(FILE *out, const rvg_dims *dims, const rvg_loop_info *loop,
                       const struct line_style *style)
{
    fprintf(out, "%s%sover %s", style->indent, style->loop, loop->axis_count > 1 ? "axes" : "axis");
    for (size_t i = 0; i < loop->axis_count; i++)
        fprintf(out, "%s %d", i ? "," : "", loop->axes[i]);
    fputs(" of ", out);
    style->write_name(out, rvg_dims_format_desc(dims, &loop->result).text);
    fputs(" in tiles of ", out);
    style->write_name(out, strchr(rvg_dims_format_desc(dims, &loop->tile).text, '['));
    fprintf(out, ": %zu bytes stay in cache%s", loop->cached_bytes, style->end);
    for (size_t i = 0; i < loop->step_count; i++)
        write_plain_step(out, &loop->steps[i], "  ", style);
}

/* Whether a scan holds the step. A scan's steps are neighbours in one partition. */
static bool is_in_scan(const struct step_list *list, size_t position)
{
    size_t first = position;

    while (first > 0 && !listed_step(list, first)->scan.step_count)
        first--;
    return position < first + listed_step(list, first)->scan.step_count;
}

static void write_step(FILE *out, const struct step_list *list, size_t position,
                       const struct line_style *style)
{
    const rvg_step_info *step = listed_step(list, position);

    if (step->scan.step_count) {
        fprintf(out, "%sscan  of ", style->indent);
        style->write_name(out, rvg_dims_format(dims_of(list), step->scan.turns).text);
        fprintf(out, " turns%s", style->end);
    }
    if (step->loop)
        write_loop(out, dims_of(list), step->loop, style);
    else
        write_plain_step(out, step, is_in_scan(list, position) ? "  " : "", style);
    if (step->why_apart)
        fprintf(out, "%s  apart from its reader: %s%s", style->indent, step->why_apart, style->end);
}

void write_steps(FILE *out, const struct section *section, const struct line_style *style)
{
    const char *why = why_only_grouped(section);

    for (size_t i = 0; i < section->steps.indices.count; i++)
        write_step(out, &section->steps, i, style);
    if (why)
        fprintf(out, "%sonly grouped: %s%s", style->indent, why, style->end);
    if (section->one_row_steps.indices.count)
        fprintf(out, "%sfor one row:%s", style->indent, style->end);
    for (size_t i = 0; i < section->one_row_steps.indices.count; i++)
        write_step(out, &section->one_row_steps, i, style);
}

static void write_name(FILE *out, const struct line_style *style, const char *before,
                       const char *name, const char *after)
{
    fputs(before, out);
    style->write_name(out, name);
    fputs(after, out);
}

static void write_dim(FILE *out, const struct line_style *style, const rvg_dim_info *dim,
                      const char *note)
{
    fputs(style->indent, out);
    write_name(out, style, "dim   ", dim->name, "");
    fprintf(out, ": %" PRId64 " to %" PRId64 "%s%s", dim->low, dim->high, note, style->end);
}

void write_dims(const struct report *report, const struct line_style *style)
{
    const rvg_dim_info *dim;
    FILE *out = report->out;

    for (size_t i = 0; (dim = rvg_dims_get(report->dims, i)); i++)
        write_dim(out, style, dim, "");
    for (size_t i = 0; (dim = rvg_dims_get_computed(report->dims, i)); i++)
        write_dim(out, style, dim, ", computed");
    if (!report->row_dims.count)
        return;
    fprintf(out, "%splans two: the steps for one row run when", style->indent);
    for (size_t i = 0; i < report->row_dims.count; i++)
        write_name(out, style, i ? " and " : " ", report->row_dims.items[i], " = 1");
    fputs(style->end, out);
}

/* Each line begins with `indent`. */
static void write_heading(const struct report *report, const char *indent)
{
    FILE *out = report->out;

    fprintf(out, "%starget %s: %zu partition%s", indent, report->target, report->sections.count,
            report->sections.count == 1 ? "" : "s");
    if (report->whole)
        fprintf(out, ", %zu bytes of weights, %zu bytes of scratch", report->whole->weight_bytes,
                report->whole->scratchpad_bytes);
    if (report->why_generic)
        fprintf(out, "; portable kernels, because %s", report->why_generic);
    if (report->why_not_whole)
        write_user_text(out, "; does not compile as a whole: ", report->why_not_whole, "");
    fputc('\n', out);
    if (report->why_no_ime)
        fprintf(out, "%sno matrix instructions, because %s\n", indent, report->why_no_ime);
    write_dims(report, &(struct line_style){indent, "\n", .write_name = write_text_name});
    FOR_EACH (const struct state_names, state, report->states) {
        fputs(indent, out);
        write_user_text(out, "state '", state->output, "'");
        write_user_text(out, " updates '", state->input, "'\n");
    }
}

static void write_op(FILE *out, const struct op *op)
{
    fprintf(out, "  op    %s", op_kind_name(op));
    if (*op->name)
        write_user_text(out, " '", op->name, "'");
    for (size_t i = 0; i < op->output_count; i++)
        write_user_text(out, i ? ", " : " -> ",
                        rvg_dims_format_desc(op->dims, &op->outputs[i]->desc).text, "");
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
    write_steps(out, section,
                &(struct line_style){"  ", "\n", "step  ", "loop  ", write_text_name});
    FOR_EACH (const rvg_edge_info *const, edge, section->edges)
        write_edge(report, *edge);
}

rvg_status write_text(const struct report *report)
{
    write_heading(report, "");
    FOR_EACH (const struct section, section, report->sections)
        write_section(report, section);
    FOR_EACH (const rvg_idle_rule *const, idle, report->idle_rules) {
        write_user_text(report->out, "\nrule ", (*idle)->rule, " applied nowhere: ");
        write_user_text(report->out, "", (*idle)->check, "\n");
    }
    return RVG_OK;
}

static rvg_status write_code(const struct report *report, const struct section *section,
                             const struct step_list *list, const char *plan)
{
    static const struct line_style comment = {"", "\n#", "", "loop ", write_text_name};
    FILE *out = report->out;

    for (size_t i = 0; i < list->indices.count; i++) {
        fprintf(out, "\n# partition %zu%s", section_index(report, section), plan);
        write_user_text(out, " (", section->info.pattern, "): ");
        write_step(out, list, i, &comment);
        fputc('\n', out);
        RVG_TRY(rvg_program_list_code(list->program, list->indices.items[i], out));
    }
    return RVG_OK;
}

rvg_status write_asm(const struct report *report)
{
    FILE *out = report->out;

    write_heading(report, "# ");
    fputs("# Only rvv steps have generated code; a target such as rv64gcv_zvl256b gives them.\n",
          out);
    FOR_EACH (const struct section, section, report->sections) {
        RVG_TRY(write_code(report, section, &section->steps, ""));
        RVG_TRY(write_code(report, section, &section->one_row_steps, ", for one row"));
    }
    return RVG_OK;
}
