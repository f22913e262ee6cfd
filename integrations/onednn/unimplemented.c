/* The rest of dnnl.h and dnnl_debug.h, so that any program links. None of these reads an argument,
 * and each caller removes its own, so they are defined without those headers' prototypes. */
#include "onednn/api.h"

#define DEFINE(type, name, result)   \
    DNNL_API type dnnl_##name(void); \
    type dnnl_##name(void)           \
    {                                \
        return result;               \
    }

static dnnl_status_t refuse(const char *function)
{
    return answer(RVG_FAIL(RVG_UNSUPPORTED, "%s is not implemented", function));
}

#define CALL(name) DEFINE(dnnl_status_t, name, refuse(__func__))
#define PRIMITIVE(name) CALL(name##_primitive_desc_create)
#define NAME_OF(type) DEFINE(const char *, type##2str, "unimplemented")

/* clang-format off */
PRIMITIVE(concat) PRIMITIVE(sum) PRIMITIVE(convolution_backward_data)
PRIMITIVE(convolution_backward_weights) PRIMITIVE(deconvolution_forward)
PRIMITIVE(deconvolution_backward_data) PRIMITIVE(deconvolution_backward_weights)
PRIMITIVE(shuffle_forward) PRIMITIVE(shuffle_backward) PRIMITIVE(eltwise_backward)
PRIMITIVE(softmax_backward) PRIMITIVE(pooling_forward) PRIMITIVE(pooling_backward)
PRIMITIVE(prelu_forward) PRIMITIVE(prelu_backward) PRIMITIVE(lrn_forward) PRIMITIVE(lrn_backward)
PRIMITIVE(batch_normalization_forward) PRIMITIVE(batch_normalization_backward)
PRIMITIVE(group_normalization_forward) PRIMITIVE(group_normalization_backward)
PRIMITIVE(layer_normalization_forward) PRIMITIVE(layer_normalization_backward)
PRIMITIVE(inner_product_forward) PRIMITIVE(inner_product_backward_data)
PRIMITIVE(inner_product_backward_weights) PRIMITIVE(vanilla_rnn_forward)
PRIMITIVE(vanilla_rnn_backward) PRIMITIVE(lstm_forward) PRIMITIVE(lstm_backward)
PRIMITIVE(gru_forward) PRIMITIVE(gru_backward) PRIMITIVE(lbr_gru_forward)
PRIMITIVE(lbr_gru_backward) PRIMITIVE(augru_forward) PRIMITIVE(augru_backward)
PRIMITIVE(lbr_augru_forward) PRIMITIVE(lbr_augru_backward) PRIMITIVE(resampling_forward)
PRIMITIVE(resampling_backward) PRIMITIVE(reduction)

CALL(primitive_create_from_cache_blob) CALL(primitive_get_cache_blob)
CALL(primitive_attr_get_dropout) CALL(primitive_attr_set_dropout)
CALL(primitive_attr_get_dropout_v2) CALL(primitive_attr_set_dropout_v2)
CALL(primitive_attr_set_precomputed_reductions) CALL(memory_desc_create_with_csr_encoding)
CALL(memory_desc_create_with_coo_encoding) CALL(memory_desc_create_with_packed_encoding)
CALL(memory_desc_create_with_grouped_encoding)
CALL(layer_normalization_forward_primitive_desc_create_v2)
CALL(layer_normalization_backward_primitive_desc_create_v2)
CALL(primitive_attr_set_rnn_data_qparams) CALL(primitive_attr_get_rnn_data_qparams)
CALL(primitive_attr_set_rnn_weights_qparams) CALL(primitive_attr_get_rnn_weights_qparams)
CALL(primitive_attr_set_rnn_weights_projection_qparams)
CALL(primitive_attr_get_rnn_weights_projection_qparams) CALL(set_jit_dump)
CALL(set_jit_profiling_flags) CALL(set_jit_profiling_jitdumpdir) CALL(set_max_cpu_isa)
CALL(set_cpu_isa_hints) CALL(reset_profiling) CALL(query_profiling_data) CALL(sgemm)
CALL(gemm_u8s8s32) CALL(gemm_s8s8s32)

NAME_OF(accumulation_mode) NAME_OF(engine_kind) NAME_OF(sparse_encoding) NAME_OF(fmt_tag)
NAME_OF(prop_kind) NAME_OF(prim_kind) NAME_OF(alg_kind) NAME_OF(rnn_flags) NAME_OF(rnn_direction)
NAME_OF(scratchpad_mode) NAME_OF(rounding_mode) NAME_OF(quantization_mode) NAME_OF(cpu_isa)
NAME_OF(cpu_isa_hints) NAME_OF(runtime) NAME_OF(fmt_kind)

/* These have no status to give. 0 stands for the default, and for no hints. */
DEFINE(int, get_effective_cpu_isa, 0)
DEFINE(int, get_cpu_isa_hints, 0)
