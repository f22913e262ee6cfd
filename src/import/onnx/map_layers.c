/* Gemm and normalisation. */
#include <inttypes.h>
#include <string.h>

#include "import/onnx/mappings.h"

void onnx_map_gemm(struct node *node)
{
    onnx_accept_open(node);
    struct value *a = onnx_input(node, 0), *b = onnx_input(node, 1), *c = onnx_optional(node, 2);
    float alpha = onnx_float(node, "alpha", 1), beta = onnx_float(node, "beta", 1);
    bool transpose_a = onnx_int(node, "transA", 0) && a->desc.rank > 1,
         transpose_b = onnx_int(node, "transB", 0);

    if (alpha != 1 || (c && beta != 0 && beta != 1))
        onnx_round_once(node);

    struct value *addend = c && beta != 0 ? onnx_times(node, c, beta) : NULL;
    struct op_call product = {
        "MatMul", OPERANDS(a, b, alpha == 1 ? addend : NULL),
        RVG_ATTRS(RVG_INT("transpose_a", transpose_a), RVG_INT("transpose_b", transpose_b))};

    onnx_require(node,
                 (node->opset < 29 ? a->desc.rank == 2 : a->desc.rank > 0) && b->desc.rank == 2,
                 "B must have rank 2, and so must A before opset 29");

    struct value *y = onnx_times(node, onnx_apply(node, product), alpha);

    onnx_give(node, addend && alpha != 1 ? APPLY(node, "Add", y, addend) : y);
}

void onnx_map_lrn(struct node *node)
{
    onnx_accept_open(node);
    rvg_attr attrs[] = {RVG_INT("size", onnx_int(node, "size", 0)),
                        RVG_FLOAT("alpha", onnx_float(node, "alpha", 1e-4F)),
                        RVG_FLOAT("beta", onnx_float(node, "beta", 0.75F)),
                        RVG_FLOAT("k", onnx_float(node, "bias", 1)),
                        RVG_STRING("data_format", "NCX")};

    onnx_give(node, onnx_apply(node, (struct op_call){"LRN", OPERANDS(onnx_input(node, 0)), attrs,
                                                      LENGTH(attrs)}));
}

static float read_epsilon(struct node *node)
{
    return onnx_float(node, "epsilon", 1e-5F);
}

enum { MEAN = 3, VARIANCE, BATCH_NORM_INPUTS };

/* Puts the batch's own statistics among the inputs, and gives the running ones after an update. */
static void use_batch_statistics(struct node *node, struct value **inputs, struct value *running[2])
{
    const unsigned axes = ~(1U << 1);
    float momentum = onnx_float(node, "momentum", 0.9F);
    struct value *x = inputs[0];
    struct value *mean = onnx_reduce(node, "ReduceMean", x, axes, true);
    struct value *squares = APPLY(node, "SquaredDifference", x, mean);
    struct value *current[] = {mean, onnx_reduce(node, "ReduceMean", squares, axes, true)};

    for (int i = 0; i < 2; i++) {
        struct value *old = inputs[MEAN + i];
        struct value *own = onnx_reshape(node, current[i], INTS(-1));

        running[i] =
            APPLY(node, "Add", APPLY(node, "Multiply", old, onnx_scalar(node, old, momentum)),
                  APPLY(node, "Multiply", own, onnx_scalar(node, own, 1 - momentum)));
        inputs[MEAN + i] = own;
    }
}

/* Networks that standardise their weights, such as NFNet and BiT, are exported in training mode. */
void onnx_map_batch_norm(struct node *node)
{
    onnx_accept_open(node);
    struct value *inputs[BATCH_NORM_INPUTS], *running[2] = {0};
    bool trains = onnx_int(node, "training_mode", 0);
    struct op_call norm = {
        "BatchNormInference", inputs, LENGTH(inputs),
        RVG_ATTRS(RVG_FLOAT("epsilon", read_epsilon(node)), RVG_STRING("data_format", "NCX")),
        onnx_input(node, 0)->desc.dtype};

    for (size_t i = 0; i < LENGTH(inputs); i++)
        inputs[i] = onnx_input(node, i);
    onnx_attribute(node, "momentum");
    onnx_supports(node, onnx_int(node, "spatial", 1), "spatial=0");
    onnx_supports(node, trains || node->output_count == 1, "training mode before opset 14");
    if (trains) {
        onnx_round_once(node);
        use_batch_statistics(node, inputs, running);
    }
    onnx_give(node, onnx_apply(node, norm));
    for (size_t i = 0; trains && i < LENGTH(running); i++)
        onnx_give_as(node, running[i], onnx_input(node, MEAN + i)->desc.dtype);
}

