/* THIN_OUTER. A tile is a few rows by a strip of columns. Each step multiplies a row of B by one
 * element of A for each row, and loads the operands of the next step. */
#include <stdlib.h>

#include "cpu/rv64/thin/generator.h"

enum {
    MAX_GROUP = 4,
    SUMS = V0 + 2 * MAX_GROUP, /* after two rows of B, which steps use in turn */
    SUM_REGISTERS = 32 - 2 * MAX_GROUP,
    MAX_ROWS = 12, /* each may need a pointer */
    FARTHEST_OFFSET = 2047,
};

struct tile {
    struct thin_generator *g;
    int rows, rows_per_pointer;
    int pointers[MAX_ROWS], scalars[MAX_ROWS]; /* to A, and its elements */
    int b, a_step, b_step;
};

static int sums_of(const struct thin_generator *g, int row)
{
    return SUMS + row * g->group;
}

static void load_b(struct tile *t, int turn)
{
    EMIT(&t->g->as, rv_sized(RV_VLE8_V, t->g->bytes), V0 + turn * MAX_GROUP, t->b);
    EMIT(&t->g->as, RV_ADD, t->b, t->b, t->b_step);
}

static void load_a(struct tile *t, int row)
{
    struct thin_generator *g = t->g;
    int pointer = t->pointers[row / t->rows_per_pointer];

    EMIT(&g->as, g->bytes == 4 ? RV_FLW : RV_FLH, t->scalars[row],
         row % t->rows_per_pointer * g->desc->a.row, pointer);
    if ((row + 1) % t->rows_per_pointer == 0 || row + 1 == t->rows)
        EMIT(&g->as, RV_ADD, pointer, pointer, t->a_step);
}

static void multiply(struct tile *t, int row, int turn)
{
    EMIT(&t->g->as, t->g->bytes == 4 ? RV_VFMACC_VF : RV_VFWMACC_VF, sums_of(t->g, row),
         t->scalars[row], V0 + turn * MAX_GROUP);
}

/* Scalar loads queue behind a vector load, so they wait for the rows that it takes to end. */
static void emit_step(struct tile *t, int turn)
{
    int loaded = 0;

    load_b(t, !turn);
    for (int row = 0; row < t->rows; row++) {
        multiply(t, row, turn);
        while (row >= min_of(2, t->rows - 1) && loaded <= row)
            load_a(t, loaded++);
    }
}

/* The last step loads nothing, and may come in either turn. */
static void emit_steps(struct tile *t)
{
    struct thin_generator *g = t->g;
    struct assembler *as = &g->as;
    int left = asm_take_argument(as, offsetof(struct thin_args, depth));
    struct label last[] = {asm_label(as), asm_label(as)}, done = asm_label(as);

    EMIT(as, RV_ADDI, left, left, -1);
    asm_branch(as, RV_BEQ, left, ZERO, last[0]);
    struct label top = asm_label_here(as);

    EMIT(as, RV_ADDI, left, left, -2);
    emit_step(t, 0);
    asm_branch(as, RV_BLT, left, ZERO, last[1]);
    emit_step(t, 1);
    thin_emit_fetches(g, 2 * g->lanes * g->group * t->rows);
    asm_branch(as, RV_BNE, left, ZERO, top);
    for (int turn = 0; turn < 2; turn++) {
        asm_bind(as, last[turn]);
        for (int row = 0; row < t->rows; row++)
            multiply(t, row, turn);
        if (turn == 0)
            asm_jump(as, done);
    }
    asm_bind(as, done);
    asm_release(as, left);
}

/* The rows of C are taken in order. */
static int row_of_c(struct thin_generator *g, int row)
{
    asm_add_immediate(&g->as, g->temporary, row ? g->temporary : g->c, row ? g->desc->c.row : 0);
    return g->temporary;
}

/* C is wanted only after the steps, by when this has brought it near. */
static void clear_sums(struct tile *t)
{
    struct thin_generator *g = t->g;

    for (int row = 0; row < t->rows; row++) {
        int address = row_of_c(g, row);

        EMIT(&g->as, RV_VMV_V_I, sums_of(g, row), 0);
        for (int64_t at = 0; at < g->group * g->lanes * (int64_t)sizeof(float); at += FETCH_BYTES)
            asm_prefetch(&g->as, address, at, true);
    }
}

