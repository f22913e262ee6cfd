#include "base/dtype.h"
#include "base/util.h"
#include "primitives/reduce/reduce.h"
#include "primitives/validate.h"

enum {
    SHORT_ROW = 24,      /* fewer elements do not repay a fold across the lanes */
    FEW_COLUMNS = 8,     /* fewer rows leave most of a vector idle */
    WIDEST_BLOCK = 1024, /* rows side by side */
    SLICE_ALONG = 8192,  /* elements that are summed in one go, spread over the lanes */
    SLICE_ACROSS = 256,  /* likewise, in one lane */
    MOST_SLICES = 512,
    SHARED_ELEMENTS =
        4 * ITEM_ELEMENTS, /* a smaller tensor does not repay a phase for each sweep */
};

rvg_status reduce_validate(const struct primitive_desc *desc, uint32_t axes)
{
    const struct arg *source = &desc->args[SOURCE];

    REQUIRE(memory_is_present(&source->memory) && !(source->flags & ARG_WRITTEN) &&
                source->memory.rank == primitive_destination(desc)->rank,
            "there is no source of the result's rank");
    REQUIRE(axes >> source->memory.rank == 0, "an axis is out of range");
    return RVG_OK;
}

struct memory_desc reduce_row_dims(const struct memory_desc *source, uint32_t axes)
{
    struct memory_desc rows = *source;

    for (int axis = 0; axis < rows.rank; axis++)
        if (axes >> axis & 1)
            rows.dims[axis] = 1;
    memory_normalise(&rows);
    return rows;
}

/* The innermost elements along `axes` that have one stride. */
struct even_run {
    int64_t length, stride;
};

static struct even_run run_along(const struct memory_desc *source, uint32_t axes)
{
    struct matrix_view view = view_of_layout(source, axes);
    struct even_run run = {1, INT64_MAX};

    for (int i = source->rank - 1; i >= source->rank - view.column_axes; i--) {
        int axis = view.order[i];

        if (source->dims[axis] == 1)
            continue;
        if (run.length == 1)
            run.stride = source->strides[axis];
        if (source->strides[axis] != run.stride * run.length)
            break;
        run.length *= source->dims[axis];
    }
    return run;
}

/* Vectors run where memory is contiguous, unless that is very short. */
static bool goes_across(const struct reduce_desc *desc)
{
    struct even_run elements = run_along(desc->source, desc->axes);
    struct even_run rows = run_along(desc->source, ~desc->axes);

    if (desc->multiplies)
        return true;
    if (rows.stride == 1)
        return rows.length >= FEW_COLUMNS || elements.length < max_of(SHORT_ROW, rows.length);
    return elements.length < SHORT_ROW && rows.length > elements.length;
}

static void cut_blocks(struct reduce *reduce)
{
    const struct core_facts *core = target_core(&reduce->plan->kernels.target);
    int64_t rows = memory_elements(&reduce->dims[OVER_ROWS]);
    int64_t bytes = max_of(reduce->elements, 1) * (int64_t)sizeof(float);
    int64_t fitting = max_of(1, core->l1_bytes / 4 / bytes);

    /* The source, the buffer and the result share L1. Long runs of rows that lie side by side
     * matter more. */
    if (reduce->side_by_side)
        fitting = WIDEST_BLOCK;
    reduce->blocks = reduce->across ? tiling_make(1, rows, min_of(fitting, WIDEST_BLOCK), 1)
                                    : tiling_make(rows, 1, 1, fitting);

    struct tile largest = tiling_largest(&reduce->blocks);

    reduce->most_rows = largest.rows * largest.columns;
}

static void cut_slices(struct reduce *reduce)
{
    int64_t blocks = tiling_count(&reduce->blocks), elements = max_of(reduce->elements, 1);
    bool is_huge = elements * reduce->most_rows >= SHARED_ELEMENTS;
    int64_t unit = reduce->across ? 1 : COLUMN_UNIT;
    int64_t slices =
        min_of(MOST_SLICES, divide_up(elements, reduce->across ? SLICE_ACROSS : SLICE_ALONG));

    /* Sharing takes a block out of cache between its sweeps, unless it was too large anyway. */
    reduce->shares_slices = blocks % USUAL_THREADS && elements >= 4 * USUAL_THREADS * unit &&
                            memory_elements(&reduce->dims[OVER_ELEMENTS]) >= SHARED_ELEMENTS &&
                            blocks < (is_huge ? 4 : 1) * USUAL_THREADS;
    if (reduce->shares_slices)
        slices = round_up(slices, USUAL_THREADS);
    reduce->slice_elements = min_of(elements, round_up(divide_up(elements, slices), unit));
    reduce->slices = divide_up(elements, reduce->slice_elements);
    reduce->shares_slices &= !reduce->plan->desc->attributes.in_loop; /* but it sums alike */
}

