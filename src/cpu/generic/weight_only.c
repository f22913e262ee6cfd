#include "cpu/weight_only.h"

#include <string.h>

#include "cpu/generic/gemm.h"

/* One row of the panel. */
static void decode_row(const struct weight_format *format, const uint16_t *words, int shift,
                       const int16_t *zeros, const float *scales, float *restrict row)
{
    int mask = (1 << format->bits) - 1, sign = format->is_signed << (format->bits - 1);
    int offset = sign + format->zero;

    for (int n = 0; n < PANEL; n++)
        row[n] = (float)(((words[n] >> shift & mask) ^ sign) - offset - zeros[n]) * scales[n];
}

static void run(const void *arguments, const void *data)
{
    static const int16_t no_zeros[PANEL];
    const struct weight_only_args *args = arguments;
    const struct weight_only_desc *desc = data;
    const struct weight_format *format = &desc->format;
    const uint16_t *words = args->weights.words;
    float row[PANEL], total[PANEL] = {0};
    int shift = 0;

    for (int64_t chunk = 0, k = 0; chunk < args->weights.chunks; chunk++) {
        const int16_t *zeros = format->has_zeros ? args->weights.zeros + chunk * PANEL : no_zeros;

        for (; k < (chunk + 1) * format->chunk; k++) {
            decode_row(format, words, shift, zeros, args->weights.scales + chunk * PANEL, row);
            if (desc->task == WEIGHT_ONLY_EXPAND)
                memcpy((char *)args->out + k * args->out_stride, row, args->columns * sizeof *row);
            else
                for (int n = 0; n < PANEL; n++)
                    total[n] += args->a[k] * row[n];
            shift = (shift + format->bits) % WEIGHT_WORD_BITS;
            words += shift ? 0 : PANEL;
        }
    }
    if (desc->task != WEIGHT_ONLY_EXPAND)
        memcpy(args->out, total, args->columns * sizeof *total);
}

rvg_status generic_weight_only_create(struct kernel_set *set, const struct weight_only_desc *desc,
                                      struct kernel *kernel)
{
    kernel->entry = run;
    return ALLOCATED(kernel->data = arena_copy(set->arena, desc, 1, sizeof *desc));
}
