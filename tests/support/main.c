#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "support/random.h"
#include "support/test.h"

enum { TIMEOUT_S = 300 };

static Suite *suite;

/* Under TEST_SHARE=k/n, this process takes about one case in n, and each case belongs to one k. The
 * draw is seeded by the test's name, and has no period that a grid of cases could have too. */
static bool is_my_case(const char *name, int number)
{
    const char *given = getenv("ALL_CASES") ? NULL : getenv("TEST_SHARE");
    struct random random = {number};
    char *slash;

    if (!given)
        return true;
    long share = strtol(given, &slash, 10);

    while (*name)
        random.state = random_bits(&random) + (unsigned char)*name++;
    return *slash != '/' || random_between(&random, 0, strtol(slash + 1, NULL, 10) - 1) == share;
}

void register_test(const TTest *test, int repeats, bool is_series)
{
    TCase *test_case = tcase_create(test->name);

    if (!suite)
        suite = suite_create(program_invocation_short_name);
    tcase_set_timeout(test_case, TIMEOUT_S);
    for (int number = 0; number < repeats; number++)
        if (is_series || is_my_case(test->name, number))
            tcase_add_loop_test(test_case, test, number, number + 1);
    suite_add_tcase(suite, test_case);
}

/* Shared with each test's process, so that it outlives a failure. */
static struct {
    const char *name;
    int number;
} *running;

static void report_stopped_series(void)
{
    if (running->name)
        fprintf(stderr, "%s stopped at case %d\n", running->name, running->number);
}

void run_series(const char *name, void (*body)(int), int repeats)
{
    report_stopped_series();
    running->name = name;
    for (running->number = 0; running->number < repeats; running->number++)
        if (is_my_case(name, running->number))
            body(running->number);
    running->name = NULL;
}

int main(void)
{
    SRunner *runner = srunner_create(suite);

    running =
        mmap(NULL, sizeof *running, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    srunner_run_all(runner, CK_ENV);
    report_stopped_series();
    int failed = srunner_ntests_failed(runner), run = srunner_ntests_run(runner);

    srunner_free(runner);
    return (run > 0 || getenv("TEST_SHARE")) && failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
