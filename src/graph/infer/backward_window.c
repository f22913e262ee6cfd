/* The gradients of ops that slide a window. Each infers its forward op, whose facts it keeps, and
 * holds the gradient that it is given to that op's result. */
#include <string.h>

#include "base/tensor_desc.h"
#include "graph/infer/infer.h"

static const char *const transposed_formats[][2] = {{"OIX", "IOX"}, {"XIO", "XOI"}};

const char *transposed_weights_format(const struct op *op)
{
    const char *format = op_string(op, "weights_format");
    const char *const *pair = transposed_formats[format[0] == 'X'];

    return pair[strcmp(format, pair[0]) == 0];
}

struct forward {
    infer_function *infer;
    const rvg_tensor_desc *source, *weights;
    bool is_transposed; /* it is the convolution that a transposed one is the gradient of */
};

static rvg_status infer_forward(struct op *op, struct forward forward, rvg_tensor_desc *result)
{
    struct tensor source = {.desc = *forward.source}, weights = source, output = {0};
    rvg_attr attrs[MAX_OP_ATTRS];
    struct op stand_in = {.inputs = (struct tensor *[]){&source, &weights},
                          .outputs = (struct tensor *[]){&output},
                          .input_count = forward.weights ? 2 : 1,
                          .attrs = memcpy(attrs, op->attrs, op->attr_count * sizeof *attrs),
                          .attr_count = op->attr_count};
    struct inference inference = {&stand_in, &source.desc, {{source.desc.dtype, RVG_UNKNOWN}}};

    if (forward.weights)
        weights.desc = *forward.weights;
    if (forward.is_transposed)
        attrs[op_attr(op, "weights_format") - op->attrs].value.string =
            transposed_weights_format(op);
    RVG_TRY(forward.infer(&inference));
    op->facts = stand_in.facts;
    *result = inference.outputs[0];
    return RVG_OK;
}

static rvg_status check_forward(struct inference *inference, struct forward forward, size_t slot)
{
    rvg_tensor_desc result;

    RVG_TRY(infer_forward(inference->op, forward, &result));
    RVG_TRY_AT(unify_shapes(&result, input_desc(inference, slot)),
               "the forward result and input %zu", slot);
    allow_declared_float(inference);
    return RVG_OK;
}

static rvg_status read_result_shape(struct inference *inference, const char *name)
{
    const rvg_attr *shape = op_attr(inference->op, name);
    rvg_tensor_desc *result = inference->outputs;

    set_shape(result, &inference->op->outputs[0]->desc);
    if (!shape->count)
        return result->rank != RVG_UNKNOWN
                   ? RVG_OK
                   : RVG_FAIL(RVG_INVALID, "'%s' or output_descs must give the result's shape",
                              name);
    if (shape->count > RVG_MAX_RANK)
        return RVG_FAIL(RVG_INVALID, "'%s' has %zu values", name, shape->count);
    result->rank = shape->count;
    memcpy(result->dims, shape->value.integers, attr_list_bytes(shape));
    RVG_TRY_AT(desc_validate(result), "'%s'", name);
    return RVG_OK;
}

rvg_status infer_average_pool_backward(struct inference *inference)
{
    RVG_TRY(read_result_shape(inference, "src_shape"));
    return check_forward(inference, (struct forward){infer_pool, inference->outputs}, 0);
}

rvg_status infer_max_pool_backward(struct inference *inference)
{
    RVG_TRY(infer_unary(inference));
    return check_forward(inference, (struct forward){infer_pool, inference->source}, 1);
}

rvg_status infer_interpolate_backward(struct inference *inference)
{
    RVG_TRY(infer_unary(inference));
    return check_forward(inference, (struct forward){infer_interpolate, inference->source}, 1);
}

rvg_status infer_convolution_backward_data(struct inference *inference)
{
    RVG_TRY(read_result_shape(inference, "dst_shape"));
    return check_forward(
        inference,
        (struct forward){infer_convolution, inference->outputs, input_desc(inference, 1)}, 0);
}

rvg_status infer_convolution_backward_weights(struct inference *inference)
{
    RVG_TRY(read_result_shape(inference, "weights_shape"));
    return check_forward(
        inference, (struct forward){infer_convolution, inference->source, inference->outputs}, 1);
}

rvg_status infer_transposed_backward_data(struct inference *inference)
{
    RVG_TRY(infer_forward(
        inference->op,
        (struct forward){infer_convolution, inference->source, input_desc(inference, 1), true},
        inference->outputs));
    allow_declared_float(inference);
    return RVG_OK;
}

rvg_status infer_transposed_backward_weights(struct inference *inference)
{
    RVG_TRY(read_result_shape(inference, "weights_shape"));
    return check_forward(
        inference,
        (struct forward){infer_convolution, input_desc(inference, 1), inference->outputs, true}, 0);
}
