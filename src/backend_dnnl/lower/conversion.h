/* Copies of a tensor in another layout or type, for a reader that cannot take it as it is. */
#ifndef BACKEND_DNNL_LOWER_CONVERSION_H
#define BACKEND_DNNL_LOWER_CONVERSION_H

#include "backend_dnnl/lower/lowering.h"

/* Dense, with the order of axes and the broadcasts that `memory` has. */
struct memory_desc compact_like(const struct memory_desc *memory, rvg_dtype dtype);

/* Replaces a view by a copy in `layout`, unless an earlier reader has made that. */
rvg_status convert_view(struct lowering *l, struct view *view, const struct memory_desc *layout);

/* Converts a view of 4-bit elements to its storage type. */
rvg_status widen_to_bytes(struct lowering *l, struct view *view);

#endif
