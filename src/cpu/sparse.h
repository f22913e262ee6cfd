/* Sparse kernels: a block of the source times the weights of one panel that are not zero.
 *
 * Lanes run along the source's rows, so a weight costs one load and one multiply-add for them all.
 * Both the block and the sums are therefore transposed: a *line* holds one column of either, as
 * `lanes` floats. Any bytes may stand for the weights, and a kernel still keeps to its memory. */
#ifndef CPU_SPARSE_H
#define CPU_SPARSE_H

#include "cpu/kernel.h"

enum {
    SPARSE_GROUP = 4,             /* columns that are summed side by side */
    SPARSE_PANEL = 128,           /* lines of sums */
    SPARSE_BLOCK = UINT8_MAX + 1, /* lines of the source */
    SPARSE_MOST_LANES = 32,
    SPARSE_PORTABLE_VECTOR = 8,
    SPARSE_OVERREAD_WORDS = 4, /* so much may be read past the groups' end */
};

/* One weight of each of a group's columns, and the source's lines that they multiply. A
 * shorter column is padded with one of its zeros. */
struct sparse_step {
    uint8_t lines[SPARSE_GROUP];
    float weights[SPARSE_GROUP];
};

struct sparse_group {
    uint8_t columns[SPARSE_GROUP]; /* of the panel, and all different */
    uint32_t step_count;
    struct sparse_step steps[];
};

/* What kernel_call takes. */
struct sparse_args {
    const struct sparse_group *groups; /* one after another */
    const void *end;
    const float *source;
    float *sums;
    int64_t rows; /* from 1 to the kernel's `most_rows` */
    int64_t adds; /* else the groups' sums replace what their lines held */
};

/* Both are powers of 2, of one vector or more. */
struct sparse_desc {
    int64_t lanes, most_rows;
};

/* Null if the group does not lie whole before `end`. */
static inline const struct sparse_group *sparse_group_after(const struct sparse_group *group,
                                                            const void *end)
{
    int64_t room = (const char *)end - (const char *)group - (int64_t)sizeof *group;

    return room >= group->step_count * (int64_t)sizeof *group->steps
               ? (const void *)(group->steps + group->step_count)
               : NULL;
}

/* The floats in one vector, which a narrower kernel would not multiply any faster. */
static inline int64_t sparse_vector(const struct target *target)
{
    return target_has_rvv(target) ? target->vlen / 32 : SPARSE_PORTABLE_VECTOR;
}

/* A line is a cache line, so that a block stays in L1, or else one vector. */
static inline int64_t sparse_most_lanes(const struct target *target)
{
    return sparse_vector(target) > 16 ? sparse_vector(target) : 16;
}

/* What each target provides. */
rvg_status generic_sparse_create(struct kernel_set *set, struct sparse_desc desc,
                                 struct kernel *kernel);
rvg_status rvv_sparse_create(struct kernel_set *set, struct sparse_desc desc,
                             struct kernel *kernel);

static inline rvg_status sparse_create(struct kernel_set *set, struct sparse_desc desc,
                                       struct kernel *kernel)
{
    return (target_has_rvv(&set->target) ? rvv_sparse_create : generic_sparse_create)(set, desc,
                                                                                      kernel);
}

#endif
