/* A nearest Interpolate expands to a Broadcast and a reshape, and that reshape must copy. An
 * elementwise op that goes ahead of the reshape reads the Broadcast where it lies instead. If it
 * reads nothing else of that size, it goes ahead of the Broadcast too, and has less to compute. */
#include "base/tensor_desc.h"
#include "graph/expand/images.h"

enum { MOST_INPUTS = 2 };

static bool ignores_axes(const struct op *op)
{
    if (op->kind == OP_Quantize)
        return op_string_is(op, "qtype", "per_tensor");
    return op->kind == OP_TypeCast ||
           (op_has_class(op, CLASS_UNARY | CLASS_BINARY) && !op_attr(op, "data_format"));
}

static bool fills_result(const struct op *op, size_t slot)
{
    return desc_same_shape(&op->inputs[slot]->desc, &op->outputs[0]->desc);
}

struct op *merged_repeats_read_by(const struct op *op)
{
    struct op *found = NULL;

    if (!ignores_axes(op))
        return NULL;
    for (size_t slot = 0; slot < op->input_count; slot++) {
        struct op *reshape = sole_producer(op->inputs[slot], OP_StaticReshape);

        if (!fills_result(op, slot) && rvg_desc_elements(&op->inputs[slot]->desc) != 1)
            return NULL;
        if (fills_result(op, slot) && reshape && sole_producer(reshape->inputs[0], OP_Broadcast))
            found = reshape;
    }
    return found;
}

/* A convolution's epilogue walks the pixels at one stride, so it needs the copy. */
bool follows_convolution(const struct op *op, rvg_ids partition)
{
    for (size_t slot = 0; slot < op->input_count; slot++) {
        const struct op *convolution = sole_producer(op->inputs[slot], OP_Convolution);

        if (convolution && is_among(partition, convolution))
            return true;
    }
    return false;
}

void expand_reader_of_repeats(struct expansion *e)
{
    const struct op *op = e->op, *reshape = merged_repeats_read_by(op);
    const rvg_tensor_desc typed = {op->outputs[0]->desc.dtype, RVG_UNKNOWN};
    struct tensor *repeats = reshape->inputs[0];
    bool goes_first = op->input_count == 1 || fills_result(op, 0) != fills_result(op, 1);
    rvg_id inputs[MOST_INPUTS];

    for (size_t slot = 0; slot < op->input_count; slot++) {
        struct tensor *input = op->inputs[slot];

        if (input == reshape->outputs[0])
            input = goes_first ? repeats->producer->inputs[0] : repeats;
        else if (fills_result(op, slot))
            input = term_reshape(e, input, &repeats->desc);
        inputs[slot] = input->id;
    }
    e->results[0] = term_of(e, (rvg_op_desc){op_kind_name(op), NULL, inputs, op->input_count,
                                             op->attrs, op->attr_count, .output_descs = &typed});
    if (goes_first)
        e->results[0] = term_broadcast(e, e->results[0], &repeats->desc);
}
