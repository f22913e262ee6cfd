/* Steps with open dimensions: how they are cut, what is refused, and the edges of each driver that
 * the other tests' random bounds seldom reach. */
#include "base/util.h"
#include "primitives/open_step.h"
#include "support/product_test.h"

enum { BATCH = 1, ROWS, DEPTH, COLUMNS, DIMS };

static struct memory_desc floats(int rank, const int64_t *dims)
{
    return memory_dense(RVG_F32, rank, dims, NULL);
}

#define FLOATS(...) floats(COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

/* The slots in order, and then the result. */
static struct primitive_desc describe(enum primitive_kind kind, struct memory_desc first,
                                      struct memory_desc second, struct memory_desc result)
{
    int slots = primitive_class_of(kind)->slot_count;
    struct primitive_desc desc = {kind, slots + 1, .args = {{first}, {second}}};

    desc.args[slots] = (struct arg){result, ARG_WRITTEN};
    desc.attributes.post = (struct post_ops){0, 1, .stores = {{RESULT_VALUE, slots}}};
    return desc;
}

static rvg_status create(const struct primitive_desc *desc, struct primitive **primitive)
{
    const char *why_generic;

    return primitive_create(&(struct primitive_factory){.target = target_detect(&why_generic)},
                            desc, NULL, primitive);
}

static const struct {
    int64_t batch, rows;
    int first_cut;
} shares[] = {{1, 1, 2}, {3, 12, 2}, {1, 500, 1}, {8, 500, 0}};

static int64_t computed;

static void count_region(const struct job *job, const struct region *region)
{
    int64_t elements = 1;

    for (int axis = 0; axis < 3; axis++) {
        ck_assert_int_le(region->axes[axis].end, job_dim(job, MATMUL_SLOTS, axis));
        elements *= range_size(region->axes[axis]);
    }
    computed += elements;
}

TEST_SERIES(a_product_is_cut_across_its_larger_operand, COUNT_OF(shares))
{
    int64_t batch = dim_of(BATCH, 8), rows = dim_of(ROWS, 512);
    int64_t extents[DIMS] = {[BATCH] = shares[_i].batch, [ROWS] = shares[_i].rows};
    struct primitive_desc desc = describe(PRIMITIVE_MATMUL, FLOATS(batch, rows, 256),
                                          FLOATS(batch, 256, 256), FLOATS(batch, rows, 256));
    struct primitive *primitive;
    struct box_cut cut;

    desc.args[MATMUL_WEIGHTS].memory.strides[0] = 0;
    ASSERT_OK(create(&desc, &primitive));
    int64_t items = open_step_cut(&primitive->plan, extents, 4, &cut);
    int first = cut.axes[0].parts > 1 ? 0 : 1;

    ck_assert(shares_evenly(items, 4));
    ck_assert_int_eq(cut.axes[first].axis, shares[_i].first_cut);
    computed = 0;
    for (int64_t item = 0; item < items; item += 3)
        open_step_run(
            &(struct implementation){.run_region = count_region},
            &(struct job){&desc, .first = item, min_of(item + 3, items), .extents = extents}, &cut);
    ck_assert_int_eq(computed, shares[_i].batch * shares[_i].rows * 256);
    shared_release(primitive);
}

TEST(axes_that_must_agree_have_one_dimension)
{
    int64_t n = dim_of(1, 4), m = dim_of(2, 4);
    struct memory_desc none = {0}, indices = FLOATS(n);
    struct primitive *primitive;

    indices.dtype = RVG_S32;
    const struct primitive_desc forged[] = {
        describe(PRIMITIVE_MATMUL, FLOATS(2, n), FLOATS(m, 2), FLOATS(2, 2)),
        describe(PRIMITIVE_MATMUL, FLOATS(n, 2), FLOATS(2, 2), FLOATS(4, 2)),
        describe(PRIMITIVE_MATMUL, FLOATS(2, 2), FLOATS(2, n), FLOATS(2, m)),
        describe(PRIMITIVE_MATMUL, FLOATS(n, 2, 2), FLOATS(m, 2, 2), FLOATS(n, 2, 2)),
        describe(PRIMITIVE_GATHER, FLOATS(3, 2), indices, FLOATS(m, 2)),
        describe(PRIMITIVE_REDUCTION, FLOATS(n, 2), none, FLOATS(m, 1)),
        describe(PRIMITIVE_REDUCTION, FLOATS(n, 2), none, FLOATS(dim_of(2, 1), 1)),
        describe(PRIMITIVE_SOFTMAX, FLOATS(n, 2), none, FLOATS(4, 2)),
        describe(PRIMITIVE_REORDER, FLOATS(n), none, FLOATS(m)),
    };

    for (size_t i = 0; i < COUNT_OF(forged); i++)
        ASSERT(create(&forged[i], &primitive) == RVG_INVALID, "descriptor %zu is taken", i);
}

