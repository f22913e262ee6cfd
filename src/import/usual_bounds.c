/* Bounds that follow from what a dimension usually means: a batch, a cache's past, or a length. */
#include <string.h>

#include "base/util.h"
#include "import/model.h"

enum { DEFAULT_BATCH = 8, DEFAULT_LENGTH = 2048 };

static bool is_batch(const rvg_model *model, size_t dim)
{
    const char *name = model->dim_names[dim];

    if (strcasestr(name, "batch"))
        return true;
    if (strcasestr(name, "seq") || strcasestr(name, "len") || strcasestr(name, "past"))
        return false;
    for (size_t i = 0; i < model->input_count; i++)
        if (model->inputs[i].desc->rank > 1 && model->inputs[i].dims[0] == (int)dim)
            return true;
    return false;
}

/* Memory is planned for all upper bounds at once. So a model with several lengths, such as a
 * decoder or one of images, gets a batch of one. */
static void fill_defaults(const rvg_model *model, const int64_t *sizes, rvg_bounds *bounds)
{
    int64_t longest = DEFAULT_LENGTH;
    size_t lengths = 0;

    for (size_t dim = 0; dim < model->dim_count; dim++) {
        if (sizes[dim] != RVG_UNKNOWN || is_batch(model, dim))
            continue;
        lengths++;
        longest = max_of(longest, bounds[dim].high);
    }
    for (size_t dim = 0; dim < model->dim_count; dim++) {
        if (bounds[dim].origin != RVG_BOUNDS_NONE || sizes[dim] != RVG_UNKNOWN)
            continue;
        bounds[dim] = (rvg_bounds){RVG_BOUNDS_DEFAULT, 1, longest};
        if (is_batch(model, dim))
            bounds[dim].high = lengths > 1 ? 1 : DEFAULT_BATCH;
        else if (strcasestr(model->dim_names[dim], "past"))
            bounds[dim].low = 0;
    }
}

rvg_status rvg_model_default_bounds(const rvg_model *model, const rvg_tensor *inputs,
                                    rvg_bounds *bounds)
{
    if (!model || (model->input_count && !inputs) || (model->dim_count && !bounds))
        return RVG_FAIL(RVG_INVALID, "giving a model default bounds: a null pointer was passed");
    struct arena arena = {model->arena.allocator};
    int64_t *sizes;
    rvg_status status = model_find_sizes(model, inputs, &arena, &sizes);

    if (status == RVG_OK)
        fill_defaults(model, sizes, bounds);
    arena_free(&arena);
    return status;
}

static bool passes_given_bounds(const rvg_model *model, const int64_t *sizes,
                                const rvg_bounds *bounds)
{
    for (size_t dim = 0; dim < model->dim_count; dim++)
        if (bounds[dim].origin == RVG_BOUNDS_GIVEN && sizes[dim] >= 0 &&
            (sizes[dim] < bounds[dim].low || sizes[dim] > bounds[dim].high))
            return true;
    return false;
}

static bool fix_dims(const rvg_model *model, const int64_t *sizes, bool only_batch,
                     rvg_bounds *bounds)
{
    bool has_fixed = false;

    for (size_t dim = 0; dim < model->dim_count; dim++) {
        bool takes_one = only_batch && sizes[dim] < 0 && bounds[dim].origin == RVG_BOUNDS_DEFAULT;
        int64_t size = takes_one ? 1 : sizes[dim];

        if (bounds[dim].low == bounds[dim].high || size < 0 ||
            (only_batch && !is_batch(model, dim)))
            continue;
        bounds[dim].low = bounds[dim].high = size;
        has_fixed = true;
    }
    return has_fixed;
}

bool rvg_model_narrow_bounds(const rvg_model *model, const rvg_tensor *inputs, rvg_bounds *bounds)
{
    if (!model || !inputs || !bounds)
        return false;
    struct arena arena = {model->arena.allocator};
    int64_t *sizes;
    bool has_narrowed =
        model_find_sizes(model, inputs, &arena, &sizes) == RVG_OK &&
        !passes_given_bounds(model, sizes, bounds) &&
        (fix_dims(model, sizes, true, bounds) || fix_dims(model, sizes, false, bounds));

    arena_free(&arena);
    return has_narrowed;
}
