/* The matrix instructions. Where they are missing, as under any emulator but the cycle model's, the
 * same cases only check that their code can be generated. */
#include <stdlib.h>

#include "base/dtype.h"
#include "cpu/ime_guard.h"
#include "primitives/convolution/convolution.h"
#include "primitives/matmul/ime.h"
#include "support/convolution_test.h"

static const struct target k1 = {IME_VLEN, EXTENSION_XSMTVDOT};

static bool has_ime(const struct trial *t)
{
    return t->target.extensions & EXTENSION_XSMTVDOT;
}

TEST(they_are_found_where_the_run_expects_them)
{
    const char *why_generic;

    ck_assert_int_eq(!!(target_detect(&why_generic).extensions & EXTENSION_XSMTVDOT),
                     !!getenv("EXPECTS_IME"));
}

static cpu_set_t affinity(void)
{
    cpu_set_t cpus;

    ck_assert(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
    return cpus;
}

/* The chip is said to have them on one CPU only, so that any others must be left and given back. */
TEST(a_thread_is_pinned_only_inside_the_guard)
{
    cpu_set_t before = affinity(), now;
    struct ime_guard guard;
    int first = 0;

    if (!getenv("EXPECTS_IME"))
        return;
    while (!CPU_ISSET(first, &before))
        first++;
    ck_assert(ime_detect(first + 1));
    now = affinity();
    ck_assert(CPU_EQUAL(&now, &before) && ime_cpu_count() == 1);
    ck_assert(ime_enter(&guard, true));
    now = affinity();
    ck_assert(CPU_COUNT(&now) == 1 && CPU_ISSET(first, &now));
    ime_leave(&guard);
    now = affinity();
    ck_assert(CPU_EQUAL(&now, &before));
}

static rvg_dtype random_byte_type(struct random *random)
{
    return random_one_in(random, 2) ? RVG_S8 : RVG_U8;
}

/* Trials keep to small values, at which signed and unsigned bytes would agree. */
static void fill_with_any_bytes(struct trial *t, int arg)
{
    struct position at = {0};

    if (!t->args[arg] || !memory_elements(&t->desc.args[arg].memory))
        return;
    do
        *(uint8_t *)trial_element(t, arg, &at) = (uint8_t)random_bits(&t->random);
    while (position_next(&at, &t->desc.args[arg].memory));
}

static void check_generation(struct trial *t, const struct implementation *ime)
{
    struct primitive *primitive;

    ASSERT_OK(
        primitive_create(&(struct primitive_factory){.target = k1}, &t->desc, ime, &primitive));
    ck_assert(primitive->plan.kernels.uses_ime);
    shared_release(primitive);
}

static void check_against_rvv(struct trial *t, const struct implementation *ime)
{
    int arg = t->desc.attributes.post.stores[0].arg;
    size_t bytes = bytes_spanned(&t->desc.args[arg].memory);
    char *without = malloc(bytes);

    t->target.extensions &= ~EXTENSION_XSMTVDOT;
    ck_assert(trial_run(t, NULL));
    memcpy(without, t->args[arg], bytes);
    t->target.extensions |= EXTENSION_XSMTVDOT;
    ASSERT(trial_run(t, ime), "%s", rvg_last_error());
    ASSERT(memcmp(without, t->args[arg], bytes) == 0, "the result differs from RVV's");
    free(without);
}

static void run_and_check(struct trial *t, const struct implementation *ime,
                          struct memory_desc result,
                          double (*reference)(const struct trial *, struct position))
{
    trial_integer_post_ops(t, result);
    if (has_ime(t)) {
        for (int slot = 0; slot < CONV_SLOTS; slot++)
            fill_with_any_bytes(t, slot);
        check_against_rvv(t, ime);
        trial_check(t, reference, primitive_destination(&t->desc)->dtype == RVG_F32 ? 2e-7 : 0);
    } else {
        check_generation(t, ime);
    }
    trial_end(t);
}

static double naive_matmul(const struct trial *t, struct position c)
{
    struct position a = c, b = c;
    double sum = 0;

    for (a.at[2] = b.at[1] = 0; a.at[2] < t->desc.args[MATMUL_SOURCE].memory.dims[2];
         b.at[1] = ++a.at[2])
        sum += trial_integer(t, MATMUL_SOURCE, a, MATMUL_SOURCE_ZERO, 0) *
               trial_integer(t, MATMUL_WEIGHTS, b, MATMUL_WEIGHTS_ZERO, c.at[2]);
    return sum;
}

static struct memory_desc random_matrices(struct trial *t, rvg_dtype dtype, int64_t count,
                                          int64_t rows, int64_t columns)
{
    struct memory_desc dense = memory_dense(dtype, 3, (int64_t[]){count, rows, columns},
                                            random_one_in(&t->random, 4) ? (int[]){0, 2, 1} : NULL);

    return random_one_in(&t->random, 4) ? trial_widen(t, dense) : dense;
}

/* Of the first shapes, one has its depth cut, and one has several bands. */
static struct trial *begin_matmul(int seed, struct memory_desc *result)
{
    static const int64_t shapes[][4] = {
        {1, 17, 1400, 20}, {1, 500, 8, 4}, {1, 1, 1, 1}, {2, 13, 64, 48}};
    struct trial *t = trial_begin(PRIMITIVE_MATMUL, seed);
    struct random *r = &t->random;
    int64_t drawn[] = {random_between(r, 1, 2), random_between(r, 1, 30),
                       random_between(r, 1, 10) * (random_one_in(r, 2) ? 8 : 3),
                       random_between(r, 1, 40)};
    const int64_t *shape = seed < (int)COUNT_OF(shapes) ? shapes[seed] : drawn;

    trial_slot(t, MATMUL_SOURCE,
               random_matrices(t, random_byte_type(r), shape[0], shape[1], shape[2]), 0);
    struct memory_desc weights = random_matrices(t, random_byte_type(r), 1, shape[2], shape[3]);

    weights.dims[0] = shape[0];
    weights.strides[0] = 0;
    trial_slot(t, MATMUL_WEIGHTS, weights, ARG_CONSTANT);
    trial_zero_points(t, MATMUL_SOURCE_ZERO, shape[3]);
    *result = random_matrices(t, RVG_F32, shape[0], shape[1], shape[3]);
    return t;
}

TEST_SERIES(matmul, 40)
{
    struct memory_desc result;
    struct trial *t = begin_matmul(_i, &result);

    run_and_check(t, &ime_matmul, result, naive_matmul);
}

static struct layer random_layer(struct random *r)
{
    struct layer layer = {
        random_between(r, 1, 2), random_one_in(r, 4) ? 2 : 1,
        random_one_in(r, 2) ? 8 * random_between(r, 1, 2) : random_between(r, 2, 11),
        random_between(r, 1, 5) * (random_one_in(r, 3) ? 3 : 4), random_one_in(r, 5) ? 1 : 2};

    layer.outputs += layer.groups > 1 && layer.outputs < 4 ? 2 : 0;
    for (int i = 0; i < layer.axes; i++) {
        struct window *w = &layer.window;

        w->size[i] = random_between(r, 1, 3);
        w->stride[i] = random_one_in(r, 2) ? 1 : random_between(r, 2, 4);
        w->dilation[i] = random_one_in(r, 3) ? random_between(r, 2, 3) : 1;
        w->pad_begin[i] = random_between(r, 0, 2);
        w->pad_end[i] = random_between(r, 0, 2);
        layer.size[i] = (w->size[i] - 1) * w->dilation[i] + random_between(r, 1, 5);
    }
    return layer;
}

/* The first layers: a cut depth, bands of rows, bands within a row, and a network's first. */
TEST_SERIES(convolution, 60)
{
    static const struct layer layers[] = {
        {1, 1, 152, 4, 2, {4, 4}, {{3, 3}, .pad_begin = {1, 1}, .pad_end = {1, 1}}},
        {1, 1, 8, 1, 2, {31, 33}, {{2, 3}, .pad_begin = {1, 1}, .pad_end = {0, 1}}},
        {1, 1, 2, 4, 2, {2, 500}, {{2, 2}, .pad_begin = {0, 1}}},
        {1, 1, 3, 16, 2, {9, 10}, {{7, 7}, {2, 2}, .pad_begin = {3, 3}, .pad_end = {3, 3}}}};
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, _i);
    struct layer layer = _i < (int)COUNT_OF(layers) ? layers[_i] : random_layer(&t->random);

    layer.source_type = random_byte_type(&t->random);
    layer.weights_type = random_byte_type(&t->random);
    run_and_check(t, &ime_convolution, trial_convolution(t, layer), naive_convolution);
}
