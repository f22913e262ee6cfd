/* Tensors in memory, and what the ops that only move data do to their addressing. */
#ifndef BACKEND_DNNL_LOWER_VIEW_H
#define BACKEND_DNNL_LOWER_VIEW_H

#include "backend_dnnl/lower/index_map.h"
#include "backend_dnnl/runtime/executable.h"
#include "base/dtype.h"
#include "base/tensor_desc.h"
#include "graph/dim_algebra.h"
#include "graph/ir.h"

/* A piece of memory: a port, a constant, or scratch that is yet to be planned. */
struct buffer {
    enum space space;
    uint32_t index;     /* among the lowering's buffers for scratch; else of the port */
    rvg_data *constant; /* for SPACE_WEIGHTS */
    int64_t bytes;
    bool is_state;
    size_t uses;  /* as an argument of a step */
    bool is_live; /* these three are set when storage is planned */
    size_t first_step, last_step;
    struct conversion *conversion; /* its latest copy in another layout, for the next reader */
    /* In a scan, memory whose address changes with the turn has a record of its own. */
    struct advance advance;
    struct buffer *whole; /* the first record of that memory, or null if this is it */
    bool varies;          /* a scan writes other values to it in each turn */
};

/* A tensor in a buffer. */
struct view {
    struct buffer *buffer;
    int64_t offset; /* in elements; it may be an open dim */
    struct memory_desc memory;
};

static inline bool is_empty(const struct tensor *tensor)
{
    return desc_most_elements(&tensor->desc) == 0;
}

static inline bool view_equal(const struct view *a, const struct view *b)
{
    return a->buffer == b->buffer && a->offset == b->offset && memory_equal(&a->memory, &b->memory);
}

static inline struct memory_desc row_major(const struct tensor *tensor)
{
    return memory_dense(storage_type(tensor->desc.dtype), tensor->desc.rank, tensor->desc.dims,
                        NULL);
}

/* The map of a transpose, reshape or reorder, in each direction. False for any other op, and
 * where there is none. */
bool map_forward(const struct op *op, const struct memory_desc *input, struct memory_desc *output);
bool map_backward(const struct op *op, const struct memory_desc *output, struct memory_desc *input);

/* Likewise forward, and of a broadcast or a slice too. */
bool map_view(const struct op *op, struct view *view);

/* The slice of a concatenation's `whole` that holds `part`. It begins at `*start`, which moves past
 * it. */
struct view concat_slice(const struct op *op, const struct view *whole, int64_t *start,
                         const struct tensor *part);

/* Whether it is the same elements of a constant in every execution, however often they repeat. */
bool view_is_constant(const struct view *view);

/* Of a constant's element [0, 0, ...]. */
char *view_address(const struct view *view);

/* Whether a view is one constant value that an f32 holds. */
bool view_literal(const struct view *view, float *value);

/* Whether a view is a constant of zeros, or absent. */
bool view_is_zero(const struct view *view);

#endif
