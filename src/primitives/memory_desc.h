/* How a primitive sees a tensor: one stride for each axis. */
#ifndef PRIMITIVES_MEMORY_DESC_H
#define PRIMITIVES_MEMORY_DESC_H

#include <graph/tensor.h>

#include "base/open_dim.h"

/* Entries past the rank are 0, and so is the stride of an axis of size 1. Any other stride of 0
 * broadcasts. A stride may be negative: the address passed is that of element [0, 0, ...]. */
struct memory_desc {
    rvg_dtype dtype; /* RVG_DTYPE_UNKNOWN for an argument that is absent */
    int32_t rank;
    int64_t dims[RVG_MAX_RANK];
    int64_t strides[RVG_MAX_RANK]; /* in elements */
    /* If not 0, the index of the axis's open dimension. Then `dims` holds its upper bound, and only
     * as much of the axis exists as each execution says. The strides do not change. */
    uint16_t open[RVG_MAX_RANK];
};

/* An axis's size as graphs have it, plain or open. */
int64_t memory_dim(const struct memory_desc *memory, int axis);

static inline void memory_set_dim(struct memory_desc *memory, int axis, int64_t dim)
{
    memory->dims[axis] = dim_bound(dim);
    memory->open[axis] = dim_index(dim);
}

/* All of them, for the functions that take `dims`. */
struct graph_dims {
    int64_t dims[RVG_MAX_RANK];
};
struct graph_dims memory_shape(const struct memory_desc *memory);

bool memory_is_open(const struct memory_desc *memory);

/* The size of an axis in one execution. */
static inline int64_t memory_extent(const struct memory_desc *memory, int axis,
                                    const int64_t *extents)
{
    return memory->open[axis] ? extents[memory->open[axis]] : memory->dims[axis];
}

static inline bool memory_is_present(const struct memory_desc *memory)
{
    return memory->dtype != RVG_DTYPE_UNKNOWN;
}

/* Dense, with the axes laid out in `order` from outermost to innermost; null means row-major. */
struct memory_desc memory_dense(rvg_dtype dtype, int rank, const int64_t *dims, const int *order);

/* Dense, with axis 1 innermost. */
struct memory_desc memory_channels_last(rvg_dtype dtype, int rank, const int64_t *dims);

/* Restores the zeros that the struct's comment promises. */
void memory_normalise(struct memory_desc *memory);

int64_t memory_elements(const struct memory_desc *memory);

/* The elements that are stored: a broadcast axis counts once. */
int64_t memory_distinct_elements(const struct memory_desc *memory);
int64_t memory_distinct_bytes(const struct memory_desc *memory);

/* The distinct elements of one execution. */
int64_t memory_present_elements(const struct memory_desc *memory, const int64_t *extents);

/* The axes from the largest stride to the smallest. Broadcast ones, and those of size 1, come
 * first.
 */
void axes_by_stride(const struct memory_desc *memory, int order[RVG_MAX_RANK]);

/* Whether neighbours along the axis are neighbours in memory. An axis of size 1 is. */
bool memory_is_contiguous(const struct memory_desc *memory, int axis);

bool memory_same_dims(const struct memory_desc *a, const struct memory_desc *b);
bool memory_equal(const struct memory_desc *a, const struct memory_desc *b);

/* The lowest and highest element offsets that are addressed. */
struct memory_span {
    int64_t first, last;
};
struct memory_span memory_span(const struct memory_desc *memory);

/* Such as "f32[2,3] by [3,1]". */
struct memory_text {
    char text[2 * sizeof(rvg_desc_text)];
};
struct memory_text memory_format(const struct memory_desc *memory);

#endif
