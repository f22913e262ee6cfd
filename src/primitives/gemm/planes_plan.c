/* The layout of a band's planes. */
#include "primitives/gemm/planes.h"
#include "primitives/gemm/product.h"
#include "primitives/implementation.h"

enum { MOST_TAPS = 128, MOST_BYTES = 16 << 20 };

static struct plane_axis axis_for(const struct window_axis *window, int64_t taps)
{
    int64_t common = greatest_common_divisor(window->stride, window->dilation);

    return (struct plane_axis){taps, min_of(taps, window->stride / common),
                               window->dilation / common};
}

struct planes planes_for(const struct matrix_unit *unit, const struct window_geometry *window,
                         const struct image *source)
{
    const struct window_axis *height = &window->axes[AXIS_HEIGHT],
                             *width = &window->axes[AXIS_WIDTH];
    struct planes planes = {unit, *window, *source};

    planes.joined_taps = source->channels % unit->depth && width->dilation == 1 ? width->size : 1;
    planes.count = divide_up(source->channels * planes.joined_taps, unit->depth);
    planes.down = axis_for(height, height->size);
    planes.across = axis_for(width, width->size / planes.joined_taps);
    planes.taps = planes.down.taps * planes.across.taps;
    return planes;
}

static void choose_band(struct planes *planes, int64_t pixels)
{
    int64_t width = planes->window.axes[AXIS_WIDTH].output;

    planes->down.band = block_size(planes->window.axes[AXIS_HEIGHT].output, pixels / width, 1);
    planes->across.band = min_of(block_size(width, pixels, planes->unit->tile_rows), width);
}

/* The padding that ends one row can also begin the next. */
static int64_t shared_padding(const struct planes *planes)
{
    const struct window_axis *width = &planes->window.axes[AXIS_WIDTH];
    int64_t halo = halo_of(&planes->across, 0);
    int64_t after = width->output + halo - width->pad_begin - width->input;

    if (width->stride > 1 || planes->across.band < width->output)
        return 0;
    return max_of(min_of(min_of(width->pad_begin, after), halo), 0);
}

/* In doubles, which a window of any size cannot overflow. */
static double line_inputs(const struct planes *planes)
{
    const struct window_axis *width = &planes->window.axes[AXIS_WIDTH];

    return (double)(planes->across.band - 1) * (double)width->stride + (double)window_extent(width);
}

static bool is_too_large(const struct planes *planes)
{
    double positions = (double)(planes->down.band + halo_of(&planes->down, 0)) *
                       (double)(planes->across.band + halo_of(&planes->across, 0)) *
                       (double)(planes->down.phases * planes->across.phases);

    return planes->taps > MOST_TAPS ||
           (positions + line_inputs(planes)) * (double)(planes->count * planes->unit->depth) >
               MOST_BYTES;
}

static int64_t tap_offset(const struct plane_axis *axis, int64_t tap, int64_t position_bytes)
{
    return tap % axis->phases * axis->phase_step +
           tap / axis->phases * axis->shift * position_bytes;
}

/* A tile reads the same few lines of each plane. The stride grows until those of the nearest planes
 * lie in different sets of L1. */
static int64_t staggered(const struct target *target, int64_t bytes, int64_t count)
{
    enum { NEAREST = 8, CLEARANCE = 8 * RVG_ALIGNMENT, MOST_LINES = 16 };
    int64_t first = odd_lines(bytes), stride = first;

    for (int apart = 1;
         apart < min_of(count, NEAREST) && stride < first + MOST_LINES * RVG_ALIGNMENT; apart++)
        if (rows_come_within(target, apart * stride, CLEARANCE)) {
            stride += RVG_ALIGNMENT;
            apart = 0;
        }
    return stride;
}

/* The last block of rows may reach past the last position. */
static rvg_status lay_out(struct kernel_set *set, struct planes *planes)
{
    const struct plane_axis *down = &planes->down, *across = &planes->across;
    int64_t depth = planes->unit->depth, shared = shared_padding(planes);

    planes->pitch = across->band + halo_of(across, 0) - shared;
    planes->across.phase_step =
        round_up((down->band + halo_of(down, 0)) * planes->pitch + shared, planes->unit->block) *
        depth;
    planes->down.phase_step = across->phases * across->phase_step;
    planes->stride = down->phases * down->phase_step;
    if (planes->stride > planes->unit->tile_rows * depth) /* else one tile reads all in order */
        planes->stride =
            staggered(&set->target, planes->stride, planes->taps > 1 ? planes->count : 0);
    planes->bytes = planes->count * planes->stride + RVG_ALIGNMENT;
    RVG_TRY(NEW(set->arena, planes->tap_offsets, planes->taps));
    for (int64_t tap = 0; tap < planes->taps; tap++)
        planes->tap_offsets[tap] = tap_offset(down, tap / across->taps, planes->pitch * depth) +
                                   tap_offset(across, tap % across->taps, depth);
    return RVG_OK;
}

static rvg_status plan_line(struct kernel_set *set, struct planes *planes)
{
    const struct image *source = &planes->source;
    int64_t inputs = (int64_t)line_inputs(planes), channels = source->channels;
    struct pack_desc copy = {
        1, {source->stride[AXIS_WIDTH], source->channel_stride}, {channels, 1}, inputs, channels};

    planes->line_bytes = round_up(inputs * channels + planes->unit->depth, RVG_ALIGNMENT);
    if (has_dense_lines(source))
        copy = (struct pack_desc){1, {0, 1}, {0, 1}, 1, inputs * channels};
    return pack_create(set, &copy, &planes->copy);
}

rvg_status planes_plan(struct kernel_set *set, struct planes *planes, int64_t pixels)
{
    const struct image *source = &planes->source;
    bool is_in_place = source->channel_stride == 1 && source->channels % planes->unit->depth == 0;
    const struct window_axis *width = &planes->window.axes[AXIS_WIDTH];

    choose_band(planes, pixels);
    if (is_too_large(planes))
        return DECLINE("the window is too large");
    RVG_TRY(lay_out(set, planes));
    if (!is_in_place)
        RVG_TRY(plan_line(set, planes));
    int64_t pixel_stride = is_in_place ? source->stride[AXIS_WIDTH] : source->channels;

    return planes->unit->create_packer(
        set,
        &(struct plane_packer_desc){
            planes->count,
            width->output + halo_of(&planes->across, 0) > 1 ? pixel_stride * width->stride : 0,
            planes->stride},
        &planes->pack);
}
