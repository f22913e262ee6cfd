#include "backend_dnnl/lower/post_op_fusion.h"

#include <string.h>

#include "backend_dnnl/lower/recipes.h"
#include "base/dtype.h"
#include "cpu/function.h"

/* The limits leave room for the members that a form adds itself, and for the stores. */
enum {
    MEMBER_LIMIT = MAX_MEMBERS - 8,
    OPERAND_LIMIT = MAX_ARGS - MAX_STORES,
    BATCH_NORM_INPUTS = 5
};

void open_chain(struct step_builder *builder, struct post_ops *chain)
{
    builder->chain = chain;
    builder->first_member = builder->member_count;
    builder->first_operand = builder->desc.arg_count;
}

static struct value fail(struct chain_writer *writer)
{
    writer->failed = true;
    return (struct value){VALUE_NONE};
}

struct value append_post_op(struct chain_writer *writer, struct post_op post_op)
{
    struct post_ops *chain = writer->builder->chain;

    if (writer->failed || chain->count == MAX_POST_OPS)
        return fail(writer);
    chain->ops[chain->count] = post_op;
    return (struct value){VALUE_POST_OP, chain->count++};
}

static struct value apply(struct chain_writer *writer, const char *function, struct value a,
                          struct value b)
{
    return append_post_op(writer, (struct post_op){function_named(function), RVG_F32, {a, b}});
}

static bool lies_along_channels(const struct op *op, size_t input)
{
    return input > 0 && op_attr(op, "data_format") && op->facts.axis >= 0;
}

struct value append_operand(struct chain_writer *writer, const struct view *view)
{
    struct step_builder *builder = writer->builder;
    unsigned arg = builder->first_operand;

    while (arg < builder->desc.arg_count && !view_equal(&builder->args[arg].view, view))
        arg++;
    if (arg >= OPERAND_LIMIT)
        return fail(writer);
    if (arg == builder->desc.arg_count)
        builder->args[builder->desc.arg_count++] = (struct step_arg){*view};
    return (struct value){VALUE_ARG, arg};
}

struct value append_literal_or_operand(struct chain_writer *writer, const struct view *view,
                                       struct post_op *post_op, int param)
{
    if (!view->buffer || view_literal(view, &post_op->params[param]))
        return (struct value){VALUE_PARAM, param};
    return append_operand(writer, view);
}

struct value append_scaling(struct chain_writer *writer, const struct op *quantize,
                            struct value value, const struct scaling *scaling)
{
    struct post_op post_op = {
        scaling_function(quantize), quantize ? quantize->outputs[0]->desc.dtype : RVG_F32, {value}};

    post_op.inputs[1] = append_literal_or_operand(writer, &scaling->scale, &post_op, 0);
    post_op.inputs[2] = append_literal_or_operand(writer, &scaling->zero, &post_op, 1);
    return append_post_op(writer, post_op);
}

/* From the dims of one of the op's inputs to the chain's space. */
static struct view over_space(struct chain_writer *writer, size_t input, struct view view)
{
    const struct op *op = writer->op;
    const rvg_tensor_desc *shape = &op->outputs[0]->desc;

    view.memory = lies_along_channels(op, input)
                      ? map_along(&view.memory, op->facts.axis, shape->rank, shape->dims)
                      : map_broadcast(&view.memory, shape->rank, shape->dims);
    if (!frame_to_space(&writer->frame, &view.memory, &writer->builder->space, &view.memory))
        fail(writer);
    return view;
}

static struct value append_scaled_input(struct chain_writer *writer, size_t input,
                                        const struct op *quantize, struct value value,
                                        struct scaling scaling)
{
    scaling.scale = over_space(writer, input, scaling.scale);
    scaling.zero = over_space(writer, input, scaling.zero);
    return append_scaling(writer, quantize, value, &scaling);
}

static struct value input_value(struct chain_writer *writer, size_t input)
{
    struct step_builder *builder = writer->builder;
    const struct member *member = member_of(builder, writer->op->inputs[input]);
    const struct placement *placement = placement_of(builder->lowering, writer->op->inputs[input]);

