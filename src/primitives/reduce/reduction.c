#include "base/util.h"
#include "primitives/reduce/reduce.h"
#include "primitives/validate.h"

enum { TOTAL };

static const enum expr_op folds[] = {
    [REDUCE_SUM] = EXPR_ADD,     [REDUCE_MEAN] = EXPR_ADD, [REDUCE_MAX] = EXPR_MAX,
    [REDUCE_MIN] = EXPR_MIN,     [REDUCE_L1] = EXPR_ADD,   [REDUCE_L2] = EXPR_ADD,
    [REDUCE_PRODUCT] = EXPR_MUL,
};

static uint32_t reduced_axes(const struct primitive_desc *desc)
{
    const struct memory_desc *result = primitive_destination(desc);
    uint32_t axes = 0;

    for (int axis = 0; axis < result->rank; axis++)
        axes |= (uint32_t)(result->dims[axis] != desc->args[SOURCE].memory.dims[axis]) << axis;
    return axes;
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    struct memory_desc rows = reduce_row_dims(&desc->args[SOURCE].memory, reduced_axes(desc));

    *inner_dims = desc->args[SOURCE].memory;
    RVG_TRY(reduce_validate(desc, 0));
    REQUIRE(memory_same_dims(&rows, primitive_destination(desc)),
            "a dim of the result is neither the source's nor 1");
    REQUIRE((uint64_t)desc->params.reduction.algorithm < COUNT_OF(folds),
            "there is no such algorithm");
    return RVG_OK;
}

static expr_id term_of(struct expr *e, int64_t algorithm, expr_id x)
{
    if (algorithm == REDUCE_L1)
        return expr_unary(e, EXPR_ABS, x);
    return algorithm == REDUCE_L2 ? expr_mul(e, x, x) : x;
}

static expr_id result_of(struct reduce *r, int64_t algorithm)
{
    expr_id total = reduce_statistic(r, TOTAL);

    if (algorithm == REDUCE_MEAN)
        return expr_with(&r->e, EXPR_DIV, total, (double)r->elements);
    return algorithm == REDUCE_L2 ? expr_unary(&r->e, EXPR_SQRT, total) : total;
}

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    int64_t algorithm = desc->params.reduction.algorithm;
    struct reduce_desc reduce = {&desc->args[SOURCE].memory, reduced_axes(desc),
                                 .multiplies = algorithm == REDUCE_PRODUCT};
    struct reduce *r;
    expr_id x;

    RVG_TRY(reduce_open(plan, &reduce, &r));
    RVG_TRY(reduce_begin_reading(r, &x));
    reduce_fold(r, folds[algorithm], TOTAL, term_of(&r->e, algorithm, x));
    RVG_TRY(reduce_end_sweep(r, "reduce"));
    RVG_TRY(reduce_begin_sweep(r, OVER_ROWS, (struct chain_desc){.ops = &desc->attributes.post}));
    reduce_chain(r, result_of(r, algorithm));
    return reduce_end_sweep(r, "reduce_finish");
}

static const struct implementation by_rows = {"reduce", prepare, reduce_run, reduce_run_region};
static const struct implementation *const implementations[] = {&by_rows, NULL};

const struct primitive_class reduction_class = {SOURCE_SLOTS, validate, implementations};
