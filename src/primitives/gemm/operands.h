/* The types of a matmul's or a convolution's operands. Both kinds begin with the same three slots,
 * and have the weights' zero after the source's, which is at `zeros`. */
#ifndef PRIMITIVES_GEMM_OPERANDS_H
#define PRIMITIVES_GEMM_OPERANDS_H

#include "base/dtype.h"
#include "cpu/gemm.h"
#include "primitives/descriptor.h"

/* For weights that have no scale. `columns` is a dim. */
rvg_status validate_operand_types(const struct primitive_desc *desc, int zeros, int64_t columns);

/* Declines types that no unit of the target multiplies as they are. */
rvg_status choose_operand_types(const struct target *target, const struct primitive_desc *desc,
                                int zeros, struct gemm_types *types);

/* Declines unless each of the first slots is absent or f32. */
rvg_status require_f32_slots(const struct primitive_desc *desc, int slots);

#endif
