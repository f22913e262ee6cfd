/* A depthwise filter's weights as its kernels read them. Constants are packed at compile time.
 * Others, and those that need converting, are packed in a phase of their own. */
#ifndef PRIMITIVES_WINDOW_STRIPS_H
#define PRIMITIVES_WINDOW_STRIPS_H

#include "cpu/depthwise.h"
#include "primitives/implementation.h"

struct strips {
    int slot;
    int phases;               /* 0 or 1 */
    int64_t channels;         /* in a full strip */
    int64_t row_bytes, bytes; /* of one row of a strip's window, and of a strip */
    struct kernel pack;
};

/* Bytes have the zero point in CONV_WEIGHTS_ZERO subtracted. `strips` must not move. */
rvg_status strips_plan(struct plan *plan, int slot, enum depthwise_op op, struct strips *strips);

/* The phase, whose items are strips. */
void strips_pack(const struct strips *strips, const struct job *job);

static inline const char *strips_data(const struct strips *strips, const struct job *job)
{
    return strips->phases ? job->shared : job->args[strips->slot];
}

#endif
