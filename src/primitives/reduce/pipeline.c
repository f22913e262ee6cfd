/* Runs the sweeps of neighbouring rows together. Some sweeps mostly move data and others mostly
 * compute, and each waits for a fold of the one before. An in-order core overlaps all that only if
 * the instructions lie side by side. So one kernel runs stage s on row t - s, for every stage:
 *
 *     t:        0  1 | 2  3  4 | 5  6
 *     stage 0:  0  1 | 2  3  4 |
 *     stage 1:     0 | 1  2  3 | 4
 *     stage 2:       | 0  1  2 | 3  4
 *
 * The sweeps' own kernels fill and drain the pipeline. They fold in the same order, so a row's bits
 * do not depend on where a block begins. The buffer has one row between each two stages, which the
 * later stage reads before the earlier one overwrites it. */
#include "base/dtype.h"
#include "base/util.h"
#include "primitives/reduce/driver.h"

enum { FEWEST_ROWS = 8, FEW_REGISTERS = 8 };

/* A strip takes two registers: one would leave the core waiting for results, and with four the
 * stages would not fit together. But a short row does not repay rounding up to an even number. */
static int64_t choose_lanes(const struct target *target, int64_t elements)
{
    int64_t lanes = target->vlen / 32, registers = divide_up(elements, lanes);

    return registers < FEW_REGISTERS && registers % 2 ? lanes : 2 * lanes;
}

/* The port of the buffer's row that `stage` writes. */
static int port_after(int stage)
{
    return PORT_BUFFER + stage;
}

static void find_stages(const struct reduce *reduce, struct row_pipeline *p)
{
    for (const struct reduce_sweep *sweep = reduce->sweeps;
         sweep < reduce->sweeps + reduce->sweep_count; sweep++) {
        if (sweep->desc.kind != OVER_ELEMENTS)
            continue;
        for (int i = 0; i < sweep->fold_count; i++)
            p->folded_by[sweep->desc.folds[i].statistic] = p->stage_count;
        p->stages[p->stage_count++].sweep = sweep;
    }
}

/* A sweep over the rows that precedes the stage becomes scalar arithmetic within it. */
static rvg_status append_stage(const struct reduce *reduce, struct row_pipeline *p, int stage,
                               struct expr *e, expr_id *element)
{
    const struct reduce_sweep *sweep = p->stages[stage].sweep;
    struct chain *chain = &p->stages[stage].chain;
    struct sweep_builder builder = {reduce->plan->desc, reduce, e, .is_pipelined = true};

    RVG_TRY(chain_open(chain, &sweep->chain_desc, e));
    if (chain->columns.count > 1)
        return DECLINE("the elements of a row are not evenly spaced");
    for (int i = 0; i < MAX_STATISTICS; i++)
        builder.offsets[i] = (p->folded_by[i] - stage) * (int64_t)sizeof(float);
    if (stage > 0 && sweep[-1].desc.kind == OVER_ROWS)
        sweep_append(&builder, &sweep[-1], NULL, 0);
    *element = sweep_append(&builder, sweep, chain, port_after(stage - 1));
    return RVG_OK;
}

/* The stages together touch several rows, where a sweep alone touches two or three. */
struct footprint {
    int64_t bytes; /* of one row of every port */
    int streams;   /* rows that come from beyond L1 */
};

/* A kernel's only store writes whole lines in order, which are not fetched. */
static struct footprint footprint_of(const struct reduce *reduce, const struct row_pipeline *p)
{
    const struct arg *args = reduce->plan->desc->args;
    struct footprint footprint = {0};
    int stores = 0, stored_streams = 0;

    for (const struct pipeline_stage *stage = p->stages; stage < p->stages + p->stage_count;
         stage++) {
        stores += stage->sweep->passes_on;
        footprint.bytes += stage->sweep->passes_on * reduce->elements * (int64_t)sizeof(float);
        FOR_EACH (const struct chain_port, port, stage->chain.ports) {
            int arg = port->source.index;

            if (port->source.kind != VALUE_ARG || !port->merged[0].column)
                continue;
            footprint.bytes += reduce->elements * dtype_bytes(args[arg].memory.dtype);
            if (args[arg].flags & ARG_WRITTEN)
                stored_streams++;
            else if (port->merged[0].row && (arg != SOURCE || stage == p->stages))
                footprint.streams++;
        }
    }
    footprint.streams += stores + stored_streams > 1 ? stored_streams : 0;
    return footprint;
}

/* A weak prefetcher follows two streams. A third pays only where three stages overlap, and the rows
 * are so short that much of L1 is left for what is fetched ahead. */
static bool suits_the_cache(const struct reduce *reduce, const struct row_pipeline *p)
{
    struct footprint footprint = footprint_of(reduce, p);
    int64_t l1_bytes = target_core(&reduce->plan->kernels.target)->l1_bytes;
    bool affords_third = p->stage_count > 2 && footprint.bytes <= l1_bytes * 9 / 16;

    return footprint.bytes <= l1_bytes && footprint.streams <= 2 + affords_third;
}

/* The stage before the last has the longest run of arithmetic, so it starts first. The last stage
 * follows at once if the only store to the buffer waits for its load. */
