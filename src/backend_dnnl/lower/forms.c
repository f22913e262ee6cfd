/* The shapes that a step can take: what a primitive computes before and after its chains. */
#include "backend_dnnl/lower/draft.h"
#include "base/dtype.h"
#include "base/tensor_desc.h"

static const struct value SECOND_RESULT = {VALUE_RESULT, 1};

void take_result(struct draft *draft, struct value value)
{
    const struct op *op = next_op(draft);

    take_op(draft);
    add_member(draft, op->outputs[0], &draft->frame, value);
    absorb_post_ops(draft);
}

/* A fused product has no slot for a bias, so that is a post-op. */
static bool take_product(struct draft *draft, struct value value)
{
    if (!add_bias(draft, next_op(draft), &value))
        return false;
    take_result(draft, value);
    return true;
}

bool store_post_chain(struct draft *draft)
{
    return store_members(draft, draft->first_member, draft->member_count, draft->chain,
                         &draft->space);
}

/* What was computed before the last chain lives only in tiles, so nothing else may read it. */
static bool finish_fused(struct draft *draft)
{
    return store_members(draft, 0, draft->first_member, NULL, NULL) && store_post_chain(draft);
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

static bool is_depthwise(const struct op *op)
{
    int64_t groups = op_int(op, "groups");

    return groups == op->inputs[0]->desc.dims[op->facts.axis] &&
           groups == op->outputs[0]->desc.dims[op->facts.axis];
}

bool draft_staged_convolution(struct draft *draft)
{
    const struct op *first = draft->ops[0];
    struct attributes *attributes = &draft->desc.attributes;

    if (first->kind != OP_Convolution)
        return false;
    draft_begin(draft, PRIMITIVE_CONVOLUTION);
    describe_convolution(draft, first);
    open_chain(draft, &attributes->inner);
    take_result(draft, FIRST_RESULT);

    const struct op *second = next_op(draft);
    bool pools = second && recipe_of(second)->primitive == PRIMITIVE_POOLING;
    const struct member *source = source_of_next(draft, pools ? second->kind : OP_Convolution);

    if (!second || !source || !same_frame(&source->frame, &draft->frame) ||
        second->facts.axis != first->facts.axis || !(pools || is_depthwise(second)))
        return false;
    attributes->inner_value = source->value;
    attributes->stage.kind = pools ? STAGE_POOLING : STAGE_DEPTHWISE;
    describe_window(draft, second, &attributes->stage.window);
    if (pools)
        attributes->stage.pooling_algorithm = pooling_algorithm_of(second);
    else
        describe_filter(draft, second, CONV_STAGE_WEIGHTS, CONV_STAGE_BIAS);
    open_chain(draft, &attributes->post);
    take_result(draft, FIRST_RESULT);
    return finish_fused(draft);
}

static void set_operand(struct draft *draft, int slot, const struct op *matmul, int input)
{
    struct memory_desc operand = matmul_operand(draft, matmul, input);

    draft_source(draft, slot, matmul->inputs[input], &operand, ROW_MAJOR);
}

/* The same matrices, with the batch of `shape`. False where there is no map. */
static bool rebatch(struct memory_desc *memory, const rvg_tensor_desc *shape)
{
    rvg_tensor_desc wanted = *shape;

    for (int back = 1; back <= 2; back++)
        wanted.dims[wanted.rank - back] = memory->dims[memory->rank - back];
    return rvg_desc_elements(&wanted) == memory_elements(memory) &&
           map_reshape(memory, wanted.rank, wanted.dims, memory);
}

/* Scores that are computed as [batch * heads] are masked as [batch, heads]. A mask that is shared
 * by the heads has strides only over the second. */
static void split_batch(struct draft *draft)
{
    const struct op *op = draft->ops[0];
    size_t next = 1;

    while (next + 1 < draft->op_count && next < MAX_POST_OPS &&
           op_has_class(draft->ops[next], CLASS_ELEMENTWISE))
        next++;
    const rvg_tensor_desc *shape = &draft->ops[next]->outputs[0]->desc;
    struct memory_desc space = draft->space, queries = matmul_operand(draft, op, 0),
                       keys = matmul_operand(draft, op, 1);

    if (draft->ops[next]->kind != OP_StaticReshape || shape->rank <= space.rank ||
        !rebatch(&space, shape) || !rebatch(&queries, shape) || !rebatch(&keys, shape))
        return;
    draft->space = space;
    draft_source(draft, MATMUL_SOURCE, op->inputs[0], &queries, ROW_MAJOR);
    draft_source(draft, MATMUL_WEIGHTS, op->inputs[1], &keys, ROW_MAJOR);
}

static bool take_first_product(struct draft *draft, enum primitive_kind kind)
{
    const struct op *op = draft->ops[0];

    if (op->kind != OP_MatMul || draft->op_count < 3)
        return false;
    draft_begin(draft, kind);
    describe_product(draft, op);
    set_operand(draft, MATMUL_SOURCE, op, 0);
    set_operand(draft, MATMUL_WEIGHTS, op, 1);
    if (kind == PRIMITIVE_ATTENTION)
        split_batch(draft);
    open_chain(draft, &draft->desc.attributes.inner);
    return take_product(draft, FIRST_RESULT);
}

/* Whether a member's last two axes are the space's, and the others are in the space's order. */
static bool keeps_matrices(const struct draft *draft, const struct member *member)
{
    struct memory_desc shape = row_major(member->tensor);
    const struct memory_desc *space = &draft->space;

    return shape.rank >= 2 && same_frame(&member->frame, &shape) &&
           shape.dims[shape.rank - 1] == space->dims[space->rank - 1] &&
           shape.dims[shape.rank - 2] == space->dims[space->rank - 2];
}

/* The product that ends attention and the MLP: `left`, which lives in tiles, by the given slot. */
static bool take_last_product(struct draft *draft, const struct member *left, int slot)
{
    const struct op *op = next_op(draft);

    if (!left || source_of_next(draft, OP_MatMul) != left || !keeps_matrices(draft, left) ||
        op_int(op, "transpose_a"))
        return false;
    struct memory_desc right = matmul_operand(draft, op, 1), shape = draft->space;
    int last = shape.rank - 1;

    shape.dims[last - 1] = right.dims[right.rank - 2];
    shape.dims[last] = right.dims[right.rank - 1];
    if (memory_elements(&shape) != memory_elements(&right) ||
        !map_reshape(&right, shape.rank, shape.dims, &right))
        return false;
    draft_source(draft, slot, op->inputs[1], &right, ROW_MAJOR);
    shape.dims[last - 1] = draft->space.dims[last - 1];
    draft->space = memory_dense(RVG_F32, shape.rank, shape.dims, NULL);
    draft->frame = row_major(op->outputs[0]);
    open_chain(draft, &draft->desc.attributes.post);
    return take_product(draft, FIRST_RESULT) && finish_fused(draft);
}

/* Takes the next op as one that hands a member's values on unchanged. */
static const struct member *pass_on(struct draft *draft, const struct memory_desc *frame)
{
    const struct op *op = next_op(draft);

    take_op(draft);
    return add_member(draft, op->outputs[0], frame, FIRST_RESULT);
}

/* PyTorch follows a softmax with Select(IsNaN(p), 0, p). A row is all NaN or has none. */
static const struct member *take_nan_guard(struct draft *draft, const struct member *weights)
{
    const struct op *select =
        draft->taken + 1 < draft->op_count ? draft->ops[draft->taken + 1] : NULL;

    if (source_of_next(draft, OP_IsNaN) != weights || !select || select->kind != OP_Select ||
        select->inputs[0] != next_op(draft)->outputs[0] || select->inputs[2] != weights->tensor ||
        !desc_same_shape(&select->outputs[0]->desc, &weights->tensor->desc) ||
        !is_in_memory(draft, select->inputs[1]) ||
        !view_is_zero(&placement_of(draft->lowering, select->inputs[1])->view))
        return weights;
    draft->desc.params.softmax.nan_row_is_zero = true;
    pass_on(draft, &weights->frame);
    return pass_on(draft, &weights->frame);
}

/* Casts between floats, which the weights need not be rounded for, and reshapes of the batch, may
 * stand before the last product. */
static const struct member *take_identities(struct draft *draft, const struct member *weights)
{
    for (const struct op *op; (op = next_op(draft)) && draft->member_count < MAX_MEMBERS - 1 &&
                              op->inputs[0] == weights->tensor;) {
        struct memory_desc frame = weights->frame;

        if (op->kind == OP_TypeCast ? !dtype_is_float(op->outputs[0]->desc.dtype) ||
                                          rvg_dtype_bits(op->outputs[0]->desc.dtype) < 16
                                    : !map_forward(op, &frame, &frame))
            break;
        weights = pass_on(draft, &frame);
    }
    return weights;
}

bool draft_attention(struct draft *draft)
{
    if (!take_first_product(draft, PRIMITIVE_ATTENTION))
        return false;
    const struct member *scores = source_of_next(draft, OP_SoftMax);
    const struct op *softmax = next_op(draft);

    if (!scores || !keeps_matrices(draft, scores) || softmax->facts.axis != scores->frame.rank - 1)
        return false;
    draft->desc.attributes.inner_value = scores->value;
    draft->desc.params.softmax = (struct softmax_params){
        1U << (draft->space.rank - 1), false, op_string_is(softmax, "mode", "inf_as_zero")};
    return take_last_product(
        draft, take_identities(draft, take_nan_guard(draft, pass_on(draft, &scores->frame))),
        ATTENTION_VALUE);
}

bool draft_gated_mlp(struct draft *draft)
{
    if (!take_first_product(draft, PRIMITIVE_GATED_MLP))
        return false;
    const struct op *gate = draft->ops[0], *up = next_op(draft);

    if (!up || up->kind != OP_MatMul || up->inputs[0] != gate->inputs[0] ||
        !is_in_memory(draft, up->inputs[1]) ||
        op_int(up, "transpose_a") != op_int(gate, "transpose_a") ||
        up->inputs[1]->desc.rank != gate->inputs[1]->desc.rank ||
        !desc_same_shape(&up->outputs[0]->desc, &gate->outputs[0]->desc))
        return false;
    set_operand(draft, MLP_UP, up, 1);
    if (!take_product(draft, SECOND_RESULT))
        return false;
    const struct member *hidden = source_of_next(draft, OP_MatMul);

    if (hidden)
        draft->desc.attributes.inner_value = hidden->value;
    return take_last_product(draft, hidden, MLP_DOWN);
}
