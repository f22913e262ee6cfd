/* Pad and nearest Interpolate: their values, and the steps that they take. */
#include "base/util.h"
#include "support/reference_graph.h"

#define F32(...) RVG_DESC(RVG_F32, __VA_ARGS__)

enum mode { CONSTANT, EDGE, REFLECT, WRAP, MODES };
static const char *const modes[MODES] = {"constant", "edge", "reflect", "wrap"};

/* -1 for the fill. */
static int64_t source_of(enum mode mode, int64_t at, int64_t size)
{
    while (at < 0 || at >= size) {
        if (mode == CONSTANT)
            return -1;
        if (mode == EDGE || size == 1)
            at = at < 0 ? 0 : size - 1;
        else if (mode == WRAP)
            at += at < 0 ? size : -size;
        else
            at = at < 0 ? -at : 2 * (size - 1) - at;
    }
    return at;
}

static struct node pad(struct reference_graph *g, struct node x, enum mode mode,
                       const int64_t *before, const int64_t *after, const struct node *fill)
{
    rvg_id inputs[] = {x.id, fill ? fill->id : 0};
    int rank = x.desc.rank;
    struct node y = node_op(g, &(rvg_op_desc){"Pad", .inputs = inputs, fill ? 2 : 1,
                                              RVG_ATTRS(RVG_INT_ARRAY("pads_begin", before, rank),
                                                        RVG_INT_ARRAY("pads_end", after, rank),
                                                        RVG_STRING("mode", modes[mode]))});

    for (int64_t i = 0; i < y.count; i++) {
        struct index from = index_of(&y, i);
        bool is_border = false;

        for (int axis = 0; axis < rank; axis++) {
            from.at[axis] = source_of(mode, from.at[axis] - before[axis], x.desc.dims[axis]);
            is_border |= from.at[axis] < 0;
        }
        y.values[i] = !is_border ? node_at(&x, from, rank) : fill ? fill->values[0] : 0;
    }
    return y;
}

/* An NCHW image, by the inputs that `indices` lists for its rows and then for its columns. */
static struct node resize(struct reference_graph *g, struct node x, int64_t rows, int64_t columns,
                          const int64_t *indices)
{
    struct node y = node_op(
        g,
        &(rvg_op_desc){"Interpolate", RVG_INPUTS(x.id),
                       RVG_ATTRS(RVG_INTS("sizes", rows, columns), RVG_STRING("data_format", "NCX"),
                                 RVG_INT_ARRAY("indices", indices, indices ? rows + columns : 0))});

    for (int64_t i = 0; i < y.count; i++) {
        struct index from = index_of(&y, i);

        for (int axis = 2; axis < 4; axis++)
            from.at[axis] =
                indices ? indices[(axis - 2) * rows + from.at[axis]]
                        : (2 * from.at[axis] + 1) * x.desc.dims[axis] / (2 * y.desc.dims[axis]);
        y.values[i] = node_at(&x, from, 4);
    }
    return y;
}

static struct step_summary check(struct reference_graph *g, struct node y)
{
    rvg_context *context;

    node_output(g, y);
    ASSERT_OK(rvg_context_create(&(rvg_context_options){.threads = 1}, &context));
    rvg_program *program = reference_compile(g, context);
    struct step_summary steps = summarise_steps(program);

    rvg_program_destroy(program);
    rvg_context_release(context);
    reference_end(g);
    return steps;
}

TEST_SERIES(borders_of_any_width, 10 * MODES)
{
    struct reference_graph *g = reference_begin(_i);
    rvg_tensor_desc shape = {RVG_F32, 1 + _i / MODES % 3};
    int64_t before[3], after[3];

    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = random_between(&g->random, 1, 4);
        before[axis] = random_one_in(&g->random, 3) ? 0 : random_between(&g->random, 1, 12);
        after[axis] = random_one_in(&g->random, 3) ? 0 : random_between(&g->random, 1, 12);
    }
    struct node x = node_input(g, shape), fill = node_input(g, F32(1));

    ck_assert_ptr_null(strstr(
        check(g, pad(g, x, _i % MODES, before, after, _i % 8 ? NULL : &fill)).text, "gather"));
}

