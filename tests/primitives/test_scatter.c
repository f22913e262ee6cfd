#include <math.h>

#include "base/util.h"
#include "support/guarded.h"
#include "support/primitive_test.h"

enum { DESTINATION = SCATTER_SLOTS };

static const struct memory_desc *memory_of(const struct trial *t, int arg)
{
    return &t->desc.args[arg].memory;
}

static int64_t index_at(const struct trial *t, struct position position)
{
    return (int64_t)trial_get(t, SCATTER_INDICES, position);
}

/* Where an element of the updates goes. */
static struct position place_of(const struct trial *t, struct position from)
{
    const struct memory_desc *indices = memory_of(t, SCATTER_INDICES);
    const int64_t *dims = memory_of(t, DESTINATION)->dims;
    struct scatter_params params = t->desc.params.scatter;
    struct position to = from, entry = from;
    int last = indices->rank - 1;

    if (params.mode == SCATTER_ELEMENTS)
        to.at[params.axis] = (index_at(t, from) + dims[params.axis]) % dims[params.axis];
    else if (params.mode != SCATTER_TUPLES && memory_is_present(indices))
        to.at[params.axis] = (from.at[params.axis] + index_at(t, from)) % dims[params.axis];
    for (int axis = 0; params.mode == SCATTER_TUPLES && axis < RVG_MAX_RANK; axis++) {
        int64_t rest = axis - indices->dims[last];

        entry.at[last] = axis;
        if (rest < 0)
            to.at[axis] = (index_at(t, entry) + dims[axis]) % dims[axis];
        else
            to.at[axis] = last + rest < RVG_MAX_RANK ? from.at[last + rest] : 0;
    }
    return to;
}

static double naive_scatter(const struct trial *t, struct position position)
{
    int axis = (int)t->desc.params.scatter.axis;
    double x = position.at[axis] < memory_of(t, SCATTER_DATA)->dims[axis]
                   ? trial_get(t, SCATTER_DATA, position)
                   : 0;
    struct position from = {0};

    do {
        struct position to = place_of(t, from);

        if (memcmp(&to, &position, sizeof to) == 0) {
            double y = trial_get(t, SCATTER_UPDATES, from);

            x = (double[]){y, x + y, x * y, fmax(x, y),
                           fmin(x, y)}[t->desc.params.scatter.reduction];
        }
    } while (position_next(&from, memory_of(t, SCATTER_UPDATES)));
    return x;
}

/* Row-major or column-major, and perhaps with gaps. */
static struct memory_desc random_layout(struct trial *t, rvg_dtype dtype, struct memory_desc shape)
{
    int reversed[RVG_MAX_RANK] = {0};

    for (int axis = 0; axis < shape.rank; axis++)
        reversed[axis] = shape.rank - 1 - axis;
    struct memory_desc dense =
        memory_dense(dtype, shape.rank, shape.dims, random_one_in(&t->random, 3) ? reversed : NULL);

    return random_one_in(&t->random, 3) ? trial_widen(t, dense) : dense;
}

static struct memory_desc random_shape(struct trial *t, int rank)
{
    struct memory_desc shape = {.rank = rank};

    for (int axis = 0; axis < rank; axis++)
        shape.dims[axis] = random_between(&t->random, 1, 4);
    return shape;
}

/* Each is from `low` to `high`. */
static void set_indices(struct trial *t, struct memory_desc shape, int64_t low, int64_t high)
{
    struct position position = {0};

    trial_slot(t, SCATTER_INDICES,
               random_layout(t, random_one_in(&t->random, 2) ? RVG_S32 : RVG_S64, shape), 0);
    do
        trial_set(t, SCATTER_INDICES, position, (double)random_between(&t->random, low, high));
    while (position_next(&position, &shape));
}

static void set_tensors(struct trial *t, rvg_dtype dtype, struct memory_desc data,
                        struct memory_desc updates, struct memory_desc result)
{
    trial_slot(t, SCATTER_DATA, random_layout(t, dtype, data), 0);
    trial_slot(t, SCATTER_UPDATES, random_layout(t, dtype, updates), 0);
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, random_layout(t, dtype, result));
}

static void check(struct trial *t)
{
    ck_assert(trial_run(t, NULL));
    trial_check(t, naive_scatter, t->desc.params.scatter.reduction ? 1e-6 : 0);
    trial_end(t);
}

static const rvg_dtype dtypes[] = {RVG_F32, RVG_F16, RVG_S64, RVG_S8};

