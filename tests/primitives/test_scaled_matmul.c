/* Matmul and gather with weights that are 4- or 8-bit integers. */
#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "base/util.h"
#include "support/failing_allocator.h"
#include "support/product_test.h"

struct sizes {
    int64_t rows, groups, group, columns;
    int64_t batches; /* 0 for one or two */
};

static double integer_of(const struct trial *t, int slot, struct position position)
{
    const struct memory_desc *weights = &t->desc.args[slot].memory;
    int64_t index = 0;

    for (int axis = 0; axis < weights->rank; axis++)
        index += position.at[axis] * weights->strides[axis];
    if (dtype_bytes(weights->dtype))
        return trial_get(t, slot, position);
    int nibble = (uint8_t)t->args[slot][index / 2] >> (index % 2 ? 4 : 0) & 15;

    return weights->dtype == RVG_S4 && nibble > 7 ? nibble - 16 : nibble;
}

static double naive_matmul(const struct trial *t, struct position c)
{
    int64_t depth = t->desc.args[MATMUL_WEIGHTS].memory.dims[1];
    int64_t group = depth / t->desc.args[MATMUL_WEIGHTS_SCALE].memory.dims[1];
    double sum = t->args[MATMUL_BIAS] ? trial_get(t, MATMUL_BIAS, c) : 0;

    for (int64_t k = 0; k < depth; k++) {
        struct position at = {{0, k / group, c.at[2]}};
        double zero = t->args[MATMUL_WEIGHTS_ZERO] ? trial_get(t, MATMUL_WEIGHTS_ZERO, at)
                                                   : t->desc.params.matmul.weights_zero;

        sum += trial_get(t, MATMUL_SOURCE, (struct position){{c.at[0], c.at[1], k}}) *
               (integer_of(t, MATMUL_WEIGHTS, (struct position){{0, k, c.at[2]}}) - zero) *
               trial_get(t, MATMUL_WEIGHTS_SCALE, at);
    }
    return sum;
}

/* One matrix, perhaps transposed, for all batches. */
static struct memory_desc shared(struct trial *t, rvg_dtype dtype, int64_t batches, int64_t rows,
                                 int64_t columns)
{
    struct memory_desc memory =
        memory_dense(dtype, 3, (int64_t[]){1, rows, columns},
                     random_one_in(&t->random, 2) ? (int[]){0, 2, 1} : NULL);

    memory.dims[0] = batches;
    return memory;
}

static struct trial *scaled_trial(struct sizes s, rvg_dtype dtype, uint64_t seed)
{
    struct trial *t = trial_begin(PRIMITIVE_MATMUL, seed);
    int64_t batches = s.batches ? s.batches : 1 + random_one_in(&t->random, 5),
            depth = s.groups * s.group;
    struct memory_desc source = memory_dense(RVG_F32, 3, (int64_t[]){batches, s.rows, depth}, NULL);
    struct memory_desc result =
        memory_dense(RVG_F32, 3, (int64_t[]){batches, s.rows, s.columns}, NULL);

    trial_slot(t, MATMUL_SOURCE, trial_widen(t, source), 0);
    trial_slot(t, MATMUL_WEIGHTS, shared(t, dtype, batches, depth, s.columns), ARG_CONSTANT);
    trial_slot(t, MATMUL_WEIGHTS_SCALE,
               shared(t, seed % 3 ? RVG_F32 : RVG_F16, batches, s.groups, s.columns), ARG_CONSTANT);
    if (!random_one_in(&t->random, 3))
        trial_slot(t, MATMUL_WEIGHTS_ZERO,
                   shared(t, seed % 5 ? RVG_S8 : RVG_U8, batches, s.groups, s.columns),
                   ARG_CONSTANT);
    else
        t->desc.params.matmul.weights_zero =
            (int[]){0, 8, -3, 128}[random_between(&t->random, 0, 3)];
    if (random_one_in(&t->random, 2))
        trial_slot(t, MATMUL_BIAS, result, 0);
    trial_product_post_ops(t, result, 2);
    return t;
}

