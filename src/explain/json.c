/* The report as JSON. It has no fractions, which the caller's locale could misspell. */
#include <inttypes.h>

#include "explain/report.h"

static void write_string(FILE *out, const char *before, const char *text)
{
    fprintf(out, "%s\"", before);
    write_escaped(out, RVG_FORMAT_JSON, text);
    fputc('"', out);
}

/* A null or empty text leaves the field out. */
static void write_field(FILE *out, const char *key, const char *text)
{
    if (!text || !*text)
        return;
    fprintf(out, ", \"%s\": ", key);
    write_string(out, "", text);
}

static void write_list(const struct report *report, const char *key, rvg_ids ids,
                       const char *(*text_of)(const rvg_graph *graph, rvg_id id))
{
    fprintf(report->out, ",\n   \"%s\": [", key);
    for (size_t i = 0; i < ids.count; i++)
        write_string(report->out, i ? ", " : "", text_of(report->graph, ids.items[i]));
    fputc(']', report->out);
}

static void write_step_object(FILE *out, const rvg_dims *dims, const rvg_step_info *step);

/* An open dimension is a string. */
static void write_shape(FILE *out, const char *key, const rvg_dims *dims,
                        const rvg_tensor_desc *desc)
{
    fprintf(out, ", \"%s\": [", key);
    for (int axis = 0; axis < desc->rank; axis++)
        if (rvg_dim_is_open(desc->dims[axis]))
            write_string(out, axis ? "," : "", rvg_dims_format(dims, desc->dims[axis]).text);
        else
            fprintf(out, "%s%" PRId64, axis ? "," : "", desc->dims[axis]);
    fputc(']', out);
}

static void write_loop(FILE *out, const rvg_dims *dims, const rvg_loop_info *loop)
{
    write_shape(out, "shape", dims, &loop->result);
    write_shape(out, "tile", dims, &loop->tile);
    fputs(", \"axes\": [", out);
    for (size_t i = 0; i < loop->axis_count; i++)
        fprintf(out, "%s%d", i ? "," : "", loop->axes[i]);
    fprintf(out, "], \"cached_bytes\": %zu, \"steps\": [", loop->cached_bytes);
    for (size_t i = 0; i < loop->step_count; i++) {
        fputs(i ? "," : "", out);
        write_step_object(out, dims, &loop->steps[i]);
    }
    fputc(']', out);
}

static void write_step_object(FILE *out, const rvg_dims *dims, const rvg_step_info *step)
{
    write_string(out, "\n    {\"primitive\": ", step->primitive);
    write_string(out, ", \"implementation\": ", step->implementation);
    write_string(out, ", \"kernel\": ", step->kernel);
    fputs(", \"post_ops\": [", out);
    for (size_t i = 0; i < step->post_op_count; i++)
        write_string(out, i ? ", " : "", step->post_ops[i]);
    fprintf(out, "], \"flops\": %.0f, \"bytes\": %zu", step->flops, step->bytes);
    fputs(step->computes_in_f16 ? ", \"computes_in_f16\": true" : "", out);
    write_field(out, "why_apart", step->why_apart);
    if (step->scan.step_count) {
        fprintf(out, ", \"scan_steps\": %zu", step->scan.step_count);
        if (rvg_dim_is_open(step->scan.turns))
            write_field(out, "turns", rvg_dims_format(dims, step->scan.turns).text);
        else
            fprintf(out, ", \"turns\": %" PRId64, step->scan.turns);
    }
    if (step->loop)
        write_loop(out, dims, step->loop);
    fputc('}', out);
}

static void write_step_list(FILE *out, const char *key, const struct step_list *list)
{
    fprintf(out, ",\n   \"%s\": [", key);
    for (size_t i = 0; i < list->indices.count; i++) {
        fputs(i ? "," : "", out);
        write_step_object(out, dims_of(list), listed_step(list, i));
    }
    fputc(']', out);
}

