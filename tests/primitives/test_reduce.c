/* Softmax, normalisation and reduction. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "primitives/primitive.h"
#include "support/failing_allocator.h"
#include "support/primitive_test.h"

struct shape {
    struct memory_desc source;
    uint32_t axes;
};

/* Between them these have blocks, slices and slices shared among threads, in both directions. */
static const struct {
    int64_t dims[3];
    uint32_t axes;
} large_shapes[] = {
    {{1, 1, 33001}, 4}, {{1, 259, 129}, 2}, {{1, 300, 9}, 2},
    {{1, 41, 130}, 4},  {{1, 700, 5}, 4},   {{2, 2, 4100}, 5},
};

enum { SHAPES = 40 + COUNT_OF(large_shapes) };

static struct shape shape_numbered(struct trial *t, size_t number)
{
    if (number < COUNT_OF(large_shapes))
        return (struct shape){memory_dense(RVG_F32, 3, large_shapes[number].dims, NULL),
                              large_shapes[number].axes};

    int rank = random_between(&t->random, 1, 4);
    uint32_t axes = random_one_in(&t->random, 2) ? 1 << random_between(&t->random, 0, rank - 1)
                                                 : random_between(&t->random, 1, (1 << rank) - 1);

    return (struct shape){trial_random_memory(t, rank, 900), axes};
}

static struct memory_desc rows_of(struct shape shape)
{
    for (int axis = 0; axis < shape.source.rank; axis++)
        if (shape.axes >> axis & 1)
            shape.source.dims[axis] = 1;
    return memory_dense(RVG_F32, shape.source.rank, shape.source.dims, NULL);
}

/* The reference's totals for each row. */
static struct totals {
    double count, sum, product, greatest, least, sizes, squares;
    double deviations, weights; /* about the mean, and the greatest */
} *totals;
static struct memory_desc rows;

static struct totals *totals_at(struct position position)
{
    int64_t index = 0;

    for (int axis = 0; axis < rows.rank; axis++)
        index += position.at[axis] * rows.strides[axis];
    return &totals[index];
}

static double element(const struct trial *t, struct position position)
{
    const struct attributes *attributes = &t->desc.attributes;
    double source = trial_get(t, SOURCE, position);

    return trial_evaluate(t, &attributes->inner, attributes->inner_value, source, position);
}

static void find_totals(const struct trial *t, struct shape shape)
{
    struct position position = {0};

    rows = rows_of(shape);
    free(totals);
    totals = malloc(memory_elements(&rows) * sizeof *totals);
    for (int64_t i = 0; i < memory_elements(&rows); i++)
        totals[i] = (struct totals){.product = 1, .greatest = -INFINITY, .least = INFINITY};
    for (int64_t i = 0; i < memory_elements(&shape.source); i++) {
        struct totals *total = totals_at(position);
        double x = element(t, position);

        total->count++;
        total->sum += x;
        total->product *= x;
        total->greatest = isnan(x) || x > total->greatest ? x : total->greatest;
        total->least = isnan(x) || x < total->least ? x : total->least;
        total->sizes += fabs(x);
        total->squares += x * x;
        position_next(&position, &shape.source);
    }
    for (int64_t i = 0; i < memory_elements(&shape.source); i++) {
        struct totals *total = totals_at(position);
        double x = element(t, position), deviation = x - total->sum / total->count;

        total->deviations += deviation * deviation;
        if (t->desc.kind == PRIMITIVE_SOFTMAX)
            total->weights += exp(x - total->greatest);
        position_next(&position, &shape.source);
    }
}

static void rescale_source(struct trial *t, double scale, double offset)
{
    const struct memory_desc *source = &t->desc.args[SOURCE].memory;
    struct position position = {0};

    do
        trial_set(t, SOURCE, position, trial_get(t, SOURCE, position) * scale + offset);
    while (position_next(&position, source));
}

static void add_post_ops(struct trial *t, struct memory_desc destination)
{
    if (memory_elements(&destination) > 1000)
        trial_store(t, &t->desc.attributes.post, RESULT_VALUE, destination);
    else
        trial_random_post_ops(t, destination);
}

static void run_and_check(struct trial *t, struct shape shape,
                          double (*reference)(const struct trial *, struct position))
{
    ASSERT(trial_run(t, NULL), "declined: %s", rvg_last_error());
    find_totals(t, shape);
    trial_check(t, reference, 3e-6);
}

