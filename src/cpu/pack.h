/* Pack kernels: bit-exact copies of a matrix from one set of strides to another. */
#ifndef CPU_PACK_H
#define CPU_PACK_H

#include <string.h>

#include "cpu/kernel.h"

/* In bytes, and multiples of the element's. They may be negative, and the source's may be 0. */
struct pack_strides {
    int64_t row, column;
};

enum { PACK_BATCH_LOOPS = 2 };

struct pack_desc {
    int64_t element_bytes; /* 1, 2, 4 or 8 */
    struct pack_strides source, destination;
    /* The extents of a usual call, which guide the choice of loops. Any give right results. */
    int64_t usual_rows, usual_columns;
    /* How many more times the matrix is written, each time so many bytes further on. */
    int64_t repeats, repeat_stride;
    /* Loops over matrices, outermost first. One whose destination has no stride does not exist. */
    struct {
        int64_t source, destination;
    } batch[PACK_BATCH_LOOPS];
};

/* What kernel_call takes. The two matrices do not overlap. */
struct pack_args {
    const void *source;
    void *destination;
    int64_t rows, columns;           /* at least 1 */
    int64_t batch[PACK_BATCH_LOOPS]; /* likewise, for the loops that exist */
};

rvg_status pack_create(struct kernel_set *set, const struct pack_desc *desc, struct kernel *kernel);

static inline void pack_call(const struct kernel *kernel, const void *source, void *destination,
                             int64_t rows, int64_t columns)
{
    kernel_call(kernel, &(struct pack_args){source, destination, rows, columns});
}

/* Copies one element. Without the alignments, a RISC-V compiler would move it byte by byte. */
static inline void pack_element(void *to, const void *from, int64_t bytes)
{
    switch (bytes) {
    case 1: memcpy(to, from, 1); break;
    case 2: memcpy(__builtin_assume_aligned(to, 2), __builtin_assume_aligned(from, 2), 2); break;
    case 4: memcpy(__builtin_assume_aligned(to, 4), __builtin_assume_aligned(from, 4), 4); break;
    default: memcpy(__builtin_assume_aligned(to, 8), __builtin_assume_aligned(from, 8), 8);
    }
}

/* What each target provides. */
rvg_status generic_pack_create(struct kernel_set *set, const struct pack_desc *desc,
                               struct kernel *kernel);
rvg_status rvv_pack_create(struct kernel_set *set, const struct pack_desc *desc,
                           struct kernel *kernel);

#endif
