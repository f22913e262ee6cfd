/* The tiles that are too uneven to be transformed. Their inputs are copied side by side, and one
 * product with the plain weights sums every window. */
#include <string.h>

#include "base/runtime_size.h"
#include "primitives/convolution/winograd_runs.h"

enum { PORT_COPY, PORT_SOURCE };
enum { MAX_BLOCK_OUTPUTS = MAX_BLOCK_TILES * (MAX_POINTS - 1) * (MAX_POINTS - 1) };

static rvg_status plan_product(struct kernel_set *set, struct winograd *w)
{
    const struct winograd_tiling *t = &w->tiling;
    struct winograd_windows *windows = &w->windows;
    int64_t width = t->across.rule.taps, taps = t->down.rule.taps * width, *offsets;

    RVG_TRY(NEW(set->arena, offsets, taps));
    for (int64_t tap = 0; tap < taps; tap++)
        offsets[tap] = tap / width * windows->row_bytes + tap % width * windows->pixel_bytes;
    return product_plan(set,
                        &(struct product_desc){t->block_tiles * t->down.outputs * t->across.outputs,
                                               taps * t->depth, w->convolution.outputs,
                                               .b_is_packed = true, .types = {t->unit},
                                               .segments = taps, .segment_offsets = offsets},
                        &windows->product);
}

/* The transforms' scratch is free meanwhile, so this lies over it. */
static void lay_out_scratch(struct plan *plan, struct winograd *w)
{
    struct winograd_windows *windows = &w->windows;
    int64_t sums_bytes = windows->product.desc.rows * w->tiling.block_columns * w->tiling.sum_bytes;

    windows->copy_at = windows->product.scratch_bytes;
    windows->sums_at = windows->copy_at + w->tiling.down.rule.points * windows->row_bytes;
    plan->thread_bytes = max_of((int64_t)plan->thread_bytes, windows->sums_at + sums_bytes);
}

rvg_status winograd_plan_windows(struct plan *plan, struct port source,
                                 const struct epilogue_desc *epilogue, struct winograd *w)
{
    const struct winograd_tiling *t = &w->tiling;
    struct winograd_windows *windows = &w->windows;
    struct kernel_set *set = &plan->kernels;
    struct expr e = expr_make(set->arena);

    windows->pixel_bytes = factors_stride(&set->target, t, t->depth);
    windows->row_bytes = odd_lines(t->block_tiles * t->across.rule.points * windows->pixel_bytes);
    RVG_TRY(plan_product(set, w));
    lay_out_scratch(plan, w);
    expr_port(&e, (struct port){gemm_facts(t->unit)->sums});
    expr_port(&e, source);
    expr_store(
        &e, PORT_COPY, 0,
        expr_convert(&e, t->unit == GEMM_F32 ? TYPE_F32 : TYPE_F16, expr_load(&e, PORT_SOURCE, 0)));
    RVG_TRY(stream_create_for(set, "copy_inputs", &e, ALONG_ROWS, 0, w->convolution.inputs,
                              &windows->copy));
    return epilogue_plan(set, epilogue, &windows->epilogue);
}

/* A run begins where it would if no tile before it shared inputs with another. */
static int64_t offset_of(const struct winograd *w, const struct tile_run *run, int row)
{
    return row * w->windows.row_bytes +
           run->place * w->tiling.across.rule.points * w->windows.pixel_bytes;
}

OUT_OF_LINE static void copy_inputs(const struct winograd_block *block, const struct tile_run *run,
                                    int64_t group)
{
    const struct winograd *w = block->winograd;
    int64_t bytes = w->windows.pixel_bytes, inputs = w->convolution.inputs;
    char *copy = block->job->scratch + w->windows.copy_at;
    struct short_stream_args stream;

    stream.rows = range_size(run->inside);
    stream.columns = inputs;
    stream.taps = 0;
    for (int row = 0; row < w->tiling.down.rule.points; row++) {
        char *to = copy + offset_of(w, run, row);

        memset(to, 0, run->inside.first * bytes);
        memset(to + run->inside.end * bytes, 0, (run->columns - run->inside.end) * bytes);
    }
    copy += run->inside.first * bytes;
    for (int64_t tap = 0; stream.rows > 0 && tap * inputs < w->tiling.depth; tap++) {
        struct run_inputs source = run_inputs(block, run, group, tap);

        for (int row = 0; row < w->tiling.down.rule.points; row++) {
            stream.ports[PORT_COPY] = (struct port_binding){
                {copy + offset_of(w, run, row) + tap * inputs * w->tiling.factor_bytes}, bytes};
            stream.ports[PORT_SOURCE] = run_row(block, &source, row);
            kernel_call(&w->windows.copy, &stream);
        }
    }
}

/* Of each output's window in the copy. Returns their number. */
OUT_OF_LINE static int64_t list_windows(const struct winograd_block *block, const struct runs *runs,
                                        int64_t *offsets)
{
    const struct winograd *w = block->winograd;
    int64_t count = 0;

    for (const struct tile_run *run = runs->items; run < runs->items + runs->count; run++)
        for (int row = 0; row < run->stored_rows; row++)
            for (int64_t x = 0; x < run->stored_columns; x++)
                offsets[count++] = offset_of(w, run, row) + x * w->windows.pixel_bytes;
    return count;
}

OUT_OF_LINE static void store_sums(const struct winograd_block *block, const struct runs *runs)
{
    const struct winograd *w = block->winograd;
    const char *sums = block->job->scratch + w->windows.sums_at;
    int64_t stride = w->tiling.block_columns * w->tiling.sum_bytes;

    for (const struct tile_run *run = runs->items; run < runs->items + runs->count; run++)
        for (int row = 0; row < run->stored_rows; row++) {
            struct epilogue_call where = run_outputs(block, run, row);

            epilogue_run_stream(&w->windows.epilogue, &where, sums, stride);
            sums += where.tile.rows * stride;
        }
}

void sum_windows(const struct winograd_block *block, const struct runs *runs)
{
    const struct winograd *w = block->winograd;
    char *scratch = block->job->scratch;
    int64_t offsets[MAX_BLOCK_OUTPUTS];
    struct product_call call = {
        list_windows(block, runs, offsets),
        block->column,
        block->columns / block->groups,
        scratch + w->windows.copy_at,
        offsets,
        .output = {scratch + w->windows.sums_at,
                   .c_stride = w->tiling.block_columns * w->tiling.sum_bytes},
        .scratch = scratch};

    for (int64_t group = block->group; group < block->group + block->groups; group++) {
        for (int i = 0; i < runs->count; i++)
            copy_inputs(block, &runs->items[i], group);
        call.b = group_weights(w, block->job, group) + w->layout.plain_at;
        product_run(&w->windows.product, &call);
        call.output.c += call.columns * w->tiling.sum_bytes;
    }
    store_sums(block, runs);
}
