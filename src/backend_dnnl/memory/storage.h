/* Which buffers share memory: in place within a step, and one after another in the scratchpad. */
#ifndef BACKEND_DNNL_MEMORY_STORAGE_H
#define BACKEND_DNNL_MEMORY_STORAGE_H

#include "backend_dnnl/lower/lowering.h"

/* Finds what can be done in place, and gives the scratch buffers their offsets. */
rvg_status plan_storage(struct lowering *l);

#endif
