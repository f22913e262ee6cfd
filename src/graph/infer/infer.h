/* Validation and shape inference. What is unknown in an input is left unknown in the outputs, and
 * checked when it is inferred again. An open dimension may be copied and compared for equality; any
 * other use goes through dim_algebra.h, or comes after check_fixed. */
#ifndef GRAPH_INFER_H
#define GRAPH_INFER_H

#include "graph/dim_algebra.h"
#include "graph/ir.h"

/* Sets the op's facts, and narrows its outputs' descriptions. */
rvg_status infer_op(struct op *op);

enum { MAX_INFERRED_OUTPUTS = 7 };

/* The outputs start with the first input's type and an unknown rank. */
struct inference {
    struct op *op;
    const rvg_tensor_desc *source; /* the first input */
    rvg_tensor_desc outputs[MAX_INFERRED_OUTPUTS];
};

typedef rvg_status infer_function(struct inference *inference);

#define OP(kind, classes, inputs, outputs, infer, ...) infer_function infer;
#include "graph/ops.def"
#undef OP

static inline const rvg_tensor_desc *input_desc(const struct inference *inference, size_t slot)
{
    return &inference->op->inputs[slot]->desc;
}

/* Refuses an open dimension; `what` names it in the message. */
rvg_status check_fixed(int64_t dim, const char *what);

/* Narrows `*dim` to `other`, and says whether they can be equal. */
bool unify_dims(int64_t *dim, int64_t other);

/* Gives `desc` the rank and dims of `shape`. */
void set_shape(rvg_tensor_desc *desc, const rvg_tensor_desc *shape);

/* Narrows `desc` to the rank and dims of `shape`, and fails if they differ. */
rvg_status unify_shapes(rvg_tensor_desc *desc, const rvg_tensor_desc *shape);

/* The weights_format under which a transposed convolution's weights are a convolution's, or the
 * other way round. */
const char *transposed_weights_format(const struct op *op);

/* Widens `shape` to its numpy broadcast with `other`. */
rvg_status broadcast_shapes(rvg_tensor_desc *shape, const rvg_tensor_desc *other);

/* Fails unless `shape` broadcasts to `target` without widening it. */
rvg_status check_broadcasts_to(const rvg_tensor_desc *shape, const rvg_tensor_desc *target);

/* Counts a negative axis from the end. */
rvg_status resolve_axis(int64_t given, int rank, int *axis);

/* Sets the facts `axis` and `order` from data_format. The source's rank is known. */
rvg_status resolve_data_format(struct inference *inference, int min_rank);

/* Fails unless each input from `first` on is a vector of `length`. */
rvg_status check_vectors(const struct inference *inference, size_t first, int64_t length);

/* Fails unless there is one s32 or s64 for each entry of the batch, which it may narrow. */
rvg_status check_batch_indices(const rvg_tensor_desc *indices, const char *what, int64_t *batch);

/* The type that the inputs from `first` on are computed in: theirs, or f32 for mixed floats. */
rvg_status common_dtype(const struct inference *inference, size_t first, rvg_dtype *dtype);

/* The float type that the caller declared for an output, or else `usual`. */
rvg_dtype declared_float(const struct inference *inference, size_t slot, rvg_dtype usual);

/* Lets the caller declare another float type for a float result. */
void allow_declared_float(struct inference *inference);

#endif
