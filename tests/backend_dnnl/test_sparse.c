/* Products with sparse weights, against the dense product in f64. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "archive/zeros.h"
#include "backend_dnnl/runtime/executable.h"
#include "base/dtype.h"
#include "base/util.h"
#include "support/archive_test.h"
#include "support/failing_allocator.h"
#include "support/graph_text.h"
#include "support/guarded.h"
#include "support/reference_types.h"

enum form { DENSE, CSR, COO, FORMS };
enum { MOST_ENTRIES = 1 << 16 };

/* Weights [depth, columns], which the graph may hold transposed. */
struct sparse_matrix {
    int64_t depth, columns;
    enum form form;
    bool is_transposed, has_wide_indices, comes_at_run_time;
    int64_t count;
    struct entry {
        int64_t place[2];
        float value;
    } entries[MOST_ENTRIES];
};

static struct sparse_matrix w;

/* Sums of a few such values are exact in any order, and in bf16. Places may repeat, and a few lines
 * are much fuller than the others. */
static void draw_entries(struct random *random, double density)
{
    w.count = min_of((int64_t)(density * (double)(w.depth * w.columns)), MOST_ENTRIES);
    for (int64_t i = 0; i < w.count; i++) {
        struct entry *entry = &w.entries[i];

        entry->place[0] = random_one_in(random, 9) ? 1 : random_between(random, 0, w.depth - 1);
        entry->place[1] = random_one_in(random, 9) ? 0 : random_between(random, 0, w.columns - 1);
        entry->value = (float)random_between(random, -8, 8) / 8;
    }
}

static float *dense_weights(bool transposes)
{
    float *dense = calloc(w.depth * w.columns + 1, sizeof *dense);

    for (const struct entry *e = w.entries; e < w.entries + w.count; e++)
        dense[e->place[transposes] * (transposes ? w.depth : w.columns) + e->place[!transposes]] +=
            e->value;
    return dense;
}

static rvg_status add_constant(rvg_graph *graph, const char *name, rvg_tensor_desc desc,
                               const void *values)
{
    rvg_data *data;
    rvg_id id;

    ASSERT_OK(rvg_data_create(NULL, values, rvg_desc_bytes(&desc), &data));
    rvg_status status = rvg_graph_add_constant(graph, name, &desc, data, &id);

    rvg_data_release(data);
    return status;
}

static int by_row(const void *a, const void *b)
{
    return (int)(((const struct entry *)a)->place[w.is_transposed] -
                 ((const struct entry *)b)->place[w.is_transposed]);
}

/* The inputs of SparseToDense. */
static struct {
    float values[MOST_ENTRIES];
    union {
        int64_t wide[2 * MOST_ENTRIES];
        int32_t narrow[2 * MOST_ENTRIES];
    } indices[2];
} given;

static void set_index(int axis, int64_t at, int64_t index)
{
    if (w.has_wide_indices)
        given.indices[axis].wide[at] = index;
    else
        given.indices[axis].narrow[at] = (int32_t)index;
}

static void list_entries(int64_t rows)
{
    if (w.form == CSR)
        qsort(w.entries, w.count, sizeof *w.entries, by_row);
    for (int64_t i = 0; i < w.count; i++) {
        given.values[i] = w.entries[i].value;
        set_index(0, i, w.entries[i].place[w.is_transposed]);
        set_index(1, i, w.entries[i].place[!w.is_transposed]);
    }
    for (int64_t row = 0, i = 0; w.form == CSR && row <= rows; set_index(0, row++, i))
        while (i < w.count && w.entries[i].place[w.is_transposed] < row)
            i++;
}

#define ADD_TEXT(graph, ...) \
    graph_add_text(graph, (snprintf(text, sizeof text, __VA_ARGS__), (const char *)text))
static char text[512];

