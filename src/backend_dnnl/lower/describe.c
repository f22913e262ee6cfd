#include "backend_dnnl/lower/describe.h"

#include <string.h>

#include "base/dtype.h"
#include "base/util.h"

static struct memory_desc permuted(const struct memory_desc *memory, const int8_t *order)
{
    return map_permute(memory, order_of(order).axes);
}

static void set_ordered_space(struct step_builder *builder, const struct op *op,
                              const int8_t *order)
{
    struct memory_desc shape = row_major(op->outputs[0]), image = permuted(&shape, order);
    struct memory_desc dense =
        memory_dense(image.dtype, image.rank, memory_shape(&image).dims, NULL);

    builder->space = memory_channels_last(image.dtype, image.rank, memory_shape(&image).dims);
    builder->frame = map_unpermute(&dense, order_of(order).axes);
}

/* The space of an op with a data_format is [N, C, spatial...]. */
static void set_image_space(struct step_builder *builder, const struct op *op)
{
    set_ordered_space(builder, op, op->facts.order);
}

static void set_image_source(struct step_builder *builder, const struct op *op)
{
    struct memory_desc source = permuted(memory_now(builder, op->inputs[0]), op->facts.order);

    set_source(builder, SOURCE, op->inputs[0], &source, CHANNELS_LAST);
}

/* For a space that has the result's elements in the result's order. */
static void set_space(struct step_builder *builder, const struct op *op,
                      const struct memory_desc *space)
{
    builder->space = *space;
    builder->frame = row_major(op->outputs[0]);
}

static void describe_window(struct step_builder *builder, const struct op *op,
                            struct window *window)
{
    const struct op_window *given = &op->facts.window;

    for (int axis = 0; axis < given->rank; axis++) {
        window->size[axis] = given->size[axis];
        window->stride[axis] = given->stride[axis];
        window->dilation[axis] = given->dilation[axis];
        window->pad_begin[axis] = given->pad_begin[axis];
        window->pad_end[axis] = given->pad_end[axis];
    }
    set_image_space(builder, op);
}

static void set_weights(struct step_builder *builder, const struct op *op, int slot)
{
    struct memory_desc weights =
        permuted(memory_now(builder, op->inputs[1]), op->facts.weights_order);

    set_source(builder, slot, op->inputs[1], &weights, CHANNELS_LAST);
}

static void set_channel_bias(struct step_builder *builder, const struct op *op, int slot)
{
    if (op->input_count > 2)
        set_source(builder, slot, op->inputs[2], memory_now(builder, op->inputs[2]), ROW_MAJOR);
}

/* Whether the operand is read as f16. */
static bool narrow_operand(struct step_builder *builder, const struct op *op, int input)
{
    struct step_arg *arg = &builder->args[input];
    bool may_narrow = computes_in_f16(builder->lowering, op);

    arg->is_narrowed = may_narrow && arg->view.memory.dtype == RVG_F32;
    return arg->is_narrowed || (arg->view.memory.dtype == RVG_F16 &&
                                (may_narrow || op->inputs[input]->desc.dtype == RVG_F16));
}

/* Only products of two f16 tensors have a choice. */
static void choose_accumulation(struct step_builder *builder, const struct op *op)
{
    bool source_is_f16 = narrow_operand(builder, op, 0);
    bool weights_are_f16 = narrow_operand(builder, op, 1);
    bool allows_f16 = arithmetic_of(builder->lowering)->accumulation == RVG_ACCUMULATE_F16
                          ? !op_string_is(op, "accumulation_mode", "f32")
                          : op_string_is(op, "accumulation_mode", "f16") ||
                                op_string_is(op, "accumulation_mode", "any");

    builder->sums_in_f16 = allows_f16 && source_is_f16 && weights_are_f16;
}

void describe_convolution_operands(struct step_builder *builder, const struct op *op)
{
    builder->desc.params.convolution.groups = op_int(op, "groups");
    describe_window(builder, op, &builder->desc.params.convolution.window);
    set_image_source(builder, op);
    set_weights(builder, op, CONV_WEIGHTS);
    builder->desc.attributes.no_winograd = arithmetic_of(builder->lowering)->no_winograd;
    choose_accumulation(builder, op);
}

