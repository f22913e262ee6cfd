/* One thread's way through a run of a loop's tiles. */
#include <string.h>

#include "backend_dnnl/runtime/loop/loop.h"
#include "base/util.h"

struct cursor {
    const struct loop *loop;
    const struct job *job;
    int64_t extents[MAX_LOOP_AXES]; /* by axis of the nest */
    int64_t rows;                   /* in a tile */
    struct range tile[MAX_LOOP_AXES];
    uint32_t moved;                  /* bit i: along that axis, the tile is not the last one */
    bool is_next_row;                /* along the row axis, it begins where the last one ended */
    char *tensors[MAX_LOOP_TENSORS]; /* where each one's element 0 would be */
    int64_t done[MAX_LOOP_STEPS];    /* where each step's last region ended on its sliding axis */
    int64_t shared_holds[MAX_LOOP_STEPS];
};

/* It may reach outside its axis. */
static struct range range_at(const struct cursor *c, const struct interval *interval)
{
    struct range range = {interval->low, interval->high + 1};

    for (int i = 0; i < c->loop->nest.depth; i++) {
        int64_t step = interval->steps[i];
        int64_t from = step * c->tile[i].first, to = step * (c->tile[i].end - 1);

        range.first += min_of(from, to);
        range.end += max_of(from, to);
    }
    return range;
}

static void place_tensors(struct cursor *c)
{
    for (int i = 0; i < c->loop->body.tensor_count; i++) {
        const struct loop_tensor *tensor = &c->loop->tensors[i];
        int64_t at = tensor->at;

        FOR_EACH (const struct moving_axis, axis, tensor->moving)
            at -= max_of(range_at(c, &axis->interval).first, 0) * axis->size;
        c->tensors[i] = c->job->scratch + at;
    }
}

/* False if nothing is left. */
static bool cut_to_extents(const struct cursor *c, const struct loop_step *step,
                           struct region *region)
{
    const struct memory_desc *result = primitive_destination(step->primitive->plan.desc);

    for (int axis = 0; axis < result->rank; axis++) {
        struct range *range = &region->axes[axis];

        range->end = min_of(range->end, memory_extent(result, axis, c->job->extents));
        if (range->first >= range->end)
            return false;
    }
    return true;
}

/* False if there is nothing new to compute. */
static bool find_region(struct cursor *c, int index, struct region *region)
{
    const struct loop_step *step = &c->loop->steps[index];
    uint32_t row_axis = 1U << (c->loop->nest.depth - 1);
    bool slides = step->keeps_overlap && c->is_next_row && (c->moved & step->follows) == row_axis;
    bool is_empty = false;

    *region = step->region;
    FOR_EACH (const struct moving_axis, axis, step->moving) {
        struct range range = range_at(c, &axis->interval);

        range = (struct range){max_of(range.first, 0), min_of(range.end, axis->size)};
        if (axis->axis == step->sliding_axis) {
            range.first = slides ? max_of(range.first, c->done[index]) : range.first;
            c->done[index] = range.end;
        }
        is_empty |= range.first >= range.end;
        region->axes[axis->axis] = range;
    }
    return !is_empty && (!step->is_open || cut_to_extents(c, step, region));
}

/* Points the arguments at their tiles, and shortens the region so that it crosses no ring's end. */
static void bind_tiles(const struct cursor *c, const struct loop_step *step, struct region *region,
                       char **args)
{
    FOR_EACH (const struct tile_arg, tile, step->tile_args) {
        args[tile->arg] = c->tensors[tile->tensor] + tile->offset;
        if (tile->ring) {
            struct range *rows = &region->axes[step->sliding_axis];
            int64_t turns = rows->first / tile->ring;

            args[tile->arg] -= turns * tile->ring_bytes;
            rows->end = min_of(rows->end, (turns + 1) * tile->ring);
        }
    }
}

static void run_step(struct cursor *c, int index)
{
    const struct loop_step *step = &c->loop->steps[index];
    const struct plan *plan = &step->primitive->plan;
    char *args[MAX_ARGS];
    struct job job = {.desc = plan->desc,
                      .state = plan->state,
                      .args = args,
                      .shared = c->job->scratch + step->shared_at,
                      .scratch = c->job->scratch + c->loop->steps_scratch_at,
                      .fault = c->job->fault,
                      .shared_holds = &c->shared_holds[index],
                      .extents = c->job->extents};
    struct region region;

    if (!find_region(c, index, &region))
        return;
    struct range *rows = &region.axes[max_of(step->sliding_axis, 0)];
    int64_t end = rows->end;

    memcpy(args, c->job->args + step->first_arg, plan->desc->arg_count * sizeof *args);
    do {
        bind_tiles(c, step, &region, args);
        step->primitive->implementation->run_region(&job, &region);
        *rows = (struct range){rows->end, end};
    } while (rows->first < end);
}

/* Moves to the tile that begins at `item`, and returns how many items it has. */
static int64_t enter_tile(struct cursor *c, int64_t item)
{
    const struct loop *loop = c->loop;
    int last = loop->nest.depth - 1;
    int64_t row = item % c->extents[last], rest = item / c->extents[last];
    int64_t rows = min_of(min_of(c->rows, c->extents[last] - row), c->job->end - item);

    c->is_next_row = row > 0 && item > c->job->first;
    /* NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): a loop has at least one axis */
    c->moved = (uint32_t)(row != c->tile[last].first || row + rows != c->tile[last].end) << last;
    c->tile[last] = (struct range){row, row + rows};
    for (int i = last - 1; i >= 0 && !c->is_next_row; i--) {
        int64_t count = divide_up(c->extents[i], loop->tile[i]);
        int64_t first = rest % count * loop->tile[i];

        c->moved |= (uint32_t)(first != c->tile[i].first) << i;
        c->tile[i] = (struct range){first, min_of(first + loop->tile[i], c->extents[i])};
        rest /= count;
    }
    return rows;
}

/* How many indices along an axis of the nest reach into the last result. */
static int64_t trip_count(const struct job *job, int axis)
{
    const struct loop_axis *digit = &((const struct loop *)job->state)->axes[axis];
    int64_t size =
        memory_extent(primitive_destination(job->desc), digit->result_axis, job->extents);

    return min_of(digit->extent, divide_up(size, digit->unit));
}

static int64_t count_items(const struct job *job)
{
    const struct loop *loop = job->state;
    int last = loop->nest.depth - 1;
    int64_t items = trip_count(job, last);

    for (int i = 0; i < last; i++)
        items *= divide_up(trip_count(job, i), loop->tile[i]);
    return items;
}

/* Fewer rows than were planned for are cut into equal tiles again. */
static void find_extents(struct cursor *c)
{
    int last = c->loop->nest.depth - 1;

    for (int i = 0; i <= last; i++)
        c->extents[i] = trip_count(c->job, i);
    c->rows = c->loop->tile[last];
    if (c->extents[last] < c->loop->axes[last].extent)
        c->rows = divide_up(c->extents[last], divide_up(c->extents[last], c->rows));
}

/* A step whose region has not moved is not run again: its result is still there. */
static void run(const struct job *job)
{
    struct cursor c = {job->state, job};

    find_extents(&c);
    for (int64_t item = job->first, rows; item < job->end; item += rows) {
        rows = enter_tile(&c, item);
        place_tensors(&c);
        for (int step = 0; step < c.loop->body.step_count; step++)
            if (item == job->first || c.moved & c.loop->steps[step].follows)
                run_step(&c, step);
    }
}

const struct implementation loop_implementation = {"tiles", .run = run, .count_items = count_items};
