/* ONNX Runtime's MultiHeadAttention, and its Attention and QAttention, which project their input
 * themselves. */
#include <math.h>

#include "import/onnx/attention.h"
#include "import/onnx/quantization.h"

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

/* [batch, 1, 1, key]. The mask has each sequence's end, and after those it may have its start. */
static struct value *keys_in_ranges(struct node *node, struct value *mask, int64_t batch,
                                    int64_t keys)
{
    struct value *key = onnx_iota(node, mask->desc.dtype, keys);
    struct ints column = INTS(batch, 1, 1, 1);
    int64_t count = mask->desc.dims[0];
    bool has_starts = count == onnx_derive(node, RVG_DIM_MULTIPLY, batch, 2);

    if (!has_starts)
        onnx_equate(node, count, batch, "the batches of the mask and the keys");
    struct value *ends = onnx_reshape(node, onnx_slice(node, mask, 0, 0, batch), column);
    struct value *is_kept = APPLY(node, "Less", key, ends);

    if (!has_starts)
        return is_kept;
    struct value *starts = onnx_reshape(node, onnx_slice(node, mask, 0, batch, batch), column);

    return APPLY(node, "And", is_kept, APPLY(node, "GreaterEqual", key, starts));
}

/* [batch, 1, query or 1, key], from a mask with an entry for each key. One of rank 4 has room for
 * the longest sequence. */
static struct value *keys_marked(struct node *node, struct value *mask, const struct attention *a)
{
    const int64_t *dims = mask->desc.dims;
    int64_t queries = a->query->desc.dims[TOKEN], keys = a->key->desc.dims[TOKEN];

    if (mask->desc.rank == SPLIT_RANK) {
        int64_t first = onnx_derive(node, RVG_DIM_SUBTRACT, keys, queries);

        mask = onnx_slice(node, onnx_slice(node, mask, 2, first, queries), 3, 0, keys);
    } else if (onnx_require(node, mask->desc.rank == 2 || mask->desc.rank == 3,
                            "the mask must have a rank from 1 to 4")) {
        mask = onnx_reshape(node, mask,
                            mask->desc.rank == 2 ? INTS(dims[0], 1, 1, dims[1])
                                                 : INTS(dims[0], 1, dims[1], dims[2]));
        if (dims[0] != 1)
            onnx_equate_axis(node, mask, a->key, BATCH);
    }
    return APPLY(node, "Greater", mask, onnx_integer(node, mask, 0));
}

/* As a bias of the scores: padding is not hidden, but made unlikely by `filter`. One entry for many
 * keys is a placeholder, which is not read. */
static struct value *padding_bias(struct node *node, struct value *mask, const struct attention *a,
                                  float filter)
{
    if (!mask || !onnx_has_dims(node, mask) || (mask->desc.rank == 2 && mask->desc.dims[1] == 1))
        return NULL;
    const int64_t *dims = a->key->desc.dims;
    struct value *is_kept = mask->desc.rank == 1
                                ? keys_in_ranges(node, mask, dims[BATCH], dims[TOKEN])
                                : keys_marked(node, mask, a);

    return APPLY(node, "Select", is_kept, onnx_scalar(node, &node->nothing, 0),
                 onnx_scalar(node, &node->nothing, filter));
}

/* Reads the attributes that the three operators share, and gives the first output. */
static void give_attended(struct node *node, struct attention a, struct value *padding,
                          struct value *bias)
{
    float filter = onnx_float(node, "mask_filter_value", -10000);

    a.mask = padding_bias(node, padding, &a, filter);
    a.mask = a.mask ? onnx_plus(node, a.mask, bias) : bias;
    a.mask_is_finite = !bias && isfinite(filter);
    a.scale = onnx_float(node, "scale", 0);
    a.scale = a.scale ? a.scale : onnx_usual_scale(a.query);
    if (onnx_int(node, "unidirectional", 0) && a.query->desc.dims[TOKEN] != 1)
        a.causal = a.past ? "bottom_right" : "top_left";
    onnx_give(node, onnx_merge_heads(node, onnx_attend(node, &a, NULL)));
}

void onnx_map_multi_head_attention(struct node *node)
{
    onnx_accept_open(node);
    struct value *parts[3];
    struct attention a = {.past = onnx_past_length(node, PAST_KEY)};

    onnx_supports(node, !onnx_optional(node, SHARED_PAST), "past_sequence_length");
    onnx_supports(node, !onnx_optional(node, BEAMS), "cache_indirection");
    onnx_round_once(node);
    read_projections(node, parts);
    a.query = parts[QUERY];
    a.key = onnx_after_past(node, parts[KEY], PAST_KEY);
    a.value = onnx_after_past(node, parts[VALUE], PAST_VALUE);
    give_attended(node, a, onnx_optional(node, PADDING), onnx_optional(node, SCORES_BIAS));
    onnx_give(node, a.key);
    onnx_give(node, a.value);
}

