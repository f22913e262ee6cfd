/* Building, saving and loading archives. */
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/util.h"
#include "support/archive_test.h"
#include "support/failing_allocator.h"

static const char *const targets[] = {"generic", "rv64gcv_zvl128b", "rv64gcv_zvl256b",
                                      "rv64gcv_zvfh_zvl1024b"};

struct results {
    float values[2][8];
};

static struct results results_of(const rvg_program *program)
{
    struct results results = {0};
    float input[3 * 5 * 5];

    random_fill(&(struct random){1}, input, COUNT_OF(input));
    ASSERT_OK(rvg_program_execute(program, (const void *[]){input},
                                  (void *[]){results.values[0], results.values[1]}, NULL));
    return results;
}

static bool same_bits(const void *a, const void *b, size_t bytes)
{
    return memcmp(a, b, bytes) == 0;
}

TEST(a_file_gives_the_bits_that_compiling_gives)
{
    struct reference_graph *g = small_network(1);
    rvg_context *writer = context_for("native"), *reader = context_for("native");
    rvg_archive *archive = archive_of(writer, g->graph);
    rvg_program *direct = reference_compile(g, writer), *loaded;

    enter_temporary_folder();
    ASSERT_OK(rvg_archive_save(archive, "a modèl.rvg"));
    rvg_archive_close(archive);
    ASSERT_OK(rvg_archive_open(NULL, "a modèl.rvg", 0, &archive));
    ASSERT_OK(rvg_archive_check(archive, reader));
    ASSERT_OK(rvg_archive_load(archive, reader, 0, &loaded));
    rvg_archive_close(archive);
    leave_temporary_folder();

    struct results want = results_of(direct), got = results_of(loaded);

    ck_assert(same_bits(&want, &got, sizeof want));
    ck_assert_str_eq(summarise_steps(loaded).text, summarise_steps(direct).text);
    ck_assert_uint_eq(rvg_program_query(loaded)->scratchpad_bytes,
                      rvg_program_query(direct)->scratchpad_bytes);
    ck_assert_uint_eq(rvg_context_cache_stats(reader, RVG_CACHE_WEIGHTS).misses, 0);
    rvg_program_destroy(direct);
    rvg_program_destroy(loaded);
    rvg_context_release(writer);
    rvg_context_release(reader);
    reference_end(g);
}

TEST_LOOP(a_file_for_any_target_runs_here, COUNT_OF(targets))
{
    static struct logged log;
    struct reference_graph *g = small_network(2);
    rvg_context *writer = context_for(targets[_i]), *reader;
    rvg_archive *archive = archive_of(writer, g->graph);

    ASSERT_OK(rvg_context_create(
        &(rvg_context_options){.verbosity = 1, .log = append_line, .log_user = &log}, &reader));
    check_entry(g, archive, reader, 0);
    const char *here = rvg_context_target(reader), *vlen = strstr(targets[_i], "_zvl");
    bool lacks_zvfh = strstr(targets[_i], "zvfh") && !strstr(here, "zvfh");
    bool fits = strstr(here, vlen ? vlen : "generic") && !lacks_zvfh;

    ck_assert(fits != (strstr(log.text, "compiling it again") != NULL));
    ck_assert(fits || strstr(log.text, targets[_i]));
    rvg_archive_close(archive);
    rvg_context_release(writer);
    rvg_context_release(reader);
    reference_end(g);
}

TEST(a_file_from_another_build_is_compiled_again)
{
    struct reference_graph *g = small_network(1);
    rvg_context *context = context_for("native");
    rvg_archive *archive = archive_of(context, g->graph);
    rvg_data *file = bytes_of(archive);

    rvg_archive_close(archive);
    change_fingerprint(file);
    ASSERT_OK(rvg_archive_open_data(NULL, file, 0, &archive));
    ASSERT_FAILS(rvg_archive_check(archive, context), RVG_UNSUPPORTED, "(build x");
    check_entry(g, archive, context, 0);
    rvg_archive_close(archive);
    rvg_data_release(file);
    rvg_context_release(context);
    reference_end(g);
}

