/* A loop runs several steps tile by tile, so that the tensors between them stay in cache.
 *
 * Each step is planned for its whole result, and is asked for one region of it at a time. So no
 * result depends on the tile. A step sees the tensors that it would see outside the loop, but of
 * those between the steps only a tile exists, in each thread's scratch: their addresses are moved
 * so that the elements in use fall there.
 *
 * Tiles are planned at the bounds. An execution takes those that reach into its last result, and
 * cuts each step's region to that step's extents. */
#ifndef BACKEND_DNNL_RUNTIME_LOOP_H
#define BACKEND_DNNL_RUNTIME_LOOP_H

#include <graph/program.h>

#include "backend_dnnl/runtime/loop/tiles.h"
#include "primitives/primitive.h"

/* An interval over the axes of the nest, in their order, along one axis of something. */
struct moving_axis {
    int axis;
    struct interval interval;
    int64_t size; /* of a step's axis; for a tensor's, the stride in bytes */
};

struct loop_tensor {
    VEC(struct moving_axis) moving; /* but not the ring's axis */
    int64_t at;                     /* of the element at 0 on those, in the scratch */
};

/* An argument that lies in a tile. */
struct tile_arg {
    unsigned arg;
    int tensor;
    int64_t offset; /* in bytes */
    /* Where the step must not cross the end of a ring: its length along the step's sliding axis,
     * and its size in bytes. Else 0. */
    int64_t ring, ring_bytes;
};

struct loop_step {
    struct primitive *primitive; /* the executable's steps hold the references */
    unsigned first_arg;          /* among those of all the loop's steps */
    struct region region;        /* along the axes that do not move */
    VEC(struct moving_axis) moving;
    VEC(struct tile_arg) tile_args;
    uint32_t follows; /* bit i: it runs again when the nest's axis i moves on */
    int sliding_axis; /* or NO_AXIS */
    bool is_open;     /* its result */
    bool keeps_overlap;
    int64_t shared_at; /* in the scratch */
};

struct loop {
    /* Runs it, given the arguments of all its steps in a row. Its descriptor is the last step's. */
    struct primitive primitive;
    struct loop_body body;
    struct loop_nest nest;
    struct loop_axis axes[MAX_LOOP_AXES]; /* those of the nest, in its order */
    int64_t tile[MAX_LOOP_AXES];          /* likewise */
    struct loop_step *steps;
    struct loop_tensor *tensors;
    int64_t steps_scratch_at;
    rvg_loop_info info; /* all but its steps */
};

/* Gives step `index` of the body the primitive for `desc`, and keeps the reference. */
struct primitive_source {
    rvg_status (*get)(void *user, int index, const struct primitive_desc *desc,
                      struct primitive **primitive);
    void *user;
};

/* Copies what it keeps of the body to `arena`. RVG_UNSUPPORTED if the nest would give a wrong
 * result, or a step cannot be run region by region. */
rvg_status loop_create(struct arena *arena, const struct loop_bounds *bounds,
                       const struct loop_nest *nest, const struct primitive_source *source,
                       struct loop **created);

extern const struct implementation loop_implementation;

#endif
