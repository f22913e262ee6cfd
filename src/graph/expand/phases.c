/* Spread windows, phase by phase: see images.h. */
#include "base/tensor_desc.h"
#include "base/util.h"
#include "graph/expand/images.h"

struct weave {
    phase_function *compute;
    const void *context;
    struct op_window window;
    rvg_tensor_desc result;
    struct phase phase;
    int axis; /* the spatial axis whose phases are being made */
};

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

/* Tap k takes input i to result i * stride + k * dilation - pad_begin. Later taps read earlier
 * inputs, so the taps are listed backwards. */
static struct phase_axis phase_along(const struct op_window *window, int axis, int64_t results,
                                     int64_t remainder)
{
    int64_t stride = window->stride[axis], dilation = window->dilation[axis];
    int64_t period = stride / common_divisor(stride, dilation),
            position = remainder + window->pad_begin[axis];
    struct phase_axis phase = {divide_up(results, stride), .dilation = period * dilation / stride};

    for (int64_t tap = window->size[axis] - 1; tap >= max_of(window->size[axis] - period, 0); tap--)
        if ((position - tap * dilation) % stride == 0) {
            phase.taps = (struct stretch){tap, tap / period + 1, -period};
            phase.first_input = (position - tap * dilation) / stride;
        }
    return phase;
}

static struct tensor *weave_from(struct expansion *e, struct weave weave);

/* With an axis of size 1 after the phase's own, along which its neighbours join it. */
static struct tensor *phase_part(struct expansion *e, void *context, int64_t remainder)
{
    struct weave weave = *(struct weave *)context;
    int axis = FIRST_SPATIAL + weave.axis;
    struct phase_axis *along = &weave.phase.axes[weave.axis];

    *along = phase_along(&weave.window, weave.axis++, weave.result.dims[axis], remainder);
    weave.phase.shape.dims[axis] = along->count;
    weave.phase.has_taps &= along->taps.count > 0;
    struct tensor *part = weave_from(e, weave);
    rvg_tensor_desc shape = {part->desc.dtype, weave.result.rank + 1};

    if (weave.window.stride[weave.axis - 1] == 1)
        return part;
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i == axis + 1 ? 1 : part->desc.dims[i - (i > axis)];
    return term_reshape(e, part, &shape);
}

static struct tensor *weave_from(struct expansion *e, struct weave weave)
{
    if (weave.axis == weave.window.rank)
        return weave.compute(e, weave.context, &weave.phase);
    int axis = FIRST_SPATIAL + weave.axis;
    int64_t size = weave.result.dims[axis], stride = weave.window.stride[weave.axis];
    struct tensor *woven = term_concat(e, axis + 1, min_of(stride, size), phase_part, &weave);
    rvg_tensor_desc shape = weave.phase.shape;

    shape.dims[axis] = size > stride ? round_up(size, stride) : size;
    return term_slice(e, term_reshape(e, woven, &shape), axis, (struct stretch){0, size, 1});
}

struct tensor *term_phases(struct expansion *e, const struct tensor *input, phase_function *compute,
                           const void *context)
{
    rvg_tensor_desc result = image_result(e->op);
    struct weave weave = {compute, context, e->op->facts.window, result, {.shape = result}};
    int64_t phases = 1;

    weave.phase.has_taps = desc_most_elements(&input->desc) > 0 && desc_most_elements(&result) > 0;
    if (!weave.phase.has_taps)
        return compute(e, context, &weave.phase);
    for (int axis = 0; axis < weave.window.rank; axis++) {
        if (input->desc.dims[FIRST_SPATIAL + axis] == 1)
            weave.window.stride[axis] = 1;
        phases *= min_of(weave.window.stride[axis], result.dims[FIRST_SPATIAL + axis]);
    }
    return expansion_allows(e, phases, "phases") ? weave_from(e, weave) : e->op->inputs[0];
}

struct spread {
    struct tensor *image, *filters, *bias;
    int64_t groups;
};

static struct tensor *unreached(struct expansion *e, const struct spread *spread,
                                const rvg_tensor_desc *shape)
{
    rvg_tensor_desc along = {shape->dtype, shape->rank - 1, {shape->dims[1], 1, 1, 1}};
    struct tensor *fill = spread->bias ? term_reshape(e, spread->bias, &along) : term_number(e, 0);

    return term_broadcast(e, term_cast(e, fill, shape->dtype), shape);
}

static struct tensor *convolve_phase(struct expansion *e, const void *context,
                                     const struct phase *phase)
{
    const struct spread *spread = context;
    struct tensor *image = spread->image, *filters = spread->filters;
    int64_t before[MAX_WINDOW_RANK], after[MAX_WINDOW_RANK], dilations[MAX_WINDOW_RANK];
    int rank = phase->shape.rank - FIRST_SPATIAL;

    for (int i = 0; i < rank; i++) {
        struct stretch read = phase_inputs(&phase->axes[i]);
        int64_t first = max_of(read.first, 0);
        int64_t end = min_of(read.first + read.count, spread->image->desc.dims[FIRST_SPATIAL + i]);

        if (!phase->has_taps || first >= end)
            return unreached(e, spread, &phase->shape);
        before[i] = first - read.first;
        after[i] = read.first + read.count - end;
        dilations[i] = phase->axes[i].dilation;
        image = term_slice(e, image, FIRST_SPATIAL + i, (struct stretch){first, end - first, 1});
        filters = term_slice(e, filters, FIRST_SPATIAL + i, phase->axes[i].taps);
    }
    return term_of(
        e, (rvg_op_desc){
               "Convolution",
               .inputs = (rvg_id[]){image->id, filters->id, spread->bias ? spread->bias->id : 0},
               spread->bias ? 3 : 2,
               RVG_ATTRS(RVG_INT_ARRAY("pads_begin", before, rank),
                         RVG_INT_ARRAY("pads_end", after, rank),
                         RVG_INT_ARRAY("dilations", dilations, rank),
                         RVG_INT("groups", spread->groups), RVG_STRING("data_format", "NCX"),
                         RVG_STRING("weights_format", "OIX")),
               .output_descs = &phase->shape});
}

/* Within each group, inputs and outputs trade places. */
static struct tensor *as_filters(struct expansion *e, struct tensor *weights, int64_t groups)
{
    rvg_tensor_desc filters = weights->desc, grouped = {filters.dtype, filters.rank + 1, {groups}};

    for (int axis = 0; axis < filters.rank; axis++)
        grouped.dims[axis + 1] = filters.dims[axis] / (axis ? 1 : groups);
    filters.dims[0] = groups * grouped.dims[2];
    filters.dims[1] = grouped.dims[1];
    weights = term_permute(e, term_reshape(e, weights, &grouped), (int8_t[]){0, 2, 1, 3, 4, 5});
    return term_reshape(e, weights, &filters);
}

struct tensor *term_spread(struct expansion *e, struct tensor *image, struct tensor *weights,
                           struct tensor *bias, int64_t groups)
{
    return term_phases(e, image, convolve_phase,
                       &(struct spread){image, as_filters(e, weights, groups), bias, groups});
}
