/* Lowering: from ops to steps. It reads the ops alone, never the rule that grouped them, and runs
 * one by one whatever it cannot fuse. Each of its files calls only later ones in this list:
 *
 *     lower                                      the stages, and a walk over each partition's ops
 *     select_step, layout_fallbacks              choosing a step among its candidates
 *     forms, chained_fold, integer_forms         the kinds of step that several ops can become
 *     ports, view_ops, order, quantized          inputs, addressing, and dequantising on demand
 *     layouts, post_op_fusion, recipes           what each op prefers, and what it becomes
 *     describe, step_builder, scaling            filling in a primitive's descriptor
 *     conversion, steps, weights                 appending to the executable
 *     view, index_map                            tensors in memory
 */
#ifndef BACKEND_DNNL_LOWER_LOWER_H
#define BACKEND_DNNL_LOWER_LOWER_H

#include "backend_dnnl/lower/request.h"
#include "backend_dnnl/runtime/executable.h"

rvg_status lower(const struct lowering_request *request, struct executable **executable);

#endif
