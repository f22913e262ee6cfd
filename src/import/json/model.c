/* A oneDNN Graph dump as a model. Its lists of ports are often wrong, so the ops alone decide: what
 * no op gives is an input, and what only End or nothing reads is an output. */
#include <stdlib.h>
#include <string.h>

#include "import/json/dump.h"

struct dump {
    struct dump_op *ops, **order;
    size_t op_count;
    struct dump_port *ports; /* in the file's order */
    size_t port_count, tensor_count;
};

static bool is_end(const struct dump_op *op)
{
    return strcmp(op->desc.kind, "End") == 0;
}

static bool is_input(const struct dump_port *port)
{
    return !port->tensor->source && port->tensor->reader == port;
}

static bool is_output(const struct dump_port *port)
{
    return port->tensor->source == port &&
           (port->tensor->is_ended || !port->tensor->is_computed_with);
}

static rvg_status read_ops(struct arena *arena, const struct json *root, struct dump *dump)
{
    const struct json *ops, *list;

    RVG_TRY_AT(json_member(root, "graph", JSON_ARRAY, &ops), "not a oneDNN Graph dump");
    FOR_EACH_JSON(op, ops)
    for (int side = 0; side < 2; side++)
        if ((list = json_find(op, side ? "outputs" : "inputs")))
            dump->port_count += list->count;
    RVG_TRY(NEW(arena, dump->ops, ops->count));
    RVG_TRY(NEW(arena, dump->ports, dump->port_count));
    struct dump_port *next_port = dump->ports;

    FOR_EACH_JSON(op, ops)
    RVG_TRY(read_dump_op(arena, op, &next_port, &dump->ops[dump->op_count++]));
    return dump->op_count ? RVG_OK : JSON_FAIL(ops, "the graph has no ops");
}

static int compare_ports(const void *left, const void *right)
{
    const struct dump_port *a = *(struct dump_port *const *)left,
                           *b = *(struct dump_port *const *)right;

    return a->id != b->id ? (a->id > b->id) - (a->id < b->id) : (a > b) - (a < b);
}

static rvg_status attach_port(struct dump_port *port, struct dump_tensor *tensor)
{
    port->tensor = tensor;
    if (port < port->op->outputs) {
        tensor->reader = tensor->reader ? tensor->reader : port;
        *(is_end(port->op) ? &tensor->is_ended : &tensor->is_computed_with) = true;
        return RVG_OK;
    }
    if (tensor->source)
        return JSON_FAIL(port->op, "tensor %s is also given by the op on line %u", port->name,
                         tensor->source->op->line);
    tensor->source = port;
    return RVG_OK;
}

static rvg_status find_tensors(struct arena *arena, struct arena *scratch, struct dump *dump)
{
    struct dump_tensor *tensor = NULL;
    struct dump_port **sorted;

    RVG_TRY(NEW(scratch, sorted, dump->port_count));
    for (size_t i = 0; i < dump->port_count; i++)
        sorted[i] = &dump->ports[i];
    qsort(sorted, dump->port_count, sizeof(struct dump_port *), compare_ports);
    for (size_t i = 0; i < dump->port_count; i++) {
        if (i == 0 || sorted[i]->id != sorted[i - 1]->id) {
            RVG_TRY(NEW(arena, tensor, 1));
            *tensor = (struct dump_tensor){.index = dump->tensor_count++};
        }
        RVG_TRY(attach_port(sorted[i], tensor));
    }
    return RVG_OK;
}

/* A depth-first search without recursion: each op that waits for a producer is linked from it. */
static rvg_status order_from(struct dump_op *op, struct dump_op ***next)
{
    while (op && op->state != ORDERED) {
        op->state = WAITING;
        if (op->inputs_seen == op->desc.input_count) {
            op->state = ORDERED;
            *(*next)++ = op;
            op = op->waiter;
            continue;
        }
        const struct dump_port *source = op->inputs[op->inputs_seen++].tensor->source;

        if (source && source->op->state == WAITING)
            return JSON_FAIL(op, "tensor %s depends on itself", source->name);
        if (source && source->op->state == UNSEEN) {
            source->op->waiter = op;
            op = source->op;
        }
    }
    return RVG_OK;
}

