/* Quantised graphs. Scales are powers of two, so f32 and the reference round alike. */
#include <math.h>

#include "base/util.h"
#include "support/reference_graph.h"

#define F32(...) RVG_DESC(RVG_F32, __VA_ARGS__)

enum { PER_TENSOR = -1, MOST_SCALES = 256 };

struct grid {
    rvg_dtype dtype;
    int axis;
    int64_t group; /* 0 for one scale along the other axes */
    bool symmetric, dynamic;
};

struct quantized_node {
    struct node node, scale, zero;
    struct grid grid;
};

/* Of values that the type holds. */
static struct node cast(struct reference_graph *g, struct node x, rvg_dtype dtype)
{
    rvg_tensor_desc desc = {dtype, RVG_UNKNOWN};
    struct node y = node_op(g, &(rvg_op_desc){"TypeCast", RVG_INPUTS(x.id), .output_descs = &desc});

    memcpy(y.values, x.values, y.count * sizeof *y.values);
    return y;
}

static double lowest_of(rvg_dtype dtype)
{
    return dtype == RVG_S8 || dtype == RVG_S4 ? -ldexp(1, rvg_dtype_bits(dtype) - 1) : 0;
}

static double of_element(const struct quantized_node *q, const struct node *values,
                         const struct node *x, int64_t i)
{
    struct index index = index_of(x, i);

    if (q->grid.axis == PER_TENSOR)
        return values->values[0];
    if (!q->grid.group)
        return values->values[index.at[q->grid.axis]];
    index.at[q->grid.axis] /= q->grid.group;
    return node_at(values, index, x->desc.rank);
}

/* Changing a constant's data is safe here, as nothing has been compiled yet. */
static void set_constant(struct reference_graph *g, struct node *x, int64_t i, double value)
{
    ((float *)rvg_data_bytes(rvg_graph_tensor_data(g->graph, x->id)))[i] = (float)value;
    x->values[i] = value;
}

static struct quantized_node choose_scales(struct reference_graph *g, struct node x,
                                           struct grid grid)
{
    int bits = rvg_dtype_bits(grid.dtype);
    rvg_tensor_desc shape = F32(grid.axis == PER_TENSOR ? 1 : x.desc.dims[grid.axis]);

    if (grid.group) {
        shape = (rvg_tensor_desc){RVG_F32, x.desc.rank};
        memcpy(shape.dims, x.desc.dims, sizeof shape.dims);
        shape.dims[grid.axis] = divide_up(shape.dims[grid.axis], grid.group);
    }
    struct quantized_node q = {x, node_filled(g, shape, 0), node_filled(g, shape, 0), grid};

    for (int64_t i = 0; i < q.scale.count; i++) {
        double middle = lowest_of(grid.dtype) + ldexp(1, bits - 1);

        set_constant(g, &q.scale, i, ldexp(1, (int)random_between(&g->random, 1, 3) - bits));
        set_constant(g, &q.zero, i,
                     grid.symmetric ? 0 : middle + (double)random_between(&g->random, 1, 3));
    }
    q.zero = cast(g, q.zero, grid.dtype);
    return q;
}

