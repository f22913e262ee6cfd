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
    RVG_TRY(reduce_validate(desc, desc->params.softmax.axes));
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

static expr_id shifted_source(struct reduce *r)
{
    expr_id x = has_inner_chain(r->plan->desc) ? reduce_buffer(r) : reduce_slot(r, SOURCE);

    return softmax_shifted(&r->e, x, reduce_statistic(r, GREATEST));
}

static rvg_status plan_sums(struct reduce *r, const struct softmax_params *params)
{
    const struct chain_desc source = {.slots = 1 << SOURCE};
    expr_id x;

    RVG_TRY(reduce_begin_reading(r, &x));
    if (has_inner_chain(r->plan->desc))
        reduce_set_buffer(r, x);
    reduce_fold(r, EXPR_MAX_NUMBER, GREATEST, x);
    RVG_TRY(reduce_end_sweep(r, "softmax_greatest"));
    RVG_TRY(reduce_begin_sweep(r, OVER_ELEMENTS, source));

    expr_id weight = expr_exp_of_negative(&r->e, shifted_source(r));

    if (!params->logarithm)
        reduce_set_buffer(r, weight);
    reduce_fold(r, EXPR_ADD, SUM, weight);
    return reduce_end_sweep(r, "softmax_sum");
}

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    const struct softmax_params *params = &desc->params.softmax;
    struct chain_desc post = {.ops = &desc->attributes.post,
                              .slots = params->logarithm ? 1 << SOURCE : 0};
    struct reduce *r;

    RVG_TRY(reduce_open(plan,
                        &(struct reduce_desc){&desc->args[SOURCE].memory, params->axes,
                                              !params->logarithm || has_inner_chain(desc)},
                        &r));
    RVG_TRY(plan_sums(r, params));
    RVG_TRY(reduce_begin_sweep(r, OVER_ROWS, (struct chain_desc){0}));
    reduce_set_statistic(r, SUM, softmax_factor(&r->e, params, reduce_statistic(r, SUM)));
    RVG_TRY(reduce_end_sweep(r, "softmax_factors"));
    RVG_TRY(reduce_begin_sweep(r, OVER_ELEMENTS, post));

    expr_id factor = reduce_statistic(r, SUM);

    reduce_chain(r, params->logarithm ? expr_sub(&r->e, shifted_source(r), factor)
                                      : expr_mul(&r->e, reduce_buffer(r), factor));
    return reduce_end_sweep(r, "softmax_scale");
}

const struct implementation softmax_by_rows = {"reduce", prepare, reduce_run, reduce_run_region};
static const struct implementation *const implementations[] = {&softmax_pipelined, &softmax_by_rows,
                                                               NULL};

const struct primitive_class softmax_class = {SOURCE_SLOTS, validate, implementations};
