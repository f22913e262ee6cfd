#include "backend_dnnl/runtime/loop/bounds.h"

#include <stdlib.h>

#include "base/dtype.h"
#include "base/runtime_size.h"
#include "base/util.h"

bool next_use(const struct loop_body *body, int tensor, struct tensor_use *use)
{
    for (; use->step < body->step_count; use->step++, use->arg = 0) {
        const struct body_step *step = &body->steps[use->step];

        for (; use->arg < step->desc->arg_count; use->arg++)
            if (step->links[use->arg].tensor == tensor) {
                *use = (struct tensor_use){use->step, use->arg, step->desc,
                                           &step->desc->args[use->arg].memory,
                                           step->links[use->arg].offset};
                return true;
            }
    }
    return false;
}

/* A tensor's axes */

/* Whether each axis of the view lies wholly above or wholly below this stride. */
static bool respects(const struct tensor_use *use, int64_t stride)
{
    struct memory_desc below = *use->memory;

    for (int axis = 0; axis < below.rank; axis++)
        if (below.strides[axis] % stride == 0)
            below.strides[axis] = 0;
    struct memory_span span = memory_span(&below);

    return use->offset % stride + span.first >= 0 && use->offset % stride + span.last < stride;
}

static bool all_respect(const struct loop_body *body, int tensor, int64_t stride)
{
    FOR_EACH_USE (use, body, tensor)
        if (!respects(&use, stride))
            return false;
    return true;
}

/* The least stride of a view that can begin an axis outside the one of stride `inner`; else 0. */
static int64_t next_stride(const struct loop_body *body, int tensor, int64_t inner)
{
    int64_t least = 0;

    FOR_EACH_USE (use, body, tensor)
        for (int axis = 0; axis < use.memory->rank; axis++) {
            int64_t stride = llabs(use.memory->strides[axis]);

            if (stride > inner && stride % inner == 0 && (!least || stride < least) &&
                all_respect(body, tensor, stride))
                least = stride;
        }
    return least;
}

static rvg_status find_axes(const struct loop_body *body, int index, struct tensor_bounds *tensor)
{
    int64_t elements = 0;

    tensor->dtype = RVG_DTYPE_UNKNOWN;
    FOR_EACH_USE (use, body, index) {
        struct memory_span span = memory_span(use.memory);

        if (!dtype_bytes(use.memory->dtype) || (elements && use.memory->dtype != tensor->dtype) ||
            !memory_elements(use.memory) || use.offset + span.first < 0 ||
            use.desc->args[use.arg].flags & ARG_CONSTANT)
            return RVG_FAIL(RVG_UNSUPPORTED, "the steps disagree about tensor %d", index);
        tensor->dtype = use.memory->dtype;
        elements = max_of(elements, use.offset + span.last + 1);
    }
    if (!elements)
        return RVG_FAIL(RVG_UNSUPPORTED, "no step uses tensor %d", index);
    tensor->rank = 0;
    for (int64_t stride = 1, next; stride; stride = next) {
        next = tensor->rank + 1 < RVG_MAX_RANK ? next_stride(body, index, stride) : 0;
        tensor->strides[tensor->rank] = stride;
        tensor->sizes[tensor->rank++] = divide_up(next ? next : elements, stride);
    }
    return RVG_OK;
}

int tensor_axis_of(const struct tensor_bounds *tensor, int64_t stride)
{
    int axis = tensor->rank - 1;

    while (axis > 0 && tensor->strides[axis] > llabs(stride))
        axis--;
    return axis;
}

/* Walking back */

struct walk {
    struct loop_bounds *bounds;
    struct loop_space refined; /* has one more axis if the walk must begin again */
};

static struct interval divide(struct walk *walk, struct interval *interval, int64_t divisor)
{
    const struct loop_space *space = &walk->bounds->space;

    if (walk->refined.count == space->count)
        split_for_divisor(&walk->refined, interval, divisor);
    return interval_divide(interval, divisor, space);
}

struct interval arg_interval(const struct loop_bounds *bounds, int step, unsigned arg, int axis)
{
    const struct primitive_desc *desc = bounds->body->steps[step].desc;
    struct dependence d = dependence_of(desc, arg, axis);
    int64_t size = desc->args[arg].memory.dims[axis];

    if (d.axis == WHOLE_AXIS)
        return interval_whole(size);
    struct interval region = bounds->regions[step][d.axis], read = {.low = d.low, .high = d.high};
    struct interval groups = interval_divide(&region, d.divisor, &bounds->space);

    interval_add(&read, &groups, d.stride);
    interval_confine(&read, size, &bounds->space);
    return read;
}

/* Widens what is used of the argument's tensor by what the step touches. */
static void use_arg(struct loop_bounds *bounds, int step, unsigned arg)
{
    const struct link *link = &bounds->body->steps[step].links[arg];
    const struct memory_desc *memory = &bounds->body->steps[step].desc->args[arg].memory;
    struct tensor_bounds *tensor = &bounds->tensors[link->tensor];

    for (int own = 0; own < tensor->rank; own++) {
        int64_t start = tensor_position(tensor, link->offset, own);
        struct interval touched = {.low = start, .high = start};

        for (int axis = 0; axis < memory->rank; axis++)
            if (memory->strides[axis] && tensor_axis_of(tensor, memory->strides[axis]) == own) {
                struct interval along = arg_interval(bounds, step, arg, axis);

                interval_add(&touched, &along, memory->strides[axis] / tensor->strides[own]);
            }
        if (tensor->is_used)
            interval_unite(&touched, &tensor->used[own], &bounds->space);
        interval_confine(&touched, tensor->sizes[own], &bounds->space);
        tensor->used[own] = touched;
    }
    tensor->is_used = true;
}

