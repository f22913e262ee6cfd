/* The gradients of RNN, GRU and LSTM. The layer's result gives every time step's hidden state, so
 * the gates' sums of all steps are plain products. A scan then runs against the layer's direction,
 * and stacks the gradients of those sums. The rest are products again. */
#include "graph/expand/images.h"
#include "graph/expand/layer_terms.h"
#include "graph/expand/scan.h"
#include "graph/recurrent.h"

enum { MOST_ROWS = 4, MOST_STACKED = 2 };

/* A sequence is [steps, batch, columns]. */
struct layer {
    struct expansion *e;
    int64_t steps, batch, width;
    struct tensor *source;               /* in f32 */
    struct tensor *is_live;              /* or null */
    struct tensor *previous[2];          /* each state, as the time steps find it */
    struct tensor *cells;                /* as they leave it */
    struct tensor *reset_hidden;         /* what a GRU's candidate multiplies */
    struct tensor *sequences[MOST_ROWS]; /* what a turn needs a row of */
    size_t sequence_count;
};

/* One turn. The states' gradients come in for after the time step, and leave for before it. */
struct turn {
    const struct layer *layer;
    struct tensor *const *rows; /* of the layer's sequences */
    struct tensor *states[2];
    /* The gradient of the input's share of the sums, and of the hidden state's if that differs. */
    struct tensor *stacked[MOST_STACKED];
};

static struct tensor *gates_of(const struct layer *l, struct tensor *x, int axis, int64_t first,
                               int64_t count)
{
    return term_slice(l->e, x, axis, (struct stretch){first * l->width, count * l->width, 1});
}

static struct tensor *columns_of(const struct layer *l, struct tensor *x, int64_t first,
                                 int64_t count)
{
    return gates_of(l, x, x->desc.rank - 1, first, count);
}

static struct tensor *recurrent_weights(const struct layer *l, int64_t first, int64_t count)
{
    return gates_of(l, term_input(l->e, LAYER_RECURRENT), 0, first, count);
}

static struct tensor *listed_part(struct expansion *e, void *parts, int64_t index)
{
    (void)e;
    return ((struct tensor **)parts)[index];
}

static struct tensor *joined(struct expansion *e, int axis, int64_t count, struct tensor **parts)
{
    return term_concat(e, axis, count, listed_part, parts);
}

static struct tensor *zeros_like(struct expansion *e, const struct tensor *x)
{
    return term_broadcast(e, term_number(e, 0), &x->desc);
}

static struct tensor *where_live(struct expansion *e, struct tensor *is_live, struct tensor *x,
                                 struct tensor *otherwise)
{
    return is_live ? SELECT(is_live, x, otherwise) : x;
}

/* Each time step's row of a state is what the step before it left. */
static struct tensor *shifted(const struct layer *l, struct tensor *sequence, struct tensor *first)
{
    bool is_reversed = op_int(l->e->op, "reverse");
    struct tensor *parts[2];

    parts[is_reversed] =
        term_reshape(l->e, first, &(rvg_tensor_desc){.rank = 3, {1, l->batch, l->width}});
    if (l->steps == 1)
        return parts[is_reversed];
    parts[!is_reversed] =
        term_slice(l->e, sequence, 0, (struct stretch){is_reversed, l->steps - 1, 1});
    return joined(l->e, 0, 2, parts);
}

/* The input's share of some gates' sums, and `hidden`'s unless that is null. */
static struct tensor *sums_of(const struct layer *l, struct tensor *hidden, int64_t first,
                              int64_t count)
{
    struct expansion *e = l->e;
    struct tensor *weights = gates_of(l, term_input(e, LAYER_WEIGHTS), 0, first, count);
    struct tensor *bias = gates_of(l, term_input(e, LAYER_BIAS), 0, first, count);
    struct tensor *sums = term_layer_product(e, l->source, weights, bias);

    return hidden ? term_layer_product(e, hidden, recurrent_weights(l, first, count), sums) : sums;
}

static void add_sequence(struct layer *l, struct tensor *sequence)
{
    l->sequences[l->sequence_count++] = sequence;
}

