/* The ops of training that slide no window. */
#include "graph/infer/infer.h"

enum { SOURCE, GRADIENT, MEAN, VARIANCE, GAMMA };

/* The result has the shape of the first input, and so has input `slot`. */
static rvg_status take_shape(struct inference *inference, size_t slot)
{
    RVG_TRY(infer_unary(inference));
    RVG_TRY_AT(unify_shapes(inference->outputs, input_desc(inference, slot)), "inputs 0 and %zu",
               slot);
    allow_declared_float(inference);
    return RVG_OK;
}

/* The outputs after the first have this shape, and this type unless they are declared otherwise. */
static void set_side_outputs(struct inference *inference, const rvg_tensor_desc *desc)
{
    for (size_t i = 1; i < inference->op->output_count; i++) {
        inference->outputs[i].dtype = declared_float(inference, i, desc->dtype);
        set_shape(&inference->outputs[i], desc);
    }
}

rvg_status infer_derivative(struct inference *inference)
{
    RVG_TRY(common_dtype(inference, 0, &inference->outputs[0].dtype));
    return take_shape(inference, GRADIENT);
}

rvg_status infer_softmax_backward(struct inference *inference)
{
    RVG_TRY(infer_softmax(inference));
    return infer_derivative(inference);
}

/* The inputs from `first_vector` on lie along the channels. */
static rvg_status infer_batch_norm(struct inference *inference, size_t first_vector)
{
    rvg_dtype dtype;

    RVG_TRY(common_dtype(inference, 0, &dtype));
    RVG_TRY(take_shape(inference, first_vector - 1));
    set_side_outputs(inference, input_desc(inference, first_vector));
    if (inference->source->rank == RVG_UNKNOWN)
        return RVG_OK;
    RVG_TRY(resolve_data_format(inference, 2));
    return check_vectors(inference, first_vector,
                         inference->source->dims[inference->op->facts.axis]);
}

rvg_status infer_batch_norm_training(struct inference *inference)
{
    return infer_batch_norm(inference, SOURCE + 1);
}

rvg_status infer_batch_norm_backward(struct inference *inference)
{
    return infer_batch_norm(inference, MEAN);
}

rvg_status infer_bias_backward(struct inference *inference)
{
    inference->outputs[0].rank = 1;
    inference->outputs[0].dims[0] = RVG_UNKNOWN;
    allow_declared_float(inference);
    if (inference->source->rank == RVG_UNKNOWN)
        return RVG_OK;
    RVG_TRY(resolve_data_format(inference, 1));
    inference->outputs[0].dims[0] = inference->source->dims[inference->op->facts.axis];
    return RVG_OK;
}

rvg_status infer_layer_norm_backward(struct inference *inference)
{
    struct op *op = inference->op;
    const rvg_tensor_desc *source = inference->source;
    rvg_tensor_desc statistics = {RVG_F32};
    rvg_dtype dtype;

    if ((op->input_count > GAMMA) != op_int(op, "use_affine") ||
        (op->output_count > 1 && op->input_count <= GAMMA))
        return RVG_FAIL(RVG_INVALID,
                        "it has a gamma, and gives its gradient, only with use_affine");
    RVG_TRY(common_dtype(inference, 0, &dtype));
    RVG_TRY(take_shape(inference, GRADIENT));
    set_side_outputs(inference, input_desc(inference, op->input_count > GAMMA ? GAMMA : SOURCE));
    if (source->rank == RVG_UNKNOWN)
        return RVG_OK;
    RVG_TRY(resolve_axis(op_int(op, "begin_norm_axis"), source->rank, &op->facts.axis));
    op->facts.axes = (1U << source->rank) - (1U << op->facts.axis);
    set_shape(&statistics, source);
    statistics.rank = op->facts.axis;
    for (size_t slot = MEAN; slot < op->input_count; slot++)
        RVG_TRY_AT(slot < GAMMA ? unify_shapes(&statistics, input_desc(inference, slot))
                                : check_broadcasts_to(input_desc(inference, slot), source),
                   "input %zu", slot);
    return RVG_OK;
}

rvg_status infer_prelu_backward(struct inference *inference)
{
    struct op forward = *inference->op;
    struct inference of_forward = {&forward, inference->source};

    forward.input_count = 2;
    RVG_TRY(infer_prelu(&of_forward));
    inference->op->facts = forward.facts;
    set_side_outputs(inference, input_desc(inference, 1));
    return take_shape(inference, 2);
}

rvg_status infer_dropout(struct inference *inference)
{
    static const rvg_dtype types[] = {RVG_S64, RVG_S64, RVG_F32};
    static const char *const names[] = {"seed", "offset", "probability"};

    for (size_t i = 0; i < 3; i++) {
        const rvg_tensor_desc *desc = input_desc(inference, i + 1);
        int64_t elements = 1;

        if (!unify_dims(&elements, rvg_desc_elements(desc)) ||
            (desc->dtype != types[i] && desc->dtype != RVG_DTYPE_UNKNOWN))
            return RVG_FAIL(RVG_INVALID, "the %s is %s, and must be one %s", names[i],
                            rvg_desc_format(desc).text, rvg_dtype_name(types[i]));
    }
    inference->outputs[1].dtype = RVG_U8;
    set_shape(&inference->outputs[1], inference->source);
    return take_shape(inference, SOURCE);
}
