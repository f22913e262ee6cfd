/* Runs the sweeps over blocks of rows, one after another. */
#include "base/util.h"
#include "primitives/reduce/driver.h"

/* In place of a slice: the statistic itself. */
enum { WHOLE = -1 };

static void enter_shared_block(struct row_block *block, int64_t index)
{
    const struct reduce *reduce = block->reduce;
    const struct job *job = block->job;
    struct tile rows = tiling_tile(&reduce->blocks, index);

    block->first = (rows.row + rows.column) * reduce->group;
    block->count = rows.rows * rows.columns * reduce->group;
    block->workspace = job->shared + index * reduce->workspace_bytes;
}

static float *part_of(const struct row_block *block, int statistic, int64_t slice)
{
    const struct reduce *reduce = block->reduce;

    return (float *)block->workspace + (statistic * reduce->slices + slice) * reduce->most_rows;
}

/* A fold into a slice's part, or a pipeline, binds them elsewhere for a while. */
static void bind_statistics(struct row_block *block)
{
    for (int i = 0; i < MAX_STATISTICS; i++)
        block->stream.ports[i] = (struct port_binding){{statistic_of(block, i)},
                                                       block->reduce->across ? 0 : sizeof(float)};
}

static void start_folds(struct row_block *block, const struct reduce_sweep *sweep, int64_t slice)
{
    for (int i = 0; i < sweep->fold_count; i++) {
        int statistic = sweep->desc.folds[i].statistic;
        float *values =
            slice == WHOLE ? statistic_of(block, statistic) : part_of(block, statistic, slice);

        block->stream.ports[statistic].base = values;
        fill_floats(values, block->count, sweep->identities[i]);
    }
}

/* Slices and the buffer count the elements that exist, but chains count them at the bounds. Gives
 * the chains' numbers for those from `first` up to the next gap. */
static struct range run_at_bounds(const struct row_block *block, int64_t first)
{
    const struct reduce *reduce = block->reduce;
    const struct memory_desc *source = &reduce->dims[OVER_ELEMENTS];
    int64_t at = 0, pitch = 1, left = first, gapless = 1;

    for (int i = source->rank - 1; i >= 0; i--) {
        int axis = reduce->views[OVER_ELEMENTS].order[i];
        int64_t extent = memory_extent(source, axis, block->job->extents);

        if (!(reduce->axes >> axis & 1))
            continue;
        gapless *= gapless == pitch ? extent : 1;
        at += left % extent * pitch;
        left /= extent;
        pitch *= source->dims[axis];
    }
    return (struct range){at, at + gapless - first % gapless};
}

/* `at` is the chains' number for element `first`. */
static void run_gapless(struct row_block *block, const struct reduce_sweep *sweep, int64_t first,
                        int64_t at, int64_t count)
{
    const struct reduce *reduce = block->reduce;
    struct port_binding *buffer = &block->stream.ports[PORT_BUFFER];
    struct tile tile = reduce->across ? (struct tile){at, block->first, count, block->count}
                                      : (struct tile){block->first, at, block->count, count};

    buffer->base = block->workspace;
    buffer->row_stride = (reduce->across ? reduce->most_rows : block->elements) * sizeof(float);
    buffer->first_index +=
        reduce->buffer_at + first * (reduce->across ? buffer->row_stride : (int64_t)sizeof(float));
    chain_run(&sweep->chain, &sweep->kernel, block->job->args, tile, &block->stream);
}

static void run_elements(struct row_block *block, const struct reduce_sweep *sweep, int64_t first,
                         int64_t count)
{
    for (int64_t end = first + count; first < end; first += count) {
        struct range run =
            block->reduce->has_gaps ? run_at_bounds(block, first) : (struct range){first, end};

        count = min_of(range_size(run), end - first);
        run_gapless(block, sweep, first, run.first, count);
    }
}

/* Takes a step of long_sum.h for each fold that is a sum. */
static void for_each_sum(const struct row_block *block, const struct reduce_sweep *sweep,
                         void (*step)(const struct long_sums *))
{
    const struct reduce *reduce = block->reduce;
    char *scratch = block->job->scratch + reduce->carrier_at;

    for (int i = 0; reduce->carrier.scratch_bytes && i < sweep->fold_count; i++)
        if (sweep->desc.folds[i].op == EXPR_ADD)
            step(&(struct long_sums){
                &reduce->carrier, scratch + i * reduce->carrier.scratch_bytes,
                (void *)block->stream.ports[sweep->desc.folds[i].statistic].base, block->count});
}

static void run_slice(struct row_block *block, const struct reduce_sweep *sweep, int64_t slice)
{
    const struct reduce *reduce = block->reduce;
    int64_t first = slice * reduce->slice_elements;
    int64_t end = min_of(block->elements, first + reduce->slice_elements);

    start_folds(block, sweep, reduce->slices == 1 ? WHOLE : slice);
    if (end - first <= reduce->span) { /* the usual case: nothing to carry */
        run_elements(block, sweep, first, end - first);
        return;
    }
    for_each_sum(block, sweep, long_sums_begin);
    for (int64_t at = first; at < end; at += reduce->span) {
        if (at > first)
            for_each_sum(block, sweep, long_sums_carry);
        run_elements(block, sweep, at, min_of(reduce->span, end - at));
    }
    for_each_sum(block, sweep, long_sums_end);
}

