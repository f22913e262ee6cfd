/* Exporters put a Dequantize before each reshape, transpose, slice and max pooling, and a Quantize
 * after it. Where those two agree they cancel, and the ops between them can work on the bytes.
 * ONNX Runtime's optimiser also goes between signed and unsigned bytes in that way. A Dequantize of
 * the one can read the other. */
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

static int64_t least_of(rvg_dtype dtype)
{
    return dtype == RVG_S8 ? INT8_MIN : 0;
}

/* Whether their bytes, of either sign, stand for the same values. With such a scale and zero point,
 * each byte has a value of its own, in the bytes' order. */
static bool have_the_same_values(const struct op *quantize, const struct op *dequantize)
{
    rvg_dtype to = quantize->outputs[0]->desc.dtype, from = dequantize->inputs[0]->desc.dtype;
    int64_t zero = op_list_item(quantize, "zps", 0, 0);
    int64_t source_zero = op_list_item(dequantize, "zps", 0, 0);

    return is_integer_byte(to) && is_integer_byte(from) &&
           dequantize->outputs[0]->desc.dtype == RVG_F32 && has_one_scale(quantize) &&
           has_one_scale(dequantize) && scale_of(quantize) == scale_of(dequantize) &&
           scale_of(quantize) > 0x1p-100f && scale_of(quantize) < 0x1p100f && zero >= INT8_MIN &&
           zero <= UINT8_MAX && source_zero == zero + least_of(from) - least_of(to);
}

/* A view costs nothing, so it may be repeated on the bytes for the sake of one reader. */
static bool picks_elements(const struct op *op)
{
    return op_has_class(op, CLASS_VIEW) ||
           (op->kind == OP_MaxPool && op->outputs[0]->reader_count == 1);
}

/* Ops, each of which reads the next. */
struct way {
    struct op *ops[2 * LONGEST_WAY + 1];
    size_t last;
};

/* Follows the way on to an op of that kind, past views, and past max pooling if `pools`. */
static bool leads_to(const struct partitioning *state, struct way *way, enum op_kind kind,
                     bool pools)
{
    for (size_t steps = 0; steps < LONGEST_WAY; steps++) {
        struct op *next = way->ops[way->last]->inputs[0]->producer;

        if (!next || !backend_takes(state, next))
            return false;
        way->ops[++way->last] = next;
        if (!(pools ? picks_elements(next) : op_has_class(next, CLASS_VIEW)))
            return next->kind == kind;
    }
    return false;
}

/* Applies a copy of `op` to what `*copy` gives, or at first to the bytes where the way begins. */
static rvg_status repeat(rvg_graph *graph, const struct way *way, const struct op *op,
                         rvg_tensor_desc result, struct op **copy)
{
    const struct tensor *source = *copy ? (*copy)->outputs[0] : way->ops[way->last]->inputs[0];

    result.layout = RVG_LAYOUT_DENSE;
    return graph_insert_kind(graph, way->ops[0], op->kind,
                             &(rvg_op_desc){NULL, op->name, &source->id, 1, op->attrs,
                                            op->attr_count, .output_descs = &result},
                             copy);
}

/* Does without the way's Quantize. Its last op is a Dequantize, and so may its first be. */
static rvg_status cancel(rvg_graph *graph, const struct way *way)
{
    struct op *const *ops = way->ops, *copy = NULL;

    for (size_t i = way->last - 1; i > 0; i--) {
        rvg_tensor_desc result = ops[i]->outputs[0]->desc;

        result.dtype = ops[way->last]->inputs[0]->desc.dtype;
        if (ops[i]->kind != OP_Quantize)
            RVG_TRY(repeat(graph, way, ops[i], result, &copy));
    }
    if (ops[0]->kind == OP_Dequantize)
        RVG_TRY(repeat(graph, way, ops[way->last], ops[0]->outputs[0]->desc, &copy));
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a way has an op to repeat */
    graph_swap_producers(copy->outputs[0], ops[0]->outputs[0]);
    for (size_t i = 0; i <= way->last && !op_is_read(ops[i]); i++)
        graph_remove_op(graph, ops[i], copy);
    return RVG_OK;
}

/* From a Quantize, past at least one op, to a Dequantize of the same bytes. */
static bool restores_bytes(const struct partitioning *state, struct way *way)
{
    const struct op *quantize = way->ops[0];

    return leads_to(state, way, OP_Dequantize, true) && way->last > 1 &&
           way->ops[way->last]->inputs[0]->desc.dtype == quantize->outputs[0]->desc.dtype &&
           have_the_same_values(quantize, way->ops[way->last]);
}

/* From a Dequantize, past a Quantize, to a Dequantize, which all agree. */
static bool restores_values(const struct partitioning *state, struct way *way)
{
    if (!leads_to(state, way, OP_Quantize, false))
        return false;
    const struct op *quantize = way->ops[way->last];

    return have_the_same_values(quantize, way->ops[0]) &&
           leads_to(state, way, OP_Dequantize, false) &&
           op_string_is(way->ops[way->last], "qtype", "per_tensor") &&
           have_the_same_values(quantize, way->ops[way->last]);
}

rvg_status keep_bytes(struct partitioning *state)
{
    FOR_EACH_OP (op, state->graph) {
        struct way way = {{op}};

        if ((op->kind == OP_Quantize || op->kind == OP_Dequantize) && backend_takes(state, op) &&
            (op->kind == OP_Quantize ? restores_bytes : restores_values)(state, &way))
            RVG_TRY_AT(cancel(state->graph, &way), "%s", op_label(op).text);
    }
    return RVG_OK;
}
