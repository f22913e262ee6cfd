/* Reorder, concat, shuffle and gather. */
#include "base/util.h"
#include "support/primitive_test.h"

enum { TRIALS = 25 };

static const rvg_dtype dtypes[] = {RVG_F32, RVG_BOOLEAN, RVG_S64, RVG_S32};

static struct memory_desc random_layout(struct trial *t, rvg_dtype dtype, int rank,
                                        const int64_t *dims, bool may_broadcast)
{
    int order[RVG_MAX_RANK] = {0};

    for (int i = 0; i < rank; i++) {
        int other = random_between(&t->random, 0, i);

        order[i] = order[other];
        order[other] = i;
    }
    struct memory_desc memory = memory_dense(dtype, rank, dims, order);

    if (random_one_in(&t->random, 3))
        memory = trial_widen(t, memory);
    for (int axis = 0; axis < rank; axis++)
        if (random_one_in(&t->random, 8))
            memory.strides[axis] *= may_broadcast && random_one_in(&t->random, 2) ? 0 : -1;
    return memory;
}

static void random_dims(struct trial *t, int rank, int64_t *dims)
{
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = random_between(&t->random, 1, 4);
    if (rank)
        dims[random_between(&t->random, 0, rank - 1)] = random_between(&t->random, 1, 45);
}

static void run_and_check(struct trial *t, struct memory_desc destination, bool with_post_ops,
                          double (*reference)(const struct trial *, struct position))
{
    if (with_post_ops)
        trial_random_post_ops(t, destination);
    else
        trial_store(t, &t->desc.attributes.post, RESULT_VALUE, destination);
    ASSERT(trial_run(t, NULL), "%s", rvg_last_error());
    trial_check(t, reference, with_post_ops ? 1e-5 : 0);
    trial_end(t);
}

static double source_element(const struct trial *t, struct position position)
{
    return trial_get(t, SOURCE, position);
}

TEST_SERIES(copies_between_any_layouts, 4)
{
    static const enum primitive_kind kinds[] = {PRIMITIVE_REORDER, PRIMITIVE_CONCAT,
                                                PRIMITIVE_SHUFFLE};

    for (int i = 0; i < TRIALS; i++) {
        struct trial *t = trial_begin(kinds[i % 3], _i * TRIALS + i);
        int rank = i % 6;
        int64_t dims[RVG_MAX_RANK];

        random_dims(t, rank, dims);
        trial_slot(t, SOURCE, random_layout(t, dtypes[_i], rank, dims, true), 0);
        run_and_check(t, random_layout(t, dtypes[_i], rank, dims, false), _i == 0 && i % 2,
                      source_element);
    }
}

TEST(converts_while_it_reorders)
{
    const int64_t dims[] = {2, 3, 5, 7};
    struct trial *t = trial_begin(PRIMITIVE_REORDER, 0);

    trial_slot(t, SOURCE, memory_channels_last(RVG_S32, 4, dims), 0);
    run_and_check(t, memory_dense(RVG_F32, 4, dims, NULL), false, source_element);
}

TEST_SERIES(moves_channels_in_images_of_several_tiles, 6)
{
    static const int64_t shapes[][4] = {{1, 3, 61, 53}, {2, 130, 9, 11}, {1, 512, 3, 5}};
    const int64_t *dims = shapes[_i / 2];
    struct memory_desc layouts[] = {memory_dense(RVG_F32, 4, dims, NULL),
                                    memory_channels_last(RVG_F32, 4, dims)};
    struct trial *t = trial_begin(PRIMITIVE_REORDER, _i);

    trial_slot(t, SOURCE, layouts[_i % 2], 0);
    run_and_check(t, layouts[1 - _i % 2], false, source_element);
}

TEST_SERIES(enlarges_images_by_repeating_pixels, 20)
{
    static const int64_t channels[] = {2, 3, 16, 64, 65};
    const int64_t dims[] = {3, 2, 1 + _i % 3 * 5, 2 + _i % 4, channels[_i % 5]};
    const int64_t pixels[] = {dims[0], 1, dims[2], 1, dims[4]};
    struct trial *t = trial_begin(PRIMITIVE_REORDER, _i);
    struct memory_desc source = memory_dense(dtypes[_i / 5], 5, pixels, NULL);
    struct memory_desc enlarged = memory_dense(source.dtype, 5, dims, NULL);

    for (int axis = 1; axis < 5; axis += 2) {
        source.dims[axis] = dims[axis];
        source.strides[axis] = 0;
    }
    trial_slot(t, SOURCE, source, 0);
    run_and_check(t, _i % 2 ? trial_widen(t, enlarged) : enlarged, false, source_element);
}

