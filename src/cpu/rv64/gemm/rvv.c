/* The GEMM generator: its registers, and the loops over tiles. */
#include "cpu/rv64/gemm/generator.h"

enum { MAX_PANEL = 64 }; /* columns: layers are seldom wide enough to fill more */

struct gemm_geometry rvv_gemm_geometry(const struct target *target, enum gemm_unit unit)
{
    const struct gemm_unit_facts *facts = gemm_facts(unit);
    int lanes = (int)(target->vlen / 8 / facts->sum_bytes);

    return (struct gemm_geometry){lanes, min_of(lanes * MAX_GROUP, MAX_PANEL),
                                  (int)facts->operand_bytes};
}

/* From the end of one panel's reduction. */
static void move_to_next_panel(struct gemm_generator *g)
{
    struct assembler *as = &g->as;
    const struct gemm_desc *desc = g->desc;
    int64_t steps = desc->has_open_depth ? 0 : gemm_steps(desc);

    if (desc->has_open_depth) {
        EMIT(as, RV_LD, g->jump, offsetof(struct gemm_args, steps), A0);
        asm_multiply_immediate(as, g->jump, g->jump, desc->b_row_stride);
        EMIT(as, RV_SUB, g->b, g->b, g->jump);
    }
    asm_add_immediate(as, g->b, g->b, desc->b_panel_stride - steps * desc->b_row_stride);
}

/* One group of rows, through all panels. */
static void emit_panels(struct gemm_generator *g, int column_end)
{
    struct assembler *as = &g->as;
    const struct gemm_desc *desc = g->desc;
    int first_row = asm_take_x(as), back = g->jump;

    asm_move(as, first_row, g->rows[0]);
    asm_load_immediate(as, g->column, 0);
    EMIT(as, RV_LD, g->b, offsetof(struct gemm_args, b), A0);
    struct label top = asm_label_here(as);

    (desc->types.sums_in_runs ? gemm_emit_runs : gemm_emit_reduction)(g);
    gemm_emit_epilogue(g);
    EMIT(as, RV_SUB, back, first_row, g->rows[0]);
    gemm_move_rows(g, back);
    move_to_next_panel(g);
    asm_add_immediate(as, g->column, g->column, desc->columns * g->facts->sum_bytes);
    asm_branch(as, RV_BNE, g->column, column_end, top);
    asm_release(as, first_row);
}

/* Points `rows` at the next group of rows. `cursor` is its first row, or walks the offsets. */
static void emit_row_pointers(struct gemm_generator *g, int cursor)
{
    struct assembler *as = &g->as;
    int rows = g->desc->rows, spare = g->jump;

    if (g->desc->lists_rows) {
        EMIT(as, RV_LD, spare, offsetof(struct gemm_args, a), A0);
        for (int r = 0; r < rows; r++)
            EMIT(as, RV_LD, g->rows[r], r * sizeof(int64_t), cursor);
        EMIT(as, RV_ADDI, cursor, cursor, rows * sizeof(int64_t));
        gemm_move_rows(g, spare);
        return;
    }
    EMIT(as, RV_LD, spare, offsetof(struct gemm_args, a_stride), A0);
    asm_move(as, g->rows[0], cursor);
    for (int r = 1; r <= rows; r++)
        EMIT(as, RV_ADD, r < rows ? g->rows[r] : cursor, g->rows[r - 1], spare);
}

/* Moves a pointer down by a tile. */
static void emit_descent(struct gemm_generator *g, int pointer, int64_t stride_offset)
{
    EMIT(&g->as, RV_LD, g->jump, stride_offset, A0);
    asm_multiply_immediate(&g->as, g->jump, g->jump, g->desc->rows);
    EMIT(&g->as, RV_ADD, pointer, pointer, g->jump);
}

