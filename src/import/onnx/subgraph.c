#include "import/onnx/subgraph.h"

void onnx_append(struct node *node, value_list *list, struct value *value)
{
    if (node->status == RVG_OK)
        node->status = PUSH(&node->import->arena, *list, value);
}

struct value **onnx_import_subgraph(struct node *node, const struct scheduled_graph *graph,
                                    value_list inputs)
{
    struct value **values = node->import->values;

    if (!onnx_require(node, inputs.count == graph->input_count,
                      "its subgraph has %zu inputs, and must have %zu", graph->input_count,
                      inputs.count))
        return NULL;
    for (size_t i = 0; i < inputs.count; i++)
        values[graph->inputs[i]->index] = inputs.items[i];
    node->status = onnx_import_nodes(node->import, graph);
    struct value **outputs = onnx_allocate(node, graph->output_count, sizeof *outputs);

    for (size_t i = 0; outputs && i < graph->output_count; i++)
        outputs[i] = values[graph->outputs[i]->index];
    return outputs;
}

bool onnx_may_scan(const struct node *node)
{
    const struct declined_scans *declined = &node->import->relations->declined;

    for (size_t i = 0; i < declined->count; i++)
        if (declined->nodes[i] == node->source)
            return false;
    return !node->import->scan && declined->count < LENGTH(declined->nodes);
}

void onnx_decline_scan(struct node *node)
{
    struct relations *relations = node->import->relations;

    if ((node->status != RVG_UNSUPPORTED && node->status != RVG_INVALID) ||
        relations->revision.kind)
        return;
    relations->declined.nodes[relations->declined.count++] = node->source;
    relations->has_declined = true;
    node->status = RVG_UNSUPPORTED;
}

void onnx_begin_scan(struct node *node, struct scan *scan)
{
    struct import *import = node->import;
    size_t count = scan->tensors.count;
    struct value **results = onnx_allocate(node, 1 + count, sizeof *results);
    struct op_call begin = {"ScanBegin", scan->tensors.items, count,
                            RVG_ATTRS(RVG_INT("turns", scan->turns),
                                      RVG_INT("states", (int64_t)scan->state_count),
                                      RVG_INT("conditional", scan->is_conditional))};

    if (!results)
        return;
    onnx_add_results(node, begin, results, 1 + count);
    scan->token = results[0];
    for (size_t i = 0; i < count; i++)
        scan->tensors.items[i] = results[1 + i];
    scan->first_op = rvg_graph_op_count(import->graph);
    scan->random_streams = import->random_streams;
    import->scan = node->source;
}

static void check_body(struct node *node, const struct scan *scan)
{
    static const char *const setters[] = {"SetExtent", NULL};
    const rvg_graph *graph = node->import->graph;

    for (size_t op = scan->first_op; op < rvg_graph_op_count(graph); op++)
        onnx_supports(node, !onnx_is_among(rvg_graph_op_kind(graph, op), setters),
                      "a shape that is computed in each turn");
    onnx_supports(node, scan->turns == 1 || node->import->random_streams == scan->random_streams,
                  "drawing random numbers in each turn");
}

/* A result that is also a state gets a tensor of its own, so that one step can store both. */
static struct value *own_tensor(struct node *node, const struct scan *scan, size_t index)
{
    struct value *x = scan->tensors.items[index];

    for (size_t i = 0; index >= scan->state_count && i < scan->state_count; i++)
        if (scan->tensors.items[i] == x)
            return onnx_apply(node,
                              (struct op_call){"TypeCast", OPERANDS(x), .dtype = x->desc.dtype});
    return x;
}

void onnx_end_scan(struct node *node, struct scan *scan)
{
    value_list inputs = {0};

    node->import->scan = NULL;
    onnx_append(node, &inputs, scan->token);
    for (size_t i = 0; i < scan->tensors.count; i++)
        onnx_append(node, &inputs, own_tensor(node, scan, i));
    if (node->status == RVG_OK)
        onnx_add_results(node, (struct op_call){"ScanEnd", inputs.items, inputs.count},
                         scan->tensors.items, scan->tensors.count);
    if (node->status == RVG_OK)
        check_body(node, scan);
}

struct value *onnx_condition(struct node *node, struct value *condition)
{
    if (node->status == RVG_OK)
        node->status = onnx_check_tensor(condition);
    onnx_require(node,
                 condition->desc.dtype == RVG_BOOLEAN &&
                     (rvg_desc_elements(&condition->desc) == 1 || onnx_has_open_dims(condition)),
                 "its condition must be one boolean");
    return onnx_reshape(node, condition, (struct ints){0});
}

static struct value *move_axis(struct node *node, struct value *x, int from, int to)
{
    rvg_tensor_desc order = {.rank = x->desc.rank};

    for (int axis = 0, next = 0; axis < order.rank; axis++) {
        next += next == from;
        order.dims[axis] = axis == to ? from : next++;
    }
    return from == to ? x : onnx_transpose(node, x, DIMS(order));
}

struct value *onnx_move_to_front(struct node *node, struct value *x, int axis)
{
    return move_axis(node, x, axis, 0);
}

struct value *onnx_move_from_front(struct node *node, struct value *x, int axis)
{
    return move_axis(node, x, 0, axis);
}

struct value *onnx_row(struct node *node, struct value *x, int64_t index)
{
    if (node->status != RVG_OK)
        return &node->nothing;
    return onnx_reshape(node, onnx_slice(node, x, 0, index, 1),
                        (struct ints){x->desc.dims + 1, x->desc.rank - 1});
}

struct value *onnx_stack(struct node *node, value_list rows, int axis)
{
    value_list parts = {0};

    FOR_EACH (struct value *, row, rows) {
        const rvg_tensor_desc *desc = &(*row)->desc;
        rvg_tensor_desc part = {.rank = desc->rank + 1};

        if (!onnx_supports(node, part.rank <= RVG_MAX_RANK, "a rank above 8") ||
            !onnx_check(node, onnx_check_tensor(*row)))
            break;
        for (int i = 0; i < part.rank; i++)
            part.dims[i] = i == axis ? 1 : desc->dims[i - (i > axis)];
        onnx_append(node, &parts, onnx_reshape(node, *row, DIMS(part)));
    }
    return onnx_apply(node, (struct op_call){"Concat", parts.items, parts.count,
                                             RVG_ATTRS(RVG_INT("axis", axis))});
}
