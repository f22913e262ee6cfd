#include "graph/pattern/verify.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/tensor_desc.h"
#include "base/util.h"
#include "graph/edit.h"
#include "graph/pattern/build.h"
#include "graph/pattern/condition.h"
#include "graph/pattern/sample.h"

enum { MAX_VARIANTS = 128, FEWEST_SAMPLES = 10, MOST_TRIES = 20 * SAMPLE_CYCLE };
enum { ROOMY_TRIES = 3 * SAMPLE_CYCLE }; /* if too few of the small samples suit the rule */
enum { TRIES_FOR_DIMENSIONS = 8 };       /* times as many, since few samples fit together */
enum { MAX_RESULT_ELEMENTS = 1 << 16 };
enum side { MATCHED, REPLACED, SIDES };

/* Rounding errors, relative to a value and to the largest value. */
#define VALUE_TOLERANCE 1e-5
#define TENSOR_TOLERANCE 2e-6
#define NUDGE_TOLERANCE 4
#define RANGE_END 1e36

struct check {
    const rvg_allocator *allocator;
    const struct backend_hooks *backend;
    struct rule *rule;
    size_t variant;
    struct sample_choice choice;
};

/* Both sides on one sample. */
struct trial {
    struct sample sample;
    struct binding used[MAX_VARIABLES];
    const rvg_tensor_desc *shape;
    int64_t count;
    float *values[SIDES];
    float *moved;        /* for each element, the most that a nudge moved a side */
    VEC(void *) outputs; /* the sides' values, and perhaps those on the way to them */
};

static rvg_status check_conditions(const struct rule *rule, const struct binding *bindings)
{
    FOR_EACH (const struct condition *const, condition, rule->conditions)
        if (condition_narrows_check(*condition) && !condition_holds(*condition, bindings))
            return RVG_FAIL(RVG_UNSUPPORTED, "'%s' does not hold", condition_text(*condition));
    return RVG_OK;
}

static rvg_status build_sides(const struct check *check, int nudge, struct trial *trial,
                              struct tensor *results[SIDES])
{
    struct builder matched = {trial->sample.graph,       check->rule,
                              trial->sample.bindings,    RVG_F32,
                              .variant = check->variant, nudge * UINT32_C(0x9E3779B9)};
    struct builder replaced = {trial->sample.graph, check->rule, matched.used, RVG_F32,
                               .jitter = matched.jitter};

    RVG_TRY_AT(build_expression(&matched, check->rule->pattern, &results[MATCHED]), "'match'");
    RVG_TRY(check_conditions(check->rule, matched.used));
    RVG_TRY_AT(build_expression(&replaced, check->rule->replacement, &results[REPLACED]),
               "'replace'");
    const rvg_tensor_desc *a = &results[MATCHED]->desc, *b = &results[REPLACED]->desc;

    if (a->dtype != b->dtype || !desc_same_shape(a, b) || !desc_is_known(a))
        return RVG_FAIL(RVG_UNSUPPORTED, "'match' gives %s, and 'replace' gives %s",
                        rvg_desc_format(a).text, rvg_desc_format(b).text);
    for (size_t i = 0; i < MAX_VARIABLES; i++)
        trial->used[i] = matched.used[i];
    FOR_EACH (struct tensor *, tensor, trial->sample.graph->tensors)
        if (rvg_desc_elements(&(*tensor)->desc) > MAX_RESULT_ELEMENTS)
            return RVG_FAIL(RVG_UNSUPPORTED, "%s is too large",
                            rvg_desc_format(&(*tensor)->desc).text);
    return RVG_OK;
}

static rvg_status add_output(struct trial *trial, const struct tensor *tensor)
{
    static const rvg_tensor_desc floats = {RVG_F32, RVG_UNKNOWN};
    rvg_graph *graph = trial->sample.graph;
    rvg_id id = tensor->id;
    float *values;

    if (tensor->desc.dtype != RVG_F32)
        RVG_TRY(rvg_graph_add_op(
            graph, &(rvg_op_desc){"TypeCast", RVG_INPUTS(id), .output_descs = &floats}, &id));
    RVG_TRY(rvg_graph_add_output(graph, NULL, id));
    RVG_TRY(NEW(&graph->arena, values, rvg_desc_elements(&tensor->desc)));
    return PUSH(&graph->arena, trial->outputs, values);
}

