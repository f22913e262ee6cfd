/* What the parts of the GEMM generator share. */
#ifndef CPU_RV64_GEMM_GENERATOR_H
#define CPU_RV64_GEMM_GENERATOR_H

#include "base/util.h"
#include "cpu/gemm.h"
#include "cpu/rv64/asm/assembler.h"

enum {
    MAX_GROUP = 4,     /* registers: six groups of sums and two of B fill the file */
    MAX_LOOKAHEAD = 4, /* steps: six rows of them leave a few f registers */
    GEMM_UNROLL = 8,   /* steps; a multiple of every rotation of registers */
};

/* The registers of prefetch.c; 0 where there is none. */
struct gemm_prefetch {
    int a_ahead, b_ahead, address;
    int row, row_stride, rows_left; /* of the result, or of the residual if there is one */
};

struct gemm_generator {
    struct assembler as;
    const struct gemm_desc *desc;
    const struct gemm_unit_facts *facts;
    int group; /* registers in a row of the tile */

    int rows[GEMM_MAX_ROWS]; /* A's pointers */
    int lookahead, scalars[MAX_LOOKAHEAD][GEMM_MAX_ROWS];
    int a_zero, b, sums, c, residual;
    int column; /* counts bytes of the sums */
    int jumps, jump;
    int width;       /* holds the tile's columns, for as long as that is needed */
    int two_vectors; /* holds their lanes, for a tile of three; else 0 */

    struct gemm_prefetch prefetch;

    /* Where the code that is being emitted stands. */
    int64_t step;   /* in the reduction; inside a loop, that of its first round */
    int64_t k;      /* the next element of A to load, in its segment */
    int64_t walked; /* the bytes that `rows` have moved since that segment began */
};

/* In the code. That of an open depth has one round of its loop, and the steps that drain it. */
static inline int64_t gemm_steps(const struct gemm_desc *desc)
{
    return desc->segments * desc->run;
}

/* The registers of this step's row of B, or with `ahead` of 1, the next one's. */
static inline int gemm_b_group(const struct gemm_generator *g, int ahead)
{
    return V0 + (int)((g->step + ahead) % 2) * MAX_GROUP;
}

static inline int gemm_sum_group(const struct gemm_generator *g, int row)
{
    return V0 + 2 * MAX_GROUP + row * g->group;
}

#define TAKE_ARGUMENT(as, wanted, field) \
    ((wanted) ? asm_take_argument(as, offsetof(struct gemm_args, field)) : 0)

/* Sets the element width, and the group that gives a row of the tile. `columns` is a register that
 * holds its width, or ZERO once that is set. */
void gemm_set_width(struct gemm_generator *g, int columns, int64_t element_bytes);

/* The width in which products are made. */
int64_t gemm_multiply_bytes(const struct gemm_generator *g);

/* A tile's reduction. Unless the depth is open, the epilogue takes its last step, row by row. */
void gemm_emit_reduction(struct gemm_generator *g);
void gemm_emit_multiply(struct gemm_generator *g, int row);
void gemm_emit_epilogue(struct gemm_generator *g);
void gemm_resume_sums(struct gemm_generator *g);

/* In place of gemm_emit_reduction, for `sums_in_runs`. It takes every step. */
void gemm_emit_runs(struct gemm_generator *g);

/* Takes a register that points at the tile's first column, in a row of the result or the residual.
 */
int gemm_take_at_column(struct gemm_generator *g, int row);

/* The first takes registers for one tile's reduction, and the second is for each of its steps. */
void gemm_begin_prefetching(struct gemm_generator *g);
void gemm_emit_prefetches(struct gemm_generator *g);

void gemm_move_rows(struct gemm_generator *g, int distance);

#endif
