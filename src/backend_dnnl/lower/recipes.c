/* What each kind of op is lowered to. */
#include "backend_dnnl/lower/step_builder.h"

static const struct recipe recipes[OP_KIND_COUNT] = {
    [OP_Convolution] = {PRIMITIVE_CONVOLUTION, CHANNELS_LAST, describe_convolution},
    [OP_ConvolutionBackwardWeights] = {PRIMITIVE_WEIGHTS_GRADIENT, ROW_MAJOR,
                                       describe_weights_gradient},
    [OP_AvgPool] = {PRIMITIVE_POOLING, CHANNELS_LAST, describe_pooling},
    [OP_MaxPool] = {PRIMITIVE_POOLING, CHANNELS_LAST, describe_pooling},
    [OP_LRN] = {PRIMITIVE_LRN, CHANNELS_LAST, describe_lrn},
    [OP_MatMul] = {PRIMITIVE_MATMUL, ROW_MAJOR, describe_matmul},
    [OP_IntegerConvolution] = {PRIMITIVE_CONVOLUTION, CHANNELS_LAST, describe_integer_product},
    [OP_IntegerMatMul] = {PRIMITIVE_MATMUL, ROW_MAJOR, describe_integer_product},
    [OP_Gather] = {PRIMITIVE_GATHER, ROW_MAJOR, describe_gather},
    [OP_SoftMax] = {PRIMITIVE_SOFTMAX, FOLLOWS_INPUTS, describe_fold},
    [OP_LogSoftmax] = {PRIMITIVE_SOFTMAX, FOLLOWS_INPUTS, describe_fold},
    [OP_GroupNorm] = {PRIMITIVE_NORMALIZATION, FOLLOWS_INPUTS, describe_fold},
    [OP_LayerNorm] = {PRIMITIVE_NORMALIZATION, FOLLOWS_INPUTS, describe_fold},
    [OP_RMSNorm] = {PRIMITIVE_NORMALIZATION, FOLLOWS_INPUTS, describe_fold},
    [OP_ReduceL1] = {PRIMITIVE_REDUCTION, FOLLOWS_INPUTS, describe_fold, REDUCE_L1},
    [OP_ReduceL2] = {PRIMITIVE_REDUCTION, FOLLOWS_INPUTS, describe_fold, REDUCE_L2},
    [OP_ReduceMax] = {PRIMITIVE_REDUCTION, FOLLOWS_INPUTS, describe_fold, REDUCE_MAX},
    [OP_ReduceMean] = {PRIMITIVE_REDUCTION, FOLLOWS_INPUTS, describe_fold, REDUCE_MEAN},
    [OP_ReduceMin] = {PRIMITIVE_REDUCTION, FOLLOWS_INPUTS, describe_fold, REDUCE_MIN},
    [OP_ReduceProd] = {PRIMITIVE_REDUCTION, FOLLOWS_INPUTS, describe_fold, REDUCE_PRODUCT},
    [OP_ReduceSum] = {PRIMITIVE_REDUCTION, FOLLOWS_INPUTS, describe_fold, REDUCE_SUM},
    [OP_Concat] = {PRIMITIVE_CONCAT, .view_name = "concat"},
    [OP_Broadcast] = {PRIMITIVE_REORDER, .view_name = "broadcast"},
    [OP_Reorder] = {PRIMITIVE_REORDER, .view_name = "identity"},
    [OP_Slice] = {PRIMITIVE_REORDER, .view_name = "slice"},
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

struct axis_order order_of(const int8_t axes[RVG_MAX_RANK])
{
    struct axis_order order;

    for (int i = 0; i < RVG_MAX_RANK; i++)
        order.axes[i] = (uint8_t)axes[i];
    return order;
}
