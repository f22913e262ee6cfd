/* The generator that rounds a row. A block is one group of registers. Its size, which is its
 * greatest magnitude or the sum of them, is found while the block before it is rounded. */
#include "base/util.h"
#include "cpu/rounded.h"
#include "cpu/rv64/asm/assembler.h"

/* What a block's size becomes. Rounding may add a half to each magnitude. */
static const int16_t goals[] = {[ROUNDING_FINE] = INT16_MAX,
                                [ROUNDING_COARSE] = INT16_MAX / 8 - MAX_BLOCK / 2,
                                [ROUNDING_BYTES] = INT8_MAX};

enum {
    NOUGHT = V0, /* in these four, only the first element counts */
    LEAST_SIZE,
    SIZE,
    SUM,
    SIXTEENS = V0 + 4, /* but 0 at the start of each word */
    ORDER = SIXTEENS,  /* of the bytes */
    VALUES = V0 + 8,
    MAGNITUDES = V0 + 16,
    INTEGERS = V0 + 24,
    PREVIOUS = V0 + 28,
};

struct generator {
    struct assembler as;
    const struct rounded_desc *desc;
    int lmul_log2; /* for f32 */
    int blocks, row, out, out_stride, spare;
    int numbers, lanes;           /* for bytes: the row's first scale, and MAX_BLOCK */
    int goal, unit, size, factor; /* f registers; `unit` is 1 / goal */
};

static void set_width(struct generator *g, int avl, int bits)
{
    EMIT(&g->as, RV_VSETVLI, ZERO, avl, rv_vtype(bits, g->lmul_log2 - log2_of_size(32 / bits)));
}

static void begin_words(struct generator *g)
{
    struct assembler *as = &g->as;

    set_width(g, g->spare, 16);
    EMIT(as, RV_VID_V, SIXTEENS);
    EMIT(as, RV_VAND_VI, SIXTEENS, SIXTEENS, 3);
    EMIT(as, RV_VSLL_VI, SIXTEENS, SIXTEENS, 4);
    asm_load_immediate(as, g->spare, 16);
    EMIT(as, RV_VMINU_VX, SIXTEENS, SIXTEENS, g->spare);
}

/* The order rotates the low four bits of each index to the left. */
static void begin_bytes(struct generator *g)
{
    struct assembler *as = &g->as;
    int row = asm_take_argument(as, offsetof(struct round_args, row_in_tile));

    asm_move(as, g->lanes = asm_take_x(as), g->spare);
    asm_multiply_immediate(as, g->numbers = asm_take_x(as), row, ROUNDED_COPIES * sizeof(float));
    asm_multiply_immediate(as, row, row, ROUNDED_STEP);
    EMIT(as, RV_SUB, g->numbers, g->numbers, row);
    EMIT(as, RV_ADD, g->out, g->out, row);
    set_width(g, g->lanes, 8);
    EMIT(as, RV_VID_V, ORDER);
    EMIT(as, RV_VAND_VI, VALUES, ORDER, 7);
    EMIT(as, RV_VAND_VI, INTEGERS, ORDER, 8);
    EMIT(as, RV_VAND_VI, ORDER, ORDER, -16);
    EMIT(as, RV_VSRL_VI, INTEGERS, INTEGERS, 3);
    EMIT(as, RV_VADD_VV, VALUES, VALUES, VALUES);
    EMIT(as, RV_VADD_VV, ORDER, ORDER, INTEGERS);
    EMIT(as, RV_VADD_VV, ORDER, ORDER, VALUES);
}

static void begin(struct generator *g)
{
    const float least_size = 0x1p-112f; /* whose reciprocal, times any goal, is finite */
    struct assembler *as = &g->as;
    float goal = goals[g->desc->rounding];

    asm_load_immediate(as, g->spare, g->desc->block);
    (g->desc->rounding == ROUNDING_BYTES ? begin_bytes : begin_words)(g);
    set_width(g, ZERO, 32);
    asm_load_float(as, g->size, least_size);
    asm_load_float(as, g->goal, goal);
    asm_load_float(as, g->unit, 1 / goal);
    EMIT(as, RV_VMV_S_X, NOUGHT, ZERO);
    EMIT(as, RV_VFMV_S_F, LEAST_SIZE, g->size);
}

/* Magnitudes are compared as integers, among which NaN is the greatest. */
static void measure(struct generator *g, int address)
{
    struct assembler *as = &g->as;

    EMIT(as, RV_VLE32_V, MAGNITUDES, address);
    EMIT(as, RV_VFSGNJX_VV, MAGNITUDES, MAGNITUDES, MAGNITUDES);
    EMIT(as, g->desc->rounding == ROUNDING_COARSE ? RV_VFREDUSUM_VS : RV_VREDMAXU_VS, SIZE,
         MAGNITUDES, LEAST_SIZE);
}

