#include "cpu/weight_only.h"

rvg_status weight_only_create(struct kernel_set *set, const struct weight_only_desc *desc,
                              struct kernel *kernel)
{
    return target_has_rvv(&set->target) ? rvv_weight_only_create(set, desc, kernel)
                                        : generic_weight_only_create(set, desc, kernel);
}
