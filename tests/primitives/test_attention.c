#include <math.h>

#include "base/util.h"
#include "primitives/attention/attention.h"
#include "support/failing_allocator.h"
#include "support/guarded.h"
#include "support/primitive_test.h"

enum { MOST_KEYS = 600 };

struct sizes {
    int64_t batch, key_heads, group, queries, keys, channels, value_channels;
};

static const struct memory_desc *memory_of(const struct trial *t, int slot)
{
    return &t->desc.args[slot].memory;
}

static int64_t length_of(const struct trial *t, int64_t batch)
{
    return memory_is_present(memory_of(t, ATTENTION_LENGTHS))
               ? (int64_t)trial_get(t, ATTENTION_LENGTHS, (struct position){{batch}})
               : memory_of(t, ATTENTION_KEY)->dims[TOKEN];
}

static bool sees(const struct trial *t, const int64_t *row, int64_t key)
{
    const struct attention_params *params = &t->desc.params.attention;
    const struct memory_desc *mask = memory_of(t, ATTENTION_MASK);
    int64_t length = length_of(t, row[BATCH]);
    int64_t past = length - memory_of(t, ATTENTION_QUERY)->dims[TOKEN];
    const int64_t offsets[] = {
        [CAUSAL_BOTTOM_RIGHT] = past, [CAUSAL_RIGHT_PADDED] = max_of(past, 0)};
    int64_t behind = offsets[params->causality] + row[TOKEN] - key;

    if (key >= length || (memory_is_present(mask) && key >= mask->dims[CHANNEL]))
        return false;
    return !params->causality || (behind >= 0 && (!params->window || behind < params->window));
}

static struct position key_at(const struct trial *t, const int64_t *row, int64_t key,
                              int64_t channel)
{
    int64_t group =
        memory_of(t, ATTENTION_QUERY)->dims[HEAD] / memory_of(t, ATTENTION_KEY)->dims[HEAD];

    return (struct position){{row[BATCH], row[HEAD] / group, key, channel}};
}

static double score_of(const struct trial *t, struct position row, int64_t key)
{
    const struct attention_params *params = &t->desc.params.attention;
    rvg_dtype mask = memory_of(t, ATTENTION_MASK)->dtype;
    double score = 0;

    if (!sees(t, row.at, key))
        return -INFINITY;
    for (int64_t c = 0; c < memory_of(t, ATTENTION_KEY)->dims[CHANNEL]; c++) {
        row.at[CHANNEL] = c;
        score += params->scale * trial_get(t, ATTENTION_QUERY, row) *
                 trial_get(t, ATTENTION_KEY, key_at(t, row.at, key, c));
    }
    score = params->softcap ? params->softcap * tanh(score / params->softcap) : score;
    row.at[CHANNEL] = key;
    if (mask == RVG_BOOLEAN)
        return trial_get(t, ATTENTION_MASK, row) ? score : -INFINITY;
    return mask ? score + trial_get(t, ATTENTION_MASK, row) : score;
}

/* A row's weights are found with its first element. */
static double naive_attention(const struct trial *t, struct position position)
{
    static double weights[MOST_KEYS];
    double greatest = -INFINITY, sum = 0, result = 0;
    int64_t keys = memory_of(t, ATTENTION_KEY)->dims[TOKEN];

    for (int64_t key = 0; position.at[CHANNEL] == 0 && key < keys; key++)
        greatest = fmax(greatest, weights[key] = score_of(t, position, key));
    for (int64_t key = 0; position.at[CHANNEL] == 0 && key < keys; key++)
        weights[key] = isinf(weights[key]) ? 0 : exp(weights[key] - greatest);
    for (int64_t key = 0; key < keys; key++)
        if (weights[key] != 0) {
            sum += weights[key];
            result += weights[key] * trial_get(t, ATTENTION_VALUE,
                                               key_at(t, position.at, key, position.at[CHANNEL]));
        }
    return sum != 0 ? result / sum : 0;
}

/* Mostly head by head, and else token by token, transposed or with gaps. */
static struct memory_desc random_layout(struct trial *t, rvg_dtype dtype, const int64_t *dims)
{
    static const int orders[][ATTENTION_RANK] = {{BATCH, TOKEN, HEAD, CHANNEL},
                                                 {BATCH, HEAD, CHANNEL, TOKEN}};
    int64_t choice = random_between(&t->random, 0, 7);
    struct memory_desc dense =
        memory_dense(dtype, ATTENTION_RANK, dims, choice < 2 ? orders[choice] : NULL);

    return choice == 2 ? trial_widen(t, dense) : dense;
}

