/* A compiled partition or graph: steps, and where their arguments lie. Immutable once finished. */
#ifndef BACKEND_DNNL_EXECUTABLE_H
#define BACKEND_DNNL_EXECUTABLE_H

#include <graph/program.h>

#include "backend_dnnl/runtime/context.h"
#include "backend_dnnl/runtime/loop/loop.h"
#include "base/hash.h"

enum space { SPACE_NONE, SPACE_INPUT, SPACE_OUTPUT, SPACE_WEIGHTS, SPACE_SCRATCH, SPACE_COUNT };

/* Where element [0, 0, ...] of an argument is. */
struct location {
    uint32_t space;
    uint32_t index; /* of the port or the weights */
    int64_t offset; /* in bytes */
};

/* X(NAME, text): why a step shares no loop with one that reads its result. Of the reasons that
 * different tiles give, the later one is told. */
#define REASONS_APART(X)                                                                           \
    X(NO_REGIONS, "it or its reader cannot compute a part of its result")                          \
    X(LOOP_IS_FULL, "its reader's loop is full")                                                   \
    X(NEEDED_EARLIER, "a step that runs before its reader's loop needs its result")                \
    X(READ_WHOLE, "any part of its reader's result needs all of its own")                          \
    X(WRITTEN_TWICE, "a result that is needed outside the loop would be written by several tiles") \
    X(TOO_FEW_ROWS, "there are too few rows to share among threads")                               \
    X(IN_CACHE, "its result stays in cache anyway")                                                \
    X(COSTS_MORE, "tiles would read weights again, or repeat work, for more than they save")       \
    X(BETTER_LOOP, "a loop without its reader saves more")

#define AS_ENUMERATOR(NAME, text) APART_##NAME,
enum why_apart { NOT_APART, REASONS_APART(AS_ENUMERATOR) WHY_APART_COUNT };
#undef AS_ENUMERATOR

struct step {
    struct primitive *primitive; /* null for an op that became addressing */
    const char *view_name;       /* of that op */
    struct location *args;       /* one that lies in a loop's tile has none */
    size_t partition;
    struct loop *loop; /* if one begins here; its other steps follow */
    enum why_apart why_apart;
};

static inline unsigned step_arg_count(const struct step *step)
{
    return step->primitive ? step->primitive->plan.desc->arg_count : 0;
}

/* How many steps run together, from this one on. */
static inline size_t step_span(const struct step *step)
{
    return step->loop ? (size_t)step->loop->body.step_count : 1;
}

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
    /* The steps as callers see them, with a loop as one, and where each of those begins. */
    VEC(rvg_step_info) step_infos;
    size_t *first_steps;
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
