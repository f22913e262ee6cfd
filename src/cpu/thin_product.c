#include "cpu/thin_product.h"

rvg_status thin_product_create(struct kernel_set *set, const struct thin_desc *desc,
                               struct kernel *kernel)
{
    return target_has_rvv(&set->target) ? rvv_thin_product_create(set, desc, kernel)
                                        : generic_thin_product_create(set, desc, kernel);
}
