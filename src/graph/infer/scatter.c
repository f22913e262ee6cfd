/* Scatters. Each takes data, updates and indices, in the order that ONNX gives them. */
#include "base/dtype.h"
#include "graph/infer/infer.h"

static rvg_status check_indices(const rvg_tensor_desc *indices, const char *what)
{
    if (indices->dtype == RVG_DTYPE_UNKNOWN || dtype_is_index(indices->dtype))
        return RVG_OK;
    return RVG_FAIL(RVG_INVALID, "the %s are %s, and must be s32 or s64", what,
                    rvg_dtype_name(indices->dtype));
}

rvg_status check_batch_indices(const rvg_tensor_desc *indices, const char *what, int64_t *batch)
{
    RVG_TRY(check_indices(indices, what));
    if (indices->rank == RVG_UNKNOWN || (indices->rank == 1 && unify_dims(batch, indices->dims[0])))
        return RVG_OK;
    return RVG_FAIL(RVG_INVALID, "the %s are %s, and must be one for each entry of the batch", what,
                    rvg_desc_format(indices).text);
}

/* The result is like the data. */
static rvg_status begin_scatter(struct inference *inference, const rvg_tensor_desc *updates)
{
    const rvg_tensor_desc *data = inference->source;
    bool reduces =
        op_attr(inference->op, "reduction") && !op_string_is(inference->op, "reduction", "none");

    set_shape(inference->outputs, data);
    if (reduces && data->dtype && !dtype_is_float(data->dtype) && !dtype_is_index(data->dtype))
        return RVG_FAIL(RVG_UNSUPPORTED, "a reduction takes floats, s32 or s64, and not %s",
                        rvg_dtype_name(data->dtype));
    if (data->dtype && updates->dtype && data->dtype != updates->dtype)
        return RVG_FAIL(RVG_INVALID, "the data is %s, and the updates are %s",
                        rvg_dtype_name(data->dtype), rvg_dtype_name(updates->dtype));
    return RVG_OK;
}

/* Narrows all of `result` but one axis to `other`. */
static rvg_status unify_but_for(rvg_tensor_desc *result, rvg_tensor_desc other, int axis)
{
    if (other.rank == result->rank)
        other.dims[axis] = result->dims[axis];
    return unify_shapes(result, &other);
}

/* Open lengths are compared as the program runs. */
static bool is_longer(int64_t a, int64_t b)
{
    return b != RVG_UNKNOWN && !dim_is_open(a) && !dim_is_open(b) && a > b;
}

static rvg_status grow_cache(const struct op *op, rvg_tensor_desc *result)
{
    const rvg_attr *shape = op_attr(op, "shape");
    rvg_tensor_desc grown = {.rank = result->rank};
    int axis = op->facts.axis;

    if (shape->count == 0)
        return RVG_OK;
    for (int i = 0; i < grown.rank; i++)
        if ((grown.dims[i] = op_list_item(op, "shape", i, -1)) < 0)
            return RVG_FAIL(RVG_INVALID, "the shape lacks the size of axis %d", i);
    if (shape->count > (size_t)grown.rank || is_longer(result->dims[axis], grown.dims[axis]))
        return RVG_FAIL(RVG_INVALID, "the shape has more axes than the cache, or is shorter");
    result->dims[axis] = grown.dims[axis];
    return unify_shapes(result, &grown);
}

rvg_status infer_tensor_scatter(struct inference *inference)
{
    struct op *op = inference->op;
    const rvg_tensor_desc *update = input_desc(inference, 1);
    rvg_tensor_desc *result = inference->outputs;

    RVG_TRY(begin_scatter(inference, update));
    if (result->rank == RVG_UNKNOWN)
        return RVG_OK;
    RVG_TRY(resolve_axis(op_int(op, "axis"), result->rank, &op->facts.axis));
    if (op->facts.axis == 0)
        return RVG_FAIL(RVG_INVALID, "the axis cannot be 0, which is the batch");
    RVG_TRY(grow_cache(op, result));
    RVG_TRY_AT(unify_but_for(result, *update, op->facts.axis), "the update");
    if (update->rank != RVG_UNKNOWN &&
        is_longer(update->dims[op->facts.axis], result->dims[op->facts.axis]))
        return RVG_FAIL(RVG_INVALID, "the update %s is longer than the result %s",
                        rvg_desc_format(update).text, rvg_desc_format(result).text);
    return op->input_count > 2
               ? check_batch_indices(input_desc(inference, 2), "positions", &result->dims[0])
               : RVG_OK;
}

rvg_status infer_scatter_elements(struct inference *inference)
{
    struct op *op = inference->op;
    const rvg_tensor_desc *data = inference->source, *updates = input_desc(inference, 2);
    rvg_tensor_desc indices = *input_desc(inference, 1);

    RVG_TRY(begin_scatter(inference, updates));
    RVG_TRY(check_indices(&indices, "indices"));
    RVG_TRY_AT(unify_shapes(&indices, updates), "the indices and the updates");
    if (data->rank == RVG_UNKNOWN)
        return RVG_OK;
    RVG_TRY(resolve_axis(op_int(op, "axis"), data->rank, &op->facts.axis));
    for (int axis = 0; indices.rank != RVG_UNKNOWN && axis < data->rank; axis++)
        if (indices.rank != data->rank ||
            (axis != op->facts.axis && is_longer(indices.dims[axis], data->dims[axis])))
            return RVG_FAIL(RVG_INVALID, "the indices %s do not fit the data %s",
                            rvg_desc_format(&indices).text, rvg_desc_format(data).text);
    return RVG_OK;
}

rvg_status infer_scatter_tuples(struct inference *inference)
{
    const rvg_tensor_desc *data = inference->source, *indices = input_desc(inference, 1);
    rvg_tensor_desc updates = *indices;

    RVG_TRY(begin_scatter(inference, input_desc(inference, 2)));
    RVG_TRY(check_indices(indices, "indices"));
    if (data->rank == RVG_UNKNOWN || indices->rank == RVG_UNKNOWN)
        return RVG_OK;
    int64_t depth = indices->rank ? indices->dims[--updates.rank] : 0;

    if (depth == RVG_UNKNOWN)
        return RVG_OK;
    if (depth < 1 || depth > data->rank || updates.rank + data->rank - depth > RVG_MAX_RANK)
        return RVG_FAIL(RVG_INVALID, "the indices %s do not fit the data %s",
                        rvg_desc_format(indices).text, rvg_desc_format(data).text);
    for (int64_t axis = depth; axis < data->rank; axis++)
        updates.dims[updates.rank++] = data->dims[axis];
    RVG_TRY_AT(unify_shapes(&updates, input_desc(inference, 2)), "the updates");
    return RVG_OK;
}
