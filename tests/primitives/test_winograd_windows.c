/* No output of Winograd's convolution suffers from a value outside its window, or from one that its
 * filter ignores. Every kind of input meets every kind of weights, and each output is held to the
 * magnitudes of its own products. */
#include <math.h>
#include <stdlib.h>

#include "primitives/convolution/winograd.h"
#include "support/convolution_test.h"

/* As in docs/products.md. */
static const double tolerance = 1e-5, f16_tolerance = 0.03;

static const struct layer layers[] = {
    {1, 1, 8, 3, 2, {10, 13}, {{3, 3}, .pad_begin = {1, 1}, .pad_end = {1, 1}}},
    {2, 1, 8, 3, 1, {90}, {{3}, .pad_begin = {2}}},
    {1, 3, 6, 2, 2, {4, 7}, {{3, 3}, .pad_begin = {3, 1}, .pad_end = {1, 0}}},
    {1, 1, 6, 2, 2, {9, 14}, {{3, 2}, .dilation = {2, 3}, .pad_begin = {2, 1}}},
    {1, 1, 4, 2, 3, {3, 5, 6}, {{2, 3, 3}, .pad_begin = {1, 1, 1}, .pad_end = {0, 1, 1}}},
    {1,
     1,
     8,
     2,
     2,
     {7, 7},
     {{5, 4}, .pad_begin = {2, 2}, .pad_end = {2, 1}},
     .source_type = RVG_BF16},
    {1, 1, 8, 3, 2, {8, 9}, {{3, 3}, .pad_begin = {1, 1}}, .source_type = RVG_F16},
};

static const double outliers[] = {30, 1e4, -1e8, 1e30, 3e38, INFINITY, NAN};

/* The element that is being changed. */
struct element {
    struct trial *trial;
    const struct memory_desc *memory;
    struct position at;
    double value, outlier;
};

static int64_t last_index(const struct element *e)
{
    return e->at.at[e->memory->rank - 1];
}

static bool one_in(const struct element *e, int64_t count)
{
    return random_one_in(&e->trial->random, count);
}

enum input {
    SPIKES,
    LATE_PART,
    LOUD_CHANNEL,
    RECTIFIED,
    SPARSE,
    EMPTY_PART,
    HUGE,
    MINUTE,
    FADING,
    INPUT_KINDS
};

static double input_of(enum input kind, const struct element *e)
{
    bool is_late = 2 * last_index(e) > e->memory->dims[e->memory->rank - 1];

    switch (kind) {
    case SPIKES: return one_in(e, 300) ? e->outlier : e->value;
    case LATE_PART: return is_late ? e->outlier * e->value : e->value;
    case LOUD_CHANNEL: return e->at.at[1] == 0 ? e->outlier : one_in(e, 300) ? 1e4 : e->value;
    case RECTIFIED: return fmax(e->value, 0);
    case SPARSE: return one_in(e, 100);
    case EMPTY_PART: return is_late ? 0 : e->value;
    case HUGE: return e->value * 3e38;
    case MINUTE: return is_late ? 0 : e->value * 1e-25;
    default: return ldexp(e->value, (int)(last_index(e) % 20 * -4));
    }
}

enum weights {
    DENSE,
    CAUSAL,
    ONE_TAP,
    FAINT_TAPS,
    DEAF,
    FAINT_CHANNEL,
    SOME_DEAF,
    TINY,
    NOT_FINITE,
    WEIGHTS_KINDS
};

static double weight_of(enum weights kind, const struct element *e)
{
    int64_t filter = e->at.at[0], channel = e->at.at[1],
            width = e->memory->dims[e->memory->rank - 1];
    /* The inputs can be as large as an f32 is, and no plain sum may overflow. */
    double value = copysign(0.25 + fabs(e->value), e->value) / 512;

    switch (kind) {
    case CAUSAL: return last_index(e) < width / 2 ? value : 0;
    case ONE_TAP: return last_index(e) == filter % width ? value : 0;
    case FAINT_TAPS: return last_index(e) == 0 ? value : value * 1e-6;
    case DEAF: return channel == 0 ? 0 : value;
    case FAINT_CHANNEL: return channel == 0 ? value * 1e-9 : value;
    case SOME_DEAF: return channel == 0 && filter % 2 ? 0 : value;
    case TINY: return value * 1e-12;
    case NOT_FINITE: return filter == 0 && channel == 0 && last_index(e) == 0 ? NAN : value;
    default: return value;
    }
}

