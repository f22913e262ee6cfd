#include "onnxruntime/submodel.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* The numbers of the fields of onnx.proto. */
enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_OP_TYPE = 4, NODE_ATTRIBUTE = 5 };
enum { NODE_DOMAIN = 7, ATTRIBUTE_NAME = 1, ATTRIBUTE_TYPE = 20 };
enum { TENSOR_DIMS = 1, TENSOR_TYPE = 2, TENSOR_NAME = 8, TENSOR_RAW_DATA = 9 };
enum { TENSOR_EXTERNAL_DATA = 13, TENSOR_LOCATION = 14, ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { VALUE_NAME = 1, VALUE_TYPE = 2, TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2 };
enum { SHAPE_DIM = 1, DIM_VALUE = 1, DIM_PARAM = 2 };

/* Each kind of attribute: its AttributeType, and the field that holds its value. */
static const struct attribute_kind {
    int code, field;
} attribute_kinds[] = {
    [ORT_OP_ATTR_FLOAT] = {1, 2},   [ORT_OP_ATTR_INT] = {2, 3},    [ORT_OP_ATTR_STRING] = {3, 4},
    [ORT_OP_ATTR_TENSOR] = {4, 5},  [ORT_OP_ATTR_FLOATS] = {6, 7}, [ORT_OP_ATTR_INTS] = {7, 8},
    [ORT_OP_ATTR_STRINGS] = {8, 9}, [ORT_OP_ATTR_GRAPH] = {5, 6}};

enum wire { WIRE_VARINT = 0, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };
enum { LENGTH_BYTES = 5, EMBEDDED_BYTES = 1024, LEAST_IR_VERSION = 4, LOCATION_EXTERNAL = 1 };

/* Protocol buffers. A failure to grow sticks. */
struct writer {
    const struct selection *selection;
    struct submodel *out;
    size_t capacity;
    rvg_status status;
    struct arena arena;
    void *declared; /* a tree of the names of inputs and constants */
    int depth;      /* of the subgraph that is being written */
};

static void put_raw(struct writer *w, const void *bytes, size_t count)
{
    struct submodel *out = w->out;

    if (w->status == RVG_OK && count > INT32_MAX - out->size)
        w->status = RVG_FAIL(RVG_UNSUPPORTED, "an ONNX model cannot hold more than 2 GiB");
    if (w->status == RVG_OK && out->size + count > w->capacity) {
        unsigned char *larger = realloc(out->bytes, w->capacity = 2 * out->size + count);

        out->bytes = larger ? larger : out->bytes;
        w->status = larger ? RVG_OK : RVG_FAIL(RVG_OUT_OF_MEMORY, "cannot allocate a submodel");
    }
    if (w->status == RVG_OK && count) {
        memcpy(out->bytes + out->size, bytes, count);
        out->size += count;
    }
}

static void put_varint(struct writer *w, uint64_t number)
{
    do {
        put_raw(w, &(unsigned char){(number & 0x7f) | (number > 0x7f) << 7}, 1);
    } while (number >>= 7);
}

static void put_integer(struct writer *w, int field, int64_t value)
{
    put_varint(w, field << 3 | WIRE_VARINT);
    put_varint(w, value);
}

static void put_bytes(struct writer *w, int field, const void *bytes, size_t count)
{
    put_varint(w, field << 3 | WIRE_BYTES);
    put_varint(w, count);
    put_raw(w, bytes, count);
}

static void put_text(struct writer *w, int field, const char *text)
{
    put_bytes(w, field, text, strlen(text));
}

/* A message's length takes a fixed number of bytes, so that it can be filled in afterwards. */
static size_t begin(struct writer *w, int field)
{
    put_varint(w, field << 3 | WIRE_BYTES);
    put_raw(w, (char[LENGTH_BYTES]){0}, LENGTH_BYTES);
    return w->out->size;
}

static rvg_status end(struct writer *w, size_t start)
{
    for (int i = 0; i < LENGTH_BYTES && w->status == RVG_OK; i++)
        w->out->bytes[start - LENGTH_BYTES + i] =
            ((w->out->size - start) >> 7 * i & 0x7f) | (i + 1 < LENGTH_BYTES) << 7;
    return w->status;
}

static rvg_status put_location(struct writer *w, size_t index)
{
    char location[24];

    snprintf(location, sizeof location, "%zu", index);
    put_integer(w, TENSOR_LOCATION, LOCATION_EXTERNAL);
    size_t entry = begin(w, TENSOR_EXTERNAL_DATA);

    put_text(w, ENTRY_KEY, "location");
    put_text(w, ENTRY_VALUE, location);
    return end(w, entry);
}

/* Fills in the rest of `constant`. Only the outer graph's initializers may stay out of the bytes.
 */
static rvg_status put_tensor(struct writer *w, int field, const OrtValue *value,
                             struct constant *constant)
{
    size_t start = begin(w, field);
    struct tensor_type type;
    const void *data;

