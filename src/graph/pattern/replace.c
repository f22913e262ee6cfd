/* The pass that applies `replace` rules. */
#include <stdio.h>

#include "base/dtype.h"
#include "base/tensor_desc.h"
#include "graph/edit.h"
#include "graph/passes/pass.h"
#include "graph/pattern/build.h"
#include "graph/pattern/match.h"

struct replacing {
    struct partitioning *state;
    struct op *root, *successor;
    struct op *matched[MAX_MATCH_OPS];
    size_t count;
    bool is_out_of_memory;
    char misfit[256]; /* the detail of the record's miss */
};

/* The rule was checked in real arithmetic, which integers and mixed precisions do not follow. */
static rvg_status check_types(const struct matcher *m, rvg_dtype *dtype)
{
    *dtype = RVG_DTYPE_UNKNOWN;
    for (size_t i = 0; i < m->count; i++)
        for (size_t slot = 0; slot <= m->ops[i]->input_count; slot++) {
            const struct op *op = m->ops[i];
            rvg_dtype other = (slot ? op->inputs[slot - 1] : op->outputs[0])->desc.dtype;

            if (other == RVG_BOOLEAN)
                continue;
            if (!dtype_is_float(other) || (*dtype != RVG_DTYPE_UNKNOWN && other != *dtype))
                return RVG_FAIL(RVG_UNSUPPORTED, "its tensors are not all of one float type");
            *dtype = other;
        }
    return RVG_OK;
}

static rvg_status check_variables(const struct matcher *m)
{
    for (size_t i = 0; i < m->rule->variables.count; i++) {
        const struct variable *variable = &m->rule->variables.items[i];
        const struct tensor *tensor = m->bindings[i].is_bound ? m->bindings[i].tensor : NULL;

        if (!tensor || variable->role != VARIABLE_TENSOR)
            continue;
        if (tensor->producer && tensor->producer->is_matched)
            return RVG_FAIL(RVG_UNSUPPORTED, "'%s' is computed within the match", variable->name);
        if (tensor->desc.rank == RVG_UNKNOWN ? variable->unchecked_ranks
                                             : variable->unchecked_ranks >> tensor->desc.rank & 1)
            return RVG_FAIL(RVG_UNSUPPORTED, "the rule was not checked with '%s' as %s",
                            variable->name, rvg_desc_format(&tensor->desc).text);
    }
    return RVG_OK;
}

static rvg_status check_intermediates(const struct matcher *m, const struct tensor *result)
{
    for (size_t i = 0; i < m->count; i++)
        for (size_t slot = 0; slot < m->ops[i]->output_count; slot++) {
            const struct tensor *tensor = m->ops[i]->outputs[slot];

            for (const struct reader *reader = tensor == result ? NULL : tensor->readers; reader;
                 reader = reader->next)
                if (!reader->op->is_matched)
                    return RVG_FAIL(RVG_UNSUPPORTED, "%s reads the result of %s",
                                    op_label(reader->op).text, op_label(m->ops[i]).text);
        }
    return RVG_OK;
}

/* If the shape is not fully known, a variable that `replace` leaves out might broadcast the result
 * to a larger one, so the rule does not apply. */
static rvg_status check_shape(const struct builder *builder, const rvg_tensor_desc *result,
                              const rvg_tensor_desc *wanted)
{
    if (result->dtype != wanted->dtype || !desc_same_shape(result, wanted))
        return RVG_FAIL(RVG_UNSUPPORTED, "it would give %s in place of %s",
                        rvg_desc_format(result).text, rvg_desc_format(wanted).text);
    for (size_t i = 0; !desc_is_known(wanted) && i < builder->rule->variables.count; i++) {
        const struct binding *given = &builder->given[i];

        if (given->is_bound && builder->rule->variables.items[i].role == VARIABLE_TENSOR &&
            !builder->used[i].is_bound && rvg_desc_elements(&given->tensor->desc) != 1)
            return RVG_FAIL(RVG_UNSUPPORTED, "the shape may depend on '%s', which it leaves out",
                            builder->rule->variables.items[i].name);
    }
    return RVG_OK;
}