/* There and back, in more than one item. An odd count takes the other implementation. */
TEST_SERIES(widens_and_narrows_nibbles, 4)
{
    enum { PAIRS = 8300 };
    static uint8_t packed[PAIRS];
    rvg_dtype narrow = _i % 2 ? RVG_S4 : RVG_U4, wide = _i % 2 ? RVG_S8 : RVG_U8;
    const int64_t count = 2 * PAIRS - _i / 2;
    struct trial *there = trial_begin(PRIMITIVE_REORDER, _i), *back;

    trial_slot(there, SOURCE, memory_dense(narrow, 1, &count, NULL), 0);
    for (int i = 0; i < PAIRS; i++)
        packed[i] = (uint8_t)random_between(&there->random, 0, 2 * i + 1 < count ? 255 : 15);
    memcpy(there->args[SOURCE], packed, PAIRS);
    trial_store(there, &there->desc.attributes.post, RESULT_VALUE,
                memory_dense(wide, 1, &count, NULL));
    ASSERT(trial_run(there, NULL), "%s", rvg_last_error());
    for (int i = 0; i < count; i++) {
        int integer = packed[i / 2] >> i % 2 * 4 & 15;

        ASSERT(trial_get(there, SOURCE_SLOTS, (struct position){{i}}) ==
                   (narrow == RVG_S4 && integer > 7 ? integer - 16 : integer),
               "element %d", i);
    }
    back = trial_begin(PRIMITIVE_REORDER, _i);
    trial_slot(back, SOURCE, memory_dense(wide, 1, &count, NULL), 0);
    memcpy(back->args[SOURCE], there->args[SOURCE_SLOTS], count);
    trial_store(back, &back->desc.attributes.post, RESULT_VALUE,
                memory_dense(narrow, 1, &count, NULL));
    ASSERT(trial_run(back, NULL), "%s", rvg_last_error());
    ck_assert_str_eq(back->implementation, count % 2 ? "nibbles" : "nibble_pairs");
    ck_assert_mem_eq(back->args[SOURCE_SLOTS], packed, PAIRS);
    trial_end(there);
    trial_end(back);
}

static double gathered_element(const struct trial *t, struct position position)
{
    const struct memory_desc *data = &t->desc.args[GATHER_DATA].memory;
    int axis = t->desc.params.gather.axis, index_rank = t->desc.args[GATHER_INDICES].memory.rank;
    struct position in_data = {0}, in_indices = {0};

    for (int i = 0; i < index_rank; i++)
        in_indices.at[i] = position.at[axis + i];
    for (int i = 0; i < data->rank; i++)
        if (i != axis)
            in_data.at[i] = position.at[i < axis ? i : i + index_rank - 1];
    in_data.at[axis] =
        ((int64_t)trial_get(t, GATHER_INDICES, in_indices) + data->dims[axis]) % data->dims[axis];
    return trial_get(t, GATHER_DATA, in_data);
}

/* Fills the slots with valid indices, and returns the dense result. */
static struct memory_desc set_gather(struct trial *t, struct memory_desc data, int axis,
                                     struct memory_desc indices)
{
    struct position position = {0};
    int64_t dims[RVG_MAX_RANK];
    int rank = 0;

    t->desc.params.gather.axis = axis;
    trial_slot(t, GATHER_DATA, data, 0);
    trial_slot(t, GATHER_INDICES, indices, 0);
    do
        trial_set(t, GATHER_INDICES, position,
                  (double)random_between(&t->random, -data.dims[axis], data.dims[axis] - 1));
    while (position_next(&position, &indices));
    for (int i = 0; i < data.rank; i++)
        for (int j = 0; j < (i == axis ? indices.rank : 1); j++)
            dims[rank++] = i == axis ? indices.dims[j] : data.dims[i];
    return memory_dense(data.dtype, rank, dims, NULL);
}

TEST_SERIES(gathers_on_any_axis, 4)
{
    for (int i = 0; i < TRIALS; i++) {
        struct trial *t = trial_begin(PRIMITIVE_GATHER, _i * TRIALS + i);
        int rank = 1 + i % 4, index_rank = i % 3;
        int64_t dims[RVG_MAX_RANK], index_dims[] = {random_between(&t->random, 1, 9), 3};

        random_dims(t, rank, dims);
        struct memory_desc data = i % 5 ? random_layout(t, dtypes[_i], rank, dims, true)
                                        : memory_dense(dtypes[_i], rank, dims, NULL);
        struct memory_desc indices =
            random_layout(t, i % 2 ? RVG_S32 : RVG_S64, index_rank, index_dims, true);
        struct memory_desc result =
            set_gather(t, data, random_between(&t->random, 0, rank - 1), indices);

        if (random_one_in(&t->random, 3))
            result = random_layout(t, result.dtype, result.rank, result.dims, false);
        run_and_check(t, result, _i == 0, gathered_element);
    }
}

static struct memory_desc set_embedding(struct trial *t)
{
    return set_gather(t, memory_dense(RVG_F32, 2, (int64_t[]){10, 301}, NULL), 0,
                      memory_dense(RVG_S64, 1, (int64_t[]){20}, NULL));
}

TEST_SERIES(gathers_rows_that_straddle_blocks, 2)
{
    struct trial *t = trial_begin(PRIMITIVE_GATHER, _i);

    run_and_check(t, set_embedding(t), _i, gathered_element);
}

TEST_SERIES(an_index_out_of_range_is_a_fault, 4)
{
    static const double indices[] = {10, -11, 0x1p32, -0x1p63};
    struct trial *t = trial_begin(PRIMITIVE_GATHER, 0);

    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, set_embedding(t));
    trial_set(t, GATHER_INDICES, (struct position){{19}}, indices[_i]);
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "out of range");
    trial_end(t);
}

TEST(a_result_of_other_dims_is_refused)
{
    struct trial *t = trial_begin(PRIMITIVE_GATHER, 0);
    struct memory_desc result = set_embedding(t);

    result.dims[1]--;
    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, result);
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "wrong size on axis 1");
    trial_end(t);
}