/* What some gates' sums pass on to the state that they multiplied. */
static struct tensor *through_weights(const struct layer *l, struct tensor *sums, int64_t first)
{
    return term_binary(l->e, "MatMul", sums,
                       recurrent_weights(l, first, sums->desc.dims[1] / l->width));
}

/* RNN */

static void rnn_prepare(struct layer *l)
{
    add_sequence(l, sums_of(l, l->previous[HIDDEN], 0, 1));
}

static void rnn_turn(struct turn *t)
{
    struct expansion *e = t->layer->e;
    struct tensor *result = term_clipped_activation(e, "activation", t->rows[0]);

    t->stacked[0] = term_clipped_gradient(e, "activation", t->rows[0], result, t->states[HIDDEN]);
    t->states[HIDDEN] = through_weights(t->layer, t->stacked[0], 0);
}

/* GRU */

enum { GRU_CANDIDATE = GRU_GATES, GRU_LATE_BIAS };
enum { GATE_SUMS, CANDIDATE_SUMS, RESET_OPERAND, PREVIOUS_HIDDEN };

static void gru_prepare(struct layer *l)
{
    struct expansion *e = l->e;
    struct tensor *hidden = l->previous[HIDDEN], *operand = hidden, *candidate;
    struct tensor *gates = sums_of(l, hidden, 0, GRU_GATES);
    struct tensor *reset =
        term_clipped_activation(e, "gate_activation", columns_of(l, gates, RESET_GATE, 1));

    if (op_int(e->op, "linear_before_reset")) {
        struct tensor *bias = gates_of(l, term_input(e, LAYER_BIAS), 0, GRU_LATE_BIAS, 1);

        operand = term_layer_product(e, hidden, recurrent_weights(l, GRU_CANDIDATE, 1), bias);
        candidate = sums_of(l, NULL, GRU_CANDIDATE, 1);
        candidate = ADD(candidate, MULTIPLY(reset, operand));
    } else {
        l->reset_hidden = MULTIPLY(reset, hidden);
        candidate = sums_of(l, l->reset_hidden, GRU_CANDIDATE, 1);
    }
    add_sequence(l, gates);
    add_sequence(l, candidate);
    add_sequence(l, operand);
    add_sequence(l, hidden);
}

static void gru_turn(struct turn *t)
{
    const struct layer *l = t->layer;
    struct expansion *e = l->e;
    struct tensor *sums[] = {[UPDATE_GATE] = NULL, NULL, t->rows[CANDIDATE_SUMS]};
    struct tensor *values[GRU_GATES + 1], *d[GRU_GATES + 1], *dh = t->states[HIDDEN];

    for (int gate = 0; gate < GRU_GATES; gate++) {
        sums[gate] = columns_of(l, t->rows[GATE_SUMS], gate, 1);
        values[gate] = term_clipped_activation(e, "gate_activation", sums[gate]);
    }
    values[GRU_CANDIDATE] = term_clipped_activation(e, "activation", sums[GRU_CANDIDATE]);
    struct tensor *kept = MULTIPLY(dh, values[UPDATE_GATE]);

    d[GRU_CANDIDATE] = term_clipped_gradient(e, "activation", sums[GRU_CANDIDATE],
                                             values[GRU_CANDIDATE], SUBTRACT(dh, kept));
    struct tensor *d_product =
        l->reset_hidden ? through_weights(l, d[GRU_CANDIDATE], GRU_CANDIDATE) : d[GRU_CANDIDATE];
    struct tensor *d_operand = MULTIPLY(d_product, values[RESET_GATE]);

    d[UPDATE_GATE] = MULTIPLY(dh, SUBTRACT(t->rows[PREVIOUS_HIDDEN], values[GRU_CANDIDATE]));
    d[RESET_GATE] = MULTIPLY(d_product, t->rows[RESET_OPERAND]);
    for (int gate = 0; gate < GRU_GATES; gate++)
        d[gate] = term_clipped_gradient(e, "gate_activation", sums[gate], values[gate], d[gate]);
    t->stacked[0] = joined(e, 1, GRU_GATES + 1, d);
    if (l->reset_hidden) {
        kept = ADD(kept, d_operand);
    } else {
        d[GRU_CANDIDATE] = d_operand;
        t->stacked[1] = joined(e, 1, GRU_GATES + 1, d);
    }
    struct tensor *multiplied =
        l->reset_hidden ? columns_of(l, t->stacked[0], 0, GRU_GATES) : t->stacked[1];

    t->states[HIDDEN] = ADD(through_weights(l, multiplied, 0), kept);
}

