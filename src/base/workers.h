/* The threads that steps run on: the library's pool, or the caller's parallel-for. */
#ifndef BASE_WORKERS_H
#define BASE_WORKERS_H

#include <graph/context.h>

enum { MAX_THREADS = 1024 };

struct workers {
    int count;
    rvg_parallel_for *parallel_for; /* not called when count is 1 */
    void *user;
    int64_t wake_cycles; /* the least work that repays waking a thread; 0 shares any step */
};

/* False in librvgraph_runtime. */
extern const bool has_thread_pool;

/* Starts all but one of `workers->count` threads, and fills in the parallel-for. */
rvg_status thread_pool_start(const rvg_allocator *allocator, struct workers *workers);
void thread_pool_stop(const rvg_allocator *allocator, struct workers *workers);

#endif
