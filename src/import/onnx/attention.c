/* Attention as one op, or in the pieces that the shipped patterns fuse. */
#include "import/onnx/attention.h"

#include <math.h>

/* With more, and nothing to skip, a loop of plain steps is the faster. */
enum { FEW_QUERIES = 32 };

struct value *onnx_split_heads(struct node *node, struct value *x, int64_t heads)
{
    int64_t *dims = x->desc.dims;

    onnx_has_dims(node, x);
    onnx_supports(node,
                  x->desc.rank == 3
                      ? !rvg_dim_is_open(dims[2])
                      : !rvg_dim_is_open(dims[HEAD]) && !rvg_dim_is_open(dims[CHANNEL]),
                  "an open number of heads or channels");
    if (x->desc.rank == SPLIT_RANK ||
        !onnx_require(node, x->desc.rank == 3 && heads > 0,
                      "'%s' must have rank 4, or rank 3 and a number of heads", x->name))
        return x;
    x = onnx_reshape(node, x, INTS(dims[0], dims[1], heads, dims[2] / heads));
    return onnx_transpose(node, x, INTS(0, 2, 1, 3));
}

struct value *onnx_merge_heads(struct node *node, struct value *x)
{
    if (onnx_input(node, 0)->desc.rank == SPLIT_RANK)
        return x;
    x = onnx_transpose(node, x, INTS(0, 2, 1, 3));
    return onnx_reshape(node, x, INTS(x->desc.dims[0], x->desc.dims[1], onnx_extent(x, 2, 4)));
}

void onnx_equate_axis(struct node *node, const struct value *a, const struct value *b, int axis)
{
    if (a && b && axis < a->desc.rank && axis < b->desc.rank)
        onnx_equate(node, a->desc.dims[axis], b->desc.dims[axis],
                    axis == BATCH ? "the batches of its inputs" : "the lengths of its inputs");
}

struct value *onnx_after_past(struct node *node, struct value *x, size_t past_input)
{
    struct value *past = onnx_optional(node, past_input);

    x = past ? onnx_concat(node, past, x, TOKEN) : x;
    onnx_has_dims(node, x);
    return x;
}

const int64_t *onnx_past_length(struct node *node, size_t past_input)
{
    const struct value *past = onnx_optional(node, past_input);

    return past ? &past->desc.dims[TOKEN] : NULL;
}

