/* The bounds of the dimensions that a model computes. */
#include <stdatomic.h>
#include <string.h>

#include "base/util.h"
#include "import/model.h"

const struct computed_bounds *find_computed_bounds(const struct computed_bounds *list,
                                                   const char *name)
{
    while (list && strcmp(list->name, name) != 0)
        list = list->earlier;
    return list;
}

static rvg_status set_bounds(rvg_model *model, const char *name, rvg_bounds bounds)
{
    size_t bytes = strlen(name) + 1;
    struct computed_bounds *entry = rvg_allocate(&model->arena.allocator, sizeof *entry + bytes);

    RVG_TRY(ALLOCATED(entry));
    entry->bounds = bounds;
    memcpy(entry->name, name, bytes);
    do
        entry->earlier = model->computed;
    while (!atomic_compare_exchange_weak(&model->computed, &entry->earlier, entry));
    return RVG_OK;
}

void model_free_computed_bounds(rvg_model *model)
{
    for (struct computed_bounds *entry = model->computed, *earlier; entry != model->inherited;
         entry = earlier) {
        earlier = entry->earlier;
        rvg_deallocate(&model->arena.allocator, entry);
    }
}

rvg_status rvg_model_bound_computed(rvg_model *model, const char *name, int64_t low, int64_t high)
{
    if (!model || !name || low < 0 || low > high || high > INT32_MAX)
        return RVG_FAIL(RVG_INVALID,
                        "bounding a computed dimension: a pointer is null, or the bounds do not "
                        "rise from 0 to at most %d",
                        INT32_MAX);
    return set_bounds(model, name, (rvg_bounds){RVG_BOUNDS_GIVEN, low, high});
}

/* A bound that follows from the ops shows by being passed again, after room was made. */
rvg_status rvg_model_widen_computed(rvg_model *model, const char *name, int64_t needed)
{
    if (!model || !name)
        return RVG_FAIL(RVG_INVALID, "widening a computed dimension: a pointer is null");
    const struct computed_bounds *old = find_computed_bounds(model->computed, name);

    if (needed < 1 || needed > INT32_MAX ||
        (old && (old->bounds.origin == RVG_BOUNDS_GIVEN || needed <= old->bounds.high)))
        return RVG_INVALID;
    return set_bounds(model, name,
                      (rvg_bounds){RVG_BOUNDS_GROWN, 0, min_of(2 * needed, INT32_MAX)});
}
