#include "primitives/convolution/convolution.h"

#include "base/dtype.h"
#include "primitives/gemm/operands.h"
#include "primitives/validate.h"
#include "primitives/window/sliding.h"

static rvg_status result_of(const struct primitive_desc *desc, struct memory_desc *result)
{
    *result = *primitive_destination(desc);
    if (desc->attributes.stage.kind == STAGE_NONE)
        return RVG_OK;
    return window_result(&desc->params.convolution.window, &desc->args[CONV_SOURCE].memory,
                         result->dims[1], result);
}

struct convolution convolution_of(const struct primitive_desc *desc)
{
    const struct convolution_params *params = &desc->params.convolution;
    const struct memory_desc *source = &desc->args[CONV_SOURCE].memory;
    struct convolution c = {.source = image_of(source),
                            .source_bytes = dtype_bytes(source->dtype),
                            .groups = params->groups,
                            .pixels = 1};

    result_of(desc, &c.result);
    c.window = window_geometry(&params->window, source, &c.result);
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

rvg_status validate_weights(const struct convolution_params *params,
                            const struct memory_desc *source, const struct memory_desc *weights,
                            const struct memory_desc *result)
{
    int64_t outputs = result->dims[1];

    RVG_TRY(window_validate(&params->window, source, result));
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

/* The bias follows the weights' slot. */
static rvg_status validate_filter(const struct primitive_desc *desc, int slot,
                                  const struct convolution_params *params,
                                  const struct memory_desc *source,
                                  const struct memory_desc *result)
{
    const struct memory_desc *bias = &desc->args[slot + 1].memory;
    int64_t outputs = result->dims[1];

    RVG_TRY(validate_weights(params, source, &desc->args[slot].memory, result));
    REQUIRE(!memory_is_present(bias) || (bias->rank == 1 && bias->dims[0] == outputs),
            "the bias does not have one element for each channel");
    return RVG_OK;
}

static rvg_status validate_stage(const struct primitive_desc *desc, const struct memory_desc *inner)
{
    const struct stage *stage = &desc->attributes.stage;

    if (stage->kind == STAGE_DEPTHWISE)
        return validate_filter(desc, CONV_STAGE_WEIGHTS,
                               &(struct convolution_params){stage->window, inner->dims[1]}, inner,
                               primitive_destination(desc));
    REQUIRE(stage->kind == STAGE_POOLING &&
                stage->pooling_algorithm <= POOL_AVERAGE_WITHOUT_PADDING,
            "the second stage is of no known kind");
    return window_validate(&stage->window, inner, primitive_destination(desc));
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *source = &desc->args[CONV_SOURCE].memory;
    struct memory_desc result;

    REQUIRE(memory_is_present(source), "the source is missing");
    RVG_TRY(result_of(desc, &result));
    RVG_TRY(validate_filter(desc, CONV_WEIGHTS, &desc->params.convolution, source, &result));
    RVG_TRY(validate_operand_types(desc, CONV_SOURCE_ZERO, result.dims[1]));
    if (desc->attributes.stage.kind == STAGE_NONE)
        return RVG_OK;
    *inner_dims = result;
    return validate_stage(desc, inner_dims);
}

static const struct implementation *const implementations[] = {
    &staged_convolution, &depthwise_convolution, &winograd_convolution,
    &planar_convolution, &direct_convolution,    NULL};

const struct primitive_class convolution_class = {CONV_SLOTS, validate, 1, 1, implementations};
