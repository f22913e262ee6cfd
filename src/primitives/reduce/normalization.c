/* Layer, RMS and group normalisation. The variance is taken about a first estimate of the mean, and
 * the same sweep corrects that estimate, so an offset in the data costs no accuracy. */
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

    RVG_TRY(reduce_validate(desc, params->axes));
    REQUIRE(memory_same_dims(source, primitive_destination(desc)),
            "the result does not have the source's dims");

    struct memory_desc rows = reduce_row_dims(source, params->axes);

    for (int slot = NORM_SCALE; slot < NORM_SLOTS; slot++) {
        bool written = desc->args[slot].flags & ARG_WRITTEN;

        REQUIRE(!has_slot(desc, slot) ||
                    (written == (slot >= NORM_MEAN) &&
                     memory_same_dims(&desc->args[slot].memory, written ? &rows : source)),
                "argument %d does not fit the source", slot);
    }
    *inner_dims = *source;
    return RVG_OK;
}

static uint64_t present_slots(const struct primitive_desc *desc, int first, int second)
{
    return (uint64_t)has_slot(desc, first) << first | (uint64_t)has_slot(desc, second) << second;
}

static uint64_t element_slots(const struct primitive_desc *desc)
{
    return has_inner_chain(desc) ? 0 : 1 << NORM_SOURCE;
}

static expr_id average(struct reduce *r, int statistic)
{
    return expr_with(&r->e, EXPR_MUL, reduce_statistic(r, statistic), 1 / (double)r->elements);
}

static expr_id deviation(struct reduce *r)
{
    const struct primitive_desc *desc = r->plan->desc;
    expr_id x = has_inner_chain(desc) ? reduce_buffer(r) : reduce_slot(r, NORM_SOURCE);

    return desc->params.normalization.centred ? expr_sub(&r->e, x, average(r, ESTIMATE)) : x;
}

static rvg_status plan_sums(struct reduce *r, const struct primitive_desc *desc)
{
    bool centred = desc->params.normalization.centred;
    expr_id x;

    RVG_TRY(reduce_begin_reading(r, &x));
    if (has_inner_chain(desc))
        reduce_set_buffer(r, x);
    if (centred) {
        reduce_fold(r, EXPR_ADD, ESTIMATE, x);
        RVG_TRY(reduce_end_sweep(r, "norm_sum"));
        RVG_TRY(reduce_begin_sweep(r, OVER_ELEMENTS,
                                   (struct chain_desc){.slots = element_slots(desc)}));
        x = deviation(r);
        reduce_fold(r, EXPR_ADD, CORRECTION, x);
    }
    reduce_fold(r, EXPR_ADD, VARIANCE, expr_mul(&r->e, x, x));
    return reduce_end_sweep(r, "norm_squares");
}

static rvg_status plan_factors(struct reduce *r, const struct normalization_params *params)
{
    struct expr *e = &r->e;

    RVG_TRY(reduce_begin_sweep(r, OVER_ROWS, (struct chain_desc){0}));

    expr_id variance = average(r, VARIANCE);

    if (params->centred) {
        expr_id correction = average(r, CORRECTION);

        reduce_set_statistic(r, CORRECTION, correction);
        variance =
            expr_with(e, EXPR_MAX, expr_ternary(e, EXPR_FNMA, correction, correction, variance), 0);
    }
    reduce_set_statistic(r, VARIANCE, variance);

    expr_id spread = expr_unary(e, EXPR_SQRT, expr_with(e, EXPR_ADD, variance, params->epsilon));

    reduce_set_statistic(r, FACTOR, expr_binary(e, EXPR_DIV, expr_float(e, 1), spread));
    return reduce_end_sweep(r, "norm_factors");
}

static rvg_status plan_scaling(struct reduce *r, const struct primitive_desc *desc)
{
    uint64_t slots = element_slots(desc) | present_slots(desc, NORM_SCALE, NORM_SHIFT);
    struct expr *e = &r->e;

    RVG_TRY(reduce_begin_sweep(r, OVER_ELEMENTS,
                               (struct chain_desc){.ops = &desc->attributes.post, .slots = slots}));

    expr_id y = deviation(r);

    if (desc->params.normalization.centred)
        y = expr_sub(e, y, reduce_statistic(r, CORRECTION));
    y = expr_mul(e, y, reduce_statistic(r, FACTOR));
    if (has_slot(desc, NORM_SCALE) && has_slot(desc, NORM_SHIFT))
        y = expr_fma(e, y, reduce_slot(r, NORM_SCALE), reduce_slot(r, NORM_SHIFT));
    else if (has_slot(desc, NORM_SCALE))
        y = expr_mul(e, y, reduce_slot(r, NORM_SCALE));
    else if (has_slot(desc, NORM_SHIFT))
        y = expr_add(e, y, reduce_slot(r, NORM_SHIFT));
    reduce_chain(r, y);
    return reduce_end_sweep(r, "norm_scale");
}

static rvg_status plan_statistics(struct reduce *r, const struct primitive_desc *desc)
{
    uint64_t slots = present_slots(desc, NORM_MEAN, NORM_VARIANCE);

    if (!slots)
        return RVG_OK;
    RVG_TRY(reduce_begin_sweep(r, OVER_ROWS, (struct chain_desc){.slots = slots}));
    if (has_slot(desc, NORM_MEAN))
        reduce_set_slot(r, NORM_MEAN,
                        desc->params.normalization.centred
                            ? expr_add(&r->e, average(r, ESTIMATE), reduce_statistic(r, CORRECTION))
                            : expr_float(&r->e, 0));
    if (has_slot(desc, NORM_VARIANCE))
        reduce_set_slot(r, NORM_VARIANCE, reduce_statistic(r, VARIANCE));
    return reduce_end_sweep(r, "norm_statistics");
}

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    const struct normalization_params *params = &desc->params.normalization;
    struct reduce *r;

    RVG_TRY(reduce_open(
        plan,
        &(struct reduce_desc){&desc->args[NORM_SOURCE].memory, params->axes, has_inner_chain(desc)},
        &r));
    RVG_TRY(plan_sums(r, desc));
    RVG_TRY(plan_factors(r, params));
    RVG_TRY(plan_scaling(r, desc));
    return plan_statistics(r, desc);
}

static const struct implementation by_rows = {"reduce", prepare, reduce_run, reduce_run_region};
static const struct implementation *const implementations[] = {&by_rows, NULL};

const struct primitive_class normalization_class = {NORM_SLOTS, validate, implementations};
