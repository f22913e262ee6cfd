/* Building a graph. */
#include <string.h>

#include "base/tensor_desc.h"
#include "graph/edit.h"
#include "graph/infer/infer.h"

rvg_status rvg_graph_create(const rvg_allocator *allocator, rvg_graph **graph)
{
    struct arena arena = arena_make(allocator);

    if (!graph)
        return RVG_FAIL(RVG_INVALID, "creating a graph: a null pointer was passed");
    RVG_TRY(NEW(&arena, *graph, 1));
    (*graph)->arena = arena;
    (*graph)->dims.arena = &(*graph)->arena;
    return RVG_OK;
}

void rvg_graph_destroy(rvg_graph *graph)
{
    if (!graph)
        return;
    FOR_EACH (struct tensor *, tensor, graph->tensors)
        rvg_data_release((*tensor)->data);
    arena_free(&graph->arena);
}

static const char *copy_name(rvg_graph *graph, const char *name)
{
    return name && *name ? arena_copy(&graph->arena, name, strlen(name) + 1, 1) : "";
}

static rvg_status add_tensor(rvg_graph *graph, const char *name, const rvg_tensor_desc *desc,
                             struct tensor **tensor)
{
    RVG_TRY(desc_validate(desc));
    RVG_TRY(dims_check_desc(&graph->dims, desc));
    RVG_TRY(NEW(&graph->arena, *tensor, 1));
    **tensor = (struct tensor){.id = graph->tensors.count, .desc = *desc};
    RVG_TRY(ALLOCATED((*tensor)->name = copy_name(graph, name)));
    return PUSH(&graph->arena, graph->tensors, *tensor);
}

rvg_status rvg_graph_add_input(rvg_graph *graph, const char *name, const rvg_tensor_desc *desc,
                               rvg_id *tensor)
{
    struct tensor *input;

    if (!graph || !tensor)
        return RVG_FAIL(RVG_INVALID, "adding an input: a null pointer was passed");
    RVG_TRY_AT(add_tensor(graph, name, desc, &input), "input '%s'", name ? name : "");
    if (PUSH(&graph->arena, graph->inputs, input) != RVG_OK) {
        graph->tensors.count--;
        return RVG_OUT_OF_MEMORY;
    }
    *tensor = input->id;
    return RVG_OK;
}

static rvg_status check_constant(const rvg_tensor_desc *desc, const rvg_data *data)
{
    RVG_TRY(desc_validate(desc));
    if (!desc_is_known(desc) || desc_is_open(desc))
        return RVG_FAIL(RVG_INVALID, "%s is not fully known", rvg_desc_format(desc).text);
    if (rvg_data_size(data) < rvg_desc_bytes(desc))
        return RVG_FAIL(RVG_INVALID, "%s needs %zu bytes, and its data has %zu",
                        rvg_desc_format(desc).text, rvg_desc_bytes(desc), rvg_data_size(data));
    if ((uintptr_t)rvg_data_bytes(data) * 8 % rvg_dtype_bits(desc->dtype))
        return RVG_FAIL(RVG_INVALID, "its data is not aligned to one element");
    return RVG_OK;
}

rvg_status graph_add_constant(rvg_graph *graph, const char *name, const rvg_tensor_desc *desc,
                              rvg_data *data, struct tensor **tensor)
{
    RVG_TRY_AT(check_constant(desc, data), "constant '%s'", name ? name : "");
    RVG_TRY(add_tensor(graph, name, desc, tensor));
    (*tensor)->data = rvg_data_retain(data);
    return RVG_OK;
}

rvg_status rvg_graph_add_constant(rvg_graph *graph, const char *name, const rvg_tensor_desc *desc,
                                  rvg_data *data, rvg_id *tensor)
{
    struct tensor *constant;

    if (!graph || !data || !tensor)
        return RVG_FAIL(RVG_INVALID, "adding a constant: a null pointer was passed");
    RVG_TRY(graph_add_constant(graph, name, desc, data, &constant));
    *tensor = constant->id;
    return RVG_OK;
}

static rvg_status set_inputs(rvg_graph *graph, struct op *op, const rvg_op_desc *desc)
{
    const struct op_schema *schema = op_schema(op->kind);
    bool has_too_few = desc->input_count < schema->inputs.fewest;

    if (has_too_few || desc->input_count > schema->inputs.most)
        return RVG_FAIL(RVG_INVALID, "it takes at %s %zu inputs, and has %zu; its inputs are (%s)",
                        has_too_few ? "least" : "most",
                        has_too_few ? schema->inputs.fewest : schema->inputs.most,
                        desc->input_count, schema->inputs.names);
    op->input_count = desc->input_count;
    RVG_TRY(NEW(&graph->arena, op->inputs, op->input_count));
    RVG_TRY(NEW(&graph->arena, op->readings, op->input_count));
    for (size_t i = 0; i < op->input_count; i++) {
        if (desc->inputs[i] >= graph->tensors.count)
            return RVG_FAIL(RVG_INVALID, "input %zu is tensor %u, which does not exist", i,
                            desc->inputs[i]);
        op->inputs[i] = graph->tensors.items[desc->inputs[i]];
    }
    return RVG_OK;
}

static rvg_status set_attrs(rvg_graph *graph, struct op *op, const rvg_op_desc *desc)
{
    const struct op_schema *schema = op_schema(op->kind);
    size_t given = op->kind == OP_Wildcard ? 0 : desc->attr_count; /* those are the caller's */
    rvg_attr attrs[MAX_OP_ATTRS];

    RVG_TRY(attrs_resolve(schema, desc->attrs, given, attrs));
    op->attr_count = schema_attr_count(schema);
    for (size_t i = 0; i < op->attr_count; i++)
        FOR_EACH (const int64_t, value, attr_integers(&attrs[i]))
            RVG_TRY_AT(dims_check(&graph->dims, *value), "'%s'", attrs[i].name);
    return op_copy_attrs(&graph->arena, op, attrs);
}

