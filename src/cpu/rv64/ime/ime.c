/* The unit of SpacemiT's matrix instructions, and its kernel's loop over tiles. */
#include "cpu/kernel_memo.h"
#include "cpu/rv64/ime/generator.h"

struct request {
    const struct matrix_kernel_desc *desc;
    const int64_t *tap_offsets;
};

/* Branches to the label that it returns, unless the call has this flag. */
static struct label emit_unless(struct ime_generator *g, int64_t flag_offset)
{
    struct label otherwise = asm_label(&g->as);

    EMIT(&g->as, RV_LD, g->spare, flag_offset, A0);
    asm_branch(&g->as, RV_BEQ, g->spare, ZERO, otherwise);
    return otherwise;
}

static void emit_sums_access(struct ime_generator *g, int opcode)
{
    for (int i = 0; i < g->down; i++) {
        EMIT(&g->as, RV_ADDI, g->spare, g->sums, i * IME_ROW_BYTES);
        EMIT(&g->as, opcode, ime_sums(i, 0), g->spare);
    }
}

static void emit_first_loads(struct ime_generator *g, int pair)
{
    ime_emit_first_a(g, pair);
    ime_emit_first_b(g, pair);
}

static void emit_resumption(struct ime_generator *g)
{
    emit_sums_access(g, RV_VL8RE8_V);
    emit_first_loads(g, 0);
    emit_first_loads(g, 1);
}

static void emit_suspension(struct ime_generator *g)
{
    emit_sums_access(g, RV_VS8R_V);
}

/* An addition takes half as long as a move. The first operands are loaded meanwhile, B's as soon as
 * the pattern has left their registers. */
static void emit_start(struct ime_generator *g)
{
    bool has_start = ime_has_start(g->desc);

    for (int pair = 0; has_start && 2 * pair < g->across; pair++) {
        asm_add_immediate(&g->as, g->spare, SP, ime_slot_at(g, SLOT_START) + 2 * pair * IME_BYTES);
        EMIT(&g->as, RV_VL2RE8_V, IME_B + 2 * pair, g->spare);
    }
    for (int j = 0; j < IME_ACROSS; j++) {
        for (int i = 0; j < g->across && i < 2 * g->down; i++)
            EMIT(&g->as, has_start ? RV_VADD_VI : RV_VSUB_VV, ime_sums(i / 2, j) + i % 2, IME_B + j,
                 has_start ? 0 : IME_B + j);
        (j % 2 ? ime_emit_first_b : ime_emit_first_a)(g, j / 2);
    }
}

/* One end of a tile: `emit`, or in a call that has the flag, `instead`. */
static void emit_end(struct ime_generator *g, void (*emit)(struct ime_generator *g),
                     int64_t flag_offset, void (*instead)(struct ime_generator *g))
{
    struct label done = asm_label(&g->as);

    if (g->desc->is_cut) {
        struct label otherwise = emit_unless(g, flag_offset);

        instead(g);
        asm_jump(&g->as, done);
        asm_bind(&g->as, otherwise);
    }
    emit(g);
    asm_bind(&g->as, done);
}

/* For as long as so many blocks are left. */
static void emit_tiles(struct ime_generator *g)
{
    struct assembler *as = &g->as;
    struct label done = asm_label(as);
    int blocks = g->blocks, least = asm_take_x(as);

    asm_load_immediate(as, least, g->down);
    asm_branch(as, RV_BLT, blocks, least, done);
    struct label top = asm_label_here(as);

    EMIT(as, RV_VSETVLI, ZERO, g->lanes, rv_vtype(8, 0));
    emit_end(g, emit_start, offsetof(struct matrix_args, resumes), emit_resumption);
    ime_emit_reduction(g);
    emit_end(g, ime_emit_epilogue, offsetof(struct matrix_args, suspends), emit_suspension);
    EMIT(as, RV_ADDI, g->a, g->a, g->down * IME_BLOCK * IME_DEPTH);
    if (g->desc->is_cut)
        EMIT(as, RV_ADDI, g->sums, g->sums, g->down * IME_ROW_BYTES);
    EMIT(as, RV_ADDI, blocks, blocks, -g->down);
    asm_branch(as, RV_BGE, blocks, least, top);
    asm_bind(as, done);
    asm_release(as, least);
}

static void emit_kernel(struct ime_generator *g)
{
    struct assembler *as = &g->as;
    const struct matrix_kernel_desc *desc = g->desc;

    g->blocks = TAKE_ARGUMENT(as, true, blocks);
    g->slots_at = asm_reserve_stack(as, SLOT_COUNT * IME_ACROSS * IME_BYTES);
    g->spare = asm_take_x(as);
    asm_load_immediate(as, g->lanes = asm_take_x(as), IME_BYTES);
    g->a = TAKE_ARGUMENT(as, true, a);
    g->b = TAKE_ARGUMENT(as, true, b);
    g->last_plane = TAKE_ARGUMENT(as, true, planes);
    EMIT(as, RV_ADDI, g->last_plane, g->last_plane, -1);
    asm_multiply_immediate(as, g->last_plane, g->last_plane, desc->plane_stride);
    g->c = TAKE_ARGUMENT(as, true, c);
    g->sums = TAKE_ARGUMENT(as, desc->is_cut, sums);
    g->row_sums = TAKE_ARGUMENT(as, desc->types.has_b_zero, row_sums);
    ime_emit_slots(g);
    for (; g->down > 0; g->down--)
        emit_tiles(g);
}

static rvg_status generate(struct kernel_set *set, const void *given, struct kernel *kernel)
{
    const struct request *request = given;
    const struct matrix_kernel_desc *desc = request->desc;
    struct ime_generator g = {asm_begin(set), desc, request->tap_offsets, desc->rows / IME_BLOCK,
                              (int)divide_up(desc->columns, IME_BLOCK)};
    char name[64];

    emit_kernel(&g);
    snprintf(name, sizeof name, "gemm_ime_%dx%d", desc->rows, desc->columns);
    return asm_finish(&g.as, name, kernel);
}

static rvg_status create_kernel(struct kernel_set *set, const struct matrix_kernel_desc *desc,
                                const int64_t *tap_offsets, struct kernel *kernel)
{
    const struct kernel_request request = {
        generate,
        &(struct request){desc, tap_offsets},
        {{desc, sizeof *desc}, {tap_offsets, desc->taps * sizeof *tap_offsets}}};

    set->uses_ime = true;
    return generate_once(set, &request, kernel);
}

const struct matrix_unit ime_unit = {.extension = EXTENSION_XSMTVDOT,
                                     .block = IME_BLOCK,
                                     .depth = IME_DEPTH,
                                     .tile_rows = IME_DOWN * IME_BLOCK,
                                     .panel = IME_ACROSS * IME_BLOCK,
                                     .create_packer = ime_packer_create,
                                     .create_kernel = create_kernel,
                                     .expanded_bytes = IME_ZEROS_AT + IME_STEP_BYTES,
                                     .create_expander = ime_expander_create,
                                     .create_scaled_kernel = ime_scaled_product_create};
