/* One input of the chain, the seed, takes the place of the fold's source. */
#include "backend_dnnl/lower/chained_fold.h"

#include "backend_dnnl/lower/describe.h"
#include "backend_dnnl/lower/post_op_fusion.h"
#include "backend_dnnl/lower/recipes.h"
#include "base/dtype.h"
#include "base/tensor_desc.h"

static bool is_in_memory(const struct step_builder *builder, const struct tensor *tensor)
{
    return placement_of(builder->lowering, tensor)->view.buffer != NULL;
}

static int64_t elements_of(const struct tensor *tensor)
{
    struct memory_desc shape = row_major(tensor);

    return memory_elements(&shape);
}

/* The fold that follows the elementwise ops and reshapes from `first` on, if it folds floats. */
static const struct op *fold_ahead(const struct step_builder *builder, size_t first)
{
    for (size_t i = first; i < builder->op_count && i < MAX_MEMBERS; i++) {
        const struct op *op = builder->ops[i];
        const struct recipe *recipe = recipe_of(op);

        if (!op_has_class(op, CLASS_ELEMENTWISE) && op->kind != OP_StaticReshape)
            return i > first && recipe && recipe->describe == describe_fold &&
                           dtype_is_float(op->inputs[0]->desc.dtype)
                       ? op
                       : NULL;
    }
    return NULL;
}

size_t ops_before_masking(const struct step_builder *builder)
{
    size_t first = 1;

    while (first < builder->op_count &&
           (builder->ops[first]->kind == OP_Multiply || builder->ops[first]->kind == OP_Divide))
        first++;
    const struct op *fold = fold_ahead(builder, first);

    for (size_t i = first; fold && builder->ops[i] != fold; i++)
        if (builder->ops[i]->kind == OP_Select ||
            (computes_in_f16(builder->lowering, builder->ops[first - 1]) &&
             !computes_in_f16(builder->lowering, builder->ops[i])))
            return first;
    return builder->op_count;
}

/* The step's loops and the layout of its results follow the seed, so that has the shape of the
 * first op's result. Only a reduction, such as of all differences between two sets of rows, has a
 * result small enough to take its layout from a broadcast. */
static bool can_be_seed(const struct step_builder *builder, const struct tensor *input,
                        const struct op *reader, const struct op *fold)
{
    const struct op *first = builder->ops[0];

    if (!dtype_is_float(input->desc.dtype) || !is_in_memory(builder, input))
        return false;
    return desc_same_shape(&input->desc, &first->outputs[0]->desc) ||
           (recipe_of(fold)->primitive == PRIMITIVE_REDUCTION && reader == first &&
            op_has_class(first, CLASS_BINARY) && !op_attr(first, "data_format") &&
            input->desc.rank > 0 && dim_bound(input->desc.dims[input->desc.rank - 1]) > 1);
}

/* The largest in memory, so the scores rather than their mask. */
static const struct tensor *seed_of(const struct step_builder *builder, const struct op *fold)
{
    const struct tensor *seed = NULL;

    for (struct op *const *op = builder->ops; *op != fold; op++)
        for (size_t i = 0; i < (*op)->input_count; i++) {
            const struct tensor *input = (*op)->inputs[i];

            if (can_be_seed(builder, input, *op, fold) &&
                (!seed || memory_distinct_elements(memory_now(builder, input)) >
                              memory_distinct_elements(memory_now(builder, seed))))
                seed = input;
        }
    return seed;
}

static bool reshape_in_place(struct memory_desc *memory, const struct memory_desc *shape)
{
    return !memory_is_present(memory) ||
           map_reshape(memory, shape->rank, memory_shape(shape).dims, memory);
}

/* Null for a reduction, whose axes follow from the dims of its result. */
static uint32_t *fold_axes_param(struct primitive_desc *desc)
{
    if (desc->kind == PRIMITIVE_REDUCTION)
        return NULL;
    return desc->kind == PRIMITIVE_SOFTMAX ? &desc->params.softmax.axes
                                           : &desc->params.normalization.axes;
}

/* Makes the step run over `shape`, each of whose axes must be part of one axis of the source. So a
 * mask of [batch, 1, M, N] has strides over scores of [batch * heads, M, N]. */
