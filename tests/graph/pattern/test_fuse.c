/* What `fuse` rules match, and what they say when they do not. */
#include <stdio.h>

#include "base/util.h"
#include "support/graph_text.h"

#define X "x w : f32[4,4]; "
#define RULE "rules:\n  r:\n    fuse: "

static const struct example {
    const char *rules, *graph, *partitions;
    const char *edge; /* words of "rule: check", on some edge */
} examples[] = {
    {RULE "MatMul -> Exp? -> Abs", X "m = MatMul x w; a = Abs m", "r(m a)"},
    {RULE "Exp(v[..., 2 * h]) -> Abs\n    where: h > 1", X "e = Exp x; a = Abs e", "r(e a)"},
    {RULE "Exp(v[..., 3 * h]) -> Abs", X "e = Exp x; a = Abs e", "single(e) single(a)",
     "r: 'v' has another shape: f32[4,4]"},
    {RULE "Exp(v[a * b, 4]) -> Abs", X "e = Exp x; a = Abs e", "single(e) single(a)",
     "r: no entry has just one unknown dimension"},
    {RULE "TypeCast? -> Exp -> Abs", X "e = Exp x; a = Abs e", "r(e a)"},
    {RULE "v -> Exp -> Add(v)", X "e = Exp x; a = Add x e; f = Exp a; b = Add f x",
     "r(e a) single(f) single(b)", "r: 'v' would be two tensors"},
    {RULE "MatMul -> unary{1,2}", X "m = MatMul x w; a = Abs m; b = Exp a; c = Log b",
     "r(m a b) single(c)", "r: Log 'c' is past the most repetitions, 2"},
    {RULE "MatMul -> unary{0,9} -> Exp", X "m = MatMul x w; a = Abs m; b = Exp a; c = Log b",
     "r(m a b) single(c)", "r: the pattern ends before Log 'c'"},
    {RULE "MatMul -> unary{0,1} -> Exp{2,3}", X "m = MatMul x w; b = Exp m", "single(m) single(b)"},
    {RULE "MatMul -> (unary | binary){0,9}",
     X "m = MatMul x w; s = Tanh m; t = Exp m; p = Multiply t s", "r(m s t p)"},
    {RULE "MatMul -> unary{0,2} -> SoftMax",
     X "m = MatMul x w; a = Abs m; b = Log m; c = Exp m; s = SoftMax c",
     "r(m c s) single(a) single(b)"},
    {RULE "MatMul -> (Exp -> Abs){1,4}",
     X "m = MatMul x w; a = Exp m; b = Abs a; c = Exp b; d = Abs c; e = Exp d",
     "r(m a b c d) single(e)"},
    {RULE "Exp -> Subtract(_, .)", X "e = Exp x; s = Subtract e w", "single(e) single(s)",
     "r: Subtract 's' has other inputs"},
    {RULE "Exp -> Maximum(_, .)", X "e = Exp x; s = Maximum e w", "r(e s)"},
    {RULE "Maximum(unary(unary), Exp)",
     X "a = Abs x; e = Exp a; b = Abs w; l = Log b; s = Maximum e l", "single(a) r(e b l s)"},
    {RULE "SoftMax(MatMul -> a -> a -> Add)\n    let: {a: 'Abs?'}", X "p = Add x x; s = SoftMax p",
     "single(p) single(s)"},
    {RULE "Add(Exp -> a, Log -> a)\n    let: {a: Abs}", X "e = Exp x; a = Abs e; s = Add a a",
     "single(e) single(a) single(s)"},
    {RULE "Add(Exp -> a, unary -> a)\n    let: {a: Abs}", X "e = Exp x; a = Abs e; s = Add a a",
     "r(e a s)"},
    {RULE "Exp -> Add(. | Abs(.), v)", X "e = Exp x; a = Abs e; s = Add a w", "r(e a s)"},
    {RULE "Exp -> Add(. | v, .)", X "e = Exp x; s = Add w e", "r(e s)"},
    {RULE "Exp -> . * Tanh(Abs(.))", X "e = Exp x; a = Abs e; t = Tanh a; p = Multiply t e",
     "r(e a t p)"},
    {RULE "Add(Exp -> unary{0,3}, Log)", X "e = Exp x; a = Abs e; l = Log w; s = Add l a",
     "r(e a l s)"},
    {RULE "MatMul(a, _) * MatMul(a, _)", X "g = MatMul x w; u = MatMul w x; p = Multiply g u",
     "single(g) single(u) single(p)", "'a' would be two tensors"},
    {RULE "Exp -> SoftMax(axis=-1)",
     X "e = Exp x; s = SoftMax e axis=1; f = Exp s; t = SoftMax f axis=0",
     "r(e s) single(f) single(t)", "SoftMax 't' has another 'axis': 0"},
    {RULE "Exp -> . * 0.1", X "k = 0.1; e = Exp x; p = Multiply k e", "r(e p)"},
    {RULE "Exp -> . * 0.1", X "k = 0.1001; e = Exp x; p = Multiply k e", "single(e) single(p)",
     "it wants the constant 0.1"},
    {RULE "Exp -> Abs -> Log", X "e = Exp x; a = Abs e; t = Tanh a",
     "single(e) single(a) single(t)", "r: it wants Log, and found Tanh 't'"},
    {RULE "Exp(v) -> Abs\n    where: [v is f32|f16, v.rank == 2, v.dim(-1) > 4]",
     X "e = Exp x; a = Abs e", "single(e) single(a)", "r: 'v.dim(-1) > 4' does not hold"},
    {RULE "Exp(v) -> Abs\n    where: [v.least(0) < 2, v.least(1) == 3]",
     "dim n 1 9; x : f32[n,3]; e = Exp x; a = Abs e", "r(e a)"},
    {RULE "Exp -> Abs", X "e = Exp x; a = Abs e; out e a", "r(e a)"},
    {RULE "Exp -> Wildcard", X "e = Exp x; u = Wildcard e", "single(e) unsupported(u)",
     "r: Wildcard 'u' is not supported"},
    {RULE "Exp -> End{1,2}", X "e = Exp x", "single(e)"},
    /* Cycles, also through a partition. */
    {RULE "Exp -> Add", X "e = Exp x; s = SoftMax e; a = Add e s", "single(e) single(s) single(a)",
     "r: it would make a cycle through SoftMax 's'"},
    {RULE "Exp -> (unary | binary){0,9}", X "e = Exp x; s = SoftMax e; a = Add e s; t = Tanh e",
     "r(e t) single(s) single(a)", "cycle"},
    {RULE "Exp -> Add(., Log)\n  q:\n    fuse: Abs -> Multiply",
     X "e = Exp x; b = Abs x; l = Log b; p = Multiply b e; a = Add e l",
     "single(b) r(e l a) single(p)", "q: it would make a cycle"},
    /* Priority, then size, then the file's order. */
    {RULE "Exp -> Abs\n  q: {fuse: Abs -> Log}", X "e = Exp x; a = Abs e; l = Log a",
     "r(e a) single(l)", "q: the rule 'r' took Abs 'a' first"},
    {RULE "Exp -> Abs\n  q: {fuse: 'Abs -> Log -> Exp?'}", X "e = Exp x; a = Abs e; l = Log a",
     "single(e) q(a l)", "r: the rule 'q' took Abs 'a' first"},
    {RULE "Exp -> Abs -> Log\n  q: {fuse: Abs -> Log, priority: 101}",
     X "e = Exp x; a = Abs e; l = Log a", "single(e) q(a l)"},
    /* Growing towards the inputs. */
    {RULE "(unary | binary){2,9}", X "a = Abs x; e = Exp w; l = Log e; s = Add a e", "r(a e l s)"},
    {RULE "MatMul\n    absorb: unary", X "a = Abs x; e = Exp a; l = Log w; m = MatMul e l; out m l",
     "single(l) r(a e m)"},
    {RULE "(MatMul | SoftMax) -> binary{0,4}",
     X "v : f32[4]; s = MatMul v w; m = SoftMax x; a = Add s m", "single(s) r(m a)",
     "broadcasts it"},
};

