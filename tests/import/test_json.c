/* Reading and writing oneDNN Graph JSON. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"
#include "support/failing_allocator.h"
#include "support/graph_text.h"

#define UNKNOWN "-9223372036854775808"
#define TENSOR(id, shape, stride) \
    "{'id':" #id ",'dtype':'f32','shape':[" shape "],'stride':[" stride "]}"
#define ROW(id) TENSOR(id, "2", UNKNOWN)
#define OP(kind, inputs, outputs) \
    "{'id':4294967299,'kind':'" kind "','inputs':[" inputs "],'outputs':[" outputs "]}"
#define GRAPH(ops) "{'engine_kind':'gpu','input_ports':[7,7],'graph':[" ops "]}"

/* Single quotes stand for double ones. */
static rvg_status read_text(const rvg_allocator *allocator, const char *text, rvg_graph **graph)
{
    char path[] = "/tmp/rvgraph-json-XXXXXX";
    FILE *file = fdopen(mkstemp(path), "w");
    rvg_model *model;

    for (; *text; text++)
        fputc(*text == '\'' ? '"' : *text, file);
    fclose(file);
    rvg_status status = rvg_model_open(allocator, path, &model);

    unlink(path);
    *graph = NULL;
    if (status == RVG_OK)
        status = rvg_model_graph(model, NULL, graph);
    rvg_model_close(model);
    return status;
}

/* Out of order, with an End in the middle, an old name, unset lists, and strided ports. */
/* clang-format off */
static const char quirks[] = "\xEF\xBB\xBF\r\n" GRAPH(
    OP("BiasAddBackprop", TENSOR(18446744073709551615, UNKNOWN, UNKNOWN), TENSOR(3, "-1", UNKNOWN)) ",\r\n\t"
    OP("End", TENSOR(18446744073709551615, UNKNOWN, UNKNOWN), "") ","
    "{'name':'a\\/\\ud83d\\ude00','kind':'MaxPool',"
    " 'attrs':{'kernel':{'type':'s64[]','value':[2.0]},"
    "          'dilations':{'type':'s64[]','value':[1,1,1,1,1,1,1,1,1,1,1,1]}},"
    " 'inputs':[" TENSOR(5, "1,3,2", "6,1,3") "],"
    " 'outputs':[" TENSOR(18446744073709551615, "1,2,2", "4,1,2") "]}");
/* clang-format on */

TEST(quirks_of_real_dumps_are_read)
{
    const float x[] = {1, 5, 2, 30, 10, 20};
    float sums[2], pooled[4];
    rvg_context *context = context_with_rules(NULL);
    rvg_program *program;
    rvg_graph *graph;

    ASSERT_OK(read_text(NULL, quirks, &graph));
    ck_assert_str_eq(rvg_graph_op_name(graph, 0), "a/\xF0\x9F\x98\x80");
    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    ck_assert_str_eq(rvg_program_query(program)->inputs[0].name, "5");
    ck_assert_str_eq(rvg_program_query(program)->outputs[1].name, "18446744073709551615");
    ASSERT_OK(rvg_program_execute(program, (const void *[]){x}, (void *[]){sums, pooled}, NULL));
    for (int i = 0; i < 4; i++)
        ck_assert_float_eq(pooled[i], ((float[]){5, 5, 30, 20})[i]);
    ck_assert(sums[0] == 10 && sums[1] == 50);
    rvg_program_destroy(program);
    rvg_graph_destroy(graph);
    rvg_context_release(context);
}

TEST(a_null_name_is_no_name)
{
#define NAMED(name) \
    GRAPH("{'name':" name ",'kind':'Abs','inputs':[" ROW(1) "],'outputs':[" ROW(2) "]}")
    static const char *const texts[] = {NAMED("null"), NAMED("''"), NAMED("'null'")};
    rvg_graph *graphs[COUNT_OF(texts)];

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        ASSERT_OK(read_text(NULL, texts[i], &graphs[i]));
    ck_assert_str_eq(rvg_graph_op_name(graphs[0], 0), rvg_graph_op_name(graphs[1], 0));
    ck_assert_str_eq(rvg_graph_op_name(graphs[2], 0), "null");
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        rvg_graph_destroy(graphs[i]);
}

static void run_text(const char *text, const void *const *inputs, void *const *outputs)
{
    rvg_context *context = context_with_rules(NULL);
    rvg_program *program;
    rvg_graph *graph;

    ASSERT_OK(read_text(NULL, text, &graph));
    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    ASSERT_OK(rvg_program_execute(program, inputs, outputs, NULL));
    rvg_program_destroy(program);
    rvg_graph_destroy(graph);
    rvg_context_release(context);
}

TEST(a_bare_infinity_is_a_number)
{
    const float x[] = {-1, 3e38f};
    float y[2];

    /* clang-format off */
    run_text(GRAPH("{'kind':'Clamp',"
                   " 'attrs':{'min':{'type':'f32','value':0},'max':{'type':'f32','value':inf}},"
                   " 'inputs':[" ROW(0) "],'outputs':[" ROW(1) "]}"),
             (const void *[]){x}, (void *[]){y});
    /* clang-format on */
    ck_assert(y[0] == 0 && y[1] == x[1]);
}

