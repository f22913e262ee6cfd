#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/workers.h"
#include "support/test.h"

enum { THREADS = 4, TASKS = 7 };

static struct workers start(int count)
{
    struct workers workers = {count};

    ASSERT_OK(thread_pool_start(NULL, &workers));
    return workers;
}

static void count_call(void *calls, size_t index)
{
    ((int *)calls)[index]++;
}

static bool runs_each_task_once(const struct workers *workers)
{
    int calls[TASKS] = {0};
    bool once = true;

    workers->parallel_for(workers->user, count_call, calls, TASKS);
    for (int i = 0; i < TASKS; i++)
        once &= calls[i] == 1;
    return once;
}

static void *call_often(void *workers)
{
    for (int i = 0; i < 2000; i++)
        ASSERT(runs_each_task_once(workers), "in call %d", i);
    return NULL;
}

TEST(many_callers_share_a_pool)
{
    struct workers workers = start(THREADS);
    pthread_t callers[3];

    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(pthread_create(&callers[i], NULL, call_often, &workers), 0);
    for (int i = 0; i < 3; i++)
        pthread_join(callers[i], NULL);
    thread_pool_stop(NULL, &workers);
}

/* A batch that ends only if each of its tasks has a thread of its own. */
struct meeting {
    pthread_barrier_t barrier;
    pthread_t threads[THREADS];
};

static void attend(void *argument, size_t index)
{
    struct meeting *meeting = argument;

    meeting->threads[index] = pthread_self();
    pthread_barrier_wait(&meeting->barrier);
}

static void meet(const struct workers *workers, struct meeting *meeting)
{
    pthread_barrier_init(&meeting->barrier, NULL, THREADS);
    workers->parallel_for(workers->user, attend, meeting, THREADS);
    pthread_barrier_destroy(&meeting->barrier);
}

static int64_t cpu_microseconds(void)
{
    struct timespec used;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

TEST(idle_workers_sleep_and_wake_again)
{
    struct workers workers = start(THREADS);
    struct meeting meeting;

    for (int round = 0; round < 2; round++) { /* the first warms an emulator up */
        meet(&workers, &meeting);
        int64_t before = cpu_microseconds();

        usleep(100000);
        if (round)
            ck_assert_int_lt(cpu_microseconds() - before, 3000);
    }
    thread_pool_stop(NULL, &workers);
}

static sem_t frozen;
static atomic_bool thawed;

static void freeze(int signal_number)
{
    (void)signal_number;
    sem_post(&frozen);
    while (!thawed)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

/* A worker that is held in a signal handler stands for one whose core is busy. */
TEST(a_caller_does_not_wait_for_workers_that_have_not_begun)
{
    struct workers workers = start(THREADS);
    struct meeting meeting;

    sem_init(&frozen, 0, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = freeze}, NULL);
    meet(&workers, &meeting);
    for (int i = 0; i < THREADS; i++) {
        if (!pthread_equal(meeting.threads[i], pthread_self())) {
            pthread_kill(meeting.threads[i], SIGUSR1);
            sem_wait(&frozen);
        }
    }
    call_often(&workers);
    thawed = true;
    meet(&workers, &meeting);
    thread_pool_stop(NULL, &workers);
}

TEST(a_child_may_be_forked_while_the_pool_is_busy)
{
    struct workers workers = start(THREADS);
    pthread_t caller;

    ck_assert_int_eq(pthread_create(&caller, NULL, call_often, &workers), 0);
    for (int i = 0, status; i < 5; i++) {
        if (fork() == 0) {
            bool works = runs_each_task_once(&workers);

            thread_pool_stop(NULL, &workers);
            _exit(!works);
        }
        ck_assert(wait(&status) > 0 && status == 0);
    }
    pthread_join(caller, NULL);
    thread_pool_stop(NULL, &workers);
}

TEST(threads_that_cannot_start_are_an_error)
{
    pthread_attr_t huge_stack;

    pthread_attr_init(&huge_stack);
    pthread_attr_setstacksize(&huge_stack, (size_t)1 << 60);
    ck_assert_int_eq(pthread_setattr_default_np(&huge_stack), 0);
    ASSERT_FAILS(thread_pool_start(NULL, &(struct workers){3}), RVG_SYSTEM_ERROR,
                 "cannot start 3 threads");
    pthread_attr_destroy(&huge_stack);
}
