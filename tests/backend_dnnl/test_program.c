/* Compiling and executing through the public API. */
#include <graph/rvgraph.h>

#include "support/failing_allocator.h"
#include "support/test.h"

#define F32(...) RVG_DESC(RVG_F32, __VA_ARGS__)

enum { WIDTH = 8, MOST_ROWS = 4096 };

/* relu(x * weights), whose weights are `gain` times a matrix that reverses a row. */
static rvg_status add_layer(const rvg_allocator *allocator, rvg_graph *graph, float gain, rvg_id *x)
{
    float values[WIDTH][WIDTH] = {0};
    rvg_data *data;
    rvg_id weights;

    for (int i = 0; i < WIDTH; i++)
        values[i][WIDTH - 1 - i] = gain;
    RVG_TRY(rvg_data_create(allocator, values, sizeof values, &data));
    rvg_status status = rvg_graph_add_constant(graph, "w", &F32(WIDTH, WIDTH), data, &weights);

    rvg_data_release(data);
    RVG_TRY(status);
    RVG_TRY(rvg_graph_add_op(graph, &(rvg_op_desc){"MatMul", RVG_INPUTS(*x, weights)}, x));
    return rvg_graph_add_op(graph, &(rvg_op_desc){"ReLU", RVG_INPUTS(*x)}, x);
}

/* For any number of rows, y = 2 * gain * relu(x). */
static rvg_status build(const rvg_allocator *allocator, float gain, rvg_graph **graph)
{
    rvg_id x;

    RVG_TRY(rvg_graph_create(allocator, graph));
    RVG_TRY(rvg_graph_add_input(*graph, "x", &F32(RVG_UNKNOWN, WIDTH), &x));
    RVG_TRY(add_layer(allocator, *graph, gain, &x));
    RVG_TRY(add_layer(allocator, *graph, 2, &x));
    return rvg_graph_add_output(*graph, "y", x);
}

static rvg_status run_rows(rvg_context *context, const rvg_graph *graph, int64_t rows, float gain)
{
    float x[MOST_ROWS * WIDTH], y[MOST_ROWS * WIDTH];

    for (int64_t i = 0; i < rows * WIDTH; i++)
        x[i] = (float)(i % 7 - 2);
    RVG_TRY(rvg_graph_run(context, graph, &(rvg_tensor){F32(rows, WIDTH), x}, 1,
                          &(rvg_tensor){F32(rows, WIDTH), y}, 1));
    for (int64_t i = 0; i < rows * WIDTH; i++)
        ASSERT(y[i] == (x[i] > 0 ? 2 * gain * x[i] : 0), "element %d is %g", (int)i, y[i]);
    return RVG_OK;
}

struct fixture {
    rvg_context *context;
    rvg_graph *graph;
};

static struct fixture begin(rvg_context_options options)
{
    struct fixture f;

    ASSERT_OK(rvg_context_create(&options, &f.context));
    ASSERT_OK(build(NULL, 3, &f.graph));
    return f;
}

static void end(struct fixture f)
{
    rvg_graph_destroy(f.graph);
    rvg_context_release(f.context);
}

TEST(each_shape_compiles_once)
{
    struct fixture f = begin((rvg_context_options){0});

    for (int i = 0; i < 6; i++)
        ASSERT_OK(run_rows(f.context, f.graph, 1 + i % 2, 3));
    ck_assert_uint_eq(rvg_context_cache_stats(f.context, RVG_CACHE_PROGRAMS).misses, 2);
    ck_assert_uint_eq(rvg_context_cache_stats(f.context, RVG_CACHE_PROGRAMS).hits, 4);
    end(f);
}

TEST(all_lengths_share_weights_and_keep_to_the_limits)
{
    enum { LIMIT = 256 << 10 };
    struct fixture f =
        begin((rvg_context_options){.threads = 1, .cache_bytes = {LIMIT, LIMIT, LIMIT}});

    for (int64_t rows = 1; rows <= MOST_ROWS; rows += 1 + rows / 8) {
        ASSERT_OK(run_rows(f.context, f.graph, rows, 3));
        for (int cache = 0; cache < RVG_CACHE_COUNT; cache++)
            ck_assert_uint_le(rvg_context_cache_stats(f.context, cache).bytes, LIMIT);
    }
    ck_assert_uint_gt(rvg_context_cache_stats(f.context, RVG_CACHE_PROGRAMS).evictions, 0);
    ck_assert_uint_eq(rvg_context_cache_stats(f.context, RVG_CACHE_WEIGHTS).misses, 2);
    end(f);
}

/* The heap gives each new graph the addresses of the last. */
TEST(weights_are_known_by_content)
{
    struct fixture f = begin((rvg_context_options){0});

    for (int gain = 4; gain < 8; gain++) {
        rvg_graph_destroy(f.graph);
        ASSERT_OK(build(NULL, (float)gain, &f.graph));
        ASSERT_OK(run_rows(f.context, f.graph, 3, (float)gain));
    }
    end(f);
}

