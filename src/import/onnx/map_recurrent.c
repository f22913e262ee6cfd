/* RNN, GRU and LSTM: one graph op for each direction. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "import/onnx/quantization.h"

enum {
    X,
    W,
    R,
    BIAS,
    LENGTHS,
    INITIAL_HIDDEN,
    INITIAL_CELL,
    PEEPHOLES,
    W_GRID,
    R_GRID = W_GRID + 2
};
enum direction { FORWARD, REVERSE, BIDIRECTIONAL };
enum { MAX_ACTIVATIONS = 3, MAX_ATTRS = 2 * MAX_ACTIVATIONS + 5 };

/* The op's attributes for one activation. */
struct role {
    const char *kind, *params;
};

#define ROLE(name) {name, name "_params"}

struct cell {
    const char *kind;
    int64_t gates;
    size_t states, activation_count;
    struct role activations[MAX_ACTIVATIONS]; /* in ONNX's order */
    bool is_quantized;
};

struct layer {
    struct node *node;
    const struct cell *cell;
    int64_t steps, batch, width;
    bool resets_late;          /* GRU's linear_before_reset */
    struct value *x, *lengths; /* the lengths are null if all sequences are whole */
};

struct activation {
    const char *name, *kind; /* ONNX's, and the op's */
    size_t param_count;
    float params[2]; /* the alpha and beta that ONNX's operator of that name defaults to */
};

static const struct activation *activation_named(struct node *node, const ProtobufCBinaryData *name)
{
    static const struct activation rows[] = {
        {"Sigmoid", "Sigmoid"},
        {"Tanh", "Tanh"},
        {"Relu", "ReLU"},
        {"Softplus", "SoftPlus"},
        {"Softsign", "SoftSign"},
        {"Elu", "Elu", 1, {1}},
        {"LeakyRelu", "LeakyReLU", 1, {0.01F}},
        {"ThresholdedRelu", "ThresholdedReLU", 1, {1}},
        {"Affine", "Linear", 2, {1, 0}},
        {"HardSigmoid", "HardSigmoid", 2, {0.2F, 0.5F}},
        {"ScaledTanh", "ScaledTanh", 2, {1, 1}},
    };

    for (size_t i = 0; i < LENGTH(rows); i++)
        if (name->len == strlen(rows[i].name) &&
            !strncasecmp(rows[i].name, (const char *)name->data, name->len))
            return &rows[i];
    onnx_require(node, false, "'%.*s' is no activation", (int)(name->len < 40 ? name->len : 40),
                 (const char *)name->data);
    return rows;
}

/* The activations that have an alpha or a beta take the next one of its list, through both
 * directions. Returns how many attributes there are. */
static size_t read_activations(const struct layer *layer, int direction, rvg_attr *attrs)
{
    struct node *node = layer->node;
    const Onnx__AttributeProto *list = onnx_attribute(node, "activations");
    struct floats left[] = {onnx_float_list(node, "activation_alpha", NULL),
                            onnx_float_list(node, "activation_beta", NULL)};
    size_t each = layer->cell->activation_count, end = (direction + 1) * each;
    struct activation *chosen = onnx_allocate(node, each, sizeof *chosen);

    if (!list || !onnx_require(node, end <= list->n_strings, "it has too few activations"))
        return 0;
    for (size_t i = 0; i < end; i++) {
        struct activation *next = &chosen[i % each];

        *next = *activation_named(node, &list->strings[i]);
        for (size_t param = 0; param < next->param_count; param++)
            if (left[param].count) {
                next->params[param] = *left[param].items++;
                left[param].count--;
            }
    }
    for (size_t i = 0; i < each; i++) {
        const struct role *role = &layer->cell->activations[i];

        *attrs++ = RVG_STRING(role->kind, chosen[i].kind);
        *attrs++ = (rvg_attr){
            role->params, RVG_ATTR_FLOATS, chosen[i].param_count, {.reals = chosen[i].params}};
    }
    return 2 * each;
}

/* Returns how many there are. */
static size_t read_attrs(const struct layer *layer, int direction, bool is_reversed,
                         rvg_attr *attrs)
{
    struct node *node = layer->node;
    size_t count = read_activations(layer, direction, attrs);

    attrs[count++] = RVG_INT("reverse", is_reversed);
    attrs[count++] = RVG_FLOAT("clip", onnx_float(node, "clip", INFINITY));
    if (layer->resets_late)
        attrs[count++] = RVG_INT("linear_before_reset", true);
    if (layer->cell->states > 1) {
        attrs[count++] = RVG_INT("use_peepholes", onnx_optional(node, PEEPHOLES) != NULL);
        attrs[count++] = RVG_INT("input_forget", onnx_int(node, "input_forget", 0) != 0);
        attrs[count++] = RVG_INT("quantize_hidden", layer->cell->is_quantized);
    }
    return count;
}