static rvg_archive *retarget(rvg_archive *old, const char *target)
{
    rvg_context *context = context_for(target);
    rvg_archive_builder *builder;
    rvg_archive *archive;

    ASSERT_OK(rvg_archive_builder_create(context, &builder));
    ASSERT_OK(rvg_archive_add_entry(builder, old, 0));
    rvg_archive_close(old);
    ASSERT_OK(rvg_archive_build(builder, &archive));
    rvg_archive_builder_destroy(builder);
    rvg_context_release(context);
    return archive;
}

/* So nothing is lost on the way: weights, attributes, names, partitions or options. */
TEST(compiling_for_other_targets_and_back_gives_the_same_file)
{
    struct reference_graph *g = small_network(1);
    rvg_context *context;

    ASSERT_OK(rvg_context_create(&(rvg_context_options){targets[0], .fpmath = RVG_FPMATH_TF32,
                                                        .fpmath_spares_integer_weights = true,
                                                        .accumulation = RVG_ACCUMULATE_F16,
                                                        .no_winograd = true},
                                 &context));
    rvg_archive *first = archive_of(context, g->graph), *moved = archive_of(context, g->graph);

    for (size_t i = COUNT_OF(targets); i-- > 0;)
        moved = retarget(moved, targets[i]);
    ck_assert(same_bytes(first, moved));
    rvg_archive_close(first);
    rvg_archive_close(moved);
    rvg_context_release(context);
    reference_end(g);
}

static struct reference_graph *dense_layer(int64_t batch)
{
    struct reference_graph *g = reference_begin(1);
    struct node weights = node_constant(g, RVG_DESC(RVG_F32, 96, 128));

    node_output(g, node_matmul(g, node_input(g, RVG_DESC(RVG_F32, batch, 96)), weights));
    return g;
}

TEST(entries_hold_their_weights_once)
{
    struct reference_graph *graphs[] = {dense_layer(1), dense_layer(9)};
    rvg_context *writer = context_for("rv64gcv_zvl256b"), *reader = context_for("native");
    rvg_archive_builder *builder;
    rvg_archive *archive;
    size_t entry;

    ASSERT_OK(rvg_archive_builder_create(writer, &builder));
    ASSERT_FAILS(rvg_archive_build(builder, &archive), RVG_INVALID, "none was added");
    ASSERT_OK(rvg_archive_add_graph(builder, graphs[0]->graph, NULL, NULL));
    ASSERT_FAILS(rvg_archive_add_graph(builder, graphs[0]->graph, &RVG_DESC(RVG_F32, 7), NULL),
                 RVG_INVALID, "f32[7]");
    ASSERT_OK(rvg_archive_add_graph(builder, graphs[1]->graph, NULL, NULL));
    ASSERT_OK(rvg_archive_build(builder, &archive));
    ck_assert_uint_lt(rvg_data_size(rvg_archive_query(archive)->data), 96 * 128 * 4 * 3 / 2);
    for (size_t i = 0; i < COUNT_OF(graphs); i++) {
        ASSERT_OK(rvg_archive_find(archive, &graphs[i]->inputs.items[0].desc, 1, &entry));
        ck_assert_uint_eq(entry, i);
        check_entry(graphs[i], archive, reader, entry);
        reference_end(graphs[i]);
    }
    ASSERT_FAILS(rvg_archive_find(archive, &RVG_DESC(RVG_F32, 2, 96), 1, &entry), RVG_INVALID,
                 "f32[9,96]");
    ASSERT_FAILS(rvg_archive_load(archive, reader, 2, &(rvg_program *){0}), RVG_INVALID, "entry 2");
    rvg_archive_close(archive);
    rvg_archive_builder_destroy(builder);
    rvg_context_release(writer);
    rvg_context_release(reader);
}

static void check_same_ports(const rvg_port *got, const rvg_port *want, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        ck_assert_str_eq(got[i].name, want[i].name);
        ck_assert_uint_eq(got[i].tensor, want[i].tensor);
        ck_assert(same_bits(got[i].desc.strides, want[i].desc.strides, sizeof got->desc.strides));
    }
}

