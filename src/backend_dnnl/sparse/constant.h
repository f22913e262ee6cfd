/* A SparseToDense of constants. Its dense form is made only for a reader that needs it. */
#ifndef BACKEND_DNNL_SPARSE_CONSTANT_H
#define BACKEND_DNNL_SPARSE_CONSTANT_H

#include "backend_dnnl/lower/lowering.h"

/* Puts such an op's result into memory. */
rvg_status densify(struct lowering *l, const struct tensor *tensor);

rvg_status lower_sparse_constant(struct lowering *l, const struct op *op);

#endif
