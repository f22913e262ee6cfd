/* Thin products: C = A x B in f32, for a few columns and for rows that are counted at run time.
 * Unlike a gemm kernel, one packs nothing and touches nothing past its extents, so it can read a
 * cache of keys where it lies. */
#ifndef CPU_THIN_PRODUCT_H
#define CPU_THIN_PRODUCT_H

#include <graph/tensor.h>

#include "cpu/kernel.h"

enum thin_form {
    /* Vectors run along the rows of B and C, which are contiguous. Each call gives the depth. */
    THIN_OUTER,
    /* Vectors run along the depth, which is fixed, and contiguous in A and B. */
    THIN_DOTS,
};

enum { MOST_DOTS_COLUMNS = 5, MOST_DOTS_DEPTH = 512, FETCH_BYTES = 64 };

/* In bytes. */
struct thin_strides {
    int64_t row, column;
};

struct thin_desc {
    const char *name;
    enum thin_form form;
    rvg_dtype dtype;    /* of A and B: f32, or f16 where the target has Zvfh */
    int64_t usual_rows; /* guides the choice of tiles; any number gives right results */
    int64_t columns, depth;
    struct thin_strides a, b, c;
    int64_t fetch_pace; /* one element is fetched ahead for so many multiplications */
};

/* What kernel_call takes. */
struct thin_args {
    int64_t rows, depth; /* at least 1 */
    const char *a, *b;
    char *c;
    /* Only THIN_OUTER reads this. If not null, row r of C times factors[r] is added. */
    const float *factors;
    /* Memory that is needed next, which may be none. The kernel may read it in order as it goes,
     * so that fetching overlaps the arithmetic, whatever order the next kernel reads it in. */
    const char *ahead, *ahead_end;
};

rvg_status thin_product_create(struct kernel_set *set, const struct thin_desc *desc,
                               struct kernel *kernel);

/* What each target provides. */
rvg_status generic_thin_product_create(struct kernel_set *set, const struct thin_desc *desc,
                                       struct kernel *kernel);
rvg_status rvv_thin_product_create(struct kernel_set *set, const struct thin_desc *desc,
                                   struct kernel *kernel);

#endif
