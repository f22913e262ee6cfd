#include "backend_dnnl/lower/forms.h"

#include "backend_dnnl/lower/chained_fold.h"
#include "backend_dnnl/lower/post_op_fusion.h"
#include "backend_dnnl/lower/recipes.h"

static bool build_primitive(struct step_builder *builder)
{
    const struct op *op = builder->ops[0];
    const struct recipe *recipe = recipe_of(op);

    if (!recipe->describe)
        return false;
    begin_step(builder, recipe->primitive);
    if (!recipe->describe(builder, op))
        return false;
    if (op->kind == OP_MatMul)
        builder->op_count = ops_before_masking(builder);
    if (recipe->takes_no_post_ops)
        builder->op_count = 1;
    open_chain(builder, &builder->desc.attributes.post);
    take_result(builder, RESULT_VALUE);
    return store_post_chain(builder);
}

static bool build_elementwise(struct step_builder *builder)
{
    const struct tensor *first = builder->ops[0]->outputs[0];

    begin_step(builder, PRIMITIVE_ELTWISE);
    builder->space = natural_layout(builder->lowering, first);
    builder->frame = row_major(first);
    open_chain(builder, &builder->desc.attributes.post);
    absorb_post_ops(builder);
    if (builder->desc.arg_count > 1)
        builder->desc.kind = PRIMITIVE_BINARY;
    return builder->taken > 0 && store_post_chain(builder);
}

bool build_with_post_ops(struct step_builder *builder)
{
    return op_has_class(builder->ops[0], CLASS_ELEMENTWISE) ? build_elementwise(builder)
                                                            : build_primitive(builder);
}
