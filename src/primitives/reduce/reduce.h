/* The driver of softmax, normalisation and reduction.
 *
 * A tensor falls into groups, whose members differ only along some axes. A survey is a few passes
 * over a block of groups while that is in cache. A pass over the members may fold them into each
 * group's statistics, and a pass over the groups turns statistics into others, or into results.
 * The survey decides which way the vectors run, and shares a few large groups among threads. */
#ifndef PRIMITIVES_REDUCE_H
#define PRIMITIVES_REDUCE_H

#include "primitives/implementation.h"
#include "primitives/long_sum.h"
#include "primitives/tiling.h"

enum { MAX_STATISTICS = 4, MAX_PASSES = 5, MAX_FOLDS = 2 };

enum pass_kind { OVER_MEMBERS, OVER_GROUPS };

struct pass_fold {
    int statistic;
    enum expr_op op;
    float identity;
};

struct reduce_pass {
    enum pass_kind kind;
    struct chain chain;
    struct kernel kernel;
    struct pass_fold folds[MAX_FOLDS];
    int fold_count;
    struct kernel combine; /* folds the slices' parts of those statistics */
};

struct survey_desc {
    const struct memory_desc *source;
    uint32_t axes;   /* along which the members differ */
    bool buffers;    /* one pass leaves a value for each member to later ones */
    bool multiplies; /* a fold is a product */
};

struct survey {
    struct plan *plan;
    struct memory_desc dims[2]; /* by kind of pass */
    struct matrix_view views[2];
    bool across;       /* the groups are the columns, rather than the rows */
    bool side_by_side; /* and neighbours in the source */
    int64_t members;
    struct tiling blocks; /* of groups */
    int64_t most_groups;  /* in a block */
    int64_t slices, slice_members;
    int64_t span;           /* the members of a slice that are summed in one go */
    struct carrier carrier; /* with a scratch for each fold */
    int64_t carrier_at;
    bool shares_slices; /* an item is one pass over one slice, rather than a whole block */
    int64_t buffer_at, workspace_bytes;
    struct reduce_pass passes[MAX_PASSES];
    int pass_count;
    struct expr e; /* of the pass that is being built */
};

/* Makes the survey the plan's state. */
rvg_status survey_open(struct plan *plan, const struct survey_desc *desc, struct survey **survey);

/* Begins the expression of a pass. Of `chain`, only the ops, the yield and the slots are read. Of
 * the passes over the groups, only the last pass of all may write arguments. */
rvg_status survey_begin_pass(struct survey *survey, enum pass_kind kind, struct chain_desc chain);
rvg_status survey_end_pass(struct survey *survey, const char *name);

/* Begins the first pass, and gives what is folded: the source, after the inner chain. */
rvg_status survey_begin_reading(struct survey *survey, expr_id *x);

static inline bool has_inner_chain(const struct primitive_desc *desc)
{
    return desc->attributes.inner_value.kind != VALUE_NONE;
}

/* These add to the expression of the pass. */
expr_id survey_slot(struct survey *survey, int slot);
void survey_set_slot(struct survey *survey, int slot, expr_id value);
expr_id survey_buffer(struct survey *survey);
void survey_set_buffer(struct survey *survey, expr_id value);
expr_id survey_statistic(struct survey *survey, int statistic);
void survey_set_statistic(struct survey *survey, int statistic, expr_id value);
void survey_fold(struct survey *survey, enum expr_op op, int statistic, expr_id value);
expr_id survey_chain(struct survey *survey, expr_id result);

void survey_run(const struct job *job);
void survey_run_region(const struct job *job, const struct region *region);

/* For a kind's checks: the source is there, has the result's rank, and has these axes. */
rvg_status survey_validate(const struct primitive_desc *desc, uint32_t axes);

/* The dims with size 1 along the axes. */
struct memory_desc survey_group_dims(const struct memory_desc *source, uint32_t axes);

static inline void fill_floats(float *values, int64_t count, float value)
{
    for (; count >= 4; count -= 4, values += 4)
        values[0] = values[1] = values[2] = values[3] = value;
    while (count-- > 0)
        *values++ = value;
}

/* Every pass begins with a port for each statistic, and this one. */
enum { PORT_BUFFER = MAX_STATISTICS };

#endif
