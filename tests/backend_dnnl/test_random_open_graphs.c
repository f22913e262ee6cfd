/* An open program agrees with one that was compiled for the shape, and has neither states nor
 * computed dimensions. */
#include <math.h>
#include <stdlib.h>

#include "support/archive_test.h"
#include "support/graph_text.h"
#include "support/open_graph.h"

/* An emulator takes a sample. SEEDS=N draws more. */
#ifdef __riscv
enum { GRAPHS_EACH = 6 };
#else
enum { GRAPHS_EACH = 100 };
#endif
enum { DRAWS = 4 };

static const char *const everything =
    "rules: {all: {fuse: '(feeders | Concat | MatMul | SoftMax | reduction | normalization | "
    "Convolution | pooling){1,32}', priority: 99, tile: 2}}";

static const struct setting {
    int threads;
    bool loops, is_stored, computes;
} settings[] = {{1},       {3, .is_stored = true}, {1, true, true},
                {2, true}, {2, .computes = true},  {1, true, true, true}};

struct trial {
    uint64_t seed;
    rvg_context *context;
    rvg_graph *stateless;
    rvg_program *open;
    int compared;
};

static void compare_outputs(const struct trial *t, const struct guarded_run *open,
                            const struct guarded_run *fixed)
{
    for (size_t port = open->input_count; port < open->count; port++) {
        ck_assert_str_eq(rvg_desc_format(&open->descs[port]).text,
                         rvg_desc_format(&fixed->descs[port]).text);
        for (int64_t i = 0, count = rvg_desc_elements(&open->descs[port]); i < count; i++) {
            float got = *run_element(open, port, i), wanted = *run_element(fixed, port, i);

            ASSERT(got == wanted || fabsf(got - wanted) < 1e-3f * fmaxf(fabsf(wanted), 1) ||
                       (isnan(got) && isnan(wanted)),
                   "seed %d at %d, %d, %d: element %d of port %zu is %g, not %g", (int)t->seed,
                   (int)open->extents[0], (int)open->extents[1], (int)open->extents[2], (int)i,
                   port, got, wanted);
        }
    }
}

/* The first input has each named dimension, and so fixes them all. */
static rvg_status compile_fixed(const struct trial *t, const int64_t *extents, rvg_program **fixed)
{
    rvg_tensor_desc inputs[MAX_OPEN_PORTS] = {
        RVG_DESC(RVG_F32, extents[0], extents[1], extents[2])};

    for (size_t i = 1; i < MAX_OPEN_PORTS; i++)
        inputs[i].rank = RVG_UNKNOWN;
    return rvg_graph_compile(t->context, t->stateless, inputs, NULL, fixed);
}

/* At some extents a slice or a window does not fit. Then there is nothing to compare, but the open
 * program must still stay inside its memory. */
static void compare_at(struct trial *t, const int64_t *extents)
{
    struct guarded_run open, fixed;
    rvg_program *program = NULL;
    bool is_valid = compile_fixed(t, extents, &program) == RVG_OK;
    rvg_status status = run_begin(&open, t->open, extents);

    if (status == RVG_OK) {
        status = run_execute(&open);
        if (is_valid && status == RVG_OK) {
            ASSERT_OK(run_begin(&fixed, program, NULL));
            ASSERT_OK(run_execute(&fixed));
            compare_outputs(t, &open, &fixed);
            run_end(&fixed);
            t->compared++;
        }
        run_end(&open);
    }
    ASSERT(status == RVG_OK || !is_valid, "seed %d: %s", (int)t->seed, rvg_last_error());
    rvg_program_destroy(program);
}

static rvg_program *compile_open(const struct trial *t, const struct setting *setting)
{
    rvg_graph *graph = setting->computes ? random_late_graph(t->seed, true)
                                         : random_open_graph(t->seed, t->seed % 3);
    rvg_program *program;

    ASSERT(rvg_graph_compile(t->context, graph, NULL, NULL, &program) == RVG_OK, "seed %d: %s",
           (int)t->seed, rvg_last_error());
    if (setting->is_stored) {
        rvg_archive *archive = archive_of(t->context, graph);

        rvg_program_destroy(program);
        ASSERT_OK(rvg_archive_load(archive, t->context, 0, &program));
        rvg_archive_close(archive);
    }
    rvg_graph_destroy(graph);
    return program;
}

TEST_SERIES(open_programs_agree_with_fixed_ones, sizeof settings / sizeof *settings)
{
    const struct setting *setting = &settings[_i];
    struct trial t = {.context = context_with_threads(NULL, setting->threads)};
    const char *seeds = getenv("SEEDS");
    int count = seeds ? (int)strtol(seeds, NULL, 10) : GRAPHS_EACH;
    struct random random = {_i};

    if (setting->loops)
        ASSERT_OK(rvg_context_add_pattern_text(t.context, "all", everything, strlen(everything)));
    count /= 1 + setting->computes; /* those graphs are larger */
    for (int i = 0; i < count; i++) {
        t.seed = 4 * i + _i;
        t.stateless = (setting->computes ? random_late_graph : random_open_graph)(t.seed, false);
        t.open = compile_open(&t, setting);
        for (int draw = 0; draw < DRAWS; draw++) {
            int64_t extents[RVG_MAX_NAMED_DIMS];

            draw_extents(&random, rvg_program_query(t.open)->dims, extents);
            compare_at(&t, extents);
        }
        rvg_program_destroy(t.open);
        rvg_graph_destroy(t.stateless);
    }
    ck_assert_int_gt(t.compared, count * DRAWS * 2 / 3);
    rvg_context_release(t.context);
}
