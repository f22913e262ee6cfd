/* How a kernel turns s32 sums into 8-bit results while they are in registers:
 *
 *     q = saturate(round(sum * scale[column] + bias[column]))      in f32, with one fused rounding
 *     q = clamp(q, low, high)                                      if `clamps`
 *     q = table[q]                                                 if `looks_up`
 *     q = max(quantize(dequantize(q) + dequantize(residual)), least)   if `adds_residual`
 *
 * Only the form is code. Every number is read at run time, so layers share their kernels. */
#ifndef CPU_REQUANTIZATION_H
#define CPU_REQUANTIZATION_H

#include <stdbool.h>
#include <stdint.h>

enum { BYTE_VALUES = 256 };

/* All zeros is none. The bytes, the residual's too, are all s8 or all u8. */
struct requantization_form {
    bool applies, is_unsigned, clamps, looks_up;
};

/* The two quantised terms of a sum, and its result. */
struct quantized_sum {
    int32_t zeros[2];
    float scales[2];
    float scale, inverse;
    float before, after; /* the result is round((sum / scale + before) - after) */
    int32_t least;
};

/* What all columns share. */
struct requantization {
    const uint8_t *table; /* by a byte's bits */
    int32_t low, high;
    struct quantized_sum sum; /* its second term is the residual */
};

#endif
