/* Softmax and its logarithm. */
#include <float.h>
#include <math.h>

#include "cpu/elementary.h"
#include "cpu/function.h"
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

/* The greatest drops NaN, which is cheaper; the sum then keeps it. */
static expr_id find_greatest(struct sweep_builder *b, expr_id x)
{
    sweep_fold(b, 0, x);
    return 0;
}

/* A row that is all -inf is shifted by a finite number, so its sum is 0. */
static expr_id shifted(struct sweep_builder *b, expr_id x)
{
    return expr_sub(b->e, x,
                    expr_with(b->e, EXPR_MAX_NUMBER, sweep_statistic(b, GREATEST), -FLT_MAX));
}

static expr_id sum_weights(struct sweep_builder *b, expr_id x)
{
    expr_id weight = expr_exp_of_negative(b->e, shifted(b, x));

    sweep_fold(b, 0, weight);
    return weight;
}

/* A difference that passes f16's range has a weight of 0 anyway. */
static expr_id sum_weights_in_f16(struct sweep_builder *b, expr_id x)
{
    struct expr *e = b->e;
    expr_id greatest = expr_with(e, EXPR_MAX_NUMBER, sweep_statistic(b, GREATEST), -0x1.ffcp15);
    expr_id difference =
        b->desc->attributes.chains_in_f16
            ? expr_sub(e, expr_convert(e, TYPE_F16, x), expr_convert(e, TYPE_F16, greatest))
            : expr_convert(e, TYPE_F16, shifted(b, x));
    expr_id weight = expr_convert(e, TYPE_F32, expr_exp_of_negative(e, difference));

    sweep_fold(b, 0, weight);
    return weight;
}

/* Only where the mode allows it, and the weights are about to be rounded to f16. */
static bool has_weights_in_f16(const struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    const struct attributes *attributes = &desc->attributes;
    bool is_allowed = attributes->fpmath == RVG_FPMATH_F16 || attributes->fpmath == RVG_FPMATH_ANY;

    return plan->kernels.target.extensions & EXTENSION_ZVFH && !desc->params.softmax.logarithm &&
           primitive_destination(desc)->dtype == RVG_F16 &&
           (attributes->chains_in_f16 || (is_allowed && !attributes->post.count));
}

/* Replaces the sum by its reciprocal, or its logarithm. But for a row of -inf it is at least 1,
 * which FLT_MIN does not change. */
static expr_id find_factor(struct sweep_builder *b, expr_id unused)
{
    const struct softmax_params *params = &b->desc->params.softmax;
    expr_id sum = sweep_statistic(b, SUM);

    if (params->masked_row_is_zero)
        sum = expr_with(b->e, EXPR_ADD, sum, FLT_MIN);
    sweep_set_statistic(b, SUM,
                        params->logarithm ? expr_log(b->e, sum)
                                          : expr_binary(b->e, EXPR_DIV, expr_float(b->e, 1), sum));
    return unused;
}

static expr_id subtract_logarithm(struct sweep_builder *b, expr_id x)
{
    return expr_sub(b->e, shifted(b, x), sweep_statistic(b, SUM));
}

static expr_id scale_weight(struct sweep_builder *b, expr_id weight)
{
    return expr_mul(b->e, weight, sweep_statistic(b, SUM));
}

/* No probability is negative, so one instruction turns NaN into 0. */
static expr_id scale_weight_without_nan(struct sweep_builder *b, expr_id weight)
{
    return expr_with(b->e, EXPR_MAX_NUMBER, scale_weight(b, weight), 0);
}

/* The result itself, or the first post-op's. */
static bool is_unguarded(struct value value)
{
    return value.kind == VALUE_RESULT || (value.kind == VALUE_POST_OP && value.index == 0);
}

/* Whether the post-ops see the result p only as Select(IsNaN(p), 0, p), as PyTorch exports it. */
static bool begins_with_nan_guard(const struct post_ops *post)
{
    const struct post_op *test = &post->ops[0], *select = &post->ops[1];
    const struct value *inputs = select->inputs;

    if (post->count < 2 || test->function != function_named("isnan") ||
        test->inputs[0].kind != VALUE_RESULT || select->function != function_named("select") ||
        inputs[0].kind != VALUE_POST_OP || inputs[1].kind != VALUE_PARAM ||
        select->params[inputs[1].index] != 0 || signbit(select->params[inputs[1].index]) ||
        inputs[2].kind != VALUE_RESULT)
        return false;
    for (int i = 2; i < post->count; i++)
        for (int input = 0; input < MAX_POST_OP_INPUTS; input++)
            if (is_unguarded(post->ops[i].inputs[input]))
                return false;
    for (int i = 0; i < post->store_count; i++)
        if (is_unguarded(post->stores[i].value))
            return false;
    return true;
}

static rvg_status prepare(struct plan *plan)
{
    const struct softmax_params *params = &plan->desc->params.softmax;
    const struct post_ops *post = &plan->desc->attributes.post;
    expr_id (*finish)(struct sweep_builder *, expr_id) =
        params->logarithm ? subtract_logarithm : scale_weight;

    if (!params->logarithm && begins_with_nan_guard(post)) {
        struct post_ops *shorter;

        RVG_TRY(NEW(plan->kernels.arena, shorter, 1));
        *shorter = *post;
        shorter->ops[1] =
            (struct post_op){function_named("typecast"), post->ops[1].dtype, {{VALUE_RESULT}}};
        post = shorter;
        finish = scale_weight_without_nan;
    }
    struct reduce_desc desc = {
        params->axes,
        {{"softmax_greatest", OVER_ELEMENTS, find_greatest, .folds = {{GREATEST, EXPR_MAX_NUMBER}}},
         {"softmax_sum",
          OVER_ELEMENTS,
          has_weights_in_f16(plan) ? sum_weights_in_f16 : sum_weights,
          params->logarithm ? NO_OUTPUT : NEW_ELEMENTS,
          {{SUM, EXPR_ADD}}},
         {"softmax_factors", OVER_ROWS, find_factor},
         {"softmax_scale", OVER_ELEMENTS, finish, RESULT}},
        post};

    return reduce_prepare(plan, &desc);
}

static const struct implementation by_rows = {"reduce", prepare, reduce_run, reduce_run_region};
static const struct implementation *const implementations[] = {&by_rows, NULL};

const struct primitive_class softmax_class = {SOURCE_SLOTS, validate, implementations};