/* Statistics are computed in f32, which is the default and no less than any other choice here. */
static rvg_dtype read_stash_type(struct node *node)
{
    int64_t code = onnx_int(node, "stash_type", 1);
    rvg_dtype dtype = RVG_F32;

    if (node->status == RVG_OK && code) /* some files have 0, for no choice */
        onnx_check(node, onnx_dtype(code, &dtype));
    return dtype;
}

static void give_statistics(struct node *node, struct value *x, int axis, float epsilon)
{
    onnx_round_once(node);

    struct value *mean = onnx_reduce(node, "ReduceMean", x, ~0U << axis, true);

    onnx_give_as(node, mean, read_stash_type(node));
    if (!onnx_wants(node, 2))
        return;

    struct value *squares = APPLY(node, "SquaredDifference", x, mean);
    struct value *variance = onnx_reduce(node, "ReduceMean", squares, ~0U << axis, true);

    variance = APPLY(node, "Add", variance, onnx_scalar(node, variance, epsilon));
    onnx_give_as(node, APPLY(node, "Reciprocal", APPLY(node, "Sqrt", variance)),
                 read_stash_type(node));
}

void onnx_map_layer_norm(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0), *gamma = onnx_input(node, 1);
    struct value *beta = onnx_optional(node, 2);
    int axis = onnx_axis(node, onnx_int(node, "axis", -1), x->desc.rank);
    float epsilon = read_epsilon(node);
    struct op_call norm = {"LayerNorm", OPERANDS(x, gamma, beta),
                           RVG_ATTRS(RVG_INT("begin_norm_axis", axis),
                                     RVG_FLOAT("epsilon", epsilon), RVG_INT("keep_stats", false))};

    read_stash_type(node);
    onnx_give(node, onnx_apply(node, norm));
    if (onnx_wants(node, 1) || onnx_wants(node, 2))
        give_statistics(node, x, axis, epsilon);
}

void onnx_map_rms_norm(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0), *gamma = onnx_input(node, 1);
    int axis = onnx_axis(node, onnx_int(node, "axis", -1), x->desc.rank);
    struct op_call norm = {
        "RMSNorm", OPERANDS(x, gamma),
        RVG_ATTRS(RVG_INT("begin_norm_axis", axis), RVG_FLOAT("epsilon", read_epsilon(node))),
        gamma->desc.dtype};

    read_stash_type(node);
    onnx_give(node, onnx_apply(node, norm));
}

/* The first input, the other operand of a residual add, and the bias of one of them. */
static struct value *skip_sum(struct node *node, struct value *skip, size_t bias_input)
{
    onnx_round_once(node);

    struct value *sum = APPLY(node, "Add", onnx_input(node, 0), skip);

    return onnx_plus(node, sum, onnx_optional(node, bias_input));
}

/* Outputs 1 and 2 are statistics, and output 3 is the sum that was normalised. */
static void give_skip_norm(struct node *node, const char *kind, struct value *beta,
                           size_t bias_input)
{
    onnx_accept_open(node);
    struct value *sum = skip_sum(node, onnx_input(node, 1), bias_input);
    float epsilon = onnx_float(node, "epsilon", 1e-12F);
    struct op_call norm = {kind, OPERANDS(sum, onnx_input(node, 2), beta),
                           RVG_ATTRS(RVG_FLOAT("epsilon", epsilon), RVG_INT("keep_stats", false)),
                           onnx_input(node, 0)->desc.dtype};
    /* First, so that it is stored as the norm reads it. */
    struct value *stored = onnx_wants(node, 3) ? onnx_rounded(node, sum) : NULL;

    onnx_give(node, onnx_apply(node, norm));
    if (!strcmp(kind, "LayerNorm") && (onnx_wants(node, 1) || onnx_wants(node, 2)))
        give_statistics(node, sum, onnx_axis(node, -1, sum->desc.rank), epsilon);
    while (node->outputs_given < 3)
        onnx_give(node, NULL);
    onnx_give(node, stored);
}

