#include "backend_dnnl/runtime/loop/tiles.h"

#include <stdlib.h>

#include "base/dtype.h"
#include "base/runtime_size.h"
#include "base/util.h"
#include "primitives/gemm/product.h"

bool moves_with(const struct interval *intervals, int count, int axis)
{
    for (int i = 0; i < count; i++)
        if (intervals[i].steps[axis])
            return true;
    return false;
}

/* Writing once */

/* Whether the tiles cut an axis into pieces that neither overlap nor leave a gap. The axes of the
 * space that move it must be its digits, and those above a cut one must take a step at a time. */
static bool partitions(const struct loop_space *space, const struct loop_nest *nest,
                       struct interval region, int64_t size, uint32_t *tiled)
{
    int64_t covered = region.high - region.low + 1;
    bool is_cut = false;

    for (int j = 0; j < space->count; j++) {
        if (region.steps[j] != covered)
            continue;
        if (is_cut && nest->tile[j] > 1)
            return false;
        is_cut |= nest->tile[j] < space->axes[j].extent || j == row_axis_of(nest);
        covered *= space->axes[j].extent;
        region.steps[j] = 0;
        if (*tiled >> j & 1)
            *tiled &= ~(1U << j);
        else if (is_cut)
            return false; /* it also moves another axis */
        j = -1;
    }
    return !interval_moves(&region) && region.low <= 0 && region.low + covered >= size;
}

/* The loop ends with its last result's extents, so another result must end there too. */
static bool ends_with_loop(const struct loop_bounds *bounds, int step, int axis)
{
    const struct loop_body *body = bounds->body;
    const struct memory_desc *last = primitive_destination(body->steps[body->step_count - 1].desc);
    const struct interval *region = &bounds->regions[step][axis];

    for (int j = 0; j < bounds->space.count; j++) {
        const struct loop_axis *digit = &bounds->space.axes[j];

        if (region->steps[j] && last->open[digit->result_axis] &&
            (region->steps[j] != digit->unit || region->low != 0 ||
             memory_dim(primitive_destination(body->steps[step].desc), axis) !=
                 memory_dim(last, digit->result_axis)))
            return false;
    }
    return true;
}

static bool writes_once(const struct loop_bounds *bounds, const struct loop_nest *nest, int step)
{
    const struct memory_desc *result = primitive_destination(bounds->body->steps[step].desc);
    uint32_t unused = (1U << bounds->space.count) - 1;

    for (int axis = 0; axis < result->rank; axis++)
        if (!partitions(&bounds->space, nest, bounds->regions[step][axis], result->dims[axis],
                        &unused) ||
            !ends_with_loop(bounds, step, axis))
            return false;
    for (int i = 0; i < nest->depth; i++)
        if (unused >> nest->axes[i] & 1)
            return false;
    return true;
}

static bool writes_memory(const struct loop_body *body, int step)
{
    const struct primitive_desc *desc = body->steps[step].desc;

    for (unsigned arg = 0; arg < desc->arg_count; arg++)
        if (desc->args[arg].flags & ARG_WRITTEN && !is_tile_arg(body, step, arg))
            return true;
    return false;
}

OUT_OF_LINE bool writes_memory_once(const struct loop_bounds *bounds, const struct loop_nest *nest)
{
    for (int step = 0; step < bounds->body->step_count; step++)
        if (writes_memory(bounds->body, step) && !writes_once(bounds, nest, step))
            return false;
    return true;
}

/* Rings */

static int only_moving(const struct interval *intervals, int count, int axis)
{
    int found = NO_AXIS;

    for (int i = 0; i < count; i++) {
        if (intervals[i].steps[axis] < 0 || (intervals[i].steps[axis] && found != NO_AXIS))
            return NO_AXIS;
        if (intervals[i].steps[axis])
            found = i;
    }
    return found;
}

int sliding_axis(const struct loop_bounds *bounds, const struct loop_nest *nest, int step)
{
    return only_moving(bounds->regions[step],
                       primitive_destination(bounds->body->steps[step].desc)->rank,
                       row_axis_of(nest));
}

int leading_axis(const struct tensor_bounds *tensor, const struct memory_desc *view, int own)
{
    int leading = NO_AXIS;

    for (int axis = 0; axis < view->rank; axis++)
        if (view->strides[axis] && tensor_axis_of(tensor, view->strides[axis]) == own &&
            (leading == NO_AXIS || llabs(view->strides[axis]) > llabs(view->strides[leading])))
            leading = axis;
    return leading;
}

/* The length of a ring along `own` must be a multiple of this for a use; 0 if it cannot have one. A
 * window wraps around by itself. Any other step is called once for each side of the ring's end. */