/* As the tensor w. */
static rvg_status add_weights(rvg_graph *graph)
{
    int64_t rows = w.is_transposed ? w.columns : w.depth, columns = w.depth + w.columns - rows;
    rvg_dtype index = w.has_wide_indices ? RVG_S64 : RVG_S32;
    const rvg_tensor_desc descs[] = {RVG_DESC(RVG_F32, w.count),
                                     RVG_DESC(index, w.form == CSR ? rows + 1 : w.count),
                                     RVG_DESC(index, w.count)};
    const void *const contents[] = {given.values, &given.indices[0], &given.indices[1]};
    const char *const names[] = {"values", "rows", "columns"};

    if (w.form == DENSE) {
        float *dense = dense_weights(w.is_transposed);
        rvg_status status = add_constant(graph, "w", RVG_DESC(RVG_F32, rows, columns), dense);

        free(dense);
        return status;
    }
    list_entries(rows);
    for (int i = 0; i < 3; i++)
        RVG_TRY(w.comes_at_run_time ? rvg_graph_add_input(graph, names[i], &descs[i], &(rvg_id){0})
                                    : add_constant(graph, names[i], descs[i], contents[i]));
    return ADD_TEXT(graph, "w = SparseToDense values rows columns shape=[%d,%d] format=%s",
                    (int)rows, (int)columns, w.form == CSR ? "csr" : "coo");
}

static int sparse_steps(const rvg_program *program)
{
    int count = 0;

    FOR_EACH (const struct step, step, program->executable->steps)
        count += step->primitive && step->primitive->plan.desc->kind == PRIMITIVE_SPARSE_MATMUL;
    return count;
}

static rvg_program *compile(rvg_context *context, rvg_graph *graph)
{
    rvg_program *program;

    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    rvg_graph_destroy(graph);
    return program;
}

/* x [rows, depth] times w. */
static rvg_graph *plain_product(int64_t rows)
{
    rvg_graph *graph = graph_from_text("");

    ASSERT_OK(ADD_TEXT(graph, "x : f32[%d,%d]", (int)rows, (int)w.depth));
    ASSERT_OK(add_weights(graph));
    ASSERT_OK(ADD_TEXT(graph, "y = MatMul x w transpose_b=%d; out y", w.is_transposed));
    return graph;
}

/* Where a matrix's elements lie in a tensor. */
struct matrix {
    float *elements;
    int64_t count, row_stride, column_stride;
};

static struct matrix new_matrix(int64_t rows, int64_t columns, bool is_transposed)
{
    return (struct matrix){guarded_allocate(rows * columns * sizeof(float), GUARD_AFTER),
                           rows * columns, is_transposed ? 1 : columns, is_transposed ? rows : 1};
}

static void free_matrix(struct matrix m)
{
    guarded_free(m.elements, m.count * sizeof(float));
}

static float *element(struct matrix m, int64_t row, int64_t column)
{
    return &m.elements[row * m.row_stride + column * m.column_stride];
}

/* Eighths, so that every sum is exact. */
static void draw_matrix(struct random *random, struct matrix m, int nonfinite)
{
    for (int64_t i = 0; i < m.count; i++)
        m.elements[i] = (float)random_between(random, -8, 8) / 8;
    while (nonfinite-- && m.count)
        *(random_one_in(random, 2) ? &m.elements[random_between(random, 0, m.count - 1)]
                                   : element(m, 0, random_between(random, 0, 1))) =
            (float[]){INFINITY, -INFINITY, INFINITY, NAN}[random_between(random, 0, 3)];
}

/* Each row of y is row `stride` times that of x, times w, plus the bias, and at least `least`. */
static void check_product(struct matrix x, struct matrix y, int64_t stride, const float *bias,
                          double least)
{
    float *dense = dense_weights(true);

    for (int64_t row = 0; row < y.count / w.columns; row++)
        for (int64_t n = 0; n < w.columns; n++) {
            double sum = bias ? bias[n] : 0, got = *element(y, row, n);

            for (int64_t k = 0; k < w.depth; k++)
                sum += (double)*element(x, row * stride, k) * dense[n * w.depth + k];
            ASSERT(isnan(sum) ? isnan(got) : got == fmax(sum, least), "[%d,%d] is %g, not %g",
                   (int)row, (int)n, got, sum);
        }
    free(dense);
}

static void execute(const rvg_program *program, int64_t extent, struct matrix x, struct matrix y)
{
    size_t bytes = rvg_program_query(program)->scratchpad_bytes;
    void *scratchpad = guarded_allocate(bytes, GUARD_AFTER);
    const void *inputs[] = {x.elements, given.values, &given.indices[0], &given.indices[1]};

    ASSERT_OK(
        rvg_program_execute_at(program, &extent, inputs, (void *[]){y.elements}, scratchpad, NULL));
    guarded_free(scratchpad, bytes);
}

static void check_plain_product(const rvg_program *program, int64_t rows)
{
    struct matrix x = new_matrix(rows, w.depth, false), y = new_matrix(rows, w.columns, false);

    draw_matrix(&(struct random){rows}, x, 0);
    execute(program, rows, x, y);
    check_product(x, y, 1, NULL, -INFINITY);
    free_matrix(x);
    free_matrix(y);
}

