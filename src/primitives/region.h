/* A box of a primitive's result, which a loop over tiles asks a driver to compute. */
#ifndef PRIMITIVES_REGION_H
#define PRIMITIVES_REGION_H

#include "primitives/chain.h"

struct job;

/* From `first` up to `end`, which is never less. */
struct range {
    int64_t first, end;
};

static inline int64_t range_size(struct range range)
{
    return range.end - range.first;
}

struct region {
    struct range axes[RVG_MAX_RANK];
};

/* Calls `run` for the fewest tiles that make up the region, when `dims` are seen as a matrix. */
void region_run_tiles(const struct job *job, const struct region *region,
                      const struct memory_desc *dims, const struct matrix_view *view,
                      void (*run)(const struct job *job, struct tile tile));

#endif
