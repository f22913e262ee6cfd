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

static bool is_centred(const struct sweep_builder *b)
{
    return b->desc->params.normalization.centred;
}

static expr_id average(struct sweep_builder *b, int statistic)
{
    expr_id sum = sweep_statistic(b, statistic);

    return expr_mul(b->e, sum, sweep_share(b));
}

static expr_id deviation(struct sweep_builder *b, expr_id x)
{
    return is_centred(b) ? expr_sub(b->e, x, average(b, ESTIMATE)) : x;
}

static expr_id sum_elements(struct sweep_builder *b, expr_id x)
{
    sweep_fold(b, 0, x);
    return 0;
}

static expr_id sum_squares(struct sweep_builder *b, expr_id x)
{
    x = deviation(b, x);
    if (is_centred(b))
        sweep_fold(b, 1, x);
    sweep_fold(b, 0, expr_mul(b->e, x, x));
    return 0;
}

static expr_id find_factor(struct sweep_builder *b, expr_id unused)
{
    struct expr *e = b->e;
    expr_id variance = average(b, VARIANCE);

    if (is_centred(b)) {
        expr_id correction = average(b, CORRECTION);

        sweep_set_statistic(b, CORRECTION, correction);
        variance = expr_ternary(e, EXPR_FNMA, correction, correction, variance);
        /* Rounding may leave it just below 0. This keeps NaN, and has a scalar form. */
        variance = expr_unary(e, EXPR_ABS, variance);
    }
    sweep_set_statistic(b, VARIANCE, variance);
    variance = expr_with(e, EXPR_ADD, variance, b->desc->params.normalization.epsilon);
    sweep_set_statistic(
        b, FACTOR, expr_binary(e, EXPR_DIV, expr_float(e, 1), expr_unary(e, EXPR_SQRT, variance)));
    return unused;
}

static expr_id normalize(struct sweep_builder *b, expr_id x)
{
    bool scales = has_slot(b->desc, NORM_SCALE), shifts = has_slot(b->desc, NORM_SHIFT);
    struct expr *e = b->e;
    expr_id y = deviation(b, x);

    if (is_centred(b))
        y = expr_sub(e, y, sweep_statistic(b, CORRECTION));
    y = expr_mul(e, y, sweep_statistic(b, FACTOR));
    if (scales && shifts)
        return expr_fma(e, y, sweep_slot(b, NORM_SCALE), sweep_slot(b, NORM_SHIFT));
    if (scales)
        return expr_mul(e, y, sweep_slot(b, NORM_SCALE));
    return shifts ? expr_add(e, y, sweep_slot(b, NORM_SHIFT)) : y;
}

static expr_id store_statistics(struct sweep_builder *b, expr_id unused)
{
    if (has_slot(b->desc, NORM_MEAN))
        sweep_set_slot(b, NORM_MEAN,
                       is_centred(b)
                           ? expr_add(b->e, average(b, ESTIMATE), sweep_statistic(b, CORRECTION))
                           : expr_float(b->e, 0));
    if (has_slot(b->desc, NORM_VARIANCE))
        sweep_set_slot(b, NORM_VARIANCE, sweep_statistic(b, VARIANCE));
    return unused;
}

static rvg_status prepare(struct plan *plan)
{
    const struct normalization_params *params = &plan->desc->params.normalization;
    uint64_t statistics = present_slots(plan->desc, NORM_MEAN, NORM_VARIANCE);
    struct reduce_desc desc = {params->axes, .only_averages = !statistics};
    struct sweep_desc *sweep = desc.sweeps;

    if (params->centred)
        *sweep++ = (struct sweep_desc){"norm_sum", OVER_ELEMENTS, sum_elements,
                                       .folds = {{ESTIMATE, EXPR_ADD}}};
    *sweep = (struct sweep_desc){"norm_squares", OVER_ELEMENTS, sum_squares,
                                 .folds = {{VARIANCE, EXPR_ADD}}};
    if (params->centred)
        sweep->folds[1] = (struct sweep_fold){CORRECTION, EXPR_ADD};
    *++sweep = (struct sweep_desc){"norm_factors", OVER_ROWS, find_factor};
    *++sweep = (struct sweep_desc){"norm_scale", OVER_ELEMENTS, normalize, RESULT,
                                   .slots = present_slots(plan->desc, NORM_SCALE, NORM_SHIFT)};
    if (statistics)
        *++sweep = (struct sweep_desc){"norm_statistics", OVER_ROWS, store_statistics,
                                       .slots = statistics};
    return reduce_prepare(plan, &desc);
}

static const struct implementation by_rows = {"reduce", prepare, reduce_run, reduce_run_region};
static const struct implementation *const implementations[] = {&by_rows, NULL};

const struct primitive_class normalization_class = {NORM_SLOTS, validate, implementations};
