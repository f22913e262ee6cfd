/* Turns a body's bounds and a nest into the tables that run.c follows. */
#include <string.h>

#include "backend_dnnl/runtime/loop/loop.h"
#include "base/dtype.h"
#include "base/util.h"

struct planner {
    struct arena *arena;
    const struct loop_bounds *bounds;
    struct loop *loop;
    struct tile_buffer *buffers; /* by tensor */
    struct primitive_desc *desc; /* of the step that is being planned */
};

/* Keeps the movement along the tiled axes alone, in the nest's order. */
static struct interval over_nest(const struct planner *p, struct interval interval)
{
    const struct loop_nest *nest = &p->loop->nest;
    struct interval tiled = {0};

    for (int i = 0; i < nest->depth; i++) {
        tiled.steps[i] = interval.steps[nest->axes[i]];
        interval.steps[nest->axes[i]] = 0;
    }
    for (int j = 0; j < p->bounds->space.count; j++)
        interval_drop_axis(&interval, &p->bounds->space, j);
    tiled.low = interval.low;
    tiled.high = interval.high;
    return tiled;
}

static uint32_t nest_axes_moving(const struct planner *p, const struct interval *intervals,
                                 int count)
{
    uint32_t axes = 0;

    for (int i = 0; i < p->loop->nest.depth; i++)
        axes |= (uint32_t)moves_with(intervals, count, p->loop->nest.axes[i]) << i;
    return axes;
}

static rvg_status plan_tensor(struct planner *p, int index)
{
    const struct tensor_bounds *bounds = &p->bounds->tensors[index];
    const struct tile_buffer *buffer = &p->buffers[index];
    struct loop_tensor *tensor = &p->loop->tensors[index];

    p->buffers[index] = tile_buffer_of(p->bounds, &p->loop->nest, index);
    p->loop->info.cached_bytes += buffer->touched_bytes;
    tensor->at = plan_reserve(&p->loop->primitive.plan, buffer->bytes);
    for (int own = 0; own < bounds->rank; own++) {
        struct moving_axis axis = {own, over_nest(p, bounds->used[own]),
                                   buffer->strides[own] * dtype_bytes(bounds->dtype)};

        if (own == buffer->ring_axis)
            continue;
        if (interval_moves(&axis.interval))
            RVG_TRY(PUSH(p->arena, tensor->moving, axis));
        else
            tensor->at -= max_of(axis.interval.low, 0) * axis.size;
    }
    return RVG_OK;
}

/* Gives the argument the strides of its tile. */
static rvg_status plan_tile_arg(struct planner *p, int step, unsigned index, struct arg *arg)
{
    const struct body_step *given = &p->loop->body.steps[step];
    const struct link *link = &given->links[index];
    const struct tensor_bounds *tensor = &p->bounds->tensors[link->tensor];
    const struct tile_buffer *buffer = &p->buffers[link->tensor];
    struct tile_arg planned = {index, link->tensor};
    int64_t element = dtype_bytes(tensor->dtype);
    int ring = buffer->ring_axis;

    if (ring != NO_AXIS && buffer->extents[ring] < tensor->sizes[ring]) {
        int axis = leading_axis(tensor, &arg->memory, ring);
        struct dependence d = dependence_of(given->desc, index, axis);

        if (is_same_position(&d)) {
            planned.ring =
                buffer->extents[ring] * tensor->strides[ring] / arg->memory.strides[axis];
            planned.ring_bytes = buffer->extents[ring] * buffer->strides[ring] * element;
        } else {
            arg->ring = buffer->extents[ring];
        }
    }
    for (int own = 0; own < tensor->rank; own++)
        planned.offset +=
            tensor_position(tensor, link->offset, own) * buffer->strides[own] * element;
    for (int64_t *stride = arg->memory.strides; stride < arg->memory.strides + RVG_MAX_RANK;
         stride++) {
        int own = tensor_axis_of(tensor, *stride);

        *stride = *stride / tensor->strides[own] * buffer->strides[own];
    }
    if (arg->flags & ARG_WRITTEN)
        p->loop->steps[step].follows |= nest_axes_moving(p, tensor->used, tensor->rank);
    return PUSH(p->arena, p->loop->steps[step].tile_args, planned);
}

