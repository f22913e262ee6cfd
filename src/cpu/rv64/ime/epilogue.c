/* What a kernel does before and after its reductions: zero points, and untiling the sums. */
#include "cpu/rv64/ime/generator.h"

/* Where each column's values are worked out, side by side, before they become patterns. */
static int values_of(enum ime_slot slot)
{
    return IME_SUMS + 2 * (int)slot;
}

static bool has_pattern(const struct ime_generator *g, enum ime_slot slot)
{
    if (slot >= SLOT_SCALE)
        return g->desc->epilogue.requantization.applies;
    return slot == SLOT_START ? ime_has_start(g->desc) : g->desc->types.has_b_zero;
}

static int load_argument(struct ime_generator *g, int64_t offset)
{
    EMIT(&g->as, RV_LD, g->spare, offset, A0);
    return g->spare;
}

/* One of the arrays with a word for each column. The next panel's lie in the next line. */
static void load_columns(struct ime_generator *g, enum ime_slot slot, int64_t argument)
{
    EMIT(&g->as, RV_VLE32_V, values_of(slot), load_argument(g, argument));
    asm_prefetch(&g->as, g->spare, 2 * IME_ACROSS * IME_BLOCK * sizeof(int32_t) - 1, false);
}

/* sum((a - za) * (b - zb)) = sum(a * b) - za * (sum(b) - depth * zb) - zb * sum(a). The sums start
 * from the second term. */
static void emit_zero_points(struct ime_generator *g)
{
    struct assembler *as = &g->as;
    const struct gemm_types *types = &g->desc->types;
    int start = values_of(SLOT_START), b_zero = values_of(SLOT_B_ZERO), factor = asm_take_x(as);

    if (types->has_b_zero) {
        asm_load_immediate(as, factor, types->b_zero_stride);
        EMIT(as, RV_VLSE8_V, V0, load_argument(g, offsetof(struct matrix_args, b_zero)), factor);
        EMIT(as, types->b_is_unsigned ? RV_VZEXT_VF4 : RV_VSEXT_VF4, b_zero, V0);
    }
    if (types->has_a_zero) {
        load_columns(g, SLOT_START, offsetof(struct matrix_args, column_sums));
        if (types->has_b_zero) {
            asm_load_immediate(as, factor, g->desc->depth);
            EMIT(as, RV_VNMSAC_VX, start, factor, b_zero);
        }
        EMIT(as, types->a_is_unsigned ? RV_LBU : RV_LB, factor, 0,
             load_argument(g, offsetof(struct matrix_args, a_zero)));
        EMIT(as, RV_SUB, factor, ZERO, factor);
        EMIT(as, RV_VMUL_VX, start, start, factor);
    }
    if (ime_sums_are_floats(g->desc)) {
        asm_load_immediate(as, factor, IME_FLOAT_START);
        if (types->has_a_zero)
            EMIT(as, RV_VADD_VX, start, start, factor);
        else
            EMIT(as, RV_VMV_V_X, start, factor);
    }
    asm_release(as, factor);
}

static void emit_patterns(struct ime_generator *g)
{
    struct assembler *as = &g->as;

    ime_emit_pattern_indices(as);
    for (enum ime_slot slot = 0; slot < SLOT_OFFSETS; slot++) {
        if (!has_pattern(g, slot))
            continue;
        ime_emit_pattern(as, IME_B, values_of(slot), g->across);
        EMIT(as, RV_VS4R_V, IME_B, ime_slot(g, slot));
    }
}

static void emit_offsets(struct ime_generator *g)
{
    int half_stride = asm_take_x(&g->as);

    asm_load_immediate(&g->as, half_stride, g->desc->sums_stride / 2);
    ime_emit_pair_offsets(&g->as, half_stride, ime_slot(g, SLOT_OFFSETS));
    asm_release(&g->as, half_stride);
}

void ime_emit_slots(struct ime_generator *g)
{
    EMIT(&g->as, RV_VSETIVLI, ZERO, g->desc->columns, rv_vtype(32, 1));
    emit_zero_points(g);
    if (has_pattern(g, SLOT_SCALE)) {
        load_columns(g, SLOT_SCALE, offsetof(struct matrix_args, scale));
        load_columns(g, SLOT_BIAS, offsetof(struct matrix_args, bias));
    }
    emit_patterns(g);
    (g->desc->epilogue.requantization.applies ? ime_begin_bytes : emit_offsets)(g);
}

static void emit_row_corrections(struct ime_generator *g)
{
    struct assembler *as = &g->as;

    EMIT(as, RV_VL4RE8_V, IME_B, ime_slot(g, SLOT_B_ZERO));
    EMIT(as, RV_VSETIVLI, ZERO, IME_LANES, rv_vtype(32, 0));
    for (int i = 0; i < g->down; i++) {
        int row_sums = IME_A + i % 2 * 2;

        EMIT(as, RV_VL2RE8_V, row_sums, g->row_sums);
        EMIT(as, RV_ADDI, g->row_sums, g->row_sums, IME_ROW_BYTES);
        for (int j = 0; j < 2 * g->across; j++)
            EMIT(as, RV_VNMSAC_VV, ime_sums(i, 0) + j, IME_B + j / 2, row_sums + j % 2);
    }
}

static void emit_sum_stores(struct ime_generator *g)
{
    struct assembler *as = &g->as;

    EMIT(as, RV_VL2RE8_V, V0, ime_slot(g, SLOT_OFFSETS));
    asm_load_immediate(as, g->spare, g->across * IME_BLOCK * IME_BLOCK / 2);
    EMIT(as, RV_VSETVLI, ZERO, g->spare, rv_vtype(64, 3));
    for (int i = 0; i < g->down; i++) {
        EMIT(as, RV_VSUXEI16_V, ime_sums(i, 0), g->c, V0);
        asm_add_immediate(as, g->c, g->c, IME_BLOCK * g->desc->sums_stride);
    }
}

void ime_emit_epilogue(struct ime_generator *g)
{
    if (g->desc->types.has_b_zero)
        emit_row_corrections(g);
    (g->desc->epilogue.requantization.applies ? ime_emit_bytes : emit_sum_stores)(g);
}
