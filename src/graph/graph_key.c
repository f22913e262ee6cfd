/* A graph as bytes. Every number is an unsigned LEB128, and a text is its length and its bytes.
 * Kinds, types and attributes go by name, so the bytes outlive changes to the tables.
 *
 *   graph   count tensor...  count input_id...  count end_id...  count live_op...
 *           dims  count (input output)...  [desc...]
 *   tensor  name desc is_constant [size digest_low digest_high]
 *   desc    dtype rank+1 layout (dim+1 [stride])...
 *   op      id kind name  count input_id...  count output_id...  count attr...
 *   attr    name type count value...                    (a float goes as its bits) */
#include "base/data.h"
#include "base/tensor_desc.h"
#include "graph/copy.h"

/* Unlike put_desc, it takes what is unknown. */
static void put_partial_desc(struct encoder *key, const rvg_tensor_desc *desc)
{
    put_text(key, rvg_dtype_name(desc->dtype));
    put_number(key, desc->rank + 1);
    put_number(key, desc->layout);
    for (int axis = 0; axis < desc->rank; axis++) {
        put_number(key, desc->dims[axis] + 1);
        if (desc->layout == RVG_LAYOUT_STRIDED)
            put_number(key, desc->strides[axis]);
    }
}

static void put_tensor(struct encoder *key, const struct tensor *tensor)
{
    put_text(key, tensor->name);
    put_partial_desc(key, &tensor->desc);
    put_number(key, tensor->data != NULL);
    if (tensor->data) {
        rvg_digest digest = data_digest(tensor->data);

        put_number(key, rvg_data_size(tensor->data));
        put_number(key, digest.low);
        put_number(key, digest.high);
    }
}

static void put_tensor_ids(struct encoder *key, struct tensor *const *tensors, size_t count)
{
    put_number(key, count);
    for (size_t i = 0; i < count; i++)
        put_number(key, tensors[i]->id);
}

static void put_attr(struct encoder *key, const rvg_attr *attr)
{
    put_text(key, attr->name);
    put_number(key, attr->type);
    put_number(key, attr->count);
    for (size_t i = 0; i < attr->count; i++)
        switch (attr->type) {
        case RVG_ATTR_INT: put_number(key, attr->value.integer); break;
        case RVG_ATTR_FLOAT: put_float(key, attr->value.real); break;
        case RVG_ATTR_STRING: put_text(key, attr->value.string); break;
        case RVG_ATTR_INTS: put_number(key, attr->value.integers[i]); break;
        case RVG_ATTR_FLOATS: put_float(key, attr->value.reals[i]); break;
        }
}

static void put_op(struct encoder *key, const struct op *op)
{
    put_number(key, op->id);
    put_text(key, op_kind_name(op));
    put_text(key, op->name);
    put_tensor_ids(key, op->inputs, op->input_count);
    put_tensor_ids(key, op->outputs, op->output_count);
    put_number(key, op->attr_count);
    for (size_t i = 0; i < op->attr_count; i++)
        put_attr(key, &op->attrs[i]);
}

rvg_status graph_key_append(struct encoder *key, const rvg_graph *graph,
                            const rvg_tensor_desc *outputs)
{
    put_number(key, graph->tensors.count);
    FOR_EACH (struct tensor *, tensor, graph->tensors)
        put_tensor(key, *tensor);
    put_tensor_ids(key, graph->inputs.items, graph->inputs.count);
    put_number(key, graph->ends.count);
    FOR_EACH (struct op *, end, graph->ends)
        put_number(key, (*end)->id);
    put_number(key, graph->live_op_count);
    FOR_EACH_OP (op, graph)
        put_op(key, op);
    put_dims(key, &graph->dims);
    put_number(key, graph->states.count);
    FOR_EACH (const struct state, state, graph->states) {
        put_number(key, state->input);
        put_number(key, state->output);
    }
    for (size_t i = 0; outputs && i < graph->ends.count; i++) {
        RVG_TRY_AT(desc_validate(&outputs[i]), "output %zu", i);
        put_partial_desc(key, &outputs[i]);
    }
    return key->status;
}
