#include "base/util.h"
#include "primitives/dependence.h"
#include "primitives/reduce/reduce.h"
#include "primitives/validate.h"

enum { TOTAL };

static const enum expr_op folds[] = {
    [REDUCE_SUM] = EXPR_ADD,     [REDUCE_MEAN] = EXPR_ADD, [REDUCE_MAX] = EXPR_MAX,
    [REDUCE_MIN] = EXPR_MIN,     [REDUCE_L1] = EXPR_ADD,   [REDUCE_L2] = EXPR_ADD,
    [REDUCE_PRODUCT] = EXPR_MUL,
};

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    struct memory_desc rows = reduce_row_dims(&desc->args[SOURCE].memory, folded_axes(desc));

    *inner_dims = desc->args[SOURCE].memory;
    RVG_TRY(reduce_validate(desc, 0));
    REQUIRE(memory_same_dims(&rows, primitive_destination(desc)),
            "a dim of the result is neither the source's nor 1");
    REQUIRE((uint64_t)desc->params.reduction.algorithm < COUNT_OF(folds),
            "there is no such algorithm");
    return RVG_OK;
}

static expr_id fold_terms(struct sweep_builder *b, expr_id x)
{
    int64_t algorithm = b->desc->params.reduction.algorithm;

    if (algorithm == REDUCE_L1)
        x = expr_unary(b->e, EXPR_ABS, x);
    sweep_fold(b, 0, algorithm == REDUCE_L2 ? expr_mul(b->e, x, x) : x);
    return 0;
}

static expr_id finish_total(struct sweep_builder *b, expr_id unused)
{
    int64_t algorithm = b->desc->params.reduction.algorithm;
    expr_id total = sweep_statistic(b, TOTAL);

    (void)unused;
    if (algorithm == REDUCE_MEAN)
        return expr_binary(b->e, EXPR_DIV, total, sweep_count(b));
    return algorithm == REDUCE_L2 ? expr_unary(b->e, EXPR_SQRT, total) : total;
}

static rvg_status prepare(struct plan *plan)
{
    struct sweep_fold fold = {TOTAL, folds[plan->desc->params.reduction.algorithm]};
    struct reduce_desc desc = {folded_axes(plan->desc),
                               {{"reduce", OVER_ELEMENTS, fold_terms, .folds = {fold}},
                                {"reduce_finish", OVER_ROWS, finish_total, RESULT}}};

    return reduce_prepare(plan, &desc);
}

static const struct implementation by_rows = {"reduce", prepare, reduce_run, reduce_run_region};
static const struct implementation *const implementations[] = {&by_rows, NULL};

const struct primitive_class reduction_class = {SOURCE_SLOTS, validate, implementations};
