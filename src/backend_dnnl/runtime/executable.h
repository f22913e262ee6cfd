/* A compiled partition or graph: steps, and where their arguments lie. Immutable once finished. */
#ifndef BACKEND_DNNL_EXECUTABLE_H
#define BACKEND_DNNL_EXECUTABLE_H

#include <graph/program.h>

#include "backend_dnnl/runtime/context.h"
#include "base/hash.h"

enum space { SPACE_NONE, SPACE_INPUT, SPACE_OUTPUT, SPACE_WEIGHTS, SPACE_SCRATCH, SPACE_COUNT };

/* Where element [0, 0, ...] of an argument is. */
struct location {
    uint32_t space;
    uint32_t index; /* of the port or the weights */
    int64_t offset; /* in bytes */
};

struct step {
    struct primitive *primitive; /* null for an op that became addressing */
    const char *view_name;       /* of that op */
    struct location *args;
    size_t partition;
};

/* Constant data as steps read it. */
struct weights {
    rvg_data *data;
    const struct packing *packing; /* null for a constant as it was given */
    rvg_digest source;             /* of that constant */
    int64_t source_offset;         /* where in it the packing's source begins */
};

struct executable {
    struct shared shared;
    struct arena arena;
    struct target target;
    VEC(rvg_port) inputs, outputs;
    VEC(rvg_in_place_pair) in_place;
    VEC(struct step) steps;      /* each holds a reference to its primitive */
    VEC(struct weights) weights; /* and each of these to its data */
    int64_t tensor_bytes;        /* the scratch that intermediate tensors take */
    int64_t live_bytes;
    const rvg_step_info *step_infos;
};

rvg_status executable_create(const rvg_allocator *allocator, const struct target *target,
                             struct executable **executable);

/* Checks that every argument stays inside its memory, and describes the steps. */
rvg_status executable_finish(struct executable *executable);

struct rvg_program {
    rvg_context *context;
    struct executable *executable;
    struct target_text target;
    rvg_program_info info;
};

/* Retains both. An executable holds no context, so that a context's cache can hold it. */
rvg_status program_create(rvg_context *context, struct executable *executable,
                          rvg_program **program);

#endif
