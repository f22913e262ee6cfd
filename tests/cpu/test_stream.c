/* Random windows over rows and columns: taps, offsets, both loop orders and hoisted operands. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "cpu/stream.h"
#include "support/guarded.h"
#include "support/random.h"
#include "support/test.h"

enum { PORT_SOURCE, PORT_RESULT, PORT_WEIGHTS, MOST_TAPS = 4, REACH = 700 };

struct window {
    int64_t rows, columns, taps, stride, weight_count, tap_offsets[MOST_TAPS];
    enum expr_op fold;
    float *source, *result, *weights;
};

/* Weight k multiplies the element that lies this many after the first. */
static int64_t reach_of(int64_t k)
{
    return k * 131 % REACH;
}

static void build(struct expr *e, const struct window *w, enum port_taps taps, bool scalar_weights)
{
    enum port_columns columns = w->stride == 1 ? COLUMNS_CONTIGUOUS : COLUMNS_STRIDED;

    expr_port(e, (struct port){RVG_F32, columns, taps});
    expr_port(e, (struct port){RVG_F32});
    expr_port(e, (struct port){RVG_F32, scalar_weights ? COLUMNS_BROADCAST : COLUMNS_CONTIGUOUS,
                               .same_every_row = true});

    expr_id sum = expr_float(e, 0.5f);

    for (int64_t k = 0; k < w->weight_count; k++)
        sum = expr_fma(e, expr_load(e, PORT_SOURCE, 4 * reach_of(k)),
                       expr_load(e, PORT_WEIGHTS, 4 * k * w->columns), sum);
    expr_store(
        e, PORT_RESULT, 0,
        expr_add(e, taps ? expr_fold_taps(e, w->fold, sum) : sum, expr_load(e, PORT_WEIGHTS, 0)));
}

static double expected(const struct window *w, int64_t row, int64_t column, bool scalar_weights)
{
    const float *weights = w->weights + (scalar_weights ? 0 : column);
    double folded = w->fold == EXPR_ADD ? 0 : -INFINITY;

    for (int64_t tap = 0; tap < w->taps; tap++) {
        const float *source =
            w->source + (row * w->columns + column) * w->stride + w->tap_offsets[tap] / 4;
        double sum = 0.5;

        for (int64_t k = 0; k < w->weight_count; k++)
            sum += (double)source[reach_of(k)] * weights[k * w->columns];
        folded = w->fold == EXPR_ADD ? folded + sum : fmax(folded, sum);
    }
    return folded + weights[0];
}

static float *random_floats(struct random *random, int64_t count)
{
    float *values = guarded_allocate(count * sizeof *values, GUARD_AFTER);

    random_fill(random, values, count);
    return values;
}

static int64_t source_count(const struct window *w)
{
    return w->rows * w->columns * w->stride + REACH + 9;
}

static struct window random_window(struct random *random, enum port_taps taps)
{
    struct window w = {random_between(random, 1, 5)};

    w.columns = random_between(random, 1, 90);
    w.taps = taps ? random_between(random, 0, MOST_TAPS) : 1;
    w.stride = random_one_in(random, 4) ? 2 : 1;
    w.weight_count = random_between(random, 1, random_one_in(random, 3) ? 40 : 9);
    w.fold = random_one_in(random, 2) ? EXPR_ADD : EXPR_MAX;
    for (int64_t tap = 0; tap < MOST_TAPS; tap++)
        w.tap_offsets[tap] = 4 * (taps == TAPS_LISTED ? random_between(random, 0, 9) : 3 * tap);
    w.source = random_floats(random, source_count(&w));
    w.result = random_floats(random, w.rows * w.columns);
    w.weights = random_floats(random, w.weight_count * w.columns);
    return w;
}

