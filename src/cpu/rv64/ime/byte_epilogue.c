/* Requantises a tile in its registers. The sums keep their places while they narrow, so a row of
 * blocks ends as words of four bytes: each block's four rows in turn. Indexed accesses untile them,
 * and a mask leaves out the rows that stand for no pixel. */
#include "cpu/rv64/ime/generator.h"

/* The registers that find the words of one row of blocks. */
struct places {
    int pixels, mask, offsets;
};

static void set_vector(struct ime_generator *g, int64_t lanes, int element_bytes, int64_t bytes)
{
    int vtype = rv_vtype(8 * element_bytes, __builtin_ctzll(bytes) - __builtin_ctz(IME_BYTES));

    if (lanes < IME_BYTES) {
        EMIT(&g->as, RV_VSETIVLI, ZERO, lanes, vtype);
        return;
    }
    asm_load_immediate(&g->as, g->spare, lanes);
    EMIT(&g->as, RV_VSETVLI, ZERO, g->spare, vtype);
}

/* A lane for each sum of a row of blocks. */
static void set_sum_lanes(struct ime_generator *g, int element_bytes)
{
    int64_t lanes = g->bytes.requantizer.group * IME_LANES;

    set_vector(g, lanes, element_bytes, lanes * element_bytes);
}

/* A lane for each word. */
static void set_word_lanes(struct ime_generator *g, int element_bytes)
{
    set_vector(g, g->across * IME_BLOCK, element_bytes,
               g->bytes.requantizer.group * IME_LANES / IME_BLOCK * element_bytes);
}

void ime_begin_bytes(struct ime_generator *g)
{
    struct assembler *as = &g->as;
    const struct register_epilogue *epilogue = &g->desc->epilogue;
    struct ime_byte_epilogue *b = &g->bytes;

    *b = (struct ime_byte_epilogue){.requantizer = {as, epilogue->requantization,
                                                    epilogue->adds_residual,
                                                    g->across == 3 ? 8 : 2 * g->across,
                                                    .spare = {ime_sums(1, 0), ime_sums(2, 0)}}};
    b->pixels = TAKE_ARGUMENT(as, true, pixels);
    b->first = TAKE_ARGUMENT(as, true, first_pixel);
    b->count = TAKE_ARGUMENT(as, true, pixel_count);
    b->c_stride = TAKE_ARGUMENT(as, true, c_stride);
    set_word_lanes(g, sizeof(uint32_t));
    EMIT(as, RV_VID_V, V0);
    EMIT(as, RV_VAND_VI, V0, V0, -IME_BLOCK);
    EMIT(as, RV_VS2R_V, V0, ime_slot(g, SLOT_OFFSETS));
}

static void emit_scaling(struct ime_generator *g)
{
    struct assembler *as = &g->as;
    const int scales = IME_A, biases = IME_B;

    set_sum_lanes(g, sizeof(float));
    EMIT(as, RV_VL4RE8_V, scales, ime_slot(g, SLOT_SCALE));
    for (int i = 0; i < g->down; i++) {
        EMIT(as, RV_VFCVT_F_X_V, ime_sums(i, 0), ime_sums(i, 0));
        if (i == 0)
            EMIT(as, RV_VL4RE8_V, biases, ime_slot(g, SLOT_BIAS));
    }
    EMIT(as, RV_VSETIVLI, ZERO, IME_LANES, rv_vtype(32, 0));
    for (int i = 0; i < g->down; i++)
        for (int j = 0; j < 2 * g->across; j++)
            EMIT(as, RV_VFMADD_VV, ime_sums(i, 0) + j, scales + j / 2, biases + j / 2);
}

