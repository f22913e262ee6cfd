/* What a primitive computes: a record with no pointers and no padding, whose unused bytes are zero.
 * It is the cache key, and the record in a compiled file.
 *
 * Each kind has fixed argument slots, listed here. The operands and stores of its post-ops follow
 * them. The destination is whatever `attributes.post` stores; stores[0] always exists, and gives
 * the dims of the result. No dimension of the result is 0. */
#ifndef PRIMITIVES_DESCRIPTOR_H
#define PRIMITIVES_DESCRIPTOR_H

#include <graph/context.h>

#include "primitives/memory_desc.h"
#include "primitives/post_ops.h"

/* X(KIND, name). Each has a `name_class` in its own folder or file. */
#define PRIMITIVE_KINDS(X)                \
    X(CONVOLUTION, convolution)           \
    X(WEIGHTS_GRADIENT, weights_gradient) \
    X(MATMUL, matmul)                     \
    X(INNER_PRODUCT, inner_product)       \
    X(POOLING, pooling)                   \
    X(ROI_ALIGN, roi_align)               \
    X(LRN, lrn)                           \
    X(ELTWISE, eltwise)                   \
    X(BINARY, binary)                     \
    X(SOFTMAX, softmax)                   \
    X(NORMALIZATION, normalization)       \
    X(REDUCTION, reduction)               \
    X(REORDER, reorder)                   \
    X(CONCAT, concat)                     \
    X(SHUFFLE, shuffle)                   \
    X(GATHER, gather)                     \
    X(SCATTER, scatter)                   \
    X(ATTENTION, attention)               \
    X(TOP_K, top_k)                       \
    X(SUPPRESSION, suppression)           \
    X(CUMULATION, cumulation)             \
    X(NONZERO, nonzero)                   \
    X(SPARSE_MATMUL, sparse_matmul)

#define AS_ENUMERATOR(KIND, name) PRIMITIVE_##KIND,
enum primitive_kind { PRIMITIVE_KINDS(AS_ENUMERATOR) PRIMITIVE_KIND_COUNT };
#undef AS_ENUMERATOR

enum { MAX_ARGS = 56, MAX_SPATIAL = 3 };

/* A sliding window over the spatial axes of [N, C, spatial...], of which there are 1 to 3.
 * A dilation of 1 is dense. The last window may hang over `pad_end`, when sizes were rounded up. */
struct window {
    int64_t size[MAX_SPATIAL], stride[MAX_SPATIAL], dilation[MAX_SPATIAL];
    int64_t pad_begin[MAX_SPATIAL], pad_end[MAX_SPATIAL];
};

/* A convolution or matmul of s8 or u8 operands has the exact s32 result
 *     sum((source - source zero) * (weights - weights zero)),
 * in which padding adds nothing. It has no bias. Each zero is optional, and has its operand's type:
 * the source's has dims [1], and the weights' has one element, in any stride, for each output
 * channel or column. */

/* Source [N, C, spatial...], weights [O, C / groups, spatial...], and an optional bias [O]. */
enum { CONV_SOURCE, CONV_WEIGHTS, CONV_BIAS, CONV_SOURCE_ZERO, CONV_WEIGHTS_ZERO, CONV_SLOTS };
struct convolution_params {
    struct window window;
    int64_t groups;
};

/* The result is the gradient of a convolution's weights. Its params are that convolution's. */
enum { GRADIENT_SOURCE, GRADIENT_OF_RESULT, GRADIENT_SLOTS };

/* [batch..., M, K] x [batch..., K, N], and an optional bias with the result's dims. Batch dims are
 * equal, so a broadcast is a stride of 0. An inner product has rank 2 and constant weights.
 *
 * With a scale, the source is a float and the weights are 8- or 4-bit integers that stand for
 * (weights - zero) * scale. The scale is a float, the optional zero is s8 or u8, and both are
 * [batch..., G, N] in any strides: K is G equal groups. */
enum {
    MATMUL_SOURCE,
    MATMUL_WEIGHTS,
    MATMUL_BIAS,
    MATMUL_SOURCE_ZERO,
    MATMUL_WEIGHTS_ZERO,
    MATMUL_WEIGHTS_SCALE,
    MATMUL_SLOTS
};
struct matmul_params {
    int32_t weights_zero;     /* of all scaled weights, in place of the slot */
    uint32_t may_round_to_s8; /* with a scale: the source may be as coarse as 8 bits by groups */
};

/* A matmul of floats whose batch shares one matrix of weights, which are as matmul/sparse.h lays
 * them out. NaN and infinity spread as if the zeros were multiplied. */
