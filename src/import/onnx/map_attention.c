/* Attention and RotaryEmbedding, in the pieces that the shipped patterns fuse. */
#include <math.h>

#include "import/onnx/mappings.h"

/* The axes of a tensor that is split into heads. */
enum { BATCH, HEAD, TOKEN, CHANNEL, SPLIT_RANK };
enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, NONPAD_LENGTHS };
enum scores_stage { AFTER_SCALE, AFTER_SOFTCAP, AFTER_MASK, AFTER_SOFTMAX, STAGE_COUNT };

/* Gives [batch, head, token, channel], from that or from [batch, token, head * channel]. */
static struct value *split_heads(struct node *node, struct value *x, const char *attribute)
{
    int64_t heads = onnx_int(node, attribute, 0), *dims = x->desc.dims;

    onnx_has_shape(node, x);
    if (x->desc.rank == SPLIT_RANK ||
        !onnx_require(node, x->desc.rank == 3 && heads > 0,
                      "'%s' must have rank 4, or rank 3 with attribute '%s'", x->name, attribute))
        return x;
    x = onnx_reshape(node, x, INTS(dims[0], dims[1], heads, dims[2] / heads));
    return onnx_transpose(node, x, INTS(0, 2, 1, 3));
}

/* Gives `x` the rank of the node's first input. */
static struct value *merge_heads(struct node *node, struct value *x)
{
    if (onnx_input(node, 0)->desc.rank == SPLIT_RANK)
        return x;
    x = onnx_transpose(node, x, INTS(0, 2, 1, 3));
    return onnx_reshape(node, x, INTS(x->desc.dims[0], x->desc.dims[1], onnx_extent(x, 2, 4)));
}

static struct value *with_past(struct node *node, size_t input, size_t past_input)
{
    struct value *x = split_heads(node, onnx_input(node, input), "kv_num_heads");
    struct value *past = onnx_optional(node, past_input);

    x = past ? onnx_concat(node, past, x, TOKEN) : x;
    onnx_has_shape(node, x);
    return x;
}

/* Query heads that share a key head get an axis of their own, which keys and values broadcast
 * over: [batch, key head, query head of that, ...]. The rules grouped_keys and grouped_values give
 * an exporter's ops the same form. */
static struct value *grouped(struct node *node, struct value *x, int64_t key_heads, int64_t sharing)
{
    int64_t dims[SPLIT_RANK] = {1, 1, 1, 1};

    if (sharing == 1 ||
        !onnx_require(node, x->desc.rank <= SPLIT_RANK, "the mask's rank is over 4"))
        return x;
    for (int axis = 0; axis < x->desc.rank; axis++)
        dims[SPLIT_RANK - x->desc.rank + axis] = x->desc.dims[axis];

    int64_t outer = dims[HEAD] == 1 ? 1 : key_heads;

    return onnx_reshape(node, x,
                        INTS(dims[BATCH], outer, dims[HEAD] / outer, dims[TOKEN], dims[CHANNEL]));
}

static struct value *index_along(struct node *node, struct value *x, int axis)
{
    return onnx_apply(node,
                      (struct op_call){"GenIndex", OPERANDS(x), RVG_ATTRS(RVG_INT("axis", axis))});
}

static struct value *hide_unless(struct node *node, struct value *visible, struct value *scores)
{
    return APPLY(node, "Select", visible, scores, onnx_scalar(node, scores, -INFINITY));
}

/* A query sees the past and the new keys up to its own position. */
static struct value *hide_future(struct node *node, struct value *scores)
{
    struct value *past = onnx_optional(node, PAST_KEY);
    struct value *row = index_along(node, scores, scores->desc.rank - 2);
    struct value *column = index_along(node, scores, scores->desc.rank - 1);

    if (past)
        row = APPLY(node, "Add", row, onnx_integer(node, row, past->desc.dims[TOKEN]));
    return hide_unless(node, APPLY(node, "GreaterEqual", row, column), scores);
}

