/* The part of ONNX Runtime's C ABI that the provider uses. No wheel of ONNX Runtime has its
 * headers, nor has Debian a release that is recent enough, so `pip install` could not build with
 * them.
 *
 * The ABI is tables of functions, which only ever grow at their ends. To call another function, add
 * it with its place in onnxruntime_c_api.h. tests/test_abi.py compares all this with that header.
 */
#ifndef ONNXRUNTIME_ABI_H
#define ONNXRUNTIME_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Nothing later is used, so one build serves every release from 1.23 on. */
enum { PLUGIN_API_VERSION = 23 };

typedef struct OrtAllocator OrtAllocator;
typedef struct OrtApi OrtApi;
typedef struct OrtApiBase OrtApiBase;
typedef struct OrtDataTransferImpl OrtDataTransferImpl;
typedef struct OrtEnv OrtEnv;
typedef struct OrtEp OrtEp;
typedef struct OrtEpApi OrtEpApi;
typedef struct OrtEpDevice OrtEpDevice;
typedef struct OrtEpFactory OrtEpFactory;
typedef struct OrtEpGraphSupportInfo OrtEpGraphSupportInfo;
typedef struct OrtExternalInitializerInfo OrtExternalInitializerInfo;
typedef struct OrtGraph OrtGraph;
typedef struct OrtHardwareDevice OrtHardwareDevice;
typedef struct OrtKernelContext OrtKernelContext;
typedef struct OrtKeyValuePairs OrtKeyValuePairs;
typedef struct OrtLogger OrtLogger;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtModelEditorApi OrtModelEditorApi;
typedef struct OrtNode OrtNode;
typedef struct OrtNodeComputeContext OrtNodeComputeContext;
typedef struct OrtNodeComputeInfo OrtNodeComputeInfo;
typedef struct OrtNodeFusionOptions OrtNodeFusionOptions;
typedef struct OrtOpAttr OrtOpAttr;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtSession OrtSession;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtStatus OrtStatus;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtTypeInfo OrtTypeInfo;
typedef struct OrtValue OrtValue;
typedef struct OrtValueInfo OrtValueInfo;

typedef enum {
    ORT_FAIL = 1,
    ORT_INVALID_ARGUMENT = 2,
} OrtErrorCode;

typedef enum {
    ORT_LOGGING_LEVEL_VERBOSE = 0,
    ORT_LOGGING_LEVEL_INFO = 1,
    ORT_LOGGING_LEVEL_WARNING = 2,
} OrtLoggingLevel;

typedef enum {
    OrtHardwareDeviceType_CPU = 0,
} OrtHardwareDeviceType;

typedef enum {
    ORT_OP_ATTR_INT = 1,
    ORT_OP_ATTR_INTS = 2,
    ORT_OP_ATTR_FLOAT = 3,
    ORT_OP_ATTR_FLOATS = 4,
    ORT_OP_ATTR_STRING = 5,
    ORT_OP_ATTR_STRINGS = 6,
    ORT_OP_ATTR_GRAPH = 7,
    ORT_OP_ATTR_TENSOR = 8,
} OrtOpAttrType;

typedef enum {
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT = 1,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8 = 2,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8 = 3,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16 = 4,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16 = 5,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32 = 6,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64 = 7,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL = 9,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16 = 10,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE = 11,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32 = 12,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64 = 13,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16 = 16,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN = 17,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2 = 19,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4 = 21,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4 = 22,
} ONNXTensorElementDataType;

/* What ONNX Runtime gives. In a union, AT puts a function at its place in the table. */
#define AT(place, ...)               \
    struct {                         \
        void *before_##place[place]; \
        __VA_ARGS__;                 \
    }

struct OrtApiBase {
    const OrtApi *(*GetApi)(uint32_t);
};

