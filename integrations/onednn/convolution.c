/* Convolutions and depthwise post-ops as ops. */
#include "onednn/translation.h"

/* Merges the first two axes of [G, O / G, ...]. */
static rvg_status merge_groups(rvg_operand *operand, int64_t groups)
{
    rvg_tensor_desc *desc = operand ? &operand->desc : NULL;

    if (!desc)
        return RVG_OK;
    if (desc->dims[1] > 1 && (desc->dims[0] != groups ||
                              (groups > 1 && desc->strides[0] != desc->dims[1] * desc->strides[1])))
        return RVG_FAIL(RVG_UNSUPPORTED,
                        "a grouped convolution's output channels must be evenly spaced in its "
                        "weights, and in their scales and zero points");
    desc->strides[0] = desc->strides[desc->dims[1] > 1];
    desc->dims[0] *= desc->dims[1];
    desc->rank--;
    for (int axis = 1; axis < desc->rank; axis++) {
        desc->dims[axis] = desc->dims[axis + 1];
        desc->strides[axis] = desc->strides[axis + 1];
    }
    return RVG_OK;
}

/* Appends the weights and any bias to the op, and gives it the attributes of a convolution.
 * `prefix` is what their ids begin with. oneDNN counts dilations from 0. */
static rvg_status add_filters(struct translation *t, const struct operation *window,
                              const tensor_desc *tensors, int prefix)
{
    const tensor_desc *weights = &tensors[0], *bias = &tensors[1];
    rvg_operand *filters = &t->lists->inputs[t->op->input_count];
    int spatial = t->result.logical.ndims - 2;
    bool is_grouped = weights->logical.ndims > t->result.logical.ndims;
    int64_t groups = is_grouped ? weights->logical.dims[0] : 1;
    struct op_lists *lists = t->lists;

    RVG_TRY(add_operand(t, weights, prefix | DNNL_ARG_WEIGHTS));
    if (is_grouped) {
        RVG_TRY(merge_groups(filters, groups));
        RVG_TRY(merge_groups(t->scale, groups));
        RVG_TRY(merge_groups(t->zero_point, groups));
    }
    if (bias->logical.ndims)
        RVG_TRY(add_operand(t, bias, prefix | DNNL_ARG_BIAS));
    for (int axis = 0; axis < spatial; axis++) {
        lists->strides[axis] = window->strides[axis];
        lists->dilations[axis] = window->dilations[axis] + 1;
        lists->pads_begin[axis] = window->pads_begin[axis];
        lists->pads_end[axis] = max_of(window->pads_end[axis], 0);
    }
    add_attr(t, RVG_INT_ARRAY("strides", lists->strides, spatial));
    add_attr(t, RVG_INT_ARRAY("dilations", lists->dilations, spatial));
    add_attr(t, RVG_INT_ARRAY("pads_begin", lists->pads_begin, spatial));
    add_attr(t, RVG_INT_ARRAY("pads_end", lists->pads_end, spatial));
    add_attr(t, RVG_INT("groups", groups));
    add_attr(t, RVG_STRING("data_format", "NCX"));
    add_attr(t, RVG_STRING("weights_format", "OIX"));
    t->op->kind = "Convolution";
    return RVG_OK;
}

/* Its result has the size of its source divided by the stride, rounded up. */
rvg_status translate_depthwise(struct translation *t, const struct post_op *post_op)
{
    const struct depthwise *given = &post_op->depthwise;
    int64_t *dims = t->result.logical.dims, channels = dims[1];
    tensor_desc tensors[] = {
        memory_desc_any(given->weights_type, 5,
                        (int64_t[]){channels, 1, 1, given->kernel, given->kernel}),
        memory_desc_any(given->bias_type, given->bias_type != dnnl_data_type_undef, &channels)};
    struct operation window = {0};

    if (t->desc->operation.kind != dnnl_convolution || t->result.logical.ndims != 4 ||
        t->result_id != DNNL_ARG_DST)
        return RVG_FAIL(RVG_UNSUPPORTED,
                        "only a 2D convolution has a depthwise post-op, and only one");
    t->intermediate = (rvg_operand){0};
    RVG_TRY(shape_of(&t->result.logical, &t->intermediate.desc));
    RVG_TRY(add_parameters(t, &t->result, DNNL_ARG_DST, &t->intermediate));
    t->op->intermediate = &t->intermediate;
    for (int axis = 0; axis < 2; axis++) {
        int64_t size = dims[2 + axis];

        dims[2 + axis] = divide_up(size, given->stride);
        window.strides[axis] = given->stride;
        window.pads_begin[axis] = given->padding;
        window.pads_end[axis] =
            (dims[2 + axis] - 1) * given->stride + given->kernel - given->padding - size;
    }
    t->result = memory_desc_any(post_op->type, 4, dims);
    t->result_id = DNNL_ARG_ATTR_POST_OP_DW | DNNL_ARG_DST;
    lay_out_like(&t->result, &t->desc->tensors[DESTINATION]);
    lay_out(&tensors[0], GROUPED_CHANNELS_LAST);
    lay_out(&tensors[1], ROW_MAJOR);
    return add_filters(t, &window, tensors, DNNL_ARG_ATTR_POST_OP_DW);
}

/* A negative padding leaves the end of the source unread. */
rvg_status translate_convolution(struct translation *t)
{
    const struct operation *operation = &t->desc->operation;
    rvg_tensor_desc *source = &t->lists->inputs->desc;

    RVG_TRY(add_slot(t, SOURCE));
    for (int axis = 2; axis < source->rank; axis++)
        source->dims[axis] =
            max_of(source->dims[axis] + min_of(operation->pads_end[axis - 2], 0), 0);
    return add_filters(t, operation, &t->desc->tensors[WEIGHTS], 0);
}
