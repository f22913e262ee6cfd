/* Making values: constants, and ops of the graph. */
#include <math.h>
#include <string.h>

#include "import/onnx/node.h"

struct value *onnx_value(struct node *node, const rvg_tensor_desc *desc, rvg_data *data)
{
    struct value *value = onnx_allocate(node, 1, sizeof *value);
    const char *name = onnx_wants(node, node->outputs_given)
                           ? node->source->outputs[node->outputs_given]->name
                           : node->source->name;

    if (!value)
        return &node->nothing;
    *value = (struct value){name, *desc, data, RVG_NO_ID};
    return value;
}

struct value *onnx_constant(struct node *node, rvg_dtype dtype, struct ints dims)
{
    rvg_tensor_desc desc = {dtype, (int)dims.count};
    rvg_data *data = NULL;

    for (size_t axis = 0; axis < dims.count; axis++)
        desc.dims[axis] = dims.items[axis];
    if (onnx_supports(node, (uint64_t)rvg_desc_elements(&desc) <= MAX_MADE_ELEMENTS,
                      "making a constant of more than 2^26 elements"))
        onnx_check(node, arena_data(&node->import->arena, NULL, rvg_desc_bytes(&desc), &data));
    return onnx_value(node, &desc, data);
}

struct value *onnx_vector(struct node *node, struct ints elements)
{
    struct value *vector = onnx_constant(node, RVG_S64, INTS((int64_t)elements.count));

    if (vector->data && elements.count)
        memcpy(rvg_data_bytes(vector->data), elements.items, elements.count * sizeof(int64_t));
    return vector;
}

struct value *onnx_iota(struct node *node, rvg_dtype dtype, int64_t count)
{
    if (rvg_dim_is_open(count)) {
        struct value *line =
            onnx_broadcast(node, onnx_scalar(node, &node->nothing, 0), INTS(count));
        struct op_call index = {"GenIndex", OPERANDS(line), RVG_ATTRS(RVG_INT("axis", 0))};

        return onnx_cast(node, onnx_apply(node, index), dtype);
    }
    struct value *iota = onnx_constant(node, dtype, INTS(count));

    for (int64_t i = 0; iota->data && i < count; i++)
        onnx_store(iota, i, (struct number){i, (float)i});
    return iota;
}

struct value *onnx_scalar(struct node *node, const struct value *like, float number)
{
    struct value *scalar = onnx_constant(node, RVG_F32, (struct ints){0});
    bool is_filler = number == 0 || isinf(number); /* exact, and joined with tensors of the type */
    bool stays_wide = node->rounds_once && onnx_is_half(like->desc.dtype) && !is_filler;

    if (scalar->data)
        onnx_store(scalar, 0, (struct number){.real = number});
    return stays_wide ? scalar : onnx_cast(node, scalar, like->desc.dtype);
}

struct value *onnx_integer(struct node *node, const struct value *like, int64_t number)
{
    struct value *scalar = onnx_reshape(node, onnx_vector(node, INTS(number)), (struct ints){0});

    return onnx_cast(node, scalar, like->desc.dtype);
}

const rvg_attr *onnx_op_attribute(const struct op_call *op, const char *name)
{
    static const rvg_attr absent;

    for (size_t i = 0; i < op->attr_count; i++)
        if (!strcmp(op->attrs[i].name, name))
            return &op->attrs[i];
    return &absent;
}

struct value onnx_reshape_target(const struct op_call *op)
{
    const rvg_attr *shape = onnx_op_attribute(op, "shape");
    bool copies_zeros = onnx_op_attribute(op, "special_zero")->value.integer;
    const rvg_tensor_desc *source = &op->inputs[0]->desc;
    struct value target = {0};

    if (shape->count > RVG_MAX_RANK)
        return target;
    for (int axis = 0; (size_t)axis < shape->count; axis++) {
        int64_t size = shape->value.integers[axis];

        target.desc.dims[target.desc.rank++] =
            size == 0 && copies_zeros && axis < source->rank ? source->dims[axis] : size;
    }
    return target;
}

