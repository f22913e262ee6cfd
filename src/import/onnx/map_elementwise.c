/* Plain elementwise operators, casts and activations. */
#include <float.h>
#include <math.h>

#include "import/onnx/mappings.h"

void onnx_map_directly(struct node *node)
{
    onnx_accept_open(node);
    struct value *inputs[3];
    size_t count = node->source->row->max_inputs;

    for (size_t i = 0; i < count; i++)
        inputs[i] = onnx_input(node, i);
    onnx_give(node, onnx_apply(node, (struct op_call){node->kind, inputs, count}));
}

static struct value *combine_all(struct node *node)
{
    struct value *total = onnx_input(node, 0);

    for (size_t i = 1; i < node->input_count; i++)
        total = APPLY(node, node->kind, total, onnx_input(node, i));
    return total;
}

void onnx_map_variadic(struct node *node)
{
    onnx_accept_open(node);
    if (node->input_count > 2)
        onnx_round_once(node);
    onnx_give(node, combine_all(node));
}

void onnx_map_mean(struct node *node)
{
    onnx_accept_open(node);
    onnx_round_once(node);

    struct value *sum = combine_all(node);

    onnx_give(node, APPLY(node, "Divide", sum, onnx_scalar(node, sum, (float)node->input_count)));
}

void onnx_map_identity(struct node *node)
{
    onnx_give(node, onnx_operand(node, 0));
}

void onnx_map_dropout(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0), *boolean = &(struct value){.desc = {RVG_BOOLEAN}};
    struct ints training = onnx_elements(node, onnx_optional(node, 2));

    onnx_attribute(node, "ratio");
    onnx_attribute(node, "seed");
    onnx_supports(node, !training.count || !training.items[0], "training mode");
    onnx_give(node, x);
    if (onnx_wants(node, 1) && onnx_has_dims(node, x))
        onnx_give(node, onnx_broadcast(node, onnx_scalar(node, node->opset < 10 ? x : boolean, 1),
                                       DIMS(x->desc)));
}

void onnx_read_saturate(struct node *node, rvg_dtype dtype)
{
    onnx_supports(node, onnx_int(node, "saturate", 1) || !onnx_is_f8(dtype), "saturate=0");
}

static void cast_to(struct node *node, rvg_dtype dtype)
{
    onnx_read_saturate(node, dtype);
    onnx_attribute(node, "round_mode"); /* of a type that is not supported */
    onnx_give(node, onnx_wrap(node, onnx_input(node, 0), dtype));
}

void onnx_map_cast(struct node *node)
{
    onnx_accept_open(node);
    rvg_dtype dtype;

    if (onnx_check(node, onnx_dtype(onnx_int(node, "to", 0), &dtype)))
        cast_to(node, dtype);
}

void onnx_map_cast_like(struct node *node)
{
    onnx_accept_open(node);
    cast_to(node, onnx_input(node, 1)->desc.dtype);
}

bool onnx_is_real_literal(const struct value *value)
{
    return value->desc.dtype == RVG_F32 && onnx_is_scalar_constant(value) &&
           !isnan(onnx_load(value, 0).real);
}

static float largest_finite(rvg_dtype dtype)
{
    return dtype == RVG_F16 ? 0x1.ffcp15F : dtype == RVG_BF16 ? 0x1.fep127F : FLT_MAX;
}

static struct value *clamped(struct node *node, struct value *x, float min, float max)
{
    return onnx_apply(node, (struct op_call){"Clamp", OPERANDS(x),
                                             RVG_ATTRS(RVG_FLOAT("min", fminf(min, max)),
                                                       RVG_FLOAT("max", max))});
}

/* A bound that is left out is the type's last finite value. */
void onnx_map_clip(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0), *low = onnx_optional(node, 1);
    struct value *high = onnx_optional(node, 2);
    bool is_real = !onnx_is_integral(x->desc.dtype);
    float last = largest_finite(node->opset < 11 ? RVG_F32 : x->desc.dtype);
    float min = onnx_float(node, "min", -last), max = onnx_float(node, "max", last);

    if (is_real && (!low || onnx_is_real_literal(low)) && (!high || onnx_is_real_literal(high))) {
        onnx_give(node, clamped(node, x, low ? onnx_load(low, 0).real : min,
                                high ? onnx_load(high, 0).real : max));
        return;
    }
    if (low || is_real)
        x = APPLY(node, "Maximum", x, low ? low : onnx_scalar(node, x, min));
    if (high || is_real)
        x = APPLY(node, "Minimum", x, high ? high : onnx_scalar(node, x, max));
    onnx_give(node, x);
}

void onnx_map_is_inf(struct node *node)
{
    onnx_accept_open(node);
    /* An 8-bit float could not hold the infinities to compare with. Nothing equals NaN. */
    struct value *x = onnx_cast(node, onnx_input(node, 0), RVG_F32);
    float low = onnx_int(node, "detect_negative", 1) ? -INFINITY : NAN;
    float high = onnx_int(node, "detect_positive", 1) ? INFINITY : NAN;
    struct value *is_low = APPLY(node, "Equal", x, onnx_scalar(node, x, low));

    onnx_give(node, APPLY(node, "Or", is_low, APPLY(node, "Equal", x, onnx_scalar(node, x, high))));
}

