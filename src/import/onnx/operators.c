/* The ONNX operators that can be imported. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "import/onnx/mappings.h"

#define ANY SIZE_MAX
#define INPUT(index) (1U << (index))
#define FROM(index) (0xffU << (index))

enum { NEWEST_OPSET = 29, NAME_BYTES = 128 };

/* In strcmp's order. A domain other than the default one stands before the name. */
static const struct onnx_operator operators[] = {
    {"Abs", 1, onnx_map_directly, "Abs"},
    {"Acos", 1, onnx_map_acos},
    {"Acosh", 1, onnx_map_acosh},
    {"Add", 2, onnx_map_directly, "Add"},
    {"Affine", 1, onnx_map_affine},
    {"AffineGrid", 2, onnx_map_affine_grid, .parameters = INPUT(1)},
    {"And", 2, onnx_map_directly, "And"},
    {"ArgMax", 1, onnx_map_arg_extreme, "ArgMax"},
    {"ArgMin", 1, onnx_map_arg_extreme, "ArgMin"},
    {"Asin", 1, onnx_map_asin},
    {"Asinh", 1, onnx_map_asinh},
    {"Atan", 1, onnx_map_directly, "Atan"},
    {"Atanh", 1, onnx_map_atanh},
    {"Attention", 7, onnx_map_attention, "Attention"},
    {"AveragePool", 1, onnx_map_pool, "AvgPool"},
    {"BatchNormalization", 5, onnx_map_batch_norm, "BatchNormInference"},
    {"Bernoulli", 1, onnx_map_bernoulli},
    {"BitShift", 2, onnx_map_bit_shift},
    {"BitwiseAnd", 2, onnx_map_directly, "BitwiseAnd"},
    {"BitwiseNot", 1, onnx_map_bitwise_not},
    {"BitwiseOr", 2, onnx_map_directly, "BitwiseOr"},
    {"BitwiseXor", 2, onnx_map_directly, "BitwiseXor"},
    {"BlackmanWindow", 1, onnx_map_blackman_window, .parameters = INPUT(0)},
    {"Cast", 1, onnx_map_cast, "TypeCast"},
    {"CastLike", 2, onnx_map_cast_like},
    {"Ceil", 1, onnx_map_directly, "Ceil"},
    {"Celu", 1, onnx_map_celu},
    {"CenterCropPad", 2, onnx_map_center_crop_pad, .parameters = INPUT(1)},
    {"Clip", 3, onnx_map_clip, "Clamp"},
    {"Col2Im", 3, onnx_map_col2im, .parameters = FROM(1)},
    {"Compress", 2, onnx_map_compress, "NonZero"},
    {"Concat", ANY, onnx_map_concat},
    {"ConcatFromSequence", 1, onnx_map_concat_from_sequence},
    {"Constant"}, /* decoded with the initializers */
    {"ConstantOfShape", 1, onnx_map_constant_of_shape, .parameters = INPUT(0)},
    {"Conv", 3, onnx_map_conv, "Convolution"},
    {"ConvInteger", 4, onnx_map_conv_integer, "IntegerConvolution"},
    {"ConvTranspose", 3, onnx_map_conv_transpose},
    {"Cos", 1, onnx_map_directly, "Cos"},
    {"Cosh", 1, onnx_map_cosh},
    {"Crop", 1, onnx_map_crop},
    {"CumProd", 2, onnx_map_cumulative, "CumProd", INPUT(1)},
    {"CumSum", 2, onnx_map_cumulative, "CumSum", INPUT(1)},
    {"DFT", 3, onnx_map_dft, .parameters = FROM(1)},
    {"DepthToSpace", 1, onnx_map_depth_to_space},
    {"DequantizeLinear", 3, onnx_map_dequantize, "DynamicDequantize"},
    {"Det", 1, onnx_map_det},
    {"Div", 2, onnx_map_directly, "Divide"},
    {"Dropout", 3, onnx_map_dropout, .parameters = INPUT(2)},
    {"DynamicQuantizeLinear", 1, onnx_map_dynamic_quantize},
    {"Einsum", ANY, onnx_map_einsum},
    {"Elu", 1, onnx_map_elu},
    {"Equal", 2, onnx_map_directly, "Equal"},
    {"Erf", 1, onnx_map_directly, "Erf"},
    {"Exp", 1, onnx_map_directly, "Exp"},
    {"Expand", 2, onnx_map_expand, "Broadcast", .parameters = INPUT(1)},
    {"Expm1", 1, onnx_map_expm1},
    {"EyeLike", 1, onnx_map_eye_like},
    {"Flatten", 1, onnx_map_flatten},
    {"Floor", 1, onnx_map_directly, "Floor"},
    {"GRU", 6, onnx_map_gru},
    {"Gather", 2, onnx_map_gather},
    {"GatherElements", 2, onnx_map_gather_elements},
    {"GatherND", 2, onnx_map_gather_nd},
    {"Gelu", 1, onnx_map_gelu},
    {"Gemm", 3, onnx_map_gemm, "MatMul"},
    {"GlobalAveragePool", 1, onnx_map_global_pool, "ReduceMean"},
    {"GlobalLpPool", 1, onnx_map_global_lp_pool},
    {"GlobalMaxPool", 1, onnx_map_global_pool, "ReduceMax"},
    {"Greater", 2, onnx_map_directly, "Greater"},
    {"GreaterOrEqual", 2, onnx_map_directly, "GreaterEqual"},
    {"GridSample", 2, onnx_map_grid_sample},
    {"GroupNormalization", 3, onnx_map_group_norm, "GroupNorm"},
    {"HammingWindow", 1, onnx_map_hamming_window, .parameters = INPUT(0)},
    {"HannWindow", 1, onnx_map_hann_window, .parameters = INPUT(0)},
    {"HardSigmoid", 1, onnx_map_hard_sigmoid},
    {"HardSwish", 1, onnx_map_directly, "HardSwish"},
    {"Hardmax", 1, onnx_map_hardmax},
    {"Identity", 1, onnx_map_identity},
    {"If", 1, onnx_map_if, .parameters = INPUT(0)},
    {"ImageScaler", 1, onnx_map_image_scaler},
    {"InstanceNormalization", 3, onnx_map_instance_norm, "GroupNorm"},
    {"IsInf", 1, onnx_map_is_inf},
    {"IsNaN", 1, onnx_map_directly, "IsNaN"},
    {"LRN", 1, onnx_map_lrn},
    {"LSTM", 8, onnx_map_lstm},
    {"LayerNormalization", 3, onnx_map_layer_norm, "LayerNorm"},
    {"LeakyRelu", 1, onnx_map_leaky_relu},
    {"Less", 2, onnx_map_directly, "Less"},
    {"LessOrEqual", 2, onnx_map_directly, "LessEqual"},
    {"Log", 1, onnx_map_directly, "Log"},
    {"Log1p", 1, onnx_map_directly, "Log1p"},
    {"LogSoftmax", 1, onnx_map_softmax, "LogSoftmax"},
    {"Loop", ANY, onnx_map_loop, .parameters = INPUT(0) | INPUT(1)},
    {"LpNormalization", 1, onnx_map_lp_normalization},
    {"LpPool", 1, onnx_map_lp_pool},
    {"MatMul", 2, onnx_map_directly, "MatMul"},
    {"MatMulInteger", 4, onnx_map_matmul_integer, "IntegerMatMul"},
    {"Max", ANY, onnx_map_variadic, "Maximum"},
    {"MaxPool", 1, onnx_map_pool, "MaxPool"},
    {"MaxUnpool", 3, onnx_map_max_unpool, .parameters = INPUT(2)},
    {"Mean", ANY, onnx_map_mean, "Add"},
    {"MeanVarianceNormalization", 1, onnx_map_mean_variance_normalization},
    {"MelWeightMatrix", 5, onnx_map_mel_weight_matrix, .parameters = FROM(0)},
    {"Min", ANY, onnx_map_variadic, "Minimum"},
    {"Mish", 1, onnx_map_directly, "Mish"},
    {"Mod", 2, onnx_map_mod, "Fmod"},
    {"Mul", 2, onnx_map_directly, "Multiply"},
    {"Multinomial", 1, onnx_map_multinomial},
    {"Neg", 1, onnx_map_directly, "Negate"},
    {"NegativeLogLikelihoodLoss", 3, onnx_map_log_likelihood_loss},
    {"NonMaxSuppression", 5, onnx_map_non_max_suppression},
    {"NonZero", 1, onnx_map_non_zero, "NonZero"},
    {"Not", 1, onnx_map_directly, "Not"},
    {"OneHot", 3, onnx_map_one_hot, .parameters = INPUT(1)},
    {"Optional", 1, onnx_map_optional},
    {"OptionalGetElement", 1, onnx_map_optional_get_element},
    {"OptionalHasElement", 1, onnx_map_optional_has_element},
    {"Or", 2, onnx_map_directly, "Or"},
    {"PRelu", 2, onnx_map_prelu},
    {"Pad", 4, onnx_map_pad, .parameters = INPUT(1) | INPUT(3)},
    {"ParametricSoftplus", 1, onnx_map_scaled_function, "SoftPlus"},
    {"Pow", 2, onnx_map_pow},
    {"QLinearConv", 9, onnx_map_qlinear_conv},
    {"QLinearMatMul", 8, onnx_map_qlinear_matmul},
    {"QuantizeLinear", 3, onnx_map_quantize, "DynamicQuantize"},
    {"RMSNormalization", 2, onnx_map_rms_norm, "RMSNorm"},
    {"RNN", 6, onnx_map_rnn},
    {"RandomNormal", 0, onnx_map_random_normal},
    {"RandomNormalLike", 1, onnx_map_random_normal},
    {"RandomUniform", 0, onnx_map_random_uniform},
    {"RandomUniformLike", 1, onnx_map_random_uniform},
    {"Range", 3, onnx_map_range, .parameters = FROM(0)},
    {"Reciprocal", 1, onnx_map_directly, "Reciprocal"},
    {"ReduceL1", 2, onnx_map_reduce, "ReduceL1", .parameters = INPUT(1)},
    {"ReduceL2", 2, onnx_map_reduce, "ReduceL2", .parameters = INPUT(1)},
    {"ReduceLogSum", 2, onnx_map_reduce_log_sum, "ReduceSum", .parameters = INPUT(1)},
    {"ReduceLogSumExp", 2, onnx_map_reduce_log_sum_exp, .parameters = INPUT(1)},
    {"ReduceMax", 2, onnx_map_reduce, "ReduceMax", .parameters = INPUT(1)},
    {"ReduceMean", 2, onnx_map_reduce, "ReduceMean", .parameters = INPUT(1)},
    {"ReduceMin", 2, onnx_map_reduce, "ReduceMin", .parameters = INPUT(1)},
    {"ReduceProd", 2, onnx_map_reduce, "ReduceProd", .parameters = INPUT(1)},
    {"ReduceSum", 2, onnx_map_reduce, "ReduceSum", .parameters = INPUT(1)},
    {"ReduceSumSquare", 2, onnx_map_reduce_sum_square, "ReduceSum", .parameters = INPUT(1)},
    {"Relu", 1, onnx_map_directly, "ReLU"},
    {"Reshape", 2, onnx_map_reshape, "StaticReshape", .parameters = INPUT(1)},
    {"Resize", 4, onnx_map_resize, "Interpolate", .parameters = FROM(1)},
    {"ReverseSequence", 2, onnx_map_reverse_sequence},
    {"RoiAlign", 3, onnx_map_roi_align},
    {"RotaryEmbedding", 4, onnx_map_rotary_embedding},
    {"Round", 1, onnx_map_directly, "Round"},
    {"STFT", 4, onnx_map_stft, .parameters = INPUT(1) | INPUT(3)},
    {"ScaledTanh", 1, onnx_map_scaled_function, "Tanh"},
    {"Scan", ANY, onnx_map_scan},
    {"Scatter", 3, onnx_map_scatter_elements, "ScatterElements"},
    {"ScatterElements", 3, onnx_map_scatter_elements, "ScatterElements"},
    {"ScatterND", 3, onnx_map_scatter_nd, "ScatterND"},
    {"Selu", 1, onnx_map_selu},
    {"SequenceAt", 2, onnx_map_sequence_at, .parameters = INPUT(1)},
    {"SequenceConstruct", ANY, onnx_map_sequence_construct},
    {"SequenceEmpty", 0, onnx_map_sequence_construct},
    {"SequenceErase", 2, onnx_map_sequence_erase, .parameters = INPUT(1)},
    {"SequenceInsert", 3, onnx_map_sequence_insert, .parameters = INPUT(2)},
    {"SequenceLength", 1, onnx_map_sequence_length},
    {"Shape", 1, onnx_map_shape},
    {"Shrink", 1, onnx_map_shrink},
    {"Sigmoid", 1, onnx_map_directly, "Sigmoid"},
    {"Sign", 1, onnx_map_directly, "Sign"},
    {"SimplifiedLayerNormalization", 2, onnx_map_rms_norm, "RMSNorm"},
    {"Sin", 1, onnx_map_directly, "Sin"},
    {"Sinh", 1, onnx_map_sinh},
    {"Size", 1, onnx_map_size},
    {"Slice", 5, onnx_map_slice, .parameters = FROM(1)},
    {"Softmax", 1, onnx_map_softmax, "SoftMax"},
    {"SoftmaxCrossEntropyLoss", 3, onnx_map_cross_entropy_loss},
    {"Softplus", 1, onnx_map_directly, "SoftPlus"},
    {"Softsign", 1, onnx_map_softsign},
    {"SpaceToDepth", 1, onnx_map_space_to_depth},
    {"Split", 2, onnx_map_split, .parameters = INPUT(1)},
    {"SplitToSequence", 2, onnx_map_split_to_sequence, .parameters = INPUT(1)},
    {"Sqrt", 1, onnx_map_directly, "Sqrt"},
    {"Squeeze", 2, onnx_map_squeeze, .parameters = INPUT(1)},
    {"Sub", 2, onnx_map_directly, "Subtract"},
    {"Sum", ANY, onnx_map_variadic, "Add"},
    {"Swish", 1, onnx_map_swish, "SiLU"},
    {"Tan", 1, onnx_map_tan},
    {"Tanh", 1, onnx_map_directly, "Tanh"},
    {"TensorScatter", 3, onnx_map_tensor_scatter, "TensorScatter"},
    {"ThresholdedRelu", 1, onnx_map_thresholded_relu},
    {"Tile", 2, onnx_map_tile, .parameters = INPUT(1)},
    {"TopK", 2, onnx_map_top_k, .parameters = INPUT(1)},
    {"Transpose", 1, onnx_map_transpose, "StaticTranspose"},
    {"Trilu", 2, onnx_map_trilu, .parameters = INPUT(1)},
    {"Unique", 1, onnx_map_unique},
    {"Unsqueeze", 2, onnx_map_unsqueeze, .parameters = INPUT(1)},
    {"Upsample", 2, onnx_map_resize, "Interpolate", .parameters = INPUT(1)},
    {"Where", 3, onnx_map_directly, "Select"},
    {"Xor", 2, onnx_map_directly, "Xor"},
    {"com.microsoft.Attention", 7, onnx_map_self_attention},
    {"com.microsoft.BiasAdd", 3, onnx_map_bias_add},
    {"com.microsoft.BiasGelu", 2, onnx_map_bias_gelu},
    {"com.microsoft.BiasSoftmax", 2, onnx_map_bias_softmax},
    {"com.microsoft.BiasSplitGelu", 2, onnx_map_bias_split_gelu},
    {"com.microsoft.DequantizeLinear", 3, onnx_map_dequantize},
    {"com.microsoft.DynamicQuantizeLSTM", 12, onnx_map_dynamic_quantize_lstm},
    {"com.microsoft.DynamicQuantizeMatMul", 5, onnx_map_dynamic_quantize_matmul},
    {"com.microsoft.EmbedLayerNormalization", 9, onnx_map_embed_layer_norm},
    {"com.microsoft.ExpandDims", 2, onnx_map_unsqueeze, .parameters = INPUT(1)},
    {"com.microsoft.FastGelu", 2, onnx_map_fast_gelu},
    {"com.microsoft.FusedConv", 4, onnx_map_fused_conv},
    {"com.microsoft.FusedGemm", 3, onnx_map_fused_gemm},
    {"com.microsoft.FusedMatMul", 2, onnx_map_fused_matmul},
    {"com.microsoft.GatherBlockQuantized", 4, onnx_map_gather_quantized,
     .parameters = INPUT(0) | INPUT(3)},
    {"com.microsoft.GatherND", 2, onnx_map_gather_nd},
    {"com.microsoft.Gelu", 1, onnx_map_gelu},
    {"com.microsoft.GemmFastGelu", 3, onnx_map_gemm_fast_gelu},
    {"com.microsoft.GroupNorm", 3, onnx_map_microsoft_group_norm},
    {"com.microsoft.GroupQueryAttention", 12, onnx_map_group_query_attention},
    {"com.microsoft.MatMulIntegerToFloat", 7, onnx_map_matmul_integer_to_float},
    {"com.microsoft.MatMulNBits", 6, onnx_map_matmul_nbits, .parameters = INPUT(1) | INPUT(3)},
    {"com.microsoft.MultiHeadAttention", 10, onnx_map_multi_head_attention},
    {"com.microsoft.NhwcConv", 3, onnx_map_nhwc_conv},
    {"com.microsoft.NhwcMaxPool", 1, onnx_map_nhwc_max_pool},
    {"com.microsoft.Pad", 3, onnx_map_pad, .parameters = INPUT(1)},
    {"com.microsoft.QAttention", 9, onnx_map_quantized_attention},
    {"com.microsoft.QEmbedLayerNormalization", 18, onnx_map_quantized_embed_layer_norm},
    {"com.microsoft.QGemm", 9, onnx_map_qlinear_gemm},
    {"com.microsoft.QLinearAdd", 8, onnx_map_qlinear_add},
    {"com.microsoft.QLinearAveragePool", 5, onnx_map_qlinear_average_pool},
    {"com.microsoft.QLinearConcat", ANY, onnx_map_qlinear_concat},
    {"com.microsoft.QLinearConv", 9, onnx_map_qlinear_conv},
    {"com.microsoft.QLinearGlobalAveragePool", 5, onnx_map_qlinear_global_pool},
    {"com.microsoft.QLinearLeakyRelu", 5, onnx_map_qlinear_leaky_relu},
    {"com.microsoft.QLinearMul", 8, onnx_map_qlinear_mul},
    {"com.microsoft.QLinearReduceMean", 5, onnx_map_qlinear_reduce_mean},
    {"com.microsoft.QLinearSigmoid", 5, onnx_map_qlinear_sigmoid},
    {"com.microsoft.QLinearSoftmax", 5, onnx_map_qlinear_softmax},
    {"com.microsoft.QLinearWhere", 9, onnx_map_qlinear_where},
    {"com.microsoft.QuantizeLinear", 3, onnx_map_quantize},
    {"com.microsoft.QuickGelu", 1, onnx_map_quick_gelu},
    {"com.microsoft.Range", 3, onnx_map_microsoft_range, .parameters = FROM(0)},
    {"com.microsoft.RotaryEmbedding", 4, onnx_map_microsoft_rotary_embedding},
    {"com.microsoft.SkipGroupNorm", 5, onnx_map_skip_group_norm},
    {"com.microsoft.SkipLayerNormalization", 5, onnx_map_skip_layer_norm},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 4, onnx_map_skip_rms_norm},
    {"com.microsoft.TransposeMatMul", 2, onnx_map_fused_matmul},
    {"com.microsoft.Trilu", 2, onnx_map_trilu, .parameters = INPUT(1)},
    {"com.microsoft.nchwc.AveragePool", 1, onnx_map_blocked_pool},
    {"com.microsoft.nchwc.GlobalAveragePool", 1, onnx_map_blocked_pool},
    {"com.microsoft.nchwc.GlobalMaxPool", 1, onnx_map_blocked_pool},
    {"com.microsoft.nchwc.MaxPool", 1, onnx_map_blocked_pool},
    {"com.microsoft.nchwc.ReorderInput", 1, onnx_map_blocked_input},
    {"com.microsoft.nchwc.ReorderOutput", 1, onnx_map_blocked_output},
};

