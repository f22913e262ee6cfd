/* Opening ONNX files: what is refused and why, external data, and what graphs share. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "import/model.h"
#include "support/failing_allocator.h"
#include "support/onnx_text.h"
#include "support/random.h"
#include "support/test.h"

static rvg_status import_with(const rvg_allocator *allocator, const char *path)
{
    rvg_model *model;
    rvg_graph *graph;

    RVG_TRY(rvg_model_open(allocator, path, &model));
    rvg_status status = rvg_model_graph(model, NULL, &graph);

    rvg_model_close(model);
    rvg_graph_destroy(graph);
    return status;
}

static rvg_status import_text(const char *text)
{
    return import_with(NULL, write_text_model(text));
}

TEST(other_kinds_of_file_are_named)
{
    static const char *const files[][2] = {
        {"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 90387606\n", "Git LFS"},
        {"PK\3\4archive", "zip archive"},
        {"<!DOCTYPE html>", "HTML"},
        {"12345678{\"weight\": {}}", "safetensors"},
        {"hello", "not an ONNX model"},
        {"", "empty"},
    };

    for (size_t i = 0; i < COUNT_OF(files); i++)
        ASSERT_FAILS(import_with(NULL, write_test_file("m.onnx", files[i][0], strlen(files[i][0]))),
                     RVG_INVALID, files[i][1]);
    ASSERT_FAILS(import_with(NULL, SOURCE_DIR), RVG_INVALID, "a folder");
    ASSERT_FAILS(import_with(NULL, SOURCE_DIR "/none.onnx"), RVG_SYSTEM_ERROR,
                 "none.onnx: cannot open it: No such");
}

TEST(refusals_give_the_cause)
{
    static const struct {
        const char *text;
        rvg_status status;
        const char *words;
    } cases[] = {
        {"input x f32[2]; Foo x -> a; my.Relu a -> b; Foo b -> c; Bar c -> y; output y",
         RVG_UNSUPPORTED, "not supported: Foo, my.Relu, Bar"},
        {"opset 6; input x f32[2]; Dropout x -> y; output y", RVG_UNSUPPORTED, "training mode"},
        {"opset 30; input x f32[2]; Relu x -> y; output y", RVG_UNSUPPORTED, "the newest is 29"},
        {"input x f64[2]; Relu x -> y; output y", RVG_UNSUPPORTED, "'x': data type double"},
        {"input x f32[2]; Relu x -> y gain=2; output y", RVG_UNSUPPORTED, "attribute 'gain'"},
        {"input x f32[2]; Elu x -> y alpha=2; output y", RVG_INVALID, "'alpha' has the wrong type"},
        {"input x f32[2]; Relu x -> y i; output i", RVG_UNSUPPORTED, "output 1, 'i'"},
        {"input x f32[2]; Add x - -> y; output y", RVG_INVALID, "Add node 'y': input 1 is missing"},
        {"input x f32[2]; Relu x x -> y; output y", RVG_INVALID, "takes at most 1"},
        {"input x f32[2]; Add x w -> y; output y", RVG_INVALID, "nothing defines tensor 'w'"},
        {"input x f32[2]; Relu x -> x; output x", RVG_INVALID, "'x' is defined twice"},
        {"Relu a -> b; Relu b -> a; output a", RVG_INVALID, "cycle"},
        {"input x f32[2]", RVG_INVALID, "no output"},
        {"input x f32[1,1,1]; constant n s32[1] 2; RNN x x x - n -> y; output y", RVG_INVALID,
         "sequence_lens holds 2"},
        {"input x f32[1,1,1]; constant n s32[1] -1; RNN x x x - n -> y; output y", RVG_INVALID,
         "sequence_lens holds -1"},
        {"input x f32[2]; input s s64[1]; Reshape x s -> y; output y", RVG_UNSUPPORTED,
         "'s' must be a constant"},
        {"input c boolean[]; If c -> y; then_branch; yield c; else_branch; Flatten c -> d axis=0; "
         "yield d; output y",
         RVG_UNSUPPORTED, "results of different ranks"},
        {"input c boolean[]; If c -> y; then_branch; yield c; output y", RVG_INVALID,
         "has no else_branch"},
        {"input x f32[?]; Shape x -> y; output y", RVG_UNSUPPORTED, "whole shape of 'x'"},
        {"constant a s64[] 1; constant b s64[] 0; Div a b -> y; output y", RVG_INVALID,
         "divided by zero"},
        {"constant a s64[2]; constant i s64[] 2; Gather a i -> y; output y", RVG_INVALID,
         "index 2 is outside"},
        {"constant a s64[] 0; constant b s64[] 0x100000000; constant c s64[] 1; Range a b c -> y; "
         "output y",
         RVG_UNSUPPORTED, "2^26 elements"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_FAILS(import_text(cases[i].text), cases[i].status, cases[i].words);
}

TEST(nodes_may_be_unordered_or_unused)
{
    check_text_model(
        "input x f32[2] -1 2; Relu t -> y; Foo x -> unused; Neg x -> t; output y f32[2] 1 0");
}

static size_t put_varint_before(uint8_t *bytes, size_t end, size_t number)
{
    size_t start = end - 3;

    for (size_t i = 0; i < 3; i++)
        bytes[start + i] = (number >> 7 * i & 0x7f) | (i < 2 ? 0x80 : 0);
    return start;
}

TEST(deep_nesting_is_refused)
{
    enum { LEVELS = 3 * 20000 + 1, SIZE = 4 * LEVELS };
    static const uint8_t tags[] = {1 << 3 | 2, 6 << 3 | 2, 5 << 3 | 2}; /* node, g, attribute */
    static uint8_t bytes[SIZE];

    for (size_t level = LEVELS, at = SIZE; level-- > 0;) {
        at = put_varint_before(bytes, at, SIZE - at);
        bytes[--at] = level ? tags[(4 - level % 3) % 3] : 7 << 3 | 2;
    }
    ASSERT_FAILS(import_with(NULL, write_test_file("deep.onnx", bytes, SIZE)), RVG_UNSUPPORTED,
                 "nested too deeply");
}

