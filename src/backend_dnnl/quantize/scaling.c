#include "backend_dnnl/quantize/scaling.h"

#include <string.h>

#include "backend_dnnl/memory/weights.h"
#include "base/util.h"
#include "cpu/function.h"

/* A zero point takes the integers' type where it fits, as integer products want it. */
static rvg_dtype type_for_zeros(const rvg_attr *zeros, rvg_dtype integers)
{
    rvg_dtype dtype = storage_type(integers);
    int64_t lowest = dtype == RVG_S8 ? INT8_MIN : 0;

    for (size_t i = 0; i < zeros->count; i++)
        if (zeros->value.integers[i] < lowest || zeros->value.integers[i] > lowest + UINT8_MAX)
            return RVG_S32;
    return dtype == RVG_S8 || dtype == RVG_U8 ? dtype : RVG_S32;
}

static rvg_status new_vector(struct lowering *l, rvg_dtype dtype, int64_t length, struct view *view)
{
    struct memory_desc memory = memory_dense(dtype, 1, &length, NULL);

    return new_constant(l, &memory, view);
}

static rvg_status bind_scaling(struct lowering *l, const struct op *op, struct scaling *vectors)
{
    const rvg_attr *scales = op_attr(op, "scales"), *zeros = op_attr(op, "zps");
    rvg_dtype dtype =
        type_for_zeros(zeros, (is_quantize(op) ? op->outputs : op->inputs)[0]->desc.dtype);

    RVG_TRY(new_vector(l, RVG_F32, scales->count, &vectors->scale));
    for (size_t i = 0; i < scales->count; i++)
        ((float *)view_address(&vectors->scale))[i] = scales->value.reals[i];
    if (!zeros->count)
        return RVG_OK;
    RVG_TRY(new_vector(l, dtype, zeros->count, &vectors->zero));
    for (size_t i = 0; i < zeros->count; i++)
        if (dtype == RVG_S32)
            ((int32_t *)view_address(&vectors->zero))[i] = (int32_t)zeros->value.integers[i];
        else
            ((uint8_t *)view_address(&vectors->zero))[i] = (uint8_t)zeros->value.integers[i];
    return RVG_OK;
}

rvg_status bind_scalings(struct lowering *l)
{
    RVG_TRY(NEW(&l->arena, l->listed_scalings, l->request->graph->ops.count));
    FOR_EACH_OP (op, l->request->graph)
        if (op->kind == OP_Quantize || op->kind == OP_Dequantize) {
            RVG_TRY(NEW(&l->arena, l->listed_scalings[op->id], 1));
            RVG_TRY(bind_scaling(l, op, l->listed_scalings[op->id]));
        }
    return RVG_OK;
}

static void spread(const struct op *op, const int64_t *dims, struct memory_desc *memory)
{
    int rank = op->outputs[0]->desc.rank;

    *memory = op_string_is(op, "qtype", "per_channel") && memory_elements(memory) > 1
                  ? map_along(memory, op->facts.axis, rank, dims)
                  : map_broadcast(memory, rank, dims);
}

bool scaling_of(const struct lowering *l, const struct op *op, struct scaling *scaling)
{
    rvg_tensor_desc shape = op->outputs[0]->desc;

    *scaling = op->input_count == 1 ? *l->listed_scalings[op->id] : (struct scaling){0};
    for (size_t i = 1; i < op->input_count; i++) {
        const struct view *given = &placement_of(l, op->inputs[i])->view;

        if (!given->buffer)
            return false;
        *(i == 1 ? &scaling->scale : &scaling->zero) = *given;
    }
    for (int axis = 0; axis < shape.rank && op_string_is(op, "qtype", "per_group"); axis++) {
        int64_t group = op_list_item(op, "group_shape", axis, 1);

        if (group > 1 && group < shape.dims[axis]) {
            scaling->group[axis] = group;
            shape.dims[axis] = divide_up(shape.dims[axis], group);
        }
    }
    spread(op, shape.dims, &scaling->scale.memory);
    if (view_is_zero(&scaling->zero))
        scaling->zero = (struct view){0};
    else
        spread(op, shape.dims, &scaling->zero.memory);
    return true;
}

bool scaling_is_grouped(const struct scaling *scaling)
{
    static const int64_t none[RVG_MAX_RANK];

    return memcmp(scaling->group, none, sizeof none) != 0;
}

int scaling_function(const struct op *op)
{
    if (!op || is_dequantize(op))
        return function_named("dequantize");
    return function_named(op_int(op, "round_first") ? "quantize_round_first" : "quantize");
}

bool dequantizes_in_passing(const struct placement *placement)
{
    const struct quantized *quantized = placement->quantized;

    return quantized && !scaling_is_grouped(&quantized->scaling) &&
           dtype_bytes(quantized->integers.memory.dtype);
}
