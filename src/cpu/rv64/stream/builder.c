#include "cpu/rv64/stream/builder.h"

/* The instructions for vector and vector, vector and scalar, scalar and vector, and two scalars.
 * LUI, which is opcode 0, stands for none. */
struct variants {
    int16_t vectors, scalar_right, scalar_left, scalars;
};

#define COMMUTES(stem, suffix, scalars) {stem##V, stem##suffix, stem##suffix, scalars}

/* clang-format off */
static const struct variants float_variants[EXPR_OP_COUNT] = {
    [EXPR_ADD]        = COMMUTES(RV_VFADD_V, F, RV_FADD_S),
    [EXPR_MUL]        = COMMUTES(RV_VFMUL_V, F, RV_FMUL_S),
    [EXPR_MAX_NUMBER] = COMMUTES(RV_VFMAX_V, F, RV_FMAX_S),
    [EXPR_MIN_NUMBER] = COMMUTES(RV_VFMIN_V, F, RV_FMIN_S),
    [EXPR_EQUAL]      = COMMUTES(RV_VMFEQ_V, F, 0),
    [EXPR_NOT_EQUAL]  = COMMUTES(RV_VMFNE_V, F, 0),
    [EXPR_SUB]        = {RV_VFSUB_VV, RV_VFSUB_VF, RV_VFRSUB_VF, RV_FSUB_S},
    [EXPR_DIV]        = {RV_VFDIV_VV, RV_VFDIV_VF, RV_VFRDIV_VF, RV_FDIV_S},
    [EXPR_COPY_SIGN]  = {RV_VFSGNJ_VV, RV_VFSGNJ_VF, 0, RV_FSGNJ_S},
    [EXPR_LESS]       = {RV_VMFLT_VV, RV_VMFLT_VF, RV_VMFGT_VF},
    [EXPR_LESS_EQUAL] = {RV_VMFLE_VV, RV_VMFLE_VF, RV_VMFGE_VF},
};

/* Only the low half of an s32 in an x register counts, so one scalar form serves both widths. */
static const struct variants integer_variants[EXPR_OP_COUNT] = {
    [EXPR_ADD]         = COMMUTES(RV_VADD_V, X, RV_ADD),
    [EXPR_MUL]         = COMMUTES(RV_VMUL_V, X, RV_MUL),
    [EXPR_MAX]         = COMMUTES(RV_VMAX_V, X, 0),
    [EXPR_MIN]         = COMMUTES(RV_VMIN_V, X, 0),
    [EXPR_AND]         = COMMUTES(RV_VAND_V, X, RV_AND),
    [EXPR_OR]          = COMMUTES(RV_VOR_V, X, RV_OR),
    [EXPR_XOR]         = COMMUTES(RV_VXOR_V, X, RV_XOR),
    [EXPR_EQUAL]       = COMMUTES(RV_VMSEQ_V, X, 0),
    [EXPR_NOT_EQUAL]   = COMMUTES(RV_VMSNE_V, X, 0),
    [EXPR_SUB]         = {RV_VSUB_VV, RV_VSUB_VX, RV_VRSUB_VX, RV_SUB},
    [EXPR_DIV]         = {RV_VDIV_VV, RV_VDIV_VX},
    [EXPR_SHIFT_LEFT]  = {RV_VSLL_VV, RV_VSLL_VX},
    [EXPR_SHIFT_RIGHT] = {RV_VSRL_VV, RV_VSRL_VX},
    [EXPR_LESS]        = {RV_VMSLT_VV, RV_VMSLT_VX, RV_VMSGT_VX},
    [EXPR_LESS_EQUAL]  = {RV_VMSLE_VV, RV_VMSLE_VX},
};
/* clang-format on */

static const int mask_opcodes[EXPR_OP_COUNT] = {
    [EXPR_AND] = RV_VMAND_MM, [EXPR_OR] = RV_VMOR_MM, [EXPR_XOR] = RV_VMXOR_MM};

op_id build_op(struct code_builder *b, struct machine_op op)
{
    if (b->status != RVG_OK)
        return 0;
    for (int i = 0; i < OP_INPUTS; i++)
        op.variation |= op_at(b, op.inputs[i])->variation;
    b->status = PUSH(b->arena, b->code->ops, op);
    return b->status == RVG_OK ? (op_id)b->code->ops.count - 1 : 0;
}

/* For ops with one input at most. */
static op_id build_once(struct code_builder *b, struct machine_op op)
{
    for (op_id id = op.inputs[0] + 1; id < (op_id)b->code->ops.count; id++) {
        const struct machine_op *twin = op_at(b, id);

        if (twin->immediate == op.immediate && twin->form == op.form && twin->opcode == op.opcode &&
            twin->inputs[0] == op.inputs[0] && twin->bank == op.bank && twin->bytes == op.bytes &&
            !twin->is_accumulator)
            return id;
    }
    return build_op(b, op);
}

