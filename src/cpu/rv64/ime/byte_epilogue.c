/* Requantises a tile in its registers. The sums keep their places while they narrow, so a block
 * ends as one word of four bytes for each of its rows. Segment stores put the words of a row side
 * by side. A residual is added to all blocks of a row at once, and indexed accesses then untile
 * those. */
#include "cpu/rv64/ime/generator.h"

/* While a row of blocks is added to its residual. */
enum { MASK = V0, PIXELS = V0 + 1, OFFSETS = V0 + 2 };

/* The registers of the fewest blocks that hold a row. */
static int row_group(const struct ime_generator *g)
{
    return g->across == 3 ? 8 : 2 * g->across;
}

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

/* A lane for each sum in so many registers. */
static void set_sum_lanes(struct ime_generator *g, int group, int element_bytes)
{
    set_vector(g, group * IME_LANES, element_bytes, group * IME_LANES * element_bytes);
}

/* A lane for each word of a row of blocks. */
static void set_word_lanes(struct ime_generator *g, int element_bytes)
{
    set_vector(g, g->across * IME_BLOCK, element_bytes,
               row_group(g) * IME_LANES / IME_BLOCK * element_bytes);
}

/* For one more row of the residual, or else of the result, while the loads rest. Past a gap, that
 * is a row which comes a little later. */
static void emit_prefetch(struct ime_generator *g, int stride)
{
    asm_prefetch(&g->as, g->bytes.upcoming, 0, !g->desc->epilogue.adds_residual);
    EMIT(&g->as, RV_ADD, g->bytes.upcoming, g->bytes.upcoming, stride);
}

void ime_begin_bytes(struct ime_generator *g)
{
    struct assembler *as = &g->as;
    const struct register_epilogue *epilogue = &g->desc->epilogue;
    struct ime_byte_epilogue *b = &g->bytes;
    bool lists_pixels = g->desc->has_gaps || epilogue->adds_residual;

    *b = (struct ime_byte_epilogue){
        .requantizer = {.as = as,
                        .form = epilogue->requantization,
                        .adds_residual = epilogue->adds_residual,
                        .group = epilogue->adds_residual ? row_group(g) : 2,
                        .spare = {ime_sums(1, 0), ime_sums(2, 0)}}};
    b->pixels = TAKE_ARGUMENT(as, lists_pixels, pixels);
    b->first = TAKE_ARGUMENT(as, lists_pixels, first_pixel);
    b->count = TAKE_ARGUMENT(as, true, pixel_count);
    b->c_stride = TAKE_ARGUMENT(as, true, c_stride);
    b->upcoming = epilogue->adds_residual ? TAKE_ARGUMENT(as, true, residual)
                                          : TAKE_ARGUMENT(as, g->desc->planes_ahead, c);
    if (ime_sums_are_floats(g->desc))
        asm_load_float(as, b->float_start = asm_take_f(as), 0x1.8p23f);
    if (!epilogue->adds_residual)
        return;
    /* The first tile's residual. Each tile then fetches the next one's. */
    EMIT(as, RV_LD, g->spare, offsetof(struct matrix_args, residual_stride), A0);
    for (int row = 0; row < g->desc->rows; row++)
        emit_prefetch(g, g->spare);
    set_word_lanes(g, sizeof(uint32_t));
    EMIT(as, RV_VID_V, V0);
    EMIT(as, RV_VAND_VI, V0, V0, -IME_BLOCK);
    EMIT(as, RV_VS2R_V, V0, ime_slot(g, SLOT_OFFSETS));
}

