/* A primitive's operands as tensors of a graph, and the ops that convert to and from them. Each
 * function that takes `x` replaces it with its result. */
#ifndef GRAPH_PRIMITIVE_OPERANDS_H
#define GRAPH_PRIMITIVE_OPERANDS_H

#include <graph/primitive.h>

static inline bool operand_is_scaled(const rvg_operand *operand)
{
    return operand->scale || operand->zero_point;
}

static inline rvg_dtype dtype_of(const rvg_graph *graph, rvg_id x)
{
    return rvg_graph_tensor_desc(graph, x)->dtype;
}

/* Adds the operand, and dequantises it if it is scaled. */
rvg_status read_operand(rvg_graph *graph, const rvg_operand *operand, const char *name, rvg_id *x);

/* Converts to the operand's type, scale and zero point. */
rvg_status write_operand(rvg_graph *graph, const rvg_operand *operand, const char *name,
                         rvg_rounding rounding, rvg_id *x);

/* Writes to the operand, and reads it again. */
rvg_status round_to_operand(rvg_graph *graph, const rvg_operand *operand, const char *name,
                            rvg_id *x);

rvg_status cast_to(rvg_graph *graph, rvg_dtype dtype, rvg_id *x);

/* Leaves a float of any width as it is. Integers are dequantised and not cast, since lowering then
 * lets their readers take them as they are. */
rvg_status as_float(rvg_graph *graph, rvg_id *x);

#endif
