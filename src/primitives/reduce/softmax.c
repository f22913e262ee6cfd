/* Softmax and its logarithm. */
#include "primitives/reduce/softmax.h"

#include <float.h>

#include "cpu/elementary.h"
#include "primitives/reduce/reduce.h"
#include "primitives/validate.h"

enum { GREATEST, SUM };

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    *inner_dims = desc->args[SOURCE].memory;
    RVG_TRY(survey_validate(desc, desc->params.softmax.axes));
    REQUIRE(memory_same_dims(&desc->args[SOURCE].memory, primitive_destination(desc)),
            "the result does not have the source's dims");

    return RVG_OK;
}

/* A row that is all -inf is shifted by a finite number, so its sum is 0. */
expr_id softmax_shifted(struct expr *e, expr_id x, expr_id greatest)
{
    return expr_sub(e, x, expr_with(e, EXPR_MAX_NUMBER, greatest, -FLT_MAX));
}

/* Any other row's sum is at least 1, which FLT_MIN does not change. */
expr_id softmax_factor(struct expr *e, const struct softmax_params *params, expr_id sum)
{
    if (params->masked_row_is_zero)
        sum = expr_with(e, EXPR_ADD, sum, FLT_MIN);
    return params->logarithm ? expr_log(e, sum) : expr_binary(e, EXPR_DIV, expr_float(e, 1), sum);
}

static expr_id shifted_source(struct survey *s)
{
    expr_id x = has_inner_chain(s->plan->desc) ? survey_buffer(s) : survey_slot(s, SOURCE);

    return softmax_shifted(&s->e, x, survey_statistic(s, GREATEST));
}

static rvg_status plan_sums(struct survey *s, const struct softmax_params *params)
{
    const struct chain_desc source = {.slots = 1 << SOURCE};
    expr_id x;

    RVG_TRY(survey_begin_reading(s, &x));
    if (has_inner_chain(s->plan->desc))
        survey_set_buffer(s, x);
    survey_fold(s, EXPR_MAX_NUMBER, GREATEST, x);
    RVG_TRY(survey_end_pass(s, "softmax_greatest"));
    RVG_TRY(survey_begin_pass(s, OVER_MEMBERS, source));

    expr_id weight = expr_exp_of_negative(&s->e, shifted_source(s));

    if (!params->logarithm)
        survey_set_buffer(s, weight);
    survey_fold(s, EXPR_ADD, SUM, weight);
    return survey_end_pass(s, "softmax_sum");
}

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    const struct softmax_params *params = &desc->params.softmax;
    struct chain_desc post = {.ops = &desc->attributes.post,
                              .slots = params->logarithm ? 1 << SOURCE : 0};
    struct survey *s;

    RVG_TRY(survey_open(plan,
                        &(struct survey_desc){&desc->args[SOURCE].memory, params->axes,
                                              !params->logarithm || has_inner_chain(desc)},
                        &s));
    RVG_TRY(plan_sums(s, params));
    RVG_TRY(survey_begin_pass(s, OVER_GROUPS, (struct chain_desc){0}));
    survey_set_statistic(s, SUM, softmax_factor(&s->e, params, survey_statistic(s, SUM)));
    RVG_TRY(survey_end_pass(s, "softmax_factors"));
    RVG_TRY(survey_begin_pass(s, OVER_MEMBERS, post));

    expr_id factor = survey_statistic(s, SUM);

    survey_chain(s, params->logarithm ? expr_sub(&s->e, shifted_source(s), factor)
                                      : expr_mul(&s->e, survey_buffer(s), factor));
    return survey_end_pass(s, "softmax_scale");
}

const struct implementation softmax_by_survey = {"survey", prepare, survey_run, survey_run_region};
static const struct implementation *const implementations[] = {&softmax_pipelined,
                                                               &softmax_by_survey, NULL};

const struct primitive_class softmax_class = {SOURCE_SLOTS, validate, 1, 1, implementations};
