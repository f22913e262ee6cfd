/* Pooling and local response normalisation. */
#include <math.h>

#include "base/util.h"
#include "primitives/window/depthwise.h"
#include "support/window_test.h"

enum { TRIALS = 10 };

static double source_element(const struct trial *t, struct position position)
{
    return trial_get(t, SOURCE, position);
}

static double pooled(const struct trial *t, struct position position)
{
    const struct pooling_params *params = &t->desc.params.pooling;

    return naive_pool(t, &params->window, params->algorithm, &t->desc.args[SOURCE].memory,
                      source_element, position);
}

static void run_and_check(struct trial *t,
                          double (*reference)(const struct trial *, struct position),
                          double tolerance)
{
    ASSERT(trial_run(t, NULL), "%s", rvg_last_error());
    trial_check(t, reference, tolerance);
    trial_end(t);
}

/* Adds the window that hangs over the end, where there is one. */
static struct memory_desc rounded_up(const struct window *window, const struct memory_desc *source)
{
    struct window longer = *window;

    for (int i = 0; i < source->rank - 2; i++)
        longer.pad_end[i] += window->stride[i] - 1;
    return windowed(&longer, source, source->dims[1]);
}

TEST_SERIES(pools_awkward_windows, 3)
{
    for (int i = 0; i < TRIALS; i++) {
        struct trial *t = trial_begin(PRIMITIVE_POOLING, _i * TRIALS + i);
        struct pooling_params *params = &t->desc.params.pooling;
        int64_t dims[RVG_MAX_RANK] = {1 + i % 2, random_between(&t->random, 1, i % 3 ? 11 : 70)};
        int rank = 3 + i % 3;

        params->algorithm = _i;
        random_window(t, rank, &params->window, dims);
        struct memory_desc source = memory_channels_last(RVG_F32, rank, dims);
        struct memory_desc result = i % 4 ? windowed(&params->window, &source, dims[1])
                                          : rounded_up(&params->window, &source);

        trial_slot(t, SOURCE, i % 5 ? source : trial_widen(t, source), 0);
        if (_i ==
            POOL_MAX) /* a window of padding alone gives -FLT_MAX, which overflows in chains */
            trial_store(t, &t->desc.attributes.post, RESULT_VALUE, result);
        else
            trial_random_post_ops(t, result);
        run_and_check(t, pooled, _i == POOL_MAX ? 0 : 1e-5);
    }
}

TEST_SERIES(pools_narrow_types, 8)
{
    static const rvg_dtype dtypes[] = {RVG_S8, RVG_U8, RVG_F16, RVG_BF16};
    struct trial *t = trial_begin(PRIMITIVE_POOLING, _i);
    struct memory_desc source = memory_channels_last(dtypes[_i / 2], 4, (int64_t[]){1, 37, 5, 6});
    struct window window = square_window(3, 2, 1);
    struct memory_desc result = windowed(&window, &source, 37);
    bool averages = _i % 2;

    t->desc.params.pooling =
        (struct pooling_params){window, averages ? POOL_AVERAGE_WITHOUT_PADDING : POOL_MAX};
    result.dtype = averages ? RVG_F32 : source.dtype;
    trial_slot(t, SOURCE, source, 0);
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, result);
    run_and_check(t, pooled, averages ? 1e-5 : 0);
}

static struct trial *begin_square(int64_t algorithm, struct window window, int64_t channels)
{
    struct trial *t = trial_begin(PRIMITIVE_POOLING, algorithm);
    struct memory_desc source = memory_channels_last(RVG_F32, 4, (int64_t[]){1, channels, 7, 7});

    t->desc.params.pooling = (struct pooling_params){window, algorithm};
    trial_slot(t, SOURCE, source, 0);
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, windowed(&window, &source, channels));
    return t;
}

TEST(a_global_pool_is_cut_by_channels)
{
    struct window whole = {{7, 7}, {1, 1}, {1, 1}};

    run_and_check(begin_square(POOL_AVERAGE_WITH_PADDING, whole, 515), pooled, 1e-5);
}

TEST(the_maximum_keeps_nan_and_infinities)
{
    struct trial *t = begin_square(POOL_MAX, square_window(3, 2, 1), 5);

    trial_set(t, SOURCE, (struct position){{0, 0, 1, 1}}, NAN);
    trial_set(t, SOURCE, (struct position){{0, 1, 3, 3}}, -NAN);
    trial_set(t, SOURCE, (struct position){{0, 2, 3, 3}}, INFINITY);
    trial_set(t, SOURCE, (struct position){{0, 2, 3, 4}}, -INFINITY);
    run_and_check(t, pooled, 0);
}

