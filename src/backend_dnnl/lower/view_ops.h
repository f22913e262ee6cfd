/* Ops that only move data. They become addressing, and a copy only where there is no index map. */
#ifndef BACKEND_DNNL_LOWER_VIEW_OPS_H
#define BACKEND_DNNL_LOWER_VIEW_OPS_H

#include "backend_dnnl/lower/lowering.h"

rvg_status lower_view(struct lowering *l, const struct op *op);

/* The value of an open dimension is read where each execution keeps it. */
rvg_status lower_extent(struct lowering *l, const struct op *op);

/* Whether a cast only widens floats, so that its readers can load its input instead. */
bool is_widening_cast(const struct op *op);

/* Takes the op that follows too, if that quantises the whole with one scale. */
rvg_status lower_concat(struct lowering *l, struct op *const *ops, size_t count, size_t *taken);

#endif
