/* `replace` rules: their numerical check, and where they apply. */
#include <glob.h>
#include <stdio.h>

#include "base/util.h"
#include "graph/ir.h"
#include "support/archive_test.h"
#include "support/graph_text.h"

static rvg_status add_rule(rvg_context *context, const char *const rule[3])
{
    char text[512];
    int length = snprintf(text, sizeof text,
                          "rules:\n  r:\n    match: %s\n    replace: %s\n    where: [%s]\n",
                          rule[0], rule[1], rule[2] ? rule[2] : "");

    return rvg_context_add_pattern_text(context, "f.yaml", text, length);
}

static const char *const wrong[][3] = {
    {"x * Sigmoid(x * 1.702)", "GELU(x, mode=gelu_erf)"},
    {"GELU(x, mode=gelu_tanh)", "GELU(x, mode=gelu_erf)"},
    {"Sqrt(x * x)", "x"},
    {"Exp(Log(x))", "x"},
    {"Clamp(x, min=-1000, max=1000)", "x"},
    {"x + y | x - y", "y + x"},
    {"MatMul(a, b)", "MatMul(b, a)"},
    {"ReduceSum(x, axes=[-1]) / 3", "ReduceMean(x, axes=[-1])"},
    {"SoftMax(x, axis=4)", "SoftMax(x, axis=-1)"},
    {"Greater(x, y)", "GreaterEqual(x, y)"},
    {"Maximum(x, x * a)", "LeakyReLU(x, alpha=a)", "a is literal"},
    {"x / Sqrt(mean(x * x) + 0.00001)", "RMSNorm(x, epsilon=0.000001)"},
    {"x * 1e-8", "x * 2e-8"},
    {"x + y * 1e-8", "x"},
    {"x + y / 1e20 + z", "x + z"},
    {"x + Tanh(y) * 1e-8", "x"},
    {"MaxPool(-x, kernel=[7, 7])", "-MaxPool(x, kernel=[7, 7])"},
    {"GELU(x, mode=gelu_tanh) * 0.001", "GELU(x) * 0.001"},
    {"Floor(x + 0.5)", "Round(x)"},
    {"ReduceMax(Slice(x, starts=[0], sizes=[5]), axes=[0])", "ReduceMax(x, axes=[0])"},
    {"ReduceSum(x[..., n, d], axes=[-1]) / n", "ReduceMean(x, axes=[-1])"},
    {"StaticReshape(x[a, b], shape=[b, a])", "StaticTranspose(x, order=[1, 0])"},
    {"Slice(x[..., 2 * h], starts=[..., h], sizes=[..., h])",
     "Slice(x, starts=[...], sizes=[..., h])"},
    {"SoftMax(x, axis=a)", "SoftMax(x, axis=-1)"},
    {"ReduceMax(x[r..., d], axes=[-1])",
     "StaticReshape(Slice(x, starts=[...], sizes=[..., 1]), shape=[r...])"},
    {"x * c", "x", "c is zeros"},
};

TEST(wrong_rules_are_refused_with_a_counter_example)
{
    rvg_context *context = context_with_rules(NULL);

    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        ASSERT(add_rule(context, wrong[i]) == RVG_INVALID, "%s was accepted", wrong[i][0]);
        ASSERT(
            strstr(rvg_last_error(), "f.yaml:2:3: the rule 'r' is wrong; a counter-example: at "),
            "%s", rvg_last_error());
    }
    ASSERT_FAILS(add_rule(context, (const char *[]){"x + y | Exp(x)", "x + y", NULL}), RVG_INVALID,
                 "'y' is not in every choice");
    ASSERT_FAILS(add_rule(context, (const char *[]){"Exp(x)", "x", "x.dim(-1) == 768"}),
                 RVG_INVALID, "the check cannot assume 'x.dim(-1) == 768'");
    rvg_context_release(context);
}

