/* Convolutions with a second stage. */
#include <math.h>
#include <stdlib.h>

#include "base/util.h"
#include "primitives/window/sliding.h"
#include "support/convolution_test.h"
#include "support/window_test.h"

/* What the second stage reads, worked out once. */
static struct memory_desc inner_memory;
static double *inner_values;

static double *inner_slot(struct position position)
{
    int64_t offset = 0;

    for (int axis = 0; axis < inner_memory.rank; axis++)
        offset += position.at[axis] * inner_memory.strides[axis];
    return &inner_values[offset];
}

static double inner_element(const struct trial *t, struct position position)
{
    (void)t;
    return *inner_slot(position);
}

static void evaluate_inner(const struct trial *t)
{
    const struct attributes *attributes = &t->desc.attributes;
    struct position position = {0};

    inner_values = calloc(memory_elements(&inner_memory), sizeof *inner_values);
    do {
        double sum = naive_convolution(t, position);

        *inner_slot(position) =
            trial_evaluate(t, &attributes->inner, attributes->inner_value, &sum, position);
    } while (position_next(&position, &inner_memory));
}

static double second_stage(const struct trial *t, struct position position)
{
    const struct stage *stage = &t->desc.attributes.stage;

    if (stage->kind == STAGE_POOLING)
        return naive_pool(t, &stage->window, stage->pooling_algorithm, &inner_memory, inner_element,
                          position);
    double sum = t->args[CONV_STAGE_BIAS]
                     ? trial_get(t, CONV_STAGE_BIAS, (struct position){{position.at[1]}})
                     : 0;

    for (int64_t i = 0; i < tap_count(&stage->window, inner_memory.rank); i++) {
        struct tap tap = tap_at(&stage->window, &inner_memory, position, i);

        if (tap.is_inside)
            sum += inner_element(t, tap.input) * trial_get(t, CONV_STAGE_WEIGHTS, tap.weight);
    }
    return sum;
}

static void add_filter(struct trial *t, const struct window *window, int64_t channels)
{
    int64_t dims[RVG_MAX_RANK] = {channels, 1};
    uint64_t flags = random_one_in(&t->random, 4) ? 0 : ARG_CONSTANT;

    memcpy(dims + 2, window->size, sizeof window->size);
    trial_slot(t, CONV_STAGE_WEIGHTS, memory_dense(RVG_F32, inner_memory.rank, dims, NULL), flags);
    if (!random_one_in(&t->random, 3))
        trial_slot(t, CONV_STAGE_BIAS, memory_dense(RVG_F32, 1, dims, NULL), flags);
}

static void run_and_check(struct trial *t)
{
    ASSERT(trial_run(t, &staged_convolution), "%s", rvg_last_error());
    evaluate_inner(t);
    trial_check(t, second_stage, 2e-5);
    free(inner_values);
    trial_end(t);
}

static void check_stages(struct trial *t, struct layer layer, struct stage stage)
{
    struct attributes *attributes = &t->desc.attributes;
    struct memory_desc inner = trial_convolution(t, layer);

    inner_memory = memory_dense(RVG_F32, inner.rank, inner.dims, NULL);
    attributes->stage = stage;
    attributes->inner_value =
        random_one_in(&t->random, 2)
            ? trial_post_op(&attributes->inner, "relu", RESULT(0), NO_VALUE)
            : trial_random_chain(t, &attributes->inner, RESULT(0), &inner_memory,
                                 (int)random_between(&t->random, 0, 2));
    if (stage.kind == STAGE_DEPTHWISE)
        add_filter(t, &stage.window, layer.outputs);

    struct memory_desc result = windowed(&stage.window, &inner_memory, layer.outputs);

    if (stage.kind == STAGE_POOLING && stage.pooling_algorithm == POOL_MAX)
        trial_store(t, &attributes->post, RESULT(0), result); /* it may hold -inf */
    else
        trial_product_post_ops(t, result, 1);
    run_and_check(t);
}

