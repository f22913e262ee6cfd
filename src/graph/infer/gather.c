#include <string.h>

#include "base/dtype.h"
#include "graph/infer/infer.h"

enum { INDICES = 1, SECOND_INDICES = 3, MOST_SECOND_TAPS = 4 };

static rvg_status check_indices(const rvg_tensor_desc *indices)
{
    if (dtype_is_index(indices->dtype) || indices->dtype == RVG_DTYPE_UNKNOWN)
        return RVG_OK;
    return RVG_FAIL(RVG_INVALID, "the indices are %s, and must be s32 or s64",
                    rvg_dtype_name(indices->dtype));
}

/* The result has the axes of `picks` in place of the gathered one. */
static rvg_status replace_axis(struct inference *inference, const rvg_tensor_desc *picks)
{
    struct op *op = inference->op;
    const rvg_tensor_desc *data = inference->source;
    rvg_tensor_desc *result = inference->outputs;

    if (data->rank == RVG_UNKNOWN || picks->rank == RVG_UNKNOWN)
        return RVG_OK;
    RVG_TRY(resolve_axis(op_int(op, "axis"), data->rank, &op->facts.axis));
    if (data->rank - 1 + picks->rank > RVG_MAX_RANK)
        return RVG_FAIL(RVG_UNSUPPORTED, "rank %d is past the limit of %d",
                        data->rank - 1 + picks->rank, RVG_MAX_RANK);
    result->rank = 0;
    for (int axis = 0; axis < data->rank; axis++)
        if (axis != op->facts.axis)
            result->dims[result->rank++] = data->dims[axis];
        else
            for (int i = 0; i < picks->rank; i++)
                result->dims[result->rank++] = picks->dims[i];
    return RVG_OK;
}

rvg_status infer_gather(struct inference *inference)
{
    RVG_TRY(check_indices(input_desc(inference, INDICES)));
    return replace_axis(inference, input_desc(inference, INDICES));
}

/* The shape of the indices in `slot` and of the weights after them, without the axis of the taps.
 */
static rvg_status shape_of_picks(const struct inference *inference, size_t slot,
                                 rvg_tensor_desc *picks)
{
    const rvg_tensor_desc *weights = input_desc(inference, slot + 1);

    *picks = *input_desc(inference, slot);
    RVG_TRY(check_indices(picks));
    if (weights->dtype != RVG_DTYPE_UNKNOWN && !dtype_is_float(weights->dtype))
        return RVG_FAIL(RVG_INVALID, "the weights are %s, and must be floats",
                        rvg_dtype_name(weights->dtype));
    RVG_TRY(unify_shapes(picks, weights));
    if (picks->rank == RVG_UNKNOWN)
        return RVG_OK;
    if (!picks->rank || !picks->dims[0])
        return RVG_FAIL(RVG_INVALID, "the indices need a first axis with at least one tap");
    RVG_TRY(check_fixed(picks->dims[0], "the number of taps"));
    memmove(picks->dims, picks->dims + 1, --picks->rank * sizeof *picks->dims);
    return RVG_OK;
}

static rvg_status replace_second_axis(struct inference *inference, const rvg_tensor_desc *first)
{
    const struct op *op = inference->op;
    rvg_tensor_desc *result = inference->outputs, second;
    int64_t axis = op_int(op, "second_axis");

    if (op->input_count < SECOND_INDICES + 2)
        return RVG_FAIL(RVG_INVALID, "the second indices have no weights");
    RVG_TRY(shape_of_picks(inference, SECOND_INDICES, &second));
    if (result->rank == RVG_UNKNOWN || second.rank == RVG_UNKNOWN) {
        result->rank = RVG_UNKNOWN;
        return RVG_OK;
    }
    if (first->rank != 1 || second.rank != 1 || axis < 0 || axis >= result->rank ||
        axis == op->facts.axis || input_desc(inference, SECOND_INDICES)->dims[0] > MOST_SECOND_TAPS)
        return RVG_FAIL(RVG_INVALID,
                        "'second_axis' must be another axis, counted from 0, with at most %d taps, "
                        "and all indices must be matrices",
                        MOST_SECOND_TAPS);
    result->dims[axis] = second.dims[0];
    return RVG_OK;
}

rvg_status infer_weighted_gather(struct inference *inference)
{
    rvg_dtype data = inference->source->dtype;
    rvg_tensor_desc picks;

    inference->outputs[0].dtype = declared_float(
        inference, 0, data == RVG_DTYPE_UNKNOWN || dtype_is_float(data) ? data : RVG_F32);
    RVG_TRY(shape_of_picks(inference, INDICES, &picks));
    RVG_TRY(replace_axis(inference, &picks));
    return inference->op->input_count > SECOND_INDICES ? replace_second_axis(inference, &picks)
                                                       : RVG_OK;
}
