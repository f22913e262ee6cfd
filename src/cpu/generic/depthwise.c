/* The portable depthwise kernel, one strip of one pixel at a time. */
#include "cpu/depthwise.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "cpu/generic/clones.h"

enum { SUM_BYTES = 4, STRIP = GENERIC_DEPTHWISE_STRIP, STRIP_BYTES = STRIP * SUM_BYTES };

/* Unrolled, a comparison would become a branch for each channel, out of the vectoriser's reach. */
#define ROLLED _Pragma("GCC unroll 1")

union sums {
    float floats[STRIP];
    uint32_t integers[STRIP];
};

static inline int byte_at(const void *bytes, int64_t index, enum depthwise_op op)
{
    return op == DEPTHWISE_S8 ? ((const int8_t *)bytes)[index] : ((const uint8_t *)bytes)[index];
}

/* Both are constants in the usual calls, so that the compiler vectorises each on its own. */
struct strip {
    enum depthwise_op op;
    int64_t channels;
};

SPECIALISED void accumulate(union sums *sums, const void *input, int zero, const void *weights,
                            struct strip strip)
{
    const float *x = input;

    for (int64_t c = 0; strip.op == DEPTHWISE_F32 && c < strip.channels; c++)
        sums->floats[c] += x[c] * ((const float *)weights)[c];
    if (strip.op == DEPTHWISE_MAX)
        ROLLED for (int64_t c = 0; c < strip.channels; c++)
        {
            float greater = x[c] > sums->floats[c] ? x[c] : sums->floats[c];

            sums->floats[c] = isnan(x[c]) ? x[c] : greater;
        }
    for (int64_t c = 0; depthwise_takes_bytes(strip.op) && c < strip.channels; c++)
        sums->integers[c] += (byte_at(input, c, strip.op) - zero) * ((const int16_t *)weights)[c];
}

/* `at` is the call's arguments, moved to one strip of one output row. */
SPECIALISED void filter_row(const struct depthwise_desc *desc, const struct depthwise_args *at,
                            struct strip strip)
{
    int64_t weight_bytes = depthwise_facts(strip.op)->weight_bytes;
    int zero = desc->has_zero ? byte_at(at->zero, 0, strip.op) : 0;

    for (int64_t x = 0; x < desc->outputs; x++) {
        union sums sums = {{0}};

        if (desc->adds_bias)
            memcpy(&sums, at->bias, strip.channels * SUM_BYTES);
        for (int64_t column = 0; column < desc->columns; column++) {
            int64_t input = x * desc->stride + column * desc->dilation - desc->padding;
            const char *weights = at->weights + column * STRIP * weight_bytes;

            for (int64_t row = 0; row < at->rows && input >= 0 && input < desc->inputs; row++)
                accumulate(&sums, at->input + at->input_offsets[row] + input * desc->input_pixel,
                           zero, weights + at->weight_offsets[row], strip);
        }
        if (strip.op == DEPTHWISE_F32)
            ROLLED for (int64_t c = 0; c < strip.channels; c++)
            {
                float raised = sums.floats[c] < desc->low ? desc->low : sums.floats[c];

                sums.floats[c] = raised > desc->high ? desc->high : raised;
            }
        memcpy(at->output + x * desc->output_pixel, &sums, strip.channels * SUM_BYTES);
    }
}

static void filter(const void *arguments, const void *data)
{
    const struct depthwise_args *args = arguments;
    const struct depthwise_desc *desc = data;
    const struct depthwise_facts *facts = depthwise_facts(desc->op);
    bool is_usual = HAS_VECTOR_REGISTERS && desc->channels == STRIP;

    for (int64_t strip = 0; strip < args->strips; strip++)
        for (int64_t y = 0; y < args->output_rows; y++) {
            struct depthwise_args at = *args;

            at.input += strip * STRIP * facts->input_bytes;
            at.input_offsets += y * args->rows;
            at.weights += strip * desc->rows * desc->columns * STRIP * facts->weight_bytes;
            at.bias = desc->adds_bias ? args->bias + strip * STRIP_BYTES : NULL;
            at.output += strip * STRIP_BYTES + y * args->output_row_stride;
            if (is_usual && desc->op == DEPTHWISE_F32)
                filter_row(desc, &at, (struct strip){DEPTHWISE_F32, STRIP});
            else if (is_usual && desc->op == DEPTHWISE_MAX)
                filter_row(desc, &at, (struct strip){DEPTHWISE_MAX, STRIP});
            else
                filter_row(desc, &at, (struct strip){desc->op, min_of(desc->channels, STRIP)});
        }
}

rvg_status generic_depthwise_create(struct kernel_set *set, const struct depthwise_desc *desc,
                                    struct kernel *kernel)
{
    kernel->entry = filter;
    return ALLOCATED(kernel->data = arena_copy(set->arena, desc, 1, sizeof *desc));
}
