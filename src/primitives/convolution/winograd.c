#include <string.h>

#include "base/runtime_size.h"
#include "cpu/weighted_sum.h"
#include "primitives/convolution/winograd_runs.h"

/* Rows in the scratch. */
struct rows {
    int64_t at, stride;
};

static void combine(const struct winograd_block *block, const struct kernel *kernel,
                    struct rows from, struct rows to, int64_t rows, int64_t columns)
{
    struct short_stream_args stream;

    stream.rows = rows;
    stream.columns = columns;
    stream.taps = 0;
    stream.ports[SUM_PORT_RESULTS] =
        (struct port_binding){{block->job->scratch + to.at}, to.stride};
    stream.ports[SUM_PORT_TERMS] =
        (struct port_binding){{block->job->scratch + from.at}, from.stride};
    kernel_call(kernel, &stream);
}

/* These columns are all inside or all padding. `line_at` is the place of the run's column 0. */
static void combine_columns(const struct winograd_block *block, const struct run_inputs *inputs,
                            int point, struct range columns, int64_t line_at)
{
    const struct winograd *w = block->winograd;
    struct short_stream_args stream;

    if (columns.first == columns.end)
        return;
    stream.rows = range_size(columns);
    stream.columns = block->groups * w->convolution.inputs;
    stream.taps = 0;
    stream.ports[SUM_PORT_RESULTS] = (struct port_binding){
        {block->job->scratch + line_at + columns.first * w->pixel_bytes}, w->pixel_bytes};
    for (int i = 0; i < w->tiling.down.rule.points; i++)
        stream.ports[SUM_PORT_TERMS + i] = run_row(block, inputs, i);
    stream.ports[SUM_PORT_ZERO].base = block->padding;
    kernel_call(&w->inputs_down[point], &stream);
}

static void combine_inputs_down(const struct winograd_block *block, const struct runs *runs,
                                int point)
{
    const struct winograd *w = block->winograd;
    const struct convolution *c = &w->convolution;
    static const struct run_inputs padding;
    int64_t line_at = w->input_lines.at;

    for (const struct tile_run *run = runs->items; run < runs->items + runs->count; run++) {
        for (int64_t tap = 0; tap < c->window.axes[AXIS_DEPTH].size; tap++) {
            struct run_inputs inputs = run_inputs(block, run, block->group, tap);
            int64_t at = line_at + tap * c->inputs * w->tiling.factor_bytes;

            combine_columns(block, &padding, point, (struct range){0, run->inside.first}, at);
            combine_columns(block, &inputs, point, run->inside, at);
            combine_columns(block, &padding, point, (struct range){run->inside.end, run->columns},
                            at);
        }
        line_at += run->columns * w->pixel_bytes;
    }
}

static void combine_inputs_across(const struct winograd_block *block, const struct runs *runs,
                                  int point)
{
    const struct winograd *w = block->winograd;
    int64_t pitch = w->product.desc.a.row;
    struct rows from = {w->input_lines.at + point % w->points_at_once * w->input_lines.step,
                        w->tiling.across.outputs * w->pixel_bytes};

    for (const struct tile_run *run = runs->items; run < runs->items + runs->count; run++) {
        combine(block, &w->inputs_across, from,
                (struct rows){w->factors.at + run->place * pitch, pitch}, run->tiles,
                block->groups * w->tiling.depth);
        from.at += run->columns * w->pixel_bytes;
    }
}

/* `group` counts from the block's first. */
static void multiply(const struct winograd_block *block, int64_t tiles, int64_t group, int point)
{
    const struct winograd *w = block->winograd;
    const struct winograd_tiling *t = &w->tiling;
    char *scratch = block->job->scratch;
    const char *weights = group_weights(w, block->job, block->group + group);
    int64_t columns = block->columns / block->groups;
    struct product_call call = {
        tiles,
        block->column,
        columns,
        scratch + w->factors.at + group * t->depth * t->factor_bytes,
        .b = weights + point * t->across.rule.points * w->layout.point_bytes,
        .output = {scratch + w->products.at + group * columns * t->sum_bytes,
                   .c_stride = t->block_columns * t->sum_bytes},
        .scratch = scratch};

    product_run_series(&w->product, &call,
                       (struct product_series){t->across.rule.points, w->factors.step,
                                               w->layout.point_bytes, w->products.step});
}

static void combine_products(const struct winograd_block *block, int64_t tiles, int point)
{
    const struct winograd *w = block->winograd;
    int64_t bytes = w->tiling.block_columns * w->tiling.sum_bytes,
            outputs = w->tiling.across.outputs;

    combine(block, &w->outputs_across, (struct rows){w->products.at, bytes},
            (struct rows){w->lines.at + point * w->lines.step, outputs * bytes}, tiles,
            block->columns);
}

static void combine_outputs(const struct winograd_block *block, const struct tile_run *run)
{
    const struct winograd *w = block->winograd;
    const struct winograd_tiling *t = &w->tiling;
    int64_t bytes = t->block_columns * t->sum_bytes;
    const char *lines = block->job->scratch + w->lines.at + run->place * t->across.outputs * bytes;

    for (int row = 0; row < run->stored_rows; row++) {
        struct epilogue_call where = run_outputs(block, run, row);

        epilogue_run_stream(&w->outputs_down[row], &where, lines, bytes);
    }
}

