#include "primitives/convolution/convolution.h"
#include "primitives/convolution/patch.h"
#include "support/convolution_test.h"
#include "support/failing_allocator.h"

static void check_layer(struct trial *t, struct layer layer)
{
    trial_product_post_ops(t, trial_convolution(t, layer), 1);
    ASSERT(trial_run(t, &direct_convolution), "%s", rvg_last_error());
    trial_check(t, naive_convolution, 1e-5);
    trial_end(t);
}

static void add_random_axis(struct random *random, struct layer *layer, int i, bool pointwise)
{
    struct window *window = &layer->window;
    bool pads = !pointwise && !random_one_in(random, 3);

    window->size[i] = pointwise ? 1 : random_between(random, 1, 6 - layer->axes);
    window->stride[i] = random_one_in(random, 3) ? random_between(random, 2, 4) : 1;
    window->dilation[i] = random_one_in(random, 4) ? random_between(random, 2, 9) : 1;
    window->pad_begin[i] = pads ? random_between(random, 0, 2) : 0;
    window->pad_end[i] = pads ? random_between(random, 0, 2) : 0;
    int64_t least =
        (window->size[i] - 1) * window->dilation[i] + 1 - window->pad_begin[i] - window->pad_end[i];

    layer->size[i] = max_of(least + random_between(random, 0, 17 - 5 * layer->axes), 0);
}

TEST_SERIES(windows_of_any_shape, 45)
{
    static const int64_t channels[] = {1, 2, 3, 5, 8, 19, 37};
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, _i);
    struct random *random = &t->random;
    struct layer layer = {random_between(random, 1, 2), _i % 4 ? 1 : random_between(random, 2, 3),
                          .axes = 1 + _i % 3, .varies = _i % 7 == 0};

    layer.inputs = _i % 29 ? channels[random_between(random, 0, 6 - layer.axes)] : 0;
    layer.outputs = channels[random_between(random, 0, layer.groups > 1 ? 4 : 6)];
    for (int i = 0; i < layer.axes; i++)
        add_random_axis(random, &layer, i, _i % 5 == 0);
    check_layer(t, layer);
}

/* Its cost rule declines some layers, and more where vectors are short. */
TEST(lanes_along_the_pixels)
{
    enum { LAYERS = 40 };
    int accepted = 0;

    for (int i = 0; i < LAYERS; i++) {
        struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, 200 + i);
        struct random *random = &t->random;
        struct layer layer = {1 + (i % 5 == 0), random_between(random, 2, 9),
                              random_between(random, 1, 3),
                              i % 8 ? random_between(random, 1, 3) : 7, i % 4 ? 2 : 1};

        for (int axis = 0; axis < layer.axes; axis++)
            add_random_axis(random, &layer, axis, false);
        if (i % 3 == 0) /* several blocks */
            layer.size[i % layer.axes] += 70;
        trial_product_post_ops(t, trial_convolution(t, layer), 1);
        if (trial_run(t, &planar_convolution)) {
            trial_check(t, naive_convolution, 1e-5);
            accepted++;
        }
        trial_end(t);
    }
    ck_assert_int_ge(accepted, LAYERS / 2);
}

/* Each makes the driver cut its work in another way. */
static const struct layer cut_layers[] = {
    {1, 1, 1, 2, 1, {2100}, {{3}, .pad_begin = {1}}},
    {1, 1, 1, 1, 2, {2, 2054}, {{1, 2}}},
    {1, 1, 1, 2, 2, {67, 31}, {{2, 2}, .pad_end = {1, 1}}},
    {1, 1, 8, 2, 2, {4, 126}, {{3, 3}, .pad_begin = {1, 1}, .pad_end = {1, 1}}},
    {1, 1, 1024, 2, 1, {14}, {{3}, {2}}},
    {1, 1, 700, 1, 2, {3, 4}, {{3, 3}, .pad_begin = {1, 1}}},
    {1, 1, 90, 5, 2, {3, 4}, {{2, 2}, .pad_begin = {0, 1}}, .varies = true},
    {1, 2, 2, 75, 2, {2, 3}, {{2, 2}, .pad_end = {1, 0}}},
    {1,
     1,
     2,
     3,
     2,
     {3, 3},
     {{3, 3}, {1, 1}, {1 << 20, 1 << 20}, {1 << 20, 1 << 20}, {1 << 20, 1 << 20}}},
};

/* At some widths, unstaggered rows would lie one, two or three to a way of L1. */
TEST(the_rows_of_a_window_have_their_own_cache_sets)
{
    enum { ROWS = 7, LINES = 4 * RVG_ALIGNMENT };

    for (int64_t width = 200; width < 700; width += 8) {
        struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, width);
        struct layer layer = {1, 1, 3, 1, 2, {ROWS, width}, {{ROWS, 1}, .pad_begin = {1}}};
        struct arena arena = arena_make(NULL);
        struct kernel_set set = {t->target, &arena};
        int64_t way = target_core(&t->target)->l1_bytes / 4;
        struct patch patch;

        trial_store(t, &t->desc.attributes.post, RESULT_VALUE, trial_convolution(t, layer));
        struct convolution convolution = convolution_of(&t->desc);

        ASSERT_OK(patch_plan(&set, &convolution, &patch));
        for (int apart = 1; apart < ROWS; apart++)
            ASSERT((apart * patch.axes[AXIS_HEIGHT].tap_step + LINES) % way >= 2 * LINES,
                   "rows %d apart meet at a width of %d", apart, (int)width);
        arena_free(&arena);
        trial_end(t);
    }
}

TEST_SERIES(bands_and_blocks_join_up, COUNT_OF(cut_layers))
{
    check_layer(trial_begin(PRIMITIVE_CONVOLUTION, 100 + _i), cut_layers[_i]);
}

static struct trial *small_layer(void)
{
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, 0);
    struct layer layer = {1, 2, 2, 3, 2, {4, 4}, {{3, 3}, .pad_begin = {1, 1}}};

    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, trial_convolution(t, layer));
    return t;
}

TEST(slots_and_params_must_fit)
{
    struct trial *t = small_layer();
    struct convolution_params *params = &t->desc.params.convolution;

    params->groups = 0;
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "groups do not divide");
    params->groups = 1;
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "the weights do not have the channels");
    params->groups = 2;
    params->window.size[0] = 4;
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "the window does not give");
    params->window.pad_end[0] = 1;
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "the window's size");
    trial_end(t);
}

static rvg_status create_small_layer(const rvg_allocator *allocator)
{
    return trial_create_and_end(small_layer(), allocator);
}

TEST(allocations_may_fail)
{
    fail_each_allocation(create_small_layer);
}
