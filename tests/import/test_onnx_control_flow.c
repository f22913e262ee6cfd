/* Subgraphs, defaults and old opsets, on cases that are worked out by hand. tests/program and
 * tests/models hold more of them to ONNX Runtime. */
#include "base/util.h"
#include "support/failing_allocator.h"
#include "support/onnx_text.h"
#include "support/random.h"
#include "support/test.h"

/* The first loop doubles until it passes 10. The second must be unrolled. */
static const char varied_model[] =
    "input x f32[1] 3; constant most s64[] 9; constant two s64[] 2; constant ten f32[1] 10;"
    "Loop most - x -> big; body i go a; Add a a -> b; Less b ten -> on; yield on b;"
    "SequenceEmpty -> none; Loop two - big none -> all list; body j go2 c s; Concat c x -> d "
    "axis=0;"
    "SequenceInsert s c -> longer; yield go2 d longer; ConcatFromSequence list -> joined axis=0;"
    "Scan x joined -> sum sums num_scan_inputs=1; body e row; Add e row -> f; yield f f;"
    "Greater sum ten -> is_large; If is_large -> y; then_branch; Neg all -> g; yield g; "
    "else_branch; yield all;"
    "Cast two -> wide to=11; Sqrt wide -> root; Cast root -> r to=1;"
    "output y f32[3] -12 -3 -3; output sums f32[3,1] 15 27 30; output r f32[] 1.4142135";

TEST(loops_and_branches_follow_one_another)
{
    check_text_model(varied_model);
}

static rvg_status compile(const rvg_graph *graph)
{
    rvg_context *context;
    rvg_program *program;

    RVG_TRY(rvg_context_create(&(rvg_context_options){.threads = 1}, &context));
    rvg_status status = rvg_graph_compile(context, graph, NULL, NULL, &program);

    rvg_program_destroy(program);
    rvg_context_release(context);
    return status;
}

static rvg_status import(const rvg_allocator *allocator, const struct text_model *file,
                         rvg_graph **graph)
{
    rvg_model *model, *overridden;

    RVG_TRY(rvg_model_open_memory(allocator, "model", file->bytes, file->size, NULL, NULL, &model));
    rvg_status status = rvg_model_override_defaults(model, NULL, 0, &overridden);

    rvg_model_close(model);
    RVG_TRY(status);
    status = rvg_model_graph(overridden, NULL, graph);
    rvg_model_close(overridden);
    return status;
}

static struct text_model varied_file;

static rvg_status import_varied(const rvg_allocator *allocator)
{
    rvg_graph *graph;

    RVG_TRY(import(allocator, &varied_file, &graph));
    rvg_graph_destroy(graph);
    return RVG_OK;
}

TEST(each_allocation_may_fail)
{
    varied_file = text_model_parse(varied_model);
    fail_each_allocation(import_varied);
    arena_free(&varied_file.arena);
}

TEST(damaged_subgraphs_give_a_status)
{
    struct text_model file = text_model_parse(varied_model);
    struct random random = {1};
    int refused = 0;

    for (int trial = 0; trial < 100; trial++) {
        uint8_t *byte = &file.bytes[random_between(&random, 0, (int64_t)file.size - 1)],
                kept = *byte;
        rvg_graph *graph = NULL;

        *byte = random_between(&random, 0, UINT8_MAX);
        refused += import(NULL, &file, &graph) != RVG_OK || compile(graph) != RVG_OK;
        rvg_graph_destroy(graph);
        *byte = kept;
    }
    ck_assert_int_gt(refused, 50);
    arena_free(&file.arena);
}

TEST(a_default_is_an_input_only_if_it_is_named)
{
    rvg_model *model, *overridden;

    ASSERT_OK(rvg_model_open(
        NULL,
        write_text_model("input a f32[n]; input b f32[1]; input x f32[2]; constant a f32[2];"
                         "constant b f32[1]; Sum a b x -> y; output y"),
        &model));
    ck_assert_uint_eq(rvg_model_input_count(model), 1);
    ck_assert_str_eq(rvg_model_default_name(model, 1), "b");
    ASSERT_OK(rvg_model_override_defaults(model, (const char *[]){"x", "a"}, 2, &overridden));
    ck_assert_uint_eq(rvg_model_dim_count(model), 0);
    rvg_model_close(model);
    ck_assert_str_eq(rvg_model_input_name(overridden, 1), "a");
    ck_assert_str_eq(rvg_model_dim_name(overridden, 0), "n");
    ck_assert_str_eq(rvg_model_default_name(overridden, 0), "b");
    ck_assert_ptr_null(rvg_model_default_name(overridden, 1));
    rvg_model_close(overridden);
}

TEST(old_opsets_keep_their_meaning)
{
    check_text_model("opset 6; input x f32[1,2,2] -1 -2 -3 -4; constant c f32[2] 10 20;"
                     "Add x c -> a broadcast=1 axis=1; output a f32[1,2,2] 9 8 17 16;"
                     "Add x c -> b broadcast=1; output b f32[1,2,2] 9 18 7 16;"
                     "PRelu x c -> p; output p f32[1,2,2] -10 -20 -60 -80; Dropout x -> d "
                     "is_test=1; output d f32[1,2,2] -1 -2 -3 -4");
    check_text_model(
        "opset 1; input x f32[2] 1 2; Reshape x -> r shape=[1,1,2,1] consumed_inputs=[0];"
        "Upsample r -> y height_scale=1. width_scale=2.; output y f32[1,1,2,2] 1 1 2 2");
}
