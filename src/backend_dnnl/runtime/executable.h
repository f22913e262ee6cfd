/* A compiled partition or graph: steps, and where their arguments lie. Immutable once finished. */
#ifndef BACKEND_DNNL_EXECUTABLE_H
#define BACKEND_DNNL_EXECUTABLE_H

#include <graph/program.h>

#include "backend_dnnl/runtime/context.h"
#include "backend_dnnl/runtime/loop/loop.h"
#include "base/dims.h"
#include "base/hash.h"
#include "base/tensor_desc.h"

/* Far above any real scratchpad, and far below overflow. */
#define MAX_SCRATCH_BYTES (MAX_TENSOR_ELEMENTS << 8)

enum space {
    SPACE_NONE,
    SPACE_INPUT,
    SPACE_OUTPUT,
    SPACE_WEIGHTS,
    SPACE_SCRATCH,
    /* The value of each open dimension, by its index. A step may write element 0, which is no
     * dim's. The location's `index` is then that of the dim that takes the value, or must have it.
     * With index 0 the value is the condition of a scan. */
    SPACE_EXTENTS,
    SPACE_COUNT
};

/* How an address changes from one turn of a scan to the next. */
struct advance {
    int64_t bytes;
    bool alternates; /* every second turn is back at the first address */
};

/* Where element [0, 0, ...] of an argument is. */
struct location {
    uint32_t space;
    uint32_t index; /* of the port or the weights */
    int64_t offset; /* in bytes; it may be an open dim */
    struct advance advance;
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
    struct loop *loop;  /* if one begins here; its other steps follow */
    rvg_scan_info scan; /* likewise. It has no loops in it */
    enum why_apart why_apart;
    bool is_condition;       /* its scan ends at once if it writes 0 */
    uint32_t sets_dim;       /* the index of the dim whose value it writes, or 0 */
    uint64_t unchecked_args; /* bit i: only the extents tell whether argument i fits its memory */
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

/* What runs a step, or the loop that begins with it. Null for a step that moves no data. */
static inline const struct primitive *runner_of(const struct step *step)
{
    return step->loop ? &step->loop->primitive : step->primitive;
}

/* Constant data as steps read it. */
struct weights {
    rvg_data *data;
    const struct packing *packing; /* null for a constant as it was given */
    rvg_digest source;             /* of that constant */
    int64_t source_offset;         /* where in it the packing's source begins */
};

/* An execution needs smaller <= larger, or else `op` is not valid. */
struct requirement {
    int64_t smaller, larger;
    const char *op;
};

/* What running needs to know of a port. Inputs and outputs are numbered as one list. */
struct port_memory {
    int64_t bytes; /* at the upper bounds; of a state, its buffer's */
    bool is_state;
    bool is_staged;     /* at some extents, it is not laid out as the steps expect */
    bool is_computed;   /* its extents are not known when the first step writes to it */
    int64_t staging_at; /* in the scratchpad */
};

struct executable {
    struct shared shared;
    struct arena arena;
    struct target target;
    VEC(rvg_port) inputs, outputs;
    VEC(rvg_in_place_pair) in_place, states;
    rvg_dims dims;
    VEC(struct requirement) requirements;
    struct executable *one_row; /* a plan for when the named dimensions of `row_dims` are all 1 */
    uint64_t row_dims;
    VEC(struct step) steps;      /* each holds a reference to its primitive */
    VEC(struct weights) weights; /* and each of these to its data */
    int64_t tensor_bytes;        /* the scratch that intermediate tensors take */
    int64_t live_bytes;

    /* Derived by executable_finish. The scratchpad has the tensors, then the frame that holds an
     * open program's extents and staged ports, and then the primitives' own memory. */
    struct port_memory *ports;
    int64_t frame_bytes;
    VEC(int64_t) signed_dims; /* those of arguments and ports that the bounds let be negative */
    /* The steps as callers see them, with a loop as one, and where each of those begins. */
    VEC(rvg_step_info) step_infos;
    size_t *first_steps;
};

/* `index` counts the steps as callers see them. */
static inline const struct step *first_step(const struct executable *executable, size_t index)
{
    return &executable->steps.items[executable->first_steps[index]];
}

static inline bool executable_is_open(const struct executable *executable)
{
    return executable->dims.open.count > 0;
}

static inline size_t port_count(const struct executable *executable)
{
    return executable->inputs.count + executable->outputs.count;
}

static inline const rvg_port *port_at(const struct executable *executable, size_t port)
{
    return port < executable->inputs.count
               ? &executable->inputs.items[port]
               : &executable->outputs.items[port - executable->inputs.count];
}

/* Of a location in SPACE_INPUT or SPACE_OUTPUT. */
static inline size_t port_of(const struct executable *executable, struct location at)
{
    return at.index + (at.space == SPACE_OUTPUT ? executable->inputs.count : 0);
}

rvg_status executable_create(const rvg_allocator *allocator, const struct target *target,
                             struct executable **executable);

/* Checks that every argument stays inside its memory, and describes the steps. */
rvg_status executable_finish(struct executable *executable);

struct rvg_program {
    rvg_context *context;
    struct executable *executable;
    struct target_text target;
    rvg_program_info info;
    rvg_program *one_row; /* or null */
};

/* Retains both. An executable holds no context, so that a context's cache can hold it. */
rvg_status program_create(rvg_context *context, struct executable *executable,
                          rvg_program **program);

#endif
