#include "cpu/weighted_sum.h"

#include "cpu/kernel_memo.h"

/* A term whose weight is 1 comes first, since it needs no arithmetic. */
expr_id weighted_sum(struct expr *e, int port, const struct weighted_sums *desc, int result)
{
    static const enum expr_type types[] = {
        [SUM_F32] = TYPE_F32, [SUM_F16] = TYPE_F16, [SUM_S32] = TYPE_S32};
    enum expr_type type = types[desc->type];
    const float *weights = desc->weights[result];
    int first = desc->terms - 1;
    expr_id sum = 0;

    for (int i = first; i >= 0; i--)
        first = weights[i] == 1 || weights[first] == 0 ? i : first;
    for (int n = 0, i = first; n < desc->terms; i = (first + ++n) % desc->terms) {
        if (weights[i] == 0)
            continue;
        expr_id term = expr_convert(
            e, type, expr_load(e, desc->term_step ? port : port + i, i * desc->term_step));
        expr_id weight = expr_number(e, type, weights[i]);
        expr_id product = weights[i] == 1 ? term : expr_mul(e, term, weight);

        if (n == 0)
            sum = product;
        else
            sum =
                sums_are_floats(desc) ? expr_fma(e, term, weight, sum) : expr_add(e, sum, product);
    }
    return sum;
}

rvg_status weighted_sums_create(struct kernel_set *set, const struct weighted_sums *desc,
                                struct kernel *kernel)
{
    const struct kernel_request request = {rvv_weighted_sums_create, desc, {{desc, sizeof *desc}}};
    struct port results = {desc->type == SUM_F16 ? RVG_F16 : RVG_F32};
    bool converts =
        sums_are_floats(desc) && !desc->term_step && desc->source.dtype != results.dtype;
    struct expr e = expr_make(set->arena);

    if (target_has_rvv(&set->target) && !converts)
        return generate_once(set, &request, kernel);
    expr_port(&e, results);
    for (int i = 0; i < (desc->term_step ? 1 : desc->terms); i++)
        expr_port(&e, desc->term_step ? results : desc->source);
    for (int i = 0; i < desc->results; i++)
        expr_store(&e, SUM_PORT_RESULTS, i * desc->result_step,
                   weighted_sum(&e, SUM_PORT_TERMS, desc, i));
    return stream_create_for(set, desc->name, &e, ALONG_ROWS, 0, desc->most_columns, kernel);
}