static const float weights[] = {1, 2, 3};

TEST(external_data_is_read_at_its_offset)
{
    write_test_file("w.bin", weights, sizeof weights);
    check_text_model("input x f32[2] 10 20; external w f32[2] location=w.bin offset=4 length=8;"
                     "Add x w -> y; output y f32[2] 12 23");
    ASSERT_FAILS(import_text("external w f32[3] location=w.bin offset=4; output w"), RVG_INVALID,
                 "it has 12 bytes");
    ASSERT_FAILS(import_text("external w f32[3] location=w.bin offset=-4; output w"), RVG_INVALID,
                 "not a number");
    ASSERT_FAILS(import_text("external w f32[3] location=w.bin length=8; output w"), RVG_INVALID,
                 "needs 12");
    ASSERT_FAILS(import_text("external w f32[3] location=v.bin; output w"), RVG_SYSTEM_ERROR,
                 "'v.bin': No such");
    write_test_file("w.bin", "version https://git-lfs.github.com", 34);
    ASSERT_FAILS(import_text("external w f32[3] location=w.bin; output w"), RVG_INVALID, "Git LFS");
}

/* Empties the file at one allocation, as a copy over it would at some moment. */
struct interruption {
    const char *path;
    int countdown;
};

static void *allocate_and_interrupt(void *user, size_t bytes, size_t alignment)
{
    struct interruption *interruption = user;

    if (interruption->countdown-- == 0)
        ck_assert(truncate(interruption->path, 0) == 0);
    return aligned_alloc(alignment, bytes);
}

static void deallocate(void *user, void *memory)
{
    (void)user;
    free(memory);
}

TEST(a_file_that_is_written_over_during_opening_is_refused_or_whole)
{
    static const char text[] = "external w f32[3] location=w.bin; output w";
    int refusals[2] = {0};

    for (int round = 0; round < 40; round++) {
        char *data = strdup(write_test_file("w.bin", weights, sizeof weights));
        const char *model = write_text_model(text);
        struct interruption interruption = {round % 2 ? data : model, round / 2};
        rvg_status status =
            import_with(&(rvg_allocator){allocate_and_interrupt, deallocate, &interruption}, model);

        ASSERT(status == RVG_OK || strstr(rvg_last_error(), "it changed while") ||
                   strstr(rvg_last_error(), "it has 0 bytes"),
               "%s", rvg_last_error());
        refusals[round % 2] += status != RVG_OK;
        free(data);
    }
    ck_assert(refusals[0] && refusals[1]);
}

TEST(external_data_stays_in_the_folder)
{
    static const char *const locations[] = {"../w.bin", "link.bin", "/w.bin"};
    char *folder = strdup(write_test_file("w.bin", weights, sizeof weights)), text[100];

    *strrchr(folder, '/') = '\0';
    ck_assert(!chdir(folder) && !mkdir("inner", 0700) && !symlink("../w.bin", "inner/link.bin"));
    for (size_t i = 0; i < COUNT_OF(locations); i++) {
        snprintf(text, sizeof text, "external w f32[3] location=%s; output w", locations[i]);
        ck_assert(!rename(write_text_model(text), "inner/model.onnx"));
        ASSERT_FAILS(import_with(NULL, "inner/model.onnx"), RVG_INVALID,
                     "outside the model's folder");
    }
    free(folder);
}

static const char sequence_model[] =
    "input x f32[?,64]; constant w f32[64,32] 1; constant rest s64[2] 4 8; constant at s64[1] 0;"
    "MatMul x w -> t; Shape t -> s; Gather s at -> rows; Concat rows rest -> shape axis=0;"
    "Reshape t shape -> y; output y";