static bool has_edge(const rvg_partitions *partitions, const char *words)
{
    char text[512];

    for (size_t i = 0; i < rvg_partitions_edge_count(partitions); i++) {
        const rvg_edge_info *edge = rvg_partitions_edge(partitions, i);

        snprintf(text, sizeof text, "%s: %s", edge->rule, edge->check);
        if (strstr(text, words))
            return true;
    }
    return false;
}

static void check(rvg_context *context, const struct example *example)
{
    rvg_partitions *partitions = partition_text(context, example->graph);
    const char *found = summarise_partitions(partitions);

    ASSERT(strcmp(found, example->partitions) == 0, "%s\n%s\ngives %s", example->rules,
           example->graph, found);
    ASSERT(!example->edge || has_edge(partitions, example->edge),
           "%s: no edge says '%s'; the first says '%s'", example->graph, example->edge,
           rvg_partitions_edge(partitions, 0)->check);
    rvg_partitions_destroy(partitions);
}

TEST_SERIES(rules_match_as_documented, COUNT_OF(examples))
{
    rvg_context *context = context_with_rules(examples[_i].rules);

    check(context, &examples[_i]);
    rvg_context_release(context);
}

#define IMAGE "x : f32[1,6,6,4]; k1 : f32[1,1,4,4]; k3 : f32[3,3,4,4]; kd : f32[3,3,1,4]; "
#define BYTES "scales=[0.5] "

