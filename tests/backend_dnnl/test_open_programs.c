/* Programs with open dimensions and states, as their callers see them. */
#include <stdlib.h>

#include "base/util.h"
#include "support/archive_test.h"
#include "support/failing_allocator.h"
#include "support/graph_text.h"
#include "support/open_graph.h"

enum { HEADS = 2, CAPACITY = 12, WIDTH = 3 };

#define CACHE                                                                 \
    "dim past 0 8; dim length 1 4; old : f32[2,past,3]; x : f32[2,length,3];" \
    "new = Concat old x axis=1; y = ReduceSum new axes=[1]; out new y; state 0 old;"

static rvg_program *compile_text(const char *text)
{
    rvg_context *context = context_with_rules(NULL);
    rvg_graph *graph = graph_from_text(text);
    rvg_program *program;

    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    rvg_graph_destroy(graph);
    rvg_context_release(context);
    return program;
}

static size_t copied_bytes(const rvg_program *program)
{
    const rvg_program_info *info = rvg_program_query(program);
    size_t bytes = 0;

    for (size_t i = 0; i < info->step_count; i++)
        bytes += strcmp(info->steps[i].primitive, "reduction") ? info->steps[i].bytes : 0;
    return bytes;
}

TEST(appending_to_a_state_moves_only_the_new_rows)
{
    rvg_program *program = compile_text(CACHE);
    float cache[HEADS][CAPACITY][WIDTH], x[HEADS * 3 * WIDTH], y[HEADS * WIDTH], sum = 0;

    ck_assert_uint_eq(rvg_desc_bytes(&rvg_program_query(program)->outputs[0].desc), sizeof cache);
    ck_assert_uint_eq(copied_bytes(program), 2 * sizeof(float[HEADS][4][WIDTH]));
    for (int64_t past = 0, length = 3; past <= 8; past += length, length = 1) {
        for (int head = 0; head < HEADS; head++)
            for (int i = 0; i < length * WIDTH; i++)
                x[head * length * WIDTH + i] = (float)(past + head);
        sum += (float)(length * (past + 1));
        ASSERT_OK(rvg_program_execute_at(program, (int64_t[]){past, length},
                                         (const void *[]){cache, x}, (void *[]){cache, y}, NULL,
                                         NULL));
        ck_assert(y[WIDTH] == sum && cache[1][past][0] == past + 1 && cache[1][0][0] == 1);
    }
    rvg_program_destroy(program);
}

TEST(a_scatter_into_a_state_is_one_step)
{
    static const char *const scatters[] = {"i : s64[1,3]; new = ScatterElements old i x",
                                           "i : s64[1,1]; new = ScatterND old i x"};

    for (size_t kind = 0; kind < COUNT_OF(scatters); kind++) {
        float cache[CAPACITY][WIDTH] = {{1}}, x[WIDTH] = {4, 5, 6};
        char text[200];

        snprintf(text, sizeof text, "old : f32[12,3]; x : f32[1,3]; %s; out new; state 0 old",
                 scatters[kind]);
        rvg_program *program = compile_text(text);

        ck_assert_uint_eq(rvg_program_query(program)->step_count, 1);
        ASSERT_OK(rvg_program_execute(program, (const void *[]){cache, x, (int64_t[]){7, 7, 7}},
                                      (void *[]){cache}, NULL));
        ck_assert(cache[0][0] == 1 && cache[7][0] == 4 && cache[7][2] == 6 && cache[8][0] == 0);
        rvg_program_destroy(program);
    }
}

#define TRAINING                                                          \
    "x : f32[a,3,b,2]; nine = 9.0; seed = TypeCast nine s64; half = 0.5;" \
    "y = Dropout x seed seed half; p sums = SoftMax x axis=2 mode=inf_as_zero; out y sums"

TEST(open_dropout_and_softmax_statistics_match_fixed_ones)
{
    rvg_program *programs[] = {compile_text("dim a 1 6; dim b 1 9;" TRAINING),
                               compile_text("dim a 4 4; dim b 5 5;" TRAINING)};
    struct guarded_run runs[2];
    const int64_t extents[] = {4, 5};

    for (int i = 0; i < 2; i++) {
        ASSERT_OK(run_begin(&runs[i], programs[i], extents));
        ASSERT_OK(run_execute(&runs[i]));
    }
    for (size_t port = runs->input_count; port < runs->count; port++)
        for (int64_t i = 0; i < rvg_desc_elements(&runs[1].descs[port]); i++)
            ck_assert_float_eq_tol(*run_element(&runs[0], port, i), *run_element(&runs[1], port, i),
                                   1e-5);
    for (int i = 0; i < 2; i++) {
        run_end(&runs[i]);
        rvg_program_destroy(programs[i]);
    }
}

