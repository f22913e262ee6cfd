/* A model's named dimensions, and the policy that bounds them by the shapes that are seen. */
#include <graph/program.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "import/model.h"

/* A cache that starts empty would otherwise be compiled for 2, 6 and 14 rows. */
enum { LEAST_GROWN_BOUND = 8 };

struct named_axis {
    const char *name;
    size_t place; /* among all such axes */
    struct named_axis *first;
    int *dim;
};

static int compare_axes(const void *left, const void *right)
{
    const struct named_axis *a = *(struct named_axis *const *)left;
    const struct named_axis *b = *(struct named_axis *const *)right;
    int order = strcmp(a->name, b->name);

    return order ? order : (a->place > b->place) - (a->place < b->place);
}

static rvg_status list_named_axes(rvg_model *model, struct named_axis *axes, size_t *count)
{
    for (struct model_input *input = model->inputs; input < model->inputs + model->input_count;
         input++)
        for (int axis = 0; axis < RVG_MAX_RANK; axis++) {
            const char *name = input->axis_names[axis];

            input->dims[axis] = RVG_UNKNOWN;
            if (axis >= input->desc->rank || input->desc->dims[axis] != RVG_UNKNOWN)
                continue;
            if (!name || !*name)
                RVG_TRY(
                    ALLOCATED(name = arena_printf(&model->arena, "%s_axis%d", input->name, axis)));
            axes[*count] = (struct named_axis){name, *count, .dim = &input->dims[axis]};
            ++*count;
        }
    return RVG_OK;
}

static rvg_status list_named_values(rvg_model *model, struct named_axis *axes, size_t *count)
{
    for (struct model_input *input = model->inputs; input < model->inputs + model->input_count;
         input++) {
        const rvg_tensor_desc *desc = input->desc;
        const char *name;

        input->value_dim = RVG_UNKNOWN;
        if (!input->decides_shapes || (desc->dtype != RVG_S32 && desc->dtype != RVG_S64) ||
            (desc->rank != RVG_UNKNOWN && rvg_desc_elements(desc) != 1))
            continue;
        RVG_TRY(ALLOCATED(name = arena_printf(&model->arena, "%s" RVG_VALUE_SUFFIX, input->name)));
        axes[*count] = (struct named_axis){name, *count, .dim = &input->value_dim};
        ++*count;
    }
    return RVG_OK;
}

/* Sorting finds the equal names. The dimensions keep the order in which they first appear. */
static rvg_status number_dims(rvg_model *model, struct arena *scratch)
{
    struct named_axis *axes, **sorted;
    size_t count = 0;

    RVG_TRY(NEW(scratch, axes, model->input_count * (RVG_MAX_RANK + 1)));
    RVG_TRY(list_named_axes(model, axes, &count));
    RVG_TRY(list_named_values(model, axes, &count));
    RVG_TRY(NEW(scratch, sorted, count));
    RVG_TRY(NEW(&model->arena, model->dim_names, count));
    for (size_t i = 0; i < count; i++)
        sorted[i] = &axes[i];
    qsort(sorted, count, sizeof *sorted, compare_axes);
    for (size_t i = 0; i < count; i++)
        sorted[i]->first =
            i && !strcmp(sorted[i]->name, sorted[i - 1]->name) ? sorted[i - 1]->first : sorted[i];
    for (struct named_axis *axis = axes; axis < axes + count; axis++) {
        *axis->dim = axis->first == axis ? (int)model->dim_count++ : *axis->first->dim;
        model->dim_names[*axis->dim] = axis->name;
    }
    return RVG_OK;
}

rvg_status model_name_dims(rvg_model *model)
{
    struct arena scratch = {model->arena.allocator};
    rvg_status status = number_dims(model, &scratch);

    arena_free(&scratch);
    return status;
}

size_t rvg_model_dim_count(const rvg_model *model)
{
    return model ? model->dim_count : 0;
}

const char *rvg_model_dim_name(const rvg_model *model, size_t index)
{
    return index < rvg_model_dim_count(model) ? model->dim_names[index] : NULL;
}

int rvg_model_input_dim(const rvg_model *model, size_t input, int axis)
{
    bool exists = input < rvg_model_input_count(model) && axis >= 0 && axis < RVG_MAX_RANK;

    return exists ? model->inputs[input].dims[axis] : RVG_UNKNOWN;
}

int rvg_model_input_value_dim(const rvg_model *model, size_t input)
{
    return input < rvg_model_input_count(model) ? model->inputs[input].value_dim : RVG_UNKNOWN;
}

static bool fits(const rvg_tensor_desc *given, const rvg_tensor_desc *declared)
{
    bool same = given->dtype == declared->dtype &&
                (given->rank == declared->rank || declared->rank == RVG_UNKNOWN);

    for (int axis = 0; same && axis < declared->rank; axis++)
        same = declared->dims[axis] == RVG_UNKNOWN || given->dims[axis] == declared->dims[axis];
    return same;
}

