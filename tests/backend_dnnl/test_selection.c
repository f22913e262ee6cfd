/* TopK, NonMaxSuppression and the running sums against plain loops, with all memory before guard
 * pages. Odd cases have open dimensions. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/dtype.h"
#include "base/util.h"
#include "support/graph_text.h"
#include "support/guarded.h"
#include "support/random.h"
#include "support/reference_types.h"

enum { MOST_BUFFERS = 8 };

struct run {
    rvg_program *program;
    void *buffers[MOST_BUFFERS];
    size_t bytes[MOST_BUFFERS], count;
};

RVG_PRINTF(2) static struct run compile(int threads, const char *format, ...)
{
    rvg_context *context = context_with_threads(NULL, threads);
    struct run run = {0};
    char text[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    rvg_graph *graph = graph_from_text(text);

    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &run.program));
    rvg_graph_destroy(graph);
    rvg_context_release(context);
    return run;
}

static void *buffer(struct run *run, int64_t bytes)
{
    run->bytes[run->count] = bytes;
    run->buffers[run->count] = guarded_allocate(bytes, GUARD_AFTER);
    return run->buffers[run->count++];
}

static rvg_status execute(struct run *run, const int64_t *extents, const void *const *inputs,
                          void *const *outputs)
{
    int64_t bytes = (int64_t)rvg_program_query(run->program)->scratchpad_bytes;

    return rvg_program_execute_at(run->program, extents, inputs, outputs,
                                  buffer(run, round_up(bytes, RVG_ALIGNMENT)), NULL);
}

static void finish(struct run *run)
{
    for (size_t i = 0; i < run->count; i++)
        guarded_free(run->buffers[i], run->bytes[i]);
    rvg_program_destroy(run->program);
}

/* TopK */

enum pattern {
    NOISE,
    ASCENDING,
    DESCENDING,
    FEW_VALUES,
    SPECIALS,
    MOSTLY_NAN,
    HUGE_INTEGERS,
    PATTERNS
};

static void fill(struct random *random, enum pattern pattern, rvg_dtype dtype, char *to, int64_t i)
{
    static const float specials[] = {NAN, -NAN, INFINITY, -INFINITY, 0, -0.0F, 1e-40F, -1};
    int64_t whole = random_between(random, -30000, 30000);

    if (pattern == ASCENDING || pattern == DESCENDING)
        whole = pattern == ASCENDING ? i : -i;
    whole = pattern == FEW_VALUES ? whole % 2 : whole;
    if (pattern == HUGE_INTEGERS && dtype_is_index(dtype))
        whole += whole % 3 * (INT64_C(1) << (rvg_dtype_bits(dtype) - 4));
    float real = pattern == SPECIALS ? specials[llabs(whole) % 8] : (float)whole / 16;

    if (pattern == MOSTLY_NAN)
        real = whole % 200 ? NAN : specials[2 + llabs(whole) / 200 % 3];
    if (dtype == RVG_F16)
        whole = reference_encode(dtype, real);
    memcpy(to, dtype == RVG_F32 ? (void *)&real : (void *)&whole, dtype_bytes(dtype));
}

struct ranked {
    int64_t index, integer;
    float real;
    int sign;
};

static int best_first(const void *first, const void *second)
{
    const struct ranked *a = first, *b = second;
    int order =
        (a->integer > b->integer || a->real > b->real || (isnan(a->real) && !isnan(b->real))) -
        (a->integer < b->integer || a->real < b->real || (isnan(b->real) && !isnan(a->real)));

    return order ? order * a->sign : (a->index > b->index) - (a->index < b->index);
}

static struct ranked ranked_of(rvg_dtype dtype, const char *element, int64_t index, bool largest)
{
    struct ranked ranked = {index, .sign = largest ? -1 : 1};

    if (dtype_is_index(dtype))
        ranked.integer = dtype_read_index(dtype, element, 0);
    else
        dtype_read_float(dtype, element, &ranked.real);
    return ranked;
}

