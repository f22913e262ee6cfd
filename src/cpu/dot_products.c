#include "cpu/dot_products.h"

#include "cpu/generic/clones.h"

rvg_status dot_products_create(struct kernel_set *set, struct dot_products_desc desc,
                               struct kernel *kernel)
{
    struct expr e = expr_make(set->arena);

    if (HAS_VECTOR_REGISTERS && !target_has_rvv(&set->target) &&
        generic_dot_products_find(desc, kernel))
        return RVG_OK;
    expr_port(&e, (struct port){desc.matrix});
    expr_port(&e, (struct port){desc.vector, .same_every_row = true});
    expr_port(&e, (struct port){RVG_F32, COLUMNS_BROADCAST});
    expr_id element = expr_load(&e, DOTS_MATRIX, 0);

    expr_fold_into(&e, EXPR_ADD, DOTS_SUMS, expr_mul(&e, element, expr_load(&e, DOTS_VECTOR, 0)));
    return stream_create_for(set, "dots", &e, ALONG_ROWS, 0, desc.usual_depth, kernel);
}