static const struct example shipped[] = {
    {"",
     X "k = 0.5; z = 0; t = StaticTranspose w order=[1,0]; q = Multiply x k; r = Multiply t k; s = "
       "MatMul q r; p = SoftMax s; n = IsNaN p; g = Select n z p; o = MatMul g w; y = "
       "StaticReshape o shape=[16]",
     "sdpa(t q r s p n g o y)"},
    {"",
     X "k = -1000; s = MatMul x w; i = GenIndex s axis=0; j = GenIndex s axis=1; c = GreaterEqual "
       "i j; m = Select c s k; p = SoftMax m; o = MatMul p w",
     "sdpa(s i j c m p o)"},
    {"",
     X "s = MatMul x w; d = Subtract s w; p = Exp d; dv = MatMul p x; dp = MatMul x x; t = "
       "Multiply x w; r = ReduceSum t axes=[1] keep_dims=1; c = Subtract dp r; ds = Multiply p c; "
       "dq = MatMul ds w; dk = MatMul ds x",
     "sdpa_backward(s d p dv dp t r c ds dq dk)"},
    {"",
     X "g = MatMul x w; s = Sigmoid g; a = Multiply g s; u = MatMul x x; h = Multiply u a; y = "
       "MatMul h w",
     "gated_mlp(g s a u h y)"},
    {"", X "g = MatMul x w; a = GELU g; u = MatMul x x; h = Subtract u a; y = MatMul h w",
     "gated_mlp(g a u h y)"},
    {"",
     X "s = MatMul x w; d = Subtract s w; p = Exp d; dv = MatMul p x; dp = MatMul x x; ds = "
       "SoftMaxBackward dp p; dq = MatMul ds w; dk = MatMul ds x",
     "sdpa_backward(s d p dv dp ds dq dk)"},
    {"", IMAGE "a = Convolution x k1; r = ReLU a; b = Convolution r kd groups=4; s = ReLU b",
     "pointwise_depthwise(a r b s)"},
    {"", IMAGE "a = Convolution x k3; b = Convolution a kd groups=4", "convolution_pair(a b)"},
    {"", IMAGE "a = Convolution x k3; b = Convolution a k3; out a b", "single(a) single(b)",
     "pointwise_depthwise: 'first is pointwise' does not hold"},
    {"",
     IMAGE "a = Convolution x k1; r = ReLU a; b = Convolution r kd groups=4; c = Convolution b k1",
     "inverted_residual(a r b c)"},
    {"", IMAGE "a = Convolution x k3; b = Convolution a kd groups=4; c = Convolution b k1",
     "inverted_residual(a b c)"},
    {"",
     IMAGE
     "u = Interpolate x mode=nearest sizes=[6,6]; j = Concat u x axis=1; c = Convolution j k1",
     "detector_neck(u j c)"},
    {"", X "a = MatMul x w; g = GELU a; b = MatMul g w; s = Add b x", "feed_forward(a g b s)"},
    {"", IMAGE "a = Convolution x k3; r = ReLU a; p = MaxPool r kernel=[2,2]",
     "convolution_pooling(a r p)"},
    {"", IMAGE "a = Convolution x k3; r = ReLU a; p = MaxPool r kernel=[2,2]; out r p",
     "convolution_post_ops(a r) single(p)"},
    {"", IMAGE "a = Convolution x k1; b = Convolution x k1; s = Add a b; r = ReLU s",
     "single(b) convolution_post_ops(a s r)"},
    {"", X "s = Add x w; n = LayerNorm s; g = GELU n", "normalization_post_ops(s n g)"},
    {"", X "s = Add x w; n = LayerNorm s; out s n", "add_normalization(s n)"},
    {"",
     "a b : s8[4,4]; x = Dequantize a " BYTES "; w = Dequantize b " BYTES
     "; m = MatMul x w; q = Quantize m s8 " BYTES "; d = Dequantize q " BYTES
     "; v = Dequantize b " BYTES "; n = MatMul d v",
     "feed_forward(x w m q d v n)"},
    {"",
     "a b : s8[4,4]; x = Dequantize a " BYTES "; w = Dequantize b " BYTES
     "; m = MatMul x w; q = Quantize m s8 " BYTES "; d = Dequantize q " BYTES
     "; s = Add d x; r = Quantize s s8 " BYTES,
     "quantized_residual(x w m q d s r)"},
    {"", "a : s8[4,4]; x = Dequantize a " BYTES "; m = MatMul x x; s = SoftMax x",
     "matmul_post_ops(x m) post_ops(s)"},
};