TEST_LOOP(a_partition_keeps_its_ports_and_the_layout_that_was_chosen, 2)
{
    struct reference_graph *g = reference_begin(1);
    struct node x = node_input(g, RVG_DESC(RVG_F32, 1, 3, 4, 4)), inner = node_softmax(g, x, 1);
    rvg_context *writer = context_for(_i ? "native" : "rv64gcv_zvl512b:x60");
    rvg_context *reader = context_for("native");
    rvg_tensor_desc any = {.rank = RVG_UNKNOWN, .layout = RVG_LAYOUT_ANY};
    rvg_partitions *partitions;
    rvg_archive_builder *builder;
    rvg_archive *archive;
    rvg_program *direct, *loaded;

    node_output(g, node_unary(g, "ReLU", node_convolution(g, inner, 5, 3, 1, 1)));
    g->inputs.items[0] = inner;
    ASSERT_OK(rvg_graph_partition(writer, g->graph, &partitions));
    ASSERT_OK(rvg_partition_compile(partitions, 1, NULL, &any, &direct));
    ASSERT_OK(rvg_archive_builder_create(writer, &builder));
    ASSERT_OK(rvg_archive_add_partition(builder, partitions, 1, NULL, &any));
    rvg_partitions_destroy(partitions);
    ASSERT_OK(rvg_archive_build(builder, &archive));
    ASSERT_OK(rvg_archive_load(archive, reader, 0, &loaded));
    check_same_ports(rvg_program_query(loaded)->inputs, rvg_program_query(direct)->inputs, 1);
    check_same_ports(rvg_program_query(loaded)->outputs, rvg_program_query(direct)->outputs, 1);
    ck_assert_uint_eq(rvg_program_query(loaded)->steps[0].partition, 1);
    for (int64_t i = 0; i < inner.count; i++)
        inner.values[i] = (float)inner.values[i];
    reference_check(g, loaded);
    rvg_program_destroy(direct);
    rvg_program_destroy(loaded);
    rvg_archive_close(archive);
    rvg_archive_builder_destroy(builder);
    rvg_context_release(writer);
    rvg_context_release(reader);
    reference_end(g);
}

TEST(borrowed_or_misaligned_bytes_are_copied)
{
    struct reference_graph *g = small_network(1);
    rvg_context *context = context_for("native");
    rvg_archive *made = archive_of(context, g->graph), *opened;
    rvg_data *file = rvg_archive_query(made)->data, *borrowed;
    char *memory = malloc(rvg_data_size(file) + 1);

    memcpy(memory + 1, rvg_data_bytes(file), rvg_data_size(file));
    ASSERT_OK(rvg_data_wrap(NULL, memory + 1, rvg_data_size(file), NULL, NULL, &borrowed));
    ASSERT_OK(rvg_archive_open_data(NULL, borrowed, 0, &opened));
    memset(memory, 0, rvg_data_size(file));
    rvg_data_release(borrowed);
    free(memory);
    check_entry(g, opened, context, 0);
    rvg_archive_close(made);
    rvg_archive_close(opened);
    rvg_context_release(context);
    reference_end(g);
}

TEST(a_failed_write_leaves_the_old_file)
{
    struct reference_graph *small = small_network(1), *large = dense_layer(1);
    rvg_context *context = context_for("generic");
    rvg_archive *old = archive_of(context, small->graph), *new = archive_of(context, large->graph);
    rvg_archive *read;
    struct rlimit limit;

    enter_temporary_folder();
    ASSERT_OK(rvg_archive_save(old, "m.rvg"));
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){20000, limit.rlim_max});
    rvg_status status = rvg_archive_save(new, "m.rvg");

    setrlimit(RLIMIT_FSIZE, &limit);
    ASSERT_FAILS(status, RVG_SYSTEM_ERROR, "cannot write m.rvg: File too large");
    ASSERT_OK(rvg_archive_open(NULL, "m.rvg", RVG_OPEN_MAP, &read));
    ck_assert(same_bytes(read, old));
    ck_assert_uint_eq(count_files("*"), 1);
    ASSERT_OK(rvg_archive_save(new, "m.rvg"));
    ck_assert(same_bytes(read, old)); /* what was mapped is not disturbed */
    leave_temporary_folder();
    rvg_archive_close(read);
    rvg_archive_close(old);
    rvg_archive_close(new);
    rvg_context_release(context);
    reference_end(small);
    reference_end(large);
}

