/* Attention of a few queries over a cache, written as two products and a softmax, becomes the op
 * Attention, which reads the cache once and where it lies. Exporters vary the scales, the mask, the
 * guard against NaN and the reshapes independently, which would take a rule for each combination.
 */
#include <math.h>

#include "base/dtype.h"
#include "base/tensor_desc.h"
#include "graph/edit.h"
#include "graph/literal.h"
#include "graph/passes/pass.h"

enum { BATCH, HEAD, TOKEN, CHANNEL, RANK };
enum { MOST_OPS = 16 };

/* With more, packing the keys for a product repays itself. */
enum { FEW_QUERIES = 32 };

struct match {
    struct op *ops[MOST_OPS]; /* each before those that it reads */
    int count;
    struct op *scores, *result; /* the products */
    struct tensor *query, *key, *mask;
    const rvg_tensor_desc *shape; /* of the scores, where they meet the mask */
    int64_t heads, key_heads;
    double scale;
    bool has_guard;
};

static int64_t from_end(const rvg_tensor_desc *desc, int back)
{
    return desc->dims[desc->rank - back];
}

/* The op that makes `x`, if it is of this kind and `x` has so many readers. */
static struct op *producer_of(const struct match *m, const struct tensor *x, enum op_kind kind,
                              size_t readers)
{
    struct op *op = x->producer;

    return op && op->kind == kind && op->output_count == 1 && x->reader_count == readers &&
                   m->count < MOST_OPS - 1 && x->desc.dtype == m->result->outputs[0]->desc.dtype
               ? op
               : NULL;
}

static struct tensor *take(struct match *m, struct op *op, size_t input)
{
    m->ops[m->count++] = op;
    return op->inputs[input];
}

/* Those that only regroup the axes before the last two. */
static struct tensor *skip_reshapes(struct match *m, struct tensor *x)
{
    for (struct op *op; (op = producer_of(m, x, OP_StaticReshape, 1)); x = take(m, op, 0)) {
        const rvg_tensor_desc *from = &op->inputs[0]->desc;

        if (from->rank < 2 || x->desc.rank < 2 || from_end(from, 1) != from_end(&x->desc, 1) ||
            from_end(from, 2) != from_end(&x->desc, 2))
            break;
    }
    return x;
}

static struct tensor *skip_scale(struct match *m, struct tensor *x)
{
    struct op *product = producer_of(m, x, OP_Multiply, 1);
    struct op *op = product ? product : producer_of(m, x, OP_Divide, 1);
    double factor;

    for (size_t i = !product; op && i < 2; i++)
        if (literal_value(op->inputs[i], &factor) &&
            desc_same_shape(&op->inputs[!i]->desc, &x->desc)) {
            m->scale *= product ? factor : 1 / factor;
            return take(m, op, !i);
        }
    return x;
}

/* Select(IsNaN(p), 0, p), which PyTorch puts after the softmax. */
static struct tensor *skip_guard(struct match *m, struct tensor *x)
{
    struct op *select = producer_of(m, x, OP_Select, 1);
    struct op *test = select ? sole_producer(select->inputs[0], OP_IsNaN) : NULL;

    m->has_guard = test && test->inputs[0] == select->inputs[2] &&
                   literal_equals(select->inputs[1], 0) &&
                   desc_same_shape(&select->inputs[2]->desc, &x->desc);
    if (!m->has_guard)
        return x;
    take(m, select, 0);
    return take(m, test, 0);
}

static bool match_scores(struct match *m, struct tensor *x)
{
    x = skip_reshapes(m, skip_scale(m, skip_reshapes(m, x)));
    if (!(m->scores = producer_of(m, x, OP_MatMul, 1)))
        return false;
    m->query = skip_scale(m, take(m, m->scores, 0));
    m->key = skip_scale(m, m->scores->inputs[1]);
    return true;
}

/* Either term of a sum may be the mask. */
static bool match_masked_scores(struct match *m, struct tensor *x)
{
    m->shape = &x->desc;
    x = skip_reshapes(m, x);
    struct op *sum = producer_of(m, x, OP_Add, 1);

    for (size_t i = 0; sum && i < 2; i++) {
        struct match attempt = *m;
        const rvg_tensor_desc *mask = &sum->inputs[!i]->desc;

        if (desc_same_shape(&sum->inputs[i]->desc, &x->desc) && mask->rank > 0 &&
            from_end(mask, 1) == from_end(&x->desc, 1) &&
            match_scores(&attempt, take(&attempt, sum, i))) {
            *m = attempt;
            m->mask = sum->inputs[!i];
            m->shape = &x->desc;
            return true;
        }
    }
    return match_scores(m, x);
}

static bool match_ops(struct match *m)
{
    struct tensor *weights = skip_guard(m, skip_reshapes(m, take(m, m->result, 0)));
    struct op *softmax = producer_of(m, weights, OP_SoftMax, 1 + m->has_guard);

    return softmax && desc_is_known(&weights->desc) && weights->desc.rank >= 2 &&
           softmax->facts.axes == 1U << (weights->desc.rank - 1) &&
           op_string_is(softmax, "mode", "none") && match_masked_scores(m, take(m, softmax, 0)) &&
           isnormal((float)m->scale) && !op_int(m->result, "transpose_b");
}

/* How many neighbouring matrices of a product's result share one of an operand; 0 if it is
 * broadcast in any other way. */
static int64_t sharing_of(const struct op *product, size_t input)
{
    const rvg_tensor_desc *x = &product->inputs[input]->desc, *y = &product->outputs[0]->desc;

    if (product->input_count > 2 || op_int(product, "transpose_a") || x->rank != y->rank ||
        x->rank < 3 || !desc_is_known(x) || x->dtype != y->dtype)
        return 0;
    for (int axis = 0; axis < x->rank - 3; axis++)
        if (x->dims[axis] != y->dims[axis])
            return 0;
    return from_end(x, 3) == from_end(y, 3) ? 1 : from_end(y, 3);
}

