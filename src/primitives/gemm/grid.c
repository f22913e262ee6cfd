#include "primitives/gemm/grid.h"

#include "primitives/gemm/product.h"

struct span {
    int64_t first, count;
};

static int64_t column_items(const struct grid *grid)
{
    return grid->groups * divide_up(grid->columns, grid->panel);
}

/* Where whole tiles would be too few to share evenly, each row is an item. */
static int64_t row_items(const struct grid *grid)
{
    enum { ENOUGH_ITEMS = 256 };
    int64_t tiles = divide_up(grid->rows, GEMM_MAX_ROWS);

    return tiles > 1 && grid->matrices * tiles * column_items(grid) < ENOUGH_ITEMS ? grid->rows
                                                                                   : tiles;
}

int64_t grid_items(const struct grid *grid)
{
    return grid->matrices * row_items(grid) * column_items(grid);
}

bool grid_splits_rows(const struct grid *grid)
{
    return grid->rows >= grid->groups * grid->columns;
}

int64_t grid_grain(const struct grid *grid)
{
    if (!grid_splits_rows(grid))
        return row_items(grid);
    return column_items(grid) * (row_items(grid) == grid->rows ? GEMM_MAX_ROWS : 1);
}

static int64_t column_at(const struct grid *grid, int64_t item)
{
    int64_t panels = divide_up(grid->columns, grid->panel);

    return item / panels * grid->columns + item % panels * grid->panel;
}

struct tile grid_take(const struct grid *grid, int64_t *item, int64_t end)
{
    int64_t down = row_items(grid), across = column_items(grid);
    bool splits_rows = grid_splits_rows(grid);
    int64_t line = splits_rows ? across : down;
    int64_t matrix = *item / (down * across), at = *item % (down * across);
    int64_t left = min_of(end - *item, down * across - at);
    struct span outer = {at / line, 1}, inner = {at % line, min_of(left, line - at % line)};

    if (inner.count == line)
        outer.count = left / line;
    *item += outer.count * inner.count;

    struct span rows = splits_rows ? outer : inner, columns = splits_rows ? inner : outer;
    int64_t row = even_cut(grid->rows, down, rows.first), column = column_at(grid, columns.first);

    return (struct tile){matrix * grid->rows + row, column,
                         even_cut(grid->rows, down, rows.first + rows.count) - row,
                         column_at(grid, columns.first + columns.count) - column};
}