/* The factors of this tile are found from the rows that are left. */
static void add_scaled_c(struct tile *t)
{
    struct thin_generator *g = t->g;
    struct assembler *as = &g->as;
    int factors = asm_take_argument(as, offsetof(struct thin_args, factors));
    struct label done = asm_label(as);

    asm_branch(as, RV_BEQ, factors, ZERO, done);
    EMIT(as, RV_LD, g->temporary, offsetof(struct thin_args, rows), A0);
    EMIT(as, RV_SUB, g->temporary, g->temporary, g->rows);
    EMIT(as, RV_SLLI, g->temporary, g->temporary, 2);
    EMIT(as, RV_ADD, factors, factors, g->temporary);
    for (int row = 0; row < t->rows; row++)
        EMIT(as, RV_FLW, t->scalars[row], row * sizeof(float), factors);
    for (int row = 0; row <= t->rows; row++) {
        if (row < t->rows)
            EMIT(as, RV_VLE32_V, V0 + row % 2 * MAX_GROUP, row_of_c(g, row));
        if (row > 0)
            EMIT(as, RV_VFMACC_VF, sums_of(g, row - 1), t->scalars[row - 1],
                 V0 + (row - 1) % 2 * MAX_GROUP);
    }
    asm_bind(as, done);
}

static void take_registers(struct tile *t)
{
    struct thin_generator *g = t->g;
    struct assembler *as = &g->as;
    const struct thin_desc *desc = g->desc;

    t->rows_per_pointer = 1 + (int)(FARTHEST_OFFSET / max_of(llabs(desc->a.row), 1));
    for (int row = 0; row < t->rows; row++) {
        t->scalars[row] = asm_take_f(as);
        if (row % t->rows_per_pointer == 0)
            asm_add_immediate(as, t->pointers[row / t->rows_per_pointer] = asm_take_x(as), g->a,
                              row * desc->a.row);
    }
    asm_move(as, t->b = asm_take_x(as), g->b);
    asm_load_immediate(as, t->a_step = asm_take_x(as), desc->a.column);
    asm_load_immediate(as, t->b_step = asm_take_x(as), desc->b.row);
}

static void emit_tile(struct thin_generator *g, int rows)
{
    struct tile t = {g, rows};
    bool widens = g->bytes < 4;

    take_registers(&t);
    clear_sums(&t);
    if (widens)
        EMIT(&g->as, RV_VSETVLI, ZERO, ZERO, thin_vtype(g, g->bytes));
    load_b(&t, 0);
    for (int row = 0; row < rows; row++)
        load_a(&t, row);
    emit_steps(&t);
    if (widens)
        EMIT(&g->as, RV_VSETVLI, ZERO, ZERO, thin_vtype(g, 4));
    add_scaled_c(&t);
    for (int row = 0; row < rows; row++)
        EMIT(&g->as, RV_VSE32_V, sums_of(g, row), row_of_c(g, row));
}

static void emit_strips(struct thin_generator *g, int64_t count, int64_t columns)
{
    struct assembler *as = &g->as;
    int left = asm_take_x(as), c = asm_take_x(as);

    for (g->group = 1; g->group * g->lanes < columns;)
        g->group *= 2;
    thin_set_lanes(g, columns, thin_vtype(g, 4));
    asm_load_immediate(as, left, count);
    struct label top = asm_label_here(as);

    asm_move(as, c, g->c);
    thin_emit_tiles(g, (int)min_of(SUM_REGISTERS / g->group, MAX_ROWS), emit_tile);
    asm_add_immediate(as, g->c, c, columns * (int64_t)sizeof(float));
    asm_add_immediate(as, g->b, g->b, columns * g->bytes);
    EMIT(as, RV_ADDI, left, left, -1);
    asm_branch(as, RV_BNE, left, ZERO, top);
    asm_release(as, left);
    asm_release(as, c);
}

void thin_emit_outer(struct thin_generator *g)
{
    int64_t widest = MAX_GROUP * g->lanes, columns = g->desc->columns;

    if (columns >= widest)
        emit_strips(g, columns / widest, widest);
    if (columns % widest)
        emit_strips(g, 1, columns % widest);
}
