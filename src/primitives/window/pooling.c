/* The pooling primitive. */
#include "primitives/tiling.h"
#include "primitives/validate.h"
#include "primitives/window/depthwise.h"
#include "primitives/window/pool.h"

struct pooling {
    struct pool pool;
    struct tiling tiling;
};

static rvg_status prepare(struct plan *plan)
{
    const struct pooling_params *params = &plan->desc->params.pooling;
    const struct memory_desc *source = &plan->desc->args[SOURCE].memory;
    const struct memory_desc *result = primitive_destination(plan->desc);
    int64_t channels = result->dims[1];
    int64_t elements =
        max_of(ITEM_ELEMENTS / window_geometry(&params->window, source, result).taps, 1);
    struct pooling *self;

    if (!memory_is_contiguous(source, 1))
        return DECLINE("the source's channels are not contiguous");
    RVG_TRY(NEW(plan->kernels.arena, self, 1));
    self->tiling =
        tiling_make(memory_elements(result) / channels, channels, elements, 4 * elements);
    RVG_TRY(pool_plan(plan, &params->window, params->algorithm, source,
                      tiling_largest(&self->tiling).columns, &self->pool));
    plan->state = self;
    plan->alignment[1] = RVG_ALIGNMENT / sizeof(float); /* fewer channels would waste lanes */
    plan->items[0] = tiling_count(&self->tiling);
    plan->thread_bytes = self->pool.scratch_bytes;
    return RVG_OK;
}

static void run_tile(const struct job *job, struct tile tile)
{
    const struct pool *pool = &((const struct pooling *)job->state)->pool;
    const struct window_axis *axes = pool->geometry.axes;
    int64_t area = axes[AXIS_HEIGHT].output * axes[AXIS_WIDTH].output;

    for (int64_t end = tile.row + tile.rows; tile.row < end; tile.row += tile.rows) {
        int64_t plane = tile.row / area;
        struct input_rows input = rows_in_tensor(&pool->geometry, &job->desc->args[SOURCE],
                                                 job->args[SOURCE], plane, tile.column);

        tile.rows = min_of(end, (plane + 1) * area) - tile.row;
        pool_run(pool, job, &input, tile);
    }
}

static void run(const struct job *job)
{
    const struct pooling *self = job->state;

    for (int64_t item = job->first; item < job->end; item++)
        run_tile(job, tiling_tile(&self->tiling, item));
}

static void run_region(const struct job *job, const struct region *region)
{
    const struct memory_desc *result = primitive_destination(job->desc);
    struct matrix_view view = view_channels_last(result->rank);

    region_run_tiles(job, region, result, &view, run_tile);
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *source = &desc->args[SOURCE].memory;
    const struct memory_desc *result = primitive_destination(desc);

    (void)inner_dims;
    REQUIRE(memory_is_present(source), "there is no source");
    RVG_TRY(window_validate(&desc->params.pooling.window, source, result));
    REQUIRE(memory_dim(source, 1) == memory_dim(result, 1),
            "the source and the result differ in channels");
    REQUIRE((uint64_t)desc->params.pooling.algorithm <= POOL_AVERAGE_WITHOUT_PADDING,
            "the algorithm is unknown");
    return RVG_OK;
}

static const struct implementation by_taps = {"taps", prepare, run, run_region};

const struct primitive_class pooling_class = {
    SOURCE_SLOTS, validate,
    (const struct implementation *const[]){&rectified_max_pooling, &by_taps, NULL}};
