/* The library's side of logical tensors. */
#ifndef BASE_TENSOR_DESC_H
#define BASE_TENSOR_DESC_H

#include <graph/tensor.h>

#include "base/open_dim.h"

/* No tensor spans more elements, so that sums and byte counts of extents cannot overflow. */
#define MAX_TENSOR_ELEMENTS (INT64_C(1) << 40)

/* Refuses a description whose fields are out of range. Unknowns are allowed. */
rvg_status desc_validate(const rvg_tensor_desc *desc);

bool desc_is_open(const rvg_tensor_desc *desc);

/* With each open dimension unknown, and so left to inference, which may put a formula otherwise. */
rvg_tensor_desc desc_without_open_dims(rvg_tensor_desc desc);

/* As rvg_desc_elements, with open dimensions at their upper bounds. */
int64_t desc_most_elements(const rvg_tensor_desc *desc);

/* Whether it can be compiled. An open dimension is known. */
static inline bool desc_is_known(const rvg_tensor_desc *desc)
{
    return desc->dtype != RVG_DTYPE_UNKNOWN && desc_most_elements(desc) != RVG_UNKNOWN;
}

/* Whether rank and dimensions are equal; an unknown equals only an unknown. */
bool desc_same_shape(const rvg_tensor_desc *a, const rvg_tensor_desc *b);

/* The strides of a known shape at its upper bounds, whatever its layout; RVG_LAYOUT_ANY counts as
 * dense. */
void desc_strides(const rvg_tensor_desc *desc, int64_t strides[RVG_MAX_RANK]);

/* Whether its elements lie where these strides would put them. Its shape is known. */
bool desc_has_strides(const rvg_tensor_desc *desc, const int64_t *strides);

#endif
