/* Matmul and convolution of integers and of narrow floats. */
#include <math.h>

#include "base/dtype.h"
#include "primitives/convolution/convolution.h"
#include "support/convolution_test.h"

static const struct types {
    rvg_dtype source, weights;
    rvg_accumulation accumulation;
    uint32_t extension;
    double tolerance;
} all_types[] = {
    {RVG_S8, RVG_S8, .tolerance = 2e-7},
    {RVG_U8, RVG_S8, .tolerance = 2e-7},
    {RVG_S8, RVG_U8, .tolerance = 2e-7},
    {RVG_U8, RVG_U8, .tolerance = 2e-7},
    {RVG_F16, RVG_F16, RVG_ACCUMULATE_F32, EXTENSION_ZVFH, 1e-5},
    {RVG_F16, RVG_F16, RVG_ACCUMULATE_F16, EXTENSION_ZVFH, 1e-2},
    {RVG_BF16, RVG_BF16, RVG_ACCUMULATE_F32, EXTENSION_ZVFBFWMA, 1e-5},
};

/* A target that lacks the extension must decline, so that the operands are converted for it. Only
 * dot products convert them as they are read. */
static void run_and_check(struct trial *t, const struct types *types, struct memory_desc result,
                          double (*reference)(const struct trial *, struct position))
{
    bool is_native = (types->extension & ~t->target.extensions) == 0;

    t->desc.attributes.accumulation = types->accumulation;
    if (dtype_is_float(types->source))
        trial_random_post_ops(t, result);
    else
        trial_integer_post_ops(t, result);
    bool ran = trial_run(t, t->desc.kind == PRIMITIVE_CONVOLUTION ? &direct_convolution : NULL);

    ASSERT(ran == is_native || (ran && strcmp(t->implementation, "dots") == 0), "%s",
           rvg_last_error());
    if (ran)
        trial_check(t, reference,
                    primitive_destination(&t->desc)->dtype == RVG_S32 ? 0 : types->tolerance);
    trial_end(t);
}

static double naive_matmul(const struct trial *t, struct position c)
{
    struct position a = c, b = c;
    double sum = 0;

    for (a.at[1] = b.at[0] = 0; a.at[1] < t->desc.args[MATMUL_SOURCE].memory.dims[1];
         b.at[0] = ++a.at[1])
        sum += trial_integer(t, MATMUL_SOURCE, a, MATMUL_SOURCE_ZERO, 0) *
               trial_integer(t, MATMUL_WEIGHTS, b, MATMUL_WEIGHTS_ZERO, c.at[1]);
    return sum;
}

static struct memory_desc random_matrix(struct trial *t, rvg_dtype dtype, int64_t rows,
                                        int64_t columns)
{
    return memory_dense(dtype, 2, (int64_t[]){rows, columns},
                        random_one_in(&t->random, 3) ? (int[]){1, 0} : NULL);
}

TEST_SERIES(matmul, 5 * COUNT_OF(all_types))
{
    static const int64_t shapes[][3] = {
        {1, 40, 128}, {7, 21, 75}, {13, 1, 19}, {8, 270, 5}, {2, 0, 3}};
    const struct types *types = &all_types[_i % COUNT_OF(all_types)];
    const int64_t *shape = shapes[_i / COUNT_OF(all_types)];
    struct trial *t = trial_begin(PRIMITIVE_MATMUL, _i);

    trial_slot(t, MATMUL_SOURCE, random_matrix(t, types->source, shape[0], shape[1]), 0);
    trial_slot(t, MATMUL_WEIGHTS, random_matrix(t, types->weights, shape[1], shape[2]),
               random_one_in(&t->random, 2) ? ARG_CONSTANT : 0);
    if (!dtype_is_float(types->source))
        trial_zero_points(t, MATMUL_SOURCE_ZERO, shape[2]);
    run_and_check(t, types, random_matrix(t, RVG_F32, shape[0], shape[2]), naive_matmul);
}