/* What a value holds for one direction; null if it is left out. */
static struct value *part_for(struct node *node, struct value *all, int direction)
{
    if (!all || !onnx_require(node, all->desc.rank >= 2, "'%s' lacks an axis", all->name))
        return NULL;
    struct ints dims = {all->desc.dims + 1, all->desc.rank - 1};

    return onnx_reshape(node, onnx_slice(node, all, 0, direction, 1), dims);
}

/* Quantised ones have a scale and a zero point for each direction, or for each row of it. */
static struct value *weights_for(const struct layer *layer, size_t input, int direction)
{
    struct node *node = layer->node;
    struct value *weights = part_for(node, onnx_input(node, input), direction), *grid[2];

    if (!weights || !layer->cell->is_quantized)
        return weights;
    for (size_t i = 0; i < LENGTH(grid); i++) {
        struct value *all = onnx_input(node, (input == W ? W_GRID : R_GRID) + i);

        grid[i] = part_for(node, onnx_reshape(node, all, INTS(all->desc.dims[0], -1)), direction);
    }
    return grid[0] ? onnx_dequantize(node, weights, (struct grid){grid[0], grid[1]}, RVG_F32)
                   : NULL;
}

static struct value *zeros(const struct layer *layer, struct ints dims)
{
    return onnx_broadcast(layer->node, onnx_scalar(layer->node, layer->x, 0), dims);
}

/* ONNX has a bias for each of a gate's two products. They add up, but for the one that a reset gate
 * scales. */
static struct value *bias_for(const struct layer *layer, int direction)
{
    struct node *node = layer->node;
    struct value *both = part_for(node, onnx_optional(node, BIAS), direction);
    int64_t all = layer->cell->gates * layer->width, late = layer->resets_late ? layer->width : 0;

    if (!both)
        return zeros(layer, INTS(all + late));
    both = onnx_cast(node, both, RVG_F32);
    struct value *first = onnx_slice(node, both, 0, 0, all - late);
    struct value *bias = APPLY(node, "Add", first, onnx_slice(node, both, 0, all, all - late));

    for (int i = 1; late && i <= 2; i++)
        bias = onnx_concat(node, bias, onnx_slice(node, both, 0, i * all - late, late), 0);
    return bias;
}

/* Between the node's layout and the one with time, or the direction, first. */
static struct value *swap_if_batch_first(struct node *node, struct value *x)
{
    return onnx_int(node, "layout", 0) ? onnx_transpose(node, x, INTS(1, 0, 2)) : x;
}

/* An empty sequence ends in zeros, as in ONNX Runtime, so it may as well start from them. */
static struct value *first_state(const struct layer *layer, size_t input, int direction)
{
    struct node *node = layer->node;
    struct value *state = onnx_optional(node, input);

    if (!state)
        return zeros(layer, INTS(layer->batch, layer->width));
    state = part_for(node, swap_if_batch_first(node, state), direction);
    if (!state ||
        !onnx_equate(node, state->desc.dims[0], layer->batch, "the batches of X and a state") ||
        !layer->lengths)
        return state;
    struct value *lengths = onnx_reshape(node, layer->lengths, INTS(layer->batch, 1));
    struct value *has_steps = APPLY(node, "Greater", lengths, onnx_integer(node, lengths, 0));

    return APPLY(node, "Select", has_steps, state, onnx_scalar(node, state, 0));
}

/* The op checks those that come at run time. */
static struct value *read_lengths(const struct layer *layer)
{
    struct node *node = layer->node;
    struct value *lengths = onnx_optional(node, LENGTHS);
    int64_t most = onnx_bounds(node, layer->steps).high;

    if (!lengths)
        return NULL;
    if (lengths->desc.rank == 1)
        onnx_equate(node, lengths->desc.dims[0], layer->batch,
                    "the batches of X and sequence_lens");
    for (int64_t i = 0; onnx_is_readable(lengths) && i < rvg_desc_elements(&lengths->desc); i++) {
        int64_t length = onnx_load(lengths, i).integer;

        onnx_require(node, length >= 0 && length <= most,
                     "sequence_lens holds %" PRId64 ", which is not from 0 to %" PRId64, length,
                     most);
    }
    return onnx_cast(node, onnx_reshape(node, lengths, INTS(layer->batch)), RVG_S32);
}