/* An op of one operand is, unless it has an integer attribute, which may be an axis or a shape. */
bool onnx_is_elementwise(const struct op_call *op)
{
    static const char *const kinds[] = {"Add",        "And",
                                        "BitwiseAnd", "BitwiseOr",
                                        "BitwiseXor", "Divide",
                                        "Equal",      "Fmod",
                                        "Greater",    "GreaterEqual",
                                        "Less",       "LessEqual",
                                        "Maximum",    "Minimum",
                                        "Multiply",   "Or",
                                        "PReLU",      "Power",
                                        "Select",     "ShiftLeft",
                                        "ShiftRight", "SquaredDifference",
                                        "Subtract",   "Xor",
                                        NULL};
    bool is_unary = op->input_count == 1;

    for (size_t i = 0; i < op->attr_count; i++)
        is_unary &= op->attrs[i].type != RVG_ATTR_INT && op->attrs[i].type != RVG_ATTR_INTS;
    return is_unary || onnx_is_among(op->kind, kinds);
}

static bool is_scan(const struct op_call *op)
{
    static const char *const layers[] = {"GRU", "LSTM", "RNN", NULL};

    return onnx_is_among(op->kind, layers) && op->inputs[0] && op->inputs[0]->desc.dims[0] != 1;
}

bool onnx_add_results(struct node *node, struct op_call op, struct value **results, size_t count)
{
    rvg_tensor_desc *types = onnx_allocate(node, count, sizeof *types);
    const char **names = onnx_allocate(node, count, sizeof *names);
    rvg_id *ids = onnx_allocate(node, count, sizeof *ids);
    rvg_id *inputs = onnx_allocate(node, op.input_count, sizeof *inputs);
    rvg_op_desc desc = {op.kind, node->source->name, inputs, 0, op.attrs, op.attr_count, count};

    for (size_t i = 0; i < count; i++)
        results[i] = &node->nothing;
    if (!types || !names || !ids || !inputs)
        return true;
    for (size_t i = 0; i < count; i++) {
        types[i] = (rvg_tensor_desc){op.dtype, RVG_UNKNOWN};
        results[i] = onnx_value(node, &types[i], NULL);
        names[i] = i ? node->source->name : results[i]->name;
    }
    for (size_t i = 0; i < op.input_count; i++)
        if (op.inputs[i] && op.inputs[i]->unmerged)
            onnx_finish_reshape(node, op.inputs[i]);
    for (size_t i = 0; i < op.input_count && node->status == RVG_OK; i++)
        if (op.inputs[i] && onnx_check(node, onnx_check_tensor(op.inputs[i])) &&
            onnx_check(node, onnx_materialise(node->import, op.inputs[i])))
            inputs[desc.input_count++] = op.inputs[i]->id;
    onnx_supports(node, !node->import->scan || !is_scan(&op), "a recurrent layer in a scan");
    desc.output_descs = op.dtype ? types : NULL;
    desc.output_names = names;
    bool is_refused = node->status == RVG_OK &&
                      !onnx_check(node, rvg_graph_add_op(node->import->graph, &desc, ids));

    if (is_refused)
        onnx_relate_operands(node, &op);
    if (is_refused && onnx_conform(node, &op))
        return onnx_add_results(node, op, results, count);
    for (size_t i = 0; i < count && node->status == RVG_OK; i++) {
        results[i]->id = ids[i];
        results[i]->desc = *rvg_graph_tensor_desc(node->import->graph, ids[i]);
        onnx_supports(node, results[i]->desc.rank >= 0, "a result of unknown rank");
        onnx_note_origin(node, results[i], &op);
    }
    for (size_t i = 0; i < count && node->status != RVG_OK; i++)
        results[i] = &node->nothing;
    return !is_refused;
}

struct value *onnx_add_op(struct node *node, struct op_call op)
{
    struct value *result = node->status == RVG_OK ? onnx_fold(node, &op) : &node->nothing;

    if (result || (result = onnx_apply_to_merged(node, &op)))
        return result;
    return onnx_add_results(node, op, &result, 1) ? result : onnx_postpone_reshape(node, &op);
}

struct value *onnx_cast(struct node *node, struct value *x, rvg_dtype dtype)
{
    if (x->desc.dtype == dtype)
        return x;
    return onnx_apply(node, (struct op_call){"TypeCast", OPERANDS(x), .dtype = dtype});
}

static bool has_dims(const struct value *x, struct ints dims)
{
    bool same = dims.count == (size_t)x->desc.rank;

    for (size_t axis = 0; same && axis < dims.count; axis++)
        same = x->desc.dims[axis] == dims.items[axis];
    return same;
}

struct value *onnx_reshape(struct node *node, struct value *x, struct ints dims)
{
    int unknown = 0;

