/* One op as a primitive's slots and params. */
#include <string.h>

#include "backend_dnnl/lower/draft.h"
#include "base/util.h"

static struct memory_desc permuted(const struct memory_desc *memory, const int8_t *order)
{
    return map_permute(memory, order_of(order).axes);
}

static void set_ordered_space(struct draft *draft, const struct op *op, const int8_t *order)
{
    struct memory_desc shape = row_major(op->outputs[0]), image = permuted(&shape, order);
    struct memory_desc dense = memory_dense(image.dtype, image.rank, image.dims, NULL);

    draft->space = memory_channels_last(image.dtype, image.rank, image.dims);
    draft->frame = map_unpermute(&dense, order_of(order).axes);
}

/* The space of an op with a data_format is [N, C, spatial...]. */
static void set_image_space(struct draft *draft, const struct op *op)
{
    set_ordered_space(draft, op, op->facts.order);
}

static void set_image_source(struct draft *draft, const struct op *op)
{
    struct memory_desc source = permuted(memory_now(draft, op->inputs[0]), op->facts.order);

    draft_source(draft, SOURCE, op->inputs[0], &source, CHANNELS_LAST);
}

/* For a space that has the result's elements in the result's order. */
static void set_space(struct draft *draft, const struct op *op, const struct memory_desc *space)
{
    draft->space = *space;
    draft->frame = row_major(op->outputs[0]);
}

static void describe_window(struct draft *draft, const struct op *op, struct window *window)
{
    const struct op_window *given = &op->facts.window;

    for (int axis = 0; axis < given->rank; axis++) {
        window->size[axis] = given->size[axis];
        window->stride[axis] = given->stride[axis];
        window->dilation[axis] = given->dilation[axis];
        window->pad_begin[axis] = given->pad_begin[axis];
        window->pad_end[axis] = given->pad_end[axis];
    }
    set_image_space(draft, op);
}

static void set_weights(struct draft *draft, const struct op *op, int slot)
{
    struct memory_desc weights =
        permuted(memory_now(draft, op->inputs[1]), op->facts.weights_order);

    draft_source(draft, slot, op->inputs[1], &weights, CHANNELS_LAST);
}

static void set_channel_bias(struct draft *draft, const struct op *op, int slot)
{
    if (op->input_count > 2)
        draft_source(draft, slot, op->inputs[2], memory_now(draft, op->inputs[2]), ROW_MAJOR);
}

/* Only products of two f16 tensors have a choice. */
static void choose_accumulation(struct draft *draft, const struct op *op)
{
    bool allows_f16 = arithmetic_of(draft->lowering)->accumulation == RVG_ACCUMULATE_F16
                          ? !op_string_is(op, "accumulation_mode", "f32")
                          : op_string_is(op, "accumulation_mode", "f16") ||
                                op_string_is(op, "accumulation_mode", "any");

    if (allows_f16 && op->inputs[0]->desc.dtype == RVG_F16 &&
        op->inputs[1]->desc.dtype == RVG_F16 && draft->args[0].view.memory.dtype == RVG_F16 &&
        draft->args[1].view.memory.dtype == RVG_F16)
        draft->desc.attributes.accumulation = RVG_ACCUMULATE_F16;
}

void describe_convolution_operands(struct draft *draft, const struct op *op)
{
    draft->desc.params.convolution.groups = op_int(op, "groups");
    describe_window(draft, op, &draft->desc.params.convolution.window);
    set_image_source(draft, op);
    set_weights(draft, op, CONV_WEIGHTS);
    draft->desc.attributes.no_winograd = arithmetic_of(draft->lowering)->no_winograd;
    choose_accumulation(draft, op);
}

bool describe_convolution(struct draft *draft, const struct op *op)
{
    describe_convolution_operands(draft, op);
    set_channel_bias(draft, op, CONV_BIAS);
    return true;
}

bool describe_weights_gradient(struct draft *draft, const struct op *op)
{
    struct memory_desc gradient = permuted(memory_now(draft, op->inputs[1]), op->facts.order);

    draft->desc.params.convolution.groups = op_int(op, "groups");
    describe_window(draft, op, &draft->desc.params.convolution.window);
    set_ordered_space(draft, op, op->facts.weights_order);
    set_image_source(draft, op);
    draft_source(draft, GRADIENT_OF_RESULT, op->inputs[1], &gradient, CHANNELS_LAST);
    return !is_empty(op->inputs[1]);
}

static uint32_t pooling_algorithm_of(const struct op *op)
{
    if (op->kind == OP_MaxPool)
        return POOL_MAX;
    return op_int(op, "exclude_pad") ? POOL_AVERAGE_WITHOUT_PADDING : POOL_AVERAGE_WITH_PADDING;
}

