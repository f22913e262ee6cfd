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

/* A query sees the past and the new keys up to its own position. */
static struct value *hide_future(struct node *node, struct value *scores, const struct value *past)
{
    struct value *row = index_along(node, scores, scores->desc.rank - 2);
    struct value *column = index_along(node, scores, scores->desc.rank - 1);

    if (past)
        row = APPLY(node, "Add", row,
                    onnx_cast(node, onnx_dim_value(node, past->desc.dims[TOKEN]), row->desc.dtype));
    return hide_unless(node, APPLY(node, "GreaterEqual", row, column), scores);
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
static struct value *masked(struct node *node, struct value *scores, struct value *mask,
                            int64_t key_heads, int64_t sharing)
{
    bool is_boolean = mask->desc.dtype == RVG_BOOLEAN;
    int last = onnx_axis(node, -1, mask->desc.rank);
    int64_t keys = scores->desc.dims[scores->desc.rank - 1], length = mask->desc.dims[last];

    if (!rvg_dim_is_open(keys) && !rvg_dim_is_open(length) && length < keys)
        mask = onnx_pad(node, mask, last, 0, keys - length,
                        onnx_scalar(node, mask, is_boolean ? 0 : -INFINITY));
    onnx_equate(node, mask->desc.dims[last], keys, "the lengths of the mask and the keys");
    mask = grouped(node, mask, key_heads, sharing);
    return is_boolean ? hide_unless(node, mask, scores) : biased(node, scores, mask);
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
    x = a->mask ? masked(node, x, a->mask, heads, sharing) : x;
    found[AFTER_MASK] = x = a->causal ? hide_future(node, x, a->past) : x;
    found[AFTER_SOFTMAX] = x = weights_of(node, x);
    for (int stage = 0; stages && stage < STAGE_COUNT; stage++)
        stages[stage] = ungrouped(node, found[stage]);
    x = APPLY(node, "MatMul", x, grouped(node, a->value, heads, sharing));
    return ungrouped(node, onnx_rounded(node, x));
}

/* The op aligns a causal query with the first key or with the last. */
static bool op_can_align(struct node *node, const struct attention *a)
{
    return !a->causal || !a->past ||
           onnx_derive(node, RVG_DIM_ADD, a->past->desc.dims[TOKEN], a->query->desc.dims[TOKEN]) ==
               a->key->desc.dims[TOKEN];
}

struct value *onnx_attend(struct node *node, const struct attention *a,
                          struct value *stages[STAGE_COUNT])
{
    int64_t heads = a->key->desc.dims[HEAD];
    bool needs_op = a->lengths || a->window;
    bool op_is_faster =
        a->causal || onnx_bounds(node, a->query->desc.dims[TOKEN]).low <= FEW_QUERIES;

    onnx_equate_axis(node, a->query, a->key, BATCH);
    onnx_equate_axis(node, a->query, a->lengths, BATCH);
    onnx_equate_axis(node, a->key, a->value, BATCH);
    onnx_equate_axis(node, a->key, a->value, TOKEN);
    if (!onnx_require(node, heads > 0 && a->query->desc.dims[HEAD] % heads == 0,
                      "the query's heads are no multiple of the key's"))
        return &node->nothing;
    if (stages || !op_can_align(node, a) || !(needs_op || op_is_faster)) {
        onnx_supports(
            node, !needs_op,
            "giving the scores, or more new keys than queries, with lengths or a window,");
        return attend_by_formula(node, a, stages);
    }
    return onnx_add_op(
        node,
        (struct op_call){"Attention", OPERANDS(a->query, a->key, a->value, a->lengths, a->mask),
                         RVG_ATTRS(RVG_FLOAT("scale", a->scale), RVG_FLOAT("softcap", a->softcap),
                                   RVG_STRING("causal", a->causal ? a->causal : "none"),
                                   RVG_INT("window", a->window))});
}
