/* Ops that sum along axes: matrix products, reductions and normalisations. */
#include <inttypes.h>

#include "base/util.h"
#include "graph/infer/infer.h"

/* Splits an operand into batch dims, the dim that is summed over, and the one that is kept. */
static void split_operand(rvg_tensor_desc *batch, bool sums_last, int64_t *summed, int64_t *kept)
{
    int last = batch->rank - 1;

    *summed = batch->dims[sums_last || last == 0 ? last : last - 1];
    *kept = batch->dims[!sums_last || last == 0 ? last : last - 1];
    batch->rank = max_of(batch->rank - 2, 0);
}

rvg_status infer_matmul(struct inference *inference)
{
    const rvg_tensor_desc *a = inference->source, *b = input_desc(inference, 1);
    rvg_tensor_desc *result = inference->outputs, batch_a = *a, batch_b = *b;
    int64_t rows, columns, depth_a, depth_b;

    RVG_TRY(common_dtype(inference, 0, &result->dtype));
    allow_declared_float(inference);
    if (a->rank == 0 || b->rank == 0)
        return RVG_FAIL(RVG_INVALID, "an operand has rank 0");
    if (a->rank == RVG_UNKNOWN || b->rank == RVG_UNKNOWN)
        return RVG_OK;
    split_operand(&batch_a, !op_int(inference->op, "transpose_a"), &depth_a, &rows);
    split_operand(&batch_b, op_int(inference->op, "transpose_b"), &depth_b, &columns);
    if (!unify_dims(&depth_a, depth_b))
        return RVG_FAIL(RVG_INVALID, "%s and %s have inner sizes %s and %s",
                        rvg_desc_format(a).text, rvg_desc_format(b).text,
                        rvg_dims_format(inference->op->dims, depth_a).text,
                        rvg_dims_format(inference->op->dims, depth_b).text);
    RVG_TRY_AT(broadcast_shapes(&batch_a, &batch_b), "batch axes");
    set_shape(result, &batch_a);
    if (a->rank > 1)
        result->dims[result->rank++] = rows;
    if (b->rank > 1)
        result->dims[result->rank++] = columns;
    if (inference->op->input_count > 2)
        RVG_TRY_AT(check_broadcasts_to(input_desc(inference, 2), result), "bias");
    return RVG_OK;
}

rvg_status infer_reduction(struct inference *inference)
{
    struct op *op = inference->op;
    const rvg_tensor_desc *source = inference->source;
    const rvg_attr *axes = op_attr(op, "axes");
    rvg_tensor_desc *result = inference->outputs;

    allow_declared_float(inference);
    if (source->rank == RVG_UNKNOWN)
        return RVG_OK;
    op->facts.axes = 0;
    for (size_t i = 0; i < axes->count; i++) {
        int axis;

        RVG_TRY(resolve_axis(axes->value.integers[i], source->rank, &axis));
        if (op->facts.axes >> axis & 1)
            return RVG_FAIL(RVG_INVALID, "'axes' holds axis %d twice", axis);
        op->facts.axes |= 1U << axis;
    }
    result->rank = 0;
    for (int axis = 0; axis < source->rank; axis++)
        if (!(op->facts.axes >> axis & 1))
            result->dims[result->rank++] = source->dims[axis];
        else if (op_int(op, "keep_dims"))
            result->dims[result->rank++] = 1;
    return RVG_OK;
}

rvg_status infer_softmax(struct inference *inference)
{
    struct op *op = inference->op;

    allow_declared_float(inference);
    inference->outputs[1].dtype = declared_float(inference, 1, RVG_F32);
    if (inference->source->rank == RVG_UNKNOWN)
        return RVG_OK;
    RVG_TRY(resolve_axis(op_int(op, "axis"), inference->source->rank, &op->facts.axis));
    op->facts.axes = 1U << op->facts.axis;
    set_shape(&inference->outputs[1], inference->source); /* the logarithm of the denominator */
    inference->outputs[1].dims[op->facts.axis] = 1;
    return infer_unary(inference);
}

/* What the normalisations share. The statistics are outputs 1 and 2. */
static rvg_status start_norm(struct inference *inference)
{
    const struct op *op = inference->op;
    rvg_dtype dtype;

    if (op->output_count == 2 || (op->output_count == 3 && !op_int(op, "keep_stats")))
        return RVG_FAIL(RVG_INVALID, "it gives 1 output, or 3 with keep_stats");
    if (op->input_count > 1 && !op_int(op, "use_affine"))
        return RVG_FAIL(RVG_INVALID, "it has a gamma, but use_affine is false");
    RVG_TRY(common_dtype(inference, 0, &dtype));
    allow_declared_float(inference);
    inference->outputs[1].dtype = declared_float(inference, 1, RVG_F32);
    inference->outputs[2].dtype = declared_float(inference, 2, RVG_F32);
    return infer_unary(inference);
}

rvg_status infer_layer_norm(struct inference *inference)
{
    struct op *op = inference->op;
    const rvg_tensor_desc *source = inference->source;

    RVG_TRY(start_norm(inference));
    if (source->rank == RVG_UNKNOWN)
        return RVG_OK;
    RVG_TRY(resolve_axis(op_int(op, "begin_norm_axis"), source->rank, &op->facts.axis));
    op->facts.axes = (1U << source->rank) - (1U << op->facts.axis);
    for (size_t slot = 1; slot < op->input_count; slot++)
        RVG_TRY_AT(check_broadcasts_to(input_desc(inference, slot), source), "input %zu", slot);
    set_shape(&inference->outputs[1], source);
    inference->outputs[1].rank = op->facts.axis;
    set_shape(&inference->outputs[2], &inference->outputs[1]);
    return RVG_OK;
}

rvg_status infer_group_norm(struct inference *inference)
{
    const rvg_tensor_desc *source = inference->source;
    int64_t groups = op_int(inference->op, "groups");

    RVG_TRY(start_norm(inference));
    if (groups < 1)
        return RVG_FAIL(RVG_INVALID, "there cannot be %" PRId64 " groups", groups);
    if (source->rank == RVG_UNKNOWN)
        return RVG_OK;
    RVG_TRY(resolve_data_format(inference, 2));
    int64_t channels = source->dims[inference->op->facts.axis];

    RVG_TRY(check_fixed(channels, "the channels"));
    if (channels != RVG_UNKNOWN && channels % groups)
        return RVG_FAIL(RVG_INVALID, "%" PRId64 " channels do not make %" PRId64 " groups",
                        channels, groups);
    set_shape(&inference->outputs[1], &RVG_DESC(RVG_F32, source->dims[0], groups));
    set_shape(&inference->outputs[2], &inference->outputs[1]);
    return check_vectors(inference, 1, channels);
}

rvg_status infer_lrn(struct inference *inference)
{
    int64_t size = op_int(inference->op, "size");

    if (size < 1 || size > INT32_MAX)
        return RVG_FAIL(RVG_INVALID, "'size' cannot be %" PRId64, size);
    if (inference->source->rank != RVG_UNKNOWN)
        RVG_TRY(resolve_data_format(inference, 2));
    return infer_unary(inference);
}
