#include "backend_dnnl/quantize/integer_forms.h"

#include "backend_dnnl/lower/describe.h"
#include "backend_dnnl/lower/post_op_fusion.h"
#include "backend_dnnl/lower/recipes.h"
#include "backend_dnnl/quantize/requantization.h"
#include "base/rounding_mode.h"
#include "cpu/function.h"

static const struct quantized *quantized_input(const struct step_builder *builder, int input)
{
    const struct lowering *l = builder->lowering;

    return l->is_alone ? NULL : placement_of(l, builder->ops[0]->inputs[input])->quantized;
}

static bool is_single(const struct view *view)
{
    return !view->buffer || memory_distinct_elements(&view->memory) == 1;
}

static bool is_quantized_to_bytes(const struct quantized *quantized)
{
    rvg_dtype dtype = quantized ? quantized->integers.memory.dtype : RVG_DTYPE_UNKNOWN;

    return is_integer_byte(dtype) && !scaling_is_grouped(&quantized->scaling) &&
           (!quantized->scaling.zero.buffer || quantized->scaling.zero.memory.dtype == dtype);
}

/* The greatest magnitude of integer - zero. */
static int64_t greatest_magnitude(const struct quantized *quantized)
{
    return quantized->integers.memory.dtype == RVG_S8 && !quantized->scaling.zero.buffer
               ? -INT8_MIN
               : UINT8_MAX;
}

/* Turns a scale or zero of one input into a view over the result's space. False if it varies along
 * what is summed. */
static bool move_past_sum(const struct step_builder *builder, int input, struct view *view)
{
    const struct op *op = builder->ops[0];
    const struct memory_desc *space = &builder->space;
    struct memory_desc *memory = &view->memory;

    if (!view->buffer)
        return true;
    if (op->kind == OP_MatMul) {
        *memory = as_matmul_operand(memory, op, input);
        if (memory->strides[memory->rank - 1 - input] != 0)
            return false;
        *memory = map_broadcast(memory, space->rank, memory_shape(space).dims);
        return true;
    }
    struct memory_desc filters = map_permute(memory, order_of(op->facts.weights_order).axes);
    bool is_per_filter = input == WEIGHTS_INPUT && filters.strides[0] != 0;

    if (memory_distinct_elements(memory) != (is_per_filter ? filters.dims[0] : 1))
        return false;
    *memory = map_along(&filters, 1, space->rank, memory_shape(space).dims);
    return true;
}

static int64_t depth_of(const struct step_builder *builder)
{
    const struct memory_desc *weights = &builder->args[WEIGHTS_INPUT].view.memory;

    return builder->desc.kind == PRIMITIVE_CONVOLUTION ? memory_elements(weights) / weights->dims[0]
                                                       : weights->dims[weights->rank - 2];
}

static bool take_scaled_result(struct step_builder *builder, const struct chain_writer *writer,
                               struct value value)
{
    if (writer->failed)
        return false;
    take_result(builder, value);
    return store_post_chain(builder);
}

/* The two scales are multiplied first, so a kernel does that once for many rows. */
static struct value append_product_scales(struct chain_writer *writer,
                                          const struct scaling *scalings)
{
    struct post_op product = {function_named("multiply"), RVG_F32};
    struct post_op scaled = {
        scaling_function(NULL), RVG_F32, {RESULT_VALUE, [2] = {VALUE_PARAM, 0}}};

    for (int input = 0; input < 2; input++)
        product.inputs[input] =
            append_literal_or_operand(writer, &scalings[input].scale, &product, input);
    scaled.inputs[1] = append_post_op(writer, product);
    return append_post_op(writer, scaled);
}

bool build_integer_product(struct step_builder *builder)
{
    const struct op *op = builder->ops[0];
    struct chain_writer writer = {builder, op};
    struct scaling scalings[2];

    if ((op->kind != OP_MatMul && op->kind != OP_Convolution) ||
        !is_quantized_to_bytes(quantized_input(builder, SOURCE_INPUT)) ||
        !is_quantized_to_bytes(quantized_input(builder, WEIGHTS_INPUT)))
        return false;
    begin_step(builder, recipe_of(op)->primitive);
    builder->quantized_inputs = 1 << SOURCE_INPUT | 1 << WEIGHTS_INPUT;
    (op->kind == OP_MatMul ? describe_matmul_operands : describe_convolution_operands)(builder, op);
    for (int input = 0; input < 2; input++) {
        scalings[input] = quantized_input(builder, input)->scaling;
        if (!move_past_sum(builder, input, &scalings[input].scale) ||
            !move_past_sum(builder, input, &scalings[input].zero) ||
            !set_zero_slot(builder, input, scalings[input].zero))
            return false;
    }
    if (depth_of(builder) > INT32_MAX / greatest_magnitude(quantized_input(builder, SOURCE_INPUT)) /
                                greatest_magnitude(quantized_input(builder, WEIGHTS_INPUT)))
        return false;
    open_chain(builder, &builder->desc.attributes.post);
    struct value value = append_product_scales(&writer, scalings);

    if (!add_bias(builder, op, &value) || !take_scaled_result(builder, &writer, value))
        return false;
    int callers_rounding = round_to_nearest();

    shorten_requantization(builder->chain);
    precompute_factors(builder, op->kind == OP_MatMul ? builder->space.rank - 1 : 1);
    restore_rounding(callers_rounding);
    return true;
}