    RVG_TRY(read_tensor(value, &type, &data));
    size_t size = rvg_desc_bytes(&type.desc);

    constant->desc = type.desc;
    for (int axis = 0; axis < type.desc.rank; axis++)
        put_integer(w, TENSOR_DIMS, type.desc.dims[axis]);
    put_integer(w, TENSOR_TYPE, type.code);
    put_text(w, TENSOR_NAME, constant->name);
    if (field == GRAPH_INITIALIZER && !w->depth && size > EMBEDDED_BYTES &&
        w->selection->keeping != EMBED_WEIGHTS) {
        constant->is_copy = constant->file.path || !is_aligned(data, type.desc.dtype);
        RVG_TRY(constant->is_copy ? rvg_data_create(NULL, data, size, &constant->data)
                                  : rvg_data_wrap(NULL, data, size, NULL, NULL, &constant->data));
        RVG_TRY(put_location(w, constant - w->out->constants.items));
    } else {
        put_bytes(w, TENSOR_RAW_DATA, data, size);
        constant->offset = w->out->size - size;
    }
    return end(w, start);
}

static rvg_status put_tensor_attribute(struct writer *w, int field, const OrtOpAttr *attribute)
{
    OrtValue *tensor;

    ORT_TRY(OpAttr_GetTensorAttributeAsOrtValue, attribute, &tensor);
    rvg_status status = put_tensor(w, field, tensor, &(struct constant){""});

    ort->ReleaseValue(tensor);
    return status;
}

static rvg_status put_attribute_values(struct writer *w, const OrtOpAttr *attribute,
                                       OrtOpAttrType type)
{
    int field = attribute_kinds[type].field;
    size_t size;
    char *bytes;

    if (type == ORT_OP_ATTR_TENSOR)
        return put_tensor_attribute(w, field, attribute);
    RVG_TRY(read_attribute(&w->arena, attribute, type, &bytes, &size));
    if (type == ORT_OP_ATTR_STRING)
        put_bytes(w, field, bytes, size);
    for (size_t at = 0; at < size && type != ORT_OP_ATTR_STRING;)
        if (type == ORT_OP_ATTR_STRINGS) {
            put_text(w, field, bytes + at);
            at += strlen(bytes + at) + 1;
        } else if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) {
            put_integer(w, field, *(int64_t *)(bytes + at));
            at += sizeof(int64_t);
        } else {
            put_varint(w, field << 3 | WIRE_FIXED32);
            put_raw(w, bytes + at, sizeof(float));
            at += sizeof(float);
        }
    return RVG_OK;
}

static size_t begin_attribute(struct writer *w, const char *name, OrtOpAttrType type)
{
    size_t start = begin(w, NODE_ATTRIBUTE);

    put_text(w, ATTRIBUTE_NAME, name);
    put_integer(w, ATTRIBUTE_TYPE, attribute_kinds[type].code);
    return start;
}

