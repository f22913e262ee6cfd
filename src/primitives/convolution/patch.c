#include "primitives/convolution/patch.h"

#include "base/runtime_size.h"
#include "primitives/gemm/product.h"

enum { MOST_BAND = 2048 }; /* pixels: keeps the table of offsets small */

/* Planning */

static int64_t shared_span(const struct window_axis *axis, int64_t outputs)
{
    return (outputs - 1) * axis->stride + window_extent(axis);
}

/* The inputs that a copy holds for this many outputs. */
static int64_t copied_length(const struct window_axis *axis, int64_t outputs)
{
    return min_of(shared_span(axis, outputs), outputs * axis->size);
}

static bool fits(const struct patch *patch, int64_t rows, int64_t columns, int64_t budget)
{
    const struct convolution *c = patch->convolution;
    const struct window_axis *axes = c->window.axes;
    double inputs = (double)axes[AXIS_DEPTH].size *
                    (double)copied_length(&axes[AXIS_HEIGHT], rows) *
                    (double)copied_length(&axes[AXIS_WIDTH], columns);

    return rows * columns <= MOST_BAND &&
           inputs * (double)(c->source.channels * patch->element_bytes) <= (double)budget;
}

/* The fewest equal parts that are no larger than `most`. */
static int64_t even_part(int64_t total, int64_t most)
{
    return divide_up(total, divide_up(total, most));
}

static void choose_band(struct patch *patch, int64_t budget)
{
    int64_t height = patch->convolution->window.axes[AXIS_HEIGHT].output;
    int64_t width = patch->convolution->window.axes[AXIS_WIDTH].output;
    int64_t rows = 1, columns = min_of(width, 2 * LEAST_BAND);

    while (columns < width && fits(patch, 1, columns + 1, budget))
        columns++;
    while (columns == width && rows < height &&
           (rows * width < LEAST_BAND || fits(patch, rows + 1, width, budget)))
        rows++;
    patch->axes[AXIS_DEPTH].band = 1;
    patch->axes[AXIS_HEIGHT].band = even_part(height, rows);
    patch->axes[AXIS_WIDTH].band = even_part(width, columns);
}

static bool reads_in_place(const struct patch *patch, const struct target *target)
{
    const struct convolution *c = patch->convolution;
    int64_t pixel_step = c->source.stride[AXIS_WIDTH] * patch->element_bytes;

    if (c->inputs == 0)
        return true;
    for (int axis = 0; axis < MAX_SPATIAL; axis++) {
        struct range interior = window_interior(&c->window.axes[axis]);

        if (interior.end - interior.first < c->window.axes[axis].output)
            return false;
    }
    return !c->has_open_window && c->source.ring >= c->source.size[AXIS_HEIGHT] &&
           (c->inputs == 1 || c->source.channel_stride == 1) &&
           !rows_collide(target, pixel_step * c->window.axes[AXIS_WIDTH].stride);
}

static void set_steps(struct patch_axis *axis, const struct window_axis *window, int64_t pitch)
{
    axis->pitch = pitch;
    axis->output_step = pitch * (axis->splits_taps || window->output == 1 ? 1 : window->stride);
    axis->tap_step = pitch * (axis->splits_taps   ? axis->band
                              : window->size == 1 ? 1
                                                  : window->dilation);
}

/* A tile reads all rows of its windows. Where they share sets of L1, they evict the weights that
 * should stay there, so the pitch grows by a few cache lines until the nearest rows lie clear. */
static void stagger_rows(const struct target *target, struct patch_axis *axis,
                         const struct window_axis *window)
{
    enum { NEAREST_ROWS = 8, CLEARANCE = 6 * RVG_ALIGNMENT, MOST_LINES = 16 };
    int64_t rows = min_of(window->size, NEAREST_ROWS);

    if (axis->pitch > target_core(target)->l2_bytes)
        return;
    for (int apart = 1, lines = 0; apart < rows && lines < MOST_LINES; apart++)
        if (rows_come_within(target, apart * axis->tap_step, CLEARANCE)) {
            set_steps(axis, window, axis->pitch + RVG_ALIGNMENT);
            lines++;
            apart = 0;
        }
}

