#include "backend_dnnl/lower/view.h"

#include "base/dtype.h"

static bool map_to(const struct op *op, const struct memory_desc *memory, bool forward,
                   struct memory_desc *mapped)
{
    const rvg_tensor_desc *shape = forward ? &op->outputs[0]->desc : &op->inputs[0]->desc;
    struct axis_order order = order_of(op->facts.order);

    switch (op->kind) {
    case OP_Reorder: *mapped = *memory; return true;
    case OP_StaticReshape: return map_reshape(memory, shape->rank, shape->dims, mapped);
    case OP_StaticTranspose:
        *mapped = (forward ? map_permute : map_unpermute)(memory, order.axes);
        return true;
    default: return false;
    }
}

bool map_forward(const struct op *op, const struct memory_desc *input, struct memory_desc *output)
{
    return map_to(op, input, true, output);
}

bool map_backward(const struct op *op, const struct memory_desc *output, struct memory_desc *input)
{
    return map_to(op, output, false, input);
}

static void slice_view(rvg_dims *dims, struct view *view, int axis, int64_t start, int64_t size,
                       int64_t step)
{
    int64_t stride = size ? view->memory.strides[axis] : 0;

    view->offset = dim_add(dims, view->offset, dim_multiply(dims, start, stride));
    map_slice(&view->memory, axis, 0, size, step);
}

bool map_view(const struct op *op, struct view *view)
{
    const rvg_tensor_desc *shape = &op->outputs[0]->desc;

    if (op->kind == OP_Broadcast)
        view->memory = map_broadcast(&view->memory, shape->rank, shape->dims);
    else if (op->kind == OP_Slice)
        for (int axis = 0; axis < shape->rank; axis++)
            slice_view(op->dims, view, axis, op_list_item(op, "starts", axis, 0), shape->dims[axis],
                       op_list_item(op, "steps", axis, 1));
    else
        return map_forward(op, &view->memory, &view->memory);
    return true;
}

struct view concat_slice(const struct op *op, const struct view *whole, int64_t *start,
                         const struct tensor *part)
{
    struct view slice = *whole;
    int64_t size = part->desc.dims[op->facts.axis];

    slice_view(op->dims, &slice, op->facts.axis, *start, size, 1);
    *start = dim_add(op->dims, *start, size);
    return slice;
}

bool view_is_constant(const struct view *view)
{
    bool is_constant = view->buffer && view->buffer->constant && !dim_is_open(view->offset) &&
                       !view->buffer->advance.bytes;

    for (int axis = 0; axis < view->memory.rank; axis++)
        is_constant &= !view->memory.open[axis] || !view->memory.strides[axis];
    return is_constant;
}

char *view_address(const struct view *view)
{
    return (char *)rvg_data_bytes(view->buffer->constant) +
           view->offset * dtype_bytes(view->memory.dtype);
}

bool view_literal(const struct view *view, float *value)
{
    return view_is_constant(view) && memory_distinct_elements(&view->memory) == 1 &&
           dtype_read_float(view->memory.dtype, view_address(view), value);
}

bool view_is_zero(const struct view *view)
{
    const rvg_data *data = view->buffer ? view->buffer->constant : NULL;
    const char *bytes = data ? rvg_data_bytes(data) : NULL;

    if (!data)
        return !view->buffer;
    for (size_t i = rvg_data_size(data); i-- > 0;)
        if (bytes[i])
            return false;
    return true;
}