static rvg_status append_stages(const struct reduce *reduce, struct row_pipeline *p, struct expr *e)
{
    int last = p->stage_count - 1;
    bool last_is_next = p->stages[last - 1].sweep->passes_on && !p->stages[0].sweep->passes_on;
    expr_id elements[MAX_SWEEPS];

    for (int stage = last - 1; stage >= 0; stage--) {
        RVG_TRY(append_stage(reduce, p, stage, e, &elements[stage]));
        if (stage == (last_is_next ? last - 1 : 0))
            RVG_TRY(append_stage(reduce, p, last, e, &elements[last]));
    }
    for (int stage = 0; stage < last; stage++) /* after every stage has read the buffer */
        if (p->stages[stage].sweep->passes_on)
            expr_store(e, port_after(stage), 0, elements[stage]);
    return RVG_OK;
}

static rvg_status create_kernel(const struct reduce *reduce, struct row_pipeline *p)
{
    struct expr e = sweep_expression(reduce, false);

    p->lanes = choose_lanes(&reduce->plan->kernels.target, reduce->elements);
    for (int stage = 1; stage < p->stage_count - 1; stage++)
        expr_port(&e, (struct port){RVG_F32});
    RVG_TRY(append_stages(reduce, p, &e));
    if (!suits_the_cache(reduce, p))
        return DECLINE("the stages together would outrun the cache");
    return stream_create(&reduce->plan->kernels,
                         &(struct stream_desc){"pipelined_sweeps", &e, ALONG_ROWS, 0,
                                               reduce->elements, !reduce->has_open_rows, p->lanes},
                         &p->kernel);
}

rvg_status row_pipeline_plan(struct reduce *reduce)
{
    const struct target *target = &reduce->plan->kernels.target;
    struct row_pipeline *p = &reduce->pipeline;
    rvg_status status = RVG_UNSUPPORTED;

    find_stages(reduce, p);
    if (target_has_rvv(target) && target_core(target)->in_order && p->stage_count > 1 &&
        !reduce->across && !reduce->has_gaps && reduce->slices == 1 && !reduce->shares_slices &&
        memory_elements(&reduce->dims[OVER_ROWS]) >= FEWEST_ROWS)
        status = create_kernel(reduce, p);
    if (status != RVG_UNSUPPORTED)
        return status;
    *p = (struct row_pipeline){0};
    return RVG_OK;
}

static char *buffer_row(const struct row_block *block, int64_t row)
{
    return block->workspace + block->reduce->buffer_at +
           row * block->elements * (int64_t)sizeof(float);
}

/* Runs a sweep's own kernel on some rows of the block. `in_buffer` is where the first of them is.
 */
static void run_alone(struct row_block *block, const struct reduce_sweep *sweep, int64_t row,
                      int64_t rows, int64_t in_buffer)
{
    int64_t first = block->first + row, elements = block->elements;
    struct port_binding *ports = block->stream.ports;

    for (int i = 0; i < MAX_STATISTICS; i++)
        ports[i].base = statistic_of(block, i) + row;
    ports[PORT_BUFFER].base = buffer_row(block, in_buffer);
    ports[PORT_BUFFER].row_stride = elements * (int64_t)sizeof(float);
    chain_run(&sweep->chain, &sweep->kernel, block->job->args,
              sweep->desc.kind == OVER_ROWS ? (struct tile){0, first, 1, rows}
                                            : (struct tile){first, 0, rows, elements},
              &block->stream);
}

/* Runs all stages from time `t` on, for as long as every port keeps its stride. */
static int64_t run_together(struct row_block *block, int64_t t)
{
    const struct row_pipeline *p = &block->reduce->pipeline;
    struct stream_args *stream = &block->stream;
    struct tile tile = {0, 0, block->count - t, block->elements};

    for (int i = 0; i < MAX_STATISTICS; i++)
        stream->ports[i].base = statistic_of(block, i) + t - p->folded_by[i];
    for (int stage = 0; stage < p->stage_count; stage++) {
        if (stage < p->stage_count - 1)
            stream->ports[port_after(stage)] =
                (struct port_binding){{buffer_row(block, p->stage_count - 2 - stage)}};
        tile.row = block->first + t - stage;
        tile = chain_bind(&p->stages[stage].chain, block->job->args, tile, stream->ports);
    }
    stream->rows = tile.rows;
    stream->columns = tile.columns;
    kernel_call(&p->kernel, stream);
    return tile.rows;
}

/* The last stage's rows of the drain need the sweep over the rows before it. A sweep after it needs
 * that of all rows. */
static void drain(struct row_block *block)
{
    const struct reduce *reduce = block->reduce;
    const struct row_pipeline *p = &reduce->pipeline;
    int last = p->stage_count - 1;
    const struct reduce_sweep *sweep = p->stages[last].sweep;
    bool is_followed = sweep < &reduce->sweeps[reduce->sweep_count - 1];
    int64_t rows = is_followed ? block->count : last;

    for (int stage = 1; stage < last; stage++)
        run_alone(block, p->stages[stage].sweep, block->count - stage, stage, last - stage);
    if (sweep[-1].desc.kind == OVER_ROWS)
        run_alone(block, &sweep[-1], block->count - rows, rows, 0);
    run_alone(block, sweep, block->count - last, last, 0);
    if (is_followed)
        run_alone(block, &sweep[1], 0, block->count, 0);
}

void row_pipeline_run(struct row_block *block)
{
    const struct row_pipeline *p = &block->reduce->pipeline;
    int last = p->stage_count - 1;

    for (int stage = 0; stage < last; stage++) {
        const struct reduce_sweep *sweep = p->stages[stage].sweep;

        for (int i = 0; i < sweep->fold_count; i++)
            fill_floats(statistic_of(block, sweep->desc.folds[i].statistic), block->count,
                        sweep->identities[i]);
        run_alone(block, sweep, 0, last - stage, 0);
    }
    for (int64_t t = last; t < block->count;)
        t += run_together(block, t);
    drain(block);
}