static rvg_status build_successor(struct replacing *r, const struct matcher *m)
{
    const struct backend_hooks *backend = &r->state->backend;
    rvg_graph *graph = r->state->graph;
    struct builder builder = {graph, m->rule, m->bindings, .before = r->root, r->root->name};
    size_t first_op = graph->ops.count;
    struct tensor *result;

    RVG_TRY(check_types(m, &builder.dtype));
    RVG_TRY(check_variables(m));
    RVG_TRY(check_intermediates(m, r->root->outputs[0]));
    RVG_TRY(build_expression(&builder, m->rule->replacement, &result));
    RVG_TRY(check_shape(&builder, &result->desc, &r->root->outputs[0]->desc));
    for (size_t id = first_op; id < graph->ops.count; id++)
        if (!graph->ops.items[id]->removed)
            RVG_TRY(backend->supports(backend->user, graph->ops.items[id]));
    r->successor = result->producer;
    return RVG_OK;
}

static bool accept_replacement(struct matcher *m)
{
    struct replacing *r = m->user;
    rvg_graph *graph = r->state->graph;
    size_t first_op = graph->ops.count;
    rvg_status status = build_successor(r, m);

    r->is_out_of_memory = status == RVG_OUT_OF_MEMORY;
    for (r->count = 0; r->count < m->count; r->count++)
        r->matched[r->count] = m->ops[r->count];
    if (status == RVG_OK || r->is_out_of_memory)
        return true;
    log_line(r->state->log, LOG_DECISIONS, "rule %s does not fit %s: %s", m->rule->info.name,
             op_label(r->root).text, rvg_last_error());
    if (m->count > m->record.deepest.depth || m->record.deepest.check != CHECK_FIT)
        snprintf(r->misfit, sizeof r->misfit, "%s", rvg_last_error());
    for (size_t id = graph->ops.count; id-- > first_op;)
        if (!graph->ops.items[id]->removed)
            graph_remove_op(graph, graph->ops.items[id], NULL);
    return match_miss(m, (struct miss){CHECK_FIT, .detail = r->misfit});
}

/* The last of the new ops that computes anything. Views after it may end up in other partitions. */
static struct op *main_op(struct op *successor, rvg_id first_new)
{
    struct op *op = successor;

    while (op_has_class(op, CLASS_VIEW) && op->inputs[0]->producer &&
           op->inputs[0]->producer->id >= first_new)
        op = op->inputs[0]->producer;
    return op_has_class(op, CLASS_VIEW) ? successor : op;
}

static rvg_status apply_at(struct replacing *r, struct matcher *m, struct op *root)
{
    rvg_id first_new = r->state->graph->ops.count;

    r->root = root;
    if (!match_ending_at(m, root))
        return RVG_OK;
    if (r->is_out_of_memory)
        return RVG_OUT_OF_MEMORY;
    log_line(r->state->log, LOG_DECISIONS, "rule %s replaces %s and %zu more", m->rule->info.name,
             op_label(root).text, r->count - 1);
    m->record.has_applied = true;
    graph_swap_producers(root->outputs[0], r->successor->outputs[0]);
    for (size_t i = 0; i < r->count; i++)
        graph_remove_op(r->state->graph, r->matched[i], main_op(r->successor, first_new));
    return RVG_OK;
}

/* From the last op to the first, so that of two overlapping matches the longer is found. What a
 * rule adds is seen by later rules only, so the pass ends. */
static rvg_status apply_rule(struct replacing *r, struct matcher *m)
{
    for (size_t i = m->live_ops.count; i-- > 0;) {
        struct listed_op listed = m->live_ops.items[i];

        if (kind_set_has(&m->rule->pattern->all_kinds, listed.kind) && !listed.op->removed &&
            listed.op->output_count)
            RVG_TRY(apply_at(r, m, listed.op));
    }
    if (m->record.has_applied)
        RVG_TRY(match_list_ops(m, r->state));
    return match_close_record(m, r->state);
}

rvg_status apply_replace_rules(struct partitioning *state)
{
    struct replacing r = {state};
    struct matcher *m;

    RVG_TRY(NEW(&state->arena, m, 1));
    RVG_TRY(match_list_ops(m, state));
    m->accept = accept_replacement;
    m->user = &r;
    FOR_EACH (struct rule *const, rule, *rule_set_rules(state->rules)) {
        m->rule = *rule;
        if (m->rule->info.enabled && m->rule->replacement)
            RVG_TRY(apply_rule(&r, m));
    }
    return remove_dead_ops(state); /* those of a variable that a `replace` left out */
}
