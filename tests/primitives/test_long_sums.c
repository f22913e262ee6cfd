/* Sums of many equal terms, whose rounding errors do not cancel; and of many random ones, which
 * show that each term is added once. */
#include <math.h>

#include "primitives/long_sum.h"
#include "support/convolution_test.h"

/* What docs/accuracy.md promises for a long sum. */
static const double tolerance = 3e-5;

/* Cases come in pairs, of which the first has equal terms. Random ones need only a few spans. */
static bool has_equal_terms(int index)
{
    return index % 2 == 0;
}

static int64_t length_for(int index, int64_t equal_terms)
{
    return has_equal_terms(index) ? equal_terms : LONGEST_PLAIN_SUM + 2 * SUM_SPAN + 40;
}

static void fill(struct trial *t, int arg, double value)
{
    struct position at = {0};

    do
        trial_set(t, arg, at, value);
    while (position_next(&at, &t->desc.args[arg].memory));
}

static struct memory_desc matrix(rvg_dtype dtype, int64_t rows, int64_t columns, bool transposed)
{
    return memory_dense(dtype, 2, (int64_t[]){rows, columns}, transposed ? (int[]){1, 0} : NULL);
}

static void check(struct trial *t, struct memory_desc result, const char *implementation,
                  double (*reference)(const struct trial *, struct position))
{
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, result);
    ASSERT(trial_run(t, NULL), "%s", rvg_last_error());
    if (implementation)
        ck_assert_str_eq(t->implementation, implementation);
    trial_check(t, reference, tolerance);
    trial_end(t);
}

static double naive_matmul(const struct trial *t, struct position c)
{
    const struct memory_desc *scale = &t->desc.args[MATMUL_WEIGHTS_SCALE].memory;
    int64_t depth = t->desc.args[MATMUL_WEIGHTS].memory.dims[0];
    double sum = 0;

    for (int64_t k = 0; k < depth; k++) {
        double weight = trial_get(t, MATMUL_WEIGHTS, (struct position){{k, c.at[1]}});

        if (memory_is_present(scale))
            weight *= trial_get(t, MATMUL_WEIGHTS_SCALE,
                                (struct position){{k * scale->dims[0] / depth, c.at[1]}});
        sum += weight * trial_get(t, MATMUL_SOURCE, (struct position){{c.at[0], k}});
    }
    return sum;
}

static const struct matmul {
    const char *implementation;
    int64_t rows, columns;
    uint64_t flags;
    bool transposes_source, transposes_weights;
    int64_t group; /* of scaled weights */
} matmuls[] = {
    {"gemm", 1, 7, ARG_CONSTANT},
    {"gemm", 7, 2, ARG_CONSTANT, true},
    {"gemm", 7, 2, 0, true},
    {"gemm", 1, 8},
    {"dots", 2, 1, .transposes_weights = true},
    {"scaled", 1, 3, ARG_CONSTANT, .group = 8},
    {"scaled", 3, 2, ARG_CONSTANT, .group = 8},
};

static struct trial *matmul_trial(const struct matmul *m, int64_t depth)
{
    struct trial *t = trial_begin(PRIMITIVE_MATMUL, depth);

    trial_slot(t, MATMUL_SOURCE, matrix(RVG_F32, m->rows, depth, m->transposes_source), 0);
    trial_slot(t, MATMUL_WEIGHTS,
               matrix(m->group ? RVG_S8 : RVG_F32, depth, m->columns, m->transposes_weights),
               m->flags);
    if (m->group)
        trial_slot(t, MATMUL_WEIGHTS_SCALE, matrix(RVG_F32, depth / m->group, m->columns, false),
                   ARG_CONSTANT);
    return t;
}

TEST_LOOP(products, 2 * COUNT_OF(matmuls))
{
    const struct matmul *m = &matmuls[_i / 2];
    struct trial *t = matmul_trial(m, length_for(_i, m->transposes_weights ? 1 << 21 : 1 << 14));

    if (has_equal_terms(_i)) {
        fill(t, MATMUL_SOURCE, 0.1);
        fill(t, MATMUL_WEIGHTS, 1);
        if (m->group)
            fill(t, MATMUL_WEIGHTS_SCALE, 0.3);
    }
    check(t, matrix(RVG_F32, m->rows, m->columns, false), m->implementation, naive_matmul);
}

