#include <math.h>

#include "base/util.h"
#include "primitives/matmul/dots.h"
#include "support/failing_allocator.h"
#include "support/product_test.h"

static const double tolerance = 1e-5;

struct shape {
    int64_t rows, depth, columns;
};

static double naive_matmul(const struct trial *t, struct position c)
{
    const struct memory_desc *source = &t->desc.args[MATMUL_SOURCE].memory;
    int row = source->rank - 2, column = source->rank - 1;
    struct position a = c, b = c;
    double sum = t->args[MATMUL_BIAS] ? trial_get(t, MATMUL_BIAS, c) : 0;

    for (int64_t k = 0; k < source->dims[column]; k++) {
        a.at[column] = b.at[row] = k;
        sum += trial_get(t, MATMUL_SOURCE, a) * trial_get(t, MATMUL_WEIGHTS, b);
    }
    return sum;
}

static struct memory_desc matrix(int64_t rows, int64_t columns, bool transposed)
{
    return memory_dense(RVG_F32, 2, (int64_t[]){rows, columns}, transposed ? (int[]){1, 0} : NULL);
}

/* In any layout, and broadcast along some of its first `shared_axes`. */
static struct memory_desc random_layout(struct trial *t, int rank, const int64_t *dims,
                                        int shared_axes)
{
    int64_t stored[RVG_MAX_RANK] = {0};
    int order[RVG_MAX_RANK] = {0};
    bool shuffled = random_one_in(&t->random, 3);

    for (int axis = 0; axis < rank; axis++) {
        int place = shuffled ? random_between(&t->random, 0, axis) : axis;

        stored[axis] = axis < shared_axes && random_one_in(&t->random, 2) ? 1 : dims[axis];
        order[axis] = order[place];
        order[place] = axis;
    }
    struct memory_desc memory = memory_dense(RVG_F32, rank, stored, order);

    if (memory_elements(&memory) && random_one_in(&t->random, 4))
        memory = trial_widen(t, memory);
    memcpy(memory.dims, dims, rank * sizeof *dims);
    return memory;
}

static void run_and_check(struct trial *t)
{
    ASSERT(trial_run(t, NULL), "%s", rvg_last_error());
    trial_check(t, naive_matmul, tolerance);
    trial_end(t);
}

TEST_SERIES(batches_in_any_layout, 36)
{
    static const int64_t sizes[] = {1, 1, 2, 3, 5, 6, 7, 8, 13, 16, 24, 33, 49, 64, 70};
    struct trial *t = trial_begin(PRIMITIVE_MATMUL, _i);
    int rank = random_between(&t->random, 2, 4), row = rank - 2, column = rank - 1;
    int64_t c[RVG_MAX_RANK], a[RVG_MAX_RANK], b[RVG_MAX_RANK];

    for (int axis = 0; axis < row; axis++)
        a[axis] = b[axis] = c[axis] = random_between(&t->random, 1, 3);
    a[row] = c[row] = sizes[random_between(&t->random, 0, 8)];
    b[column] = c[column] = sizes[random_between(&t->random, 0, COUNT_OF(sizes) - 1)];
    a[column] = b[row] = _i % 15 ? sizes[random_between(&t->random, 0, 11)] : 0;
    trial_slot(t, MATMUL_SOURCE, random_layout(t, rank, a, random_one_in(&t->random, 4) ? row : 0),
               0);
    trial_slot(t, MATMUL_WEIGHTS, random_layout(t, rank, b, row), _i % 2 ? ARG_CONSTANT : 0);
    if (random_one_in(&t->random, 2))
        trial_slot(t, MATMUL_BIAS, random_layout(t, rank, c, rank), 0);
    trial_product_post_ops(t, random_layout(t, rank, c, 0), column);
    run_and_check(t);
}

