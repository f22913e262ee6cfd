/* A step in the making. Drafting changes nothing outside the builder, so one that does not work out
 * is simply dropped.
 *
 * The primitive computes its results over a space: the dims of its descriptor. Each tensor that it
 * takes in is a member, tied to that space by a frame: the strides that the tensor would have if
 * the space were stored row-major. Through the frame, a transposed or reshaped member's operands
 * and destination become strides over the space. */
#ifndef BACKEND_DNNL_LOWER_STEP_BUILDER_H
#define BACKEND_DNNL_LOWER_STEP_BUILDER_H

#include "backend_dnnl/quantize/quantized.h"

enum { MAX_MEMBERS = 4 * MAX_POST_OPS };

static const struct value FIRST_RESULT = {VALUE_RESULT, 0};

struct member {
    const struct tensor *tensor;
    struct memory_desc frame;
    struct value value;
    size_t reads;        /* by the ops that were taken */
    struct member *base; /* the member that it is a view of */
    bool is_wanted;      /* by an op that was not taken, or through such a view */
};

struct step_arg {
    struct view view;           /* where a source is; where a destination is wished */
    struct memory_desc natural; /* what the primitive is sure to take; absent for an operand */
    const struct tensor *written;
    struct memory_desc frame; /* of `written` */
    bool is_rectified;        /* see ARG_RECTIFIED */
};

struct step_builder {
    struct lowering *lowering;
    struct op *const *ops;
    size_t op_count, taken;

    unsigned quantized_inputs; /* bit i: the first op's input i is read as its levels */
    struct primitive_desc desc;
    struct step_arg args[MAX_ARGS];

    /* The open chain. Earlier members are not within its reach. */
    struct post_ops *chain;
    struct memory_desc space; /* with the strides of the natural layout */
    struct memory_desc frame; /* of the tensor that the chain began with */
    size_t first_member;
    unsigned first_operand;

    size_t member_count;
    struct member members[MAX_MEMBERS];
};

/* recipes.c: what each kind of op becomes. */

enum preferred_layout { FOLLOWS_INPUTS, CHANNELS_LAST, ROW_MAJOR };

struct recipe {
    enum primitive_kind primitive;
    enum preferred_layout layout;
    /* Fills in the slots, params, space and frame. False if the op has no such form. */
    bool (*describe)(struct step_builder *builder, const struct op *op);
    int algorithm;
    const char *view_name; /* in `explain`, for an op that can be addressing */
};

/* Null for an op that has none. */
const struct recipe *recipe_of(const struct op *op);

struct axis_order {
    int axes[RVG_MAX_RANK];
};
struct axis_order order_of(const int8_t axes[RVG_MAX_RANK]);

/* describe.c */

bool describe_convolution(struct step_builder *builder, const struct op *op);
bool describe_weights_gradient(struct step_builder *builder, const struct op *op);
bool describe_pooling(struct step_builder *builder, const struct op *op);
bool describe_lrn(struct step_builder *builder, const struct op *op);
bool describe_matmul(struct step_builder *builder, const struct op *op);
bool describe_fold(struct step_builder *builder,
                   const struct op *op); /* softmax, norm or reduction */
bool describe_gather(struct step_builder *builder, const struct op *op);

/* The pieces of those that the fused forms need. */
void describe_convolution_operands(struct step_builder *builder, const struct op *op);
void describe_matmul_operands(struct step_builder *builder, const struct op *op);
/* Dense, with the axes in the source's order: a fold keeps the layout that it is given. */
struct memory_desc dense_like(const struct memory_desc *source, const int64_t *dims);
/* The fold reads `tensor` in place of its first input; `source` has that input's dims. */
bool describe_fold_of(struct step_builder *builder, const struct op *op,
                      const struct tensor *tensor, const struct memory_desc *source);
/* Input 0 or 1 of a MatMul as [batch..., rows, columns], with the batch dims of its result. */

struct memory_desc as_matmul_operand(const struct memory_desc *memory, const struct op *op,
                                     int input);

