/* The right-hand operand of a matrix unit, packed at compile time. Each group has its panels, then
 * the sum of each column, and then, if A's rows must be summed, one block of columns of ones. The
 * depth and the last panel are padded with zeros. */
#ifndef PRIMITIVES_GEMM_MATRIX_WEIGHTS_H
#define PRIMITIVES_GEMM_MATRIX_WEIGHTS_H

#include "primitives/gemm/planes.h"
#include "primitives/packing.h"

enum { WEIGHTS_GROUP, WEIGHTS_DOWN, WEIGHTS_ACROSS, WEIGHTS_CHANNEL, WEIGHTS_COLUMN, WEIGHTS_RANK };

/* The places are in bytes, within a group. */
struct matrix_weights {
    int64_t block, depth, panel; /* the unit's */
    int64_t joined_taps;
    int64_t column_bytes, sums_at, ones_at, group_bytes;
};

/* `source` has the axes above. */
struct packing matrix_weights_packing(const struct planes *planes, const struct memory_desc *source,
                                      bool has_ones, struct matrix_weights *layout);

#endif
