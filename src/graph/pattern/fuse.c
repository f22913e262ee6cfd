/* The pass that applies `fuse` rules. */
#include "graph/passes/pass.h"
#include "graph/pattern/match.h"

static void note_readers(struct matcher *m)
{
    for (size_t i = 0; i < m->count; i++)
        for (size_t slot = 0; slot < m->ops[i]->output_count; slot++)
            FOR_EACH_READER (reader, m->ops[i]->outputs[slot])
                if (!reader->op->is_matched)
                    match_miss(m, (struct miss){CHECK_COMPLETE, reader->op});
}

static bool accept_fusion(struct matcher *m)
{
    struct group *first = group_of(m->grouping, m->ops[0]);

    if (m->owner) {
        m->closest = (struct miss){0};
        match_miss(m, (struct miss){CHECK_TAKEN, m->ops[0], .detail = m->owner->rule->info.name});
        return true;
    }
    if (m->count == 1) {
        if (!first->rule && kind_set_count(&m->rule->absorbs)) {
            first->rule = m->rule;
            m->record.has_applied = true;
        }
        return false;
    }
    if (!match_is_acyclic(m))
        return false;
    note_readers(m);
    m->record.has_applied = true;
    grouping_merge(m->grouping, m->ops, m->count, m->rule);
    return true;
}

static bool starts_with_repetition(const struct node *node)
{
    if (node->type == NODE_PIPE || node->type == NODE_LET)
        return starts_with_repetition(node->children.items[0]);
    return node->type == NODE_REPEAT && node->max > 1;
}

/* A match is also tried at an op that another rule took, but only so that `explain` can say that it
 * would have applied. Rules that start with a repetition skip this: they would report it once for
 * each op of a chain. */
static void apply_rule(struct matcher *m)
{
    bool explains = !starts_with_repetition(m->rule->pattern);

    FOR_EACH (const struct listed_op, listed, m->live_ops) {
        if (!kind_set_has(&m->rule->pattern->opening, listed->kind))
            continue;
        struct op *op = listed->op;
        const struct group *group = group_of(m->grouping, op);

        m->owner = group->size > 1 ? group : NULL;
        if (m->owner && group->rule == m->rule)
            continue;
        if (!m->owner || explains) {
            match_starting_at(m, op);
        } else if (!m->record.start) {
            m->record.start = op;
            m->record.deepest = (struct miss){CHECK_TAKEN, op, .detail = group->rule->info.name};
        }
    }
}

/* The one group that reads this one, if its rule absorbs all of this one's ops. */
static struct group *host_of(const struct grouping *grouping, const struct group *guest)
{
    struct group *host = NULL;

    for (const struct group *member = guest; member; member = member->next_member)
        for (size_t i = 0; i < member->op->output_count; i++)
            FOR_EACH_READER (reader, member->op->outputs[i]) {
                struct group *group = group_of(grouping, reader->op);

                if (group != guest && host && group != host)
                    return NULL;
                host = group == guest ? host : group;
            }
    if (!host || !host->rule || guest->unsupported || host->size + guest->size > MAX_MATCH_OPS)
        return NULL;
    for (const struct group *member = guest; member; member = member->next_member)
        if (!kind_set_has(&host->rule->absorbs, member->op->kind))
            return NULL;
    return host;
}

/* From the last group to the first: once a group is absorbed, the groups that feed it have one
 * reader fewer, and may be absorbed in turn. */
static void absorb_leftovers(struct grouping *grouping)
{
    for (struct group *group = grouping->first ? grouping->first->prev : NULL, *earlier; group;
         group = earlier) {
        struct group *host = host_of(grouping, group);

        earlier = group == grouping->first ? NULL : group->prev;
        if (host)
            grouping_absorb(grouping, host, group);
    }
}

rvg_status apply_fuse_rules(struct partitioning *state)
{
    struct matcher *m;

    RVG_TRY(grouping_create(&state->arena, state->graph, &state->backend, &state->grouping));
    RVG_TRY(NEW(&state->arena, m, 1));
    RVG_TRY(NEW(&state->arena, m->visit_marks, state->graph->ops.count));
    RVG_TRY(kind_distances_measure(&state->arena, state->graph, &m->distances));
    RVG_TRY(match_list_ops(m, state));
    m->accept = accept_fusion;
    m->grouping = state->grouping;
    FOR_EACH (struct rule *const, rule, *rule_set_rules(state->rules)) {
        m->rule = *rule;
        if (m->rule->info.enabled && m->rule->pattern && !m->rule->replacement) {
            apply_rule(m);
            RVG_TRY(match_close_record(m, state));
        }
    }
    absorb_leftovers(state->grouping);
    return RVG_OK;
}