/* A nudged trial, which runs only after a difference, also keeps the intermediates of `match`. */
static rvg_status run_trial(const struct check *check, int nudge, struct trial *trial)
{
    struct tensor *results[SIDES];

    RVG_TRY(sample_make(check->allocator, check->rule, check->choice, nudge, &trial->sample));
    RVG_TRY(build_sides(check, nudge, trial, results));
    rvg_graph *graph = trial->sample.graph;

    trial->shape = &results[MATCHED]->desc;
    trial->count = rvg_desc_elements(trial->shape);
    for (enum side side = MATCHED; side < SIDES; side++) {
        RVG_TRY(add_output(trial, results[side]));
        trial->values[side] = trial->outputs.items[side];
    }
    for (rvg_id id = 0; nudge && id < results[MATCHED]->producer->id; id++)
        RVG_TRY(add_output(trial, graph->ops.items[id]->outputs[0]));
    return check->backend->evaluate(check->backend->user, graph, NULL, trial->outputs.items);
}

/* Whether an intermediate of `match` nearly overflowed or underflowed. Its result then proves
 * nothing. */
static bool leaves_range(const struct trial *trial)
{
    for (size_t i = SIDES; i < trial->outputs.count; i++) {
        const float *values = trial->outputs.items[i];

        for (int64_t j = rvg_desc_elements(&trial->sample.graph->ends.items[i]->inputs[0]->desc);
             j-- > 0;)
            if (values[j] != 0 &&
                (fabsf(values[j]) < 1 / RANGE_END || fabsf(values[j]) > RANGE_END))
                return true;
    }
    return false;
}

/* The tolerance grows by how far tiny changes of the inputs and intermediates moved the result,
 * since rounding can move it as far. */
static bool agrees(const struct trial *trial, int64_t i, double floor)
{
    double a = trial->values[MATCHED][i], b = trial->values[REPLACED][i];

    if (!isfinite(a) || !isfinite(b))
        return a == b || (isnan(a) && isnan(b)) || (trial->sample.is_extreme && !isfinite(a));
    return fabs(a - b) <= VALUE_TOLERANCE * fabs(a) + floor + NUDGE_TOLERANCE * trial->moved[i];
}

/* The element where the sides differ most, or -1. */
static int64_t find_difference(const struct trial *trial)
{
    const float *a = trial->values[MATCHED], *b = trial->values[REPLACED];
    double largest = 0;
    int64_t worst = -1;

    for (int64_t i = 0; i < trial->count; i++)
        largest = isfinite(a[i]) ? fmax(largest, fabsf(a[i])) : largest;
    double floor = TENSOR_TOLERANCE * largest + 1 / RANGE_END;

    for (int64_t i = 0; i < trial->count; i++)
        if (!agrees(trial, i, floor) &&
            (worst < 0 || fabsf(a[i] - b[i]) > fabsf(a[worst] - b[worst])))
            worst = i;
    return worst;
}

/* The variable's value at an element of the result, which it broadcasts to if it can. */
static double value_at(const struct binding *binding, const rvg_tensor_desc *shape, int64_t element)
{
    if (!binding->tensor)
        return binding->number;
    const rvg_tensor_desc *desc = &binding->tensor->desc;
    const void *values = rvg_data_bytes(binding->tensor->data);
    int64_t offset = 0, stride = 1;

    for (int back = 1; back <= desc->rank && back <= shape->rank; back++) {
        int64_t dim = desc->dims[desc->rank - back];

        offset += element % shape->dims[shape->rank - back] % dim * stride;
        element /= shape->dims[shape->rank - back];
        stride *= dim;
    }
    return desc->dtype == RVG_F32 ? ((const float *)values)[offset]
                                  : (float)((const unsigned char *)values)[offset];
}

/* The user may think that such a condition rules the counter-example out. */
static const char *ignored_condition(const struct rule *rule, const struct binding *bindings)
{
    FOR_EACH (const struct condition *const, condition, rule->conditions)
        if (!condition_holds(*condition, bindings))
            return condition_text(*condition);
    return NULL;
}

static rvg_status report_difference(const struct rule *rule, const struct trial *trial,
                                    int64_t element)
{
    const char *ignored = ignored_condition(rule, trial->used);
    char text[1024] = "";
    size_t length = 0;

    for (size_t i = 0; i < rule->variables.count && length < sizeof text; i++) {
        const struct binding *binding = &trial->used[i];

        if (binding->is_bound && rule->variables.items[i].role != VARIABLE_LET && !binding->run)
            length += snprintf(
                text + length, sizeof text - length, "%s = %.7g (%s), ",
                rule->variables.items[i].name, value_at(binding, trial->shape, element),
                binding->tensor ? rvg_desc_format(&binding->tensor->desc).text : "a number");
    }
    rvg_set_error("the rule '%s' is wrong; a counter-example: at %s'match' gives %.7g and "
                  "'replace' gives %.7g",
                  rule->info.name, text, trial->values[MATCHED][element],
                  trial->values[REPLACED][element]);
    if (ignored)
        rvg_set_error("%s; the check cannot assume '%s'", rvg_last_error(), ignored);
    return RVG_INVALID;
}