static rvg_status set_outputs(rvg_graph *graph, struct op *op, const rvg_op_desc *desc)
{
    static const rvg_tensor_desc unknown = {.rank = RVG_UNKNOWN};
    size_t most = op_schema(op->kind)->outputs.most;

    op->output_count = desc->output_count ? desc->output_count : most > 0;
    if (op->output_count > most)
        return RVG_FAIL(RVG_INVALID, "it gives at most %zu outputs, and %zu are asked for", most,
                        op->output_count);
    RVG_TRY(NEW(&graph->arena, op->outputs, op->output_count));
    for (size_t i = 0; i < op->output_count; i++) {
        RVG_TRY_AT(add_tensor(graph, desc->output_names ? desc->output_names[i] : NULL,
                              desc->output_descs ? &desc->output_descs[i] : &unknown,
                              &op->outputs[i]),
                   "output %zu", i);
        op->outputs[i]->producer = op;
    }
    return RVG_OK;
}

/* All that can fail. It only appends to the graph's arrays, so it is easy to undo. */
static rvg_status prepare_op(rvg_graph *graph, struct op *op, const rvg_op_desc *desc)
{
    RVG_TRY(set_inputs(graph, op, desc));
    RVG_TRY(set_attrs(graph, op, desc));
    RVG_TRY(set_outputs(graph, op, desc));
    RVG_TRY(infer_op(op));
    RVG_TRY(PUSH(&graph->arena, graph->ops, op));
    return op->kind == OP_End ? PUSH(&graph->arena, graph->ends, op) : RVG_OK;
}

rvg_status graph_insert_kind(rvg_graph *graph, struct op *before, enum op_kind kind,
                             const rvg_op_desc *desc, struct op **op)
{
    size_t tensor_count = graph->tensors.count;
    struct op *added;

    RVG_TRY(NEW(&graph->arena, added, 1));
    added->id = graph->ops.count;
    added->dims = &graph->dims;
    added->kind = kind;
    RVG_TRY(ALLOCATED(added->name = copy_name(graph, desc->name)));
    rvg_status status = prepare_op(graph, added, desc);

    if (status != RVG_OK) {
        graph->tensors.count = tensor_count;
        graph->ops.count = added->id;
        rvg_locate_error("%s", op_label(added).text);
        return status;
    }
    graph_link_op(graph, before, added);
    *op = added;
    return RVG_OK;
}

rvg_status graph_insert_op(rvg_graph *graph, struct op *before, const rvg_op_desc *desc,
                           struct op **op)
{
    enum op_kind kind;

    RVG_TRY(op_kind_named(desc->kind, &kind));
    return graph_insert_kind(graph, before, kind, desc, op);
}

rvg_status rvg_graph_add_op(rvg_graph *graph, const rvg_op_desc *op, rvg_id *outputs)
{
    struct op *added;

    if (!graph || !op || !op->kind || (op->input_count && !op->inputs) ||
        (op->attr_count && !op->attrs))
        return RVG_FAIL(RVG_INVALID, "adding an op: a null pointer was passed");
    if (graph->ops.count >= RVG_MAX_OPS)
        return RVG_FAIL(RVG_UNSUPPORTED, "the graph is past the limit of %d ops", RVG_MAX_OPS);
    RVG_TRY(graph_insert_op(graph, NULL, op, &added));
    for (size_t i = 0; outputs && i < added->output_count; i++)
        outputs[i] = added->outputs[i]->id;
    return RVG_OK;
}

rvg_status rvg_graph_add_output(rvg_graph *graph, const char *name, rvg_id tensor)
{
    return rvg_graph_add_op(graph, &(rvg_op_desc){"End", name, RVG_INPUTS(tensor)}, NULL);
}

rvg_status rvg_graph_add_state(rvg_graph *graph, size_t output, rvg_id input)
{
    struct state state = {.output = output};

    if (!graph || output >= graph->ends.count)
        return RVG_FAIL(RVG_INVALID, "adding a state: there is no output %zu", output);
    while (state.input < graph->inputs.count && graph->inputs.items[state.input]->id != input)
        state.input++;
    if (state.input == graph->inputs.count)
        return RVG_FAIL(RVG_INVALID, "adding a state: tensor %u is not an input", input);
    FOR_EACH (const struct state, other, graph->states)
        if (other->input == state.input || other->output == output)
            return RVG_FAIL(RVG_INVALID, "output '%s' or input '%s' is already part of a state",
                            graph->ends.items[output]->name, graph->tensors.items[input]->name);
    return PUSH(&graph->arena, graph->states, state);
}

rvg_dims *rvg_graph_dims(const rvg_graph *graph)
{
    return graph ? (rvg_dims *)&graph->dims : NULL;
}

rvg_status rvg_graph_add_dim(rvg_graph *graph, const char *name, rvg_id tensor, int64_t low,
                             int64_t high, int64_t *dim)
{
    if (low == high)
        return RVG_FAIL(RVG_INVALID, "adding a computed dimension: its bounds are equal");
    RVG_TRY(dims_add_computed(rvg_graph_dims(graph), name, low, high, dim));
    rvg_op_desc op = {"SetExtent", name, RVG_INPUTS(tensor), RVG_ATTRS(RVG_INT("dim", *dim))};
    rvg_status status = rvg_graph_add_op(graph, &op, NULL);

    graph->dims.open.count -= status != RVG_OK;
    graph->dims.computed.count -= status != RVG_OK;
    return status;
}
