/* Packs buffers into one block, reusing the memory of those that are not alive together. */
#ifndef BACKEND_DNNL_MEMORY_OFFSETS_H
#define BACKEND_DNNL_MEMORY_OFFSETS_H

#include <stdint.h>

#include "base/arena.h"

struct live_range {
    size_t first_step, last_step; /* both included */
    int64_t bytes;
    int64_t offset; /* the result; aligned to RVG_ALIGNMENT */
};

struct memory_plan {
    int64_t bytes;
    int64_t live_bytes; /* the most that is alive at one step, which no plan can beat */
};

/* `ranges` are in the order of their first steps. The time taken is linear in `count`. */
rvg_status plan_memory(struct arena *arena, struct live_range *ranges, size_t count,
                       struct memory_plan *plan);

#endif
