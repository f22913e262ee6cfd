/* Softmax of contiguous rows on an in-order core. Finding the greatest and scaling only move data,
 * and such a core overlaps that with arithmetic only if the instructions lie side by side. So one
 * kernel weighs a block of rows while it searches the next and scales the one before. */
#include <math.h>

#include "base/dtype.h"
#include "base/util.h"
#include "cpu/elementary.h"
#include "primitives/reduce/reduce.h"
#include "primitives/reduce/softmax.h"

/* Shorter rows are quicker side by side, and longer ones are summed in slices. */
enum { SHORTEST_ROW = 12, LONGEST_ROW = 8192 };

enum { SEARCH = 1 << 0, WEIGH = 1 << 1, SCALE = 1 << 2 };

/* Each matrix but the last is followed by one value for each of its rows. */
enum {
    PORT_NEXT,
    PORT_NEXT_GREATEST,
    PORT_SOURCE,
    PORT_GREATEST,
    PORT_WEIGHTS,
    PORT_SUM,
    PORT_LAST_WEIGHTS,
    PORT_LAST_SUM,
    PORT_RESULT,
};

struct pipeline {
    int64_t rows, columns, block_rows;
    int64_t source_stride, result_stride; /* of a row, in bytes */
    int64_t half_floats;                  /* neighbouring blocks use different halves of scratch */
    struct matrix_view view;
    struct kernel search, all, scale;
};

static rvg_status plan_stages(struct plan *plan, const char *name, unsigned stages,
                              struct kernel *kernel)
{
    const struct primitive_desc *desc = plan->desc;
    const struct pipeline *p = plan->state;
    struct expr expr = {.arena = plan->kernels.arena}, *e = &expr;

    for (int port = 0; port < PORT_RESULT; port++)
        expr_port(e, (struct port){port == PORT_NEXT || port == PORT_SOURCE
                                       ? desc->args[SOURCE].memory.dtype
                                       : RVG_F32,
                                   port % 2 ? COLUMNS_BROADCAST : COLUMNS_CONTIGUOUS});
    expr_port(e, (struct port){primitive_destination(desc)->dtype});
    if (stages & WEIGH) {
        expr_id weight = expr_exp_of_negative(
            e, softmax_shifted(e, expr_load(e, PORT_SOURCE, 0), expr_load(e, PORT_GREATEST, 0)));

        expr_store(e, PORT_WEIGHTS, 0, weight);
        expr_fold_into(e, EXPR_ADD, PORT_SUM, weight);
    }
    if (stages & SEARCH)
        expr_fold_into(e, EXPR_MAX_NUMBER, PORT_NEXT_GREATEST, expr_load(e, PORT_NEXT, 0));
    if (stages & SCALE) {
        expr_id factor = softmax_factor(e, &desc->params.softmax, expr_load(e, PORT_LAST_SUM, 0));

        expr_store(e, PORT_RESULT, 0, expr_mul(e, expr_load(e, PORT_LAST_WEIGHTS, 0), factor));
    }
    return stream_create(&plan->kernels,
                         &(struct stream_desc){name, e, ALONG_ROWS, p->block_rows, p->columns},
                         kernel);
}

static rvg_status find_rows(struct plan *plan, struct pipeline *p)
{
    const struct primitive_desc *desc = plan->desc;
    struct chain_desc both = chain_of_post_ops(
        desc, view_of_layout(&desc->args[SOURCE].memory, desc->params.softmax.axes));
    struct expr unused = {.arena = plan->kernels.arena};
    struct chain chain;

    both.slots = 1 << SOURCE;
    RVG_TRY(chain_open(&chain, &both, &unused));
    FOR_EACH (const struct port, port, unused.ports)
        if (port->columns != COLUMNS_CONTIGUOUS || !dtype_is_float(port->dtype) ||
            chain.rows.count > 1 || chain.columns.count > 1)
            return DECLINE("the rows are not evenly spaced runs of floats");
    *p = (struct pipeline){chain.rows.extent, chain.columns.extent,
                           .source_stride = chain.ports.items[0].merged[0].row,
                           chain.ports.items[1].merged[0].row, .view = both.view};
    return RVG_OK;
}

static rvg_status prepare(struct plan *plan)
{
    const struct post_ops *post = &plan->desc->attributes.post;
    const struct core_facts *core = target_core(&plan->kernels.target);
    struct pipeline *p;

    if (!target_has_rvv(&plan->kernels.target) || !core->in_order)
        return DECLINE("the core overlaps the passes by itself");
    if (post->count || post->store_count > 1 || post->stores[0].value.kind != VALUE_RESULT ||
        plan->desc->params.softmax.logarithm || has_inner_chain(plan->desc))
        return DECLINE("it is not a plain softmax");
    RVG_TRY(NEW(plan->kernels.arena, p, 1));
    RVG_TRY(find_rows(plan, p));

    /* Two blocks of the source and two of weights share half of L1. */
    p->block_rows = max_of(1, core->l1_bytes / 8 / (int64_t)sizeof(float) / p->columns);
    if (p->columns < SHORTEST_ROW || p->columns > LONGEST_ROW ||
        p->rows < USUAL_THREADS * p->block_rows)
        return DECLINE("the rows are too short, too long or too few");
    p->half_floats = round_up(p->block_rows * (p->columns + 2), RVG_ALIGNMENT / sizeof(float));
    plan->state = p;
    plan->items[0] = p->rows;
    plan->thread_bytes = 2 * p->half_floats * sizeof(float);
    plan->flops = 3 * (double)(p->rows * p->columns);
    RVG_TRY(plan_stages(plan, "softmax_greatest", SEARCH, &p->search));
    RVG_TRY(plan_stages(plan, "softmax_pipelined", SEARCH | WEIGH | SCALE, &p->all));
    return plan_stages(plan, "softmax_scale", SCALE, &p->scale);
}

