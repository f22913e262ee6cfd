#include "doctor/known_answers.h"

#include "base/util.h"
#include "doctor/computations.h"

enum { SECONDS_EACH = 120 };

/* Tolerances. */
#define EXACT 0
#define IN_F32 1e-5
#define IN_F16 1e-3
#define IN_8_BITS 2e-2

/* clang-format off */
#define MATRIX(type, rows, columns) {RVG_##type, 2, {rows, columns}}
#define IMAGE(type, side, channels) {RVG_##type, 4, {1, side, side, channels}}
#define FILTERS(type, depth, outputs) {RVG_##type, 4, {3, 3, depth, outputs}}
#define HEAD(rows) {RVG_F32, 4, {1, 1, rows, 40}}

#define PAIR(type) {MATRIX(type, 7, 150), MATRIX(type, 7, 150)}
#define PRODUCT(a, b) {MATRIX(a, 13, 72), MATRIX(b, 72, 45)}
#define FOUR_BITS(rows) {MATRIX(F32, rows, 64), MATRIX(S4, 64, 48), MATRIX(F32, 2, 48)}
#define LAYER(a, b) {IMAGE(a, 7, 5), FILTERS(b, 5, 19)}
#define DEPTHWISE(type) {IMAGE(type, 7, 37), FILTERS(type, 1, 37)}
#define BY_VECTOR {MATRIX(F32, 45, 200), MATRIX(F32, 200, 1)}
#define DEEP_LAYER {IMAGE(F32, 12, 64), FILTERS(F32, 64, 32)}
#define QUERIES(count) {HEAD(count), HEAD(75), HEAD(75)}
#define MASK {{RVG_BOOLEAN, 1, {300}}}

/* The shapes leave partial tiles and strips, and lead the cost rules to the family that is named. */
static const struct self_test tests[] = {
    {"elementwise",          &tanh_of_product_computation,  PAIR(F32),             IN_F32},
    {"elementwise f16",      &tanh_of_product_computation,  PAIR(F16),             IN_F16,    EXTENSION_ZVFH},
    {"softmax",              &softmax_computation,          {MATRIX(F32, 9, 70)},  IN_F32},
    {"transpose",            &transpose_computation,        {MATRIX(F32, 37, 45)}, EXACT},
    {"nonzero",              &nonzero_computation,          MASK,                  EXACT},
    {"matmul",               &matmul_computation,           PRODUCT(F32, F32),     IN_F32},
    {"matrix by vector",     &matmul_computation,           BY_VECTOR,             IN_F32},
    {"matmul f16",           &matmul_computation,           PRODUCT(F16, F16),     IN_F16,    EXTENSION_ZVFH},
    {"matmul f16 sums",      &f16_sums_computation,         PRODUCT(F16, F16),     IN_8_BITS, EXTENSION_ZVFH},
    {"matmul bf16",          &matmul_computation,           PRODUCT(BF16, BF16),   IN_8_BITS, EXTENSION_ZVFBFWMA},
    {"matmul int8",          &matmul_computation,           PRODUCT(U8, S8),       EXACT},
    {"matmul int8 ime",      &matmul_computation,           PRODUCT(U8, S8),       EXACT,     EXTENSION_XSMTVDOT},
    {"requantising",         &requantized_computation,      PRODUCT(S8, S8),       EXACT},
    {"requantising ime",     &requantized_computation,      PRODUCT(S8, S8),       EXACT,     EXTENSION_XSMTVDOT},
    {"4-bit weights",        &weight_only_computation,      FOUR_BITS(1),          IN_F32},
    {"4-bit rounded",        &rounded_computation,          FOUR_BITS(9),          IN_8_BITS},
    {"4-bit rounded ime",    &rounded_computation,          FOUR_BITS(9),          IN_8_BITS, EXTENSION_XSMTVDOT},
    {"convolution",          &convolution_computation,      LAYER(F32, F32),       IN_F32},
    {"convolution int8 ime", &convolution_computation,      LAYER(U8, S8),         EXACT,     EXTENSION_XSMTVDOT},
    {"winograd",             &convolution_computation,      DEEP_LAYER,            IN_F32},
    {"depthwise",            &convolution_computation,      DEPTHWISE(F32),        IN_F32},
    {"depthwise f16",        &convolution_computation,      DEPTHWISE(F16),        IN_F16,    EXTENSION_ZVFH},
    {"depthwise int8",       &convolution_computation,      DEPTHWISE(S8),         EXACT},
    {"max pooling int8",     &max_pool_computation,         {IMAGE(S8, 7, 37)},    EXACT},
    {"attention",            &attention_computation,        QUERIES(19),           IN_F32},
    {"attention, one query", &attention_computation,        QUERIES(1),            IN_F32},
};
/* clang-format on */

struct request {
    const struct target *machine;
    int threads;
};

static rvg_status run_one(void *user, size_t index, struct task_result *result)
{
    const struct request *request = user;

    return self_test_run(&tests[index], request->machine, request->threads, result);
}

rvg_status check_known_answers(struct arena *arena, const struct target *machine, int threads,
                               struct task_results *results)
{
    RVG_TRY(NEW(arena, results->items, COUNT_OF(tests)));
    results->count = COUNT_OF(tests);
    for (size_t i = 0; i < results->count; i++)
        results->items[i] = task_needing(tests[i].name, machine, tests[i].extension);
    return run_tasks(results, run_one, &(struct request){machine, threads}, SECONDS_EACH);
}