static rvg_status check_input(const struct model_input *input, const rvg_tensor_desc *given)
{
    if (!fits(given, input->desc))
        return RVG_FAIL(RVG_INVALID, "the model declares %s, but %s was given",
                        rvg_desc_format(input->desc).text, rvg_desc_format(given).text);
    for (int axis = 0; axis < min_of(given->rank, RVG_MAX_RANK); axis++)
        if (given->dims[axis] < RVG_UNKNOWN || rvg_dim_is_open(given->dims[axis]))
            return RVG_FAIL(RVG_INVALID, "axis %d has no possible size", axis);
    return RVG_OK;
}

static void note_size(int64_t *size, int64_t given)
{
    if (given != RVG_UNKNOWN)
        *size = *size == RVG_UNKNOWN || *size == given ? given : SIZES_DIFFER;
}

/* A value that can be no size, such as -1, stays a constant of the graph. */
static int64_t size_in(const rvg_tensor *input)
{
    if (input->desc.rank != RVG_UNKNOWN && rvg_desc_elements(&input->desc) != 1)
        return SIZES_DIFFER;
    if (!input->data || input->desc.rank == RVG_UNKNOWN)
        return RVG_UNKNOWN;
    int64_t value =
        input->desc.dtype == RVG_S32 ? *(int32_t *)input->data : *(int64_t *)input->data;

    return value >= 0 && value <= INT32_MAX ? value : SIZES_DIFFER;
}

rvg_status model_find_sizes(const rvg_model *model, const rvg_tensor *inputs, struct arena *arena,
                            int64_t **sizes)
{
    RVG_TRY(NEW(arena, *sizes, model->dim_count));
    for (size_t dim = 0; dim < model->dim_count; dim++)
        (*sizes)[dim] = RVG_UNKNOWN;
    for (size_t i = 0; i < model->input_count; i++) {
        const struct model_input *input = &model->inputs[i];

        RVG_TRY_AT(check_input(input, &inputs[i].desc), "input '%s'", input->name);
        for (int axis = 0; axis < input->desc->rank; axis++)
            if (input->dims[axis] != RVG_UNKNOWN)
                note_size(&(*sizes)[input->dims[axis]], inputs[i].desc.dims[axis]);
        if (input->value_dim != RVG_UNKNOWN)
            note_size(&(*sizes)[input->value_dim], size_in(&inputs[i]));
    }
    return RVG_OK;
}

static bool is_outside(const rvg_bounds *bounds, int64_t size)
{
    return size < bounds->low || size > bounds->high;
}

static bool is_learned(const rvg_bounds *bounds)
{
    return bounds->origin == RVG_BOUNDS_FIRST_SEEN || bounds->origin == RVG_BOUNDS_GROWN;
}

static void grow(rvg_bounds *bounds, int64_t size)
{
    if (size > bounds->high || (bounds->origin == RVG_BOUNDS_GROWN && size > bounds->high / 2)) {
        bounds->high = max_of(min_of(2 * size, INT32_MAX), LEAST_GROWN_BOUND);
        bounds->origin = RVG_BOUNDS_GROWN;
    }
    bounds->low = min_of(bounds->low, size);
}

/* Lengths that grow together, as a cache's and its mask's do, pass their bounds a step apart. So
 * when one does, all that have grown before get room again. */
void rvg_widen_bounds(rvg_bounds *bounds, const int64_t *sizes, size_t count)
{
    bool is_passed = false;

    if (!bounds || !sizes)
        return;
    for (size_t i = 0; i < count; i++)
        is_passed |= sizes[i] >= 0 && is_learned(&bounds[i]) && is_outside(&bounds[i], sizes[i]);
    for (size_t i = 0; i < count; i++) {
        if (sizes[i] < 0 || sizes[i] > INT32_MAX)
            continue;
        if (bounds[i].origin == RVG_BOUNDS_NONE)
            bounds[i] = (rvg_bounds){RVG_BOUNDS_FIRST_SEEN, min_of(sizes[i], 1), sizes[i]};
        else if (is_passed && is_learned(&bounds[i]))
            grow(&bounds[i], sizes[i]);
    }
}

rvg_status rvg_model_widen_bounds(const rvg_model *model, const rvg_tensor *inputs,
                                  rvg_bounds *bounds)
{
    if (!model || (model->input_count && !inputs) || (model->dim_count && !bounds))
        return RVG_FAIL(RVG_INVALID, "widening a model's bounds: a null pointer was passed");
    struct arena arena = {model->arena.allocator};
    int64_t *sizes;
    rvg_status status = model_find_sizes(model, inputs, &arena, &sizes);

    if (status == RVG_OK)
        rvg_widen_bounds(bounds, sizes, model->dim_count);
    arena_free(&arena);
    return status;
}