/* A block's workspace holds its slices' parts of the statistics, and its buffer. */
static void plan_memory(struct reduce *reduce, bool buffers)
{
    int64_t row = reduce->most_rows * (int64_t)sizeof(float);
    struct plan *plan = reduce->plan;

    reduce->buffer_at = round_up(MAX_STATISTICS * reduce->slices * row, RVG_ALIGNMENT);
    reduce->workspace_bytes =
        reduce->buffer_at + round_up(buffers ? reduce->elements * row : 0, RVG_ALIGNMENT);
    plan->thread_bytes = round_up(MAX_STATISTICS * row, RVG_ALIGNMENT);
    if (reduce->shares_slices)
        plan->shared_bytes = tiling_count(&reduce->blocks) * reduce->workspace_bytes;
    else
        plan->thread_bytes += reduce->workspace_bytes;
}

/* The slices are few, so those of a huge row are long sums themselves. */
static rvg_status plan_spans(struct reduce *reduce)
{
    struct plan *plan = reduce->plan;

    reduce->span = reduce->across ? SUM_SPAN : SLICE_ALONG;
    if (reduce->slice_elements > reduce->span)
        RVG_TRY(carrier_create(&plan->kernels, reduce->most_rows, &reduce->carrier));
    reduce->carrier_at = plan_reserve(plan, MAX_FOLDS * reduce->carrier.scratch_bytes);
    return RVG_OK;
}

rvg_status reduce_open(struct plan *plan, const struct reduce_desc *desc, struct reduce **reduce)
{
    const struct memory_desc *source = desc->source;
    struct reduce *r;

    if (!dtype_is_float(source->dtype))
        return DECLINE("the source is %s", rvg_dtype_name(source->dtype));
    RVG_TRY(NEW(plan->kernels.arena, r, 1));
    *r = (struct reduce){plan, {*source, reduce_row_dims(source, desc->axes)}};
    r->across = goes_across(desc);
    r->side_by_side = r->across && run_along(source, ~desc->axes).stride == 1;
    r->views[OVER_ELEMENTS] = view_of_layout(source, r->across ? ~desc->axes : desc->axes);
    r->views[OVER_ROWS] = view_of_layout(source, ~desc->axes);
    r->elements = memory_elements(source) / memory_elements(&r->dims[OVER_ROWS]);
    cut_blocks(r);
    cut_slices(r);
    plan_memory(r, desc->buffers);
    plan->state = *reduce = r;
    return plan_spans(r);
}

static struct reduce_sweep *current(struct reduce *reduce)
{
    return &reduce->sweeps[reduce->sweep_count];
}

static void begin_expression(struct reduce *reduce, bool lanes_are_rows)
{
    reduce->e = (struct expr){.arena = reduce->plan->kernels.arena};
    for (int i = 0; i < MAX_STATISTICS; i++)
        expr_port(&reduce->e, lanes_are_rows ? (struct port){RVG_F32, .same_every_row = true}
                                             : (struct port){RVG_F32, COLUMNS_BROADCAST});
    expr_port(&reduce->e, (struct port){RVG_F32});
}

rvg_status reduce_begin_sweep(struct reduce *reduce, enum sweep_kind kind, struct chain_desc chain)
{
    chain.desc = reduce->plan->desc;
    chain.dims = &reduce->dims[kind];
    chain.view = reduce->views[kind];
    current(reduce)->kind = kind;
    begin_expression(reduce, kind == OVER_ROWS || reduce->across);
    return chain_open(&current(reduce)->chain, &chain, &reduce->e);
}

