/* Which sizes the operands of an op must share. A file may give those different names. */
#include <string.h>

#include "import/onnx/node.h"

static void equate(struct node *node, int64_t a, int64_t b)
{
    bool is_open = rvg_dim_is_open(a) || rvg_dim_is_open(b);

    if (!is_open || a == b || a == RVG_UNKNOWN || b == RVG_UNKNOWN)
        return;
    if (onnx_is_computed(node, a) || onnx_is_computed(node, b)) {
        node->must_match[0] = a;
        node->must_match[1] = b;
    } else if (relate_equal(node->import->relations, a, b) == RVG_OUT_OF_MEMORY) {
        node->status = RVG_OUT_OF_MEMORY;
    }
}

/* From the last axes back, past the first `skipped`. */
static void relate_broadcast(struct node *node, struct ints a, struct ints b, size_t skipped)
{
    for (size_t back = skipped + 1; back <= a.count && back <= b.count; back++)
        if (a.items[a.count - back] != 1 && b.items[b.count - back] != 1)
            equate(node, a.items[a.count - back], b.items[b.count - back]);
}

static void relate_elementwise(struct node *node, const struct op_call *op)
{
    for (size_t i = 0; i < op->input_count; i++)
        for (size_t j = 0; j < i; j++)
            if (op->inputs[i] && op->inputs[j])
                relate_broadcast(node, DIMS(op->inputs[i]->desc), DIMS(op->inputs[j]->desc), 0);
}

static void relate_shape(struct node *node, const struct op_call *op)
{
    const rvg_attr *shape = onnx_op_attribute(op, "shape");

    relate_broadcast(node, DIMS(op->inputs[0]->desc),
                     (struct ints){shape->value.integers, shape->count}, 0);
}

static void relate_concat(struct node *node, const struct op_call *op)
{
    const rvg_tensor_desc *first = &op->inputs[0]->desc;
    int64_t joined = onnx_op_attribute(op, "axis")->value.integer;

    for (size_t i = 1; i < op->input_count; i++)
        for (int axis = 0;
             op->inputs[i] && op->inputs[i]->desc.rank == first->rank && axis < first->rank; axis++)
            if (axis != joined && axis != joined + first->rank)
                equate(node, first->dims[axis], op->inputs[i]->desc.dims[axis]);
}

static int64_t depth_of(const rvg_tensor_desc *desc, bool is_last)
{
    return desc->rank ? desc->dims[desc->rank - (is_last || desc->rank == 1 ? 1 : 2)] : RVG_UNKNOWN;
}

static void relate_product(struct node *node, const struct op_call *op)
{
    const rvg_tensor_desc *a = &op->inputs[0]->desc, *b = &op->inputs[1]->desc;

    equate(node, depth_of(a, !onnx_op_attribute(op, "transpose_a")->value.integer),
           depth_of(b, onnx_op_attribute(op, "transpose_b")->value.integer));
    relate_broadcast(node, DIMS(*a), DIMS(*b), 2);
}

static void relate_channels(struct node *node, const struct op_call *op)
{
    const rvg_tensor_desc *x = &op->inputs[0]->desc, *weights = &op->inputs[1]->desc;
    int64_t channels;

    if (x->rank > 2 && weights->rank > 2 && rvg_desc_elements(weights) > 0 &&
        !__builtin_mul_overflow(weights->dims[1], onnx_op_attribute(op, "groups")->value.integer,
                                &channels) &&
        channels > 0 && channels <= INT32_MAX)
        equate(node, x->dims[1], channels);
}

/* The second operand has a value for each channel. */
static void relate_per_channel(struct node *node, const struct op_call *op)
{
    const rvg_tensor_desc *x = &op->inputs[0]->desc, *values = &op->inputs[1]->desc;

    if (x->rank > 1 && values->rank == 1)
        equate(node, x->dims[1], values->dims[0]);
}

/* Sizes that both shapes have cancel. The rest must have equal products. */
static void relate_reshape(struct node *node, const struct op_call *op)
{
    struct value from = *op->inputs[0], to = onnx_reshape_target(op);
    struct node trial = {.import = node->import};

    for (int i = 0; i < to.desc.rank; i++)
        for (int j = 0; j < from.desc.rank; j++)
            if (rvg_dim_is_open(to.desc.dims[i]) && to.desc.dims[i] == from.desc.dims[j])
                to.desc.dims[i] = from.desc.dims[j] = 1;
    int64_t a = onnx_product(&trial, &from, 0, from.desc.rank);
    int64_t b = onnx_product(&trial, &to, 0, to.desc.rank);

    if (trial.status == RVG_OK)
        equate(node, a, b);
    else if (trial.status == RVG_OUT_OF_MEMORY)
        node->status = trial.status;
}

/* There is an update for each index, or for each tuple of them. */
static void relate_scatter(struct node *node, const struct op_call *op)
{
    const rvg_tensor_desc *indices = &op->inputs[1]->desc, *updates = &op->inputs[2]->desc;
    int shared = indices->rank - !strcmp(op->kind, "ScatterND");

    for (int axis = 0; axis < shared && axis < updates->rank; axis++)
        equate(node, indices->dims[axis], updates->dims[axis]);
}

void onnx_relate_operands(struct node *node, const struct op_call *op)
{
    node->must_match[0] = node->must_match[1] = 0;
    if (node->status != RVG_UNSUPPORTED)
        return;
    if (onnx_is_elementwise(op) || !strcmp(op->kind, "LayerNorm") || !strcmp(op->kind, "RMSNorm"))
        relate_elementwise(node, op);
    else if (!strcmp(op->kind, "Broadcast"))
        relate_shape(node, op);
    else if (!strcmp(op->kind, "Concat"))
        relate_concat(node, op);
    else if (strstr(op->kind, "MatMul"))
        relate_product(node, op);
    else if (strstr(op->kind, "Convolution"))
        relate_channels(node, op);
    else if (!strcmp(op->kind, "BatchNormInference") || !strcmp(op->kind, "GroupNorm"))
        relate_per_channel(node, op);
    else if (!strcmp(op->kind, "StaticReshape"))
        relate_reshape(node, op);
    else if (!strncmp(op->kind, "Scatter", strlen("Scatter")))
        relate_scatter(node, op);
}
