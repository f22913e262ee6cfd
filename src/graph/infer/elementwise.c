/* Ops that compute each element from the inputs' elements at the same position. */
#include "graph/edit.h"
#include "graph/infer/infer.h"

rvg_status infer_nothing(struct inference *inference)
{
    for (size_t i = 0; i < MAX_INFERRED_OUTPUTS; i++)
        inference->outputs[i].dtype = RVG_DTYPE_UNKNOWN;
    return RVG_OK;
}

rvg_status infer_unary(struct inference *inference)
{
    set_shape(inference->outputs, inference->source);
    return RVG_OK;
}

static rvg_status broadcast_inputs(struct inference *inference)
{
    bool exact = op_string_is(inference->op, "auto_broadcast", "none");
    rvg_tensor_desc shape = *inference->source;

    for (size_t slot = 1; slot < inference->op->input_count; slot++) {
        const rvg_tensor_desc *input = input_desc(inference, slot);

        if (exact)
            RVG_TRY_AT(unify_shapes(&shape, input), "auto_broadcast is none");
        else
            RVG_TRY(broadcast_shapes(&shape, input));
    }
    set_shape(inference->outputs, &shape);
    return RVG_OK;
}

static rvg_status check_boolean(const struct inference *inference, size_t slot)
{
    rvg_dtype dtype = input_desc(inference, slot)->dtype;

    if (dtype != RVG_BOOLEAN && dtype != RVG_DTYPE_UNKNOWN)
        return RVG_FAIL(RVG_INVALID, "input %zu is %s, and must be boolean", slot,
                        rvg_dtype_name(dtype));
    return RVG_OK;
}

rvg_status infer_arithmetic(struct inference *inference)
{
    RVG_TRY(common_dtype(inference, 0, &inference->outputs[0].dtype));
    allow_declared_float(inference);
    return broadcast_inputs(inference);
}

rvg_status infer_comparison(struct inference *inference)
{
    RVG_TRY(infer_arithmetic(inference));
    inference->outputs[0].dtype = RVG_BOOLEAN;
    return RVG_OK;
}

rvg_status infer_logic(struct inference *inference)
{
    for (size_t slot = 0; slot < inference->op->input_count; slot++)
        RVG_TRY(check_boolean(inference, slot));
    return infer_comparison(inference);
}

rvg_status infer_random(struct inference *inference)
{
    RVG_TRY(infer_arithmetic(inference));
    if (inference->outputs[0].dtype != RVG_S64 && inference->outputs[0].dtype != RVG_DTYPE_UNKNOWN)
        return RVG_FAIL(RVG_INVALID, "the counter and the seed must be s64");
    inference->outputs[0].dtype = RVG_F32;
    return RVG_OK;
}

rvg_status infer_select(struct inference *inference)
{
    RVG_TRY(check_boolean(inference, 0));
    RVG_TRY(common_dtype(inference, 1, &inference->outputs[0].dtype));
    allow_declared_float(inference);
    return broadcast_inputs(inference);
}

rvg_status infer_cast(struct inference *inference)
{
    inference->outputs[0].dtype = inference->op->outputs[0]->desc.dtype;
    if (inference->outputs[0].dtype == RVG_DTYPE_UNKNOWN)
        return RVG_FAIL(RVG_INVALID, "output_descs must give the result's type");
    return infer_unary(inference);
}

rvg_status infer_stochastic_cast(struct inference *inference)
{
    const rvg_tensor_desc *random = input_desc(inference, 1);
    int64_t seeds = 1;

    RVG_TRY(infer_cast(inference));
    if (inference->op->kind != OP_StochasticCast)
        return broadcast_inputs(inference);
    if (!unify_dims(&seeds, rvg_desc_elements(random)) ||
        (random->dtype != RVG_S64 && random->dtype != RVG_DTYPE_UNKNOWN))
        return RVG_FAIL(RVG_INVALID, "the seed is %s, and must be one s64",
                        rvg_desc_format(random).text);
    return RVG_OK;
}

rvg_status infer_index(struct inference *inference)
{
    struct op *op = inference->op;

    inference->outputs[0].dtype = RVG_S32;
    if (inference->source->rank != RVG_UNKNOWN)
        RVG_TRY(resolve_axis(op_int(op, "axis"), inference->source->rank, &op->facts.axis));
    return infer_unary(inference);
}

rvg_status infer_per_channel(struct inference *inference)
{
    rvg_dtype dtype;

    RVG_TRY(common_dtype(inference, 0, &dtype));
    if (inference->source->rank == RVG_UNKNOWN)
        return RVG_OK;
    RVG_TRY(resolve_data_format(inference, 1));
    RVG_TRY(check_vectors(inference, 1, inference->source->dims[inference->op->facts.axis]));
    return infer_unary(inference);
}

rvg_status infer_prelu(struct inference *inference)
{
    const rvg_tensor_desc *slope = input_desc(inference, 1);
    rvg_dtype dtype;

    inference->op->facts.axis = -1;
    if (slope->rank == 1 && slope->dims[0] == RVG_UNKNOWN)
        return infer_unary(inference);
    if (slope->rank == 1 && slope->dims[0] != 1 && op_int(inference->op, "per_channel_broadcast"))
        return infer_per_channel(inference);
    RVG_TRY(common_dtype(inference, 0, &dtype));
    RVG_TRY(check_broadcasts_to(slope, inference->source));
    return infer_unary(inference);
}
