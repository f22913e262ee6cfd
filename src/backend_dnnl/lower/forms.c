/* The shapes that a step can take: what a primitive computes before and after its chains. */
#include "backend_dnnl/lower/draft.h"
#include "base/dtype.h"
#include "base/tensor_desc.h"

void take_result(struct draft *draft, struct value value)
{
    const struct op *op = next_op(draft);

    take_op(draft);
    add_member(draft, op->outputs[0], &draft->frame, value);
    absorb_post_ops(draft);
}

bool store_post_chain(struct draft *draft)
{
    return store_members(draft, draft->first_member, draft->member_count, draft->chain,
                         &draft->space);
}

bool draft_primitive(struct draft *draft)
{
    const struct op *op = draft->ops[0];
    const struct recipe *recipe = recipe_of(op);

    if (!recipe->describe)
        return false;
    draft_begin(draft, recipe->primitive);
    if (!recipe->describe(draft, op))
        return false;
    open_chain(draft, &draft->desc.attributes.post);
    take_result(draft, FIRST_RESULT);
    return store_post_chain(draft);
}

bool draft_elementwise(struct draft *draft)
{
    const struct tensor *first = draft->ops[0]->outputs[0];

    if (!op_has_class(draft->ops[0], CLASS_ELEMENTWISE))
        return false;
    draft_begin(draft, PRIMITIVE_ELTWISE);
    draft->space = natural_layout(draft->lowering, first);
    draft->frame = row_major(first);
    open_chain(draft, &draft->desc.attributes.post);
    absorb_post_ops(draft);
    if (draft->desc.arg_count > 1)
        draft->desc.kind = PRIMITIVE_BINARY;
    return draft->taken > 0 && store_post_chain(draft);
}
