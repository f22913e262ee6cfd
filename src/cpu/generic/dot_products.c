/* Dot products of f32 and bf16 in portable C. A decoder spends its time here, and the interpreter
 * of stream kernels is several times slower than memory. */
#include "cpu/dot_products.h"

#include <string.h>

#include "cpu/generic/clones.h"

/* Loops over so many partial sums are for the vectoriser. */
enum { PARTS = 32 };

/* The hardware's prefetcher stops at the end of each page. */
enum { FETCH_AHEAD_BYTES = 4096, CACHE_LINE_BYTES = 64 };

SPECIALISED float element_at(const char *elements, int64_t index, bool is_bf16)
{
    float value;

    if (!is_bf16)
        return ((const float *)elements)[index];
    memcpy(&value, &(uint32_t){(uint32_t)((const uint16_t *)elements)[index] << 16}, sizeof value);
    return value;
}

SPECIALISED float dot(const char *line, bool line_is_bf16, const char *vector, bool vector_is_bf16,
                      int64_t depth)
{
    int64_t bytes = line_is_bf16 ? sizeof(uint16_t) : sizeof(float), k = 0;
    float parts[PARTS] = {0}, rest = 0;

    for (; k + PARTS <= depth; k += PARTS) {
        for (int64_t offset = 0; offset < PARTS * bytes; offset += CACHE_LINE_BYTES)
            __builtin_prefetch(line + k * bytes + offset + FETCH_AHEAD_BYTES);
        for (int i = 0; i < PARTS; i++)
            parts[i] +=
                element_at(line, k + i, line_is_bf16) * element_at(vector, k + i, vector_is_bf16);
    }
    for (; k < depth; k++)
        rest += element_at(line, k, line_is_bf16) * element_at(vector, k, vector_is_bf16);
    for (int half = PARTS / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            parts[i] += parts[i + half];
    return parts[0] + rest;
}

SPECIALISED void add_dots(const struct short_stream_args *args, bool matrix_is_bf16,
                          bool vector_is_bf16)
{
    const struct port_binding *matrix = &args->ports[DOTS_MATRIX], *sums = &args->ports[DOTS_SUMS];

    for (int64_t row = 0; row < args->rows; row++)
        *(float *)((char *)sums->base + row * sums->row_stride) +=
            dot((const char *)matrix->base + row * matrix->row_stride, matrix_is_bf16,
                args->ports[DOTS_VECTOR].base, vector_is_bf16, args->columns);
}

/* Whether each operand is bf16, and not f32. */
struct operand_types {
    bool matrix, vector;
};

CLONED_FOR("arch=x86-64-v3") static void run(const void *args, const void *data)
{
    const struct operand_types *is_bf16 = data;

    if (is_bf16->matrix && is_bf16->vector)
        add_dots(args, true, true);
    else if (is_bf16->matrix)
        add_dots(args, true, false);
    else if (is_bf16->vector)
        add_dots(args, false, true);
    else
        add_dots(args, false, false);
}

bool generic_dot_products_find(struct dot_products_desc desc, struct kernel *kernel)
{
    static const struct operand_types types[2][2] = {{{false, false}, {false, true}},
                                                     {{true, false}, {true, true}}};
    struct operand_types is_bf16 = {desc.matrix == RVG_BF16, desc.vector == RVG_BF16};

    *kernel = (struct kernel){run, &types[is_bf16.matrix][is_bf16.vector]};
    return (is_bf16.matrix || desc.matrix == RVG_F32) && (is_bf16.vector || desc.vector == RVG_F32);
}
