/* What ONNX Runtime's optimisers fuse around activations, convolutions and products. Each is taken
 * apart into the ops that it was made of, so that the same rules find it. */
#include <string.h>

#include "import/onnx/mappings.h"

struct value *onnx_plus(struct node *node, struct value *x, struct value *addend)
{
    return addend ? APPLY(node, "Add", x, addend) : x;
}

struct value *onnx_times(struct node *node, struct value *x, float factor)
{
    return factor == 1 ? x : APPLY(node, "Multiply", x, onnx_scalar(node, x, factor));
}

struct value *onnx_move_axis(struct node *node, struct value *x, int64_t from, int64_t to)
{
    int64_t order[RVG_MAX_RANK];

    from = onnx_axis(node, from, x->desc.rank);
    to = onnx_axis(node, to, x->desc.rank);
    for (int axis = 0, next = 0; axis < x->desc.rank; axis++) {
        next += next == from;
        order[axis] = axis == to ? from : next++;
    }
    return from == to ? x : onnx_transpose(node, x, (struct ints){order, x->desc.rank});
}

static struct value *gelu(struct node *node, struct value *x, const char *mode)
{
    return onnx_apply(node,
                      (struct op_call){"GELU", OPERANDS(x), RVG_ATTRS(RVG_STRING("mode", mode))});
}

/* The first input plus the second, if there is one. It begins a formula. */
static struct value *biased_input(struct node *node)
{
    onnx_accept_open(node);
    if (onnx_optional(node, 1))
        onnx_round_once(node);
    return onnx_plus(node, onnx_input(node, 0), onnx_optional(node, 1));
}

void onnx_map_bias_gelu(struct node *node)
{
    onnx_give(node, gelu(node, biased_input(node), "gelu_erf"));
}

void onnx_map_fast_gelu(struct node *node)
{
    onnx_give(node, gelu(node, biased_input(node), "gelu_tanh"));
}

void onnx_map_quick_gelu(struct node *node)
{
    onnx_accept_open(node);
    rvg_attr alpha = RVG_FLOAT("alpha", onnx_float(node, "alpha", 1.702F));

    onnx_give(node,
              onnx_apply(node, (struct op_call){"SiLU", OPERANDS(onnx_input(node, 0)), &alpha, 1}));
}

/* The second half of each row gates the first. */
void onnx_map_bias_split_gelu(struct node *node)
{
    struct value *x = biased_input(node);
    int last = onnx_axis(node, -1, x->desc.rank);
    int64_t width = onnx_extent(x, last, last + 1), half = width / 2;

    if (!onnx_require(node, width % 2 == 0, "its rows must have a fixed, even length"))
        return;

    struct value *gate = gelu(node, onnx_slice(node, x, last, half, half), "gelu_erf");

    onnx_give(node, APPLY(node, "Multiply", onnx_slice(node, x, last, 0, half), gate));
}

void onnx_map_bias_add(struct node *node)
{
    struct value *x = biased_input(node);

    onnx_give(node, APPLY(node, "Add", x, onnx_input(node, 2)));
}

/* Rows are all axes from `axis` on. The bias repeats along the inner or the outer of the others,
 * which its shape tells too. */
void onnx_map_bias_softmax(struct node *node)
{
    enum { FLATTENING_OPSET = 11 };

    onnx_attribute(node, "is_inner_broadcast");
    onnx_give(node, onnx_delegate(node, (struct delegation){"Softmax", OPERANDS(biased_input(node)),
                                                            FLATTENING_OPSET}));
}

/* Applies the operator that the attribute `activation` names, if there is one. */
static struct value *activated(struct node *node, struct value *x)
{
    static const char *const functions[] = {
        "Elu",      "HardSigmoid", "HardSwish", "LeakyRelu",       "Relu", "Selu", "Sigmoid",
        "Softplus", "Softsign",    "Tanh",      "ThresholdedRelu", NULL};
    const char *name = onnx_text(node, "activation");

    if (!*name)
        return x;
    if (!onnx_is_among(name, functions))
        onnx_check(node, RVG_FAIL(RVG_UNSUPPORTED, "the activation %s is not supported", name));
    return onnx_delegate(node,
                         (struct delegation){name, OPERANDS(x), .attribute_prefix = "activation_"});
}

