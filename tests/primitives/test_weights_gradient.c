#include "support/primitive_test.h"

/* Images and windows are square. */
static const struct shape {
    int64_t batch, inputs, outputs, groups, size, window, stride, dilation, pad;
} shapes[] = {
    {1, 1, 1, 1, 1, 1, 1, 1, 0},   {2, 3, 7, 1, 13, 3, 1, 1, 1},  {1, 37, 2, 1, 5, 3, 2, 1, 2},
    {3, 2, 3, 3, 6, 2, 3, 2, 1},   {1, 1, 1, 5, 7, 3, 1, 1, 1},   {1, 2, 200, 1, 3, 1, 1, 1, 0},
    {2, 1, 1, 260, 3, 2, 2, 1, 1}, {1, 1, 2, 1, 258, 2, 1, 1, 0}, {1, 1, 2, 1, 23, 4, 1, 1, 4},
};

static double naive_gradient(const struct trial *t, struct position weight)
{
    const struct convolution_params *params = &t->desc.params.convolution;
    const struct memory_desc *source = &t->desc.args[GRADIENT_SOURCE].memory;
    struct memory_desc pixels = t->desc.args[GRADIENT_OF_RESULT].memory;
    int64_t group = weight.at[0] / (pixels.dims[1] / params->groups);
    struct position pixel = {0};
    double sum = 0;

    pixels.dims[1] = 1;
    do {
        struct position read = pixel, written = pixel;
        bool inside = true;

        read.at[1] = group * source->dims[1] / params->groups + weight.at[1];
        written.at[1] = weight.at[0];
        for (int i = 0; i < 2; i++) {
            read.at[2 + i] = pixel.at[2 + i] * params->window.stride[i] +
                             weight.at[2 + i] * params->window.dilation[i] -
                             params->window.pad_begin[i];
            inside &= read.at[2 + i] >= 0 && read.at[2 + i] < source->dims[2 + i];
        }
        if (inside)
            sum += trial_get(t, GRADIENT_SOURCE, read) * trial_get(t, GRADIENT_OF_RESULT, written);
    } while (position_next(&pixel, &pixels));
    return sum;
}

TEST_SERIES(the_gradient_of_weights_matches_the_reference, 2 * sizeof shapes / sizeof *shapes)
{
    const struct shape *s = &shapes[_i / 2];
    struct trial *t = trial_begin(PRIMITIVE_WEIGHTS_GRADIENT, _i);
    int64_t result = (s->size + 2 * s->pad - (s->window - 1) * s->dilation - 1) / s->stride + 1;
    const int *order = _i % 2 ? NULL : (int[]){0, 2, 3, 1};

    t->desc.params.convolution = (struct convolution_params){{{s->window, s->window},
                                                              {s->stride, s->stride},
                                                              {s->dilation, s->dilation},
                                                              {s->pad, s->pad},
                                                              {s->pad, s->pad}},
                                                             s->groups};
    trial_slot(t, GRADIENT_SOURCE,
               memory_channels_last(RVG_F32, 4,
                                    (int64_t[]){s->batch, s->groups * s->inputs, s->size, s->size}),
               0);
    trial_slot(t, GRADIENT_OF_RESULT,
               memory_dense(RVG_F32, 4,
                            (int64_t[]){s->batch, s->groups * s->outputs, result, result},
                            s->inputs * s->outputs > 1 ? order : (int[]){0, 2, 3, 1}),
               0);
    trial_random_post_ops(
        t,
        memory_dense(RVG_F32, 4,
                     (int64_t[]){s->groups * s->outputs, s->inputs, s->window, s->window}, order));
    ck_assert(trial_run(t, NULL));
    trial_check(t, naive_gradient, 1e-5);
    trial_end(t);
}