/* clang-format off */
struct OrtApi { union {
    OrtStatus *(*CreateStatus)(OrtErrorCode, const char *);
    AT(2, const char *(*GetErrorMessage)(const OrtStatus *));
    AT(3, OrtStatus *(*CreateEnv)(OrtLoggingLevel, const char *, OrtEnv **));
    AT(8, OrtStatus *(*CreateSessionFromArray)(const OrtEnv *, const void *, size_t,
                                               const OrtSessionOptions *, OrtSession **));
    AT(9, OrtStatus *(*Run)(OrtSession *, const OrtRunOptions *, const char *const *,
                            const OrtValue *const *, size_t, const char *const *, size_t,
                            OrtValue **));
    AT(10, OrtStatus *(*CreateSessionOptions)(OrtSessionOptions **));
    AT(24, OrtStatus *(*SetIntraOpNumThreads)(OrtSessionOptions *, int));
    AT(51, OrtStatus *(*GetTensorMutableData)(OrtValue *, void **));
    AT(55, OrtStatus *(*CastTypeInfoToTensorInfo)(const OrtTypeInfo *,
                                                  const OrtTensorTypeAndShapeInfo **));
    AT(60, OrtStatus *(*GetTensorElementType)(const OrtTensorTypeAndShapeInfo *,
                                              ONNXTensorElementDataType *));
    AT(61, OrtStatus *(*GetDimensionsCount)(const OrtTensorTypeAndShapeInfo *, size_t *));
    AT(62, OrtStatus *(*GetDimensions)(const OrtTensorTypeAndShapeInfo *, int64_t *, size_t));
    AT(63, OrtStatus *(*GetSymbolicDimensions)(const OrtTensorTypeAndShapeInfo *, const char **,
                                               size_t));
    AT(65, OrtStatus *(*GetTensorTypeAndShape)(const OrtValue *, OrtTensorTypeAndShapeInfo **));
    AT(90, OrtStatus *(*KernelContext_GetInput)(const OrtKernelContext *, size_t,
                                                const OrtValue **));
    AT(91, OrtStatus *(*KernelContext_GetOutput)(OrtKernelContext *, size_t, const int64_t *,
                                                 size_t, OrtValue **));
    AT(92, void (*ReleaseEnv)(OrtEnv *));
    AT(93, void (*ReleaseStatus)(OrtStatus *));
    AT(95, void (*ReleaseSession)(OrtSession *));
    AT(96, void (*ReleaseValue)(OrtValue *));
    AT(99, void (*ReleaseTensorTypeAndShapeInfo)(OrtTensorTypeAndShapeInfo *));
    AT(100, void (*ReleaseSessionOptions)(OrtSessionOptions *));
    AT(211, OrtStatus *(*CreateOpAttr)(const char *, const void *, int, OrtOpAttrType,
                                       OrtOpAttr **));
    AT(212, void (*ReleaseOpAttr)(OrtOpAttr *));
    AT(247, OrtStatus *(*Logger_LogMessage)(const OrtLogger *, OrtLoggingLevel, const char *,
                                            const char *, int, const char *));
    AT(272, OrtStatus *(*ReadOpAttr)(const OrtOpAttr *, OrtOpAttrType, void *, size_t, size_t *));
    AT(274, OrtStatus *(*KernelContext_ParallelFor)(const OrtKernelContext *,
                                                    void (*)(void *, size_t), size_t, size_t,
                                                    void *));
    AT(279, OrtStatus *(*AddExternalInitializersFromFilesInMemory)(
                OrtSessionOptions *, const char *const *, char *const *, const size_t *, size_t));
    AT(289, OrtStatus *(*GetValueInfoName)(const OrtValueInfo *, const char **));
    AT(290, OrtStatus *(*GetValueInfoTypeInfo)(const OrtValueInfo *, const OrtTypeInfo **));
    AT(291, const OrtModelEditorApi *(*GetModelEditorApi)(void));
    AT(297, const char *(*GetKeyValue)(const OrtKeyValuePairs *, const char *));
    AT(298, void (*GetKeyValuePairs)(const OrtKeyValuePairs *, const char *const **,
                                     const char *const **, size_t *));
    AT(300, void (*ReleaseKeyValuePairs)(OrtKeyValuePairs *));
    AT(307, OrtHardwareDeviceType (*HardwareDevice_Type)(const OrtHardwareDevice *));
    AT(317, const OrtEpApi *(*GetEpApi)(void));
    AT(323, OrtStatus *(*ValueInfo_GetValueProducer)(const OrtValueInfo *, const OrtNode **,
                                                     size_t *));
    AT(326, OrtStatus *(*ValueInfo_GetInitializerValue)(const OrtValueInfo *, const OrtValue **));
    AT(327, OrtStatus *(*ValueInfo_GetExternalInitializerInfo)(const OrtValueInfo *,
                                                               OrtExternalInitializerInfo **));
    AT(330, OrtStatus *(*ValueInfo_IsGraphOutput)(const OrtValueInfo *, bool *));
    AT(331, OrtStatus *(*ValueInfo_IsConstantInitializer)(const OrtValueInfo *, bool *));
    AT(334, OrtStatus *(*Graph_GetModelPath)(const OrtGraph *, const char **));
    AT(335, OrtStatus *(*Graph_GetOnnxIRVersion)(const OrtGraph *, int64_t *));
    AT(336, OrtStatus *(*Graph_GetNumOperatorSets)(const OrtGraph *, size_t *));
    AT(337, OrtStatus *(*Graph_GetOperatorSets)(const OrtGraph *, const char **, int64_t *,
                                                size_t));
    AT(338, OrtStatus *(*Graph_GetNumInputs)(const OrtGraph *, size_t *));
    AT(339, OrtStatus *(*Graph_GetInputs)(const OrtGraph *, const OrtValueInfo **, size_t));
    AT(340, OrtStatus *(*Graph_GetNumOutputs)(const OrtGraph *, size_t *));
    AT(341, OrtStatus *(*Graph_GetOutputs)(const OrtGraph *, const OrtValueInfo **, size_t));
    AT(342, OrtStatus *(*Graph_GetNumInitializers)(const OrtGraph *, size_t *));
    AT(343, OrtStatus *(*Graph_GetInitializers)(const OrtGraph *, const OrtValueInfo **, size_t));
    AT(344, OrtStatus *(*Graph_GetNumNodes)(const OrtGraph *, size_t *));
    AT(345, OrtStatus *(*Graph_GetNodes)(const OrtGraph *, const OrtNode **, size_t));
    AT(346, OrtStatus *(*Graph_GetParentNode)(const OrtGraph *, const OrtNode **));
    AT(348, OrtStatus *(*Node_GetId)(const OrtNode *, size_t *));
    AT(349, OrtStatus *(*Node_GetName)(const OrtNode *, const char **));
    AT(350, OrtStatus *(*Node_GetOperatorType)(const OrtNode *, const char **));
    AT(351, OrtStatus *(*Node_GetDomain)(const OrtNode *, const char **));
    AT(353, OrtStatus *(*Node_GetNumInputs)(const OrtNode *, size_t *));
    AT(354, OrtStatus *(*Node_GetInputs)(const OrtNode *, const OrtValueInfo **, size_t));
    AT(355, OrtStatus *(*Node_GetNumOutputs)(const OrtNode *, size_t *));
    AT(356, OrtStatus *(*Node_GetOutputs)(const OrtNode *, const OrtValueInfo **, size_t));
    AT(357, OrtStatus *(*Node_GetNumImplicitInputs)(const OrtNode *, size_t *));
    AT(358, OrtStatus *(*Node_GetImplicitInputs)(const OrtNode *, const OrtValueInfo **, size_t));
    AT(359, OrtStatus *(*Node_GetNumAttributes)(const OrtNode *, size_t *));
    AT(360, OrtStatus *(*Node_GetAttributes)(const OrtNode *, const OrtOpAttr **, size_t));
    AT(361, OrtStatus *(*Node_GetAttributeByName)(const OrtNode *, const char *,
                                                  const OrtOpAttr **));
    AT(362, OrtStatus *(*OpAttr_GetTensorAttributeAsOrtValue)(const OrtOpAttr *, OrtValue **));
    AT(363, OrtStatus *(*OpAttr_GetType)(const OrtOpAttr *, OrtOpAttrType *));
    AT(364, OrtStatus *(*OpAttr_GetName)(const OrtOpAttr *, const char **));
    AT(365, OrtStatus *(*Node_GetNumSubgraphs)(const OrtNode *, size_t *));
    AT(366, OrtStatus *(*Node_GetSubgraphs)(const OrtNode *, const OrtGraph **, size_t,
                                            const char **));
    AT(368, OrtStatus *(*Node_GetEpName)(const OrtNode *, const char **));
    AT(369, void (*ReleaseExternalInitializerInfo)(OrtExternalInitializerInfo *));
    AT(370, const char *(*ExternalInitializerInfo_GetFilePath)(const OrtExternalInitializerInfo *));
    AT(378, OrtStatus *(*GetTensorData)(const OrtValue *, const void **));
    AT(379, OrtStatus *(*GetSessionOptionsConfigEntries)(const OrtSessionOptions *,
                                                         OrtKeyValuePairs **));
}; };

