#include "primitives/window/pool.h"

#include <float.h>
#include <math.h>

#include "base/dtype.h"

/* The scalar is an average's share, or the least that a maximum may be. */
enum { PORT_INPUT, PORT_SCALAR, PORT_CHAIN };

/* What `add_span` has in the scalar's place. */
enum { PORT_SUMS = PORT_SCALAR };

/* The types that are not named saturate. */
static float lowest_finite(rvg_dtype dtype)
{
    return dtype == RVG_F16 ? -0x1.ffcp15f : dtype == RVG_BF16 ? -0x1.fep127f : -FLT_MAX;
}

/* Every value of a byte is exact in f32, so the maximum of bytes is too. That of f16 is in f16. */
static expr_id pooled(struct expr *e, const struct pool *pool, bool is_open)
{
    expr_id input = expr_load(e, PORT_INPUT, 0), tap = expr_convert(e, TYPE_F32, input);

    if (pool->algorithm != POOL_MAX)
        return expr_mul(e, expr_fold_taps(e, EXPR_ADD, tap), expr_load(e, PORT_SCALAR, 0));
    enum expr_type type = e->ports.items[PORT_INPUT].dtype == RVG_F16 ? TYPE_F16 : TYPE_F32;
    expr_id most = expr_fold_taps(e, EXPR_MAX, expr_convert(e, type, tap));

    if (is_open || !every_window_has_input(&pool->geometry))
        most = expr_binary(e, EXPR_MAX, most, expr_convert(e, type, expr_load(e, PORT_SCALAR, 0)));
    return expr_convert(e, expr_type_of(e, input), most);
}

static bool is_long_average(const struct pool *pool)
{
    return pool->algorithm != POOL_MAX && is_long_sum(pool->most_taps);
}

static rvg_status plan_spans(struct kernel_set *set, const struct memory_desc *input,
                             struct pool *pool)
{
    int64_t channels = input->dims[1];
    struct expr e = expr_make(set->arena);

    expr_port(&e, (struct port){input->dtype, .taps = TAPS_LISTED});
    expr_port(&e, (struct port){RVG_F32});
    expr_id tap = expr_convert(&e, TYPE_F32, expr_load(&e, PORT_INPUT, 0));

    expr_store(&e, PORT_SUMS, 0, expr_fold_taps(&e, EXPR_ADD, tap));
    RVG_TRY(carrier_create(set, channels, &pool->carrier));
    pool->sums_at = pool->scratch_bytes;
    pool->carrier_at = pool->sums_at + round_up(channels * (int64_t)sizeof(float), RVG_ALIGNMENT);
    pool->scratch_bytes = pool->carrier_at + pool->carrier.scratch_bytes;
    return stream_create_for(set, "add_span", &e, ALONG_ROWS, 1, channels, &pool->add_span);
}

/* Without post-ops, the chain's only port is the destination. */
static bool is_plain_byte_maximum(const struct primitive_desc *desc, const struct pool *pool,
                                  const struct expr *e)
{
    const struct post_ops *post = &desc->attributes.post;
    const struct port *ports = e->ports.items;

    return pool->algorithm == POOL_MAX && e->status == RVG_OK && post->count == 0 &&
           post->store_count == 1 && post->stores[0].value.kind == VALUE_RESULT &&
           is_integer_byte(ports[PORT_INPUT].dtype) &&
           ports[PORT_CHAIN].dtype == ports[PORT_INPUT].dtype &&
           ports[PORT_CHAIN].columns == COLUMNS_CONTIGUOUS;
}

rvg_status pool_plan(struct plan *plan, const struct window *window,
                     enum pooling_algorithm algorithm, const struct memory_desc *input,
                     int64_t usual_channels, struct pool *pool)
{
    const struct memory_desc *result = primitive_destination(plan->desc);
    struct chain_desc post_ops = chain_of_post_ops(plan->desc, view_channels_last(result->rank));
    struct expr e = expr_make(plan->kernels.arena);

    if (!dtype_is_float(input->dtype) && input->dtype != RVG_S8 && input->dtype != RVG_U8)
        return DECLINE("it does not pool %s", rvg_dtype_name(input->dtype));
    *pool = (struct pool){window_geometry(window, input, result), algorithm, 1};
    for (int axis = 0; axis < MAX_SPATIAL; axis++)
        pool->most_taps *= min_of(pool->geometry.axes[axis].size, pool->geometry.axes[axis].input);
    pool->scratch_bytes = round_up(pool->most_taps * (int64_t)sizeof(int64_t), RVG_ALIGNMENT);
    pool->empty_maximum = lowest_finite(input->dtype);
    plan->followed_axes = ~0U;
    plan->flops += (double)memory_elements(result) * (double)pool->most_taps;

    if (is_long_average(pool))
        RVG_TRY(plan_spans(&plan->kernels, input, pool));
    struct range interior = window_interior(&pool->geometry.axes[AXIS_WIDTH]);

    expr_port(&e,
              (struct port){is_long_average(pool) ? RVG_F32 : input->dtype, .taps = TAPS_LISTED});
    expr_port(&e, (struct port){RVG_F32, COLUMNS_BROADCAST, .same_every_row = true});
    RVG_TRY(chain_open(&pool->chain, &post_ops, &e));
    if (target_has_rvv(&plan->kernels.target) && is_plain_byte_maximum(plan->desc, pool, &e))
        return rvv_byte_maximum_create(&plan->kernels,
                                       &(struct byte_maximum_desc){PORT_INPUT, PORT_CHAIN,
                                                                   input->dtype == RVG_S8,
                                                                   usual_channels},
                                       &pool->kernel);
    chain_append(&pool->chain, &e, pooled(&e, pool, is_open_image(input)));
    return stream_create_for(&plan->kernels, "pooling", &e, ANY_ORDER,
                             max_of(range_size(interior), 1), usual_channels, &pool->kernel);
}

