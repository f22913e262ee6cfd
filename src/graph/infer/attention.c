/* Attention. Lengths are only passed on or compared for equality, so they may be open. */
#include <inttypes.h>

#include "base/dtype.h"
#include "graph/infer/infer.h"

enum { BATCH, HEAD, TOKEN, CHANNEL, RANK };
enum { QUERY, KEY, VALUE, FIRST_OPTIONAL };

/* Input `slot` with its rank made known. */
static rvg_status read_heads(const struct inference *inference, size_t slot, rvg_tensor_desc *desc)
{
    static const rvg_tensor_desc any = {
        .rank = RANK, .dims = {RVG_UNKNOWN, RVG_UNKNOWN, RVG_UNKNOWN, RVG_UNKNOWN}};

    *desc = *input_desc(inference, slot);
    if (desc->rank == RVG_UNKNOWN)
        set_shape(desc, &any);
    if (desc->rank != RANK)
        return RVG_FAIL(RVG_INVALID,
                        "input %zu is %s, and must be [batch, heads, tokens, channels]", slot,
                        rvg_desc_format(desc).text);
    if (desc->dims[HEAD] == 0 || desc->dims[CHANNEL] == 0)
        return RVG_FAIL(RVG_INVALID, "input %zu has no heads or no channels", slot);
    RVG_TRY(check_fixed(desc->dims[HEAD], "the number of heads"));
    return check_fixed(desc->dims[CHANNEL], "the size of a head");
}

/* The mask's last axis is the keys', and may have any length. */
static rvg_status check_mask(const rvg_tensor_desc *mask, const rvg_tensor_desc *query)
{
    rvg_tensor_desc scores = *query;

    if (mask->rank == RVG_UNKNOWN)
        return RVG_OK;
    if (mask->rank == 0 || (!dtype_is_float(mask->dtype) && mask->dtype != RVG_BOOLEAN))
        return RVG_FAIL(RVG_INVALID, "the mask is %s, and must be rows of floats or booleans",
                        rvg_desc_format(mask).text);
    scores.dims[CHANNEL] = mask->dims[mask->rank - 1];
    RVG_TRY_AT(check_broadcasts_to(mask, &scores), "the mask");
    return RVG_OK;
}

static rvg_status check_optional_inputs(const struct inference *inference, rvg_tensor_desc *query)
{
    size_t slot = FIRST_OPTIONAL, count = inference->op->input_count;

    for (size_t i = slot; i < count; i++)
        if (input_desc(inference, i)->dtype == RVG_DTYPE_UNKNOWN)
            return RVG_OK;
    if (slot < count && dtype_is_index(input_desc(inference, slot)->dtype))
        RVG_TRY(check_batch_indices(input_desc(inference, slot++), "lengths", &query->dims[BATCH]));
    if (slot + 1 < count)
        return RVG_FAIL(RVG_INVALID, "of five inputs, the fourth must be s32 or s64 lengths");
    return slot < count ? check_mask(input_desc(inference, slot), query) : RVG_OK;
}

static rvg_status check_attributes(const struct op *op)
{
    int64_t window = op_int(op, "window");

    if (window < 0 || window > INT32_MAX || (window && op_string_is(op, "causal", "none")))
        return RVG_FAIL(RVG_INVALID, "a window of %" PRId64 " is out of range, or not causal",
                        window);
    return RVG_OK;
}

rvg_status infer_attention(struct inference *inference)
{
    rvg_tensor_desc query, key, value;

    RVG_TRY(check_attributes(inference->op));
    RVG_TRY(read_heads(inference, QUERY, &query));
    RVG_TRY(read_heads(inference, KEY, &key));
    RVG_TRY(read_heads(inference, VALUE, &value));
    if (!unify_dims(&key.dims[BATCH], value.dims[BATCH]) ||
        !unify_dims(&key.dims[HEAD], value.dims[HEAD]) ||
        !unify_dims(&key.dims[TOKEN], value.dims[TOKEN]))
        return RVG_FAIL(RVG_INVALID, "the keys are %s and the values %s",
                        rvg_desc_format(&key).text, rvg_desc_format(&value).text);
    if (!unify_dims(&query.dims[BATCH], key.dims[BATCH]) ||
        !unify_dims(&query.dims[CHANNEL], key.dims[CHANNEL]) ||
        (query.dims[HEAD] > 0 && key.dims[HEAD] > 0 && query.dims[HEAD] % key.dims[HEAD]))
        return RVG_FAIL(RVG_INVALID,
                        "queries %s must have the batch and the channels of keys %s, and a "
                        "multiple of their heads",
                        rvg_desc_format(&query).text, rvg_desc_format(&key).text);
    RVG_TRY(check_optional_inputs(inference, &query));
    query.dims[CHANNEL] = value.dims[CHANNEL];
    set_shape(inference->outputs, &query);
    allow_declared_float(inference);
    return RVG_OK;
}