static bool split_axes(struct step_builder *builder, const struct op *fold,
                       const struct memory_desc *shape)
{
    const struct memory_desc source = builder->args[SOURCE].view.memory;
    uint32_t *params_axes = fold_axes_param(&builder->desc), split = 0;
    uint32_t axes = params_axes ? *params_axes : fold->facts.axes;
    struct memory_desc rows = *shape;
    int64_t left = 1;

    for (int axis = shape->rank - 1, from = source.rank; axis >= 0; axis--) {
        if (shape->dims[axis] == 1)
            continue;
        while (left == 1)
            left = source.dims[--from];
        if (left % shape->dims[axis])
            return false;
        left /= shape->dims[axis];
        split |= (axes >> from & 1) << axis;
        if (axes >> from & 1)
            memory_set_dim(&rows, axis, 1);
    }
    if (params_axes)
        *params_axes = split;
    for (unsigned i = 0; i < builder->desc.arg_count; i++) {
        struct step_arg *arg = &builder->args[i];

        if (!reshape_in_place(&arg->view.memory, arg->written ? &rows : shape) ||
            !reshape_in_place(&arg->natural, arg->written ? &rows : shape))
            return false;
    }
    return reshape_in_place(&builder->space, params_axes ? shape : &rows);
}

/* Takes the ops before the fold, over the dims of its source. */
static bool take_inner_chain(struct step_builder *builder, const struct op *fold,
                             const struct tensor *seed)
{
    const struct memory_desc *source = &builder->args[SOURCE].view.memory;
    const struct tensor *first = builder->ops[0]->outputs[0];
    struct attributes *attributes = &builder->desc.attributes;
    struct memory_desc frame =
        builder->desc.kind == PRIMITIVE_REDUCTION ? row_major(fold->inputs[0]) : builder->frame;

    builder->space = dense_like(source, source);
    if (!map_reshape(&frame, first->desc.rank, first->desc.dims, &builder->frame))
        return false;
    open_chain(builder, &attributes->inner);
    if (desc_same_shape(&seed->desc, &first->desc))
        add_member(builder, seed, &builder->frame, RESULT_VALUE);
    absorb_post_ops(builder);
    const struct member *folded = member_of(builder, fold->inputs[0]);

    if (next_op(builder) != fold || !folded || !same_frame(&folded->frame, &frame))
        return false;
    attributes->inner_value = folded->value;
    return true;
}

static bool build_over(struct step_builder *builder, const struct op *fold,
                       const struct tensor *seed, const struct tensor *split_like)
{
    const rvg_tensor_desc *first = &builder->ops[0]->outputs[0]->desc;
    struct memory_desc source = map_broadcast(memory_now(builder, seed), first->rank, first->dims);
    struct memory_desc shape = row_major(fold->inputs[0]);
    struct attributes *attributes = &builder->desc.attributes;

    begin_step(builder, recipe_of(fold)->primitive);
    if (!reshape_in_place(&source, &shape) || !describe_fold_of(builder, fold, seed, &source))
        return false;
    if (split_like) {
        shape = row_major(split_like);
        if (!split_axes(builder, fold, &shape))
            return false;
    }
    struct memory_desc space = builder->space, frame = builder->frame;

    if (!take_inner_chain(builder, fold, seed))
        return false;
    struct memory_desc inner_space = builder->space;

    builder->space = space;
    builder->frame = frame;
    open_chain(builder, &attributes->post);
    take_result(builder, RESULT_VALUE);
    return store_members(builder, 0, builder->first_member, &attributes->inner, &inner_space) &&
           store_post_chain(builder);
}

bool build_chained_fold(struct step_builder *builder)
{
    const struct op *first = builder->ops[0], *fold = fold_ahead(builder, 0);
    const struct tensor *seed = fold ? seed_of(builder, fold) : NULL;

    if (!seed || elements_of(first->outputs[0]) != elements_of(fold->inputs[0]))
        return false;
    if (build_over(builder, fold, seed, NULL))
        return true;
    for (struct op *const *op = builder->ops; *op != fold; op++) {
        const struct tensor *result = (*op)->outputs[0];

        if (result->desc.rank > fold->inputs[0]->desc.rank &&
            elements_of(result) == elements_of(fold->inputs[0]) &&
            build_over(builder, fold, seed, result))
            return true;
    }
    return false;
}
