/* The inputs of RNN, GRU and LSTM, for their inference and their formulas. */
#ifndef GRAPH_RECURRENT_H
#define GRAPH_RECURRENT_H

#include "graph/ir.h"

/* An LSTM's cell follows the hidden state. Then come its peepholes, if it uses any, and last the
 * optional lengths. */
enum { LAYER_SOURCE, LAYER_WEIGHTS, LAYER_RECURRENT, LAYER_BIAS, LAYER_STATES };
enum { LAYER_PEEPHOLES = LAYER_STATES + 2, PEEPHOLE_GATES = 3 };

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
