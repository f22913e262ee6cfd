/* The library's own parallel-for. A caller offers its batch of tasks to idle workers, works on it
 * too, and then takes back the offers that are still open. So it never waits for a worker that has
 * not begun, and callers never wait for one another. */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/allocator.h"
#include "base/arena.h"
#include "base/timing.h"
#include "base/workers.h"

/* How long a thread polls before it sleeps: about the cost of a sleep and a wake-up, and longer
 * than the usual gap between two steps. */
enum { POLL_NANOSECONDS = 50000 };

const bool has_thread_pool = true;

/* One call of the parallel-for. It lives on the caller's stack. */
struct batch {
    void (*task)(void *argument, size_t index);
    void *argument;
    size_t count;
    atomic_size_t next;
    atomic_int holders; /* the caller, and the workers that it is offered to */
    sem_t released;     /* posted if the last holder is a worker */
};

/* What a worker's `offer` holds when it is neither null (idle) nor an open offer. */
static struct batch busy, stopped;

struct worker {
    _Alignas(RVG_ALIGNMENT) struct batch *_Atomic offer; /* on a cache line of its own */
    sem_t offered;
    pthread_t thread;
};

struct thread_pool {
    pid_t owner; /* a forked child has none of the threads */
    int count;
    struct worker workers[];
};

/* An idle worker yields as it polls, in case it shares a core with a thread that has work. A caller
 * does not: on a busy machine it would lose its core for a whole time slice. */
static void poll_then_sleep(sem_t *semaphore, bool yields)
{
    for (int64_t start = now_ns(); now_ns() - start < POLL_NANOSECONDS;) {
        if (sem_trywait(semaphore) == 0)
            return;
        if (yields)
            sched_yield();
    }
    while (sem_wait(semaphore) != 0) /* a signal interrupted it */
        continue;
}

static bool replace_offer(struct worker *worker, struct batch *expected, struct batch *replacement)
{
    return atomic_compare_exchange_strong(&worker->offer, &expected, replacement);
}

static void run_tasks(struct batch *batch)
{
    for (size_t index = batch->next++; index < batch->count; index = batch->next++)
        batch->task(batch->argument, index);
}

static void *serve(void *self)
{
    struct worker *worker = self;

    for (;;) {
        poll_then_sleep(&worker->offered, true);
        struct batch *batch = worker->offer;

        if (batch == &stopped)
            return NULL;
        if (!batch || !replace_offer(worker, batch, &busy))
            continue; /* the caller took it back */
        run_tasks(batch);
        worker->offer = NULL;
        if (--batch->holders == 0)
            sem_post(&batch->released);
    }
}

/* Offers the batch to one idle worker for each task but the caller's. Returns how many workers it
 * looked at. */
static int make_offers(struct thread_pool *pool, struct batch *batch)
{
    int seen = 0;

    for (size_t wanted = batch->count; wanted > 1 && seen < pool->count; seen++) {
        batch->holders++;
        if (replace_offer(&pool->workers[seen], NULL, batch)) {
            sem_post(&pool->workers[seen].offered);
            wanted--;
        } else {
            batch->holders--;
        }
    }
    return seen;
}

static void run_on_pool(void *user, void (*task)(void *, size_t), void *argument, size_t count)
{
    struct thread_pool *pool = user;
    struct batch batch = {task, argument, count, .holders = 1};

    sem_init(&batch.released, 0, 0);
    int seen = pool->owner == getpid() ? make_offers(pool, &batch) : 0;

    run_tasks(&batch);
    for (int i = 0; i < seen; i++)
        batch.holders -= replace_offer(&pool->workers[i], &batch, NULL);
    if (--batch.holders > 0)
        poll_then_sleep(&batch.released, false);
    sem_destroy(&batch.released);
}

static void destroy(const rvg_allocator *allocator, struct thread_pool *pool)
{
    int running = pool->owner == getpid() ? pool->count : 0;

    for (int i = 0; i < running; i++) {
        pool->workers[i].offer = &stopped;
        sem_post(&pool->workers[i].offered);
    }
    for (int i = 0; i < running; i++) {
        pthread_join(pool->workers[i].thread, NULL);
        sem_destroy(&pool->workers[i].offered);
    }
    rvg_deallocate(allocator, pool);
}

rvg_status thread_pool_start(const rvg_allocator *allocator, struct workers *workers)
{
    int count = workers->count - 1;
    struct thread_pool *pool =
        allocate_zeroed(allocator, sizeof *pool + count * sizeof *pool->workers);

    RVG_TRY(ALLOCATED(pool));
    for (pool->owner = getpid(); pool->count < count; pool->count++) {
        struct worker *worker = &pool->workers[pool->count];

        sem_init(&worker->offered, 0, 0);
        if (pthread_create(&worker->thread, NULL, serve, worker) != 0) {
            destroy(allocator, pool);
            return RVG_FAIL(RVG_SYSTEM_ERROR,
                            "cannot start %d threads within the process's limits; ask for fewer",
                            workers->count);
        }
    }
    workers->parallel_for = run_on_pool;
    workers->user = pool;
    return RVG_OK;
}

void thread_pool_stop(const rvg_allocator *allocator, struct workers *workers)
{
    if (workers->parallel_for == run_on_pool)
        destroy(allocator, workers->user);
}
