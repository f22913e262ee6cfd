#include "primitives/window/sweep.h"

/* Wider pieces would copy fewer inputs twice, but compute more outputs past a row's end. */
enum { WIDEST_PIECE = 64 };

void sweep_take_pieces(struct sweep *sweep)
{
    struct window_axis *piece = &sweep->geometry.axes[AXIS_WIDTH];

    sweep->takes_pieces = true;
    sweep->row = *piece;
    piece->output = divide_up(piece->output, divide_up(piece->output, WIDEST_PIECE));
    piece->input = (piece->output - 1) * piece->stride + window_extent(piece);
    piece->pad_begin = piece->pad_end = 0;
}

void sweep_fit_ring(struct sweep *sweep, const struct target *target)
{
    const struct window_axis *axes = sweep->geometry.axes, *height = &axes[AXIS_HEIGHT];
    int64_t row_bytes = min_of(axes[AXIS_DEPTH].size, axes[AXIS_DEPTH].input) *
                        axes[AXIS_WIDTH].input * sweep->pixel_bytes;
    int64_t room = target_core(target)->l2_bytes / 4 / max_of(row_bytes, 1);
    int64_t most = room >= height->input
                       ? height->output
                       : max_of(room - window_extent(height), 0) / height->stride + 1;

    sweep->step = divide_up(height->output, divide_up(height->output, most));
    sweep->ring = min_of((sweep->step - 1) * height->stride + window_extent(height), height->input);
    sweep->ring_bytes = sweep->ring * row_bytes;
}

int64_t sweep_items(const struct sweep *sweep)
{
    const struct window_axis *axes = sweep->geometry.axes;

    return sweep->images * axes[AXIS_DEPTH].output * divide_up(sweep->channels, sweep->block) *
           axes[AXIS_HEIGHT].output;
}

/* One block's way down one plane. */
struct descent {
    const struct sweep *sweep;
    const struct job *job;
    struct slab slab;
    struct range depths; /* the window's taps */
    int64_t first_plane; /* of the input, at the window's first tap */
    int64_t filled;      /* the input rows before this one have been made, or are not needed */
    struct input_rows input;
};

static void begin_ring(struct descent *d)
{
    const struct sweep *sweep = d->sweep;
    const struct window_axis *depth = &sweep->geometry.axes[AXIS_DEPTH];
    int64_t output = d->slab.plane % depth->output;
    int64_t row_bytes = sweep->geometry.axes[AXIS_WIDTH].input * sweep->pixel_bytes;
    int64_t tap_bytes = sweep->ring * row_bytes;

    d->depths = window_taps(depth, output);
    d->first_plane = d->slab.plane / depth->output * depth->input + window_input(depth, output, 0);
    d->input = (struct input_rows){d->job->scratch, -d->depths.first * tap_bytes, tap_bytes,
                                   row_bytes,       sweep->pixel_bytes,           sweep->ring};
}

/* Makes the rows that the slab reads and the ring lacks. */
static void fill_ring(struct descent *d)
{
    const struct window_axis *axes = d->sweep->geometry.axes, *height = &axes[AXIS_HEIGHT];
    int64_t width = axes[AXIS_WIDTH].input, ring = d->sweep->ring;
    int64_t end =
        min_of(window_input(height, d->slab.rows.end - 1, height->size - 1) + 1, height->input);

    d->filled = max_of(d->filled, window_input(height, d->slab.rows.first, 0));
    for (int64_t rows; d->filled < end && width; d->filled += rows) {
        rows = min_of(end - d->filled, ring - d->filled % ring);
        for (int64_t tap = d->depths.first; tap < d->depths.end; tap++) {
            int64_t plane = d->first_plane + tap * axes[AXIS_DEPTH].dilation;

            d->sweep->fill(d->job, &d->slab,
                           (struct tile){(plane * height->input + d->filled) * width,
                                         d->slab.channels.first, rows * width,
                                         range_size(d->slab.channels)},
                           d->job->scratch + input_row(&d->input, tap, d->filled));
        }
    }
}

static void descend(const struct sweep *sweep, const struct job *job, struct slab whole)
{
    struct descent d = {sweep, job, whole};
    struct range *rows = &d.slab.rows;

    if (sweep->fill)
        begin_ring(&d);
    for (; rows->first < whole.rows.end; rows->first = rows->end) {
        rows->end = min_of(rows->first + sweep->step, whole.rows.end);
        if (sweep->fill)
            fill_ring(&d);
        sweep->compute(job, &d.slab, sweep->fill ? &d.input : NULL);
    }
}

void sweep_run(const struct sweep *sweep, const struct job *job)
{
    int64_t height = sweep->geometry.axes[AXIS_HEIGHT].output;
    int64_t blocks = divide_up(sweep->channels, sweep->block);

    for (int64_t item = job->first, rows; item < job->end; item += rows) {
        int64_t row = item % height, channel = item / height % blocks * sweep->block;

        rows = min_of(height - row, job->end - item);
        descend(sweep, job,
                (struct slab){item / height / blocks,
                              {row, row + rows},
                              {channel, min_of(channel + sweep->block, sweep->channels)}});
    }
}

static void descend_in_pieces(const struct sweep *sweep, const struct job *job, struct slab slab)
{
    int64_t end = slab.pixels.end, width = sweep->geometry.axes[AXIS_WIDTH].output;

    for (; slab.pixels.first < end; slab.pixels.first += width) {
        slab.pixels.end = min_of(slab.pixels.first + width, end);
        descend(sweep, job, slab);
    }
}

void sweep_run_region(const struct sweep *sweep, const struct job *job, const struct region *region)
{
    struct range images = region->axes[0], channels = region->axes[1];
    struct range depths = region->axes[FIRST_SPATIAL + AXIS_DEPTH];

    for (int64_t image = images.first; image < images.end; image++)
        for (int64_t depth = depths.first; depth < depths.end; depth++)
            for (int64_t channel = channels.first; channel < channels.end; channel += sweep->block)
                descend_in_pieces(
                    sweep, job,
                    (struct slab){image * sweep->geometry.axes[AXIS_DEPTH].output + depth,
                                  region->axes[FIRST_SPATIAL + AXIS_HEIGHT],
                                  {channel, min_of(channel + sweep->block, channels.end)},
                                  region->axes[FIRST_SPATIAL + AXIS_WIDTH]});
}
