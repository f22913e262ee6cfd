/* How items are shared among threads, seen by a primitive that records its runs. The program is
 * linked with --wrap=current_vlen, so that a test can move a thread to another kind of core. */
#include <graph/rvgraph.h>

#include "base/util.h"
#include "primitives/primitive.h"
#include "support/graph_text.h"

enum { MOST_RUNS = 256, VLEN = 256, OTHER_VLEN = 1024, THREAD_BYTES = RVG_ALIGNMENT };

static uint32_t pretended_vlen; /* 0 for the real one */

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
uint32_t __real_current_vlen(void);
uint32_t __wrap_current_vlen(void);

uint32_t __wrap_current_vlen(void)
{
    return pretended_vlen ? pretended_vlen : __real_current_vlen();
}
/* NOLINTEND(bugprone-reserved-identifier) */

static struct {
    struct run {
        int64_t first, end, thread;
    } runs[MOST_RUNS];
    int count;
    size_t tasks;     /* that the parallel-for was given */
    int moved_in_run; /* counting from 1 */
} seen;

static void record(const struct job *job)
{
    ASSERT(seen.count < MOST_RUNS, "too many runs");
    ASSERT(pretended_vlen != OTHER_VLEN, "a run began on the wrong core");
    seen.runs[seen.count++] =
        (struct run){job->first, job->end, (job->scratch - job->shared) / THREAD_BYTES};
    if (seen.count == seen.moved_in_run)
        pretended_vlen = OTHER_VLEN;
}

/* Runs the tasks one after another. Those in the set `*strays` are on the wrong core. */
static void in_turn(void *strays, void (*task)(void *, size_t), void *argument, size_t count)
{
    uint32_t callers = pretended_vlen;

    seen.tasks = count;
    for (size_t i = 0; i < count; i++) {
        pretended_vlen = *(uint32_t *)strays >> i & 1 ? OTHER_VLEN : callers;
        task(argument, i);
    }
    pretended_vlen = callers;
}

struct setting {
    int64_t items, grain;
    int threads;
    int64_t wake_cycles;
    double flops;
    uint32_t vlen, strays;
};

static rvg_status execute(struct setting s)
{
    static const struct implementation recorder = {"recorder", NULL, record};
    static char scratch[8 * THREAD_BYTES];
    struct primitive primitive = {.implementation = &recorder,
                                  .plan = {.kernels = {.target = {s.vlen}},
                                           .items = {s.items},
                                           .grain = {s.grain},
                                           .thread_bytes = THREAD_BYTES,
                                           .flops = s.flops}};

    seen.count = 0;
    seen.tasks = 0;
    return primitive_execute(&primitive, NULL, NULL, scratch,
                             &(struct workers){s.threads, in_turn, &s.strays, s.wake_cycles});
}

static int64_t length_of(int run)
{
    return seen.runs[run].end - seen.runs[run].first;
}

static void assert_covered(int64_t items)
{
    for (int i = 0; i < seen.count; i++) {
        ASSERT(seen.runs[i].first == (i ? seen.runs[i - 1].end : 0), "run %d leaves a gap", i);
        ASSERT(length_of(i) > 0 && (!i || length_of(i) <= length_of(i - 1)), "run %d grows", i);
    }
    ASSERT(seen.count && seen.runs[seen.count - 1].end == items, "the last items are left");
}

TEST(shrinking_runs_cover_each_item_once)
{
    for (int threads = 1; threads <= 8; threads++) {
        for (int64_t items = 1; items < 3000; items += 1 + items / 8) {
            for (int64_t grain = 0; grain < 50; grain += 1 + grain) {
                ASSERT_OK(execute((struct setting){items, grain, threads}));
                assert_covered(items);
                ASSERT(length_of(0) <= divide_up(items, threads) * 5 / 4 + grain, "a long run");
                ASSERT(seen.count <= 8 * threads && (int64_t)seen.tasks <= items, "too many");
            }
        }
    }
}

TEST(the_first_thread_to_begin_may_take_all_the_runs)
{
    ASSERT_OK(execute((struct setting){1000, 0, 4}));
    ck_assert_int_le(length_of(0), 1000 / 8);
    ck_assert_int_le(length_of(seen.count - 1), 1000 / 16);
    for (int i = 0; i < seen.count; i++)
        ck_assert_int_eq(seen.runs[i].thread, 0);
}

