/* Recurrent layers with random inputs, and their results in f64. */
#ifndef SUPPORT_RECURRENT_TEST_H
#define SUPPORT_RECURRENT_TEST_H

#include "support/graph_text.h"
#include "support/random.h"

enum { MOST_BATCH = 8, MOST_WIDTH = 72, MOST_ELEMENTS = 4 * MOST_WIDTH * MOST_WIDTH };
enum kind { RNN, GRU, LSTM, KINDS };
enum { SOURCE_SLOT, WEIGHTS_SLOT, RECURRENT_SLOT, BIAS_SLOT, HIDDEN_SLOT, CELL_SLOT };
enum { PEEPHOLES_SLOT = CELL_SLOT + 1, LAYER_INPUTS };
enum { OF_CANDIDATE, OF_GATES, OF_CELL, ACTIVATIONS };

struct layer {
    enum kind kind;
    int64_t steps, batch, depth, width;
    bool is_variant; /* linear_before_reset, or use_peepholes */
    bool is_reversed, has_lengths, is_coupled;
    float clip;                           /* 0 for none */
    const char *activations[ACTIVATIONS]; /* null for the default */
    float hidden_scale;
    int hidden_zero_point;
    int32_t lengths[MOST_BATCH];
    double inputs[LAYER_INPUTS][MOST_ELEMENTS]; /* by slot; an f32 holds each as it is drawn */
};

struct layer_results {
    double outputs[3][MOST_ELEMENTS];
};

static inline size_t states_of(const struct layer *l)
{
    return 1 + (l->kind == LSTM);
}

/* These leave the lengths out. */
size_t input_count_of(const struct layer *l);
rvg_tensor_desc input_desc_of(const struct layer *l, size_t slot);
int64_t input_elements_of(const struct layer *l, size_t slot);

void draw_inputs(struct layer *l, struct random *random);

/* Only the source, the states and the lengths. */
void draw_data(struct layer *l, struct random *random);

/* Adds the op of the layer's kind with `suffix`, and with its attributes. */
rvg_status add_layer(const struct layer *l, rvg_graph *graph, const char *suffix, rvg_ids inputs,
                     size_t output_count, rvg_id *outputs);

void reference_layer(const struct layer *l, struct layer_results *results);

#endif
