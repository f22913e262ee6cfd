#include "primitives/tiling.h"

#include "base/util.h"

struct matrix_view view_of_layout(const struct memory_desc *memory, uint32_t columns)
{
    struct matrix_view view = {0};
    int order[RVG_MAX_RANK] = {0}, placed = 0;

    axes_by_stride(memory, order);
    for (uint32_t is_column = 0; is_column <= 1; is_column++)
        for (int i = 0; i < memory->rank; i++)
            if ((columns >> order[i] & 1) == is_column) {
                view.order[placed++] = order[i];
                view.column_axes += (int)is_column;
            }
    return view;
}

struct matrix_view view_of_run(const struct memory_desc *memory, int64_t begin, int64_t end)
{
    struct matrix_view all = view_of_layout(memory, ~0u);
    int64_t inside = 1;
    uint32_t columns = 0;

    for (int i = memory->rank - 1; i >= 0 && inside < end; i--) {
        columns |= (uint32_t)(inside >= begin) << all.order[i];
        inside *= memory->dims[all.order[i]];
        if (memory->open[all.order[i]])
            break;
    }
    return view_of_layout(memory, columns);
}

static int64_t evened(int64_t count, int64_t most)
{
    return min_of(most, count > USUAL_THREADS / 2 ? round_up(count, USUAL_THREADS) : count);
}

static struct cuts cuts_of(int64_t extent, int64_t parts)
{
    return (struct cuts){extent / parts, extent % parts};
}

struct tiling tiling_make(int64_t rows, int64_t columns, int64_t widest, int64_t elements)
{
    struct tiling tiling = {rows, columns, .across = divide_up(columns, widest)};

    if (rows % USUAL_THREADS)
        tiling.across = evened(tiling.across, divide_up(columns, COLUMN_UNIT));
    tiling.across = min_of(tiling.across, divide_up(columns, COLUMN_UNIT));
    tiling.down = divide_up(rows, max_of(1, elements / divide_up(columns, tiling.across)));
    if (tiling.across % USUAL_THREADS)
        tiling.down = evened(tiling.down, rows);
    tiling.row_cuts = cuts_of(rows, tiling.down);
    tiling.unit_cuts = cuts_of(divide_up(columns, COLUMN_UNIT), tiling.across);
    return tiling;
}

/* Where part `index` begins. */
static int64_t cut(struct cuts cuts, int64_t index)
{
    return cuts.each * index + min_of(index, cuts.larger);
}

/* From places in the grid to places in the matrix. */
static struct tile in_matrix(const struct tiling *tiling, struct tile grid)
{
    int64_t row = cut(tiling->row_cuts, grid.row);
    int64_t column = cut(tiling->unit_cuts, grid.column) * COLUMN_UNIT;
    int64_t end = cut(tiling->unit_cuts, grid.column + grid.columns) * COLUMN_UNIT;

    return (struct tile){row, column, cut(tiling->row_cuts, grid.row + grid.rows) - row,
                         min_of(tiling->columns, end) - column};
}

static struct tile in_grid(const struct tiling *tiling, int64_t item)
{
    if (tiling->across == 1)
        return (struct tile){item, 0, 1, 1};
    return (struct tile){item / tiling->across, item % tiling->across, 1, 1};
}

struct tile tiling_tile(const struct tiling *tiling, int64_t item)
{
    return in_matrix(tiling, in_grid(tiling, item));
}

struct tile tiling_take(const struct tiling *tiling, int64_t *item, int64_t end)
{
    struct tile grid = in_grid(tiling, *item);

    grid.columns = min_of(end - *item, tiling->across - grid.column);
    if (grid.columns == tiling->across)
        grid.rows = (end - *item) / tiling->across;
    *item += grid.rows * grid.columns;
    return in_matrix(tiling, grid);
}

struct tile tiling_largest(const struct tiling *tiling)
{
    return tiling_tile(tiling, 0);
}
