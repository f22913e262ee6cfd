/* Whether an op can be lowered: its cell of the support table, and what its function takes. */
#ifndef BACKEND_DNNL_SUPPORT_CHECK_H
#define BACKEND_DNNL_SUPPORT_CHECK_H

#include "cpu/target.h"
#include "graph/ir.h"

/* RVG_UNSUPPORTED, with the reason, unless the op can be lowered for the target. */
rvg_status check_lowerable(const struct target *target, const struct op *op);

#endif
