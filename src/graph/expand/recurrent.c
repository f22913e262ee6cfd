/* RNN, GRU and LSTM. The input's share of the gates is one product for all time steps, and a scan
 * does the rest. A time step has products for the gates and one for the candidate, and the cell's
 * arithmetic is their post-ops. A single product would leave that arithmetic to a step that is too
 * small to share among threads. */
#include "graph/recurrent.h"

#include "graph/expand/images.h"
#include "graph/expand/layer_terms.h"
#include "graph/expand/scan.h"

static const int8_t swapped[] = {1, 0, 2, 3};

/* What a time step reads. */
struct time_step {
    struct expansion *e;
    int64_t width;
    bool is_joined; /* the gates share their products */
    struct tensor *states[2];
    struct tensor *operand;    /* the hidden state as the products read it */
    struct tensor *input_sums; /* [batch, gates * width] if joined, else [gates, batch, width] */
    struct tensor *joined_gates[LSTM_GATES];
};

/* The part of an axis that `count` gates have. */
static struct tensor *gates_of(const struct time_step *s, struct tensor *x, int axis, int64_t first,
                               int64_t count)
{
    return term_slice(s->e, x, axis, (struct stretch){first * s->width, count * s->width, 1});
}

static struct tensor *recurrent_weights(const struct time_step *s, int64_t first, int64_t count)
{
    return gates_of(s, s->e->op->inputs[LAYER_RECURRENT], 0, first, count);
}

static struct tensor *input_sums(const struct time_step *s, int64_t first, int64_t count)
{
    if (s->is_joined)
        return gates_of(s, s->input_sums, 1, first, count);
    return term_reshape(s->e, term_slice(s->e, s->input_sums, 0, (struct stretch){first, 1, 1}),
                        &s->states[HIDDEN]->desc);
}

static struct tensor *sums(const struct time_step *s, struct tensor *hidden, int64_t first,
                           int64_t count)
{
    struct tensor *weights = recurrent_weights(s, first, count);

    return term_layer_product(s->e, hidden, weights, input_sums(s, first, count));
}

static bool has_hidden_bytes(const struct op *op)
{
    return op_float(op, "hidden_scale") > 0;
}

static struct tensor *rescaled(struct expansion *e, const char *kind, struct tensor *x,
                               rvg_dtype dtype)
{
    const rvg_tensor_desc type = {dtype, RVG_UNKNOWN};
    float scale = op_float(e->op, "hidden_scale");
    const rvg_attr attrs[] = {{"scales", RVG_ATTR_FLOATS, 1, {.reals = &scale}},
                              RVG_INTS("zps", op_int(e->op, "hidden_zero_point"))};

    return term_of(e, (rvg_op_desc){kind, RVG_INPUTS(x->id), attrs, 2, .output_descs = &type});
}

static struct tensor *quantized(struct expansion *e, struct tensor *x)
{
    return rescaled(e, "Quantize", x, RVG_U8);
}

static struct tensor *dequantized(struct expansion *e, struct tensor *bytes)
{
    return rescaled(e, "Dequantize", bytes, RVG_F32);
}

static struct tensor *as_operand(struct expansion *e, struct tensor *x)
{
    return has_hidden_bytes(e->op) ? dequantized(e, quantized(e, x)) : x;
}

static void join_gates(struct time_step *s, int count)
{
    if (!s->is_joined)
        return;
    struct tensor *all =
        term_clipped_activation(s->e, "gate_activation", sums(s, s->operand, 0, count));

    for (int gate = 0; gate < count; gate++)
        s->joined_gates[gate] = gates_of(s, all, 1, gate, 1);
}

/* `cell` is what a peephole sees; a GRU has none. */
static struct tensor *gate_value(const struct time_step *s, int gate, struct tensor *cell)
{
    struct expansion *e = s->e;

    if (s->is_joined)
        return s->joined_gates[gate];
    struct tensor *sum = sums(s, s->operand, gate, 1);

    if (cell && op_int(e->op, "use_peepholes"))
        sum = ADD(sum, MULTIPLY(cell, gates_of(s, e->op->inputs[LAYER_PEEPHOLES], 0, gate, 1)));
    return term_clipped_activation(e, "gate_activation", sum);
}

static void rnn_step(struct time_step *s, struct tensor **next)
{
    next[HIDDEN] = term_clipped_activation(s->e, "activation", sums(s, s->operand, 0, 1));
}

static struct tensor *gru_candidate_sums(const struct time_step *s, struct tensor *reset)
{
    enum { CANDIDATE = GRU_GATES, LATE_BIAS };
    struct expansion *e = s->e;