/* Adding size - size makes the scale of an infinite block NaN. */
static void find_scale(struct generator *g)
{
    struct assembler *as = &g->as;

    EMIT(as, RV_FSUB_S, g->factor, g->size, g->size);
    EMIT(as, RV_FMADD_S, g->size, g->size, g->unit, g->factor);
}

static void store_block(struct generator *g)
{
    struct assembler *as = &g->as;

    EMIT(as, RV_VFMUL_VF, VALUES, VALUES, g->factor);
    set_width(g, ZERO, 16);
    EMIT(as, RV_VFNCVT_X_F_W, INTEGERS, VALUES);
    EMIT(as, RV_VWREDSUM_VS, SUM, INTEGERS, NOUGHT);
    if (g->desc->rounding == ROUNDING_COARSE) {
        EMIT(as, RV_VSLIDE1UP_VX, PREVIOUS, INTEGERS, ZERO);
        EMIT(as, RV_VNMSAC_VV, INTEGERS, SIXTEENS, PREVIOUS);
    }
    EMIT(as, RV_ADDI, g->spare, g->out, offsetof(struct rounded_block, factors));
    EMIT(as, RV_VSE16_V, INTEGERS, g->spare);
    set_width(g, ZERO, 32);
    EMIT(as, RV_VMV_X_S, g->spare, SUM);
    find_scale(g);
    EMIT(as, RV_FSW, g->size, offsetof(struct rounded_block, scale), g->out);
    EMIT(as, RV_SW, g->spare, offsetof(struct rounded_block, sum), g->out);
}

static void store_bytes(struct generator *g)
{
    struct assembler *as = &g->as;
    bool has_sums = g->desc->format.has_zeros;

    EMIT(as, RV_VFMUL_VF, VALUES, VALUES, g->factor);
    find_scale(g);
    set_width(g, ZERO, 16);
    EMIT(as, RV_VFNCVT_X_F_W, INTEGERS, VALUES);
    if (has_sums)
        EMIT(as, RV_VWREDSUM_VS, SUM, INTEGERS, NOUGHT);
    set_width(g, ZERO, 8);
    EMIT(as, RV_VNSRA_WI, INTEGERS, INTEGERS, 0);
    EMIT(as, RV_VRGATHER_VV, PREVIOUS, INTEGERS, ORDER);
    EMIT(as, RV_VSETIVLI, ZERO, MAX_BLOCK / ROUNDED_STEP, rv_vtype(32, -1));
    asm_load_immediate(as, g->spare, MAX_ROUNDED_ROWS * ROUNDED_STEP);
    EMIT(as, RV_VSSE64_V, PREVIOUS, g->out, g->spare);
    set_width(g, g->lanes, 32);
    EMIT(as, RV_ADD, g->spare, g->out, g->numbers);
    for (int i = 0; i < ROUNDED_COPIES; i++)
        EMIT(as, RV_FSW, g->size, ROUNDED_SCALES_AT + i * sizeof(float), g->spare);
    if (has_sums)
        EMIT(as, RV_VFMV_F_S, g->size, SUM);
    for (int i = 0; has_sums && i < ROUNDED_COPIES; i++)
        EMIT(as, RV_FSW, g->size, ROUNDED_SUMS_AT + i * sizeof(float), g->spare);
}

static void emit_kernel(struct generator *g)
{
    struct assembler *as = &g->as;
    struct label measured = asm_label(as);

    begin(g);
    measure(g, g->row);
    struct label top = asm_label_here(as);

    EMIT(as, RV_VFMV_F_S, g->size, SIZE);
    EMIT(as, RV_VLE32_V, VALUES, g->row);
    EMIT(as, RV_ADDI, g->row, g->row, g->desc->block * sizeof(float));
    EMIT(as, RV_ADDI, g->blocks, g->blocks, -1);
    EMIT(as, RV_FDIV_S, g->factor, g->goal, g->size);
    asm_branch(as, RV_BEQ, g->blocks, ZERO, measured);
    measure(g, g->row);
    asm_bind(as, measured);
    (g->desc->rounding == ROUNDING_BYTES ? store_bytes : store_block)(g);
    EMIT(as, RV_ADD, g->out, g->out, g->out_stride);
    asm_branch(as, RV_BNE, g->blocks, ZERO, top);
}

#define TAKE(field) (g.field = asm_take_argument(&g.as, offsetof(struct round_args, field)))

rvg_status rvv_round_create(struct kernel_set *set, const struct rounded_desc *desc,
                            struct kernel *kernel)
{
    struct generator g = {asm_begin(set), desc,
                          log2_of_size(divide_up(MAX_BLOCK * 32L, set->target.vlen))};

    TAKE(blocks);
    TAKE(row);
    TAKE(out);
    TAKE(out_stride);
    g.spare = asm_take_x(&g.as);
    g.goal = asm_take_f(&g.as);
    g.unit = asm_take_f(&g.as);
    g.size = asm_take_f(&g.as);
    g.factor = asm_take_f(&g.as);
    emit_kernel(&g);
    return asm_finish(&g.as, "round_row", kernel);
}
