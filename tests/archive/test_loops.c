/* Loops in files, and when memory runs out. */
#include "base/util.h"
#include "support/archive_test.h"
#include "support/failing_allocator.h"
#include "support/graph_text.h"

static void assert_same_loops(const rvg_program *a, const rvg_program *b)
{
    const rvg_program_info *first = rvg_program_query(a), *second = rvg_program_query(b);
    int loops = 0;

    ck_assert_str_eq(summarise_steps(a).text, summarise_steps(b).text);
    ck_assert_uint_eq(first->tile_bytes, second->tile_bytes);
    for (size_t i = 0; i < first->step_count; i++) {
        const rvg_loop_info *want = first->steps[i].loop, *got = second->steps[i].loop;

        ck_assert_pstr_eq(first->steps[i].why_apart, second->steps[i].why_apart);
        if (want) {
            ck_assert_mem_eq(want->tile.dims, got->tile.dims, sizeof want->tile.dims);
            ck_assert_uint_eq(want->cached_bytes, got->cached_bytes);
            loops++;
        }
    }
    ck_assert_int_eq(loops, 2);
}

/* The reader lacks the writer's rules. The second run has it compile the file's graph again. */
TEST_LOOP(a_file_gives_the_loops_and_the_bits_that_compiling_gives, 2)
{
    struct reference_graph *g = looping_network();
    rvg_context *writer = context_for("native"), *reader = context_for("native");
    rvg_program *loaded;

    ASSERT_OK(add_looping_rules(writer));
    rvg_archive *archive = archive_of(writer, g->graph);
    rvg_program *direct = reference_compile(g, writer);
    rvg_data *file = bytes_of(archive);
    uint64_t bits = g->bits;

    rvg_archive_close(archive);
    if (_i)
        change_fingerprint(file);
    ASSERT_OK(rvg_archive_open_data(NULL, file, 0, &archive));
    ASSERT_OK(rvg_archive_load(archive, reader, 0, &loaded));
    ck_assert_int_eq(rvg_context_cache_stats(reader, RVG_CACHE_WEIGHTS).misses > 0, _i);
    reference_check(g, loaded);
    ck_assert(g->bits == bits);
    assert_same_loops(direct, loaded);
    rvg_program_destroy(direct);
    rvg_program_destroy(loaded);
    rvg_archive_close(archive);
    rvg_data_release(file);
    rvg_context_release(writer);
    rvg_context_release(reader);
    reference_end(g);
}

static const rvg_graph *scenario_graph;

static rvg_status create_context(const rvg_allocator *allocator, rvg_context **context)
{
    return rvg_context_create(&(rvg_context_options){"rv64gcv_zvl128b", *allocator, 1}, context);
}

static rvg_status build_and_load(const rvg_allocator *allocator)
{
    rvg_archive_builder *builder = NULL;
    rvg_archive *archive = NULL;
    rvg_program *program = NULL;
    rvg_context *context;

    RVG_TRY(create_context(allocator, &context));
    rvg_status status = add_looping_rules(context);

    status = status ? status : rvg_archive_builder_create(context, &builder);
    status = status ? status : rvg_archive_add_graph(builder, scenario_graph, NULL, NULL);
    status = status ? status : rvg_archive_build(builder, &archive);
    status = status ? status : rvg_archive_load(archive, context, 0, &program);
    ASSERT(status || strchr(summarise_steps(program).text, '['), "no loop was made");
    rvg_program_destroy(program);
    rvg_archive_close(archive);
    rvg_archive_builder_destroy(builder);
    rvg_context_release(context);
    return status;
}

TEST(every_allocation_for_a_loop_may_fail)
{
    struct reference_graph *g = looping_network();

    scenario_graph = g->graph;
    fail_each_allocation(build_and_load);
    reference_end(g);
}

static rvg_status suggest(const rvg_allocator *allocator)
{
    char text[1024] = "";
    rvg_context *context;

    RVG_TRY(create_context(allocator, &context));
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    rvg_status status = rvg_suggest_patterns(context, scenario_graph, out);

    fclose(out);
    ASSERT(status || strstr(text, "MatMul -> LayerNorm"), "%s", text);
    rvg_context_release(context);
    return status;
}

/* This reaches the cost rule, which a fixed tile passes by. */
TEST(every_allocation_for_a_suggestion_may_fail)
{
    rvg_graph *graph =
        graph_from_text("x : f32[50000,8]; w : f32[8,8]; p = MatMul x w; y = LayerNorm p; out y");

    scenario_graph = graph;
    fail_each_allocation(suggest);
    rvg_graph_destroy(graph);
}
