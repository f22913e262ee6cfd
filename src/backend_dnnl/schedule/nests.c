/* A tile is some indices along one axis, the row axis. It has one index along the axes outside
 * that, and all of those inside it, but the innermost, the columns, may be cut too. Columns are the
 * outer loop of the two, so that a block of weights stays in cache while rings slide down the rows.
 */
#include "backend_dnnl/schedule/nests.h"

#include <math.h>

#include "base/util.h"
#include "primitives/tiling.h"

/* The axes of a loop's space, outermost first. */
struct ranking {
    const struct loop_bounds *bounds;
    int count;
    int axes[MAX_LOOP_AXES];
    int first_column; /* from here on they are the digits of the result's innermost axis */
};

/* The order in which the last step runs through its result, and finds its source in memory. */
static struct matrix_view result_order(const struct loop_body *body)
{
    const struct body_step *last = &body->steps[body->step_count - 1];
    const struct memory_desc *result = primitive_destination(last->desc);
    unsigned source = 0;

    switch (last->desc->kind) {
    case PRIMITIVE_CONVOLUTION:
    case PRIMITIVE_ROI_ALIGN:
    case PRIMITIVE_POOLING: return view_channels_last(result->rank);
    case PRIMITIVE_GATHER: return view_of_layout(result, 0);
    case PRIMITIVE_MATMUL:
    case PRIMITIVE_SPARSE_MATMUL:
    case PRIMITIVE_INNER_PRODUCT: return view_row_major(result->rank);
    default: break;
    }
    while (last->links[source].tensor == NO_TENSOR)
        source++;
    const struct memory_desc *memory = &last->desc->args[source].memory;
    bool is_broadcast = memory_distinct_elements(memory) < memory_elements(memory);

    return view_of_layout(is_broadcast ? result : memory, 0);
}

static struct ranking rank_axes(const struct loop_bounds *bounds)
{
    const struct loop_space *space = &bounds->space;
    struct matrix_view view = result_order(bounds->body);
    int rank = primitive_destination(bounds->body->steps[bounds->body->step_count - 1].desc)->rank;
    struct ranking ranking = {bounds};

    for (int i = 0; i < rank; i++) {
        ranking.first_column = ranking.count;
        for (int j = 0; j < space->count; j++) {
            int place = ranking.count;

            if (space->axes[j].result_axis != view.order[i])
                continue;
            for (; place > ranking.first_column &&
                   space->axes[ranking.axes[place - 1]].unit < space->axes[j].unit;
                 place--)
                ranking.axes[place] = ranking.axes[place - 1];
            ranking.axes[place] = j;
            ranking.count++;
        }
    }
    return ranking;
}

static const struct loop_axis *axis_at(const struct ranking *ranking, int place)
{
    return &ranking->bounds->space.axes[ranking->axes[place]];
}

/* `columns` is in indices of their leading digit, and 0 for all. */
static struct loop_nest make_nest(const struct ranking *ranking, int row, int64_t rows,
                                  int64_t columns)
{
    struct loop_nest nest = {0};

    for (int place = 0; place < ranking->count; place++) {
        int axis = ranking->axes[place];

        nest.tile[axis] = place < row ? 1 : axis_at(ranking, place)->extent;
        if (place < row)
            nest.axes[nest.depth++] = axis;
    }
    if (columns) {
        nest.axes[nest.depth++] = ranking->axes[ranking->first_column];
        nest.tile[ranking->axes[ranking->first_column]] = columns;
    }
    nest.axes[nest.depth++] = ranking->axes[row];
    nest.tile[ranking->axes[row]] = min_of(rows, nest.tile[ranking->axes[row]]);
    return nest;
}

/* Whether the tile cuts what the loop's first step computes. */
static bool cuts_first_step(const struct loop_bounds *bounds, const struct loop_nest *nest)
{
    int rank = primitive_destination(bounds->body->steps[0].desc)->rank;

    for (int i = 0; i < nest->depth; i++)
        if (moves_with(bounds->regions[0], rank, nest->axes[i]))
            return true;
    return false;
}

static enum why_apart check_nest(const struct loop_bounds *bounds, const struct loop_nest *nest)
{
    if (!cuts_first_step(bounds, nest))
        return APART_READ_WHOLE;
    return writes_memory_once(bounds, nest) ? NOT_APART : APART_WRITTEN_TWICE;
}

static int64_t constant_bytes(const struct loop_body *body)
{
    int64_t bytes = 0;

    for (const struct body_step *step = body->steps; step < body->steps + body->step_count; step++)
        for (unsigned arg = 0; arg < step->desc->arg_count; arg++)
            if (step->desc->args[arg].flags & ARG_CONSTANT)
                bytes += memory_distinct_bytes(&step->desc->args[arg].memory);
    return bytes;
}