TEST_SERIES(appends_to_a_cache_that_may_grow, 40)
{
    struct trial *t = trial_begin(PRIMITIVE_SCATTER, _i);
    struct memory_desc result = random_shape(t, 2 + _i % 3), data = result, updates = result;
    int axis = (int)random_between(&t->random, 1, result.rank - 1);
    bool wraps = _i % 5 == 0;

    t->desc.params.scatter = (struct scatter_params){wraps, axis};
    data.dims[axis] = random_between(&t->random, 0, 4);
    result.dims[axis] = max_of(data.dims[axis], updates.dims[axis]) + _i % 2 * 3;
    set_tensors(t, dtypes[_i % COUNT_OF(dtypes)], data, updates, result);
    if (_i % 7)
        set_indices(t, (struct memory_desc){.rank = 1, {data.dims[0]}}, 0,
                    wraps ? 99 : result.dims[axis] - updates.dims[axis]);
    check(t);
}

TEST_SERIES(places_elements_and_slices, 60)
{
    struct trial *t = trial_begin(PRIMITIVE_SCATTER, _i);
    struct memory_desc data = random_shape(t, 1 + _i % 4), updates = data, indices;
    struct scatter_params *params = &t->desc.params.scatter;
    int depth = (int)random_between(&t->random, 1, data.rank);

    for (int axis = 0; axis < depth; axis++)
        data.dims[axis] = 4;
    if (_i % 3) {
        params->mode = SCATTER_TUPLES;
        updates = indices = random_shape(t, (int)random_between(&t->random, 0, 2));
        indices.dims[indices.rank++] = depth;
        for (int axis = depth; axis < data.rank; axis++)
            updates.dims[updates.rank++] = data.dims[axis];
    } else {
        *params = (struct scatter_params){SCATTER_ELEMENTS, depth - 1};
        indices = updates;
    }
    params->reduction = _i < 30 ? SCATTER_REPLACE : 1 + _i % 5 % 4;
    set_tensors(t, params->reduction ? RVG_F32 : dtypes[_i / 4 % COUNT_OF(dtypes)], data, updates,
                data);
    set_indices(t, indices, -4, 3);
    check(t);
}

/* Two rows go into a cache of `length`, at position 1. */
static struct trial *begin_append(int64_t length)
{
    struct trial *t = trial_begin(PRIMITIVE_SCATTER, 0);
    struct memory_desc cache = memory_dense(RVG_F32, 3, (int64_t[]){1, length, 3}, NULL);

    t->desc.params.scatter.axis = 1;
    trial_slot(t, SCATTER_DATA, cache, 0);
    trial_slot(t, SCATTER_UPDATES, memory_dense(RVG_F32, 3, (int64_t[]){1, 2, 3}, NULL), 0);
    set_indices(t, (struct memory_desc){.rank = 1, {1}}, 1, 1);
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, cache);
    return t;
}

TEST(a_long_copy_is_shared_out)
{
    check(begin_append(3000));
}

/* All but the first rows of the cache are on a guard page, or past it. */
TEST(in_place_only_the_new_rows_are_touched)
{
    struct trial *t = begin_append(3);
    struct primitive_desc longer = t->desc;
    struct primitive *primitive;
    size_t bytes = sizeof(float[3][3]);
    float *cache = memset(guarded_allocate(bytes, GUARD_AFTER), 0, bytes);
    char *args[] = {(char *)cache, t->args[SCATTER_UPDATES], t->args[SCATTER_INDICES],
                    (char *)cache};

    longer.args[SCATTER_DATA].memory.dims[1] = longer.args[DESTINATION].memory.dims[1] = 3000;
    ASSERT_OK(primitive_create(&(struct primitive_factory){.target = t->target, .executable = true},
                               &longer, NULL, &primitive));
    ASSERT_OK(primitive_execute(primitive, args, NULL, (char *)cache, &(struct workers){1}));
    for (int i = 0; i < 9; i++)
        ck_assert(cache[i] == (i < 3 ? 0 : ((const float *)t->args[SCATTER_UPDATES])[i - 3]));
    guarded_free(cache, bytes);
    shared_release(primitive);
    trial_end(t);
}

TEST_SERIES(a_position_out_of_range_is_a_fault, 4)
{
    static const double positions[] = {4, -1, 0x1p31 - 1, -0x1p31};
    struct trial *t = begin_append(5);

    t->desc.params.scatter.mode = _i == 3 ? SCATTER_CIRCULAR : SCATTER_LINEAR;
    trial_set(t, SCATTER_INDICES, (struct position){0}, positions[_i]);
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "a position of a scatter");
    trial_end(t);
}

TEST_SERIES(an_index_out_of_range_is_a_fault, 4)
{
    struct trial *t = trial_begin(PRIMITIVE_SCATTER, _i);
    struct memory_desc data = {.rank = 2, {4, 4}}, pair = {.rank = 2, {1, 2}};
    bool by_tuples = _i / 2;
    int64_t index = _i % 2 ? 4 : -5;

    t->desc.params.scatter.mode = by_tuples ? SCATTER_TUPLES : SCATTER_ELEMENTS;
    set_tensors(t, RVG_F32, data, by_tuples ? (struct memory_desc){.rank = 1, {1}} : pair, data);
    set_indices(t, pair, index, index);
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "an index of a scatter");
    trial_end(t);
}
