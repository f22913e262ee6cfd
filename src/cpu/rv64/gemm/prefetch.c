/* Hints that bring a tile's next operands into L1 while it multiplies. An in-order core stops at
 * each miss, and its prefetcher follows too few streams for the six rows of A and of the result.
 * The hints are spread over the steps, since a core drops those that find its miss slots taken. */
#include "cpu/rv64/gemm/generator.h"

enum { LINE_BYTES = 64 };

int gemm_take_at_column(struct gemm_generator *g, int row)
{
    int reg = asm_take_x(&g->as), offset = g->column;

    if (g->desc->epilogue.requantization.applies)
        EMIT(&g->as, RV_SRLI, offset = reg, g->column, __builtin_ctzll(g->facts->sum_bytes));
    EMIT(&g->as, RV_ADD, reg, row, offset);
    return reg;
}

/* With a residual, its loads matter more than the stores, and there are not slots for both. */
void gemm_begin_prefetching(struct gemm_generator *g)
{
    struct assembler *as = &g->as;
    const struct gemm_desc *desc = g->desc;
    struct gemm_prefetch *p = &g->prefetch;
    bool has_residual = desc->epilogue.adds_residual;

    if (desc->a_ahead || desc->b_ahead)
        p->address = asm_take_x(as);
    if (desc->a_ahead)
        asm_load_immediate(as, p->a_ahead = asm_take_x(as), desc->a_ahead);
    if (desc->b_ahead)
        asm_load_immediate(as, p->b_ahead = asm_take_x(as), desc->b_ahead);
    if (desc->prefetches_result) {
        asm_load_immediate(as, p->rows_left = asm_take_x(as), desc->rows);
        p->row_stride = has_residual ? TAKE_ARGUMENT(as, true, residual_stride)
                                     : TAKE_ARGUMENT(as, true, c_stride);
        p->row = gemm_take_at_column(g, has_residual ? g->residual : g->c);
    }
}

static void prefetch_result_row(struct gemm_generator *g)
{
    const struct gemm_prefetch *p = &g->prefetch;
    struct label done = asm_label(&g->as);

    asm_branch(&g->as, RV_BEQ, p->rows_left, ZERO, done);
    for (int64_t at = 0; at < g->desc->columns * g->facts->sum_bytes; at += LINE_BYTES)
        asm_prefetch(&g->as, p->row, at, !g->desc->epilogue.adds_residual);
    EMIT(&g->as, RV_ADD, p->row, p->row, p->row_stride);
    EMIT(&g->as, RV_ADDI, p->rows_left, p->rows_left, -1);
    asm_bind(&g->as, done);
}

/* Each round of unrolled steps has one hint for each row of A, and takes as few rows of the result
 * as finish them in time. Each step has the hints for a row of B. */
void gemm_emit_prefetches(struct gemm_generator *g)
{
    const struct gemm_prefetch *p = &g->prefetch;
    int64_t phase = g->step % GEMM_UNROLL;
    int64_t rows = min_of(divide_up(g->desc->rows * GEMM_UNROLL, gemm_steps(g->desc)), GEMM_UNROLL);

    if (p->a_ahead && phase < g->desc->rows) {
        EMIT(&g->as, RV_ADD, p->address, g->rows[phase], p->a_ahead);
        asm_prefetch(&g->as, p->address, g->k * g->facts->operand_bytes - g->walked, false);
    }
    if (p->b_ahead) {
        EMIT(&g->as, RV_ADD, p->address, g->b, p->b_ahead);
        for (int64_t at = 0; at < g->desc->columns * g->facts->operand_bytes; at += LINE_BYTES)
            asm_prefetch(&g->as, p->address, at, false);
    }
    if (p->rows_left && (phase + 1) * rows % GEMM_UNROLL < rows)
        prefetch_result_row(g);
}
