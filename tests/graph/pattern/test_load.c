/* Reading pattern files: what is accepted, and how mistakes are reported. */
#include <stdio.h>

#include "base/util.h"
#include "support/graph_text.h"

#define RULE "rules:\n  r:\n    "

static rvg_status add(rvg_context *context, const char *text)
{
    return rvg_context_add_pattern_text(context, "f.yaml", text, strlen(text));
}

static const char *const mistakes[][2] = {
    {RULE "fuse: MatMul -> Relu", "f.yaml:3:21: unknown op 'Relu'; the nearest is 'ReLU'"},
    {RULE "fuse: Gemm -> ReLU", "unknown op 'Gemm'; the nearest is 'MatMul'"},
    {RULE "fuse: MatMul -> psot", "unknown op 'psot'; the nearest is 'post'"},
    {RULE "fuse: MatMul -> unary*", "a repetition is written as {0,32}"},
    {RULE "fuse: Exp(x) -> Abs\n    where: x.dim(0.5) == 2", "expected an axis, found '0.5'"},
    {RULE "fuse: Exp -> Abs\n    absorb: [view, Exp -> Abs]", "4:20: expected ops or classes"},
    {RULE "fuse: matmul -> ReLU", "f.yaml:3:11: unknown op 'matmul'; the nearest is 'MatMul'"},
    {RULE "fuse: MatMul -> unnary?", "3:21: unknown op 'unnary'; the nearest is 'unary'"},
    {RULE "fuse: \"MatMul -> SoftMax(axes=1)\"",
     "3:30: unknown attribute 'axes'; the nearest is 'axis'"},
    {RULE "fuse: >\n      MatMul ->\n      GELU(mode=tanh)",
     "5:17: unknown mode 'tanh'; the nearest is 'gelu_tanh'"},
    {RULE "fuse: MatMul -> (ReLU", "3:26: expected ')', found the end"},
    {RULE "fuse: MatMul ReLU", "3:18: expected an operator or the end, found 'ReLU'"},
    {RULE "fuse: MatMul -> ReLU{3,2}", "3:28: expected a count"},
    {RULE "fuse: ReLU(Exp(.))", "3:20: no '->' feeds this '.'"},
    {RULE "fuse: Log -> Add(. | v, _)", "3:18: this needs a '.' in each of its choices"},
    {RULE "fuse: Log -> Abs((v | .) -> Exp)?", "3:18: this needs a '.' in each of its choices"},
    {RULE "fuse: ReLU", "at least two ops"},
    {RULE "fuse: Exp -> ReLU(x, y)", "'ReLU' cannot have 3 inputs"},
    {RULE "fuze: MatMul -> ReLU", "3:5: unknown key 'fuze'; the nearest is 'fuse'"},
    {RULE "fuse: Exp -> Abs\n    fuse: Abs -> Exp",
     "4:5: duplicate key 'fuse'; the first is on line 3"},
    {RULE "fuse: Exp(x) -> Abs\n    where: [y is f32]",
     "4:13: unknown variable 'y'; the nearest is 'x'"},
    {RULE "fuse: Exp(x) -> Abs\n    where: [x is f23]", "unknown type or property 'f23'"},
    {RULE "fuse: Exp(x) -> Abs\n    where: x.rnak == 2", "the nearest is 'rank'"},
    {RULE "fuse: Exp -> Abs\n    priority: high", "4:15: expected a number, found 'high'"},
    {RULE "fuse: Exp -> Abs\n    tile: 0", "4:11: the tile's extent '0' is not an integer from 1"},
    {RULE "fuse: Exp -> Abs\n    tile: [4, 1.5]", "4:15: the tile's extent '1.5' is not"},
    {RULE "fuse: Exp -> Abs\n    tile: [1, 2, 3]", "one or two extents, not 3"},
    {RULE "fuse: Exp -> Abs\n    tile: []", "one or two extents, not 0"},
    {RULE "fuse: Exp -> Abs\n    tile: {rows: 4}", "4:11: expected"},
    {"rules:\n  silu: {tile: 4}", "2:10: only a 'fuse' rule has a tile"},
    {RULE "fuse: Exp -> Abs\n    absorb: Exp -> Abs", "expected ops or classes"},
    {RULE "fuse: Exp(x[a..., b...]) -> Abs", "3:23: a list can hold only one '...'"},
    {RULE "fuse: Exp(x[a...]) + y[a]", "'a' needs its '...'"},
    {RULE "fuse: Exp(x[a]) + y[a...]", "'a' has no '...' where it first stands"},
    {RULE "fuse: Exp(x[a]) + x[b]", "the shape of 'x' can be given only once"},
    {RULE "fuse: Exp[a] -> Abs", "only a tensor's variable can have a shape"},
    {RULE "fuse: Exp(x[x]) -> Abs", "'x' is both a tensor and a dimension"},
    {RULE "fuse: Exp(x[Abs(d)]) -> Abs", "expected an integer, true, false or a formula"},
    {RULE "fuse: StaticReshape(shape=[..., 2]) -> Abs", "in 'shape', '...' needs a name"},
    {RULE "fuse: Exp(x[a...]) -> Abs\n    where: a > 1", "'a' is a run of dimensions"},
    {RULE "fuse: Exp(x) -> Abs\n    where: x.shape + 1 == 2", "a shape can only be compared"},
    {RULE "match: Exp(x)\n    replace: StaticReshape(x, shape=[n])", "unknown variable 'n'"},
    {"rules:\n  fold_pads: {priority: 4}", "'fold_pads' is a pass"},
    {RULE "match: Exp(x)", "needs either 'fuse', or 'match' and 'replace'"},
    {RULE "match: Exp(x)\n    replace: Exp(z)", "4:18: unknown variable 'z'"},
    {RULE "match: Elu(x)\n    replace: x", "needs its attribute 'alpha'"},
    {RULE "match: Exp(x)\n    replace: Exp(x) | x", "cannot hold a choice"},
    {RULE "match: x * s\n    replace: Pow(x, beta=s)", "must say 's is literal'"},
    {"rules:\n  sdpaa: {enabled: false}", "2:3: unknown rule 'sdpaa'; the nearest is 'sdpa'"},
    {"version https://git-lfs.github.com/spec/v1\noid sha256:0", "1:1: this is a Git LFS pointer"},
    {"rule: {}", "1:1: unknown key 'rule'; the nearest is 'rules'"},
    {"define:\n  unused: Exp -> Tnah", "2:18: unknown op 'Tnah'"},
    {RULE "fuse: Exp\xC2\xA0-> Abs", "no-break space"},
    {"rules:\n\tr: {}", "tabs cannot indent"},
    {"rules:\n  a: &a {fuse: Exp -> Abs}\n  b: *a", "3:6: YAML aliases are not read"},
};

