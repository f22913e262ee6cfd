/* Ops that move elements without changing them. */
#include <inttypes.h>

#include "base/tensor_desc.h"
#include "graph/infer/infer.h"

static rvg_status check_rank(size_t rank)
{
    if (rank > RVG_MAX_RANK)
        return RVG_FAIL(RVG_UNSUPPORTED, "rank %zu is past the limit of %d", rank, RVG_MAX_RANK);
    return RVG_OK;
}

/* Gives the result the dims that an attribute lists, of which none is below `least`. */
static rvg_status read_shape(struct inference *inference, const char *name, int64_t least)
{
    const rvg_attr *shape = op_attr(inference->op, name);
    rvg_tensor_desc *result = inference->outputs;

    RVG_TRY(check_rank(shape->count));
    result->rank = shape->count;
    for (int axis = 0; axis < result->rank; axis++) {
        result->dims[axis] = shape->value.integers[axis];
        if (result->dims[axis] < least)
            return RVG_FAIL(RVG_INVALID, "'%s' holds %" PRId64, name, result->dims[axis]);
    }
    return desc_validate(result);
}

/* Under special_zero, a 0 stands for the source's dim. */
static rvg_status copy_zero_dims(struct inference *inference)
{
    const rvg_tensor_desc *source = inference->source;
    rvg_tensor_desc *result = inference->outputs;

    for (int axis = 0; axis < result->rank; axis++) {
        if (result->dims[axis] != 0)
            continue;
        if (source->rank != RVG_UNKNOWN && axis >= source->rank)
            return RVG_FAIL(RVG_INVALID, "'shape' copies axis %d, which %s lacks", axis,
                            rvg_desc_format(source).text);
        result->dims[axis] = source->rank == RVG_UNKNOWN ? RVG_UNKNOWN : source->dims[axis];
    }
    return desc_validate(result);
}

rvg_status infer_reshape(struct inference *inference)
{
    rvg_tensor_desc *result = inference->outputs;
    int64_t elements = rvg_desc_elements(inference->source), *open = NULL;

    RVG_TRY(read_shape(inference, "shape", -1));
    for (int axis = 0; axis < result->rank; axis++) {
        if (result->dims[axis] == -1 && open)
            return RVG_FAIL(RVG_INVALID, "'shape' holds -1 twice");
        if (result->dims[axis] == -1)
            open = &result->dims[axis];
    }
    if (op_int(inference->op, "special_zero"))
        RVG_TRY(copy_zero_dims(inference));
    if (elements == RVG_UNKNOWN)
        return RVG_OK;
    rvg_tensor_desc asked = *result;

    if (open) {
        *open = 1;
        int64_t others = rvg_desc_elements(result);

        *open = others ? elements / others : RVG_UNKNOWN;
    }
    if (rvg_desc_elements(result) != elements)
        return RVG_FAIL(RVG_INVALID, "%s cannot be reshaped to %s",
                        rvg_desc_format(inference->source).text, rvg_desc_format(&asked).text);
    return RVG_OK;
}

static rvg_status check_one_for_each_axis(const struct inference *inference, const char *name)
{
    size_t count = op_attr(inference->op, name)->count;

    if (count != (size_t)inference->source->rank)
        return RVG_FAIL(RVG_INVALID, "'%s' has %zu values for the axes of %s", name, count,
                        rvg_desc_format(inference->source).text);
    return RVG_OK;
}

/* An empty order reverses the axes. */
rvg_status infer_transpose(struct inference *inference)
{
    struct op *op = inference->op;
    int rank = inference->source->rank, from;
    unsigned seen = 0;

    if (rank != RVG_UNKNOWN && op_attr(op, "order")->count)
        RVG_TRY(check_one_for_each_axis(inference, "order"));
    inference->outputs[0].rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        RVG_TRY(resolve_axis(op_list_item(op, "order", axis, rank - 1 - axis), rank, &from));
        if (seen >> from & 1)
            return RVG_FAIL(RVG_INVALID, "'order' holds axis %d twice", from);
        seen |= 1U << from;
        op->facts.order[axis] = from;
        inference->outputs[0].dims[axis] = inference->source->dims[from];
    }
    return RVG_OK;
}

rvg_status infer_broadcast(struct inference *inference)
{
    RVG_TRY(read_shape(inference, "shape", 0));
    return check_broadcasts_to(inference->source, inference->outputs);
}

static bool slice_fits(int64_t start, int64_t size, int64_t step, int64_t dim)
{
    int64_t last;

    if (size == 0 || dim == RVG_UNKNOWN)
        return true;
    return start >= 0 && start < dim && !__builtin_mul_overflow(size - 1, step, &last) &&
           last >= -start && last < dim - start;
}

rvg_status infer_slice(struct inference *inference)
{
    const struct op *op = inference->op;

    RVG_TRY(read_shape(inference, "sizes", 0));
    if (inference->source->rank == RVG_UNKNOWN)
        return RVG_OK;
    RVG_TRY(check_one_for_each_axis(inference, "sizes"));
    RVG_TRY(check_one_for_each_axis(inference, "starts"));
    if (op_attr(op, "steps")->count)
        RVG_TRY(check_one_for_each_axis(inference, "steps"));
    for (int axis = 0; axis < inference->source->rank; axis++) {
        int64_t start = op_list_item(op, "starts", axis, 0);
        int64_t step = op_list_item(op, "steps", axis, 1), size = inference->outputs[0].dims[axis];

        if (step == 0 || !slice_fits(start, size, step, inference->source->dims[axis]))
            return RVG_FAIL(RVG_INVALID,
                            "%" PRId64 " elements from %" PRId64 " in steps of %" PRId64
                            " do not fit axis %d of %s",
                            size, start, step, axis, rvg_desc_format(inference->source).text);
    }
    return RVG_OK;
}

