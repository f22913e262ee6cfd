#include "cpu/depthwise.h"

#include "base/runtime_size.h"
#include "cpu/kernel_memo.h"

OUT_OF_LINE const struct depthwise_facts *depthwise_facts(enum depthwise_op op)
{
    static const struct depthwise_facts facts[] = {
        [DEPTHWISE_F32] = {GEMM_F32, 4, 4, 4, 4},
        [DEPTHWISE_MAX] = {GEMM_F32, 4, 4, 4, 4, true},
        [DEPTHWISE_S8] = {GEMM_INT8, 1, 2, 4, 4},
        [DEPTHWISE_U8] = {GEMM_INT8, 1, 2, 4, 4},
        [DEPTHWISE_F16] = {GEMM_F16, 2, 2, 4, 2},
        [DEPTHWISE_F16_SUMS] = {GEMM_F16_SUMS, 2, 2, 2, 2},
        [DEPTHWISE_F16_MAX] = {GEMM_F16_SUMS, 2, 2, 2, 2, true},
    };

    return &facts[op];
}

int64_t depthwise_strip(const struct target *target, enum depthwise_op op)
{
    if (!target_has_rvv(target))
        return GENERIC_DEPTHWISE_STRIP;
    return RVV_DEPTHWISE_REGISTERS * target->vlen / 8 / depthwise_facts(op)->sum_bytes;
}

static rvg_status generate(struct kernel_set *set, const void *desc, struct kernel *kernel)
{
    return rvv_depthwise_create(set, desc, kernel);
}

rvg_status depthwise_create(struct kernel_set *set, const struct depthwise_desc *desc,
                            struct kernel *kernel)
{
    const struct kernel_request request = {generate, desc, {{desc, sizeof *desc}}};

    return target_has_rvv(&set->target) ? generate_once(set, &request, kernel)
                                        : generic_depthwise_create(set, desc, kernel);
}