static void shape_operands(struct trial *t, enum input input, enum weights weights, double outlier)
{
    for (int arg = CONV_SOURCE; arg <= CONV_WEIGHTS; arg++) {
        struct element e = {t, &t->desc.args[arg].memory, .outlier = outlier};

        do {
            e.value = trial_get(t, arg, e.at);
            trial_set(t, arg, e.at,
                      arg == CONV_SOURCE ? input_of(input, &e) : weight_of(weights, &e));
        } while (position_next(&e.at, e.memory));
    }
}

/* Of every output, in row-major order. The caller frees them. */
static double *reference_outputs(const struct trial *t)
{
    const struct memory_desc *result = primitive_destination(&t->desc);
    double *outputs = calloc(memory_elements(result), sizeof *outputs), *next = outputs;
    struct position at = {0};

    do
        *next++ = naive_convolution(t, at);
    while (position_next(&at, result));
    return outputs;
}

static void take_magnitudes(struct trial *t, int arg)
{
    struct position at = {0};

    do
        trial_set(t, arg, at, arg == CONV_BIAS ? 0 : fabs(trial_get(t, arg, at)));
    while (position_next(&at, &t->desc.args[arg].memory));
}

static double allowed_error(const struct trial *t, double want, double products)
{
    const struct memory_desc *weights = &t->desc.args[CONV_WEIGHTS].memory;

    if (t->desc.attributes.accumulation != RVG_ACCUMULATE_F16)
        return tolerance * products + 0x1p-23 * fabs(want) + 0x1p-140;
    return f16_tolerance * products + 0x1p-10 * fabs(want) +
           0x1p-14 * sqrt((double)weights->dims[1]);
}

/* A window of zeros allows no error at all. A NaN weight makes NaN of padding too, as in `direct`,
 * where the reference skips it. */
static void check_each_output(struct trial *t, bool skips_first_filter)
{
    int destination = t->desc.attributes.post.stores[0].arg;
    double *wanted = reference_outputs(t);
    struct position at = {0};
    int64_t i = 0;

    for (int arg = CONV_SOURCE; arg <= CONV_BIAS; arg++)
        if (t->args[arg])
            take_magnitudes(t, arg);
    do {
        double want = wanted[i++], got = trial_get(t, destination, at);
        double products = naive_convolution(t, at);
        double allowed = products > 0 ? allowed_error(t, want, products) : 0;
        bool is_right = isfinite(want) ? fabs(got - want) <= allowed
                        : isnan(want)  ? isnan(got)
                                       : got == want;

        ASSERT(is_right || (skips_first_filter && at.at[1] == 0 && isnan(got)),
               "output %d is %.9g, not %.9g; its products come to %g", (int)i - 1, got, want,
               products);
    } while (position_next(&at, &t->desc.args[destination].memory));
    free(wanted);
}

TEST_SERIES(an_error_is_bounded_by_its_own_window, 2 * INPUT_KINDS * WEIGHTS_KINDS)
{
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, _i);
    struct memory_desc result = trial_convolution(t, layers[_i % COUNT_OF(layers)]);
    enum weights weights = _i / INPUT_KINDS % WEIGHTS_KINDS;

    shape_operands(t, _i % INPUT_KINDS, weights,
                   outliers[random_between(&t->random, 0, COUNT_OF(outliers) - 1)]);
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, result);
    ASSERT(trial_run(t, &winograd_at_any_cost), "%s", rvg_last_error());
    check_each_output(t, weights == NOT_FINITE);
    trial_end(t);
}

static struct trial *f16_trial(struct layer layer, int seed)
{
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, seed);

    layer.source_type = RVG_F16;
    t->desc.attributes.accumulation = RVG_ACCUMULATE_F16;
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, trial_convolution(t, layer));
    return t;
}

TEST_SERIES(so_is_an_error_in_f16, INPUT_KINDS *WEIGHTS_KINDS)
{
    static const double f16_outliers[] = {5, 30, 1e3, -6e4, INFINITY, NAN};
    struct trial *t = f16_trial(layers[_i % COUNT_OF(layers)], _i);
    enum weights weights = _i / INPUT_KINDS;

    shape_operands(t, _i % INPUT_KINDS, weights,
                   f16_outliers[random_between(&t->random, 0, COUNT_OF(f16_outliers) - 1)]);
    ASSERT(trial_run(t, &winograd_at_any_cost), "%s", rvg_last_error());
    check_each_output(t, weights == NOT_FINITE);
    trial_end(t);
}

