/* Constant s8 weights for a kernel that sums runs of products in 16 bits: see `sums_in_runs` in
 * cpu/gemm.h. Each matrix is its panels, then the s32 sum of each column, and then for each panel
 * one byte for each row, which tells how far a run may go from there. */
#ifndef PRIMITIVES_GEMM_RUNS_H
#define PRIMITIVES_GEMM_RUNS_H

#include "primitives/gemm/panels.h"

/* In bytes, from the start of a matrix. */
static inline int64_t column_sums_offset(const struct panels *panels, int64_t column)
{
    return panels_bytes(panels) + column * (int64_t)sizeof(int32_t);
}

/* `column` begins a panel. */
static inline int64_t reaches_offset(const struct panels *panels, int64_t row, int64_t column)
{
    return column_sums_offset(panels, round_up(panels->columns, panels->geometry.vector)) +
           column / panels->geometry.panel * panels->depth + row;
}

/* Packs a product's constant weights, as panels_packing does, or else for runs or widened to 16
 * bits. It notes which in `types`. */
struct packing weights_packing(const struct target *target, struct gemm_types *types,
                               const struct memory_desc *source, int matrix_axes);

#endif
