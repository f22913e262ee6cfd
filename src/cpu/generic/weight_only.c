#include "cpu/weight_only.h"

#include <string.h>

#include "cpu/generic/clones.h"
#include "cpu/generic/gemm.h"

/* One row of the panel. Loops over it are not unrolled, or the vectoriser would not see them. */
VECTORISED void decode_row(struct weight_format format, const uint16_t *words, int shift,
                           const int *zeros, const float *scales, float *restrict row)
{
    int mask = (1 << format.bits) - 1, sign = format.is_signed << (format.bits - 1);

#pragma GCC unroll 1
    for (int n = 0; n < PANEL; n++)
        row[n] = (float)(((words[n] >> shift & mask) ^ sign) - sign - zeros[n]) * scales[n];
}

VECTORISED void run_task(const struct weight_only_args *args, struct weight_format format,
                         enum weight_only_task task)
{
    const uint16_t *words = args->weights.words;
    float row[PANEL], total[PANEL] = {0};
    int zeros[PANEL], shift = 0;

    for (int64_t chunk = 0, k = 0; chunk < args->weights.chunks; chunk++) {
        for (int n = 0; n < PANEL; n++)
            zeros[n] =
                format.zero + (format.has_zeros ? args->weights.zeros[chunk * PANEL + n] : 0);
        for (; k < (chunk + 1) * format.chunk; k++) {
            decode_row(format, words, shift, zeros, args->weights.scales + chunk * PANEL, row);
            if (task == WEIGHT_ONLY_EXPAND)
                memcpy((char *)args->out + k * args->out_stride, row, args->columns * sizeof *row);
            else
#pragma GCC unroll 1
                for (int n = 0; n < PANEL; n++)
                    total[n] += args->a[k] * row[n];
            shift = (shift + format.bits) & (WEIGHT_WORD_BITS - 1);
            words += shift ? 0 : PANEL;
        }
    }
    if (task != WEIGHT_ONLY_EXPAND)
        memcpy(args->out, total, args->columns * sizeof *total);
}

CLONED_FOR("arch=x86-64-v3") static void run(const void *arguments, const void *data)
{
    const struct weight_only_desc *desc = data;

    if (HAS_VECTOR_REGISTERS && desc->task == WEIGHT_ONLY_MULTIPLY)
        run_task(arguments, desc->format, WEIGHT_ONLY_MULTIPLY);
    else
        run_task(arguments, desc->format, desc->task);
}

rvg_status generic_weight_only_create(struct kernel_set *set, const struct weight_only_desc *desc,
                                      struct kernel *kernel)
{
    kernel->entry = run;
    return ALLOCATED(kernel->data = arena_copy(set->arena, desc, 1, sizeof *desc));
}
