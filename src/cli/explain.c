#include "commands.h"
#include "session.h"

static rvg_status explain_archive(struct session *session)
{
    size_t entry;

    RVG_TRY(session_open_archive(session, true));
    RVG_TRY(session_choose_entry(session, &entry));
    return rvg_explain_archive(session->archive, session->context, entry, session->options->format,
                               stdout);
}

/* A fixed graph is reported even if it does not compile. */
static rvg_status try_open_graph(struct session *session, void *user)
{
    (void)user;
    if (!rvg_dims_count(rvg_graph_dims(session->graph)))
        return RVG_OK;
    return rvg_graph_compile(session->context, session->graph, NULL, NULL, &session->program);
}

static rvg_status explain_model(struct session *session)
{
    rvg_format format = session->options->format;
    rvg_partitions *partitions;

    if (is_compiled(session->options->operand))
        return explain_archive(session);
    if (format == RVG_FORMAT_TEXT)
        session->notes = stdout;
    RVG_TRY(session_import(session, UNSIZED_MAY_BE_UNKNOWN, try_open_graph));
    RVG_TRY(rvg_graph_partition(session->context, session->graph, &partitions));
    rvg_status status = rvg_explain(partitions, format, stdout);

    rvg_partitions_destroy(partitions);
    return status;
}

const struct command explain_command = {
    "explain",
    "MODEL",
    SHARED_OPTIONS | OPTION(REPORT_FORMAT),
    "Show how a model is partitioned and lowered",
    "Lists the partitions with their steps and loops and, for each edge between two, the rule "
    "that\n"
    "came closest to joining them and what stopped it. Any machine can explain for any target.\n\n"
    "  rvgraph explain model.onnx --format dot | dot -Tsvg > model.svg\n"
    "  rvgraph explain model.onnx --target rv64gcv_zvl256b --format asm",
    explain_model,
};
