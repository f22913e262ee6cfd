/* What both forms of a thin product do: step through tiles of rows, and fetch ahead. */
#include "cpu/rv64/thin/generator.h"

enum { MOST_FETCHES = 8 };

int thin_vtype(const struct thin_generator *g, int64_t element_bytes)
{
    return rv_vtype(8 * (int)element_bytes, log2_of_size(g->group) - (element_bytes < 4));
}

void thin_set_lanes(struct thin_generator *g, int64_t lanes, int vtype)
{
    asm_load_immediate(&g->as, g->temporary, lanes);
    EMIT(&g->as, RV_VSETVLI, ZERO, g->temporary, vtype);
}

/* These are loads that nothing waits for. Hints would not set a core's prefetcher going. */
void thin_emit_fetches(struct thin_generator *g, int64_t products)
{
    struct assembler *as = &g->as;
    int64_t lines =
        min_of(divide_up(products * g->bytes, g->desc->fetch_pace * FETCH_BYTES), MOST_FETCHES);
    struct label done = asm_label(as);

    EMIT(as, RV_ADDI, g->ahead, g->ahead, lines * FETCH_BYTES);
    asm_branch(as, RV_BLTU, g->ahead_end, g->ahead, done);
    for (int64_t line = -lines; line < 0; line++)
        EMIT(as, RV_LB, ZERO, line * FETCH_BYTES, g->ahead);
    asm_bind(as, done);
}

static void emit_tiles_of(struct thin_generator *g, int rows, thin_tile_emitter *emit_tile)
{
    struct assembler *as = &g->as;
    struct label top = asm_label_here(as), done = asm_label(as);
    uint64_t free_registers = as->free;

    EMIT(as, RV_ADDI, g->temporary, g->rows, -rows);
    asm_branch(as, RV_BLT, g->temporary, ZERO, done);
    emit_tile(g, rows);
    as->free = free_registers;
    EMIT(as, RV_ADDI, g->rows, g->rows, -rows);
    asm_add_immediate(as, g->a, g->a, rows * g->desc->a.row);
    asm_add_immediate(as, g->c, g->c, rows * g->desc->c.row);
    asm_jump(as, top);
    asm_bind(as, done);
}

/* Nearly equal tiles cover the usual rows, and single rows whatever else is left. */
void thin_emit_tiles(struct thin_generator *g, int most, thin_tile_emitter *emit_tile)
{
    int64_t usual = g->desc->usual_rows;
    int rows = (int)divide_up(usual, divide_up(usual, most)), rest = (int)(usual % rows);

    EMIT(&g->as, RV_LD, g->a, offsetof(struct thin_args, a), A0);
    EMIT(&g->as, RV_LD, g->rows, offsetof(struct thin_args, rows), A0);
    if (rows > 1)
        emit_tiles_of(g, rows, emit_tile);
    if (rest > 1)
        emit_tiles_of(g, rest, emit_tile);
    emit_tiles_of(g, 1, emit_tile);
}

rvg_status rvv_thin_product_create(struct kernel_set *set, const struct thin_desc *desc,
                                   struct kernel *kernel)
{
    struct thin_generator g = {asm_begin(set), desc, set->target.vlen / 32,
                               rvg_dtype_bits(desc->dtype) / 8, .group = 1};

    g.a = asm_take_x(&g.as);
    g.rows = asm_take_x(&g.as);
    g.temporary = asm_take_x(&g.as);
    g.b = asm_take_argument(&g.as, offsetof(struct thin_args, b));
    g.c = asm_take_argument(&g.as, offsetof(struct thin_args, c));
    g.ahead = asm_take_argument(&g.as, offsetof(struct thin_args, ahead));
    g.ahead_end = asm_take_argument(&g.as, offsetof(struct thin_args, ahead_end));
    (desc->form == THIN_DOTS ? thin_emit_dots : thin_emit_outer)(&g);
    return asm_finish(&g.as, desc->name, kernel);
}