/* A convolution has its activation's parameters in one list. */
static struct value *activated_by_list(struct node *node, struct value *x)
{
    static const struct activation {
        const char *name, *kind;
        size_t count;
        const char *parameters[2];
    } activations[] = {{"Clip", "Clamp", 2, {"min", "max"}},
                       {"HardSigmoid", "HardSigmoid", 2, {"alpha", "beta"}},
                       {"LeakyRelu", "LeakyReLU", 1, {"alpha"}}};
    const char *name = onnx_text(node, "activation");
    struct floats given = onnx_float_list(node, "activation_params", NULL);
    const struct activation *found = NULL;
    rvg_attr attrs[2];

    for (size_t i = 0; i < LENGTH(activations); i++)
        found = strcmp(name, activations[i].name) ? found : &activations[i];
    if (!onnx_require(node, given.count == (found ? found->count : 0),
                      "activation_params does not suit the activation '%s'", name) ||
        !found)
        return activated(node, x);
    for (size_t i = 0; i < found->count; i++)
        attrs[i] = RVG_FLOAT(found->parameters[i], given.items[i]);
    return onnx_apply(node, (struct op_call){found->kind, OPERANDS(x), attrs, found->count});
}

enum { SOURCE, WEIGHTS, BIAS, RESIDUAL };

static struct value *convolved(struct node *node, struct value *x, struct value *weights)
{
    return onnx_convolve(node, "Convolution",
                         (struct value *[]){x, weights, onnx_optional(node, BIAS), NULL});
}

void onnx_map_fused_conv(struct node *node)
{
    onnx_accept_open(node);
    struct value *y = convolved(node, onnx_input(node, SOURCE), onnx_input(node, WEIGHTS));

    onnx_give(node, activated_by_list(node, onnx_plus(node, y, onnx_optional(node, RESIDUAL))));
}

/* Its weights are channels-last too. */
void onnx_map_nhwc_conv(struct node *node)
{
    onnx_accept_open(node);
    node->is_channels_last = true;
    onnx_give(node, convolved(node, onnx_input(node, SOURCE),
                              onnx_move_axis(node, onnx_input(node, WEIGHTS), -1, 1)));
}

void onnx_map_nhwc_max_pool(struct node *node)
{
    onnx_accept_open(node);
    node->is_channels_last = true;
    onnx_give(node,
              onnx_delegate(node, (struct delegation){"MaxPool", OPERANDS(onnx_input(node, 0))}));
}

void onnx_map_fused_gemm(struct node *node)
{
    onnx_accept_open(node);
    struct delegation gemm = {"Gemm", OPERANDS(onnx_input(node, SOURCE), onnx_input(node, WEIGHTS),
                                               onnx_optional(node, BIAS))};

    onnx_give(node, activated(node, onnx_delegate(node, gemm)));
}

/* With transBatch, an operand's first axis is its rows. A vector is never transposed. */
void onnx_map_fused_matmul(struct node *node)
{
    static const struct {
        const char *transposes, *moves_batch, *attribute;
    } sides[] = {{"transA", "transBatchA", "transpose_a"},
                 {"transB", "transBatchB", "transpose_b"}};
    float alpha = onnx_float(node, "alpha", 1);
    struct value *operands[2];
    rvg_attr attrs[2];

    onnx_accept_open(node);
    for (size_t i = 0; i < LENGTH(sides); i++) {
        struct value *x = onnx_input(node, i);

        operands[i] = onnx_int(node, sides[i].moves_batch, 0) ? onnx_move_axis(node, x, 0, -2) : x;
        attrs[i] =
            RVG_INT(sides[i].attribute, onnx_int(node, sides[i].transposes, 0) && x->desc.rank > 1);
    }
    if (alpha != 1)
        onnx_round_once(node);
    onnx_give(node,
              onnx_times(node, onnx_apply(node, (struct op_call){"MatMul", operands, 2, attrs, 2}),
                         alpha));
}

void onnx_map_gemm_fast_gelu(struct node *node)
{
    onnx_accept_open(node);
    struct value *y = APPLY(node, "MatMul", onnx_input(node, SOURCE), onnx_input(node, WEIGHTS));

    onnx_give(node, gelu(node, onnx_plus(node, y, onnx_optional(node, BIAS)), "gelu_tanh"));
}

/* Its step may be left out. */
void onnx_map_microsoft_range(struct node *node)
{
    onnx_accept_open(node);
    struct value *start = onnx_input(node, 0), *step = onnx_optional(node, 2);
    struct delegation range = {
        "Range", OPERANDS(start, onnx_input(node, 1), step ? step : onnx_integer(node, start, 1))};

    onnx_give(node, onnx_delegate(node, range));
}