static void take_registers(struct gemm_generator *g)
{
    struct assembler *as = &g->as;
    const struct gemm_desc *desc = g->desc;
    int64_t lanes = rvv_gemm_geometry(&as->set->target, desc->types.unit).vector;
    bool is_integer = g->facts->sums == RVG_S32;

    for (int r = 0; r < desc->rows; r++) {
        g->rows[r] = asm_take_x(as);
        for (int i = 0; i < g->lookahead; i++)
            g->scalars[i][r] = is_integer ? asm_take_x(as) : asm_take_f(as);
    }
    g->b = asm_take_x(as);
    g->column = asm_take_x(as);
    g->jump = asm_take_x(as);
    g->width = g->column;
    if (g->facts->operand_bytes == g->facts->sum_bytes && divide_up(desc->columns, lanes) == 3 &&
        !desc->has_open_width) {
        g->width = asm_take_x(as);
        asm_load_immediate(as, g->two_vectors = asm_take_x(as), 2 * lanes);
    }
    g->jumps = desc->segments > 1 || desc->lists_b_rows ? asm_take_x(as) : 0;
    g->sums = TAKE_ARGUMENT(as, desc->resumes || desc->suspends, sums);
    g->c = TAKE_ARGUMENT(as, !desc->suspends, c);
    g->residual = TAKE_ARGUMENT(as, desc->epilogue.adds_residual, residual);
    g->a_zero = TAKE_ARGUMENT(as, desc->types.has_a_zero && !desc->types.sums_in_runs, a_zero);
    if (g->a_zero)
        EMIT(as, desc->types.a_is_unsigned ? RV_LBU : RV_LB, g->a_zero, 0, g->a_zero);
}

static void emit_kernel(struct gemm_generator *g)
{
    struct assembler *as = &g->as;
    const struct gemm_desc *desc = g->desc;
    int tiles = TAKE_ARGUMENT(as, true, tiles), column_end = TAKE_ARGUMENT(as, true, panels);
    int cursor =
        desc->lists_rows ? TAKE_ARGUMENT(as, true, row_offsets) : TAKE_ARGUMENT(as, true, a);

    take_registers(g);
    if (desc->has_open_width)
        EMIT(as, RV_LD, g->width, offsetof(struct gemm_args, width), A0);
    else
        asm_load_immediate(as, g->width, desc->columns);
    gemm_set_width(g, g->width, gemm_multiply_bytes(g));
    asm_multiply_immediate(as, column_end, column_end, desc->columns * g->facts->sum_bytes);
    struct label top = asm_label_here(as);

    emit_row_pointers(g, cursor);
    emit_panels(g, column_end);
    if (!desc->suspends)
        emit_descent(g, g->c, offsetof(struct gemm_args, c_stride));
    if (desc->epilogue.adds_residual)
        emit_descent(g, g->residual, offsetof(struct gemm_args, residual_stride));
    EMIT(as, RV_ADDI, tiles, tiles, -1);
    asm_branch(as, RV_BNE, tiles, ZERO, top);
}

rvg_status rvv_gemm_create(struct kernel_set *set, const struct gemm_desc *desc,
                           struct kernel *kernel)
{
    struct gemm_desc in_code = *desc;
    const struct gemm_unit_facts *facts = gemm_facts(desc->types.unit);
    struct gemm_generator g = {asm_begin(set), &in_code, facts, .group = 1,
                               .lookahead = facts->sums == RVG_S32 ? 1 : MAX_LOOKAHEAD};
    char name[64];

    if (desc->has_open_depth)
        in_code.run = GEMM_UNROLL + g.lookahead;
    while (g.group * rvv_gemm_geometry(&set->target, desc->types.unit).vector < desc->columns)
        g.group *= 2;
    emit_kernel(&g);
    snprintf(name, sizeof name, "gemm_%s_%dx%d%s%s%s", g.facts->name, desc->rows, desc->columns,
             desc->has_open_depth ? "_open" : "", desc->resumes ? "_resume" : "",
             desc->suspends ? "_suspend" : "");
    return asm_finish(&g.as, name, kernel);
}
