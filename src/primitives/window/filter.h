/* A depthwise filter with its bias and the post-ops, computed slab by slab. */
#ifndef PRIMITIVES_WINDOW_FILTER_H
#define PRIMITIVES_WINDOW_FILTER_H

#include "primitives/gemm/epilogue.h"
#include "primitives/window/strips.h"
#include "primitives/window/sweep.h"

struct filter {
    const struct sweep *sweep;
    enum depthwise_op op;
    const struct depthwise_facts *facts;
    struct strips weights;
    int64_t scratch_bytes;

    /* Private. */
    int64_t part_rows, part_channels; /* the most of a slab that is computed at once */
    int64_t pass_channels;            /* the most of a part that one pass over its strips takes */
    int64_t output_bytes, output_pixel, output_row;
    int64_t buffer_bytes;
    struct range whole_rows; /* whose windows have no row in the padding */
    struct kernel full, last;
    struct epilogue epilogue;
};

/* The sweep's block is whole strips. The bias is in the slot after the weights; a maximum has
 * NO_ARG for those. Neither struct may move afterwards. */
rvg_status filter_plan(struct plan *plan, const struct sweep *sweep, enum depthwise_op op,
                       int weights, struct filter *filter);

void filter_run(const struct filter *filter, const struct job *job, const struct slab *slab,
                const struct input_rows *input, char *scratch);

#endif