void onnx_map_skip_layer_norm(struct node *node)
{
    give_skip_norm(node, "LayerNorm", onnx_optional(node, 3), 4);
}

void onnx_map_skip_rms_norm(struct node *node)
{
    give_skip_norm(node, "RMSNorm", NULL, 3);
}

static struct value *group_norm(struct node *node, struct value *x, struct value *gamma,
                                struct value *beta, int64_t groups)
{
    struct op_call norm = {"GroupNorm", OPERANDS(x, gamma, beta),
                           RVG_ATTRS(RVG_INT("groups", groups),
                                     RVG_FLOAT("epsilon", read_epsilon(node)),
                                     onnx_data_format(node), RVG_INT("keep_stats", false))};

    return onnx_apply(node, norm);
}

static void give_group_norm(struct node *node, struct value *gamma, struct value *beta,
                            int64_t groups)
{
    onnx_give(node, group_norm(node, onnx_input(node, 0), gamma, beta, groups));
}

/* ONNX Runtime's, which is channels-last unless it says otherwise, and may end in a SiLU. */
static void give_activated_group_norm(struct node *node, struct value *x)
{
    int64_t activation = onnx_int(node, "activation", 0);

    node->is_channels_last = onnx_int(node, "channels_last", 1);
    onnx_require(node, activation == 0 || activation == 1, "activation is %" PRId64, activation);
    x = group_norm(node, x, onnx_input(node, 1), onnx_input(node, 2), onnx_int(node, "groups", 0));
    onnx_give(node, activation ? APPLY(node, "SiLU", x) : x);
}

void onnx_map_microsoft_group_norm(struct node *node)
{
    onnx_accept_open(node);
    onnx_round_once(node);
    give_activated_group_norm(node, onnx_input(node, 0));
}

/* The skip may be one row of channels for each image. Output 1 is the sum. */
void onnx_map_skip_group_norm(struct node *node)
{
    onnx_accept_open(node);
    struct value *skip = onnx_input(node, 3);

    onnx_supports(node, onnx_int(node, "channels_last", 1), "channels_last=0");
    if (skip->desc.rank == 2)
        skip = onnx_reshape(node, skip, INTS(skip->desc.dims[0], 1, 1, skip->desc.dims[1]));

    struct value *sum = skip_sum(node, skip, 4);

    give_activated_group_norm(node, sum);
    onnx_give(node, sum);
}

/* Before opset 21 the scale and the bias have one element for each group. */
static struct value *per_channel(struct node *node, size_t input, int64_t groups)
{
    struct value *x = onnx_input(node, 0), *values = onnx_input(node, input);
    int64_t channels = x->desc.dims[1];

    if (node->opset >= 21 || values->desc.dims[0] == channels ||
        (onnx_extent(x, 1, 2) == RVG_UNKNOWN && !onnx_has_shape(node, x)))
        return values;
    values = onnx_reshape(node, values, INTS(groups, 1));
    values = onnx_broadcast(node, values, INTS(groups, channels / groups));
    return onnx_reshape(node, values, INTS(channels));
}

void onnx_map_group_norm(struct node *node)
{
    onnx_accept_open(node);
    int64_t groups = onnx_int(node, "num_groups", 0);

    read_stash_type(node);
    if (!onnx_require(node, groups > 0, "num_groups is %" PRId64, groups))
        return;

    struct value *gamma = per_channel(node, 1, groups);

    give_group_norm(node, gamma, per_channel(node, 2, groups), groups);
}

void onnx_map_instance_norm(struct node *node)
{
    onnx_accept_open(node);
    struct value *gamma = onnx_input(node, 1);

    onnx_has_shape(node, gamma);
    give_group_norm(node, gamma, onnx_input(node, 2), gamma->desc.dims[0]);
}
