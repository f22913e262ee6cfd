/* The computations of the known-answer tests. Their answers share no code with any kernel. */
#ifndef DOCTOR_COMPUTATIONS_H
#define DOCTOR_COMPUTATIONS_H

#include "doctor/self_test.h"

/* Of two operands of one shape. */
extern const struct computation tanh_of_product_computation;

/* Of a matrix; softmax works on its rows. */
extern const struct computation softmax_computation, transpose_computation;

/* Of a vector of booleans. */
extern const struct computation nonzero_computation;

/* Of two matrices. Bytes give s32, or s8 when they are requantised. */
extern const struct computation matmul_computation, f16_sums_computation, requantized_computation;

/* Of activations, quantised weights, and a row of scales for each group of the weights' rows. */
extern const struct computation weight_only_computation, rounded_computation;

/* Of an image [1, H, W, C], with windows of 3x3 and a padding of 1. Weights are [3, 3, C / groups,
 * outputs]. */
extern const struct computation convolution_computation, max_pool_computation;

/* Of queries, keys and values, each [1, 1, rows, size]. */
extern const struct computation attention_computation;

#endif