/* The points' order changes no result. */
OUT_OF_LINE static void transform_tiles(const struct winograd_block *block, const struct runs *runs,
                                        bool backwards)
{
    int points = block->winograd->tiling.down.rule.points,
        at_once = block->winograd->points_at_once;

    for (int done = 0; done < points; done++) {
        int point = backwards ? points - 1 - done : done;

        if (done % at_once == 0)
            combine_inputs_down(block, runs, point / at_once);
        combine_inputs_across(block, runs, point);
        for (int64_t i = 0; i < block->groups; i++)
            multiply(block, runs->tiles, i, point);
        combine_products(block, runs->tiles, point);
    }
    for (int i = 0; i < runs->count; i++)
        combine_outputs(block, &runs->items[i]);
}

OUT_OF_LINE static void sort_run(const struct winograd_block *block, const struct tile_run *run,
                                 struct runs *even, struct runs *uneven)
{
    bool is_even[MAX_BLOCK_TILES];

    memset(is_even, true, run->tiles);
    if (!is_exact(&block->winograd->tiling))
        screen_tiles(block, run, is_even);
    for (int64_t first = 0, end = 1; first < run->tiles; end++)
        if (end == run->tiles || is_even[end] != is_even[first]) {
            runs_add(block->winograd, is_even[first] ? even : uneven, run,
                     (struct range){first, end});
            first = end;
        }
}

static void run_block(const struct winograd_block *block, struct range tiles, bool backwards)
{
    struct runs even, uneven;

    even.tiles = uneven.tiles = even.count = uneven.count = 0;
    while (tiles.first < tiles.end) {
        struct tile_run run = run_from(block->winograd, tiles.first, range_size(tiles));

        sort_run(block, &run, &even, &uneven);
        tiles.first += run.tiles;
    }
    if (even.count > 0)
        transform_tiles(block, &even, backwards);
    if (uneven.count > 0)
        sum_windows(block, &uneven);
}

static const char *fill_padding(const struct job *job)
{
    const struct winograd *w = job->state;

    if (!memory_is_present(&job->desc->args[CONV_SOURCE_ZERO].memory))
        return (const char *)w->zeros;
    return memset(job->scratch + w->padding_at, *job->args[CONV_SOURCE_ZERO],
                  w->tiling.block_groups * w->convolution.inputs);
}

/* Blocks are cut at whole register tiles, which keeps these at their full height. Each
 * begins with the weights that the one before ended with, since those are still in L2. */
static void run_tile(const struct job *job, struct tile tile)
{
    const struct winograd *w = job->state;
    int64_t outputs = w->convolution.outputs, bundle = w->tiling.block_groups;
    int64_t end = tile.column + tile.columns, last = tile.row + tile.rows;
    int64_t tiles = block_size(tile.rows, MAX_BLOCK_TILES, GEMM_MAX_ROWS);
    struct winograd_block block = {w, job, fill_padding(job), tile.row};
    bool backwards = false;

    for (int64_t column = tile.column; column < end; column += block.columns) {
        int64_t most = min_of(w->tiling.block_columns, end - column);

        block.group = column / outputs;
        block.column = column % outputs;
        block.groups =
            block.column ? 1 : min_of(max_of(most / outputs, 1), bundle - block.group % bundle);
        block.columns = min_of(most, block.groups * outputs - block.column);
        for (int64_t first = tile.row; first < last; first += tiles, backwards = !backwards)
            run_block(&block, (struct range){first, min_of(first + tiles, last)}, backwards);
    }
}

void winograd_run(const struct job *job)
{
    const struct winograd *w = job->state;

    for (int64_t item = job->first; item < job->end;)
        run_tile(job, grid_take(&w->grid, &item, job->end));
}

/* Tiles are numbered subgrid by subgrid, so a dilated axis is always whole. */
static struct range tiles_of(const struct winograd_axis *axis, struct range outputs)
{
    if (axis->dilation > 1)
        return (struct range){0, axis->tiles};
    return (struct range){outputs.first / axis->outputs, divide_up(outputs.end, axis->outputs)};
}

void winograd_run_region(const struct job *job, const struct region *region)
{
    const struct winograd *w = job->state;
    const struct winograd_tiling *t = &w->tiling;
    const struct convolution *c = &w->convolution;
    struct memory_desc dims = {.rank = IMAGE_RANK,
                               .dims = {c->source.batch, c->result.dims[1],
                                        c->window.axes[AXIS_DEPTH].output, t->down.tiles,
                                        t->across.tiles}};
    struct matrix_view view = view_channels_last(IMAGE_RANK);
    struct region tiles = image_region(region, c->result.rank);
    struct range *spatial = &tiles.axes[FIRST_SPATIAL];

    spatial[AXIS_HEIGHT] = tiles_of(&t->down, spatial[AXIS_HEIGHT]);
    spatial[AXIS_WIDTH] = tiles_of(&t->across, spatial[AXIS_WIDTH]);
    region_run_tiles(job, &tiles, &dims, &view, run_tile);
}
