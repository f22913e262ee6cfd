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

/* A matrix needs one side that is this long, or else its vectors run along a distant axis. */
enum { FEWEST_LANES = 7, MANY_LANES = 32 };

/* A transposed tile is this wide, if it can be. */
enum { TRANSPOSED_COLUMNS = 64, MOST_FIELDS = 8 };

/* Up to these, a kernel loads a run once for all of its copies. Longer runs are better written in
 * order. */
enum { MOST_COPIES = 4, LONGEST_COPIED_BYTES = 256 };

/* Shorter runs are read in order, since loads wait for their misses and stores do not. */
enum { SHORTEST_SCATTERED_READ = 1024 };

/* Rows this far apart fall into so few sets of the cache that a tile does not stay there. */
enum { CONFLICTING_STRIDE = 1024, CACHE_LINE = 64 };

/* The loops of a block, outermost first. All but the last are tiled. */
enum side { PLANES, ROWS, COLUMNS, FIELDS, SIDES };

struct copy {
    struct nest tiles;
    struct nest_loop sides[SIDES], copies;
    int64_t tile[FIELDS];
    int tile_loops[FIELDS]; /* in `tiles`, or -1 for a side that is one tile */
    struct kernel kernel;
    bool is_staged; /* each matrix is first copied to scratch, with other strides */
    struct kernel stage;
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

/* The source's innermost axis if the columns are not that, or are short, and else the destination's
 * next. If that is too short, the innermost long one. */
static int choose_rows(const struct nest *nest, const struct nest_loop *columns)
{
    bool is_short = columns->count * llabs(columns->strides[FROM]) < SHORTEST_SCATTERED_READ;
    const struct nest_loop *nearest = columns;
    int rows = nest->depth - 1, longest = rows;

    for (int i = 0; i < nest->depth; i++) {
        const struct nest_loop *loop = &nest->loops[i];
        bool continues = loop->strides[FROM] == columns->count * columns->strides[FROM];

        if (reads_nearer(loop, nearest) ||
            (is_short && continues && loop->strides[FROM] && nearest == columns)) {
            nearest = loop;
            rows = i;
        }
        if (loop->count >= min_of(nest->loops[longest].count, MANY_LANES))
            longest = i;
    }
    return rows >= 0 && max_of(nest->loops[rows].count, columns->count) < FEWEST_LANES ? longest
                                                                                       : rows;
}

/* The size of about equal tiles of about `most` steps. */
static int64_t even_tile(int64_t count, int64_t most)
{
    const int64_t whole_vectors = 16;
    int64_t even = divide_up(count, divide_up(count, max_of(most, 1)));

    return min_of(even > whole_vectors ? round_up(even, whole_vectors) : even, count);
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

/* A short loop within the rows or the columns goes inside their tiles, which then use whole lines
 * of the cache. So does one that repeats a whole matrix. */
static int choose_fields(const struct nest *nest, const struct nest_loop *rows)
{
    for (int i = nest->depth; i-- > 0;)
        if (nest->loops[i].count <= MOST_FIELDS &&
            (llabs(nest->loops[i].strides[FROM]) < llabs(rows->strides[FROM]) ||
             llabs(nest->loops[i].strides[TO]) < llabs(rows->strides[TO])))
            return i;
    return -1;
}

static void choose_block(struct plan *plan, struct copy *copy, int64_t bytes)
{
    struct nest_loop *sides = copy->sides;
    struct nest *nest = &copy->tiles;

    sides[COLUMNS] = nest_remove(nest, nest->depth - 1);
    copy->copies = has_open_broadcast(&plan->desc->args[SOURCE].memory)
                       ? nest_remove(nest, -1)
                       : take_copies(nest, &sides[COLUMNS], bytes);
    sides[ROWS] = nest_remove(nest, choose_rows(nest, &sides[COLUMNS]));

    bool transposes = reads_nearer(&sides[ROWS], &sides[COLUMNS]);

    copy->is_staged = transposes && sides[ROWS].strides[FROM] == bytes &&
                      sides[COLUMNS].strides[FROM] % CONFLICTING_STRIDE == 0 &&
                      sides[ROWS].strides[TO] % CONFLICTING_STRIDE == 0;
    sides[FIELDS] = nest_remove(nest, copy->is_staged ? -1 : choose_fields(nest, &sides[ROWS]));
    sides[PLANES] = nest_remove(nest, copy->is_staged ? -1 : nest->depth - 1);

    int64_t area = target_core(&plan->kernels.target)->l1_bytes / 2 / bytes / sides[FIELDS].count;
    int64_t width = transposes ? max_of(TRANSPOSED_COLUMNS, area / sides[ROWS].count) : area;

    width = copy->is_staged ? CACHE_LINE / bytes : width;
    copy->tile[COLUMNS] = even_tile(sides[COLUMNS].count, width);
    copy->tile[ROWS] = even_tile(sides[ROWS].count, area / min_of(width, sides[COLUMNS].count));
    copy->tile[PLANES] =
        even_tile(sides[PLANES].count, divide_up(area, copy->tile[ROWS] * copy->tile[COLUMNS]));
    for (enum side side = PLANES; side < FIELDS; side++) {
        const int64_t size = copy->tile[side], *strides = sides[side].strides;

        copy->tile_loops[side] = size < sides[side].count ? nest->depth : -1;
        if (size < sides[side].count)
            nest->loops[nest->depth++] = (struct nest_loop){
                divide_up(sides[side].count, size), {size * strides[FROM], size * strides[TO]}};
    }
}

static rvg_status create_kernels(struct plan *plan, struct copy *copy, int64_t bytes)
{
    const int64_t *down = copy->sides[ROWS].strides, *across = copy->sides[COLUMNS].strides;
    const int64_t *deep = copy->sides[PLANES].strides, *within = copy->sides[FIELDS].strides;
    struct pack_desc pack = {bytes,
                             {down[FROM], across[FROM]},
                             {down[TO], across[TO]},
                             copy->tile[ROWS],
                             copy->tile[COLUMNS],
                             copy->copies.count - 1,
                             copy->copies.strides[TO],
                             {{deep[FROM], deep[TO]}, {within[FROM], within[TO]}}};

    if (copy->is_staged) {
        struct pack_strides spread = {bytes,
                                      round_up(pack.usual_rows * bytes, CACHE_LINE) | CACHE_LINE};

        plan->thread_bytes = pack.usual_columns * spread.column;
        RVG_TRY(pack_create(
            &plan->kernels,
            &(struct pack_desc){bytes, pack.source, spread, pack.usual_rows, pack.usual_columns},
            &copy->stage));
        pack.source = spread;
    }
    return pack_create(&plan->kernels, &pack, &copy->kernel);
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
    choose_block(plan, copy, bytes);
    /* A region has all of the copies, so no broadcast axis within their span is cut. */
    for (int axis = 0; axis < from->rank; axis++)
        if (from->strides[axis] == 0 &&
            llabs(to->strides[axis]) * bytes < llabs(copy->copies.strides[TO]) * copy->copies.count)
            plan->alignment[axis] = from->dims[axis];
    plan->state = copy;
    plan->items[0] = nest_positions(&copy->tiles);
    return create_kernels(plan, copy, bytes);
}

/* `counts` has one for each side. */
static void copy_block(const struct job *job, const char *from, char *to, const int64_t *counts)
{
    const struct copy *copy = job->state;
    const int64_t *down = copy->sides[ROWS].strides, *across = copy->sides[COLUMNS].strides;

    for (int64_t y = 0; y < counts[ROWS]; y += copy->tile[ROWS])
        for (int64_t x = 0; x < counts[COLUMNS]; x += copy->tile[COLUMNS]) {
            struct pack_args tile = {from + y * down[FROM] + x * across[FROM],
                                     to + y * down[TO] + x * across[TO],
                                     min_of(copy->tile[ROWS], counts[ROWS] - y),
                                     min_of(copy->tile[COLUMNS], counts[COLUMNS] - x),
                                     {counts[PLANES], counts[FIELDS]}};

            if (copy->is_staged) {
                pack_call(&copy->stage, tile.source, job->scratch, tile.rows, tile.columns);
                tile.source = job->scratch;
            }
            kernel_call(&copy->kernel, &tile);
        }
}

static void run(const struct job *job)
{
    const struct copy *copy = job->state;
    const char *from = job->args[SOURCE];
    char *to = job->args[job->desc->attributes.post.stores[0].arg];
    struct nest_cursor cursor = nest_seek(&copy->tiles, job->first);
    int64_t counts[SIDES] = {[FIELDS] = copy->sides[FIELDS].count};

    for (int64_t item = job->first; item < job->end; item++, nest_step(&copy->tiles, &cursor)) {
        for (enum side side = PLANES; side < FIELDS; side++) {
            int loop = copy->tile_loops[side];
            int64_t done = loop < 0 ? 0 : cursor.at[loop] * copy->tile[side];

            counts[side] = min_of(copy->tile[side], copy->sides[side].count - done);
        }
        copy_block(job, from + cursor.offsets[FROM], to + cursor.offsets[TO], counts);
    }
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
    int64_t counts[SIDES];
    struct nest_cursor cursor = {0};

    for (enum side side = PLANES; side < SIDES; side++)
        counts[side] = take_side(&nest, &copy->sides[side]);
    take_side(&nest, &copy->copies);
    for (int64_t left = nest_positions(&nest); left; left--, nest_step(&nest, &cursor))
        copy_block(job, from + cursor.offsets[FROM], to + cursor.offsets[TO], counts);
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
