#include "cpu/sparse.h"

#include <math.h>

#include "cpu/generic/clones.h"

/* The lanes from `first` on, as many as one vector has. */
VECTORISED void multiply_group(const struct sparse_args *args, const struct sparse_group *group,
                               int64_t lanes, int64_t first)
{
    float sums[SPARSE_GROUP][SPARSE_PORTABLE_VECTOR] = {{0}};
    const struct sparse_step *end = group->steps + group->step_count;

    for (const struct sparse_step *step = group->steps; step < end; step++)
        for (int i = 0; i < SPARSE_GROUP; i++) {
            const float *line = args->source + step->lines[i] * lanes + first;

#pragma GCC unroll 1 /* unrolled first, the loop would stay scalar */
            for (int lane = 0; lane < SPARSE_PORTABLE_VECTOR; lane++)
                sums[i][lane] = fmaf(step->weights[i], line[lane], sums[i][lane]);
        }
    for (int i = 0; i < SPARSE_GROUP; i++) {
        float *line = args->sums + group->columns[i] % SPARSE_PANEL * lanes + first;

#pragma GCC unroll 1
        for (int lane = 0; lane < SPARSE_PORTABLE_VECTOR; lane++)
            line[lane] = (args->adds ? line[lane] : 0) + sums[i][lane];
    }
}

CLONED_FOR("fma") static void multiply(const struct sparse_args *args, int64_t lanes)
{
    for (const struct sparse_group *group = args->groups, *next;
         (next = sparse_group_after(group, args->end)); group = next)
        for (int64_t first = 0; first < args->rows; first += SPARSE_PORTABLE_VECTOR)
            multiply_group(args, group, lanes, first);
}

static void run(const void *args, const void *data)
{
    multiply(args, ((const struct sparse_desc *)data)->lanes);
}

rvg_status generic_sparse_create(struct kernel_set *set, struct sparse_desc desc,
                                 struct kernel *kernel)
{
    kernel->entry = run;
    return ALLOCATED(kernel->data = arena_copy(set->arena, &desc, 1, sizeof desc));
}