op_id build_vector(struct code_builder *b, int opcode, int bytes, op_id first, op_id second)
{
    return build_op(b, (struct machine_op){opcode, {first, second}, BANK_VECTOR, bytes, bytes});
}

op_id build_constant(struct code_builder *b, enum expr_type type, int64_t bits)
{
    return build_once(b, (struct machine_op){.bank = type == TYPE_F32 ? BANK_F : BANK_X,
                                             .bytes = type == TYPE_S64 ? 8 : WORD,
                                             .form = FORM_CONSTANT,
                                             .immediate = bits});
}

op_id build_float(struct code_builder *b, float value)
{
    return build_sized_float(b, WORD, value);
}

op_id build_float_like(struct code_builder *b, op_id x, float value)
{
    return build_sized_float(b, op_at(b, x)->bytes == HALF ? HALF : WORD, value);
}

op_id build_sized_float(struct code_builder *b, int bytes, float value)
{
    return build_once(b, (struct machine_op){.bank = BANK_F,
                                             .bytes = bytes,
                                             .form = FORM_CONSTANT,
                                             .immediate = asm_float_bits(bytes, value)});
}

static bool is_scalar(const struct code_builder *b, op_id id)
{
    return op_is_scalar(op_at(b, id));
}

op_id build_splat(struct code_builder *b, op_id value)
{
    int opcode = op_at(b, value)->bank == BANK_F ? RV_VFMV_V_F : RV_VMV_V_X;
    int bytes = op_at(b, value)->bytes;

    if (!is_scalar(b, value))
        return value;
    return build_once(b, (struct machine_op){opcode, {value}, BANK_VECTOR, bytes, bytes});
}

op_id build_binary(struct code_builder *b, enum expr_op op, enum expr_type type, op_id left,
                   op_id right)
{
    if (type == TYPE_MASK)
        return build_op(b, (struct machine_op){mask_opcodes[op], {left, right}, BANK_SINGLE});

    const struct variants *variants =
        &(type_is_float(type) ? float_variants : integer_variants)[op];
    enum bank bank = op >= EXPR_EQUAL && op <= EXPR_LESS_EQUAL ? BANK_SINGLE : BANK_VECTOR;
    int bytes = op_at(b, left)->bytes;

    if (is_scalar(b, left) && is_scalar(b, right) && variants->scalars && bytes != HALF)
        return build_op(
            b, (struct machine_op){variants->scalars, {left, right}, op_at(b, left)->bank, bytes});
    if (is_scalar(b, left) && !is_scalar(b, right) && variants->scalar_left)
        return build_op(
            b, (struct machine_op){variants->scalar_left, {right, left}, bank, bytes, bytes});

    int opcode = is_scalar(b, right) ? variants->scalar_right : variants->vectors;

    return build_op(b,
                    (struct machine_op){opcode, {build_splat(b, left), right}, bank, bytes, bytes});
}

op_id build_fma(struct code_builder *b, enum expr_op op, op_id left, op_id right, op_id addend)
{
    int bytes = op_at(b, addend)->bytes;

    if (is_scalar(b, left) && is_scalar(b, right) && is_scalar(b, addend) && bytes != HALF)
        return build_op(
            b, (struct machine_op){
                   op == EXPR_FMA ? RV_FMADD_S : RV_FNMSUB_S, {left, right, addend}, BANK_F, WORD});

    op_id factor = is_scalar(b, right) ? right : left;
    op_id vector = build_splat(b, is_scalar(b, right) ? left : right);
    int adding = is_scalar(b, factor) ? RV_VFMACC_VF : RV_VFMACC_VV;
    int subtracting = is_scalar(b, factor) ? RV_VFNMSAC_VF : RV_VFNMSAC_VV;

    return build_op(b, (struct machine_op){op == EXPR_FMA ? adding : subtracting,
                                           {factor, vector, build_splat(b, addend)},
                                           BANK_VECTOR,
                                           bytes,
                                           bytes,
                                           FORM_FMA});
}

op_id build_select(struct code_builder *b, op_id mask, op_id if_set, op_id if_clear)
{
    static const int opcodes[BANK_COUNT] = {
        [BANK_VECTOR] = RV_VMERGE_VVM, [BANK_X] = RV_VMERGE_VXM, [BANK_F] = RV_VFMERGE_VFM};

    if (is_scalar(b, if_clear) && !is_scalar(b, if_set))
        return build_select(
            b, build_op(b, (struct machine_op){RV_VMNAND_MM, {mask, mask}, BANK_SINGLE}), if_clear,
            if_set);
    if_clear = build_splat(b, if_clear);

    int bytes = op_at(b, if_clear)->bytes;

    return build_op(b, (struct machine_op){opcodes[op_at(b, if_set)->bank],
                                           {if_clear, if_set, mask},
                                           BANK_VECTOR,
                                           bytes,
                                           bytes,
                                           FORM_MERGE});
}
