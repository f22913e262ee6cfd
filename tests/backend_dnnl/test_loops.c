/* Attention, gated MLPs and windows after a convolution, as loops with small tiles. */
#include <math.h>
#include <stdio.h>

#include "base/util.h"
#include "support/graph_text.h"
#include "support/random_graph.h"

#define F32(...) RVG_DESC(RVG_F32, __VA_ARGS__)

enum { FIXED_TILES = 3 };

/* The whole graph is one partition. The cost rule's tile and each fixed one give the reference's
 * values, in the same bits. It returns how many of the fixed ones make all steps one loop. */
static int check_tiles(struct reference_graph *g, struct node y)
{
    static const char *const tiles[] = {"", ", tile: 1", ", tile: [3, 16]", ", tile: 7"};
    uint64_t bits = 0;
    int loops = 0;

    node_output(g, y);
    for (size_t i = 0; i < COUNT_OF(tiles); bits = g->bits, i++) {
        char rules[160];

        snprintf(
            rules, sizeof rules,
            "rules: {all: {fuse: '(feeders | MatMul | SoftMax | Convolution | MaxPool){2,32}'%s}}",
            tiles[i]);
        rvg_context *context = context_with_threads(rules, 1 + (int)i % 3);
        rvg_program *program = reference_compile(g, context);
        struct step_summary steps = summarise_steps(program);

        ASSERT(!i || g->bits == bits, "%s changes bits", rules);
        loops += i && steps.text[0] == '[' && !strchr(steps.text, ']')[1];
        rvg_program_destroy(program);
        rvg_context_release(context);
    }
    reference_end(g);
    return loops;
}

static const struct attention {
    int64_t batch, heads, queries, keys, depth, width;
} attentions[] = {
    {1, 1, 1, 1, 1, 1},    {1, 4, 1, 37, 16, 16},  {2, 3, 7, 7, 5, 9},  {1, 2, 41, 33, 8, 32},
    {1, 2, 11, 130, 4, 3}, {2, 1, 13, 65, 33, 41}, {3, 2, 5, 70, 3, 1}, {1, 1, 1, 50, 4, 6},
};

/* In any layout, and at times shared by the heads. */
static struct node operand(struct reference_graph *g, const struct attention *a, int64_t rows,
                           int64_t columns, bool is_shared)
{
    return node_input(g, random_strides(g, F32(a->batch, is_shared ? 1 : a->heads, rows, columns)));
}

TEST_SERIES(attention_of_any_shape, 2 * COUNT_OF(attentions))
{
    const struct attention *a = &attentions[_i / 2];
    struct reference_graph *g = reference_begin(_i);
    struct node queries = operand(g, a, a->queries, a->depth, false);
    struct node scores = node_matmul(g, queries, operand(g, a, a->depth, a->keys, _i % 2));

    if (_i % 3)
        scores = node_binary(g, "Add", scores, node_input(g, F32(a->batch, 1, 1, a->keys)));
    struct node values = operand(g, a, a->keys, a->width, _i % 2);
    int loops = check_tiles(g, node_matmul(g, node_softmax(g, scores, 3), values));

    ck_assert(loops == FIXED_TILES || a->batch * a->heads * a->queries == 1);
}

/* Row 0 is all masked, row 1 holds a NaN, and row 2 is masked but for its last key. */
TEST_LOOP(masked_rows_follow_the_mode, 2)
{
    enum { QUERIES = 9, KEYS = 70 };
    struct reference_graph *g = reference_begin(_i);
    struct node mask = node_input(g, F32(QUERIES, KEYS)), queries = node_input(g, F32(QUERIES, 4));

    for (int key = 0; key < KEYS; key++) {
        mask.values[key] = -INFINITY;
        mask.values[2 * KEYS + key] = key < KEYS - 1 ? -INFINITY : 0;
    }
    mask.values[KEYS + 40] = NAN;
    struct node scores =
        node_binary(g, "Add", node_matmul(g, queries, node_input(g, F32(4, KEYS))), mask);
    struct node weights = node_softmax(g, scores, 1);

    if (_i) {
        rvg_op_desc zeroing = {"SoftMax", RVG_INPUTS(scores.id),
                               RVG_ATTRS(RVG_STRING("mode", "inf_as_zero"))};

        weights.id = node_op(g, &zeroing).id;
        memset(weights.values, 0, KEYS * sizeof *weights.values);
    }
    ck_assert(check_tiles(g, node_matmul(g, weights, node_input(g, F32(KEYS, 5)))) == FIXED_TILES);
}

TEST_SERIES(gated_mlp_of_any_shape, 8)
{
    static const struct {
        int64_t batch, rows, width, hidden, columns;
    } shapes[] = {{1, 1, 9, 70, 5}, {1, 19, 7, 131, 40}, {3, 2, 33, 17, 1}, {2, 8, 1, 1, 35}};
    struct reference_graph *g = reference_begin(_i);
    struct node (*weights)(struct reference_graph *, rvg_tensor_desc) =
        _i % 2 ? node_input : node_constant;
    int64_t rows = shapes[_i / 2].rows, width = shapes[_i / 2].width,
            hidden = shapes[_i / 2].hidden;
    struct node x = node_input(g, F32(shapes[_i / 2].batch, rows, width));
    struct node gate = node_unary(g, "Tanh", node_matmul(g, x, weights(g, F32(width, hidden))));
    struct node gated =
        node_binary(g, "Multiply", gate, node_matmul(g, x, weights(g, F32(width, hidden))));
    int loops =
        check_tiles(g, node_matmul(g, gated, weights(g, F32(hidden, shapes[_i / 2].columns))));

    ck_assert(loops == FIXED_TILES || rows == 1);
}

/* The wide rows of an image whose channels come last, as a convolution likes them. */
static struct node widened(struct reference_graph *g, int64_t channels, int64_t height,
                           int64_t width)
{
    struct node x = node_input(g, F32(1, height, width, 2));

    if (channels == 35)
        x.values[2 * (width + 1)] = -NAN;
    x = node_transpose(g, x, (int64_t[]){0, 3, 1, 2});
    return node_unary(g, "ReLU", node_convolution(g, x, channels, 1, 1, 1));
}

static int check_image(struct reference_graph *g, struct node y)
{
    return check_tiles(g, node_transpose(g, y, (int64_t[]){0, 2, 3, 1}));
}

/* The ring wraps round, channels go block by block, and a maximum after a ReLU keeps NaN. */
TEST_SERIES(a_window_follows_a_convolution, 12)
{
    static const int64_t shapes[][3] = {{1, 23, 90}, {290, 5, 2}, {35, 13, 9}};
    const int64_t *shape = shapes[_i / 4], stride = 1 + _i / 2 % 2;
    struct reference_graph *g = reference_begin(_i);
    struct node x = widened(g, shape[0], shape[1], shape[2]);
    struct node y = _i % 2 ? node_max_pool(g, x, 3, stride)
                           : node_convolution(g, x, shape[0], 3, stride, shape[0]);

    ck_assert_int_eq(check_image(g, y), FIXED_TILES);
}

/* A tile of channels has only its own part of the weights. */
TEST(a_loop_computes_the_weights_of_a_depthwise_filter)
{
    struct reference_graph *g = reference_begin(0);
    struct node weights = node_unary(g, "Tanh", node_input(g, F32(300, 1, 3, 3)));

    ck_assert_int_gt(check_image(g, node_convolve(g, widened(g, 300, 7, 4), weights, 1)), 0);
}