/* An open axis may turn out short. Threads that share its few rows each read all of the weights,
 * where outside a loop they would share the columns. So with large weights it counts as one. */
static int64_t count_items(const struct cost_model *model, const struct loop_nest *nest)
{
    const struct loop_body *body = model->bounds->body;
    const struct memory_desc *result =
        primitive_destination(body->steps[body->step_count - 1].desc);
    bool has_large_weights = constant_bytes(body) > model->core->l2_bytes / 2;
    int64_t items = 1;

    for (int i = 0; i < nest->depth; i++) {
        const struct loop_axis *axis = &model->bounds->space.axes[nest->axes[i]];

        if (!has_large_weights || !result->open[axis->result_axis])
            items *= divide_up(axis->extent, i < nest->depth - 1 ? nest->tile[nest->axes[i]] : 1);
    }
    return items;
}

/* The size after `size`: half as large again, and one that cuts the extent into about equal parts.
 */
static int64_t next_size(int64_t size, int64_t extent)
{
    int64_t parts = divide_up(extent, size + divide_up(size, 3));

    while (parts > 1 && divide_up(extent, parts) <= size)
        parts--;
    return size < extent ? divide_up(extent, max_of(parts, 1)) : extent + 1;
}

static void refuse(struct nest_choice *choice, enum why_apart why)
{
    if (choice->refusal != NOT_APART && why > choice->refusal)
        choice->refusal = why;
}

/* Whether an axis between this one and the columns can be cut, as a head's queries can. */
static bool has_finer_rows(const struct ranking *ranking, int row)
{
    for (int finer = row + 1; finer < ranking->first_column; finer++) {
        struct loop_nest nest = make_nest(ranking, finer, 1, 0);

        if (check_nest(ranking->bounds, &nest) == NOT_APART)
            return true;
    }
    return false;
}

static void try_rows(const struct cost_model *model, const struct ranking *ranking, int row,
                     int64_t columns, struct nest_choice *best)
{
    int64_t extent = axis_at(ranking, row)->extent;
    struct loop_nest nest = make_nest(ranking, row, 1, columns);
    enum why_apart why = check_nest(model->bounds, &nest);

    if (why == NOT_APART && count_items(model, &nest) < USUAL_THREADS)
        why = APART_TOO_FEW_ROWS;
    refuse(best, why);
    for (int64_t rows = 1; why == NOT_APART && rows <= extent; rows = next_size(rows, extent)) {
        nest.tile[row_axis_of(&nest)] = rows;
        double saved = cycles_saved(model, &nest, rows == 1 && !has_finer_rows(ranking, row));

        if (saved == -INFINITY)
            break;
        if (best->refusal != NOT_APART || saved > best->cycles_saved)
            *best = (struct nest_choice){NOT_APART, nest, saved};
    }
}

struct nest_choice best_nest(const struct cost_model *model)
{
    struct ranking ranking = rank_axes(model->bounds);
    struct nest_choice best = {APART_READ_WHOLE};
    int64_t extent =
        ranking.first_column < ranking.count ? axis_at(&ranking, ranking.first_column)->extent : 0;

    for (int row = 0; row < ranking.count; row++) {
        try_rows(model, &ranking, row, 0, &best);
        for (int64_t columns = 1; row < ranking.first_column && columns < extent;
             columns = next_size(columns, extent))
            try_rows(model, &ranking, row, columns, &best);
    }
    return best;
}

/* The innermost axis that can be cut gives the rows. Columns that cannot be cut stay whole. */
struct nest_choice nest_for_tile(const struct loop_bounds *bounds, const int64_t tile[2])
{
    struct ranking ranking = rank_axes(bounds);
    struct nest_choice choice = {APART_READ_WHOLE};

    for (int i = 0; i < ranking.count && choice.refusal != NOT_APART; i++) {
        int row = i < ranking.first_column ? ranking.first_column - 1 - i : i;
        const struct loop_axis *axis = axis_at(&ranking, row);
        bool is_digit = row > 0 && axis_at(&ranking, row - 1)->result_axis == axis->result_axis;
        int64_t rows = divide_up(tile[0], axis->unit), columns = 0;

        if (is_digit && rows >= axis->extent)
            continue;
        if (row < ranking.first_column && ranking.first_column < ranking.count)
            columns = divide_up(tile[1], axis_at(&ranking, ranking.first_column)->unit);
        if (columns && columns >= axis_at(&ranking, ranking.first_column)->extent)
            columns = 0;
        choice.nest = make_nest(&ranking, row, rows, columns);
        if (columns && check_nest(bounds, &choice.nest) != NOT_APART)
            choice.nest = make_nest(&ranking, row, rows, 0);
        enum why_apart why = check_nest(bounds, &choice.nest);

        choice.refusal = why == NOT_APART ? why : max_of(why, choice.refusal);
    }
    return choice;
}
