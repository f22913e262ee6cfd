/* The mappings that the table in operators.c refers to. */
#ifndef IMPORT_ONNX_MAPPINGS_H
#define IMPORT_ONNX_MAPPINGS_H

#include "import/onnx/node.h"

/* map_elementwise.c */
onnx_mapping onnx_map_directly, onnx_map_variadic, onnx_map_mean, onnx_map_identity,
    onnx_map_dropout, onnx_map_cast, onnx_map_cast_like, onnx_map_clip, onnx_map_is_inf,
    onnx_map_gelu, onnx_map_elu, onnx_map_celu, onnx_map_selu, onnx_map_leaky_relu, onnx_map_prelu,
    onnx_map_hard_sigmoid, onnx_map_swish, onnx_map_softsign, onnx_map_thresholded_relu,
    onnx_map_shrink;

bool onnx_is_real_literal(const struct value *value); /* one f32 that is not NaN */

/* Conversions to 8-bit floats always saturate. */
void onnx_read_saturate(struct node *node, rvg_dtype dtype);

/* map_if.c and map_loop.c */
onnx_mapping onnx_map_if, onnx_map_loop, onnx_map_scan;

/* map_patches.c */
onnx_mapping onnx_map_col2im;

/* map_sequence.c */
onnx_mapping onnx_map_sequence_construct, onnx_map_sequence_insert, onnx_map_sequence_erase,
    onnx_map_sequence_at, onnx_map_sequence_length, onnx_map_split_to_sequence,
    onnx_map_concat_from_sequence, onnx_map_optional, onnx_map_optional_has_element,
    onnx_map_optional_get_element;

/* map_arithmetic.c */
onnx_mapping onnx_map_pow, onnx_map_mod, onnx_map_bitwise_not, onnx_map_bit_shift;

/* map_functions.c */
onnx_mapping onnx_map_expm1, onnx_map_tan, onnx_map_asin, onnx_map_acos, onnx_map_sinh,
    onnx_map_cosh, onnx_map_asinh, onnx_map_acosh, onnx_map_atanh, onnx_map_scaled_function,
    onnx_map_affine;

struct value *onnx_expm1(struct node *node, struct value *x);

/* map_shape.c */
onnx_mapping onnx_map_shape, onnx_map_size, onnx_map_range, onnx_map_constant_of_shape,
    onnx_map_reshape, onnx_map_flatten, onnx_map_squeeze, onnx_map_unsqueeze, onnx_map_transpose,
    onnx_map_expand, onnx_map_tile, onnx_map_depth_to_space, onnx_map_space_to_depth;

/* map_indexing.c */
onnx_mapping onnx_map_concat, onnx_map_split, onnx_map_slice, onnx_map_gather, onnx_map_trilu;

/* map_gather.c */
onnx_mapping onnx_map_gather_elements, onnx_map_gather_nd;

/* map_masks.c */
onnx_mapping onnx_map_non_zero, onnx_map_compress, onnx_map_unique;

/* map_scatter.c */
onnx_mapping onnx_map_scatter_elements, onnx_map_scatter_nd, onnx_map_tensor_scatter;

/* map_selection.c */
onnx_mapping onnx_map_top_k, onnx_map_arg_extreme, onnx_map_non_max_suppression;

/* map_cumulative.c */
onnx_mapping onnx_map_cumulative;

/* A view with one axis back to front. */
struct value *onnx_reversed(struct node *node, struct value *x, int axis);

/* map_positions.c */
onnx_mapping onnx_map_one_hot, onnx_map_eye_like, onnx_map_reverse_sequence;

/* 0 to count - 1 in s32, with so many axes of size 1 after them. */
struct value *onnx_positions_along(struct node *node, int64_t count, int later_axes);

/* Whether each s32 class is the position along a new axis. */
struct value *onnx_one_hot_mask(struct node *node, struct value *classes, int64_t depth, int axis);

/* map_losses.c, map_determinant.c and map_images.c */
onnx_mapping onnx_map_log_likelihood_loss, onnx_map_cross_entropy_loss, onnx_map_det,
    onnx_map_image_scaler, onnx_map_crop;

/* integer_reductions.c: onnx_reduce, for integers too. */
struct value *onnx_reduce_numbers(struct node *node, const char *kind, struct value *x,
                                  unsigned axes, bool keep_dims);

/* map_einsum.c */
onnx_mapping onnx_map_einsum;

/* map_window.c */
onnx_mapping onnx_map_conv, onnx_map_conv_transpose, onnx_map_pool, onnx_map_global_pool,
    onnx_map_lp_pool, onnx_map_global_lp_pool;

rvg_attr onnx_data_format(const struct node *node);

/* For the quantised convolutions, which have the attributes of Conv. */
struct value *onnx_convolve(struct node *node, const char *kind, struct value *const operands[4]);

