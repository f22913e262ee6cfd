/* What the implementations of softmax share. */
#ifndef PRIMITIVES_REDUCE_SOFTMAX_H
#define PRIMITIVES_REDUCE_SOFTMAX_H

#include "cpu/expr.h"
#include "primitives/implementation.h"

/* x less the greatest of its row. That may have dropped a NaN, since the sum does not. */
expr_id softmax_shifted(struct expr *e, expr_id x, expr_id greatest);

/* From the sum of a row's weights, what they are multiplied by, or what its logarithms lose. */
expr_id softmax_factor(struct expr *e, const struct softmax_params *params, expr_id sum);

extern const struct implementation softmax_pipelined, softmax_by_rows;

#endif
