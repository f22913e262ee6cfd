/* The scales and zero points of the four quantisation ops, as views. */
#ifndef BACKEND_DNNL_QUANTIZE_SCALING_H
#define BACKEND_DNNL_QUANTIZE_SCALING_H

#include "backend_dnnl/lower/lowering.h"

/* Both views have the tensor's dims, but for a grouped axis, where they have one element for each
 * group. */
struct scaling {
    struct view scale, zero;     /* a zero that is absent has no buffer */
    int64_t group[RVG_MAX_RANK]; /* 0 for an axis with no groups */
};

/* A tensor whose values are (integers - zero) * scale. */
struct quantized {
    struct view integers;
    struct scaling scaling;
};

static inline bool is_quantize(const struct op *op)
{
    return op->kind == OP_Quantize || op->kind == OP_DynamicQuantize;
}

/* Makes constants of the scales and zero points that are attributes. */
rvg_status bind_scalings(struct lowering *l);

/* False while one of the op's scale inputs is not in memory. */
bool scaling_of(const struct lowering *l, const struct op *op, struct scaling *scaling);

bool scaling_is_grouped(const struct scaling *scaling);

/* The row of cpu/function.h that quantises as the op says, or that dequantises for null. */
int scaling_function(const struct op *op);

/* Whether a post-op can dequantise the tensor as it reads it. */
bool dequantizes_in_passing(const struct placement *placement);

#endif
