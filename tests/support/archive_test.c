#include "support/archive_test.h"

#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "archive/runtime/archive.h"
#include "support/graph_text.h"

struct reference_graph *small_network(int64_t batch)
{
    struct reference_graph *g = reference_begin(batch);
    struct node x = node_input(g, RVG_DESC(RVG_F32, batch, 3, 5, 5));

    g->random.state = 0;
    x = node_unary(g, "ReLU", node_batch_norm(g, node_convolution(g, x, 4, 3, 1, 1), true));
    x = node_max_pool(g, node_binary(g, "Add", x, node_convolution(g, x, 4, 3, 1, 4)), 2, 2);
    x = node_reshape(g, x, RVG_DESC(RVG_F32, batch, x.count / batch));
    x = node_matmul(g, x, node_constant(g, RVG_DESC(RVG_F32, x.count / batch, 5)));
    node_output(g, node_softmax(g, node_layer_norm(g, x), 1));
    node_output(g, node_concat(g, x, node_sum(g, x, 1, true), 1));
    return g;
}

struct reference_graph *looping_network(void)
{
    struct reference_graph *g = reference_begin(0);
    struct node x = node_input(g, RVG_DESC(RVG_F32, 1, 2, 9, 3));

    x = node_unary(g, "ReLU", node_convolution(g, x, 40, 1, 1, 1));
    x = node_max_pool(g, node_convolution(g, x, 40, 3, 1, 40), 3, 2);
    struct node keys = node_input(g, RVG_DESC(RVG_F32, 2, 3));

    x = node_softmax(g, node_matmul(g, node_slice(g, x, 1, 0, 2, 39), keys), 3);
    node_output(g, node_matmul(g, x, node_constant(g, RVG_DESC(RVG_F32, 3, 2))));
    return g;
}

rvg_status add_looping_rules(rvg_context *context)
{
    static const char rules[] =
        "rules:\n"
        "  windows: {fuse: Convolution -> ReLU -> Convolution -> MaxPool, tile: [1, 32]}\n"
        "  products: {fuse: MatMul -> SoftMax -> MatMul, tile: 2}\n";

    return rvg_context_add_pattern_text(context, "loops", rules, strlen(rules));
}

rvg_graph *open_network(void)
{
    rvg_graph *graph = graph_from_text(
        "dim past 0 6; dim length 1 3; old : f32[2,past,2]; x : f32[2,length,2]; w : f32[2,2];"
        "y = MatMul x w; new = Concat old y axis=1; out new; state 0 old;"
        "newest = Slice new starts=[0,past+length+-2,0] sizes=[2,2,2]; out newest");
    rvg_dims *dims = rvg_graph_dims(graph);
    int64_t past = rvg_dims_get(dims, 0)->dim, product, half, sum;
    rvg_id value;

    ASSERT_OK(rvg_dims_derive(dims, RVG_DIM_MULTIPLY, past, rvg_dims_get(dims, 1)->dim, &product));
    ASSERT_OK(rvg_dims_derive(dims, RVG_DIM_MIN, product, 5, &product));
    ASSERT_OK(rvg_dims_derive(dims, RVG_DIM_DIVIDE, past, 2, &half));
    ASSERT_OK(rvg_dims_derive(dims, RVG_DIM_MAX, half, 1, &half));
    ASSERT_OK(rvg_dims_derive(dims, RVG_DIM_ADD, product, half, &sum));
    ASSERT_OK(
        rvg_graph_add_op(graph, &(rvg_op_desc){"Extent", RVG_ATTRS(RVG_INT("dim", sum))}, &value));
    ASSERT_OK(rvg_graph_add_output(graph, "value", value));
    return graph;
}

rvg_context *context_for(const char *target)
{
    rvg_context *context;

    ASSERT_OK(rvg_context_create(&(rvg_context_options){target, .threads = 1}, &context));
    return context;
}

rvg_archive *archive_of(rvg_context *context, const rvg_graph *graph)
{
    rvg_archive_builder *builder;
    rvg_archive *archive;

    ASSERT_OK(rvg_archive_builder_create(context, &builder));
    ASSERT_OK(rvg_archive_add_graph(builder, graph, NULL, NULL));
    ASSERT_OK(rvg_archive_build(builder, &archive));
    rvg_archive_builder_destroy(builder);
    return archive;
}

void check_entry(struct reference_graph *g, const rvg_archive *archive, rvg_context *context,
                 size_t entry)
{
    rvg_program *program;

    ASSERT_OK(rvg_archive_load(archive, context, entry, &program));
    reference_check(g, program);
    rvg_program_destroy(program);
}

bool same_bytes(const rvg_archive *a, const rvg_archive *b)
{
    size_t size = rvg_data_size(a->info.data);

    return size == rvg_data_size(b->info.data) &&
           memcmp(rvg_data_bytes(a->info.data), rvg_data_bytes(b->info.data), size) == 0;
}

rvg_data *bytes_of(const rvg_archive *archive)
{
    const rvg_data *file = archive->info.data;
    rvg_data *copy;

    ASSERT_OK(rvg_data_create(NULL, rvg_data_bytes(file), rvg_data_size(file), &copy));
    return copy;
}

void make_checksums_right(rvg_data *file)
{
    struct file_header *header = rvg_data_bytes(file);

    if (header->file_bytes != rvg_data_size(file) || header->weights_offset < sizeof *header ||
        header->weights_offset > header->file_bytes)
        return;
    header->weights_checksum = weights_checksum(header);
    header->index_checksum = index_checksum(header);
}

void change_fingerprint(rvg_data *file)
{
    char *found = memmem(rvg_data_bytes(file), rvg_data_size(file), source_fingerprint,
                         strlen(source_fingerprint));

    ck_assert_ptr_nonnull(found);
    *found = 'x';
    make_checksums_right(file);
}

void append_line(void *logged, const char *line)
{
    struct logged *log = logged;
    size_t used = strlen(log->text);

    snprintf(log->text + used, sizeof log->text - used, "%s\n", line);
}

static char folder[PATH_MAX];

void enter_temporary_folder(void)
{
    strcpy(folder, P_tmpdir "/rvgraph-XXXXXX"); /* NOLINT(clang-analyzer-security*): it fits */
    ck_assert(mkdtemp(folder) && chdir(folder) == 0);
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *place)
{
    (void)facts, (void)type, (void)place;
    return remove(path);
}

void leave_temporary_folder(void)
{
    ck_assert(chdir("/") == 0 && nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0);
}

size_t count_files(const char *pattern)
{
    glob_t found = {0};

    glob(pattern, 0, NULL, &found);
    size_t count = found.gl_pathc;

    globfree(&found);
    return count;
}
