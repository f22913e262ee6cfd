/* Depthwise kernels: rows of outputs of a filter that keeps channels apart.
 *
 * Vectors run along a strip of channels. A kernel is made for one width of image, so the taps that
 * fall into the left or right padding are simply not in its code. It learns the rest of the window
 * from a list of input rows, which may lie anywhere. */
#ifndef CPU_DEPTHWISE_H
#define CPU_DEPTHWISE_H

#include "cpu/gemm.h"

/* A maximum is of 0 and inputs that float arithmetic has made; it has no weights or bias. Only RVV
 * has the ops on f16. */
enum depthwise_op {
    DEPTHWISE_F32,
    DEPTHWISE_MAX,
    DEPTHWISE_S8, /* bytes less their zero point, by s16 weights, summed in s32 */
    DEPTHWISE_U8,
    DEPTHWISE_F16,      /* summed in f32 */
    DEPTHWISE_F16_SUMS, /* summed in f16 */
    DEPTHWISE_F16_MAX,
};

struct depthwise_facts {
    enum gemm_unit unit; /* the one with the same inputs and sums */
    uint8_t input_bytes, weight_bytes, sum_bytes, bias_bytes;
    bool is_maximum;
};

const struct depthwise_facts *depthwise_facts(enum depthwise_op op);

static inline bool depthwise_widens(const struct depthwise_facts *facts)
{
    return facts->sum_bytes > facts->weight_bytes;
}

static inline bool depthwise_takes_bytes(enum depthwise_op op)
{
    return op == DEPTHWISE_S8 || op == DEPTHWISE_U8;
}

/* The channels in a full strip. Weights lie as [strip][window row][window column][this many]. */
int64_t depthwise_strip(const struct target *target, enum depthwise_op op);

/* Outputs are sums, except that on RVV those of bytes may be requantised, and those of
 * DEPTHWISE_F16 rounded to f16. Only then do these ops have a bias, and the latter bounds. */
struct depthwise_desc {
    enum depthwise_op op;
    int64_t channels;                  /* in each of its strips */
    int64_t inputs, outputs;           /* pixels in a row */
    int64_t rows, columns;             /* of the window */
    int64_t stride, dilation, padding; /* along a row; the padding is on the left */
    int64_t input_pixel, output_pixel; /* bytes from one pixel to the next */
    int64_t output_bytes;              /* of an element */
    bool adds_bias, has_zero;
    struct requantization_form requantization;
    float low, high; /* bounds for sums of floats, else infinities; NaN stays NaN */
};

/* What kernel_call takes. A strip's channels follow those of the one before. */
struct depthwise_args {
    int64_t strips, output_rows;   /* at least 1 */
    int64_t rows;                  /* how many of the window's are not padding */
    const int64_t *weight_offsets; /* where each of those begins among a strip's weights, rising */
    /* `rows` for each output row, in bytes from `input`. As many again follow, only as a hint of
     * what is read next. */
    const int64_t *input_offsets;
    const char *input, *weights, *bias, *scale, *zero;
    const struct requantization *requantization;
    char *output;
    int64_t output_row_stride;
};

rvg_status depthwise_create(struct kernel_set *set, const struct depthwise_desc *desc,
                            struct kernel *kernel);

/* What each target provides. */
enum { GENERIC_DEPTHWISE_STRIP = 16, RVV_DEPTHWISE_REGISTERS = 2 };
rvg_status generic_depthwise_create(struct kernel_set *set, const struct depthwise_desc *desc,
                                    struct kernel *kernel);
rvg_status rvv_depthwise_create(struct kernel_set *set, const struct depthwise_desc *desc,
                                struct kernel *kernel);

#endif
