/* Shares a product's result among threads. An item is at most one register tile, and a run of items
 * is at most three rectangles of each matrix. Runs split the longer side, so that the operand which
 * every thread reads whole is the smaller one. */
#ifndef PRIMITIVES_GEMM_GRID_H
#define PRIMITIVES_GEMM_GRID_H

#include "primitives/chain.h"

/* Matrices of rows x (groups * columns), one below another. Each group has its own panels. */
struct grid {
    int64_t matrices, rows, groups, columns;
    int64_t panel;
};

int64_t grid_items(const struct grid *grid);
bool grid_splits_rows(const struct grid *grid);

/* The items in a strip across the shorter side, one register tile thick. A run that ends inside
 * such a strip leaves the next to read the same operands again. */
int64_t grid_grain(const struct grid *grid);

/* The rectangle that starts at `*item` and ends by `end`, within one matrix; moves `*item` past it.
 * Its row counts through all matrices. */
struct tile grid_take(const struct grid *grid, int64_t *item, int64_t end);

#endif