rvg_status reduce_begin_reading(struct reduce *reduce, expr_id *x)
{
    const struct attributes *attributes = &reduce->plan->desc->attributes;

    RVG_TRY(reduce_begin_sweep(reduce, OVER_ELEMENTS,
                               (struct chain_desc){.ops = &attributes->inner,
                                                   attributes->inner_value,
                                                   .slots = 1 << SOURCE}));
    *x = expr_convert(&reduce->e, TYPE_F32, reduce_chain(reduce, reduce_slot(reduce, SOURCE)));
    return RVG_OK;
}

/* The buffer's port reads the parts, with a row for each slice. */
static rvg_status plan_combining(struct reduce *reduce, struct reduce_sweep *sweep)
{
    int64_t parts_bytes = reduce->slices * reduce->most_rows * (int64_t)sizeof(float);

    begin_expression(reduce, true);
    for (int i = 0; i < sweep->fold_count; i++)
        expr_fold_into(&reduce->e, sweep->folds[i].op, sweep->folds[i].statistic,
                       expr_load(&reduce->e, PORT_BUFFER, sweep->folds[i].statistic * parts_bytes));
    return stream_create(
        &reduce->plan->kernels,
        &(struct stream_desc){"combine", &reduce->e, DOWN_ROWS, reduce->slices, reduce->most_rows},
        &sweep->combine);
}

/* With shared slices, each sweep over the elements is a phase, and so is a last one over rows. */
static void count_items(struct reduce *reduce)
{
    int64_t *items = reduce->plan->items, blocks = tiling_count(&reduce->blocks);

    *items = blocks;
    for (int i = 0; reduce->shares_slices && i < reduce->sweep_count; i++)
        if (reduce->sweeps[i].kind == OVER_ELEMENTS)
            *items++ = blocks * reduce->slices;
        else if (i == reduce->sweep_count - 1)
            *items = blocks;
}

rvg_status reduce_end_sweep(struct reduce *reduce, const char *name)
{
    struct reduce_sweep *sweep = &reduce->sweeps[reduce->sweep_count++];
    struct stream_desc stream = {name, &reduce->e, ANY_ORDER, 1, reduce->most_rows};

    if (sweep->kind == OVER_ELEMENTS) {
        stream.usual_rows = reduce->across ? reduce->slice_elements : reduce->most_rows;
        stream.usual_columns = reduce->across ? reduce->most_rows : reduce->slice_elements;
        reduce->plan->flops += (double)memory_elements(&reduce->dims[OVER_ELEMENTS]);
    }
    stream.usual_rows = min_of(stream.usual_rows, sweep->chain.rows.dims[0]);
    stream.usual_columns = min_of(stream.usual_columns, sweep->chain.columns.dims[0]);
    count_items(reduce);
    RVG_TRY(stream_create(&reduce->plan->kernels, &stream, &sweep->kernel));
    return sweep->fold_count && reduce->slices > 1 ? plan_combining(reduce, sweep) : RVG_OK;
}

expr_id reduce_slot(struct reduce *reduce, int slot)
{
    expr_id value = expr_load(&reduce->e, chain_port_of(&current(reduce)->chain, slot), 0);

    return expr_convert(&reduce->e, TYPE_F32, value);
}

void reduce_set_slot(struct reduce *reduce, int slot, expr_id value)
{
    expr_store(&reduce->e, chain_port_of(&current(reduce)->chain, slot), 0, value);
}

expr_id reduce_buffer(struct reduce *reduce)
{
    return expr_load(&reduce->e, PORT_BUFFER, 0);
}

void reduce_set_buffer(struct reduce *reduce, expr_id value)
{
    expr_store(&reduce->e, PORT_BUFFER, 0, value);
}

expr_id reduce_statistic(struct reduce *reduce, int statistic)
{
    return expr_load(&reduce->e, statistic, 0);
}

void reduce_set_statistic(struct reduce *reduce, int statistic, expr_id value)
{
    expr_store(&reduce->e, statistic, 0, value);
}

void reduce_fold(struct reduce *reduce, enum expr_op op, int statistic, expr_id value)
{
    struct reduce_sweep *sweep = current(reduce);

    sweep->folds[sweep->fold_count++] = (struct sweep_fold){statistic, op, expr_fold_identity(op)};
    expr_fold_into(&reduce->e, op, statistic, value);
}

expr_id reduce_chain(struct reduce *reduce, expr_id result)
{
    return chain_append(&current(reduce)->chain, &reduce->e, result);
}
