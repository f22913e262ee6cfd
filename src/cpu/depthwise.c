#include "cpu/depthwise.h"

#include "cpu/kernel_memo.h"

int64_t depthwise_strip(const struct target *target)
{
    if (!target_has_rvv(target))
        return GENERIC_DEPTHWISE_STRIP;
    return RVV_DEPTHWISE_REGISTERS * target->vlen / 8 / DEPTHWISE_OUTPUT_BYTES;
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