/* Only the graph's outputs keep their strides. The compiler lays out the rest. */
static rvg_status add_op(struct arena *arena, const struct dump_op *op, rvg_id *ids,
                         rvg_graph *graph)
{
    rvg_op_desc desc = op->desc;
    rvg_id *inputs, *outputs;
    rvg_tensor_desc *descs;
    const char **names;

    RVG_TRY(NEW(arena, inputs, desc.input_count));
    RVG_TRY(NEW(arena, outputs, desc.output_count + 1));
    RVG_TRY(NEW(arena, descs, desc.output_count));
    RVG_TRY(NEW(arena, names, desc.output_count));
    for (size_t i = 0; i < desc.input_count; i++)
        inputs[i] = ids[op->inputs[i].tensor->index];
    for (size_t i = 0; i < desc.output_count; i++) {
        names[i] = op->outputs[i].name;
        descs[i] = op->outputs[i].desc;
        descs[i].layout = is_output(&op->outputs[i]) ? descs[i].layout : RVG_LAYOUT_DENSE;
    }
    desc.inputs = inputs;
    desc.output_descs = desc.output_count ? descs : NULL;
    desc.output_names = desc.output_count ? names : NULL;
    RVG_TRY(add_dump_op(op, &desc, graph, outputs));
    for (size_t i = 0; i < desc.output_count; i++)
        ids[op->outputs[i].tensor->index] = outputs[i];
    return RVG_OK;
}

static bool is_graph_output(const struct dump_port *port)
{
    return is_output(port) || (is_input(port) && port->tensor->is_ended);
}

static rvg_status add_all(struct arena *arena, const struct dump *dump, const rvg_tensor *inputs,
                          rvg_graph *graph)
{
    const struct dump_port *end = dump->ports + dump->port_count;
    rvg_id *ids;

    RVG_TRY(NEW(arena, ids, dump->tensor_count));
    for (const struct dump_port *port = dump->ports; port < end; port++)
        if (is_input(port))
            RVG_TRY(
                rvg_graph_add_input(graph, port->name, &inputs++->desc, &ids[port->tensor->index]));
    for (size_t i = 0; i < dump->op_count; i++)
        if (!is_end(dump->order[i]))
            RVG_TRY_AT(add_op(arena, dump->order[i], ids, graph), "line %u", dump->order[i]->line);
    for (const struct dump_port *port = dump->ports; port < end; port++)
        if (is_graph_output(port))
            RVG_TRY(rvg_graph_add_output(graph, port->name, ids[port->tensor->index]));
    return RVG_OK;
}

static rvg_status build_graph(const rvg_model *model, const rvg_tensor *inputs, rvg_graph *graph,
                              struct relations *relations)
{
    (void)relations;
    struct arena arena = {model->arena.allocator};
    rvg_status status = add_all(&arena, model->content, inputs, graph);

    arena_free(&arena);
    return status;
}

static rvg_status read_dump(rvg_model *model, struct arena *scratch, struct file_bytes file)
{
    const struct json *root;
    struct dump *dump;

    RVG_TRY(NEW(&model->arena, dump, 1));
    RVG_TRY(json_parse(scratch, file, &root));
    RVG_TRY(read_ops(&model->arena, root, dump));
    RVG_TRY(find_tensors(&model->arena, scratch, dump));
    RVG_TRY(NEW(&model->arena, dump->order, dump->op_count));
    struct dump_op **next = dump->order;

    for (size_t i = 0; i < dump->op_count; i++)
        RVG_TRY(order_from(&dump->ops[i], &next));
    RVG_TRY(NEW(&model->arena, model->inputs, dump->tensor_count));
    RVG_TRY(NEW(&model->arena, model->output_names, dump->port_count));
    for (const struct dump_port *port = dump->ports; port < dump->ports + dump->port_count;
         port++) {
        if (is_input(port))
            model->inputs[model->input_count++] = (struct model_input){port->name, &port->desc};
        if (is_graph_output(port))
            model->output_names[model->output_count++] = port->name;
    }
    model->content = dump;
    model->build = build_graph;
    return RVG_OK;
}

rvg_status read_json_model(rvg_model *model, struct file_bytes file)
{
    struct arena scratch = {model->arena.allocator};
    rvg_status status = read_dump(model, &scratch, file);

    arena_free(&scratch);
    return status;
}
