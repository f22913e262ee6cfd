/* Models with named dimensions. An open program must agree with the one for each shape, whose
 * operators tests/models holds to ONNX Runtime. */
#include <stdio.h>

#include "base/util.h"
#include "support/failing_allocator.h"
#include "support/onnx_text.h"
#include "support/random.h"
#include "support/test.h"

enum { MAX_PORTS = 12, MAX_DIMS = 6, HIGH = 7, DRAWS = 4 };

static rvg_model *open_text(const char *text)
{
    rvg_model *model;

    ASSERT_OK(rvg_model_open(NULL, write_text_model(text), &model));
    return model;
}

/* Each dimension goes from 1 to HIGH. One named "past" starts at 0, and "total" has no bounds. */
static rvg_status build_open(const rvg_model *model, const rvg_tensor *inputs, rvg_graph **graph)
{
    rvg_bounds bounds[MAX_DIMS] = {0};

    for (size_t i = 0; i < rvg_model_dim_count(model); i++)
        if (strcmp(rvg_model_dim_name(model, i), "total") != 0)
            bounds[i] = (rvg_bounds){RVG_BOUNDS_GIVEN,
                                     strcmp(rvg_model_dim_name(model, i), "past") != 0, HIGH};
    return rvg_model_graph_for_bounds(model, inputs, bounds, graph);
}

/* Small whole numbers, whose sums are exact in any order. Integers may be indices. */
static void *draw_values(struct arena *arena, struct random *random, const rvg_tensor_desc *desc)
{
    void *values = arena_allocate(arena, rvg_desc_bytes(desc) + 1, 1);

    for (int64_t i = 0; i < rvg_desc_elements(desc); i++)
        if (desc->dtype == RVG_F32)
            ((float *)values)[i] = (float)random_between(random, -9, 9);
        else
            ((int64_t *)values)[i] = random_between(random, -1, 0);
    return values;
}

/* Past the end of a table the model is not defined, and the open program must say so too. */
static void compare_at(const char *text, const rvg_model *model, rvg_context *context,
                       const rvg_program *open, const int64_t *extents, struct random *random)
{
    const rvg_program_info *info = rvg_program_query(open);
    rvg_tensor_desc input_descs[MAX_PORTS], output_descs[MAX_PORTS];
    const void *inputs[MAX_PORTS];
    void *got[MAX_PORTS], *wanted[MAX_PORTS];
    struct arena arena = {0};
    rvg_graph *graph;
    rvg_program *fixed;

    if (rvg_program_port_descs(open, extents, input_descs, output_descs) != RVG_OK) {
        ASSERT(strstr(rvg_last_error(), "needs n + past <= 5"), "%s, in: %s", rvg_last_error(),
               text);
        return;
    }
    for (size_t i = 0; i < info->input_count; i++)
        inputs[i] = draw_values(&arena, random, &input_descs[i]);
    for (size_t i = 0; i < info->output_count; i++) {
        got[i] = arena_allocate(&arena, rvg_desc_bytes(&output_descs[i]) + 1, 1);
        wanted[i] = arena_allocate(&arena, rvg_desc_bytes(&output_descs[i]) + 1, 1);
    }
    rvg_status status = rvg_program_execute_at(open, extents, inputs, got, NULL, NULL);

    if (rvg_model_graph(model, input_descs, &graph) != RVG_OK) {
        ASSERT(status == RVG_INVALID, "it ran, where %s", rvg_last_error());
        arena_free(&arena);
        return;
    }
    ASSERT(status == RVG_OK, "%s, in: %s", rvg_last_error(), text);
    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &fixed));
    for (size_t i = 0; i < info->output_count; i++) {
        rvg_desc_text shape = rvg_desc_format(&rvg_program_query(fixed)->outputs[i].desc);

        ASSERT(!strcmp(shape.text, rvg_desc_format(&output_descs[i]).text), "%s is not %s in: %s",
               info->outputs[i].name, shape.text, text);
    }
    ASSERT_OK(rvg_program_execute(fixed, inputs, wanted, NULL));
    for (size_t i = 0; i < info->output_count; i++)
        ASSERT(!memcmp(got[i], wanted[i], rvg_desc_bytes(&output_descs[i])),
               "%s differs for %s in: %s", info->outputs[i].name,
               rvg_desc_format(&input_descs[0]).text, text);
    rvg_program_destroy(fixed);
    rvg_graph_destroy(graph);
    arena_free(&arena);
}

