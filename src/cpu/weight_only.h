/* Kernels for weights that are kept as 4- or 8-bit integers q, which stand for (q - zero) * scale.
 *
 * They work on one panel, of the width that GEMM_F32 has. Its depth is a row of equal chunks, each
 * with one scale and perhaps one zero for each column. A 16-bit word holds successive weights of
 * one column, the first in its low bits. These kernels compute in f32, and those of rounded.h in
 * integers. */
#ifndef CPU_WEIGHT_ONLY_H
#define CPU_WEIGHT_ONLY_H

#include "cpu/gemm.h"

enum { WEIGHT_WORD_BITS = 16, MAX_CHUNK = 128 };

struct weight_format {
    int32_t bits, chunk; /* a chunk is a whole number of words */
    int16_t zero;        /* of all weights, unless `has_zeros` */
    bool is_signed, has_zeros;
};

/* Some chunks of a panel. Rows of words, scales and zeros have the panel's full width, and one more
 * row of words may be read. */
struct weight_panel {
    int64_t chunks; /* at least 1 */
    const uint16_t *words;
    const float *scales;
    const int16_t *zeros;
};

enum weight_only_task {
    WEIGHT_ONLY_EXPAND,   /* writes the weights as f32 */
    WEIGHT_ONLY_MULTIPLY, /* writes one row of f32 times the weights */
};

struct weight_only_desc {
    enum weight_only_task task;
    struct weight_format format;
};

/* What kernel_call takes. */
struct weight_only_args {
    struct weight_panel weights;
    int64_t columns; /* at least 1 */
    float *out;
    int64_t out_stride; /* in bytes, when expanding */
    const float *a;     /* when multiplying */
};

rvg_status weight_only_create(struct kernel_set *set, const struct weight_only_desc *desc,
                              struct kernel *kernel);

/* What each target provides. */
rvg_status generic_weight_only_create(struct kernel_set *set, const struct weight_only_desc *desc,
                                      struct kernel *kernel);
rvg_status rvv_weight_only_create(struct kernel_set *set, const struct weight_only_desc *desc,
                                  struct kernel *kernel);

#endif