/* LSTM */

enum { LSTM_CANDIDATE = LSTM_GATES };
enum { ALL_SUMS, PREVIOUS_CELL };

/* A time step's values, from its sums and the cell before it. */
struct lstm_values {
    struct tensor *sums[LSTM_GATES + 1], *gates[LSTM_GATES + 1];
    struct tensor *cell;
};

static const char *activation_of_gate(int gate)
{
    return gate == LSTM_CANDIDATE ? "activation" : "gate_activation";
}

/* x plus the gate's peephole times `factor`. */
static struct tensor *with_peephole(const struct layer *l, struct tensor *x, int gate,
                                    struct tensor *factor)
{
    struct expansion *e = l->e;

    if (gate == LSTM_CANDIDATE || !op_int(e->op, "use_peepholes"))
        return x;
    return ADD(x, MULTIPLY(factor, gates_of(l, term_input(e, peepholes_slot(e->op)), 0, gate, 1)));
}

static void open_gate(const struct layer *l, struct lstm_values *v, struct tensor *sums, int gate)
{
    v->sums[gate] = with_peephole(l, columns_of(l, sums, gate, 1), gate, v->cell);
    v->gates[gate] = term_clipped_activation(l->e, activation_of_gate(gate), v->sums[gate]);
}

static struct lstm_values lstm_values(const struct layer *l, struct tensor *sums,
                                      struct tensor *cell)
{
    struct expansion *e = l->e;
    struct lstm_values v = {.cell = cell};

    open_gate(l, &v, sums, INPUT_GATE);
    open_gate(l, &v, sums, LSTM_CANDIDATE);
    struct tensor *added = MULTIPLY(v.gates[INPUT_GATE], v.gates[LSTM_CANDIDATE]);

    if (op_int(e->op, "input_forget"))
        v.gates[FORGET_GATE] = SUBTRACT(term_number(e, 1), v.gates[INPUT_GATE]);
    else
        open_gate(l, &v, sums, FORGET_GATE);
    v.cell = ADD(added, MULTIPLY(v.gates[FORGET_GATE], cell));
    open_gate(l, &v, sums, OUTPUT_GATE);
    return v;
}

/* The layer's result does not tell its cells, so a scan with no products finds them again. */
static void lstm_prepare(struct layer *l)
{
    enum { STATE, SUMS, IS_LIVE };
    static const rvg_tensor_desc wide = {RVG_F32, RVG_UNKNOWN};
    struct expansion *e = l->e;
    struct tensor *sums = sums_of(l, l->previous[HIDDEN], 0, LSTM_GATES + 1);
    struct tensor *first = term_input(e, LAYER_STATES + CELL);
    struct scan scan = {
        l->steps, op_int(e->op, "reverse"), 1, l->is_live ? 3 : 2, {first, sums, l->is_live}};

    scan_begin(e, &scan);
    struct tensor *cell = lstm_values(l, scan.tensors[SUMS], scan.tensors[STATE]).cell;

    cell = scan.tensors[STATE] = where_live(e, scan.tensors[IS_LIVE], cell, scan.tensors[STATE]);
    scan.tensors[1] =
        term_of(e, (rvg_op_desc){"TypeCast", RVG_INPUTS(cell->id), .output_descs = &wide});
    scan.count = 2;
    scan_end(e, &scan);
    l->cells = scan.tensors[1];
    l->previous[CELL] = shifted(l, l->cells, first);
    add_sequence(l, sums);
    add_sequence(l, l->previous[CELL]);
}

static struct tensor *through_gate(struct expansion *e, const struct lstm_values *v, int gate,
                                   struct tensor *dy)
{
    return term_clipped_gradient(e, activation_of_gate(gate), v->sums[gate], v->gates[gate], dy);
}