/* map_signal.c */
onnx_mapping onnx_map_dft, onnx_map_stft, onnx_map_hann_window, onnx_map_hamming_window,
    onnx_map_blackman_window, onnx_map_mel_weight_matrix;

/* map_random.c */
onnx_mapping onnx_map_random_uniform, onnx_map_random_normal, onnx_map_bernoulli,
    onnx_map_multinomial;

/* map_pool_indices.c */
onnx_mapping onnx_map_max_unpool;

/* The second result of a MaxPool whose first is `pooled`. */
struct value *onnx_pool_indices(struct node *node, struct value *pooled);

/* map_layers.c */
onnx_mapping onnx_map_gemm, onnx_map_lrn, onnx_map_batch_norm, onnx_map_layer_norm,
    onnx_map_rms_norm, onnx_map_skip_rms_norm, onnx_map_skip_layer_norm,
    onnx_map_microsoft_group_norm, onnx_map_skip_group_norm, onnx_map_group_norm,
    onnx_map_instance_norm;

/* map_reductions.c */
onnx_mapping onnx_map_reduce, onnx_map_reduce_sum_square, onnx_map_reduce_log_sum,
    onnx_map_reduce_log_sum_exp, onnx_map_mean_variance_normalization, onnx_map_lp_normalization,
    onnx_map_hardmax, onnx_map_softmax;

/* Over the axes that the node names. */
struct value *onnx_log_sum_exp(struct node *node, struct value *x);

/* map_attention.c, map_multi_head.c and map_group_query.c */
onnx_mapping onnx_map_attention, onnx_map_multi_head_attention, onnx_map_self_attention,
    onnx_map_quantized_attention, onnx_map_group_query_attention;

/* Marks a GroupQueryAttention's total length as deciding shapes, if it is an input of the model and
 * the declarations do not tell how long the present is. */
void onnx_find_total_length(const struct onnx_model *model, const struct scheduled_node *node);

/* map_rotary.c */
onnx_mapping onnx_map_rotary_embedding, onnx_map_microsoft_rotary_embedding;

/* map_quantized.c */
onnx_mapping onnx_map_quantize, onnx_map_dequantize;

/* map_qlinear.c */
onnx_mapping onnx_map_qlinear_conv, onnx_map_qlinear_matmul, onnx_map_qlinear_gemm,
    onnx_map_qlinear_add, onnx_map_qlinear_mul, onnx_map_qlinear_sigmoid,
    onnx_map_qlinear_leaky_relu, onnx_map_qlinear_softmax, onnx_map_qlinear_average_pool,
    onnx_map_qlinear_global_pool, onnx_map_qlinear_reduce_mean, onnx_map_qlinear_concat,
    onnx_map_qlinear_where;

/* map_integer.c */
onnx_mapping onnx_map_dynamic_quantize, onnx_map_conv_integer, onnx_map_matmul_integer,
    onnx_map_matmul_integer_to_float, onnx_map_dynamic_quantize_matmul;

/* map_block_quantized.c */
onnx_mapping onnx_map_matmul_nbits, onnx_map_gather_quantized;

/* map_blocked.c */
onnx_mapping onnx_map_blocked_input, onnx_map_blocked_pool, onnx_map_blocked_output;

/* Why most operators of that domain are refused, and what to do about it. */
extern const char onnx_blocked_advice[];
bool onnx_is_blocked_domain(const char *domain);

/* map_embedding.c */
onnx_mapping onnx_map_embed_layer_norm, onnx_map_quantized_embed_layer_norm;

/* map_fused.c */
onnx_mapping onnx_map_bias_gelu, onnx_map_fast_gelu, onnx_map_quick_gelu, onnx_map_bias_split_gelu,
    onnx_map_bias_add, onnx_map_bias_softmax, onnx_map_fused_conv, onnx_map_fused_gemm,
    onnx_map_fused_matmul, onnx_map_gemm_fast_gelu, onnx_map_nhwc_conv, onnx_map_nhwc_max_pool,
    onnx_map_microsoft_range;

/* The other axes keep their order. */
struct value *onnx_move_axis(struct node *node, struct value *x, int64_t from, int64_t to);

/* `x` itself if the addend is null, or the factor 1. */
struct value *onnx_plus(struct node *node, struct value *x, struct value *addend);
struct value *onnx_times(struct node *node, struct value *x, float factor);

/* map_recurrent.c */
onnx_mapping onnx_map_rnn, onnx_map_gru, onnx_map_lstm, onnx_map_dynamic_quantize_lstm;

/* map_pad.c */
onnx_mapping onnx_map_pad, onnx_map_center_crop_pad;

/* map_grid.c */
onnx_mapping onnx_map_grid_sample, onnx_map_affine_grid, onnx_map_roi_align;

/* map_resize.c */
onnx_mapping onnx_map_resize;

#endif
