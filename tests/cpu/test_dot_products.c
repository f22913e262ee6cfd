#include "base/dtype.h"
#include "cpu/dot_products.h"
#include "support/guarded.h"
#include "support/random.h"
#include "support/reference_types.h"
#include "support/test.h"

enum { LINES = 3, MOST_DEPTH = 100 };

/* Small whole numbers, so that every sum is exact. */
static char *make_operand(struct random *random, rvg_dtype dtype, int64_t count, double *values)
{
    char *memory = guarded_allocate(count * dtype_bytes(dtype), GUARD_AFTER);

    for (int64_t i = 0; i < count; i++) {
        values[i] = (double)random_between(random, -100, 100);
        if (dtype == RVG_F32)
            ((float *)memory)[i] = (float)values[i];
        else
            ((uint16_t *)memory)[i] = (uint16_t)reference_encode(dtype, values[i]);
    }
    return memory;
}

static void check_depth(struct dot_products_desc desc, const struct kernel *kernel, int64_t depth)
{
    struct random random = {depth};
    double lines[LINES * MOST_DEPTH], factors[MOST_DEPTH];
    char *matrix = make_operand(&random, desc.matrix, LINES * depth, lines);
    char *vector = make_operand(&random, desc.vector, depth, factors);
    float sums[LINES][2] = {{1}, {2}, {3}};
    struct short_stream_args args = {LINES, depth};

    args.ports[DOTS_MATRIX] = (struct port_binding){{matrix}, depth * dtype_bytes(desc.matrix)};
    args.ports[DOTS_VECTOR] = (struct port_binding){{vector}};
    args.ports[DOTS_SUMS] = (struct port_binding){{sums}, sizeof *sums};
    kernel_call(kernel, &args);
    for (int line = 0; line < LINES; line++) {
        double expected = line + 1;

        for (int64_t k = 0; k < depth; k++)
            expected += lines[line * depth + k] * factors[k];
        ck_assert(sums[line][0] == expected && sums[line][1] == 0);
    }
    guarded_free(matrix, LINES * depth * dtype_bytes(desc.matrix));
    guarded_free(vector, depth * dtype_bytes(desc.vector));
}

TEST_SERIES(products_of_any_floats_are_added_to_the_sums, 9)
{
    static const rvg_dtype types[] = {RVG_F32, RVG_BF16, RVG_F16};
    struct dot_products_desc desc = {types[_i / 3], types[_i % 3], MOST_DEPTH};
    struct arena arena = arena_make(NULL);
    const char *why_generic;
    struct kernel_set set = {target_detect(&why_generic), &arena};
    struct kernel kernel;

    ASSERT_OK(dot_products_create(&set, desc, &kernel));
    ASSERT_OK(kernel_set_map(&set));
    for (int64_t depth = 1; depth <= MOST_DEPTH; depth += 9)
        check_depth(desc, &kernel, depth);
    kernel_set_unmap(&set);
    arena_free(&arena);
}