TEST(mistakes_are_located_and_change_nothing)
{
    rvg_context *context = context_with_rules(NULL);
    const rvg_rule_info *rules;
    size_t before, after;

    ASSERT_OK(rvg_context_rules(context, &rules, &before));
    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        ASSERT_FAILS(add(context, mistakes[i][0]), RVG_INVALID, mistakes[i][1]);
    ASSERT_FAILS(add(context, "rules: {good: {fuse: Exp -> Abs}, bad: {fuse: 1 +}}"), RVG_INVALID,
                 "1:50");
    ASSERT_FAILS(rvg_context_add_patterns(context, "/no/such.yaml"), RVG_SYSTEM_ERROR,
                 "/no/such.yaml");
    ASSERT_OK(rvg_context_rules(context, &rules, &after));
    ck_assert_uint_eq(after, before);
    rvg_context_release(context);
}

static const char *repeated(const char *start, const char *piece, int count)
{
    static char text[1 << 21];
    char *end = stpcpy(text, start);

    while (count-- > 0)
        end = stpcpy(end, piece);
    return text;
}

TEST(limits_are_stated)
{
    rvg_context *context = context_with_rules(NULL);

    ASSERT_FAILS(add(context, repeated("", "# comment\n", 110000)), RVG_UNSUPPORTED,
                 "1048576 bytes");
    ASSERT_FAILS(add(context, repeated("rules: ", "[", 100000)), RVG_UNSUPPORTED, "nesting");
    ASSERT_FAILS(add(context, repeated(RULE "fuse: ", "(", 1000)), RVG_UNSUPPORTED, "nesting");
    ASSERT_FAILS(add(context, repeated(RULE "fuse: Exp", " -> Exp", 300)), RVG_UNSUPPORTED,
                 "256 ops");
    ASSERT_FAILS(add(context, repeated(RULE "fuse: x", " + x", 9)), RVG_UNSUPPORTED, "8 terms");
    ASSERT_FAILS(add(context, RULE "fuse: (Exp{1,200}){1,200}"), RVG_UNSUPPORTED, "256 ops");
    ASSERT_FAILS(add(context, "define: {a: Exp -> a}"), RVG_UNSUPPORTED, "use itself");
    ASSERT_FAILS(add(context, "define:\n  a(v): v | v | v | v\n" RULE
                              "fuse: Exp -> a(a(a(a(a(a(a(a(Abs(.)))))))))"),
                 RVG_UNSUPPORTED, "1024 terms");
    rvg_context_release(context);
}