/* Two groups of two inputs and two outputs. */
/* clang-format off */
#define GROUPED(format, weights) GRAPH( \
    "{'kind':'Dequantize','attrs':{'qtype':{'type':'string','value':'per_channel'}," \
    " 'scales':{'type':'f32[]','value':[1,10,100,1000]},'zps':{'type':'s64[]','value':[0,0,0,1]}}," \
    " 'inputs':[{'id':0,'dtype':'s8','shape':[" weights "]}],'outputs':[" TENSOR(1, weights, "") "]}," \
    "{'kind':'ConvTranspose','attrs':{'groups':{'type':'s64','value':2}," \
    " 'weights_format':{'type':'string','value':'" format "'}}," \
    " 'inputs':[" TENSOR(2, "1,1,4", "") "," TENSOR(1, weights, "") "]," \
    " 'outputs':[" TENSOR(3, "1,1,4", "") "]}")
/* clang-format on */

TEST_LOOP(a_grouped_deconvolution_has_a_scale_for_each_output, 2)
{
    static const char *const files[] = {GROUPED("IOX", "4,2,1"), GROUPED("XOI", "1,2,4")};
    static const int8_t weights[][8] = {{1, 2, 3, 4, 5, 6, 7, 8}, {1, 3, 5, 7, 2, 4, 6, 8}};
    const float x[] = {1, 2, 3, 4}, expected[] = {7, 100, 4300, 43000};
    float y[4];

    run_text(files[_i], (const void *[]){weights[_i], x}, (void *[]){y});
    ck_assert_mem_eq(y, expected, sizeof y);
}

#define BF16_ROW(id) "{'id':" #id ",'dtype':'bf16','shape':[1]}"

TEST(statistics_take_their_declared_type)
{
    const float x[] = {1, 5};
    float y[2];
    uint16_t mean, variance;

    run_text(GRAPH(OP("LayerNorm", TENSOR(0, "1,2", ""),
                      TENSOR(1, "1,2", "") "," BF16_ROW(2) "," BF16_ROW(3))),
             (const void *[]){x}, (void *[]){y, &mean, &variance});
    ck_assert(mean == 0x4040 && variance == 0x4080); /* 3 and 4 */
}

TEST(malformed_dumps_are_refused_with_the_cause)
{
    static const char *const files[][2] = {
        {"{'graph':[", "not valid JSON"},
        {"{'hidden_size':768}", "not a oneDNN Graph dump"},
        {"{\n// mine\n'graph':[]}", "line "},
        {GRAPH(""), "no ops"},
        {GRAPH(OP("Relu", ROW(0), ROW(1))), "line 1: unknown op 'Relu'; the nearest is 'ReLU'"},
        {GRAPH(OP("Exp", ROW(0), ROW(1)) ",\n" OP("Abs", ROW(0), ROW(1))),
         "line 2: tensor 1 is also given"},
        {GRAPH(OP("Exp", ROW(0), ROW(1)) "," OP("Abs", ROW(1), ROW(0))), "depends on itself"},
        {GRAPH(OP("Exp", ROW(0), TENSOR(1, "3", "1"))), "described as f32[3]"},
        {GRAPH(OP("Exp", TENSOR(0, "2.5", "1"), ROW(1))), "expected an integer, found '2.5'"},
        {GRAPH(OP("Exp", "{'id':0,'dtype':'f64','shape':[]}", ROW(1))), "unknown type 'f64'"},
        {GRAPH("{'kind':'Exp','kind':'Abs'}"), "given twice"},
        {GRAPH("7"), "an object with the key \"kind\""},
    };
    rvg_graph *graph;

    for (size_t i = 0; i < COUNT_OF(files); i++)
        ASSERT_FAILS(read_text(NULL, files[i][0], &graph), RVG_INVALID, files[i][1]);
    ASSERT_FAILS(read_text(NULL, "{'a':[[[[[[[[[[[[[[[[[[[[", &graph), RVG_UNSUPPORTED, "nesting");
}

static char *written(const rvg_graph *graph)
{
    static char *text;
    static size_t length;
    FILE *out = open_memstream(&text, &length);

    ASSERT_OK(rvg_graph_write_json(graph, out));
    fclose(out);
    return text;
}

TEST(what_is_written_reads_back_the_same)
{
    rvg_graph *again, *graph = graph_from_text(
                          "x : f32[?,4,4,2]; w : f32[3,3,2,2]; c = Convolution x w pads_end=[1,1]; "
                          "a\"\\ = AvgPool c kernel=[2,2] exclude_pad=1; k = Clamp a\"\\ min=0.1; "
                          "q = Quantize k s8 scales=[0.3] zps=[2]; u = Wildcard q; out u");
    char *first = written(graph);

    ck_assert_ptr_nonnull(strstr(first, "\"exclude_pad\": {\"type\": \"bool\", \"value\": 1}"));
    ck_assert_ptr_nonnull(strstr(first, "\"strides\": {\"type\": \"s64[]\", \"value\": [1, 1]}"));
    ASSERT_OK(read_text(NULL, first, &again));
    char *second = written(again);

    ck_assert_str_eq(rvg_graph_op_name(again, 1), "a\"\\");
    ck_assert_mem_eq(first, second, strstr(first, "\"id\": 5,\n") - first); /* up to End's name */
    free(first);
    free(second);
    rvg_graph_destroy(graph);
    rvg_graph_destroy(again);
}

static rvg_status read_quirks(const rvg_allocator *allocator)
{
    rvg_graph *graph;
    rvg_status status = read_text(allocator, quirks, &graph);

    rvg_graph_destroy(graph);
    return status;
}

TEST(any_allocation_may_fail)
{
    fail_each_allocation(read_quirks);
}
