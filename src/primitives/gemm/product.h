/* A matrix product that is planned once and run on any part of its result. Matmul and convolution
 * multiply through this. It owns blocking and run-time packing; epilogue.h adds post-ops. No
 * element's value depends on the part in which it is computed. */
#ifndef PRIMITIVES_GEMM_PRODUCT_H
#define PRIMITIVES_GEMM_PRODUCT_H

#include "primitives/gemm/operands.h"
#include "primitives/gemm/panels.h"
#include "primitives/long_sum.h"

/* A [rows, depth] x B [depth, columns]. Strides and offsets are in bytes. */
struct product_desc {
    int64_t rows; /* the most in one call */
    int64_t depth, columns;
    struct pack_strides a, b; /* any */
    bool b_is_packed;         /* as product_panels gives it; its strides are unused */
    struct register_epilogue epilogue;
    bool has_stream_epilogue; /* which is fastest on long rows */
    struct gemm_types types;
    bool has_open_depth, has_open_columns; /* then each call may have fewer, or no depth at all */
    int64_t b_made_in; /* if not 0, each call makes B, a multiple of this many rows at a time */

    /* A window's A has no strides. Its rows lie at offsets that each call lists, and each is
     * `segments` contiguous runs of equal length, at these offsets from the row's own. */
    int64_t segments; /* 0 for a matrix */
    const int64_t *segment_offsets;
};

struct panels product_panels(const struct target *target, const struct product_desc *desc);

enum { MAX_STRIPS = 2 };

/* A pass is one block of the depth. The only one counts as the last. In a long sum, the block that
 * ends a stretch may be short, and the last pass has no steps: it only stores the totals. With
 * an open depth, a short pass and the last take any number of steps, and may be the first. */
enum { PASS_LAST, PASS_FIRST, PASS_MIDDLE, PASS_SHORT, PASS_KINDS };

/* One width of tile: that of the full panels, or of the last. If the columns are open, these are a
 * panel and half of one, and each serves any lesser width too. */
struct column_strip {
    int64_t width;
    struct kernel kernels[PASS_KINDS][GEMM_MAX_ROWS]; /* by the tile's rows, less one */
};

struct product {
    struct product_desc desc;
    int64_t scratch_bytes; /* a multiple of RVG_ALIGNMENT */
    int64_t block_rows, block_depth, block_columns;
    int64_t tile_rows, buffer_rows;
    int64_t operand_bytes, sum_bytes;

    /* Private. */
    enum { B_PACKED, B_IN_PLACE, B_PACKED_BY_BLOCK } b_form;
    bool gathers_a, keeps_a; /* a kept copy has the whole depth, and serves all columns */
    int64_t band_rows;       /* go through all columns before the next begin */
    int64_t run;             /* of a segment where there are several, else 0 */
    /* A long sum is cut into stretches, which are its segments if those are long, and these into
     * spans of whole blocks. Neither depends on the rows. Both are 0 for a short sum. */
    int64_t stretch, span;
    struct carrier carrier;
    int64_t gathered_at, gathered_stride, sums_at, carrier_at;
    const int64_t *segment_jumps;
    struct panels panels;
    struct panel_packer packer;
    struct kernel gather;
    int strip_count;
    struct column_strip strips[MAX_STRIPS];
};

/* `product` must not move afterwards. `segment_offsets` must live as long as it does. */
rvg_status product_plan(struct kernel_set *set, const struct product_desc *desc,
                        struct product *product);

/* What the register epilogue reads and writes, at the first element of a part. Columns are
 * contiguous. */
struct product_output {
    char *c;
    const char *bias, *residual;
    int64_t c_stride, residual_stride;
    const char *scale;
    const struct requantization *requantization;
};

struct product_call {
    int64_t rows;
    int64_t column, columns; /* whole panels; the last may be narrow */
    const char *a;           /* the call's first row, or what `row_offsets` are added to */
    const int64_t *row_offsets;
    const char *b;               /* element [0, 0], whatever `column` is */
    const char *a_zero, *b_zero; /* the latter is that of column 0 */
    /* With `b_made_in`, this is given `b`, and writes a part of B as the product's `panels`. */
    void (*make_b)(const void *b, struct tile part, char *packed);
    struct product_output output;
    char *scratch; /* aligned */
    int64_t depth; /* if it is open */

    /* If set, `output.c` is a buffer of buffer_rows x block_columns. This is called each time that
     * it holds a complete part, whose place is counted from the call's first element. */
    void (*stream_epilogue)(void *context, struct tile part);
    void *context;
};

void product_run(const struct product *product, const struct product_call *call);

/* Evenly spaced matrices. The steps are in bytes. */
struct product_series {
    int64_t count, a_step, b_step, c_step;
};

/* As `count` calls of product_run, with less time between small ones. B is packed, A is a matrix,
 * and there is no finish and no drain. */
void product_run_series(const struct product *product, const struct product_call *first,
                        struct product_series series);

/* The cycles that `rows` rows of a product should take, if each vector multiply-add takes one. */
double product_cycles(const struct target *target, int64_t rows, int64_t depth, int64_t columns);

/* Moves a row clear of another in L1, with the lines that are prefetched for each. */
enum { STAGGER_BYTES = 11 * RVG_ALIGNMENT };

/* A stride of an odd number of cache lines spreads what it reaches over all of L1's sets. */
static inline int64_t odd_lines(int64_t bytes)
{
    return round_up(bytes, RVG_ALIGNMENT) | RVG_ALIGNMENT;
}

/* Whether rows `stride` apart fall within `bytes` of one another among the sets of L1. */
bool rows_come_within(const struct target *target, int64_t stride, int64_t bytes);

/* Whether rows this far apart would evict one another from L1 while a tile reads them. */
static inline bool rows_collide(const struct target *target, int64_t stride)
{
    return rows_come_within(target, stride, RVG_ALIGNMENT);
}

/* The row stride for a buffer of f32 that a product reads as A. */
static inline int64_t uncolliding_stride(const struct target *target, int64_t columns)
{
    int64_t stride = round_up(columns * F32_BYTES, RVG_ALIGNMENT);

    return stride + (rows_collide(target, stride) ? STAGGER_BYTES : 0);
}

/* The size of the fewest equal blocks, each a multiple of `unit`, that keep to about `limit`. */
int64_t block_size(int64_t total, int64_t limit, int64_t unit);

/* Where part `index` begins when `total` is cut into `parts` that differ by at most one. */
static inline int64_t even_cut(int64_t total, int64_t parts, int64_t index)
{
    return total / parts * index + min_of(index, total % parts);
}

#endif