TEST(files_read_as_people_save_them)
{
    static const char *const files[] = {
        "\xEF\xBB\xBFrules:\r\n  r:\r\n    fuse: Exp -> Abs\r\n",
        "---\n# mine\nrules:\n\n  r:  # it\n    fuse: 'Exp\t->\tAbs'\n    enabled: True\n...\n",
        "{\"rules\": {\"r\": {\"fuse\": \"Exp->Abs\"}}}",
    };

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        rvg_context *context = context_with_rules(files[i]);
        rvg_partitions *partitions = partition_text(context, "x : f32[2]; a = Exp x; b = Abs a");

        ck_assert_str_eq(summarise_partitions(partitions), "r(a b)");
        rvg_partitions_destroy(partitions);
        rvg_context_release(context);
    }
    rvg_context_release(context_with_rules(""));
}

TEST(utf_16_needs_its_mark)
{
    static const char text[] = "r\0u\0l\0e\0s\0:\0";
    rvg_context *context = context_with_rules(NULL);

    ASSERT_FAILS(rvg_context_add_pattern_text(context, "wide", text, sizeof text - 1), RVG_INVALID,
                 "UTF-16");
    rvg_context_release(context);
}

TEST(a_rule_replaces_or_adjusts_its_namesake)
{
    rvg_context *context = context_with_rules(NULL);
    const rvg_rule_info *rules;
    size_t before, after;

    ASSERT_OK(rvg_context_rules(context, &rules, &before));
    ASSERT_OK(add(context, "rules:\n  sdpa: {fuse: Exp -> Abs, priority: -99}\n  gated_mlp: "
                           "{enabled: false, priority: -100}"));
    ASSERT_OK(rvg_context_rules(context, &rules, &after));
    ck_assert_uint_eq(after, before);
    ck_assert_str_eq(rules[0].kind, "replace");
    while (strcmp(rules[after - 1].kind, "pass") == 0)
        after--;
    ck_assert_str_eq(rules[after - 2].text, "Exp -> Abs");
    ck_assert_str_eq(rules[after - 1].name, "gated_mlp");
    ck_assert(!rules[after - 1].enabled);
    ASSERT_FAILS(rvg_context_enable_rule(context, "gelu", false), RVG_INVALID,
                 "the nearest is 'gelu_");
    rvg_context_release(context);
}

TEST(a_users_rule_outranks_the_shipped_ones_unless_it_gives_a_priority)
{
    static const char graph[] = "x : f32[2,2]; p = MatMul x x; r = ReLU p; s = SoftMax r";
    rvg_context *context = context_with_rules(NULL);
    const rvg_rule_info *rules;
    size_t count;

    ASSERT_OK(add(context, RULE "fuse: MatMul -> post -> SoftMax"));
    ASSERT_OK(add(context, "rules: {q: {match: Abs(Abs(x)), replace: Abs(x)}}"));
    ASSERT_OK(rvg_context_rules(context, &rules, &count));
    for (size_t i = 0; i < count; i++)
        if (strcmp(rules[i].source, "f.yaml") == 0)
            ck_assert(i == 0 || strcmp(rules[i].kind, rules[i - 1].kind) != 0);
    for (int yields = 0; yields < 2; yields++) {
        rvg_partitions *partitions = partition_text(context, graph);

        ck_assert_str_eq(summarise_partitions(partitions),
                         yields ? "matmul_post_ops(p r) single(s)" : "r(p r s)");
        rvg_partitions_destroy(partitions);
        ASSERT_OK(add(context, RULE "priority: 0"));
    }
    rvg_context_release(context);
}