bool describe_convolution(struct step_builder *builder, const struct op *op)
{
    describe_convolution_operands(builder, op);
    set_channel_bias(builder, op, CONV_BIAS);
    return true;
}

bool describe_weights_gradient(struct step_builder *builder, const struct op *op)
{
    struct memory_desc gradient = permuted(memory_now(builder, op->inputs[1]), op->facts.order);

    builder->desc.params.convolution.groups = op_int(op, "groups");
    describe_window(builder, op, &builder->desc.params.convolution.window);
    set_ordered_space(builder, op, op->facts.weights_order);
    set_image_source(builder, op);
    set_source(builder, GRADIENT_OF_RESULT, op->inputs[1], &gradient, CHANNELS_LAST);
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

bool describe_pooling(struct step_builder *builder, const struct op *op)
{
    builder->desc.params.pooling.algorithm = pooling_algorithm_of(op);
    describe_window(builder, op, &builder->desc.params.pooling.window);
    set_image_source(builder, op);
    builder->args[SOURCE].is_rectified = is_rectified_sum(op->inputs[0]);
    return true;
}

bool describe_lrn(struct step_builder *builder, const struct op *op)
{
    builder->desc.params.lrn = (struct lrn_params){op_int(op, "size"), op_float(op, "alpha"),
                                                   op_float(op, "beta"), op_float(op, "k")};
    set_image_space(builder, op);
    set_image_source(builder, op);
    return true;
}

/* A MatMul's input as at least a matrix, with the transpose that its attribute asks for. */
static struct memory_desc as_matrix(struct memory_desc memory, const struct op *op, int input)
{
    int order[RVG_MAX_RANK] = {0};
    bool is_vector = memory.rank == 1;

    if (is_vector)
        memory = map_broadcast(&memory, 2, (int64_t[]){1, memory_dim(&memory, 0)});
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
    rvg_tensor_desc shape = op->outputs[0]->desc;
    int rank = max_of(left.rank, right.rank);

    shape.dims[rank - 2] = memory_dim(&left, left.rank - 2);
    shape.dims[rank - 1] = memory_dim(&right, right.rank - 1);
    return memory_dense(storage_type(shape.dtype), rank, shape.dims, NULL);
}

static void describe_product(struct step_builder *builder, const struct op *op)
{
    struct memory_desc shape = product_shape(op);

    set_space(builder, op, &shape);
}

struct memory_desc as_matmul_operand(const struct memory_desc *memory, const struct op *op,
                                     int input)
{
    struct memory_desc matrix = as_matrix(*memory, op, input), shape = product_shape(op);

    for (int back = 1; back <= 2; back++)
        memory_set_dim(&shape, shape.rank - back, memory_dim(&matrix, matrix.rank - back));
    return map_broadcast(&matrix, shape.rank, memory_shape(&shape).dims);
}

static struct memory_desc matmul_operand(const struct step_builder *builder, const struct op *op,
                                         int input)
{
    return as_matmul_operand(memory_now(builder, op->inputs[input]), op, input);
}

void describe_matmul_operands(struct step_builder *builder, const struct op *op)
{
    describe_product(builder, op);
    for (int input = 0; input < 2; input++) {
        struct memory_desc operand = matmul_operand(builder, op, input);

        set_source(builder, input ? MATMUL_WEIGHTS : MATMUL_SOURCE, op->inputs[input], &operand,
                   ROW_MAJOR);
    }
    if (builder->space.rank == 2 && op->inputs[1]->data && op_int(op, "transpose_b"))
        builder->desc.kind = PRIMITIVE_INNER_PRODUCT;
    choose_accumulation(builder, op);
}

bool describe_matmul(struct step_builder *builder, const struct op *op)
{
    describe_matmul_operands(builder, op);
    if (op->input_count < 3)
        return true;
    struct memory_desc bias = map_broadcast(memory_now(builder, op->inputs[2]), builder->frame.rank,
                                            op->outputs[0]->desc.dims);

    frame_to_space(&builder->frame, &bias, &builder->space,
                   &bias); /* only axes of size 1 come in */
    set_source(builder, MATMUL_BIAS, op->inputs[2], &bias, FOLLOWS_INPUTS);
    return true;
}

/* The pixels that a pointwise convolution reads, as [N, spatial..., C]. It sets the space too. */
static struct memory_desc pixels_of(struct step_builder *builder, const struct op *op)
{
    struct memory_desc source = *memory_now(builder, op->inputs[SOURCE_INPUT]);
    int8_t order[RVG_MAX_RANK] = {0};

    memcpy(order + 1, op->facts.order + 2, source.rank - 2);
    order[source.rank - 1] = (int8_t)op->facts.axis;
    set_ordered_space(builder, op, order);
    builder->space = memory_dense(builder->space.dtype, builder->space.rank,
                                  memory_shape(&builder->space).dims, NULL);
    source = permuted(&source, order);
    for (int axis = 1; axis < source.rank - 1; axis++)
        map_slice(&source, axis, 0, memory_dim(&builder->space, axis),
                  op->facts.window.stride[axis - 1]);
    return source;
}

void describe_rows(struct step_builder *builder, const struct op *op)
{
    if (op->kind == OP_MatMul)
        describe_product(builder, op);
    struct memory_desc source =
        op->kind == OP_MatMul ? matmul_operand(builder, op, SOURCE_INPUT) : pixels_of(builder, op);

    set_source(builder, MATMUL_SOURCE, op->inputs[SOURCE_INPUT], &source, ROW_MAJOR);
}

static int channel_axis(const struct step_builder *builder)
{
    return builder->desc.kind == PRIMITIVE_CONVOLUTION ? 1 : builder->space.rank - 1;
}

bool set_zero_slot(struct step_builder *builder, int input, struct view zero)
{
    int axis = channel_axis(builder);
    int slot = builder->desc.kind == PRIMITIVE_CONVOLUTION ? CONV_SOURCE_ZERO : MATMUL_SOURCE_ZERO;
    bool varies = input == WEIGHTS_INPUT && zero.memory.strides[axis] != 0;

    if (view_is_zero(&zero))
        return true;
    if (memory_distinct_elements(&zero.memory) != (varies ? zero.memory.dims[axis] : 1))
        return false;
    zero.memory = (struct memory_desc){zero.memory.dtype, 1, {1}, {zero.memory.strides[axis]}};
    if (input == WEIGHTS_INPUT)
        memory_set_dim(&zero.memory, 0, memory_dim(&builder->space, axis));
    builder->args[slot + input] = (struct step_arg){zero};
    return true;
}

bool describe_integer_product(struct step_builder *builder, const struct op *op)
{
    if (op->kind == OP_IntegerMatMul)
        describe_matmul_operands(builder, op);
    else
        describe_convolution_operands(builder, op);
    for (size_t i = 2; i < op->input_count; i++) {
        struct view zero = placement_of(builder->lowering, op->inputs[i])->view;

        zero.memory.strides[0] *= memory_elements(&zero.memory) > 1;
        zero.memory = map_along(&zero.memory, channel_axis(builder), builder->space.rank,
                                memory_shape(&builder->space).dims);
        set_zero_slot(builder, (int)i - 2, zero);
    }
    return true;
}

struct memory_desc dense_like(const struct memory_desc *source, const struct memory_desc *shape)
{
    int order[RVG_MAX_RANK] = {0};

    axes_by_stride(source, order);
    return memory_dense(source->dtype, source->rank, memory_shape(shape).dims, order);
}

static bool describe_softmax(struct step_builder *builder, const struct op *op,
                             const struct tensor *tensor, const struct memory_desc *source)
{
    struct memory_desc space = dense_like(source, source);

    builder->desc.params.softmax = (struct softmax_params){
        op->facts.axes, op->kind == OP_LogSoftmax, op_string_is(op, "mode", "inf_as_zero")};
    set_source(builder, SOURCE, tensor, source, ROW_MAJOR);
    set_space(builder, op, &space);
    return true;
}

static struct memory_desc reduced(const struct memory_desc *source, uint32_t axes)
{
    struct memory_desc shape = *source;

    for (int axis = 0; axis < source->rank; axis++)
        if (axes >> axis & 1)
            memory_set_dim(&shape, axis, 1);
    return dense_like(source, &shape);
}

static const uint8_t reduction_algorithms[OP_KIND_COUNT] = {
    [OP_ReduceL1] = REDUCE_L1,     [OP_ReduceL2] = REDUCE_L2,   [OP_ReduceMax] = REDUCE_MAX,
    [OP_ReduceMean] = REDUCE_MEAN, [OP_ReduceMin] = REDUCE_MIN, [OP_ReduceProd] = REDUCE_PRODUCT,
    [OP_ReduceSum] = REDUCE_SUM,
};

static bool describe_reduction(struct step_builder *builder, const struct op *op,
                               const struct tensor *tensor, const struct memory_desc *source)
{
    struct memory_desc space = reduced(source, op->facts.axes);

    builder->desc.params.reduction.algorithm = reduction_algorithms[op->kind];
    set_source(builder, SOURCE, tensor, source, ROW_MAJOR);
    set_space(builder, op, &space);
    return true;
}

/* [N, groups, C / groups, spatial...], normalised over all but the first two. */
static bool set_group_space(struct step_builder *builder, const struct op *op)
{
    set_image_space(builder, op);
    struct memory_desc image = builder->space;
    int64_t groups = op_int(op, "groups"),
            dims[RVG_MAX_RANK + 1] = {memory_dim(&image, 0), groups, image.dims[1] / groups};

    memcpy(dims + 3, memory_shape(&image).dims + 2, (RVG_MAX_RANK - 2) * sizeof *dims);
    builder->desc.params.normalization.axes = (2U << image.rank) - 4;
    return image.rank < RVG_MAX_RANK && map_reshape(&image, image.rank + 1, dims, &builder->space);
}

/* The space only splits the result's axes, so every operand has a map. */
static void set_norm_operand(struct step_builder *builder, const struct op *op, int slot,
                             const struct tensor *tensor, const struct memory_desc *given)
{
    const rvg_tensor_desc *shape = &op->outputs[0]->desc;
    struct memory_desc memory = op->kind == OP_GroupNorm && slot != NORM_SOURCE
                                    ? map_along(given, op->facts.axis, shape->rank, shape->dims)
                                    : map_broadcast(given, shape->rank, shape->dims);

    frame_to_space(&builder->frame, &memory, &builder->space, &memory);
    set_source(builder, slot, tensor, &memory, slot == NORM_SOURCE ? ROW_MAJOR : FOLLOWS_INPUTS);
}

static bool describe_normalization(struct step_builder *builder, const struct op *op,
                                   const struct tensor *tensor, const struct memory_desc *source)
{
    struct normalization_params *params = &builder->desc.params.normalization;
    struct memory_desc shape = row_major(op->outputs[0]);

    *params = (struct normalization_params){op->facts.axes, op->kind != OP_RMSNorm,
                                            op_float(op, "epsilon")};
    set_space(builder, op, &shape);
    if (op->kind == OP_GroupNorm && !set_group_space(builder, op))
        return false;
    set_norm_operand(builder, op, NORM_SOURCE, tensor, source);
    builder->space = dense_like(&builder->args[NORM_SOURCE].view.memory, &builder->space);
    for (size_t i = 1; i < op->input_count; i++) {
        if (!placement_of(builder->lowering, op->inputs[i])->view.buffer)
            return false;
        set_norm_operand(builder, op, NORM_SOURCE + i, op->inputs[i],
                         memory_now(builder, op->inputs[i]));
    }
    struct memory_desc statistics = reduced(&builder->space, params->axes);

    statistics = memory_dense(RVG_F32, statistics.rank, memory_shape(&statistics).dims, NULL);
    for (size_t i = 1; i < op->output_count; i++) {
        struct memory_desc frame = row_major(op->outputs[i]);

        if (op->outputs[i]->readers)
            set_destination(builder, NORM_MEAN + i - 1, op->outputs[i], &frame, &statistics);
    }
    return true;
}

bool describe_fold_of(struct step_builder *builder, const struct op *op,
                      const struct tensor *tensor, const struct memory_desc *source)
{
    switch (builder->desc.kind) {
    case PRIMITIVE_SOFTMAX: return describe_softmax(builder, op, tensor, source);
    case PRIMITIVE_REDUCTION: return describe_reduction(builder, op, tensor, source);
    default: return describe_normalization(builder, op, tensor, source);
    }
}

bool describe_fold(struct step_builder *builder, const struct op *op)
{
    return describe_fold_of(builder, op, op->inputs[0], memory_now(builder, op->inputs[0]));
}

bool describe_nonzero(struct step_builder *builder, const struct op *op)
{
    struct memory_desc count = row_major(op->outputs[1]);

    set_source(builder, NONZERO_MASK, op->inputs[0], memory_now(builder, op->inputs[0]), ROW_MAJOR);
    builder->space = builder->frame = row_major(op->outputs[0]);
    return set_destination(builder, NONZERO_COUNT, op->outputs[1], &count, &count);
}

/* For a primitive that takes any strides. */
static void set_input(struct step_builder *builder, int slot, const struct tensor *tensor)
{
    set_source(builder, slot, tensor, memory_now(builder, tensor), FOLLOWS_INPUTS);
}

bool describe_gather(struct step_builder *builder, const struct op *op)
{
    struct memory_desc space = natural_layout(builder->lowering, op->outputs[0]);

    builder->desc.params.gather.axis = op->facts.axis;
    builder->desc.params.gather.second_axis = (int32_t)op_int(op, "second_axis");
    for (size_t i = 0; i < op->input_count; i++)
        set_input(builder, (int)i, op->inputs[i]);
    set_space(builder, op, &space);
    return true;
}

bool describe_roi_align(struct step_builder *builder, const struct op *op)
{
    builder->desc.params.roi_align =
        (struct roi_align_params){op_float(op, "spatial_scale"), op_int(op, "sampling_ratio"),
                                  op_string_is(op, "coordinate_transformation_mode", "half_pixel"),
                                  op_string_is(op, "mode", "max")};
    set_image_space(builder, op);
    set_image_source(builder, op);
    set_input(builder, ROI_BOXES, op->inputs[1]);
    set_input(builder, ROI_IMAGES, op->inputs[2]);
    return true;
}

/* For an attribute whose choices are in the order of a descriptor's enum. */
static uint32_t choice_of(const struct op *op, const char *name)
{
    const char *const *choices = schema_attr(op_schema(op->kind), name)->choices;
    uint32_t index = 0;

    while (!op_string_is(op, name, choices[index]))
        index++;
    return index;
}

bool describe_scatter(struct step_builder *builder, const struct op *op)
{
    struct memory_desc shape = row_major(op->outputs[0]);
    struct scatter_params *params = &builder->desc.params.scatter;
    bool appends = op->kind == OP_TensorScatter;

    if (appends)
        params->mode = choice_of(op, "mode");
    else
        params->mode = op->kind == OP_ScatterND ? SCATTER_TUPLES : SCATTER_ELEMENTS;
    params->reduction = appends ? SCATTER_REPLACE : choice_of(op, "reduction");
    params->axis = op->kind == OP_ScatterND ? 0 : op->facts.axis;
    set_input(builder, SCATTER_DATA, op->inputs[0]);
    set_input(builder, SCATTER_UPDATES, op->inputs[appends ? 1 : 2]);
    if (op->input_count > 2)
        set_input(builder, SCATTER_INDICES, op->inputs[appends ? 2 : 1]);
    set_space(builder, op, &shape);
    return true;
}

/* It is broadcast over all but its keys. */
static void set_mask(struct step_builder *builder, const struct op *op, const struct tensor *mask)
{
    rvg_tensor_desc scores = op->outputs[0]->desc;

    scores.dims[scores.rank - 1] = mask->desc.dims[mask->desc.rank - 1];
    struct memory_desc memory = map_broadcast(memory_now(builder, mask), scores.rank, scores.dims);

    set_source(builder, ATTENTION_MASK, mask, &memory, FOLLOWS_INPUTS);
}

bool describe_attention(struct step_builder *builder, const struct op *op)
{
    struct memory_desc shape = row_major(op->outputs[0]);
    struct attention_params *params = &builder->desc.params.attention;

    *params = (struct attention_params){op_float(op, "scale"), op_float(op, "softcap"),
                                        choice_of(op, "causal"), op_int(op, "window"),
                                        choice_of(op, "mode")};
    for (size_t i = 0; i < op->input_count; i++)
        if (i <= ATTENTION_VALUE || dtype_is_index(op->inputs[i]->desc.dtype))
            set_input(builder, (int)i, op->inputs[i]);
        else
            set_mask(builder, op, op->inputs[i]);
    set_space(builder, op, &shape);
    return true;
}
