/* GEMM kernels: C = epilogue(A x B), one register tile after another.
 *
 * A tile is a few rows of A by one panel of B. The kernel broadcasts single elements of A, so A is
 * read where it lies: each row has an offset of its own, and the reduction walks a list of equally
 * long segments. That serves a matrix (one segment) and a convolution (one for each tap) alike. */
#ifndef CPU_GEMM_H
#define CPU_GEMM_H

#include <graph/tensor.h>

#include "cpu/kernel.h"
#include "cpu/requantization.h"

enum { GEMM_MAX_ROWS = 6, GEMM_LONGEST_RUN = 8 };

/* The operands' types, and the instructions that multiply them. Each has its own geometry. Units
 * that need A packed are those of matrix_unit.h. */
enum gemm_unit {
    GEMM_F32,
    GEMM_F16,      /* summed in f32 */
    GEMM_F16_SUMS, /* summed in f16 */
    GEMM_BF16,     /* summed in f32 */
    GEMM_INT8,     /* s8 or u8, less their zero points, summed in s32 */
    GEMM_INT16,    /* on RVV: signed, summed in s32, which wraps around */
};

struct gemm_unit_facts {
    const char *name;
    int64_t operand_bytes, sum_bytes;
    rvg_dtype sums;
    uint32_t extensions; /* those that it needs */
};

const struct gemm_unit_facts *gemm_facts(enum gemm_unit unit);
bool gemm_has_unit(const struct target *target, enum gemm_unit unit);

/* All zeros is f32. */
struct gemm_types {
    enum gemm_unit unit;
    bool a_is_unsigned, b_is_unsigned, has_a_zero, has_b_zero;
    /* On RVV, bytes multiply twice as fast into 16 bits as into 32. So where B is s8, with no zero
     * point, the products of a run of steps are summed in 16 bits first. Calls then give each row's
     * reach: how many of the next rows may join it in a run, less than GEMM_LONGEST_RUN. The
     * magnitudes of a column's weights in a run add up to 255 at most, so no sum overflows. */
    bool sums_in_runs;
    bool b_is_widened;     /* on RVV: its bytes, which have no zero point, were packed as 16 bits */
    int64_t b_zero_stride; /* from column to column */
};

/* In columns. A panel may have any width up to `panel`, and costs as much as the next width that is
 * a power of two times `vector`. */
struct gemm_geometry {
    int vector, panel;
    int element_bytes; /* of an operand */
};

struct gemm_geometry gemm_geometry(const struct target *target, enum gemm_unit unit);

/* The most rows of a tile of so many columns. Partial sums take the registers of one wide row. */
static inline int gemm_tile_rows(const struct gemm_types *types, struct gemm_geometry geometry,
                                 int64_t columns)
{
    return GEMM_MAX_ROWS - (types->sums_in_runs && columns > 2 * geometry.vector);
}

/* What a kernel does to its sums before it stores them: clamp(sum * scale + bias + residual), in
 * that order. NaN stays NaN. That is for GEMM_F32 and GEMM_F16_SUMS, in the type of the sums. On
 * RVV, integer sums may be requantised instead, with a bias and perhaps a residual. */
struct register_epilogue {
    bool scales, adds_bias, adds_residual, clamps;
    float scale, low, high;
    struct requantization_form requantization;
};

/* Of an element of the result, and of the residual. */
static inline int64_t result_bytes_of(const struct register_epilogue *epilogue, int64_t sum_bytes)
{
    return epilogue->requantization.applies ? 1 : sum_bytes;
}

/* Strides are in bytes. */
struct gemm_desc {
    struct gemm_types types;
    int rows, columns;     /* of a tile */
    int64_t segments, run; /* the reduction has segments * run steps, perhaps none */
    bool lists_rows;       /* else A's rows are evenly spaced */
    /* B's rows are read in whole vectors, so they may need padding. */
    int64_t b_row_stride, b_panel_stride;
    /* For f32 and one segment: `segment_jumps` leads from each row of B to the next, and from the
     * last back to the first. The row stride is 0. */
    bool lists_b_rows;
    /* A reduction may be cut into several kernels, with no effect on the result. Each but the first
     * resumes from `sums`, and each but the last suspends to it, and has no epilogue. */
    bool resumes, suspends;
    /* Each call says how many of the tile's columns exist, and has only one panel unless all do. B
     * and `sums` keep the room for all. */
    bool has_open_width;
    /* For one segment: each call says how many steps there are, and whether it resumes. `run` is
     * only the most. */
    bool has_open_depth;
    /* Hints, with no effect on the result. If not 0, an operand is fetched this many bytes before
     * it is read. */
    int64_t a_ahead, b_ahead;
    bool prefetches_result; /* and the residual */
    struct register_epilogue epilogue;
};

/* What kernel_call takes. For each of `tiles` groups of rows it computes `panels` tiles, side by
 * side. Element `k` of segment `s` of row `r` is at
 *     a + row_offsets[r] + segment_jumps[0] + ... + segment_jumps[s - 1] + k elements,
 * or with r * a_stride in place of row_offsets[r].
 * A field that the description makes needless is not read. */
struct gemm_args {
    int64_t tiles, panels; /* at least 1 */
    const char *a;
    const int64_t *row_offsets;   /* one for each row of each tile */
    const int64_t *segment_jumps; /* one for each segment; the last is read and ignored */
    const char *b;
    char *sums; /* the tiles in the order in which they are computed, each dense */
    char *c;
    const char *bias;     /* one element for each column */
    const char *residual; /* may be `c` */
    int64_t a_stride, c_stride, residual_stride;
    const char *a_zero, *b_zero;   /* one, and the first column's */
    int64_t width, steps, resumes; /* where they are open */
    const char *scale;             /* as `bias`, for requantising */
    const struct requantization *requantization;
    /* For runs: the s32 sum of each column of B over the whole depth, and the reach of each row.
     * A panel has as many reaches as its stride has rows. */
    const char *column_sums, *reaches;
};

rvg_status gemm_create(struct kernel_set *set, const struct gemm_desc *desc, struct kernel *kernel);

/* What each target provides. */
struct gemm_geometry generic_gemm_geometry(enum gemm_unit unit);
struct gemm_geometry rvv_gemm_geometry(const struct target *target, enum gemm_unit unit);
rvg_status generic_gemm_create(struct kernel_set *set, const struct gemm_desc *desc,
                               struct kernel *kernel);
rvg_status rvv_gemm_create(struct kernel_set *set, const struct gemm_desc *desc,
                           struct kernel *kernel);

#endif
