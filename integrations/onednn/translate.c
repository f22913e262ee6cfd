/* A primitive descriptor's operation, post-ops and output, compiled. */
#include "onednn/translation.h"

/* The kind and the attributes are those of the algorithm, if it is an eltwise or a binary one. */
static rvg_post_op *begin_op(struct translation *t, int place, dnnl_primitive_kind_t primitive,
                             dnnl_alg_kind_t algorithm, float alpha, float beta)
{
    t->op = &t->ops[place];
    t->lists = &t->all_lists[place];
    *t->op = algorithm_op(primitive, algorithm, alpha, beta, t->lists->attrs);
    t->op->inputs = t->lists->inputs;
    return t->op;
}

static rvg_status translate_sum(struct translation *t, const struct post_op *post_op)
{
    const struct dnnl_post_ops *all = &t->desc->attr.post_ops;
    bool is_first = true;

    for (const struct post_op *other = all->items; other < all->items + all->count; other++) {
        if (other->kind == dnnl_convolution && other > post_op)
            return RVG_FAIL(RVG_UNSUPPORTED, "a sum cannot precede a depthwise post-op");
        is_first &= other >= post_op || other->kind != dnnl_sum;
    }
    t->op->kind = "Sum";
    add_attr(t, RVG_FLOAT("scale", post_op->alpha));
    add_attr(t, RVG_INT("zero_point", post_op->zero_point));
    if (post_op->type && post_op->type != t->result.logical.data_type) {
        if (post_op->type != dnnl_s8 && post_op->type != dnnl_u8)
            return RVG_FAIL(RVG_UNSUPPORTED, "a sum reads only bytes as another type");
        add_attr(t, RVG_STRING("type", post_op->type == dnnl_s8 ? "s8" : "u8"));
    }
    return is_first ? add_input(t, &t->result, DNNL_ARG_DST, &(rvg_operand){0}) : RVG_OK;
}

static rvg_status translate_post_op(struct translation *t, int index)
{
    struct post_op *post_op = &t->desc->attr.post_ops.items[index];
    rvg_post_op *op =
        begin_op(t, 1 + index, post_op->kind, post_op->algorithm, post_op->alpha, post_op->beta);
    int prefix = DNNL_ARG_ATTR_MULTIPLE_POST_OP(index); /* of its arguments' ids */
    tensor_desc slopes;

    if (post_op->kind == dnnl_eltwise)
        return RVG_OK;
    if (post_op->kind == dnnl_sum)
        return translate_sum(t, post_op);
    if (post_op->kind == dnnl_convolution)
        return translate_depthwise(t, post_op);
    if (post_op->kind == dnnl_prelu) {
        op->kind = "PReLU";
        RVG_TRY(masked(&t->result, post_op->mask, dnnl_f32, &slopes));
        lay_out(&slopes, CHANNELS_LAST);
        return add_operand(t, &slopes, prefix | DNNL_ARG_WEIGHTS);
    }
    lay_out_like(&post_op->sources[0], &t->result);
    lay_out_like(&post_op->sources[1], &t->result);
    op->position = post_op->algorithm == dnnl_binary_select;
    if (op->position)
        RVG_TRY(add_operand(t, &post_op->sources[1], prefix | DNNL_ARG_SRC_2));
    return add_operand(t, &post_op->sources[0], prefix | DNNL_ARG_SRC_1);
}

/* oneDNN computes on integers as on floats, which is what a scale of 1 asks for. */
static rvg_status add_sources(struct translation *t)
{
    RVG_TRY(add_slot(t, SOURCE_2)); /* a select's condition */
    size_t first = t->op->input_count;

    RVG_TRY(add_slot(t, SOURCE));
    RVG_TRY(add_slot(t, SOURCE_1));
    for (size_t i = first; i < t->op->input_count; i++) {
        rvg_operand *source = &t->lists->inputs[i];
        rvg_dtype dtype = source->desc.dtype;

        if (source->scale || (dtype != RVG_S32 && dtype != RVG_S8 && dtype != RVG_U8))
            continue;
        if (!t->one.data)
            RVG_TRY(rvg_data_create(NULL, &(float){1}, sizeof(float), &t->one.data));
        source->scale = &t->one;
    }
    return RVG_OK;
}

