/* Parsing the protobuf of a model. */
#include <string.h>

#include "import/onnx/model.h"

enum { PARSER_STACK_BYTES = 48 << 10 };

/* A large field is constant data of its own, so that a graph can keep it and nothing else of the
 * model. A header before the field points to that data. */
enum { LARGE_BYTES = 4 << 10, HEADER_BYTES = RVG_ALIGNMENT };

/* The failure for bytes that are no model, which names what they are if that is known. */
static rvg_status refuse_as_no_model(struct file_bytes file)
{
    static const struct {
        size_t offset;
        const char *magic, *what;
    } kinds[] = {
        {0, "PK\3\4", "a zip archive, such as a PyTorch checkpoint; export it to ONNX"},
        {0, "\x80\2", "a Python pickle, such as a PyTorch checkpoint; export it to ONNX"},
        {0, "\x1f\x8b", "compressed with gzip; unpack it"},
        {0, "\x93NUMPY", "a NumPy array"},
        {0, "\x89HDF", "an HDF5 file"},
        {0, "GGUF", "a GGUF file"},
        {4, "TFL3", "a TensorFlow Lite model"},
        {4, "ORTM", "in ONNX Runtime's own format"},
        {8, "{\"", "a safetensors file, which holds weights but no graph"},
        {0, "<", "HTML or other text, perhaps a web page saved in place of the model"},
    };

    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (holds_at(file, kinds[i].offset, kinds[i].magic))
            return RVG_FAIL(RVG_INVALID, "not an ONNX model: it is %s", kinds[i].what);
    return RVG_FAIL(RVG_INVALID, "not an ONNX model, or one that is cut short or damaged");
}

struct parser {
    struct arena *arena;
    const char *stack_top;
    rvg_status status;
};

static void *allocate_large(struct arena *arena, size_t bytes)
{
    rvg_data *block;

    if (arena_data(arena, NULL, HEADER_BYTES + bytes, &block) != RVG_OK)
        return NULL;
    *(rvg_data **)rvg_data_bytes(block) = block;
    return (char *)rvg_data_bytes(block) + HEADER_BYTES;
}

static void release_block(void *block)
{
    rvg_data_release(block);
}

rvg_status onnx_share_parsed(struct arena *arena, const void *field, size_t bytes, rvg_data **data)
{
    if (bytes < LARGE_BYTES)
        return arena_data(arena, field, bytes, data);
    rvg_data *block = *(rvg_data *const *)((const char *)field - HEADER_BYTES);

    RVG_TRY(rvg_data_wrap(&arena->allocator, field, bytes, release_block, block, data));
    rvg_data_retain(block);
    return arena_hold(arena, *data);
}

/* protobuf-c recurses without a limit, but allocates at every level: so the limit is here. */
static void *allocate_for_parser(void *self, size_t bytes)
{
    struct parser *parser = self;

    if (parser->stack_top - (const char *)__builtin_frame_address(0) > PARSER_STACK_BYTES) {
        parser->status = RVG_FAIL(RVG_UNSUPPORTED, "its messages are nested too deeply");
        return NULL;
    }
    void *memory = bytes < LARGE_BYTES ? arena_allocate(parser->arena, 1, bytes)
                                       : allocate_large(parser->arena, bytes);

    if (!memory)
        parser->status = RVG_OUT_OF_MEMORY;
    return memory;
}

static void leave_to_arena(void *self, void *memory)
{
    (void)self;
    (void)memory;
}

/* `*message` is null if the bytes are not one. */
static rvg_status parse(struct arena *arena, const ProtobufCMessageDescriptor *type,
                        ProtobufCBinaryData bytes, ProtobufCMessage **message)
{
    struct parser parser = {arena, __builtin_frame_address(0), RVG_OK};
    ProtobufCAllocator allocator = {allocate_for_parser, leave_to_arena, &parser};

    *message = protobuf_c_message_unpack(type, &allocator, bytes.len, bytes.data);
    return parser.status;
}

rvg_status onnx_parse_attribute(struct arena *arena, ProtobufCBinaryData bytes,
                                Onnx__AttributeProto **attribute)
{
    ProtobufCMessage *message;

    RVG_TRY(parse(arena, &onnx__attribute_proto__descriptor, bytes, &message));
    *attribute = (Onnx__AttributeProto *)message;
    return message ? RVG_OK : RVG_FAIL(RVG_INVALID, "an attribute is damaged");
}

bool onnx_is_default_domain(const char *domain)
{
    return !domain || !*domain || !strcmp(domain, "ai.onnx");
}

int64_t onnx_default_opset(Onnx__OperatorSetIdProto *const *opsets, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (onnx_is_default_domain(opsets[i]->domain))
            return opsets[i]->version;
    return 0;
}

rvg_status onnx_parse_file(struct onnx_model *model, struct file_bytes file)
{
    ProtobufCMessage *message;

    RVG_TRY(parse(model->arena, &onnx__model_proto__descriptor,
                  (ProtobufCBinaryData){file.size, (uint8_t *)file.bytes}, &message));
    model->proto = (Onnx__ModelProto *)message;
    return model->proto && model->proto->graph ? RVG_OK : refuse_as_no_model(file);
}
