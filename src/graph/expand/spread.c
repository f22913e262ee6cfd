/* A transposed convolution, as one plain convolution for each phase: see images.h. */
#include "base/util.h"
#include "graph/expand/images.h"

struct spread {
    struct tensor *image, *filters, *bias;
    int64_t groups;
};

/* The bias of each of the phase's channels. */
static struct tensor *bias_of(struct expansion *e, const struct spread *spread,
                              const struct phase *phase)
{
    int64_t outputs = spread->bias->desc.dims[0], channels = phase->shape.dims[1];
    rvg_tensor_desc shape = {.rank = 3, .dims = {spread->groups, 1, outputs / spread->groups}};

    if (channels == outputs)
        return spread->bias;
    struct tensor *bias = term_reshape(e, spread->bias, &shape);

    shape.dims[1] = channels / outputs;
    return term_reshape(e, term_broadcast(e, bias, &shape),
                        &(rvg_tensor_desc){.rank = 1, .dims = {channels}});
}

static struct tensor *unreached(struct expansion *e, const struct spread *spread,
                                const struct phase *phase)
{
    const rvg_tensor_desc *shape = &phase->shape;
    rvg_tensor_desc along = {shape->dtype, shape->rank - 1, {shape->dims[1], 1, 1, 1}};
    struct tensor *fill =
        spread->bias ? term_reshape(e, bias_of(e, spread, phase), &along) : term_number(e, 0);

    return term_broadcast(e, term_cast(e, fill, shape->dtype), shape);
}

/* Views and reshapes of constants are computed when compiling, which padding would not be. */
static struct tensor *twice_over(struct expansion *e, struct tensor *x, int axis)
{
    x = term_part_axis(e, x, axis, 1);
    rvg_tensor_desc shape = x->desc;

    shape.dims[axis] = 2;
    return term_join_axes(e, term_broadcast(e, x, &shape), axis);
}

/* Leaves a phase's taps on one axis of the filters. Those of merged phases become more filters:
 * they are a few columns of the axis cut into periods. */
static struct tensor *taps_of(struct expansion *e, struct tensor *filters, int64_t groups, int axis,
                              const struct phase_axis *phase)
{
    struct stretch taps = phase->taps;
    int64_t period = taps.count > 1 ? -taps.step : phase->merged;
    int64_t least = taps.first - (taps.count - 1) * period, span = taps.count * period;

    if (phase->merged == 1)
        return term_slice(e, filters, axis, taps);
    if (span > filters->desc.dims[axis])
        filters = twice_over(e, filters, axis);
    int64_t start = min_of(least, filters->desc.dims[axis] - span);

    filters = term_slice(e, filters, axis, (struct stretch){start, span, 1});
    filters = term_part_axis(e, filters, axis, taps.count);
    filters = term_slice(e, filters, axis, (struct stretch){taps.count - 1, taps.count, -1});
    filters = term_slice(e, filters, axis + 1, (struct stretch){least - start, phase->merged, 1});
    filters = term_move_axis(e, term_part_axis(e, filters, 0, groups), axis + 2, 1);
    return term_join_axes(e, term_join_axes(e, filters, 0), 0);
}

/* The convolution reads the whole image, whose sizes may be open. In the rare case that the op's
 * pads hide whole windows, its result is cut. */
static struct tensor *convolve_phase(struct expansion *e, const void *context,
                                     const struct phase *phase)
{
    const struct spread *spread = context;
    struct tensor *filters = spread->filters;
    int64_t before[MAX_WINDOW_RANK], after[MAX_WINDOW_RANK], dilations[MAX_WINDOW_RANK];
    int rank = phase->shape.rank - FIRST_SPATIAL;

    for (int i = 0; i < rank; i++) {
        struct phase_axis most = phase->axes[i];
        int64_t inputs = dim_bound(spread->image->desc.dims[FIRST_SPATIAL + i]);

        most.count = dim_bound(most.count);
        struct stretch read = phase_inputs(&most);

        if (!phase->has_taps || read.first >= inputs || read.first + read.count <= 0)
            return unreached(e, spread, phase);
        before[i] = max_of(-read.first, 0);
        after[i] = max_of(read.first + read.count - inputs, 0);
        dilations[i] = most.dilation;
        filters = taps_of(e, filters, spread->groups, FIRST_SPATIAL + i, &most);
    }
    rvg_id bias = spread->bias ? bias_of(e, spread, phase)->id : 0;
    struct tensor *result = term_of(
        e,
        (rvg_op_desc){"Convolution", .inputs = (rvg_id[]){spread->image->id, filters->id, bias},
                      spread->bias ? 3 : 2,
                      RVG_ATTRS(RVG_INT_ARRAY("pads_begin", before, rank),
                                RVG_INT_ARRAY("pads_end", after, rank),
                                RVG_INT_ARRAY("dilations", dilations, rank),
                                RVG_INT("groups", spread->groups), RVG_STRING("data_format", "NCX"),
                                RVG_STRING("weights_format", "OIX")),
                      .output_descs = &(rvg_tensor_desc){phase->shape.dtype, RVG_UNKNOWN}});

    for (int i = 0; i < rank; i++)
        result = term_slice(
            e, result, FIRST_SPATIAL + i,
            (struct stretch){max_of(phase->axes[i].first_input, 0), phase->axes[i].count, 1});
    return result;
}

struct tensor *term_spread(struct expansion *e, struct tensor *image, struct tensor *weights,
                           struct tensor *bias, int64_t groups)
{
    /* Within each group, inputs and outputs trade places. */
    struct tensor *filters = term_move_axis(e, term_part_axis(e, weights, 0, groups), 2, 1);

    return term_phases(e, image, groups, convolve_phase,
                       &(struct spread){image, term_join_axes(e, filters, 0), bias, groups});
}