/* Each instruction goes through all rows, so that none waits for the one before it. */
static void emit_masks(struct ime_generator *g, const struct places *rows, int count)
{
    struct assembler *as = &g->as;

    for (int i = 0; i < count; i++) {
        EMIT(as, RV_VLE16_V, rows[i].pixels, g->bytes.pixels);
        EMIT(as, RV_ADDI, g->bytes.pixels, g->bytes.pixels,
             IME_ACROSS * IME_BLOCK * sizeof(uint16_t));
    }
    for (int i = 0; i < count; i++)
        EMIT(as, RV_VSUB_VX, rows[i].pixels, rows[i].pixels, g->bytes.first);
    for (int i = 0; i < count; i++)
        EMIT(as, RV_VMSLTU_VX, rows[i].mask, rows[i].pixels, g->bytes.count);
}

static void emit_offsets(struct ime_generator *g, const struct places *rows, int count, int stride)
{
    int columns = ime_slot(g, SLOT_OFFSETS);

    for (int i = 0; i < count; i++) {
        EMIT(&g->as, g->across > 2 ? RV_VL2RE8_V : RV_VL1RE8_V, rows[i].offsets, columns);
        EMIT(&g->as, RV_VWMACCU_VX, rows[i].offsets, stride, rows[i].pixels);
    }
    set_word_lanes(g, sizeof(uint32_t));
}

/* The bytes leave most of each row's registers free. */
static void emit_stores(struct ime_generator *g)
{
    struct places rows[IME_DOWN];

    for (int i = 0; i < g->down; i++)
        rows[i] = (struct places){ime_sums(i, 1), ime_sums(i, 1) + 1, ime_sums(i, 2)};
    set_word_lanes(g, sizeof(uint16_t));
    emit_masks(g, rows, g->down);
    emit_offsets(g, rows, g->down, g->bytes.c_stride);
    for (int i = 0; i < g->down; i++) {
        EMIT(&g->as, RV_VMAND_MM, V0, rows[i].mask, rows[i].mask);
        EMIT(&g->as, RV_VSUXEI32_V | RV_MASKED, ime_sums(i, 0), g->c, rows[i].offsets);
    }
}

/* An addition needs the registers of all three rows, so the later rows wait in B's. */
static void emit_sums_and_stores(struct ime_generator *g)
{
    struct assembler *as = &g->as;
    const struct places row = {V0 + 1, V0, V0 + 2};
    int residual = TAKE_ARGUMENT(as, true, residual),
        stride = TAKE_ARGUMENT(as, true, residual_stride);

    for (int i = 1; i < g->down; i++)
        EMIT(as, RV_VMV2R_V, IME_B + 2 * (i - 1), ime_sums(i, 0));
    for (int i = 0; i < g->down; i++) {
        set_word_lanes(g, sizeof(uint16_t));
        emit_masks(g, &row, 1);
        emit_offsets(g, &row, 1, stride);
        if (i > 0)
            EMIT(as, RV_VMV2R_V, IME_SUMS, IME_B + 2 * (i - 1));
        EMIT(as, RV_VLUXEI32_V | RV_MASKED, g->bytes.requantizer.spare[1], residual, row.offsets);
        set_sum_lanes(g, 1);
        requantize_add(&g->bytes.requantizer, IME_SUMS);
        set_word_lanes(g, sizeof(uint16_t));
        emit_offsets(g, &row, 1, g->bytes.c_stride);
        EMIT(as, RV_VSUXEI32_V | RV_MASKED, IME_SUMS, g->c, row.offsets);
    }
}

void ime_emit_bytes(struct ime_generator *g)
{
    struct requantizer *requantizer = &g->bytes.requantizer;
    const int sums[IME_DOWN] = {ime_sums(0, 0), ime_sums(1, 0), ime_sums(2, 0)};
    uint64_t free_registers = g->as.free;

    EMIT(&g->as, RV_LD, g->spare, offsetof(struct matrix_args, requantization), A0);
    requantizer_begin(requantizer, g->spare);
    emit_scaling(g);
    set_sum_lanes(g, sizeof(uint16_t));
    requantize_round(requantizer, sums, g->down);
    for (int i = 0; i < g->down; i++)
        requantize_to_bytes(requantizer, sums[i]);
    (requantizer->adds_residual ? emit_sums_and_stores : emit_stores)(g);
    g->as.free = free_registers;
}
