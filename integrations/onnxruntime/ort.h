/* ONNX Runtime's C API, with rvgraph's statuses. */
#ifndef ONNXRUNTIME_ORT_H
#define ONNXRUNTIME_ORT_H

#include <graph/rvgraph.h>

#include "base/arena.h"
#include "base/util.h"
#include "onnxruntime/abi.h"

#define PROVIDER_NAME "rvgraph"

extern const OrtApi *ort;

/* Each takes over the failure, with its message. */
rvg_status from_ort(OrtStatus *status);
OrtStatus *to_ort(rvg_status status);

#define ORT(function, ...) from_ort(ort->function(__VA_ARGS__))
#define ORT_TRY(...) RVG_TRY(ORT(__VA_ARGS__))

/* Fills a VEC from a pair such as Node_GetNumInputs and Node_GetInputs.
 */
#define ORT_LIST(arena, list, Owner, Items, owner)                      \
    do {                                                                \
        ORT_TRY(Owner##_GetNum##Items, owner, &(list).count);           \
        RVG_TRY(NEW(arena, (list).items, (list).count));                \
        ORT_TRY(Owner##_Get##Items, owner, (list).items, (list).count); \
        (list).capacity = (list).count;                                 \
    } while (0)

struct nodes {
    const OrtNode **items;
    size_t count, capacity;
};

/* An optional one that is left out is null. */
struct values {
    const OrtValueInfo **items;
    size_t count, capacity;
};

#define UNBOUND SIZE_MAX

/* UNBOUND if none has the name. */
size_t place_among(struct values values, const char *name);

/* "" for null. */
const char *name_of(const OrtValueInfo *value);
bool is_constant(const OrtValueInfo *value);

struct tensor_type {
    ONNXTensorElementDataType code;
    rvg_tensor_desc desc; /* with an unknown rank or dimensions where ONNX Runtime knows none */
    const char
        *axis_names[RVG_MAX_RANK]; /* from type_of_value; null or empty where there is none */
};

/* RVG_UNSUPPORTED for what is not a tensor of a type and rank that rvgraph has. */
rvg_status type_of_value(const OrtValueInfo *value, struct tensor_type *type);
bool can_be_port(const OrtValueInfo *value);

/* It also reads the types that the importer has only for constants, each as one of its size. */
rvg_status read_tensor(const OrtValue *value, struct tensor_type *type, const void **data);

/* Kernels need memory that is aligned to one element, and ONNX Runtime does not. */
bool is_aligned(const void *data, rvg_dtype dtype);

/* An attribute's bytes, with a zero after them. */
rvg_status read_attribute(struct arena *arena, const OrtOpAttr *attribute, OrtOpAttrType type,
                          char **bytes, size_t *size);

/* Up to and including the last slash. */
int folder_length(const char *path);

void say(const OrtLogger *logger, OrtLoggingLevel level, const char *format, ...) RVG_PRINTF(3);

#endif
