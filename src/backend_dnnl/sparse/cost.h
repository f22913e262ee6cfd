/* The cost rule between a sparse product and a dense one. */
#ifndef BACKEND_DNNL_SPARSE_COST_H
#define BACKEND_DNNL_SPARSE_COST_H

#include "backend_dnnl/lower/lowering.h"

/* How many of the op's weights, [depth, columns], may be other than zero for the sparse product to
 * be the faster. It is negative if that never is. */
int64_t most_sparse_weights(const struct lowering *l, const struct op *op,
                            const struct memory_desc *weights);

#endif