TEST(shipped_rules_find_their_forms)
{
    rvg_context *context = context_with_rules(NULL);

    for (size_t i = 0; i < COUNT_OF(shipped); i++)
        check(context, &shipped[i]);
    rvg_context_release(context);
}

/* Each rule has room for `most` ops between an Exp and a SoftMax. */
static const struct span {
    const char *rule;
    int most;
} spans[] = {
    {RULE "Exp -> Abs{0,30} -> SoftMax", 30},
    {RULE "Exp -> Abs{0,30} -> Abs? -> Abs{0,3} -> SoftMax", 34},
    {RULE "Exp -> Abs{0,30} -> (Abs -> Abs)? -> SoftMax", 32},
    {RULE "Exp -> (Abs -> Abs){0,15} -> Abs? -> SoftMax", 31},
    {RULE "Exp -> Abs{0,30} -> (Abs? -> SoftMax){1,2}", 31},
    {RULE "head -> SoftMax\n    let: {head: 'Exp -> Abs{0,30}'}", 30},
    {RULE "SoftMax(Exp -> Abs{0,30})", 30},
    {RULE "SoftMax(Exp -> Abs? -> (Abs -> Abs){0,15})", 31},
};

static rvg_partitions *partition_chain(rvg_context *context, int length)
{
    char text[2048] = X "a0 = Exp x";
    size_t end = strlen(text);

    for (int i = 1; i <= length; i++)
        end += snprintf(text + end, sizeof text - end, "; a%d = Abs a%d", i, i - 1);
    snprintf(text + end, sizeof text - end, "; s = SoftMax a%d", length);
    return partition_text(context, text);
}

/* Such attempts are long enough for the matcher to look ahead. */
TEST_SERIES(a_repetition_reaches_just_as_far_as_it_says, COUNT_OF(spans))
{
    rvg_context *context = context_with_rules(spans[_i].rule);

    for (int length = spans[_i].most - 2; length <= spans[_i].most + 2; length++) {
        rvg_partitions *partitions = partition_chain(context, length);

        ck_assert_uint_eq(rvg_partitions_count(partitions),
                          length <= spans[_i].most ? 1 : length + 2);
        rvg_partitions_destroy(partitions);
    }
    rvg_context_release(context);
}

TEST(a_stage_that_is_out_of_reach_is_named)
{
    static const char *const cases[][2] = {
        {RULE "Exp -> Abs{0,30} -> SoftMax", "it wants SoftMax, and found none in reach of Abs"},
        {RULE "SoftMax(Exp -> Abs{0,30})", "it wants Exp, and found none in reach of Abs"},
        {RULE "Exp -> Abs{0,30} -> binary", "the rest of the pattern is not in reach of Abs"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rvg_context *context = context_with_rules(cases[i][0]);
        rvg_partitions *partitions = partition_chain(context, 40);
        const char *said = rvg_partitions_idle_rule(partitions, 0)->check;

        ASSERT(strstr(said, cases[i][1]), "%s: %s", cases[i][0], said);
        rvg_partitions_destroy(partitions);
        rvg_context_release(context);
    }
}

/* Each op reads the two before it, so the paths and the subsets are beyond counting. The SoftMax
 * is in reach, but behind an Abs. */
TEST(a_hopeless_search_ends)
{
    rvg_context *context = context_with_rules(
        RULE "binary{1,60} -> binary{1,60} -> binary{1,60} -> binary{1,60} -> SoftMax");
    rvg_graph *graph = graph_from_text(X);
    rvg_partitions *partitions;

    for (rvg_id id = 0; id < 40; id++)
        ASSERT_OK(rvg_graph_add_op(graph, &(rvg_op_desc){"Add", RVG_INPUTS(id, id + 1)}, NULL));
    ASSERT_OK(rvg_graph_add_op(graph, &(rvg_op_desc){"Abs", RVG_INPUTS(41)}, NULL));
    ASSERT_OK(rvg_graph_add_op(graph, &(rvg_op_desc){"SoftMax", RVG_INPUTS(42)}, NULL));
    ASSERT_OK(rvg_graph_partition(context, graph, &partitions));
    ck_assert_uint_eq(rvg_partitions_count(partitions), 42);
    ck_assert(has_edge(partitions, "limit of steps"));
    rvg_partitions_destroy(partitions);
    rvg_graph_destroy(graph);
    rvg_context_release(context);
}
