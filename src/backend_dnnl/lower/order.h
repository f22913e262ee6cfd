/* The order in which a partition's ops are lowered. */
#ifndef BACKEND_DNNL_LOWER_ORDER_H
#define BACKEND_DNNL_LOWER_ORDER_H

#include "backend_dnnl/lower/lowering.h"

/* Orders a partition's ops so that those which can share a step are neighbours. `chain_of` has an
 * entry for each op id, and is null at first. */
struct op_chain;
rvg_status order_for_fusion(struct lowering *l, struct op_chain **chain_of, struct op **ops,
                            size_t count);

#endif
