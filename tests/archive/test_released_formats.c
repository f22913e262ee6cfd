/* What a release wrote must open in every later one. version_N.rvg holds each kind of record, and
 * version_1_names.txt each name that such a file may use. */
#include <stdlib.h>

#include "archive/runtime/archive.h"
#include "base/dtype.h"
#include "base/util.h"
#include "graph/op_table.h"
#include "support/archive_test.h"
#include "support/reference_types.h"

#define FOLDER SOURCE_DIR "/tests/archive/"
#define EXAMPLE SOURCE_DIR "/examples/ahead_of_time/"

/* A sample's first entry is the example's model. The others multiply a transposed input by weights
 * of each of these types, and reverse the result's rows. From version 2 on, open_network follows.
 */
static const rvg_dtype weight_types[] = {RVG_F32, RVG_F16, RVG_S8, RVG_S4};
enum { ROWS = 3, DEPTH = 16, COLUMNS = 20 };

static int weight_at(int index)
{
    return index * 7 % 13 - 6;
}

static float scale_of(rvg_dtype dtype, int column)
{
    return dtype == RVG_S8 || dtype == RVG_S4 ? 1.0f / (float)(1 + column % 2) : 1;
}

static rvg_id add_weights(rvg_graph *graph, rvg_dtype dtype)
{
    rvg_tensor_desc desc = RVG_DESC(dtype, DEPTH, COLUMNS), wide = {RVG_F32, RVG_UNKNOWN};
    float scales[COLUMNS];
    rvg_data *data;
    rvg_id id;

    ASSERT_OK(rvg_data_create(NULL, NULL, rvg_desc_bytes(&desc), &data));
    for (int i = 0; i < DEPTH * COLUMNS; i++) {
        int value = weight_at(i);
        uint8_t *bytes = rvg_data_bytes(data);

        if (dtype == RVG_F32)
            ((float *)bytes)[i] = (float)value;
        else if (dtype == RVG_F16)
            ((uint16_t *)bytes)[i] = reference_encode(dtype, value);
        else if (dtype == RVG_S8)
            bytes[i] = value;
        else if (i % 2)
            bytes[i / 2] = (value & 0xf) << 4 | (weight_at(i - 1) & 0xf);
        scales[i % COLUMNS] = scale_of(dtype, i % COLUMNS);
    }
    ASSERT_OK(rvg_graph_add_constant(graph, "w", &desc, data, &id));
    rvg_data_release(data);
    rvg_op_desc op = {"Dequantize", RVG_INPUTS(id), .output_descs = &wide,
                      RVG_ATTRS({"scales", RVG_ATTR_FLOATS, COLUMNS, {.reals = scales}},
                                RVG_STRING("qtype", "per_channel"), RVG_INT("axis", -1))};

    if (rvg_dtype_bits(dtype) <= 8)
        ASSERT_OK(rvg_graph_add_op(graph, &op, &id));
    return id;
}

static rvg_id add_cast(rvg_graph *graph, rvg_id id, rvg_dtype dtype)
{
    rvg_tensor_desc desc = {dtype, RVG_UNKNOWN};

    ASSERT_OK(rvg_graph_add_op(
        graph, &(rvg_op_desc){"TypeCast", RVG_INPUTS(id), .output_descs = &desc}, &id));
    return id;
}

static void add_product(rvg_archive_builder *builder, rvg_dtype dtype)
{
    rvg_tensor_desc transposed = {RVG_F32, 2, {ROWS, DEPTH}, RVG_LAYOUT_STRIDED, {1, ROWS}};
    rvg_graph *graph;
    rvg_id x, y;

    ASSERT_OK(rvg_graph_create(NULL, &graph));
    ASSERT_OK(rvg_graph_add_input(graph, "x", &transposed, &x));
    x = dtype == RVG_F16 ? add_cast(graph, x, dtype) : x;
    y = add_weights(graph, dtype);
    ASSERT_OK(rvg_graph_add_op(graph, &(rvg_op_desc){"MatMul", RVG_INPUTS(x, y)}, &y));
    y = dtype == RVG_F16 ? add_cast(graph, y, RVG_F32) : y;
    rvg_op_desc reverse = {"Slice", RVG_INPUTS(y),
                           RVG_ATTRS(RVG_INTS("starts", ROWS - 1, 0),
                                     RVG_INTS("sizes", ROWS, COLUMNS), RVG_INTS("steps", -1, 1))};

    ASSERT_OK(rvg_graph_add_op(graph, &reverse, &y));
    ASSERT_OK(rvg_archive_add_graph(builder, graph, NULL, NULL));
    rvg_graph_destroy(graph);
}

static rvg_archive *make_sample(void)
{
    rvg_context *context = context_for("rv64gcv_zvfh_zvl256b");
    rvg_archive_builder *builder;
    rvg_archive *archive;
    rvg_model *model;
    rvg_graph *graph;

    ASSERT_OK(rvg_archive_builder_create(context, &builder));
    ASSERT_OK(rvg_model_open(NULL, EXAMPLE "tiny.onnx", &model));
    ASSERT_OK(rvg_model_graph(model, &RVG_DESC(RVG_F32, 1, 3, 8, 8), &graph));
    ASSERT_OK(rvg_archive_add_graph(builder, graph, NULL, NULL));
    for (size_t i = 0; i < COUNT_OF(weight_types); i++)
        add_product(builder, weight_types[i]);
    rvg_graph_destroy(graph);
    graph = open_network();
    ASSERT_OK(rvg_archive_add_graph(builder, graph, NULL, NULL));
    ASSERT_OK(rvg_archive_build(builder, &archive));
    rvg_graph_destroy(graph);
    rvg_model_close(model);
    rvg_archive_builder_destroy(builder);
    rvg_context_release(context);
    return archive;
}

