/* The call that makes each kind of primitive descriptor. */
#include "onednn/primitives.h"

#define TENSORS(...) ((const_dnnl_memory_desc_t[SLOT_COUNT]){__VA_ARGS__})

static bool is_forward(dnnl_prop_kind_t kind)
{
    return kind == dnnl_forward_inference || kind == dnnl_forward_training;
}

static bool has_rank_of(const tensor_desc *desc, const tensor_desc *model)
{
    return desc && model && desc->logical.ndims == model->logical.ndims;
}

static bool has_layout(const tensor_desc *desc)
{
    return desc && desc->logical.layout_type == dnnl_graph_layout_type_strided;
}

dnnl_status_t dnnl_reorder_primitive_desc_create(dnnl_primitive_desc_t *reorder_primitive_desc,
                                                 const_dnnl_memory_desc_t src_desc,
                                                 dnnl_engine_t src_engine,
                                                 const_dnnl_memory_desc_t dst_desc,
                                                 dnnl_engine_t dst_engine,
                                                 const_dnnl_primitive_attr_t attr)
{
    REQUIRE(has_layout(src_desc) && has_layout(dst_desc));
    return primitive_desc_create(
        reorder_primitive_desc,
        &(struct operation){dnnl_reorder, dst_engine ? dst_engine : src_engine},
        TENSORS(src_desc, [DESTINATION] = dst_desc), attr);
}

dnnl_status_t dnnl_matmul_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, const_dnnl_memory_desc_t src_desc,
    const_dnnl_memory_desc_t weights_desc, const_dnnl_memory_desc_t bias_desc,
    const_dnnl_memory_desc_t dst_desc, const_dnnl_primitive_attr_t attr)
{
    REQUIRE(has_rank_of(weights_desc, src_desc) && src_desc->logical.ndims >= 2);
    return primitive_desc_create(primitive_desc, &(struct operation){dnnl_matmul, engine},
                                 TENSORS(src_desc, [WEIGHTS] = weights_desc, bias_desc, dst_desc),
                                 attr);
}

dnnl_status_t dnnl_softmax_forward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    dnnl_alg_kind_t alg_kind, const_dnnl_memory_desc_t src_desc, const_dnnl_memory_desc_t dst_desc,
    int softmax_axis, const_dnnl_primitive_attr_t attr)
{
    REQUIRE(is_forward(prop_kind) && softmax_axis >= 0);
    REQUIRE(alg_kind == dnnl_softmax_accurate || alg_kind == dnnl_softmax_log);
    return primitive_desc_create(
        primitive_desc,
        &(struct operation){dnnl_softmax, engine, prop_kind, alg_kind, .axis = softmax_axis},
        TENSORS(src_desc, [DESTINATION] = dst_desc), attr);
}

dnnl_status_t dnnl_eltwise_forward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    dnnl_alg_kind_t alg_kind, const_dnnl_memory_desc_t src_desc, const_dnnl_memory_desc_t dst_desc,
    float alpha, float beta, const_dnnl_primitive_attr_t attr)
{
    REQUIRE(is_forward(prop_kind));
    REQUIRE(algorithm_op(dnnl_eltwise, alg_kind, alpha, beta, (rvg_attr[2]){0}).kind);
    return primitive_desc_create(
        primitive_desc, &(struct operation){dnnl_eltwise, engine, prop_kind, alg_kind, alpha, beta},
        TENSORS(src_desc, [DESTINATION] = dst_desc), attr);
}

dnnl_status_t dnnl_binary_primitive_desc_create_v2(dnnl_primitive_desc_t *primitive_desc,
                                                   dnnl_engine_t engine, dnnl_alg_kind_t alg_kind,
                                                   const_dnnl_memory_desc_t src0_desc,
                                                   const_dnnl_memory_desc_t src1_desc,
                                                   const_dnnl_memory_desc_t src2_desc,
                                                   const_dnnl_memory_desc_t dst_desc,
                                                   const_dnnl_primitive_attr_t attr)
{
    bool selects = alg_kind == dnnl_binary_select;

    REQUIRE(algorithm_op(dnnl_binary, alg_kind, 0, 0, (rvg_attr[2]){0}).kind);
    REQUIRE(has_rank_of(src1_desc, src0_desc) && (!selects || has_rank_of(src2_desc, src0_desc)));
    return primitive_desc_create(
        primitive_desc, &(struct operation){dnnl_binary, engine, .algorithm = alg_kind},
        TENSORS(src0_desc, src1_desc, selects ? src2_desc : NULL, [DESTINATION] = dst_desc), attr);
}

dnnl_status_t dnnl_binary_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                dnnl_engine_t engine, dnnl_alg_kind_t alg_kind,
                                                const_dnnl_memory_desc_t src0_desc,
                                                const_dnnl_memory_desc_t src1_desc,
                                                const_dnnl_memory_desc_t dst_desc,
                                                const_dnnl_primitive_attr_t attr)
{
    return dnnl_binary_primitive_desc_create_v2(primitive_desc, engine, alg_kind, src0_desc,
                                                src1_desc, NULL, dst_desc, attr);
}

dnnl_status_t dnnl_convolution_forward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    dnnl_alg_kind_t alg_kind, const_dnnl_memory_desc_t src_desc,
    const_dnnl_memory_desc_t weights_desc, const_dnnl_memory_desc_t bias_desc,
    const_dnnl_memory_desc_t dst_desc, const dnnl_dims_t strides, const dnnl_dims_t dilates,
    const dnnl_dims_t padding_l, const dnnl_dims_t padding_r, const_dnnl_primitive_attr_t attr)
{
    REQUIRE(is_forward(prop_kind) && src_desc && weights_desc && strides && padding_l);
    REQUIRE(alg_kind >= dnnl_convolution_direct && alg_kind <= dnnl_convolution_auto);
    int rank = src_desc->logical.ndims, group_axes = weights_desc->logical.ndims - rank;
    struct operation operation = {dnnl_convolution, engine, prop_kind,
                                  alg_kind == dnnl_convolution_auto ? dnnl_convolution_direct
                                                                    : alg_kind};

    REQUIRE(rank >= 3 && rank <= 5 && (group_axes == 0 || group_axes == 1));
    for (int axis = 0; axis < rank - 2; axis++) {
        operation.strides[axis] = strides[axis];
        operation.dilations[axis] = dilates ? dilates[axis] : 0;
        operation.pads_begin[axis] = padding_l[axis];
        operation.pads_end[axis] = (padding_r ? padding_r : padding_l)[axis];
        REQUIRE(operation.dilations[axis] < INT32_MAX && operation.pads_end[axis] > INT32_MIN);
    }
    return primitive_desc_create(primitive_desc, &operation,
                                 TENSORS(src_desc, [WEIGHTS] = weights_desc, bias_desc, dst_desc),
                                 attr);
}
