#include "primitives/convolution/winograd_runs.h"

static int64_t first_output(const struct winograd_axis *axis, int64_t tile)
{
    return tile / axis->tiles_in_subgrid +
           tile % axis->tiles_in_subgrid * axis->outputs * axis->dilation;
}

/* How many of `count` outputs from `first` lie inside the result. */
static int64_t stored(const struct winograd_axis *axis, int64_t end, int64_t first, int64_t count)
{
    return min_of(divide_up(max_of(end - first, 0), axis->dilation), count);
}

/* Which of `count` inputs, from the first that output `first` reads, are not padding. */
static struct range inside(const struct winograd_axis *axis, struct window_axis window,
                           int64_t first, int64_t count)
{
    window.size = count;
    window.dilation = axis->dilation;
    return window_taps(&window, first);
}

static void find_extents(const struct winograd *w, struct tile_run *run)
{
    const struct winograd_axis *down = &w->tiling.down, *across = &w->tiling.across;
    const struct convolution *c = &w->convolution;
    const struct window_axis *height = &c->window.axes[AXIS_HEIGHT],
                             *width = &c->window.axes[AXIS_WIDTH];
    int64_t y = run->first[AXIS_HEIGHT], x = run->first[AXIS_WIDTH],
            outputs = run->tiles * across->outputs;

    run->columns = outputs + across->rule.taps - 1;
    run->inside = inside(across, *width, x, run->columns);
    run->rows_inside = inside(down, *height, y, range_size(run->inside) ? down->rule.points : 0);
    run->stored_columns = stored(across, width->output, x, outputs);
    run->stored_rows = run->stored_columns ? stored(down, height->output, y, down->outputs) : 0;
    int64_t first_column = x - width->pad_begin + run->inside.first * across->dilation;
    int64_t offset =
        run->image * c->source.batch_stride + first_column * c->source.stride[AXIS_WIDTH];

    for (int64_t row = run->rows_inside.first; row < run->rows_inside.end; row++)
        run->offsets[row] =
            (offset + image_row(&c->source, y - height->pad_begin + row * down->dilation)) *
            c->source_bytes;
}

struct tile_run run_from(const struct winograd *w, int64_t tile, int64_t most)
{
    const struct winograd_tiling *t = &w->tiling;
    int64_t line = tile % t->tiles / t->across.tiles, across = tile % t->across.tiles;
    int64_t left = t->across.tiles_in_subgrid - across % t->across.tiles_in_subgrid;
    struct tile_run run = {tile,
                           tile / t->tiles,
                           {line / t->down.tiles, first_output(&t->down, line % t->down.tiles),
                            first_output(&t->across, across)},
                           .tiles = min_of(left, most)};

    find_extents(w, &run);
    return run;
}

void runs_add(const struct winograd *w, struct runs *runs, const struct tile_run *run,
              struct range tiles)
{
    struct tile_run *part = &runs->items[runs->count++];

    *part = *run;
    part->tile += tiles.first;
    part->place = runs->tiles;
    part->tiles = range_size(tiles);
    part->first[AXIS_WIDTH] += tiles.first * w->tiling.across.outputs * w->tiling.across.dilation;
    if (part->tiles < run->tiles)
        find_extents(w, part);
    runs->tiles += part->tiles;
}

struct epilogue_call run_outputs(const struct winograd_block *block, const struct tile_run *run,
                                 int row)
{
    const struct winograd_tiling *t = &block->winograd->tiling;
    const struct convolution *c = &block->winograd->convolution;
    int64_t height = c->window.axes[AXIS_HEIGHT].output, width = c->window.axes[AXIS_WIDTH].output;
    int64_t x = run->first[AXIS_WIDTH], y = run->first[AXIS_HEIGHT] + row * t->down.dilation;

    return (struct epilogue_call){
        block->job->args,
        {run->image * c->pixels + (run->first[AXIS_DEPTH] * height + y) * width + x,
         block->group * c->outputs + block->column, run->stored_columns, block->columns},
        .skipped_rows = t->across.dilation - 1};
}
