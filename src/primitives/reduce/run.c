#include "base/util.h"
#include "primitives/reduce/reduce.h"

/* Down a wide block, so few rows go at a time that each is a stream for the prefetcher. */
enum { NARROW_BLOCK = 128, BAND = 2 };

/* In place of a slice: the statistic itself. */
enum { WHOLE = -1 };

struct block {
    const struct job *job;
    const struct survey *survey;
    int64_t first, count; /* groups */
    char *workspace;
    float *statistics;
    struct stream_args stream;
};

static void enter_block(struct block *block, int64_t index)
{
    const struct survey *survey = block->survey;
    const struct job *job = block->job;
    struct tile groups = tiling_tile(&survey->blocks, index);

    block->first = groups.row + groups.column;
    block->count = groups.rows * groups.columns;
    block->workspace =
        survey->shares_slices ? job->shared + index * survey->workspace_bytes : job->scratch;
}

static float *statistic_of(const struct block *block, int statistic)
{
    return block->statistics + statistic * block->survey->most_groups;
}

static float *part_of(const struct block *block, int statistic, int64_t slice)
{
    const struct survey *survey = block->survey;

    return (float *)block->workspace + (statistic * survey->slices + slice) * survey->most_groups;
}

/* These bindings last from block to block, but while a fold goes to a slice's part. */
static void bind_statistics(struct block *block)
{
    for (int i = 0; i < MAX_STATISTICS; i++)
        block->stream.ports[i] = (struct port_binding){{statistic_of(block, i)}, sizeof(float)};
}

static void start_folds(struct block *block, const struct reduce_pass *pass, int64_t slice)
{
    for (const struct pass_fold *fold = pass->folds; fold < pass->folds + pass->fold_count;
         fold++) {
        float *values = slice == WHOLE ? statistic_of(block, fold->statistic)
                                       : part_of(block, fold->statistic, slice);

        block->stream.ports[fold->statistic].base = values;
        fill_floats(values, block->count, fold->identity);
    }
}

static void run_members(struct block *block, const struct reduce_pass *pass, int64_t first,
                        int64_t count)
{
    const struct survey *survey = block->survey;
    struct port_binding *buffer = &block->stream.ports[PORT_BUFFER];
    struct tile tile = survey->across ? (struct tile){first, block->first, count, block->count}
                                      : (struct tile){block->first, first, block->count, count};

    buffer->base = block->workspace;
    buffer->row_stride = (survey->across ? survey->most_groups : survey->members) * sizeof(float);
    buffer->first_index +=
        survey->buffer_at + first * (survey->across ? buffer->row_stride : (int64_t)sizeof(float));
    chain_run(&pass->chain, &pass->kernel, block->job->args, tile, &block->stream);
}

/* Takes a step of long_sum.h for each fold that is a sum. */
static void for_each_sum(const struct block *block, const struct reduce_pass *pass,
                         void (*step)(const struct long_sums *))
{
    const struct survey *survey = block->survey;
    char *scratch = block->job->scratch + survey->carrier_at;

    for (int i = 0; survey->carrier.scratch_bytes && i < pass->fold_count; i++)
        if (pass->folds[i].op == EXPR_ADD)
            step(&(struct long_sums){&survey->carrier, scratch + i * survey->carrier.scratch_bytes,
                                     (void *)block->stream.ports[pass->folds[i].statistic].base,
                                     block->count});
}

static void run_slice(struct block *block, const struct reduce_pass *pass, int64_t slice)
{
    const struct survey *survey = block->survey;
    int64_t first = slice * survey->slice_members;
    int64_t end = min_of(survey->members, first + survey->slice_members);
    bool in_bands = survey->side_by_side && pass->fold_count && block->count > NARROW_BLOCK;
    int64_t band = in_bands ? BAND : survey->span;

    start_folds(block, pass, survey->slices == 1 ? WHOLE : slice);
    for_each_sum(block, pass, long_sums_begin);
    for (int64_t span_end = first + survey->span; first < end; first += band) {
        if (first == span_end) {
            for_each_sum(block, pass, long_sums_carry);
            span_end += survey->span;
        }
        run_members(block, pass, first, min_of(band, end - first));
    }
    for_each_sum(block, pass, long_sums_end);
}

static void combine_slices(struct block *block, const struct reduce_pass *pass)
{
    const struct survey *survey = block->survey;

    if (survey->slices == 1 || !pass->fold_count)
        return;
    start_folds(block, pass, WHOLE);
    block->stream.rows = survey->slices;
    block->stream.columns = block->count;
    block->stream.ports[PORT_BUFFER] =
        (struct port_binding){{block->workspace}, survey->most_groups * sizeof(float)};
    kernel_call(&pass->combine, &block->stream);
}

/* Brings the statistics to where they are after the pass, whose slices have all been run. */
static void finish_pass(struct block *block, const struct reduce_pass *pass)
{
    if (pass->kind == OVER_MEMBERS)
        combine_slices(block, pass);
    else
        chain_run(&pass->chain, &pass->kernel, block->job->args,
                  (struct tile){0, block->first, 1, block->count}, &block->stream);
}

static void run_block(struct block *block)
{
    const struct survey *survey = block->survey;
    for (const struct reduce_pass *pass = survey->passes;
         pass < survey->passes + survey->pass_count; pass++) {
        for (int64_t slice = 0; pass->kind == OVER_MEMBERS && slice < survey->slices; slice++)
            run_slice(block, pass, slice);
        finish_pass(block, pass);
    }
}

/* Every item works out the statistics so far for itself. */
static void run_shared(struct block *block, int64_t item)
{
    const struct survey *survey = block->survey;
    int64_t blocks = tiling_count(&survey->blocks);
    int phase = 0;

    enter_block(block, item % blocks);
    for (const struct reduce_pass *pass = survey->passes;
         pass < survey->passes + survey->pass_count; pass++) {
        if (pass->kind == OVER_MEMBERS && phase++ == block->job->phase) {
            run_slice(block, pass, item / blocks);
            bind_statistics(block);
            return;
        }
        finish_pass(block, pass);
    }
}

static void begin_job(struct block *block, const struct job *job)
{
    block->job = job;
    block->survey = job->state;
    block->statistics =
        (float *)(job->scratch +
                  (block->survey->shares_slices ? 0 : block->survey->workspace_bytes));
    bind_statistics(block);
    block->stream.ports[PORT_BUFFER] = (struct port_binding){0};
}

void survey_run(const struct job *job)
{
    struct block block;

    begin_job(&block, job);
    for (int64_t item = job->first; item < job->end; item++)
        if (block.survey->shares_slices) {
            run_shared(&block, item);
        } else {
            enter_block(&block, item);
            run_block(&block);
        }
}

/* The tile's columns are groups. */
static void run_groups(const struct job *job, struct tile tile)
{
    struct block block;
    int64_t end = tile.column + tile.columns;

    begin_job(&block, job);
    block.workspace = job->scratch;
    for (block.first = tile.column; block.first < end; block.first += block.count) {
        block.count = min_of(block.survey->most_groups, end - block.first);
        run_block(&block);
    }
}

void survey_run_region(const struct job *job, const struct region *region)
{
    const struct survey *survey = job->state;
    const struct memory_desc *dims = &survey->dims[OVER_GROUPS];
    struct region groups = *region;

    for (int axis = 0; axis < dims->rank; axis++)
        groups.axes[axis].end = min_of(groups.axes[axis].end, dims->dims[axis]);
    region_run_tiles(job, &groups, dims, &survey->views[OVER_GROUPS], run_groups);
}
