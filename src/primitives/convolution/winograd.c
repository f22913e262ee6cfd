#include "primitives/convolution/winograd.h"

/* Tiles side by side, on one subgrid. */
struct run {
    int64_t image, first[MAX_SPATIAL]; /* the first output */
    int64_t place, tiles;              /* in the block */
    struct range inside;               /* the columns of its inputs that are not padding */
    int64_t columns;
};

/* Some tiles by some channels of one group, or by all those of several. */
struct block {
    const struct winograd *winograd;
    const struct job *job;
    int64_t group, groups;
    struct tile part; /* its columns count from the group's first */
    int run_count;
    struct run runs[MAX_BLOCK_TILES];
};

static int64_t first_output(const struct winograd_axis *axis, int64_t tile)
{
    return tile / axis->tiles_in_subgrid +
           tile % axis->tiles_in_subgrid * axis->outputs * axis->dilation;
}

static struct run run_at(const struct block *block, int64_t place)
{
    const struct winograd *w = block->winograd;
    const struct winograd_tiling *t = &w->tiling;
    struct window_axis span = w->convolution.window.axes[AXIS_WIDTH];
    int64_t tile = block->part.row + place, line = tile % t->tiles / t->across.tiles;
    int64_t across = tile % t->across.tiles;
    int64_t left = t->across.tiles_in_subgrid - across % t->across.tiles_in_subgrid;
    struct run run = {tile / t->tiles,
                      {line / t->down.tiles, first_output(&t->down, line % t->down.tiles),
                       first_output(&t->across, across)},
                      place,
                      min_of(min_of(left, w->input_run), block->part.rows - place)};

    run.columns = span.size += run.tiles * t->across.outputs - 1;
    span.dilation = t->across.dilation;
    run.inside = window_taps(&span, run.first[AXIS_WIDTH]);
    return run;
}

/* Rows in the scratch. */
struct rows {
    int64_t at, stride;
};

static void combine(const struct block *block, const struct kernel *kernel, struct rows from,
                    struct rows to, int64_t rows, int64_t columns)
{
    struct stream_args stream;

    stream.rows = rows;
    stream.columns = columns;
    stream.taps = 0;
    stream.ports[0] = (struct port_binding){{block->job->scratch + to.at}, to.stride};
    stream.ports[1] = (struct port_binding){{block->job->scratch + from.at}, from.stride};
    kernel_call(kernel, &stream);
}

/* Fills these columns of the line. `plane` is null where they are padding. */
static void combine_inputs_down(const struct block *block, const struct run *run, int point,
                                const char *plane, struct range columns)
{
    const struct winograd *w = block->winograd;
    const struct convolution *c = &w->convolution;
    const struct window_axis *height = &c->window.axes[AXIS_HEIGHT];
    int64_t bytes = w->pixel_bytes, stride = c->source.stride[AXIS_WIDTH] * c->source_bytes;
    int64_t x = run->first[AXIS_WIDTH] - c->window.axes[AXIS_WIDTH].pad_begin +
                columns.first * w->tiling.across.dilation;
    int64_t y = run->first[AXIS_HEIGHT] - height->pad_begin;
    struct stream_args stream;

    if (columns.first == columns.end)
        return;
    stream.rows = columns.end - columns.first;
    stream.columns = block->groups * c->inputs;
    stream.taps = 0;
    stream.ports[0] =
        (struct port_binding){{block->job->scratch + w->line_at + columns.first * bytes}, bytes};
    for (int i = 1; i <= w->tiling.down.rule.points; i++, y += w->tiling.down.dilation) {
        if (plane && y >= 0 && y < height->input)
            stream.ports[i] = (struct port_binding){
                {plane + image_row(&c->source, y) * c->source_bytes + x * stride},
                stride * w->tiling.across.dilation,
                c->source.channel_stride * c->source_bytes};
        else
            stream.ports[i] = (struct port_binding){{w->zeros}};
    }
    kernel_call(&w->inputs_down[point], &stream);
}

static void combine_inputs(const struct block *block, const struct run *run, int point)
{
    const struct winograd *w = block->winograd;
    const struct convolution *c = &w->convolution;
    const struct window_axis *depth = &c->window.axes[AXIS_DEPTH];
    int64_t bytes = c->inputs * F32_BYTES, pitch = w->product.desc.a.row;
    const char *image =
        block->job->args[CONV_SOURCE] + (run->image * c->source.batch_stride +
                                         block->group * c->inputs * c->source.channel_stride) *
                                            c->source_bytes;

    for (int64_t tap = 0; tap < depth->size; tap++) {
        int64_t z = window_input(depth, run->first[AXIS_DEPTH], tap);
        const char *plane = z >= 0 && z < depth->input
                                ? image + z * c->source.stride[AXIS_DEPTH] * c->source_bytes
                                : NULL;
        struct rows to = {w->factors.at + run->place * pitch + tap * bytes, pitch};

        combine_inputs_down(block, run, point, NULL, (struct range){0, run->inside.first});
        combine_inputs_down(block, run, point, plane, run->inside);
        combine_inputs_down(block, run, point, NULL, (struct range){run->inside.end, run->columns});
        for (int j = 0; j < w->tiling.across.rule.points; j++, to.at += w->factors.step)
            combine(block, &w->inputs_across[j],
                    (struct rows){w->line_at, w->tiling.across.outputs * w->pixel_bytes}, to,
                    run->tiles, block->groups * c->inputs);
    }
}

