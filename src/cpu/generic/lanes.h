/* The interpreter's arithmetic, on arrays of lanes. A mask's lane is a 32-bit 0 or 1. */
#ifndef CPU_GENERIC_LANES_H
#define CPU_GENERIC_LANES_H

#include "cpu/expr.h"

/* Arrays are whole chunks, so that the compiler vectorises their loops with no remainder. */
enum { CHUNK = 32 };

static inline int lane_bytes(enum expr_type type)
{
    return type == TYPE_S64 ? 8 : 4;
}

struct lanes {
    const char *data;
    int64_t step; /* bytes from chunk to chunk; 0 repeats one */
};

struct lane_op {
    enum expr_op op;
    enum expr_type type, input_type; /* of the result, and of the last input */
};

/* There is a chunk at least, and all MAX_EXPR_INPUTS inputs are readable. One of the result's type
 * may be the result. */
void lanes_compute(struct lane_op op, const struct lanes *inputs, char *result, int64_t chunks);

/* Folds `count` f32 lanes into one float, or `each` into its own. */
void lanes_fold(enum expr_op op, const char *lanes, int64_t count, float *into, bool each);

#endif
