/* Thin products in portable C, of f32 alone. Loops of a fixed length are for the vectoriser. */
#include "cpu/thin_product.h"

#include "base/util.h"
#include "cpu/generic/clones.h"

enum { STRIP = 32, PARTS = 8 };

/* Adds row `a` of A times `count` columns of B to `sums`. */
static inline void add_products(const struct thin_desc *desc, int64_t depth, const char *a,
                                const char *b, float *restrict sums, int64_t count)
{
    for (int64_t k = 0; k < depth; k++, a += desc->a.column, b += desc->b.row)
        for (int64_t n = 0; n < count; n++)
            sums[n] += *(const float *)a * ((const float *)b)[n];
}

CLONED_FOR("arch=x86-64-v3") static void run_outer(const void *arguments, const void *data)
{
    const struct thin_args *args = arguments;
    const struct thin_desc *desc = data;

    for (int64_t row = 0; row < args->rows; row++)
        for (int64_t first = 0; first < desc->columns; first += STRIP) {
            const char *a = args->a + row * desc->a.row, *b = args->b + first * sizeof(float);
            float *c = (float *)(args->c + row * desc->c.row) + first, sums[STRIP] = {0};
            int64_t count = min_of(STRIP, desc->columns - first);

            if (count == STRIP)
                add_products(desc, args->depth, a, b, sums, STRIP);
            else
                add_products(desc, args->depth, a, b, sums, count);
            for (int64_t n = 0; n < count; n++)
                c[n] = args->factors ? c[n] * args->factors[row] + sums[n] : sums[n];
        }
}

static inline float dot(const float *a, const float *b, int64_t depth)
{
    float parts[PARTS] = {0}, sum = 0;
    int64_t k = 0;

    for (; k + PARTS <= depth; k += PARTS)
        for (int i = 0; i < PARTS; i++)
            parts[i] += a[k + i] * b[k + i];
    for (; k < depth; k++)
        sum += a[k] * b[k];
    for (int i = 0; i < PARTS; i++)
        sum += parts[i];
    return sum;
}

CLONED_FOR("arch=x86-64-v3") static void run_dots(const void *arguments, const void *data)
{
    const struct thin_args *args = arguments;
    const struct thin_desc *desc = data;

    for (int64_t row = 0; row < args->rows; row++)
        for (int64_t column = 0; column < desc->columns; column++)
            *(float *)(args->c + row * desc->c.row + column * desc->c.column) =
                dot((const float *)(args->a + row * desc->a.row),
                    (const float *)(args->b + column * desc->b.column), desc->depth);
}

rvg_status generic_thin_product_create(struct kernel_set *set, const struct thin_desc *desc,
                                       struct kernel *kernel)
{
    kernel->entry = desc->form == THIN_DOTS ? run_dots : run_outer;
    return ALLOCATED(kernel->data = arena_copy(set->arena, desc, 1, sizeof *desc));
}
