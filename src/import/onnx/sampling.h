/* Reading a tensor between its elements, as formulas of ops. Positions are f32, and count elements.
 */
#ifndef IMPORT_ONNX_SAMPLING_H
#define IMPORT_ONNX_SAMPLING_H

#include "import/onnx/node.h"

enum filter_kind { NEAREST, LINEAR, CUBIC };

struct filter {
    enum filter_kind kind;
    float cubic;     /* the coefficient of that kind */
    float narrowing; /* below 1, it spreads the filter against aliasing */
};

/* Both have the dims of the positions, after a first axis that counts the taps. */
struct taps {
    struct value *places; /* whole numbers in f32, which may lie outside the axis */
    struct value *weights;
};

/* For a linear or a cubic filter. The weights of one that is spread do not add up to 1. */
struct taps onnx_taps(struct node *node, struct filter filter, struct value *positions);

/* The s32 indices that are nearest to the places, on an axis of `dim`. */
struct value *onnx_clamped_indices(struct node *node, struct value *places, int64_t dim);

/* In f32. */
struct value *onnx_weighted_gather(struct node *node, struct value *x, struct value *indices,
                                   struct value *weights, int axis);

/* A size, which may be open, as an f32 scalar. */
struct value *onnx_real_size(struct node *node, int64_t dim);

#endif
