/* A primitive's graph: its inputs are dequantised, pass through the op and the post-ops, and are
 * converted to the outputs' types. */
#include <string.h>

#include "base/dtype.h"
#include "base/tensor_desc.h"
#include "base/util.h"
#include "graph/ir.h"
#include "graph/primitive/formulas.h"
#include "graph/primitive/operands.h"
#include "graph/primitive/primitive.h"

struct builder {
    const rvg_primitive_desc *primitive;
    rvg_graph *graph;
    const rvg_operand *outputs;
    size_t output_count;
    rvg_id *results; /* one for each output; post-ops replace the first */
    rvg_id summand;
};

static bool is_sum(const char *kind)
{
    return strcmp(kind, "Sum") == 0;
}

static bool is_elementwise(const char *kind)
{
    enum op_kind known = op_kind_of(kind);

    return known < OP_KIND_COUNT ? op_schema(known)->classes & CLASS_ELEMENTWISE
                                 : has_formula(kind);
}

/* Gives an input the type that its op computes with. */
static rvg_status prepare_input(rvg_graph *graph, const char *kind, bool is_post_op, size_t slot,
                                rvg_id *x)
{
    switch (op_kind_of(kind)) {
    case OP_MatMul:
    case OP_Convolution:
    case OP_ConvTranspose: return as_float(graph, x);
    case OP_Select:
        if (slot == 0)
            return cast_to(graph, RVG_BOOLEAN, x);
        break;
    default: break;
    }
    return is_post_op && is_elementwise(kind) ? as_float(graph, x) : RVG_OK;
}

static rvg_status read_input(struct builder *b, const rvg_operand *operand, const char *prefix,
                             size_t index, rvg_id *x)
{
    const char *name = arena_printf(&b->graph->arena, "%sinput%zu", prefix, index);

    RVG_TRY(ALLOCATED(name));
    return read_operand(b->graph, operand, name, x);
}

/* Some ops must be told their result's type, some may be, and the rest have their inputs'. So this
 * offers the output's type if nothing follows the op, then f32, which spares a rounding, and then
 * none. An op that is refused leaves the graph as it was. */
static rvg_status add_with_best_type(struct builder *b, rvg_op_desc op)
{
    const rvg_primitive_desc *primitive = b->primitive;
    bool is_last =
        !primitive->post_op_count && !primitive->rounding && !operand_is_scaled(b->outputs);
    const rvg_dtype types[] = {b->outputs->desc.dtype, RVG_F32, RVG_DTYPE_UNKNOWN};
    rvg_status status = RVG_INVALID;
    rvg_tensor_desc *descs;

    RVG_TRY(NEW(&b->graph->arena, descs, b->output_count));
    for (size_t i = 0; i < b->output_count; i++) {
        descs[i] = b->outputs[i].desc;
        descs[i].layout = RVG_LAYOUT_DENSE;
        descs[i].dtype = RVG_DTYPE_UNKNOWN;
    }
    if (primitive->post_op_count)
        descs->rank = RVG_UNKNOWN;
    op.output_descs = descs;
    for (size_t i = is_last ? 0 : 1; i < COUNT_OF(types) && status == RVG_INVALID; i++) {
        descs->dtype = types[i];
        status = rvg_graph_add_op(b->graph, &op, b->results);
    }
    return status;
}

static rvg_status add_main_op(struct builder *b)
{
    const rvg_primitive_desc *p = b->primitive;
    rvg_id *inputs;

    if (is_sum(p->kind))
        return RVG_FAIL(RVG_INVALID, "Sum can only be a post-op");
    RVG_TRY(NEW(&b->graph->arena, inputs, p->input_count));
    for (size_t i = 0; i < p->input_count; i++) {
        RVG_TRY(read_input(b, &p->inputs[i], "", i, &inputs[i]));
        RVG_TRY(prepare_input(b->graph, p->kind, false, i, &inputs[i]));
    }
    rvg_op_desc op = {p->kind,  NULL,          inputs,         p->input_count,
                      p->attrs, p->attr_count, b->output_count};

    return has_formula(p->kind) ? add_formula(b->graph, &op, b->results)
                                : add_with_best_type(b, op);
}

