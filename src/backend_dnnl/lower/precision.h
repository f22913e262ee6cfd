/* Where f16 may stand in for f32, in the modes that allow it. */
#ifndef BACKEND_DNNL_LOWER_PRECISION_H
#define BACKEND_DNNL_LOWER_PRECISION_H

#include "backend_dnnl/lower/lowering.h"

/* Sets `is_stored_in_f16` and `is_computed_in_f16` of every placement. */
rvg_status choose_precisions(struct lowering *l);

#endif
