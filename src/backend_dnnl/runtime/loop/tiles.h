/* What follows from a choice of tile: whether it is right, and how tensors lie in scratch. */
#ifndef BACKEND_DNNL_RUNTIME_LOOP_TILES_H
#define BACKEND_DNNL_RUNTIME_LOOP_TILES_H

#include "backend_dnnl/runtime/loop/bounds.h"

enum { NO_AXIS = -1 };

/* The tiled axes of a loop's space, from the outermost loop to the innermost. The last is the row
 * axis: rings slide along it, and a thread's run may begin at any of its indices. */
struct loop_nest {
    int depth;
    int axes[MAX_LOOP_AXES];
    int64_t
        tile[MAX_LOOP_AXES]; /* by axis of the space; an axis that is not tiled has its extent */
};

static inline int row_axis_of(const struct loop_nest *nest)
{
    return nest->axes[nest->depth - 1];
}

/* Whether each element that goes to memory is written by exactly one tile. */
bool writes_memory_once(const struct loop_bounds *bounds, const struct loop_nest *nest);

/* Whether any of these intervals moves with an axis of the space. */
bool moves_with(const struct interval *intervals, int count, int axis);

/* The part of a tensor that exists at one time. */
struct tile_buffer {
    int64_t extents[RVG_MAX_RANK], strides[RVG_MAX_RANK]; /* by axis of the tensor */
    int64_t bytes;                                        /* from its first element to its last */
    int64_t touched_bytes;                                /* of those, without the gaps */
    int ring_axis; /* along which position p lies at p % extent; or NO_AXIS */
};

/* Where the regions of neighbouring tiles overlap along the row axis, a ring keeps what they share.
 */
struct tile_buffer tile_buffer_of(const struct loop_bounds *bounds, const struct loop_nest *nest,
                                  int index);

/* The only axis of a step's result that moves with the row axis, and forward; else NO_AXIS. */
int sliding_axis(const struct loop_bounds *bounds, const struct loop_nest *nest, int step);

/* Whether a step finds the overlap with its last region still there. `buffers` are by tensor. */
bool keeps_overlap(const struct loop_bounds *bounds, const struct tile_buffer *buffers, int step);

/* The view's axis with the largest stride within one axis of the tensor; else NO_AXIS. */
int leading_axis(const struct tensor_bounds *tensor, const struct memory_desc *view, int own);

#endif
