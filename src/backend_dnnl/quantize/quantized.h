/* Dequantisation is put off for as long as possible. Until something needs a tensor's real values,
 * it stays as integer levels with their scales, which products and post-ops read directly. */
#ifndef BACKEND_DNNL_QUANTIZE_QUANTIZED_H
#define BACKEND_DNNL_QUANTIZE_QUANTIZED_H

#include "backend_dnnl/lower/lowering.h"

/* Both views have the tensor's dims, but for a grouped axis, where they have one element for each
 * group. */
struct scaling {
    struct view scale, zero;     /* a zero that is absent has no buffer */
    int64_t group[RVG_MAX_RANK]; /* 0 for an axis with no groups */
};

/* (levels - zero) * scale. */
struct quantized {
    struct view integers;
    struct scaling scaling;
};

static inline bool is_quantize(const struct op *op)
{
    return op->kind == OP_Quantize || op->kind == OP_DynamicQuantize;
}

/* scaling.c */

/* Makes constants of the scales and zero points that are attributes. */
rvg_status bind_scalings(struct lowering *l);

/* False while one of the op's scale inputs is not in memory. */
bool scaling_of(const struct lowering *l, const struct op *op, struct scaling *scaling);

bool scaling_is_grouped(const struct scaling *scaling);

/* The row of cpu/function.h that quantises as the op says, or that dequantises for null. */
int scaling_function(const struct op *op);

/* Whether a view is a constant of zeros, or absent. */
bool view_is_zero(const struct view *view);

/* quantized.c */

/* Whether a post-op can dequantise the tensor as it reads it. */
bool dequantizes_in_passing(const struct placement *placement);

/* Puts the real values of a tensor, or of an op's inputs, in memory. */
rvg_status materialise(struct lowering *l, const struct tensor *tensor);
rvg_status materialise_inputs(struct lowering *l, const struct op *op);

rvg_status lower_dequantize(struct lowering *l, const struct op *op);
rvg_status lower_grouped_quantize(struct lowering *l, const struct op *op);

/* Whether a view or a cast of a quantised tensor can be done to its levels and scales instead. */
bool stays_quantized(const struct lowering *l, const struct op *op, struct quantized *result);
rvg_status place_quantized(struct lowering *l, const struct op *op, const struct quantized *result);

/* Writes a tensor's values to `destination`, quantised by `quantize` if that is not null. */
rvg_status emit_values(struct lowering *l, const struct tensor *tensor, const struct op *quantize,
                       const struct view *destination);

#endif