/* Whether a primitive could keep them as integers: any groups are equal, and lie along `depth`. */
static bool can_stay_scaled(const struct quantized *weights, int depth)
{
    const struct memory_desc *integers = &weights->integers.memory;
    const struct scaling *scaling = &weights->scaling;

    for (int axis = 0; axis < integers->rank; axis++)
        if (scaling->group[axis] &&
            (axis != depth || integers->dims[axis] % scaling->group[axis] != 0))
            return false;
    return is_integer_byte(storage_type(integers->dtype)) &&
           (!scaling->zero.buffer || is_integer_byte(scaling->zero.memory.dtype));
}

/* Fills the slots of the scale and the zero point. One that all weights share is returned instead.
 */
static int32_t set_group_slots(struct step_arg *scale_arg, struct step_arg *zero_arg,
                               struct scaling scaling, int depth)
{
    struct memory_desc *scale = &scaling.scale.memory, *zero = &scaling.zero.memory;
    float common_zero = 0;

    if (scale->strides[depth] == 0 && zero->strides[depth] == 0) {
        memory_set_dim(scale, depth, 1);
        memory_set_dim(zero, depth, scaling.zero.buffer != NULL);
    }
    *scale_arg = (struct step_arg){scaling.scale};
    if (!view_literal(&scaling.zero, &common_zero))
        *zero_arg = (struct step_arg){scaling.zero};
    return (int32_t)common_zero;
}

/* A model may itself allow narrower activations, through the op's accumulation mode. */
static rvg_fpmath fpmath_for_integer_weights(const struct step_builder *builder,
                                             const struct op *op)
{
    const struct arithmetic *arithmetic = arithmetic_of(builder->lowering);
    rvg_fpmath allowed =
        arithmetic->spares_integer_weights ? RVG_FPMATH_STRICT : arithmetic->fpmath;

    if (op_string_is(op, "accumulation_mode", "s32") ||
        op_string_is(op, "accumulation_mode", "any"))
        return RVG_FPMATH_ANY;
    return op_string_is(op, "accumulation_mode", "f16") && allowed != RVG_FPMATH_ANY
               ? RVG_FPMATH_F16
               : allowed;
}

static int depth_axis_of_weights(const struct op *op)
{
    int rank = op->inputs[WEIGHTS_INPUT]->desc.rank;

    return rank - (rank == 1 || op_int(op, "transpose_b") ? 1 : 2);
}

bool build_weight_only_product(struct step_builder *builder)
{
    const struct op *op = builder->ops[0];
    const struct quantized *weights =
        op->kind == OP_MatMul ? quantized_input(builder, WEIGHTS_INPUT) : NULL;

    if (!weights || op->inputs[SOURCE_INPUT] == op->inputs[WEIGHTS_INPUT] ||
        !can_stay_scaled(weights, depth_axis_of_weights(op)))
        return false;
    struct scaling scaling = weights->scaling;

    begin_step(builder, PRIMITIVE_MATMUL);
    builder->quantized_inputs = 1 << WEIGHTS_INPUT;
    describe_matmul(builder, op);
    scaling.scale.memory = as_matmul_operand(&scaling.scale.memory, op, WEIGHTS_INPUT);
    if (scaling.zero.buffer)
        scaling.zero.memory = as_matmul_operand(&scaling.zero.memory, op, WEIGHTS_INPUT);
    builder->desc.params.matmul = (struct matmul_params){
        set_group_slots(&builder->args[MATMUL_WEIGHTS_SCALE], &builder->args[MATMUL_WEIGHTS_ZERO],
                        scaling, builder->space.rank - 2),
        op_string_is(op, "accumulation_mode", "s32")};
    builder->desc.attributes.fpmath = fpmath_for_integer_weights(builder, op);
    open_chain(builder, &builder->desc.attributes.post);
    return take_scaled_result(builder, &(struct chain_writer){0}, RESULT_VALUE);
}

