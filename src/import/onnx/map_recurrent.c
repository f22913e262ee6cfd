/* RNN, GRU and LSTM, unrolled. The input's share of a gate is one product for all time steps. A
 * step is then one product for each gate, with the cell's arithmetic as its post-ops, and all steps
 * share one primitive and one copy of the packed weights. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "import/onnx/mappings.h"

enum { X, W, R, BIAS, LENGTHS, INITIAL_HIDDEN, INITIAL_CELL, PEEPHOLES };
enum { UPDATE_GATE, RESET_GATE, HIDDEN_GATE };
enum { INPUT_GATE, OUTPUT_GATE, FORGET_GATE, CELL_GATE, MAX_GATES };
enum direction { FORWARD, REVERSE, BIDIRECTIONAL };
enum { MAX_STEPS = 1 << 14, MAX_ACTIVATIONS = 3 };

struct state {
    struct value *hidden, *cell;
};

/* One direction. */
struct layer {
    struct node *node;
    int64_t steps, batch, width, time;
    float clip;
    bool resets_late; /* GRU's linear_before_reset */
    const char *activations[MAX_ACTIVATIONS];
    struct value *lengths;              /* [batch, 1]; null if all sequences are whole */
    struct value *inputs[MAX_GATES];    /* [steps * batch, width], with the biases */
    struct value *recurrent[MAX_GATES]; /* [width, width] */
    struct value *peepholes[MAX_GATES], *late_bias;
};

struct cell {
    int64_t gates;
    size_t activation_count;
    const char *activations[MAX_ACTIVATIONS];
    struct state (*step)(const struct layer *layer, struct state before);
};

static struct value *product(struct node *node, struct value *x, struct value *weights,
                             struct value *bias)
{
    return onnx_apply(node, (struct op_call){"MatMul", OPERANDS(x, weights, bias),
                                             RVG_ATTRS(RVG_INT("transpose_b", true))});
}

static struct value *input_now(const struct layer *layer, int gate)
{
    return onnx_slice(layer->node, layer->inputs[gate], 0, layer->time * layer->batch,
                      layer->batch);
}

static struct value *gate_sum(const struct layer *layer, int gate, struct value *hidden)
{
    return product(layer->node, hidden, layer->recurrent[gate], input_now(layer, gate));
}

static struct value *activate(const struct layer *layer, int activation, struct value *x)
{
    rvg_attr bounds[] = {RVG_FLOAT("min", -layer->clip), RVG_FLOAT("max", layer->clip)};

    if (layer->clip != INFINITY)
        x = onnx_apply(layer->node, (struct op_call){"Clamp", OPERANDS(x), bounds, LENGTH(bounds)});
    return APPLY(layer->node, layer->activations[activation], x);
}

static struct state rnn_step(const struct layer *layer, struct state before)
{
    return (struct state){activate(layer, 0, gate_sum(layer, 0, before.hidden))};
}

static struct state gru_step(const struct layer *layer, struct state before)
{
    struct node *node = layer->node;
    struct value *update = activate(layer, 0, gate_sum(layer, UPDATE_GATE, before.hidden));
    struct value *reset = activate(layer, 0, gate_sum(layer, RESET_GATE, before.hidden)), *sum;

    if (layer->resets_late) {
        struct value *input = input_now(layer, HIDDEN_GATE);

        sum = product(node, before.hidden, layer->recurrent[HIDDEN_GATE], layer->late_bias);
        sum = APPLY(node, "Add", APPLY(node, "Multiply", sum, reset), input);
    } else {
        sum = gate_sum(layer, HIDDEN_GATE, APPLY(node, "Multiply", reset, before.hidden));
    }

    struct value *candidate = activate(layer, 1, sum);
    struct value *change = APPLY(node, "Subtract", before.hidden, candidate);

    return (struct state){APPLY(node, "Add", APPLY(node, "Multiply", change, update), candidate)};
}

static struct value *lstm_gate(const struct layer *layer, int gate, struct state state)
{
    struct node *node = layer->node;
    struct value *sum = gate_sum(layer, gate, state.hidden);

    if (layer->peepholes[gate])
        sum = APPLY(node, "Add", sum, APPLY(node, "Multiply", state.cell, layer->peepholes[gate]));
    return activate(layer, gate == CELL_GATE, sum);
}

static struct state lstm_step(const struct layer *layer, struct state before)
{
    struct node *node = layer->node;
    struct value *input = lstm_gate(layer, INPUT_GATE, before);
    struct value *kept =
        APPLY(node, "Multiply", lstm_gate(layer, FORGET_GATE, before), before.cell);
    struct value *added = APPLY(node, "Multiply", lstm_gate(layer, CELL_GATE, before), input);
    struct value *cell = APPLY(node, "Add", added, kept);
    struct value *shown = APPLY(node, layer->activations[2], cell);
    struct value *output = lstm_gate(layer, OUTPUT_GATE, (struct state){before.hidden, cell});

    return (struct state){APPLY(node, "Multiply", output, shown), cell};
}

