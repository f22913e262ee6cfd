#include "base/tensor_desc.h"

#include <graph/dims.h>
#include <stdio.h>

#include "base/util.h"

static rvg_status validate_axes(const rvg_tensor_desc *desc)
{
    int64_t elements = 1, span = 1;

    for (int axis = 0; axis < desc->rank; axis++) {
        int64_t dim = max_of(dim_bound(desc->dims[axis]), 1), reach;
        int64_t stride = desc->layout == RVG_LAYOUT_STRIDED ? desc->strides[axis] : 0;

        if (desc->dims[axis] < RVG_UNKNOWN || stride < 0)
            return RVG_FAIL(RVG_INVALID, "axis %d of %s has a negative size or stride", axis,
                            rvg_desc_format(desc).text);
        if (__builtin_mul_overflow(elements, dim, &elements) || elements > MAX_TENSOR_ELEMENTS ||
            __builtin_mul_overflow(dim - 1, stride, &reach) || reach > MAX_TENSOR_ELEMENTS - span)
            return RVG_FAIL(RVG_UNSUPPORTED, "%s spans more than the limit of 2^40 elements",
                            rvg_desc_format(desc).text);
        span += reach;
    }
    return RVG_OK;
}

rvg_status desc_validate(const rvg_tensor_desc *desc)
{
    if (!desc)
        return RVG_FAIL(RVG_INVALID, "the tensor's description is null");
    if ((unsigned)desc->dtype >= RVG_DTYPE_COUNT)
        return RVG_FAIL(RVG_INVALID, "%d is not a data type", (int)desc->dtype);
    if ((unsigned)desc->layout > RVG_LAYOUT_ANY)
        return RVG_FAIL(RVG_INVALID, "%d is not a layout", (int)desc->layout);
    if (desc->rank < RVG_UNKNOWN)
        return RVG_FAIL(RVG_INVALID, "rank %d is negative", desc->rank);
    if (desc->rank > RVG_MAX_RANK)
        return RVG_FAIL(RVG_UNSUPPORTED, "rank %d is past the limit of %d", desc->rank,
                        RVG_MAX_RANK);
    return validate_axes(desc);
}

bool desc_same_shape(const rvg_tensor_desc *a, const rvg_tensor_desc *b)
{
    bool same = a->rank == b->rank;

    for (int axis = 0; same && axis < a->rank; axis++)
        same = a->dims[axis] == b->dims[axis];
    return same;
}

void desc_strides(const rvg_tensor_desc *desc, int64_t strides[RVG_MAX_RANK])
{
    int64_t dense = 1;

    for (int axis = desc->rank - 1; axis >= 0; axis--) {
        strides[axis] = desc->layout == RVG_LAYOUT_STRIDED ? desc->strides[axis] : dense;
        dense *= max_of(dim_bound(desc->dims[axis]), 1);
    }
}

bool desc_has_strides(const rvg_tensor_desc *desc, const int64_t *strides)
{
    int64_t own[RVG_MAX_RANK];
    bool has = true;

    desc_strides(desc, own);
    for (int axis = 0; axis < desc->rank; axis++)
        has &= dim_bound(desc->dims[axis]) <= 1 || own[axis] == strides[axis];
    return has || !desc_most_elements(desc);
}

bool desc_is_open(const rvg_tensor_desc *desc)
{
    bool is_open = false;

    for (int axis = 0; axis < min_of(desc->rank, RVG_MAX_RANK); axis++)
        is_open |= dim_is_open(desc->dims[axis]);
    return is_open;
}

rvg_tensor_desc desc_without_open_dims(rvg_tensor_desc desc)
{
    for (int axis = 0; axis < desc.rank; axis++)
        desc.dims[axis] = dim_is_open(desc.dims[axis]) ? RVG_UNKNOWN : desc.dims[axis];
    return desc;
}

int64_t rvg_desc_elements(const rvg_tensor_desc *desc)
{
    return desc_is_open(desc) ? RVG_UNKNOWN : desc_most_elements(desc);
}

int64_t desc_most_elements(const rvg_tensor_desc *desc)
{
    int64_t elements = 1;

    if (desc->rank < 0 || desc->rank > RVG_MAX_RANK)
        return RVG_UNKNOWN;
    for (int axis = 0; axis < desc->rank; axis++)
        if (desc->dims[axis] < 0 ||
            __builtin_mul_overflow(elements, dim_bound(desc->dims[axis]), &elements))
            return RVG_UNKNOWN;
    return elements;
}

size_t rvg_desc_bytes(const rvg_tensor_desc *desc)
{
    int64_t strides[RVG_MAX_RANK] = {0};
    uint64_t span = 1;

    if (desc_most_elements(desc) <= 0)
        return 0;
    desc_strides(desc, strides);
    for (int axis = 0; axis < desc->rank; axis++)
        span += (uint64_t)(dim_bound(desc->dims[axis]) - 1) * strides[axis];
    return (span * rvg_dtype_bits(desc->dtype) + 7) / 8;
}

rvg_desc_text rvg_desc_format(const rvg_tensor_desc *desc)
{
    rvg_desc_text out;

    snprintf(out.text, sizeof out.text, "%.*s", (int)sizeof out.text - 1,
             rvg_dims_format_desc(NULL, desc).text);
    return out;
}
