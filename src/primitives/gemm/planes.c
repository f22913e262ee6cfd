/* Packing a band's planes. */
#include "primitives/gemm/planes.h"

struct plane_band planes_band(const struct planes *planes, struct range pixels)
{
    int64_t width = planes->window.axes[AXIS_WIDTH].output;
    int64_t height = planes->window.axes[AXIS_HEIGHT].output, row = pixels.first / width;
    struct plane_band band = {row / height, row % height, pixels.first % width, 1};
    int64_t rows = min_of(planes->down.band, height - band.y);

    if (rows == 1 || band.x + range_size(pixels) <= width) {
        band.pixels = min_of(range_size(pixels), min_of(planes->across.band, width - band.x));
        band.columns = band.pixels;
        return band;
    }
    int64_t end = min_of(band.x + range_size(pixels), rows * width);

    return (struct plane_band){band.image, band.y, 0,           divide_up(end, width),
                               width,      band.x, end - band.x};
}

/* `count` inputs, `step` apart, of which some may be padding. */
struct line {
    int64_t start, step, count;
    struct range inside;
};

static struct line line_of(const struct window_axis *axis, int64_t start, int64_t step,
                           int64_t count)
{
    struct window_axis taps = {axis->input, .size = count, .dilation = step, .pad_begin = -start};

    return (struct line){start, step, count, window_taps(&taps, 0)};
}

static struct line phase_line(const struct window_axis *window, const struct plane_axis *axis,
                              int64_t phase, int64_t first, int64_t outputs)
{
    return line_of(window, window_input(window, first, phase), window->stride,
                   outputs + halo_of(axis, phase));
}

static void fill_positions(const struct planes *planes, char *row, struct range positions,
                           uint8_t padding)
{
    uint64_t word = padding * UINT64_C(0x0101010101010101);
    int64_t words = planes->unit->depth / (int64_t)sizeof word,
            step = planes->stride / (int64_t)sizeof word;
    uint64_t *first = __builtin_assume_aligned(row, sizeof word);

    for (uint64_t *at = first + positions.first * words; at < first + positions.end * words; at++)
        for (int64_t plane = 0, count = planes->count; plane < count; plane++)
            at[plane * step] = word;
}

static void pack_in_place(const struct planes *planes, const struct line *line, const char *from,
                          char *to, uint8_t padding)
{
    struct range inside = line->inside;

    fill_positions(planes, to, (struct range){0, inside.first}, padding);
    if (range_size(inside) > 0)
        pack_call(&planes->pack,
                  from +
                      (line->start + inside.first * line->step) * planes->source.stride[AXIS_WIDTH],
                  to + inside.first * planes->unit->depth, range_size(inside), 1);
    fill_positions(planes, to, (struct range){inside.end, line->count}, padding);
}

static void copy_line(const struct planes *planes, const struct line *line, const char *from,
                      char *to, uint8_t padding)
{
    int64_t channels = planes->source.channels, inputs = range_size(line->inside);
    bool is_dense = has_dense_lines(&planes->source);

    memset(to, padding, line->inside.first * channels);
    if (inputs > 0)
        pack_call(&planes->copy,
                  from + (line->start + line->inside.first) * planes->source.stride[AXIS_WIDTH],
                  to + line->inside.first * channels, is_dense ? 1 : inputs,
                  is_dense ? inputs * channels : channels);
    memset(to + line->inside.end * channels, padding, (line->count - line->inside.end) * channels);
}

struct packing_band {
    const struct planes *planes;
    const struct plane_band *band;
    const struct plane_source *source;
    char *line;
    struct line across; /* what is copied to it, or else the first phase's */
};

/* `from` is null for a row of padding. */
static void pack_row(const struct packing_band *p, const char *from, char *to)
{
    const struct planes *planes = p->planes;
    const struct plane_axis *across = &planes->across;
    const struct window_axis *width = &p->source->window->axes[AXIS_WIDTH];
    uint8_t padding = p->source->padding;

    if (from && planes->line_bytes)
        copy_line(planes, &p->across, from, p->line, padding);
    for (int64_t phase = 0; phase < across->phases; phase++, to += across->phase_step) {
        if (from && !planes->line_bytes) {
            struct line line =
                phase ? phase_line(width, across, phase, p->band->x, p->band->columns) : p->across;

            pack_in_place(planes, &line, from, to, padding);
            continue;
        }
        int64_t positions = p->band->columns + halo_of(across, phase);

        if (from)
            pack_call(&planes->pack, p->line + phase * width->dilation * planes->source.channels,
                      to, positions, 1);
        else
            fill_positions(planes, to, (struct range){0, positions}, padding);
    }
}

void planes_pack(const struct planes *planes, const struct plane_band *band,
                 const struct plane_source *source, char *scratch)
{
    const struct window_axis *height = &source->window->axes[AXIS_HEIGHT];
    const struct window_axis *width = &source->window->axes[AXIS_WIDTH];
    const char *image = source->first + band->image * planes->source.batch_stride;
    struct packing_band p = {
        planes, band, source, scratch + planes->bytes,
        planes->line_bytes ? line_of(width, window_input(width, band->x, 0), 1,
                                     (band->columns - 1) * width->stride + window_extent(width))
                           : phase_line(width, &planes->across, 0, band->x, band->columns)};

    for (int64_t phase = 0; phase < planes->down.phases; phase++) {
        struct line rows = phase_line(height, &planes->down, phase, band->y, band->rows);
        char *to = scratch + phase * planes->down.phase_step;

        for (int64_t i = 0; i < rows.count; i++, to += planes->pitch * planes->unit->depth)
            pack_row(&p,
                     i >= rows.inside.first && i < rows.inside.end
                         ? image + image_row(&planes->source, rows.start + i * rows.step)
                         : NULL,
                     to);
    }
}
