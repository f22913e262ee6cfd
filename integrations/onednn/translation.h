/* Putting a primitive descriptor in the terms of graph/primitive.h. Operands are described in the
 * order of the program's inputs, and each is listed as an argument as it is. */
#ifndef ONEDNN_TRANSLATION_H
#define ONEDNN_TRANSLATION_H

#include "onednn/primitives.h"

enum { MAX_OP_ATTRS = 7, MAX_SPATIAL = 3 };

/* What one op points to. */
struct op_lists {
    rvg_operand inputs[MAX_OP_INPUTS];
    rvg_attr attrs[MAX_OP_ATTRS];
    int64_t strides[MAX_SPATIAL], dilations[MAX_SPATIAL];
    int64_t pads_begin[MAX_SPATIAL], pads_end[MAX_SPATIAL];
};

/* It lies on the stack and is set only as it is used, since an eager caller translates at every op.
 */
struct translation {
    dnnl_primitive_desc_t desc;
    size_t parameters_used;
    tensor_desc result;                    /* so far */
    int result_id;                         /* that its scales and zero points go by */
    rvg_post_op *op;                       /* that is being described */
    struct op_lists *lists;                /* its own */
    rvg_operand *scale, *zero_point;       /* of the last operand, or null */
    rvg_post_op ops[1 + RVG_MAX_POST_OPS]; /* the operation, and then the post-ops */
    struct op_lists all_lists[1 + RVG_MAX_POST_OPS];
    rvg_operand parameters[MAX_PARAMETERS], intermediate;
    rvg_operand one; /* a constant, once it is needed */
};

static inline void add_attr(struct translation *t, rvg_attr attr)
{
    t->lists->attrs[t->op->attr_count++] = attr;
}

/* arguments.c */

rvg_status describe_argument(const tensor_desc *tensor, int id, struct argument *argument,
                             rvg_operand *operand);

/* Lists the program's next input. */
rvg_status add_input(struct translation *t, const tensor_desc *tensor, int id,
                     rvg_operand *operand);

/* Gives the operand the scales and zero points that the attributes have for `id`. */
rvg_status add_parameters(struct translation *t, const tensor_desc *owner, int id,
                          rvg_operand *operand);

/* These append an input to the op, with its parameters. An empty slot is skipped. */
rvg_status add_operand(struct translation *t, const tensor_desc *tensor, int id);
rvg_status add_slot(struct translation *t, enum slot slot);

/* The dims of `owner` on the axes of the mask, and 1 on the others. */
rvg_status masked(const tensor_desc *owner, int mask, dnnl_data_type_t type, tensor_desc *tensor);

/* convolution.c */

rvg_status translate_convolution(struct translation *t);
rvg_status translate_depthwise(struct translation *t, const struct post_op *post_op);

#endif