/* Whether the s32 sums are the result, which then need not pass through f32. */
static bool gives_exact_sums(const_dnnl_primitive_desc_t desc)
{
    return is_integer_product(desc) && desc->tensors[DESTINATION].logical.data_type == dnnl_s32 &&
           !desc->tensors[BIAS].logical.ndims && !desc->attr.parameter_count &&
           !desc->attr.post_ops.count;
}

static rvg_status translate_matmul(struct translation *t)
{
    t->op->kind = gives_exact_sums(t->desc) ? "IntegerMatMul" : "MatMul";
    RVG_TRY(add_slot(t, SOURCE));
    RVG_TRY(add_slot(t, WEIGHTS));
    return add_slot(t, BIAS);
}

static rvg_status translate_operation(struct translation *t)
{
    const struct operation *o = &t->desc->operation;
    rvg_post_op *op = begin_op(t, 0, o->kind, o->algorithm, o->alpha, o->beta);

    switch (o->kind) {
    case dnnl_matmul: return translate_matmul(t);
    case dnnl_convolution:
        RVG_TRY(translate_convolution(t));
        op->kind = gives_exact_sums(t->desc) ? "IntegerConvolution" : op->kind;
        return RVG_OK;
    case dnnl_reorder: op->kind = "Reorder"; return add_slot(t, SOURCE);
    case dnnl_softmax:
        op->kind = o->algorithm == dnnl_softmax_log ? "LogSoftmax" : "SoftMax";
        add_attr(t, RVG_INT("axis", o->axis));
        return add_sources(t);
    default: return add_sources(t);
    }
}

static rvg_status translate_output(struct translation *t, rvg_operand *output)
{
    tensor_desc seed = memory_desc_any(dnnl_s32, 1, (int64_t[]){1});

    RVG_TRY(describe_argument(&t->result, DNNL_ARG_DST, &t->desc->output, output));
    RVG_TRY(add_parameters(t, &t->result, t->result_id, output));
    if (t->parameters_used != t->desc->attr.parameter_count)
        return RVG_FAIL(RVG_UNSUPPORTED, "an argument that it lacks has scales or zero points");
    lay_out(&seed, ROW_MAJOR);
    return t->desc->attr.rounding == dnnl_rounding_mode_stochastic
               ? add_input(t, &seed, DNNL_ARG_ATTR_ROUNDING_SEED, &(rvg_operand){0})
               : RVG_OK;
}

static rvg_status translate_and_compile(struct translation *t)
{
    struct dnnl_primitive_attr *attr = &t->desc->attr;
    const rvg_post_op *op = t->ops;
    rvg_operand output;
    rvg_context *context;

    RVG_TRY(translate_operation(t));
    for (int i = 0; i < attr->post_ops.count; i++)
        RVG_TRY_AT(translate_post_op(t, i), "post-op %d", i);
    RVG_TRY(translate_output(t, &output));
    bool sums_in_f16 = attr->accumulation == dnnl_accumulation_mode_f16 ||
                       attr->accumulation == dnnl_accumulation_mode_any;
    rvg_primitive_desc primitive = {
        op->kind,
        op->inputs,
        op->input_count,
        op->attrs,
        op->attr_count,
        .outputs = &output,
        1,
        op + 1,
        attr->post_ops.count,
        .fpmath = fpmath_of(attr->precision.fpmath),
        .fpmath_spares_integer_weights = !attr->precision.applies_to_integers,
        .accumulation = sums_in_f16 ? RVG_ACCUMULATE_F16 : RVG_ACCUMULATE_F32,
        .rounding = attr->rounding == dnnl_rounding_mode_stochastic ? RVG_ROUND_STOCHASTIC
                                                                    : RVG_ROUND_NEAREST_EVEN};

    RVG_TRY(shared_context((struct precision){0}, &context));
    return rvg_primitive_compile(context, &primitive, &t->desc->program);
}

rvg_status compile_primitive(dnnl_primitive_desc_t desc)
{
    struct translation t;

    t.desc = desc;
    t.parameters_used = 0;
    t.result = desc->tensors[DESTINATION];
    t.result_id = DNNL_ARG_DST;
    t.one = (rvg_operand){{RVG_F32}};
    rvg_status status = translate_and_compile(&t);

    rvg_data_release(t.one.data);
    return status;
}
