/* Layer, RMS and group normalisation. The variance is taken about a first estimate of the mean, and
 * the same pass corrects that estimate, so an offset in the data costs no accuracy. */
#include "primitives/reduce/reduce.h"
#include "primitives/validate.h"

/* The last three begin as sums. */
enum { FACTOR, ESTIMATE, CORRECTION, VARIANCE };

static bool has_slot(const struct primitive_desc *desc, int slot)
{
    return memory_is_present(&desc->args[slot].memory);
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct normalization_params *params = &desc->params.normalization;
    const struct memory_desc *source = &desc->args[NORM_SOURCE].memory;

    RVG_TRY(survey_validate(desc, params->axes));
    REQUIRE(memory_same_dims(source, primitive_destination(desc)),
            "the result does not have the source's dims");

    struct memory_desc groups = survey_group_dims(source, params->axes);

    for (int slot = NORM_SCALE; slot < NORM_SLOTS; slot++) {
        bool written = desc->args[slot].flags & ARG_WRITTEN;

        REQUIRE(!has_slot(desc, slot) ||
                    (written == (slot >= NORM_MEAN) &&
                     memory_same_dims(&desc->args[slot].memory, written ? &groups : source)),
                "argument %d does not fit the source", slot);
    }
    *inner_dims = *source;
    return RVG_OK;
}

static uint64_t present_slots(const struct primitive_desc *desc, int first, int second)
{
    return (uint64_t)has_slot(desc, first) << first | (uint64_t)has_slot(desc, second) << second;
}

static uint64_t member_slots(const struct primitive_desc *desc)
{
    return has_inner_chain(desc) ? 0 : 1 << NORM_SOURCE;
}

static expr_id average(struct survey *s, int statistic)
{
    return expr_with(&s->e, EXPR_MUL, survey_statistic(s, statistic), 1 / (double)s->members);
}

static expr_id deviation(struct survey *s)
{
    const struct primitive_desc *desc = s->plan->desc;
    expr_id x = has_inner_chain(desc) ? survey_buffer(s) : survey_slot(s, NORM_SOURCE);

    return desc->params.normalization.centred ? expr_sub(&s->e, x, average(s, ESTIMATE)) : x;
}

static rvg_status plan_sums(struct survey *s, const struct primitive_desc *desc)
{
    bool centred = desc->params.normalization.centred;
    expr_id x;

    RVG_TRY(survey_begin_reading(s, &x));
    if (has_inner_chain(desc))
        survey_set_buffer(s, x);
    if (centred) {
        survey_fold(s, EXPR_ADD, ESTIMATE, x);
        RVG_TRY(survey_end_pass(s, "norm_sum"));
        RVG_TRY(
            survey_begin_pass(s, OVER_MEMBERS, (struct chain_desc){.slots = member_slots(desc)}));
        x = deviation(s);
        survey_fold(s, EXPR_ADD, CORRECTION, x);
    }
    survey_fold(s, EXPR_ADD, VARIANCE, expr_mul(&s->e, x, x));
    return survey_end_pass(s, "norm_squares");
}

static rvg_status plan_factors(struct survey *s, const struct normalization_params *params)
{
    struct expr *e = &s->e;

    RVG_TRY(survey_begin_pass(s, OVER_GROUPS, (struct chain_desc){0}));

    expr_id variance = average(s, VARIANCE);

    if (params->centred) {
        expr_id correction = average(s, CORRECTION);

        survey_set_statistic(s, CORRECTION, correction);
        variance =
            expr_with(e, EXPR_MAX, expr_ternary(e, EXPR_FNMA, correction, correction, variance), 0);
    }
    survey_set_statistic(s, VARIANCE, variance);

    expr_id spread = expr_unary(e, EXPR_SQRT, expr_with(e, EXPR_ADD, variance, params->epsilon));

    survey_set_statistic(s, FACTOR, expr_binary(e, EXPR_DIV, expr_float(e, 1), spread));
    return survey_end_pass(s, "norm_factors");
}

static rvg_status plan_scaling(struct survey *s, const struct primitive_desc *desc)
{
    uint64_t slots = member_slots(desc) | present_slots(desc, NORM_SCALE, NORM_SHIFT);
    struct expr *e = &s->e;

    RVG_TRY(survey_begin_pass(s, OVER_MEMBERS,
                              (struct chain_desc){.ops = &desc->attributes.post, .slots = slots}));

    expr_id y = deviation(s);

    if (desc->params.normalization.centred)
        y = expr_sub(e, y, survey_statistic(s, CORRECTION));
    y = expr_mul(e, y, survey_statistic(s, FACTOR));
    if (has_slot(desc, NORM_SCALE) && has_slot(desc, NORM_SHIFT))
        y = expr_fma(e, y, survey_slot(s, NORM_SCALE), survey_slot(s, NORM_SHIFT));
    else if (has_slot(desc, NORM_SCALE))
        y = expr_mul(e, y, survey_slot(s, NORM_SCALE));
    else if (has_slot(desc, NORM_SHIFT))
        y = expr_add(e, y, survey_slot(s, NORM_SHIFT));
    survey_chain(s, y);
    return survey_end_pass(s, "norm_scale");
}

static rvg_status plan_statistics(struct survey *s, const struct primitive_desc *desc)
{
    uint64_t slots = present_slots(desc, NORM_MEAN, NORM_VARIANCE);

    if (!slots)
        return RVG_OK;
    RVG_TRY(survey_begin_pass(s, OVER_GROUPS, (struct chain_desc){.slots = slots}));
    if (has_slot(desc, NORM_MEAN))
        survey_set_slot(s, NORM_MEAN,
                        desc->params.normalization.centred
                            ? expr_add(&s->e, average(s, ESTIMATE), survey_statistic(s, CORRECTION))
                            : expr_float(&s->e, 0));
    if (has_slot(desc, NORM_VARIANCE))
        survey_set_slot(s, NORM_VARIANCE, survey_statistic(s, VARIANCE));
    return survey_end_pass(s, "norm_statistics");
}

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    const struct normalization_params *params = &desc->params.normalization;
    struct survey *s;

    RVG_TRY(survey_open(
        plan,
        &(struct survey_desc){&desc->args[NORM_SOURCE].memory, params->axes, has_inner_chain(desc)},
        &s));
    RVG_TRY(plan_sums(s, desc));
    RVG_TRY(plan_factors(s, params));
    RVG_TRY(plan_scaling(s, desc));
    return plan_statistics(s, desc);
}

static const struct implementation by_survey = {"survey", prepare, survey_run, survey_run_region};
static const struct implementation *const implementations[] = {&by_survey, NULL};

const struct primitive_class normalization_class = {NORM_SLOTS, validate, 1, 1, implementations};