/* Whether a tensor is a sum that a ReLU or a clamp has kept from being negative. */
static bool is_rectified_sum(const struct tensor *tensor)
{
    const struct op *op = tensor->producer;

    if (!op || !(op->kind == OP_ReLU ||
                 (op->kind == OP_Clamp && op_float(op, "min") >= 0 && op_float(op, "max") >= 0)))
        return false;
    const struct op *sum = op->inputs[0]->producer;

    return sum && (sum->kind == OP_Convolution || sum->kind == OP_BiasAdd || sum->kind == OP_Add);
}

bool describe_pooling(struct draft *draft, const struct op *op)
{
    draft->desc.params.pooling.algorithm = pooling_algorithm_of(op);
    describe_window(draft, op, &draft->desc.params.pooling.window);
    set_image_source(draft, op);
    draft->args[SOURCE].is_rectified = is_rectified_sum(op->inputs[0]);
    return true;
}

bool describe_lrn(struct draft *draft, const struct op *op)
{
    draft->desc.params.lrn = (struct lrn_params){op_int(op, "size"), op_float(op, "alpha"),
                                                 op_float(op, "beta"), op_float(op, "k")};
    set_image_space(draft, op);
    set_image_source(draft, op);
    return true;
}

/* A MatMul's input as at least a matrix, with the transpose that its attribute asks for. */
static struct memory_desc as_matrix(struct memory_desc memory, const struct op *op, int input)
{
    int order[RVG_MAX_RANK] = {0};
    bool is_vector = memory.rank == 1;

    if (is_vector)
        memory = map_broadcast(&memory, 2, (int64_t[]){1, memory.dims[0]});
    bool swaps = is_vector ? input == 1 : op_int(op, input ? "transpose_b" : "transpose_a");

    for (int axis = 0; axis < memory.rank; axis++)
        order[axis] = swaps && axis >= memory.rank - 2 ? 2 * memory.rank - 3 - axis : axis;
    return map_permute(&memory, order);
}

/* [batch..., M, N], also where the result lacks M or N. */
static struct memory_desc product_shape(const struct op *op)
{
    struct memory_desc left = as_matrix(row_major(op->inputs[0]), op, 0),
                       right = as_matrix(row_major(op->inputs[1]), op, 1);
    struct memory_desc shape = row_major(op->outputs[0]);
    int rank = max_of(left.rank, right.rank);

    shape.dims[rank - 2] = left.dims[left.rank - 2];
    shape.dims[rank - 1] = right.dims[right.rank - 1];
    return memory_dense(shape.dtype, rank, shape.dims, NULL);
}

static void describe_product(struct draft *draft, const struct op *op)
{
    struct memory_desc shape = product_shape(op);

    set_space(draft, op, &shape);
}

struct memory_desc as_matmul_operand(const struct memory_desc *memory, const struct op *op,
                                     int input)
{
    struct memory_desc matrix = as_matrix(*memory, op, input), shape = product_shape(op);

    memcpy(&shape.dims[shape.rank - 2], &matrix.dims[matrix.rank - 2], 2 * sizeof *shape.dims);
    return map_broadcast(&matrix, shape.rank, shape.dims);
}

static struct memory_desc matmul_operand(const struct draft *draft, const struct op *op, int input)
{
    return as_matmul_operand(memory_now(draft, op->inputs[input]), op, input);
}

void describe_matmul_operands(struct draft *draft, const struct op *op)
{
    describe_product(draft, op);
    for (int input = 0; input < 2; input++) {
        struct memory_desc operand = matmul_operand(draft, op, input);

        draft_source(draft, input ? MATMUL_WEIGHTS : MATMUL_SOURCE, op->inputs[input], &operand,
                     ROW_MAJOR);
    }
    if (draft->space.rank == 2 && op->inputs[1]->data && op_int(op, "transpose_b"))
        draft->desc.kind = PRIMITIVE_INNER_PRODUCT;
    choose_accumulation(draft, op);
}

bool describe_matmul(struct draft *draft, const struct op *op)
{
    describe_matmul_operands(draft, op);
    if (op->input_count < 3)
        return true;
    struct memory_desc bias =
        map_broadcast(memory_now(draft, op->inputs[2]), draft->frame.rank, draft->frame.dims);

    frame_to_space(&draft->frame, &bias, &draft->space, &bias); /* only axes of size 1 come in */
    draft_source(draft, MATMUL_BIAS, op->inputs[2], &bias, FOLLOWS_INPUTS);
    return true;
}

struct memory_desc dense_like(const struct memory_desc *source, const int64_t *dims)
{
    int order[RVG_MAX_RANK] = {0};

    axes_by_stride(source, order);
    return memory_dense(source->dtype, source->rank, dims, order);
}

static bool describe_softmax(struct draft *draft, const struct op *op, const struct tensor *tensor,
                             const struct memory_desc *source)
{
    struct memory_desc space = dense_like(source, source->dims);

    draft->desc.params.softmax = (struct softmax_params){op->facts.axes, op->kind == OP_LogSoftmax,
                                                         op_string_is(op, "mode", "inf_as_zero")};
    draft_source(draft, SOURCE, tensor, source, ROW_MAJOR);
    set_space(draft, op, &space);
    return true;
}

