#include "doctor/tasks.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

struct batch {
    struct task_results shared; /* with the children */
    task_function *task;
    void *user;
    unsigned seconds_each;
};

struct task_result task_needing(const char *name, const struct target *target,
                                enum extension extension)
{
    struct task_result result = {name};

    if (extension & ~target->extensions) {
        result.verdict = VERDICT_SKIPPED;
        snprintf(result.why, sizeof result.why, "it needs %s", extension_name(extension));
    }
    return result;
}

static struct task_result *next_pending(const struct batch *batch)
{
    FOR_EACH (struct task_result, result, batch->shared)
        if (result->verdict == VERDICT_PENDING)
            return result;
    return NULL;
}

static void fail(struct task_result *result, const char *why)
{
    snprintf(result->why, sizeof result->why, "%s", why);
    result->verdict = VERDICT_FAILED;
}

static _Noreturn void work_as_child(const struct batch *batch)
{
    signal(SIGALRM, SIG_DFL);
    for (struct task_result *result; (result = next_pending(batch));) {
        alarm(batch->seconds_each);
        if (batch->task(batch->user, result - batch->shared.items, result) == RVG_OK)
            result->verdict = VERDICT_PASSED;
        else
            fail(result, rvg_last_error());
    }
    exit(EXIT_SUCCESS);
}

static void set_cause_of_end(const struct batch *batch, int ending)
{
    if (!WIFSIGNALED(ending))
        rvg_set_error("its process ended with status %d", WEXITSTATUS(ending));
    else if (WTERMSIG(ending) == SIGALRM)
        rvg_set_error("it did not end within %u s", batch->seconds_each);
    else
        rvg_set_error("it was killed: %s", strsignal(WTERMSIG(ending)));
}

static rvg_status run_child(const struct batch *batch)
{
    int ending;

    fflush(NULL); /* or the child would write it again */
    pid_t child = fork();

    if (child == 0)
        work_as_child(batch);
    if (child < 0 || waitpid(child, &ending, 0) != child)
        return RVG_FAIL(RVG_SYSTEM_ERROR, "cannot run a child process: %s", strerror(errno));
    struct task_result *interrupted = next_pending(batch);

    if (!interrupted && !ending)
        return RVG_OK;
    set_cause_of_end(batch, ending);
    if (!interrupted)
        return RVG_FAIL(RVG_SYSTEM_ERROR, "after the last check: %s", rvg_last_error());
    fail(interrupted, rvg_last_error());
    return RVG_OK;
}

rvg_status run_tasks(const struct task_results *results, task_function *task, void *user,
                     unsigned seconds_each)
{
    size_t bytes = results->count * sizeof *results->items;
    void *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const struct batch batch = {{shared, results->count}, task, user, seconds_each};
    rvg_status status = RVG_OK;

    if (shared == MAP_FAILED)
        return RVG_FAIL(RVG_OUT_OF_MEMORY, "cannot map memory for results: %s", strerror(errno));
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, waitpid would fail */
    memcpy(shared, results->items, bytes);
    while (status == RVG_OK && next_pending(&batch))
        status = run_child(&batch);
    memcpy(results->items, shared, bytes);
    munmap(shared, bytes);
    return status;
}
