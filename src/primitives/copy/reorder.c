/* Reorder, concat and shuffle: a copy between two sets of strides. Two axes make a matrix for a
 * pack kernel, which is cut into tiles that fit the cache; the others are loops around it. */
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/util.h"
#include "cpu/pack.h"
#include "primitives/copy/copy.h"
#include "primitives/eltwise/eltwise.h"
#include "primitives/nest.h"
#include "primitives/validate.h"

enum { FROM, TO };

/* A kernel call pays off from this many elements. A transposed tile is this wide, if it can be. */
enum { SMALLEST_MATRIX = 64, TRANSPOSED_COLUMNS = 64 };

/* Up to these, a kernel loads a run once for all of its copies. Longer runs are better written in
 * order. */
enum { MOST_COPIES = 4, LONGEST_COPIED_BYTES = 256 };

struct copy {
    struct nest tiles; /* its last two loops step over the matrix */
    struct nest_loop rows, columns, copies;
    int64_t tile_rows, tile_columns;
    struct kernel kernel;
};

/* In the destination's order, with strides in bytes. An open axis ends before a gap, so it does not
 * join the one outside it. */
static struct nest loops_of(const struct memory_desc *from, const struct memory_desc *to)
{
    int64_t bytes = dtype_bytes(to->dtype);
    struct nest nest = {0};
    bool taken[RVG_MAX_RANK] = {false};

    for (int i = 0; i < to->rank; i++) {
        int outermost = -1;

        for (int axis = 0; axis < to->rank; axis++)
            if (!taken[axis] &&
                (outermost < 0 || llabs(to->strides[axis]) > llabs(to->strides[outermost])))
                outermost = axis;
        taken[outermost] = true;
        struct nest_loop loop = {
            to->dims[outermost],
            {from->strides[outermost] * bytes, to->strides[outermost] * bytes}};

        if (to->open[outermost] && loop.count > 1)
            nest.loops[nest.depth++] = loop;
        else
            nest_add(&nest, loop);
    }
    return nest;
}

static bool reads_nearer(const struct nest_loop *a, const struct nest_loop *b)
{
    return a->strides[FROM] && llabs(a->strides[FROM]) < llabs(b->strides[FROM]);
}

/* The source's innermost axis if the columns are not that, and else the destination's next. If
 * that is too short, the innermost long one. */
static int choose_rows(const struct nest *nest, const struct nest_loop *columns)
{
    const struct nest_loop *nearest = columns;
    int rows = nest->depth - 1, longest = rows;

    for (int i = 0; i < nest->depth; i++) {
        if (reads_nearer(&nest->loops[i], nearest)) {
            nearest = &nest->loops[i];
            rows = i;
        }
        if (nest->loops[i].count >= min_of(nest->loops[longest].count, SMALLEST_MATRIX / 2))
            longest = i;
    }
    return rows >= 0 && nest->loops[rows].count * columns->count < SMALLEST_MATRIX ? longest : rows;
}

/* Adds a loop over about equal tiles of at most `most` steps, and returns their size. */
static int64_t add_tiling(struct nest *nest, const struct nest_loop *loop, int64_t most)
{
    const int64_t whole_vectors = 16;
    int64_t even = divide_up(loop->count, divide_up(loop->count, most));
    int64_t size = min_of(even > whole_vectors ? round_up(even, whole_vectors) : even, loop->count);

    nest->loops[nest->depth++] = (struct nest_loop){
        divide_up(loop->count, size), {size * loop->strides[FROM], size * loop->strides[TO]}};
    return size;
}

/* Takes the innermost loop if it only repeats a short run, as an enlarged image does a pixel. */
static struct nest_loop take_copies(struct nest *nest, const struct nest_loop *columns,
                                    int64_t bytes)
{
    int last = nest->depth - 1;
    bool repeats = last >= 0 && nest->loops[last].strides[FROM] == 0 &&
                   nest->loops[last].count <= MOST_COPIES && columns->strides[FROM] &&
                   columns->count * bytes <= LONGEST_COPIED_BYTES;

    return nest_remove(nest, repeats ? last : -1);
}

static bool has_open_broadcast(const struct memory_desc *memory)
{
    for (int axis = 0; axis < memory->rank; axis++)
        if (memory->open[axis] && !memory->strides[axis])
            return true;
    return false;
}