TEST(executing_allocates_nothing)
{
    struct allocation_counts counts = {0};
    struct fixture f = begin((rvg_context_options){.allocator = counting_allocator(&counts)});
    float x[WIDTH] = {1}, y[WIDTH];
    rvg_program *program;

    ASSERT_OK(rvg_graph_compile(f.context, f.graph, &F32(1, WIDTH), NULL, &program));
    void *scratchpad = rvg_allocate(NULL, rvg_program_query(program)->scratchpad_bytes);
    long calls = counts.calls;

    ASSERT_OK(rvg_program_execute(program, (const void *[]){x}, (void *[]){y}, scratchpad));
    ck_assert_int_eq(counts.calls, calls);
    ck_assert_float_eq(y[0], 6);
    for (int i = 0; i < 3; i++)
        ASSERT_OK(rvg_program_execute(program, (const void *[]){x}, (void *[]){y}, NULL));
    ck_assert_int_eq(counts.calls, calls + 1);
    rvg_deallocate(NULL, scratchpad);
    end(f);
    rvg_program_destroy(program);
    ck_assert_int_eq(counts.live, 0);
}

static rvg_status build_and_run(const rvg_allocator *allocator)
{
    struct fixture f = {0};
    rvg_status status = rvg_context_create(
        &(rvg_context_options){.allocator = *allocator, .threads = 1}, &f.context);

    if (status == RVG_OK)
        status = build(allocator, 3, &f.graph);
    if (status == RVG_OK)
        status = run_rows(f.context, f.graph, 2, 3);
    end(f);
    return status;
}

TEST(any_allocation_may_fail)
{
    fail_each_allocation(build_and_run);
}

static void backwards(void *calls, void (*task)(void *, size_t), void *argument, size_t count)
{
    ++*(int *)calls;
    while (count-- > 0)
        task(argument, count);
}

TEST(the_caller_may_supply_the_threads)
{
    int calls = 0;
    struct fixture f = begin((rvg_context_options){
        .threads = 5, .parallel_for = backwards, .parallel_for_user = &calls});

    ASSERT_OK(run_rows(f.context, f.graph, 64, 3));
    ck_assert_int_eq(calls, 0); /* too little work to share */
    ASSERT_OK(run_rows(f.context, f.graph, MOST_ROWS, 3));
    ck_assert_int_eq(calls, 1); /* both layers are one loop, with one barrier */
    end(f);
}

/* A failed rvg_graph_partition leaves null. */
TEST(null_partitions_are_empty)
{
    ck_assert(!rvg_partitions_get(NULL, 0) && !rvg_partitions_edge(NULL, 0));
    ck_assert(!rvg_partitions_idle_rule(NULL, 0));
    ck_assert(!rvg_partitions_graph(NULL) && !rvg_partitions_context(NULL));
}

TEST(bad_memory_is_refused)
{
    struct fixture f = begin((rvg_context_options){0});
    float x[WIDTH + 1] = {0}, y[WIDTH];
    rvg_program *program;

    ASSERT_FAILS(rvg_graph_compile(f.context, f.graph, NULL, NULL, &program), RVG_INVALID, "'x'");
    ASSERT_OK(rvg_graph_compile(f.context, f.graph, &F32(1, WIDTH), NULL, &program));
    ASSERT_FAILS(rvg_program_execute(program, (const void *[]){(char *)x + 1}, (void *[]){y}, NULL),
                 RVG_INVALID, "not aligned");
    ASSERT_FAILS(rvg_program_execute(program, (const void *[]){x}, (void *[]){NULL}, NULL),
                 RVG_INVALID, "no memory");
    ASSERT_FAILS(rvg_program_execute(program, (const void *[]){x}, (void *[]){x}, NULL),
                 RVG_INVALID, "in-place");
    rvg_program_destroy(program);
    end(f);
}

/* A framework runs the op that it keeps, between two partitions that it compiles. */
TEST(partitions_run_one_by_one_and_in_place)
{
    rvg_context *context;
    rvg_partitions *partitions;
    rvg_graph *graph;
    float values[] = {-2, 3};
    rvg_id x;

    ASSERT_OK(rvg_context_create(NULL, &context));
    ASSERT_OK(rvg_graph_create(NULL, &graph));
    ASSERT_OK(rvg_graph_add_input(graph, "x", &F32(2), &x));
    ASSERT_OK(rvg_graph_add_op(graph, &(rvg_op_desc){"Abs", RVG_INPUTS(x)}, &x));
    ASSERT_OK(rvg_graph_add_op(
        graph, &(rvg_op_desc){"Wildcard", RVG_INPUTS(x), .output_descs = &F32(2)}, &x));
    ASSERT_OK(rvg_graph_add_op(graph, &(rvg_op_desc){"Square", RVG_INPUTS(x)}, &x));
    ASSERT_OK(rvg_graph_partition(context, graph, &partitions));
    ck_assert_uint_eq(rvg_partitions_count(partitions), 3);
    for (size_t i = 0; i < 3; i++) {
        const rvg_partition_info *info = rvg_partitions_get(partitions, i);
        rvg_program *program;

        ck_assert(info->supported == (i != 1));
        if (!info->supported) {
            ASSERT_FAILS(rvg_partition_compile(partitions, i, NULL, NULL, &program),
                         RVG_UNSUPPORTED, "Wildcard");
            values[0] += 10;
            continue;
        }
        ASSERT_OK(rvg_partition_compile(partitions, i, NULL, NULL, &program));
        ck_assert_uint_eq(rvg_program_query(program)->inputs[0].tensor, info->inputs.items[0]);
        ck_assert_uint_eq(rvg_program_query(program)->in_place_count, 1);
        ASSERT_OK(rvg_program_execute(program, (const void *[]){values}, (void *[]){values}, NULL));
        rvg_program_destroy(program);
    }
    ck_assert(values[0] == 144 && values[1] == 9);
    rvg_partitions_destroy(partitions);
    end((struct fixture){context, graph});
}