/* A bias of -inf hides a score even if that is NaN or +inf, as those of padding may be. */
static struct value *biased(struct node *node, struct value *scores, struct value *bias)
{
    bias = onnx_is_integer(bias->desc.dtype) ? onnx_cast(node, bias, RVG_F32) : bias;
    bias = onnx_broadcast(node, bias, DIMS(scores->desc)); /* so that the comparison is fused too */

    struct value *sum = APPLY(node, "Add", scores, bias);

    return APPLY(node, "Select", APPLY(node, "Equal", bias, onnx_scalar(node, bias, -INFINITY)),
                 bias, sum);
}

static struct value *masked(struct node *node, struct value *scores, int64_t key_heads,
                            int64_t sharing)
{
    struct value *mask = onnx_optional(node, MASK);

    if (mask && onnx_has_shape(node, mask)) {
        bool is_boolean = mask->desc.dtype == RVG_BOOLEAN;
        int last = onnx_axis(node, -1, mask->desc.rank);
        int64_t missing = scores->desc.dims[scores->desc.rank - 1] - mask->desc.dims[last];

        if (node->opset >= 24 && missing > 0) /* a short mask hides the keys past its end */
            mask = onnx_pad(node, mask, last, 0, missing,
                            onnx_scalar(node, mask, is_boolean ? 0 : -INFINITY));
        mask = grouped(node, mask, key_heads, sharing);
        scores = is_boolean ? hide_unless(node, mask, scores) : biased(node, scores, mask);
    }
    return onnx_int(node, "is_causal", 0) ? hide_future(node, scores) : scores;
}

static struct value *capped(struct node *node, struct value *scores)
{
    float softcap = onnx_float(node, "softcap", 0);

    if (softcap == 0)
        return scores;

    struct value *cap = onnx_scalar(node, scores, softcap);

    return APPLY(node, "Multiply", APPLY(node, "Tanh", APPLY(node, "Divide", scores, cap)), cap);
}

/* A query that sees no key gets weights of 0. */
static struct value *weights_of(struct node *node, struct value *scores)
{
    return onnx_apply(
        node, (struct op_call){"SoftMax", OPERANDS(scores),
                               RVG_ATTRS(RVG_INT("axis", -1), RVG_STRING("mode", "inf_as_zero"))});
}

static struct value *ungrouped(struct node *node, struct value *x)
{
    int64_t *dims = x->desc.dims;

    return x->desc.rank <= SPLIT_RANK
               ? x
               : onnx_reshape(node, x, INTS(dims[0], onnx_extent(x, 1, 3), dims[3], dims[4]));
}

void onnx_map_attention(struct node *node)
{
    struct value *q = split_heads(node, onnx_input(node, QUERY), "q_num_heads");
    struct value *k = with_past(node, KEY, PAST_KEY), *v = with_past(node, VALUE, PAST_VALUE);
    int64_t heads = k->desc.dims[HEAD], shown = onnx_int(node, "qk_matmul_output_mode", 0);
    float scale = onnx_float(node, "scale", (float)(1 / sqrt((double)q->desc.dims[CHANNEL])));
    struct value *stages[STAGE_COUNT];

    onnx_round_once(node);
    onnx_attribute(node, "softmax_precision"); /* it is computed in f32 */
    onnx_supports(node, !onnx_optional(node, NONPAD_LENGTHS), "nonpad_kv_seqlen");
    onnx_require(node, shown >= 0 && shown < STAGE_COUNT, "qk_matmul_output_mode is out of range");
    if (!onnx_require(node, heads > 0 && q->desc.dims[HEAD] % heads == 0,
                      "the query's heads are no multiple of the key's"))
        return;

    int64_t sharing = q->desc.dims[HEAD] / heads;
    struct value *rows = grouped(node, q, heads, sharing), *keys = grouped(node, k, heads, sharing);
    struct value *scores =
        onnx_apply(node, (struct op_call){"MatMul", OPERANDS(rows, keys),
                                          RVG_ATTRS(RVG_INT("transpose_b", true))});

    stages[AFTER_SCALE] = APPLY(node, "Multiply", scores, onnx_scalar(node, scores, scale));
    if (node->status != RVG_OK)
        return;
    stages[AFTER_SOFTCAP] = capped(node, stages[AFTER_SCALE]);
    stages[AFTER_MASK] = masked(node, stages[AFTER_SOFTCAP], heads, sharing);
    stages[AFTER_SOFTMAX] = weights_of(node, stages[AFTER_MASK]);

    struct value *y =
        APPLY(node, "MatMul", stages[AFTER_SOFTMAX], grouped(node, v, heads, sharing));

    onnx_give(node, merge_heads(node, ungrouped(node, onnx_rounded(node, y))));
    onnx_give(node, k);
    onnx_give_as(node, v, v->desc.dtype);
    if (onnx_wants(node, 3))
        onnx_give(node, ungrouped(node, stages[shown]));
}

