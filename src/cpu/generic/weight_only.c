#include "cpu/weight_only.h"

#include <string.h>

#include "cpu/generic/gemm.h"

/* One row of the panel, before it is scaled. */
static void decode_row(const struct weight_only_desc *desc, const uint16_t *words, int shift,
                       const int16_t *zeros, float *restrict row)
{
    int mask = (1 << desc->bits) - 1, sign = desc->is_signed << (desc->bits - 1);

    for (int n = 0; n < PANEL; n++)
        row[n] = (float)(((words[n] >> shift & mask) ^ sign) - sign - zeros[n]);
}

static void run(const void *arguments, const void *data)
{
    static const int16_t no_zeros[PANEL];
    const struct weight_only_args *args = arguments;
    const struct weight_only_desc *desc = data;
    const uint16_t *words = args->words;
    float row[PANEL], total[PANEL] = {0};
    int shift = 0;

    for (int64_t chunk = 0, k = 0; chunk < args->chunks; chunk++) {
        const float *scales = args->scales + chunk * PANEL;

        for (; k < (chunk + 1) * desc->chunk; k++) {
            decode_row(desc, words, shift, desc->has_zeros ? args->zeros + chunk * PANEL : no_zeros,
                       row);
            for (int n = 0; n < PANEL; n++)
                row[n] *= scales[n];
            if (desc->task == WEIGHT_ONLY_EXPAND)
                memcpy((char *)args->out + k * args->out_stride, row, args->columns * sizeof *row);
            else
                for (int n = 0; n < PANEL; n++)
                    total[n] += ((const float *)args->a)[k] * row[n];
            shift = (shift + desc->bits) % WEIGHT_WORD_BITS;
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