/* Gives the results with an axis for the direction. */
static void add_direction(const struct layer *layer, int direction, bool is_reversed,
                          struct value **results)
{
    struct node *node = layer->node;
    struct value *inputs[PEEPHOLES + 1] = {layer->x};
    rvg_attr attrs[MAX_ATTRS];
    size_t count = 1;

    inputs[count++] = weights_for(layer, W, direction);
    inputs[count++] = weights_for(layer, R, direction);
    inputs[count++] = bias_for(layer, direction);
    for (size_t i = 0; i < layer->cell->states; i++)
        inputs[count++] = first_state(layer, INITIAL_HIDDEN + i, direction);
    inputs[count++] = part_for(node, onnx_optional(node, PEEPHOLES), direction);
    inputs[count++] = layer->lengths;
    struct op_call op = {layer->cell->kind, inputs, count, attrs,
                         read_attrs(layer, direction, is_reversed, attrs)};

    onnx_add_results(node, op, results, 1 + layer->cell->states);
    results[0] = onnx_reshape(node, results[0], INTS(layer->steps, 1, layer->batch, layer->width));
    for (size_t i = 1; i <= layer->cell->states; i++)
        results[i] = onnx_reshape(node, results[i], INTS(1, layer->batch, layer->width));
}

static void give_results(const struct layer *layer, struct value *const *first,
                         struct value *const *second)
{
    struct node *node = layer->node;

    for (size_t i = 0; i <= layer->cell->states; i++) {
        struct value *result = onnx_wants(node, i) ? first[i] : NULL;

        if (result && second[i])
            result = onnx_concat(node, result, second[i], i ? 0 : 1);
        if (result && onnx_int(node, "layout", 0))
            result = onnx_transpose(node, result, i ? INTS(1, 0, 2) : INTS(2, 0, 1, 3));
        onnx_give(node, result);
    }
}

static void map_layer(struct node *node, const struct cell *cell, bool resets_late)
{
    static const char *const names[] = {"forward", "reverse", "bidirectional", NULL};
    enum direction direction = onnx_choice(node, "direction", names);
    int directions = direction == BIDIRECTIONAL ? 2 : 1;
    struct value *results[2][MAX_OP_RESULTS] = {0};

    onnx_accept_open(node);
    struct value *x = swap_if_batch_first(node, onnx_input(node, X)), *r = onnx_input(node, R);
    struct layer layer = {node,        cell, x->desc.dims[0], x->desc.dims[1], r->desc.dims[2],
                          resets_late, x};

    onnx_has_dims(node, x);
    onnx_has_shape(node, r);
    if (!onnx_require(node,
                      x->desc.rank == 3 && r->desc.rank == 3 && onnx_input(node, W)->desc.rank == 3,
                      "X, W and R must have rank 3") ||
        !onnx_require(
            node,
            r->desc.dims[0] == directions && r->desc.dims[1] == cell->gates * layer.width &&
                onnx_int(node, "hidden_size", layer.width) == layer.width,
            "R, %s, does not suit the direction and hidden_size", rvg_desc_format(&r->desc).text))
        return;
    layer.lengths = read_lengths(&layer);
    for (int d = 0; d < directions; d++)
        add_direction(&layer, d, d == 1 || direction == REVERSE, results[d]);
    give_results(&layer, results[0], results[1]);
}

void onnx_map_rnn(struct node *node)
{
    map_layer(node, &(struct cell){"RNN", 1, 1, 1, {ROLE("activation")}}, false);
}

void onnx_map_gru(struct node *node)
{
    map_layer(node, &(struct cell){"GRU", 3, 1, 2, {ROLE("gate_activation"), ROLE("activation")}},
              onnx_int(node, "linear_before_reset", 0));
}

static const struct cell lstm = {
    "LSTM", 4, 2, 3, {ROLE("gate_activation"), ROLE("activation"), ROLE("cell_activation")}};

void onnx_map_lstm(struct node *node)
{
    map_layer(node, &lstm, false);
}

/* ONNX Runtime's, whose weights are transposed. It quantises the whole sequence at once, and the
 * hidden state at each time step. */
void onnx_map_dynamic_quantize_lstm(struct node *node)
{
    struct quantized_value x = onnx_quantize_dynamically(node, onnx_open_input(node, X));
    struct cell cell = lstm;

    if (!onnx_require(node, node->input_count > R_GRID + 1, "it lacks a scale or a zero point"))
        return;
    node->inputs[X] = onnx_dequantize(node, x.integers, x.grid, RVG_F32);
    for (size_t i = W; i <= R; i++)
        node->inputs[i] = onnx_transpose(node, onnx_input(node, i), INTS(0, 2, 1));
    cell.is_quantized = true;
    map_layer(node, &cell, false);
}
