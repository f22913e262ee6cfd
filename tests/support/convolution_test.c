#include "support/convolution_test.h"

#include "base/dtype.h"
#include "primitives/window/geometry.h"

static struct memory_desc random_image(struct trial *trial, rvg_dtype dtype, int rank,
                                       const int64_t *dims)
{
    struct memory_desc memory = random_one_in(&trial->random, 4)
                                    ? memory_dense(dtype, rank, dims, NULL)
                                    : memory_channels_last(dtype, rank, dims);

    return random_one_in(&trial->random, 4) ? trial_widen(trial, memory) : memory;
}

struct memory_desc trial_convolution(struct trial *trial, struct layer layer)
{
    int rank = 2 + layer.axes;
    int64_t channels = layer.groups * layer.outputs;
    int64_t source[RVG_MAX_RANK] = {layer.batch, layer.groups * layer.inputs};
    int64_t weights[RVG_MAX_RANK] = {channels, layer.inputs};
    rvg_dtype source_type = layer.source_type ? layer.source_type : RVG_F32;
    rvg_dtype weights_type = layer.weights_type ? layer.weights_type : source_type;
    int64_t result[RVG_MAX_RANK] = {source[0], channels};

    for (int i = 0; i < layer.axes; i++) {
        source[2 + i] = layer.size[i];
        weights[2 + i] = layer.window.size[i];
        layer.window.stride[i] = max_of(layer.window.stride[i], 1);
        layer.window.dilation[i] = max_of(layer.window.dilation[i], 1);
        result[2 + i] = 1 + (layer.size[i] + layer.window.pad_begin[i] + layer.window.pad_end[i] -
                             (layer.window.size[i] - 1) * layer.window.dilation[i] - 1) /
                                layer.window.stride[i];
    }
    trial->desc.params.convolution = (struct convolution_params){layer.window, layer.groups};
    trial_slot(trial, CONV_SOURCE, random_image(trial, source_type, rank, source), 0);
    if (layer.varies)
        trial_slot(trial, CONV_WEIGHTS, memory_channels_last(weights_type, rank, weights), 0);
    else
        trial_slot(trial, CONV_WEIGHTS, random_image(trial, weights_type, rank, weights),
                   ARG_CONSTANT);
    if (!dtype_is_float(source_type))
        trial_zero_points(trial, CONV_SOURCE_ZERO, channels);
    else if (!random_one_in(&trial->random, 3))
        trial_slot(trial, CONV_BIAS, memory_dense(source_type, 1, &channels, NULL), ARG_CONSTANT);
    return random_image(trial, RVG_F32, rank, result);
}

static double sum_over_channels(const struct trial *trial, struct position x, struct position w)
{
    int64_t inputs = trial->desc.args[CONV_WEIGHTS].memory.dims[1];
    double sum = 0;

    for (; w.at[1] < inputs; w.at[1]++, x.at[1]++)
        sum += trial_integer(trial, CONV_SOURCE, x, CONV_SOURCE_ZERO, 0) *
               trial_integer(trial, CONV_WEIGHTS, w, CONV_WEIGHTS_ZERO, w.at[0]);
    return sum;
}

double naive_convolution(const struct trial *trial, struct position result)
{
    const struct convolution_params *params = &trial->desc.params.convolution;
    const struct window *window = &params->window;
    const struct memory_desc *source = &trial->desc.args[CONV_SOURCE].memory;
    struct memory_desc taps = trial->desc.args[CONV_WEIGHTS].memory;
    int64_t channel = result.at[1], group = channel / (taps.dims[0] / params->groups);
    struct position x = {{result.at[0], group * taps.dims[1]}}, tap = {0};
    double sum =
        trial->args[CONV_BIAS] ? trial_get(trial, CONV_BIAS, (struct position){{channel}}) : 0;

    taps.dims[0] = taps.dims[1] = 1;
    do {
        struct position w = tap;
        bool inside = true;

        w.at[0] = channel;
        for (int i = 0; i < source->rank - 2; i++) {
            x.at[2 + i] = result.at[2 + i] * window->stride[i] +
                          tap.at[2 + i] * window->dilation[i] - window->pad_begin[i];
            inside = inside && x.at[2 + i] >= 0 && x.at[2 + i] < source->dims[2 + i];
        }
        sum += inside ? sum_over_channels(trial, x, w) : 0;
    } while (position_next(&tap, &taps));
    return sum;
}