    if (member)
        return member >= builder->members + builder->first_member &&
                       same_frame(&member->frame, &writer->frame)
                   ? member->value
                   : fail(writer);
    if (!placement->view.buffer && !dequantizes_in_passing(placement))
        return fail(writer);
    struct view view = over_space(
        writer, input, placement->view.buffer ? placement->view : placement->quantized->integers);
    struct value value = append_operand(writer, &view);

    return placement->view.buffer
               ? value
               : append_scaled_input(writer, input, NULL, value, placement->quantized->scaling);
}

/* Between the ops of a chain, floats stay in f32. Only a cast rounds. */
static rvg_dtype computed_type(const struct op *op)
{
    rvg_dtype dtype = op->outputs[0]->desc.dtype;
    bool casts = op->kind == OP_TypeCast || op->kind == OP_RoundStochastically;

    return dtype_is_float(dtype) && !casts ? RVG_F32 : dtype;
}

/* A scalar constant becomes a param, so that the kernel holds it in a register. */
static struct value append_function(struct chain_writer *writer)
{
    const struct op *op = writer->op;
    struct post_op post_op = {function_of(op), computed_type(op)};
    float attributes[MAX_OP_ATTRS];
    size_t params = op_floats(op, attributes);

    memcpy(post_op.params, attributes, params * sizeof *attributes);
    for (size_t i = 0; i < op->input_count; i++)
        if (op->input_count > 1 && params < MAX_POST_OP_PARAMS &&
            dtype_is_float(op->inputs[i]->desc.dtype) &&
            view_literal(&placement_of(writer->builder->lowering, op->inputs[i])->view,
                         &post_op.params[params]))
            post_op.inputs[i] = (struct value){VALUE_PARAM, params++};
        else
            post_op.inputs[i] = input_value(writer, i);
    return append_post_op(writer, post_op);
}

/* Any other reader, such as a product, may prefer the integers to their dequantised values. */
static bool has_only_elementwise_readers(const struct tensor *tensor)
{
    FOR_EACH_READER (reader, tensor)
        if (reader->op->kind != OP_End && !op_has_class(reader->op, CLASS_ELEMENTWISE))
            return false;
    return true;
}

static struct value append_quantization(struct chain_writer *writer)
{
    const struct op *op = writer->op;
    struct scaling scaling;

    if (!scaling_of(writer->builder->lowering, op, &scaling) || scaling_is_grouped(&scaling) ||
        (is_dequantize(op) && !has_only_elementwise_readers(op->outputs[0])))
        return fail(writer);
    return append_scaled_input(writer, 0, is_quantize(op) ? op : NULL, input_value(writer, 0),
                               scaling);
}

/* For statistics that are given at run time. The pass fold_batch_norms removes constant ones. */
static struct value append_batch_norm(struct chain_writer *writer)
{
    enum { X, GAMMA, BETA, MEAN, VARIANCE };
    struct value in[BATCH_NORM_INPUTS];

    for (int i = 0; i < BATCH_NORM_INPUTS; i++)
        in[i] = input_value(writer, i);
    struct value padded =
        append_post_op(writer, (struct post_op){function_named("add"),
                                                RVG_F32,
                                                {in[VARIANCE], {VALUE_PARAM, 0}},
                                                {op_float(writer->op, "epsilon")}});
    struct value scale = apply(writer, "divide", in[GAMMA],
                               apply(writer, "sqrt", padded, (struct value){VALUE_NONE}));

    return apply(writer, "add",
                 apply(writer, "multiply", apply(writer, "subtract", in[X], in[MEAN]), scale),
                 in[BETA]);
}

/* The op's axis must be one whole axis of the space. Along an axis of size 1 the index is 0. */
static struct value append_index(struct chain_writer *writer)
{
    const struct op *op = writer->op;
    struct memory_desc index = row_major(op->outputs[0]);
    struct value value = {VALUE_PARAM, 0};

    for (int axis = 0; axis < index.rank; axis++)
        index.strides[axis] = axis == op->facts.axis && index.dims[axis] > 1;
    if (!frame_to_space(&writer->frame, &index, &writer->builder->space, &index))
        return fail(writer);
    for (int axis = 0; axis < index.rank; axis++)
        if (index.strides[axis] == 1)
            value = (struct value){VALUE_INDEX, axis};
        else if (index.strides[axis] != 0)
            return fail(writer);
    return append_post_op(
        writer, (struct post_op){function_named("typecast"), op->outputs[0]->desc.dtype, {value}});
}