/* Signs that alternate grow most in the transforms. The true outputs reach about 28,000. */
TEST_SERIES(f16_neither_overflows_nor_underflows, 20)
{
    struct trial *t = f16_trial((struct layer){1, 1, 8, 2, 2, {6, 10}, {{3, 3}}}, _i);
    int weight = _i % 2 ? -6 : 0, input = 9 - weight - _i / 2 * (_i < 12 ? 1 : 3 - _i % 2);

    for (int arg = CONV_SOURCE; arg <= CONV_WEIGHTS; arg++) {
        struct position at = {0};

        do
            trial_set(
                t, arg, at,
                ldexp(((at.at[2] + at.at[3]) % 2 ? -1 : 1) * random_float(&t->random, 0.75f, 1),
                      arg == CONV_SOURCE ? input : weight));
        while (position_next(&at, &t->desc.args[arg].memory));
    }
    trial_drop_slot(t, CONV_BIAS);
    ASSERT(trial_run(t, &winograd_at_any_cost), "%s", rvg_last_error());
    trial_check(t, naive_convolution, f16_tolerance);
    trial_end(t);
}

TEST_SERIES(one_outlier_cannot_hide_among_many_channels, 8)
{
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, _i);
    struct memory_desc result =
        trial_convolution(t, (struct layer){1, 1, 256, 4, 2, {10, 10}, {{3, 3}}});

    trial_set(t, CONV_SOURCE, (struct position){{0, 7, 4, 5}}, 60 << _i);
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, result);
    ASSERT(trial_run(t, &winograd_at_any_cost), "%s", rvg_last_error());
    check_each_output(t, false);
    trial_end(t);
}

/* Plain sums of small integers are exact and the transforms are not, which shows a pixel's way. */
TEST(rectified_inputs_with_padding_are_transformed)
{
    enum { CHANNELS = 32, SIZE = 12 };
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, 0);
    struct memory_desc result =
        trial_convolution(t, (struct layer){1,
                                            1,
                                            CHANNELS,
                                            CHANNELS,
                                            2,
                                            {SIZE, SIZE},
                                            {{3, 3}, .pad_begin = {1, 1}, .pad_end = {1, 1}}});

    for (int arg = CONV_SOURCE; arg <= CONV_BIAS && t->args[arg]; arg++) {
        struct position at = {0};

        do
            trial_set(t, arg, at,
                      fmax(round(100 * trial_get(t, arg, at)), arg == CONV_SOURCE ? 0 : -100));
        while (position_next(&at, &t->desc.args[arg].memory));
    }
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, result);
    ASSERT(trial_run(t, &winograd_at_any_cost), "%s", rvg_last_error());
    for (int pixel = 0; pixel < SIZE * SIZE; pixel++) {
        struct position at = {{0, 0, pixel / SIZE, pixel % SIZE}};

        while (at.at[1] < CHANNELS &&
               trial_get(t, t->desc.attributes.post.stores[0].arg, at) == naive_convolution(t, at))
            at.at[1]++;
        ASSERT(at.at[1] < CHANNELS, "pixel %d was computed directly", pixel);
    }
    trial_end(t);
}

/* Small integers, whose plain sums are exact in f16 too. Transforms in f32 would come within 1e-3.
 */
TEST(f16_sums_are_transformed_in_f16)
{
    struct trial *t = f16_trial((struct layer){1, 1, 32, 8, 2, {10, 10}, {{3, 3}}}, 0);
    int destination = t->desc.attributes.post.stores[0].arg, inexact = 0;
    struct position at = {0};

    trial_drop_slot(t, CONV_BIAS);
    for (int arg = CONV_SOURCE; arg <= CONV_WEIGHTS; arg++, at = (struct position){0})
        do
            trial_set(t, arg, at, round(3 * trial_get(t, arg, at)));
        while (position_next(&at, &t->desc.args[arg].memory));
    ASSERT(trial_run(t, &winograd_at_any_cost), "%s", rvg_last_error());
    do
        inexact += fabs(trial_get(t, destination, at) - naive_convolution(t, at)) > 1e-2;
    while (position_next(&at, &t->desc.args[destination].memory));
    ck_assert(gemm_has_unit(&t->target, GEMM_F16_SUMS) ? inexact > 8 * 8 * 8 / 2 : inexact == 0);
    trial_check(t, naive_convolution, f16_tolerance);
    trial_end(t);
}