static struct node scaling_op(struct reference_graph *g, const struct quantized_node *q,
                              bool quantizes)
{
    static const char *const kinds[2][2] = {{"Dequantize", "Quantize"},
                                            {"DynamicDequantize", "DynamicQuantize"}};
    bool dynamic = q->grid.dynamic || q->grid.group;
    int64_t zeros[MOST_SCALES], groups[] = {1, 1, 1, 1};
    float scales[MOST_SCALES];
    rvg_attr attrs[] = {
        RVG_STRING("qtype", q->grid.axis == PER_TENSOR ? "per_tensor" : "per_channel"),
        RVG_INT("axis", q->grid.axis),
        {"scales", RVG_ATTR_FLOATS, q->scale.count, {.reals = scales}},
        RVG_INT_ARRAY("zps", zeros, q->zero.count)};
    rvg_tensor_desc result = {quantizes ? q->grid.dtype : RVG_F32, RVG_UNKNOWN};

    for (int64_t i = 0; !dynamic && i < q->scale.count; i++) {
        scales[i] = (float)q->scale.values[i];
        zeros[i] = (int64_t)q->zero.values[i];
    }
    if (q->grid.group) {
        groups[q->grid.axis] = q->grid.group;
        attrs[0].value.string = "per_group";
        attrs[1] = RVG_INT_ARRAY("group_shape", groups, q->node.desc.rank);
    }
    return node_op(g, &(rvg_op_desc){kinds[dynamic][quantizes],
                                     .inputs = (rvg_id[]){q->node.id, q->scale.id, q->zero.id},
                                     dynamic ? 3 : 1, attrs, dynamic ? 2 : 4,
                                     .output_descs = &result});
}

/* With the scales and zero points of `q`. */
static struct quantized_node quantize_as(struct reference_graph *g, struct node x,
                                         struct quantized_node q)
{
    double lowest = lowest_of(q.grid.dtype),
           highest = lowest + ldexp(1, rvg_dtype_bits(q.grid.dtype)) - 1;

    q.node = x;
    q.node = scaling_op(g, &q, true);
    for (int64_t i = 0; i < x.count; i++)
        q.node.values[i] =
            fmin(highest, fmax(lowest, nearbyint(x.values[i] / of_element(&q, &q.scale, &x, i) +
                                                 of_element(&q, &q.zero, &x, i))));
    return q;
}

static struct quantized_node quantize(struct reference_graph *g, struct node x, struct grid grid)
{
    return quantize_as(g, x, choose_scales(g, x, grid));
}

static struct node dequantize(struct reference_graph *g, struct quantized_node q)
{
    struct node y = scaling_op(g, &q, false);

    for (int64_t i = 0; i < y.count; i++)
        y.values[i] =
            (q.node.values[i] - of_element(&q, &q.zero, &y, i)) * of_element(&q, &q.scale, &y, i);
    return y;
}

static struct node snap(struct reference_graph *g, struct node x, struct grid grid)
{
    return dequantize(g, quantize(g, x, grid));
}

static const struct grid ACTIVATIONS = {RVG_U8, PER_TENSOR};

static struct node image(struct reference_graph *g, int64_t channels)
{
    return node_transpose(g, snap(g, node_input(g, F32(1, 5, 5, channels)), ACTIVATIONS),
                          (int64_t[]){0, 3, 1, 2});
}

static struct node image_output(struct reference_graph *g, struct node x)
{
    return node_transpose(g, snap(g, x, ACTIVATIONS), (int64_t[]){0, 2, 3, 1});
}

static struct node residual_block(struct reference_graph *g)
{
    struct node x = image(g, 4);
    struct node weights =
        snap(g, node_constant(g, F32(4, 4, 3, 3)), (struct grid){RVG_S8, 0, .symmetric = true});

    return image_output(
        g, node_unary(g, "ReLU", node_binary(g, "Add", node_convolve(g, x, weights, 1), x)));
}

static struct node pooled(struct reference_graph *g)
{
    return image_output(g, node_max_pool(g, image(g, 3), 3, 2));
}

static struct node concatenated(struct reference_graph *g)
{
    return image_output(g, node_concat(g, image(g, 3), image(g, 2), 1));
}

static struct node pooled_on_one_grid(struct reference_graph *g)
{
    struct quantized_node q = quantize(g, node_input(g, F32(1, 5, 5, 3)), ACTIVATIONS);

    q = quantize_as(g, node_transpose(g, dequantize(g, q), (int64_t[]){0, 3, 1, 2}), q);
    q = quantize_as(g, node_max_pool(g, dequantize(g, q), 3, 2), q);
    return node_transpose(g, dequantize(g, q), (int64_t[]){0, 2, 3, 1});
}