/* `group` counts from the block's first. */
static void multiply(const struct block *block, int64_t group, int point)
{
    const struct winograd *w = block->winograd;
    const struct winograd_tiling *t = &w->tiling;
    char *scratch = block->job->scratch;
    int64_t first = (block->group + group) * t->points + point * t->across.rule.points;
    int64_t columns = block->part.columns / block->groups;
    struct product_call call = {block->part.rows,
                                block->part.column,
                                columns,
                                scratch + w->factors.at + group * t->depth * F32_BYTES,
                                .b = block->job->args[CONV_WEIGHTS] + first * w->weights_step,
                                .output = {scratch + w->products.at + group * columns * F32_BYTES,
                                           .c_stride = t->block_columns * F32_BYTES},
                                .scratch = scratch};

    for (int j = 0; j < t->across.rule.points; j++) {
        product_run(&w->product, &call);
        call.a += w->factors.step;
        call.b += w->weights_step;
        call.output.c += w->products.step;
    }
}

static void combine_products(const struct block *block, int point)
{
    const struct winograd *w = block->winograd;
    int64_t bytes = w->tiling.block_columns * F32_BYTES, outputs = w->tiling.across.outputs;
    int64_t line_at = w->lines.at + point * w->lines.step;

    for (int64_t tile = 0; tile < block->part.rows; tile += w->output_run)
        for (int64_t x = 0; x < outputs; x++)
            combine(block, &w->outputs_across[x],
                    (struct rows){w->products.at + tile * bytes, bytes},
                    (struct rows){line_at + (tile * outputs + x) * bytes, outputs * bytes},
                    min_of(w->output_run, block->part.rows - tile), block->part.columns);
}

static void combine_outputs(const struct block *block, const struct run *run)
{
    const struct winograd *w = block->winograd;
    const struct winograd_tiling *t = &w->tiling;
    const struct convolution *c = &w->convolution;
    int64_t height = c->window.axes[AXIS_HEIGHT].output, width = c->window.axes[AXIS_WIDTH].output;
    int64_t bytes = t->block_columns * F32_BYTES, x = run->first[AXIS_WIDTH],
            y = run->first[AXIS_HEIGHT];
    const char *lines = block->job->scratch + w->lines.at + run->place * t->across.outputs * bytes;
    struct epilogue_call where = {block->job->args, .skipped_rows = t->across.dilation - 1};

    if (x >= width)
        return;
    where.tile = (struct tile){
        run->image * c->pixels + (run->first[AXIS_DEPTH] * height + y) * width + x,
        block->group * c->outputs + block->part.column,
        min_of(run->tiles * t->across.outputs, divide_up(width - x, t->across.dilation)),
        block->part.columns};
    for (int i = 0; i < t->down.outputs && y < height; i++, y += t->down.dilation) {
        epilogue_run_stream(&w->outputs_down[i], &where, lines, bytes);
        where.tile.row += t->down.dilation * width;
    }
}

static void run_block(struct block *block)
{
    block->run_count = 0;
    for (int64_t place = 0; place < block->part.rows;
         place += block->runs[block->run_count++].tiles)
        block->runs[block->run_count] = run_at(block, place);
    for (int point = 0; point < block->winograd->tiling.down.rule.points; point++) {
        for (int i = 0; i < block->run_count; i++)
            combine_inputs(block, &block->runs[i], point);
        for (int64_t i = 0; i < block->groups; i++)
            multiply(block, i, point);
        combine_products(block, point);
    }
    for (int i = 0; i < block->run_count; i++)
        combine_outputs(block, &block->runs[i]);
}

/* Blocks are cut at whole register tiles, which keeps these at their full height. */
static void run_tile(const struct job *job, struct tile tile)
{
    const struct winograd *w = job->state;
    int64_t outputs = w->convolution.outputs, end = tile.column + tile.columns;
    int64_t tiles = block_size(tile.rows, MAX_BLOCK_TILES, GEMM_MAX_ROWS);
    struct block block;
    struct tile *part = &block.part;

    block.winograd = w;
    block.job = job;
    for (int64_t column = tile.column; column < end; column += part->columns) {
        int64_t most = min_of(w->tiling.block_columns, end - column);

        block.group = column / outputs;
        part->column = column % outputs;
        block.groups = part->column ? 1 : max_of(most / outputs, 1);
        part->columns = min_of(most, block.groups * outputs - part->column);
        for (part->row = tile.row; part->row < tile.row + tile.rows; part->row += tiles) {
            part->rows = min_of(tiles, tile.row + tile.rows - part->row);
            run_block(&block);
        }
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