float onnx_usual_scale(const struct value *query)
{
    return (float)(1 / sqrt((double)query->desc.dims[CHANNEL]));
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

static struct value *size_like(struct node *node, const struct value *like, int64_t size)
{
    return onnx_cast(node, onnx_dim_value(node, size), like->desc.dtype);
}

static struct value *is_near(struct node *node, struct value *from, struct value *to,
                             int64_t window)
{
    return APPLY(node, "Less", APPLY(node, "Subtract", to, from), size_like(node, to, window));
}

/* Hides keys by their position, and by how far that is from the query's. */
static struct value *hide_by_position(struct node *node, const struct attention *a,
                                      struct value *scores)
{
    int last = scores->desc.rank - 1;
    struct value *query = index_along(node, scores, last - 1),
                 *key = index_along(node, scores, last);

    if (a->past)
        query = APPLY(node, "Add", query, size_like(node, query, *a->past));
    if (a->lengths) {
        struct ints column = {(int64_t[]){scores->desc.dims[BATCH], 1, 1, 1, 1}, last + 1};
        struct value *length =
            onnx_reshape(node, onnx_cast(node, a->lengths, key->desc.dtype), column);

        scores = hide_unless(node, APPLY(node, "Less", key, length), scores);
        length = APPLY(node, "Subtract", length, size_like(node, key, scores->desc.dims[last - 1]));
        query = APPLY(node, "Add", query, length);
    }
    if (a->causal)
        scores = hide_unless(node, APPLY(node, "GreaterEqual", query, key), scores);
    if (a->window)
        scores = hide_unless(node, is_near(node, key, query, a->window), scores);
    if (a->window_ahead)
        scores = hide_unless(node, is_near(node, query, key, a->window_ahead), scores);
    return scores;
}

/* A bias of -inf hides a score even if that is NaN or +inf, as those of padding may be. */
static struct value *biased(struct node *node, struct value *scores, struct value *bias)
{
    bias = onnx_broadcast(node, bias, DIMS(scores->desc)); /* so that the comparison is fused too */

    struct value *sum = APPLY(node, "Add", scores, bias);

    return APPLY(node, "Select", APPLY(node, "Equal", bias, onnx_scalar(node, bias, -INFINITY)),
                 bias, sum);
}

/* A short mask hides the keys past its end. */
static struct value *masked(struct node *node, struct value *scores, const struct attention *a,
                            int64_t key_heads, int64_t sharing)
{
    struct value *mask = a->mask;
    bool is_boolean = mask->desc.dtype == RVG_BOOLEAN;
    int last = onnx_axis(node, -1, mask->desc.rank);
    int64_t keys = scores->desc.dims[scores->desc.rank - 1], length = mask->desc.dims[last];

    if (!rvg_dim_is_open(keys) && !rvg_dim_is_open(length) && length < keys)
        mask = onnx_pad(node, mask, last, 0, keys - length,
                        onnx_scalar(node, mask, is_boolean ? 0 : -INFINITY));
    onnx_equate(node, mask->desc.dims[last], keys, "the lengths of the mask and the keys");
    mask = grouped(node, mask, key_heads, sharing);
    if (is_boolean)
        return hide_unless(node, mask, scores);
    return a->mask_is_finite ? APPLY(node, "Add", scores, mask) : biased(node, scores, mask);
}

static struct value *capped(struct node *node, struct value *scores, float softcap)
{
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

static bool hides_by_position(const struct attention *a)
{
    return a->causal || a->lengths || a->window || a->window_ahead;
}

static struct value *attend_by_formula(struct node *node, const struct attention *a,
                                       struct value *stages[STAGE_COUNT])
{
    int64_t heads = a->key->desc.dims[HEAD], sharing = a->query->desc.dims[HEAD] / heads;
    struct value *rows = grouped(node, a->query, heads, sharing);
    struct value *keys = grouped(node, a->key, heads, sharing);
    struct value *x = onnx_apply(node, (struct op_call){"MatMul", OPERANDS(rows, keys),
                                                        RVG_ATTRS(RVG_INT("transpose_b", true))});
    struct value *found[STAGE_COUNT];

    found[AFTER_SCALE] = x = APPLY(node, "Multiply", x, onnx_scalar(node, x, a->scale));
    if (node->status != RVG_OK)
        return x;
    found[AFTER_SOFTCAP] = x = capped(node, x, a->softcap);
    x = a->mask ? masked(node, x, a, heads, sharing) : x;
    found[AFTER_MASK] = x = hides_by_position(a) ? hide_by_position(node, a, x) : x;
    found[AFTER_SOFTMAX] = x = weights_of(node, x);
    for (int stage = 0; stages && stage < STAGE_COUNT; stage++)
        stages[stage] = ungrouped(node, found[stage]);
    if (a->value->desc.dtype == RVG_F16) /* as in the op, so that the values are not widened */
        x = onnx_cast(node, x, RVG_F16);
    x = APPLY(node, "MatMul", x, grouped(node, a->value, heads, sharing));
    return ungrouped(node, onnx_rounded(node, x));
}

/* The op's windows are causal, and it aligns a causal query with the first key or with the last. */
static bool op_can_hide(struct node *node, const struct attention *a)
{
    if (!a->causal)
        return !a->window && !a->window_ahead;
    return !a->past || onnx_derive(node, RVG_DIM_ADD, *a->past, a->query->desc.dims[TOKEN]) ==
                           a->key->desc.dims[TOKEN];
}

/* Open queries count as few if they may be, unless they are as many as the keys. */
static bool op_is_faster(struct node *node, const struct attention *a)
{
    rvg_dim_info queries = onnx_bounds(node, a->query->desc.dims[TOKEN]);

    return hides_by_position(a) ||
           (queries.dim == a->key->desc.dims[TOKEN] ? queries.high : queries.low) <= FEW_QUERIES;
}

struct value *onnx_attend(struct node *node, const struct attention *a,
                          struct value *stages[STAGE_COUNT])
{
    int64_t heads = a->key->desc.dims[HEAD];

    onnx_equate_axis(node, a->query, a->key, BATCH);
    onnx_equate_axis(node, a->query, a->lengths, BATCH);
    onnx_equate_axis(node, a->key, a->value, BATCH);
    onnx_equate_axis(node, a->key, a->value, TOKEN);
    if (!onnx_require(node, heads > 0 && a->query->desc.dims[HEAD] % heads == 0,
                      "the query's heads are no multiple of the key's"))
        return &node->nothing;
    if (stages || !op_is_faster(node, a) || !op_can_hide(node, a))
        return attend_by_formula(node, a, stages);
    return onnx_add_op(
        node,
        (struct op_call){"Attention", OPERANDS(a->query, a->key, a->value, a->lengths, a->mask),
                         RVG_ATTRS(RVG_FLOAT("scale", a->scale), RVG_FLOAT("softcap", a->softcap),
                                   RVG_STRING("causal", a->causal ? a->causal : "none"),
                                   RVG_INT("window", a->window))});
}
