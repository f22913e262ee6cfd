/* What the files of the driver in reduce.h share. */
#ifndef PRIMITIVES_REDUCE_DRIVER_H
#define PRIMITIVES_REDUCE_DRIVER_H

#include "primitives/long_sum.h"
#include "primitives/reduce/reduce.h"
#include "primitives/tiling.h"

/* Every kernel begins with a port for each statistic, and these. The buffer holds the elements of
 * a block between two sweeps, where they are not those of the source. */
enum { PORT_COUNT = MAX_STATISTICS, PORT_BUFFER };

/* What PORT_COUNT reads, where a row's length is open. */
struct row_count {
    float elements, reciprocal;
};

struct reduce_sweep {
    struct sweep_desc desc;
    struct chain_desc chain_desc;
    bool reads_buffer;
    bool passes_on; /* the next sweep over the elements reads the buffer */
    int fold_count;
    float identities[MAX_FOLDS];
    struct chain chain;
    struct kernel kernel;
    struct kernel combine; /* folds the slices' parts of its statistics */
};

/* See pipeline.c. A stage is a sweep over the elements. */
struct row_pipeline {
    int stage_count; /* 0 if the sweeps are not pipelined */
    struct pipeline_stage {
        const struct reduce_sweep *sweep;
        struct chain chain;
    } stages[MAX_SWEEPS];
    int folded_by[MAX_STATISTICS]; /* the stage */
    int64_t lanes;
    struct kernel kernel;
};

struct reduce {
    struct plan *plan;
    struct memory_desc dims[2]; /* by kind of sweep */
    struct matrix_view views[2];
    bool across;            /* each lane of a vector has a row of its own */
    bool side_by_side;      /* and neighbouring rows are neighbours in the source */
    bool folds_in_memory;   /* and statistics stay in L1, rather than in registers */
    int64_t group;          /* so many rows are parts of one, and share its statistics; usually 1 */
    int64_t elements;       /* of a row, at most */
    uint32_t axes;          /* that are folded */
    bool has_open_rows;     /* one of those is open */
    bool has_gaps;          /* and one before it, in the view, is longer than 1 */
    int64_t block_elements; /* if not 0, what a block of open rows holds at most */
    struct tiling blocks;   /* of groups */
    int64_t most_rows;      /* in a block */
    int64_t slices, slice_elements; /* the parts of a long row, which are folded apart */
    int64_t span;                   /* the elements of a slice that are summed in one go */
    struct carrier carrier;         /* with a scratch for each fold */
    int64_t carrier_at;
    bool shares_slices; /* an item is one sweep over one slice, rather than a whole block */
    int64_t buffer_at, workspace_bytes;
    struct reduce_sweep sweeps[MAX_SWEEPS];
    int sweep_count;
    struct row_pipeline pipeline;
};

/* A block of rows while it is run. */
struct row_block {
    const struct job *job;
    const struct reduce *reduce;
    int64_t first, count;
    int64_t elements, slices; /* of a row, in this execution */
    struct row_count row_count;
    char *workspace;
    float *statistics;
    struct stream_args stream;
};

static inline float *statistic_of(const struct row_block *block, int statistic)
{
    return block->statistics + statistic * block->reduce->most_rows;
}

static inline void fill_floats(float *values, int64_t count, float value)
{
    for (; count >= 4; count -= 4, values += 4)
        values[0] = values[1] = values[2] = values[3] = value;
    while (count-- > 0)
        *values++ = value;
}

/* sweep.c */

/* An expression with the ports of the statistics and of the buffer. */
struct expr sweep_expression(const struct reduce *reduce, bool lanes_are_rows);

/* Adds a sweep whose chain is open, and which finds the buffer at that port. Gives the element for
 * the later sweeps. */
expr_id sweep_append(struct sweep_builder *b, const struct reduce_sweep *sweep,
                     const struct chain *chain, int buffer);

rvg_status sweep_create_kernels(struct reduce *reduce, struct reduce_sweep *sweep);

/* pipeline.c */

/* Leaves `stage_count` 0 where a pipeline would not pay, or does not fit the registers. */
rvg_status row_pipeline_plan(struct reduce *reduce);

/* For a block that has at least as many rows as there are stages. */
void row_pipeline_run(struct row_block *block);

#endif
