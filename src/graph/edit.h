/* Changing a graph, for passes. The caller keeps the live ops in topological order. */
#ifndef GRAPH_EDIT_H
#define GRAPH_EDIT_H

#include "graph/ir.h"

/* As rvg_graph_add_op, but the op goes just ahead of `before`; null puts it last. */
rvg_status graph_insert_op(rvg_graph *graph, struct op *before, const rvg_op_desc *desc,
                           struct op **op);

/* Likewise, with `kind` in place of the name in `desc`. */
rvg_status graph_insert_kind(rvg_graph *graph, struct op *before, enum op_kind kind,
                             const rvg_op_desc *desc, struct op **op);

/* Makes a complete op live, just ahead of `before` or last, and a reader of its inputs. */
void graph_link_op(rvg_graph *graph, struct op *before, struct op *op);

void graph_move_op(rvg_graph *graph, struct op *op, struct op *before);

/* As rvg_graph_add_constant. */
rvg_status graph_add_constant(rvg_graph *graph, const char *name, const rvg_tensor_desc *desc,
                              rvg_data *data, struct tensor **tensor);

/* If the new input has another shape or type, the caller infers the op again. */
void graph_set_input(struct op *op, size_t slot, struct tensor *tensor);

/* The producers of two tensors of one shape and type trade them. This is how an inserted op takes
 * over an output, whose id, name and readers stay as they are. */
void graph_swap_producers(struct tensor *a, struct tensor *b);

/* Nothing reads the op's outputs. The partition that takes `replacement` lists the op too; with
 * null, the op was dead and none does. `op->next` stays valid until that op is removed. */
void graph_remove_op(rvg_graph *graph, struct op *op, struct op *replacement);

/* Removes the op and makes its outputs dense constants, retaining one `data` for each. It counts as
 * replaced by an op that reads them; if only End does, no partition lists it. */
void graph_fold_op(rvg_graph *graph, struct op *op, rvg_data *const *data);

/* If the graph has no End op, adds one for each op output that nothing reads. */
rvg_status graph_settle_outputs(rvg_graph *graph);

/* Narrows the inputs to `inputs`, one for each, whose layouts hold; then infers every op again.
 * A size in place of a named dimension fixes that throughout. After a failure the graph can only be
 * destroyed. */
rvg_status graph_bind_inputs(rvg_graph *graph, const rvg_tensor_desc *inputs);

rvg_status graph_infer_again(rvg_graph *graph);

/* Fills the unknowns of `desc` from `given` and takes its layout; fails if they disagree. */
rvg_status desc_narrow(rvg_tensor_desc *desc, const rvg_tensor_desc *given);

/* In a graph without an End op, these are the outputs. */
static inline bool is_unread_result(const struct tensor *tensor)
{
    return tensor->producer && tensor->producer->kind != OP_SetExtent && !tensor->readers;
}

#endif
