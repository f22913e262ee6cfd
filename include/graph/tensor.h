/* Data types and logical tensors. */
#ifndef GRAPH_TENSOR_H
#define GRAPH_TENSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "literals.h"
#include "status.h"

enum { RVG_MAX_RANK = 8, RVG_UNKNOWN = -1 };

/* The support table says which of these each primitive computes with. */
typedef enum rvg_dtype {
    RVG_DTYPE_UNKNOWN,
    RVG_F32,
    RVG_F16,
    RVG_BF16,
    RVG_F8_E5M2,
    RVG_F8_E4M3,
    RVG_S32,
    RVG_S8,
    RVG_U8,
    RVG_S4,
    RVG_U4,
    RVG_BOOLEAN, /* one byte, 0 or 1 */
    RVG_S64,
    RVG_DTYPE_COUNT,
} rvg_dtype;

typedef enum rvg_layout {
    RVG_LAYOUT_DENSE,   /* row-major; `strides` is not read */
    RVG_LAYOUT_STRIDED, /* `strides` holds */
    RVG_LAYOUT_ANY,     /* for an output: the compiler chooses, and the program tells the strides */
} rvg_layout;

/* A logical tensor. The rank, or any dimension, may be RVG_UNKNOWN until it is compiled. A
 * dimension may also be open until it runs: see dims.h. */
typedef struct rvg_tensor_desc {
    rvg_dtype dtype;
    int rank;
    int64_t dims[RVG_MAX_RANK];
    rvg_layout layout;
    int64_t strides[RVG_MAX_RANK]; /* in elements, not negative */
} rvg_tensor_desc;

/* A logical tensor with its memory, which is aligned to one element. */
typedef struct rvg_tensor {
    rvg_tensor_desc desc;
    void *data;
} rvg_tensor;

/* A dense tensor: RVG_DESC(RVG_F32, 1, 3, 224, 224). */
#ifndef __cplusplus
#define RVG_DESC(type, ...)                                                        \
    ((rvg_tensor_desc){.dtype = (type),                                            \
                       .rank = sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), \
                       .dims = {__VA_ARGS__}})
#else
#define RVG_DESC(type, ...) (*RVG_ARRAY(rvg_tensor_desc, rvg_make_desc(type, __VA_ARGS__)))

extern "C++" template <class... Dims> rvg_tensor_desc rvg_make_desc(rvg_dtype dtype, Dims... dims)
{
    return {dtype, sizeof...(dims), {static_cast<int64_t>(dims)...}, RVG_LAYOUT_DENSE, {0}};
}
#endif

/* The name that patterns and messages use, such as "f32". */
RVG_API const char *rvg_dtype_name(rvg_dtype dtype);
RVG_API int rvg_dtype_bits(rvg_dtype dtype);

/* The number of elements; RVG_UNKNOWN if a dimension is unknown or open. */
RVG_API int64_t rvg_desc_elements(const rvg_tensor_desc *desc);

/* The bytes from the first element through the last, with open dimensions at their upper bounds;
 * 0 while the shape is unknown. */
RVG_API size_t rvg_desc_bytes(const rvg_tensor_desc *desc);

/* Text such as "f32[?,<=512,384]", returned by value so that it can stand in an argument list. */
typedef struct rvg_desc_text {
    char text[16 + 21 * RVG_MAX_RANK];
} rvg_desc_text;
RVG_API rvg_desc_text rvg_desc_format(const rvg_tensor_desc *desc);

#endif
