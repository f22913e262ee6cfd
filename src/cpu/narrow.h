/* The types that are narrower than 32 bits, in terms of those that kernels compute with. */
#ifndef CPU_NARROW_H
#define CPU_NARROW_H

#include "cpu/expr.h"

/* Copies an expression without its EXPR_NARROW nodes, into `plain`, which has only its arena set.
 * A port of a narrow float then loads and stores the bits of its elements as s32, except that f16
 * stays f32 if `keeps_f16`; without that, TYPE_F16 becomes TYPE_F32. A store of s8 or u8 still
 * takes f32 or s32, and saturates. */
rvg_status narrow_expand(const struct expr *e, bool keeps_f16, struct expr *plain);

/* The distance between the two values of a narrow float type that lie around x. */
expr_id narrow_float_spacing(struct expr *e, rvg_dtype dtype, expr_id x);

#endif