#ifdef __riscv
enum { PRODUCTS = 6, MOST_ROWS = 20 };
#else
enum { PRODUCTS = 60, MOST_ROWS = 70 };
#endif

static float *draw_weights(struct random *random, int index, rvg_graph *graph)
{
    static float bias[2200];
    bool is_wide = MOST_ROWS > 20 && index % 10 == 9;

    w = (struct sparse_matrix){random_between(random, 400, 530),
                               random_between(random, is_wide ? 2000 : 300, is_wide ? 2200 : 390),
                               index % FORMS};
    w.is_transposed = random_one_in(random, 2);
    w.has_wide_indices = random_one_in(random, 2);
    draw_entries(random, (double[]){0, 0.0005, 0.02, 0.04}[(index + 1) % 4]);
    draw_matrix(random, (struct matrix){bias, w.columns}, 0);
    ASSERT_OK(add_weights(graph));
    ASSERT_OK(add_constant(graph, "b", RVG_DESC(RVG_F32, w.columns), bias));
    return bias;
}

TEST_SERIES(random_matmuls_agree_with_the_dense_product, PRODUCTS)
{
    struct random random = {_i};
    rvg_context *context = context_with_threads(NULL, 1 + 2 * random_one_in(&random, 2));
    rvg_graph *graph = graph_from_text("");
    const float *bias = draw_weights(&random, _i, graph);
    int rows = (int)random_between(&random, 1, w.columns > 400 ? 5 : MOST_ROWS);
    bool is_open = _i % 5 == 4, transposes = !is_open && random_one_in(&random, 4);

    if (is_open)
        ASSERT_OK(ADD_TEXT(graph, "dim n 0 %d; x : f32[1,n,%d]", rows + 17, (int)w.depth));
    else
        ASSERT_OK(ADD_TEXT(graph, "x : f32[%d,%d]", transposes ? (int)w.depth : rows,
                           transposes ? rows : (int)w.depth));
    ASSERT_OK(ADD_TEXT(graph,
                       "p = MatMul x w b transpose_a=%d transpose_b=%d; y = Clamp p min=-1.; out y",
                       transposes, w.is_transposed));
    rvg_program *program = compile(context, graph);
    struct matrix x = new_matrix(rows, w.depth, transposes), y = new_matrix(rows, w.columns, false);

    ck_assert_int_eq(sparse_steps(program), 1);
    draw_matrix(&random, x, _i % 2 * 5);
    execute(program, rows, x, y);
    check_product(x, y, 1, bias, -1);
    free_matrix(x);
    free_matrix(y);
    rvg_program_destroy(program);
    rvg_context_release(context);
}

TEST_SERIES(random_convolutions_agree_with_the_dense_product, PRODUCTS / 2)
{
    struct random random = {_i};
    rvg_context *context = context_with_threads(NULL, 1 + 2 * random_one_in(&random, 2));
    rvg_graph *graph = graph_from_text("");
    const float *bias = draw_weights(&random, _i % 9, graph);
    int stride = 1 + _i % 2, width = (int)random_between(&random, 1, 5) * stride;
    int height = (int)random_between(&random, 1, MOST_ROWS / 5), c = (int)w.depth;
    bool is_planar = random_one_in(&random, 2);

    if (is_planar)
        ASSERT_OK(ADD_TEXT(graph, "x : f32[1,%d,%d,%d]", c, height, width));
    else if (stride == 1)
        ASSERT_OK(ADD_TEXT(graph, "dim n 0 %d; x : f32[1,n,%d,%d]", height + 2, width, c));
    else
        ASSERT_OK(ADD_TEXT(graph, "x : f32[%d,1,%d,%d]", height, width, c));
    ASSERT_OK(w.is_transposed
                  ? ADD_TEXT(graph, "f = StaticReshape w shape=[%d,%d,1,1]", (int)w.columns, c)
                  : ADD_TEXT(graph, "f = StaticReshape w shape=[1,1,%d,%d]", c, (int)w.columns));
    ASSERT_OK(ADD_TEXT(graph,
                       "p = Convolution x f b strides=[1,%d] data_format=%s weights_format=%s;"
                       "y = ReLU p; out y",
                       stride, is_planar ? "NCX" : "NXC", w.is_transposed ? "OIX" : "XIO"));
    rvg_program *program = compile(context, graph);
    struct matrix x = new_matrix((int64_t)height * width, w.depth, is_planar);
    struct matrix y = new_matrix(height * width / stride, w.columns, is_planar);

    ck_assert_int_eq(sparse_steps(program), 1);
    draw_matrix(&random, x, 0);
    execute(program, height, x, y);
    check_product(x, y, stride, bias, 0);
    free_matrix(x);
    free_matrix(y);
    rvg_program_destroy(program);
    rvg_context_release(context);
}