TEST_SERIES(top_k_is_the_start_of_a_stable_sort, 105)
{
    static const rvg_dtype dtypes[] = {RVG_F32, RVG_F16, RVG_S64, RVG_S32, RVG_S8};
    struct random random = {_i};
    rvg_dtype dtype = dtypes[_i % COUNT_OF(dtypes)];
    int n = (int)random_between(&random, 1, _i % 3 ? 2500 : 40),
        inner = _i % 4 == 2 ? (n > 40 ? 3 : 37) : 1;
    int k = (int)random_between(&random, 1, _i % 6 < 2 ? n : min_of(n, 9));
    bool largest = random_one_in(&random, 2);
    int64_t bytes = dtype_bytes(dtype);
    struct run run =
        _i % 2
            ? compile(1 + _i % 3,
                      "dim n 0 3000; dim k 0 %d; x : %s[2,n,1];"
                      "v i = TopK x k=0+k axis=1 largest=%d; out v i",
                      k + 2, rvg_dtype_name(dtype), largest)
            : compile(1 + _i % 3, "x : %s[2,%d,%d]; v i = TopK x k=%d axis=1 largest=%d; out v i",
                      rvg_dtype_name(dtype), n, inner, k, largest);
    char *x = buffer(&run, 2 * bytes * n * inner), *values = buffer(&run, 2 * bytes * k * inner);
    int64_t *indices = buffer(&run, 2 * (int64_t)sizeof(int64_t) * k * inner);
    struct ranked *sorted = calloc(n, sizeof *sorted);

    for (int i = 0; i < 2 * n * inner; i++)
        fill(&random, _i % PATTERNS, dtype, x + i * bytes, i);
    ASSERT_OK(execute(&run, (int64_t[]){n, k}, (const void *[]){x}, (void *[]){values, indices}));
    for (int row = 0; row < 2 * inner; row++) {
        const char *first = x + (row / inner * n * inner + row % inner) * bytes;

        for (int i = 0; i < n; i++)
            sorted[i] = ranked_of(dtype, first + bytes * i * inner, i, largest);
        qsort(sorted, n, sizeof *sorted, best_first);
        for (int i = 0, at = row / inner * k * inner + row % inner; i < k; i++, at += inner)
            ASSERT(indices[at] == sorted[i].index &&
                       !memcmp(values + at * bytes, first + sorted[i].index * inner * bytes, bytes),
                   "place %d of %d in %d is element %d", i, k, n, (int)indices[at]);
    }
    free(sorted);
    finish(&run);
}

/* Lines that are short, or lie side by side, each have a lane. */
TEST_SERIES(arg_extremes_are_the_first_extreme_or_nan, 42)
{
    static const int shapes[][3] = {{70, 9, 1}, {2, 5, 1100}, {1, 3000, 1}, {3, 300, 9}, {9, 1, 1}};
    const int *dims = shapes[_i % COUNT_OF(shapes)];
    struct random random = {_i};
    rvg_dtype dtype = _i % 3 ? RVG_F32 : RVG_U8;
    int64_t bytes = dtype_bytes(dtype), lines = (int64_t)dims[0] * dims[2];
    bool largest = _i % 4 < 2;
    struct run run =
        _i % 2 ? compile(2, "dim a 0 %d; dim n 1 %d; x : %s[a,n,%d]; y = Arg%s x axis=1; out y",
                         dims[0] + 3, dims[1] + 1, rvg_dtype_name(dtype), dims[2],
                         largest ? "Max" : "Min")
               : compile(1, "x : %s[%d,%d,%d]; y = Arg%s x axis=1; out y", rvg_dtype_name(dtype),
                         dims[0], dims[1], dims[2], largest ? "Max" : "Min");
    char *x = buffer(&run, lines * dims[1] * bytes);
    int64_t *found = buffer(&run, lines * (int64_t)sizeof *found);

    for (int64_t i = 0; i < lines * dims[1]; i++)
        fill(&random, _i % PATTERNS, dtype, x + i * bytes, i);
    ASSERT_OK(execute(&run, (int64_t[]){dims[0], dims[1]}, (const void *[]){x}, (void *[]){found}));
    for (int64_t line = 0; line < lines; line++) {
        const char *first = x + (line / dims[2] * dims[1] * dims[2] + line % dims[2]) * bytes;
        struct ranked best = ranked_of(dtype, first, 0, largest);

        for (int64_t i = 1; i < dims[1] && !isnan(best.real); i++) {
            struct ranked next = ranked_of(dtype, first + i * dims[2] * bytes, i, largest);

            best = isnan(next.real) || best_first(&next, &best) < 0 ? next : best;
        }
        ASSERT(found[line] == best.index, "line %d has %d", (int)line, (int)found[line]);
    }
    finish(&run);
}

