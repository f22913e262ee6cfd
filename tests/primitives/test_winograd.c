#include "primitives/convolution/winograd.h"
#include "support/convolution_test.h"
#include "support/failing_allocator.h"

/* A fifth of what the documentation promises. */
static const double tolerance = 1e-5;

static void check_layer(struct trial *t, struct layer layer)
{
    trial_product_post_ops(t, trial_convolution(t, layer), 1);
    ASSERT(trial_run(t, &winograd_at_any_cost), "%s", rvg_last_error());
    trial_check(t, naive_convolution, tolerance);
    trial_end(t);
}

TEST_SERIES(windows_of_any_shape, 20)
{
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, _i);
    struct random *random = &t->random;
    struct layer layer = {1 + (_i % 4 == 0), _i % 7 < 2 ? 3 : 1, random_between(random, 1, 4),
                          random_between(random, 1, 3), 1 + _i % 3};
    struct window *window = &layer.window;

    layer.source_type = _i % 5 ? RVG_F32 : _i % 2 ? RVG_F16 : RVG_BF16;
    for (int i = 0; i < layer.axes; i++) {
        bool is_depth = i == layer.axes - 3;

        window->size[i] =
            i == layer.axes - 1 ? 2 + _i % 4 : random_between(random, 1, is_depth ? 2 : 5);
        window->stride[i] = is_depth ? random_between(random, 1, 2) : 1;
        window->dilation[i] = random_one_in(random, 3) ? random_between(random, 2, 3) : 1;
        window->pad_begin[i] = random_between(random, 0, 2);
        window->pad_end[i] = random_between(random, 0, 1);
        layer.size[i] = (window->size[i] - 1) * window->dilation[i] +
                        random_between(random, 1, is_depth ? 1 : 20 - 5 * layer.axes);
    }
    check_layer(t, layer);
}

static const struct layer large_layers[] = {
    {1, 1, 1, 1, 1, {900}, {{3}, .pad_begin = {1}}},
    {1, 1, 1, 2, 2, {41, 39}, {{3, 3}}},
    {1, 1, 2, 139, 2, {3, 4}, {{3, 3}, .pad_end = {1, 1}}},
    {1, 5, 1, 43, 1, {9}, {{3}}},
    {1, 1, 300, 1, 2, {6, 10}, {{3, 3}}},
    {1, 1, 2048, 1, 1, {22}, {{3}}},
    {1, 1, 9, 5, 2, {11, 11}, {{3, 3}}}, /* tiles of five points */
};

TEST_SERIES(blocks_and_runs_join_up, COUNT_OF(large_layers))
{
    check_layer(trial_begin(PRIMITIVE_CONVOLUTION, 100 + _i), large_layers[_i]);
}

static const struct layer narrow_layers[] = {
    {1, 1, 19, 35, 2, {7, 8}, {{3, 3}, .pad_begin = {1, 1}, .pad_end = {1, 1}}},
    {2, 3, 5, 2, 2, {4, 6}, {{3, 3}, .pad_begin = {2, 0}, .pad_end = {0, 1}}},
    {1, 1, 70, 3, 2, {2, 3}, {{3, 3}, .pad_begin = {1, 1}, .pad_end = {1, 1}}},
    {1, 1, 9, 5, 2, {3, 6}, {{3, 3}, .pad_begin = {1, 1}, .pad_end = {1, 1}}}, /* five points */
    {1, 1, 3, 2, 1, {85}, {{3}, .pad_begin = {2}}},
    {1, 1, 4, 67, 2, {6, 1}, {{3, 1}, .pad_end = {1}}},
    {1, 2, 3, 4, 2, {9, 11}, {{3, 2}, .dilation = {2, 3}, .pad_begin = {2, 1}}},
    {1, 1, 4, 2, 3, {3, 5, 4}, {{2, 2, 3}, .pad_begin = {1, 1, 1}, .pad_end = {0, 1, 1}}},
};

TEST_SERIES(sums_may_be_f16, 2 * COUNT_OF(narrow_layers))
{
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, _i);
    struct layer layer = narrow_layers[_i % COUNT_OF(narrow_layers)];

    layer.source_type = RVG_F16;
    t->desc.attributes.accumulation = RVG_ACCUMULATE_F16;
    t->desc.attributes.chains_in_f16 = _i % 2;
    struct memory_desc result = trial_convolution(t, layer);
    struct post_ops *post = &t->desc.attributes.post;

    result.dtype = _i % 3 ? RVG_F16 : RVG_F32;
    trial_store(t, post, trial_post_op(post, "relu", RESULT_VALUE, NO_VALUE), result);
    ASSERT(trial_run(t, &winograd_at_any_cost), "%s", rvg_last_error());
    trial_check(t, naive_convolution, 0.02);
    trial_end(t);
}