enum { SPARSE_MATMUL_SLOTS = MATMUL_WEIGHTS + 1 };

/* The slot of every kind below that has one source. Eltwise and binary have none: they are chains
 * alone, and a binary one reads more than one argument. */
enum { SOURCE, SOURCE_SLOTS };

enum pooling_algorithm { POOL_MAX, POOL_AVERAGE_WITH_PADDING, POOL_AVERAGE_WITHOUT_PADDING };
struct pooling_params {
    struct window window;
    int64_t algorithm;
};

/* The op RoiAlign, of a source [N, C, H, W], f32 boxes [R, 4] and the image of each, [R]. */
enum { ROI_SOURCE, ROI_BOXES, ROI_IMAGES, ROI_SLOTS };
struct roi_align_params {
    float scale;
    uint16_t samples; /* of a bin, along each axis; 0 for as many as it has pixels */
    uint8_t is_half_pixel, takes_maximum;
};

/* x / (k + alpha / size * sum of squares)^beta, over channels c - (size - 1) / 2 to c + size / 2.
 */
struct lrn_params {
    int32_t size;
    float alpha, beta, k;
};

/* Of inner(source), as are a normalisation and a reduction. */
struct softmax_params {
    uint32_t axes; /* bit i stands for axis i */
    uint32_t logarithm;
    uint32_t masked_row_is_zero; /* else a row that is all -inf gives NaN */
};

/* Layer, RMS and group normalisation of inner(source) over `axes`. Scale and shift have the
 * source's dims; the mean and variance are written, and have size 1 on `axes`. All four are
 * optional. */
enum { NORM_SOURCE, NORM_SCALE, NORM_SHIFT, NORM_MEAN, NORM_VARIANCE, NORM_SLOTS };
struct normalization_params {
    uint32_t axes;
    uint32_t centred; /* 0 for RMS normalisation */
    float epsilon;
};

/* Over the axes where the result has size 1 and the source has not. */
enum reduction_algorithm {
    REDUCE_SUM,
    REDUCE_MEAN,
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_PRODUCT,
    REDUCE_L1,
    REDUCE_L2
};
struct reduction_params {
    int64_t algorithm;
};

/* A cumulation has a reduction's params, and a rank of 2 or more. It gives the running sum or
 * product along the last axis, in order, and in f32 for any floats. */

/* Reorder, concat and shuffle copy the source to a destination of the same dims and type. A concat
 * copies one part into its slice. A shuffle swaps two axes that are then read as one. */

/* The result is data's dims with `axis` replaced by those of the indices (s32 or s64). A negative
 * index counts from the end, and one out of range is a fault.
 *
 * Weights have the dims of the indices. The first axis of both then counts taps, and is not in the
 * result, which is the weighted sum of the taps, in f32. If they are matrices, a second such pair
 * may resample a second axis at once.
 *
 * With a scale, the axis is 0, and the data is a matmul's scaled weights, transposed. */
enum {
    GATHER_DATA,
    GATHER_INDICES,
    GATHER_WEIGHTS,
    GATHER_SECOND_INDICES,
    GATHER_SECOND_WEIGHTS,
    GATHER_ZERO,
    GATHER_SCALE,
    GATHER_SLOTS
};
struct gather_params {
    int32_t axis, second_axis;
    int64_t data_zero; /* of all scaled data, in place of the slot */
};

/* The s32 positions at which a vector of bytes is not 0, with room for all, and their s64 count,
 * which is written. */
enum { NONZERO_MASK, NONZERO_COUNT, NONZERO_SLOTS };

/* The data, with updates in some places. The indices are s32 or s64, and one out of range is a
 * fault. The result may be the data's own memory, and then only the updates move. */
enum { SCATTER_DATA, SCATTER_UPDATES, SCATTER_INDICES, SCATTER_SLOTS };
enum scatter_mode {
    /* Each entry of axis 0 has an index, or 0 if they are absent, from which its updates run along
     * `axis`. There the result may be longer than the data, and begins as zeros past it. */
    SCATTER_LINEAR,
    SCATTER_CIRCULAR, /* likewise, but they wrap around */
    /* As ONNX's ScatterElements and ScatterND. The updates apply in row-major order. */
    SCATTER_ELEMENTS,
    SCATTER_TUPLES,
};
/* What an update does to the element in its place. */
enum scatter_reduction { SCATTER_REPLACE, SCATTER_ADD, SCATTER_MUL, SCATTER_MAX, SCATTER_MIN };
struct scatter_params {
    uint32_t mode, axis, reduction;
};

/* The best elements along the last axis, in order, and their s64 indices, which are written.
 * Without that slot, the result is the indices. Among equals the earlier is better. The rank is 2
 * or more. */