TEST(one_thread_has_one_run)
{
    ASSERT_OK(execute((struct setting){1000, 7, 1}));
    ck_assert(seen.count == 1 && seen.tasks == 0);
}

TEST(runs_keep_to_the_grain_where_that_shares_evenly)
{
    ASSERT_OK(execute((struct setting){INT64_C(49) * 16, 49, 2}));
    ck_assert_int_gt(seen.count, 2);
    for (int i = 0; i < seen.count; i++)
        ck_assert_int_eq(length_of(i) % 49, 0);
    ASSERT_OK(execute((struct setting){INT64_C(48) * 3, 48, 2}));
    ck_assert(seen.count == 2 && length_of(0) == 72);
}

TEST(more_work_wakes_more_threads)
{
    size_t before = 0;

    for (int64_t flops = 1 << 10; flops <= 1 << 24; flops *= 2) {
        ASSERT_OK(execute((struct setting){1000, 0, 8, 10000, (double)flops}));
        assert_covered(1000);
        ck_assert(seen.tasks >= before && seen.tasks <= 2 * before + 3);
        ck_assert(flops > 10000 || (seen.tasks == 0 && seen.count == 1));
        before = seen.tasks;
    }
    ck_assert_int_eq(before, 8);
}

TEST(a_worker_on_the_wrong_core_leaves_the_work_to_others)
{
    pretended_vlen = VLEN;
    ASSERT_OK(execute((struct setting){100, 0, 4, .vlen = VLEN, .strays = 0x3}));
    assert_covered(100);
    ck_assert_int_eq(seen.runs[0].thread, 2);
    ASSERT_OK(execute((struct setting){100, 0, 4, .vlen = VLEN, .strays = 0xf}));
    assert_covered(100);
}

#define MOVED "the code is for VLEN 256, but a thread ran on a core with VLEN 1024"

TEST_LOOP(a_caller_on_the_wrong_core_runs_nothing, 2)
{
    pretended_vlen = OTHER_VLEN;
    ASSERT_FAILS(execute((struct setting){100, 0, 1 + _i, .vlen = VLEN}), RVG_SYSTEM_ERROR, MOVED);
    ck_assert_int_eq(seen.count, 0);
}

TEST_LOOP(a_move_during_a_run_is_an_error, 3)
{
    pretended_vlen = VLEN;
    seen.moved_in_run = 1 + _i;
    ASSERT_FAILS(execute((struct setting){100, 0, 1 + _i, .vlen = VLEN}), RVG_SYSTEM_ERROR, MOVED);
}

/* This one reads the machine's own register. */
TEST(only_code_for_this_core_runs)
{
    const char *why_generic;
    uint32_t vlen = target_detect(&why_generic).vlen;

    ASSERT_OK(execute((struct setting){1, 0, 1, .vlen = vlen}));
    if (vlen)
        ASSERT_FAILS(execute((struct setting){1, 0, 1, .vlen = vlen * 2}), RVG_SYSTEM_ERROR,
                     "VLEN");
}

TEST(a_program_on_rvv_refuses_to_run_after_a_move)
{
    rvg_graph *graph = graph_from_text("x : f32[4]; y = ReLU x");
    float x[4] = {-1, 2, -3, 4}, y[4] = {0};
    rvg_context *context;
    rvg_program *program;

    ASSERT_OK(rvg_context_create(&(rvg_context_options){.threads = 2}, &context));
    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    bool is_portable = strcmp(rvg_context_target(context), "generic") == 0;

    pretended_vlen = 2048;
    ck_assert_int_eq(rvg_program_execute(program, (const void *[]){x}, (void *[]){y}, NULL),
                     is_portable ? RVG_OK : RVG_SYSTEM_ERROR);
    ck_assert(y[1] == (is_portable ? 2 : 0));
    pretended_vlen = 0;
    ASSERT_OK(rvg_program_execute(program, (const void *[]){x}, (void *[]){y}, NULL));
    ck_assert(y[0] == 0 && y[1] == 2);
    rvg_program_destroy(program);
    rvg_context_release(context);
    rvg_graph_destroy(graph);
}