TEST_LOOP(stages_of_any_shape, 24)
{
    static const int64_t channels[] = {1, 7, 16, 37};
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, _i);
    struct stage stage = {.kind = _i % 2 ? STAGE_POOLING : STAGE_DEPTHWISE};
    struct layer layer = {1 + (_i % 5 == 0), 1, 2, .axes = 1 + _i / 8, .window = {{1, 1, 1}}};
    int64_t dims[RVG_MAX_RANK];

    layer.outputs = channels[random_between(&t->random, 0, layer.axes == 3 ? 1 : 3)];
    stage.pooling_algorithm = stage.kind == STAGE_POOLING ? _i % 3 : 0;
    random_window(t, 2 + layer.axes, &stage.window, dims);
    memcpy(layer.size, dims + 2, layer.axes * sizeof *dims);
    if (layer.axes == 3)
        stage.window.stride[0] = stage.window.size[0] * stage.window.dilation[0];
    if (_i % 4 == 3) {
        layer.window.size[0] = 2;
        layer.window.pad_begin[0] = 1;
    }
    check_stages(t, layer, stage);
}

TEST_LOOP(the_ring_wraps_round, 4)
{
    struct stage stage = {square_window(3, 1 + _i / 2, 1),
                          _i % 2 ? STAGE_POOLING : STAGE_DEPTHWISE};

    check_stages(trial_begin(PRIMITIVE_CONVOLUTION, 100 + _i),
                 (struct layer){1, 1, 1, 1, 2, {13, 390}, {{1, 1}}}, stage);
}

TEST_LOOP(a_maximum_after_a_relu_keeps_nan, 2)
{
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, 300);
    struct attributes *attributes = &t->desc.attributes;
    struct memory_desc inner =
        trial_convolution(t, (struct layer){1, 1, 2, 35, 2, {7, 9}, {{1, 1}}});

    inner_memory = memory_dense(RVG_F32, inner.rank, inner.dims, NULL);
    attributes->stage = (struct stage){square_window(3 + 2 * _i, 2, 1), STAGE_POOLING, POOL_MAX};
    attributes->inner_value = trial_post_op(&attributes->inner, "relu", RESULT(0), NO_VALUE);
    trial_set(t, CONV_SOURCE, (struct position){{0, 0, 1, 1}}, -NAN);
    trial_product_post_ops(t, windowed(&attributes->stage.window, &inner, 35), 1);
    run_and_check(t);
}

static void assert_declined(struct layer layer, struct window window, const char *why)
{
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, 400);
    struct memory_desc inner = trial_convolution(t, layer);

    t->target = (struct target){0};
    t->desc.attributes.stage = (struct stage){window, STAGE_POOLING};
    trial_store(t, &t->desc.attributes.post, RESULT(0), windowed(&window, &inner, inner.dims[1]));
    ck_assert(!trial_run(t, &staged_convolution));
    ASSERT(strstr(rvg_last_error(), why), "%s", rvg_last_error());
    trial_end(t);
}

TEST(it_declines_where_separate_steps_are_faster)
{
    struct window pairs = {{2, 2}, {2, 2}, {1, 1}};

    assert_declined((struct layer){1, 2, 2, 2, 2, {4, 4}, {{1, 1}}}, pairs, "groups");
    assert_declined((struct layer){1, 1, 1, 16, 1, {2000}, {{1}}}, pairs, "too few rows");
    assert_declined((struct layer){1, 1, 1, 1, 2, {2, 4200}, {{1, 1}}}, pairs, "do not fit");
}

TEST(channels_go_block_by_block)
{
    check_stages(trial_begin(PRIMITIVE_CONVOLUTION, 200),
                 (struct layer){1, 1, 2, 290, 2, {3, 2}, {{1, 1}}},
                 (struct stage){square_window(3, 1, 1), STAGE_DEPTHWISE});
}
