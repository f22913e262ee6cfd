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

static bool is_in_memory(const struct draft *draft, const struct tensor *tensor)
{
    return placement_of(draft->lowering, tensor)->view.buffer != NULL;
}

/* The member that the next op takes as its source, if it is of this kind and reads no other. */
static const struct member *source_of_next(struct draft *draft, enum op_kind kind)
{
    const struct op *op = next_op(draft);

    if (!op || op->kind != kind || is_empty(op->outputs[0]))
        return NULL;
    for (size_t i = 1; i < op->input_count; i++)
        if (!is_in_memory(draft, op->inputs[i]))
            return NULL;
    return member_of(draft, op->inputs[0]);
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

/* The normalisation that follows the elementwise ops at the front. */
static const struct op *normalization_ahead(const struct draft *draft)
{
    size_t i = 0;

    while (i < draft->op_count && i <= MAX_POST_OPS &&
           op_has_class(draft->ops[i], CLASS_ELEMENTWISE))
        i++;
    return i > 0 && i < draft->op_count &&
                   recipe_of(draft->ops[i])->primitive == PRIMITIVE_NORMALIZATION
               ? draft->ops[i]
               : NULL;
}

/* The residual add before a normalisation, and whatever else is elementwise there. */
bool draft_normalized_chain(struct draft *draft)
{
    const struct op *first = draft->ops[0], *norm = normalization_ahead(draft);
    const struct tensor *seed = NULL;
    struct attributes *attributes = &draft->desc.attributes;

    for (size_t i = first->input_count; norm && i-- > 0;)
        if (desc_same_shape(&first->inputs[i]->desc, &norm->outputs[0]->desc) &&
            dtype_is_float(first->inputs[i]->desc.dtype) && is_in_memory(draft, first->inputs[i]))
            seed = first->inputs[i];
    if (!seed)
        return false;
    draft_begin(draft, PRIMITIVE_NORMALIZATION);
    if (!describe_normalization_of(draft, norm, seed))
        return false;
    open_chain(draft, &attributes->inner);
    add_member(draft, seed, &draft->frame, FIRST_RESULT);
    absorb_post_ops(draft);
    const struct member *source = next_op(draft) == norm ? source_of_next(draft, norm->kind) : NULL;

    if (!source)
        return false;
    attributes->inner_value = source->value;
    open_chain(draft, &attributes->post);
    take_result(draft, FIRST_RESULT);
    return store_members(draft, 0, draft->first_member, &attributes->inner, &draft->space) &&
           store_post_chain(draft);
}
