#include "primitives/memory_desc.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

struct graph_dims memory_shape(const struct memory_desc *memory)
{
    struct graph_dims shape = {{0}};

    for (int axis = 0; axis < memory->rank; axis++)
        shape.dims[axis] = memory_dim(memory, axis);
    return shape;
}

bool memory_is_open(const struct memory_desc *memory)
{
    static const uint16_t fixed[RVG_MAX_RANK];

    return memcmp(memory->open, fixed, sizeof fixed) != 0;
}

struct memory_desc memory_dense(rvg_dtype dtype, int rank, const int64_t *dims, const int *order)
{
    struct memory_desc memory = {.dtype = dtype, .rank = rank};
    int64_t stride = 1;

    for (int i = rank - 1; i >= 0; i--) {
        int axis = order ? order[i] : i;

        memory_set_dim(&memory, axis, dims[axis]);
        memory.strides[axis] = memory.dims[axis] == 1 ? 0 : stride;
        stride *= max_of(memory.dims[axis], 1);
    }
    return memory;
}

struct memory_desc memory_channels_last(rvg_dtype dtype, int rank, const int64_t *dims)
{
    int order[RVG_MAX_RANK] = {0};

    for (int i = 1; i < rank; i++)
        order[i] = i == rank - 1 ? 1 : i + 1;
    return memory_dense(dtype, rank, dims, order);
}

void memory_normalise(struct memory_desc *memory)
{
    for (int axis = 0; axis < RVG_MAX_RANK; axis++) {
        if (axis >= memory->rank)
            memory_set_dim(memory, axis, 0);
        if (axis >= memory->rank || memory->dims[axis] == 1)
            memory->strides[axis] = 0;
    }
}

int64_t memory_elements(const struct memory_desc *memory)
{
    int64_t elements = 1;

    for (int axis = 0; axis < memory->rank; axis++)
        elements *= memory->dims[axis];
    return elements;
}

int64_t memory_distinct_elements(const struct memory_desc *memory)
{
    int64_t elements = 1;

    for (int axis = 0; axis < memory->rank; axis++)
        elements *= memory->strides[axis] ? memory->dims[axis] : min_of(memory->dims[axis], 1);
    return elements;
}

bool memory_is_contiguous(const struct memory_desc *memory, int axis)
{
    return memory->dims[axis] == 1 || memory->strides[axis] == 1;
}

bool memory_same_dims(const struct memory_desc *a, const struct memory_desc *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0 &&
           memcmp(a->open, b->open, a->rank * sizeof *a->open) == 0;
}

bool memory_equal(const struct memory_desc *a, const struct memory_desc *b)
{
    return a->dtype == b->dtype && memory_same_dims(a, b) &&
           memcmp(a->strides, b->strides, a->rank * sizeof *a->strides) == 0;
}

struct memory_span memory_span(const struct memory_desc *memory)
{
    struct memory_span span = {0, 0};

    for (int axis = 0; axis < memory->rank; axis++) {
        int64_t reach = max_of(memory->dims[axis] - 1, 0) * memory->strides[axis];

        *(reach < 0 ? &span.first : &span.last) += reach;
    }
    return span;
}

struct memory_text memory_format(const struct memory_desc *memory)
{
    rvg_tensor_desc desc = {memory->dtype, memory->rank};
    struct memory_text out;

    memcpy(desc.dims, memory_shape(memory).dims, sizeof desc.dims);
    char *end = out.text + sprintf(out.text, "%s by [", rvg_desc_format(&desc).text);

    for (int axis = 0; axis < memory->rank; axis++)
        end += sprintf(end, "%s%" PRId64, axis ? "," : "", memory->strides[axis]);
    sprintf(end, "]");
    return out;
}

static int64_t spacing(const struct memory_desc *memory, int axis)
{
    return memory->strides[axis] ? llabs(memory->strides[axis]) : INT64_MAX;
}

void axes_by_stride(const struct memory_desc *memory, int order[RVG_MAX_RANK])
{
    for (int axis = 0; axis < memory->rank; axis++) {
        int place = axis;

        for (; place > 0 && spacing(memory, order[place - 1]) < spacing(memory, axis); place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
}

int64_t memory_distinct_bytes(const struct memory_desc *memory)
{
    return memory_distinct_elements(memory) * rvg_dtype_bits(memory->dtype) / 8;
}

int64_t memory_present_elements(const struct memory_desc *memory, const int64_t *extents)
{
    int64_t elements = 1;

    for (int axis = 0; axis < memory->rank; axis++)
        elements *= memory->strides[axis] ? memory_extent(memory, axis, extents) : 1;
    return elements;
}

int64_t memory_dim(const struct memory_desc *memory, int axis)
{
    return dim_of(memory->open[axis], memory->dims[axis]);
}
