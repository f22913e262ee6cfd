/* ONNX Runtime's MultiHeadAttention. */
#include "import/onnx/attention.h"

enum { QUERY, KEY, VALUE, BIAS, PADDING, SCORES_BIAS, PAST_KEY, PAST_VALUE, SHARED_PAST, BEAMS };

/* Of [batch, token, head, part, channel]. */
static struct value *unpacked(struct node *node, struct value *packed, int64_t part)
{
    struct value *x = onnx_slice(node, packed, 3, part, 1);

    return onnx_reshape(node, x,
                        INTS(x->desc.dims[0], x->desc.dims[1], onnx_product(node, x, 2, 5)));
}

/* The queries, keys and values, split into heads. Keys that come split already have their bias. */
static void read_projections(struct node *node, struct value *parts[3])
{
    struct value *bias = onnx_optional(node, BIAS), *packed = NULL;
    int64_t heads = onnx_int(node, "num_heads", 0), first = 0, start = 0;

    for (int i = QUERY; i <= VALUE; i++) {
        struct value *x = packed ? packed : onnx_input(node, i);

        onnx_has_dims(node, x);
        if (x->desc.rank == 5) {
            first = packed ? first : i;
            x = unpacked(node, packed = x, i - first);
        }
        if (bias && x->desc.rank == 3) {
            x = onnx_rounded(
                node, APPLY(node, "Add", x, onnx_slice(node, bias, 0, start, x->desc.dims[2])));
            start += x->desc.dims[2];
        }
        parts[i] = onnx_split_heads(node, x, heads);
    }
}

/* As a bias of the scores: padding is not hidden, but made unlikely by `mask_filter_value`. */
static struct value *read_padding(struct node *node, struct value *key)
{
    struct value *mask = onnx_optional(node, PADDING), *is_kept;
    float filter = onnx_float(node, "mask_filter_value", -10000);

    if (!mask || !onnx_has_dims(node, mask))
        return NULL;
    int64_t *dims = mask->desc.dims, batch = key->desc.dims[BATCH];

    if (mask->desc.rank == 1) {
        onnx_supports(node, dims[0] == batch, "a key_padding_mask of starts and ends");
        is_kept = APPLY(node, "Less", onnx_iota(node, mask->desc.dtype, key->desc.dims[TOKEN]),
                        onnx_reshape(node, mask, INTS(batch, 1, 1, 1)));
    } else {
        mask = onnx_reshape(node, mask,
                            mask->desc.rank == 2 ? INTS(batch, 1, 1, dims[1])
                                                 : INTS(batch, 1, dims[1], dims[2]));
        is_kept = APPLY(node, "Greater", mask, onnx_integer(node, mask, 0));
    }
    return APPLY(node, "Select", is_kept, onnx_scalar(node, &node->nothing, 0),
                 onnx_scalar(node, &node->nothing, filter));
}

void onnx_map_multi_head_attention(struct node *node)
{
    onnx_accept_open(node);
    struct value *parts[3], *bias = onnx_optional(node, SCORES_BIAS);
    struct attention a = {.past = onnx_optional(node, PAST_KEY)};

    onnx_supports(node, !onnx_optional(node, SHARED_PAST), "past_sequence_length");
    onnx_supports(node, !onnx_optional(node, BEAMS), "cache_indirection");
    onnx_round_once(node);
    read_projections(node, parts);
    a.query = parts[QUERY];
    a.key = onnx_after_past(node, parts[KEY], PAST_KEY);
    a.value = onnx_after_past(node, parts[VALUE], PAST_VALUE);
    a.mask = read_padding(node, a.key);
    if (bias)
        a.mask = a.mask ? APPLY(node, "Add", a.mask, bias) : bias;
    a.scale = onnx_float(node, "scale", 0);
    a.scale = a.scale ? a.scale : onnx_usual_scale(a.query);
    if (onnx_int(node, "unidirectional", 0) && a.query->desc.dims[TOKEN] != 1)
        a.causal = a.past ? "bottom_right" : "top_left";
    onnx_give(node, onnx_merge_heads(node, onnx_attend(node, &a, NULL)));
    onnx_give(node, a.key);
    onnx_give(node, a.value);
}