static bool append_part(rvg_tensor_desc *whole, const rvg_tensor_desc *part, int joined)
{
    bool fits = whole->rank == part->rank && whole->dtype == part->dtype;

    for (int axis = 0; fits && axis < whole->rank; axis++)
        if (axis != joined)
            fits = unify_dims(&whole->dims[axis], part->dims[axis]);
    if (!fits)
        return false;
    if (whole->dims[joined] == RVG_UNKNOWN || part->dims[joined] == RVG_UNKNOWN)
        whole->dims[joined] = RVG_UNKNOWN;
    else
        whole->dims[joined] += part->dims[joined];
    return true;
}

rvg_status infer_concat(struct inference *inference)
{
    struct op *op = inference->op;

    for (size_t slot = 0; slot < op->input_count; slot++)
        if (input_desc(inference, slot)->rank == RVG_UNKNOWN ||
            input_desc(inference, slot)->dtype == RVG_DTYPE_UNKNOWN)
            return RVG_OK;
    RVG_TRY(resolve_axis(op_int(op, "axis"), inference->source->rank, &op->facts.axis));
    set_shape(inference->outputs, inference->source);
    for (size_t slot = 1; slot < op->input_count; slot++)
        if (!append_part(inference->outputs, input_desc(inference, slot), op->facts.axis))
            return RVG_FAIL(RVG_INVALID, "%s and %s cannot be joined along axis %d",
                            rvg_desc_format(inference->source).text,
                            rvg_desc_format(input_desc(inference, slot)).text, op->facts.axis);
    return RVG_OK;
}

static rvg_status pad_axis(struct inference *inference, int axis)
{
    int64_t before = op_list_item(inference->op, "pads_begin", axis, 0);
    int64_t after = op_list_item(inference->op, "pads_end", axis, 0);
    int64_t *dim = &inference->outputs[0].dims[axis];

    if (before < 0 || after < 0 || before > INT32_MAX || after > INT32_MAX)
        return RVG_FAIL(RVG_INVALID, "the pads of axis %d must be from 0 to %d", axis, INT32_MAX);
    if (*dim == 0 && before + after && !op_string_is(inference->op, "mode", "constant"))
        return RVG_FAIL(RVG_INVALID, "axis %d has no element to pad with", axis);
    if (*dim != RVG_UNKNOWN)
        *dim += before + after;
    return RVG_OK;
}

static rvg_status check_fill(const rvg_tensor_desc *fill, rvg_dtype dtype)
{
    int64_t elements = rvg_desc_elements(fill);
    bool has_other_type =
        fill->dtype != dtype && fill->dtype != RVG_DTYPE_UNKNOWN && dtype != RVG_DTYPE_UNKNOWN;

    if (has_other_type || (elements != 1 && elements != RVG_UNKNOWN))
        return RVG_FAIL(RVG_INVALID, "the fill is %s, and must be one %s",
                        rvg_desc_format(fill).text, rvg_dtype_name(dtype));
    return RVG_OK;
}

rvg_status infer_pad(struct inference *inference)
{
    const struct op *op = inference->op;

    if (op->input_count > 1)
        RVG_TRY(check_fill(input_desc(inference, 1), inference->source->dtype));
    if (inference->source->rank == RVG_UNKNOWN)
        return RVG_OK;
    if (op_attr(op, "pads_begin")->count)
        RVG_TRY(check_one_for_each_axis(inference, "pads_begin"));
    if (op_attr(op, "pads_end")->count)
        RVG_TRY(check_one_for_each_axis(inference, "pads_end"));
    set_shape(inference->outputs, inference->source);
    for (int axis = 0; axis < inference->source->rank; axis++)
        RVG_TRY(pad_axis(inference, axis));
    return desc_validate(inference->outputs);
}

rvg_status infer_gather(struct inference *inference)
{
    struct op *op = inference->op;
    const rvg_tensor_desc *data = inference->source, *indices = input_desc(inference, 1);
    rvg_tensor_desc *result = inference->outputs;

    if (indices->dtype != RVG_S32 && indices->dtype != RVG_S64 &&
        indices->dtype != RVG_DTYPE_UNKNOWN)
        return RVG_FAIL(RVG_INVALID, "the indices are %s, and must be s32 or s64",
                        rvg_dtype_name(indices->dtype));
    if (data->rank == RVG_UNKNOWN || indices->rank == RVG_UNKNOWN)
        return RVG_OK;
    RVG_TRY(resolve_axis(op_int(op, "axis"), data->rank, &op->facts.axis));
    RVG_TRY(check_rank(data->rank - 1 + indices->rank));
    result->rank = 0;
    for (int axis = 0; axis < data->rank; axis++)
        if (axis != op->facts.axis)
            result->dims[result->rank++] = data->dims[axis];
        else
            for (int i = 0; i < indices->rank; i++)
                result->dims[result->rank++] = indices->dims[i];
    return RVG_OK;
}
