/* A batch norm with constant statistics is x * scale + shift, by channel. */
#include <math.h>

#include "base/tensor_desc.h"
#include "graph/edit.h"
#include "graph/passes/pass.h"

enum { SOURCE_INPUT, GAMMA, BETA, MEAN, VARIANCE };
enum { WEIGHTS = 1, BIAS };

static bool is_dense_constant(const struct tensor *tensor)
{
    return tensor->data && tensor->desc.dtype == RVG_F32 && tensor->desc.layout == RVG_LAYOUT_DENSE;
}

static bool has_constant_operands(const struct op *op)
{
    for (size_t i = 1; i < op->input_count; i++)
        if (!is_dense_constant(op->inputs[i]))
            return false;
    return op->inputs[0]->desc.dtype == RVG_F32 && op->inputs[0]->desc.rank != RVG_UNKNOWN;
}

static double item(const struct op *op, int input, int64_t index)
{
    return ((const float *)rvg_data_bytes(op->inputs[input]->data))[index];
}

static double scale_of(const struct op *norm, int64_t channel)
{
    return item(norm, GAMMA, channel) /
           sqrt(item(norm, VARIANCE, channel) + op_float(norm, "epsilon"));
}

static double shift_of(const struct op *norm, int64_t channel, double bias)
{
    return (bias - item(norm, MEAN, channel)) * scale_of(norm, channel) + item(norm, BETA, channel);
}

static int64_t channel_count(const struct op *norm)
{
    return norm->inputs[GAMMA]->desc.dims[0];
}

static bool has_finite_scales(const struct op *norm)
{
    for (int64_t channel = 0; channel < channel_count(norm); channel++)
        if (!isfinite((float)scale_of(norm, channel)))
            return false;
    return true;
}

/* The caller fills `*values`. */
static rvg_status add_constant(rvg_graph *graph, const rvg_tensor_desc *desc,
                               struct tensor **tensor, float **values)
{
    rvg_data *data;

    RVG_TRY(rvg_data_create(&graph->arena.allocator, NULL, rvg_desc_bytes(desc), &data));
    rvg_status status = graph_add_constant(graph, NULL, desc, data, tensor);

    *values = rvg_data_bytes(data);
    rvg_data_release(data);
    return status;
}

/* `successor` takes over the batch norm's output. */
static void replace(rvg_graph *graph, struct op *norm, struct op *successor)
{
    graph_swap_producers(norm->outputs[0], successor->outputs[0]);
    graph_remove_op(graph, norm, successor);
}

static rvg_status fold_into_convolution(rvg_graph *graph, struct op *norm, struct op *convolution)
{
    const rvg_tensor_desc *filter = &convolution->inputs[WEIGHTS]->desc;
    int64_t strides[RVG_MAX_RANK], channels = channel_count(norm),
                                   elements = rvg_desc_elements(filter);
    struct tensor *weights, *bias;
    float *weight_values, *bias_values;
    struct op *folded;

    desc_strides(filter, strides);
    RVG_TRY(add_constant(graph, filter, &weights, &weight_values));
    RVG_TRY(add_constant(graph, &RVG_DESC(RVG_F32, channels), &bias, &bias_values));
    for (int64_t i = 0, run = strides[convolution->facts.weights_order[0]]; i < elements;
         i += run) {
        double scale = scale_of(norm, i / run % channels);

        for (int64_t j = i; j < i + run; j++)
            weight_values[j] = (float)(item(convolution, WEIGHTS, j) * scale);
    }
    for (int64_t channel = 0; channel < channels; channel++)
        bias_values[channel] = (float)shift_of(
            norm, channel, convolution->input_count > BIAS ? item(convolution, BIAS, channel) : 0);
    RVG_TRY(graph_insert_op(
        graph, norm,
        &(rvg_op_desc){"Convolution", convolution->name,
                       RVG_INPUTS(convolution->inputs[0]->id, weights->id, bias->id),
                       .attrs = convolution->attrs, .attr_count = convolution->attr_count},
        &folded));
    replace(graph, norm, folded);
    graph_remove_op(graph, convolution, folded);
    return RVG_OK;
}

/* The mean is subtracted first, since folding it into the shift loses a small spread around it. */
static rvg_status fold_into_arithmetic(rvg_graph *graph, struct op *norm)
{
    static const char *const kinds[] = {"Subtract", "Multiply", "Add"};
    rvg_tensor_desc column = {RVG_F32, norm->inputs[0]->desc.rank - norm->facts.axis};
    struct tensor *value = norm->inputs[SOURCE_INPUT];
    struct op *op = NULL;

    for (int axis = 0; axis < column.rank; axis++)
        column.dims[axis] = axis ? 1 : channel_count(norm);
    for (int step = 0; step < 3; step++) {
        struct tensor *operand;
        float *values;

        RVG_TRY(add_constant(graph, &column, &operand, &values));
        for (int64_t channel = 0; channel < channel_count(norm); channel++)
            values[channel] = (float)(step == 1 ? scale_of(norm, channel)
                                                : item(norm, step ? BETA : MEAN, channel));
        RVG_TRY(graph_insert_op(
            graph, norm,
            &(rvg_op_desc){kinds[step], norm->name, RVG_INPUTS(value->id, operand->id)}, &op));
        value = op->outputs[0];
    }
    replace(graph, norm, op);
    return RVG_OK;
}

static rvg_status fold(rvg_graph *graph, struct op *norm)
{
    const struct tensor *source = norm->inputs[SOURCE_INPUT];
    struct op *producer = source->producer;

    if (producer && producer->kind == OP_Convolution && source->reader_count == 1 &&
        has_constant_operands(producer) && producer->facts.axis == norm->facts.axis &&
        has_finite_scales(norm))
        return fold_into_convolution(graph, norm, producer);
    return fold_into_arithmetic(graph, norm);
}

rvg_status fold_batch_norms(struct partitioning *state)
{
    FOR_EACH_OP (op, state->graph)
        if (op->kind == OP_BatchNormInference && has_constant_operands(op) &&
            op->outputs[0]->desc.dtype == RVG_F32)
            RVG_TRY_AT(fold(state->graph, op), "folding %s", op_label(op).text);
    return RVG_OK;
}