static struct node softmax_of_bytes(struct reference_graph *g)
{
    return node_softmax(g, snap(g, node_input(g, F32(3, 37)), ACTIVATIONS), 1);
}

static struct node pooled_globally(struct reference_graph *g)
{
    return node_sum(g, snap(g, node_input(g, F32(7, 19)), ACTIVATIONS), 0, false);
}

static struct node gated_convolution(struct reference_graph *g)
{
    struct node weights =
        snap(g, node_constant(g, F32(4, 4, 3, 3)), (struct grid){RVG_S8, 0, .symmetric = true});
    struct quantized_node sums =
        quantize(g, node_convolve(g, image(g, 4), weights, 1), ACTIVATIONS);
    struct node x = dequantize(g, sums);

    return image_output(
        g, node_binary(g, "Multiply", x, snap(g, node_unary(g, "Abs", x), ACTIVATIONS)));
}

static struct node product_with(struct reference_graph *g, struct node x, struct grid weights)
{
    return node_matmul(g, x, snap(g, node_constant(g, F32(64, 5)), weights));
}

static struct node grouped_weights(struct reference_graph *g)
{
    return product_with(g, node_input(g, F32(2, 64)), (struct grid){RVG_U4, 0, 32});
}

static struct node scales_along_the_sum(struct reference_graph *g)
{
    struct node x = snap(g, node_input(g, F32(2, 64)), (struct grid){RVG_S8, 1});

    return product_with(g, x, (struct grid){RVG_S8, 1});
}

static const struct {
    struct node (*build)(struct reference_graph *g);
    const char *steps;
    const char *last_implementation; /* where the steps do not tell the form */
} cases[] = {
    {residual_block,
     "eltwise+quantize "
     "convolution+multiply+linear+multiplyadd+dequantize+multiplyadd+clamp+quantize "
     "binary+dequantize"},
    {pooled, "eltwise+quantize pooling+dequantize+quantize binary+dequantize"},
    {concatenated, "eltwise+quantize eltwise+quantize binary+dequantize+quantize "
                   "binary+dequantize+quantize binary+dequantize"},
    {pooled_on_one_grid, "eltwise+quantize pooling binary+dequantize"},
    {softmax_of_bytes, "eltwise+quantize softmax+dequantize"},
    {pooled_globally, "eltwise+quantize reduction+dequantize"},
    {gated_convolution,
     "eltwise+quantize convolution+multiplyadd+dequantize+abs+quantize+dequantize+"
     "dequantize+multiply+quantize binary+dequantize"},
    {grouped_weights, "matmul", "scaled"},
    {scales_along_the_sum, "binary+quantize binary+dequantize matmul", "scaled"},
};

TEST_SERIES(quantised_graphs_take_these_steps, COUNT_OF(cases))
{
    struct reference_graph *g = reference_begin(_i);
    rvg_context *context;

    node_output(g, cases[_i].build(g));
    ASSERT_OK(rvg_context_create(NULL, &context));
    rvg_program *program = reference_compile(g, context);
    struct step_summary summary = summarise_steps(program);

    ck_assert_str_eq(summary.text, cases[_i].steps);
    if (cases[_i].last_implementation) {
        const rvg_program_info *info = rvg_program_query(program);

        ck_assert_str_eq(info->steps[info->step_count - 1].implementation,
                         cases[_i].last_implementation);
    }
    rvg_program_destroy(program);
    rvg_context_release(context);
    reference_end(g);
}

static struct node integer_product(struct reference_graph *g)
{
    return product_with(g, snap(g, node_input(g, F32(2, 64)), ACTIVATIONS),
                        (struct grid){RVG_S8, 1});
}

