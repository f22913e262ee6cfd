/* What Einsum's mapping and its search for an order share. */
#ifndef IMPORT_ONNX_EINSUM_H
#define IMPORT_ONNX_EINSUM_H

#include "import/onnx/node.h"

enum { EINSUM_LABELS = 60, EINSUM_OPERANDS = 16 };

typedef uint64_t label_set;
typedef uint32_t operand_set;

/* How a set of operands becomes one tensor. */
struct contraction {
    label_set labels;  /* of that tensor: those that the result or another operand has too */
    operand_set first; /* these are contracted, then the others, and then the two results */
    double cost;
};

/* The cheapest contraction of every set of the operands, indexed by that set; null after an error.
 * `sizes` are by label. */
const struct contraction *einsum_find_order(struct node *node, const label_set *operands,
                                            size_t count, label_set result, const int64_t *sizes);

#endif