TEST(shape_arithmetic_folds_and_weights_are_packed_once)
{
    rvg_context *context;
    rvg_model *model;
    rvg_graph *graph;
    rvg_program *program;

    ASSERT_OK(rvg_context_create(NULL, &context));
    ASSERT_OK(rvg_model_open(NULL, write_text_model(sequence_model), &model));
    ck_assert_str_eq(rvg_model_input_name(model, 0), "x");
    ck_assert_str_eq(rvg_desc_format(rvg_model_input_desc(model, 0)).text, "f32[?,64]");
    for (int64_t rows = 1; rows < 200; rows = 3 * rows + 1) {
        ASSERT_OK(rvg_model_graph(model, &RVG_DESC(RVG_F32, rows, 64), &graph));
        ck_assert_uint_eq(rvg_graph_op_count(graph), 3); /* MatMul, StaticReshape, End */
        ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
        ck_assert_int_eq(rvg_program_query(program)->outputs[0].desc.dims[0], rows);
        ck_assert_uint_eq(rvg_context_cache_stats(context, RVG_CACHE_WEIGHTS).misses, 1);
        rvg_program_destroy(program);
        rvg_graph_destroy(graph);
    }
    ASSERT_FAILS(rvg_model_graph(model, &RVG_DESC(RVG_F32, 2, 65), &graph), RVG_INVALID,
                 "input 'x': the model declares f32[?,64], but f32[2,65] was given");
    rvg_model_close(model);
    rvg_context_release(context);
}

TEST(an_input_may_decide_shapes)
{
    rvg_tensor inputs[] = {{RVG_DESC(RVG_F32, 6)}, {RVG_DESC(RVG_S64, 2), (int64_t[]){-2, -3}}};
    rvg_model *model;
    rvg_graph *graph;

    ASSERT_OK(rvg_model_open(
        NULL,
        write_text_model("input x f32[6]; input n s64[2]; Neg n -> s;"
                         "Shape x -> own; Reshape x own -> t; Reshape t s -> y; output y"),
        &model));
    ck_assert(!rvg_model_input_decides_shapes(model, 0) &&
              rvg_model_input_decides_shapes(model, 1));
    ASSERT_OK(rvg_model_graph_for_values(model, inputs, &graph));
    ck_assert_str_eq(rvg_desc_format(rvg_graph_tensor_desc(graph, 3)).text, "f32[2,3]");
    rvg_graph_destroy(graph);
    rvg_model_close(model);
}

static const char varied_model[] =
    "input x f32[1,2,2,2]; constant w f32[2,2,1,1] 1; constant k f32[4] 1 1 2 2; constant r "
    "f32[1,3,1];"
    "constant shape s64[3] -1 4 1; constant p s64[6] 0 1 0 0 1 0; constant one s64[1] 1;"
    "Conv x w -> c strides=[1,1]; Resize c - k -> u mode=linear; Reshape u shape -> v;"
    "Pad v p -> padded mode=reflect; Shape padded -> s; Slice s one one -> none; Mul s one -> t;"
    "Slice padded one one one -> e; GRU padded r r -> - y; output y; output t; output e; output "
    "none";

static const char *varied_path;

static rvg_status import_varied(const rvg_allocator *allocator)
{
    return import_with(allocator, varied_path);
}

TEST(each_allocation_may_fail)
{
    varied_path = write_text_model(varied_model);
    fail_each_allocation(import_varied);
}

TEST(damaged_files_give_a_status)
{
    struct text_model model = text_model_parse(varied_model);
    struct random random = {1};
    int refused = 0;

    for (int trial = 0; trial < 300; trial++) {
        uint8_t *byte = &model.bytes[random_between(&random, 0, (int64_t)model.size - 1)],
                kept = *byte;

        *byte = random_between(&random, 0, UINT8_MAX);
        refused += import_with(NULL, write_test_file("m.onnx", model.bytes, model.size)) != RVG_OK;
        *byte = kept;
    }
    ck_assert_int_gt(refused, 100);
    ASSERT_FAILS(import_with(NULL, write_test_file("m.onnx", model.bytes, model.size / 2)),
                 RVG_INVALID, "cut short");
    arena_free(&model.arena);
}

TEST(the_manual_lists_every_operator)
{
    static char page[1 << 16];
    FILE *file = fopen(SOURCE_DIR "/docs/onnx.md", "r");
    const char *name, *kind;
    char listed[64], last[64];

    ck_assert(file && fread(page, 1, sizeof page - 1, file) && !fclose(file));
    for (size_t i = 0; (name = onnx_operator_name(i, &kind)); i++) {
        snprintf(listed, sizeof listed, " %s,", name);
        snprintf(last, sizeof last, " %s |", name);
        ASSERT(strstr(page, listed) || strstr(page, last), "docs/onnx.md lacks %s", name);
    }
}