/* The step that is lowered next reads floats through both of its first op's inputs. */
TEST_SERIES(a_chain_before_a_fold_follows_a_step_that_reads_integers, 2)
{
    struct reference_graph *g = reference_begin(_i);
    rvg_context *context;

    node_output(g, (_i ? grouped_weights : integer_product)(g));
    struct node sum = node_binary(g, "Add", node_input(g, F32(3, 9)), node_input(g, F32(3, 9)));

    node_output(g, node_softmax(g, sum, 1));
    ASSERT_OK(rvg_context_create(NULL, &context));
    rvg_program *program = reference_compile(g, context);
    const rvg_program_info *info = rvg_program_query(program);

    ck_assert_str_eq(info->steps[info->step_count - 2].primitive, "matmul");
    ck_assert_str_eq(info->steps[info->step_count - 1].primitive, "softmax");
    rvg_program_destroy(program);
    rvg_context_release(context);
    reference_end(g);
}

/* Mostly along `usual_axis`, as models are. */
static struct node snap_at_random(struct reference_graph *g, struct node x, int usual_axis)
{
    static const rvg_dtype types[] = {RVG_S8, RVG_U8, RVG_S8, RVG_U8, RVG_S8, RVG_S4, RVG_U4};
    struct random *random = &g->random;
    struct grid grid = {types[random_between(random, 0, COUNT_OF(types) - 1)], usual_axis};

    grid.symmetric = random_one_in(random, 3);
    grid.dynamic = random_one_in(random, 3);
    if (random_one_in(random, 3))
        grid.axis = (int)random_between(random, PER_TENSOR, x.desc.rank - 1);
    if (grid.axis != PER_TENSOR && random_one_in(random, 4))
        grid.group = random_between(random, 1, 4);
    return snap(g, x, grid);
}

static struct node weights_at_random(struct reference_graph *g, rvg_tensor_desc shape, int axis)
{
    return snap_at_random(g, (random_one_in(&g->random, 4) ? node_input : node_constant)(g, shape),
                          axis);
}

static struct node grow(struct reference_graph *g, struct node x)
{
    int64_t channels = x.desc.dims[1], width = x.desc.dims[3],
            count = random_between(&g->random, 1, 6);

    switch (random_between(&g->random, 0, 7)) {
    case 0: return node_matmul(g, x, weights_at_random(g, F32(width, count), 1));
    case 1:
        return node_matmul(
            g, x, node_transpose(g, weights_at_random(g, F32(count, width), 0), (int64_t[]){1, 0}));
    case 2: return node_convolve(g, x, weights_at_random(g, F32(count, channels, 3, 3), 0), 1);
    case 3: return node_convolve(g, x, weights_at_random(g, F32(channels, 1, 3, 3), 0), 1);
    case 4: return node_max_pool(g, x, 3, 1);
    case 5: return node_concat(g, x, snap_at_random(g, node_unary(g, "Abs", x), PER_TENSOR), 1);
    case 6: return node_transpose(g, x, (int64_t[]){0, 3, 1, 2});
    default: return node_binary(g, "Add", x, weights_at_random(g, F32(width), PER_TENSOR));
    }
}

TEST_SERIES(random_quantised_graphs_match_the_reference, 4)
{
    enum { GRAPHS_EACH = 20 };
    rvg_context *context;

    ASSERT_OK(
        rvg_context_create(&(rvg_context_options){.threads = 1, .no_fusion = _i == 0}, &context));
    for (int i = 0; i < GRAPHS_EACH; i++) {
        struct reference_graph *g = reference_begin(_i * GRAPHS_EACH + i);
        struct node x = snap_at_random(g, node_input(g, F32(1, 3, 2, 4)), PER_TENSOR);

        for (int layer = 0; layer < 3; layer++) {
            x = snap_at_random(g, grow(g, x), PER_TENSOR);
            if (layer == 2 || random_one_in(&g->random, 5))
                node_output(g, x);
        }
        rvg_program_destroy(reference_compile(g, context));
        reference_end(g);
    }
    rvg_context_release(context);
}