static bool has_finite_value(const struct trial *trial)
{
    for (int64_t i = 0; i < trial->count; i++)
        if (isfinite(trial->values[MATCHED][i]))
            return true;
    return false;
}

static rvg_status try_nudge(const struct check *check, int nudge, struct trial *trial)
{
    struct trial nudged = {0};
    rvg_status status = run_trial(check, nudge, &nudged);

    for (int64_t i = 0; status == RVG_OK && i < trial->count; i++)
        for (enum side side = MATCHED; side < SIDES; side++)
            trial->moved[i] =
                fmaxf(trial->moved[i], fabsf(nudged.values[side][i] - trial->values[side][i]));
    if (status == RVG_OK && trial->sample.is_extreme && leaves_range(&nudged))
        status = RVG_FAIL(RVG_UNSUPPORTED, "'match' overflows");
    else if (status != RVG_OUT_OF_MEMORY)
        status = RVG_OK; /* a nudged sample that breaks a condition is skipped */
    rvg_graph_destroy(nudged.sample.graph);
    return status;
}

/* RVG_UNSUPPORTED means that the sample does not suit the rule. */
static rvg_status judge(const struct check *check, struct trial *trial)
{
    rvg_status status = run_trial(check, 0, trial);

    if (status != RVG_OK)
        return status == RVG_INVALID ? RVG_UNSUPPORTED : status;
    RVG_TRY(NEW(&trial->sample.graph->arena, trial->moved, trial->count));
    int64_t element = find_difference(trial);

    for (int nudge = 1; nudge <= NUDGES && element >= 0; nudge++) {
        RVG_TRY(try_nudge(check, nudge, trial));
        element = find_difference(trial);
    }
    if (element >= 0)
        return report_difference(check->rule, trial, element);
    if (!has_finite_value(trial))
        return RVG_FAIL(RVG_UNSUPPORTED, "'match' gives no finite value");
    for (size_t i = 0; i < check->rule->variables.count; i++)
        if (trial->used[i].tensor)
            check->rule->variables.items[i].unchecked_ranks &=
                ~(1U << trial->used[i].tensor->desc.rank);
    return RVG_OK;
}

static rvg_status try_sample(const struct check *check)
{
    struct trial trial = {0};
    rvg_status status = judge(check, &trial);

    rvg_graph_destroy(trial.sample.graph);
    return status;
}

static bool has_dimensions(const struct rule *rule)
{
    FOR_EACH (const struct variable, variable, rule->variables)
        if (variable->role == VARIABLE_DIMENSION || variable->role == VARIABLE_RUN)
            return true;
    return false;
}

static rvg_status check_variant(struct check *check, size_t wanted)
{
    size_t passed = 0, most_tries = (size_t)MOST_TRIES *
                                    (has_dimensions(check->rule) ? TRIES_FOR_DIMENSIONS : 1);
    rvg_status status = RVG_OK;
    char reason[256] = "";

    for (size_t tries = 0; passed < wanted && tries < most_tries + ROOMY_TRIES; tries++) {
        if (tries == most_tries && passed >= FEWEST_SAMPLES)
            break;
        check->choice.is_roomy = tries >= most_tries;
        check->choice.number++;
        status = try_sample(check);
        if (status != RVG_OK && status != RVG_UNSUPPORTED)
            return status;
        if (status != RVG_OK && (!*reason || check->choice.number % SAMPLE_CYCLE == 2))
            snprintf(reason, sizeof reason, "%s", rvg_last_error());
        passed += status == RVG_OK;
    }
    if (passed < FEWEST_SAMPLES)
        return RVG_FAIL(RVG_INVALID, "the rule '%s' cannot be checked on small tensors: %s%s",
                        check->rule->info.name, reason,
                        strstr(reason, "boolean") ? "; 'where' can say 'x is boolean'" : "");
    return RVG_OK;
}

rvg_status verify_rule(const rvg_allocator *allocator, const struct backend_hooks *backend,
                       struct rule *rule)
{
    struct check check = {allocator, backend, rule};
    size_t variants = rule->pattern->variants;

    if (variants > MAX_VARIANTS)
        return RVG_FAIL(RVG_UNSUPPORTED,
                        "the choices of '%s' are past the limit of %d combinations",
                        rule->info.name, MAX_VARIANTS);
    FOR_EACH (struct variable, variable, rule->variables)
        variable->unchecked_ranks = (2U << RVG_MAX_RANK) - 1;
    for (; check.variant < variants; check.variant++)
        RVG_TRY(check_variant(&check, max_of(2 * SAMPLE_CYCLE / variants, FEWEST_SAMPLES)));
    return RVG_OK;
}