static rvg_status plan_copy(struct kernel_set *set, struct patch *patch)
{
    const struct convolution *c = patch->convolution;
    const struct window_axis *width = &c->window.axes[AXIS_WIDTH];
    int64_t bytes = patch->element_bytes, pitch = c->inputs * bytes;

    if (rows_collide(&set->target, pitch * min_of(width->stride, width->size)))
        pitch += STAGGER_BYTES;
    for (int i = AXIS_WIDTH; i >= 0; i--) {
        const struct window_axis *window = &c->window.axes[i];
        struct patch_axis *axis = &patch->axes[i];
        int64_t length = copied_length(window, axis->band);

        axis->splits_taps = length < shared_span(window, axis->band);
        set_steps(axis, window, pitch);
        if (i == AXIS_HEIGHT)
            stagger_rows(&set->target, axis, window);
        if (__builtin_mul_overflow(axis->pitch, length, &pitch))
            return DECLINE("the window is too large");
    }
    patch->copy_bytes = round_up(pitch, RVG_ALIGNMENT);

    const struct patch_axis *line = &patch->axes[AXIS_WIDTH];
    int64_t step = c->source.stride[AXIS_WIDTH] * (line->splits_taps ? width->stride : 1);
    struct pack_desc copy = {bytes,
                             {step * bytes, c->source.channel_stride * bytes},
                             {line->pitch, bytes},
                             line->band,
                             c->inputs};

    patch->copies_whole_lines = copy.source.row == line->pitch &&
                                line->pitch == c->inputs * bytes &&
                                (c->inputs == 1 || copy.source.column == bytes);
    if (patch->copies_whole_lines)
        copy = (struct pack_desc){bytes, {0, bytes}, {0, bytes}, 1, line->band * c->inputs};
    RVG_TRY(pack_create(set, &copy, &patch->copy));
    return pack_create(set, &(struct pack_desc){bytes, {0}, {0, bytes}, 1, 4 * c->inputs},
                       &patch->fill);
}

/* Taps that follow one another in memory are one segment, which gives few channels a long run. */
static rvg_status list_segments(struct arena *arena, struct patch *patch)
{
    const struct convolution *c = patch->convolution;
    int64_t run_bytes = c->inputs * patch->element_bytes;
    int outer = c->inputs ? AXIS_WIDTH : -1;

    patch->segments = c->inputs ? c->window.taps : 1;
    for (; outer >= 0; outer--) {
        int64_t size = c->window.axes[outer].size;

        if (size > 1 && patch->axes[outer].tap_step != run_bytes)
            break;
        run_bytes *= size;
        patch->segments /= size;
    }
    RVG_TRY(NEW(arena, patch->segment_offsets, patch->segments));
    for (int64_t s = 0; s < patch->segments; s++)
        for (int64_t axis = outer, left = s; axis >= 0; left /= c->window.axes[axis--].size)
            patch->segment_offsets[s] +=
                left % c->window.axes[axis].size * patch->axes[axis].tap_step;
    return RVG_OK;
}

static rvg_status list_pixels(struct arena *arena, struct patch *patch)
{
    const struct patch_axis *down = &patch->axes[AXIS_HEIGHT], *across = &patch->axes[AXIS_WIDTH];

    RVG_TRY(NEW(arena, patch->pixel_offsets, down->band * across->band));
    for (int64_t y = 0; y < down->band; y++)
        for (int64_t x = 0; x < across->band; x++)
            patch->pixel_offsets[y * across->band + x] =
                y * down->output_step + x * across->output_step;
    return RVG_OK;
}

AT_LOAD rvg_status patch_plan(struct kernel_set *set, const struct convolution *convolution,
                              struct patch *patch)
{
    *patch = (struct patch){convolution, convolution->source_bytes};
    choose_band(patch, target_core(&set->target)->l2_bytes / 4);
    if (!reads_in_place(patch, &set->target))
        RVG_TRY(plan_copy(set, patch));
    for (int axis = 0; axis < MAX_SPATIAL && !patch->copy_bytes && convolution->inputs; axis++)
        set_steps(&patch->axes[axis], &convolution->window.axes[axis],
                  convolution->source.stride[axis] * patch->element_bytes);
    RVG_TRY(list_segments(set->arena, patch));
    return list_pixels(set->arena, patch);
}

/* Running */

struct band patch_band(const struct patch *patch, const struct window_geometry *window,
                       struct range pixels)
{
    const struct window_axis *axes = window->axes;
    int64_t width = axes[AXIS_WIDTH].output, skipped = 0;
    struct band band = {pixels.first, .pixels = pixels.end - pixels.first, .window = window};

