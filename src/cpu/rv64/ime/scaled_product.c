/* Multiplies rows that were rounded to bytes with expanded weights. A tile is one row of blocks,
 * since each has sums both as integers and as floats. Scaling takes longer than multiplying, so the
 * next operands are loaded meanwhile. */
#include "cpu/rv64/ime/generator.h"

enum { STEPS = MAX_BLOCK / IME_DEPTH, SUM_REGISTERS = 2 * IME_ACROSS };

/* A's registers also hold the rows' patterns, once they are free. */
enum { A = V0, COLUMNS = V0 + 4, B = V0 + 8, INTEGERS = V0 + 16, FLOATS = V0 + 24 };

struct generator {
    struct assembler as;
    const struct weight_format *format;
    int64_t a_bytes, b_bytes, offsets_at; /* the first two of a block */
    int a, b, next_tile, out, lanes, spare;
};

/* A pair of registers. */
struct load {
    int first, base;
    int64_t offset;
};

static void emit_load(struct generator *g, struct load load)
{
    EMIT(&g->as, RV_ADDI, g->spare, load.base, load.offset);
    EMIT(&g->as, RV_VL2RE8_V, load.first, g->spare);
}

/* Steps from STEPS on are the next block's. */
static struct load b_pair(const struct generator *g, int step, int pair)
{
    return (struct load){B + step % 2 * IME_ACROSS + 2 * pair, g->b,
                         step / STEPS * g->b_bytes + step % STEPS * IME_STEP_BYTES +
                             2 * pair * IME_BYTES};
}

static struct load column_pair(const struct generator *g, int64_t at, int pair)
{
    return (struct load){COLUMNS + 2 * pair, g->b, at + 2 * pair * IME_BYTES};
}

/* The last two steps leave time to load the first pattern of the columns. */
static void emit_products(struct generator *g)
{
    int64_t pattern_at = g->format->has_zeros ? IME_ZEROS_AT : IME_SCALES_AT;

    for (int step = 0; step < STEPS; step++)
        for (int j = 0; j < IME_ACROSS; j++) {
            EMIT(&g->as, RV_SMT_VMADOT, INTEGERS + 2 * j, A + step, B + step % 2 * IME_ACROSS + j);
            if (j % 2 && step + 2 < STEPS)
                emit_load(g, b_pair(g, step + 2, j / 2));
            else if (j == IME_ACROSS - 1)
                emit_load(g, column_pair(g, pattern_at, step % 2));
        }
}

static void emit_zero_points(struct generator *g)
{
    emit_load(g, (struct load){A, g->a, ROUNDED_SUMS_AT});
    for (int i = 0; i < SUM_REGISTERS; i++) {
        EMIT(&g->as, RV_VNMSAC_VV, INTEGERS + i, COLUMNS + i / 2, A + i % 2);
        if (i % 4 == 3)
            emit_load(g, column_pair(g, IME_SCALES_AT, i / 4));
    }
}

static void emit_scaling(struct generator *g)
{
    struct assembler *as = &g->as;
    const struct load loads[] = {
        {A, g->a, ROUNDED_SCALES_AT}, b_pair(g, STEPS, 0),
        b_pair(g, STEPS, 1),          b_pair(g, STEPS + 1, 0),
        b_pair(g, STEPS + 1, 1),      {A + 2, g->a, g->a_bytes + 2 * IME_BYTES},
        {A, g->a, g->a_bytes}};
    const struct load *load = loads;

    for (int i = 0; i < SUM_REGISTERS; i++) {
        EMIT(as, RV_VFCVT_F_X_V, INTEGERS + i, INTEGERS + i);
        if (i % 2 == 0)
            emit_load(g, *load++);
    }
    for (int i = 0; i < SUM_REGISTERS; i++) {
        EMIT(as, RV_VFMUL_VV, INTEGERS + i, INTEGERS + i, A + i % 2);
        if (i % 3 == 1)
            emit_load(g, *load++);
    }
    for (int i = 0; i < SUM_REGISTERS; i++) {
        EMIT(as, RV_VFMACC_VV, FLOATS + i, INTEGERS + i, COLUMNS + i / 2);
        if (i == SUM_REGISTERS - 1 && g->format->has_zeros)
            asm_prefetch(as, g->next_tile, 3 * IME_LINE_BYTES, false);
        if (i == 4)
            asm_prefetch(as, g->next_tile, 0, false);
    }
}

/* The same block of the next tile is fetched while the loads rest. After the last tile comes the
 * first, with the next panel. */
