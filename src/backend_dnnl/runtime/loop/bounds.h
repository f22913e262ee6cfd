/* Bounds inference: from a tile of a loop's last result, back to the region that each step must
 * compute and the part of each tensor that must be kept. */
#ifndef BACKEND_DNNL_RUNTIME_LOOP_BOUNDS_H
#define BACKEND_DNNL_RUNTIME_LOOP_BOUNDS_H

#include "backend_dnnl/runtime/loop/interval.h"
#include "primitives/dependence.h"

enum { MAX_LOOP_STEPS = 16, MAX_LOOP_TENSORS = 24, NO_TENSOR = -1 };

/* Ties an argument to a tensor that a step of the loop writes. */
struct link {
    int tensor;     /* or NO_TENSOR */
    int64_t offset; /* of the argument's first element, in elements */
};

/* A step as it would run outside the loop, on whole tensors. */
struct body_step {
    const struct primitive_desc *desc;
    int64_t alignment[RVG_MAX_RANK]; /* as region_alignment gives it */
    struct link *links;              /* by argument */
};

struct loop_body {
    int step_count, tensor_count;
    struct body_step *steps;
    uint32_t kept_whole; /* bit i: tensor i is used outside the loop too, so it is kept whole */
};

static inline bool is_kept_whole(const struct loop_body *body, int tensor)
{
    return body->kept_whole >> tensor & 1;
}

/* Whether an argument lies in a tensor of which only a tile exists. */
static inline bool is_tile_arg(const struct loop_body *body, int step, unsigned arg)
{
    int tensor = body->steps[step].links[arg].tensor;

    return tensor != NO_TENSOR && !is_kept_whole(body, tensor);
}

/* The steps may each see a tensor in another shape. Its own axes are the finest for which every
 * axis of every such view lies within one. They are listed innermost first. */
struct tensor_bounds {
    rvg_dtype dtype;
    int rank;
    int64_t strides[RVG_MAX_RANK], sizes[RVG_MAX_RANK];
    bool is_used;
    struct interval used[RVG_MAX_RANK]; /* what a tile reads or writes */
};

struct loop_bounds {
    const struct loop_body *body;
    struct loop_space space;
    struct interval regions[MAX_LOOP_STEPS][RVG_MAX_RANK]; /* by axis of each step's result */
    struct tensor_bounds tensors[MAX_LOOP_TENSORS];
};

/* The descriptors are valid. RVG_UNSUPPORTED if the links do not make a loop's body. */
rvg_status infer_bounds(const struct loop_body *body, struct loop_bounds *bounds);

/* What a step's region touches along one axis of an argument. */
struct interval arg_interval(const struct loop_bounds *bounds, int step, unsigned arg, int axis);

/* The tensor's axis along which a view's axis of this stride runs. */
int tensor_axis_of(const struct tensor_bounds *tensor, int64_t stride);

/* The position of an element along one of the tensor's axes. */
static inline int64_t tensor_position(const struct tensor_bounds *tensor, int64_t offset, int axis)
{
    return offset / tensor->strides[axis] % tensor->sizes[axis];
}

/* Visits each argument that is linked to a tensor. */
struct tensor_use {
    int step;
    unsigned arg;
    const struct primitive_desc *desc;
    const struct memory_desc *memory;
    int64_t offset;
};
bool next_use(const struct loop_body *body, int tensor, struct tensor_use *use);
#define FOR_EACH_USE(use, body, tensor) \
    for (struct tensor_use use = {0}; next_use(body, tensor, &(use)); (use).arg++)

#endif
