/* That doctor can fail, and what it says of machines that no emulator here can be. */
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"
#include "doctor/computations.h"
#include "doctor/findings.h"
#include "doctor/known_answers.h"
#include "doctor/speeds.h"
#include "support/test.h"

static struct target this_machine(void)
{
    const char *why_generic;

    return target_detect(&why_generic);
}

static rvg_status misbehave(void *user, size_t index, struct task_result *result)
{
    (void)user;
    result->cores = (int)index;
    if (index == 1)
        raise(SIGKILL);
    if (index == 2)
        _exit(3);
    if (index == 3)
        pause();
    return index == 4 ? RVG_FAIL(RVG_INVALID, "it is wrong") : RVG_OK;
}

TEST(a_task_that_dies_hangs_or_fails_does_not_stop_the_rest)
{
    static const char *const causes[] = {"",
                                         "it was killed: Killed",
                                         "its process ended with status 3",
                                         "it did not end within 1 s",
                                         "it is wrong",
                                         ""};
    struct task_result results[COUNT_OF(causes) + 1] = {0}, *skipped = &results[COUNT_OF(causes)];

    *skipped = task_needing("half", &(struct target){256}, EXTENSION_ZVFH);
    signal(SIGALRM, SIG_IGN); /* as a process may inherit them */
    signal(SIGCHLD, SIG_IGN);
    ASSERT_OK(run_tasks(&(struct task_results){results, COUNT_OF(results)}, misbehave, NULL, 1));
    for (int i = 0; i < (int)COUNT_OF(causes); i++) {
        ck_assert_str_eq(results[i].why, causes[i]);
        ck_assert_int_eq(results[i].verdict, *causes[i] ? VERDICT_FAILED : VERDICT_PASSED);
        ck_assert_int_eq(results[i].cores, i);
    }
    ck_assert(skipped->verdict == VERDICT_SKIPPED && !skipped->cores);
    ck_assert_str_eq(skipped->why, "it needs zvfh");
}

static double last_is_off_by_one(const struct test_operand *operands, int64_t position)
{
    return transpose_computation.answer(operands, position) + (position == 14);
}

TEST(one_wrong_element_fails_a_test)
{
    const struct computation wrong = {transpose_computation.add_ops, last_is_off_by_one, 1};
    const struct self_test test = {"wrong", &wrong, {RVG_DESC(RVG_F32, 3, 5)}, 0.1};
    const struct target machine = this_machine();

    ASSERT_FAILS(self_test_run(&test, &machine, 1, &(struct task_result){0}), RVG_SYSTEM_ERROR,
                 "element 14 of f32[5,3] is");
}

static const struct task_result *result_named(const struct task_results *results, const char *name)
{
    FOR_EACH (const struct task_result, result, *results)
        if (strcmp(result->name, name) == 0)
            return result;
    ck_abort_msg("no %s", name);
}

/* QEMU 10 runs Zvfbfwma, but does not report it. The other emulated CPUs lack it. */
TEST(bf16_passes_where_it_exists_and_traps_elsewhere)
{
    struct target machine = this_machine();
    bool exists = getenv("QEMU") || machine.extensions & EXTENSION_ZVFBFWMA;
    struct arena arena = {0};
    struct task_results answers, speeds;

    if (machine.vlen != 256)
        return;
    machine.extensions |= EXTENSION_ZVFBFWMA;
    ASSERT_OK(check_known_answers(&arena, &machine, 1, &answers));
    ASSERT_OK(measure_speeds(&arena, &machine, &(struct examination){1, 1, 0}, &speeds));
    ck_assert_ptr_nonnull(strstr(result_named(&answers, "matmul bf16")->kernels, "gemm_bf16"));
    ck_assert_str_eq(result_named(&answers, "matmul bf16")->why,
                     exists ? "" : "it was killed: Illegal instruction");
    ck_assert_int_eq(result_named(&speeds, "bf16")->verdict,
                     exists ? VERDICT_PASSED : VERDICT_FAILED);
    ck_assert_int_eq(result_named(&answers, "attention")->verdict, VERDICT_PASSED);
    arena_free(&arena);
}

static struct vector_report ratified_256(void)
{
    return (struct vector_report){.vl = 32};
}

TEST(findings_give_the_reason)
{
    static const struct {
        struct system_report system;
        const char *name, *value, *why;
    } cases[] = {
        {{true, 0, 0x710, 0x8000000058000001}, "zvfh", "yes", "every x60"},
        {{true, 0, 0x710, 0x8000000058000001}, "core", "x60", "/proc/cpuinfo"},
        {{true, 0, 0x710, 0x8000000058000001}, "hwprobe", "none", "lacks"},
        {{true, 0xfffffff0d8000007}, "zvfh", "yes", "riscv_hwprobe reports"},
        {{true, 0xfffffff0d8000007}, "zvfbfwma", "no", "6.8.0"},
        {{true, HWPROBE_V}, "zvfbfwma", "no", "does not report"},
        {{true, HWPROBE_V, 0x710, HWPROBE_MIXED}, "core", "unknown", "taskset"},
        {{false, HWPROBE_V}, "target", "generic", "off"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct detection detection = {cases[i].system};
        struct findings findings = {0};
        int matches = 0;

        detection.target = target_decide(&detection.system, ratified_256, &detection.why_generic);
        describe_detection(&findings, &detection);
        for (const struct finding *f = findings.items; f < findings.items + findings.count; f++)
            matches += strcmp(f->name, cases[i].name) == 0 &&
                       strcmp(f->value, cases[i].value) == 0 && strstr(f->why, cases[i].why);
        ck_assert_msg(matches == 1, "case %zu", i);
    }
}