/* Gives [batch, 1, token, pair], with a last axis of 1 where pairs are neighbours. */
static struct value *angles(struct node *node, size_t input, bool interleaved)
{
    struct value *table = onnx_input(node, input), *positions = onnx_optional(node, 3);

    table = positions ? onnx_gather(node, table, positions, 0) : table;

    int64_t *dims = table->desc.dims;

    onnx_require(node, table->desc.rank == 3, "the tables and positions do not give rank 3");
    return onnx_reshape(node, table,
                        interleaved ? INTS(dims[0], 1, dims[1], dims[2], 1)
                                    : INTS(dims[0], 1, dims[1], dims[2]));
}

/* One step computes both halves. The rule rotary_embedding makes another form, which post-ops can
 * join, but which models 2 to 5 times slower on these tables of half the width. */
void onnx_map_rotary_embedding(struct node *node)
{
    struct value *x = split_heads(node, onnx_input(node, 0), "num_heads");
    bool interleaved = onnx_int(node, "interleaved", 0);
    int64_t *dims = x->desc.dims, width = onnx_int(node, "rotary_embedding_dim", 0);

    onnx_round_once(node);
    width = width ? width : dims[CHANNEL];
    onnx_require(node, width % 2 == 0, "it rotates an odd number of channels");

    struct value *pairs = onnx_slice(node, x, CHANNEL, 0, width);
    rvg_tensor_desc rotated = pairs->desc;
    int axis = CHANNEL + interleaved;
    int64_t half = interleaved ? 1 : width / 2;

    if (interleaved)
        pairs = onnx_reshape(node, pairs, INTS(dims[BATCH], dims[HEAD], dims[TOKEN], width / 2, 2));

    struct value *cosine = angles(node, 1, interleaved), *sine = angles(node, 2, interleaved);
    struct value *a = onnx_slice(node, pairs, axis, 0, half);
    struct value *b = onnx_slice(node, pairs, axis, half, half);
    struct value *a_cos = APPLY(node, "Multiply", a, cosine),
                 *a_sin = APPLY(node, "Multiply", a, sine);
    struct value *real = APPLY(node, "Subtract", a_cos, APPLY(node, "Multiply", b, sine));
    struct value *imaginary = APPLY(node, "Add", a_sin, APPLY(node, "Multiply", b, cosine));

    real = onnx_rounded(node, real);
    imaginary = onnx_rounded(node, imaginary);

    struct value *y = onnx_reshape(node, onnx_concat(node, real, imaginary, axis), DIMS(rotated));

    if (node->status == RVG_OK && width < dims[CHANNEL])
        y = onnx_concat(node, y, onnx_slice(node, x, CHANNEL, width, dims[CHANNEL] - width),
                        CHANNEL);
    onnx_give(node, merge_heads(node, y));
}