/* Bit 0 of `signs` makes the source unsigned, and bit 1 the weights. */
static struct trial *byte_layer(struct layer layer, int signs, int seed)
{
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, seed);

    layer.source_type = signs & 1 ? RVG_U8 : RVG_S8;
    layer.weights_type = signs & 2 ? RVG_U8 : RVG_S8;
    struct memory_desc result = trial_convolution(t, layer);

    trial_drop_slot(t, CONV_WEIGHTS_ZERO);
    result.dtype = RVG_S32;
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, result);
    return t;
}

/* Each element is the type's greatest, one time in so many, and else its least. 0 is for never. */
static void set_extremes(struct trial *t, int arg, int64_t one_in)
{
    const struct memory_desc *memory = &t->desc.args[arg].memory;
    int least = memory->dtype == RVG_S8 ? INT8_MIN : 0;
    struct position at = {0};

    while (t->args[arg]) {
        trial_set(t, arg, at, least + (one_in && random_one_in(&t->random, one_in)) * UINT8_MAX);
        if (!position_next(&at, memory))
            break;
    }
}

static void check_bytes(struct trial *t, bool is_taken)
{
    ck_assert(trial_run(t, &winograd_at_any_cost) == (is_taken && target_has_rvv(&t->target)));
    if (is_taken && target_has_rvv(&t->target))
        trial_check(t, naive_convolution, 0);
    trial_end(t);
}

TEST_SERIES(bytes_are_exact, 4 * COUNT_OF(narrow_layers))
{
    struct trial *t = byte_layer(narrow_layers[_i % COUNT_OF(narrow_layers)], _i, _i);

    for (int i = 0; _i % 3 && i < 3; i++)
        set_extremes(t, (int[]){CONV_SOURCE, CONV_WEIGHTS, CONV_SOURCE_ZERO}[i], 2);
    check_bytes(t, true);
}

/* Every product is as large as it can be. One more channel is declined. */
TEST_SERIES(bytes_are_exact_up_to_the_deepest_sum, 4)
{
    bool is_unsigned = _i & 1, is_too_deep = _i & 2;
    int64_t channels = (is_unsigned ? 917 : 1827) + is_too_deep;
    struct trial *t =
        byte_layer((struct layer){1, 1, channels, 1, 2, {6, 6}, {{3, 3}}}, 1 + 2 * is_unsigned, _i);

    trial_drop_slot(t, CONV_SOURCE_ZERO);
    set_extremes(t, CONV_SOURCE, 1);
    set_extremes(t, CONV_WEIGHTS, is_unsigned);
    check_bytes(t, !is_too_deep);
}

static struct trial *square_layer(int64_t channels, int64_t size, int64_t stride)
{
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, 0);
    struct layer layer = {1, 1, channels, channels, 2, {size, size}, {{3, 3}, {stride, stride}}};

    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, trial_convolution(t, layer));
    return t;
}

static bool is_chosen(struct trial *t)
{
    bool chosen = winograd_is_cheaper(&(struct target){256}, &t->desc);

    trial_end(t);
    return chosen;
}

TEST(it_is_chosen_where_it_saves_work)
{
    ck_assert(is_chosen(square_layer(64, 14, 1)));
    ck_assert(!is_chosen(square_layer(3, 14, 1)));
    ck_assert(!is_chosen(square_layer(64, 3, 1)));
    ck_assert(!is_chosen(square_layer(64, 14, 2)));
    for (int64_t channels = 4; channels <= 64; channels *= 16)
        ck_assert(
            is_chosen(byte_layer((struct layer){1, 1, channels, channels, 2, {14, 14}, {{3, 3}}}, 0,
                                 0)) == (channels == 64));
}

static rvg_status create_layer(const rvg_allocator *allocator)
{
    struct trial *t = square_layer(48, 14, 1);

    return trial_create_and_end(t, allocator);
}

TEST(allocations_may_fail)
{
    fail_each_allocation(create_layer);
}