static struct value append_op(struct chain_writer *writer)
{
    if (is_quantize(writer->op) || is_dequantize(writer->op))
        return append_quantization(writer);
    switch (writer->op->kind) {
    case OP_BatchNormInference: return append_batch_norm(writer);
    case OP_GenIndex: return append_index(writer);
    default: return append_function(writer);
    }
}

/* An op has the frame of the members that it reads, or the chain's own if it reads none. False if
 * it reads a member of an earlier chain, or if its result has other dims than that frame. */
static bool find_frame(struct step_builder *builder, const struct op *op, struct memory_desc *frame)
{
    struct memory_desc shape = row_major(op->outputs[0]);

    *frame = builder->frame;
    for (size_t i = op->input_count; i-- > 0;) {
        const struct member *member = member_of(builder, op->inputs[i]);

        if (member && member < builder->members + builder->first_member)
            return false;
        if (member)
            *frame = member->frame;
    }
    return memory_same_dims(frame, &shape);
}

static bool absorb_elementwise(struct step_builder *builder, const struct op *op)
{
    struct chain_writer writer = {builder, op};
    struct post_ops *chain = builder->chain;
    unsigned post_ops_before = chain->count, args_before = builder->desc.arg_count;

    if (!find_frame(builder, op, &writer.frame))
        return false;
    struct value value = append_op(&writer);

    if (writer.failed) {
        memset(&chain->ops[post_ops_before], 0,
               (chain->count - post_ops_before) * sizeof *chain->ops);
        chain->count = post_ops_before;
        builder->desc.arg_count = args_before;
        return false;
    }
    add_member(builder, op->outputs[0], &writer.frame, value);
    return true;
}

static bool absorb_view(struct step_builder *builder, const struct op *op)
{
    struct member *base = member_of(builder, op->inputs[0]);
    struct memory_desc frame;

    if (!base || base < builder->members + builder->first_member ||
        !map_forward(op, &base->frame, &frame))
        return false;
    add_member(builder, op->outputs[0], &frame, base->value)->base = base;
    return true;
}

void absorb_post_ops(struct step_builder *builder)
{
    for (const struct op *op; (op = next_op(builder)) && builder->member_count < MEMBER_LIMIT;
         take_op(builder))
        if (!(op_has_class(op, CLASS_ELEMENTWISE)
                  ? absorb_elementwise(builder, op)
                  : op_has_class(op, CLASS_VIEW) && absorb_view(builder, op)))
            return;
}

bool add_bias(struct step_builder *builder, const struct op *product, struct value *value)
{
    struct chain_writer writer = {builder, product, builder->frame};

    if (product->input_count > 2)
        *value = apply(&writer, "add", *value, input_value(&writer, 2));
    return !writer.failed;
}

bool store_members(struct step_builder *builder, size_t first, size_t end, struct post_ops *chain,
                   const struct memory_desc *space)
{
    for (size_t i = end; i-- > first;) {
        struct member *member = &builder->members[i];

        /* A result that nothing reads is stored too, since each step needs a destination. */
        member->is_wanted |= member->reads < member->tensor->reader_count || member->reads == 0;
        if (!member->is_wanted || placement_of(builder->lowering, member->tensor)->view.buffer)
            continue;
        if (member->base) {
            member->base->is_wanted = true;
            continue;
        }
        if (chain->store_count == MAX_STORES || builder->desc.arg_count == MAX_ARGS ||
            !set_destination(builder, builder->desc.arg_count, member->tensor, &member->frame,
                             space))
            return false;
        chain->stores[chain->store_count++] =
            (struct store){member->value, builder->desc.arg_count++};
    }
    return true;
}

void take_result(struct step_builder *builder, struct value value)
{
    const struct op *op = next_op(builder);

    take_op(builder);
    add_member(builder, op->outputs[0], &builder->frame, value);
    absorb_post_ops(builder);
}

bool store_post_chain(struct step_builder *builder)
{
    return store_members(builder, builder->first_member, builder->member_count, builder->chain,
                         &builder->space);
}
