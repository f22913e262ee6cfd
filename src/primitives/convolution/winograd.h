/* Winograd's convolution, over the last two spatial axes.
 *
 * A block of tiles is worked through one point of the vertical axis at a time: its inputs are
 * combined down and then across, multiplied at each point across, and the products are combined
 * across. Once all points are done, each row of the result is combined down, on its way into the
 * post-ops.
 *
 * Every kernel computes a single combination. That repeats some loads, but it keeps to fewer
 * streams than a prefetcher follows, and writes whole lines in order.
 *
 * Taps along a third axis lengthen the products. A dilated convolution is a dense one on each
 * subgrid. */
#ifndef PRIMITIVES_CONVOLUTION_WINOGRAD_H
#define PRIMITIVES_CONVOLUTION_WINOGRAD_H

#include "primitives/convolution/convolution.h"
#include "primitives/convolution/cook_toom.h"
#include "primitives/gemm/epilogue.h"
#include "primitives/gemm/grid.h"

/* Fewer would not repay reading the weights, and more would be pushed out of L2 by them. */
enum { MAX_BLOCK_TILES = 3 * GEMM_MAX_ROWS };

struct winograd_axis {
    struct cook_toom rule;
    int64_t outputs; /* of a tile */
    int64_t dilation, tiles_in_subgrid, tiles;
};

/* How the result is cut into tiles, and these into blocks. */
struct winograd_tiling {
    struct winograd_axis down, across;
    int64_t points; /* pairs of them */
    int64_t tiles;  /* of one image */
    int64_t depth;  /* of a product */
    int64_t block_tiles, block_columns;
    int64_t block_groups; /* narrow groups are transformed together */
};

/* Arrays in the scratch. */
struct arrays {
    int64_t at, step;
};

struct winograd {
    struct convolution convolution;
    struct winograd_tiling tiling;
    struct grid grid;
    int64_t input_run, output_run; /* the most tiles that stay in L1 between kernels */
    int64_t pixel_bytes;           /* of the line */
    int64_t weights_step;          /* from point to point */
    const float *zeros;

    int64_t line_at;        /* [pixel, channel], of a run */
    struct arrays factors;  /* [tile, depth], for each point across */
    struct arrays products; /* [tile, column], likewise */
    struct arrays lines;    /* [pixel, column], for each point down */

    struct kernel inputs_down[MAX_POINTS], inputs_across[MAX_POINTS], outputs_across[MAX_POINTS];
    struct epilogue outputs_down[MAX_POINTS];
    struct product product;
};

void winograd_run(const struct job *job);
void winograd_run_region(const struct job *job, const struct region *region);

/* Whether Winograd's method can compute the convolution, and would beat the direct one. */
bool winograd_is_cheaper(const struct target *target, const struct primitive_desc *desc);

/* For tests and tuning: it also takes layers that are too small to gain. */
extern const struct implementation winograd_at_any_cost;

/* `weights` is [O, C / groups, spatial...]. For each group and pair of points it gives panels. */
struct packing winograd_packing(const struct target *target, const struct memory_desc *weights,
                                int64_t groups, const struct winograd_tiling *tiling);

#endif
