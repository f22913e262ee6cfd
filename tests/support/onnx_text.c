#include "support/onnx_text.h"

#include <ctype.h>
#include <ftw.h>
#include <limits.h>
#include <math.h>
#include <onnx.pb-c.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/dtype.h"
#include "support/test.h"

enum { MAX_ITEMS = 64 }; /* in any list of a message */

struct parser {
    struct text_model *model;
    Onnx__ModelProto *proto;
    char *rest;                  /* of the statement */
    Onnx__GraphProto *graphs[4]; /* the main one, and the branches that are open */
    int depth;
};

static void *allocate(struct parser *p, size_t count, size_t size)
{
    void *memory = arena_allocate(&p->model->arena, count, size);

    ASSERT(memory, "out of memory");
    return memory;
}

static void *make(struct parser *p, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = allocate(p, 1, descriptor->sizeof_message);

    protobuf_c_message_init(descriptor, message);
    return message;
}

#define MAKE(p, type) make(p, &onnx__##type##__descriptor)

/* The new last item of a repeated field. */
#define APPEND(p, message, field)                                                                \
    ((message)->field =                                                                          \
         (message)->field ? (message)->field : allocate(p, MAX_ITEMS, sizeof *(message)->field), \
     (message)->field + (message)->n_##field++)

static char *next_word(struct parser *p)
{
    return strtok_r(NULL, " ", &p->rest);
}

static int32_t code_of(rvg_dtype dtype)
{
    static const int32_t codes[RVG_DTYPE_COUNT] = {
        [RVG_F32] = 1,     [RVG_U8] = 2,   [RVG_S8] = 3,    [RVG_S32] = 6, [RVG_S64] = 7,
        [RVG_BOOLEAN] = 9, [RVG_F16] = 10, [RVG_BF16] = 16, [RVG_U4] = 21, [RVG_S4] = 22};

    return dtype ? codes[dtype] : ONNX__TENSOR_PROTO__DATA_TYPE__DOUBLE;
}

static rvg_tensor_desc parse_desc(char *word)
{
    char *rest;
    rvg_tensor_desc desc = {dtype_named(strtok_r(word, "[", &rest))};

    for (char *dim; (dim = strtok_r(NULL, ",]", &rest));)
        desc.dims[desc.rank++] =
            !isdigit((unsigned char)*dim) ? RVG_UNKNOWN : strtoll(dim, NULL, 10);
    return desc;
}

/* The last value fills what is left. Values of 4 and 16 bits are written as bytes and as bits. */
static rvg_tensor parse_tensor(struct parser *p, char *desc)
{
    rvg_tensor tensor = {parse_desc(desc)};
    size_t bytes = rvg_desc_bytes(&tensor.desc), size = (rvg_dtype_bits(tensor.desc.dtype) + 7) / 8;
    const char *text = "0";

    tensor.data = allocate(p, bytes + 1, 1);
    for (size_t at = 0; at < bytes; at += size) {
        const char *word = next_word(p);
        int64_t integer = strtoll(text = word ? word : text, NULL, 0);
        float real = strtof(text, NULL);

        memcpy((char *)tensor.data + at, tensor.desc.dtype == RVG_F32 ? (void *)&real : &integer,
               size);
    }
    return tensor;
}

static Onnx__ValueInfoProto *parse_port(struct parser *p, rvg_tensor *tensor)
{
    Onnx__ValueInfoProto *port = MAKE(p, value_info_proto);
    Onnx__TypeProto__Tensor *type = MAKE(p, type_proto__tensor);

    port->name = next_word(p);

    char *desc = next_word(p), *rest;
    char *names = desc ? arena_printf(&p->model->arena, "%s", strchr(desc, '[')) : NULL;

    *tensor = desc ? parse_tensor(p, desc) : (rvg_tensor){0};
    port->type = MAKE(p, type_proto);
    port->type->value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    port->type->tensor_type = type;
    type->has_elem_type = true;
    type->elem_type = code_of(tensor->desc.dtype);
    type->shape = MAKE(p, tensor_shape_proto);
    for (int axis = 0; axis < tensor->desc.rank; axis++) {
        Onnx__TensorShapeProto__Dimension *dim = MAKE(p, tensor_shape_proto__dimension);
        char *name = strtok_r(axis ? NULL : names, "[,]", &rest);

        if (tensor->desc.dims[axis] != RVG_UNKNOWN) {
            dim->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
            dim->dim_value = tensor->desc.dims[axis];
        } else if (*name != '?') {
            dim->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
            dim->dim_param = name;
        }
        *APPEND(p, type->shape, dim) = dim;
    }
    return port;
}

static Onnx__TensorProto *parse_initializer(struct parser *p, bool is_external)
{
    Onnx__TensorProto *proto = MAKE(p, tensor_proto);

    proto->name = next_word(p);

    rvg_tensor tensor =
        is_external ? (rvg_tensor){parse_desc(next_word(p))} : parse_tensor(p, next_word(p));

    proto->has_data_type = proto->has_data_location = true;
    proto->data_type = code_of(tensor.desc.dtype);
    proto->data_location = is_external;
    proto->has_raw_data = !is_external;
    proto->raw_data = (ProtobufCBinaryData){rvg_desc_bytes(&tensor.desc), tensor.data};
    for (int axis = 0; axis < tensor.desc.rank; axis++)
        *APPEND(p, proto, dims) = tensor.desc.dims[axis];
    for (char *word; is_external && (word = next_word(p));) {
        Onnx__StringStringEntryProto *entry = MAKE(p, string_string_entry_proto);

        entry->key = strtok_r(word, "=", &entry->value);
        *APPEND(p, proto, external_data) = entry;
    }
    return proto;
}

static Onnx__AttributeProto *parse_attribute(struct parser *p, char *word)
{
    Onnx__AttributeProto *attribute = MAKE(p, attribute_proto);
    char *value;

    attribute->name = strtok_r(word, "=", &value);
    attribute->has_type = true;
    if (*value == '[') {
        attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS;
        for (char *item; (item = strtok_r(NULL, "[,]", &value));)
            *APPEND(p, attribute, ints) = strtoll(item, NULL, 10);
    } else if (isalpha(*value)) {
        attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING;
        attribute->has_s = true;
        attribute->s = (ProtobufCBinaryData){strlen(value), (uint8_t *)value};
    } else if (strchr(value, '.')) {
        attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT;
        attribute->has_f = true;
        attribute->f = strtof(value, NULL);
    } else {
        attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT;
        attribute->has_i = true;
        attribute->i = strtoll(value, NULL, 10);
    }
    return attribute;
}

static Onnx__NodeProto *parse_node(struct parser *p, char *operator_name)
{
    Onnx__NodeProto *node = MAKE(p, node_proto);
    char *dot = strrchr(operator_name, '.');
    bool is_output = false;

    node->op_type = dot ? dot + 1 : operator_name;
    if (dot) {
        *dot = '\0';
        node->domain = operator_name;
    }
    for (char *word; (word = next_word(p));) {
        if (!strcmp(word, "->"))
            is_output = true;
        else if (strchr(word, '='))
            *APPEND(p, node, attribute) = parse_attribute(p, word);
        else
            *(is_output ? APPEND(p, node, output) : APPEND(p, node, input)) =
                word + !strcmp(word, "-");
    }
    return node;
}

static Onnx__ValueInfoProto *untyped_port(struct parser *p, char *name)
{
    Onnx__ValueInfoProto *port = MAKE(p, value_info_proto);

    port->name = name;
    return port;
}

static void parse_statement(struct parser *p, char *statement)
{
    Onnx__GraphProto *graph = p->graphs[p->depth];
    struct text_model *model = p->model;
    char *first = strtok_r(statement, " ", &p->rest);
    rvg_tensor tensor;

    if (!strcmp(first, "opset")) {
        p->proto->opset_import[0]->version = strtoll(next_word(p), NULL, 10);
    } else if (strstr(first, "_branch") || !strcmp(first, "body")) {
        Onnx__AttributeProto *branch = MAKE(p, attribute_proto);
        Onnx__NodeProto *owner = graph->node[graph->n_node - 1];

        branch->name = first;
        branch->g = p->graphs[++p->depth] = MAKE(p, graph_proto);
        *APPEND(p, owner, attribute) = branch;
        for (char *name; (name = next_word(p));)
            *APPEND(p, branch->g, input) = untyped_port(p, name);
    } else if (!strcmp(first, "yield")) {
        for (char *name; (name = next_word(p));)
            *APPEND(p, graph, output) = untyped_port(p, name);
        p->depth--;
    } else if (!strcmp(first, "input")) {
        *APPEND(p, graph, input) = parse_port(p, &tensor);
        ASSERT_OK(PUSH(&model->arena, model->inputs, tensor));
    } else if (!strcmp(first, "output")) {
        *APPEND(p, graph, output) = parse_port(p, &tensor);
        ASSERT_OK(PUSH(&model->arena, model->outputs, tensor));
    } else if (!strcmp(first, "constant") || !strcmp(first, "external")) {
        *APPEND(p, graph, initializer) = parse_initializer(p, *first == 'e');
    } else {
        *APPEND(p, graph, node) = parse_node(p, first);
    }
}

struct text_model text_model_parse(const char *text)
{
    struct text_model model = {arena_make(NULL)};
    struct parser p = {&model};
    Onnx__OperatorSetIdProto *opset = MAKE(&p, operator_set_id_proto);
    char *rest = arena_printf(&model.arena, "%s", text);

    opset->has_version = true;
    opset->version = 23;
    p.proto = MAKE(&p, model_proto);
    p.proto->graph = p.graphs[0] = MAKE(&p, graph_proto);
    *APPEND(&p, p.proto, opset_import) = opset;
    for (char *statement; (statement = strtok_r(NULL, ";", &rest));)
        parse_statement(&p, statement);
    model.bytes = allocate(&p, onnx__model_proto__get_packed_size(p.proto), 1);
    model.size = onnx__model_proto__pack(p.proto, model.bytes);
    return model;
}

static char folder[] = P_tmpdir "/rvgraph é XXXXXX";

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *walk)
{
    (void)facts, (void)type, (void)walk;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

const char *write_test_file(const char *name, const void *bytes, size_t size)
{
    static char path[PATH_MAX];

    if (!*path)
        ck_assert(mkdtemp(folder) && atexit(remove_folder) == 0);
    snprintf(path, sizeof path, "%s/%s", folder, name);

    FILE *file = fopen(path, "wb");

    ASSERT(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0, "writing %s", path);
    return path;
}

const char *write_text_model(const char *text)
{
    struct text_model model = text_model_parse(text);
    const char *path = write_test_file("model.onnx", model.bytes, model.size);

    arena_free(&model.arena);
    return path;
}

static void compare(const char *text, const rvg_port *port, const void *got,
                    const rvg_tensor *wanted)
{
    if (wanted->desc.dtype != RVG_F32) {
        ASSERT(!memcmp(got, wanted->data, rvg_desc_bytes(&wanted->desc)), "%s differs in: %s",
               port->name, text);
        return;
    }
    for (int64_t i = 0; i < rvg_desc_elements(&wanted->desc); i++) {
        float x = ((const float *)got)[i], y = ((const float *)wanted->data)[i];

        ASSERT(x == y || (isnan(x) && isnan(y)) ||
                   fabsf(x - y) <= 1e-5F * fmaxf(1, fminf(fabsf(x), fabsf(y))),
               "%s[%d] is %.7g, not %.7g, in: %s", port->name, (int)i, x, y, text);
    }
}

static void run_and_compare(const char *text, struct text_model *model, const rvg_program *program)
{
    const rvg_port *ports = rvg_program_query(program)->outputs;
    const void *inputs[MAX_ITEMS];
    void *outputs[MAX_ITEMS];

    for (size_t i = 0; i < model->inputs.count; i++)
        inputs[i] = model->inputs.items[i].data;
    for (size_t i = 0; i < model->outputs.count; i++) {
        rvg_desc_text shape = rvg_desc_format(&ports[i].desc);

        ASSERT(!strcmp(shape.text, rvg_desc_format(&model->outputs.items[i].desc).text),
               "%s is %s in: %s", ports[i].name, shape.text, text);
        outputs[i] = arena_allocate(&model->arena, rvg_desc_bytes(&ports[i].desc) + 1, 1);
    }
    ASSERT_OK(rvg_program_execute(program, inputs, outputs, NULL));
    for (size_t i = 0; i < model->outputs.count; i++)
        compare(text, &ports[i], outputs[i], &model->outputs.items[i]);
}

void check_text_model(const char *text)
{
    struct text_model parsed = text_model_parse(text);
    rvg_context *context;
    rvg_model *model;
    rvg_graph *graph;
    rvg_program *program;

    ASSERT_OK(rvg_context_create(&(rvg_context_options){.threads = 1}, &context));
    ASSERT_OK(
        rvg_model_open(NULL, write_test_file("model.onnx", parsed.bytes, parsed.size), &model));
    ASSERT_OK(rvg_model_graph(model, NULL, &graph));
    rvg_model_close(model);
    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    run_and_compare(text, &parsed, program);
    rvg_program_destroy(program);
    rvg_graph_destroy(graph);
    rvg_context_release(context);
    arena_free(&parsed.arena);
}
