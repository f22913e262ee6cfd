/* oneDNN's primitive API on graph/primitive.h: what its files share. */
#ifndef ONEDNN_PRIMITIVES_H
#define ONEDNN_PRIMITIVES_H

#include <oneapi/dnnl/dnnl.h>

#include "onednn/api.h"

/* For getters, whose places may each be null. */
#define GIVE(place, value) ((place) ? (void)(*(place) = (value)) : (void)0)

/* For queries, which write a value of some type to `result`. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a type */
#define ANSWER(type, value) (*(type *)result = (value), dnnl_success)

/* memory_desc.c */

/* All layouts are strides, so it is a logical tensor. All zeros is oneDNN's empty one. */
struct dnnl_memory_desc {
    logical_tensor logical;
    int64_t offset; /* in elements, of a part of a larger tensor */
    bool is_opaque; /* its memory begins with a stamp; see packed_weights.c */
};

enum { STAMP_BYTES = RVG_ALIGNMENT };

typedef struct dnnl_memory_desc tensor_desc;

/* Its layout is still to be chosen. */
tensor_desc memory_desc_any(dnnl_data_type_t type, int rank, const int64_t *dims);

/* These make a descriptor dense if its layout is still to be chosen. `order` has a letter for each
 * axis, outermost first, as oneDNN's tags do; letters past the rank are skipped. */
void lay_out(tensor_desc *desc, const char *order);
void lay_out_like(tensor_desc *desc, const tensor_desc *model);

#define ROW_MAJOR "abcdefghijkl"
#define CHANNELS_LAST "acdefghijklb"
#define GROUPED_CHANNELS_LAST "abdefc" /* of weights [G, O, I, spatial...] */

/* Whether a size or a stride is given only with the memory. */
bool has_runtime_values(const tensor_desc *desc);

/* False if no strides can do that. */
bool reshape(const tensor_desc *desc, int rank, const int64_t *dims, tensor_desc *reshaped);

/* memory.c */

struct dnnl_memory {
    tensor_desc desc;
    size_t bytes;
    dnnl_engine_t engine; /* null for a host scalar */
    void *data, *owned;
    int64_t scalar; /* the data of a host scalar */
    struct packed_weights {
        struct stamp {
            uint64_t mark, time, count;
        } stamp;
        dnnl_primitive_desc_t general, special; /* references, or null */
    } packed;                                   /* under the shared lock */
};

/* post_ops.c */

struct post_op {
    dnnl_primitive_kind_t kind;
    dnnl_alg_kind_t algorithm;
    float alpha, beta; /* a sum's scale is its alpha */
    int32_t zero_point;
    dnnl_data_type_t type; /* that a sum reads, or that a depthwise convolution writes */
    int mask;              /* of a prelu's slopes */
    struct depthwise {
        dnnl_data_type_t weights_type, bias_type;
        dnnl_dim_t kernel, stride, padding;
    } depthwise;
    tensor_desc sources[2]; /* a binary's second, and a select's condition */
};

struct dnnl_post_ops {
    struct post_op *items; /* on the heap */
    int count;
};

/* Frees what `copy` held, unless it fails. */
dnnl_status_t post_ops_assign(struct dnnl_post_ops *copy, const struct dnnl_post_ops *post_ops);

/* attributes.c */

/* The scales or the zero points of an argument. */
struct parameter {
    int id;   /* that they are passed by */
    int mask; /* bit i: they vary along axis i */
    dnnl_data_type_t type;
    dnnl_dim_t groups[2]; /* the elements that share one, along the last two axes */
};

enum { MAX_PARAMETERS = 12 };

struct dnnl_primitive_attr {
    struct precision precision;
    dnnl_accumulation_mode_t accumulation;
    dnnl_scratchpad_mode_t scratchpad;
    dnnl_rounding_mode_t rounding; /* of the destination */
    bool is_deterministic;
    struct parameter parameters[MAX_PARAMETERS];
    size_t parameter_count;
    struct dnnl_post_ops post_ops;
};

struct dnnl_primitive_attr default_attr(void);

/* algorithms.c */

/* The op that an eltwise or a binary algorithm is. Its attributes go to `attrs`. A null kind if
 * the algorithm is not one of that primitive's. */
rvg_post_op algorithm_op(dnnl_primitive_kind_t primitive, dnnl_alg_kind_t algorithm, float alpha,
                         float beta, rvg_attr attrs[2]);

/* primitive_desc.c */

enum { MAX_OP_INPUTS = 3 };

enum slot { SOURCE, SOURCE_1, SOURCE_2, WEIGHTS, BIAS, DESTINATION, SLOT_COUNT };

extern const int slot_ids[SLOT_COUNT];

/* What a primitive computes, but for its tensors and attributes. */
struct operation {
    dnnl_primitive_kind_t kind;
    dnnl_engine_t engine;
    dnnl_prop_kind_t propagation;
    dnnl_alg_kind_t algorithm;
    float alpha, beta;
    int axis;
    dnnl_dims_t strides, dilations, pads_begin, pads_end;
    bool keeps_wide_zero_points; /* see `narrowed` */
    rvg_data *constant_weights;  /* or null; a descriptor holds a reference */
};

/* A tensor that is passed to execute. */
struct argument {
    int id;
    tensor_desc desc;
    size_t first_byte, end_byte; /* in its memory */
    /* An integer product needs zero points of its operand's type, and oneDNN's are s32. This is the
     * type that each execution converts them to, if it is not unknown. */
    rvg_dtype narrowed;
};

/* It never changes once it is made, so its clones and its primitives are references to it. */
struct dnnl_primitive_desc {
    atomic_size_t references;
    struct operation operation;
    struct dnnl_primitive_attr attr;
    tensor_desc tensors[SLOT_COUNT]; /* the operation's own, with their layouts chosen */
    tensor_desc scratchpad;
    /* Null with runtime dims, where each execution makes a descriptor of its own. */
    rvg_program *program;
    struct argument output;
    size_t input_count;
    struct argument inputs[]; /* the program's */
};

/* The operation's own, the parameters, two for each post-op, and the seed. */
#define MOST_INPUTS(parameters, post_ops) (MAX_OP_INPUTS + (parameters) + 2 * (post_ops) + 1)

static inline bool is_byte(const tensor_desc *tensor)
{
    return tensor->logical.data_type == dnnl_s8 || tensor->logical.data_type == dnnl_u8;
}

static inline bool is_integer_product(const_dnnl_primitive_desc_t desc)
{
    return is_byte(&desc->tensors[SOURCE]) && is_byte(&desc->tensors[WEIGHTS]);
}

/* `tensors` has null where there is none; so may `attr` be. */
dnnl_status_t primitive_desc_create(dnnl_primitive_desc_t *created,
                                    const struct operation *operation,
                                    const const_dnnl_memory_desc_t tensors[SLOT_COUNT],
                                    const_dnnl_primitive_attr_t attr);

/* packed_weights.c */

/* For memory of an opaque layout, once it has been written. */
void stamp_memory(void *data);

/* Gives a reference to a descriptor like `general` that has the weights built in, or null if their
 * memory has no stamp. */
dnnl_status_t build_weights_in(const_dnnl_primitive_desc_t general, dnnl_memory_t weights,
                               dnnl_primitive_desc_t *special);
void packed_weights_release(struct packed_weights *packed);

/* translate.c */

/* Compiles the program, and lists its arguments. */
rvg_status compile_primitive(dnnl_primitive_desc_t desc);

#endif