/* The check uses the portable kernels everywhere, so the longer tests need not be emulated. */
#ifndef __riscv
static const char *const right[][3] = {
    {"(1 + Erf(0.70710678 * x)) * (x * 0.5)", "GELU(x)"},
    {"Maximum(x, x * a)", "LeakyReLU(x, alpha=a)", "a is literal, a <= 1"},
    {"SoftMax(x, axis=1)", "SoftMax(x, axis=-1)", "x.rank == 2"},
    {"Exp(x) / ReduceSum(Exp(x), axes=[-1], keep_dims=true)", "SoftMax(x, axis=-1)"},
    {"MatMul(x, a) + MatMul(x, b)", "MatMul(x, a + b)", "a.shape == b.shape"},
    {"Select(c, x, x)", "x", "c is boolean"},
    {"Power(x, e)", "Square(x)", "e == 2"},
    {"MaxPool(ReLU(x), kernel=[7, 7])", "ReLU(MaxPool(x, kernel=[7, 7]))"},
    {"2 * Sigmoid(2 * x) - 1", "Tanh(x)"},
    {"Select(Greater(x, 0), x, Exp(x) - 1)", "Elu(x, alpha=1)"},
    {"ReduceSum(x[..., d], axes=[-1]) / d", "ReduceMean(x, axes=[-1])"},
    {"ReduceMean(x[..., d], axes=[-1])", "Linear(ReduceSum(x, axes=[-1]), alpha=1 / d)"},
    {"StaticReshape(x[a, b], shape=[b, a])", "StaticTranspose(x, order=[1, 0])",
     "(a - 1) * (b - 1) == 0"},
    {"Exp(LogSoftmax(x, axis=a))", "SoftMax(x, axis=a)"},
    {"Pad(Pad(x, pads_end=[..., a]), pads_end=[..., b])", "Pad(x, pads_end=[..., a + b])"},
    {"x * c", "x", "c is ones"},
};

TEST(right_rules_are_accepted)
{
    rvg_context *context = context_with_rules(NULL);

    for (size_t i = 0; i < COUNT_OF(right); i++)
        ASSERT(add_rule(context, right[i]) == RVG_OK, "%s: %s", right[i][0], rvg_last_error());
    rvg_context_release(context);
}

