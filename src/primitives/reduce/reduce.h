/* The driver of softmax, normalisation and reduction.
 *
 * A row is the elements of the source that differ only along the folded axes, wherever they lie in
 * memory. Each kind describes a few sweeps, which the driver runs over a block of rows while that
 * is in cache. A sweep over the elements may fold them into statistics of their row, such as a sum.
 * A sweep over the rows turns statistics into others, or into results. The driver decides which way
 * the vectors run, and shares very long rows among threads. */
#ifndef PRIMITIVES_REDUCE_H
#define PRIMITIVES_REDUCE_H

#include "primitives/implementation.h"
#include "primitives/long_sum.h"
#include "primitives/tiling.h"

enum { MAX_STATISTICS = 4, MAX_SWEEPS = 5, MAX_FOLDS = 2 };

enum sweep_kind { OVER_ELEMENTS, OVER_ROWS };

struct sweep_fold {
    int statistic;
    enum expr_op op;
    float identity;
};

struct reduce_sweep {
    enum sweep_kind kind;
    struct chain chain;
    struct kernel kernel;
    struct sweep_fold folds[MAX_FOLDS];
    int fold_count;
    struct kernel combine; /* folds the slices' parts of those statistics */
};

struct reduce_desc {
    const struct memory_desc *source;
    uint32_t axes;   /* along which the elements differ */
    bool buffers;    /* one sweep leaves a value for each element to later ones */
    bool multiplies; /* a fold is a product */
};

struct reduce {
    struct plan *plan;
    struct memory_desc dims[2]; /* by kind of sweep */
    struct matrix_view views[2];
    bool across;       /* each lane of a vector has a row of its own */
    bool side_by_side; /* and neighbouring rows are neighbours in the source */
    int64_t elements;
    struct tiling blocks; /* of rows */
    int64_t most_rows;    /* in a block */
    int64_t slices, slice_elements;
    int64_t span;           /* the elements of a slice that are summed in one go */
    struct carrier carrier; /* with a scratch for each fold */
    int64_t carrier_at;
    bool shares_slices; /* an item is one sweep over one slice, rather than a whole block */
    int64_t buffer_at, workspace_bytes;
    struct reduce_sweep sweeps[MAX_SWEEPS];
    int sweep_count;
    struct expr e; /* of the sweep that is being built */
};

/* Makes the reduce the plan's state. */
rvg_status reduce_open(struct plan *plan, const struct reduce_desc *desc, struct reduce **reduce);

/* Begins the expression of a sweep. Of `chain`, only the ops, the yield and the slots are read. Of
 * the sweeps over the rows, only the last sweep of all may write arguments. */
rvg_status reduce_begin_sweep(struct reduce *reduce, enum sweep_kind kind, struct chain_desc chain);
rvg_status reduce_end_sweep(struct reduce *reduce, const char *name);

/* Begins the first sweep, and gives what is folded: the source, after the inner chain. */
rvg_status reduce_begin_reading(struct reduce *reduce, expr_id *x);

static inline bool has_inner_chain(const struct primitive_desc *desc)
{
    return desc->attributes.inner_value.kind != VALUE_NONE;
}

/* These add to the expression of the sweep. */
expr_id reduce_slot(struct reduce *reduce, int slot);
void reduce_set_slot(struct reduce *reduce, int slot, expr_id value);
expr_id reduce_buffer(struct reduce *reduce);
void reduce_set_buffer(struct reduce *reduce, expr_id value);
expr_id reduce_statistic(struct reduce *reduce, int statistic);
void reduce_set_statistic(struct reduce *reduce, int statistic, expr_id value);
void reduce_fold(struct reduce *reduce, enum expr_op op, int statistic, expr_id value);
expr_id reduce_chain(struct reduce *reduce, expr_id result);

void reduce_run(const struct job *job);
void reduce_run_region(const struct job *job, const struct region *region);

/* For a kind's checks: the source is there, has the result's rank, and has these axes. */
rvg_status reduce_validate(const struct primitive_desc *desc, uint32_t axes);

/* The dims with size 1 along the axes. */
struct memory_desc reduce_row_dims(const struct memory_desc *source, uint32_t axes);

static inline void fill_floats(float *values, int64_t count, float value)
{
    for (; count >= 4; count -= 4, values += 4)
        values[0] = values[1] = values[2] = values[3] = value;
    while (count-- > 0)
        *values++ = value;
}

/* Every sweep begins with a port for each statistic, and this one. */
enum { PORT_BUFFER = MAX_STATISTICS };

#endif
