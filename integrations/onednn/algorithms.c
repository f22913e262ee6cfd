/* oneDNN's eltwise and binary algorithms, as ops. */
#include "onednn/primitives.h"

static const struct algorithm {
    dnnl_alg_kind_t algorithm;
    const char *kind;
    const char *alpha, *beta; /* the attributes that take them */
    const char *mode;
} eltwise[] = {
    {dnnl_eltwise_abs, "Abs"},
    {dnnl_eltwise_clip, "Clamp", "min", "max"},
    {dnnl_eltwise_clip_v2, "Clamp", "min", "max"},
    {dnnl_eltwise_clip_v2_use_dst_for_bwd, "Clamp", "min", "max"},
    {dnnl_eltwise_elu, "Elu", "alpha"},
    {dnnl_eltwise_elu_use_dst_for_bwd, "Elu", "alpha"},
    {dnnl_eltwise_exp, "Exp"},
    {dnnl_eltwise_exp_use_dst_for_bwd, "Exp"},
    {dnnl_eltwise_gelu_erf, "GELU"},
    {dnnl_eltwise_gelu_tanh, "GELU", .mode = "gelu_tanh"},
    {dnnl_eltwise_hardsigmoid, "HardSigmoid", "alpha", "beta"},
    {dnnl_eltwise_hardswish, "ScaledHardSwish", "alpha", "beta"},
    {dnnl_eltwise_linear, "Linear", "alpha", "beta"},
    {dnnl_eltwise_log, "Log"},
    {dnnl_eltwise_logistic, "Sigmoid"},
    {dnnl_eltwise_logistic_use_dst_for_bwd, "Sigmoid"},
    {dnnl_eltwise_mish, "Mish"},
    {dnnl_eltwise_pow, "ScaledPow", "alpha", "beta"},
    {dnnl_eltwise_relu, "LeakyReLU", "alpha"},
    {dnnl_eltwise_relu_use_dst_for_bwd, "LeakyReLU", "alpha"},
    {dnnl_eltwise_round, "Round"},
    {dnnl_eltwise_soft_relu, "SoftPlus", "beta"},
    {dnnl_eltwise_sqrt, "Sqrt"},
    {dnnl_eltwise_sqrt_use_dst_for_bwd, "Sqrt"},
    {dnnl_eltwise_square, "Square"},
    {dnnl_eltwise_swish, "SiLU", "alpha"},
    {dnnl_eltwise_tanh, "Tanh"},
    {dnnl_eltwise_tanh_use_dst_for_bwd, "Tanh"},
    {0},
};

static const struct algorithm binary[] = {
    {dnnl_binary_add, "Add"},      {dnnl_binary_div, "Divide"},
    {dnnl_binary_eq, "Equal"},     {dnnl_binary_ge, "GreaterEqual"},
    {dnnl_binary_gt, "Greater"},   {dnnl_binary_le, "LessEqual"},
    {dnnl_binary_lt, "Less"},      {dnnl_binary_max, "Maximum"},
    {dnnl_binary_min, "Minimum"},  {dnnl_binary_mul, "Multiply"},
    {dnnl_binary_ne, "NotEqual"},  {dnnl_binary_select, "Select"},
    {dnnl_binary_sub, "Subtract"}, {0},
};

rvg_post_op algorithm_op(dnnl_primitive_kind_t primitive, dnnl_alg_kind_t algorithm, float alpha,
                         float beta, rvg_attr attrs[2])
{
    const struct algorithm *row = primitive == dnnl_eltwise ? eltwise : binary;
    size_t count = 0;

    /* Products apply a ReLU in their registers, and it gives 0 for -inf. */
    if (row == eltwise && alpha == 0 &&
        (algorithm == dnnl_eltwise_relu || algorithm == dnnl_eltwise_relu_use_dst_for_bwd))
        return (rvg_post_op){"ReLU"};
    while (row->kind && row->algorithm != algorithm)
        row++;
    if (row->alpha)
        attrs[count++] = RVG_FLOAT(row->alpha, alpha);
    if (row->beta)
        attrs[count++] = RVG_FLOAT(row->beta, beta);
    if (row->mode)
        attrs[count++] = RVG_STRING("mode", row->mode);
    return (rvg_post_op){row->kind, .attrs = attrs, .attr_count = count};
}