TEST_SERIES(full_weights_take_the_dense_product, FORMS)
{
    rvg_context *context = context_with_rules(NULL);

    w = (struct sparse_matrix){130, 140, _i};
    draw_entries(&(struct random){_i}, 2);
    rvg_program *program = compile(context, plain_product(3));

    ck_assert_int_eq(sparse_steps(program), 0);
    check_plain_product(program, 3);
    rvg_program_destroy(program);
    rvg_context_release(context);
}

/* Its dense form would take 6.4 GB. */
TEST(a_vast_matrix_is_never_dense)
{
    rvg_context *context = context_with_rules(NULL);

    w = (struct sparse_matrix){40000, 40000, COO, .count = 2, {{{39999, 7}, 2}, {{3, 39999}, 3}}};
    rvg_program *program = compile(context, plain_product(1));
    struct matrix x = new_matrix(1, w.depth, false), y = new_matrix(1, w.columns, false);

    ck_assert_uint_lt(rvg_program_query(program)->weight_bytes, 1 << 20);
    for (int64_t k = 0; k < w.depth; k++)
        x.elements[k] = (float)k;
    execute(program, 0, x, y);
    for (int64_t n = 0; n < w.columns; n++)
        ASSERT(y.elements[n] == (n == 7 ? 2 * 39999 : n == 39999 ? 9 : 0), "at %d", (int)n);
    free_matrix(x);
    free_matrix(y);
    rvg_program_destroy(program);
    rvg_context_release(context);
}

TEST_SERIES(a_matrix_may_come_at_run_time, 4)
{
    rvg_context *context = context_with_rules(NULL);

    w = (struct sparse_matrix){9, 7, CSR + _i % 2, _i / 2, _i / 2, true};
    draw_entries(&(struct random){_i}, _i == 2 ? 0 : 0.3);
    rvg_program *program = compile(context, plain_product(3));

    check_plain_product(program, 3);
    rvg_program_destroy(program);
    rvg_context_release(context);
}

static const struct bad_case {
    const char *format;
    int32_t rows[3], columns[3];
    const char *message;
} bad_cases[] = {
    {"coo", {0, 2, 1}, {0, 0, 0}, "entry 1 is at [2,0], outside the shape [2,4]"},
    {"coo", {0, 1, -1}, {0, 0, 0}, "entry 2 is at [-1,0]"},
    {"coo", {0, 1, 1}, {4, 0, 0}, "entry 0 is at [0,4]"},
    {"csr", {0, 1, 3}, {0, -1, 0}, "entry 1 is at [1,-1]"},
    {"csr", {1, 1, 3}, {0, 0, 0}, "run from 1 to 3, and must run from 0"},
    {"csr", {0, 1, 2}, {0, 0, 0}, "to the number of entries, 3"},
    {"csr", {0, 1, 4}, {0, 0, 0}, "to the number of entries, 3"},
    {"csr", {0, 4, 3}, {0, 0, 0}, "row 2 starts before row 1"},
    {"csr", {0, -1, 3}, {0, 0, 0}, "row 1 starts before row 0"},
};

TEST_SERIES(bad_indices_are_refused, COUNT_OF(bad_cases))
{
    static const char op[] = "w = SparseToDense v r c shape=[2,4] format=%s; out w";
    const struct bad_case *bad = &bad_cases[_i];
    rvg_context *context = context_with_rules(NULL);
    rvg_graph *graph = graph_from_text("v : f32[3]");
    float values[3] = {0}, dense[8];

    ASSERT_OK(add_constant(graph, "r", RVG_DESC(RVG_S32, 3), bad->rows));
    ASSERT_OK(add_constant(graph, "c", RVG_DESC(RVG_S32, 3), bad->columns));
    ASSERT_FAILS(ADD_TEXT(graph, op, bad->format), RVG_INVALID, bad->message);
    rvg_graph_destroy(graph);

    graph = graph_from_text("v : f32[3]; r c : s32[3]");
    ASSERT_OK(ADD_TEXT(graph, op, bad->format));
    rvg_program *program = compile(context, graph);

    ASSERT_FAILS(rvg_program_execute(program, (const void *[]){values, bad->rows, bad->columns},
                                     (void *[]){dense}, NULL),
                 RVG_INVALID, "out of range");
    rvg_program_destroy(program);
    rvg_context_release(context);
}

