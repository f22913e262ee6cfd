/* A gemm unit whose instructions multiply small blocks of bytes, and so read both operands packed.
 *
 * A lies in planes. A plane holds `depth` bytes of each row, one row after another, so any few rows
 * are one load. A window's taps are offsets within the planes. A step of the reduction is one tap
 * of one plane, and B is panels of such steps, each with `depth` bytes of every column.
 *
 * Products are of raw bytes. Zero points are applied through the sums of B's columns and A's rows.
 * Everything wraps around, so a result has the bits that GEMM_INT8 gives. */
#ifndef CPU_MATRIX_UNIT_H
#define CPU_MATRIX_UNIT_H

#include "cpu/rounded.h"

/* Copies rows into planes. It takes pack_args, and ignores `columns`. The source may have any
 * alignment, and whole planes are read from each of its rows. */
struct plane_packer_desc {
    int64_t planes, source_stride, plane_stride;
};

/* Strides and offsets are in bytes. */
struct matrix_kernel_desc {
    struct gemm_types types;
    int rows, columns; /* of the largest tile; the rows are whole blocks */
    int64_t depth;     /* of the whole reduction, without its padding */
    int64_t taps, plane_stride;
    bool is_cut;                       /* calls may resume and suspend */
    bool has_gaps;                     /* between the wanted rows, or before the first */
    int planes_ahead;                  /* a hint: A is fetched this many planes before it is read */
    struct register_epilogue epilogue; /* none, or requantising */
    int64_t sums_stride;               /* of the result, if there is none */
};

/* What kernel_call takes. It computes `blocks` blocks of rows of one panel. A field that
 * the description makes needless is not read. */
struct matrix_args {
    int64_t blocks, planes; /* at least 1 */
    const char *a, *b;
    const char *next_a; /* a hint: that of the next call */
    int64_t resumes, suspends;
    char *sums;                  /* suspended: a full panel of s32 for each row, in any order */
    const char *a_zero, *b_zero; /* one, and the first column's */
    const char *column_sums;     /* s32 */
    const char *row_sums;        /* what a block of columns of ones suspended */
    /* Aligned to 8 bytes for sums, and else to 4, as are the residual and both strides. All have
     * room for whole blocks of columns, and sums also for whole blocks of rows. */
    char *c;

    /* For requantising. Each row stands for a pixel, and is left out unless that is wanted. Without
     * gaps, those are the first rows. `pixels` has their numbers: those of each block of rows, once
     * for every block of a panel. The result and the residual begin with the first wanted pixel,
     * and their strides are below 65,536. */
    const uint16_t *pixels;
    int64_t first_pixel, pixel_count;
    const char *scale, *bias, *residual;
    int64_t c_stride, residual_stride;
    const struct requantization *requantization;
};

/* What kernel_call takes to multiply rows of ROUNDING_BYTES with one panel of expanded weights. A
 * tile is one block of rows. One more block of the depth is read from both operands. */
struct scaled_matrix_args {
    int64_t tiles, blocks; /* at least 1; the latter are those of the depth */
    const char *rounded, *expanded;
    char *out;                       /* f32, aligned to 8 bytes, with room for whole tiles */
    int64_t tile_stride, out_stride; /* the latter is below 16,384 */
    int64_t resumes;                 /* from `out` */
};

struct matrix_unit {
    uint32_t extension;
    int block, depth;     /* one instruction multiplies `block` rows by as many columns, so deep */
    int tile_rows, panel; /* the largest tile */
    rvg_status (*create_packer)(struct kernel_set *set, const struct plane_packer_desc *desc,
                                struct kernel *kernel);
    rvg_status (*create_kernel)(struct kernel_set *set, const struct matrix_kernel_desc *desc,
                                const int64_t *tap_offsets, struct kernel *kernel);

    /* For 4-bit weights in chunks of whole blocks of MAX_BLOCK, whose common zero leaves them in
     * the range of s8. The expander takes weight_only_args, and expands one panel of the unit's. */
    int64_t expanded_bytes; /* of a block, at most */
    rvg_status (*create_expander)(struct kernel_set *set, const struct weight_format *format,
                                  struct kernel *kernel);
    rvg_status (*create_scaled_kernel)(struct kernel_set *set, const struct weight_format *format,
                                       struct kernel *kernel);
};

extern const struct matrix_unit ime_unit;

/* Null if the target has none. */
static inline const struct matrix_unit *matrix_unit_of(const struct target *target)
{
    return target->extensions & ime_unit.extension ? &ime_unit : NULL;
}

#endif
