#include "onnxruntime/ort.h"

#include <limits.h>
#include <stdarg.h>
#include <string.h>

const OrtApi *ort;

rvg_status from_ort(OrtStatus *status)
{
    if (!status)
        return RVG_OK;
    rvg_set_error("%s", ort->GetErrorMessage(status));
    ort->ReleaseStatus(status);
    return RVG_SYSTEM_ERROR;
}

OrtStatus *to_ort(rvg_status status)
{
    if (status == RVG_OK)
        return NULL;
    rvg_locate_error(PROVIDER_NAME);
    return ort->CreateStatus(status == RVG_INVALID ? ORT_INVALID_ARGUMENT : ORT_FAIL,
                             rvg_last_error());
}

const char *name_of(const OrtValueInfo *value)
{
    const char *name;

    return value && ORT(GetValueInfoName, value, &name) == RVG_OK ? name : "";
}

bool is_constant(const OrtValueInfo *value)
{
    bool constant;

    return value && ORT(ValueInfo_IsConstantInitializer, value, &constant) == RVG_OK && constant;
}

size_t place_among(struct values values, const char *name)
{
    for (size_t i = 0; i < values.count; i++)
        if (strcmp(name_of(values.items[i]), name) == 0)
            return i;
    return UNBOUND;
}

#define TYPE(onnx, ours) [ONNX_TENSOR_ELEMENT_DATA_TYPE_##onnx] = {RVG_##ours}
#define CONSTANT_TYPE(onnx, of_its_size) \
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_##onnx] = {RVG_##of_its_size, true}

static const struct {
    rvg_dtype dtype;
    bool is_only_constant;
} types[] = {TYPE(FLOAT, F32),
             TYPE(FLOAT16, F16),
             TYPE(BFLOAT16, BF16),
             TYPE(INT32, S32),
             TYPE(INT64, S64),
             TYPE(INT8, S8),
             TYPE(UINT8, U8),
             TYPE(INT4, S4),
             TYPE(UINT4, U4),
             TYPE(BOOL, BOOLEAN),
             TYPE(FLOAT8E4M3FN, F8_E4M3),
             TYPE(FLOAT8E5M2, F8_E5M2),
             CONSTANT_TYPE(DOUBLE, S64),
             CONSTANT_TYPE(UINT64, S64),
             CONSTANT_TYPE(UINT32, S32),
             CONSTANT_TYPE(INT16, F16),
             CONSTANT_TYPE(UINT16, F16)};

static rvg_status read_type(const OrtTensorTypeAndShapeInfo *info, bool is_port,
                            struct tensor_type *type)
{
    size_t rank;

    ORT_TRY(GetTensorElementType, info, &type->code);
    ORT_TRY(GetDimensionsCount, info, &rank);
    if ((size_t)type->code >= COUNT_OF(types) || !types[type->code].dtype ||
        (is_port && types[type->code].is_only_constant) || rank > RVG_MAX_RANK)
        return RVG_FAIL(RVG_UNSUPPORTED, "it has a tensor of ONNX type %d and rank %zu",
                        (int)type->code, rank);
    type->desc = (rvg_tensor_desc){types[type->code].dtype, (int)rank};
    return ORT(GetDimensions, info, type->desc.dims, rank);
}

/* The importer keeps the images of that domain in the plain layout, and ONNX Runtime does not. */
static bool is_blocked(const OrtValueInfo *value)
{
    const OrtNode *producer = NULL;
    const char *domain, *type;

    return ORT(ValueInfo_GetValueProducer, value, &producer, NULL) == RVG_OK && producer &&
           ORT(Node_GetDomain, producer, &domain) == RVG_OK &&
           ORT(Node_GetOperatorType, producer, &type) == RVG_OK &&
           strcmp(domain, "com.microsoft.nchwc") == 0 && strcmp(type, "ReorderOutput") != 0;
}

rvg_status type_of_value(const OrtValueInfo *value, struct tensor_type *type)
{
    const OrtTensorTypeAndShapeInfo *info = NULL;
    const OrtTypeInfo *any;

    if (ORT(GetValueInfoTypeInfo, value, &any) != RVG_OK ||
        ORT(CastTypeInfoToTensorInfo, any, &info) != RVG_OK || !info)
        return RVG_FAIL(RVG_UNSUPPORTED, "'%s' is not known to be a tensor", name_of(value));
    if (is_blocked(value))
        return RVG_FAIL(RVG_UNSUPPORTED, "'%s' has its channels in blocks", name_of(value));
    RVG_TRY(read_type(info, true, type));
    ORT_TRY(GetSymbolicDimensions, info, type->axis_names, type->desc.rank);
    if (type->desc.rank == 0 && !is_constant(value)) /* 1.23 cannot tell a scalar from no shape */
        type->desc.rank = RVG_UNKNOWN;
    return RVG_OK;
}

bool can_be_port(const OrtValueInfo *value)
{
    return type_of_value(value, &(struct tensor_type){0}) == RVG_OK;
}

rvg_status read_tensor(const OrtValue *value, struct tensor_type *type, const void **data)
{
    OrtTensorTypeAndShapeInfo *info;

    ORT_TRY(GetTensorTypeAndShape, value, &info);
    rvg_status status = read_type(info, false, type);

    ort->ReleaseTensorTypeAndShapeInfo(info);
    return status == RVG_OK ? ORT(GetTensorData, value, data) : status;
}

bool is_aligned(const void *data, rvg_dtype dtype)
{
    return (uintptr_t)data * CHAR_BIT % rvg_dtype_bits(dtype) == 0;
}

rvg_status read_attribute(struct arena *arena, const OrtOpAttr *attribute, OrtOpAttrType type,
                          char **bytes, size_t *size)
{
    *size = 0;
    ort->ReleaseStatus(ort->ReadOpAttr(attribute, type, NULL, 0, size)); /* fails, with the size */
    RVG_TRY(NEW(arena, *bytes, *size + 1));
    return ORT(ReadOpAttr, attribute, type, *bytes, *size, size);
}

int folder_length(const char *path)
{
    const char *slash = path ? strrchr(path, '/') : NULL;

    return slash ? (int)(slash + 1 - path) : 0;
}

void say(const OrtLogger *logger, OrtLoggingLevel level, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    ort->ReleaseStatus(ort->Logger_LogMessage(logger, level, text, PROVIDER_NAME, 0, "provider"));
}