static int64_t ring_period(const struct loop_bounds *bounds, const struct loop_nest *nest,
                           const struct tensor_bounds *tensor, const struct tensor_use *use,
                           int own)
{
    int axis = leading_axis(tensor, use->memory, own);

    if (axis == NO_AXIS || use->offset >= use->memory->strides[axis] ||
        tensor_position(tensor, use->offset, own))
        return 0;
    int64_t rows = use->memory->strides[axis] / tensor->strides[own];
    struct dependence d = dependence_of(use->desc, use->arg, axis);
    struct memory_desc others = *use->memory;

    for (int other = 0; other < others.rank; other++)
        if (other == axis || tensor_axis_of(tensor, others.strides[other]) != own)
            others.strides[other] = 0;
    struct memory_span span = memory_span(&others);

    if (span.first < 0 || span.last >= use->memory->strides[axis])
        return 0;
    if (!is_same_position(&d))
        return rows == 1 && can_read_ring(use->desc, use->arg, axis);
    return d.axis == sliding_axis(bounds, nest, use->step)
               ? rows * bounds->body->steps[use->step].alignment[d.axis]
               : 0;
}

static void make_ring(const struct loop_bounds *bounds, const struct loop_nest *nest, int index,
                      struct tile_buffer *buffer)
{
    const struct tensor_bounds *tensor = &bounds->tensors[index];
    int row = row_axis_of(nest), own = only_moving(tensor->used, tensor->rank, row);
    int64_t period = 1;

    if (own == NO_AXIS || interval_length(&tensor->used[own], nest->tile) <=
                              tensor->used[own].steps[row] * nest->tile[row])
        return;
    FOR_EACH_USE (use, bounds->body, index) {
        int64_t needed = ring_period(bounds, nest, tensor, &use, own);

        if (!needed ||
            __builtin_mul_overflow(period / greatest_common_divisor(period, needed), needed,
                                   &period) ||
            period > INT32_MAX)
            return;
    }
    if (buffer->extents[own] > INT32_MAX)
        return;
    buffer->ring_axis = own;
    buffer->extents[own] = min_of(round_up(buffer->extents[own], period), tensor->sizes[own]);
}

bool keeps_overlap(const struct loop_bounds *bounds, const struct tile_buffer *buffers, int step)
{
    const struct body_step *s = &bounds->body->steps[step];

    for (unsigned arg = 0; arg < s->desc->arg_count; arg++)
        if (s->desc->args[arg].flags & ARG_WRITTEN &&
            (!is_tile_arg(bounds->body, step, arg) ||
             buffers[s->links[arg].tensor].ring_axis == NO_AXIS))
            return false;
    return true;
}

/* Strides */

/* The order in which a fold adds follows the strides of its source. It stays as it is only if the
 * fold runs along the innermost axis alone. */
static bool may_change_pitch(const struct loop_body *body, int tensor)
{
    FOR_EACH_USE (use, body, tensor)
        for (int axis = 0; axis < use.memory->rank; axis++)
            if (folded_axes(use.desc) >> axis & 1 && use.memory->strides[axis] != 1)
                return false;
    return true;
}

/* In elements, from one row of the innermost axis to the next. Rows that are a whole number of
 * pages apart would evict one another from L1. */
static int64_t pitch_for(const struct tensor_bounds *tensor, int64_t extent)
{
    enum { PAGE_BYTES = 4096 };
    int64_t element = dtype_bytes(tensor->dtype);
    int64_t pitch = min_of(round_up(extent, RVG_ALIGNMENT / element), tensor->sizes[0]);

    return pitch + (pitch * element % PAGE_BYTES ? 0 : STAGGER_BYTES / element);
}

/* Only the innermost axis changes its length. The others keep their lengths as far as strides go,
 * so that a driver can merge the same axes as in the whole tensor. */
struct tile_buffer tile_buffer_of(const struct loop_bounds *bounds, const struct loop_nest *nest,
                                  int index)
{
    const struct tensor_bounds *tensor = &bounds->tensors[index];
    int64_t element = dtype_bytes(tensor->dtype), pitch = tensor->sizes[0];
    struct tile_buffer buffer = {.bytes = element, .touched_bytes = element, .ring_axis = NO_AXIS};

    for (int own = 0; own < tensor->rank; own++)
        buffer.extents[own] =
            min_of(interval_length(&tensor->used[own], nest->tile), tensor->sizes[own]);
    make_ring(bounds, nest, index, &buffer);
    if (may_change_pitch(bounds->body, index))
        pitch = pitch_for(tensor, buffer.extents[0]);
    for (int own = 0; own < tensor->rank; own++) {
        buffer.strides[own] = own ? tensor->strides[own] / tensor->sizes[0] * pitch : 1;
        buffer.bytes += (buffer.extents[own] - 1) * buffer.strides[own] * element;
        buffer.touched_bytes *= buffer.extents[own];
    }
    return buffer;
}