static struct memory_desc set_operands(struct trial *t, struct sizes s, rvg_dtype dtype)
{
    int64_t heads = s.key_heads * s.group;
    const int64_t dims[][ATTENTION_RANK] = {{s.batch, heads, s.queries, s.channels},
                                            {s.batch, s.key_heads, s.keys, s.channels},
                                            {s.batch, s.key_heads, s.keys, s.value_channels},
                                            {s.batch, heads, s.queries, s.value_channels}};

    for (int slot = ATTENTION_QUERY; slot <= ATTENTION_VALUE; slot++)
        trial_slot(t, slot, random_layout(t, dtype, dims[slot]), 0);
    t->desc.params.attention.scale = 4 / sqrtf((float)s.channels);
    return random_layout(t, RVG_F32, dims[ATTENTION_VALUE + 1]);
}

/* The keys and values past each length become NaN. */
static void set_lengths(struct trial *t, struct sizes s)
{
    trial_slot(t, ATTENTION_LENGTHS,
               memory_dense(random_one_in(&t->random, 2) ? RVG_S32 : RVG_S64, 1, &s.batch, NULL),
               0);
    for (int64_t i = 0; i < s.batch; i++)
        trial_set(t, ATTENTION_LENGTHS, (struct position){{i}},
                  (double)random_between(&t->random, i ? 0 : s.keys * 3 / 4, s.keys));
    for (int slot = ATTENTION_KEY; slot <= ATTENTION_VALUE && s.keys; slot++) {
        struct position position = {0};

        do
            if (position.at[TOKEN] >= length_of(t, position.at[BATCH]))
                trial_set(t, slot, position, NAN);
        while (position_next(&position, memory_of(t, slot)));
    }
}

static void set_mask(struct trial *t, struct sizes s)
{
    static const rvg_dtype dtypes[] = {RVG_F32, RVG_F16, RVG_BOOLEAN};
    int64_t dims[] = {s.batch, s.key_heads * s.group, s.queries,
                      max_of(s.keys + random_between(&t->random, -3, 1), 1)};
    struct memory_desc mask = random_layout(t, dtypes[random_between(&t->random, 0, 2)], dims);

    mask.strides[random_between(&t->random, BATCH, CHANNEL)] = 0;
    trial_slot(t, ATTENTION_MASK, mask, 0);
    if (mask.dtype != RVG_BOOLEAN)
        trial_set(t, ATTENTION_MASK, (struct position){0}, -INFINITY);
}

static void set_random_options(struct trial *t, struct sizes s)
{
    struct attention_params *params = &t->desc.params.attention;

    params->causality = random_between(&t->random, CAUSAL_NONE, CAUSAL_RIGHT_PADDED);
    if (params->causality && random_one_in(&t->random, 3))
        params->window = random_between(&t->random, 1, s.keys + 1);
    params->softcap = random_one_in(&t->random, 5) ? 1.5f : 0;
    params->scale *= random_one_in(&t->random, 8) ? -1 : 1;
    if (!random_one_in(&t->random, 3))
        set_lengths(t, s);
    if (random_one_in(&t->random, 3))
        set_mask(t, s);
}

/* Weights are rounded to f16 where products are of that type. */
static void check(struct trial *t, struct memory_desc result)
{
    trial_random_post_ops(t, result);
    ck_assert(trial_run(t, NULL));
    trial_check(t, naive_attention, memory_of(t, ATTENTION_VALUE)->dtype == RVG_F16 ? 1e-3 : 1e-5);
    trial_end(t);
}

static const struct sizes all_sizes[] = {
    {1, 2, 3, 1, 65, 64, 64},  {1, 1, 7, 1, 70, 48, 80}, {2, 1, 1, 1, 530, 5, 3},
    {1, 1, 8, 1, 300, 8, 9},   {1, 2, 4, 1, 9, 128, 96}, {1, 1, 2, 3, 290, 3, 4},
    {1, 1, 5, 2, 23, 19, 33},  {2, 2, 1, 37, 40, 6, 5},  {1, 1, 3, 30, 135, 4, 2},
    {1, 1, 1, 70, 20, 1, 1},   {1, 1, 40, 1, 7, 9, 2},   {1, 1, 2, 6, 13, 33, 130},
    {1, 1, 1, 1, 5, 520, 140}, {2, 1, 2, 9, 0, 4, 4},    {1, 1, 2, 1, 0, 4, 4},
};

TEST_SERIES(agrees_with_the_formula, 4 * COUNT_OF(all_sizes))
{
    static const rvg_dtype dtypes[] = {RVG_F32, RVG_F16, RVG_F32, RVG_BF16};
    struct trial *t = trial_begin(PRIMITIVE_ATTENTION, _i);
    struct sizes sizes = all_sizes[_i / 4];
    struct memory_desc result = set_operands(t, sizes, dtypes[_i % 4]);

    if (_i % 4)
        set_random_options(t, sizes);
    check(t, result);
}