TEST(a_k_past_the_axis_is_a_fault)
{
    struct run run = compile(1, "dim n 0 8; x : f32[n]; v i = TopK x k=3; out v i");

    ASSERT_FAILS(execute(&run, (int64_t[]){2}, (const void *[]){buffer(&run, 8)},
                         (void *[]){buffer(&run, 12), buffer(&run, 24)}),
                 RVG_INVALID, "k is greater");
    finish(&run);
}

/* NonMaxSuppression */

struct detections {
    int count;
    bool has_centres;
    float (*boxes)[4], overlap, least_score;
    int64_t limit;
};

static bool overlap_too_much(const struct detections *d, const float *a, const float *b)
{
    const float *boxes[] = {a, b};
    float areas[] = {1, 1}, shared = 1;

    for (int axis = 0; axis < 2; axis++) {
        float low[2], high[2];

        for (int i = 0; i < 2; i++) {
            float p = boxes[i][axis], q = boxes[i][axis + 2];

            low[i] = d->has_centres ? p - q / 2 : fminf(p, q);
            high[i] = d->has_centres ? p + q / 2 : fmaxf(p, q);
            areas[i] *= high[i] - low[i];
        }
        shared *= fmaxf(fminf(high[0], high[1]) - fmaxf(low[0], low[1]), 0);
    }
    return shared > 0 && shared / (areas[0] + areas[1] - shared) > d->overlap;
}

/* Returns how many boxes are kept, and leaves those first. */
static int suppress_naively(const struct detections *d, const float *scores, struct ranked *sorted)
{
    int count = 0, kept = 0;

    for (int i = 0; i < d->count; i++)
        if (scores[i] > d->least_score)
            sorted[count++] = (struct ranked){i, 0, scores[i], -1};
    qsort(sorted, count, sizeof *sorted, best_first);
    for (int i = 0; i < count && kept < d->limit; i++) {
        bool stays = true;

        for (int j = 0; j < kept && stays; j++)
            stays = !overlap_too_much(d, d->boxes[sorted[j].index], d->boxes[sorted[i].index]);
        if (stays)
            sorted[kept++] = sorted[i];
    }
    return kept;
}

/* Small whole coordinates make many overlaps that are just the threshold, once rounded. */
TEST_SERIES(suppression_keeps_what_a_greedy_loop_keeps, 40)
{
    enum { IMAGES = 2, CLASSES = 2, MOST = 400 };
    static const float overlaps[] = {0, 0.2F, 1.0F / 3, 0.4F, 0.5F, 0.6F, 1};
    struct random random = {_i};
    bool has_threshold = _i % 4 < 3;
    struct detections d = {_i == 1 ? 0 : (int)random_between(&random, 1, MOST), _i % 3 == 0,
                           .overlap = overlaps[_i % COUNT_OF(overlaps)],
                           has_threshold ? (float)random_between(&random, -1, 99) : -INFINITY,
                           _i % 5 ? INT64_MAX : random_between(&random, -1, 80)};
    char n[16] = "n";

    if (_i % 2 == 0)
        snprintf(n, sizeof n, "%d", d.count);
    struct run run = compile(1 + _i % 3,
                             "dim n 0 %d; b : f32[2,%s,4]; s : f32[2,2,%s]; l : s64[]; o t : f32[];"
                             "y c = NonMaxSuppression b s l o %s center_point_box=%d; out y c",
                             MOST, n, n, has_threshold ? "t" : "", d.has_centres);
    float *boxes = buffer(&run, d.count * (int64_t)sizeof(float[IMAGES][4]));
    float *scores = buffer(&run, d.count * (int64_t)sizeof(float[IMAGES][CLASSES]));
    int64_t(*rows)[3] =
        buffer(&run, (int64_t)rvg_desc_bytes(&rvg_program_query(run.program)->outputs[0].desc));
    int64_t count = -1, row = 0;
    struct ranked sorted[MOST];

    for (int i = 0; i < d.count * IMAGES * 4; i++)
        boxes[i] = (float)random_between(&random, -1, 9);
    for (int i = 0; i < d.count * IMAGES * CLASSES; i++)
        scores[i] = has_threshold && i % 50 == 7 ? NAN : (float)random_between(&random, 0, 99);
    ASSERT_OK(execute(&run, (int64_t[]){d.count},
                      (const void *[]){boxes, scores, &d.limit, &d.overlap, &d.least_score},
                      (void *[]){rows, &count}));
    for (int64_t item = 0; item < (int64_t)IMAGES * CLASSES; item++) {
        d.boxes = (float(*)[4])boxes + item / CLASSES * d.count;
        for (int i = 0, kept = suppress_naively(&d, scores + item * d.count, sorted); i < kept; i++)
            ASSERT(!memcmp(rows[row++],
                           (int64_t[]){item / CLASSES, item % CLASSES, sorted[i].index},
                           sizeof *rows),
                   "box %d of class %d differs", i, (int)item);
    }
    ck_assert_int_eq(count, row);
    finish(&run);
}