static void emit_blocks(struct generator *g)
{
    struct assembler *as = &g->as;
    int blocks = asm_take_argument(as, offsetof(struct scaled_matrix_args, blocks));

    for (int pair = 0; pair < 2; pair++) {
        emit_load(g, (struct load){A + 2 * pair, g->a, 2 * pair * IME_BYTES});
        emit_load(g, b_pair(g, 0, pair));
        emit_load(g, b_pair(g, 1, pair));
    }
    struct label top = asm_label_here(as);

    EMIT(as, RV_VSETVLI, ZERO, g->lanes, rv_vtype(8, 0));
    for (int i = 0; i < SUM_REGISTERS; i++) {
        EMIT(as, RV_VSUB_VV, INTEGERS + i, COLUMNS, COLUMNS);
        if (i % 5 == 1)
            asm_prefetch(as, g->next_tile, (1 + i / 5) * IME_LINE_BYTES, false);
    }
    emit_products(g);
    EMIT(as, RV_VSETIVLI, ZERO, IME_LANES, rv_vtype(32, 0));
    if (g->format->has_zeros)
        emit_zero_points(g);
    emit_scaling(g);
    EMIT(as, RV_ADDI, blocks, blocks, -1);
    EMIT(as, RV_ADDI, g->a, g->a, g->a_bytes);
    EMIT(as, RV_ADDI, g->next_tile, g->next_tile, g->a_bytes);
    EMIT(as, RV_ADDI, g->b, g->b, g->b_bytes);
    asm_branch(as, RV_BNE, blocks, ZERO, top);
    for (int64_t at = 0; at < ROUNDED_SCALES_AT; at += IME_LINE_BYTES) /* which is read ahead */
        asm_prefetch(as, g->next_tile, at, false);
}

static void begin_result_access(struct generator *g)
{
    emit_load(g, (struct load){COLUMNS, SP, g->offsets_at});
    EMIT(&g->as, RV_VSETVLI, ZERO, g->lanes, rv_vtype(64, 3));
}

static void emit_tile(struct generator *g, int resumes)
{
    struct assembler *as = &g->as;
    struct label begun = asm_label(as);

    begin_result_access(g);
    EMIT(as, RV_VSUB_VV, FLOATS, FLOATS, FLOATS);
    asm_branch(as, RV_BEQ, resumes, ZERO, begun);
    EMIT(as, RV_VLUXEI16_V, FLOATS, g->out, COLUMNS);
    asm_bind(as, begun);
    emit_blocks(g);
    begin_result_access(g);
    EMIT(as, RV_VSUXEI16_V, FLOATS, g->out, COLUMNS);
}

#define TAKE(field) asm_take_argument(as, offsetof(struct scaled_matrix_args, field))

rvg_status ime_scaled_product_create(struct kernel_set *set, const struct weight_format *format,
                                     struct kernel *kernel)
{
    struct generator g = {
        asm_begin(set), format,
        IME_BLOCK * rounded_block_bytes(&(struct rounded_desc){ROUNDING_BYTES, .format = *format}),
        expanded_block_bytes(format)};
    struct assembler *as = &g.as;
    int tiles = TAKE(tiles), tile = TAKE(rounded), tile_stride = TAKE(tile_stride);
    int expanded = TAKE(expanded), out_stride = TAKE(out_stride), resumes = TAKE(resumes);

    g.out = TAKE(out);
    g.a = asm_take_x(as);
    g.b = asm_take_x(as);
    g.next_tile = asm_take_x(as);
    g.spare = asm_take_x(as);
    g.offsets_at = asm_reserve_stack(as, 2 * IME_BYTES);
    asm_load_immediate(as, g.lanes = asm_take_x(as), IME_BYTES);
    EMIT(as, RV_SRLI, g.a, out_stride, 1);
    EMIT(as, RV_ADDI, g.spare, SP, g.offsets_at);
    ime_emit_pair_offsets(as, g.a, g.spare);
    asm_multiply_immediate(as, out_stride, out_stride, IME_BLOCK);
    struct label top = asm_label_here(as), has_next = asm_label(as);

    asm_move(as, g.a, tile);
    asm_move(as, g.b, expanded);
    EMIT(as, RV_ADD, tile, tile, tile_stride);
    EMIT(as, RV_ADDI, tiles, tiles, -1);
    asm_move(as, g.next_tile, tile);
    asm_branch(as, RV_BNE, tiles, ZERO, has_next);
    EMIT(as, RV_LD, g.next_tile, offsetof(struct scaled_matrix_args, rounded), A0);
    asm_bind(as, has_next);
    emit_tile(&g, resumes);
    EMIT(as, RV_ADD, g.out, g.out, out_stride);
    asm_branch(as, RV_BNE, tiles, ZERO, top);
    set->uses_ime = true;
    return asm_finish(as, "gemm_ime_scaled", kernel);
}