static double naive_softmax(const struct trial *t, struct position position)
{
    const struct softmax_params *params = &t->desc.params.softmax;
    const struct totals *total = totals_at(position);
    double shifted = element(t, position) - total->greatest;

    if (params->masked_row_is_zero && total->greatest == -INFINITY)
        return params->logarithm ? -INFINITY : 0;
    return params->logarithm ? shifted - log(total->weights) : exp(shifted) / total->weights;
}

TEST_SERIES(softmax_on_any_axes, SHAPES)
{
    struct trial *t = trial_begin(PRIMITIVE_SOFTMAX, _i);
    struct shape shape = shape_numbered(t, _i);

    t->desc.params.softmax = (struct softmax_params){shape.axes, _i % 3 == 2};
    trial_slot(t, SOURCE, shape.source, 0);
    rescale_source(t, 6, _i % 2 ? 500 : -500);
    add_post_ops(t, shape.source);
    run_and_check(t, shape, naive_softmax);
    trial_end(t);
}

/* Neither the rows nor each thread's share of them are whole blocks. */
TEST_SERIES(softmax_of_many_rows, 3)
{
    static const int64_t dims[][2] = {{701, 13}, {67, 129}, {10, 1030}};
    struct trial *t = trial_begin(PRIMITIVE_SOFTMAX, _i);
    struct shape shape = {memory_dense(RVG_F32, 2, dims[_i], NULL), 2};

    t->desc.params.softmax = (struct softmax_params){shape.axes, false, _i == 1};
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, shape.source);
    shape.source.strides[0] += 3;
    trial_slot(t, SOURCE, shape.source, 0);
    rescale_source(t, 50, 100);
    trial_set(t, SOURCE, (struct position){{9, 5}}, NAN);
    for (int64_t i = 0; i < dims[_i][1]; i++)
        trial_set(t, SOURCE, (struct position){{4, i}}, -INFINITY);
    run_and_check(t, shape, naive_softmax);
    trial_end(t);
}

/* Eight rows of 70, along or across memory. The first six have unusual elements. */
static struct shape awkward_rows(struct trial *t, bool as_columns)
{
    static const double odd_ones[] = {-INFINITY, NAN, -NAN, INFINITY, -3e38};
    struct shape shape = {
        memory_dense(RVG_F32, 2, (int64_t[]){8, 70}, as_columns ? (int[]){1, 0} : NULL), 2};

    trial_slot(t, SOURCE, shape.source, 0);
    for (int64_t i = 0; i < 70; i++)
        trial_set(t, SOURCE, (struct position){{5, i}}, -INFINITY);
    for (size_t i = 0; i < COUNT_OF(odd_ones); i++)
        trial_set(t, SOURCE, (struct position){{i, 17 * i}}, odd_ones[i]);
    return shape;
}

TEST_SERIES(softmax_of_masked_rows_infinities_and_nan, 8)
{
    struct trial *t = trial_begin(PRIMITIVE_SOFTMAX, _i);
    struct shape shape = awkward_rows(t, _i & 1);

    t->desc.params.softmax = (struct softmax_params){shape.axes, _i >> 1 & 1, _i >> 2};
    trial_set(t, SOURCE, (struct position){{4, 68}}, -200); /* keeps the tolerance meaningful */
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, shape.source);
    run_and_check(t, shape, naive_softmax);
    ck_assert(_i & 2 || trial_get(t, SOURCE_SLOTS, (struct position){0}) == 0);
    trial_end(t);
}

static double mean_at(const struct trial *t, struct position position)
{
    const struct totals *total = totals_at(position);

    return t->desc.params.normalization.centred ? total->sum / total->count : 0;
}

static double variance_at(const struct trial *t, struct position position)
{
    const struct totals *total = totals_at(position);

    return (t->desc.params.normalization.centred ? total->deviations : total->squares) /
           total->count;
}

static double naive_normalization(const struct trial *t, struct position position)
{
    double y = (element(t, position) - mean_at(t, position)) /
               sqrt(variance_at(t, position) + t->desc.params.normalization.epsilon);

    if (t->args[NORM_SCALE])
        y *= trial_get(t, NORM_SCALE, position);
    return t->args[NORM_SHIFT] ? y + trial_get(t, NORM_SHIFT, position) : y;
}

static void check_written(const struct trial *t, int arg,
                          double (*reference)(const struct trial *, struct position))
{
    struct position position = {0};

    while (t->args[arg]) {
        double got = trial_get(t, arg, position), want = reference(t, position);

        ASSERT(fabs(got - want) <= 2e-6 * (1 + fabs(want)), "argument %d is %.9g, not %.9g", arg,
               got, want);
        if (!position_next(&position, &t->desc.args[arg].memory))
            break;
    }
}

