/* Arithmetic on dims, plain or open. A failure sticks to the table until dims_take_status, and its
 * result is 0, so that formulas need no checks. */
#ifndef GRAPH_DIM_ALGEBRA_H
#define GRAPH_DIM_ALGEBRA_H

#include "base/dims.h"

int64_t dim_add(rvg_dims *dims, int64_t a, int64_t b);
int64_t dim_subtract(rvg_dims *dims, int64_t a, int64_t b);
int64_t dim_multiply(rvg_dims *dims, int64_t a, int64_t b);
int64_t dim_divide(rvg_dims *dims, int64_t a, int64_t b); /* as RVG_DIM_DIVIDE */
int64_t dim_min(rvg_dims *dims, int64_t a, int64_t b);
int64_t dim_max(rvg_dims *dims, int64_t a, int64_t b);

/* The greatest number that divides the dim by its formula alone; 0 for 0. */
int64_t dim_factor(const rvg_dims *dims, int64_t dim);

/* The named dimensions that it follows. Bit i stands for the i-th. */
uint64_t dim_names(const rvg_dims *dims, int64_t dim);

/* The first failure since the last call. */
rvg_status dims_take_status(rvg_dims *dims);

#endif
