/* A product of 8-bit pixels and constant weights on a matrix unit, with its epilogue. Matmul and
 * convolution multiply through this. It packs a band of A, and takes that through one panel of B
 * after another. */
#ifndef PRIMITIVES_GEMM_MATRIX_PRODUCT_H
#define PRIMITIVES_GEMM_MATRIX_PRODUCT_H

#include "primitives/gemm/epilogue.h"
#include "primitives/gemm/grid.h"
#include "primitives/gemm/matrix_weights.h"
#include "primitives/implementation.h"

struct matrix_product_desc {
    struct window_geometry window;
    struct image source;        /* with one group's channels */
    struct memory_desc weights; /* as matrix_weights.h has them */
    struct matrix_view view;    /* of the result */
    int64_t matrices;           /* sources that no stride leads through, one below another */
};

struct matrix_product {
    struct grid grid;
    struct matrix_view view;

    /* Private. */
    struct gemm_types types;
    struct planes planes;
    struct matrix_weights weights;
    struct epilogue epilogue;
    int64_t block_planes, buffer_columns;
    int64_t sums_at, row_sums_at, buffer_at;
    uint16_t *pixels; /* as a requantising kernel takes them */
    struct kernel full, last, ones;
};

/* Fills in the plan, but for its state and what it says of regions. Declines unless the target has
 * a matrix unit, both operands are bytes, and the weights are constant. `product` must not move. */
rvg_status matrix_product_plan(struct plan *plan, const struct matrix_product_desc *desc,
                               struct matrix_product *product);

/* The description of `rows` rows, `strides` apart, times the weights. */
void matrix_product_describe_rows(struct matrix_product_desc *desc, int64_t rows,
                                  struct pack_strides strides);

/* The tile's rows are pixels, counted through all images, and lie in one matrix, which begins at
 * `source`. Its columns are counted through all groups. `window` is that of this execution. */
void matrix_product_run(const struct matrix_product *product, const struct job *job,
                        const struct window_geometry *window, const char *source, struct tile tile);

#endif