static void add_optional_slots(struct trial *t, struct shape shape)
{
    struct memory_desc operand = shape.source;

    for (int axis = 0; axis < operand.rank; axis++)
        if (random_one_in(&t->random, 2))
            operand.strides[axis] = 0;
    for (int slot = NORM_SCALE; slot < NORM_SLOTS; slot++)
        if (!random_one_in(&t->random, 3))
            trial_slot(t, slot, slot < NORM_MEAN ? operand : rows_of(shape),
                       slot < NORM_MEAN ? 0 : ARG_WRITTEN);
}

/* Returns the argument that the sum is stored to. */
static int add_residual(struct trial *t, struct memory_desc dims)
{
    struct attributes *attributes = &t->desc.attributes;

    attributes->inner_value =
        trial_post_op(&attributes->inner, "add", RESULT_VALUE, trial_operand(t, dims));
    trial_store(t, &attributes->inner, attributes->inner_value, dims);
    return attributes->inner.stores[0].arg;
}

TEST_SERIES(normalization_on_any_axes, SHAPES)
{
    struct trial *t = trial_begin(PRIMITIVE_NORMALIZATION, _i);
    struct shape shape = shape_numbered(t, _i);

    t->desc.params.normalization = (struct normalization_params){shape.axes, _i % 4 != 3, 0.01f};
    trial_slot(t, NORM_SOURCE, shape.source, 0);
    add_optional_slots(t, shape);

    int sum = _i % 3 == 2 ? add_residual(t, shape.source) : 0;

    add_post_ops(t, shape.source);
    t->in_place &= !sum && !t->args[NORM_MEAN] && !t->args[NORM_VARIANCE];
    run_and_check(t, shape, naive_normalization);
    check_written(t, NORM_MEAN, mean_at);
    check_written(t, NORM_VARIANCE, variance_at);
    if (sum)
        check_written(t, sum, element);
    trial_end(t);
}

/* [images, pixels, groups, channels of a group], of which the second and the last are folded. */
TEST_SERIES(group_norms_of_channels_last_images, 4)
{
    static const int64_t dims[][4] = {
        {1, 30, 8, 2}, {3, 7, 32, 10}, {1, 1100, 6, 5}, {70, 3, 2, 4}};
    struct trial *t = trial_begin(PRIMITIVE_NORMALIZATION, _i);
    struct shape shape = {memory_dense(RVG_F32, 4, dims[_i], NULL), 1 << 1 | 1 << 3};

    t->desc.params.normalization = (struct normalization_params){shape.axes, true, 0.01f};
    trial_slot(t, NORM_SOURCE, shape.source, 0);
    if (_i == 3)
        add_residual(t, shape.source);
    add_post_ops(t, shape.source);
    t->in_place &= _i != 3;
    run_and_check(t, shape, naive_normalization);
    trial_end(t);
}

/* With a scale of 0 every element is the mean. */
TEST_SERIES(an_offset_costs_no_accuracy, 4)
{
    struct trial *t = trial_begin(PRIMITIVE_NORMALIZATION, _i);
    struct shape shape = {memory_dense(RVG_F32, 2, (int64_t[]){77, 51}, NULL), 1 << _i % 2};

    t->desc.params.normalization = (struct normalization_params){shape.axes, true, 1e-5f};
    trial_slot(t, NORM_SOURCE, shape.source, 0);
    trial_slot(t, NORM_SHIFT, shape.source, 0);
    rescale_source(t, _i < 2, 30000.3);
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, shape.source);
    run_and_check(t, shape, naive_normalization);
    trial_end(t);
}

static double naive_reduction(const struct trial *t, struct position position)
{
    const struct totals *total = totals_at(position);
    const double results[] = {
        [REDUCE_SUM] = total->sum,         [REDUCE_MEAN] = total->sum / total->count,
        [REDUCE_MAX] = total->greatest,    [REDUCE_MIN] = total->least,
        [REDUCE_PRODUCT] = total->product, [REDUCE_L1] = total->sizes,
        [REDUCE_L2] = sqrt(total->squares)};

    return results[t->desc.params.reduction.algorithm];
}

enum { ALGORITHMS = REDUCE_L2 + 1 };

