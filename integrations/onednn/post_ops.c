/* Lists of post-ops, as the caller builds them. */
#include <stdlib.h>
#include <string.h>

#include "onednn/primitives.h"

dnnl_status_t post_ops_assign(struct dnnl_post_ops *copy, const struct dnnl_post_ops *post_ops)
{
    size_t bytes = post_ops->count * sizeof *post_ops->items;
    struct post_op *items = bytes ? malloc(bytes) : NULL;

    if (bytes && !items)
        return dnnl_out_of_memory;
    if (bytes)
        memcpy(items, post_ops->items, bytes);
    free(copy->items);
    *copy = (struct dnnl_post_ops){items, post_ops->count};
    return dnnl_success;
}

dnnl_status_t dnnl_post_ops_create(dnnl_post_ops_t *post_ops)
{
    REQUIRE(post_ops);
    *post_ops = calloc(1, sizeof **post_ops);
    return *post_ops ? dnnl_success : dnnl_out_of_memory;
}

dnnl_status_t dnnl_post_ops_clone(dnnl_post_ops_t *post_ops,
                                  const_dnnl_post_ops_t existing_post_ops)
{
    REQUIRE(post_ops && existing_post_ops);
    if (dnnl_post_ops_create(post_ops) == dnnl_success &&
        post_ops_assign(*post_ops, existing_post_ops) == dnnl_success)
        return dnnl_success;
    free(*post_ops);
    *post_ops = NULL;
    return dnnl_out_of_memory;
}

dnnl_status_t dnnl_post_ops_destroy(dnnl_post_ops_t post_ops)
{
    if (post_ops)
        free(post_ops->items);
    free(post_ops);
    return dnnl_success;
}

int dnnl_post_ops_len(const_dnnl_post_ops_t post_ops)
{
    return post_ops ? post_ops->count : -1;
}

dnnl_primitive_kind_t dnnl_post_ops_get_kind(const_dnnl_post_ops_t post_ops, int index)
{
    return index >= 0 && index < dnnl_post_ops_len(post_ops) ? post_ops->items[index].kind
                                                             : dnnl_undefined_primitive;
}

/* Past the limit, oneDNN too answers that it is out of memory. */
static dnnl_status_t append(dnnl_post_ops_t post_ops, const struct post_op *post_op)
{
    REQUIRE(post_ops);
    if (post_ops->count == RVG_MAX_POST_OPS)
        return answer(RVG_FAIL(RVG_OUT_OF_MEMORY, "the limit is %d post-ops", RVG_MAX_POST_OPS));
    struct post_op *items = realloc(post_ops->items, (post_ops->count + 1) * sizeof *items);

    if (!items)
        return dnnl_out_of_memory;
    items[post_ops->count++] = *post_op;
    post_ops->items = items;
    return dnnl_success;
}

dnnl_status_t dnnl_post_ops_append_sum(dnnl_post_ops_t post_ops, float scale, int32_t zero_point,
                                       dnnl_data_type_t data_type)
{
    return append(post_ops, &(struct post_op){dnnl_sum, .alpha = scale, .zero_point = zero_point,
                                              .type = data_type});
}

dnnl_status_t dnnl_post_ops_get_params_sum(const_dnnl_post_ops_t post_ops, int index, float *scale,
                                           int32_t *zero_point, dnnl_data_type_t *data_type)
{
    REQUIRE(dnnl_post_ops_get_kind(post_ops, index) == dnnl_sum);
    GIVE(scale, post_ops->items[index].alpha);
    GIVE(zero_point, post_ops->items[index].zero_point);
    GIVE(data_type, post_ops->items[index].type);
    return dnnl_success;
}

dnnl_status_t dnnl_post_ops_append_eltwise(dnnl_post_ops_t post_ops, dnnl_alg_kind_t alg_kind,
                                           float alpha, float beta)
{
    REQUIRE(algorithm_op(dnnl_eltwise, alg_kind, alpha, beta, (rvg_attr[2]){0}).kind);
    return append(post_ops, &(struct post_op){dnnl_eltwise, alg_kind, alpha, beta});
}

dnnl_status_t dnnl_post_ops_get_params_eltwise(const_dnnl_post_ops_t post_ops, int index,
                                               dnnl_alg_kind_t *alg_kind, float *alpha, float *beta)
{
    REQUIRE(dnnl_post_ops_get_kind(post_ops, index) == dnnl_eltwise);
    GIVE(alg_kind, post_ops->items[index].algorithm);
    GIVE(alpha, post_ops->items[index].alpha);
    GIVE(beta, post_ops->items[index].beta);
    return dnnl_success;
}

