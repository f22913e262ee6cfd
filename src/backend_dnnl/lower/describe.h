/* One op as a primitive's slots and params. The step has been begun, with the primitive's kind. */
#ifndef BACKEND_DNNL_LOWER_DESCRIBE_H
#define BACKEND_DNNL_LOWER_DESCRIBE_H

#include "backend_dnnl/lower/step_builder.h"

/* The inputs of a product. */
enum { SOURCE_INPUT, WEIGHTS_INPUT };

/* These are the `describe` functions of recipes.h. A fold is a softmax, normalisation or reduction.
 */
bool describe_convolution(struct step_builder *builder, const struct op *op);
bool describe_weights_gradient(struct step_builder *builder, const struct op *op);
bool describe_pooling(struct step_builder *builder, const struct op *op);
bool describe_lrn(struct step_builder *builder, const struct op *op);
bool describe_matmul(struct step_builder *builder, const struct op *op);
bool describe_integer_product(struct step_builder *builder, const struct op *op);
bool describe_fold(struct step_builder *builder, const struct op *op);
bool describe_nonzero(struct step_builder *builder, const struct op *op);
bool describe_roi_align(struct step_builder *builder, const struct op *op);
bool describe_gather(struct step_builder *builder, const struct op *op);
bool describe_scatter(struct step_builder *builder, const struct op *op);
bool describe_top_k(struct step_builder *builder, const struct op *op);
bool describe_suppression(struct step_builder *builder, const struct op *op);
bool describe_cumulation(struct step_builder *builder, const struct op *op);
bool describe_attention(struct step_builder *builder, const struct op *op);

/* A product without its bias. */
void describe_convolution_operands(struct step_builder *builder, const struct op *op);
void describe_matmul_operands(struct step_builder *builder, const struct op *op);

/* The source and the space of a MatMul or a pointwise convolution, with the channels last. */
void describe_rows(struct step_builder *builder, const struct op *op);

/* Input 0 or 1 of a MatMul as [batch..., rows, columns], with the batch dims of its result. */
struct memory_desc as_matmul_operand(const struct memory_desc *memory, const struct op *op,
                                     int input);

/* Gives an integer product the zero point of one input, as a view over the step's space. False
 * unless that is one value or, for the weights, one for each output channel. */
bool set_zero_slot(struct step_builder *builder, int input, struct view zero);

/* A fold that reads `tensor` in place of its first input; `source` has that input's dims. */
bool describe_fold_of(struct step_builder *builder, const struct op *op,
                      const struct tensor *tensor, const struct memory_desc *source);

/* `shape`, dense with its axes in the source's order: a fold keeps the layout that it is given. */
struct memory_desc dense_like(const struct memory_desc *source, const struct memory_desc *shape);

#endif