/* builder.c */

void begin_step(struct step_builder *builder, enum primitive_kind kind);

const struct memory_desc *memory_now(const struct step_builder *builder,
                                     const struct tensor *tensor);

/* A slot reads `tensor` in the strides of `memory`; `layout` is the kind's natural one. */
void set_source(struct step_builder *builder, int slot, const struct tensor *tensor,
                const struct memory_desc *memory, enum preferred_layout layout);

/* An argument receives `tensor`. False if its natural layout is no layout of the tensor. */
bool set_destination(struct step_builder *builder, int arg, const struct tensor *tensor,
                     const struct memory_desc *frame, const struct memory_desc *natural);

/* Between strides over a member's dims and strides over `space`'s. False where there is no map. */
bool frame_to_space(const struct memory_desc *frame, const struct memory_desc *memory,
                    const struct memory_desc *space, struct memory_desc *mapped);
bool frame_from_space(const struct memory_desc *frame, const struct memory_desc *memory,
                      struct memory_desc *mapped);
bool same_frame(const struct memory_desc *a, const struct memory_desc *b);

/* Null unless the tensor is a member, of this chain or an earlier one. */
struct member *member_of(struct step_builder *builder, const struct tensor *tensor);
struct member *add_member(struct step_builder *builder, const struct tensor *tensor,
                          const struct memory_desc *frame, struct value value);

static inline const struct op *next_op(const struct step_builder *builder)
{
    return builder->taken < builder->op_count ? builder->ops[builder->taken] : NULL;
}

/* Counts the next op in, and its reads of members. */
void take_op(struct step_builder *builder);

/* post_op_fusion.c */

/* Something on its way into the open chain. The first failure sticks. */
struct chain_writer {
    struct step_builder *builder;
    const struct op *op;
    struct memory_desc frame;
    bool failed;
};

/* The views are over the chain's space. A literal goes into `post_op`, as its param `param`. */
struct value append_post_op(struct chain_writer *writer, struct post_op post_op);
struct value append_operand(struct chain_writer *writer, const struct view *view);
struct value append_literal_or_operand(struct chain_writer *writer, const struct view *view,
                                       struct post_op *post_op, int param);

/* Quantises as the op says, or with null dequantises. */
struct value append_scaling(struct chain_writer *writer, const struct op *quantize,
                            struct value value, const struct scaling *scaling);

/* Starts a chain over the builder's space. */
void open_chain(struct step_builder *builder, struct post_ops *chain);

/* Takes as many of the next ops as the open chain can hold. */
void absorb_post_ops(struct step_builder *builder);

/* Adds a product's bias, if it has one, to a value of the open chain. */
bool add_bias(struct step_builder *builder, const struct op *product, struct value *value);

/* Stores the members from `first` to `end` that other steps need. With no chain to store them, it
 * says whether there are none. */
bool store_members(struct step_builder *builder, size_t first, size_t end, struct post_ops *chain,
                   const struct memory_desc *space);

/* The row of cpu/function.h that an op of one function is; else -1. */
int function_of(const struct op *op);

/* requantization.c */

/* Rewrites the finished chain of an integer product, if it ends in a Quantize. */
void shorten_requantization(struct post_ops *chain);

/* forms.c: each drafts one step from the first ops, or returns false. */

bool build_elementwise(struct step_builder *builder);
bool build_primitive(struct step_builder *builder);

/* Takes the next op as a result of the primitive, and then its post-ops. */
void take_result(struct step_builder *builder, struct value value);
bool store_post_chain(struct step_builder *builder);

/* chained_fold.c: a softmax, normalisation or reduction, with the elementwise ops before it. */

bool build_chained_fold(struct step_builder *builder);

/* integer_forms.c */

bool build_integer_product(struct step_builder *builder);
bool build_weight_only_product(struct step_builder *builder);
bool build_integer_pooling(struct step_builder *builder);
bool describe_integer_product(struct step_builder *builder, const struct op *op);

#endif
