/* Pooling and its post-ops as one stream kernel, whose taps are the window less its padding. */
#ifndef PRIMITIVES_WINDOW_POOL_H
#define PRIMITIVES_WINDOW_POOL_H

#include "primitives/implementation.h"
#include "primitives/long_sum.h"
#include "primitives/window/rows.h"

struct pool {
    struct window_geometry geometry;
    enum pooling_algorithm algorithm;
    int64_t most_taps;     /* that any window has inside the input */
    int64_t scratch_bytes; /* a multiple of RVG_ALIGNMENT */
    float empty_maximum;   /* of a window of padding alone */
    struct chain chain;
    struct kernel kernel;

    /* A long average is summed beforehand, one pixel at a time, and `kernel` has that one tap. */
    struct kernel add_span;
    struct carrier carrier;
    int64_t sums_at, carrier_at;
};

/* The input's strides do not matter. `pool` must not move afterwards. */
rvg_status pool_plan(struct plan *plan, const struct window *window,
                     enum pooling_algorithm algorithm, const struct memory_desc *input,
                     int64_t usual_channels, struct pool *pool);

/* Computes a part of the result's pixels by its channels, within one plane. */
void pool_run(const struct pool *pool, const struct job *job, const struct input_rows *input,
              struct tile tile);

#endif