TEST_SERIES(reduction_on_any_axes, SHAPES + ALGORITHMS)
{
    struct trial *t = trial_begin(PRIMITIVE_REDUCTION, _i);
    struct shape shape = shape_numbered(t, _i);
    bool multiplies = _i % ALGORITHMS == REDUCE_PRODUCT;

    t->desc.params.reduction.algorithm = _i % ALGORITHMS;
    trial_slot(t, SOURCE, shape.source, 0);
    rescale_source(t, multiplies ? 0.1 : 1, multiplies ? 1 : 0.5);
    add_post_ops(t, rows_of(shape));
    run_and_check(t, shape, naive_reduction);
    trial_end(t);
}

TEST_SERIES(extremes_keep_nan_and_infinities, 4)
{
    struct trial *t = trial_begin(PRIMITIVE_REDUCTION, _i);
    struct shape shape = awkward_rows(t, _i & 1);

    t->desc.params.reduction.algorithm = _i & 2 ? REDUCE_MAX : REDUCE_MIN;
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, rows_of(shape));
    ck_assert(trial_run(t, NULL));
    find_totals(t, shape);
    trial_check(t, naive_reduction, 0);
    trial_end(t);
}

/* Short rows are unrolled, with a last strip of any length, and longer ones loop. */
static const int64_t row_lengths[] = {8, 19, 20, 31, 32, 33, 49, 80, 113, 256, 257, 520};

/* Operands that skip the middle axis change their stride every five rows. */
TEST_SERIES(folds_between_two_chains, 6 * COUNT_OF(row_lengths))
{
    static const struct {
        enum primitive_kind kind;
        double (*reference)(const struct trial *, struct position);
    } kinds[] = {{PRIMITIVE_SOFTMAX, naive_softmax},
                 {PRIMITIVE_NORMALIZATION, naive_normalization},
                 {PRIMITIVE_REDUCTION, naive_reduction}};
    int kind = _i % 3, variant = _i / 3 % 2;
    struct trial *t = trial_begin(kinds[kind].kind, _i);
    struct attributes *attributes = &t->desc.attributes;
    struct shape shape = {memory_dense(RVG_F32, 3, (int64_t[]){3, 5, row_lengths[_i / 6]}, NULL),
                          4};
    struct memory_desc mask = shape.source;
    int stored = 0;

    if (t->desc.kind == PRIMITIVE_SOFTMAX)
        t->desc.params.softmax = (struct softmax_params){shape.axes, _i % 4 == 3};
    else if (t->desc.kind == PRIMITIVE_NORMALIZATION)
        t->desc.params.normalization =
            (struct normalization_params){shape.axes, _i % 8 != 4, 0.01f};
    else
        t->desc.params.reduction.algorithm = _i % 4 == 1 ? REDUCE_MAX : REDUCE_L2;
    trial_slot(t, SOURCE, shape.source, 0);
    if (t->desc.kind == PRIMITIVE_NORMALIZATION)
        add_optional_slots(t, shape);
    mask.strides[1] = 0;
    attributes->inner_value = trial_random_chain(
        t, &attributes->inner,
        trial_post_op(&attributes->inner, "add", RESULT_VALUE, trial_operand(t, mask)),
        &shape.source, variant ? 0 : 2);
    if (variant) {
        trial_store(t, &attributes->inner, attributes->inner_value, shape.source);
        stored = attributes->inner.stores[0].arg;
    }
    trial_random_post_ops(t, t->desc.kind == PRIMITIVE_REDUCTION ? rows_of(shape) : shape.source);
    t->in_place &= !stored && t->desc.kind == PRIMITIVE_SOFTMAX;
    run_and_check(t, shape, kinds[kind].reference);
    if (stored)
        check_written(t, stored, element);
    if (t->desc.kind == PRIMITIVE_NORMALIZATION) {
        check_written(t, NORM_MEAN, mean_at);
        check_written(t, NORM_VARIANCE, variance_at);
    }
    trial_end(t);
}

/* Select(IsNaN(p), 0, p) has a shortcut, which another fill or a second reader of p must not take.
 */