TEST(states_may_trade_places)
{
    rvg_program *program = compile_text("a b : f32[2]; out b a; state 0 a; state 1 b");
    float a[] = {1, 2}, b[] = {3, 4};

    ASSERT_OK(rvg_program_execute(program, (const void *[]){a, b}, (void *[]){a, b}, NULL));
    ck_assert(a[0] == 3 && a[1] == 4 && b[0] == 1 && b[1] == 2);
    ASSERT_FAILS(rvg_program_execute(program, (const void *[]){a, b}, (void *[]){b, a}, NULL),
                 RVG_INVALID, "input 'a' and output 'b' are a state, but have different memory");
    rvg_program_destroy(program);
}

TEST(extents_that_do_not_fit_are_refused_by_name)
{
    rvg_program *program =
        compile_text(CACHE "t : f32[10]; s = Slice t starts=[past] sizes=[length]; out s");
    rvg_tensor_desc inputs[] = {RVG_DESC(RVG_F32, 2, 5, 3), RVG_DESC(RVG_F32, 2, 4, 3),
                                RVG_DESC(RVG_F32, 10)};
    int64_t extents[2];

    ASSERT_OK(rvg_program_find_extents(program, inputs, extents));
    ck_assert(extents[0] == 5 && extents[1] == 4);
    inputs[1].dims[1] = 5;
    ASSERT_FAILS(rvg_program_find_extents(program, inputs, extents), RVG_INVALID,
                 "dimension 'length' is 5, outside its bounds of 1 to 4");
    inputs[1] = RVG_DESC(RVG_DTYPE_UNKNOWN, 3, 4, 3);
    ASSERT_FAILS(rvg_program_find_extents(program, inputs, extents), RVG_INVALID,
                 "input 'x' is f32[3,4,3], and must be f32[2,length,3]");
    ASSERT_FAILS(rvg_program_execute_at(program, (int64_t[]){9, 1}, NULL, NULL, NULL, NULL),
                 RVG_INVALID, "dimension 'past' is 9, outside its bounds of 0 to 8");
    ASSERT_FAILS(rvg_program_execute_at(program, (int64_t[]){0, 0}, NULL, NULL, NULL, NULL),
                 RVG_INVALID, "dimension 'length' is 0");
    ASSERT_FAILS(rvg_program_execute_at(program, (int64_t[]){8, 3}, NULL, NULL, NULL, NULL),
                 RVG_INVALID,
                 "Slice 's' needs past + length <= 10, but 'past' is 8, 'length' is 3");
    ASSERT_FAILS(rvg_program_execute(program, NULL, NULL, NULL), RVG_INVALID, "'past' is open");
    rvg_program_destroy(program);
}

TEST(states_are_checked)
{
    rvg_graph *graph = graph_from_text("x : f32[2]; z : f16[2]; y = ReLU x; out y");
    rvg_context *context = context_with_rules(NULL);
    rvg_program *program;

    ASSERT_FAILS(graph_add_text(graph, "state 1 x"), RVG_INVALID, "no output 1");
    ASSERT_FAILS(graph_add_text(graph, "state 0 y"), RVG_INVALID, "not an input");
    ASSERT_OK(graph_add_text(graph, "state 0 z"));
    ASSERT_FAILS(graph_add_text(graph, "state 0 x"), RVG_INVALID, "already part of a state");
    ASSERT_FAILS(rvg_graph_compile(context, graph, NULL, NULL, &program), RVG_INVALID,
                 "output 'y' and input 'z': f32[2] and f16[2] differ");
    rvg_graph_destroy(graph);
    rvg_context_release(context);
}

#define PRODUCT "dim rows 1 64; a : f32[rows,32]; w : f32[32,48]; c = MatMul a w; out c;"

TEST(one_row_has_a_plan_of_its_own)
{
    rvg_program *program = compile_text(PRODUCT);
    const rvg_program *one_row = rvg_program_plan(program, (int64_t[]){1});

    ck_assert_ptr_eq(rvg_program_plan(program, (int64_t[]){2}), program);
    ck_assert(rvg_program_query(one_row)->steps->flops == 2 * 32 * 48);
    ck_assert(rvg_program_query(program)->steps->flops == 2 * 64 * 32 * 48);
    rvg_program_destroy(program);
}

