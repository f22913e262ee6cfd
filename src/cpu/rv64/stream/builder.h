/* Makes ops. The first failure sticks to `status`, and later calls give op 0. */
#ifndef CPU_RV64_STREAM_BUILDER_H
#define CPU_RV64_STREAM_BUILDER_H

#include "cpu/rv64/stream/code.h"

struct code_builder {
    struct code *code;
    struct arena *arena;
    rvg_status status;
};

static inline const struct machine_op *op_at(const struct code_builder *b, op_id id)
{
    return &b->code->ops.items[id];
}

/* The op also varies with whatever its inputs vary with. */
op_id build_op(struct code_builder *b, struct machine_op op);

/* An op whose vector result, and whose vtype, have elements of `bytes`. */
op_id build_vector(struct code_builder *b, int opcode, int bytes, op_id first, op_id second);

op_id build_constant(struct code_builder *b, enum expr_type type, int64_t bits);
op_id build_float(struct code_builder *b, float value);
op_id build_sized_float(struct code_builder *b, int bytes, float value);

/* In the type of the float `x`. There is no scalar arithmetic in f16: such a scalar is splatted. */
op_id build_float_like(struct code_builder *b, op_id x, float value);

/* A vector with the value in every lane, if it is a scalar. */
op_id build_splat(struct code_builder *b, op_id value);

/* One instruction for an op of the expression language, on scalars or vectors of `type`. */
op_id build_binary(struct code_builder *b, enum expr_op op, enum expr_type type, op_id left,
                   op_id right);

/* For EXPR_FMA or EXPR_FNMA. */
op_id build_fma(struct code_builder *b, enum expr_op op, op_id left, op_id right, op_id addend);

op_id build_select(struct code_builder *b, op_id mask, op_id if_set, op_id if_clear);

/* `type` is that of the value in registers. */
op_id build_load(struct code_builder *b, enum expr_type type, int port, int64_t offset);
op_id build_load_at(struct code_builder *b, enum expr_type type, int port, op_id offsets);

/* An s32 less `zero`, as an f32. It gives 0 unless both are bytes of one type. */
op_id build_float_of_byte(struct code_builder *b, op_id extended, float zero);

op_id build_look_up(struct code_builder *b, int port, enum expr_type type, rvg_dtype key_dtype,
                    op_id key);
void build_store(struct code_builder *b, enum expr_type type, int port, int64_t offset,
                 op_id value);

#endif
