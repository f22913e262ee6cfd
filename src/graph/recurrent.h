/* The inputs of RNN, GRU and LSTM, for their inference and their formulas. */
#ifndef GRAPH_RECURRENT_H
#define GRAPH_RECURRENT_H

#include <stdio.h>

#include "graph/ir.h"

/* An LSTM's cell follows the hidden state. Then come its peepholes, if it uses any, and last the
 * optional lengths. */
enum { LAYER_SOURCE, LAYER_WEIGHTS, LAYER_RECURRENT, LAYER_BIAS, LAYER_STATES };
enum { LAYER_PEEPHOLES = LAYER_STATES + 2, PEEPHOLE_GATES = 3 };

enum { ACTIVATION_PARAMS = 2 };

/* The alpha and beta of the activation that an attribute names; null if the op has no such one. */
static inline const rvg_attr *activation_params(const struct op *op, const char *attribute)
{
    char name[32];

    snprintf(name, sizeof name, "%s_params", attribute);
    return op_attr(op, name);
}

static inline int64_t gate_count(const struct op *op)
{
    return op->kind == OP_LSTM ? 4 : op->kind == OP_GRU ? 3 : 1;
}

static inline size_t layer_state_count(const struct op *op)
{
    return op->kind == OP_LSTM ? 2 : 1;
}

static inline size_t lengths_slot(const struct op *op)
{
    return LAYER_STATES + layer_state_count(op) + op_int(op, "use_peepholes");
}

#endif