/* Values as a ReLU leaves them, with zeros, an infinity, and the NaN that arithmetic makes. */
static void rectify_source(struct trial *t)
{
    static const double special[] = {NAN, INFINITY};
    struct position position = {0};

    do
        trial_set(t, SOURCE, position,
                  random_one_in(&t->random, 150) ? special[random_between(&t->random, 0, 1)]
                                                 : fmax(source_element(t, position), 0));
    while (position_next(&position, &t->desc.args[SOURCE].memory));
}

/* It declines windows that lie wholly in the padding. */
TEST(the_maximum_of_rectified_values_keeps_nan)
{
    int taken = 0;

    for (int i = 0; i < 4 * TRIALS; i++) {
        struct trial *t = trial_begin(PRIMITIVE_POOLING, i);
        struct window *window = &t->desc.params.pooling.window;
        int64_t dims[RVG_MAX_RANK] = {1 + i % 2, random_between(&t->random, 1, 70), 13, 9};
        int rank = i % 2 ? 3 + i % 3 : 4;

        if (i % 2)
            random_window(t, rank, window, dims);
        else
            *window = square_window(2 + i / 2 % 2, 1 + i / 4 % 2, 1 + i / 8 % 2);
        struct memory_desc source = memory_channels_last(i % 7 < 5 ? RVG_F32 : RVG_F16, rank, dims);

        trial_slot(t, SOURCE, i % 5 ? source : trial_widen(t, source), ARG_RECTIFIED);
        rectify_source(t);
        trial_store(t, &t->desc.attributes.post, RESULT_VALUE,
                    i % 3 ? windowed(window, &source, dims[1]) : rounded_up(window, &source));
        if (trial_run(t, &rectified_max_pooling)) {
            trial_check(t, pooled, 0);
            taken++;
        }
        trial_end(t);
    }
    ck_assert_int_ge(taken, 2 * TRIALS);
}

TEST(only_rectified_values_take_the_short_maximum)
{
    struct trial *t = begin_square(POOL_MAX, square_window(3, 2, 1), 5);

    ck_assert(!trial_run(t, &rectified_max_pooling));
    rectify_source(t);
    t->desc.args[SOURCE].flags = ARG_RECTIFIED;
    ck_assert(trial_run(t, NULL));
    ck_assert_str_eq(t->implementation, "rectified");
    trial_end(t);
}

TEST(a_window_that_does_not_fit_the_result_is_refused)
{
    struct trial *t = begin_square(POOL_MAX, square_window(3, 2, 1), 5);

    t->desc.params.pooling.window.stride[1] = 1;
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "does not give 4 outputs");
    trial_end(t);
}

static double normalised(const struct trial *t, struct position position)
{
    const struct lrn_params *params = &t->desc.params.lrn;
    struct position other = position;
    double sum = 0;

    for (other.at[1] = 0; other.at[1] < t->desc.args[SOURCE].memory.dims[1]; other.at[1]++)
        if (other.at[1] >= position.at[1] - (params->size - 1) / 2 &&
            other.at[1] <= position.at[1] + params->size / 2)
            sum += source_element(t, other) * source_element(t, other);
    return source_element(t, position) /
           pow(params->k + (double)params->alpha / params->size * sum, params->beta);
}

TEST_SERIES(normalises_over_neighbouring_channels, 5)
{
    static const struct lrn_params params[] = {{5, 1e-4f, 0.75f, 1},
                                               {4, 2, 0.5f, 2},
                                               {1, 1, 2, 0.5f},
                                               {1001, 90, 0.75f, 1},
                                               {3, 1, 1, -4}};

    for (int rank = 2; rank < 6; rank++) {
        struct trial *t = trial_begin(PRIMITIVE_LRN, _i * TRIALS + rank);
        struct memory_desc source = trial_random_memory(t, rank, 500);

        t->desc.params.lrn = params[_i];
        trial_slot(t, SOURCE, source, 0);
        trial_random_post_ops(t, memory_channels_last(RVG_F32, rank, source.dims));
        run_and_check(t, normalised, 1e-5);
    }
}

TEST(normalises_few_pixels_of_many_channels)
{
    struct trial *t = trial_begin(PRIMITIVE_LRN, 0);
    struct memory_desc source = memory_channels_last(RVG_F32, 3, (int64_t[]){1, 300, 9});

    t->desc.params.lrn = (struct lrn_params){5, 3, 0.75f, 1};
    trial_slot(t, SOURCE, source, 0);
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, source);
    run_and_check(t, normalised, 1e-5);
}
