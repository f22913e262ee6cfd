#include "primitives/gemm/operands.h"

#include "base/dtype.h"
#include "primitives/implementation.h"
#include "primitives/validate.h"

_Static_assert((int)CONV_SOURCE == MATMUL_SOURCE && (int)CONV_WEIGHTS == MATMUL_WEIGHTS &&
                   (int)CONV_BIAS == MATMUL_BIAS,
               "the kinds share their first slots");

static rvg_dtype dtype_of(const struct primitive_desc *desc, int slot)
{
    return desc->args[slot].memory.dtype;
}

rvg_status validate_operand_types(const struct primitive_desc *desc, int zeros, int64_t columns)
{
    bool is_integer = is_integer_byte(dtype_of(desc, MATMUL_SOURCE)) &&
                      is_integer_byte(dtype_of(desc, MATMUL_WEIGHTS));

    for (int slot = MATMUL_SOURCE; slot <= MATMUL_WEIGHTS; slot++) {
        const struct memory_desc *zero = &desc->args[zeros + slot].memory;

        REQUIRE(!memory_is_present(zero) ||
                    (is_integer && zero->dtype == dtype_of(desc, slot) && zero->rank == 1 &&
                     memory_dim(zero, 0) == (slot == MATMUL_SOURCE ? 1 : columns)),
                "a zero point does not fit its operand");
    }
    return RVG_OK;
}

rvg_status choose_operand_types(const struct target *target, const struct primitive_desc *desc,
                                int zeros, struct gemm_types *types)
{
    rvg_dtype source = dtype_of(desc, MATMUL_SOURCE), weights = dtype_of(desc, MATMUL_WEIGHTS);
    rvg_dtype bias = dtype_of(desc, MATMUL_BIAS);
    bool sums_in_f16 = desc->attributes.accumulation == RVG_ACCUMULATE_F16;

    *types = (struct gemm_types){GEMM_F32};
    if (bias && !(dtype_is_float(bias) && dtype_is_float(source)))
        return DECLINE("it adds a bias only among floats");
    if (is_integer_byte(source) && is_integer_byte(weights)) {
        *types = (struct gemm_types){GEMM_INT8,
                                     source == RVG_U8,
                                     weights == RVG_U8,
                                     memory_is_present(&desc->args[zeros].memory),
                                     memory_is_present(&desc->args[zeros + 1].memory),
                                     .b_zero_stride = desc->args[zeros + 1].memory.strides[0]};
        return RVG_OK;
    }
    if (source == RVG_F16)
        types->unit = sums_in_f16 ? GEMM_F16_SUMS : GEMM_F16;
    if (source == RVG_BF16)
        types->unit = GEMM_BF16;
    if (source != weights || (types->unit == GEMM_F32 && source != RVG_F32) ||
        !gemm_has_unit(target, types->unit))
        return DECLINE("the target does not multiply %s by %s", rvg_dtype_name(source),
                       rvg_dtype_name(weights));
    return RVG_OK;
}

rvg_status require_f32_slots(const struct primitive_desc *desc, int slots)
{
    for (int slot = 0; slot < slots; slot++)
        if (dtype_of(desc, slot) && dtype_of(desc, slot) != RVG_F32)
            return DECLINE("argument %d is %s, and it takes only f32", slot,
                           rvg_dtype_name(dtype_of(desc, slot)));
    return RVG_OK;
}