static void combine_slices(struct row_block *block, const struct reduce_sweep *sweep)
{
    const struct reduce *reduce = block->reduce;

    if (reduce->slices == 1 || !sweep->fold_count)
        return;
    start_folds(block, sweep, WHOLE);
    block->stream.rows = block->slices;
    block->stream.columns = block->count;
    block->stream.ports[PORT_BUFFER] =
        (struct port_binding){{block->workspace}, reduce->most_rows * sizeof(float)};
    kernel_call(&sweep->combine, &block->stream);
}

static void average_groups(float *sums, int64_t count, int64_t group)
{
    for (; count > 0; count -= group, sums += group) {
        double total = 0;

        for (int64_t i = 0; i < group; i++)
            total += sums[i];
        fill_floats(sums, group, (float)(total / (double)group));
    }
}

/* Brings the statistics to where they are after the sweep, whose slices have all been run. */
static void finish_sweep(struct row_block *block, const struct reduce_sweep *sweep)
{
    if (sweep->desc.kind == OVER_ELEMENTS)
        combine_slices(block, sweep);
    else
        chain_run(&sweep->chain, &sweep->kernel, block->job->args,
                  (struct tile){0, block->first, 1, block->count}, &block->stream);
    for (int i = 0; block->reduce->group > 1 && i < sweep->fold_count; i++)
        average_groups(statistic_of(block, sweep->desc.folds[i].statistic), block->count,
                       block->reduce->group);
}

static void run_block(struct row_block *block)
{
    const struct reduce *reduce = block->reduce;
    for (const struct reduce_sweep *sweep = reduce->sweeps;
         sweep < reduce->sweeps + reduce->sweep_count; sweep++) {
        for (int64_t slice = 0; sweep->desc.kind == OVER_ELEMENTS && slice < block->slices; slice++)
            run_slice(block, sweep, slice);
        finish_sweep(block, sweep);
    }
}

/* An item is one slice in one sweep. It first combines the parts that earlier phases left. */
static void run_shared(struct row_block *block, int64_t item)
{
    const struct reduce *reduce = block->reduce;
    int64_t blocks = tiling_count(&reduce->blocks);
    int phase = 0;

    enter_shared_block(block, item % blocks);
    for (const struct reduce_sweep *sweep = reduce->sweeps;
         sweep < reduce->sweeps + reduce->sweep_count; sweep++) {
        if (sweep->desc.kind == OVER_ELEMENTS && phase++ == block->job->phase) {
            run_slice(block, sweep, item / blocks);
            bind_statistics(block);
            return;
        }
        finish_sweep(block, sweep);
    }
}

static void count_open_elements(struct row_block *block)
{
    const struct reduce *reduce = block->reduce;

    block->elements = 1;
    for (int axis = 0; reduce->axes >> axis; axis++)
        block->elements *= reduce->axes >> axis & 1 ? job_dim(block->job, SOURCE, axis) : 1;
    block->slices = max_of(divide_up(block->elements, reduce->slice_elements), 1);
    block->row_count = (struct row_count){(float)block->elements, 1 / (float)block->elements};
}

static void begin_job(struct row_block *block, const struct job *job)
{
    block->job = job;
    block->reduce = job->state;
    block->statistics =
        (float *)(job->scratch +
                  (block->reduce->shares_slices ? 0 : block->reduce->workspace_bytes));
    block->elements = block->reduce->elements;
    block->slices = block->reduce->slices;
    if (block->reduce->has_open_rows)
        count_open_elements(block);
    bind_statistics(block);
    block->stream.ports[PORT_COUNT] = (struct port_binding){{&block->row_count}};
    block->stream.ports[PORT_BUFFER] = (struct port_binding){0};
}

static void run_rows(const struct job *job, int64_t first, int64_t count)
{
    const struct reduce *reduce = job->state;
    int stages = reduce->pipeline.stage_count;
    struct row_block block;

    begin_job(&block, job);
    block.workspace = job->scratch;
    int64_t most_rows = reduce->most_rows;

    if (reduce->block_elements && block.elements)
        most_rows = min_of(most_rows, reduce->block_elements / block.elements);
    for (block.first = first; block.first < first + count; block.first += block.count) {
        block.count = min_of(most_rows, first + count - block.first);
        if (stages && block.count >= stages && block.elements) {
            row_pipeline_run(&block);
            bind_statistics(&block);
        } else {
            run_block(&block);
        }
    }
}

void reduce_run(const struct job *job)
{
    const struct reduce *reduce = job->state;
    int64_t item = job->first;

    if (reduce->shares_slices) {
        struct row_block block;

        begin_job(&block, job);
        for (; item < job->end; item++)
            run_shared(&block, item);
        return;
    }
    struct tile tile = tiling_take(&reduce->blocks, &item, job->end); /* the grid is one line */

    run_rows(job, (tile.row + tile.column) * reduce->group,
             tile.rows * tile.columns * reduce->group);
}

/* The tile is in the view of a sweep over the rows, where each column stands for a row. */
static void run_tile(const struct job *job, struct tile tile)
{
    run_rows(job, tile.column, tile.columns);
}

void reduce_run_region(const struct job *job, const struct region *region)
{
    const struct reduce *reduce = job->state;
    const struct memory_desc *dims = &reduce->dims[OVER_ROWS];
    struct region rows = *region;

    for (int axis = 0; axis < dims->rank; axis++)
        rows.axes[axis].end = min_of(rows.axes[axis].end, dims->dims[axis]);
    region_run_tiles(job, &rows, dims, &reduce->views[OVER_ROWS], run_tile);
}