TEST_SERIES(convolution, 4 * COUNT_OF(all_types))
{
    static const struct layer layers[] = {
        {1, 1, 3, 35, 2, {4, 5}, {{3, 3}, {2, 1}, .pad_begin = {1, 1}, .pad_end = {1, 2}}},
        {2, 2, 5, 9, 1, {8}, {{2}, .dilation = {2}, .pad_begin = {3}}},
        {1, 1, 19, 20, 2, {2, 4}, {{1, 1}}},
        {1, 1, 70, 3, 2, {4, 4}, {{2, 3}, .pad_end = {1, 0}}, .varies = true}};
    const struct types *types = &all_types[_i % COUNT_OF(all_types)];
    struct layer layer = layers[_i / COUNT_OF(all_types)];
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, _i);

    layer.source_type = types->source;
    layer.weights_type = types->weights;
    run_and_check(t, types, trial_convolution(t, layer), naive_convolution);
}

/* Constant weights are summed in runs as long as their magnitudes allow, here of every length. The
 * source is at the end of its range, where a run one step too long would overflow. */
TEST_LOOP(runs_of_extreme_products_sum_exactly, 8)
{
    static const struct layer layers[] = {{1, 1, 131, 37, 1, {11}, {{1}}},
                                          {1, 2, 11, 70, 2, {3, 5}, {{2, 3}}}};
    struct layer layer = layers[_i % 2];
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, _i);
    struct position position = {0};

    layer.source_type = _i & 2 ? RVG_U8 : RVG_S8;
    layer.weights_type = RVG_S8;
    struct memory_desc result = trial_convolution(t, layer);

    trial_drop_slot(t, CONV_WEIGHTS_ZERO);
    do
        trial_set(t, CONV_SOURCE, position, _i & 2 ? 0 : INT8_MIN);
    while (position_next(&position, &t->desc.args[CONV_SOURCE].memory));
    position = (struct position){0};
    do {
        int64_t magnitude = 256 / (2 + position.at[1] / 8 % 9) - random_one_in(&t->random, 9);

        trial_set(t, CONV_WEIGHTS, position,
                  _i & 4 ? (double)-magnitude : fmin((double)magnitude, INT8_MAX));
    } while (position_next(&position, &t->desc.args[CONV_WEIGHTS].memory));
    result.dtype = RVG_S32;
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, result);
    ck_assert(trial_run(t, &direct_convolution));
    trial_check(t, naive_convolution, 0);
    trial_end(t);
}

/* The greatest differences from the zero points, whose sum no float would hold exactly. */
TEST(extreme_integers_sum_exactly)
{
    enum { DEPTH = 301 };
    struct trial *t = trial_begin(PRIMITIVE_MATMUL, 0);

    trial_slot(t, MATMUL_SOURCE, random_matrix(t, RVG_U8, 1, DEPTH), 0);
    trial_slot(t, MATMUL_WEIGHTS, random_matrix(t, RVG_S8, DEPTH, 1), ARG_CONSTANT);
    trial_slot(t, MATMUL_WEIGHTS_ZERO, (struct memory_desc){RVG_S8, 1, {1}}, 0);
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, random_matrix(t, RVG_S32, 1, 1));
    memset(t->args[MATMUL_SOURCE], UINT8_MAX, DEPTH);
    memset(t->args[MATMUL_WEIGHTS], INT8_MIN, DEPTH);
    *t->args[MATMUL_WEIGHTS_ZERO] = INT8_MAX;
    ck_assert(trial_run(t, NULL));
    ck_assert_int_eq((int64_t)trial_get(t, MATMUL_SLOTS, (struct position){0}), -255 * 255 * DEPTH);
    t->desc.args[MATMUL_WEIGHTS_ZERO].memory.dtype = RVG_U8;
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "a zero point does not fit");
    trial_end(t);
}
