/* The inputs of RNN, GRU, LSTM and their gradients, for their inference and their formulas. */
#ifndef GRAPH_RECURRENT_H
#define GRAPH_RECURRENT_H

#include <stdio.h>

#include "graph/ir.h"

/* An LSTM's cell follows the hidden state. Then come its peepholes, if it uses any, and last the
 * optional lengths. After the states, a gradient has the layer's first output, and the gradients of
 * all its outputs. */
enum { LAYER_SOURCE, LAYER_WEIGHTS, LAYER_RECURRENT, LAYER_BIAS, LAYER_STATES };
enum { LAYER_PEEPHOLES = LAYER_STATES + 2, PEEPHOLE_GATES = 3 };

enum { HIDDEN, CELL };
enum { UPDATE_GATE, RESET_GATE, GRU_GATES };
enum { INPUT_GATE, OUTPUT_GATE, FORGET_GATE, LSTM_GATES };

enum { ACTIVATION_PARAMS = 2 };

/* The alpha and beta of the activation that an attribute names; null if the op has no such one. */
static inline const rvg_attr *activation_params(const struct op *op, const char *attribute)
{
    char name[32];

    snprintf(name, sizeof name, "%s_params", attribute);
    return op_attr(op, name);
}

static inline bool is_lstm(const struct op *op)
{
    return op->kind == OP_LSTM || op->kind == OP_LSTMBackward;
}

static inline bool is_gru(const struct op *op)
{
    return op->kind == OP_GRU || op->kind == OP_GRUBackward;
}

/* The candidate counts as one. */
static inline int64_t gate_count(const struct op *op)
{
    return 1 + (is_lstm(op) ? LSTM_GATES : is_gru(op) ? GRU_GATES : 0);
}

static inline size_t layer_state_count(const struct op *op)
{
    return is_lstm(op) ? 2 : 1;
}

/* These count from the end of the states. */
enum { GIVEN_SEQUENCE, SEQUENCE_GRADIENT, STATE_GRADIENTS };

static inline size_t states_end(const struct op *op)
{
    return LAYER_STATES + layer_state_count(op);
}

static inline size_t peepholes_slot(const struct op *op)
{
    return states_end(op) +
           (op_has_class(op, CLASS_BACKWARD) ? STATE_GRADIENTS + layer_state_count(op) : 0);
}

static inline size_t lengths_slot(const struct op *op)
{
    return peepholes_slot(op) + op_int(op, "use_peepholes");
}

/* A gradient op's outputs are those of the layer's float inputs. */
static inline size_t gradient_count(const struct op *op)
{
    return states_end(op) + op_int(op, "use_peepholes");
}

static inline size_t input_of_gradient(const struct op *op, size_t output)
{
    return output == LAYER_PEEPHOLES ? peepholes_slot(op) : output;
}

#endif
