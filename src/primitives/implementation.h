/* What a driver provides. Drivers are ISA-neutral: they own loops and blocking, and call kernels.
 */
#ifndef PRIMITIVES_IMPLEMENTATION_H
#define PRIMITIVES_IMPLEMENTATION_H

#include "base/runtime_size.h"
#include "base/util.h"
#include "cpu/kernel.h"
#include "primitives/descriptor.h"
#include "primitives/packing.h"
#include "primitives/region.h"

enum { MAX_PHASES = 4 };

/* Work is a few phases, one after another, each of independent items of about equal cost. Threads
 * take runs of items. Nothing in a plan depends on the number of threads, and no result may
 * depend on where runs begin. */
struct plan {
    /* Given. Both live as long as the primitive. */
    const struct primitive_desc *desc;
    struct kernel_set kernels; /* with the target, and the arena for `state` */

    /* Filled in by `prepare`. */
    void *state;
    int64_t items[MAX_PHASES];       /* 0 past the last phase */
    int64_t grain[MAX_PHASES];       /* if not 0, runs are fastest in multiples of so many items */
    size_t shared_bytes;             /* scratch that lasts from phase to phase */
    size_t thread_bytes;             /* scratch for each thread, which lasts for one job */
    const struct packing **packings; /* null, or see plan_packing */
    bool computes_in_c; /* some arithmetic is not in kernels, so `explain` says generic */
    double flops;
    double region_cycles; /* what each region costs beyond its share of the work, if that is much */
    /* Where not 0, a region begins at a multiple of this along that axis of the result. */
    int64_t alignment[RVG_MAX_RANK];
    /* Bit i: `run_region` looks up the extent of axis i where it needs all of that axis, or a
     * window on it, and takes a region that ends there whatever the alignment. */
    uint32_t followed_axes;
};

/* Whether so many equal parts keep the threads at least 7/8 busy. */
static inline bool shares_evenly(int64_t parts, int64_t threads)
{
    return parts * 8 >= round_up(parts, threads) * 7;
}

/* One run of a phase's items. Scratch is aligned to RVG_ALIGNMENT and holds garbage. */
struct job {
    const struct primitive_desc *desc;
    const void *state;
    char *const *args; /* by position; packed where the plan asked for that */
    int phase;
    int64_t first, end; /* items; never none */
    char *shared, *scratch;
    _Atomic(const char *) *fault; /* set to a literal that says what was wrong with the data */
    /* For a region, `shared` is the thread's own and lasts from one region to the next. This is a
     * number of the driver's choice that tells what it holds, and 0 while it holds garbage. */
    int64_t *shared_holds;
    /* By index, the value of each open dimension. Those of the arguments are from 0 to their
     * bounds.
     */
    const int64_t *extents;
};

/* The size of an argument's axis in this execution. */
static inline int64_t job_dim(const struct job *job, unsigned arg, int axis)
{
    return memory_extent(&job->desc->args[arg].memory, axis, job->extents);
}

struct implementation {
    char name[16];
    /* Returns DECLINE(why) to pass to the next in the list. It allocates only from the arena. */
    rvg_status (*prepare)(struct plan *plan);
    /* Allocates nothing, and changes only the written arguments and the scratch. */
    void (*run)(const struct job *job);
    /* Computes a region of the result, with the bits that `run` would give it, and touches only
     * what dependence.h says that the region needs. Null if it cannot. */
    void (*run_region)(const struct job *job, const struct region *region);
    /* For a driver whose `run` follows open dimensions itself: the items of the job's phase at its
     * extents, which are at most the plan's. Null in any other, which is then run by regions. */
    int64_t (*count_items)(const struct job *job);
};

/* librvgraph_runtime leaves the reasons out: the compiler has found that some implementation takes
 * each step of a file, and has logged why the others did not. */
#define DECLINE(...) (IN_RUNTIME ? decline_briefly() : rvg_set_error(__VA_ARGS__), RVG_UNSUPPORTED)
void decline_briefly(void);

/* Adds to each thread's scratch, and returns where the new, aligned part begins. */
int64_t plan_reserve(struct plan *plan, int64_t bytes);

/* Asks that a constant argument be passed packed. */
rvg_status plan_packing(struct plan *plan, int arg, const struct packing *packing);

/* Some implementation takes every valid descriptor whose slots and stores have the kind's natural
 * layout: dense, and channels-last for kinds with a window. Other strides there should be taken
 * when that beats a separate reorder, and else declined. Operands of post-ops, and constants, may
 * have any strides. */
struct primitive_class {
    int slot_count;
    /* Refuses, with RVG_INVALID, slots and params that do not fit together, and gives the dims of
     * the inner chain if there is one. After it, no driver leaves its arguments' memory. Chains,
     * flags and each argument's own limits are checked elsewhere. */
    rvg_status (*validate)(const struct primitive_desc *desc, struct memory_desc *inner_dims);
    const struct implementation *const *implementations; /* best first, ending with null */
};

#define AS_DECLARATION(KIND, name) extern const struct primitive_class name##_class;
PRIMITIVE_KINDS(AS_DECLARATION)
#undef AS_DECLARATION

#endif
