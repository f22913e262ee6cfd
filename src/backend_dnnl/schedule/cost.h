/* The cost rule: which tile makes a loop fastest, and whether that beats running step by step. */
#ifndef BACKEND_DNNL_SCHEDULE_COST_H
#define BACKEND_DNNL_SCHEDULE_COST_H

#include "backend_dnnl/runtime/loop/tiles.h"

/* Ready to estimate any nest for one body. */
struct cost_model {
    const struct loop_bounds *bounds;
    const struct core_facts *core;
    double work[MAX_LOOP_STEPS];  /* the cycles of each step, apart from waiting for memory */
    double calls[MAX_LOOP_STEPS]; /* the price of asking each step for a region */
    VEC(struct access) accesses;  /* the arguments that are not tiles */
    double workspace;             /* the most bytes that a step uses for itself */
    double step_by_step;          /* the cycles that the tensors between the steps then cost */
};

/* `plans` are those of the steps. */
rvg_status cost_model_open(struct arena *arena, const struct loop_bounds *bounds,
                           const struct core_facts *core, const struct plan *const *plans,
                           struct cost_model *model);

/* The cycles that a loop should save over running step by step. It may be negative. It is
 * -INFINITY if the tile is too large, unless `is_least` says that no tile has fewer rows. */
double cycles_saved(const struct cost_model *model, const struct loop_nest *nest, bool is_least);

#endif
