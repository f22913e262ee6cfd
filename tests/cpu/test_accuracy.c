/* Holds each function to its row in docs/accuracy.md, on every STRIDE-th float and on the special
 * ones. scripts/test-accuracy sets ACCURACY_STRIDE to try them all. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "cpu/function.h"
#include "cpu/stream.h"
#include "support/reference_functions.h"
#include "support/test.h"

enum { FUNCTIONS = 16, STRIDE = 400009, BLOCK = 1024 };

struct claim {
    char name[32];
    double ulps;
    bool of_input; /* the unit is the input's, where that is the larger */
    double floor;  /* smaller results have this one's unit */
    float params[2];
};

static struct claim read_claim(int number)
{
    FILE *page = fopen(SOURCE_DIR "/docs/accuracy.md", "r");
    struct claim claim = {0}, found = {0};
    char line[256], ulps[16], unit[16];
    int rows = 0;

    ck_assert_ptr_nonnull(page);
    while (fgets(line, sizeof line, page))
        if (sscanf(line, "| `%31[a-z0-9_]` | %15s | %15s", claim.name, ulps, unit) == 3 &&
            rows++ == number) {
            found = claim;
            found.ulps = strtod(ulps, NULL);
            found.of_input = strcmp(unit, "input") == 0;
            found.floor = strcmp(unit, "floored") == 0 ? 0x1p-119 : FLT_MIN;
        }
    fclose(page);
    ck_assert_int_eq(rows, FUNCTIONS);
    found.params[0] = strcmp(found.name, "pow") == 0 ? 2.2f : 1;
    return found;
}

/* An infinity counts as the next number after the greatest float. */
static double within_range(double x)
{
    return fabs(x) < 0x1p128 ? x : copysign(0x1p128, x);
}

static double ulps_off(const struct claim *claim, float x, float got)
{
    double want = reference_function(claim->name, (double[3]){x}, claim->params);

    if (isnan(want) && x == -INFINITY && claim->of_input && got == 0)
        return 0; /* the limit, where the formula gives 0 times infinity */
    if (isnan(want) || isnan(got))
        return isnan(want) && isnan(got) ? 0 : INFINITY;
    if (isinf(want))
        return got == want ? 0 : INFINITY;

    union {
        double size;
        uint64_t bits;
    } unit = {fabs(within_range(want))};

    if (claim->of_input && fabsf(x) > unit.size)
        unit.size = fminf(fabsf(x), 8);
    if (unit.size < claim->floor)
        unit.size = claim->floor;
    unit.bits &= UINT64_C(0x7ff) << (DBL_MANT_DIG - 1);
    return fabs(within_range(got) - within_range(want)) / (unit.size * FLT_EPSILON);
}

struct worst {
    double ulps;
    float at;
};

static void try_values(const struct claim *claim, const struct kernel *kernel, const float *x,
                       int64_t count, struct worst *worst)
{
    float y[BLOCK] = {0};

    kernel_call(kernel, &(struct stream_args){1, count, 0, {{{x}}, {{y}}}});
    for (int64_t i = 0; i < count; i++) {
        double ulps = ulps_off(claim, x[i], y[i]);

        if (ulps > worst->ulps)
            *worst = (struct worst){ulps, x[i]};
    }
}

static struct worst sweep(const struct claim *claim, const struct kernel *kernel, int64_t stride)
{
    static const float special[] = {0,       -0.0f,     1,        -1,       INFINITY, -INFINITY,
                                    NAN,     -NAN,      FLT_MAX,  -FLT_MAX, 1e-45f,   -1e-45f,
                                    FLT_MIN, 88.72283f, 88.7229f, -87.4f,   -103.9f,  -104,
                                    20,      -20,       -5.6f};
    struct worst worst = {0};

    try_values(claim, kernel, special, COUNT_OF(special), &worst);
    for (int64_t bits = 0; bits <= UINT32_MAX;) {
        float x[BLOCK];
        int64_t count = 0;

        for (; count < BLOCK && bits <= UINT32_MAX; bits += stride)
            memcpy(&x[count++], &(uint32_t){(uint32_t)bits}, sizeof *x);
        try_values(claim, kernel, x, count, &worst);
    }
    return worst;
}

TEST_LOOP(functions_keep_their_bounds, FUNCTIONS)
{
    const char *stride = getenv("ACCURACY_STRIDE"), *why_generic;
    struct claim claim = read_claim(_i);
    struct arena arena = arena_make(NULL);
    struct kernel_set set = {target_detect(&why_generic), &arena};
    struct expr e = {&arena};
    struct kernel kernel;
    expr_id x = expr_load(&e, expr_port(&e, (struct port){RVG_F32}), 0);
    expr_id y = function_apply(&e, function_named(claim.name), &x, claim.params, RVG_F32);

    expr_store(&e, expr_port(&e, (struct port){RVG_F32}), 0, y);
    ASSERT_OK(stream_create(&set, &(struct stream_desc){claim.name, &e}, &kernel));
    ASSERT_OK(kernel_set_map(&set));

    struct worst worst =
        sweep(&claim, &kernel, stride ? max_of(1, strtol(stride, NULL, 10)) : STRIDE);

    if (stride) {
        printf("%-10s %6.3f ulp at %.9g\n", claim.name, worst.ulps, worst.at);
        fflush(stdout);
    }
    ASSERT(worst.ulps <= claim.ulps, "%s is %.3f ulp off at %a", claim.name, worst.ulps, worst.at);
    kernel_set_unmap(&set);
    arena_free(&arena);
}