TEST(running_a_graph_compiles_once_for_all_extents)
{
    rvg_graph *graph = graph_from_text("dim n 0 4; x : f32[2,n]; y = ReduceMax x axes=[0]; out y");
    rvg_context *context = context_with_rules(NULL);
    float x[] = {1, 8, 3, 4, 5, 2, 7, 0}, y[4];

    for (int n = 4; n > 0; n--) {
        ASSERT_OK(rvg_graph_run(context, graph, &(rvg_tensor){RVG_DESC(RVG_F32, 2, n), x}, 1,
                                &(rvg_tensor){RVG_DESC(RVG_F32, n), y}, 1));
        ck_assert(y[0] == x[n]);
    }
    ck_assert_uint_eq(rvg_context_cache_stats(context, RVG_CACHE_PROGRAMS).misses, 1);
    ASSERT_FAILS(rvg_graph_run(context, graph, &(rvg_tensor){RVG_DESC(RVG_F32, 2, 3), x}, 1,
                               &(rvg_tensor){RVG_DESC(RVG_F32, 2), y}, 1),
                 RVG_INVALID, "'y' is f32[3], but was described as f32[2]");
    rvg_graph_destroy(graph);
    graph = graph_from_text(CACHE);
    ASSERT_FAILS(
        rvg_graph_run(
            context, graph,
            (rvg_tensor[]){{RVG_DESC(RVG_F32, 2, 1, 3), x}, {RVG_DESC(RVG_F32, 2, 1, 3), x}}, 2,
            (rvg_tensor[]){{RVG_DESC(RVG_F32, 2, 2, 3), x}, {RVG_DESC(RVG_F32, 2, 3), y}}, 2),
        RVG_INVALID, "'old' is part of a state, and needs the strides of its buffer");
    rvg_graph_destroy(graph);
    rvg_context_release(context);
}

TEST(executing_allocates_nothing)
{
    struct allocation_counts counts = {0};
    rvg_graph *graph = graph_from_text(CACHE PRODUCT);
    rvg_context *context;
    rvg_program *program;

    ASSERT_OK(rvg_context_create(
        &(rvg_context_options){.allocator = counting_allocator(&counts), .threads = 1}, &context));
    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    long calls = counts.calls;

    for (int64_t n = 1; n <= 4; n++) {
        const int64_t extents[] = {2 * n, n, n};
        struct guarded_run run;

        ASSERT_OK(run_begin(&run, program, extents));
        ASSERT_OK(run_execute(&run));
        run_end(&run);
    }
    ck_assert_int_eq(counts.calls, calls);
    rvg_program_destroy(program);
    rvg_graph_destroy(graph);
    rvg_context_release(context);
}

static rvg_status store_and_load(rvg_context *context, const rvg_graph *graph)
{
    rvg_archive_builder *builder = NULL;
    rvg_archive *archive = NULL;
    rvg_program *program = NULL;
    rvg_status status = rvg_archive_builder_create(context, &builder);

    if (status == RVG_OK)
        status = rvg_archive_add_graph(builder, graph, NULL, NULL);
    if (status == RVG_OK)
        status = rvg_archive_build(builder, &archive);
    if (status == RVG_OK)
        status = rvg_archive_load(archive, context, 0, &program);
    rvg_program_destroy(program);
    rvg_archive_close(archive);
    rvg_archive_builder_destroy(builder);
    return status;
}

static rvg_status compile_with(const rvg_allocator *allocator)
{
    rvg_graph *graph = graph_from_text(CACHE PRODUCT);
    rvg_context *context = NULL;
    rvg_status status = rvg_context_create(
        &(rvg_context_options){.allocator = *allocator, .threads = 1, .no_fusion = true}, &context);

    if (status == RVG_OK)
        status = store_and_load(context, graph);
    rvg_context_release(context);
    rvg_graph_destroy(graph);
    return status;
}

TEST(a_failed_allocation_leaks_nothing)
{
    fail_each_allocation(compile_with);
}

static long allocations_to_compile(rvg_context *context, struct allocation_counts *counts,
                                   int bound)
{
    char text[128];
    rvg_program *program;

    snprintf(text, sizeof text, "dim n 2 %d; x : f32[n,64]; e = GELU x; y = SoftMax e", bound);
    rvg_graph *graph = graph_from_text(text);
    long before = counts->calls;

    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    rvg_program_destroy(program);
    rvg_graph_destroy(graph);
    return counts->calls - before;
}

/* Generating a kernel allocates, and copying one hardly does. */
TEST(wider_bounds_generate_no_kernel_again)
{
    struct allocation_counts counts = {0};
    rvg_context *context;

    ASSERT_OK(
        rvg_context_create(&(rvg_context_options){"rv64gcv_zvl256b", counting_allocator(&counts), 1,
                                                  .no_fusion = true},
                           &context));
    long first = allocations_to_compile(context, &counts, 600);
    long second = allocations_to_compile(context, &counts, 1200);

    ck_assert_int_lt(second, first * 3 / 4);
    rvg_context_release(context);
}