/* The queries, keys and values lie side by side in the rows of `projected`. */
static void split_projections(struct node *node, struct value *projected, struct value *parts[3])
{
    struct ints widths = onnx_ints(node, "qkv_hidden_sizes");
    int64_t heads = onnx_int(node, "num_heads", 0), all = projected->desc.dims[2], start = 0;

    onnx_require(node, projected->desc.rank == 3, "its input must have rank 3");
    onnx_require(node, !widths.count || widths.count == 3, "qkv_hidden_sizes needs three sizes");
    for (size_t i = QUERY; i <= VALUE; i++) {
        int64_t width = i < widths.count ? widths.items[i] : all / 3;
        bool fits = i < VALUE ? width <= all - start : width == all - start;

        if (!onnx_require(node, fits && width > 0 && heads > 0 && width % heads == 0,
                          "its weights do not part into heads of queries, keys and values"))
            width = 0;
        parts[i] = onnx_split_heads(node, onnx_slice(node, projected, 2, start, width), heads);
        start += width;
    }
}

/* A cache is [2, batch, head, token, channel]: the keys, and then the values. */
static struct value *stacked(struct node *node, struct value *key, struct value *value)
{
    const int64_t *dims = key->desc.dims;
    struct ints half = INTS(1, dims[BATCH], dims[HEAD], dims[TOKEN], dims[CHANNEL]);

    key = onnx_reshape(node, key, half);
    return onnx_concat(node, key, onnx_reshape(node, value, half), 0);
}

static struct value *cached(struct node *node, struct value *cache, int half)
{
    if (!onnx_require(node, cache->desc.rank == SPLIT_RANK + 1, "its past must have rank 5"))
        return &node->nothing;
    return onnx_reshape(node, onnx_slice(node, cache, 0, half, 1),
                        (struct ints){cache->desc.dims + 1, SPLIT_RANK});
}

static void give_self_attention(struct node *node, struct value *projected, struct value *padding,
                                struct value *past, struct value *bias)
{
    struct value *parts[3], *present = NULL;

    onnx_supports(node, !onnx_int(node, "do_rotary", 0), "do_rotary");
    onnx_attribute(node, "rotary_embedding_dim");
    onnx_supports(node, !onnx_int(node, "past_present_share_buffer", 0),
                  "past_present_share_buffer");
    split_projections(node, projected, parts);

    struct attention a = {parts[QUERY], parts[KEY], parts[VALUE]};

    if (past || onnx_wants(node, 1))
        present = stacked(node, a.key, a.value);
    if (past) {
        a.past = &past->desc.dims[1 + TOKEN];
        present = onnx_concat(node, past, present, 1 + TOKEN);
        a.key = cached(node, present, 0);
        a.value = cached(node, present, 1);
    }
    give_attended(node, a, padding, bias);
    onnx_give(node, present);
}

void onnx_map_self_attention(struct node *node)
{
    enum { X, WEIGHTS, WEIGHTS_BIAS, MASK, PAST, ATTENTION_BIAS, PAST_LENGTH };
    struct value *x = onnx_open_input(node, X);
    struct value *projected =
        APPLY(node, "MatMul", x, onnx_input(node, WEIGHTS), onnx_optional(node, WEIGHTS_BIAS));

    onnx_supports(node, !onnx_optional(node, PAST_LENGTH), "past_sequence_length");
    onnx_round_once(node);
    give_self_attention(node, projected, onnx_optional(node, MASK), onnx_optional(node, PAST),
                        onnx_optional(node, ATTENTION_BIAS));
}

/* Only its projection is quantised. */
void onnx_map_quantized_attention(struct node *node)
{
    enum { X, WEIGHTS, WEIGHTS_BIAS, SCALES, MASK = SCALES + 2, ZEROS, PAST = ZEROS + 2 };
    struct quantized_value operands[2];

    for (int i = X; i <= WEIGHTS; i++) {
        operands[i].integers = onnx_open_input(node, i);
        operands[i].grid =
            (struct grid){onnx_input(node, SCALES + i), onnx_optional(node, ZEROS + i)};
    }
    struct value *bias = onnx_input(node, WEIGHTS_BIAS);
    struct value *projected = onnx_scaled_product(node, operands[X], operands[WEIGHTS]);

    projected = onnx_cast(node, projected, bias->desc.dtype);
    give_self_attention(node, APPLY(node, "Add", projected, bias), onnx_optional(node, MASK),
                        onnx_optional(node, PAST), NULL);
}
