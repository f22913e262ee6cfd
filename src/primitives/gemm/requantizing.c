#include "primitives/gemm/requantizing.h"

#include <math.h>

#include "base/dtype.h"
#include "cpu/elementary.h"

/* It walks back from the store. */
struct walk {
    const struct chain_desc *chain;
    rvg_dtype dtype; /* of all bytes */
    int lowest;
    struct value value;
};

/* The post-op that makes a value, if it is this function and gives this type. */
static const struct post_op *maker(const struct walk *w, struct value value, const char *function,
                                   rvg_dtype dtype)
{
    const struct post_op *op =
        value.kind == VALUE_POST_OP ? &w->chain->ops->ops[value.index] : NULL;

    return op && op->dtype == dtype && post_op_is(op, function) ? op : NULL;
}

static bool is_argument(const struct walk *w, struct value value, rvg_dtype dtype)
{
    return value.kind == VALUE_ARG && w->chain->desc->args[value.index].memory.dtype == dtype;
}

static bool read_byte(const struct walk *w, float literal, int32_t *byte)
{
    if (!(literal >= (float)w->lowest && literal <= (float)(w->lowest + UINT8_MAX)))
        return false;
    *byte = (int32_t)literal;
    return (float)*byte == literal;
}

/* Of a quantize or a dequantize. With such scales nothing overflows, and no guard is needed. */
static bool read_scaling(const struct walk *w, const struct post_op *op, float *scale,
                         int32_t *zero)
{
    if (!op || op->inputs[1].kind != VALUE_PARAM || op->inputs[2].kind != VALUE_PARAM)
        return false;
    *scale = op->params[op->inputs[1].index];
    return *scale > 0x1p-40f && *scale < 0x1p40f &&
           read_byte(w, op->params[op->inputs[2].index], zero);
}

/* quantize(relu?(dequantize(value) + dequantize(residual))), with the terms in either order. */
static void match_sum(struct walk *w, struct requantizing *match)
{
    const struct post_op *rounds_first = maker(w, w->value, "quantize_round_first", w->dtype);
    const struct post_op *quantize =
        rounds_first ? rounds_first : maker(w, w->value, "quantize", w->dtype);
    struct quantized_sum *sum = &match->numbers.sum;
    int32_t zero;

    if (!read_scaling(w, quantize, &sum->scale, &zero))
        return;
    const struct post_op *relu = maker(w, quantize->inputs[0], "relu", RVG_F32);
    const struct post_op *add = maker(w, (relu ? relu : quantize)->inputs[0], "add", RVG_F32);

    sum->inverse = 1 / sum->scale;
    sum->before = rounds_first ? INTEGER_SHIFTER : (float)zero;
    sum->after = rounds_first ? INTEGER_SHIFTER - (float)zero : 0;
    sum->least = relu ? zero : w->lowest;
    for (int first = 0; add && first < 2 && !match->adds_residual; first++) {
        const struct post_op *terms[] = {maker(w, add->inputs[first], "dequantize", RVG_F32),
                                         maker(w, add->inputs[!first], "dequantize", RVG_F32)};

        if (read_scaling(w, terms[0], &sum->scales[0], &sum->zeros[0]) &&
            read_scaling(w, terms[1], &sum->scales[1], &sum->zeros[1]) &&
            is_argument(w, terms[1]->inputs[0], w->dtype)) {
            match->adds_residual = true;
            match->residual = terms[1]->inputs[0].index;
            w->value = terms[0]->inputs[0];
        }
    }
}

static rvg_status match_table(struct walk *w, struct arena *arena, struct requantizing *match)
{
    const struct post_ops *ops = w->chain->ops;
    const struct byte_table *table = NULL;

    if (w->value.kind == VALUE_POST_OP && ops->ops[w->value.index].dtype == w->dtype)
        RVG_TRY(byte_table_of(w->chain->desc, ops, w->value.index, arena, &table));
    if (table) {
        match->form.looks_up = !table->is_identity;
        match->numbers.table = table->entries;
        w->value = table->key;
    }
    return RVG_OK;
}

static void match_clamp(struct walk *w, struct requantizing *match)
{
    const struct post_op *clamp = maker(w, w->value, "clamp", w->dtype);
    struct requantization *numbers = &match->numbers;

    match->form.clamps = clamp && read_byte(w, clamp->params[0], &numbers->low) &&
                         read_byte(w, clamp->params[1], &numbers->high) &&
                         numbers->low <= numbers->high;
    if (match->form.clamps)
        w->value = clamp->inputs[0];
}

rvg_status match_requantizing(const struct chain_desc *chain, struct arena *arena,
                              struct requantizing *match)
{
    const struct store *store = chain->ops->stores;
    rvg_dtype dtype = chain->desc->args[store->arg].memory.dtype;
    struct walk w = {chain, dtype, dtype == RVG_S8 ? INT8_MIN : 0, store->value};

    *match = (struct requantizing){.form.is_unsigned = dtype == RVG_U8};
    if (!is_integer_byte(dtype))
        return RVG_OK;
    match_sum(&w, match);
    RVG_TRY(match_table(&w, arena, match));
    match_clamp(&w, match);
    const struct post_op *scaled = maker(&w, w.value, "multiplyadd", dtype);

    if (scaled && scaled->inputs[0].kind == VALUE_RESULT &&
        is_argument(&w, scaled->inputs[1], RVG_F32) &&
        is_argument(&w, scaled->inputs[2], RVG_F32)) {
        match->form.applies = true;
        match->scale = scaled->inputs[1].index;
        match->bias = scaled->inputs[2].index;
    }
    return RVG_OK;
}
