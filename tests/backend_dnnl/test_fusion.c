/* The steps that the shipped rules and lowering make of usual graphs. */
#include <math.h>

#include "base/util.h"
#include "support/reference_graph.h"

#define F32(...) RVG_DESC(RVG_F32, __VA_ARGS__)

static struct node dense(struct reference_graph *g, struct node x, int64_t columns)
{
    struct node weights = node_constant(g, F32(x.desc.dims[x.desc.rank - 1], columns));

    return node_binary(g, "Add", node_matmul(g, x, weights), node_constant(g, F32(columns)));
}

static struct node image(struct reference_graph *g, int64_t channels)
{
    return node_transpose(g, node_input(g, F32(1, 6, 6, channels)), (int64_t[]){0, 3, 1, 2});
}

static struct node channels_last(struct reference_graph *g, struct node x)
{
    return node_transpose(g, x, (int64_t[]){0, 2, 3, 1});
}

static struct node residual_block(struct reference_graph *g)
{
    struct node x = image(g, 4);
    struct node y = node_batch_norm(g, node_convolution(g, x, 4, 3, 1, 1), true);

    return channels_last(g, node_unary(g, "ReLU", node_binary(g, "Add", y, x)));
}

static struct node concatenated_branches(struct reference_graph *g)
{
    struct node x = image(g, 3);
    struct node left = node_unary(g, "ReLU", node_convolution(g, x, 4, 1, 1, 1));
    struct node right = node_unary(g, "ReLU", node_convolution(g, x, 5, 3, 1, 1));

    return channels_last(g, node_concat(g, left, right, 1));
}

static struct node dense_block(struct reference_graph *g)
{
    struct node first = node_convolution(g, image(g, 3), 4, 1, 1, 1);
    struct node second = node_convolution(g, first, 2, 3, 1, 1);
    struct node third = node_convolution(g, node_concat(g, first, second, 1), 2, 3, 1, 1);

    return channels_last(g, node_concat(g, node_concat(g, first, second, 1), third, 1));
}

static struct node elementwise_dag(struct reference_graph *g)
{
    struct node x = node_input(g, F32(3, 7)), y = node_input(g, F32(7));
    struct node sum = node_binary(g, "Add", x, y), bent = node_unary(g, "Tanh", sum);

    node_output(g, bent);
    return node_binary(g, "Multiply", bent, node_unary(g, "Abs", sum));
}

static struct node self_attention(struct reference_graph *g, struct node x)
{
    static const int64_t by_head[] = {0, 2, 1, 3}, keys[] = {0, 2, 3, 1};
    struct node heads[3];

    for (int i = 0; i < 3; i++)
        heads[i] = node_transpose(g, node_reshape(g, dense(g, x, 8), F32(1, 5, 2, 4)),
                                  i == 1 ? keys : by_head);
    struct node scores = node_binary(g, "Multiply", node_matmul(g, heads[0], heads[1]),
                                     node_filled(g, F32(1), 0.5f));

    scores = node_binary(g, "Add", scores, node_input(g, F32(1, 1, 1, 5)));
    return node_reshape(
        g, node_transpose(g, node_matmul(g, node_softmax(g, scores, 3), heads[2]), by_head),
        F32(1, 5, 8));
}

static struct node prescaled_attention(struct reference_graph *g)
{
    struct node root = node_filled(g, F32(1), 0.75f);
    struct node queries = node_binary(g, "Multiply", node_input(g, F32(2, 3, 4)), root);
    struct node keys = node_binary(g, "Multiply", node_input(g, F32(2, 4, 5)), root);

    return node_matmul(g, node_softmax(g, node_matmul(g, queries, keys), 2),
                       node_input(g, F32(2, 5, 4)));
}

static struct node causal_attention(struct reference_graph *g)
{
    struct node scores = node_matmul(g, node_input(g, F32(2, 5, 4)), node_input(g, F32(2, 4, 5)));

    scores = node_binary(g, "Multiply", scores, node_filled(g, F32(1), 0.5f));
    struct node is_visible =
        node_binary(g, "GreaterEqual", node_index(g, scores, 1), node_index(g, scores, 2));

    scores = node_select(g, is_visible, scores, node_filled(g, F32(1), -1e9f));
    return node_matmul(g, node_softmax(g, scores, 2), node_input(g, F32(2, 5, 4)));
}

static struct node repeated_heads(struct reference_graph *g)
{
    struct node heads = node_input(g, F32(2, 2, 1, 4, 4));

    return node_reshape(g, node_broadcast(g, heads, F32(2, 2, 3, 4, 4)), F32(2, 6, 4, 4));
}