static void run_entry(const rvg_archive *archive, size_t entry, const float *x, float *y)
{
    rvg_context *context = context_for("native");
    rvg_program *program;

    ASSERT_OK(rvg_archive_load(archive, context, entry, &program));
    ASSERT_OK(rvg_program_execute(program, (const void *[]){x}, (void *[]){y}, NULL));
    rvg_program_destroy(program);
    rvg_context_release(context);
}

static void check_product(rvg_dtype dtype, const float *x, const float *y)
{
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        int row = ROWS - 1 - i / COLUMNS, column = i % COLUMNS;
        double sum = 0;

        for (int k = 0; k < DEPTH; k++)
            sum += (double)x[k * ROWS + row] * weight_at(k * COLUMNS + column);
        ck_assert_double_eq_tol(y[i], sum * scale_of(dtype, column), 1e-3);
    }
}

static void check_open_entry(const rvg_archive *sample, size_t entry)
{
    const float x[2][2][2] = {{{1, 2}, {3, 4}}, {{5, 6}, {7, 8}}}, w[2][2] = {{0, 1}, {2, 0}};
    float cache[2][9][2] = {{{-1}}}, newest[2][2][2];
    rvg_context *context = context_for("native");
    rvg_program *program;
    int64_t value;

    ASSERT_OK(rvg_archive_load(sample, context, entry, &program));
    ASSERT_OK(rvg_program_execute_at(program, (int64_t[]){5, 2}, (const void *[]){cache, x, w},
                                     (void *[]){cache, newest, &value}, NULL, NULL));
    ck_assert(cache[0][0][0] == -1 && cache[0][5][0] == 4 && cache[1][6][1] == 7);
    ck_assert(newest[1][0][0] == 12 && value == 7);
    rvg_program_destroy(program);
    rvg_context_release(context);
}

static void check_and_close(rvg_archive *sample, int version)
{
    FILE *expected = fopen(EXAMPLE "expected.txt", "r");
    float x[3 * 8 * 8], y[ROWS * COLUMNS];
    char line[32];

    for (size_t i = 0; i < COUNT_OF(x); i++)
        x[i] = (float)(i % 7) / 4;
    run_entry(sample, 0, x, y);
    for (size_t i = 0; fgets(line, sizeof line, expected); i++)
        ck_assert_float_eq_tol(y[i], strtof(line, NULL), 1e-4);
    fclose(expected);
    for (size_t i = 0; i < COUNT_OF(weight_types); i++) {
        run_entry(sample, 1 + i, x, y);
        check_product(weight_types[i], x, y);
    }
    if (version >= 2)
        check_open_entry(sample, 1 + COUNT_OF(weight_types));
    rvg_archive_close(sample);
}

/* SAVE_SAMPLE=FILE keeps it, for the first release of a format version. */
TEST(a_new_sample_runs)
{
    rvg_archive *sample = make_sample();

    if (getenv("SAVE_SAMPLE"))
        ASSERT_OK(rvg_archive_save(sample, getenv("SAVE_SAMPLE")));
    check_and_close(sample, FORMAT_VERSION);
}

TEST_LOOP(the_sample_of_each_version_runs, FORMAT_VERSION)
{
    char path[sizeof FOLDER + 32];
    rvg_archive *sample;

    snprintf(path, sizeof path, FOLDER "version_%d.rvg", _i + 1);
    ASSERT_OK(rvg_archive_open(NULL, path, 0, &sample));
    check_and_close(sample, _i + 1);
}

static void check_attribute(const struct op_schema *schema, char *word)
{
    static const char *const types[] = {[RVG_ATTR_INT] = "int",
                                        [RVG_ATTR_FLOAT] = "float",
                                        [RVG_ATTR_INTS] = "ints",
                                        [RVG_ATTR_FLOATS] = "floats"};
    const struct attr_schema *attr;
    rvg_attr checked;

    ASSERT_OK(schema_attr_named(schema, strsep(&word, "="), &attr));
    if (attr->fallback.type != RVG_ATTR_STRING) {
        ck_assert_str_eq(word, types[attr->fallback.type]);
        return;
    }
    while (word)
        ASSERT_OK(attr_check(attr, &RVG_STRING(attr->fallback.name, strsep(&word, "|")), &checked));
}

static void check_op(char *line)
{
    enum op_kind kind;
    char named[64];

    ASSERT_OK(op_kind_named(strsep(&line, " "), &kind));
    const struct op_schema *schema = op_schema(kind);

    ck_assert_uint_le(schema->inputs.fewest, strtoul(strsep(&line, " "), NULL, 10));
    ck_assert_uint_ge(schema->inputs.most, strtoul(strsep(&line, " "), NULL, 10));
    ck_assert_uint_ge(schema->outputs.most, strtoul(strsep(&line, " "), NULL, 10));
    for (const struct attr_schema *attr = schema->attrs; attr->fallback.name; attr++) {
        snprintf(named, sizeof named, "%s=", attr->fallback.name);
        ASSERT(!attr->required || (line && strstr(line, named)),
               "%s of %s needs a default, since stored files lack it", named, schema->name);
    }
    while (line)
        check_attribute(schema, strsep(&line, " "));
}

TEST(the_names_of_version_1_are_known)
{
    FILE *names = fopen(FOLDER "version_1_names.txt", "r");
    char line[1024];

    while (fgets(line, sizeof line, names)) {
        line[strcspn(line, "#\n")] = '\0';
        if (strchr(line, ' '))
            check_op(line);
        else
            ASSERT(!*line || dtype_named(line) != RVG_DTYPE_UNKNOWN, "%s is no type", line);
    }
    fclose(names);
}