struct weights_block {
    int64_t row, rows;
    float *weights, *greatest, *sums;
};

static struct weights_block block_at(const struct job *job, int64_t row, int half)
{
    const struct pipeline *p = job->state;
    float *weights = (float *)job->scratch + half * p->half_floats;
    float *greatest = weights + p->block_rows * p->columns;

    return (struct weights_block){row, min_of(p->block_rows, job->end - row), weights, greatest,
                                  greatest + p->block_rows};
}

static void bind_search(const struct job *job, const struct weights_block *block, float *greatest,
                        struct port_binding *ports)
{
    const struct pipeline *p = job->state;

    fill_floats(greatest, block->rows, -INFINITY);
    ports[PORT_NEXT].base = job->args[SOURCE] + block->row * p->source_stride;
    ports[PORT_NEXT_GREATEST].base = greatest;
}

/* A stage with nothing to do scales spent weights in place. */
static void bind_scale(const struct job *job, const struct weights_block *block, bool is_idle,
                       struct port_binding *ports)
{
    const struct pipeline *p = job->state;
    char *result = job->args[job->desc->attributes.post.stores[0].arg];

    ports[PORT_LAST_WEIGHTS].base = block->weights;
    ports[PORT_LAST_SUM].base = block->sums;
    ports[PORT_RESULT].base =
        is_idle ? (char *)block->weights : result + block->row * p->result_stride;
    ports[PORT_RESULT].row_stride =
        is_idle ? ports[PORT_LAST_WEIGHTS].row_stride : p->result_stride;
}

static void call(const struct kernel *kernel, int64_t rows, struct stream_args *stream)
{
    stream->rows = rows;
    kernel_call(kernel, stream);
}

/* Only one kernel ever sums, so a row's result does not depend on where its job begins. A neighbour
 * with another number of rows gets a call of its own. */
static void run_block(const struct job *job, const struct weights_block *last,
                      const struct weights_block *block, const struct weights_block *next,
                      struct stream_args *stream)
{
    const struct pipeline *p = job->state;
    struct port_binding *ports = stream->ports;

    if (last->rows && last->rows != block->rows) {
        bind_scale(job, last, false, ports);
        call(&p->scale, last->rows, stream);
    }
    bind_scale(job, last, last->rows != block->rows, ports);
    bind_search(job, next->rows == block->rows ? next : block, next->greatest, ports);
    fill_floats(block->sums, block->rows, 0);
    ports[PORT_SOURCE].base = job->args[SOURCE] + block->row * p->source_stride;
    ports[PORT_GREATEST].base = block->greatest;
    ports[PORT_WEIGHTS].base = block->weights;
    ports[PORT_SUM].base = block->sums;
    call(&p->all, block->rows, stream);
    if (next->rows && next->rows != block->rows) {
        bind_search(job, next, next->greatest, ports);
        call(&p->search, next->rows, stream);
    }
}

static void run(const struct job *job)
{
    const struct pipeline *p = job->state;
    struct weights_block last = block_at(job, job->end, 1), block = block_at(job, job->first, 0);
    struct stream_args stream;

    stream.columns = p->columns;
    for (int port = 0; port < PORT_RESULT; port++)
        stream.ports[port].row_stride = (port % 2 ? 1 : p->columns) * (int64_t)sizeof(float);
    stream.ports[PORT_NEXT].row_stride = stream.ports[PORT_SOURCE].row_stride = p->source_stride;
    bind_search(job, &block, block.greatest, stream.ports);
    call(&p->search, block.rows, &stream);
    for (int half = 1; block.rows; half ^= 1) {
        struct weights_block next = block_at(job, block.row + block.rows, half);

        run_block(job, &last, &block, &next, &stream);
        last = block;
        block = next;
    }
    bind_scale(job, &last, false, stream.ports);
    call(&p->scale, last.rows, &stream);
}

static void run_tile(const struct job *job, struct tile tile)
{
    struct job rows = *job;

    rows.first = tile.row;
    rows.end = tile.row + tile.rows;
    run(&rows);
}

static void run_region(const struct job *job, const struct region *region)
{
    const struct pipeline *p = job->state;

    region_run_tiles(job, region, primitive_destination(job->desc), &p->view, run_tile);
}

const struct implementation softmax_pipelined = {"pipelined", prepare, run, run_region};
