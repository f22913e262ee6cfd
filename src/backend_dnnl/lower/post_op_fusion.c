/* Folds elementwise ops, and the transposes and reshapes between them, into a chain of post-ops. */
#include <stdio.h>
#include <string.h>

#include "backend_dnnl/lower/draft.h"
#include "base/dtype.h"
#include "cpu/function.h"

/* The forms add a few members of their own. */
enum {
    MEMBER_LIMIT = MAX_MEMBERS - 8,
    OPERAND_LIMIT = MAX_ARGS - MAX_STORES,
    BATCH_NORM_INPUTS = 5
};

void open_chain(struct draft *draft, struct post_ops *chain)
{
    draft->chain = chain;
    draft->first_member = draft->member_count;
    draft->first_operand = draft->desc.arg_count;
}

/* Such as relu_backward_dst, or gelu_erf_backward. */
static int derivative_of(const struct op *op)
{
    const char *forward = op_attr(op, "mode") ? op_string(op, "mode") : op_kind_name(op);
    const char *end = strstr(forward, "Backward");
    char name[64];

    snprintf(name, sizeof name, "%.*s_backward%s",
             (int)(end ? (size_t)(end - forward) : strlen(forward)), forward,
             op_int(op, "use_dst") ? "_dst" : "");
    return function_named(name);
}

int function_of(const struct op *op)
{
    if (is_quantize(op) || is_dequantize(op))
        return scaling_function(op);
    if (op_has_class(op, CLASS_BACKWARD))
        return derivative_of(op);
    if (op->kind == OP_BiasAdd)
        return function_named("add");
    return function_named(op_attr(op, "mode") ? op_string(op, "mode") : op_kind_name(op));
}

static struct value fail(struct folding *folding)
{
    folding->failed = true;
    return (struct value){VALUE_NONE};
}

struct value fold_post_op(struct folding *folding, struct post_op post_op)
{
    struct post_ops *chain = folding->draft->chain;

    if (folding->failed || chain->count == MAX_POST_OPS)
        return fail(folding);
    chain->ops[chain->count] = post_op;
    return (struct value){VALUE_POST_OP, chain->count++};
}

static struct value apply(struct folding *folding, const char *function, struct value a,
                          struct value b)
{
    return fold_post_op(folding, (struct post_op){function_named(function), RVG_F32, {a, b}});
}

static bool lies_along_channels(const struct op *op, size_t input)
{
    return input > 0 && op_attr(op, "data_format") && op->facts.axis >= 0;
}

struct value fold_operand(struct folding *folding, const struct view *view)
{
    struct draft *draft = folding->draft;
    unsigned arg = draft->first_operand;

    while (arg < draft->desc.arg_count && !view_equal(&draft->args[arg].view, view))
        arg++;
    if (arg >= OPERAND_LIMIT)
        return fail(folding);
    if (arg == draft->desc.arg_count)
        draft->args[draft->desc.arg_count++] = (struct draft_arg){*view};
    return (struct value){VALUE_ARG, arg};
}

struct value fold_literal_or_operand(struct folding *folding, const struct view *view,
                                     struct post_op *post_op, int param)
{
    if (!view->buffer || view_literal(view, &post_op->params[param]))
        return (struct value){VALUE_PARAM, param};
    return fold_operand(folding, view);
}

struct value fold_scaling(struct folding *folding, const struct op *quantize, struct value value,
                          const struct scaling *scaling)
{
    struct post_op post_op = {
        scaling_function(quantize), quantize ? quantize->outputs[0]->desc.dtype : RVG_F32, {value}};

    post_op.inputs[1] = fold_literal_or_operand(folding, &scaling->scale, &post_op, 0);
    post_op.inputs[2] = fold_literal_or_operand(folding, &scaling->zero, &post_op, 1);
    return fold_post_op(folding, post_op);
}

/* From the dims of one of the op's inputs to the chain's space. */
static struct view over_space(struct folding *folding, size_t input, struct view view)
{
    const struct op *op = folding->op;
    const rvg_tensor_desc *shape = &op->outputs[0]->desc;

    view.memory = lies_along_channels(op, input)
                      ? map_along(&view.memory, op->facts.axis, shape->rank, shape->dims)
                      : map_broadcast(&view.memory, shape->rank, shape->dims);
    if (!frame_to_space(&folding->frame, &view.memory, &folding->draft->space, &view.memory))
        fail(folding);
    return view;
}