static rvg_status add_summand(struct builder *b)
{
    rvg_tensor_desc desc = b->outputs->desc;

    if (!desc_is_known(&desc))
        return RVG_FAIL(RVG_INVALID, "Sum needs the output's type and shape");
    if (desc.layout == RVG_LAYOUT_ANY)
        desc.layout = RVG_LAYOUT_DENSE;
    return rvg_graph_add_input(b->graph, "summand", &desc, &b->summand);
}

/* Fills `inputs` with the result so far and the post-op's operands. */
static rvg_status read_post_op_inputs(struct builder *b, const rvg_post_op *post_op, size_t index,
                                      rvg_id *inputs)
{
    const char *prefix = arena_printf(&b->graph->arena, "post%zu.", index), *name;
    rvg_id *x = &inputs[post_op->position];

    RVG_TRY(ALLOCATED(prefix));
    *x = b->results[0];
    if (post_op->intermediate) {
        RVG_TRY(ALLOCATED(name = arena_printf(&b->graph->arena, "%sintermediate", prefix)));
        RVG_TRY(round_to_operand(b->graph, post_op->intermediate, name, x));
    }
    if (is_elementwise(post_op->kind) && dtype_is_narrow_float(dtype_of(b->graph, *x)))
        RVG_TRY(cast_to(b->graph, RVG_F32, x));
    for (size_t i = 0; i < post_op->input_count; i++)
        RVG_TRY(
            read_input(b, &post_op->inputs[i], prefix, i, &inputs[i + (i >= post_op->position)]));
    for (size_t i = 0; i <= post_op->input_count; i++)
        RVG_TRY(prepare_input(b->graph, post_op->kind, true, i, &inputs[i]));
    return RVG_OK;
}

static rvg_status add_post_op(struct builder *b, size_t index)
{
    const rvg_post_op *post_op = &b->primitive->post_ops[index];
    size_t count = post_op->input_count + 1;
    rvg_id *inputs;

    RVG_TRY(NEW(&b->graph->arena, inputs, count + 1));
    RVG_TRY(read_post_op_inputs(b, post_op, index, inputs));
    if (is_sum(post_op->kind)) {
        if (b->summand == RVG_NO_ID)
            RVG_TRY(add_summand(b));
        inputs[count++] = b->summand;
    }
    rvg_op_desc op = {post_op->kind, NULL, inputs, count, post_op->attrs, post_op->attr_count, 1};

    return has_formula(op.kind) ? add_formula(b->graph, &op, b->results)
                                : rvg_graph_add_op(b->graph, &op, b->results);
}

static rvg_status add_output(struct builder *b, size_t index, rvg_rounding rounding)
{
    const char *name = arena_printf(&b->graph->arena, "output%zu", index);

    RVG_TRY(ALLOCATED(name));
    RVG_TRY(write_operand(b->graph, &b->outputs[index], name, rounding, &b->results[index]));
    return rvg_graph_add_output(b->graph, name, b->results[index]);
}

rvg_status primitive_graph_build(const rvg_allocator *allocator,
                                 const rvg_primitive_desc *primitive, struct primitive_graph *built)
{
    static const rvg_operand unknown = {{.rank = RVG_UNKNOWN}};
    rvg_tensor_desc *outputs;

    RVG_TRY(rvg_graph_create(allocator, &built->graph));
    struct builder b = {primitive, built->graph,
                        primitive->output_count ? primitive->outputs : &unknown,
                        max_of(primitive->output_count, 1), .summand = RVG_NO_ID};

    if (primitive->rounding && b.output_count > 1)
        return RVG_FAIL(RVG_UNSUPPORTED, "stochastic rounding takes one output");
    RVG_TRY(NEW(&b.graph->arena, b.results, b.output_count));
    RVG_TRY(NEW(&b.graph->arena, outputs, b.output_count));
    for (size_t i = 0; i < b.output_count; i++) {
        outputs[i] = b.outputs[i].desc;
        RVG_TRY_AT(desc_validate(&outputs[i]), "output %zu", i);
    }
    RVG_TRY(add_main_op(&b));
    for (size_t i = 0; i < primitive->post_op_count; i++)
        RVG_TRY_AT(add_post_op(&b, i), "post-op %zu", i);
    for (size_t i = 0; i < b.output_count; i++)
        RVG_TRY(add_output(&b, i, primitive->rounding));
    *built = (struct primitive_graph){b.graph, outputs, b.summand};
    return RVG_OK;
}