static struct node image(struct reference_graph *g, int64_t size, int64_t channels)
{
    return node_transpose(g, node_input(g, F32(1, size, size, channels)), (int64_t[]){0, 3, 1, 2});
}

static struct node channels_last(struct reference_graph *g, struct node x)
{
    return node_transpose(g, x, (int64_t[]){0, 2, 3, 1});
}

TEST_LOOP(a_producer_writes_between_the_borders, MODES)
{
    static const int64_t widths[] = {0, 0, 1, 2};
    struct reference_graph *g = reference_begin(_i);
    struct node y =
        pad(g, node_convolution(g, image(g, 5, 3), 4, 1, 1, 1), _i, widths, widths, NULL);

    ck_assert_str_eq(check(g, channels_last(g, y)).text, "convolution concat concat concat concat");
}

TEST(a_convolution_takes_two_pads_as_its_own)
{
    static const int64_t rows[] = {0, 0, 1, 0}, columns[] = {0, 0, 0, 2};
    struct reference_graph *g = reference_begin(0);
    struct node y = pad(g, pad(g, image(g, 5, 3), CONSTANT, rows, columns, NULL), CONSTANT, columns,
                        rows, NULL);

    ck_assert_str_eq(check(g, channels_last(g, node_convolution(g, y, 4, 3, 1, 1))).text,
                     "convolution");
}

static const struct {
    int64_t rows, columns, channels;
    const int64_t *indices;
    const char *steps;
} resizes[] = {
    {8, 8, 5, NULL, "reorder"},
    {12, 4, 5, NULL, "reorder"},
    {2, 12, 5, NULL, "reorder"},
    {4, 2, 5, (const int64_t[]){1, 1, 3, 3, 2, 2}, "reorder"},
    {3, 4, 5, NULL, "gather"},
    {3, 7, 5, NULL, "gather gather"},
    {6, 7, 64, NULL, "gather gather"},
    {6, 7, 3, NULL, "gather gather"},
    {4, 4, 5, (const int64_t[]){3, 2, 1, 0, 0, 0, 0, 1}, "gather gather"},
};

TEST_SERIES(a_nearest_resize_takes_these_steps, 2 * COUNT_OF(resizes))
{
    struct reference_graph *g = reference_begin(_i);
    int64_t channels = resizes[_i / 2].channels;
    struct node x = _i % 2 ? image(g, 4, channels) : node_input(g, F32(1, channels, 4, 4));
    struct node y =
        resize(g, x, resizes[_i / 2].rows, resizes[_i / 2].columns, resizes[_i / 2].indices);

    ck_assert_str_eq(check(g, _i % 2 ? channels_last(g, y) : y).text, resizes[_i / 2].steps);
}

TEST(repeats_are_copied_straight_into_a_concatenation)
{
    struct reference_graph *g = reference_begin(0);
    struct node coarse = resize(g, image(g, 3, 4), 6, 6, NULL);
    struct node y = node_concat(g, coarse, node_convolution(g, image(g, 6, 2), 3, 1, 1, 1), 1);

    ck_assert_str_eq(check(g, channels_last(g, y)).text, "reorder convolution");
}

TEST(a_sum_reads_repeats_where_they_lie)
{
    struct reference_graph *g = reference_begin(0);
    struct node coarse = resize(g, image(g, 3, 4), 6, 6, NULL);
    struct node y = node_unary(g, "ReLU", node_binary(g, "Subtract", image(g, 6, 4), coarse));

    ck_assert_str_eq(check(g, channels_last(g, y)).text, "binary+subtract+relu");
}

TEST(a_function_of_repeats_is_computed_before_they_are_made)
{
    struct reference_graph *g = reference_begin(0);
    struct node y = node_unary(g, "Tanh", resize(g, image(g, 3, 4), 6, 9, NULL));

    y = node_binary(g, "Subtract", node_filled(g, F32(1, 1), 2), y);
    ck_assert_str_eq(check(g, channels_last(g, y)).text, "eltwise+tanh+subtract reorder");
}
