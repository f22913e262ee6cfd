#include "graph/passes/pass.h"

#include <stdio.h>

#include "graph/copy.h"
#include "graph/edit.h"

struct line {
    char text[1024];
    size_t length;
};

static void append_tensors(struct line *line, struct tensor *const *tensors, size_t count)
{
    for (size_t i = 0; i < count && line->length < sizeof line->text; i++)
        line->length += snprintf(line->text + line->length, sizeof line->text - line->length,
                                 "%s%s%u %s", i ? ", " : "", tensors[i]->data ? "constant " : "%",
                                 tensors[i]->id, rvg_desc_format(&tensors[i]->desc).text);
}

static void dump_op(const struct log *log, const struct op *op)
{
    struct line inputs = {""}, outputs = {""};

    append_tensors(&inputs, op->inputs, op->input_count);
    append_tensors(&outputs, op->outputs, op->output_count);
    log_line(log, LOG_DUMPS, "    %s%s%s (%s)", outputs.text, op->output_count ? " = " : "",
             op_label(op).text, inputs.text);
}

static void dump(const struct partitioning *state)
{
    if (!state->partitions.count)
        FOR_EACH_OP (op, state->graph)
            dump_op(state->log, op);
    FOR_EACH (const struct partition, partition, state->partitions) {
        log_line(state->log, LOG_DUMPS, "  partition %td: %s", partition - state->partitions.items,
                 partition->info.pattern);
        FOR_EACH (const rvg_id, id, partition->live_ops)
            dump_op(state->log, state->graph->ops.items[*id]);
    }
}

rvg_status run_passes(struct partitioning *state, const rvg_allocator *allocator,
                      const rvg_graph *graph, const struct pass *passes, size_t count)
{
    state->arena = arena_make(allocator);
    state->caller_op_count = graph->ops.count;
    RVG_TRY(graph_clone(allocator, graph, &state->graph));
    RVG_TRY(graph_settle_outputs(state->graph));
    for (const struct pass *pass = passes; pass < passes + count; pass++) {
        if ((pass->serves_fusion && state->no_fusion) ||
            (state->rules && rule_set_disables_pass(state->rules, pass->name)))
            continue;
        RVG_TRY(pass->run(state));
        log_line(state->log, LOG_DECISIONS, "pass %s: %zu ops", pass->name,
                 state->graph->live_op_count - state->graph->ends.count);
        if (log_wants(state->log, LOG_DUMPS))
            dump(state);
    }
    return RVG_OK;
}

void partitioning_release(struct partitioning *state)
{
    rvg_graph_destroy(state->graph);
    arena_free(&state->arena);
}

bool backend_takes(const struct partitioning *state, const struct op *op)
{
    return op->kind != OP_End && op->kind != OP_Wildcard &&
           state->backend.supports(state->backend.user, op) == RVG_OK;
}

rvg_status remove_dead_ops(struct partitioning *state)
{
    for (struct op *op = graph_last_op(state->graph), *earlier; op; op = earlier) {
        earlier = graph_op_before(state->graph, op);
        if (op->kind != OP_End && op->kind != OP_SetExtent && !op_is_read(op))
            graph_remove_op(state->graph, op, NULL);
    }
    return RVG_OK;
}