/* Whether all of each matrix of a product's weights is read by one row of tiles after another. */
static bool reuses_weights(const struct planner *p, int step)
{
    const struct primitive_desc *desc = p->loop->body.steps[step].desc;

    if (desc->kind != PRIMITIVE_MATMUL)
        return false;
    const struct arg *weights = &desc->args[MATMUL_WEIGHTS];
    int row = row_axis_of(&p->loop->nest), last = weights->memory.rank - 1;

    if (weights->flags & ARG_CONSTANT ||
        /* NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): a loop has at least one axis */
        !(p->loop->steps[step].follows >> (p->loop->nest.depth - 1)))
        return false;
    for (int axis = 0; axis < last; axis++)
        if (weights->memory.strides[axis] &&
            arg_interval(p->bounds, step, MATMUL_WEIGHTS, axis).steps[row])
            return false;
    return range_size(p->loop->steps[step].region.axes[last]) == weights->memory.dims[last];
}

/* A moving axis is left empty in `region`. */
static rvg_status plan_region(struct planner *p, int index)
{
    const struct memory_desc *result = primitive_destination(p->loop->body.steps[index].desc);
    struct loop_step *step = &p->loop->steps[index];

    for (int axis = 0; axis < result->rank; axis++) {
        struct moving_axis along = {axis, over_nest(p, p->bounds->regions[index][axis]),
                                    result->dims[axis]};

        if (interval_moves(&along.interval)) {
            RVG_TRY(PUSH(p->arena, step->moving, along));
        } else {
            step->region.axes[axis] = (struct range){max_of(along.interval.low, 0),
                                                     min_of(along.interval.high + 1, along.size)};
            if (range_size(step->region.axes[axis]) <= 0)
                return RVG_FAIL(RVG_UNSUPPORTED, "nothing of it is needed");
        }
    }
    step->follows = nest_axes_moving(p, p->bounds->regions[index], result->rank);
    step->is_open = memory_is_open(result);
    step->sliding_axis = sliding_axis(p->bounds, &p->loop->nest, index);
    step->keeps_overlap =
        step->sliding_axis != NO_AXIS && keeps_overlap(p->bounds, p->buffers, index);
    return RVG_OK;
}

static rvg_status check_primitive(const struct body_step *given, const struct primitive *primitive)
{
    if (!primitive->implementation->run_region)
        return RVG_FAIL(RVG_UNSUPPORTED, "it cannot compute a part of its result");
    for (int axis = 0; axis < primitive_destination(given->desc)->rank; axis++)
        if (region_alignment(&primitive->plan, axis) != given->alignment[axis])
            return RVG_FAIL(RVG_UNSUPPORTED, "its regions are aligned otherwise than was planned");
    return RVG_OK;
}

static rvg_status plan_step(struct planner *p, int index, const struct primitive_source *source)
{
    const struct body_step *given = &p->loop->body.steps[index];
    struct loop_step *step = &p->loop->steps[index];
    struct primitive *whole = &p->loop->primitive;
    struct primitive_desc *desc = memcpy(p->desc, given->desc, primitive_desc_bytes(given->desc));

    desc->attributes.in_loop = true;
    step->first_arg = index ? step[-1].first_arg + given[-1].desc->arg_count : 0;
    RVG_TRY(plan_region(p, index));
    if (reuses_weights(p, index))
        desc->args[MATMUL_WEIGHTS].flags |= ARG_REUSED;
    for (unsigned arg = 0; arg < desc->arg_count; arg++)
        if (is_tile_arg(&p->loop->body, index, arg))
            RVG_TRY(plan_tile_arg(p, index, arg, &desc->args[arg]));
        else
            whole->moved_bytes += memory_distinct_bytes(&desc->args[arg].memory);
    RVG_TRY(source->get(source->user, index, desc, &step->primitive));
    RVG_TRY(check_primitive(given, step->primitive));
    step->shared_at = plan_reserve(&whole->plan, (int64_t)step->primitive->plan.shared_bytes);
    whole->is_open |= step->primitive->is_open;
    whole->plan.flops += step->primitive->plan.flops;
    if (target_has_rvv(&step->primitive->plan.kernels.target))
        whole->plan.kernels.target = step->primitive->plan.kernels.target;
    whole->plan.kernels.uses_ime |= step->primitive->plan.kernels.uses_ime;
    return RVG_OK;
}