static const char *read_activation(struct node *node, size_t index, const char *fallback)
{
    static const char *const kinds[] = {"Sigmoid", "Tanh", "ReLU", "SoftPlus"};
    const Onnx__AttributeProto *list = onnx_attribute(node, "activations");

    if (!list || !onnx_require(node, index < list->n_strings, "it has too few activations"))
        return fallback;
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (list->strings[index].len == strlen(kinds[i]) &&
            !strncasecmp(kinds[i], (const char *)list->strings[index].data, strlen(kinds[i])))
            return kinds[i];
    onnx_supports(node, false, "an activation other than Sigmoid, Tanh, Relu and Softplus");
    return fallback;
}

/* One of the blocks of `width` rows that an input holds for a direction; null if it is left out. */
static struct value *block(const struct layer *layer, size_t input, int direction, int64_t index)
{
    struct node *node = layer->node;
    struct value *all = onnx_optional(node, input);

    if (!all || !onnx_require(node, all->desc.rank >= 2, "'%s' lacks an axis", all->name))
        return NULL;
    all = onnx_slice(node, all, 0, direction, 1);
    all = onnx_reshape(node, all,
                       (struct ints){all->desc.dims + 1, all->desc.rank - !!all->desc.rank});
    return onnx_slice(node, all, 0, index * layer->width, layer->width);
}

static void prepare_gates(struct layer *layer, const struct cell *cell, struct value *rows,
                          int direction)
{
    struct node *node = layer->node;

    for (size_t i = 0; i < cell->activation_count; i++)
        layer->activations[i] =
            read_activation(node, direction * cell->activation_count + i, cell->activations[i]);
    for (int gate = 0; gate < cell->gates; gate++) {
        struct value *bias = block(layer, BIAS, direction, gate);
        struct value *second = block(layer, BIAS, direction, cell->gates + gate);

        if (layer->resets_late && gate == HIDDEN_GATE)
            layer->late_bias = second;
        else if (bias)
            bias = APPLY(node, "Add", bias, second);
        layer->inputs[gate] = product(node, rows, block(layer, W, direction, gate), bias);
        layer->recurrent[gate] = block(layer, R, direction, gate);
        layer->peepholes[gate] = gate < CELL_GATE ? block(layer, PEEPHOLES, direction, gate) : NULL;
    }
}

/* Between the node's layout and the one with time, or the direction, first. */
static struct value *swap_if_batch_first(struct node *node, struct value *x)
{
    return onnx_int(node, "layout", 0) ? onnx_transpose(node, x, INTS(1, 0, 2)) : x;
}

static struct value *initial(const struct layer *layer, size_t input, int direction)
{
    struct node *node = layer->node;
    struct value *given = onnx_optional(node, input);
    struct ints dims = INTS(layer->batch, layer->width);

    if (!given)
        return onnx_broadcast(node, onnx_scalar(node, onnx_input(node, X), 0), dims);
    return onnx_reshape(node, onnx_slice(node, swap_if_batch_first(node, given), 0, direction, 1),
                        dims);
}

/* Lengths that come at run time pick themselves from a list of the valid ones, so that the
 * gather's check of its indices refuses any other. */
static struct value *checked_lengths(const struct layer *layer)
{
    struct node *node = layer->node;
    struct value *given = onnx_optional(node, LENGTHS);

    if (!given)
        return NULL;
    struct value *lengths = onnx_reshape(node, given, INTS(layer->batch, 1));

    if (onnx_is_readable(lengths)) {
        for (int64_t i = 0; i < layer->batch; i++) {
            int64_t length = onnx_load(lengths, i).integer;

            onnx_require(node, length >= 0 && length <= layer->steps,
                         "sequence_lens holds %" PRId64 ", which is not from 0 to %" PRId64, length,
                         layer->steps);
        }
        return lengths;
    }
    /* A gather would count a negative index from the end. */
    struct value *is_negative = APPLY(node, "Less", lengths, onnx_integer(node, lengths, 0));
    struct value *too_long = onnx_integer(node, lengths, layer->steps + 1);

    return onnx_gather(node, onnx_iota(node, RVG_S32, layer->steps + 1),
                       APPLY(node, "Select", is_negative, too_long, lengths), 0);
}

/* For each sequence, whether it has more than `steps`; null if all are whole. */
static struct value *is_longer_than(const struct layer *layer, int64_t steps)
{
    struct node *node = layer->node;
    struct value *lengths = layer->lengths;

    return lengths ? APPLY(node, "Greater", lengths, onnx_integer(node, lengths, steps)) : NULL;
}

static struct value *zero_unless(struct node *node, struct value *condition, struct value *x)
{
    return condition && x ? APPLY(node, "Select", condition, x, onnx_scalar(node, x, 0)) : x;
}

/* An empty sequence ends in zeros, as in ONNX Runtime, so it may as well start from them. */
static struct state first_state(const struct layer *layer, const struct cell *cell, int direction)
{
    struct value *runs = is_longer_than(layer, 0);
    struct value *hidden =
        zero_unless(layer->node, runs, initial(layer, INITIAL_HIDDEN, direction));
    struct value *memory =
        cell->gates == MAX_GATES ? initial(layer, INITIAL_CELL, direction) : NULL;