static rvg_status prepare(struct plan *plan)
{
    const struct memory_desc *from = &plan->desc->args[SOURCE].memory;
    const struct memory_desc *to = primitive_destination(plan->desc);
    int64_t bytes = dtype_bytes(from->dtype);
    struct copy *copy;

    if (!stores_unchanged(plan->desc, from->dtype) || !bytes)
        return DECLINE("it copies whole bytes, with no post-op and no conversion");
    RVG_TRY(NEW(plan->kernels.arena, copy, 1));
    copy->tiles = loops_of(from, to);
    struct nest_loop columns = nest_remove(&copy->tiles, copy->tiles.depth - 1);

    copy->copies = has_open_broadcast(from) ? (struct nest_loop){.count = 1}
                                            : take_copies(&copy->tiles, &columns, bytes);
    struct nest_loop rows = nest_remove(&copy->tiles, choose_rows(&copy->tiles, &columns));
    int64_t area = target_core(&plan->kernels.target)->l1_bytes / 2 / bytes;
    int64_t width =
        reads_nearer(&rows, &columns) ? max_of(TRANSPOSED_COLUMNS, area / rows.count) : area;

    copy->rows = rows;
    copy->columns = columns;
    copy->tile_rows = add_tiling(&copy->tiles, &rows, area / min_of(width, columns.count));
    copy->tile_columns = add_tiling(&copy->tiles, &columns, width);
    /* A region has all of the copies, so no broadcast axis within their span is cut. */
    for (int axis = 0; axis < from->rank; axis++)
        if (from->strides[axis] == 0 &&
            llabs(to->strides[axis]) * bytes < llabs(copy->copies.strides[TO]) * copy->copies.count)
            plan->alignment[axis] = from->dims[axis];
    plan->state = copy;
    plan->items[0] = nest_positions(&copy->tiles);
    return pack_create(&plan->kernels,
                       &(struct pack_desc){bytes,
                                           {rows.strides[FROM], columns.strides[FROM]},
                                           {rows.strides[TO], columns.strides[TO]},
                                           copy->tile_rows,
                                           copy->tile_columns,
                                           copy->copies.count - 1,
                                           copy->copies.strides[TO]},
                       &copy->kernel);
}

static void run(const struct job *job)
{
    const struct copy *copy = job->state;
    const char *from = job->args[SOURCE];
    char *to = job->args[job->desc->attributes.post.stores[0].arg];
    struct nest_cursor cursor = nest_seek(&copy->tiles, job->first);
    const int64_t *tile = &cursor.at[copy->tiles.depth - 2];

    for (int64_t item = job->first; item < job->end; item++, nest_step(&copy->tiles, &cursor))
        pack_call(&copy->kernel, from + cursor.offsets[FROM], to + cursor.offsets[TO],
                  min_of(copy->tile_rows, copy->rows.count - tile[0] * copy->tile_rows),
                  min_of(copy->tile_columns, copy->columns.count - tile[1] * copy->tile_columns));
}

/* Takes the loop that has the kernel's strides along one side of its matrix. In a region that side
 * may have a single step, and then there is none. */
static int64_t take_side(struct nest *nest, const struct nest_loop *side)
{
    for (int i = 0; i < nest->depth; i++)
        if (memcmp(nest->loops[i].strides, side->strides, sizeof side->strides) == 0)
            return nest_remove(nest, i).count;
    return 1;
}

static void copy_matrix(const struct copy *copy, const char *from, char *to, int64_t rows,
                        int64_t columns)
{
    const int64_t *down = copy->rows.strides, *across = copy->columns.strides;

    for (int64_t y = 0; y < rows; y += copy->tile_rows)
        for (int64_t x = 0; x < columns; x += copy->tile_columns)
            pack_call(&copy->kernel, from + y * down[FROM] + x * across[FROM],
                      to + y * down[TO] + x * across[TO], min_of(copy->tile_rows, rows - y),
                      min_of(copy->tile_columns, columns - x));
}

static void run_region(const struct job *job, const struct region *region)
{
    const struct copy *copy = job->state;
    struct memory_desc source = job->desc->args[SOURCE].memory,
                       destination = *primitive_destination(job->desc);
    const char *from = job->args[SOURCE];
    char *to = job->args[job->desc->attributes.post.stores[0].arg];

    for (int axis = 0; axis < source.rank; axis++) {
        int64_t skipped = region->axes[axis].first * dtype_bytes(source.dtype);

        from += skipped * source.strides[axis];
        to += skipped * destination.strides[axis];
        destination.dims[axis] = range_size(region->axes[axis]);
    }
    struct nest nest = loops_of(&source, &destination);
    int64_t columns = take_side(&nest, &copy->columns), rows = take_side(&nest, &copy->rows);
    struct nest_cursor cursor = {0};

    take_side(&nest, &copy->copies);
    for (int64_t left = nest_positions(&nest); left; left--, nest_step(&nest, &cursor))
        copy_matrix(copy, from + cursor.offsets[FROM], to + cursor.offsets[TO], rows, columns);
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *source = &desc->args[SOURCE].memory;

    (void)inner_dims;
    REQUIRE(memory_is_present(source) && memory_same_dims(source, primitive_destination(desc)),
            "the source and the destination differ in their dims");
    return RVG_OK;
}

static const struct implementation tiled_copy = {"copy", prepare, run, run_region};
static const struct implementation *const implementations[] = {&tiled_copy, &nibble_pair_copy,
                                                               &nibble_copy, &eltwise_stream, NULL};

const struct primitive_class reorder_class = {SOURCE_SLOTS, validate, implementations};
const struct primitive_class concat_class = {SOURCE_SLOTS, validate, implementations};
const struct primitive_class shuffle_class = {SOURCE_SLOTS, validate, implementations};

bool stores_unchanged(const struct primitive_desc *desc, rvg_dtype dtype)
{
    const struct post_ops *post = &desc->attributes.post;

    return post->count == 0 && post->store_count == 1 &&
           post->stores[0].value.kind == VALUE_RESULT &&
           primitive_destination(desc)->dtype == dtype;
}