TEST(an_infinite_term_gives_an_infinite_sum)
{
    struct trial *t = matmul_trial(&matmuls[0], 2 * LONGEST_PLAIN_SUM);

    trial_set(t, MATMUL_SOURCE, (struct position){{0, 5}}, INFINITY);
    check(t, matrix(RVG_F32, 1, matmuls[0].columns, false), "gemm", naive_matmul);
}

/* A few long segments, many short ones, one alone; a filter, and a depthwise one. */
static const struct layer layers[] = {
    {1, 1, 9001, 2, 1, {3}, {{3}, .dilation = {2}, .pad_begin = {2}}},
    {1, 1, 50, 2, 1, {1001}, {{500}, .dilation = {2}}},
    {1, 1, 30011, 2, 1, {2}, {{1}}},
    {1, 1, 1, 2, 1, {14040}, {{14001}}},
    {1, 3, 1, 1, 1, {20002}, {{20001}}},
};

TEST_LOOP(convolutions, 2 * COUNT_OF(layers))
{
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, _i);
    struct memory_desc result = trial_convolution(t, layers[_i / 2]);

    if (has_equal_terms(_i)) {
        fill(t, CONV_SOURCE, 0.1);
        fill(t, CONV_WEIGHTS, 1);
    }
    check(t, result, NULL, naive_convolution);
}

/* Of a window of one tap. */
static double naive_gradient(const struct trial *t, struct position weight)
{
    double sum = 0;

    for (int64_t x = 0; x < t->desc.args[GRADIENT_SOURCE].memory.dims[2]; x++)
        sum += trial_get(t, GRADIENT_SOURCE, (struct position){{0, 0, x}}) *
               trial_get(t, GRADIENT_OF_RESULT, (struct position){{0, weight.at[0], x}});
    return sum;
}

static struct memory_desc signal_of(int64_t channels, int64_t length)
{
    return memory_channels_last(RVG_F32, 3, (int64_t[]){1, channels, length});
}

TEST_LOOP(gradients_of_weights, 3)
{
    struct trial *t = trial_begin(PRIMITIVE_WEIGHTS_GRADIENT, _i);
    int64_t outputs = 1 + _i / 2, pixels = length_for(_i, outputs > 1 ? 1 << 21 : 1 << 14);

    t->desc.params.convolution = (struct convolution_params){{{1}, {1}, {1}}, 1};
    trial_slot(t, GRADIENT_SOURCE, signal_of(1, pixels), 0);
    trial_slot(t, GRADIENT_OF_RESULT, signal_of(outputs, pixels), 0);
    if (has_equal_terms(_i)) {
        fill(t, GRADIENT_SOURCE, 0.1);
        fill(t, GRADIENT_OF_RESULT, 1);
    }
    check(t, memory_dense(RVG_F32, 3, (int64_t[]){outputs, 1, 1}, NULL),
          outputs > 1 ? "gemm" : "depthwise", naive_gradient);
}

/* The window is all of the source but for one pixel fewer than the result has. */
static double naive_mean(const struct trial *t, struct position result)
{
    int64_t length =
        t->desc.args[SOURCE].memory.dims[2] - primitive_destination(&t->desc)->dims[2] + 1;
    double sum = 0;

    for (int64_t i = 0; i < length; i++, result.at[2]++)
        sum += trial_get(t, SOURCE, result);
    return sum / (double)length;
}

TEST_LOOP(average_pooling, 2)
{
    struct trial *t = trial_begin(PRIMITIVE_POOLING, _i);
    int64_t taps = length_for(_i, 1 << 14);

    t->desc.params.pooling = (struct pooling_params){{{taps}, {1}, {1}}, POOL_AVERAGE_WITH_PADDING};
    trial_slot(t, SOURCE, signal_of(3, taps + 1), 0);
    if (has_equal_terms(_i))
        fill(t, SOURCE, 0.1);
    check(t, signal_of(3, 2), NULL, naive_mean);
}

static double first_member(const struct trial *t, struct position result)
{
    return trial_get(t, SOURCE, result);
}

/* All members of a group lie at one address. */
TEST(a_mean_down_columns)
{
    struct trial *t = trial_begin(PRIMITIVE_REDUCTION, 0);
    struct memory_desc row = matrix(RVG_F32, 1, 8, false);

    t->desc.params.reduction.algorithm = REDUCE_MEAN;
    trial_slot(t, SOURCE, row, 0);
    fill(t, SOURCE, 0.1);
    t->desc.args[SOURCE].memory.dims[0] = 1 << 22;
    t->desc.args[SOURCE].memory.strides[0] = 0;
    check(t, row, NULL, first_member);
}
