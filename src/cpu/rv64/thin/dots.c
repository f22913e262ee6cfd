/* THIN_DOTS. A tile is a few rows by all columns, with one register of partial sums for each
 * element. It is straight code, in which the depth is cut into pieces of one register. */
#include "cpu/rv64/thin/generator.h"

enum {
    MOST_SUMS = 16,
    MOST_ROWS = 8,
    A_RING = 3, /* registers, so that a piece of A is loaded two turns before it is used */
    SUMS = V0,
    A_PIECES = SUMS + MOST_SUMS,
    B_PIECES = A_PIECES + A_RING, /* two sets, which pieces use in turn */
    NOUGHT = B_PIECES + 2 * MOST_DOTS_COLUMNS,
};

static int64_t piece_count(const struct thin_generator *g)
{
    return divide_up(g->desc->depth, g->lanes);
}

static int64_t piece_lanes(const struct thin_generator *g, int64_t piece)
{
    return min_of(g->lanes, g->desc->depth - piece * g->lanes);
}

/* `index` counts through the rows of each piece in turn. */
static int a_piece(int64_t index)
{
    return A_PIECES + (int)(index % A_RING);
}

static int b_piece(int64_t piece, int column)
{
    return B_PIECES + (int)(piece % 2) * MOST_DOTS_COLUMNS + column;
}

static void load(struct thin_generator *g, int vector, int base, int64_t offset)
{
    asm_add_immediate(&g->as, g->temporary, base, offset);
    EMIT(&g->as, rv_sized(RV_VLE8_V, g->bytes), vector, g->temporary);
}

static void load_a(struct thin_generator *g, int rows, int64_t index)
{
    load(g, a_piece(index), g->a,
         index % rows * g->desc->a.row + index / rows * g->lanes * g->bytes);
}

static void load_b(struct thin_generator *g, int64_t piece, int column)
{
    load(g, b_piece(piece, column), g->b, column * g->desc->b.column + piece * g->lanes * g->bytes);
}

static void multiply(struct thin_generator *g, int rows, int64_t index, int column)
{
    static const int opcodes[2][2] = {{RV_VFMACC_VV, RV_VFMUL_VV}, {RV_VFWMACC_VV, RV_VFWMUL_VV}};

    EMIT(&g->as, opcodes[g->bytes < 4][index < rows],
         SUMS + index % rows * g->desc->columns + column, a_piece(index),
         b_piece(index / rows, column));
}

/* Pieces of one length. A short one must leave the other lanes of the sums alone. */
static void emit_pieces(struct thin_generator *g, int rows, int64_t first, int64_t end)
{
    int columns = (int)g->desc->columns;

    thin_set_lanes(g, piece_lanes(g, first), thin_vtype(g, g->bytes) & ~VTYPE_TAIL_AGNOSTIC);
    for (int column = 0; column < columns; column++)
        load_b(g, first, column);
    for (int64_t index = first * rows; index < min_of(first * rows + A_RING - 1, end * rows);
         index++)
        load_a(g, rows, index);
    for (int64_t index = first * rows; index < end * rows; index++) {
        int64_t piece = index / rows;

        for (int column = 0; column < columns; column++) {
            multiply(g, rows, index, column);
            if (column == 0 && index + A_RING - 1 < end * rows)
                load_a(g, rows, index + A_RING - 1);
            if (piece + 1 < end && column % rows == index % rows)
                load_b(g, piece + 1, column);
        }
    }
}

/* A reduction keeps the vector unit busy for long, so the fetches go between those. */
static void store_sums(struct thin_generator *g, int rows)
{
    struct assembler *as = &g->as;
    const struct thin_desc *desc = g->desc;
    int count = rows * (int)desc->columns, scalars[MOST_SUMS] = {0};

    thin_set_lanes(g, piece_lanes(g, 0), thin_vtype(g, 4));
    for (int i = 0; i < count; i++) {
        EMIT(as, RV_VFREDUSUM_VS, SUMS + i, SUMS + i, NOUGHT);
        if (i % desc->columns == 0)
            thin_emit_fetches(g, desc->depth * desc->columns);
    }
    for (int i = 0; i < count; i++)
        EMIT(as, RV_VFMV_F_S, scalars[i] = asm_take_f(as), SUMS + i);
    for (int column = 0; column < desc->columns; column++) {
        asm_add_immediate(as, g->temporary, g->c, column * desc->c.column);
        for (int row = 0; row < rows; row++)
            EMIT(as, RV_FSW, scalars[row * desc->columns + column], row * desc->c.row,
                 g->temporary);
    }
}

static void emit_tile(struct thin_generator *g, int rows)
{
    int64_t whole = g->desc->depth / g->lanes;

    if (whole > 0)
        emit_pieces(g, rows, 0, whole);
    if (whole < piece_count(g))
        emit_pieces(g, rows, whole, whole + 1);
    store_sums(g, rows);
}

void thin_emit_dots(struct thin_generator *g)
{
    thin_set_lanes(g, 1, thin_vtype(g, 4));
    EMIT(&g->as, RV_VMV_V_I, NOUGHT, 0);
    thin_emit_tiles(g, (int)min_of(MOST_SUMS / g->desc->columns, MOST_ROWS), emit_tile);
}
