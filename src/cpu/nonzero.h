/* The kernel that lists the positions of the bytes that are not 0. */
#ifndef CPU_NONZERO_H
#define CPU_NONZERO_H

#include "cpu/kernel.h"

/* What kernel_call takes. */
struct nonzero_args {
    const uint8_t *source;
    int64_t length;     /* below 2^31, and it may be 0 */
    int32_t *positions; /* it writes only as many as it finds */
    int64_t *count;
};

/* What each target provides. */
void generic_nonzero(const void *args, const void *data);
rvg_status rvv_nonzero_create(struct kernel_set *set, struct kernel *kernel);

#endif