bool build_weight_only_gather(struct step_builder *builder)
{
    const struct op *op = builder->ops[0];
    const struct quantized *table =
        op->kind == OP_Gather ? quantized_input(builder, SOURCE_INPUT) : NULL;

    if (!table || table->integers.memory.rank != 2 || op->facts.axis != 0 ||
        !can_stay_scaled(table, 1))
        return false;
    begin_step(builder, PRIMITIVE_GATHER);
    builder->quantized_inputs = 1 << SOURCE_INPUT;
    describe_gather(builder, op);
    builder->args[GATHER_DATA] = (struct step_arg){table->integers}; /* packed from any strides */
    builder->desc.params.gather.data_zero = set_group_slots(
        &builder->args[GATHER_SCALE], &builder->args[GATHER_ZERO], table->scaling, 1);
    open_chain(builder, &builder->desc.attributes.post);
    return take_scaled_result(builder, &(struct chain_writer){0}, RESULT_VALUE);
}

/* Whether pooling the integers and then dequantising gives the same. A maximum needs a positive
 * scale. An average that counts padding adds the integer 0, which is right only with no zero point.
 */
static bool commutes_with_pooling(const struct op *op, const struct scaling *scaling)
{
    const struct op_window *window = &op->facts.window;
    bool pads = !op_string_is(op, "rounding_type", "floor");
    float scale;

    for (int axis = 0; axis < window->rank; axis++)
        pads |= window->pad_begin[axis] || window->pad_end[axis];
    if (op->kind == OP_MaxPool)
        return view_literal(&scaling->scale, &scale) && scale > 0;
    return !scaling->zero.buffer || !pads || op_int(op, "exclude_pad");
}

bool build_integer_pooling(struct step_builder *builder)
{
    const struct op *op = builder->ops[0];
    const struct quantized *source = quantized_input(builder, SOURCE_INPUT);
    struct chain_writer writer = {builder, op};

    if ((op->kind != OP_MaxPool && op->kind != OP_AvgPool) || !is_quantized_to_bytes(source) ||
        !is_single(&source->scaling.scale) || !is_single(&source->scaling.zero) ||
        !commutes_with_pooling(op, &source->scaling))
        return false;
    struct scaling scaling = source->scaling;

    begin_step(builder, PRIMITIVE_POOLING);
    builder->quantized_inputs = 1 << SOURCE_INPUT;
    describe_pooling(builder, op);
    scaling.scale.memory = map_broadcast(&scaling.scale.memory, builder->space.rank,
                                         memory_shape(&builder->space).dims);
    scaling.zero.memory = map_broadcast(&scaling.zero.memory, builder->space.rank,
                                        memory_shape(&builder->space).dims);
    open_chain(builder, &builder->desc.attributes.post);
    struct value value = append_scaling(&writer, NULL, RESULT_VALUE, &scaling);

    return take_scaled_result(builder, &writer, value);
}

static bool is_literal(const struct view *view)
{
    return !view->buffer || view_literal(view, &(float){0});
}

/* A softmax, a normalisation or a reduction dequantises in the chain before it. */
bool build_integer_fold(struct step_builder *builder)
{
    const struct op *op = builder->ops[0];
    const struct recipe *recipe = recipe_of(op);
    const struct quantized *source =
        recipe && recipe->describe == describe_fold ? quantized_input(builder, SOURCE_INPUT) : NULL;
    struct attributes *attributes = &builder->desc.attributes;
    struct chain_writer writer = {builder, op};

    if (!is_quantized_to_bytes(source) || !is_literal(&source->scaling.scale) ||
        !is_literal(&source->scaling.zero))
        return false;
    for (size_t i = 1; i < op->input_count; i++)
        if (!placement_of(builder->lowering, op->inputs[i])->view.buffer ||
            op->inputs[i] == op->inputs[SOURCE_INPUT])
            return false;
    begin_step(builder, recipe->primitive);
    builder->quantized_inputs = 1 << SOURCE_INPUT;
    if (!describe_fold(builder, op))
        return false;
    open_chain(builder, &attributes->inner);
    attributes->inner_value = append_scaling(&writer, NULL, RESULT_VALUE, &source->scaling);
    open_chain(builder, &attributes->post);
    return take_scaled_result(builder, &writer, RESULT_VALUE);
}
