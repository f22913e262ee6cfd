/* Depthwise convolution. */
#include <math.h>

#include "base/util.h"
#include "primitives/window/depthwise.h"
#include "support/convolution_test.h"
#include "support/failing_allocator.h"
#include "support/window_test.h"

static void run_and_check(struct trial *t)
{
    ASSERT(trial_run(t, &depthwise_convolution), "%s", rvg_last_error());
    trial_check(t, naive_convolution, 1e-5);
    trial_end(t);
}

static void check_layer(struct trial *t, struct layer layer)
{
    trial_product_post_ops(t, trial_convolution(t, layer), 1);
    run_and_check(t);
}

TEST_SERIES(windows_of_any_shape, 24)
{
    static const int64_t groups[] = {2, 3, 8, 9, 19, 35};
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, _i);
    struct layer layer = {1 + (_i % 4 == 0), .inputs = 1, .outputs = 1, .axes = 1 + _i % 3,
                          .varies = _i % 7 == 0};
    int64_t dims[RVG_MAX_RANK];

    if (_i % 5 == 0)
        layer.outputs = random_between(&t->random, 2, 9);
    layer.groups = groups[random_between(&t->random, 0, layer.outputs > 1 ? 2 : 6 - layer.axes)];
    random_window(t, 2 + layer.axes, &layer.window, dims);
    memcpy(layer.size, dims + 2, layer.axes * sizeof *dims);
    check_layer(t, layer);
}

/* Each makes the generator or the driver cut its work in another way. */
static const struct layer cut_layers[] = {
    {1, 17, 1, 1, 2, {3, 101}, {{3, 3}, .pad_begin = {1, 1}, .pad_end = {1, 1}}},
    {1, 16, 1, 1, 2, {5, 70}, {{3, 3}, {2, 2}, .pad_begin = {1, 1}}},
    {1, 70, 1, 1, 2, {7, 2}, {{3, 3}, .pad_begin = {1, 1}, .pad_end = {1, 1}}},
    {1, 12, 1, 1, 2, {4, 24}, {{7, 7}, .pad_begin = {3, 3}, .pad_end = {3, 3}}},
    {1, 33, 1, 1, 1, {40}, {{31}, .pad_begin = {15}, .pad_end = {15}}},
    {1, 5, 1, 1, 1, {60}, {{17}, {2}, {3}, {20}}},
    {1, 2, 1, 2, 2, {9, 210}, {{3, 1}, .pad_end = {2, 0}}},
    {1, 261, 1, 1, 2, {8, 5}, {{2, 2}, {1, 4}}},
    {1, 100, 1, 1, 2, {9, 9}, {{5, 3}, .pad_begin = {4, 1}, .pad_end = {2, 1}}},
    {1, 3, 1, 47, 2, {3, 3}, {{2, 2}}},
    {1, 27, 1, 3, 2, {3, 3}, {{2, 2}}, .varies = true},
    {1, 1, 1, 1, 2, {5, 5}, {{3, 3}}},
    {1, 4, 1, 1, 2, {0, 0}, {{1, 1}, .pad_begin = {1, 2}}},
    {1,
     4,
     1,
     1,
     2,
     {3, 3},
     {{3, 3}, {1, 1}, {1 << 20, 1 << 20}, {1 << 20, 1 << 20}, {1 << 20, 1 << 20}}},
};

TEST_SERIES(tiles_and_slabs_join_up, COUNT_OF(cut_layers))
{
    check_layer(trial_begin(PRIMITIVE_CONVOLUTION, 100 + _i), cut_layers[_i]);
}

TEST_SERIES(narrow_types, 18)
{
    static const rvg_dtype types[][2] = {{RVG_S8, RVG_S8},     {RVG_U8, RVG_S8},
                                         {RVG_U8, RVG_U8},     {RVG_F16, RVG_F16},
                                         {RVG_BF16, RVG_BF16}, {RVG_F32, RVG_F16}};
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, 200 + _i);
    struct layer layer = {1,
                          _i < 12 ? 37 : 7,
                          1,
                          _i < 12 ? 1 : _i - 10,
                          2,
                          {5, 6},
                          square_window(_i % 5 ? 3 : 5, 1 + _i / 6 % 2, 1),
                          _i % 4 == 0,
                          types[_i % 6][0],
                          types[_i % 6][1]};
    struct memory_desc result = trial_convolution(t, layer);
    bool is_integer = _i % 6 < 3;

    result.dtype = is_integer ? RVG_S32 : RVG_F32;
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, result);
    ASSERT(trial_run(t, &depthwise_convolution), "%s", rvg_last_error());
    trial_check(t, naive_convolution, is_integer ? 0 : 1e-5);
    trial_end(t);
}