/* Whether each token's channels are neighbours, as far as views tell, in floats that are not
 * constant. Products pack constants once, and read integers as they are. */
static bool is_cache(const struct tensor *x, bool is_transposed)
{
    const struct op *op;

    for (; (op = x->producer) && op_has_class(op, CLASS_VIEW); x = op->inputs[0]) {
        int last = x->desc.rank - 1;

        is_transposed ^= op->kind == OP_StaticTranspose && op->facts.order[last] != last;
    }
    return !is_transposed && !x->data && !(op && is_dequantize(op));
}

/* False unless both products broadcast as grouped queries do. */
static bool match_heads(struct match *m)
{
    int64_t sharing = sharing_of(m->scores, 1);

    if (m->shape->rank < RANK - 1 || m->shape->rank > RANK || sharing <= 0 ||
        sharing != sharing_of(m->result, 1) || sharing_of(m->scores, 0) != 1 ||
        sharing_of(m->result, 0) != 1)
        return false;
    m->heads = m->shape->rank == RANK ? m->shape->dims[HEAD] : 1;
    m->key_heads = m->heads / sharing;
    return !dim_is_open(m->heads) && m->heads % sharing == 0;
}

static bool is_worth_forming(const rvg_graph *graph, const struct match *m)
{
    rvg_dim_info queries = rvg_dims_query(&graph->dims, from_end(m->shape, 2));
    rvg_dim_info keys = rvg_dims_query(&graph->dims, from_end(m->shape, 1));

    return queries.low <= FEW_QUERIES && keys.dim != queries.dim && keys.high > queries.low &&
           is_cache(m->key, !op_int(m->scores, "transpose_b")) &&
           is_cache(m->result->inputs[1], false);
}

/* Adds an op before the second product, and replaces `*x` by its result. */
static rvg_status add_op(rvg_graph *graph, const struct match *m, rvg_op_desc desc,
                         struct tensor **x)
{
    struct op *op;

    desc.name = m->result->name;
    RVG_TRY(graph_insert_op(graph, m->result, &desc, &op));
    *x = op->outputs[0];
    return RVG_OK;
}

static rvg_status reshape(rvg_graph *graph, const struct match *m, const rvg_tensor_desc *shape,
                          struct tensor **x)
{
    if (desc_same_shape(&(*x)->desc, shape))
        return RVG_OK;
    return add_op(graph, m,
                  (rvg_op_desc){"StaticReshape", RVG_INPUTS((*x)->id),
                                RVG_ATTRS(RVG_INT_ARRAY("shape", shape->dims, shape->rank))},
                  x);
}

static rvg_status split_heads(rvg_graph *graph, const struct match *m, int64_t batch, int64_t heads,
                              struct tensor **x)
{
    const rvg_tensor_desc *desc = &(*x)->desc;

    return reshape(graph, m,
                   &RVG_DESC(desc->dtype, batch, heads, from_end(desc, 2), from_end(desc, 1)), x);
}

static rvg_status add_attention(rvg_graph *graph, const struct match *m, struct tensor **y)
{
    struct tensor *query = m->query, *key = m->key, *value = m->result->inputs[1], *mask = m->mask;
    int64_t batch = m->shape->dims[BATCH];

    RVG_TRY(split_heads(graph, m, batch, m->heads, &query));
    RVG_TRY(split_heads(graph, m, batch, m->key_heads, &key));
    RVG_TRY(split_heads(graph, m, batch, m->key_heads, &value));
    if (mask && mask->desc.rank == m->shape->rank && m->shape->rank < RANK)
        RVG_TRY(split_heads(graph, m, mask->desc.dims[BATCH], 1, &mask));
    if (!op_int(m->scores, "transpose_b"))
        RVG_TRY(add_op(graph, m,
                       (rvg_op_desc){"StaticTranspose", RVG_INPUTS(key->id),
                                     RVG_ATTRS(RVG_INTS("order", BATCH, HEAD, CHANNEL, TOKEN))},
                       &key));
    rvg_id inputs[] = {query->id, key->id, value->id, mask ? mask->id : RVG_NO_ID};

    return add_op(
        graph, m,
        (rvg_op_desc){"Attention", NULL, inputs, mask ? 4 : 3,
                      RVG_ATTRS(RVG_FLOAT("scale", (float)m->scale),
                                RVG_STRING("mode", m->has_guard ? "nan_as_zero" : "none"))},
        y);
}

/* If a new op is refused, those before it are left unread. */
static rvg_status replace(struct partitioning *state, const struct match *m)
{
    struct tensor *y;

    RVG_TRY(add_attention(state->graph, m, &y));
    struct op *attention = y->producer;

    if (!backend_takes(state, attention))
        return RVG_UNSUPPORTED;
    RVG_TRY(reshape(state->graph, m, &m->result->outputs[0]->desc, &y));
    graph_swap_producers(m->result->outputs[0], y);
    for (int i = 0; i < m->count; i++)
        graph_remove_op(state->graph, m->ops[i], attention);
    return RVG_OK;
}

rvg_status form_attention(struct partitioning *state)
{
    FOR_EACH_OP (op, state->graph) {
        struct match m = {.result = op, .scale = 1};

        if (op->kind == OP_MatMul && match_ops(&m) && match_heads(&m) &&
            is_worth_forming(state->graph, &m) && replace(state, &m) == RVG_OUT_OF_MEMORY)
            return RVG_OUT_OF_MEMORY;
    }
    return remove_dead_ops(state);
}