static const rvg_dtype integer_types[] = {RVG_S4, RVG_U4, RVG_S8, RVG_U8};
static const struct sizes shapes[] = {
    {1, 3, 32, 70}, {2, 1, 140, 5}, {1, 1, 4, 530}, {7, 2, 12, 37}, {5, 5, 64, 3}};

TEST_SERIES(integers_are_decoded, COUNT_OF(integer_types) * COUNT_OF(shapes))
{
    struct trial *t = scaled_trial(shapes[_i / 4], integer_types[_i % 4], _i);

    ASSERT(trial_run(t, NULL), "%s", rvg_last_error());
    trial_check(t, naive_matmul, 1e-5);
    trial_end(t);
}

static void run_rounded(struct trial *t)
{
    ASSERT(trial_run(t, NULL), "%s", rvg_last_error());
    ck_assert_str_eq(t->implementation, target_has_rvv(&t->target) ? "rounded" : "scaled");
}

/* The error is less than f16's, also where a block is all zeros. NaN still spreads. */
TEST_SERIES(rows_may_be_rounded, COUNT_OF(integer_types) * COUNT_OF(shapes))
{
    struct trial *t = scaled_trial(shapes[_i / 4], integer_types[_i % 4], 100 + _i);

    t->desc.attributes.fpmath = _i % 3 ? RVG_FPMATH_F16 : RVG_FPMATH_ANY;
    for (int64_t k = 0; _i < 2 && k < 32; k++)
        trial_set(t, MATMUL_SOURCE, (struct position){{0, 0, k}}, 0);
    if (_i == 4 || _i == 5)
        trial_set(t, MATMUL_SOURCE, (struct position){{0, 1, 9}}, NAN);
    run_rounded(t);
    trial_check(t, naive_matmul, 3e-4);
    trial_end(t);
}

/* Every height of tile, short blocks, groups of several blocks, more than one band, and regions
 * with gaps between their batches. */
static const struct sizes coarse_shapes[] = {{1, 3, 32, 70},  {2, 2, 64, 5},   {3, 1, 256, 9},
                                             {4, 3, 16, 33},  {7, 2, 12, 37},  {70, 1, 4, 66},
                                             {1, 1, 8, 2100}, {3, 2, 8, 5, 7}, {9, 1, 4, 3, 12}};

/* A step of at most 1/127 of the peak leaves an error of about 1/500 of a term's size. */
TEST_SERIES(rows_may_be_rounded_coarsely, 2 * COUNT_OF(coarse_shapes))
{
    struct trial *t = scaled_trial(coarse_shapes[_i / 2], integer_types[_i % 2], 200 + _i);

    t->desc.params.matmul.may_round_to_s8 = true;
    for (int64_t k = 0; _i < 2 && k < 32; k++)
        trial_set(t, MATMUL_SOURCE, (struct position){{0, 0, k}}, 0);
    if (_i == 6 || _i == 7)
        trial_set(t, MATMUL_SOURCE, (struct position){{0, 1, 9}}, NAN);
    run_rounded(t);
    trial_check(t, naive_matmul, 5e-3);
    trial_end(t);
}

/* Where there are matrix instructions, they take these: short tiles, a cut depth, and two bands. */
static const struct sizes tall_shapes[] = {
    {7, 1, 32, 70}, {9, 3, 64, 5}, {8, 25, 32, 17}, {66, 1, 32, 18}, {10, 1, 256, 33}};

TEST_SERIES(many_rows_may_be_rounded_to_bytes, 4 * COUNT_OF(tall_shapes))
{
    struct trial *t = scaled_trial(tall_shapes[_i / 4], integer_types[_i % 2], 300 + _i);

    t->desc.params.matmul.may_round_to_s8 = true;
    for (int64_t k = 0; _i < 2 && k < 32; k++)
        trial_set(t, MATMUL_SOURCE, (struct position){{0, 0, k}}, 0);
    if (_i == 6 || _i == 7)
        trial_set(t, MATMUL_SOURCE, (struct position){{0, 1, 9}}, NAN);
    run_rounded(t);
    trial_check(t, naive_matmul, 8e-3);
    trial_end(t);
}