/* Each is large on the sides that make the driver cut it into blocks in another way. */
static const struct {
    struct shape shape;
    bool a_transposed, b_transposed, constant;
} blocked[] = {
    {{7, 4500, 3}, .constant = true},
    {{7, 3, 1100}, .constant = true},
    {{1, 20, 4200}},
    {{2, 41, 128}},
    {{7, 530, 17}, .b_transposed = true},
    {{8, 260, 33}, .a_transposed = true, .constant = true},
    {{7, 5, 1090}},
    {{150, 257, 2}, .a_transposed = true},
    {{5, 2048, 4}, .constant = true},
    {{400, 2, 37}, .constant = true},
    {{19, 70, 65}, .constant = true},
    {{1, 300, 2}, .b_transposed = true},
    {{2, 300, 9}, .b_transposed = true},
    {{9, 300, 2}, .b_transposed = true},
    {{31, 1100, 1}, .a_transposed = true, .constant = true},
};

TEST_SERIES(blocks_join_up, COUNT_OF(blocked))
{
    struct trial *t = trial_begin(PRIMITIVE_MATMUL, 100 + _i);
    struct shape s = blocked[_i].shape;

    trial_slot(t, MATMUL_SOURCE, matrix(s.rows, s.depth, blocked[_i].a_transposed), 0);
    trial_slot(t, MATMUL_WEIGHTS, matrix(s.depth, s.columns, blocked[_i].b_transposed),
               blocked[_i].constant ? ARG_CONSTANT : 0);
    trial_product_post_ops(t, matrix(s.rows, s.columns, false), 1);
    run_and_check(t);
}

TEST_SERIES(vectors_are_multiplied_along_the_depth, 4)
{
    static const struct shape shapes[] = {{1, 70, 131}, {1, 70, 9}, {131, 90, 1}, {17, 300, 1}};
    struct trial *t = trial_begin(PRIMITIVE_MATMUL, 200 + _i);
    struct shape s = shapes[_i];
    int64_t batches = 1 + _i % 2;

    trial_slot(t, MATMUL_SOURCE,
               memory_dense(RVG_F32, 3, (int64_t[]){batches, s.rows, s.depth}, NULL), 0);
    trial_slot(t, MATMUL_WEIGHTS,
               memory_dense(RVG_F32, 3, (int64_t[]){batches, s.depth, s.columns}, (int[]){0, 2, 1}),
               0);
    trial_product_post_ops(
        t, memory_dense(RVG_F32, 3, (int64_t[]){batches, s.rows, s.columns}, NULL), 2);
    ck_assert(trial_run(t, &dots_matmul));
    trial_check(t, naive_matmul, tolerance);
    trial_end(t);
}

static struct trial *inner_product(struct shape s, uint64_t seed)
{
    struct trial *t = trial_begin(PRIMITIVE_INNER_PRODUCT, seed);

    trial_slot(t, MATMUL_SOURCE, matrix(s.rows, s.depth, false), 0);
    trial_slot(t, MATMUL_WEIGHTS, matrix(s.depth, s.columns, true), ARG_CONSTANT);
    return t;
}

TEST_SERIES(bounds_keep_nan_and_tame_infinities, 4)
{
    static const float bounds[][2] = {{0, 6}, {-1, 1}, {-2, -1}, {0.5f, INFINITY}};
    static const float specials[] = {NAN, -NAN, INFINITY, -INFINITY};
    struct trial *t = inner_product((struct shape){5, 3, 19}, _i);
    struct post_ops *post = &t->desc.attributes.post;

    for (int row = 0; row < 4; row++)
        trial_set(t, MATMUL_SOURCE, (struct position){{row, 1}}, specials[row]);
    trial_store(t, post, trial_post_op(post, "clamp", RESULT_VALUE, NO_VALUE),
                matrix(5, 19, false));
    memcpy(post->ops[0].params, bounds[_i], sizeof *bounds);
    run_and_check(t);
}

TEST(operands_must_fit)
{
    struct trial *t = inner_product((struct shape){2, 3, 4}, 0);

    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, matrix(2, 5, false));
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "the product's dims");
    t->desc.args[MATMUL_WEIGHTS].flags = 0;
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "not constant");
    trial_end(t);
}

static rvg_status create_with_a_chain(const rvg_allocator *allocator)
{
    struct trial *t = inner_product((struct shape){2, 3, 4}, 0);
    struct post_ops *post = &t->desc.attributes.post;

    trial_store(t, post, trial_post_op(post, "abs", RESULT_VALUE, NO_VALUE), matrix(2, 4, false));
    return trial_create_and_end(t, allocator);
}

TEST(allocations_may_fail)
{
    fail_each_allocation(create_with_a_chain);
}
