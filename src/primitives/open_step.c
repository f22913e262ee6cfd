#include "primitives/open_step.h"

#include <stdlib.h>

#include "base/util.h"
#include "primitives/dependence.h"

/* Along a contiguous axis, fewer elements would leave lanes idle and threads on one cache line. */
enum { SHORTEST_RUN = 16 };

/* Breaking off a contiguous run of the result costs about as much as reading so many elements. */
enum { BREAK_ELEMENTS = 64 };

/* Regions alone follow an axis that ends where the result's does, if that may be cut anywhere. */
static bool follows_axis(const struct plan *plan, unsigned arg, int axis)
{
    const struct memory_desc *memory = &plan->desc->args[arg].memory;
    struct dependence d = dependence_of(plan->desc, arg, axis);

    if (plan->packings && plan->packings[arg] && (memory->strides[axis] || d.axis == WHOLE_AXIS))
        return false;
    if (is_same_position(&d) && region_alignment(plan, d.axis) == 1 &&
        memory_dim(memory, axis) == memory_dim(primitive_destination(plan->desc), d.axis))
        return true;
    return plan->followed_axes >> (d.axis == WHOLE_AXIS ? axis : d.axis) & 1;
}

rvg_status open_step_check(const struct implementation *implementation, const struct plan *plan)
{
    if (!implementation->run_region)
        return DECLINE("it takes no open dimensions");
    for (unsigned arg = 0; arg < plan->desc->arg_count; arg++)
        for (int axis = 0; axis < plan->desc->args[arg].memory.rank; axis++)
            if (plan->desc->args[arg].memory.open[axis] && !follows_axis(plan, arg, axis))
                return DECLINE("axis %d of argument %u may not be open", axis, arg);
    return RVG_OK;
}

/* By axis of the result, what one more cut across it costs: the elements of the arguments that both
 * sides read, and the runs of the result that it breaks. Narrow weights count in full, since each
 * side decodes them. */
static void price_cuts(const struct primitive_desc *desc, const int64_t *extents, int64_t *prices)
{
    const struct memory_desc *result = primitive_destination(desc);

    for (int axis = 0; axis < result->rank; axis++) {
        prices[axis] = BREAK_ELEMENTS;
        for (int outer = 0; outer < result->rank; outer++)
            if (llabs(result->strides[outer]) > llabs(result->strides[axis]))
                prices[axis] *= memory_extent(result, outer, extents);
    }
    for (unsigned arg = 0; arg < desc->arg_count; arg++) {
        const struct memory_desc *memory = &desc->args[arg].memory;
        int64_t elements = memory_present_elements(memory, extents);
        uint32_t varies = 0;

        for (int axis = 0; axis < memory->rank; axis++) {
            int along = memory->strides[axis] ? dependence_of(desc, arg, axis).axis : WHOLE_AXIS;

            varies |= along == WHOLE_AXIS ? 0 : 1U << along;
        }
        for (int axis = 0; axis < result->rank; axis++)
            prices[axis] += varies >> axis & 1 ? 0 : elements;
    }
}

/* Takes the cheapest axes, until their parts share evenly. */
static int64_t choose_axes(const struct plan *plan, const int64_t *extents, int64_t threads,
                           struct box_cut *cut)
{
    const struct memory_desc *result = primitive_destination(plan->desc);
    int64_t prices[RVG_MAX_RANK] = {0}, items = 1;

    price_cuts(plan->desc, extents, prices);
    while (cut->count < result->rank && !shares_evenly(items, threads)) {
        int axis = 0;

        for (int other = 1; other < result->rank; other++)
            axis = prices[other] < prices[axis] ? other : axis;
        int64_t unit = round_up(llabs(result->strides[axis]) == 1 ? SHORTEST_RUN : 1,
                                region_alignment(plan, axis));

        prices[axis] = INT64_MAX;
        cut->axes[cut->count] =
            (struct cut_axis){axis, unit, divide_up(cut->box.axes[axis].end, unit)};
        items *= cut->axes[cut->count++].parts;
    }
    return items;
}

int64_t open_step_cut(const struct plan *plan, const int64_t *extents, int64_t threads,
                      struct box_cut *cut)
{
    const struct memory_desc *result = primitive_destination(plan->desc);

    cut->count = 0;
    for (int axis = 0; axis < RVG_MAX_RANK; axis++) {
        cut->box.axes[axis] = (struct range){0, memory_extent(result, axis, extents)};
        if (axis < result->rank && !cut->box.axes[axis].end)
            return 0;
    }
    return threads > 1 ? choose_axes(plan, extents, threads, cut) : 1;
}

/* From the last axis on, the region grows while the axes after it are whole. Returns its items. */
static int64_t take_region(const struct box_cut *cut, int64_t item, int64_t left,
                           struct region *region)
{
    int64_t taken = 1, inside = 1;

    *region = cut->box;
    for (int i = cut->count - 1; i >= 0; i--) {
        const struct cut_axis *axis = &cut->axes[i];
        struct range *range = &region->axes[axis->axis];
        int64_t first = item / inside % axis->parts;
        int64_t count = taken == inside ? min_of(axis->parts - first, left / inside) : 1;

        count = max_of(count, 1);
        *range =
            (struct range){first * axis->unit, min_of((first + count) * axis->unit, range->end)};
        taken *= count;
        inside *= axis->parts;
    }
    return taken;
}

void open_step_run(const struct implementation *implementation, const struct job *job,
                   const struct box_cut *cut)
{
    struct region region;

    if (!cut->count) {
        implementation->run_region(job, &cut->box);
        return;
    }
    for (int64_t item = job->first; item < job->end;) {
        item += take_region(cut, item, job->end - item, &region);
        implementation->run_region(job, &region);
    }
}
