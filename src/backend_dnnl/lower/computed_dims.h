/* Dimensions that a step computes. Nothing that follows one exists before that step. */
#ifndef BACKEND_DNNL_LOWER_COMPUTED_DIMS_H
#define BACKEND_DNNL_LOWER_COMPUTED_DIMS_H

#include "backend_dnnl/lower/lowering.h"

/* Before an op is lowered: refuses it if it has a dim that no step has set yet, and forgets a
 * preferred view whose place follows such a dim. */
rvg_status keep_to_known_dims(struct lowering *l, const struct op *op);

rvg_status lower_set_extent(struct lowering *l, const struct op *op);

#endif