TEST(wrong_inputs_are_named)
{
    static const char *const cases[][2] = {
        {"w = SparseToDense v i i shape=[4,4]", "one for each row and one more"},
        {"w = SparseToDense v i v shape=[2,4]", "the columns are f32[3], and must be s32 or s64"},
        {"w = SparseToDense v j i shape=[2,4] format=coo", "one for each value"},
        {"w = SparseToDense v i i shape=[2,4,1]", "'shape' must be two"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rvg_graph *graph = graph_from_text("v : f32[3]; i : s32[3]; j : s64[4]");

        ASSERT_FAILS(graph_add_text(graph, cases[i][0]), RVG_INVALID, cases[i][1]);
        rvg_graph_destroy(graph);
    }
}

/* One reader is a product, and the graph's output needs the dense form. */
TEST_SERIES(narrow_values_keep_their_type, 2)
{
    rvg_dtype dtype = _i ? RVG_BF16 : RVG_F16;
    const uint16_t values[] = {reference_encode(dtype, 1.5), reference_encode(dtype, -2)};
    static uint16_t x[256], y[256], dense[256 * 256];
    rvg_context *context = context_with_rules(NULL);
    rvg_graph *graph = graph_from_text(_i ? "x : bf16[1,256]" : "x : f16[1,256]");

    ASSERT_OK(add_constant(graph, "v", RVG_DESC(dtype, 2), values));
    ASSERT_OK(add_constant(graph, "i", RVG_DESC(RVG_S32, 2), (int32_t[]){255, 4}));
    ASSERT_OK(graph_add_text(graph, "w = SparseToDense v i i shape=[256,256] format=coo;"
                                    "y = MatMul x w; out y w"));
    rvg_program *program = compile(context, graph);

    for (int k = 0; k < 256; k++)
        x[k] = reference_encode(dtype, k % 8);
    ck_assert_int_eq(sparse_steps(program), 1);
    ASSERT_OK(rvg_program_execute(program, (const void *[]){x}, (void *[]){y, dense}, NULL));
    for (int n = 0; n < 256; n++) {
        double weight = n == 255 ? 1.5 : n == 4 ? -2 : 0;

        ck_assert(reference_decode(dtype, y[n]) == n % 8 * weight);
        ck_assert(reference_decode(dtype, dense[n * 256 + n]) == weight);
    }
    rvg_program_destroy(program);
    rvg_context_release(context);
}

/* The second product reads the first one's result tile by tile. */
TEST(sparse_products_share_a_loop)
{
    enum { ROWS = 40 };
    rvg_context *context =
        context_with_threads("rules: {pair: {fuse: MatMul -> MatMul, tile: [16]}}", 2);
    rvg_graph *graph = graph_from_text("x : f32[40,260]");

    w = (struct sparse_matrix){260, 260};
    draw_entries(&(struct random){1}, 0.01);
    ASSERT_OK(add_weights(graph));
    ASSERT_OK(graph_add_text(graph, "p = MatMul x w; y = MatMul p w; out y"));
    rvg_program *program = compile(context, graph), *first = compile(context, plain_product(ROWS));
    struct matrix x = new_matrix(ROWS, 260, false), p = new_matrix(ROWS, 260, false),
                  y = new_matrix(ROWS, 260, false);

    ck_assert_int_eq(sparse_steps(program), 2);
    ck_assert_ptr_nonnull(rvg_program_query(program)->steps[0].loop);
    draw_matrix(&(struct random){2}, x, 0);
    execute(first, 0, x, p);
    execute(program, 0, x, y);
    check_product(p, y, 1, NULL, -INFINITY);
    free_matrix(x);
    free_matrix(p);
    free_matrix(y);
    rvg_program_destroy(first);
    rvg_program_destroy(program);
    rvg_context_release(context);
}

/* With another release's fingerprint, the file is compiled again from its constants. */
TEST_SERIES(a_file_holds_no_zeros, 2 * FORMS)
{
    rvg_context *context = context_for("native");
    rvg_archive *archive;
    rvg_program *program;

    w = (struct sparse_matrix){300, 260, _i % FORMS};
    draw_entries(&(struct random){_i}, 0.05);
    rvg_graph *graph = plain_product(2);
    rvg_data *file = bytes_of(archive = archive_of(context, graph));

    rvg_archive_close(archive);
    ck_assert_uint_lt(rvg_data_size(file), w.depth * w.columns * sizeof(float) / 3);
    if (_i >= FORMS)
        change_fingerprint(file);
    ASSERT_OK(rvg_archive_open_data(NULL, file, 0, &archive));
    ASSERT_OK(rvg_archive_load(archive, context, 0, &program));
    ck_assert_int_eq(sparse_steps(program), 1);
    check_plain_product(program, 2);
    rvg_program_destroy(program);
    rvg_archive_close(archive);
    rvg_data_release(file);
    rvg_graph_destroy(graph);
    rvg_context_release(context);
}

TEST_SERIES(marks_restore_every_bit, 2)
{
    size_t bytes = 20004, width = 2 << _i, found_width;
    struct random random = {_i};
    struct arena arena = {0};
    rvg_data *constant, *marked, *restored;

    ASSERT_OK(arena_data(&arena, NULL, bytes, &constant));
    ASSERT_OK(arena_data(&arena, NULL, bytes, &restored));
    unsigned char *content = memset(rvg_data_bytes(constant), 0, bytes);

    for (size_t at = 0; at < bytes; at += width) {
        content[at + width - 1] = random_one_in(&random, 2) ? 0x80 : 0;
        if (random_one_in(&random, 50))
            content[at + random_between(&random, 0, (int64_t)width - 1)] |= 1;
    }
    ASSERT_OK(mark_zeros(&arena, constant, &found_width, &marked));
    struct bytes blob = {rvg_data_bytes(marked), rvg_data_size(marked)};

    ck_assert_uint_eq(found_width, width);
    ASSERT_OK(restore_zeros(blob, width, restored));
    ck_assert_mem_eq(rvg_data_bytes(restored), content, bytes);
    ASSERT_FAILS(restore_zeros(blob, 3, restored), RVG_INVALID, "cannot have 3 bytes");
    for (blob.count--; blob.count; blob.count /= 2)
        ASSERT_FAILS(restore_zeros(blob, width, restored), RVG_INVALID, "do not fit");
    arena_free(&arena);
}

/* The packed weights come from a file, and so may be anything. */
TEST(damaged_weights_stay_within_the_memory)
{
    struct random random = {1};
    rvg_context *context = context_with_rules(NULL);

    w = (struct sparse_matrix){300, 200};
    draw_entries(&random, 0.02);
    rvg_program *program = compile(context, plain_product(5));
    struct matrix x = new_matrix(5, w.depth, false), y = new_matrix(5, w.columns, false);
    rvg_data *packed = program->executable->weights.items[0].data;
    uint32_t *words = rvg_data_bytes(packed);
    int64_t count = (int64_t)(rvg_data_size(packed) / sizeof *words);

    ck_assert_int_eq(sparse_steps(program), 1);
    draw_matrix(&random, x, 4);
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 30; i++)
            words[random_between(&random, 0, round < 15 ? count - 1 : 4)] =
                (uint32_t)random_bits(&random) >> random_between(&random, 0, 31);
        execute(program, 0, x, y);
    }
    free_matrix(x);
    free_matrix(y);
    rvg_program_destroy(program);
    rvg_context_release(context);
}

#ifndef __riscv
static rvg_status compile_a_product(const rvg_allocator *allocator)
{
    rvg_graph *graph = plain_product(1);
    rvg_context *context = NULL;
    rvg_program *program = NULL;
    rvg_status status = rvg_context_create(
        &(rvg_context_options){"rv64gcv_zvl256b", *allocator, 1, .no_fusion = true}, &context);

    if (status == RVG_OK)
        status = rvg_graph_compile(context, graph, NULL, NULL, &program);
    ck_assert(status != RVG_OK || sparse_steps(program) == !w.comes_at_run_time);
    rvg_program_destroy(program);
    rvg_graph_destroy(graph);
    rvg_context_release(context);
    return status;
}

TEST_LOOP(compiling_survives_failed_allocations, 3)
{
    w = (struct sparse_matrix){200, 200, _i ? CSR : DENSE, .comes_at_run_time = _i == 2};
    draw_entries(&(struct random){_i}, 0.001);
    fail_each_allocation(compile_a_product);
}
#endif