TEST_SERIES(windows_in_every_order, 216)
{
    const char *why_generic;
    struct random random = {_i};
    enum port_taps taps = _i % 3;
    bool scalar_weights = _i / 9 % 3 == 0;
    struct window w = random_window(&random, taps);
    int64_t usual_columns = _i % 2 ? w.columns : random_between(&random, 0, 90);
    struct arena arena = arena_make(NULL);
    struct kernel_set set = {target_detect(&why_generic), &arena};
    struct expr e = {&arena};
    struct kernel kernel;
    struct stream_args args = {w.rows,
                               w.columns,
                               w.taps,
                               {{{w.source}, 4 * w.columns * w.stride, 4 * w.stride, {12}},
                                {{w.result}, 4 * w.columns},
                                {{w.weights}}}};

    if (taps == TAPS_LISTED)
        args.ports[PORT_SOURCE].tap_offsets = w.tap_offsets;
    build(&e, &w, taps, scalar_weights);
    ASSERT_OK(stream_create(&set, &(struct stream_desc){"window", &e, _i / 3 % 3, 0, usual_columns},
                            &kernel));
    ASSERT_OK(kernel_set_map(&set));
    kernel_call(&kernel, &args);
    for (int64_t i = 0; i < w.rows * w.columns; i++) {
        double want = expected(&w, i / w.columns, i % w.columns, scalar_weights);

        ASSERT(w.result[i] == want || fabs(w.result[i] - want) < 2e-5, "element %ld is %g, not %g",
               i, w.result[i], want);
    }
    guarded_free(w.source, source_count(&w) * sizeof(float));
    guarded_free(w.result, w.rows * w.columns * sizeof(float));
    guarded_free(w.weights, w.weight_count * w.columns * sizeof(float));
    kernel_set_unmap(&set);
    arena_free(&arena);
}

TEST(too_many_live_values_are_refused)
{
    enum { VALUES = 40 };
    struct arena arena = arena_make(NULL);
    struct kernel_set set = {{.vlen = 256}, &arena};
    struct expr e = {&arena};
    struct kernel kernel;
    expr_id values[VALUES], sum = expr_load(&e, expr_port(&e, (struct port){RVG_F32}), 0);

    for (int i = 0; i < VALUES; i++)
        values[i] = sum = expr_mul(&e, sum, sum);
    for (int i = 0; i < VALUES; i++)
        sum = expr_add(&e, sum, values[i]);
    expr_store(&e, 0, 0, sum);
    ASSERT_FAILS(stream_create(&set, &(struct stream_desc){"wide", &e}, &kernel), RVG_UNSUPPORTED,
                 "alive at once");
    arena_free(&arena);
}

/* One in three is special, and the others have any sign, exponent and fraction. */
static float any_float(struct random *random)
{
    static const float special[] = {0,       1,       3,         INFINITY, NAN,
                                    FLT_MAX, FLT_MIN, 0x1p-149f, 0x1p127f, 0x1.fffffep0f};
    uint32_t bits = (uint32_t)random_bits(random);
    float value;

    memcpy(&value, &bits, sizeof value);
    return random_one_in(random, 3)
               ? copysignf(special[random_between(random, 0, COUNT_OF(special) - 1)], value)
               : value;
}

static bool is_quotient(float got, float want)
{
    if (isnan(want) || isnan(got))
        return isnan(want) && isnan(got);
    return !signbit(got) == !signbit(want) &&
           (got == want || (fabsf(want) < 0x1p-100f && nextafterf(want, got) == got));
}

TEST(dividing_a_row_by_one_value_rounds_as_a_division_does)
{
    enum { ROWS = 600, COLUMNS = 200 };
    static float x[ROWS][COLUMNS], y[ROWS], quotients[ROWS][COLUMNS];
    struct arena arena = arena_make(NULL);
    const char *why_generic;
    struct kernel_set set = {target_detect(&why_generic), &arena};
    struct expr e = {.arena = &arena};
    struct random random = {1};
    struct kernel kernel;

    expr_port(&e, (struct port){RVG_F32});
    expr_port(&e, (struct port){RVG_F32});
    expr_port(&e, (struct port){RVG_F32, COLUMNS_BROADCAST});
    expr_id dividend = expr_load(&e, PORT_SOURCE, 0);

    expr_store(&e, PORT_RESULT, 0,
               expr_binary(&e, EXPR_DIV, dividend, expr_load(&e, PORT_WEIGHTS, 0)));
    ASSERT_OK(stream_create(&set, &(struct stream_desc){"divide", &e}, &kernel));
    ASSERT_OK(kernel_set_map(&set));
    for (int i = 0; i < ROWS * COLUMNS; i++)
        x[i / COLUMNS][i % COLUMNS] = y[i % ROWS] = any_float(&random);
    kernel_call(&kernel, &(struct stream_args){ROWS, COLUMNS,
                                               .ports = {{{x}, sizeof *x},
                                                         {{quotients}, sizeof *quotients},
                                                         {{y}, sizeof *y}}});
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            if (!is_quotient(quotients[row][column], x[row][column] / y[row]))
                ck_abort_msg("%a / %a gives %a", x[row][column], y[row], quotients[row][column]);
    kernel_set_unmap(&set);
    arena_free(&arena);
}