enum { TOP_K_SOURCE, TOP_K_INDICES, TOP_K_SLOTS };
struct top_k_params {
    uint32_t smallest, nan_is_best; /* else NaN is the worst */
};

/* The op NonMaxSuppression, of scores [images, classes, boxes] and boxes [images, boxes, 4]. The
 * other slots are scalars: floats, of which the second is optional, and then two s64. The count is
 * written. No class gets more than an even share of the result's rows. */
enum {
    SUPPRESSION_SCORES,
    SUPPRESSION_BOXES,
    SUPPRESSION_OVERLAP_THRESHOLD,
    SUPPRESSION_SCORE_THRESHOLD,
    SUPPRESSION_LIMIT,
    SUPPRESSION_COUNT,
    SUPPRESSION_SLOTS
};
struct suppression_params {
    uint32_t has_centres; /* a box is a centre and a size, and not two corners */
};

/* The op Attention. The query, key and value are [batch, heads, tokens, channels]. The lengths are
 * [batch], and the mask has the query's dims but for the last; both are optional. */
enum {
    ATTENTION_QUERY,
    ATTENTION_KEY,
    ATTENTION_VALUE,
    ATTENTION_LENGTHS,
    ATTENTION_MASK,
    ATTENTION_SLOTS
};
enum causality { CAUSAL_NONE, CAUSAL_TOP_LEFT, CAUSAL_BOTTOM_RIGHT, CAUSAL_RIGHT_PADDED };
enum attention_mode { ATTENTION_INF_AS_ZERO, ATTENTION_PLAIN, ATTENTION_NAN_AS_ZERO };
struct attention_params {
    float scale, softcap;
    uint32_t causality, window, mode;
};

struct attributes {
    /* The chain before a fold, in a kind that has one. `inner_value` is what goes on, and
     * VALUE_NONE stands for the source. */
    struct post_ops inner;
    struct post_ops post;
    struct value inner_value;
    uint8_t fpmath;        /* rvg_fpmath */
    uint8_t chains_in_f16; /* post-ops may compute in f16, for their values fit it */
    uint8_t accumulation;  /* rvg_accumulation; F16 only with f16 source and weights */
    uint8_t no_winograd;
    uint16_t in_loop; /* it is run region by region, and never whole */
};

enum arg_flag {
    ARG_CONSTANT = 1 << 0,
    ARG_WRITTEN = 1 << 1,
    ARG_RECTIFIED = 1 << 2, /* each value is 0 or more, or a NaN that f32 arithmetic made */
    ARG_REUSED = 1 << 3,    /* in a loop, one region after another reads the same matrices of it */
};

struct arg {
    struct memory_desc memory;
    uint32_t flags;
    /* In a loop, the source of a window may hold only this many rows: row y of an image then lies
     * where row y % ring does. 0 if it holds all that are read. */
    uint32_t ring;
};

struct primitive_desc {
    enum primitive_kind kind;
    uint32_t arg_count;
    union {
        struct convolution_params convolution; /* the largest, so that {0} clears the union */
        struct matmul_params matmul;
        struct pooling_params pooling;
        struct roi_align_params roi_align;
        struct lrn_params lrn;
        struct softmax_params softmax;
        struct normalization_params normalization;
        struct reduction_params reduction;
        struct gather_params gather;
        struct scatter_params scatter;
        struct top_k_params top_k;
        struct suppression_params suppression;
        struct attention_params attention;
    } params;
    struct attributes attributes;
    struct arg args[MAX_ARGS]; /* last: a copy may end after arg_count of them */
};

static inline size_t primitive_desc_bytes(const struct primitive_desc *desc)
{
    return offsetof(struct primitive_desc, args) + desc->arg_count * sizeof *desc->args;
}

static inline const struct memory_desc *primitive_destination(const struct primitive_desc *desc)
{
    return &desc->args[desc->attributes.post.stores[0].arg].memory;
}

/* How many of the leading axes of a gather's indices count taps: 0 or 1. */
static inline int gather_tap_axes(const struct primitive_desc *desc)
{
    return memory_is_present(&desc->args[GATHER_WEIGHTS].memory);
}

static inline bool primitive_desc_is_open(const struct primitive_desc *desc)
{
    for (unsigned arg = 0; arg < desc->arg_count; arg++)
        if (memory_is_open(&desc->args[arg].memory))
            return true;
    return false;
}

/* For a driver with `run_region`: whether that is all that is ever called. */
static inline bool runs_by_regions(const struct primitive_desc *desc)
{
    return desc->attributes.in_loop || primitive_desc_is_open(desc);
}

#endif
