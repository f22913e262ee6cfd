/* Constants, packed once for all the programs of a context. They are known by their content. */
#ifndef BACKEND_DNNL_MEMORY_WEIGHTS_H
#define BACKEND_DNNL_MEMORY_WEIGHTS_H

#include "backend_dnnl/lower/lowering.h"

/* A dense constant for the caller to fill. */
rvg_status new_constant(struct lowering *l, const struct memory_desc *memory, struct view *view);

/* Where a step finds a constant, which is packed if `packing` is not null. */
rvg_status locate_weights(struct lowering *l, const struct view *view,
                          const struct packing *packing, struct location *location);

/* Releases what the lowering itself holds of them. */
void forget_weights(struct lowering *l);

#endif