static void emit_scaling(struct ime_generator *g)
{
    struct assembler *as = &g->as;
    const int scales = IME_A, biases = IME_B;

    set_sum_lanes(g, row_group(g), sizeof(float));
    EMIT(as, RV_VL4RE8_V, scales, ime_slot(g, SLOT_SCALE));
    for (int i = 0; i < g->down; i++) {
        if (ime_sums_are_floats(g->desc))
            EMIT(as, RV_VFSUB_VF, ime_sums(i, 0), ime_sums(i, 0), g->bytes.float_start);
        else
            EMIT(as, RV_VFCVT_F_X_V, ime_sums(i, 0), ime_sums(i, 0));
        if (i == 0)
            EMIT(as, RV_VL4RE8_V, biases, ime_slot(g, SLOT_BIAS));
        else if (g->bytes.pixels)
            asm_prefetch(as, g->bytes.pixels, (i - 1) * IME_LINE_BYTES, false);
    }
    EMIT(as, RV_VSETIVLI, ZERO, IME_LANES, rv_vtype(32, 0));
    for (int i = 0; i < g->down; i++)
        for (int j = 0; j < 2 * g->across; j++)
            EMIT(as, RV_VFMADD_VV, ime_sums(i, 0) + j, scales + j / 2, biases + j / 2);
}

/* The numbers of the next block of rows, counted from the first wanted pixel. */
static void emit_pixels(struct ime_generator *g, int pixels)
{
    EMIT(&g->as, RV_VLE16_V, pixels, g->bytes.pixels);
    EMIT(&g->as, RV_ADDI, g->bytes.pixels, g->bytes.pixels,
         IME_ACROSS * IME_BLOCK * sizeof(uint16_t));
}

/* Into v1 and up, since each row's mask passes through v0. */
static void emit_listed_stores(struct ime_generator *g)
{
    struct assembler *as = &g->as;
    const int pixels = V0 + 1, offsets = pixels + IME_DOWN;

    set_vector(g, IME_BLOCK, sizeof(uint16_t), IME_BLOCK * sizeof(uint16_t));
    for (int i = 0; i < g->down; i++)
        emit_pixels(g, pixels + i);
    for (int i = 0; i < g->down; i++)
        EMIT(as, RV_VSUB_VX, pixels + i, pixels + i, g->bytes.first);
    for (int i = 0; i < g->down; i++)
        EMIT(as, RV_VWMULU_VX, offsets + i, pixels + i, g->bytes.c_stride);
    for (int i = 0; i < g->down; i++)
        EMIT(as, RV_VMSLTU_VX, pixels + i, pixels + i, g->bytes.count);
    set_vector(g, IME_BLOCK, sizeof(uint32_t), IME_BLOCK * sizeof(uint32_t));
    for (int i = 0; i < g->down; i++) {
        EMIT(as, RV_VMAND_MM, V0, pixels + i, pixels + i);
        EMIT(as, RV_VSUXEI32_V | rv_segments(g->across) | RV_MASKED, ime_sums(i, 0), g->c,
             offsets + i);
    }
}

/* A vl of the count that is left could be any from half of it on, so it is first cut to a block. */
static void emit_strided_store(struct ime_generator *g, int row)
{
    struct assembler *as = &g->as;
    const struct ime_byte_epilogue *b = &g->bytes;
    int vtype = rv_vtype(32, -1);

    if (row + 1 < g->down) {
        EMIT(as, RV_VSETIVLI, ZERO, IME_BLOCK, vtype);
    } else {
        struct label fits = asm_label(as);

        asm_load_immediate(as, g->spare, IME_BLOCK);
        asm_branch(as, RV_BGE, b->count, g->spare, fits);
        asm_move(as, g->spare, b->count);
        asm_bind(as, fits);
        EMIT(as, RV_VSETVLI, ZERO, g->spare, vtype);
    }
    EMIT(as, RV_VSSE32_V | rv_segments(g->across), ime_sums(row, 0), g->c, b->c_stride);
    EMIT(as, RV_SLLI, g->spare, b->c_stride, 2);
    EMIT(as, RV_ADD, g->c, g->c, g->spare);
    EMIT(as, RV_ADDI, b->count, b->count, -IME_BLOCK);
}

/* Each block narrows by itself, into the register that makes it a field of the row's segments. A
 * strided store runs beside the next row's narrowing. */
