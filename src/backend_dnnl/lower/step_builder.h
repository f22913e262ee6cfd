/* Builds the descriptor of one step. Building changes nothing outside the builder, so a step that
 * does not work out is simply dropped.
 *
 * A step's *space* is the dims of its primitive's result. Its *members* are the tensors that it
 * computes: the result of each op that it has taken. A member may be a transposed or reshaped form
 * of the space, and its *frame* says which: the strides that the member has if the space is stored
 * row-major. So if a matmul's result [2, 3] is transposed, the new member [3, 2] has the frame
 * [1, 3]. Through the frame, that member's operands and destination get strides over the space. */
#ifndef BACKEND_DNNL_LOWER_STEP_BUILDER_H
#define BACKEND_DNNL_LOWER_STEP_BUILDER_H

#include "backend_dnnl/lower/lowering.h"

enum { MAX_MEMBERS = 4 * MAX_POST_OPS };

struct member {
    const struct tensor *tensor;
    struct memory_desc frame;
    struct value value;
    size_t reads;        /* by the ops that were taken */
    struct member *base; /* the member that it is a view of */
    bool is_wanted;      /* by an op that was not taken, or through such a view */
};

struct step_arg {
    struct view view;           /* where a source is, or where a destination would best go */
    struct memory_desc natural; /* a layout that is never declined; absent if any will do */
    const struct tensor *written;
    struct memory_desc frame; /* of `written` */
    bool is_rectified;        /* see ARG_RECTIFIED */
    bool is_narrowed;         /* an f32 source that is read from a copy in f16 */
};

struct step_builder {
    struct lowering *lowering;
    struct op *const *ops; /* the step begins with the first, and may take up to `op_count` */
    size_t op_count, taken;
    const struct form *form; /* that select_step.c has built here, or null */

    unsigned quantized_inputs;  /* bit i: the first op's input i is read as integers */
    bool sums_in_f16;           /* unless its operands are widened */
    struct view sparse_weights; /* see sparse/product.h */
    struct primitive_desc desc;
    struct step_arg args[MAX_ARGS];

    /* The chain that post-ops are being appended to. It cannot read an earlier chain's members. */
    struct post_ops *chain;
    struct memory_desc space; /* with the strides of the natural layout */
    struct memory_desc frame; /* of the tensor that the chain began with */
    size_t first_member;
    unsigned first_operand;

    size_t member_count;
    struct member members[MAX_MEMBERS];
};

enum preferred_layout { FOLLOWS_INPUTS, CHANNELS_LAST, ROW_MAJOR };

void begin_step(struct step_builder *builder, enum primitive_kind kind);

/* The layout in which the step finds one of its inputs. */
const struct memory_desc *memory_now(const struct step_builder *builder,
                                     const struct tensor *tensor);

/* A slot reads `tensor` in the strides of `memory`; `layout` is the kind's natural one. */
void set_source(struct step_builder *builder, int slot, const struct tensor *tensor,
                const struct memory_desc *memory, enum preferred_layout layout);

/* Argument `arg` is where `tensor` is written. `natural` is over the space; false if no strides
 * over the tensor's own dims describe it. */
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

/* Counts the next op as taken, and counts its reads of members. */
void take_op(struct step_builder *builder);

#endif