    if (has_dims(x, dims))
        return x;
    for (size_t axis = 0; axis < dims.count; axis++)
        unknown += dims.items[axis] == RVG_UNKNOWN;
    if (unknown > 1)
        onnx_has_dims(node, x);
    return onnx_apply(node, (struct op_call){"StaticReshape", OPERANDS(x),
                                             RVG_ATTRS(INTS_ATTR("shape", dims),
                                                       RVG_INT("special_zero", false))});
}

struct value *onnx_transpose(struct node *node, struct value *x, struct ints order)
{
    return onnx_apply(node, (struct op_call){"StaticTranspose", OPERANDS(x),
                                             RVG_ATTRS(INTS_ATTR("order", order))});
}

struct value *onnx_broadcast(struct node *node, struct value *x, struct ints dims)
{
    if (has_dims(x, dims))
        return x;
    return onnx_apply(
        node, (struct op_call){"Broadcast", OPERANDS(x), RVG_ATTRS(INTS_ATTR("shape", dims))});
}

struct value *onnx_slice(struct node *node, struct value *x, int axis, int64_t start, int64_t size)
{
    rvg_tensor_desc part = x->desc;
    int64_t starts[RVG_MAX_RANK] = {0}, steps[RVG_MAX_RANK];

    if (!onnx_has_dims(node, x) || (start == 0 && size == x->desc.dims[axis]))
        return x;
    for (int i = 0; i < part.rank; i++)
        steps[i] = 1;
    starts[axis] = size ? start : 0;
    part.dims[axis] = size;
    return onnx_apply(node, (struct op_call){"Slice", OPERANDS(x),
                                             RVG_ATTRS(RVG_INT_ARRAY("starts", starts, part.rank),
                                                       INTS_ATTR("sizes", DIMS(part)),
                                                       RVG_INT_ARRAY("steps", steps, part.rank))});
}

struct value *onnx_concat(struct node *node, struct value *a, struct value *b, int axis)
{
    return onnx_apply(node,
                      (struct op_call){"Concat", OPERANDS(a, b), RVG_ATTRS(RVG_INT("axis", axis))});
}

struct value *onnx_gather(struct node *node, struct value *x, struct value *indices, int axis)
{
    return onnx_apply(
        node, (struct op_call){"Gather", OPERANDS(x, indices), RVG_ATTRS(RVG_INT("axis", axis))});
}

struct value *onnx_reduce(struct node *node, const char *kind, struct value *x, unsigned axes,
                          bool keep_dims)
{
    int64_t list[RVG_MAX_RANK];
    size_t count = 0;

    for (int axis = 0; axis < x->desc.rank; axis++)
        if (axes >> axis & 1)
            list[count++] = axis;
    return onnx_apply(node, (struct op_call){kind, OPERANDS(x),
                                             RVG_ATTRS(RVG_INT_ARRAY("axes", list, count),
                                                       RVG_INT("keep_dims", keep_dims))});
}

struct value *onnx_pad_axes(struct node *node, struct value *x, const int64_t *before,
                            const int64_t *after, const char *mode, struct value *fill)
{
    bool has_border = false;

    for (int axis = 0; axis < x->desc.rank; axis++)
        has_border |= before[axis] || after[axis];
    if (!has_border)
        return x;
    return onnx_apply(node,
                      (struct op_call){"Pad", OPERANDS(x, fill),
                                       RVG_ATTRS(RVG_INT_ARRAY("pads_begin", before, x->desc.rank),
                                                 RVG_INT_ARRAY("pads_end", after, x->desc.rank),
                                                 RVG_STRING("mode", mode))});
}

struct value *onnx_pad(struct node *node, struct value *x, int axis, int64_t before, int64_t after,
                       struct value *fill)
{
    int64_t begin[RVG_MAX_RANK] = {0}, end[RVG_MAX_RANK] = {0};

    begin[axis] = before;
    end[axis] = after;
    return onnx_pad_axes(node, x, begin, end, "constant", fill);
}

struct value *onnx_fill_to_bound(struct node *node, struct value *x, int axis, struct value *fill)
{
    rvg_tensor_desc rest = x->desc;
    int64_t dim = x->desc.dims[axis];

    rest.dims[axis] = onnx_derive(node, RVG_DIM_SUBTRACT, onnx_bounds(node, dim).high, dim);
    return onnx_concat(node, x, onnx_broadcast(node, fill, DIMS(rest)), axis);
}

int64_t onnx_extent(const struct value *value, int first, int end)
{
    rvg_tensor_desc part = {.rank = end - first};

    for (int axis = first; axis < end; axis++)
        part.dims[axis - first] = value->desc.dims[axis];
    return rvg_desc_elements(&part);
}
