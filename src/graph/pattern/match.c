/* The matcher's state: its ops, its variables, its limits and its misses. */
#include "graph/pattern/condition.h"
#include "graph/pattern/goal.h"

static void blame(struct matcher *m, const struct op *reader, size_t slot, const struct miss *miss)
{
    struct miss *known = &m->grouping->groups[reader->id].misses[slot];

    if (miss_is_closer(miss, known))
        *known = *miss;
}

/* Records the miss on each edge from a matched op to `op`. */
static void blame_inputs(struct matcher *m, const struct op *op, const struct miss *miss)
{
    for (size_t slot = 0; slot < op->input_count && slot < MAX_MATCH_OPS; slot++)
        if (op->inputs[slot]->producer && op->inputs[slot]->producer->is_matched)
            blame(m, op, slot, miss);
}

/* Records the miss on each edge from `op` to the latest op of the match. */
static void blame_outputs(struct matcher *m, const struct op *op, const struct miss *miss)
{
    const struct op *reader = m->ops[m->count - 1];

    for (size_t slot = 0; slot < reader->input_count && slot < MAX_MATCH_OPS; slot++)
        if (reader->inputs[slot]->producer == op)
            blame(m, reader, slot, miss);
}

bool match_miss(struct matcher *m, struct miss miss)
{
    miss.rule = m->rule;
    miss.depth = m->count;
    if (!m->count)
        return false;
    if (m->grouping && miss.op && !miss.op->is_matched && miss.check != CHECK_CYCLE) {
        blame_inputs(m, miss.op, &miss);
        blame_outputs(m, miss.op, &miss);
    }
    if (miss.depth > m->record.deepest.depth ||
        (miss.depth == m->record.deepest.depth && miss.check > m->record.deepest.check)) {
        m->record.deepest = miss;
        m->record.start = m->ops[0];
    }
    if (miss_is_closer(&miss, &m->closest)) {
        m->closest = miss;
        for (size_t i = 0; i < m->count; i++)
            m->closest_ops[i] = m->ops[i];
    }
    return false;
}

rvg_status match_list_ops(struct matcher *m, struct partitioning *state)
{
    m->live_ops.count = 0;
    FOR_EACH_OP (op, state->graph)
        RVG_TRY(PUSH(&state->arena, m->live_ops, (struct listed_op){op, op->kind}));
    return RVG_OK;
}

rvg_status match_close_record(struct matcher *m, struct partitioning *state)
{
    struct record record = m->record;
    rvg_idle_rule idle = {.check = "the graph has no op for it to start at"};

    m->record = (struct record){0};
    if (record.has_applied || m->rule->is_shipped)
        return RVG_OK;
    RVG_TRY(ALLOCATED(idle.rule = arena_printf(&state->arena, "%s", m->rule->info.name)));
    if (record.start) {
        RVG_TRY(ALLOCATED(idle.check = miss_describe(&state->arena, &record.deepest)));
        RVG_TRY(ALLOCATED(idle.check = arena_printf(&state->arena, "at %s: %s",
                                                    op_label(record.start).text, idle.check)));
    }
    return PUSH(&state->arena, state->idle_rules, idle);
}

void begin_attempt(struct matcher *m)
{
    m->attempt++;
    m->steps = 0;
    m->value = NULL;
    m->follows_paths = m->saw_branch = false;
    m->closest = (struct miss){0};
}

/* Records what stopped the closest match on the edges between its ops, which stay unfused. */
void end_attempt(struct matcher *m)
{
    m->closest.was_crossed = true;
    for (size_t i = 0; i < m->closest.depth; i++)
        m->closest_ops[i]->is_matched = true;
    for (size_t i = 0; i < m->closest.depth; i++)
        blame_inputs(m, m->closest_ops[i], &m->closest);
    for (size_t i = 0; i < m->closest.depth; i++)
        m->closest_ops[i]->is_matched = false;
}

bool match_is_acyclic(struct matcher *m)
{
    const struct op *through;

    if (m->owner || grouping_can_merge(m->grouping, m->ops, m->count, &through))
        return true;
    struct miss miss = {through ? CHECK_CYCLE : CHECK_STEPS, through, .rule = m->rule,
                        .depth = m->count};

    m->steps += m->grouping->overtaken_count;
    blame_inputs(m, m->ops[m->count - 1], &miss);
    return match_miss(m, miss);
}

static bool finish(struct matcher *m)
{
    FOR_EACH (const struct condition *const, condition, m->rule->conditions)
        if (!condition_holds(*condition, m->bindings))
            return match_miss(m,
                              (struct miss){CHECK_CONDITION, .detail = condition_text(*condition)});
    return m->accept(m);
}

bool match_next(struct matcher *m, const struct goal *goal)
{
    if (++m->steps > MAX_MATCH_STEPS || m->depth == MAX_MATCH_DEPTH)
        return match_miss(m, (struct miss){CHECK_STEPS});
    m->depth++;
    bool matched = goal ? goal->run(m, goal) : match_dims(m, finish);

    m->depth--;
    return matched;
}

static bool may_join(struct matcher *m, const struct op *op)
{
    const struct group *group = group_of(m->grouping, op);

    if (group->unsupported)
        return match_miss(m, (struct miss){CHECK_SUPPORT, op, .detail = group->unsupported});
    if (group->size > 1 && group != m->owner)
        return match_miss(m, (struct miss){CHECK_TAKEN, op, .detail = group->rule->info.name});
    return true;
}

bool admit_op(struct matcher *m, struct op *op, const struct goal *next)
{
    if (op->is_matched)
        return match_next(m, next);
    if (m->count == MAX_MATCH_OPS || (m->grouping && !may_join(m, op)))
        return false;
    m->ops[m->count++] = op;
    op->is_matched = true;
    bool matched = match_next(m, next);

    op->is_matched = false;
    m->count--;
    return matched;
}

bool bind_variable(struct matcher *m, int variable, struct binding binding, const struct goal *next)
{
    struct binding *bound = &m->bindings[variable];

    if (bound->is_bound && bound->tensor == binding.tensor && bound->number == binding.number)
        return match_next(m, next);
    if (bound->is_bound)
        return match_miss(
            m, (struct miss){CHECK_VARIABLE, .detail = m->rule->variables.items[variable].name});
    *bound = binding;
    bool matched = match_next(m, next);

    bound->is_bound = false;
    return matched;
}
