#include "backend_dnnl/lower/recipes.h"

#include <stdio.h>
#include <string.h>

#include "backend_dnnl/lower/describe.h"
#include "backend_dnnl/quantize/scaling.h"
#include "cpu/function.h"

static const struct recipe recipes[OP_KIND_COUNT] = {
    [OP_Convolution] = {PRIMITIVE_CONVOLUTION, CHANNELS_LAST, describe_convolution},
    [OP_ConvolutionBackwardWeights] = {PRIMITIVE_WEIGHTS_GRADIENT, ROW_MAJOR,
                                       describe_weights_gradient},
    [OP_AvgPool] = {PRIMITIVE_POOLING, CHANNELS_LAST, describe_pooling},
    [OP_MaxPool] = {PRIMITIVE_POOLING, CHANNELS_LAST, describe_pooling},
    [OP_RoiAlign] = {PRIMITIVE_ROI_ALIGN, CHANNELS_LAST, describe_roi_align},
    [OP_LRN] = {PRIMITIVE_LRN, CHANNELS_LAST, describe_lrn},
    [OP_MatMul] = {PRIMITIVE_MATMUL, ROW_MAJOR, describe_matmul},
    [OP_IntegerConvolution] = {PRIMITIVE_CONVOLUTION, CHANNELS_LAST, describe_integer_product},
    [OP_IntegerMatMul] = {PRIMITIVE_MATMUL, ROW_MAJOR, describe_integer_product},
    [OP_Gather] = {PRIMITIVE_GATHER, FOLLOWS_INPUTS, describe_gather},
    [OP_WeightedGather] = {PRIMITIVE_GATHER, FOLLOWS_INPUTS, describe_gather},
    [OP_NonZero] = {PRIMITIVE_NONZERO, ROW_MAJOR, describe_nonzero, .takes_no_post_ops = true},
    [OP_ScatterElements] = {PRIMITIVE_SCATTER, ROW_MAJOR, describe_scatter},
    [OP_ScatterND] = {PRIMITIVE_SCATTER, ROW_MAJOR, describe_scatter},
    [OP_TensorScatter] = {PRIMITIVE_SCATTER, ROW_MAJOR, describe_scatter},
    [OP_TopK] = {PRIMITIVE_TOP_K, ROW_MAJOR, describe_top_k, .takes_no_post_ops = true},
    [OP_ArgMax] = {PRIMITIVE_TOP_K, ROW_MAJOR, describe_top_k, .takes_no_post_ops = true},
    [OP_ArgMin] = {PRIMITIVE_TOP_K, ROW_MAJOR, describe_top_k, .takes_no_post_ops = true},
    [OP_NonMaxSuppression] = {PRIMITIVE_SUPPRESSION, ROW_MAJOR, describe_suppression,
                              .takes_no_post_ops = true},
    [OP_CumSum] = {PRIMITIVE_CUMULATION, FOLLOWS_INPUTS, describe_cumulation,
                   .takes_no_post_ops = true},
    [OP_CumProd] = {PRIMITIVE_CUMULATION, FOLLOWS_INPUTS, describe_cumulation,
                    .takes_no_post_ops = true},
    [OP_Attention] = {PRIMITIVE_ATTENTION, ROW_MAJOR, describe_attention},
    [OP_SoftMax] = {PRIMITIVE_SOFTMAX, FOLLOWS_INPUTS, describe_fold},
    [OP_LogSoftmax] = {PRIMITIVE_SOFTMAX, FOLLOWS_INPUTS, describe_fold},
    [OP_GroupNorm] = {PRIMITIVE_NORMALIZATION, FOLLOWS_INPUTS, describe_fold},
    [OP_LayerNorm] = {PRIMITIVE_NORMALIZATION, FOLLOWS_INPUTS, describe_fold},
    [OP_RMSNorm] = {PRIMITIVE_NORMALIZATION, FOLLOWS_INPUTS, describe_fold},
    [OP_ReduceL1] = {PRIMITIVE_REDUCTION, FOLLOWS_INPUTS, describe_fold},
    [OP_ReduceL2] = {PRIMITIVE_REDUCTION, FOLLOWS_INPUTS, describe_fold},
    [OP_ReduceMax] = {PRIMITIVE_REDUCTION, FOLLOWS_INPUTS, describe_fold},
    [OP_ReduceMean] = {PRIMITIVE_REDUCTION, FOLLOWS_INPUTS, describe_fold},
    [OP_ReduceMin] = {PRIMITIVE_REDUCTION, FOLLOWS_INPUTS, describe_fold},
    [OP_ReduceProd] = {PRIMITIVE_REDUCTION, FOLLOWS_INPUTS, describe_fold},
    [OP_ReduceSum] = {PRIMITIVE_REDUCTION, FOLLOWS_INPUTS, describe_fold},
    [OP_Concat] = {PRIMITIVE_CONCAT, .view_name = "concat"},
    [OP_Broadcast] = {PRIMITIVE_REORDER, .view_name = "broadcast"},
    [OP_Extent] = {PRIMITIVE_REORDER, .view_name = "extent"},
    [OP_Reorder] = {PRIMITIVE_REORDER, .view_name = "identity"},
    [OP_ScanBegin] = {PRIMITIVE_REORDER, ROW_MAJOR, .view_name = "scan"},
    [OP_ScanEnd] = {PRIMITIVE_REORDER, ROW_MAJOR, .view_name = "scan"},
    [OP_SetExtent] = {PRIMITIVE_REORDER, .view_name = "extent"},
    [OP_Slice] = {PRIMITIVE_REORDER, .view_name = "slice"},
    [OP_SparseToDense] = {PRIMITIVE_REORDER, ROW_MAJOR, .view_name = "sparse"},
    [OP_StaticReshape] = {PRIMITIVE_REORDER, .view_name = "reshape"},
    [OP_StaticTranspose] = {PRIMITIVE_REORDER, .view_name = "transpose"},
};

const struct recipe *recipe_of(const struct op *op)
{
    static const struct recipe eltwise = {PRIMITIVE_ELTWISE}, binary = {PRIMITIVE_BINARY};
    const struct recipe *recipe = &recipes[op->kind];

    if (op_has_class(op, CLASS_ELEMENTWISE))
        return op->input_count > 1 ? &binary : &eltwise;
    return recipe->describe || recipe->view_name ? recipe : NULL;
}

/* Such as relu_backward_dst, or gelu_erf_backward. */
static int derivative_of(const struct op *op)
{
    const char *forward = op_attr(op, "mode") ? op_string(op, "mode") : op_kind_name(op);
    const char *end = strstr(forward, "Backward");
    char name[64];

    snprintf(name, sizeof name, "%.*s_backward%s",
             (int)(end ? (size_t)(end - forward) : strlen(forward)), forward,
             op_int(op, "use_dst") ? "_dst" : "");
    return function_named(name);
}

int function_of(const struct op *op)
{
    if (is_quantize(op) || is_dequantize(op))
        return scaling_function(op);
    if (op_has_class(op, CLASS_BACKWARD))
        return derivative_of(op);
    if (op->kind == OP_BiasAdd)
        return function_named("add");
    return function_named(op_attr(op, "mode") ? op_string(op, "mode") : op_kind_name(op));
}
