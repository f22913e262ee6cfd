/* The batch axes of a product's operands, which all have the dims [batch..., rows, columns]. */
#ifndef PRIMITIVES_MATMUL_BATCHES_H
#define PRIMITIVES_MATMUL_BATCHES_H

#include "base/util.h"
#include "cpu/gemm.h"
#include "cpu/pack.h"
#include "primitives/implementation.h"

enum { MAX_BATCHED_SLOTS = MATMUL_WEIGHTS + 1 };

/* Batches that share their right-hand operands, and whose left-hand rows are evenly spaced, count
 * as one taller matrix. Strides are in bytes. */
struct batches {
    int64_t count, rows;
    struct pack_strides left;
    int rank;
    int64_t dims[RVG_MAX_RANK], strides[MAX_BATCHED_SLOTS][RVG_MAX_RANK];
};

/* Of the first `slots` slots: the source, and perhaps the weights. */
struct batches batches_of(const struct primitive_desc *desc, int slots);

/* Where a slot's matrix begins, in bytes. */
int64_t batch_offset(const struct batches *batches, int slot, int64_t batch);

/* Where a row of the source begins, counted through all matrices. */
static inline int64_t source_row_offset(const struct batches *batches, int64_t row)
{
    return batch_offset(batches, MATMUL_SOURCE, row / batches->rows) +
           row % batches->rows * batches->left.row;
}

/* How many of the rows from `row` up to `end`, counted through all matrices, lie in the first
 * one's. */
static inline int64_t rows_in_matrix(const struct batches *batches, int64_t row, int64_t end)
{
    return min_of(end - row, batches->rows - row % batches->rows);
}

/* Calls `run` for the tiles of a region, whose rows are counted through all matrices. */
void run_matrix_region(const struct job *job, const struct region *region,
                       void (*run)(const struct job *job, struct tile tile));

/* Asks for a constant right-hand operand in panels, and adjusts its strides to them. */
rvg_status batches_pack(struct plan *plan, struct batches *batches, int slot,
                        struct gemm_types *types);

/* Of the last two axes. A lone column counts as contiguous. */
struct pack_strides matrix_strides(const struct memory_desc *memory);

static inline int64_t matrix_rows(const struct memory_desc *memory)
{
    return memory->dims[memory->rank - 2];
}

static inline int64_t matrix_columns(const struct memory_desc *memory)
{
    return memory->dims[memory->rank - 1];
}

/* The last two axes, as plan.followed_axes has them. */
static inline uint32_t matrix_axes(const struct memory_desc *memory)
{
    return 3U << (memory->rank - 2);
}

static inline int64_t job_depth(const struct job *job)
{
    return job_dim(job, MATMUL_SOURCE, job->desc->args[MATMUL_SOURCE].memory.rank - 1);
}

/* Refuses operands that cannot be multiplied, and gives the dims of their product. */
rvg_status validate_product(const struct memory_desc *left, const struct memory_desc *right,
                            struct memory_desc *product);

#endif
