/* The report as a Graphviz picture: ops after rewriting, in one cluster for each partition. */
#include <inttypes.h>

#include "explain/report.h"

static void write_label_text(FILE *out, const char *text)
{
    write_dot_string(out, DOT_LABEL, text);
}

static const struct line_style label_lines = {"", "\\l", "", "loop ", write_label_text};

static void write_label(FILE *out, const char *before, const char *text, const char *after)
{
    fputs(before, out);
    write_label_text(out, text);
    fputs(after, out);
}

/* A node beside the ops, since arrows would cross a label of the cluster. */
static void write_note(FILE *out, size_t index, const struct section *section)
{
    fprintf(out, "    note%zu [shape=plain, style=solid, fontsize=10, label=\"%zu", index, index);
    write_label(out, ": ", section->info.pattern, "\\l");
    write_steps(out, section, &label_lines);
    if (!section->info.supported)
        write_label(out, "unsupported: ", section->info.reason, "\\l");
    fputs("\"]\n", out);
}

static void write_op(FILE *out, const struct op *op)
{
    enum { SHOWN_OUTPUTS = 8 };

    fprintf(out, "    op%" PRIu32 " [label=\"%s", op->id, op_kind_name(op));
    for (size_t i = 0; i < op->output_count && i < SHOWN_OUTPUTS; i++)
        write_label(out, "  ", rvg_dims_format_desc(op->dims, &op->outputs[i]->desc).text, "");
    fprintf(out, "%s\", tooltip=\"", op->output_count > SHOWN_OUTPUTS ? "  ..." : "");
    write_dot_string(out, DOT_TOOLTIP, op->name);
    fputs("\"]\n", out);
}

static void write_cluster(const struct report *report, const struct section *section)
{
    size_t index = section_index(report, section);
    FILE *out = report->out;

    fprintf(out, "  subgraph cluster_%zu {\n    fillcolor=\"%s\"\n", index,
            section->info.supported ? "#e3eefb" : "#fbe3e3");
    FOR_EACH (const rvg_id, op, section->live_ops)
        write_op(out, report->graph->ops.items[*op]);
    write_note(out, index, section);
    fputs("  }\n", out);
}

static void write_port(FILE *out, const char *prefix, rvg_id id, const char *name)
{
    fprintf(out, "  %s%" PRIu32, prefix, id);
    write_label(out, " [shape=ellipse, label=\"", name, "\"]\n");
}

/* Constants are left out: they would double the size of the picture. */
static void write_arrows_to(FILE *out, const struct op *op)
{
    for (size_t i = 0; i < op->input_count; i++) {
        const struct tensor *tensor = op->inputs[i];

        if (!tensor->data)
            fprintf(out, "  %s%" PRIu32 " -> op%" PRIu32 "\n", tensor->producer ? "op" : "input",
                    tensor->producer ? tensor->producer->id : tensor->id, op->id);
    }
}

/* The states of a large model would make too long a label, so each is an arrow instead. */
static void write_dims_and_state_arrows(const struct report *report)
{
    const rvg_graph *graph = report->graph;
    FILE *out = report->out;

    if (rvg_dims_count(report->dims) || rvg_dims_get_computed(report->dims, 0)) {
        fputs("  dims [shape=plain, style=solid, label=\"", out);
        write_dims(report, &label_lines);
        fputs("\"]\n", out);
    }
    FOR_EACH (const struct state, state, graph->states)
        fprintf(out,
                "  op%" PRIu32 " -> input%" PRIu32
                " [style=dashed, constraint=false, label=state]\n",
                graph->ends.items[state->output]->id, graph->inputs.items[state->input]->id);
}

rvg_status write_dot(const struct report *report)
{
    FILE *out = report->out;

    fputs("digraph partitions {\n"
          "  graph [style=\"rounded,filled\", color=\"#7a93b0\", ranksep=0.25]\n"
          "  node [fontname=Helvetica, fontsize=11, shape=box, style=filled, fillcolor=white,\n"
          "        height=0.3]\n"
          "  edge [arrowsize=0.7]\n",
          out);
    FOR_EACH (struct tensor *const, input, report->graph->inputs)
        write_port(out, "input", (*input)->id, (*input)->name);
    FOR_EACH (struct op *const, end, report->graph->ends)
        write_port(out, "op", (*end)->id, (*end)->name);
    FOR_EACH (const struct section, section, report->sections)
        write_cluster(report, section);
    FOR_EACH_OP (op, report->graph)
        write_arrows_to(out, op);
    write_dims_and_state_arrows(report);
    fputs("}\n", out);
    return RVG_OK;
}