/* The shapes of the inputs and of the first output. */
static void assert_signature(const rvg_program_info *info, const char *wanted)
{
    char text[1024];
    FILE *out = fmemopen(text, sizeof text, "w");

    for (size_t i = 0; i < info->input_count; i++)
        fprintf(out, "%s ",
                strchr(rvg_dims_format_desc(info->dims, &info->inputs[i].desc).text, '['));
    fprintf(out, "-> %s",
            strchr(rvg_dims_format_desc(info->dims, &info->outputs[0].desc).text, '['));
    fclose(out);
    ck_assert_str_eq(text, wanted);
}

struct open_case {
    const char *signature, *text;
};

/* At the lower bounds, the upper ones, and between. */
static void check_open(struct open_case c)
{
    rvg_model *model = open_text(c.text);
    struct random random = {1};
    rvg_context *context;
    rvg_graph *graph;
    rvg_program *program;

    ASSERT_OK(rvg_context_create(&(rvg_context_options){.threads = 1}, &context));
    ASSERT_OK(build_open(model, NULL, &graph));
    ASSERT(rvg_graph_compile(context, graph, NULL, NULL, &program) == RVG_OK, "%s, in: %s",
           rvg_last_error(), c.text);
    const rvg_dims *dims = rvg_program_query(program)->dims;

    assert_signature(rvg_program_query(program), c.signature);
    for (int draw = 0; draw < DRAWS; draw++) {
        int64_t extents[MAX_DIMS];

        for (size_t i = 0; i < rvg_dims_count(dims); i++) {
            const rvg_dim_info *dim = rvg_dims_get(dims, i);

            extents[i] = draw == 0   ? dim->low
                         : draw == 1 ? dim->high
                                     : random_between(&random, dim->low, dim->high);
        }
        compare_at(c.text, model, context, program, extents, &random);
    }
    rvg_program_destroy(program);
    rvg_graph_destroy(graph);
    rvg_model_close(model);
    rvg_context_release(context);
}

