#include "primitives/dependence.h"

#include "base/util.h"
#include "primitives/primitive.h"

/* How an argument's axes follow the result's. */
enum access {
    ELEMENTWISE, /* the same position, but all of an axis that has another length */
    WHOLE,
    LEFT_MATRIX,  /* the batch and the rows are the same, and the depth is whole */
    RIGHT_MATRIX, /* the batch and the columns are the same, and the depth is whole */
    BY_CHANNEL,   /* its first axis follows the result's channels */
    BY_ENTRY,     /* its first axis follows the result's first */
    WINDOWED,     /* an image under a window, whose channels come in groups */
    GATHERED,     /* all of the gathered axis, and the same position along the others */
    INDICES,      /* but for the taps, its axes are the result's, from the gathered one on */
};

#define PRODUCT                            \
    {[MATMUL_SOURCE] = LEFT_MATRIX,        \
     [MATMUL_WEIGHTS] = RIGHT_MATRIX,      \
     [MATMUL_SOURCE_ZERO] = WHOLE,         \
     [MATMUL_WEIGHTS_ZERO] = RIGHT_MATRIX, \
     [MATMUL_WEIGHTS_SCALE] = RIGHT_MATRIX}

/* By kind and slot. The slots that are not listed, and all of a chain's arguments, are elementwise.
 */
static const uint8_t accesses[PRIMITIVE_KIND_COUNT][GATHER_SLOTS] = {
    [PRIMITIVE_CONVOLUTION] = {[CONV_SOURCE] = WINDOWED,
                               [CONV_WEIGHTS] = BY_CHANNEL,
                               [CONV_BIAS] = BY_CHANNEL,
                               [CONV_SOURCE_ZERO] = WHOLE,
                               [CONV_WEIGHTS_ZERO] = BY_CHANNEL},
    [PRIMITIVE_POOLING] = {[SOURCE] = WINDOWED},
    [PRIMITIVE_ROI_ALIGN] = {[ROI_SOURCE] = WHOLE, [ROI_BOXES] = BY_ENTRY},
    [PRIMITIVE_GATHER] = {[GATHER_DATA] = GATHERED,
                          [GATHER_INDICES] = INDICES,
                          [GATHER_ZERO] = WHOLE,
                          [GATHER_SCALE] = WHOLE,
                          [GATHER_WEIGHTS] = INDICES,
                          [GATHER_SECOND_INDICES] = INDICES,
                          [GATHER_SECOND_WEIGHTS] = INDICES},
    [PRIMITIVE_MATMUL] = PRODUCT,
    [PRIMITIVE_INNER_PRODUCT] = PRODUCT,
    [PRIMITIVE_SPARSE_MATMUL] = {[MATMUL_SOURCE] = LEFT_MATRIX, [MATMUL_WEIGHTS] = WHOLE},
};

static enum access access_of(const struct primitive_desc *desc, unsigned arg)
{
    return arg < COUNT_OF(*accesses) ? accesses[desc->kind][arg] : ELEMENTWISE;
}

static struct dependence same_as(int axis)
{
    return (struct dependence){axis, 1, 1};
}

static struct dependence under_window(const struct primitive_desc *desc, int axis)
{
    bool pools = desc->kind == PRIMITIVE_POOLING;
    const struct window *window =
        pools ? &desc->params.pooling.window : &desc->params.convolution.window;

    if (axis == 0 || (axis == 1 && pools))
        return same_as(axis);
    if (axis == 1) {
        int64_t groups = desc->params.convolution.groups;
        int64_t inputs = desc->args[CONV_SOURCE].memory.dims[1] / groups;

        return (struct dependence){groups > 1 ? axis : WHOLE_AXIS,
                                   primitive_destination(desc)->dims[1] / groups, inputs, 0,
                                   inputs - 1};
    }
    const struct memory_desc *source = &desc->args[SOURCE].memory;
    int64_t stride = window->stride[axis - 2], low = -window->pad_begin[axis - 2];
    int64_t high = low + (window->size[axis - 2] - 1) * window->dilation[axis - 2];
    int64_t last_window = (primitive_destination(desc)->dims[axis] - 1) * stride;

    if (axis == source->rank - 1) /* a driver may copy whole rows, with what no window reaches */
        high = max_of(high, source->dims[axis] - 1 - last_window);
    return (struct dependence){axis, 1, stride, low, high};
}

static struct dependence beside_gathered_axis(const struct primitive_desc *desc, int axis)
{
    int64_t gathered = desc->params.gather.axis;

    if (axis == gathered || (axis == desc->params.gather.second_axis &&
                             memory_is_present(&desc->args[GATHER_SECOND_INDICES].memory)))
        return same_as(WHOLE_AXIS);
    return same_as(axis < gathered
                       ? axis
                       : axis - 1 + desc->args[GATHER_INDICES].memory.rank - gather_tap_axes(desc));
}

uint32_t folded_axes(const struct primitive_desc *desc)
{
    uint32_t axes = 0;

    if (desc->kind == PRIMITIVE_SOFTMAX)
        return desc->params.softmax.axes;
    if (desc->kind == PRIMITIVE_NORMALIZATION)
        return desc->params.normalization.axes;
    for (int axis = 0; desc->kind == PRIMITIVE_REDUCTION && axis < RVG_MAX_RANK; axis++)
        axes |= (uint32_t)(memory_dim(primitive_destination(desc), axis) !=
                           memory_dim(&desc->args[SOURCE].memory, axis))
                << axis;
    return axes;
}

struct dependence dependence_of(const struct primitive_desc *desc, unsigned arg, int axis)
{
    const struct memory_desc *memory = &desc->args[arg].memory,
                             *result = primitive_destination(desc);
    int from_end = memory->rank - axis;

    switch (access_of(desc, arg)) {
    case WINDOWED: return under_window(desc, axis);
    case LEFT_MATRIX: return same_as(from_end == 1 ? WHOLE_AXIS : axis);
    case RIGHT_MATRIX: return same_as(from_end == 2 ? WHOLE_AXIS : result->rank - from_end);
    case BY_CHANNEL: return same_as(axis == 0 ? 1 : WHOLE_AXIS);
    case BY_ENTRY: return same_as(axis == 0 ? 0 : WHOLE_AXIS);
    case WHOLE: return same_as(WHOLE_AXIS);
    case GATHERED: return beside_gathered_axis(desc, axis);
    case INDICES:
        axis -= gather_tap_axes(desc);
        return same_as(axis < 0 ? WHOLE_AXIS
                                : axis + (arg < GATHER_SECOND_INDICES
                                              ? desc->params.gather.axis
                                              : desc->params.gather.second_axis));
    default:
        return same_as(memory_dim(memory, axis) == memory_dim(result, axis) ? axis : WHOLE_AXIS);
    }
}

bool can_read_ring(const struct primitive_desc *desc, unsigned arg, int axis)
{
    return access_of(desc, arg) == WINDOWED && axis >= 2 && axis == desc->args[arg].memory.rank - 2;
}

/* An image is cut between its rows, which are the long contiguous runs. */
int64_t region_alignment(const struct plan *plan, int axis)
{
    const struct memory_desc *result = primitive_destination(plan->desc);
    bool is_image_row = can_read_ring(plan->desc, SOURCE, axis - 1);

    if (is_image_row || folded_axes(plan->desc) >> axis & 1)
        return result->dims[axis];
    return min_of(max_of(plan->alignment[axis], 1), result->dims[axis]);
}

bool is_same_position(const struct dependence *d)
{
    return d->axis != WHOLE_AXIS && d->divisor == 1 && d->stride == 1 && !d->low && !d->high;
}