    if (!op_int(e->op, "linear_before_reset"))
        return sums(s, as_operand(e, MULTIPLY(reset, s->states[HIDDEN])), CANDIDATE, 1);
    struct tensor *input = input_sums(s, CANDIDATE, 1);
    struct tensor *bias = gates_of(s, e->op->inputs[LAYER_BIAS], 0, LATE_BIAS, 1);
    struct tensor *weights = recurrent_weights(s, CANDIDATE, 1);

    return ADD(MULTIPLY(term_layer_product(e, s->operand, weights, bias), reset), input);
}

static void gru_step(struct time_step *s, struct tensor **next)
{
    struct expansion *e = s->e;

    join_gates(s, GRU_GATES);
    struct tensor *update = gate_value(s, UPDATE_GATE, NULL);
    struct tensor *candidate = term_clipped_activation(
        e, "activation", gru_candidate_sums(s, gate_value(s, RESET_GATE, NULL)));

    next[HIDDEN] = ADD(MULTIPLY(SUBTRACT(s->states[HIDDEN], candidate), update), candidate);
}

/* Rounds to 256 even steps over a range that holds all elements and 0, as ONNX's
 * DynamicQuantizeLinear does. The product that reads it can then sum integers. */
static struct tensor *quantized_dynamically(struct expansion *e, struct tensor *x)
{
    static const rvg_tensor_desc bytes = {RVG_U8, RVG_UNKNOWN}, floats = {RVG_F32, RVG_UNKNOWN};
    static const rvg_tensor_desc single = {.rank = 1, {1}};
    struct tensor *nought = term_number(e, 0), *one = term_number(e, 1);
    struct tensor *high = term_binary(e, "Maximum", term_reduce(e, "ReduceMax", x, 3), nought);
    struct tensor *low = term_binary(e, "Minimum", term_reduce(e, "ReduceMin", x, 3), nought);
    struct tensor *range = SUBTRACT(high, low), *is_flat = term_binary(e, "Equal", range, nought);
    struct tensor *step = term_binary(e, "Divide", range, term_number(e, UINT8_MAX));
    struct tensor *scale = SELECT(is_flat, one, step);
    struct tensor *offset = term_unary(e, "Negate", term_binary(e, "Divide", low, scale));
    struct tensor *zero = term_reshape(e, term_cast(e, offset, RVG_U8), &single);

    scale = term_reshape(e, scale, &single);
    x = term_of(e, (rvg_op_desc){"DynamicQuantize", RVG_INPUTS(x->id, scale->id, zero->id),
                                 RVG_ATTRS(RVG_INT("round_first", true)), .output_descs = &bytes});
    return term_of(e, (rvg_op_desc){"DynamicDequantize", RVG_INPUTS(x->id, scale->id, zero->id),
                                    .output_descs = &floats});
}

static void lstm_step(struct time_step *s, struct tensor **next)
{
    enum { CANDIDATE = LSTM_GATES };
    struct expansion *e = s->e;
    struct tensor *cell = s->states[CELL];
    bool is_coupled = op_int(e->op, "input_forget");

    if (op_int(e->op, "quantize_hidden"))
        s->operand = quantized_dynamically(e, s->operand);
    join_gates(s, is_coupled ? FORGET_GATE : LSTM_GATES);
    struct tensor *candidate =
        term_clipped_activation(e, "activation", sums(s, s->operand, CANDIDATE, 1));
    struct tensor *input = gate_value(s, INPUT_GATE, cell), *added = MULTIPLY(candidate, input);
    struct tensor *forget =
        is_coupled ? SUBTRACT(term_number(e, 1), input) : gate_value(s, FORGET_GATE, cell);

    next[CELL] = ADD(added, MULTIPLY(forget, cell));
    struct tensor *shown = term_activation(e, "cell_activation", next[CELL]);

    next[HIDDEN] = MULTIPLY(shown, gate_value(s, OUTPUT_GATE, next[CELL]));
}

/* [steps, batch, count * width]. Time and batch are the rows of one matrix. Where an open batch
 * keeps them apart, the rows are along the longer one. */
static struct tensor *input_product(const struct time_step *s, int64_t first, int64_t count)
{
    struct expansion *e = s->e;
    struct tensor *x = e->op->inputs[LAYER_SOURCE];
    struct tensor *weights = gates_of(s, e->op->inputs[LAYER_WEIGHTS], 0, first, count);
    struct tensor *bias = gates_of(s, e->op->inputs[LAYER_BIAS], 0, first, count);
    int64_t steps = x->desc.dims[0], batch = x->desc.dims[1];

    if (dim_is_open(batch) && dim_bound(steps) < dim_bound(batch))
        return term_layer_product(e, x, weights, bias);
    if (dim_is_open(batch))
        return term_permute(e, term_layer_product(e, term_permute(e, x, swapped), weights, bias),
                            swapped);
    rvg_tensor_desc rows = {.rank = 2, {dim_multiply(e->op->dims, steps, batch), x->desc.dims[2]}};
    rvg_tensor_desc result = {.rank = 3, {steps, batch, weights->desc.dims[0]}};

