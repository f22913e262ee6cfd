/* A greedy search for fusion rules. The candidate with the most bytes on its edges is tried next.
 * It is kept if it pays by itself, and also adds to what the rules kept so far save. The edges that
 * then remain give new candidates, so a rule can grow, and take the place of its shorter self. */
#include <inttypes.h>
#include <string.h>

#include "backend_dnnl/rules.h"
#include "explain/report.h"
#include "explain/suggest/candidates.h"
#include "explain/suggest/outcome.h"
#include "graph/pattern/rule.h"

/* A candidate takes a compilation or a few, so this bounds the time by a multiple of one. */
enum { MOST_TRIED = 40, SHOWN_PLACES = 3 };

struct suggestion {
    const char *name, *yaml;
    /* Without the other suggestions: what it saves, and where it makes a loop. */
    int64_t saved_bytes;
    size_t place_count;
    struct place {
        struct op_label first, last;
    } places[SHOWN_PLACES];
};

/* Best first. */
struct suggestions {
    size_t count;
    const struct suggestion *items[MOST_TRIED];
};

struct search {
    struct arena arena;
    const struct rules *rules; /* the context's */
    struct kind_set feeders;
    struct outcome baseline, best, trial; /* `best` is empty until a rule is kept */
    struct suggestions kept;
    size_t tried_count;
    const char *tried[MOST_TRIED]; /* the keys of those candidates */
    bool is_cut_short;
};

static const struct outcome *best_so_far(const struct search *s)
{
    return s->kept.count ? &s->best : &s->baseline;
}

/* The user may have defined `feeders` anew, so a rule is asked what it means. */
static rvg_status find_feeders(struct search *s, rvg_context *context)
{
    struct rule_set *set;
    size_t index;

    RVG_TRY(context_rules_with(context, "rules: {probe: {fuse: Abs, absorb: feeders}}", &set));
    rvg_status status = rule_named(rule_set_rules(set), "probe", &index);

    if (status == RVG_OK)
        s->feeders = rule_set_rules(set)->items[index]->absorbs;
    rule_set_destroy(set);
    return status;
}

/* Writing a rule */

static bool is_taken(const struct search *s, const char *name)
{
    FOR_EACH (struct rule *const, rule, *s->rules)
        if (strcmp((*rule)->info.name, name) == 0)
            return true;
    for (size_t i = 0; i < s->kept.count; i++)
        if (strcmp(s->kept.items[i]->name, name) == 0)
            return true;
    return false;
}

/* A line that puts a rule before the user's own fusions, if it needs one. */
static const char *priority_line(struct search *s)
{
    FOR_EACH (struct rule *const, rule, *s->rules)
        if ((*rule)->pattern && !(*rule)->replacement && (*rule)->info.priority >= USER_PRIORITY)
            return arena_printf(&s->arena, "    priority: %d\n", (*rule)->info.priority + 1);
    return "";
}

static rvg_status write_rule(struct search *s, const struct candidate *candidate,
                             struct suggestion *rule)
{
    const char *priority = priority_line(s);

    RVG_TRY(ALLOCATED(priority));
    RVG_TRY(ALLOCATED(rule->name = arena_printf(&s->arena, "%s", candidate->name)));
    for (int number = 2; is_taken(s, rule->name); number++)
        RVG_TRY(ALLOCATED(rule->name = arena_printf(&s->arena, "%s_%d", candidate->name, number)));
    return ALLOCATED(
        rule->yaml = arena_printf(&s->arena, "  %s:\n%s%s", rule->name, candidate->keys, priority));
}

/* Trying it */

/* Fills `trial`. Rules that pass a limit of the language, or that do not compile, leave it empty.
 */
static rvg_status try_rules(struct search *s, const struct suggestions *rules)
{
    const char *yaml = "rules:\n";

    outcome_free(&s->trial);
    for (size_t i = 0; i < rules->count; i++)
        RVG_TRY(ALLOCATED(yaml = arena_printf(&s->arena, "%s%s", yaml, rules->items[i]->yaml)));
    rvg_status status = measure_rules(&s->baseline, yaml, &s->trial);

    if (!is_refusal(status))
        return status;
    outcome_free(&s->trial);
    return RVG_OK;
}

static void note_places(const struct outcome *outcome, struct suggestion *rule)
{
    const struct partitioning *state = &outcome_partitions(outcome)->state;

    for (size_t i = 0; i < state->partitions.count; i++) {
        rvg_ids ops = state->partitions.items[i].live_ops;

        if (gains_at(outcome, i, rule->name) && rule->place_count++ < SHOWN_PLACES)
            rule->places[rule->place_count - 1] =
                (struct place){op_label(state->graph->ops.items[ops.items[0]]),
                               op_label(state->graph->ops.items[ops.items[ops.count - 1]])};
    }
}

static struct suggestions with_rule(struct suggestions rules, const struct suggestion *rule)
{
    size_t place = rules.count++;

    for (; place && rules.items[place - 1]->saved_bytes < rule->saved_bytes; place--)
        rules.items[place] = rules.items[place - 1];
    rules.items[place] = rule;
    return rules;
}

