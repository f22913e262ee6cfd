/* Exporters put a Dequantize before each reshape, transpose, slice and max pooling, and a Quantize
 * after it. Where those two agree they cancel, and the ops between them can work on the bytes. */
#include "base/dtype.h"
#include "graph/edit.h"
#include "graph/passes/pass.h"

enum { LONGEST_WAY = 8 };

static bool has_one_scale(const struct op *op)
{
    return op_attr(op, "scales")->count == 1 && op_attr(op, "zps")->count <= 1;
}

static float scale_of(const struct op *op)
{
    return op_attr(op, "scales")->value.reals[0];
}

/* With such a scale and zero point, each byte has a value of its own, in the bytes' order. */
static bool undoes(const struct op *quantize, const struct op *dequantize)
{
    int64_t zero = op_list_item(quantize, "zps", 0, 0);
    rvg_dtype dtype = quantize->outputs[0]->desc.dtype;

    return is_integer_byte(dtype) && dequantize->inputs[0]->desc.dtype == dtype &&
           dequantize->outputs[0]->desc.dtype == RVG_F32 && has_one_scale(quantize) &&
           has_one_scale(dequantize) && scale_of(quantize) == scale_of(dequantize) &&
           scale_of(quantize) > 0x1p-100f && scale_of(quantize) < 0x1p100f &&
           zero == op_list_item(dequantize, "zps", 0, 0) && zero >= INT8_MIN && zero <= UINT8_MAX;
}

/* A view costs nothing, so it may be repeated on the bytes for the sake of one reader. */
static bool picks_elements(const struct op *op)
{
    return op_has_class(op, CLASS_VIEW) ||
           (op->kind == OP_MaxPool && op->outputs[0]->reader_count == 1);
}

/* `way` has the ops from the Quantize back to the Dequantize, which is at `last`. */
static rvg_status cancel(rvg_graph *graph, struct op *const *way, size_t last)
{
    struct tensor *bytes = way[last]->inputs[0];
    struct op *copy = NULL;

    for (size_t i = last - 1; i > 0; i--, bytes = copy->outputs[0]) {
        rvg_tensor_desc result = way[i]->outputs[0]->desc;

        result.dtype = bytes->desc.dtype;
        result.layout = RVG_LAYOUT_DENSE;
        RVG_TRY(graph_insert_kind(graph, way[0], way[i]->kind,
                                  &(rvg_op_desc){NULL, way[i]->name, &bytes->id, 1, way[i]->attrs,
                                                 way[i]->attr_count, .output_descs = &result},
                                  &copy));
    }
    graph_swap_producers(bytes, way[0]->outputs[0]);
    for (size_t i = 0; i <= last && !op_is_read(way[i]); i++)
        graph_remove_op(graph, way[i], copy);
    return RVG_OK;
}

rvg_status keep_bytes(struct partitioning *state)
{
    FOR_EACH_OP (op, state->graph) {
        struct op *way[LONGEST_WAY + 1] = {op};
        size_t last = 0;

        if (op->kind != OP_Quantize)
            continue;
        while (last < LONGEST_WAY && way[last] && backend_takes(state, way[last]) &&
               (last == 0 || picks_elements(way[last]))) {
            way[last + 1] = way[last]->inputs[0]->producer;
            last++;
        }
        if (last > 1 && way[last] && way[last]->kind == OP_Dequantize &&
            backend_takes(state, way[last]) && undoes(op, way[last]))
            RVG_TRY_AT(cancel(state->graph, way, last), "%s", op_label(op).text);
    }
    return RVG_OK;
}