struct OrtEpApi { union {
    OrtStatus *(*CreateEpDevice)(OrtEpFactory *, const OrtHardwareDevice *,
                                 const OrtKeyValuePairs *, const OrtKeyValuePairs *,
                                 OrtEpDevice **);
    AT(2, OrtStatus *(*EpGraphSupportInfo_AddNodesToFuse)(
              OrtEpGraphSupportInfo *, const OrtNode *const *, size_t,
              const OrtNodeFusionOptions *));
}; };

struct OrtModelEditorApi { union {
    AT(6, OrtStatus *(*CreateNode)(const char *, const char *, const char *, const char *const *,
                                   size_t, const char *const *, size_t, OrtOpAttr **, size_t,
                                   OrtNode **));
}; };
/* clang-format on */

/* What the provider gives. It leaves the optional functions null, with room for later releases'. */
enum { OPTIONAL_FUNCTIONS = 32 };

struct OrtEpFactory {
    uint32_t ort_version_supported;
    const char *(*GetName)(const OrtEpFactory *);
    const char *(*GetVendor)(const OrtEpFactory *);
    OrtStatus *(*GetSupportedDevices)(OrtEpFactory *, const OrtHardwareDevice *const *, size_t,
                                      OrtEpDevice **, size_t, size_t *);
    OrtStatus *(*CreateEp)(OrtEpFactory *, const OrtHardwareDevice *const *,
                           const OrtKeyValuePairs *const *, size_t, const OrtSessionOptions *,
                           const OrtLogger *, OrtEp **);
    void (*ReleaseEp)(OrtEpFactory *, OrtEp *);
    uint32_t (*GetVendorId)(const OrtEpFactory *);
    const char *(*GetVersion)(const OrtEpFactory *);
    void *validate_compiled_model;
    OrtStatus *(*CreateAllocator)(OrtEpFactory *, const OrtMemoryInfo *, const OrtKeyValuePairs *,
                                  OrtAllocator **);
    void *release_allocator;
    OrtStatus *(*CreateDataTransfer)(OrtEpFactory *, OrtDataTransferImpl **);
    bool (*IsStreamAware)(const OrtEpFactory *);
    void *optional[OPTIONAL_FUNCTIONS];
};

struct OrtEp {
    uint32_t ort_version_supported;
    const char *(*GetName)(const OrtEp *);
    OrtStatus *(*GetCapability)(OrtEp *, const OrtGraph *, OrtEpGraphSupportInfo *);
    OrtStatus *(*Compile)(OrtEp *, const OrtGraph **, const OrtNode **, size_t,
                          OrtNodeComputeInfo **, OrtNode **);
    void (*ReleaseNodeComputeInfos)(OrtEp *, OrtNodeComputeInfo **, size_t);
    void *optional[OPTIONAL_FUNCTIONS];
};

struct OrtNodeComputeInfo {
    uint32_t ort_version_supported;
    OrtStatus *(*CreateState)(OrtNodeComputeInfo *, OrtNodeComputeContext *, void **);
    OrtStatus *(*Compute)(OrtNodeComputeInfo *, void *, OrtKernelContext *);
    void (*ReleaseState)(OrtNodeComputeInfo *, void *);
};

struct OrtNodeFusionOptions {
    uint32_t ort_version_supported;
    bool drop_constant_initializers;
};

#endif
