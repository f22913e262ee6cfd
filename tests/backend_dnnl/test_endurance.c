/* What a long-lived process does to the library: many shapes, many threads, a fork, and a sandbox.
 * scripts/test-endurance runs it for longer, and under ThreadSanitizer. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend_dnnl/runtime/context.h"
#include "support/failing_allocator.h"
#include "support/graph_text.h"

enum { MOST_ROWS = 64, MOST_COLUMNS = 1024, THREADS = 4 };

#define F32(...) RVG_DESC(RVG_F32, __VA_ARGS__)

static bool denies_execution;

/* Stands in for the C library's, as a sandbox would. */
int mprotect(void *addr, size_t len, int prot)
{
    if (!denies_execution || !(prot & PROT_EXEC))
        return (int)syscall(SYS_mprotect, addr, len, prot);
    errno = EACCES;
    return -1;
}

struct fixture {
    rvg_context *context;
    rvg_graph *graph;
    rvg_program *shared;
};

static rvg_program *compile(const struct fixture *f, int64_t rows, int64_t columns)
{
    rvg_program *program;

    ASSERT_OK(rvg_graph_compile(f->context, f->graph, &F32(rows, columns), NULL, &program));
    return program;
}

static struct fixture begin(rvg_context_options options)
{
    struct fixture f = {
        .graph = graph_from_text("x : f32[?,?]; p = MatMul x x transpose_b=1; y = Sqrt p")};

    for (int cache = 0; cache < RVG_CACHE_COUNT; cache++)
        options.cache_bytes[cache] = 64 << 10;
    ASSERT_OK(rvg_context_create(&options, &f.context));
    f.context->workers.wake_cycles = 0; /* so that these small steps are shared */
    f.shared = compile(&f, MOST_ROWS / 2, 9);
    return f;
}

static void end(struct fixture f)
{
    rvg_program_destroy(f.shared);
    rvg_graph_destroy(f.graph);
    rvg_context_release(f.context);
}

/* On a matrix of twos, each result is 2 * sqrt(columns). */
static bool computes_rightly(const rvg_program *program)
{
    const int64_t *dims = rvg_program_query(program)->inputs[0].desc.dims;
    float x[MOST_ROWS * MOST_COLUMNS], y[MOST_ROWS * MOST_ROWS];

    for (int64_t i = 0; i < dims[0] * dims[1]; i++)
        x[i] = 2;
    bool right = rvg_program_execute(program, (const void *[]){x}, (void *[]){y}, NULL) == RVG_OK;

    for (int64_t i = 0; right && i < dims[0] * dims[0]; i++)
        right = (int64_t)(y[i] * y[i] + 0.5f) == 4 * dims[1];
    return right;
}

static void cycle(const struct fixture *f, long i)
{
    rvg_program *program = compile(f, 1 + i % 7, 1 + i * 37 % 1021);

    ASSERT(computes_rightly(program), "cycle %ld", i);
    rvg_program_destroy(program);
}

static long cycles_or(long usual)
{
    const char *setting = getenv("CYCLES");

    return setting ? strtol(setting, NULL, 10) : usual;
}

/* With `permission`, such as 'x' for generated code. */
static long mapped_bytes(char permission)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512], *rest;
    long total = 0;

    while (fgets(line, sizeof line, maps)) {
        unsigned long first = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);

        total += memchr(rest + 1, permission, 4) ? (long)(end - first) : 0;
    }
    fclose(maps);
    return total;
}

TEST(memory_stays_flat)
{
    enum { WARM_UP = 60, BLOCKS_SLACK = 100, CODE_SLACK = 64 << 10, HEAP_SLACK = 2 << 20 };
    struct allocation_counts counts = {0};
    struct fixture f =
        begin((rvg_context_options){.allocator = counting_allocator(&counts), .threads = 1});

    for (long i = 0; i < WARM_UP; i++)
        cycle(&f, i);
    long blocks = counts.live, code = mapped_bytes('x'), heap = mapped_bytes('w'),
         cycles = cycles_or(150);

    for (long i = 0; i < cycles; i++)
        cycle(&f, WARM_UP + i);
    ck_assert_int_le(counts.live, blocks + BLOCKS_SLACK);
    ck_assert_int_le(mapped_bytes('x'), code + CODE_SLACK);
    if (getenv("CYCLES")) /* a sanitizer holds freed memory back */
        ck_assert_int_le(mapped_bytes('w'), heap + HEAP_SLACK);
    end(f);
    ck_assert_int_eq(counts.live, 0);
}

static void *work(void *fixture)
{
    const struct fixture *f = fixture;

    for (long i = 0, cycles = cycles_or(15); i < cycles; i++) {
        cycle(f, i / 2);
        ASSERT(computes_rightly(f->shared), "the shared program, in cycle %ld", i);
    }
    return NULL;
}

TEST(threads_compile_execute_and_evict_at_once)
{
    struct fixture f = begin((rvg_context_options){.threads = 3});
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, &f), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    ck_assert_uint_gt(rvg_context_cache_stats(f.context, RVG_CACHE_PROGRAMS).evictions, 0);
    end(f);
}

TEST(a_forked_child_works)
{
    struct fixture f = begin((rvg_context_options){.threads = 3});
    int status;

    ck_assert(computes_rightly(f.shared));
    if (fork() == 0) {
        bool right = computes_rightly(f.shared) && computes_rightly(compile(&f, MOST_ROWS, 5));

        end(f);
        _exit(!right);
    }
    ck_assert(wait(&status) > 0 && status == 0);
    ck_assert(computes_rightly(f.shared));
    end(f);
}

TEST(portable_kernels_run_where_code_may_not)
{
    struct fixture allowed = begin((rvg_context_options){.threads = 1});
    bool has_rvv = strcmp(rvg_context_target(allowed.context), "generic") != 0;

    denies_execution = true;
    struct fixture denied = begin((rvg_context_options){.threads = 1});
    rvg_program *late = compile(&allowed, 3, 5);

    ck_assert(computes_rightly(denied.shared) && computes_rightly(late));
    ck_assert_str_eq(rvg_program_query(denied.shared)->steps[0].kernel, "generic");
    ck_assert_str_eq(rvg_program_query(late)->steps[0].kernel, "generic");
    ck_assert(!has_rvv || strstr(rvg_context_why_generic(denied.context), "generated code"));
    denies_execution = false;
    rvg_program_destroy(late);
    end(denied);
    end(allowed);
}