/* One block of 32 and no post-ops. The weights are the lowest and the highest in turn. */
static struct trial *block_trial(rvg_dtype dtype, int64_t rows)
{
    struct trial *t = trial_begin(PRIMITIVE_MATMUL, 0);
    int lowest = dtype == RVG_S4 ? 0x88 : 0;

    trial_slot(t, MATMUL_SOURCE, memory_dense(RVG_F32, 3, (int64_t[]){1, rows, 32}, NULL), 0);
    trial_slot(t, MATMUL_WEIGHTS, memory_dense(dtype, 3, (int64_t[]){1, 32, 2}, NULL),
               ARG_CONSTANT);
    trial_slot(t, MATMUL_WEIGHTS_SCALE, memory_dense(RVG_F32, 3, (int64_t[]){1, 1, 2}, NULL),
               ARG_CONSTANT);
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE,
                memory_dense(RVG_F32, 3, (int64_t[]){1, rows, 2}, NULL));
    memset(t->args[MATMUL_WEIGHTS], lowest ^ 0xf0, 32);
    t->desc.params.matmul = (struct matmul_params){dtype == RVG_S4 ? 0 : 8, true};
    return t;
}

/* Row r has r + 1 equal elements, of either sign. The second half puts them just above ties. */
TEST_SERIES(the_largest_sums_do_not_overflow, 4)
{
    struct trial *t = block_trial(integer_types[_i % 2], 32);

    t->target.extensions &= ~EXTENSION_XSMTVDOT; /* whose sums have 32 bits */
    for (int64_t r = 0; r < 32; r++)
        for (int64_t k = 0; k < 32; k++) {
            double tie = k == 0 ? 4079 - 127.501 * (double)r : 127.501;

            trial_set(t, MATMUL_SOURCE, (struct position){{0, r, k}},
                      (k > r    ? 0
                       : _i < 2 ? 1e30
                                : tie) *
                          (r % 2 ? -1 : 1));
        }
    run_rounded(t);
    trial_check(t, naive_matmul, 4e-3);
    trial_end(t);
}

/* An outlier leaves 8 bits no step for the small elements beside it. */
TEST(small_elements_count_beside_a_large_one)
{
    struct trial *t = block_trial(RVG_U4, 1);

    for (int64_t k = 0; k < 32; k++)
        trial_set(t, MATMUL_SOURCE, (struct position){{0, 0, k}}, k == 5 ? 4079 - 31 * 10 : 10);
    run_rounded(t);
    trial_check(t, naive_matmul, 1e-6);
    trial_end(t);
}

TEST(an_infinite_element_gives_no_number)
{
    struct trial *t = block_trial(RVG_U4, 2);

    trial_set(t, MATMUL_SOURCE, (struct position){{0, 1, 3}}, -INFINITY);
    run_rounded(t);
    for (int64_t i = 0; i < 4; i++)
        ck_assert(!isfinite(trial_get(t, MATMUL_SLOTS, (struct position){{0, i / 2, i % 2}})) ==
                  (i >= 2));
    trial_end(t);
}

static double naive_gather(const struct trial *t, struct position c)
{
    const struct memory_desc *table = &t->desc.args[GATHER_DATA].memory;
    int64_t group = table->dims[1] / t->desc.args[GATHER_SCALE].memory.dims[1];
    int64_t index = (int64_t)trial_get(t, GATHER_INDICES, (struct position){{c.at[0], c.at[1]}});
    int64_t row = (index + table->dims[0]) % table->dims[0];
    struct position at = {{row, c.at[2] / group}};
    double zero = t->args[GATHER_ZERO] ? trial_get(t, GATHER_ZERO, at)
                                       : (double)t->desc.params.gather.data_zero;

    return (integer_of(t, GATHER_DATA, (struct position){{row, c.at[2]}}) - zero) *
           trial_get(t, GATHER_SCALE, at);
}

