/* Check, with tests that register themselves. CK_RUN_CASE=name runs one. */
#ifndef SUPPORT_TEST_H
#define SUPPORT_TEST_H

#include <check.h>
#include <graph/status.h>
#include <stdbool.h>
#include <string.h>

void register_test(const TTest *test, int repeats, bool is_series);

#define REGISTERED_TEST(name, repeats, is_series)                    \
    static void name(int _i);                                        \
    __attribute__((constructor)) static void register_##name(void)   \
    {                                                                \
        static const TTest test = {#name, name, __FILE__, __LINE__}; \
        register_test(&test, (int)(repeats), is_series);             \
    }                                                                \
    static void name(__attribute__((unused)) int _i)

/* A test whose body runs with _i = 0 .. repeats - 1, each time in its own process. No case may rely
 * on another, since emulated CPUs may deal them out. */
#define TEST_LOOP(name, repeats) REGISTERED_TEST(name, repeats, false)

#define TEST(name) TEST_LOOP(name, 1)

/* As TEST_LOOP, but in one process, so that an emulator translates the library only once. It stops
 * at the first failure. */
#define TEST_SERIES(name, repeats)                      \
    static void name##_case(int _i);                    \
    REGISTERED_TEST(name, 1, true)                      \
    {                                                   \
        run_series(#name, name##_case, (int)(repeats)); \
    }                                                   \
    static void name##_case(int _i)

void run_series(const char *name, void (*body)(int), int repeats);

/* Unlike ck_assert_msg, it costs no system call when it holds, so it suits inner loops. */
#define ASSERT(condition, ...)         \
    do {                               \
        if (!(condition))              \
            ck_abort_msg(__VA_ARGS__); \
    } while (0)

#define ASSERT_OK(call) ASSERT((call) == RVG_OK, "%s: %s", #call, rvg_last_error())

/* The call fails with this status, and its message holds these words. */
#define ASSERT_FAILS(call, status, words)                                                    \
    do {                                                                                     \
        ck_assert_int_eq(call, status);                                                      \
        ASSERT(strstr(rvg_last_error(), words), "'%s' lacks '%s'", rvg_last_error(), words); \
    } while (0)

#endif