static void write_section(const struct report *report, const struct section *section)
{
    const rvg_partition_info *info = &section->info;
    FILE *out = report->out;

    write_string(out, "\n  {\"pattern\": ", info->pattern);
    fprintf(out, ", \"supported\": %s", info->supported ? "true" : "false");
    write_field(out, "reason", info->reason);
    write_field(out, "why_no_steps", section->why_no_steps);
    write_field(out, "why_only_grouped", why_only_grouped(section));
    write_list(report, "ops", info->ops, rvg_graph_op_kind);
    write_list(report, "op_names", info->ops, rvg_graph_op_name);
    write_list(report, "rewritten_ops", section->live_ops, rvg_graph_op_kind);
    write_list(report, "inputs", info->inputs, rvg_graph_tensor_name);
    write_list(report, "outputs", info->outputs, rvg_graph_tensor_name);
    write_step_list(out, "steps", &section->steps);
    if (report->row_dims.count)
        write_step_list(out, "one_row_steps", &section->one_row_steps);
    fputc('}', out);
}

static void write_dim_list(const struct report *report,
                           const rvg_dim_info *(*get)(const rvg_dims *dims, size_t index))
{
    const rvg_dim_info *dim;
    FILE *out = report->out;

    for (size_t i = 0; (dim = get(report->dims, i)); i++) {
        write_string(out, i ? ",\n  {\"name\": " : "\n  {\"name\": ", dim->name);
        fprintf(out, ", \"low\": %" PRId64 ", \"high\": %" PRId64 "}", dim->low, dim->high);
    }
}

static void write_dims_and_states(const struct report *report)
{
    FILE *out = report->out;

    fputs(",\n \"dims\": [", out);
    write_dim_list(report, rvg_dims_get);
    fputs("],\n \"computed_dims\": [", out);
    write_dim_list(report, rvg_dims_get_computed);
    fputs("],\n \"one_row_dims\": [", out);
    for (size_t i = 0; i < report->row_dims.count; i++)
        write_string(out, i ? ", " : "", report->row_dims.items[i]);
    fputs("],\n \"states\": [", out);
    for (size_t i = 0; i < report->states.count; i++) {
        fputs(i ? "," : "", out);
        write_string(out, "\n  {\"output\": ", report->states.items[i].output);
        write_string(out, ", \"input\": ", report->states.items[i].input);
        fputc('}', out);
    }
    fputc(']', out);
}

static void write_edges(const struct report *report)
{
    const char *separator = "";
    FILE *out = report->out;

    FOR_EACH (const struct section, section, report->sections)
        for (size_t i = 0; i < section->edges.count; i++, separator = ",") {
            const rvg_edge_info *edge = section->edges.items[i];

            fprintf(out, "%s\n  {\"from\": %zu, \"to\": %zu", separator, edge->from, edge->to);
            write_string(out, ", \"tensor\": ", rvg_graph_tensor_name(report->graph, edge->tensor));
            write_string(out, ", \"rule\": ", edge->rule);
            write_string(out, ", \"check\": ", edge->check);
            fputc('}', out);
        }
}

rvg_status write_json(const struct report *report)
{
    FILE *out = report->out;

    write_string(out, "{\"target\": ", report->target);
    write_field(out, "why_generic", report->why_generic);
    write_field(out, "why_no_matrix_instructions", report->why_no_ime);
    write_field(out, "why_not_whole", report->why_not_whole);
    if (report->whole)
        fprintf(out, ", \"weight_bytes\": %zu, \"scratchpad_bytes\": %zu",
                report->whole->weight_bytes, report->whole->scratchpad_bytes);
    write_dims_and_states(report);
    fputs(",\n \"partitions\": [", out);
    FOR_EACH (const struct section, section, report->sections) {
        fputs(section_index(report, section) ? "," : "", out);
        write_section(report, section);
    }
    fputs("],\n \"edges\": [", out);
    write_edges(report);
    fputs("],\n \"idle_rules\": [", out);
    for (size_t i = 0; i < report->idle_rules.count; i++) {
        fputs(i ? "," : "", out);
        write_string(out, "\n  {\"rule\": ", report->idle_rules.items[i]->rule);
        write_string(out, ", \"check\": ", report->idle_rules.items[i]->check);
        fputc('}', out);
    }
    fputs("]}\n", out);
    return RVG_OK;
}