    return (struct state){hidden, zero_unless(layer->node, runs, memory)};
}

/* A sequence that has ended keeps its state, and gives zeros. */
static struct value *advance(const struct layer *layer, const struct cell *cell,
                             struct state *state)
{
    struct node *node = layer->node;
    struct state before = *state, after = cell->step(layer, before);
    struct value *runs = is_longer_than(layer, layer->time);

    *state = after;
    if (runs)
        state->hidden = APPLY(node, "Select", runs, after.hidden, before.hidden);
    if (runs && after.cell)
        state->cell = APPLY(node, "Select", runs, after.cell, before.cell);
    return zero_unless(node, runs, onnx_rounded(node, state->hidden));
}

static struct value *stacked(struct node *node, struct value *const *parts, struct ints dims)
{
    struct op_call concat = {"Concat", parts, dims.items[0] * (dims.count > 3 ? dims.items[1] : 1),
                             RVG_ATTRS(RVG_INT("axis", 0))};

    return onnx_reshape(node, concat.input_count > 1 ? onnx_apply(node, concat) : parts[0], dims);
}

static void give_results(const struct layer *layer, int directions, struct value *const *outputs,
                         const struct state *last)
{
    struct node *node = layer->node;
    struct value *y = NULL,
                 *states[][2] = {{last[0].hidden, last[1].hidden}, {last[0].cell, last[1].cell}};

    if (onnx_wants(node, 0))
        y = stacked(node, outputs, INTS(layer->steps, directions, layer->batch, layer->width));
    onnx_give(node,
              y && onnx_int(node, "layout", 0) ? onnx_transpose(node, y, INTS(2, 0, 1, 3)) : y);
    for (size_t i = 0; i < LENGTH(states) && states[i][0]; i++) {
        struct ints dims = INTS(directions, layer->batch, layer->width);

        onnx_give(node, onnx_wants(node, i + 1)
                            ? swap_if_batch_first(node, stacked(node, states[i], dims))
                            : NULL);
    }
}

static void unroll(struct node *node, const struct cell *cell, bool resets_late)
{
    static const char *const names[] = {"forward", "reverse", "bidirectional", NULL};
    enum direction direction = onnx_choice(node, "direction", names);
    int directions = direction == BIDIRECTIONAL ? 2 : 1;
    struct value *x = swap_if_batch_first(node, onnx_input(node, X)), *r = onnx_input(node, R);
    struct layer layer = {node,
                          x->desc.dims[0],
                          x->desc.dims[1],
                          r->desc.dims[2],
                          .clip = onnx_float(node, "clip", INFINITY),
                          .resets_late = resets_late};
    struct state states[2] = {0};

    onnx_round_once(node);
    onnx_has_shape(node, x);
    onnx_has_shape(node, r);
    onnx_require(node,
                 x->desc.rank == 3 && r->desc.rank == 3 && onnx_input(node, W)->desc.rank == 3,
                 "X, W and R must have rank 3");
    onnx_require(node,
                 r->desc.dims[0] == directions && r->desc.dims[1] == cell->gates * layer.width &&
                     onnx_int(node, "hidden_size", layer.width) == layer.width,
                 "R, %s, does not suit the direction and hidden_size",
                 rvg_desc_format(&r->desc).text);
    onnx_supports(node, layer.steps > 0 && layer.steps <= MAX_STEPS,
                  "a sequence that is empty, or longer than 16384 steps");

    struct value **outputs = onnx_allocate(node, layer.steps * directions, sizeof *outputs);
    struct value *rows = onnx_reshape(node, x, INTS(onnx_extent(x, 0, 2), x->desc.dims[2]));

    layer.lengths = checked_lengths(&layer);
    for (int d = 0; d < directions && node->status == RVG_OK; d++) {
        prepare_gates(&layer, cell, rows, d);
        states[d] = first_state(&layer, cell, d);
        for (int64_t i = 0; i < layer.steps && node->status == RVG_OK; i++) {
            layer.time = d == 1 || direction == REVERSE ? layer.steps - 1 - i : i;
            outputs[layer.time * directions + d] = advance(&layer, cell, &states[d]);
        }
    }
    if (node->status == RVG_OK)
        give_results(&layer, directions, outputs, states);
}

void onnx_map_rnn(struct node *node)
{
    unroll(node, &(struct cell){1, 1, {"Tanh"}, rnn_step}, false);
}

void onnx_map_gru(struct node *node)
{
    unroll(node, &(struct cell){3, 2, {"Sigmoid", "Tanh"}, gru_step},
           onnx_int(node, "linear_before_reset", 0));
}

void onnx_map_lstm(struct node *node)
{
    onnx_supports(node, !onnx_int(node, "input_forget", 0), "input_forget");
    unroll(node, &(struct cell){MAX_GATES, 3, {"Sigmoid", "Tanh", "Tanh"}, lstm_step}, false);
}