/* Subgraphs cannot be read through their attributes. */
static rvg_status put_attribute(struct writer *w, const OrtOpAttr *attribute)
{
    OrtOpAttrType type;
    const char *name;

    ORT_TRY(OpAttr_GetName, attribute, &name);
    ORT_TRY(OpAttr_GetType, attribute, &type);
    if ((size_t)type >= COUNT_OF(attribute_kinds) || !attribute_kinds[type].code)
        return RVG_FAIL(RVG_UNSUPPORTED, "attribute '%s' is of an unknown kind", name);
    if (type == ORT_OP_ATTR_GRAPH)
        return RVG_OK;
    size_t start = begin_attribute(w, name, type);

    RVG_TRY(put_attribute_values(w, attribute, type));
    return end(w, start);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* ONNX Runtime's names last as long as the writer. */
static bool declares(struct writer *w, const OrtValueInfo *value)
{
    if (tfind(name_of(value), &w->declared, compare_names))
        return false;
    if (!tsearch(name_of(value), &w->declared, compare_names))
        w->status = RVG_FAIL(RVG_OUT_OF_MEMORY, "cannot allocate a submodel");
    return true;
}

static rvg_status put_constant(struct writer *w, const OrtValueInfo *initializer)
{
    struct submodel *out = w->out;
    const OrtValue *value;

    RVG_TRY(PUSH(&out->arena, out->constants, (struct constant){0}));
    struct constant *constant = &out->constants.items[out->constants.count - 1];

    RVG_TRY(ALLOCATED(constant->name = arena_printf(&out->arena, "%s", name_of(initializer))));
    if (w->selection->keeping == COPY_MAPPED_WEIGHTS)
        RVG_TRY(find_mapped_file(&out->arena, w->selection->graph, initializer, &constant->file));
    ORT_TRY(ValueInfo_GetInitializerValue, initializer, &value);
    return put_tensor(w, GRAPH_INITIALIZER, value, constant);
}

static rvg_status put_constants_of(struct writer *w, const OrtNode *node)
{
    struct values inputs[2];

    ORT_LIST(&w->arena, inputs[0], Node, Inputs, node);
    ORT_LIST(&w->arena, inputs[1], Node, ImplicitInputs, node);
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        FOR_EACH (const OrtValueInfo *, input, inputs[i])
            if (is_constant(*input) && declares(w, *input))
                RVG_TRY(put_constant(w, *input));
    return RVG_OK;
}

/* A program would draw the same numbers in each run, and ONNX Runtime draws new ones. */
static bool is_random(const char *type)
{
    return strncmp(type, "Random", strlen("Random")) == 0 || strcmp(type, "Bernoulli") == 0 ||
           strcmp(type, "Multinomial") == 0;
}

static rvg_status put_subgraphs(struct writer *w, const OrtNode *node);

static rvg_status put_node(struct writer *w, const OrtNode *node)
{
    struct values inputs, outputs;
    VEC(const OrtOpAttr *) attributes;
    const char *name, *type, *domain;

    ORT_LIST(&w->arena, inputs, Node, Inputs, node);
    ORT_LIST(&w->arena, outputs, Node, Outputs, node);
    ORT_LIST(&w->arena, attributes, Node, Attributes, node);
    ORT_TRY(Node_GetName, node, &name);
    ORT_TRY(Node_GetOperatorType, node, &type);
    ORT_TRY(Node_GetDomain, node, &domain);
    if (is_random(type))
        return RVG_FAIL(RVG_UNSUPPORTED, "%s must draw new numbers in each run", type);
    size_t start = begin(w, GRAPH_NODE);

    for (size_t i = 0; i < inputs.count; i++)
        put_text(w, NODE_INPUT, name_of(inputs.items[i]));
    for (size_t i = 0; i < outputs.count; i++)
        put_text(w, NODE_OUTPUT, name_of(outputs.items[i]));
    put_text(w, NODE_NAME, name);
    put_text(w, NODE_OP_TYPE, type);
    put_text(w, NODE_DOMAIN, domain);
    for (size_t i = 0; i < attributes.count; i++)
        RVG_TRY(put_attribute(w, attributes.items[i]));
    RVG_TRY(put_subgraphs(w, node));
    return end(w, start);
}

static void put_shape(struct writer *w, const struct tensor_type *type)
{
    size_t shape = begin(w, TYPE_SHAPE);

    for (int axis = 0; axis < type->desc.rank; axis++) {
        size_t dim = begin(w, SHAPE_DIM);

        if (type->desc.dims[axis] >= 0)
            put_integer(w, DIM_VALUE, type->desc.dims[axis]);
        else if (type->axis_names[axis] && *type->axis_names[axis])
            put_text(w, DIM_PARAM, type->axis_names[axis]);
        end(w, dim);
    }
    end(w, shape);
}

/* The importer infers the outputs' shapes. Only the model's own declarations can tell it more: that
 * a cache keeps its length. */
static rvg_status put_port(struct writer *w, int field, const OrtValueInfo *value)
{
    size_t start = begin(w, field);
    bool has_shape = field == GRAPH_INPUT;
    struct tensor_type type;

    put_text(w, VALUE_NAME, name_of(value));
    if (w->depth && !can_be_port(value)) /* its type follows from the node's inputs */
        return end(w, start);
    RVG_TRY(type_of_value(value, &type));
    if (!has_shape)
        ORT_TRY(ValueInfo_IsGraphOutput, value, &has_shape);
    size_t any = begin(w, VALUE_TYPE), tensor = begin(w, TYPE_TENSOR);

    put_integer(w, TYPE_ELEMENT, type.code);
    if (has_shape && type.desc.rank != RVG_UNKNOWN)
        put_shape(w, &type);
    end(w, tensor);
    end(w, any);
    return end(w, start);
}

/* Its initializers are embedded, since they go when their node is fused. */
static rvg_status put_subgraph(struct writer *w, const OrtGraph *graph)
{
    size_t start = begin(w, attribute_kinds[ORT_OP_ATTR_GRAPH].field);
    struct values inputs, outputs, initializers;
    struct nodes nodes;
    const OrtValue *value;

    ORT_LIST(&w->arena, inputs, Graph, Inputs, graph);
    ORT_LIST(&w->arena, outputs, Graph, Outputs, graph);
    ORT_LIST(&w->arena, initializers, Graph, Initializers, graph);
    ORT_LIST(&w->arena, nodes, Graph, Nodes, graph);
    put_text(w, GRAPH_NAME, PROVIDER_NAME);
    FOR_EACH (const OrtValueInfo *, initializer, initializers) {
        ORT_TRY(ValueInfo_GetInitializerValue, *initializer, &value);
        RVG_TRY(put_tensor(w, GRAPH_INITIALIZER, value, &(struct constant){name_of(*initializer)}));
    }
    FOR_EACH (const OrtNode *, node, nodes)
        RVG_TRY(put_node(w, *node));
    FOR_EACH (const OrtValueInfo *, input, inputs)
        RVG_TRY(put_port(w, GRAPH_INPUT, *input));
    FOR_EACH (const OrtValueInfo *, output, outputs)
        RVG_TRY(put_port(w, GRAPH_OUTPUT, *output));
    return end(w, start);
}

static rvg_status put_subgraphs(struct writer *w, const OrtNode *node)
{
    const OrtGraph **graphs;
    const char **names;
    size_t count;

    ORT_TRY(Node_GetNumSubgraphs, node, &count);
    if (!count)
        return RVG_OK;
    RVG_TRY(NEW(&w->arena, graphs, count));
    RVG_TRY(NEW(&w->arena, names, count));
    ORT_TRY(Node_GetSubgraphs, node, graphs, count, names);
    w->depth++;
    for (size_t i = 0; i < count; i++) {
        size_t start = begin_attribute(w, names[i], ORT_OP_ATTR_GRAPH);

        RVG_TRY(put_subgraph(w, graphs[i]));
        end(w, start);
    }
    w->depth--;
    return w->status;
}

static rvg_status put_versions(struct writer *w, const OrtGraph *graph)
{
    int64_t ir_version, *versions;
    const char **domains;
    size_t count;

    ORT_TRY(Graph_GetOnnxIRVersion, graph, &ir_version);
    ORT_TRY(Graph_GetNumOperatorSets, graph, &count);
    RVG_TRY(NEW(&w->arena, domains, count));
    RVG_TRY(NEW(&w->arena, versions, count));
    ORT_TRY(Graph_GetOperatorSets, graph, domains, versions, count);
    put_integer(w, MODEL_IR_VERSION, ir_version < LEAST_IR_VERSION ? LEAST_IR_VERSION : ir_version);
    for (size_t i = 0; i < count; i++) {
        size_t start = begin(w, MODEL_OPSET);

        put_text(w, OPSET_DOMAIN, domains[i]);
        put_integer(w, OPSET_VERSION, versions[i]);
        end(w, start);
    }
    return w->status;
}

static rvg_status put_model(struct writer *w)
{
    const struct selection *selection = w->selection;

    RVG_TRY(put_versions(w, selection->graph));
    size_t start = begin(w, MODEL_GRAPH);

    put_text(w, GRAPH_NAME, PROVIDER_NAME);
    FOR_EACH (const OrtNode *, node, selection->nodes) {
        RVG_TRY(put_constants_of(w, *node));
        RVG_TRY(put_node(w, *node));
    }
    for (size_t i = 0; i < selection->inputs.count; i++) {
        const OrtValueInfo *input = selection->inputs.items[i];

        if (input && !is_constant(input) && declares(w, input))
            RVG_TRY(put_port(w, GRAPH_INPUT, input));
    }
    for (size_t i = 0; i < selection->outputs.count; i++)
        if (selection->outputs.items[i])
            RVG_TRY(put_port(w, GRAPH_OUTPUT, selection->outputs.items[i]));
    return end(w, start);
}

static void leave(void *name)
{
    (void)name;
}

rvg_status submodel_write(const struct selection *selection, struct submodel *submodel)
{
    struct writer w = {selection, submodel};

    *submodel = (struct submodel){0};
    rvg_status status = put_model(&w);

    tdestroy(w.declared, leave);
    arena_free(&w.arena);
    return status;
}

rvg_status submodel_from_bytes(const void *bytes, size_t size, struct submodel *submodel)
{
    *submodel = (struct submodel){.bytes = malloc(size + 1), .size = size};
    if (!submodel->bytes)
        return RVG_FAIL(RVG_OUT_OF_MEMORY, "cannot allocate %zu bytes", size);
    memcpy(submodel->bytes, bytes, size);
    return RVG_OK;
}

void submodel_release(struct submodel *submodel)
{
    for (size_t i = 0; i < submodel->constants.count; i++)
        rvg_data_release(submodel->constants.items[i].data);
    free(submodel->bytes);
    arena_free(&submodel->arena);
}

static rvg_data *find_weights(void *user, const char *location)
{
    const struct submodel *submodel = user;
    size_t index = strtoull(location, NULL, 10);

    return index < submodel->constants.count ? submodel->constants.items[index].data : NULL;
}

rvg_status submodel_open(struct submodel *submodel, const char *name, rvg_model **model)
{
    return rvg_model_open_memory(NULL, name, submodel->bytes, submodel->size, find_weights,
                                 submodel, model);
}
