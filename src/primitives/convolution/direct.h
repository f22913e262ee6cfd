/* A convolution as products of pixels by output channels, which can be run on any part of that
 * matrix. A second stage uses this to compute the rows that it is about to read. */
#ifndef PRIMITIVES_CONVOLUTION_DIRECT_H
#define PRIMITIVES_CONVOLUTION_DIRECT_H

#include "primitives/convolution/patch.h"
#include "primitives/gemm/epilogue.h"

struct direct {
    struct convolution convolution;
    int64_t panel;         /* in channels */
    int64_t scratch_bytes; /* a multiple of RVG_ALIGNMENT */

    /* Private. */
    bool is_matrix;      /* each pixel reads one of the source's, and these are evenly spaced */
    int64_t band_rows;   /* of a matrix: each group takes its turn while these are in L2 */
    int64_t group_bytes; /* of the weights */
    struct patch patch;
    struct epilogue epilogue;
    struct product product;
};

/* Plans the slots' convolution, its bias, and then `ops`: the descriptor's post-ops, or its inner
 * chain, whose value goes where each call says. Packs the weights. `direct` must not move. */
rvg_status direct_plan(struct plan *plan, const struct post_ops *ops, struct direct *direct);

/* The tile's rows are pixels, counted through all images. Its columns are channels, and begin and
 * end at the edge of a group or a whole number of panels into one. */
void direct_run(const struct direct *direct, const struct epilogue_call *where, char *scratch);

#endif
