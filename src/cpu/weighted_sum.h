/* Weighted sums of a few integer matrices, in 16 bits that wrap around. Stream kernels have no such
 * lanes, and would take several times as long. Only RVV has these kernels. */
#ifndef CPU_WEIGHTED_SUM_H
#define CPU_WEIGHTED_SUM_H

#include "cpu/stream.h"

enum { MAX_SUM_TERMS = 6 };

/* A kernel takes `struct stream_args`. Each term has a port, from SUM_PORT_TERMS on. */
enum { SUM_PORT_RESULT, SUM_PORT_TERMS, SUM_PORT_ZERO = SUM_PORT_TERMS + MAX_SUM_TERMS };

struct weighted_sum_desc {
    const char *name;
    int8_t weights[MAX_SUM_TERMS]; /* the last that is not 0 is positive */
    /* If not 0, the terms have 16 bits, and lie so many bytes apart in the first one's port. Else
     * they are bytes as `source` describes, less the one at SUM_PORT_ZERO. */
    int64_t step;
    struct port source;
    int64_t usual_columns;
};

rvg_status rvv_weighted_sum_create(struct kernel_set *set, const struct weighted_sum_desc *desc,
                                   struct kernel *kernel);

#endif