/* Small integers sum exactly in f16 too, so a wrong tap cannot hide in rounding. */
static void make_small_integers(struct trial *t, int arg)
{
    struct position position = {0};

    if (memory_is_present(&t->desc.args[arg].memory))
        do
            trial_set(t, arg, position, (double)random_between(&t->random, -4, 4));
        while (position_next(&position, &t->desc.args[arg].memory));
}

/* Sums of either width, with each kind of bound, and with a chain that registers cannot do. */
TEST_SERIES(f16_to_f16, 20)
{
    static const float bounds[][2] = {{0, 6}, {-9, -2}, {1, INFINITY}, {-INFINITY, 0}};
    static const struct layer layers[] = {
        {1, 75, 1, 1, 2, {4, 5}, {{3, 3}, .pad_begin = {1, 1}, .pad_end = {1, 1}}},
        {1, 34, 1, 1, 2, {4, 13}, {{5, 5}, {1, 2}, .pad_begin = {2, 2}, .pad_end = {2, 2}}},
        {1, 5, 1, 2, 2, {5, 70}, {{3, 3}, {2, 2}, .pad_begin = {1, 1}}, .varies = true}};
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, 400 + _i);
    struct post_ops *post = &t->desc.attributes.post;
    struct layer layer = layers[_i % COUNT_OF(layers)];
    int chain = _i / 2 % 5;

    layer.source_type = RVG_F16;
    struct memory_desc result = trial_convolution(t, layer);

    t->desc.attributes.accumulation = _i % 2 ? RVG_ACCUMULATE_F16 : RVG_ACCUMULATE_F32;
    t->desc.attributes.chains_in_f16 = true;
    for (int arg = CONV_SOURCE; arg <= CONV_BIAS; arg++)
        make_small_integers(t, arg);
    trial_set(t, CONV_SOURCE, (struct position){{0, 3, 1, 1}}, -NAN);
    trial_store(t, post, trial_post_op(post, chain < 4 ? "clamp" : "abs", RESULT_VALUE, NO_VALUE),
                memory_channels_last(RVG_F16, result.rank, result.dims));
    if (chain < 4)
        memcpy(post->ops[0].params, bounds[chain], sizeof bounds[chain]);
    run_and_check(t);
}

TEST(a_long_chain_takes_a_slab_in_parts)
{
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, 300);
    struct post_ops *post = &t->desc.attributes.post;
    struct memory_desc result =
        trial_convolution(t, (struct layer){1, 35, 1, 1, 2, {2, 260}, {{1, 1}}});

    trial_store(t, post, trial_post_op(post, "abs", RESULT_VALUE, NO_VALUE), result);
    run_and_check(t);
}

static struct trial *clamped_layer(float low, float high)
{
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, 0);
    struct post_ops *post = &t->desc.attributes.post;
    struct memory_desc result =
        trial_convolution(t, (struct layer){1, 18, 1, 1, 2, {4, 5}, square_window(3, 1, 1)});

    trial_store(t, post, trial_post_op(post, "clamp", RESULT_VALUE, NO_VALUE),
                memory_channels_last(RVG_F32, result.rank, result.dims));
    post->ops[0].params[0] = low;
    post->ops[0].params[1] = high;
    return t;
}

TEST_SERIES(bounds_keep_nan, 5)
{
    static const float bounds[][2] = {
        {0, 0.5f}, {-0.5f, -0.25f}, {0.25f, INFINITY}, {-INFINITY, 0}, {-1, 1}};
    struct trial *t = clamped_layer(bounds[_i][0], bounds[_i][1]);

    trial_set(t, CONV_SOURCE, (struct position){{0, 0, 1, 1}}, NAN);
    trial_set(t, CONV_SOURCE, (struct position){{0, 17, 2, 2}}, -NAN);
    trial_set(t, CONV_SOURCE, (struct position){{0, 5, 2, 2}}, INFINITY);
    run_and_check(t);
}

static rvg_status create_small_layer(const rvg_allocator *allocator)
{
    return trial_create_and_end(clamped_layer(0, 6), allocator);
}

TEST(allocations_may_fail)
{
    fail_each_allocation(create_small_layer);
}
