/* Sparse kernels of every width, between guard pages. */
#include "cpu/sparse.h"

#include <math.h>

#include "base/util.h"
#include "support/guarded.h"
#include "support/random.h"
#include "support/test.h"

enum { GROUPS = 5, MOST_STEPS = 6 };

/* Group g has the columns g, g + GROUPS and so on. Returns its bytes. */
static size_t draw_group(struct random *random, int index, struct sparse_group *group)
{
    group->step_count = (uint32_t)random_between(random, 0, MOST_STEPS);
    for (int i = 0; i < SPARSE_GROUP; i++) {
        group->columns[i] = (uint8_t)(SPARSE_PANEL - 1 - index - i * GROUPS);
        for (uint32_t step = 0; step < group->step_count; step++) {
            group->steps[step].lines[i] = (uint8_t)random_bits(random);
            group->steps[step].weights[i] = random_float(random, -1, 1);
        }
    }
    return sizeof *group + group->step_count * sizeof *group->steps;
}

static void check_group(const struct sparse_args *args, const struct sparse_group *group,
                        int64_t lanes)
{
    for (int i = 0; i < SPARSE_GROUP; i++)
        for (int64_t row = 0; row < args->rows; row++) {
            double sum = args->adds ? 3 : 0, got = args->sums[group->columns[i] * lanes + row];

            for (uint32_t step = 0; step < group->step_count; step++)
                sum += (double)group->steps[step].weights[i] *
                       args->source[group->steps[step].lines[i] * lanes + row];
            ASSERT(fabs(got - sum) < 2e-6, "%g is not %g", got, sum);
        }
}

static void check_kernel(const struct kernel *kernel, struct sparse_desc desc,
                         struct random *random)
{
    uint32_t drawn[GROUPS * (2 + 5 * MOST_STEPS)];
    size_t bytes = 0, line = desc.lanes * sizeof(float),
           slack = SPARSE_OVERREAD_WORDS * sizeof *drawn;

    for (int i = 0; i < GROUPS; i++)
        bytes += draw_group(random, i, (struct sparse_group *)(drawn + bytes / sizeof *drawn));
    char *groups = memcpy(guarded_allocate(bytes + slack, GUARD_AFTER), drawn, bytes);
    float *source = guarded_allocate(SPARSE_BLOCK * line, GUARD_AFTER);
    struct sparse_args args = {(const struct sparse_group *)groups,
                               groups + bytes,
                               source,
                               guarded_allocate(SPARSE_PANEL * line, GUARD_AFTER),
                               random_between(random, 1, desc.most_rows),
                               random_one_in(random, 2)};

    random_fill(random, source, SPARSE_BLOCK * desc.lanes);
    for (int64_t i = 0; args.adds && i < SPARSE_PANEL * desc.lanes; i++)
        args.sums[i] = 3;
    kernel_call(kernel, &args);
    for (const struct sparse_group *group = args.groups; group != args.end;
         group = (const struct sparse_group *)(group->steps + group->step_count))
        check_group(&args, group, desc.lanes);
    guarded_free(groups, bytes + slack);
    guarded_free(source, SPARSE_BLOCK * line);
    guarded_free(args.sums, SPARSE_PANEL * line);
}

TEST(kernels_agree_with_the_reference)
{
    struct target target = target_detect(&(const char *){0});
    struct random random = {1};
    struct sparse_desc desc;

    for (desc.lanes = sparse_vector(&target); desc.lanes <= sparse_most_lanes(&target);
         desc.lanes *= 2)
        for (desc.most_rows = desc.lanes; desc.most_rows >= sparse_vector(&target);
             desc.most_rows /= 2) {
            struct arena arena = {0};
            struct kernel_set set = {target, &arena};
            struct kernel kernel;

            ASSERT_OK(sparse_create(&set, desc, &kernel));
            ASSERT_OK(kernel_set_map(&set));
            for (int round = 0; round < 6; round++)
                check_kernel(&kernel, desc, &random);
            kernel_set_unmap(&set);
            arena_free(&arena);
        }
}
