#include "support/recurrent_test.h"

#include <math.h>
#include <stdio.h>

static const float params[] = {0.25f, 0.625f}; /* the alpha and beta of each activation */

static int64_t gates_of(const struct layer *l)
{
    return (int64_t[]){1, 3, 4}[l->kind];
}

size_t input_count_of(const struct layer *l)
{
    return HIDDEN_SLOT + states_of(l) + (l->kind == LSTM && l->is_variant);
}

rvg_tensor_desc input_desc_of(const struct layer *l, size_t slot)
{
    int64_t rows = gates_of(l) * l->width;

    switch (slot) {
    case SOURCE_SLOT: return RVG_DESC(RVG_F32, l->steps, l->batch, l->depth);
    case WEIGHTS_SLOT: return RVG_DESC(RVG_F32, rows, l->depth);
    case RECURRENT_SLOT: return RVG_DESC(RVG_F32, rows, l->width);
    case BIAS_SLOT: return RVG_DESC(RVG_F32, rows + (l->kind == GRU && l->is_variant) * l->width);
    case PEEPHOLES_SLOT: return RVG_DESC(RVG_F32, 3 * l->width);
    default: return RVG_DESC(RVG_F32, l->batch, l->width);
    }
}

int64_t input_elements_of(const struct layer *l, size_t slot)
{
    rvg_tensor_desc desc = input_desc_of(l, slot);

    return rvg_desc_elements(&desc);
}

static void draw_input(struct layer *l, struct random *random, size_t slot, float most)
{
    for (int64_t i = 0; i < input_elements_of(l, slot); i++)
        l->inputs[slot][i] = random_float(random, -most, most);
}

void draw_data(struct layer *l, struct random *random)
{
    draw_input(l, random, SOURCE_SLOT, 1);
    draw_input(l, random, HIDDEN_SLOT, 1);
    draw_input(l, random, CELL_SLOT, 1);
    for (int i = 0; i < MOST_BATCH; i++)
        l->lengths[i] = (int32_t)random_between(random, 0, l->steps);
}

void draw_inputs(struct layer *l, struct random *random)
{
    draw_input(l, random, WEIGHTS_SLOT, 1.5f / sqrtf((float)l->depth));
    draw_input(l, random, RECURRENT_SLOT, 1 / sqrtf((float)l->width));
    draw_input(l, random, BIAS_SLOT, 1);
    draw_input(l, random, PEEPHOLES_SLOT, 1);
    draw_data(l, random);
}

rvg_status add_layer(const struct layer *l, rvg_graph *graph, const char *suffix, rvg_ids inputs,
                     size_t output_count, rvg_id *outputs)
{
    static const char *const names[][2] = {{"activation", "activation_params"},
                                           {"gate_activation", "gate_activation_params"},
                                           {"cell_activation", "cell_activation_params"}};
    rvg_attr attrs[12] = {RVG_INT("reverse", l->is_reversed),
                          RVG_FLOAT("clip", l->clip ? l->clip : INFINITY)};
    size_t count = 2;
    char kind[16];

    if (l->kind != RNN)
        attrs[count++] =
            RVG_INT(l->kind == GRU ? "linear_before_reset" : "use_peepholes", l->is_variant);
    if (l->is_coupled)
        attrs[count++] = RVG_INT("input_forget", true);
    if (l->hidden_scale) {
        attrs[count++] = RVG_FLOAT("hidden_scale", l->hidden_scale);
        attrs[count++] = RVG_INT("hidden_zero_point", l->hidden_zero_point);
    }
    for (size_t i = 0; i <= l->kind && l->activations[i]; i++) {
        attrs[count++] = RVG_STRING(names[i][0], l->activations[i]);
        attrs[count++] = (rvg_attr){names[i][1], RVG_ATTR_FLOATS, 2, {.reals = params}};
    }
    snprintf(kind, sizeof kind, "%s%s", (const char *[]){"RNN", "GRU", "LSTM"}[l->kind], suffix);
    return rvg_graph_add_op(
        graph, &(rvg_op_desc){kind, NULL, inputs.items, inputs.count, attrs, count, output_count},
        outputs);
}

static double activation(const struct layer *l, int which, double x)
{
    const char *name = l->activations[which];
    double alpha = params[0], beta = params[1];

    if (l->clip && which != OF_CELL)
        x = fmin(fmax(x, -l->clip), l->clip);
    if (name ? !strcmp(name, "Sigmoid") : which == OF_GATES)
        return 1 / (1 + exp(-x));
    if (!name || !strcmp(name, "Tanh"))
        return tanh(x);
    const struct {
        const char *name;
        double value;
    } others[] = {{"ReLU", fmax(x, 0)},
                  {"SoftPlus", log1p(exp(x))},
                  {"Linear", alpha * x + beta},
                  {"LeakyReLU", x > 0 ? x : alpha * x},
                  {"ThresholdedReLU", x > alpha ? x : 0},
                  {"ScaledTanh", alpha * tanh(beta * x)},
                  {"HardSigmoid", fmin(fmax(alpha * x + beta, 0), 1)},
                  {"Elu", x > 0 ? x : alpha * expm1(x)},
                  {"SoftSign", x / (1 + fabs(x))}},
      *other = others;

    while (strcmp(other->name, name) != 0)
        other++;
    return other->value;
}