    for (int axis = AXIS_WIDTH; axis >= 0; band.image /= axes[axis--].output) {
        band.first[axis] = band.image % axes[axis].output;
        band.count[axis] = min_of(patch->axes[axis].band, axes[axis].output - band.first[axis]);
    }
    if (band.count[AXIS_HEIGHT] > 1 && band.pixels > band.count[AXIS_WIDTH]) {
        skipped = band.first[AXIS_WIDTH];
        band.first[AXIS_WIDTH] = 0;
        band.count[AXIS_WIDTH] = width;
        band.pixels = min_of(band.pixels, band.count[AXIS_HEIGHT] * width - skipped);
        band.count[AXIS_HEIGHT] = divide_up(skipped + band.pixels, width);
    } else {
        band.pixels = band.count[AXIS_WIDTH] = min_of(band.pixels, band.count[AXIS_WIDTH]);
        band.count[AXIS_HEIGHT] = 1;
    }
    band.pixel_offsets = patch->pixel_offsets + skipped;
    return band;
}

/* Evenly spaced inputs along one axis, of which some may be padding. */
struct line {
    int64_t start, step, length;
    struct range inside;
};

static struct line piece_of(const struct patch *patch, const struct band *band, int axis,
                            int64_t tap)
{
    const struct window_axis *window = &band->window->axes[axis];
    bool splits = patch->axes[axis].splits_taps;
    struct line piece = {window_input(window, band->first[axis], tap), splits ? window->stride : 1,
                         splits ? band->count[axis] : shared_span(window, band->count[axis])};

    piece.inside =
        window_taps(&(struct window_axis){window->input, .size = piece.length,
                                          .dilation = piece.step, .pad_begin = -piece.start},
                    0);
    return piece;
}

struct copying {
    const struct patch *patch;
    const struct band *band;
    const void *padding;
    struct line across; /* the first tap's piece of a row, which every row would work out again */
};

static void fill(const struct copying *copying, char *to, int64_t bytes)
{
    const struct patch *patch = copying->patch;

    if (bytes > 0)
        pack_call(&patch->fill, copying->padding, to, 1, bytes / patch->element_bytes);
}

static void copy_line(const struct patch *patch, const char *from, char *to, int64_t pixels)
{
    int64_t inputs = patch->convolution->inputs;

    if (patch->copies_whole_lines)
        pack_call(&patch->copy, from, to, 1, pixels * inputs);
    else
        pack_call(&patch->copy, from, to, pixels, inputs);
}

/* In bytes, of an input along one axis. */
static int64_t offset_of(const struct patch *patch, int axis, int64_t input)
{
    const struct image *source = &patch->convolution->source;

    return patch->element_bytes *
           (axis == AXIS_HEIGHT ? image_row(source, input) : input * source->stride[axis]);
}

static void copy_axis(const struct copying *copying, int axis, const char *from, char *to)
{
    const struct patch *patch = copying->patch;
    const struct convolution *c = patch->convolution;
    int64_t taps = patch->axes[axis].splits_taps ? c->window.axes[axis].size : 1;
    int64_t pitch = patch->axes[axis].pitch;

    for (int64_t tap = 0; tap < taps; tap++, to += patch->axes[axis].tap_step) {
        struct line piece = axis == AXIS_WIDTH && tap == 0
                                ? copying->across
                                : piece_of(patch, copying->band, axis, tap);
        int64_t first = piece.inside.first, end = piece.inside.end;

        fill(copying, to, first * pitch);
        if (axis == AXIS_WIDTH && first < end)
            copy_line(patch, from + offset_of(patch, axis, piece.start + first * piece.step),
                      to + first * pitch, end - first);
        for (int64_t i = first; axis != AXIS_WIDTH && i < end; i++)
            copy_axis(copying, axis + 1,
                      from + offset_of(patch, axis, piece.start + i * piece.step), to + i * pitch);
        fill(copying, to + end * pitch, (piece.length - end) * pitch);
    }
}

const char *patch_read(const struct patch *patch, const struct band *band, const char *source,
                       const void *padding, char *copy)
{
    source += band->image * patch->convolution->source.batch_stride * patch->element_bytes;
    if (patch->copy_bytes) {
        copy_axis(&(struct copying){patch, band, padding, piece_of(patch, band, AXIS_WIDTH, 0)},
                  AXIS_DEPTH, source, copy);
        return copy;
    }
    for (int axis = 0; axis < MAX_SPATIAL; axis++)
        source += band->first[axis] * patch->axes[axis].output_step;
    return source;
}
