/* A MatMul or a pointwise convolution as a sparse matmul. */
#ifndef BACKEND_DNNL_SPARSE_PRODUCT_H
#define BACKEND_DNNL_SPARSE_PRODUCT_H

#include "backend_dnnl/lower/step_builder.h"

/* Sets the builder's `sparse_weights` for its first op. They have no buffer unless the op is such a
 * product, and a cost rule prefers skipping its zeros. */
rvg_status choose_sparse_weights(struct step_builder *builder);

/* The form of a step with those weights. */
bool build_sparse_product(struct step_builder *builder);

#endif