static struct memory_desc reduced(const struct memory_desc *source, uint32_t axes)
{
    int64_t dims[RVG_MAX_RANK] = {0};

    for (int axis = 0; axis < source->rank; axis++)
        dims[axis] = axes >> axis & 1 ? 1 : source->dims[axis];
    return dense_like(source, dims);
}

static bool describe_reduction(struct draft *draft, const struct op *op,
                               const struct tensor *tensor, const struct memory_desc *source)
{
    struct memory_desc space = reduced(source, op->facts.axes);

    draft->desc.params.reduction.algorithm = recipe_of(op)->algorithm;
    draft_source(draft, SOURCE, tensor, source, ROW_MAJOR);
    set_space(draft, op, &space);
    return true;
}

/* [N, groups, C / groups, spatial...], normalised over all but the first two. */
static bool set_group_space(struct draft *draft, const struct op *op)
{
    set_image_space(draft, op);
    struct memory_desc image = draft->space;
    int64_t groups = op_int(op, "groups"),
            dims[RVG_MAX_RANK + 1] = {image.dims[0], groups, image.dims[1] / groups};

    memcpy(dims + 3, image.dims + 2, (RVG_MAX_RANK - 2) * sizeof *dims);
    draft->desc.params.normalization.axes = (2U << image.rank) - 4;
    return image.rank < RVG_MAX_RANK && map_reshape(&image, image.rank + 1, dims, &draft->space);
}

/* The space only splits the result's axes, so every operand has a map. */
static void set_norm_operand(struct draft *draft, const struct op *op, int slot,
                             const struct tensor *tensor, const struct memory_desc *given)
{
    const rvg_tensor_desc *shape = &op->outputs[0]->desc;
    struct memory_desc memory = op->kind == OP_GroupNorm && slot != NORM_SOURCE
                                    ? map_along(given, op->facts.axis, shape->rank, shape->dims)
                                    : map_broadcast(given, shape->rank, shape->dims);

    frame_to_space(&draft->frame, &memory, &draft->space, &memory);
    draft_source(draft, slot, tensor, &memory, slot == NORM_SOURCE ? ROW_MAJOR : FOLLOWS_INPUTS);
}

static bool describe_normalization(struct draft *draft, const struct op *op,
                                   const struct tensor *tensor, const struct memory_desc *source)
{
    struct normalization_params *params = &draft->desc.params.normalization;
    struct memory_desc shape = row_major(op->outputs[0]);

    *params = (struct normalization_params){op->facts.axes, op->kind != OP_RMSNorm,
                                            op_float(op, "epsilon")};
    set_space(draft, op, &shape);
    if (op->kind == OP_GroupNorm && !set_group_space(draft, op))
        return false;
    set_norm_operand(draft, op, NORM_SOURCE, tensor, source);
    draft->space = dense_like(&draft->args[NORM_SOURCE].view.memory, draft->space.dims);
    for (size_t i = 1; i < op->input_count; i++) {
        if (!placement_of(draft->lowering, op->inputs[i])->view.buffer)
            return false;
        set_norm_operand(draft, op, NORM_SOURCE + i, op->inputs[i],
                         memory_now(draft, op->inputs[i]));
    }
    struct memory_desc statistics = reduced(&draft->space, params->axes);

    statistics = memory_dense(RVG_F32, statistics.rank, statistics.dims, NULL);
    for (size_t i = 1; i < op->output_count; i++) {
        struct memory_desc frame = row_major(op->outputs[i]);

        if (op->outputs[i]->readers)
            draft_destination(draft, NORM_MEAN + i - 1, op->outputs[i], &frame, &statistics);
    }
    return true;
}

bool describe_fold_of(struct draft *draft, const struct op *op, const struct tensor *tensor,
                      const struct memory_desc *source)
{
    switch (recipe_of(op)->primitive) {
    case PRIMITIVE_SOFTMAX: return describe_softmax(draft, op, tensor, source);
    case PRIMITIVE_REDUCTION: return describe_reduction(draft, op, tensor, source);
    default: return describe_normalization(draft, op, tensor, source);
    }
}

bool describe_fold(struct draft *draft, const struct op *op)
{
    return describe_fold_of(draft, op, op->inputs[0], memory_now(draft, op->inputs[0]));
}

bool describe_gather(struct draft *draft, const struct op *op)
{
    struct memory_desc shape = row_major(op->outputs[0]);

    draft->desc.params.gather.axis = op->facts.axis;
    draft_source(draft, GATHER_DATA, op->inputs[0], memory_now(draft, op->inputs[0]), ROW_MAJOR);
    draft_source(draft, GATHER_INDICES, op->inputs[1], memory_now(draft, op->inputs[1]), ROW_MAJOR);
    set_space(draft, op, &shape);
    return true;
}
