/* Runs tests and measurements in child processes, so that one that traps or hangs is a line of the
 * report and not its end. */
#ifndef DOCTOR_TASKS_H
#define DOCTOR_TASKS_H

#include "base/arena.h"
#include "cpu/target.h"

enum verdict { VERDICT_PENDING, VERDICT_PASSED, VERDICT_SKIPPED, VERDICT_FAILED };

struct task_result {
    const char *name;
    enum verdict verdict;
    char why[256];     /* unless it passed */
    char kernels[512]; /* of a test: the names of the generated ones, between spaces */
    int cores;         /* of a measurement, as are the rest */
    double one_core, all_cores;
    const char *unit;
};

struct task_results {
    struct task_result *items;
    size_t count;
};

/* A pending task, or a skipped one if the target lacks the extension. That may be 0. */
struct task_result task_needing(const char *name, const struct target *target,
                                enum extension extension);

/* What it writes to `result` outlives a crash. Its status gives the verdict. */
typedef rvg_status task_function(void *user, size_t index, struct task_result *result);

/* Runs those that are pending, in order. They share a process until one of them ends it. */
rvg_status run_tasks(const struct task_results *results, task_function *task, void *user,
                     unsigned seconds_each);

#endif