void onnx_map_gelu(struct node *node)
{
    onnx_accept_open(node);
    bool is_tanh = onnx_choice(node, "approximate", (const char *[]){"none", "tanh", NULL});
    rvg_attr mode = RVG_STRING("mode", is_tanh ? "gelu_tanh" : "gelu_erf");

    onnx_give(node,
              onnx_apply(node, (struct op_call){"GELU", OPERANDS(onnx_input(node, 0)), &mode, 1}));
}

static struct value *with_alpha(struct node *node, const char *kind, float fallback)
{
    return onnx_with_parameter(node, kind, onnx_input(node, 0), "alpha",
                               onnx_float(node, "alpha", fallback));
}

void onnx_map_elu(struct node *node)
{
    onnx_accept_open(node);
    onnx_give(node, with_alpha(node, "Elu", 1));
}

void onnx_map_leaky_relu(struct node *node)
{
    onnx_accept_open(node);
    onnx_give(node, with_alpha(node, "LeakyReLU", 0.01F));
}

void onnx_map_swish(struct node *node)
{
    onnx_accept_open(node);
    onnx_give(node, with_alpha(node, "SiLU", 1));
}

void onnx_map_selu(struct node *node)
{
    onnx_accept_open(node);
    onnx_round_once(node);

    struct value *elu = with_alpha(node, "Elu", 1.67326319F);

    onnx_give(node, APPLY(node, "Multiply", elu,
                          onnx_scalar(node, elu, onnx_float(node, "gamma", 1.05070102F))));
}

void onnx_map_celu(struct node *node)
{
    onnx_accept_open(node);
    onnx_round_once(node);

    struct value *x = onnx_input(node, 0);
    float alpha = onnx_float(node, "alpha", 1);
    struct value *scaled = onnx_with(node, "Divide", x, alpha);
    struct value *curve =
        alpha > 0 ? onnx_with_parameter(node, "Elu", scaled, "alpha", 1) : onnx_expm1(node, scaled);
    struct value *y = onnx_with(node, "Multiply", curve, alpha);

    onnx_require(node, alpha != 0, "alpha must not be 0");
    onnx_give(node, alpha > 0 ? y : APPLY(node, "Select", onnx_with(node, "Greater", x, 0), x, y));
}

void onnx_map_prelu(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0), *slope = onnx_input(node, 1);

    onnx_give(node,
              onnx_apply(node, (struct op_call){"PReLU", OPERANDS(x, slope),
                                                RVG_ATTRS(RVG_INT("per_channel_broadcast", 0))}));
}

void onnx_map_hard_sigmoid(struct node *node)
{
    onnx_accept_open(node);
    rvg_attr attrs[] = {RVG_FLOAT("alpha", onnx_float(node, "alpha", 0.2F)),
                        RVG_FLOAT("beta", onnx_float(node, "beta", 0.5F))};

    onnx_give(node, onnx_apply(node, (struct op_call){"HardSigmoid", OPERANDS(onnx_input(node, 0)),
                                                      attrs, LENGTH(attrs)}));
}

void onnx_map_softsign(struct node *node)
{
    onnx_accept_open(node);
    onnx_round_once(node);

    struct value *x = onnx_input(node, 0), *one = onnx_scalar(node, x, 1);

    onnx_give(node, APPLY(node, "Divide", x, APPLY(node, "Add", APPLY(node, "Abs", x), one)));
}

void onnx_map_thresholded_relu(struct node *node)
{
    onnx_accept_open(node);
    onnx_round_once(node);

    struct value *x = onnx_input(node, 0);
    struct value *passes =
        APPLY(node, "Greater", x, onnx_scalar(node, x, onnx_float(node, "alpha", 1)));

    onnx_give(node, APPLY(node, "Select", passes, x, onnx_scalar(node, x, 0)));
}

/* Integers stay exact under a whole bias. */
void onnx_map_shrink(struct node *node)
{
    onnx_accept_open(node);
    onnx_round_once(node);

    rvg_dtype dtype = onnx_input(node, 0)->desc.dtype;
    float bias = onnx_float(node, "bias", 0), lambda = onnx_float(node, "lambd", 0.5F);
    struct value *real = onnx_cast(node, onnx_input(node, 0), RVG_F32);
    bool is_exact = (dtype == RVG_S32 || dtype == RVG_S64) && bias == truncf(bias);
    struct value *x = is_exact ? onnx_input(node, 0) : real;
    struct value *below = onnx_with(node, "Less", real, -lambda);
    struct value *above = onnx_with(node, "Greater", real, lambda);
    struct value *rest =
        APPLY(node, "Select", above, onnx_with(node, "Subtract", x, bias), onnx_scalar(node, x, 0));

    onnx_give(node,
              onnx_wrap(node, APPLY(node, "Select", below, onnx_with(node, "Add", x, bias), rest),
                        dtype));
}