dnnl_status_t dnnl_post_ops_append_dw(dnnl_post_ops_t post_ops, dnnl_data_type_t weights_data_type,
                                      dnnl_data_type_t bias_data_type,
                                      dnnl_data_type_t dst_data_type, dnnl_dim_t kernel_size,
                                      dnnl_dim_t stride_size, dnnl_dim_t padding_l_size)
{
    REQUIRE(weights_data_type && dst_data_type && stride_size > 0 && stride_size <= INT32_MAX);
    REQUIRE(padding_l_size >= 0 && padding_l_size < kernel_size && kernel_size <= INT32_MAX);
    return append(post_ops,
                  &(struct post_op){dnnl_convolution, .type = dst_data_type,
                                    .depthwise = {weights_data_type, bias_data_type, kernel_size,
                                                  stride_size, padding_l_size}});
}

dnnl_status_t dnnl_post_ops_get_params_dw(const_dnnl_post_ops_t post_ops, int index,
                                          dnnl_data_type_t *weights_data_type,
                                          dnnl_data_type_t *bias_data_type,
                                          dnnl_data_type_t *dst_data_type, dnnl_dim_t *kernel_size,
                                          dnnl_dim_t *stride_size, dnnl_dim_t *padding_l_size)
{
    REQUIRE(dnnl_post_ops_get_kind(post_ops, index) == dnnl_convolution);
    const struct depthwise *depthwise = &post_ops->items[index].depthwise;

    GIVE(weights_data_type, depthwise->weights_type);
    GIVE(bias_data_type, depthwise->bias_type);
    GIVE(dst_data_type, post_ops->items[index].type);
    GIVE(kernel_size, depthwise->kernel);
    GIVE(stride_size, depthwise->stride);
    GIVE(padding_l_size, depthwise->padding);
    return dnnl_success;
}

dnnl_status_t dnnl_post_ops_append_binary_v2(dnnl_post_ops_t post_ops, dnnl_alg_kind_t alg_kind,
                                             const_dnnl_memory_desc_t src1_desc,
                                             const_dnnl_memory_desc_t src2_desc)
{
    REQUIRE(algorithm_op(dnnl_binary, alg_kind, 0, 0, (rvg_attr[2]){0}).kind);
    REQUIRE(src1_desc && !has_runtime_values(src1_desc));
    struct post_op post_op = {dnnl_binary, alg_kind, .sources = {*src1_desc}};

    if (alg_kind == dnnl_binary_select) {
        REQUIRE(src2_desc && !has_runtime_values(src2_desc));
        post_op.sources[1] = *src2_desc;
    }
    return append(post_ops, &post_op);
}

dnnl_status_t dnnl_post_ops_append_binary(dnnl_post_ops_t post_ops, dnnl_alg_kind_t alg_kind,
                                          const_dnnl_memory_desc_t src1_desc)
{
    return dnnl_post_ops_append_binary_v2(post_ops, alg_kind, src1_desc, NULL);
}

dnnl_status_t dnnl_post_ops_get_params_binary_v2(const_dnnl_post_ops_t post_ops, int index,
                                                 dnnl_alg_kind_t *alg_kind,
                                                 const_dnnl_memory_desc_t *src1_desc,
                                                 const_dnnl_memory_desc_t *src2_desc)
{
    REQUIRE(dnnl_post_ops_get_kind(post_ops, index) == dnnl_binary);
    GIVE(alg_kind, post_ops->items[index].algorithm);
    GIVE(src1_desc, &post_ops->items[index].sources[0]);
    GIVE(src2_desc, &post_ops->items[index].sources[1]);
    return dnnl_success;
}

dnnl_status_t dnnl_post_ops_get_params_binary(const_dnnl_post_ops_t post_ops, int index,
                                              dnnl_alg_kind_t *alg_kind,
                                              const_dnnl_memory_desc_t *src1_desc)
{
    return dnnl_post_ops_get_params_binary_v2(post_ops, index, alg_kind, src1_desc, NULL);
}

dnnl_status_t dnnl_post_ops_append_prelu(dnnl_post_ops_t post_ops, int mask)
{
    return append(post_ops, &(struct post_op){dnnl_prelu, .mask = mask});
}

dnnl_status_t dnnl_post_ops_get_params_prelu(const_dnnl_post_ops_t post_ops, int index, int *mask)
{
    REQUIRE(dnnl_post_ops_get_kind(post_ops, index) == dnnl_prelu);
    GIVE(mask, post_ops->items[index].mask);
    return dnnl_success;
}