/* The table has a row for each of the product's columns. */
static struct trial *gather_trial(struct sizes s, rvg_dtype dtype, uint64_t seed)
{
    struct trial *t = trial_begin(PRIMITIVE_GATHER, seed);
    int64_t depth = s.groups * s.group, groups[] = {s.columns, s.groups};
    const int *order = seed % 3 ? NULL : (int[]){1, 0};
    struct memory_desc indices =
        memory_dense(seed % 2 ? RVG_S32 : RVG_S64, 2, (int64_t[]){2, s.rows}, order);
    struct position position = {0};

    trial_slot(t, GATHER_DATA, memory_dense(dtype, 2, (int64_t[]){s.columns, depth}, order),
               ARG_CONSTANT);
    trial_slot(t, GATHER_SCALE, memory_dense(seed % 5 ? RVG_F32 : RVG_F16, 2, groups, NULL),
               ARG_CONSTANT);
    if (random_one_in(&t->random, 3))
        t->desc.params.gather.data_zero = 8;
    else
        trial_slot(t, GATHER_ZERO, memory_dense(seed % 7 < 3 ? RVG_S8 : RVG_U8, 2, groups, NULL),
                   ARG_CONSTANT);
    trial_slot(t, GATHER_INDICES, indices, 0);
    do
        trial_set(t, GATHER_INDICES, position,
                  (double)random_between(&t->random, -s.columns, s.columns - 1));
    while (position_next(&position, &indices));
    trial_random_post_ops(t, memory_dense(RVG_F32, 3, (int64_t[]){2, s.rows, depth}, NULL));
    return t;
}

TEST_SERIES(rows_are_gathered, COUNT_OF(integer_types) * COUNT_OF(shapes))
{
    struct trial *t = gather_trial(shapes[_i / 4], integer_types[_i % 4], _i);

    ASSERT(trial_run(t, NULL), "%s", rvg_last_error());
    trial_check(t, naive_gather, 1e-5);
    trial_end(t);
}

TEST(a_gather_stays_inside_its_table)
{
    struct trial *t = gather_trial((struct sizes){1, 1, 4, 3}, RVG_U4, 0);

    trial_set(t, GATHER_INDICES, (struct position){{1, 0}}, 3);
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "out of range");
    t->desc.args[GATHER_SCALE].memory.dims[0] = 2;
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "equal groups");
    t->desc.args[GATHER_SCALE].memory.dims[0] = 3;
    trial_end(t);
}

TEST(groups_must_fit)
{
    struct trial *t = scaled_trial((struct sizes){1, 2, 3, 2}, RVG_U4, 0);

    ASSERT_FAILS(trial_status(t), RVG_UNSUPPORTED, "matmul");
    t->desc.args[MATMUL_WEIGHTS_SCALE].memory.dims[1] = 4;
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "equal groups");
    t->desc.args[MATMUL_WEIGHTS_SCALE].memory.dims[1] = 2;
    t->desc.params.matmul.weights_zero = 256;
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "common zero point");
    trial_end(t);
}

static rvg_status create_rounding(const rvg_allocator *allocator)
{
    struct trial *t = scaled_trial((struct sizes){1, 1, 4, 2}, RVG_S4, 1);

    t->desc.attributes.fpmath = RVG_FPMATH_ANY;
    return trial_create_and_end(t, allocator);
}

static rvg_status create_gather(const rvg_allocator *allocator)
{
    return trial_create_and_end(gather_trial((struct sizes){1, 1, 4, 2}, RVG_S4, 1), allocator);
}

TEST(allocations_may_fail)
{
    fail_each_allocation(create_gather);
    fail_each_allocation(create_rounding);
}