static struct value fold_scaled_input(struct folding *folding, size_t input,
                                      const struct op *quantize, struct value value,
                                      struct scaling scaling)
{
    scaling.scale = over_space(folding, input, scaling.scale);
    scaling.zero = over_space(folding, input, scaling.zero);
    return fold_scaling(folding, quantize, value, &scaling);
}

static struct value input_value(struct folding *folding, size_t input)
{
    struct draft *draft = folding->draft;
    const struct member *member = member_of(draft, folding->op->inputs[input]);
    const struct placement *placement = placement_of(draft->lowering, folding->op->inputs[input]);

    if (member)
        return member >= draft->members + draft->first_member &&
                       same_frame(&member->frame, &folding->frame)
                   ? member->value
                   : fail(folding);
    if (!placement->view.buffer && !dequantizes_in_passing(placement))
        return fail(folding);
    struct view view = over_space(
        folding, input, placement->view.buffer ? placement->view : placement->quantized->levels);
    struct value value = fold_operand(folding, &view);

    return placement->view.buffer
               ? value
               : fold_scaled_input(folding, input, NULL, value, placement->quantized->scaling);
}

/* Between the ops of a chain, floats stay in f32. Only a cast rounds. */
static rvg_dtype computed_type(const struct op *op)
{
    rvg_dtype dtype = op->outputs[0]->desc.dtype;
    bool casts = op->kind == OP_TypeCast || op->kind == OP_RoundStochastically;

    return dtype_is_float(dtype) && !casts ? RVG_F32 : dtype;
}

/* A scalar constant becomes a param, so that the kernel holds it in a register. */
static struct value fold_function(struct folding *folding)
{
    const struct op *op = folding->op;
    struct post_op post_op = {function_of(op), computed_type(op)};
    float attributes[MAX_OP_ATTRS];
    size_t params = op_floats(op, attributes);

    memcpy(post_op.params, attributes, params * sizeof *attributes);
    for (size_t i = 0; i < op->input_count; i++)
        if (op->input_count > 1 && params < MAX_POST_OP_PARAMS &&
            dtype_is_float(op->inputs[i]->desc.dtype) &&
            view_literal(&placement_of(folding->draft->lowering, op->inputs[i])->view,
                         &post_op.params[params]))
            post_op.inputs[i] = (struct value){VALUE_PARAM, params++};
        else
            post_op.inputs[i] = input_value(folding, i);
    return fold_post_op(folding, post_op);
}

/* Any other reader may want the levels. */
static bool has_only_elementwise_readers(const struct tensor *tensor)
{
    FOR_EACH_READER (reader, tensor)
        if (reader->op->kind != OP_End && !op_has_class(reader->op, CLASS_ELEMENTWISE))
            return false;
    return true;
}

static struct value fold_quantization(struct folding *folding)
{
    const struct op *op = folding->op;
    struct scaling scaling;

    if (!scaling_of(folding->draft->lowering, op, &scaling) || scaling_is_grouped(&scaling) ||
        (is_dequantize(op) && !has_only_elementwise_readers(op->outputs[0])))
        return fail(folding);
    return fold_scaled_input(folding, 0, is_quantize(op) ? op : NULL, input_value(folding, 0),
                             scaling);
}

/* Only statistics that are given at run time come this far. */
static struct value fold_batch_norm(struct folding *folding)
{
    enum { X, GAMMA, BETA, MEAN, VARIANCE };
    struct value in[BATCH_NORM_INPUTS];

    for (int i = 0; i < BATCH_NORM_INPUTS; i++)
        in[i] = input_value(folding, i);
    struct value padded =
        fold_post_op(folding, (struct post_op){function_named("add"),
                                               RVG_F32,
                                               {in[VARIANCE], {VALUE_PARAM, 0}},
                                               {op_float(folding->op, "epsilon")}});
    struct value scale = apply(folding, "divide", in[GAMMA],
                               apply(folding, "sqrt", padded, (struct value){VALUE_NONE}));

    return apply(folding, "add",
                 apply(folding, "multiply", apply(folding, "subtract", in[X], in[MEAN]), scale),
                 in[BETA]);
}