    return term_reshape(e, term_layer_product(e, term_reshape(e, x, &rows), weights, bias),
                        &result);
}

static struct tensor *input_product_of_gate(struct expansion *e, void *step, int64_t gate)
{
    const int64_t *dims = e->op->outputs[0]->desc.dims;
    rvg_tensor_desc shape = {.rank = 4, {1, dims[0], dims[1], dims[2]}};

    return term_reshape(e, input_product(step, gate, 1), &shape);
}

static struct tensor *all_input_sums(struct time_step *s)
{
    int64_t gates = gate_count(s->e->op);

    if (s->is_joined)
        return input_product(s, 0, gates);
    return term_permute(s->e, term_concat(s->e, 0, gates, input_product_of_gate, s), swapped);
}

/* A product's call costs as much as some thousand multiply-adds, so small gates share one. Large
 * ones stay apart: each then has its rows in one piece, and the cell's arithmetic finds them still
 * in cache. A peephole comes before its gate's activation, which keeps gates apart too. */
static bool joins_gates(const struct op *op)
{
    enum { MOST_JOINED_WORK = 1 << 16 };
    const int64_t *dims = op->outputs[0]->desc.dims;
    double batch = (double)dim_bound(dims[1]), width = (double)dims[2];

    return !op_int(op, "use_peepholes") &&
           (batch <= 1 || batch * width * width <= MOST_JOINED_WORK);
}

/* A sequence that has ended keeps its states, and gives zeros. The cast also makes the result a
 * tensor of its own, so that one step stores it in the sequence and in the state. That step also
 * rounds it to bytes, which are a last state. */
static void add_body(struct time_step *s, struct scan *scan)
{
    struct expansion *e = s->e;
    const struct tensor *sequence = e->op->outputs[0];
    const rvg_tensor_desc stored = {sequence->desc.dtype, RVG_UNKNOWN};
    size_t states = layer_state_count(e->op), rows = scan->state_count;
    struct tensor *is_live = scan->count > rows + 1 ? scan->tensors[rows + 1] : NULL;
    struct tensor *last[2] = {0};

    for (size_t i = 0; i < states; i++)
        s->states[i] = last[i] = scan->tensors[i];
    s->operand = has_hidden_bytes(e->op) ? dequantized(e, scan->tensors[states]) : last[HIDDEN];
    s->input_sums = scan->tensors[rows];
    (e->op->kind == OP_LSTM  ? lstm_step
     : e->op->kind == OP_GRU ? gru_step
                             : rnn_step)(s, scan->tensors);
    struct tensor *result = scan->tensors[HIDDEN];

    for (size_t i = 0; is_live && i < states; i++)
        scan->tensors[i] = SELECT(is_live, scan->tensors[i], last[i]);
    if (has_hidden_bytes(e->op))
        scan->tensors[states] = quantized(e, scan->tensors[HIDDEN]);
    scan->count = scan->state_count;
    if (!sequence->readers)
        return;
    if (is_live) {
        struct tensor *zero = term_number(e, 0);

        result = SELECT(is_live, result, zero);
    }
    scan->tensors[scan->count++] =
        term_of(e, (rvg_op_desc){"TypeCast", RVG_INPUTS(result->id), .output_descs = &stored});
}

void expand_recurrent(struct expansion *e)
{
    const struct op *op = e->op;
    const rvg_tensor_desc *sequence = &op->outputs[0]->desc;
    struct time_step step = {e, sequence->dims[2], joins_gates(op)};
    struct scan scan = {sequence->dims[0], op_int(op, "reverse"), layer_state_count(op)};

    for (; scan.count < scan.state_count; scan.count++)
        scan.tensors[scan.count] = term_input(e, LAYER_STATES + scan.count);
    if (scan.turns) {
        if (has_hidden_bytes(op))
            scan.tensors[scan.count++] = quantized(e, scan.tensors[HIDDEN]);
        scan.state_count = scan.count;
        scan.tensors[scan.count++] = all_input_sums(&step);
        if (op->input_count > lengths_slot(op))
            scan.tensors[scan.count++] = term_live_steps(e);
        scan_begin(e, &scan);
        add_body(&step, &scan);
        scan_end(e, &scan);
    }
    for (size_t i = 0; i < layer_state_count(op); i++)
        e->results[1 + i] = scan.tensors[i];
    /* A sequence that is empty, or that nothing reads, needs only its shape. */
    e->results[0] = scan.count > scan.state_count ? scan.tensors[scan.state_count]
                                                  : term_broadcast(e, term_number(e, 0), sequence);
}