TEST(an_axis_that_no_driver_follows_is_declined)
{
    struct memory_desc image = FLOATS(1, dim_of(1, 4), 3), none = {0};
    struct primitive_desc desc = describe(PRIMITIVE_LRN, image, none, image);
    struct primitive *primitive;

    desc.params.lrn.size = 3;
    ASSERT_FAILS(create(&desc, &primitive), RVG_UNSUPPORTED,
                 "axis 1 of argument 0 may not be open");
}

static double naive_matmul(const struct trial *t, struct position c)
{
    double sum = 0;

    for (int64_t k = 0; k < t->desc.args[MATMUL_SOURCE].memory.dims[1]; k++)
        sum += trial_get(t, MATMUL_SOURCE, (struct position){{c.at[0], k}}) *
               trial_get(t, MATMUL_WEIGHTS, (struct position){{k, c.at[1]}});
    return sum;
}

/* Each depth up to two rounds of the kernel's loop, and then the ends of blocks and of spans. */
TEST_SERIES(a_product_takes_any_depth_and_width, 26)
{
    static const int64_t deep[] = {256, 257, 4096, 4097, 4608};
    struct trial *t = trial_begin(PRIMITIVE_MATMUL, _i);
    int64_t depth = _i <= 20 ? _i : deep[_i - 21], rows = 1 + _i % 7;
    int64_t columns = random_between(&t->random, 1, _i <= 20 ? 70 : 9);
    struct memory_desc a = FLOATS(rows, depth), b = FLOATS(depth, columns);

    t->checks_open = true;
    if (_i % 3 == 2)
        a.dtype = b.dtype = RVG_S8;
    trial_slot(t, MATMUL_SOURCE, a, 0);
    trial_slot(t, MATMUL_WEIGHTS, b, 0);
    if (a.dtype == RVG_S8)
        trial_integer_post_ops(t, FLOATS(rows, columns));
    else
        trial_product_post_ops(t, FLOATS(rows, columns), 1);
    ck_assert(trial_run(t, NULL));
    trial_check(t, naive_matmul, 1e-5);
    trial_end(t);
}

static double naive_mean(const struct trial *t, struct position at)
{
    const struct memory_desc *source = &t->desc.args[SOURCE].memory;
    double sum = 0;

    for (at.at[1] = 0; at.at[1] < source->dims[1]; at.at[1]++)
        for (at.at[2] = 0; at.at[2] < source->dims[2]; at.at[2]++)
            sum += trial_get(t, SOURCE, at);
    return sum / (double)(source->dims[1] * source->dims[2]);
}

/* Along and across the lanes, with gaps inside a row, with several slices, and of nothing. */
TEST_SERIES(a_mean_divides_by_the_elements_that_exist, 10)
{
    static const int64_t shapes[][4] = {
        {9, 3, 41, 1}, {2, 30, 11, 9}, {1, 3, 3000, 1}, {3, 0, 5, 1}, {2, 1, 1, 9}};
    const int64_t *dims = shapes[_i / 2];
    struct trial *t = trial_begin(PRIMITIVE_REDUCTION, _i);

    t->checks_open = true;
    t->desc.params.reduction.algorithm = REDUCE_MEAN;
    trial_slot(t, SOURCE, floats(4, dims), 0);
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, FLOATS(dims[0], 1, 1, dims[3]));
    ck_assert(trial_run(t, NULL));
    trial_check(t, naive_mean, 1e-4);
    trial_end(t);
}
