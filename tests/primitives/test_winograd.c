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
};

TEST_SERIES(blocks_and_runs_join_up, COUNT_OF(large_layers))
{
    check_layer(trial_begin(PRIMITIVE_CONVOLUTION, 100 + _i), large_layers[_i]);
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
