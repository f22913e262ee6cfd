/* Expands 4-bit weights to the bytes and the patterns that a scaled product reads. Four rows of
 * words give two steps: their low halves, which are the even depths, and then their high halves. */
#include "cpu/rv64/ime/generator.h"

enum { WORD_ROWS = 8, ROWS_IN_STEP = 4, CHUNKS_AHEAD = 3 };
enum { INDICES = V0, VALUES = V0 + 2, PATTERNS = V0 + 4, LOW = V0 + 16, HIGH = V0 + 24 };

struct expander {
    struct assembler as;
    const struct weight_format *format;
    int64_t panel; /* the columns in a row of the packed weights */
    int words, scales, zeros, out, spare, sixteen, zero, bytes;
};

static void emit_patterns(struct expander *e, int64_t offset)
{
    EMIT(&e->as, RV_VSETIVLI, ZERO, IME_LANES, rv_vtype(32, 0));
    ime_emit_pattern(&e->as, PATTERNS, VALUES, IME_ACROSS);
    for (int64_t block = 0; block < e->format->chunk / MAX_BLOCK; block++) {
        asm_add_immediate(&e->as, e->spare, e->out,
                          block * expanded_block_bytes(e->format) + offset);
        EMIT(&e->as, RV_VS4R_V, PATTERNS, e->spare);
    }
}

static void emit_columns(struct expander *e)
{
    struct assembler *as = &e->as;

    asm_prefetch(as, e->scales, CHUNKS_AHEAD * e->panel * (int64_t)sizeof(float), false);
    EMIT(as, RV_VL2RE32_V, VALUES, e->scales);
    EMIT(as, RV_ADDI, e->scales, e->scales, e->panel * sizeof(float));
    emit_patterns(e, IME_SCALES_AT);
    if (!e->format->has_zeros)
        return;
    EMIT(as, RV_VL1RE16_V, PATTERNS, e->zeros);
    EMIT(as, RV_ADDI, e->zeros, e->zeros, e->panel * sizeof(int16_t));
    EMIT(as, RV_VSETIVLI, ZERO, 2 * IME_LANES, rv_vtype(32, 1));
    EMIT(as, RV_VSEXT_VF2, VALUES, PATTERNS);
    emit_patterns(e, IME_ZEROS_AT);
}

/* Multiplications take half as long as shifts and masks. */
static void emit_block(struct expander *e)
{
    struct assembler *as = &e->as;

    for (int row = 0; row < WORD_ROWS; row++) {
        EMIT(as, RV_VL1RE16_V, LOW + row, e->words);
        EMIT(as, RV_ADDI, e->words, e->words, e->panel * sizeof(uint16_t));
    }
    EMIT(as, RV_VSETVLI, ZERO, e->bytes, rv_vtype(8, 3));
    if (e->format->is_signed) {
        asm_load_immediate(as, e->spare, 0x88);
        EMIT(as, RV_VXOR_VX, LOW, LOW, e->spare);
    }
    EMIT(as, RV_VMULHU_VX, HIGH, LOW, e->sixteen);
    EMIT(as, RV_VNMSAC_VX, LOW, e->sixteen, HIGH);
    EMIT(as, RV_VSUB_VX, LOW, LOW, e->zero);
    EMIT(as, RV_VSUB_VX, HIGH, HIGH, e->zero);
    EMIT(as, RV_VSETIVLI, ZERO, IME_ACROSS * IME_BLOCK, rv_vtype(16, 0));
    for (int step = 0; step < MAX_BLOCK / IME_DEPTH; step++) {
        EMIT(as, RV_ADDI, e->spare, e->out, step * IME_STEP_BYTES);
        EMIT(as, RV_VSE16_V | rv_segments(ROWS_IN_STEP),
             (step % 2 ? HIGH : LOW) + step / 2 * ROWS_IN_STEP, e->spare);
    }
    EMIT(as, RV_ADDI, e->out, e->out, expanded_block_bytes(e->format));
}

#define TAKE(field) asm_take_argument(as, offsetof(struct weight_only_args, field))

rvg_status ime_expander_create(struct kernel_set *set, const struct weight_format *format,
                               struct kernel *kernel)
{
    struct expander e = {asm_begin(set), format, gemm_geometry(&set->target, GEMM_F32).panel};
    struct assembler *as = &e.as;
    int chunks = TAKE(weights.chunks);

    e.words = TAKE(weights.words);
    e.scales = TAKE(weights.scales);
    e.zeros = TAKE(weights.zeros);
    e.out = TAKE(out);
    e.spare = asm_take_x(as);
    asm_load_immediate(as, e.sixteen = asm_take_x(as), 16);
    asm_load_immediate(as, e.zero = asm_take_x(as), format->zero + (format->is_signed ? 8 : 0));
    asm_load_immediate(as, e.bytes = asm_take_x(as), WORD_ROWS * IME_BYTES);
    ime_emit_pattern_indices(as);
    struct label top = asm_label_here(as);

    emit_columns(&e);
    for (int block = 0; block < format->chunk / MAX_BLOCK; block++)
        emit_block(&e);
    EMIT(as, RV_ADDI, chunks, chunks, -1);
    asm_branch(as, RV_BNE, chunks, ZERO, top);
    return asm_finish(as, "expand_ime", kernel);
}
