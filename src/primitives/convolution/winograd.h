/* Winograd's convolution, over the last two spatial axes.
 *
 * A block of tiles is worked through one point of the vertical axis at a time: its inputs are
 * combined down and then across, multiplied at each point across, and the products are combined
 * across. Once all points are done, each row of the result is combined down, on its way into the
 * post-ops. A few channels are combined down for all points at once; with more, the weights would
 * push those combinations out of L2.
 *
 * Taps along a third axis lengthen the products. A dilated convolution is a dense one on each
 * subgrid.
 *
 * The transforms mix all of a tile's inputs, so each tile is screened first. One whose inputs are
 * too uneven, or not finite, is computed window by window.
 *
 * Bytes are transformed into 16 bits, and their products summed in 32. That is exact, so they need
 * no screen. */
#ifndef PRIMITIVES_CONVOLUTION_WINOGRAD_H
#define PRIMITIVES_CONVOLUTION_WINOGRAD_H

#include "primitives/convolution/convolution.h"
#include "primitives/convolution/cook_toom.h"
#include "primitives/gemm/epilogue.h"
#include "primitives/gemm/grid.h"

/* Fewer would not repay reading the weights, and more would be pushed out of L2 by them. */
enum { MAX_BLOCK_TILES = 3 * GEMM_MAX_ROWS };

/* Of inputs: a tile has no more than it has points. */
enum { MAX_RUN_COLUMNS = MAX_BLOCK_TILES * MAX_POINTS };

struct winograd_axis {
    struct cook_toom rule;
    int64_t outputs; /* of a tile */
    int64_t dilation, tiles_in_subgrid, tiles;
};

/* How the result is cut into tiles, and these into blocks. */
struct winograd_tiling {
    enum gemm_unit unit;
    int64_t factor_bytes, sum_bytes; /* of that unit */
    struct winograd_axis down, across;
    int64_t points; /* pairs of them */
    int64_t tiles;  /* of one image */
    int64_t depth;  /* of a product */
    int64_t block_tiles, block_columns;
    int64_t block_groups; /* narrow groups are transformed together, in bundles of so many */
};

static inline enum cook_toom_numbers numbers_of(enum gemm_unit unit)
{
    return unit == GEMM_INT16 ? IN_INTEGERS : unit == GEMM_F16_SUMS ? IN_F16 : IN_F32;
}

static inline bool is_exact(const struct winograd_tiling *t)
{
    return t->unit == GEMM_INT16;
}

/* The row stride for a buffer of factors. */
static inline int64_t factors_stride(const struct target *target, const struct winograd_tiling *t,
                                     int64_t columns)
{
    return uncolliding_stride(target, divide_up(columns * t->factor_bytes, F32_BYTES));
}

/* One group's packed weights, in bytes. They begin with panels for each pair of points. */
struct winograd_layout {
    int64_t point_bytes;
    int64_t plain_at;  /* panels of the weights themselves, tap after tap */
    int64_t screen_at; /* a struct screen_weights, for floats */
    int64_t bytes;
};

/* What a group's filters give each tap and each channel, squared. A filter's shares are parts of
 * the sum of its magnitudes, so its scale does not matter. Each tap of the depth has its own
 * channels. */
struct screen_weights {
    float taps[MAX_POINTS * MAX_POINTS]; /* the least share in any filter; 1 if all are equal */
    uint32_t has_weak_channels;          /* the two lists below differ */
    /* Each channel's greatest share; NaN if a weight is so large that products could overflow. Then
     * those again, but lowered where some filter all but ignores the channel. In f16, all are
     * times one number, with which a pixel's size bounds its products with any filter. */
    float channels[];
};

struct winograd_screen {
    struct kernel measure, largest_pixels, least_windows;
    float least_size, most_size; /* of an even tile's largest pixel */
    bool along_pixels;           /* the lanes of `measure` run; else along the channels */
    int64_t tap_offsets[MAX_POINTS * MAX_POINTS];
    int shared_rows;   /* of inputs, whose sizes a line of tiles leaves to the next */
    int64_t shared_at; /* [list of weights, line's parity, row, column] */
};

/* For the tiles that are not transformed. */
struct winograd_windows {
    int64_t pixel_bytes, row_bytes; /* of the copy of their inputs */
    int64_t copy_at, sums_at;
    struct kernel copy;
    struct product product;
    struct epilogue epilogue;
};

/* Arrays in the scratch. */
struct arrays {
    int64_t at, step;
};

struct winograd {
    struct convolution convolution;
    struct winograd_tiling tiling;
    struct grid grid;
    int points_at_once;  /* of `inputs_down`: all, or 1 */
    int64_t pixel_bytes; /* of `input_lines` */
    struct winograd_layout layout;
    const float *zeros;
    struct {
        int64_t pixel, channel;
    } source_steps; /* in bytes, on one subgrid */

    int64_t padding_at;        /* for integers: [channel], all the zero point */
    struct arrays input_lines; /* [pixel, one of those points, depth], run after run */
    struct arrays factors;     /* [tile, point across, depth] */
    struct arrays products;    /* [tile, column], for each point across */
    struct arrays lines;       /* [pixel, column], for each point down */

    struct kernel inputs_down[MAX_POINTS], inputs_across, outputs_across;
    struct epilogue outputs_down[MAX_POINTS];
    struct product product;
    struct winograd_screen screen;
    struct winograd_windows windows;
};

static inline const char *group_weights(const struct winograd *w, const struct job *job,
                                        int64_t group)
{
    return job->args[CONV_WEIGHTS] + group * w->layout.bytes;
}

rvg_status winograd_plan_screen(struct plan *plan, struct port source, struct winograd *w);
rvg_status winograd_plan_windows(struct plan *plan, struct port source,
                                 const struct epilogue_desc *epilogue, struct winograd *w);
void winograd_run(const struct job *job);
void winograd_run_region(const struct job *job, const struct region *region);

/* Whether Winograd's method can compute the convolution, and would beat the direct one. */
bool winograd_is_cheaper(const struct target *target, const struct primitive_desc *desc);

/* For tests and tuning: it also takes layers that are too small to gain. */
extern const struct implementation winograd_at_any_cost;

/* `weights` is [O, C / groups, spatial...]. */
struct packing winograd_packing(const struct target *target, const struct memory_desc *weights,
                                int64_t groups, const struct winograd_tiling *tiling);
struct winograd_layout winograd_layout(const struct packing *packing);

#endif