/* Past 128 queries, the scale stays on the keys. */
static struct node attend_in_groups(struct reference_graph *g, int64_t length)
{
    struct node keys = node_transpose(g, repeated_heads(g), (int64_t[]){0, 1, 3, 2});
    struct node queries = node_input(g, F32(2, 6, length, 4));

    if (length > 128)
        keys = node_binary(g, "Multiply", keys, node_filled(g, F32(1), 0.5f));
    struct node scores =
        node_binary(g, "Add", node_matmul(g, queries, keys), node_input(g, F32(2, 1, length, 4)));

    return node_matmul(g, node_softmax(g, scores, 3), repeated_heads(g));
}

static struct node grouped_queries(struct reference_graph *g)
{
    return attend_in_groups(g, 5);
}

static struct node many_grouped_queries(struct reference_graph *g)
{
    return attend_in_groups(g, 130);
}

static struct node attention_over_merged_heads(struct reference_graph *g)
{
    struct node scores = node_matmul(g, node_input(g, F32(6, 5, 4)), node_input(g, F32(6, 4, 7)));

    scores = node_binary(g, "Add", node_reshape(g, scores, F32(2, 3, 5, 7)),
                         node_input(g, F32(2, 1, 5, 7)));
    return node_matmul(g, node_softmax(g, node_reshape(g, scores, F32(6, 5, 7)), 2),
                       node_input(g, F32(6, 7, 4)));
}

static struct node encoder_half(struct reference_graph *g)
{
    struct node x = node_input(g, F32(1, 5, 8));

    return node_layer_norm(g, node_binary(g, "Add", dense(g, self_attention(g, x), 8), x));
}

static struct node residual_norm(struct reference_graph *g)
{
    return node_layer_norm(
        g, node_binary(g, "Add", node_input(g, F32(3, 9)), node_input(g, F32(3, 9))));
}

static struct node masked_softmax(struct reference_graph *g)
{
    return node_softmax(g, node_binary(g, "Add", node_input(g, F32(9)), node_input(g, F32(3, 9))),
                        1);
}

static struct node squared_differences(struct reference_graph *g, struct node difference, int axis)
{
    return node_sum(g, node_binary(g, "Multiply", difference, difference), axis, true);
}

static struct node differences_read_twice(struct reference_graph *g)
{
    struct node d = node_binary(g, "Subtract", node_input(g, F32(5, 9)), node_input(g, F32(5, 9)));

    return node_binary(g, "Multiply", d, node_unary(g, "Tanh", squared_differences(g, d, 1)));
}

static struct node differences_of_all_pairs(struct reference_graph *g)
{
    return squared_differences(
        g, node_binary(g, "Subtract", node_input(g, F32(5, 1, 9)), node_input(g, F32(4, 9))), 2);
}

static struct node kept_logits(struct reference_graph *g)
{
    struct node logits = node_unary(g, "Tanh", node_input(g, F32(4, 9)));

    node_output(g, logits);
    return node_softmax(g, logits, 0);
}

/* The operand has no strides over [6, 20], so the fold runs over [2, 3, 4, 5]. */
static struct node merged_after_adding(struct reference_graph *g)
{
    return node_reshape(
        g, node_binary(g, "Add", node_input(g, F32(2, 3, 4, 5)), node_input(g, F32(2, 1, 4, 1))),
        F32(6, 20));
}

static struct node sum_over_merged_axes(struct reference_graph *g)
{
    return node_unary(g, "Tanh", node_sum(g, merged_after_adding(g), 0, false));
}

static struct node norm_over_merged_axes(struct reference_graph *g)
{
    return node_layer_norm(g, merged_after_adding(g));
}

static struct node softmax_over_split_axes(struct reference_graph *g)
{
    struct node x = node_binary(g, "Add", node_input(g, F32(3, 20)), node_input(g, F32(20)));

    return node_softmax(g, node_reshape(g, x, F32(3, 4, 5)), 1);
}

static struct node exported_group_norm(struct reference_graph *g)
{
    struct node x = node_reshape(g, node_convolution(g, image(g, 3), 6, 1, 1, 1), F32(1, 2, 108));
    struct node ones = node_filled(g, F32(2), 1), zeros = node_filled(g, F32(2), 0);
    struct node y =
        node_op(g, &(rvg_op_desc){"GroupNorm", RVG_INPUTS(x.id, ones.id, zeros.id),
                                  RVG_ATTRS(RVG_INT("groups", 2), RVG_STRING("data_format", "NCX"),
                                            RVG_INT("keep_stats", false))});

