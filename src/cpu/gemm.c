#include "cpu/gemm.h"

#include "cpu/kernel_memo.h"

const struct gemm_unit_facts *gemm_facts(enum gemm_unit unit)
{
    static const struct gemm_unit_facts facts[] = {
        [GEMM_F32] = {"f32", 4, 4, RVG_F32},
        [GEMM_F16] = {"f16_f32", 2, 4, RVG_F32, EXTENSION_ZVFH},
        [GEMM_F16_SUMS] = {"f16", 2, 2, RVG_F16, EXTENSION_ZVFH},
        [GEMM_BF16] = {"bf16_f32", 2, 4, RVG_F32, EXTENSION_ZVFBFWMA},
        [GEMM_INT8] = {"int8", 1, 4, RVG_S32},
        [GEMM_INT16] = {"int16", 2, 4, RVG_S32},
    };

    return &facts[unit];
}

bool gemm_has_unit(const struct target *target, enum gemm_unit unit)
{
    return (gemm_facts(unit)->extensions & ~target->extensions) == 0;
}

struct gemm_geometry gemm_geometry(const struct target *target, enum gemm_unit unit)
{
    return target_has_rvv(target) ? rvv_gemm_geometry(target, unit) : generic_gemm_geometry(unit);
}

static rvg_status generate(struct kernel_set *set, const void *desc, struct kernel *kernel)
{
    return rvv_gemm_create(set, desc, kernel);
}

rvg_status gemm_create(struct kernel_set *set, const struct gemm_desc *desc, struct kernel *kernel)
{
    const struct kernel_request request = {generate, desc, {{desc, sizeof *desc}}};

    return target_has_rvv(&set->target) ? generate_once(set, &request, kernel)
                                        : generic_gemm_create(set, desc, kernel);
}