/* As cp does: it empties the file, and then writes to it. */
static void write_over(const char *path, size_t bytes)
{
    FILE *file = fopen(path, "w");

    for (size_t i = 0; i < bytes; i++)
        fputc('x', file);
    fclose(file);
}

TEST(a_loaded_program_outlives_a_copy_over_its_file)
{
    struct reference_graph *g = small_network(1);
    rvg_context *context = context_for("native");
    rvg_archive *saved = archive_of(context, g->graph), *read, *mapped;
    size_t bytes = rvg_data_size(rvg_archive_query(saved)->data);
    rvg_program *program;

    enter_temporary_folder();
    ASSERT_OK(rvg_archive_save(saved, "m.rvg"));
    ASSERT_OK(rvg_archive_open(NULL, "m.rvg", 0, &read));
    ASSERT_OK(rvg_archive_open(NULL, "m.rvg", RVG_OPEN_MAP, &mapped));
    ASSERT_OK(rvg_archive_load(read, context, 0, &program));
    struct results want = results_of(program);

    for (size_t written = 0; written <= bytes; written += bytes) {
        write_over("m.rvg", written);
        struct results got = results_of(program);

        ck_assert(same_bits(&want, &got, sizeof want));
    }
    ck_assert(same_bytes(read, saved) && !same_bytes(mapped, saved));
    leave_temporary_folder();
    rvg_program_destroy(program);
    rvg_archive_close(mapped);
    rvg_archive_close(read);
    rvg_archive_close(saved);
    rvg_context_release(context);
    reference_end(g);
}

static struct reference_graph *scenario_graph;

static rvg_status use_archive(const rvg_allocator *allocator, rvg_context *context)
{
    rvg_program *program = NULL;
    rvg_archive *archive;

    RVG_TRY(rvg_archive_open(allocator, "m.rvg", 0, &archive));
    rvg_status status = rvg_archive_load(archive, context, 0, &program);

    rvg_program_destroy(program);
    rvg_archive_close(archive);
    return status;
}

static rvg_status save_and_load(const rvg_allocator *allocator)
{
    rvg_context *writer, *reader = NULL;
    rvg_archive_builder *builder = NULL;
    rvg_archive *archive = NULL;
    rvg_context_options options = {"rv64gcv_zvl128b", *allocator, 1, .no_fusion = true};

    RVG_TRY(rvg_context_create(&options, &writer));
    options.target = "generic";
    rvg_status status = rvg_context_create(&options, &reader);

    status = status ? status : rvg_archive_builder_create(writer, &builder);
    status = status ? status : rvg_archive_add_graph(builder, scenario_graph->graph, NULL, NULL);
    status = status ? status : rvg_archive_build(builder, &archive);
    status = status || count_files("m.rvg") ? status : rvg_archive_save(archive, "m.rvg");
    status = status || count_files("n.rvg") ? status : rvg_archive_builder_save(builder, "n.rvg");
    status = status ? status : use_archive(allocator, writer);
    status = status ? status : use_archive(allocator, reader);
    status = status ? status : rvg_archive_save_assembly(archive, "m.s");
    rvg_archive_close(archive);
    rvg_archive_builder_destroy(builder);
    rvg_context_release(writer);
    rvg_context_release(reader);
    return status;
}

TEST(every_allocation_may_fail)
{
    struct reference_graph *g = scenario_graph = reference_begin(1);
    struct node weights = node_constant(g, RVG_DESC(RVG_F32, 3, 2));

    node_output(g, node_matmul(g, node_input(g, RVG_DESC(RVG_F32, 1, 3)), weights));
    enter_temporary_folder();
    fail_each_allocation(save_and_load);
    leave_temporary_folder();
    reference_end(g);
}
