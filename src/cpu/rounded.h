/* Kernels that round rows of f32 to integers, block by block, and multiply them with the weights of
 * weight_only.h. Only RVV has them. A block's sum is exact, and blocks are added in order, so a
 * row's result does not depend on the rows beside it. */
#ifndef CPU_ROUNDED_H
#define CPU_ROUNDED_H

#include "cpu/weight_only.h"

enum { MAX_BLOCK = 32, MAX_ROUNDED_ROWS = 4 };

enum rounding {
    /* A block's greatest magnitude becomes INT16_MAX. Its products are summed in 32 bits. */
    ROUNDING_FINE,
    /* For 4-bit weights. A block's magnitudes add up to at most INT16_MAX / 8, so its products are
     * summed in 16 bits, twice as fast. Even equal magnitudes become 127, as they would in 8 bits,
     * and any others get a finer step than that. */
    ROUNDING_COARSE,
    /* For a matrix unit. The greatest magnitude becomes INT8_MAX, and a block is MAX_BLOCK. */
    ROUNDING_BYTES,
};

struct rounded_desc {
    enum rounding rounding;
    int32_t block; /* a whole number of words, which divides the chunk */
    int32_t rows;  /* of a product's tile */
    struct weight_format format;
};

static inline int rounded_tile_rows(enum rounding rounding)
{
    return rounding == ROUNDING_FINE ? MAX_ROUNDED_ROWS - 1 : MAX_ROUNDED_ROWS;
}

/* One row's block, whose elements are integers a[k] times `scale`.
 *
 * With fine rounding the factors are those integers. With coarse rounding they spare the product
 * from masking: a word shifted right by 4k is q[k] + 16 * q[k + 1] + ..., and the factor for that
 * is a[k] - 16 * a[k - 1], or a[k] at the start of a word. Modulo 2^16 the higher weights cancel.
 */
struct rounded_block {
    float scale;
    int32_t sum; /* of the integers */
    int16_t factors[];
};

/* With ROUNDING_BYTES, the rows of a full tile share a block. It has four steps with 8 bytes of
 * each row: the even and the odd elements of the first half, and then of the second. Then come each
 * row's scale, four times over, and likewise its sum if the weights have zeros. */
enum {
    ROUNDED_STEP = 8,
    ROUNDED_COPIES = 4,
    ROUNDED_SCALES_AT = MAX_ROUNDED_ROWS * MAX_BLOCK,
    ROUNDED_SUMS_AT = ROUNDED_SCALES_AT + MAX_ROUNDED_ROWS * ROUNDED_COPIES * (int)sizeof(float)
};

/* For each row. */
static inline int64_t rounded_block_bytes(const struct rounded_desc *desc)
{
    if (desc->rounding == ROUNDING_BYTES)
        return MAX_BLOCK + (1 + desc->format.has_zeros) * ROUNDED_COPIES * (int64_t)sizeof(float);
    return (int64_t)(sizeof(struct rounded_block) + desc->block * sizeof(int16_t));
}

/* What kernel_call takes to round one row. */
struct round_args {
    int64_t blocks; /* at least 1 */
    const char *row;
    char *out;
    int64_t out_stride;  /* from block to block, in bytes */
    int64_t row_in_tile; /* with ROUNDING_BYTES, for which `out` is the tile's */
};

/* And to multiply tiles, each with all the columns of its panel. Tiles of the full height lie one
 * below another in one panel, and shorter ones side by side. */
struct rounded_product_args {
    struct weight_panel weights;
    int64_t tiles; /* at least 1 */
    const char
        *rounded; /* [tile, block, row], dense and aligned; one more block of each row is read */
    char *out;
    int64_t out_stride; /* from row to row, in bytes */
};

rvg_status rvv_round_create(struct kernel_set *set, const struct rounded_desc *desc,
                            struct kernel *kernel);
rvg_status rvv_rounded_product_create(struct kernel_set *set, const struct rounded_desc *desc,
                                      struct kernel *kernel);

#endif