#define CHECK_OPEN(name, ...)                                     \
    static const struct open_case name##_cases[] = {__VA_ARGS__}; \
    TEST_SERIES(name, COUNT_OF(name##_cases))                     \
    {                                                             \
        check_open(name##_cases[_i]);                             \
    }

/* clang-format off */
#define NUMBERS "constant zero s64[1] 0; constant one s64[1] 1; constant two s64[1] 2; constant back s64[1] -1;" \
                "constant far s64[1] 0x7fffffffffffffff; constant s0 s64[] 0; constant s1 s64[] 1;"
#define MATRIX NUMBERS "input x f32[b,n]; Shape x -> shape; Slice shape zero one -> b; Slice shape one two -> n;"
#define TABLE "constant table f32[5,2] 1 2 3 4 5 6 7 8 9 10;"
#define DECODER NUMBERS "input x f32[n,2]; input cache f32[past,2]; Shape x -> n end=1; Shape cache -> p end=1;" \
                "Add p n -> end;"

CHECK_OPEN(shape_arithmetic,
    {"[b,n] -> [2 * n + 1,b]", MATRIX "Mul n two -> m; Add m one -> k; Concat k b -> s axis=0; ConstantOfShape s -> y;"
     "output y; output s; Size x -> size; output size; Cast shape -> narrow to=6; output narrow;"
     "Cast n -> real to=1; Mul x real -> scaled; output scaled"},
    {"[b,n] -> [n / 2,max(2, b)]", MATRIX "Div n two -> h; Max b two -> m; Concat h m -> s axis=0; ConstantOfShape s -> y;"
     "output y; Less b n -> less; output less; Sub b n -> d; Div d two -> q; output q; Mod n two -> r; output r"},
    {"[b,n] -> [2,b,n]", MATRIX "Concat two back n -> s axis=0; Equal s back -> is_kept; Where is_kept one s -> t;"
     "Expand x t -> y; output y"},
    {"[b,n] -> [b,n]", MATRIX "Greater n zero -> c; If c -> y; then_branch; Neg x -> a; yield a; else_branch; Abs x -> e; yield e;"
     "output y"},
    {"[b,n] -> [n]", MATRIX "Gather shape s1 -> length; Gather shape s0 -> first; constant down s64[] -2;"
     "Range s0 length s1 -> y; output y; Range first length s1 -> a; output a; Range length s0 down -> c; output c"},
    /* A number with the bits of the first open dimension. */
    {"[b,n] -> [b,n]", MATRIX "constant tagged s64[1] 0x5000100000000007; Slice x zero tagged one -> a; Neg a -> y; output y;"
     "Concat tagged n -> both axis=0; output both; Min tagged n -> least; output least; Sub tagged b -> rest; output rest"})

CHECK_OPEN(views,
    {"[b,n] -> [b,1]", MATRIX "Slice x back far one -> y; output y; Slice x one far one -> a; output a;"
     "Slice x zero two one -> c; output c; Slice x two back one two -> d; output d; constant start s64[1] -99;"
     "Slice x back start one back -> e; output e; Slice x zero b one -> f; output f; Gather x s0 -> g axis=1; output g"},
    /* Empty at some extents, where they start outside the axis. */
    {"[b,n] -> [b,max(0, n - 3)]", MATRIX "constant three s64[1] 3; Slice x three far one -> y; output y;"
     "Slice x two back one -> a; output a; Slice x b far one -> c; Neg c -> d; output d"},
    {"[b,n] -> [b,n + 1]", MATRIX "constant pads s64[4] 0 2 0 -1; Pad x pads -> y; output y;"
     "Concat zero b zero n -> open axis=0; Pad x open -> a; output a"},
    {"[b,n] -> [2 * b,n]", MATRIX "Concat two one -> r axis=0; Tile x r -> y; output y; constant row f32[1,2] 3 4;"
     "Tile row shape -> a; output a"},
    {"[b,n] -> [b,min(n, (n + 1) / 2)]", MATRIX "Split x -> y z axis=1 num_outputs=2; output y; output z; Sub n one -> m;"
     "Concat m one -> sizes axis=0; Split x sizes -> u v axis=1; output u; output v"},
    {"[b,4,n,2] -> [b,1,2 * n,4]", "input x f32[b,4,n,2]; DepthToSpace x -> y blocksize=2; output y;"
     "SpaceToDepth y -> z blocksize=2; output z"},
    {"[b,1,2,2] -> [b,1,4,4]", "input x f32[b,1,2,2]; constant s f32[4] 1 1 2 2; Resize x - s -> y; output y;"
     "Resize x - s -> z mode=linear; output z"})

CHECK_OPEN(scans_and_folds,
    {"[b,n] -> [b,n]", MATRIX "CumSum x s1 -> y; output y; CumSum x s0 -> a reverse=1 exclusive=1; output a;"
     "Trilu x -> c upper=0; output c; Sub n b -> k; Trilu x k -> d; output d"},
    {"[b,n] -> [b]", MATRIX "Cast x -> i to=7; ReduceSum i one -> y keepdims=0; output y; ReduceMax i -> a; output a;"
     "ArgMax x -> c axis=1; output c; ArgMin i -> d select_last_index=1; output d"},
    {"[b,n] [b,n] -> [b,n]", "input x f32[b,n]; input i s64[b,n]; GatherElements x i -> y axis=1; output y"},
    {"[b,n] [2,m] -> [2,m]", "input x f32[b,n]; input i s64[2,m]; GatherElements x i -> y axis=1; output y"},
    {"[b,n,2] [b,m,2] -> [b,m,2]", "input x f32[b,n,2]; input i s64[b,m,2]; GatherND x i -> y; output y;"
     "GatherND x i -> z batch_dims=1; output z"})

CHECK_OPEN(merged_axes,
    {"[b,n,2] -> [b,n,3]", NUMBERS "input x f32[b,n,2]; constant w f32[2,3] 1 2 3 4 5 6; constant bias f32[3] 1;"
     "Concat back two -> rows axis=0; Reshape x rows -> m; Gemm m w bias -> p; Relu p -> r; Add r p -> sum;"
     "Shape x -> outer end=2; Concat outer back -> s axis=0; Reshape sum s -> y; output y"},
    {"[b,n] -> [b,n]", MATRIX "Flatten x -> flat axis=2; Size x -> size; Range s0 size s1 -> up; Sub back up -> down;"
     "Gather flat down -> picked; Slice picked zero one -> last; Add x last -> y; output y"},
    {"[b,n] -> [1,b * n]", MATRIX "Flatten x -> f axis=0; Softmax f -> y; output y"})

CHECK_OPEN(relations,
    {"[n,2] [past,2] [n + past] -> [n + past,2]", DECODER "input mask f32[total]; Concat cache x -> all axis=0;"
     "Unsqueeze mask one -> m; Mul all m -> y; output y"},
    {"[n,2] [past,2] [n + past] -> [n + past]", DECODER "input mask f32[total]; Slice mask zero end -> m;"
     "ConstantOfShape end -> zeros; Add zeros m -> y; output y"},
    {"[b,n] [b,n] -> [b,2 * n]", "input x f32[b,n]; input z f32[?,?]; Concat x z -> y axis=1; output y; Add x z -> a; output a"},
    {"[b,5] -> [b,2]", TABLE "input x f32[b,n]; MatMul x table -> y; output y"},
    {"[b,3,2] -> [b,6]", "input x f32[b,n,2]; constant s s64[2] 0 6; Reshape x s -> y; output y"},
    {"[b,1] -> [b]", MATRIX "Squeeze x one -> y; output y"},
    {"[n,2] [past,2] -> [min(5, n),2]", DECODER TABLE "Slice table zero n -> y; output y"},
    {"[n,2] [past,2] -> [n,2]", DECODER TABLE "Slice table p end -> rows; Add x rows -> y; output y"},
    {"[n,2] [past,2] -> [n + past,2]", DECODER TABLE "Slice table zero end -> rows; Concat cache x -> all axis=0;"
     "Add all rows -> y; output y"},
    {"[1,1,n] -> [1,1,n / 2 - 1]", "input x f32[1,1,n]; constant w f32[1,1,4] 1 2 3 4; Conv x w -> y strides=[2]; output y"})

static const struct {
    const char *text, *words;
} refusals[] = {
    {MATRIX "Flatten x -> y axis=0; output y", "f32[b,n] cannot be reshaped to f32[1,b * n]"},
    {MATRIX "Squeeze x -> y; output y", "Squeeze node 'y': it needs a fixed shape of 'x', which is f32[b,n]"},
    {MATRIX "constant s f32[2] 1 0.000001; Resize x - s -> y; output y", "resizing an open axis by a scale"},
    {MATRIX "Sub n b -> d; Slice x d far one -> y; output y", "a position whose sign varies"},
    {MATRIX "Less b n -> c; If c -> y; then_branch; Neg x -> a; yield a; else_branch; Squeeze x one -> e; yield e; output y",
     "If node 'y': Squeeze node 'e'"},
    {MATRIX "ReduceSum x n -> y; output y", "'n' must be a constant"},
};
/* clang-format on */

TEST_SERIES(what_cannot_be_open_is_refused_by_name, COUNT_OF(refusals))
{
    rvg_model *model = open_text(refusals[_i].text);
    rvg_graph *graph;

    ASSERT_FAILS(build_open(model, NULL, &graph), RVG_UNSUPPORTED, refusals[_i].words);
    rvg_model_close(model);
}

#define PAIR "input x f32[batch,n]; input z f32[?,n]; Add x z -> y; output y"
#define SHAPES(a, b, c, d) ((rvg_tensor[]){{RVG_DESC(RVG_F32, a, b)}, {RVG_DESC(RVG_F32, c, d)}})

TEST(a_model_names_its_dimensions)
{
    rvg_model *model = open_text(PAIR);

    ck_assert_int_eq(rvg_model_dim_count(model), 3);
    ck_assert_str_eq(rvg_model_dim_name(model, rvg_model_input_dim(model, 0, 0)), "batch");
    ck_assert_str_eq(rvg_model_dim_name(model, rvg_model_input_dim(model, 1, 0)), "z_axis0");
    ck_assert_int_eq(rvg_model_input_dim(model, 0, 1), rvg_model_input_dim(model, 1, 1));
    ck_assert_int_eq(rvg_model_input_dim(model, 0, 2), RVG_UNKNOWN);
    ck_assert_str_eq(rvg_model_output_name(model, 0), "y");
    ck_assert(!rvg_model_output_name(model, 1) && !rvg_model_dim_name(model, 3));
    rvg_model_close(model);
}

TEST(sizes_that_the_open_graph_would_not_serve_are_refused)
{
    rvg_model *model = open_text(PAIR);
    rvg_graph *graph;

    ASSERT_FAILS(build_open(model, SHAPES(2, HIGH + 1, 2, HIGH + 1), &graph), RVG_INVALID,
                 "dimension 'n' is 8, outside its bounds of 1 to 7");
    ASSERT_FAILS(
        build_open(model, SHAPES(2, 3, 1, 3), &graph), RVG_UNSUPPORTED,
        "dimension 'z_axis0' is 1, but with open dimensions the model needs it to be batch");
    ASSERT_FAILS(
        rvg_model_graph_for_bounds(model, NULL, (rvg_bounds[3]){{RVG_BOUNDS_GIVEN, 1, 2}}, &graph),
        RVG_INVALID, "dimension 'n' has neither bounds nor a size");
    rvg_model_close(model);
}

TEST(one_name_may_be_given_two_sizes)
{
    rvg_model *model = open_text(PAIR);
    rvg_graph *graph;

    ASSERT_OK(build_open(model, SHAPES(2, 3, 2, 1), &graph));
    ck_assert_str_eq(rvg_desc_format(rvg_graph_tensor_desc(graph, 0)).text, "f32[<=7,3]");
    ck_assert_str_eq(rvg_desc_format(rvg_graph_tensor_desc(graph, 1)).text, "f32[<=7,1]");
    rvg_graph_destroy(graph);
    rvg_model_close(model);
}

TEST(a_table_lowers_a_bound_and_a_window_raises_one)
{
    rvg_model *model = open_text(
        NUMBERS TABLE
        "input x f32[n,2]; Shape x -> n end=1; Slice table zero n -> rows;"
        "Add x rows -> y; output y; input z f32[1,1,m]; MaxPool z -> p kernel_shape=[3]; output p");
    rvg_graph *graph;

    ASSERT_OK(build_open(model, NULL, &graph));
    ck_assert_int_eq(rvg_dims_get(rvg_graph_dims(graph), 0)->high, 5);
    ck_assert_int_eq(rvg_dims_get(rvg_graph_dims(graph), 1)->low, 3);
    rvg_graph_destroy(graph);
    rvg_model_close(model);
}

/* A cache and its mask grow by a token at a time, beside a batch of 1 and an encoder's length. */
TEST(bounds_are_widened_a_few_times_as_a_cache_grows)
{
    rvg_model *model = open_text("input x f32[batch,past]; input z f32[frames,total]; output x");
    rvg_bounds bounds[4] = {0}, last[4] = {0};
    int changes = 0;

    for (int64_t past = 0; past < 2000; past++) {
        ASSERT_OK(rvg_model_widen_bounds(model, SHAPES(1, past, 1500, past + 1), bounds));
        ASSERT(bounds[1].low == 0 && bounds[1].high >= past && bounds[3].high > past, "at %d",
               (int)past);
        changes += bounds[1].high != last[1].high || bounds[3].high != last[3].high;
        memcpy(last, bounds, sizeof last);
    }
    ck_assert_int_le(changes, 10);
    ck_assert(bounds[0].high == 1 && bounds[1].high < 4000 && bounds[2].high == 1500);
    bounds[0].origin = RVG_BOUNDS_GIVEN;
    ASSERT_OK(rvg_model_widen_bounds(model, SHAPES(2, 1, 1500, 2), bounds));
    ck_assert_int_eq(bounds[0].high, 1);
    rvg_model_close(model);
}

static const char *revised_path;

static rvg_status import_revised(const rvg_allocator *allocator)
{
    rvg_model *model;
    rvg_graph *graph = NULL;

    RVG_TRY(rvg_model_open(allocator, revised_path, &model));
    rvg_status status = build_open(model, NULL, &graph);

    rvg_graph_destroy(graph);
    rvg_model_close(model);
    return status;
}

TEST(each_allocation_may_fail)
{
    revised_path = write_text_model(
        DECODER TABLE "input mask f32[total,2]; Slice table p end -> rows; Add x rows -> a;"
                      "Concat cache a -> all axis=0; Mul all mask -> y; output y; output end");
    fail_each_allocation(import_revised);
}