/* An item is one index along the row axis, of one tile along the others. */
static void plan_items(struct planner *p)
{
    struct loop *loop = p->loop;
    struct plan *plan = &loop->primitive.plan;
    int last = loop->nest.depth - 1;

    plan->items[0] = 1;
    for (int i = 0; i <= last; i++) {
        loop->axes[i] = p->bounds->space.axes[loop->nest.axes[i]];
        loop->tile[i] = loop->nest.tile[loop->nest.axes[i]];
        plan->items[0] *= divide_up(loop->axes[i].extent, i < last ? loop->tile[i] : 1);
    }
    if (loop->axes[last].extent % loop->tile[last] == 0 &&
        !primitive_destination(plan->desc)->open[loop->axes[last].result_axis])
        plan->grain[0] = loop->tile[last];
}

/* Callers see the digits of an axis as that one axis. */
static void describe_tile(const struct planner *p)
{
    const struct loop *loop = p->loop;
    const struct memory_desc *result = primitive_destination(loop->primitive.plan.desc);
    rvg_loop_info *info = &p->loop->info;
    uint32_t listed = 0;

    info->result = (rvg_tensor_desc){result->dtype, result->rank};
    memcpy(info->result.dims, memory_shape(result).dims, result->rank * sizeof *result->dims);
    info->tile = info->result;
    for (int i = 0; i < loop->nest.depth; i++) {
        const struct loop_axis *digit = &p->bounds->space.axes[loop->nest.axes[i]];
        int axis = digit->result_axis;

        if (loop->tile[i] * digit->unit < dim_bound(info->tile.dims[axis]))
            info->tile.dims[axis] = loop->tile[i] * digit->unit;
        if (!(listed >> axis & 1))
            info->axes[info->axis_count++] = axis;
        listed |= 1U << axis;
    }
}

static rvg_status copy_body(struct arena *arena, const struct loop_body *from, struct loop_body *to)
{
    *to = *from;
    RVG_TRY(
        ALLOCATED(to->steps = arena_copy(arena, from->steps, from->step_count, sizeof *to->steps)));
    for (struct body_step *step = to->steps; step < to->steps + to->step_count; step++) {
        RVG_TRY(ALLOCATED(step->links = arena_copy(arena, step->links, step->desc->arg_count,
                                                   sizeof *step->links)));
        RVG_TRY(ALLOCATED(step->desc =
                              arena_copy(arena, step->desc, primitive_desc_bytes(step->desc), 1)));
    }
    return RVG_OK;
}

OUT_OF_LINE static rvg_status plan_loop(struct planner *p, const struct primitive_source *source)
{
    const struct loop_body *body = p->bounds->body;
    struct loop *loop = p->loop;
    int64_t most_scratch = 0;

    loop->primitive.implementation = &loop_implementation;
    loop->primitive.plan.state = loop;
    RVG_TRY(copy_body(p->arena, body, &loop->body));
    loop->primitive.plan.desc = loop->body.steps[body->step_count - 1].desc;
    RVG_TRY(NEW(p->arena, loop->steps, body->step_count));
    RVG_TRY(NEW(p->arena, loop->tensors, body->tensor_count));
    plan_items(p);
    describe_tile(p);
    for (int tensor = 0; tensor < body->tensor_count; tensor++)
        if (!is_kept_whole(body, tensor))
            RVG_TRY(plan_tensor(p, tensor));
    for (int step = 0; step < body->step_count; step++) {
        RVG_TRY_AT(plan_step(p, step, source), "step %d of the loop", step);
        most_scratch =
            max_of(most_scratch, (int64_t)loop->steps[step].primitive->plan.thread_bytes);
    }
    loop->steps_scratch_at = plan_reserve(&loop->primitive.plan, most_scratch);
    return RVG_OK;
}

rvg_status loop_create(struct arena *arena, const struct loop_bounds *bounds,
                       const struct loop_nest *nest, const struct primitive_source *source,
                       struct loop **created)
{
    struct tile_buffer buffers[MAX_LOOP_TENSORS] = {0};
    struct primitive_desc desc;

    if (!writes_memory_once(bounds, nest))
        return RVG_FAIL(RVG_UNSUPPORTED, "its tiles do not write each element once");
    RVG_TRY(NEW(arena, *created, 1));
    (*created)->nest = *nest;
    return plan_loop(&(struct planner){arena, bounds, *created, buffers, &desc}, source);
}
