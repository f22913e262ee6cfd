#include "primitives/region.h"

#include "primitives/nest.h"

enum { ROWS, COLUMNS };

/* From the innermost axis on, a run of rows or of columns grows while the axes inside it are whole.
 * Each further axis repeats the tile. */
void region_run_tiles(const struct job *job, const struct region *region,
                      const struct memory_desc *dims, const struct matrix_view *view,
                      void (*run)(const struct job *job, struct tile tile))
{
    int64_t first[] = {0, 0}, length[] = {1, 1}, pitch[] = {1, 1};
    struct nest repeats;

    repeats.depth = 0;
    for (int i = dims->rank - 1; i >= 0; i--) {
        int axis = view->order[i], side = i < dims->rank - view->column_axes ? ROWS : COLUMNS;
        int64_t size = range_size(region->axes[axis]);

        first[side] += region->axes[axis].first * pitch[side];
        if (length[side] == pitch[side])
            length[side] *= size;
        else if (size > 1)
            repeats.loops[repeats.depth++] = (struct nest_loop){
                size, {side == ROWS ? pitch[ROWS] : 0, side == COLUMNS ? pitch[COLUMNS] : 0}};
        pitch[side] *= dims->dims[axis];
    }
    if (!repeats.depth) {
        run(job, (struct tile){first[ROWS], first[COLUMNS], length[ROWS], length[COLUMNS]});
        return;
    }
    struct nest_cursor cursor = {0};

    for (int64_t left = nest_positions(&repeats); left; left--, nest_step(&repeats, &cursor))
        run(job,
            (struct tile){first[ROWS] + cursor.offsets[ROWS],
                          first[COLUMNS] + cursor.offsets[COLUMNS], length[ROWS], length[COLUMNS]});
}
