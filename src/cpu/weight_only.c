#include "cpu/weight_only.h"

rvg_status levels_create(struct kernel_set *set, const struct levels_desc *desc,
                         struct kernel *kernel)
{
    return target_has_rvv(&set->target) ? rvv_levels_create(set, desc, kernel)
                                        : generic_levels_create(set, desc, kernel);
}