static void lstm_turn(struct turn *t)
{
    const struct layer *l = t->layer;
    struct expansion *e = l->e;
    struct tensor *before = t->rows[PREVIOUS_CELL], *dh = t->states[HIDDEN], *d[LSTM_GATES + 1];
    struct lstm_values v = lstm_values(l, t->rows[ALL_SUMS], before);
    struct tensor *shown = term_activation(e, "cell_activation", v.cell);
    bool is_coupled = op_int(e->op, "input_forget");

    d[OUTPUT_GATE] = through_gate(e, &v, OUTPUT_GATE, MULTIPLY(dh, shown));
    struct tensor *dc = term_activation_gradient(e, "cell_activation", v.cell, shown,
                                                 MULTIPLY(dh, v.gates[OUTPUT_GATE]));

    dc = with_peephole(l, ADD(dc, t->states[CELL]), OUTPUT_GATE, d[OUTPUT_GATE]);
    d[LSTM_CANDIDATE] = through_gate(e, &v, LSTM_CANDIDATE, MULTIPLY(dc, v.gates[INPUT_GATE]));
    struct tensor *change =
        is_coupled ? SUBTRACT(v.gates[LSTM_CANDIDATE], before) : v.gates[LSTM_CANDIDATE];

    d[INPUT_GATE] = through_gate(e, &v, INPUT_GATE, MULTIPLY(dc, change));
    d[FORGET_GATE] =
        is_coupled ? zeros_like(e, dc) : through_gate(e, &v, FORGET_GATE, MULTIPLY(dc, before));
    dc = with_peephole(l, MULTIPLY(dc, v.gates[FORGET_GATE]), INPUT_GATE, d[INPUT_GATE]);
    t->states[CELL] = with_peephole(l, dc, FORGET_GATE, d[FORGET_GATE]);
    t->stacked[0] = joined(e, 1, LSTM_GATES + 1, d);
    t->states[HIDDEN] = through_weights(l, t->stacked[0], 0);
}

/* All three */

/* The scan's tensors are the states' gradients, that of the result, the layer's sequences and
 * `is_live`. A time step past a sequence's end passes the states' gradients on, and its own are
 * zeros. */
static void add_turn(const struct layer *l, struct scan *scan)
{
    struct expansion *e = l->e;
    size_t states = scan->state_count;
    struct tensor **rows = scan->tensors + states, *zero = term_number(e, 0);
    struct tensor *is_live = l->is_live ? rows[l->sequence_count + 1] : NULL;
    struct turn t = {l, rows + 1, {ADD(scan->tensors[HIDDEN], rows[0]), scan->tensors[CELL]}};

    for (size_t i = 0; i < states && i <= CELL; i++)
        t.states[i] = where_live(e, is_live, t.states[i], zero);
    (is_lstm(e->op) ? lstm_turn : is_gru(e->op) ? gru_turn : rnn_turn)(&t);
    for (scan->count = 0; scan->count < states && scan->count <= CELL; scan->count++)
        scan->tensors[scan->count] =
            where_live(e, is_live, t.states[scan->count], scan->tensors[scan->count]);
    for (size_t i = 0; i < MOST_STACKED && t.stacked[i]; i++)
        scan->tensors[scan->count++] = t.stacked[i];
}

static struct tensor *over_all_rows(const struct layer *l, struct tensor *sequence)
{
    return term_reduce(l->e, "ReduceSum", term_join_axes(l->e, sequence, 0), 1);
}

static struct tensor *weights_gradient(struct expansion *e, struct tensor *sums, struct tensor *x)
{
    sums = term_join_axes(e, sums, 0);
    x = term_join_axes(e, x, 0);
    return term_of(e, (rvg_op_desc){"MatMul", RVG_INPUTS(sums->id, x->id),
                                    RVG_ATTRS(RVG_INT("transpose_a", true))});
}

static struct tensor *recurrent_gradient(const struct layer *l, struct tensor *sums)
{
    struct expansion *e = l->e;
    struct tensor *parts[2];

