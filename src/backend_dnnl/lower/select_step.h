/* Choosing the next step. */
#ifndef BACKEND_DNNL_LOWER_SELECT_STEP_H
#define BACKEND_DNNL_LOWER_SELECT_STEP_H

#include "backend_dnnl/lower/lowering.h"

/* Makes one step of as many of the first ops as it can, and says how many that was. */
rvg_status lower_fused(struct lowering *l, struct op *const *ops, size_t count, size_t *taken);

#endif