/* The library takes its own rules on trust, since they pass here. */
TEST(shipped_rules_pass_the_check)
{
    rvg_context *context = context_with_rules(NULL);
    glob_t files;

    ck_assert_int_eq(glob(SOURCE_DIR "/patterns/*.yaml", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        ASSERT_OK(rvg_context_add_patterns(context, files.gl_pathv[i]));
    globfree(&files);
    rvg_context_release(context);
}
#endif

static void assert_kinds(rvg_context *context, const char *graph, const char *expected)
{
    rvg_partitions *partitions = partition_text(context, graph);
    char kinds[256] = "";
    size_t length = 0;

    FOR_EACH_OP (op, rvg_partitions_graph(partitions))
        if (op->kind != OP_End)
            length += snprintf(kinds + length, sizeof kinds - length, "%s%s", length ? " " : "",
                               op->kind == OP_GELU ? op_string(op, "mode") : op_kind_name(op));
    ASSERT(strcmp(kinds, expected) == 0, "%s gives %s", graph, kinds);
    rvg_partitions_destroy(partitions);
}

#define X "x : f32[?,8]; one = 1; half = 0.5; eps = 0.001; "
#define ERF X "r = 1.4142135; d = Divide x r; e = Erf d; s = Add e one; "
#define MEAN " axes=[1] keep_dims=1; "
#define STANDARD                                                                          \
    X "m = ReduceMean x" MEAN "d = Subtract x m; q = Pow d beta=2; v = ReduceMean q" MEAN \
      "p = Add v eps; r = Sqrt p; n = Divide d r; "

static const char *const rewritten[][2] = {
    {ERF "p = Multiply x s; y = Multiply p half", "gelu_erf"},
    {ERF "p = Multiply half s; y = Multiply x p", "gelu_erf"},
    {ERF "p = Multiply x half; y = Multiply s p", "gelu_erf"},
    {ERF "p = Multiply x s; y = Multiply p half; out y e", "Divide Erf Add Multiply Multiply"},
    {ERF "k = 0.501; p = Multiply x s; y = Multiply p k", "Divide Erf Add Multiply Multiply"},
    {X
     "a = 0.044715; b = 0.7978845608; q = Multiply x x; c = Multiply x q; d = Multiply a c; e = "
     "Add x d; f = Multiply b e; t = Tanh f; s = Add one t; p = Multiply x s; y = Multiply half p",
     "gelu_tanh"},
    {X "s = Sigmoid x; y = Multiply s x", "SiLU"},
    {X "w : f32[8]; s = Sigmoid w; y = Multiply s x", "Sigmoid Multiply"},
    {X "s = SoftPlus x; t = Tanh s; y = Multiply x t", "Mish"},
    {X "s = SoftPlus x beta=2; t = Tanh s; y = Multiply x t", "SoftPlus Tanh Multiply"},
    {X "s = HardSigmoid x alpha=0.16666667 beta=0.5; y = Multiply x s", "HardSwish"},
    {X "k = 3; n = 6; a = Add x k; c = Clamp a min=0 max=6; p = Multiply x c; y = Divide p n",
     "HardSwish"},
    {STANDARD "g b : f32[8]; s = Multiply g n; y = Add s b", "LayerNorm"},
    {STANDARD "g : f32[3,1,8]; s = Multiply n g; y = Add s g", "LayerNorm Multiply Add"},
    {X "m = ReduceMean x" MEAN "d = Subtract x m; q = Square d; v = ReduceMean q" MEAN
       "p = Add v eps; r = Sqrt p; again = Subtract x m; n = Divide again r",
     "LayerNorm"},
    {X "m = ReduceMax x" MEAN "d = Subtract x m; e = Exp d; s = ReduceSum e" MEAN "y = Divide e s",
     "SoftMax"},
    {X "g : f32[8]; q = Pow x beta=2; v = ReduceMean q" MEAN
       "p = Add v eps; r = Sqrt p; i = Divide one r; n = Multiply x i; y = Multiply g n",
     "RMSNorm"},
    {X "q = Square x; v = ReduceMean q axes=[0] keep_dims=1; p = Add v eps; r = Sqrt p; n = Divide "
       "x r",
     "Square ReduceMean Add Sqrt Divide"},
};

#define ROTATED(high)                                                                             \
    "x : f32[3,6]; c s : f32[6]; l = Slice x starts=[0,0] sizes=[3,3]; h = Slice x " high         \
    " sizes=[3,3]; n = Negate h; r = Concat n l axis=1; a = Multiply x c; b = Multiply s r; y = " \
    "Add b a"
#define GROUPS(shape, fill)                                                                      \
    "x : f32[2,6,5]; o = " fill "; z = 0; g = Broadcast o shape=[3]; b = Broadcast z shape=[3];" \
    "r = StaticReshape x special_zero=1 shape=[0,3,-1];"                                         \
    "n = GroupNorm r g b groups=3 data_format=NCX keep_stats=0; y = StaticReshape n shape=" shape
#define REPEATED(from) "q : f32[2,6,3,4]; k : f32" from "; b = Broadcast k shape=[2,2,3,4,4];"
#define MERGED "m = StaticReshape b shape=[2,6,4,4];"
#define GROUPED "StaticReshape MatMul StaticReshape"

static const char *const reshaped[][2] = {
    {ROTATED("starts=[0,3]"),
     "Slice Slice Multiply Slice Slice Multiply Subtract Slice Multiply Slice Multiply Add Concat"},
    {ROTATED("starts=[0,2]"), "Slice Slice Negate Concat Multiply Multiply Add"},
    {ROTATED("starts=[0,3] steps=[1,-1]"), "Slice Slice Negate Concat Multiply Multiply Add"},
    {GROUPS("[2,6,5]", "1"), "GroupNorm"},
    {GROUPS("[2,6,5]", "2"), "StaticReshape GroupNorm StaticReshape"},
    {GROUPS("[2,5,6]", "1"), "StaticReshape GroupNorm StaticReshape"},
    {REPEATED("[2,2,1,4,4]") MERGED "y = MatMul q m", GROUPED},
    {REPEATED("[2,1,3,4,4]") MERGED "y = MatMul q m transpose_b=1", GROUPED},
    {REPEATED(
         "[2,2,1,4,4]") "m = StaticReshape b shape=[12,4,4]; t = StaticTranspose m order=[0,2,1];"
                        "u = StaticReshape t shape=[2,6,4,4]; y = MatMul q u",
     GROUPED},
    {REPEATED("[2,2,1,4,4]") MERGED
     "p : f32[12,3,4]; n = StaticReshape m shape=[12,4,4]; y = MatMul p n",
     GROUPED},
    {REPEATED("[2,2,1,4,4]") MERGED "p : f32[12,3,4]; t = StaticTranspose m order=[0,1,3,2]; n = "
                                    "StaticReshape t shape=[12,4,4]; y = MatMul p n",
     GROUPED},
    {REPEATED("[2,2,3,1,4]") MERGED "y = MatMul q m", "Broadcast StaticReshape MatMul"},
    {REPEATED("[2,2,1,4,4]") MERGED "t = StaticTranspose m order=[0,1,3,2]; y = MatMul q t",
     GROUPED},
};

TEST(shipped_rules_with_dimensions_take_only_their_forms)
{
    rvg_context *context = context_with_rules(NULL);

    for (size_t i = 0; i < COUNT_OF(reshaped); i++)
        assert_kinds(context, reshaped[i][0], reshaped[i][1]);
    rvg_context_release(context);
}

TEST(dimensions_are_bound_by_shapes_and_tested_by_conditions)
{
    static const char *const graphs[][2] = {
        {"x : f32[3,2,8]; d = 8; s = ReduceSum x axes=[2]; y = Divide s d", "ReduceMean"},
        {"x : f32[3,2,8]; d = 2; s = ReduceSum x axes=[2]; y = Divide s d", "ReduceSum Divide"},
        {"x : f32[3,4,8]; d = 8; s = ReduceSum x axes=[2]; y = Divide s d", "ReduceSum Divide"},
        {"x : f32[?,2,8]; d = 8; s = ReduceSum x axes=[2]; y = Divide s d", "ReduceSum Divide"},
        {"x : f32[8]; d = 8; s = ReduceSum x axes=[0]; y = Divide s d", "ReduceSum Divide"},
    };
    rvg_context *context = context_with_rules("");

    ASSERT_OK(add_rule(context, (const char *[]){"ReduceSum(x[..., n, d], axes=[-1]) / d",
                                                 "ReduceMean(x, axes=[-1])", "2 * n < d"}));
    for (size_t i = 0; i < COUNT_OF(graphs); i++)
        assert_kinds(context, graphs[i][0], graphs[i][1]);
    rvg_context_release(context);
}

static const char *const switched[][4] = {
    {"fold_constants", "x : f32[2]; c = 1; e = Exp c; y = Add x e", "Add", "Exp Add"},
    {"fold_batch_norms",
     "x : f32[2,1]; o = 1; c = Broadcast o shape=[1]; y = BatchNormInference x c c c c",
     "Subtract Multiply Add", "BatchNormInference"},
    {"fold_pads", "x : f32[1,4,1]; w : f32[2,1,1]; p = Pad x pads_end=[0,1,0]; y = Convolution p w",
     "Convolution", "Pad Convolution"},
    {"keep_bytes",
     "x : s8[2,3]; d = Dequantize x scales=[0.3]; t = StaticTranspose d order=[1,0]; "
     "y = Quantize t s8 scales=[0.3]",
     "StaticTranspose", "Dequantize StaticTranspose Quantize"},
    {"keep_bytes",
     "x : s8[2,3]; d = Dequantize x scales=[0.3] zps=[-5]; t = StaticTranspose d order=[1,0]; "
     "q = Quantize t u8 scales=[0.3] zps=[123]; y = Dequantize q scales=[0.3] zps=[123]",
     "StaticTranspose Dequantize", "Dequantize StaticTranspose Quantize Dequantize"},
    {"unshare_dequantizes", "x : u8[2]; d = Dequantize x scales=[0.5]; a = Exp d; b = Abs d",
     "Dequantize Exp Dequantize Abs", "Dequantize Exp Abs"},
    {"form_attention",
     "q : f32[1,1,1,2]; k v : f32[1,1,3,2]; s = MatMul q k transpose_b=1; p = SoftMax s axis=-1; "
     "y = MatMul p v",
     "Attention", "MatMul SoftMax MatMul"},
    {"group_norm", GROUPS("[2,6,5]", "1"), "GroupNorm", "StaticReshape GroupNorm StaticReshape"},
};

TEST(every_rewrite_can_be_switched_off)
{
    rvg_context *context = context_with_rules(NULL);

    for (size_t i = 0; i < COUNT_OF(switched); i++) {
        assert_kinds(context, switched[i][1], switched[i][2]);
        ASSERT_OK(rvg_context_enable_rule(context, switched[i][0], false));
        assert_kinds(context, switched[i][1], switched[i][3]);
        ASSERT_OK(rvg_context_enable_rule(context, switched[i][0], true));
    }
    rvg_context_release(context);
    ASSERT_OK(
        rvg_context_create(&(rvg_context_options){.threads = 1, .no_fusion = true}, &context));
    assert_kinds(context, switched[0][1], switched[0][2]);
    ASSERT_OK(rvg_context_enable_rule(context, switched[0][0], false));
    assert_kinds(context, switched[0][1], switched[0][3]);
    assert_kinds(context, switched[2][1], switched[2][3]);
    rvg_context_release(context);
}

TEST(shipped_rules_put_functions_together)
{
    rvg_context *context = context_with_rules(NULL);

    for (size_t i = 0; i < COUNT_OF(rewritten); i++)
        assert_kinds(context, rewritten[i][0], rewritten[i][1]);
    rvg_context_release(context);
}

TEST(constants_that_a_rule_brings_together_are_folded)
{
    rvg_context *context = context_with_rules("");

    ASSERT_OK(add_rule(
        context, (const char *[]){"(x + a) + b", "x + (a + b)", "a is constant, b is constant"}));
    assert_kinds(context, "x : f32[3]; a = 1; b = 2; s = Add x a; y = Add s b", "Add");
    rvg_context_release(context);
}

TEST(a_rule_applies_only_where_it_fits)
{
    rvg_context *context = context_with_rules("");

    ASSERT_OK(add_rule(context, (const char *[]){"Maximum(x, Minimum(x, y))", "x", NULL}));
    assert_kinds(context, "x y : f32[3]; e = Exp y; m = Minimum x e; z = Maximum x m", "Reorder");
    assert_kinds(context, "x : f32[1]; y : f32[3]; m = Minimum x y; z = Maximum x m",
                 "Minimum Maximum");
    assert_kinds(context, "x y : f32[?]; m = Minimum x y; z = Maximum x m", "Minimum Maximum");
    assert_kinds(context, "x y : s32[3]; m = Minimum x y; z = Maximum x m", "Minimum Maximum");
    rvg_context_release(context);
}

TEST(the_log_tells_of_a_rule_and_not_of_the_programs_that_check_it)
{
    static struct logged log;
    rvg_context *context;

    ASSERT_OK(rvg_context_create(
        &(rvg_context_options){.verbosity = 1, .log = append_line, .log_user = &log}, &context));
    log.text[0] = '\0';
    ASSERT_OK(add_rule(context, (const char *[]){"Abs(Abs(x))", "Abs(x)", NULL}));
    ck_assert_str_eq(log.text, "");
    assert_kinds(context, "x : f32[3]; a = Abs x; b = Abs a", "Abs");
    ck_assert_ptr_nonnull(strstr(log.text, "rule r replaces Abs 'b'"));
    rvg_context_release(context);
}