static double dot(const double *row, const double *vector, int64_t count)
{
    double sum = 0;

    for (int64_t i = 0; i < count; i++)
        sum += row[i] * vector[i];
    return sum;
}

static double input_sum(const struct layer *l, const double *x, int64_t row)
{
    return dot(l->inputs[WEIGHTS_SLOT] + row * l->depth, x, l->depth) + l->inputs[BIAS_SLOT][row];
}

static double hidden_sum(const struct layer *l, const double *operand, int64_t row)
{
    return dot(l->inputs[RECURRENT_SLOT] + row * l->width, operand, l->width);
}

static double as_operand(const struct layer *l, double x)
{
    double scale = l->hidden_scale, zero = l->hidden_zero_point;

    return scale ? (fmin(fmax(nearbyint(x / scale + zero), 0), 255) - zero) * scale : x;
}

static void gru_step(const struct layer *l, const double *x, const double *operand,
                     const double *sums, double *hidden)
{
    double reset[MOST_WIDTH];
    int64_t w = l->width;

    for (int64_t i = 0; i < w; i++)
        reset[i] = as_operand(l, activation(l, OF_GATES, sums[w + i]) * hidden[i]);
    for (int64_t i = 0; i < w; i++) {
        double update = activation(l, OF_GATES, sums[i]);
        double late =
            l->is_variant
                ? activation(l, OF_GATES, sums[w + i]) *
                      (hidden_sum(l, operand, 2 * w + i) + l->inputs[BIAS_SLOT][3 * w + i])
                : hidden_sum(l, reset, 2 * w + i);

        hidden[i] = update * hidden[i] +
                    (1 - update) * activation(l, OF_CANDIDATE, input_sum(l, x, 2 * w + i) + late);
    }
}

static double lstm_gate(const struct layer *l, const double *sums, int64_t row, double cell)
{
    return activation(l, OF_GATES,
                      sums[row] + (l->is_variant ? l->inputs[PEEPHOLES_SLOT][row] * cell : 0));
}

static void lstm_step(const struct layer *l, const double *sums, double *hidden, double *cell)
{
    for (int64_t i = 0, w = l->width; i < w; i++) {
        double input = lstm_gate(l, sums, i, cell[i]);
        double forget = l->is_coupled ? 1 - input : lstm_gate(l, sums, 2 * w + i, cell[i]);

        cell[i] = forget * cell[i] + input * activation(l, OF_CANDIDATE, sums[3 * w + i]);
        hidden[i] = lstm_gate(l, sums, w + i, cell[i]) * activation(l, OF_CELL, cell[i]);
    }
}

static void reference_step(const struct layer *l, const double *x, double *hidden, double *cell)
{
    double sums[4 * MOST_WIDTH] = {0}, operand[MOST_WIDTH] = {0};

    for (int64_t i = 0; i < l->width; i++)
        operand[i] = as_operand(l, hidden[i]);
    for (int64_t row = 0; row < gates_of(l) * l->width; row++)
        sums[row] = input_sum(l, x, row) + hidden_sum(l, operand, row);
    for (int64_t i = 0; l->kind == RNN && i < l->width; i++)
        hidden[i] = activation(l, OF_CANDIDATE, sums[i]);
    if (l->kind == GRU)
        gru_step(l, x, operand, sums, hidden);
    if (l->kind == LSTM)
        lstm_step(l, sums, hidden, cell);
}

void reference_layer(const struct layer *l, struct layer_results *results)
{
    for (int i = 0; i < 2; i++)
        memcpy(results->outputs[1 + i], l->inputs[HIDDEN_SLOT + i],
               l->batch * l->width * sizeof(double));
    for (int64_t turn = 0; turn < l->steps; turn++)
        for (int64_t entry = 0; entry < l->batch; entry++) {
            int64_t time = l->is_reversed ? l->steps - 1 - turn : turn;
            int64_t row = time * l->batch + entry;
            double *hidden = results->outputs[1] + entry * l->width;
            bool is_live = !l->has_lengths || time < l->lengths[entry];

            if (is_live)
                reference_step(l, l->inputs[SOURCE_SLOT] + row * l->depth, hidden,
                               results->outputs[2] + entry * l->width);
            for (int64_t i = 0; i < l->width; i++)
                results->outputs[0][row * l->width + i] = is_live ? hidden[i] : 0;
        }
}