    for (int64_t i = 0, size = x.desc.dims[2]; i < x.count; i++) {
        const double *group = x.values + i / size * size;
        double mean = 0, square = 0;

        for (int64_t j = 0; j < size; j++) {
            mean += group[j] / size;
            square += group[j] * group[j] / size;
        }
        y.values[i] = (x.values[i] - mean) / sqrt(square - mean * mean + 1e-5);
    }
    return channels_last(g, node_binary(g, "Multiply", node_reshape(g, y, F32(1, 6, 6, 6)),
                                        node_constant(g, F32(6, 1, 1))));
}

static struct node gated_mlp(struct reference_graph *g)
{
    struct node x = node_input(g, F32(3, 6));
    struct node gate = node_unary(g, "Tanh", node_matmul(g, x, node_constant(g, F32(6, 10))));
    struct node up = node_matmul(g, x, node_constant(g, F32(6, 10)));

    return node_matmul(g, node_binary(g, "Multiply", gate, up), node_constant(g, F32(10, 6)));
}

static struct node constant_branch(struct reference_graph *g)
{
    struct node constant = node_unary(g, "Tanh", dense(g, node_constant(g, F32(2, 3)), 4));

    return node_binary(g, "Subtract", node_input(g, F32(2, 4)), constant);
}

static const struct {
    struct node (*build)(struct reference_graph *g);
    const char *steps;
} cases[] = {
    {residual_block, "convolution+add+relu"},
    {concatenated_branches, "convolution+relu convolution+relu"},
    {dense_block, "convolution convolution convolution"},
    {prescaled_attention, "[matmul+multiply softmax matmul]"},
    {causal_attention, "[matmul+multiply softmax+typecast+typecast+greaterequal+select matmul]"},
    {grouped_queries, "[matmul+add softmax matmul]"},
    {many_grouped_queries, "[eltwise+multiply matmul+add softmax matmul]"},
    {attention_over_merged_heads, "[matmul softmax+add matmul]"},
    {elementwise_dag, "binary+add+tanh+abs+multiply"},
    {encoder_half,
     "matmul+add matmul+add matmul+add [matmul+multiply+add softmax matmul] matmul+add+add "
     "normalization"},
    {residual_norm, "normalization+add"},
    {masked_softmax, "softmax+add"},
    {differences_read_twice, "[reduction+subtract+multiply+tanh binary+multiply]"},
    {differences_of_all_pairs, "reduction+subtract+multiply"},
    {kept_logits, "softmax+tanh"},
    {sum_over_merged_axes, "reduction+add+tanh"},
    {norm_over_merged_axes, "normalization+add"},
    {softmax_over_split_axes, "softmax+add"},
    {exported_group_norm, "convolution normalization+multiply"},
    {gated_mlp, "[matmul matmul+tanh+multiply matmul]"},
    {constant_branch, "binary+subtract"},
};

/* These graphs are so small that the cost rule would make no loop. */
static rvg_program *compile(struct reference_graph *g, bool no_fusion)
{
    static const char tiles[] =
        "rules: {sdpa: {tile: 2}, gated_mlp: {tile: 2}, "
        "distances: {fuse: Subtract -> Multiply -> ReduceSum -> post, tile: 2}}";
    rvg_context *context;

    ASSERT_OK(rvg_context_create(&(rvg_context_options){.no_fusion = no_fusion}, &context));
    ASSERT_OK(rvg_context_add_pattern_text(context, "tiles", tiles, strlen(tiles)));
    rvg_program *program = reference_compile(g, context);

    rvg_context_release(context);
    return program;
}

TEST_SERIES(usual_graphs_take_these_steps, COUNT_OF(cases))
{
    struct reference_graph *g = reference_begin(_i);

    node_output(g, cases[_i].build(g));
    rvg_program *program = compile(g, false);
    struct step_summary summary = summarise_steps(program);

    ck_assert_str_eq(summary.text, cases[_i].steps);
    rvg_program_destroy(program);
    rvg_program_destroy(compile(g, true));
    reference_end(g);
}

TEST(a_long_chain_is_split_after_32_post_ops)
{
    struct reference_graph *g = reference_begin(0);
    struct node c = node_input(g, F32(2, 5));
    struct node y = node_matmul(g, node_input(g, F32(2, 3)), node_constant(g, F32(3, 5)));

    for (int i = 0; i < 41; i++)
        y = node_binary(g, "Subtract", c, y);
    node_output(g, y);
    rvg_program *program = compile(g, false);
    const rvg_program_info *info = rvg_program_query(program);

    ck_assert_uint_eq(info->step_count, 2);
    ck_assert_uint_eq(info->steps[0].post_op_count, 32);
    ck_assert_uint_eq(info->steps[1].post_op_count, 9);
    rvg_program_destroy(program);
    reference_end(g);
}