const char *onnx_operator_name(size_t index, const char **kind)
{
    *kind = index < LENGTH(operators) ? operators[index].kind : NULL;
    return index < LENGTH(operators) ? operators[index].name : NULL;
}

static int compare_name(const void *name, const void *row)
{
    return strcmp(name, ((const struct onnx_operator *)row)->name);
}

const struct onnx_operator *onnx_operator_named(const char *name)
{
    return bsearch(name, operators, LENGTH(operators), sizeof *operators, compare_name);
}

/* Each name stands between a space and a comma. */
struct refused {
    char text[3000];
    size_t length;
};

static void refuse(struct refused *refused, const char *name)
{
    char entry[NAME_BYTES + 2];
    size_t length = snprintf(entry, sizeof entry, " %s,", name);

    if (!strstr(refused->text, entry) && refused->length + length < sizeof refused->text) {
        memcpy(refused->text + refused->length, entry, length + 1);
        refused->length += length;
    }
}

static rvg_status check_opset(int64_t opset)
{
    if (opset < 1)
        return RVG_FAIL(RVG_INVALID, "the model names no opset of the default domain");
    if (opset > NEWEST_OPSET)
        return RVG_FAIL(RVG_UNSUPPORTED, "opset %" PRId64 " is not supported; the newest is %d",
                        opset, NEWEST_OPSET);
    return RVG_OK;
}

rvg_status onnx_find_operators(struct onnx_model *model)
{
    struct refused refused = {0};

    for (size_t i = 0; i < model->node_count; i++) {
        struct scheduled_node *node = model->nodes[i];
        bool standard = onnx_is_default_domain(node->proto->domain);
        char name[NAME_BYTES];

        snprintf(name, sizeof name, "%.60s%s%.60s", standard ? "" : node->proto->domain,
                 standard ? "" : ".", node->proto->op_type);
        node->row = onnx_operator_named(name);
        if (!node->row && onnx_is_blocked_domain(node->proto->domain))
            return RVG_FAIL(RVG_UNSUPPORTED, "%s is not supported: %s", name, onnx_blocked_advice);
        if (!node->row)
            refuse(&refused, name);
        if (standard)
            RVG_TRY(check_opset(node->opset));
    }
    if (!refused.length)
        return RVG_OK;
    return RVG_FAIL(RVG_UNSUPPORTED, "operators that are not supported:%.*s",
                    (int)refused.length - 1, refused.text);
}
