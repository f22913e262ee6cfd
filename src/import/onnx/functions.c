#include "import/onnx/functions.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NESTING = 64, MAX_PORTS = 16 * RVG_MAX_OPS };

/* Fields of IR versions 9 and 10. protobuf-c keeps them as bytes if onnx.proto is older. */
enum { NODE_OVERLOAD = 8, FUNCTION_DEFAULTS = 11, FUNCTION_OVERLOAD = 13 };

/* Its bytes after their length, or a null pointer unless it is a text or message of that number. */
static ProtobufCBinaryData content_of(const ProtobufCMessageUnknownField *field, uint32_t number)
{
    size_t start = 0;

    if (field->tag != number || field->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        return (ProtobufCBinaryData){0};
    while (field->data[start++] & 0x80) {
    }
    return (ProtobufCBinaryData){field->len - start, field->data + start};
}

static rvg_status read_overload(struct arena *arena, const ProtobufCMessage *message,
                                uint32_t number, const char **overload)
{
    const ProtobufCFieldDescriptor *known =
        protobuf_c_message_descriptor_get_field(message->descriptor, number);
    const char *text = known ? *(char *const *)((const char *)message + known->offset) : NULL;

    for (unsigned i = 0; i < message->n_unknown_fields; i++) {
        ProtobufCBinaryData bytes = content_of(&message->unknown_fields[i], number);

        if (bytes.data)
            RVG_TRY(ALLOCATED(text = arena_printf(arena, "%.*s", (int)bytes.len, bytes.data)));
    }
    *overload = text ? text : "";
    return RVG_OK;
}

static rvg_status read_defaults(struct arena *arena, struct function *function)
{
    const ProtobufCMessage *message = &function->proto->base;
    const ProtobufCFieldDescriptor *known =
        protobuf_c_message_descriptor_get_field(message->descriptor, FUNCTION_DEFAULTS);
    Onnx__AttributeProto *attribute;

    if (known) {
        memcpy(&function->defaults.items, (const char *)message + known->offset, sizeof(void *));
        memcpy(&function->defaults.count, (const char *)message + known->quantifier_offset,
               sizeof(size_t));
        return RVG_OK;
    }
    for (unsigned i = 0; i < message->n_unknown_fields; i++) {
        ProtobufCBinaryData bytes = content_of(&message->unknown_fields[i], FUNCTION_DEFAULTS);

        if (!bytes.data)
            continue;
        RVG_TRY(onnx_parse_attribute(arena, bytes, &attribute));
        RVG_TRY(PUSH(arena, function->defaults, attribute));
    }
    return RVG_OK;
}

static struct function function_named(const char *domain, const char *name)
{
    return (struct function){.domain = onnx_is_default_domain(domain) ? "" : domain,
                             .name = name ? name : ""};
}

static int compare_functions(const void *left, const void *right)
{
    const struct function *a = left, *b = right;
    int order = strcmp(a->name, b->name);

    order = order ? order : strcmp(a->domain, b->domain);
    return order ? order : strcmp(a->overload, b->overload);
}

rvg_status onnx_list_functions(const Onnx__ModelProto *model, struct functions *functions)
{
    functions->count = model->n_functions;
    RVG_TRY(NEW(functions->arena, functions->items, functions->count));
    for (size_t i = 0; i < functions->count; i++) {
        struct function *function = &functions->items[i];

        *function = function_named(model->functions[i]->domain, model->functions[i]->name);
        function->proto = model->functions[i];
        RVG_TRY(read_overload(functions->arena, &function->proto->base, FUNCTION_OVERLOAD,
                              &function->overload));
        RVG_TRY(read_defaults(functions->arena, function));
    }
    qsort(functions->items, functions->count, sizeof *functions->items, compare_functions);
    for (size_t i = 1; i < functions->count; i++)
        if (compare_functions(&functions->items[i - 1], &functions->items[i]) == 0)
            return RVG_FAIL(RVG_INVALID, "function '%s' is defined twice",
                            functions->items[i].name);
    return RVG_OK;
}

rvg_status onnx_find_function(const struct functions *functions, const Onnx__NodeProto *node,
                              struct function **function)
{
    struct function key = function_named(node->domain, node->op_type);

    RVG_TRY(read_overload(functions->arena, &node->base, NODE_OVERLOAD, &key.overload));
    *function = bsearch(&key, functions->items, functions->count, sizeof key, compare_functions);
    return RVG_OK;
}

rvg_status onnx_check_nesting(int depth)
{
    if (depth > MAX_NESTING)
        return RVG_FAIL(RVG_UNSUPPORTED, "calls and subgraphs are nested more than %d deep",
                        MAX_NESTING);
    return RVG_OK;
}

static rvg_status grow(struct code_size *size, struct code_size more)
{
    size->nodes += more.nodes;
    size->ports += more.ports;
    if (size->nodes <= RVG_MAX_OPS && size->ports <= MAX_PORTS)
        return RVG_OK;
    return RVG_FAIL(RVG_UNSUPPORTED,
                    "with its functions inlined, the model is past the limit of %d nodes, or of %d "
                    "inputs, outputs and attributes",
                    RVG_MAX_OPS, MAX_PORTS);
}

static rvg_status measure_node(struct functions *functions, const Onnx__NodeProto *node, int depth,
                               struct code_size *size);

static rvg_status measure_graph(struct functions *functions, const Onnx__GraphProto *graph,
                                int depth, struct code_size *size)
{
    RVG_TRY(
        grow(size, (struct code_size){0, graph->n_input + graph->n_output + graph->n_initializer +
                                             graph->n_sparse_initializer}));
    for (size_t i = 0; i < graph->n_node; i++)
        RVG_TRY(measure_node(functions, graph->node[i], depth, size));
    return RVG_OK;
}

static rvg_status measure_function(struct functions *functions, struct function *function,
                                   int depth)
{
    const Onnx__FunctionProto *proto = function->proto;

    if (function->state == BEING_MEASURED)
        return RVG_FAIL(RVG_INVALID, "function '%s' calls itself", function->name);
    if (function->state == MEASURED)
        return RVG_OK;
    function->state = BEING_MEASURED;
    function->size.ports = proto->n_input + proto->n_output;
    for (size_t i = 0; i < proto->n_node; i++)
        RVG_TRY(measure_node(functions, proto->node[i], depth, &function->size));
    function->state = MEASURED;
    return RVG_OK;
}

static rvg_status measure_node(struct functions *functions, const Onnx__NodeProto *node, int depth,
                               struct code_size *size)
{
    struct function *function;

    RVG_TRY(onnx_check_nesting(depth));
    RVG_TRY(grow(size, (struct code_size){1, node->n_input + node->n_output + node->n_attribute}));
    for (size_t i = 0; i < node->n_attribute; i++)
        if (node->attribute[i]->g)
            RVG_TRY(measure_graph(functions, node->attribute[i]->g, depth + 1, size));
    RVG_TRY(onnx_find_function(functions, node, &function));
    if (!function)
        return RVG_OK;
    RVG_TRY(measure_function(functions, function, depth + 1));
    return grow(size, function->size);
}

rvg_status onnx_measure_graph(struct functions *functions, const Onnx__GraphProto *graph,
                              struct code_size *size)
{
    *size = (struct code_size){0};
    return measure_graph(functions, graph, 0, size);
}

static const Onnx__AttributeProto *named(Onnx__AttributeProto *const *attributes, size_t count,
                                         const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (attributes[i]->name && strcmp(attributes[i]->name, name) == 0)
            return attributes[i];
    return NULL;
}

/* A graph that is passed in could be inlined any number of times, unseen by measure_node. */
static rvg_status bind_attribute(struct arena *arena, const struct call *call,
                                 Onnx__AttributeProto *attribute, Onnx__NodeProto *copy)
{
    const char *reference = attribute->ref_attr_name;

    if (!reference || !*reference) {
        copy->attribute[copy->n_attribute++] = attribute;
        return RVG_OK;
    }
    const Onnx__AttributeProto *value =
        named(call->node->attribute, call->node->n_attribute, reference);

    if (!value)
        value = named(call->function->defaults.items, call->function->defaults.count, reference);
    if (!value)
        return RVG_OK;
    if (value->g)
        return RVG_FAIL(RVG_UNSUPPORTED, "a graph as a function's attribute is not supported");
    Onnx__AttributeProto *bound = arena_copy(arena, value, 1, sizeof *value);

    RVG_TRY(ALLOCATED(bound));
    bound->name = attribute->name;
    copy->attribute[copy->n_attribute++] = bound;
    return RVG_OK;
}

rvg_status onnx_bind_attributes(struct arena *arena, const struct call *call,
                                const Onnx__NodeProto **node)
{
    const Onnx__NodeProto *original = *node;
    Onnx__NodeProto *copy;

    if (!original->n_attribute)
        return RVG_OK;
    if (call->node->n_attribute + call->function->defaults.count > 2 * (size_t)MAX_ATTRIBUTES)
        return RVG_FAIL(RVG_UNSUPPORTED, "function '%s' has too many attributes",
                        call->function->name);
    RVG_TRY(ALLOCATED(*node = copy = arena_copy(arena, original, 1, sizeof *original)));
    RVG_TRY(NEW(arena, copy->attribute, original->n_attribute));
    copy->n_attribute = 0;
    for (size_t i = 0; i < original->n_attribute; i++)
        RVG_TRY(bind_attribute(arena, call, original->attribute[i], copy));
    return RVG_OK;
}