/* The taps of one window along one axis: those that are read, and how many an average counts. */
struct reach {
    struct range taps;
    int64_t counted;
};

static struct reach reach_of(const struct pool *pool, const struct window_axis *axis,
                             int64_t output)
{
    int64_t first = window_input(axis, output, 0),
            last = window_input(axis, output, axis->size - 1);

    if (first >= 0 && last < axis->input)
        return (struct reach){{0, axis->size}, axis->size};
    struct range taps = window_taps(axis, output);
    int64_t padded = divide_up(max_of(axis->input + axis->pad_end - first, 0), axis->dilation);

    return (struct reach){taps, pool->algorithm == POOL_AVERAGE_WITH_PADDING
                                    ? min_of(padded, axis->size)
                                    : range_size(taps)};
}

struct pixel {
    int64_t y, x;
    struct reach reach[MAX_SPATIAL];
};

static int64_t list_taps(const struct pool *pool, const struct input_rows *input,
                         const struct pixel *pixel, int64_t *offsets)
{
    const struct window_axis *axes = pool->geometry.axes;
    struct range depths = pixel->reach[AXIS_DEPTH].taps, rows = pixel->reach[AXIS_HEIGHT].taps,
                 columns = pixel->reach[AXIS_WIDTH].taps;
    int64_t count = 0;

    for (int64_t depth = depths.first; depth < depths.end; depth++)
        for (int64_t row = rows.first; row < rows.end; row++) {
            int64_t start =
                input_row(input, depth, window_input(&axes[AXIS_HEIGHT], pixel->y, row));

            for (int64_t column = columns.first; column < columns.end; column++)
                offsets[count++] =
                    start + window_input(&axes[AXIS_WIDTH], pixel->x, column) * input->pixel_stride;
        }
    return count;
}

/* An average of nothing is 0. */
static float share_of(const struct pixel *pixel)
{
    int64_t counted = 1;

    for (int axis = 0; axis < MAX_SPATIAL; axis++)
        counted *= pixel->reach[axis].counted;
    return counted ? 1 / (float)counted : 0;
}

/* Adds up the taps that the scratch lists, and leaves `stream` with their sum as its only one. */
static void sum_window(const struct pool *pool, const char *input, int64_t channels, void *scratch,
                       struct short_stream_args *stream)
{
    static const int64_t no_offset;
    struct long_sums sums = {&pool->carrier, (char *)scratch + pool->carrier_at,
                             (char *)scratch + pool->sums_at, channels};
    struct short_stream_args span = {
        1, channels, .ports = {[PORT_INPUT] = {{input}}, [PORT_SUMS] = {{sums.sums}}}};

    long_sums_begin(&sums);
    for (int64_t tap = 0; tap == 0 || tap < stream->taps; tap += SUM_SPAN) {
        if (tap > 0)
            long_sums_carry(&sums);
        span.taps = min_of(SUM_SPAN, stream->taps - tap);
        span.ports[PORT_INPUT].tap_offsets = (const int64_t *)scratch + tap;
        kernel_call(&pool->add_span, &span);
    }
    long_sums_end(&sums);
    stream->taps = 1;
    stream->ports[PORT_INPUT] = (struct port_binding){{sums.sums}, .tap_offsets = &no_offset};
}

/* Each call of the kernel is a run of pixels whose windows are cut alike. */
void pool_run(const struct pool *pool, const struct job *job, const struct input_rows *input,
              struct tile tile)
{
    struct window_geometry present =
        present_window(pool->geometry, &job->desc->args[SOURCE].memory, job->extents);
    const struct window_axis *axes = present.axes, *width = &axes[AXIS_WIDTH];
    struct range interior = window_interior(width);
    int64_t row = tile.row / width->output, end = tile.row + tile.rows;
    int64_t *offsets = (int64_t *)job->scratch;
    struct pixel pixel = {row % axes[AXIS_HEIGHT].output,
                          tile.row % width->output,
                          {reach_of(pool, &axes[AXIS_DEPTH],
                                    row / axes[AXIS_HEIGHT].output % axes[AXIS_DEPTH].output)}};
    struct short_stream_args stream;
    float scalar;

    stream.ports[PORT_INPUT] = (struct port_binding){
        {input->base}, width->stride * input->pixel_stride, .tap_offsets = offsets};
    stream.ports[PORT_SCALAR] = (struct port_binding){{&scalar}};
    for (; tile.row < end; pixel.y++, pixel.x = 0) {
        pixel.reach[AXIS_HEIGHT] = reach_of(pool, &axes[AXIS_HEIGHT], pixel.y);
        for (; pixel.x < width->output && tile.row < end; pixel.x += tile.rows) {
            bool is_interior = pixel.x >= interior.first && pixel.x < interior.end;

            pixel.reach[AXIS_WIDTH] = reach_of(pool, width, pixel.x);
            stream.taps = list_taps(pool, input, &pixel, offsets);
            if (pool->algorithm == POOL_MAX)
                scalar = stream.taps ? -INFINITY : pool->empty_maximum;
            else
                scalar = share_of(&pixel);
            tile.rows = is_interior ? min_of(interior.end - pixel.x, end - tile.row) : 1;
            if (is_long_average(pool)) {
                tile.rows = 1;
                sum_window(pool, input->base, tile.columns, job->scratch, &stream);
            }
            chain_run_short(&pool->chain, &pool->kernel, job->args, &tile, &stream);
            tile.row += tile.rows;
        }
    }
}