TEST(an_overlap_above_one_is_a_fault)
{
    struct run run = compile(1, "b : f32[1,1,4]; s : f32[1,1,1]; l : s64[]; o : f32[];"
                                "y c = NonMaxSuppression b s l o; out y c");
    float box[4] = {0}, overlap = 1.5F;
    int64_t limit = 1, row[3], count;

    ASSERT_FAILS(
        execute(&run, NULL, (const void *[]){box, box, &limit, &overlap}, (void *[]){row, &count}),
        RVG_INVALID, "not from 0 to 1");
    finish(&run);
}

/* CumSum and CumProd */

/* Floats near 1, or odd integers, so that a long product does not vanish. */
static void fill_with_factors(struct random *random, void *x, int64_t count, bool is_float)
{
    for (int64_t i = 0; i < count; i++)
        if (is_float)
            ((float *)x)[i] = random_float(random, 0.9F, 1.1F);
        else
            ((uint64_t *)x)[i] = random_bits(random) | 1;
}

TEST_SERIES(running_results_have_the_bits_of_a_plain_loop, 36)
{
    struct random random = {_i};
    int64_t dims[3], inner = 1;
    int axis = _i % 3;
    bool multiplies = _i % 4 == 3, is_float = _i % 5 < 3;

    for (int i = 0; i < 3; i++) {
        dims[i] = random_between(&random, 1, i == _i / 3 % 3 ? (_i % 7 ? 40 : 1500) : 4);
        inner *= i > axis ? dims[i] : 1;
    }
    int64_t count = dims[0] * dims[1] * dims[2], bytes = count * (is_float ? 4 : 8);
    char shape[64] = "a,b,c";

    if (_i % 2 == 0)
        snprintf(shape, sizeof shape, "%d,%d,%d", (int)dims[0], (int)dims[1], (int)dims[2]);
    struct run run = compile(
        1 + _i % 3, "dim a 0 %d; dim b 0 %d; dim c 0 %d; x : %s[%s]; y = %s x axis=%d; out y",
        (int)dims[0] + 1, (int)dims[1] + 2, (int)dims[2] + 20, is_float ? "f32" : "s64", shape,
        multiplies ? "CumProd" : "CumSum", axis);
    void *x = buffer(&run, bytes), *y = buffer(&run, bytes);
    float *reals = x;
    uint64_t *integers = x;

    fill_with_factors(&random, x, count, is_float);
    ASSERT_OK(execute(&run, dims, (const void *[]){x}, (void *[]){y}));
    for (int64_t i = 0; i < count; i++) {
        if (i / inner % dims[axis] == 0)
            continue;
        if (is_float)
            reals[i] = multiplies ? reals[i - inner] * reals[i] : reals[i - inner] + reals[i];
        else
            integers[i] =
                multiplies ? integers[i - inner] * integers[i] : integers[i - inner] + integers[i];
    }
    ck_assert(!memcmp(x, y, bytes));
    finish(&run);
}