/* The region that writes all that is used of an argument's tensor. The view's axes within one axis
 * of the tensor are its digits. */
static void region_for_arg(struct walk *walk, const struct body_step *step, unsigned arg,
                           struct interval *region)
{
    const struct memory_desc *memory = &step->desc->args[arg].memory,
                             *result = primitive_destination(step->desc);
    const struct tensor_bounds *tensor = &walk->bounds->tensors[step->links[arg].tensor];
    struct interval rest[RVG_MAX_RANK];
    int order[RVG_MAX_RANK];
    bool runs_forward = memory_span(memory).first == 0;

    for (int own = 0; own < tensor->rank; own++) {
        rest[own] = tensor->used[own];
        rest[own].low -= tensor_position(tensor, step->links[arg].offset, own);
        rest[own].high -= tensor_position(tensor, step->links[arg].offset, own);
    }
    for (int axis = 0; axis < result->rank; axis++)
        region[axis] = interval_whole(result->dims[axis]);
    axes_by_stride(memory, order);
    for (int i = 0; runs_forward && i < memory->rank; i++) {
        int64_t stride = memory->strides[order[i]];
        int own = tensor_axis_of(tensor, stride);
        struct dependence d = dependence_of(step->desc, arg, order[i]);

        if (!stride)
            continue;
        struct interval digit = divide(walk, &rest[own], stride / tensor->strides[own]);

        if (is_same_position(&d))
            region[d.axis] = digit;
    }
}

/* False if no later step needs anything of this one. */
static bool find_region(struct walk *walk, int index)
{
    struct loop_bounds *bounds = walk->bounds;
    const struct body_step *step = &bounds->body->steps[index];
    struct interval *region = bounds->regions[index], needed[RVG_MAX_RANK];
    bool is_needed = false;

    for (unsigned arg = 0; arg < step->desc->arg_count; arg++) {
        int tensor = step->links[arg].tensor;

        if (tensor == NO_TENSOR || !(step->desc->args[arg].flags & ARG_WRITTEN) ||
            !bounds->tensors[tensor].is_used)
            continue;
        region_for_arg(walk, step, arg, is_needed ? needed : region);
        for (int axis = 0; is_needed && axis < primitive_destination(step->desc)->rank; axis++)
            interval_unite(&region[axis], &needed[axis], &bounds->space);
        is_needed = true;
    }
    return is_needed;
}

static void align_region(struct walk *walk, int index)
{
    const struct body_step *step = &walk->bounds->body->steps[index];
    const struct memory_desc *result = primitive_destination(step->desc);

    for (int axis = 0; axis < result->rank; axis++) {
        struct interval *region = &walk->bounds->regions[index][axis];
        struct interval aligned = interval_whole(step->alignment[axis]);

        if (step->alignment[axis] < result->dims[axis]) {
            struct interval blocks = divide(walk, region, step->alignment[axis]);

            interval_add(&aligned, &blocks, step->alignment[axis]);
        }
        *region = aligned;
        interval_confine(region, result->dims[axis], &walk->bounds->space);
    }
}

static rvg_status walk_back(struct walk *walk)
{
    struct loop_bounds *bounds = walk->bounds;
    const struct loop_body *body = bounds->body;
    int last = body->step_count - 1;

    for (int tensor = 0; tensor < body->tensor_count; tensor++)
        bounds->tensors[tensor].is_used = false;
    for (int axis = 0; axis < RVG_MAX_RANK; axis++)
        bounds->regions[last][axis] = (struct interval){0};
    for (int j = 0; j < bounds->space.count; j++)
        bounds->regions[last][bounds->space.axes[j].result_axis].steps[j] =
            bounds->space.axes[j].unit;
    for (int index = last; index >= 0; index--) {
        if (index < last && !find_region(walk, index))
            return RVG_FAIL(RVG_UNSUPPORTED, "nothing in the loop reads step %d", index);
        align_region(walk, index);
        for (unsigned arg = 0; arg < body->steps[index].desc->arg_count; arg++)
            if (body->steps[index].links[arg].tensor != NO_TENSOR)
                use_arg(bounds, index, arg);
    }
    return RVG_OK;
}

OUT_OF_LINE rvg_status infer_bounds(const struct loop_body *body, struct loop_bounds *bounds)
{
    const struct memory_desc *result =
        primitive_destination(body->steps[body->step_count - 1].desc);
    struct walk walk = {bounds};

    bounds->body = body;
    for (int tensor = 0; tensor < body->tensor_count; tensor++)
        RVG_TRY(find_axes(body, tensor, &bounds->tensors[tensor]));
    for (int axis = 0; axis < result->rank; axis++)
        if (result->dims[axis] > 1)
            walk.refined.axes[walk.refined.count++] =
                (struct loop_axis){axis, 1, result->dims[axis]};
    do {
        bounds->space = walk.refined;
        RVG_TRY(walk_back(&walk));
    } while (walk.refined.count > bounds->space.count);
    return RVG_OK;
}
