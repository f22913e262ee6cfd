/* Ops with scales and zero points. */
#include <inttypes.h>

#include "base/dtype.h"
#include "base/tensor_desc.h"
#include "base/util.h"
#include "graph/infer/infer.h"

static rvg_status count_scales(struct inference *inference, int64_t *count)
{
    struct op *op = inference->op;

    *count = op_string_is(op, "qtype", "per_tensor") ? 1 : RVG_UNKNOWN;
    if (*count == 1 || inference->source->rank == RVG_UNKNOWN)
        return RVG_OK;
    RVG_TRY(resolve_axis(op_int(op, "axis"), inference->source->rank, &op->facts.axis));
    *count = inference->source->dims[op->facts.axis];
    return RVG_OK;
}

static rvg_status check_listed_scales(struct inference *inference)
{
    const rvg_attr *zero_points = op_attr(inference->op, "zps");
    size_t scales = op_attr(inference->op, "scales")->count;
    int64_t wanted;

    RVG_TRY(count_scales(inference, &wanted));
    if (!unify_dims(&wanted, scales))
        return RVG_FAIL(RVG_INVALID,
                        "it has %zu scales, and %s with axis %" PRId64 " of %s needs %s", scales,
                        op_string(inference->op, "qtype"), op_int(inference->op, "axis"),
                        rvg_desc_format(inference->source).text,
                        rvg_dims_format(inference->op->dims, wanted).text);
    if (zero_points->count && zero_points->count != scales)
        return RVG_FAIL(RVG_INVALID, "it has %zu scales, but %zu zero points", scales,
                        zero_points->count);
    for (size_t i = 0; i < zero_points->count; i++)
        if (zero_points->value.integers[i] != (int32_t)zero_points->value.integers[i])
            return RVG_FAIL(RVG_INVALID, "zero point %zu is out of range", i);
    return RVG_OK;
}

/* One for each group. The last group of an axis may be short. */
static rvg_status shape_of_groups(const struct inference *inference, rvg_tensor_desc *shape)
{
    const rvg_attr *groups = op_attr(inference->op, "group_shape");

    set_shape(shape, inference->source);
    if (shape->rank != RVG_UNKNOWN && groups->count != (size_t)shape->rank)
        return RVG_FAIL(RVG_INVALID, "group_shape has %zu entries, and the input has rank %d",
                        groups->count, shape->rank);
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t group = groups->value.integers[axis];

        if (group < 1 || group > INT32_MAX)
            return RVG_FAIL(RVG_INVALID, "a group cannot have %" PRId64 " elements", group);
        if (group > 1)
            RVG_TRY(check_fixed(shape->dims[axis], "an axis that is cut into groups"));
        if (shape->dims[axis] != RVG_UNKNOWN)
            shape->dims[axis] = divide_up(shape->dims[axis], group);
    }
    return RVG_OK;
}

/* A single value serves in place of any shape. */
static rvg_status check_shape(const struct inference *inference, size_t slot, rvg_tensor_desc shape)
{
    const rvg_tensor_desc *given = input_desc(inference, slot);
    int64_t elements = desc_most_elements(given);
    bool fits = given->rank == shape.rank;

    if (elements == 1 || elements == RVG_UNKNOWN || shape.rank == RVG_UNKNOWN)
        return RVG_OK;
    for (int axis = 0; fits && axis < shape.rank; axis++)
        fits = unify_dims(&shape.dims[axis], given->dims[axis]);
    shape.dtype = given->dtype;
    return fits ? RVG_OK
                : RVG_FAIL(RVG_INVALID, "input %zu is %s, and must be %s", slot,
                           rvg_desc_format(given).text, rvg_desc_format(&shape).text);
}

static rvg_status check_given_scales(struct inference *inference)
{
    rvg_dtype dtype = input_desc(inference, 1)->dtype;
    rvg_tensor_desc shape = {.rank = 1};

    if (dtype != RVG_DTYPE_UNKNOWN && !dtype_is_float(dtype))
        return RVG_FAIL(RVG_INVALID, "the scales are %s, and must be floats",
                        rvg_dtype_name(dtype));
    RVG_TRY(op_string_is(inference->op, "qtype", "per_group")
                ? shape_of_groups(inference, &shape)
                : count_scales(inference, shape.dims));
    for (size_t slot = 1; slot < inference->op->input_count; slot++)
        RVG_TRY(check_shape(inference, slot, shape));
    return RVG_OK;
}

static rvg_status check_scales(struct inference *inference)
{
    return inference->op->input_count > 1 ? check_given_scales(inference)
                                          : check_listed_scales(inference);
}

rvg_status infer_quantize(struct inference *inference)
{
    RVG_TRY(check_scales(inference));
    return infer_cast(inference);
}

rvg_status infer_dequantize(struct inference *inference)
{
    RVG_TRY(check_scales(inference));
    inference->outputs[0].dtype = RVG_F32;
    allow_declared_float(inference);
    return infer_unary(inference);
}

/* The first two inputs are inferred as they are for floats. */
static rvg_status infer_integer_product(struct inference *inference, infer_function *for_floats)
{
    struct op *op = inference->op, as_floats = *op;
    struct tensor operands[2], result = {0};

    for (size_t slot = 0; slot < op->input_count; slot++) {
        rvg_dtype dtype = input_desc(inference, slot)->dtype;
        rvg_dtype of_operand = input_desc(inference, slot % 2)->dtype;

        if (dtype != RVG_DTYPE_UNKNOWN &&
            ((dtype != RVG_S8 && dtype != RVG_U8) ||
             (dtype != of_operand && of_operand != RVG_DTYPE_UNKNOWN)))
            return RVG_FAIL(
                RVG_INVALID,
                "input %zu is %s: operands are s8 or u8, and a zero point has its operand's type",
                slot, rvg_dtype_name(dtype));
    }
    for (size_t slot = 0; slot < 2; slot++) {
        operands[slot] = *op->inputs[slot];
        operands[slot].desc.dtype = RVG_F32;
    }
    as_floats.inputs = (struct tensor *[]){&operands[0], &operands[1]};
    as_floats.input_count = 2;
    as_floats.outputs = (struct tensor *[]){&result};
    inference->op = &as_floats;
    rvg_status status = for_floats(inference);

    inference->op = op;
    op->facts = as_floats.facts;
    inference->outputs[0].dtype = RVG_S32;
    return status;
}

static rvg_status check_zero_points(const struct inference *inference, int64_t channels)
{
    for (size_t slot = 2; slot < inference->op->input_count; slot++)
        RVG_TRY(check_shape(inference, slot, RVG_DESC(RVG_S8, slot == 2 ? 1 : channels)));
    return RVG_OK;
}

rvg_status infer_integer_matmul(struct inference *inference)
{
    const rvg_tensor_desc *result = inference->outputs;

    RVG_TRY(infer_integer_product(inference, infer_matmul));
    if (result->rank == RVG_UNKNOWN)
        return RVG_OK;
    return check_zero_points(
        inference, input_desc(inference, 1)->rank > 1 ? result->dims[result->rank - 1] : 1);
}

rvg_status infer_integer_convolution(struct inference *inference)
{
    RVG_TRY(infer_integer_product(inference, infer_convolution));
    if (inference->outputs[0].rank == RVG_UNKNOWN)
        return RVG_OK;
    return check_zero_points(inference, inference->outputs[0].dims[inference->op->facts.axis]);
}