TEST_SERIES(a_guard_turns_rows_of_nan_into_its_fill, 6)
{
    struct trial *t = trial_begin(PRIMITIVE_SOFTMAX, _i);
    struct shape shape = awkward_rows(t, _i & 1);
    struct post_ops *post = &t->desc.attributes.post;
    struct value is_nan = trial_post_op(post, "isnan", RESULT_VALUE, NO_VALUE);
    struct value guarded = trial_post_op(post, "select", is_nan, (struct value){VALUE_PARAM, 0});

    t->desc.params.softmax.axes = shape.axes;
    post->ops[0].dtype = RVG_BOOLEAN;
    post->ops[1].inputs[2] = RESULT_VALUE;
    post->ops[1].params[0] = _i / 2 == 1 ? 0.5f : 0;
    trial_store(t, post, guarded, shape.source);
    if (_i / 2 == 2)
        trial_store(t, post, RESULT_VALUE, shape.source);
    ck_assert(trial_run(t, NULL));
    find_totals(t, shape);
    for (struct position at = {0}; at.at[0] < 8; at.at[0]++)
        for (at.at[1] = 0; at.at[1] < 70; at.at[1]++) {
            double p = naive_softmax(t, at);

            ck_assert_double_eq_tol(trial_get(t, post->stores[0].arg, at),
                                    isnan(p) ? post->ops[1].params[0] : p, 1e-7);
            ck_assert(_i / 2 < 2 || !isnan(trial_get(t, post->stores[1].arg, at)) == !isnan(p));
        }
    trial_end(t);
}

/* No result shows this, so the test looks for the kernel. */
TEST_SERIES(an_in_order_core_pipelines_rows_that_fit_l1, 4)
{
    struct trial *t = trial_begin(_i % 2 ? PRIMITIVE_NORMALIZATION : PRIMITIVE_SOFTMAX, _i);
    struct memory_desc source = memory_dense(RVG_F32, 2, (int64_t[]){16, _i < 2 ? 90 : 4000}, NULL);
    struct primitive_factory factory = {0};
    struct primitive *primitive;
    bool is_pipelined = false;

    if (_i % 2)
        t->desc.params.normalization = (struct normalization_params){2, true, 1e-5f};
    else
        t->desc.params.softmax.axes = 2;
    trial_slot(t, SOURCE, source, 0);
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, source);
    ASSERT_OK(target_parse("rv64gcv_zvl256b:x60", &factory.target));
    ASSERT_OK(primitive_create(&factory, &t->desc, NULL, &primitive));
    FOR_EACH (const struct generated_kernel, kernel, primitive->plan.kernels.generated)
        is_pipelined |= strcmp(kernel->name, "pipelined_sweeps") == 0;
    ck_assert_int_eq(is_pipelined, _i < 2);
    shared_release(primitive);
    trial_end(t);
}

/* Each row comes in three parts, and only the first has the NaN. */
TEST(a_nan_survives_later_parts)
{
    struct trial *t = trial_begin(PRIMITIVE_REDUCTION, 0);
    struct shape shape = {memory_dense(RVG_F32, 3, (int64_t[]){3, 2, 40}, NULL), 5};

    t->desc.params.reduction.algorithm = REDUCE_MAX;
    trial_slot(t, SOURCE, shape.source, 0);
    trial_set(t, SOURCE, (struct position){{0, 1, 7}}, NAN);
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, rows_of(shape));
    run_and_check(t, shape, naive_reduction);
    trial_end(t);
}

TEST_SERIES(a_reduction_of_nothing_is_its_identity, ALGORITHMS)
{
    struct trial *t = trial_begin(PRIMITIVE_REDUCTION, _i);
    struct shape shape = {memory_dense(RVG_F32, 3, (int64_t[]){2, 0, 3}, NULL), 2};

    t->desc.params.reduction.algorithm = _i;
    trial_slot(t, SOURCE, shape.source, 0);
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, rows_of(shape));
    run_and_check(t, shape, naive_reduction);
    trial_end(t);
}

TEST_SERIES(dims_that_do_not_fit_are_refused, 3)
{
    static const enum primitive_kind kinds[] = {PRIMITIVE_SOFTMAX, PRIMITIVE_NORMALIZATION,
                                                PRIMITIVE_REDUCTION};
    struct trial *t = trial_begin(kinds[_i], 0);

    trial_slot(t, SOURCE, memory_dense(RVG_F32, 2, (int64_t[]){4, 5}, NULL), 0);
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE,
                memory_dense(RVG_F32, 2, (int64_t[]){4, 6}, NULL));
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "the source's");
    trial_end(t);
}

static rvg_status create_normalization(const rvg_allocator *allocator)
{
    struct trial *t = trial_begin(PRIMITIVE_NORMALIZATION, 1);
    struct shape shape = {memory_dense(RVG_F32, 2, (int64_t[]){3, 40}, NULL), 2};

    t->desc.params.normalization = (struct normalization_params){shape.axes, true, 1e-5f};
    trial_slot(t, NORM_SOURCE, shape.source, 0);
    add_residual(t, shape.source);
    add_post_ops(t, shape.source);
    return trial_create_and_end(t, allocator);
}

TEST(allocations_may_fail)
{
    fail_each_allocation(create_normalization);
}
