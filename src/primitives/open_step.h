/* A step with open dimensions, whose driver does not count items itself. Each execution finds the
 * box of the result that exists, cuts it into items, and runs those as regions. */
#ifndef PRIMITIVES_OPEN_STEP_H
#define PRIMITIVES_OPEN_STEP_H

#include "primitives/implementation.h"

/* Declines a plan that would run some open axis at its bound. */
rvg_status open_step_check(const struct implementation *implementation, const struct plan *plan);

/* Items are numbered through the axes that are cut, of which the last moves fastest. */
struct box_cut {
    struct region box;
    int count;
    struct cut_axis {
        int axis;
        int64_t unit, parts;
    } axes[RVG_MAX_RANK];
};

/* Returns the number of items, which is 0 for an empty result. */
int64_t open_step_cut(const struct plan *plan, const int64_t *extents, int64_t threads,
                      struct box_cut *cut);

/* Runs the job's items as the fewest regions. */
void open_step_run(const struct implementation *implementation, const struct job *job,
                   const struct box_cut *cut);

#endif
