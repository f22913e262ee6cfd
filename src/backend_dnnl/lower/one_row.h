/* The plan for one row. A product of one row is bound by memory and one of many by arithmetic, so
 * a program that may have either is lowered a second time, with its rows' dimensions fixed at 1. */
#ifndef BACKEND_DNNL_LOWER_ONE_ROW_H
#define BACKEND_DNNL_LOWER_ONE_ROW_H

#include "backend_dnnl/lower/request.h"
#include "backend_dnnl/runtime/executable.h"

/* The named dimensions that can be 1, and that count the rows for most of the products' weights.
 * Bit i stands for the i-th. */
uint64_t row_dims_of(const rvg_graph *graph);

/* Points the request at a copy of its graph in which those are 1, with the ports that `general`
 * has. The caller destroys the copy, also after a failure. */
rvg_status narrow_request(struct arena *arena, const struct executable *general, uint64_t row_dims,
                          struct lowering_request *request, rvg_graph **copy);

#endif
