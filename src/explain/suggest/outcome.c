#include "explain/suggest/outcome.h"

#include <string.h>

#include "backend_dnnl/rules.h"

/* It passes the cache folder by, which has no use for trials. */
static rvg_status measure(struct outcome *outcome)
{
    struct compilation *c = &outcome->compilation;
    const struct partitioning *state = &c->partitions->state;

    RVG_TRY(request_partitions(c, c->partitions, NULL, NULL));
    RVG_TRY(lower(&c->request, &c->executable));
    RVG_TRY(NEW(&c->arena, outcome->partitions, state->partitions.count));
    RVG_TRY(NEW(&c->arena, outcome->partition_of, state->graph->ops.count));
    FOR_EACH (const rvg_step_info, step, c->executable->step_infos) {
        outcome->bytes += (int64_t)step->bytes;
        if (step->partition != RVG_NO_PARTITION) {
            outcome->partitions[step->partition].bytes += (int64_t)step->bytes;
            outcome->partitions[step->partition].has_loop |= step->loop != NULL;
        }
    }
    for (size_t i = 0; i < state->partitions.count; i++)
        FOR_EACH (const rvg_id, op, state->partitions.items[i].live_ops)
            outcome->partition_of[*op] = i;
    return RVG_OK;
}

rvg_status measure_baseline(rvg_context *context, const rvg_graph *graph, struct outcome *outcome)
{
    outcome->compilation = (struct compilation){context, arena_make(&context->allocator)};
    RVG_TRY(rvg_graph_partition(context, graph, &outcome->compilation.partitions));
    return measure(outcome);
}

/* The baseline's partitions, in sets that the new partitions tie together: a union-find forest. */
struct partition_set {
    struct partition_set *parent;
    int64_t saved_bytes;
};

static struct partition_set *root_of(struct partition_set *set)
{
    for (; set->parent; set = set->parent)
        if (set->parent->parent)
            set->parent = set->parent->parent;
    return set;
}

static void unite(struct partition_set *a, struct partition_set *b)
{
    a = root_of(a);
    b = root_of(b);
    if (a != b) {
        b->parent = a;
        a->saved_bytes += b->saved_bytes;
    }
}

static rvg_status find_savings(const struct outcome *baseline, struct outcome *outcome)
{
    const struct partitioning *state = &outcome_partitions(outcome)->state;
    size_t count = rvg_partitions_count(outcome_partitions(baseline));
    struct partition_set *sets;

    RVG_TRY(NEW(&outcome->compilation.arena, sets, count));
    for (size_t i = 0; i < count; i++)
        sets[i].saved_bytes = baseline->partitions[i].bytes;
    for (size_t i = 0; i < state->partitions.count; i++) {
        rvg_ids ops = state->partitions.items[i].live_ops;
        struct partition_set *first = &sets[baseline->partition_of[ops.items[0]]];

        FOR_EACH (const rvg_id, op, ops)
            unite(first, &sets[baseline->partition_of[*op]]);
        root_of(first)->saved_bytes -= outcome->partitions[i].bytes;
    }
    for (size_t i = 0; i < state->partitions.count; i++) {
        rvg_id op = state->partitions.items[i].live_ops.items[0];

        outcome->partitions[i].saved_bytes =
            root_of(&sets[baseline->partition_of[op]])->saved_bytes;
    }
    return RVG_OK;
}

/* Views and post-ops may go to a neighbour: the bytes show whether that does harm. */
static bool is_split(const struct outcome *outcome, const struct partition *old)
{
    const rvg_graph *graph = outcome_partitions(outcome)->state.graph;
    const size_t *home = NULL;

    FOR_EACH (const rvg_id, op, old->live_ops) {
        if (op_has_class(graph->ops.items[*op], CLASS_ELEMENTWISE | CLASS_VIEW))
            continue;
        if (home && *home != outcome->partition_of[*op])
            return true;
        home = &outcome->partition_of[*op];
    }
    return false;
}

rvg_status measure_rules(const struct outcome *baseline, const char *yaml, struct outcome *outcome)
{
    const rvg_partitions *old = outcome_partitions(baseline);
    struct rule_set *rules;

    outcome->compilation = (struct compilation){old->context, arena_make(&old->context->allocator)};
    RVG_TRY(context_rules_with(old->context, yaml, &rules));
    rvg_status status = regroup_partitions(old, rules, &outcome->compilation.partitions);

    rule_set_destroy(rules);
    RVG_TRY(status);
    RVG_TRY(measure(outcome));
    for (size_t i = 0; i < old->state.partitions.count; i++)
        outcome->splits_a_loop |=
            baseline->partitions[i].has_loop && is_split(outcome, &old->state.partitions.items[i]);
    return find_savings(baseline, outcome);
}

void outcome_free(struct outcome *outcome)
{
    compilation_free(&outcome->compilation);
    *outcome = (struct outcome){0};
}

static bool is_made_by(const struct outcome *outcome, size_t partition, const char *rule)
{
    return strcmp(rvg_partitions_get(outcome_partitions(outcome), partition)->pattern, rule) == 0;
}

bool gains_at(const struct outcome *outcome, size_t partition, const char *rule)
{
    return is_made_by(outcome, partition, rule) && outcome->partitions[partition].has_loop &&
           outcome->partitions[partition].saved_bytes > 0;
}

bool rule_pays(const struct outcome *outcome, const char *rule)
{
    bool gains = false;

    for (size_t i = 0; i < rvg_partitions_count(outcome_partitions(outcome)); i++) {
        if (is_made_by(outcome, i, rule) && outcome->partitions[i].saved_bytes < 0)
            return false;
        gains |= gains_at(outcome, i, rule);
    }
    return gains && !outcome->splits_a_loop;
}