/* The op's axis must be one whole axis of the space. Along an axis of size 1 the index is 0. */
static struct value fold_index(struct folding *folding)
{
    const struct op *op = folding->op;
    struct memory_desc index = row_major(op->outputs[0]);
    struct value value = {VALUE_PARAM, 0};

    for (int axis = 0; axis < index.rank; axis++)
        index.strides[axis] = axis == op->facts.axis && index.dims[axis] > 1;
    if (!frame_to_space(&folding->frame, &index, &folding->draft->space, &index))
        return fail(folding);
    for (int axis = 0; axis < index.rank; axis++)
        if (index.strides[axis] == 1)
            value = (struct value){VALUE_INDEX, axis};
        else if (index.strides[axis] != 0)
            return fail(folding);
    return fold_post_op(
        folding, (struct post_op){function_named("typecast"), op->outputs[0]->desc.dtype, {value}});
}

static struct value fold_op(struct folding *folding)
{
    if (is_quantize(folding->op) || is_dequantize(folding->op))
        return fold_quantization(folding);
    switch (folding->op->kind) {
    case OP_BatchNormInference: return fold_batch_norm(folding);
    case OP_GenIndex: return fold_index(folding);
    default: return fold_function(folding);
    }
}

/* An op takes the frame of a member that it reads. One that reads none runs beside the chain. */
static bool find_frame(struct draft *draft, const struct op *op, struct memory_desc *frame)
{
    struct memory_desc shape = row_major(op->outputs[0]);

    *frame = draft->frame;
    for (size_t i = op->input_count; i-- > 0;) {
        const struct member *member = member_of(draft, op->inputs[i]);

        if (member && member < draft->members + draft->first_member)
            return false;
        if (member)
            *frame = member->frame;
    }
    return memory_same_dims(frame, &shape);
}

static bool absorb_elementwise(struct draft *draft, const struct op *op)
{
    struct folding folding = {draft, op};
    struct post_ops *chain = draft->chain;
    unsigned post_ops_before = chain->count, args_before = draft->desc.arg_count;

    if (!find_frame(draft, op, &folding.frame))
        return false;
    struct value value = fold_op(&folding);

    if (folding.failed) {
        memset(&chain->ops[post_ops_before], 0,
               (chain->count - post_ops_before) * sizeof *chain->ops);
        chain->count = post_ops_before;
        draft->desc.arg_count = args_before;
        return false;
    }
    add_member(draft, op->outputs[0], &folding.frame, value);
    return true;
}

static bool absorb_view(struct draft *draft, const struct op *op)
{
    struct member *base = member_of(draft, op->inputs[0]);
    struct memory_desc frame;

    if (!base || base < draft->members + draft->first_member ||
        !map_forward(op, &base->frame, &frame))
        return false;
    add_member(draft, op->outputs[0], &frame, base->value)->base = base;
    return true;
}

void absorb_post_ops(struct draft *draft)
{
    for (const struct op *op; (op = next_op(draft)) && draft->member_count < MEMBER_LIMIT;
         take_op(draft))
        if (!(op_has_class(op, CLASS_ELEMENTWISE)
                  ? absorb_elementwise(draft, op)
                  : op_has_class(op, CLASS_VIEW) && absorb_view(draft, op)))
            return;
}

bool add_bias(struct draft *draft, const struct op *product, struct value *value)
{
    struct folding folding = {draft, product, draft->frame};

    if (product->input_count > 2)
        *value = apply(&folding, "add", *value, input_value(&folding, 2));
    return !folding.failed;
}

bool store_members(struct draft *draft, size_t first, size_t end, struct post_ops *chain,
                   const struct memory_desc *space)
{
    for (size_t i = end; i-- > first;) {
        struct member *member = &draft->members[i];

        /* An op that nothing reads still gives its step something to store. */
        member->is_wanted |= member->reads < member->tensor->reader_count || member->reads == 0;
        if (!member->is_wanted || placement_of(draft->lowering, member->tensor)->view.buffer)
            continue;
        if (member->base) {
            member->base->is_wanted = true;
            continue;
        }
        if (!chain || chain->store_count == MAX_STORES || draft->desc.arg_count == MAX_ARGS ||
            !draft_destination(draft, draft->desc.arg_count, member->tensor, &member->frame, space))
            return false;
        chain->stores[chain->store_count++] =
            (struct store){member->value, draft->desc.arg_count++};
    }
    return true;
}
