/* Layout propagation. The layouts that producers write flow forward, and the views that readers
 * prefer flow back. Both are advice: a wrong guess costs a reorder, never a wrong result. */
#ifndef BACKEND_DNNL_LOWER_LAYOUTS_H
#define BACKEND_DNNL_LOWER_LAYOUTS_H

#include "backend_dnnl/lower/lowering.h"

/* Predicts each tensor's innermost axis, from the inputs on. */
void propagate_layouts(struct lowering *l);

/* Gives tensors their preferred views, from the outputs back. That of a concatenation's result is
 * binding, since its parts are written there. */
rvg_status propagate_preferred_views(struct lowering *l);

#endif
