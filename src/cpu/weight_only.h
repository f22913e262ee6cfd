/* Kernels for weights that are kept as 4- or 8-bit integers q, which stand for (q - zero) * scale.
 *
 * They work on one panel, of the width that GEMM_F32 has. Its depth is a row of equal chunks, each
 * with one scale and perhaps one zero for each column. A 16-bit word holds successive weights of
 * one column, the first in its low bits. */
#ifndef CPU_WEIGHT_ONLY_H
#define CPU_WEIGHT_ONLY_H

#include "cpu/gemm.h"

enum {
    WEIGHT_WORD_BITS = 16,
    MAX_CHUNK = 128,          /* an s32 holds the sum of this many products of 16 by 8 bits */
    PEAK_INTEGER = INT16_MAX, /* what the greatest magnitude in a chunk of A becomes */
};

enum weight_only_task {
    WEIGHT_ONLY_EXPAND,      /* writes the weights as f32 */
    WEIGHT_ONLY_MULTIPLY,    /* writes one row of f32 times the weights */
    WEIGHT_ONLY_MULTIPLY_16, /* likewise, with the row rounded to 16 bits; RVV only */
};

struct weight_only_desc {
    enum weight_only_task task;
    int bits;
    bool is_signed, has_zeros;
    int64_t chunk; /* a whole number of words */
};

/* What kernel_call takes. Rows of words, scales and zeros have the panel's full width, and one more
 * row of words may be read. */
struct weight_only_args {
    int64_t chunks, columns; /* at least 1 */
    const uint16_t *words;
    const float *scales;
    const int16_t *zeros;
    float *out;
    int64_t out_stride; /* in bytes, when expanding */
    /* f32; or words whose low 16 bits are an integer q, for q * peak / PEAK_INTEGER. */
    const void *a;
    const float *a_peaks, *a_sums; /* of each chunk; the sums are of its integers */
};

rvg_status weight_only_create(struct kernel_set *set, const struct weight_only_desc *desc,
                              struct kernel *kernel);

/* What each target provides. */
rvg_status generic_weight_only_create(struct kernel_set *set, const struct weight_only_desc *desc,
                                      struct kernel *kernel);
rvg_status rvv_weight_only_create(struct kernel_set *set, const struct weight_only_desc *desc,
                                  struct kernel *kernel);

#endif