/* Each key's score is 3 more than the last's, so that weights overflow unless they are rescaled. */
TEST_SERIES(scores_may_grow_from_block_to_block, 2)
{
    struct trial *t = trial_begin(PRIMITIVE_ATTENTION, _i);
    struct sizes sizes = {1, 1, 1, _i ? 20 : 1, MOST_KEYS, 1, 2};
    struct memory_desc result = set_operands(t, sizes, RVG_F32);

    t->desc.params.attention.scale = 1;
    for (int64_t key = 0; key < sizes.keys; key++)
        trial_set(t, ATTENTION_KEY, (struct position){{0, 0, key}}, 3.0 * (double)key);
    for (int64_t query = 0; query < sizes.queries; query++)
        trial_set(t, ATTENTION_QUERY, (struct position){{0, 0, query}}, query % 2 ? -1 : 1);
    check(t, result);
}

static struct trial *begin_plain(struct sizes sizes)
{
    struct trial *t = trial_begin(PRIMITIVE_ATTENTION, 0);

    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, set_operands(t, sizes, RVG_F32));
    return t;
}

/* The tensors are described as longer than their memory, which ends at a guard page. */
TEST_SERIES(keys_past_the_length_are_not_touched, 3)
{
    struct trial *t = begin_plain((struct sizes){1, 1, 1 + 3 * _i, 1 + 5 * _i, 1, 16, 16});
    struct primitive_desc longer;
    struct primitive *primitive;
    int64_t dims[] = {1, 1, 43, 16};
    int32_t length = (int32_t)dims[TOKEN];
    char *args[MAX_ARGS], *scratch;

    memcpy(args, t->args, sizeof args);
    longer = t->desc;
    longer.args[ATTENTION_LENGTHS].memory = memory_dense(RVG_S32, 1, dims, NULL);
    args[ATTENTION_LENGTHS] = (char *)&length;
    size_t bytes = dims[TOKEN] * dims[CHANNEL] * sizeof(float);

    dims[TOKEN] = MOST_KEYS;
    args[ATTENTION_KEY] = args[ATTENTION_VALUE] =
        memset(guarded_allocate(bytes, GUARD_AFTER), 0, bytes);
    longer.args[ATTENTION_KEY].memory = longer.args[ATTENTION_VALUE].memory =
        memory_dense(RVG_F32, ATTENTION_RANK, dims, NULL);
    ASSERT_OK(primitive_create(&(struct primitive_factory){.target = t->target, .executable = true},
                               &longer, NULL, &primitive));
    scratch = guarded_allocate(primitive_scratch_bytes(primitive, 1), GUARD_AFTER);
    ASSERT_OK(primitive_execute(primitive, args, NULL, scratch, &(struct workers){1}));
    ck_assert(trial_get(t, t->desc.attributes.post.stores[0].arg, (struct position){0}) == 0);
    guarded_free(scratch, primitive_scratch_bytes(primitive, 1));
    guarded_free(args[ATTENTION_KEY], bytes);
    shared_release(primitive);
    trial_end(t);
}

TEST_SERIES(a_length_out_of_range_is_a_fault, 4)
{
    struct trial *t = begin_plain((struct sizes){2, 1, 1, _i / 2 ? 20 : 1, 6, 4, 4});

    trial_slot(t, ATTENTION_LENGTHS, memory_dense(RVG_S64, 1, (int64_t[]){2}, NULL), 0);
    trial_set(t, ATTENTION_LENGTHS, (struct position){{0}}, 6);
    trial_set(t, ATTENTION_LENGTHS, (struct position){{1}}, _i % 2 ? 7 : -1);
    ASSERT_FAILS(trial_status(t), RVG_INVALID, "a length of an attention");
    trial_end(t);
}

TEST_SERIES(arguments_that_do_not_fit_are_refused, 3 * ATTENTION_RANK)
{
    struct trial *t = begin_plain((struct sizes){2, 2, 2, 3, 5, 4, 6});
    int64_t *dim = &t->desc.args[_i / ATTENTION_RANK].memory.dims[_i % ATTENTION_RANK];

    ++*dim;
    ck_assert_int_eq(trial_status(t), RVG_INVALID);
    --*dim;
    trial_end(t);
}

static rvg_status create_with_every_kernel(const rvg_allocator *allocator)
{
    struct sizes sizes = {1, 1, 2, 20, 5, 4, 4};
    struct trial *t = trial_begin(PRIMITIVE_ATTENTION, 0);

    trial_store(t, &t->desc.attributes.post, RESULT_VALUE, set_operands(t, sizes, RVG_BF16));
    set_mask(t, sizes);
    return trial_create_and_end(t, allocator);
}

TEST(survives_each_failed_allocation)
{
    fail_each_allocation(create_with_every_kernel);
}
