/* Turns elementwise ops, and the transposes and reshapes between them, into a chain of post-ops. */
#ifndef BACKEND_DNNL_LOWER_POST_OP_FUSION_H
#define BACKEND_DNNL_LOWER_POST_OP_FUSION_H

#include "backend_dnnl/lower/step_builder.h"
#include "backend_dnnl/quantize/scaling.h"

/* Appends the post-ops of one op to the open chain. Once `failed` is set, later calls do nothing
 * that lasts, so a caller checks it once, at the end. */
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

/* Stores the members from `first` up to `end` that other steps need.  False if the chain has no
 * room for them. */
bool store_members(struct step_builder *builder, size_t first, size_t end, struct post_ops *chain,
                   const struct memory_desc *space);

/* Likewise, those of the open chain. */
bool store_post_chain(struct step_builder *builder);

/* Takes the next op, whose result is `value`, and then the post-ops that follow it. */
void take_result(struct step_builder *builder, struct value value);

#endif