    if (!l->reset_hidden)
        return weights_gradient(e, sums, l->previous[HIDDEN]);
    parts[0] = weights_gradient(e, columns_of(l, sums, 0, GRU_GATES), l->previous[HIDDEN]);
    parts[1] = weights_gradient(e, columns_of(l, sums, GRU_CANDIDATE, 1), l->reset_hidden);
    return joined(e, 0, 2, parts);
}

static struct tensor *peephole_gradient(const struct layer *l, struct tensor *sums)
{
    struct expansion *e = l->e;
    struct tensor *parts[PEEPHOLE_GATES];

    for (int gate = 0; gate < PEEPHOLE_GATES; gate++)
        parts[gate] =
            over_all_rows(l, MULTIPLY(columns_of(l, sums, gate, 1),
                                      gate == OUTPUT_GATE ? l->cells : l->previous[CELL]));
    return joined(e, 1, PEEPHOLE_GATES, parts);
}

static void set_results(const struct layer *l, const struct scan *scan)
{
    struct expansion *e = l->e;
    struct tensor *sums = scan->tensors[scan->state_count];
    struct tensor *hidden_sums = scan->tensors[scan->count - 1];
    struct tensor *biases[] = {over_all_rows(l, sums), NULL};

    e->results[LAYER_SOURCE] = term_binary(e, "MatMul", sums, term_input(e, LAYER_WEIGHTS));
    e->results[LAYER_WEIGHTS] = weights_gradient(e, sums, l->source);
    e->results[LAYER_RECURRENT] = recurrent_gradient(l, hidden_sums);
    if (op_int(e->op, "linear_before_reset"))
        biases[1] = over_all_rows(l, columns_of(l, hidden_sums, GRU_CANDIDATE, 1));
    e->results[LAYER_BIAS] = biases[1] ? joined(e, 1, 2, biases) : biases[0];
    for (size_t i = 0; i < scan->state_count; i++)
        e->results[LAYER_STATES + i] = scan->tensors[i];
    if (l->cells && op_int(e->op, "use_peepholes"))
        e->results[LAYER_PEEPHOLES] = peephole_gradient(l, sums);
}

/* Past a sequence's end, the source may hold anything, and the result holds zeros. */
static void prepare(struct layer *l)
{
    struct expansion *e = l->e;
    struct tensor *first = term_input(e, LAYER_STATES + HIDDEN), *zero = term_number(e, 0);
    struct tensor *result = term_input(e, states_end(e->op) + GIVEN_SEQUENCE);

    if (e->op->input_count > lengths_slot(e->op))
        l->is_live = term_live_steps(e);
    l->source = where_live(e, l->is_live, term_input(e, LAYER_SOURCE), zero);
    l->previous[HIDDEN] = shifted(l, where_live(e, l->is_live, result, first), first);
    (is_lstm(e->op) ? lstm_prepare : is_gru(e->op) ? gru_prepare : rnn_prepare)(l);
}

void expand_recurrent_backward(struct expansion *e)
{
    const struct op *op = e->op;
    size_t given = states_end(op);
    const rvg_tensor_desc *result = &op->inputs[given + GIVEN_SEQUENCE]->desc;
    struct layer l = {e, result->dims[0], result->dims[1], result->dims[2]};
    struct scan scan = {l.steps, !op_int(op, "reverse"), layer_state_count(op)};

    for (size_t i = 0; i < gradient_count(op); i++) /* these stand if the result is empty */
        e->results[i] = zeros_like(e, op->inputs[input_of_gradient(op, i)]);
    for (; scan.count < scan.state_count; scan.count++)
        e->results[LAYER_STATES + scan.count] = scan.tensors[scan.count] =
            term_input(e, given + STATE_GRADIENTS + scan.count);
    if (!rvg_desc_elements(result))
        return;
    prepare(&l);
    scan.tensors[scan.count++] = term_input(e, given + SEQUENCE_GRADIENT);
    for (size_t i = 0; i < l.sequence_count; i++)
        scan.tensors[scan.count++] = l.sequences[i];
    if (l.is_live)
        scan.tensors[scan.count++] = l.is_live;
    scan_begin(e, &scan);
    add_turn(&l, &scan);
    scan_end(e, &scan);
    set_results(&l, &scan);
}
