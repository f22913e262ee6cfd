#include "primitives/convolution/convolution.h"

#include "base/dtype.h"
#include "primitives/gemm/operands.h"
#include "primitives/validate.h"
#include "primitives/window/depthwise.h"

struct convolution convolution_of(const struct primitive_desc *desc)
{
    const struct convolution_params *params = &desc->params.convolution;
    const struct memory_desc *source = &desc->args[CONV_SOURCE].memory;
    struct convolution c = {.result = *primitive_destination(desc),
                            .source = image_of_arg(&desc->args[CONV_SOURCE]),
                            .source_bytes = dtype_bytes(source->dtype),
                            .groups = params->groups,
                            .pixels = 1};

    c.window = window_geometry(&params->window, source, &c.result);
    c.has_open_window = is_open_image(source) || is_open_image(&c.result);
    c.inputs = source->dims[1] / c.groups;
    c.outputs = c.result.dims[1] / c.groups;
    for (int axis = 0; axis < MAX_SPATIAL; axis++)
        c.pixels *= c.window.axes[axis].output;
    return c;
}

double convolution_flops(const struct convolution *convolution)
{
    return 2 * (double)memory_elements(&convolution->result) * (double)convolution->inputs *
           (double)convolution->window.taps;
}

bool merged_stride(const struct memory_desc *memory, int first, int end, int64_t *stride)
{
    int64_t walked = 1;

    *stride = 0;
    for (int axis = end - 1; axis >= first; walked *= memory->dims[axis--]) {
        if (walked == 1)
            *stride = memory->strides[axis];
        else if (memory->dims[axis] > 1 && memory->strides[axis] != *stride * walked)
            return false;
    }
    return true;
}

static bool has_even_pixels(const struct convolution *c, int64_t *pixel_stride)
{
    struct memory_desc pixels = {.dims = {c->source.batch}, .strides = {c->source.batch_stride}};

    for (int i = 0; i < MAX_SPATIAL; i++) {
        const struct window_axis *axis = &c->window.axes[i];
        struct range interior = window_interior(axis);

        if (axis->size > 1 || interior.end - interior.first < axis->output)
            return false;
        pixels.dims[1 + i] = axis->output;
        pixels.strides[1 + i] = axis->output > 1 ? axis->stride * c->source.stride[i] : 0;
    }
    return c->source.ring >= c->source.size[AXIS_HEIGHT] &&
           merged_stride(&pixels, 0, 1 + MAX_SPATIAL, pixel_stride);
}

/* Whether each open axis is the same in the source and in the result. */
static bool ends_with_source(const struct primitive_desc *desc)
{
    const struct memory_desc *source = &desc->args[CONV_SOURCE].memory,
                             *result = primitive_destination(desc);

    for (int axis = FIRST_SPATIAL; axis < source->rank; axis++)
        if ((source->open[axis] || result->open[axis]) &&
            (memory_dim(source, axis) != memory_dim(result, axis) ||
             desc->params.convolution.window.stride[axis - FIRST_SPATIAL] > 1))
            return false;
    return true;
}

bool convolution_is_matrix(const struct primitive_desc *desc, const struct convolution *c,
                           int64_t *pixel_stride)
{
    return has_even_pixels(c, pixel_stride) && ends_with_source(desc);
}

void convolution_align(struct plan *plan, int64_t panel, int64_t rows, int64_t columns)
{
    const struct memory_desc *result = primitive_destination(plan->desc);
    int64_t groups = plan->desc->params.convolution.groups;

    plan->alignment[1] = groups > 1 ? result->dims[1] / groups : panel;
    if (result->rank > FIRST_SPATIAL + 1)
        plan->alignment[result->rank - 2] = rows;
    plan->alignment[result->rank - 1] = columns;
}

rvg_status validate_weights(const struct convolution_params *params,
                            const struct memory_desc *source, const struct memory_desc *weights,
                            const struct memory_desc *result)
{
    int64_t outputs = result->dims[1];

    RVG_TRY(window_validate(&params->window, source, result));
    REQUIRE(!source->open[1] && !result->open[1], "the channels are open");
    REQUIRE(params->groups > 0 && source->dims[1] % params->groups == 0 &&
                outputs % params->groups == 0,
            "the groups do not divide the channels");
    REQUIRE(memory_is_present(weights) && weights->rank == source->rank &&
                weights->dims[0] == outputs && weights->dims[1] == source->dims[1] / params->groups,
            "the weights do not have the channels of the result and of one group");
    for (int i = 0; i < source->rank - 2; i++)
        REQUIRE(weights->dims[2 + i] == params->window.size[i],
                "on spatial axis %d, the weights do not have the window's size", i);
    return RVG_OK;
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *source = &desc->args[CONV_SOURCE].memory,
                             *bias = &desc->args[CONV_BIAS].memory,
                             *result = primitive_destination(desc);

    (void)inner_dims;
    REQUIRE(memory_is_present(source), "the source is missing");
    REQUIRE(!memory_is_open(&desc->args[CONV_WEIGHTS].memory) && !memory_is_open(bias),
            "the weights or the bias are open");
    RVG_TRY(validate_weights(&desc->params.convolution, source, &desc->args[CONV_WEIGHTS].memory,
                             result));
    REQUIRE(!memory_is_present(bias) || (bias->rank == 1 && bias->dims[0] == result->dims[1]),
            "the bias does not have one element for each channel");
    return validate_operand_types(desc, CONV_SOURCE_ZERO, result->dims[1]);
}

static const struct implementation *const implementations[] = {
    &depthwise_convolution, &ime_convolution,    &winograd_convolution,
    &planar_convolution,    &direct_convolution, NULL};

const struct primitive_class convolution_class = {CONV_SLOTS, validate, implementations};
