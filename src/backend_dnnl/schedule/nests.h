/* Choosing the axes and the tile of a loop. */
#ifndef BACKEND_DNNL_SCHEDULE_NESTS_H
#define BACKEND_DNNL_SCHEDULE_NESTS_H

#include "backend_dnnl/runtime/executable.h"
#include "backend_dnnl/schedule/cost.h"

struct nest_choice {
    enum why_apart refusal; /* NOT_APART if there is a nest */
    struct loop_nest nest;
    double cycles_saved;
};

/* The nest that the cost rule likes best, even if it saves nothing. */
struct nest_choice best_nest(const struct cost_model *model);

/* The nest nearest to a rule's `tile`: so many rows, and if not 0, so many columns. */
struct nest_choice nest_for_tile(const struct loop_bounds *bounds, const int64_t tile[2]);

#endif