/* Drops rules until each of the rest pays beside the others. `trial` is then of those. */
static rvg_status settle(struct search *s, struct suggestions *rules)
{
    for (size_t count = 0; rules->count && count != rules->count;) {
        RVG_TRY(try_rules(s, rules));
        count = rules->count;
        rules->count = 0;
        for (size_t i = 0; i < count; i++)
            if (rule_pays(&s->trial, rules->items[i]->name))
                rules->items[rules->count++] = rules->items[i];
    }
    return RVG_OK;
}

static rvg_status try_candidate(struct search *s, const struct candidate *candidate, bool *is_kept)
{
    struct suggestion *rule;

    RVG_TRY(ALLOCATED(s->tried[s->tried_count++] = arena_printf(&s->arena, "%s", candidate->keys)));
    RVG_TRY(NEW(&s->arena, rule, 1));
    RVG_TRY(write_rule(s, candidate, rule));
    RVG_TRY(try_rules(s, &(struct suggestions){1, {rule}}));
    if (!rule_pays(&s->trial, rule->name) || s->trial.bytes >= s->baseline.bytes)
        return RVG_OK;
    rule->saved_bytes = s->baseline.bytes - s->trial.bytes;
    note_places(&s->trial, rule);
    struct suggestions rules = with_rule(s->kept, rule);

    if (s->kept.count)
        RVG_TRY(settle(s, &rules));
    *is_kept = rules.count && s->trial.bytes < best_so_far(s)->bytes;
    if (*is_kept) {
        outcome_free(&s->best);
        s->best = s->trial;
        s->trial = (struct outcome){0};
        s->kept = rules;
    }
    return RVG_OK;
}

static bool was_tried(const struct search *s, const struct candidate *candidate)
{
    for (size_t i = 0; i < s->tried_count; i++)
        if (strcmp(s->tried[i], candidate->keys) == 0)
            return true;
    return false;
}

static rvg_status keep_one_more(struct search *s, struct arena *arena, bool *is_kept)
{
    struct candidates candidates;

    *is_kept = false;
    RVG_TRY(list_candidates(arena, best_so_far(s), &s->feeders, &candidates));
    FOR_EACH (const struct candidate, candidate, candidates) {
        if (was_tried(s, candidate))
            continue;
        s->is_cut_short = s->tried_count == MOST_TRIED;
        if (!s->is_cut_short)
            RVG_TRY(try_candidate(s, candidate, is_kept));
        if (s->is_cut_short || *is_kept)
            break;
    }
    return RVG_OK;
}

static rvg_status search(struct search *s, rvg_context *context, const rvg_graph *graph)
{
    struct rule_set *rules;

    RVG_TRY(context_rules(context, &rules));
    s->rules = rule_set_rules(rules);
    RVG_TRY(find_feeders(s, context));
    RVG_TRY(measure_baseline(context, graph, &s->baseline));
    for (bool is_kept = true; is_kept;) {
        struct arena arena = arena_make(&context->allocator);
        rvg_status status = keep_one_more(s, &arena, &is_kept);

        arena_free(&arena);
        RVG_TRY(status);
    }
    return RVG_OK;
}

/* Printing */

static void print_suggestion(FILE *out, const struct suggestion *rule)
{
    fprintf(out, "\n  # By itself it saves %" PRId64 " bytes, with a loop in %zu partition%s:\n",
            rule->saved_bytes, rule->place_count, rule->place_count == 1 ? "" : "s");
    for (size_t i = 0; i < rule->place_count && i < SHOWN_PLACES; i++) {
        fputs("  #   from ", out);
        write_yaml_comment(out, rule->places[i].first.text);
        fputs(" to ", out);
        write_yaml_comment(out, rule->places[i].last.text);
        fputc('\n', out);
    }
    if (rule->place_count > SHOWN_PLACES)
        fprintf(out, "  #   and %zu more\n", rule->place_count - SHOWN_PLACES);
    fputs(rule->yaml, out);
}

static rvg_status print_suggestions(FILE *out, const struct search *s, const char *target)
{
    fprintf(out, "# On %s the steps move %" PRId64 " bytes", target, s->baseline.bytes);
    if (s->kept.count)
        fprintf(out, ", and with these rules %" PRId64 ".\n", s->best.bytes);
    else
        fputs(". There is nothing to gain: no rule was found whose loop saves any.\n", out);
    if (s->is_cut_short)
        fprintf(out, "# Only the %d rules for the largest tensors were tried.\n", MOST_TRIED);
    fputs(s->kept.count ? "rules:" : "rules: {}\n", out);
    for (size_t i = 0; i < s->kept.count; i++)
        print_suggestion(out, s->kept.items[i]);
    return finish_writing(out);
}

rvg_status rvg_suggest_patterns(rvg_context *context, const rvg_graph *graph, FILE *out)
{
    if (!context || !graph || !out)
        return RVG_FAIL(RVG_INVALID, "cannot suggest patterns: a pointer is null");
    if (context->no_fusion)
        return RVG_FAIL(RVG_INVALID, "cannot suggest patterns: fusion is off, so none would apply");
    struct search s = {arena_make(&context->allocator)};
    rvg_status status = search(&s, context, graph);

    if (status == RVG_OK)
        status = print_suggestions(out, &s, rvg_context_target(context));
    outcome_free(&s.trial);
    outcome_free(&s.best);
    outcome_free(&s.baseline);
    arena_free(&s.arena);
    return status;
}
