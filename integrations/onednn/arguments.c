/* A primitive's tensors, scales and zero points as operands. */
#include "onednn/translation.h"

rvg_status describe_argument(const tensor_desc *tensor, int id, struct argument *argument,
                             rvg_operand *operand)
{
    *operand = (rvg_operand){0};
    *argument = (struct argument){id, *tensor};
    argument->desc.logical.id = id; /* for messages */
    RVG_TRY(desc_of(&argument->desc.logical, &operand->desc));
    int64_t skipped_bits = tensor->offset * rvg_dtype_bits(operand->desc.dtype);

    if (!tensor->logical.ndims)
        return RVG_FAIL(RVG_INVALID, "the descriptor of argument %d is empty", id);
    if (skipped_bits % 8)
        return RVG_FAIL(RVG_UNSUPPORTED, "argument %d begins inside a byte", id);
    argument->first_byte = (tensor->is_opaque ? STAMP_BYTES : 0) + skipped_bits / 8;
    argument->end_byte = argument->first_byte + rvg_desc_bytes(&operand->desc);
    return RVG_OK;
}

rvg_status add_input(struct translation *t, const tensor_desc *tensor, int id, rvg_operand *operand)
{
    return describe_argument(tensor, id, &t->desc->inputs[t->desc->input_count++], operand);
}

rvg_status masked(const tensor_desc *owner, int mask, dnnl_data_type_t type, tensor_desc *tensor)
{
    int rank = owner->logical.ndims;

    if (mask < 0 || mask >> rank)
        return RVG_FAIL(RVG_INVALID, "mask %d does not fit a tensor of rank %d", mask, rank);
    *tensor = memory_desc_any(type, rank, owner->logical.dims);
    for (int axis = 0; axis < rank; axis++)
        if (!(mask >> axis & 1))
            tensor->logical.dims[axis] = 1;
    return RVG_OK;
}

static rvg_status parameter_tensor(const struct parameter *parameter, const tensor_desc *owner,
                                   tensor_desc *tensor)
{
    RVG_TRY(masked(owner, parameter->mask, parameter->type, tensor));
    for (int i = 0, axis = owner->logical.ndims - 2; i < 2; i++, axis++) {
        if (axis < 0 || !(parameter->mask >> axis & 1))
            continue;
        if (tensor->logical.dims[axis] % parameter->groups[i])
            return RVG_FAIL(RVG_UNSUPPORTED, "the groups of argument %d do not divide axis %d",
                            parameter->id, axis);
        tensor->logical.dims[axis] /= parameter->groups[i];
    }
    lay_out(tensor, ROW_MAJOR);
    return RVG_OK;
}

/* Gives null if the attributes have no such parameter. */
static rvg_status add_parameter(struct translation *t, const tensor_desc *owner, int id,
                                rvg_operand **operand)
{
    const struct dnnl_primitive_attr *attr = &t->desc->attr;
    tensor_desc tensor;

    *operand = NULL;
    for (size_t i = 0; i < attr->parameter_count; i++) {
        if (attr->parameters[i].id != id)
            continue;
        RVG_TRY(parameter_tensor(&attr->parameters[i], owner, &tensor));
        *operand = &t->parameters[t->parameters_used++];
        return add_input(t, &tensor, id, *operand);
    }
    return RVG_OK;
}

rvg_status add_parameters(struct translation *t, const tensor_desc *owner, int id,
                          rvg_operand *operand)
{
    RVG_TRY(add_parameter(t, owner, DNNL_ARG_ATTR_SCALES | id, &t->scale));
    RVG_TRY(add_parameter(t, owner, DNNL_ARG_ATTR_ZERO_POINTS | id, &t->zero_point));
    operand->scale = t->scale;
    operand->zero_point = t->zero_point;
    return RVG_OK;
}

rvg_status add_operand(struct translation *t, const tensor_desc *tensor, int id)
{
    dnnl_primitive_desc_t desc = t->desc;
    rvg_operand *operand = &t->lists->inputs[t->op->input_count++];
    bool is_factor = id == DNNL_ARG_SRC || id == DNNL_ARG_WEIGHTS;

    *operand =
        (rvg_operand){.data = id == DNNL_ARG_WEIGHTS ? desc->operation.constant_weights : NULL};
    RVG_TRY(operand->data ? desc_of(&tensor->logical, &operand->desc)
                          : add_input(t, tensor, id, operand));
    RVG_TRY(add_parameters(t, tensor, id, operand));
    if (t->zero_point && t->zero_point->desc.dtype == RVG_S32 && is_factor &&
        is_integer_product(desc) && !desc->operation.keeps_wide_zero_points) {
        t->zero_point->desc.dtype = operand->desc.dtype;
        desc->inputs[desc->input_count - 1].narrowed = operand->desc.dtype;
    }
    return RVG_OK;
}

rvg_status add_slot(struct translation *t, enum slot slot)
{
    const tensor_desc *tensor = &t->desc->tensors[slot];

    return tensor->logical.ndims ? add_operand(t, tensor, slot_ids[slot]) : RVG_OK;
}
