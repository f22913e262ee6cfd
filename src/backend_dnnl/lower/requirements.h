/* What must hold of the extents, beyond their bounds, for the ops to be valid. */
#ifndef BACKEND_DNNL_LOWER_REQUIREMENTS_H
#define BACKEND_DNNL_LOWER_REQUIREMENTS_H

#include "backend_dnnl/lower/lowering.h"

/* Lists in the executable those that the bounds do not settle. */
rvg_status list_requirements(struct lowering *l);

#endif