static void emit_blocks(struct ime_generator *g)
{
    const struct requantizer *requantizer = &g->bytes.requantizer;

    set_sum_lanes(g, 2, sizeof(uint16_t));
    for (int i = 0; i < g->down * IME_BLOCK; i++) {
        int sums = ime_sums(i / IME_BLOCK, i % IME_BLOCK);

        if (i % IME_BLOCK < g->across)
            requantize_to_halves(requantizer, sums, sums);
        if (g->bytes.upcoming)
            emit_prefetch(g, g->bytes.c_stride);
    }
    set_sum_lanes(g, 2, 1);
    for (int i = 0; i < g->down; i++) {
        if (i > 1 && !g->desc->has_gaps)
            set_sum_lanes(g, 2, 1);
        for (int j = 0; j < g->across; j++)
            requantize_into(requantizer, ime_sums(i, 0) + j, ime_sums(i, j));
        if (i > 0 && !g->desc->has_gaps)
            emit_strided_store(g, i - 1);
    }
    if (g->desc->has_gaps)
        emit_listed_stores(g);
    else
        emit_strided_store(g, g->down - 1);
}

static void emit_word_offsets(struct ime_generator *g, int stride)
{
    EMIT(&g->as, g->across > 2 ? RV_VL2RE8_V : RV_VL1RE8_V, OFFSETS, ime_slot(g, SLOT_OFFSETS));
    EMIT(&g->as, RV_VWMACCU_VX, OFFSETS, stride, PIXELS);
}

/* The result's offsets are found while the residual arrives. */
static void emit_addition(struct ime_generator *g, int residual, int stride)
{
    struct assembler *as = &g->as;

    set_word_lanes(g, sizeof(uint16_t));
    emit_pixels(g, PIXELS);
    EMIT(as, RV_VSUB_VX, PIXELS, PIXELS, g->bytes.first);
    EMIT(as, RV_VMSLTU_VX, MASK, PIXELS, g->bytes.count);
    emit_word_offsets(g, stride);
    set_word_lanes(g, sizeof(uint32_t));
    EMIT(as, RV_VLUXEI32_V | RV_MASKED, g->bytes.requantizer.spare[1], residual, OFFSETS);
    set_word_lanes(g, sizeof(uint16_t));
    emit_word_offsets(g, g->bytes.c_stride);
    set_sum_lanes(g, row_group(g), 1);
    requantize_add(&g->bytes.requantizer, IME_SUMS);
    emit_prefetch(g, stride);
    set_word_lanes(g, sizeof(uint32_t));
    emit_prefetch(g, stride);
    EMIT(as, RV_VSUXEI32_V | RV_MASKED, IME_SUMS, g->c, OFFSETS);
}

/* An addition needs the registers of all three rows, so the later rows wait in B's. */
static void emit_rows_with_residual(struct ime_generator *g)
{
    struct assembler *as = &g->as;
    int residual = TAKE_ARGUMENT(as, true, residual);
    int stride = TAKE_ARGUMENT(as, true, residual_stride);

    set_sum_lanes(g, row_group(g), sizeof(uint16_t));
    for (int i = 0; i < g->down; i++) {
        requantize_to_halves(&g->bytes.requantizer, ime_sums(i, 0), ime_sums(i, 0));
        emit_prefetch(g, stride);
    }
    set_sum_lanes(g, row_group(g), 1);
    for (int i = 0; i < g->down; i++) {
        requantize_into(&g->bytes.requantizer, i ? IME_B + 2 * (i - 1) : IME_SUMS, ime_sums(i, 0));
        emit_prefetch(g, stride);
    }
    for (int i = 0; i < g->down; i++) {
        if (i > 0)
            EMIT(as, RV_VMV2R_V, IME_SUMS, IME_B + 2 * (i - 1));
        emit_addition(g, residual, stride);
    }
}

void ime_emit_bytes(struct ime_generator *g)
{
    uint64_t free_registers = g->as.free;

    EMIT(&g->as, RV_LD, g->spare, offsetof(struct matrix_args, requantization), A0);
    requantizer_begin(&g->bytes.requantizer, g->spare);
    emit_scaling(g);
    (g->desc->epilogue.adds_residual ? emit_rows_with_residual : emit_blocks)(g);
    g->as.free = free_registers;
}
