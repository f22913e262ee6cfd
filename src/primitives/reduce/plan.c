/* Decides which way the vectors run, and cuts the work into blocks of rows and slices of a row. */
#include "base/dtype.h"
#include "base/util.h"
#include "primitives/reduce/driver.h"
#include "primitives/validate.h"

enum {
    SHORT_ROW = 20,      /* fewer elements do not repay a fold across the lanes */
    FEW_COLUMNS = 8,     /* fewer rows leave most of a vector idle */
    WIDEST_BLOCK = 1024, /* rows side by side */
    LARGEST_GROUP = 8,   /* of vector registers */
    RUNS_IN_BLOCK = 4,   /* of such rows, where those are short */
    LARGEST_SPLIT = 128, /* a longer run of elements repays a call of its own */
    SLICE_ALONG = 8192,  /* elements that are summed in one go, spread over the lanes */
    SLICE_ACROSS = 256,  /* likewise, in one lane */
    MOST_SLICES = 512,
    SHARED_ELEMENTS = 4 * ITEM_ELEMENTS, /* fewer do not repay a phase for each sweep */
    STREAMED_ROWS = 256,                 /* in a block of which only the statistics stay in cache */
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
            memory_set_dim(&rows, axis, 1);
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
static bool goes_across(const struct memory_desc *source, const struct reduce_desc *desc,
                        uint32_t axes)
{
    struct even_run elements = run_along(source, axes);
    struct even_run rows = run_along(source, ~axes);

    if (desc->sweeps[0].folds[0].op == EXPR_MUL) /* no instruction multiplies lanes together */
        return true;
    if (rows.stride == 1)
        return rows.length >= FEW_COLUMNS || elements.length < max_of(SHORT_ROW, rows.length);
    return elements.length < SHORT_ROW && rows.length > elements.length;
}

/* A group norm of a channels-last image folds a few neighbours in each pixel. It reads memory in
 * order if each channel is a row instead, and a group then averages its rows' sums. Returns the
 * axes that are left to fold. */
static uint32_t split_groups(struct reduce *reduce, const struct reduce_desc *desc)
{
    const struct memory_desc *source = &reduce->plan->desc->args[SOURCE].memory;
    int64_t size = run_along(source, desc->axes).length;
    struct even_run groups = run_along(source, ~desc->axes);

    reduce->group = 1;
    if (!desc->only_averages || size > LARGEST_SPLIT || groups.stride != size ||
        groups.length * size < FEW_COLUMNS)
        return desc->axes;
    for (int axis = 0; axis < source->rank; axis++) {
        uint32_t rest = desc->axes & ~(1U << axis);

        if (rest != desc->axes && source->dims[axis] == size && source->strides[axis] == 1 &&
            !source->open[axis] && run_along(source, rest).length > 1) {
            reduce->group = size;
            return rest;
        }
    }
    return desc->axes;
}

/* `run` is how many rows lie side by side. */
static void cut_blocks(struct reduce *reduce, int64_t run)
{
    const struct target *target = &reduce->plan->kernels.target;
    const struct core_facts *core = target_core(target);
    int64_t rows = memory_elements(&reduce->dims[OVER_ROWS]) / reduce->group;
    int64_t bytes = max_of(reduce->elements, 1) * (int64_t)sizeof(float);
    int64_t fitting = max_of(1, core->l1_bytes / 4 / bytes);

    /* A block's source, buffer and result fit L1 together. But where rows lie side by side, a wide
     * block gains more, by reading long runs of memory. */
    if (reduce->side_by_side)
        fitting = RUNS_IN_BLOCK * max_of(run, COLUMN_UNIT);
    reduce->blocks = reduce->across ? tiling_make(1, rows, min_of(fitting, WIDEST_BLOCK), 1)
                                    : tiling_make(rows, 1, 1, fitting);

    struct tile largest = tiling_largest(&reduce->blocks);

    reduce->most_rows = largest.rows * largest.columns * reduce->group;
    /* Registers would take a block that is wider than their largest group strip by strip, at a
     * stride that a prefetcher loses. */
    reduce->folds_in_memory = reduce->side_by_side && target_has_rvv(target) &&
                              min_of(reduce->most_rows, run) > LARGEST_GROUP * target->vlen / 32;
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
                            !primitive_desc_is_open(reduce->plan->desc) &&
                            memory_elements(&reduce->dims[OVER_ELEMENTS]) >= SHARED_ELEMENTS &&
                            blocks < (is_huge ? 4 : 1) * USUAL_THREADS;
    if (reduce->shares_slices)
        slices = round_up(slices, USUAL_THREADS);
    reduce->slice_elements = min_of(elements, round_up(divide_up(elements, slices), unit));
    reduce->slices = divide_up(elements, reduce->slice_elements);
    reduce->shares_slices &=
        !reduce->plan->desc->attributes.in_loop; /* the slices stay, for equal sums */
}

/* A block's workspace holds its slices' parts of the statistics, and its buffer. */
static void plan_memory(struct reduce *reduce)
{
    int stages = reduce->pipeline.stage_count;
    int64_t row = reduce->most_rows * (int64_t)sizeof(float), buffered_rows = 0;
    struct plan *plan = reduce->plan;

    for (int i = 0; i < reduce->sweep_count; i++)
        if (reduce->sweeps[i].reads_buffer)
            buffered_rows = stages ? stages - 1 : reduce->most_rows;
    reduce->buffer_at = round_up(MAX_STATISTICS * reduce->slices * row, RVG_ALIGNMENT);
    int64_t buffered = buffered_rows * reduce->elements;

    if (reduce->block_elements)
        buffered = min_of(buffered, reduce->block_elements);
    reduce->workspace_bytes =
        reduce->buffer_at + round_up(buffered * (int64_t)sizeof(float), RVG_ALIGNMENT);
    plan->thread_bytes = round_up(MAX_STATISTICS * row, RVG_ALIGNMENT);
    if (reduce->shares_slices)
        plan->shared_bytes = tiling_count(&reduce->blocks) * reduce->workspace_bytes;
    else
        plan->thread_bytes += reduce->workspace_bytes;
}

/* There are at most MOST_SLICES, so a slice of a huge row is itself a long sum. */
static rvg_status plan_spans(struct reduce *reduce)
{
    struct plan *plan = reduce->plan;

    reduce->span = reduce->across ? SUM_SPAN : SLICE_ALONG;
    if (reduce->slice_elements > reduce->span)
        RVG_TRY(carrier_create(&plan->kernels, reduce->most_rows, &reduce->carrier));
    reduce->carrier_at = plan_reserve(plan, MAX_FOLDS * reduce->carrier.scratch_bytes);
    return RVG_OK;
}

/* The source is read only once if that takes an inner chain or strided loads. */
static void list_sweeps(struct reduce *reduce, const struct reduce_desc *desc)
{
    const struct primitive_desc *primitive = reduce->plan->desc;
    const struct attributes *attributes = &primitive->attributes;
    bool keeps_source =
        attributes->inner_value.kind != VALUE_NONE || (reduce->across && !reduce->side_by_side);
    bool is_buffered = false;
    struct reduce_sweep *before = NULL;

    for (const struct sweep_desc *given = desc->sweeps;
         given < desc->sweeps + MAX_SWEEPS && given->build; given++) {
        struct reduce_sweep *sweep = &reduce->sweeps[reduce->sweep_count++];
        struct chain_desc *chain = &sweep->chain_desc;

        *sweep = (struct reduce_sweep){*given,
                                       {primitive, .dims = &reduce->dims[given->kind],
                                        reduce->views[given->kind], given->slots}};
        for (int i = 0; i < MAX_FOLDS && given->folds[i].op; i++)
            sweep->identities[sweep->fold_count++] = expr_fold_identity(given->folds[i].op);
        if (given->output == RESULT)
            chain->ops = desc->post ? desc->post : &attributes->post;
        if (given->kind == OVER_ROWS)
            continue;
        if (before) {
            before->passes_on = sweep->reads_buffer = is_buffered;
        } else {
            chain->ops = &attributes->inner;
            chain->yield = attributes->inner_value;
        }
        chain->slots |= (uint64_t)!sweep->reads_buffer << SOURCE;
        is_buffered |= keeps_source || given->output == NEW_ELEMENTS;
        reduce->plan->flops += (double)memory_elements(&reduce->dims[OVER_ELEMENTS]);
        before = sweep;
    }
}

/* With shared slices, each sweep over the elements is a phase, and so is a last one over rows. */
static void count_items(struct reduce *reduce)
{
    int64_t *items = reduce->plan->items, blocks = tiling_count(&reduce->blocks);

    *items = blocks;
    for (int i = 0; reduce->shares_slices && i < reduce->sweep_count; i++)
        if (reduce->sweeps[i].desc.kind == OVER_ELEMENTS)
            *items++ = blocks * reduce->slices;
        else if (i == reduce->sweep_count - 1)
            *items = blocks;
}

/* Whether a block's size matters little to the cache: its rows are pipelined, or read only once. */
static bool is_streamed(const struct reduce *reduce)
{
    for (int i = 1; i < reduce->sweep_count; i++)
        if (reduce->sweeps[i].desc.kind == OVER_ELEMENTS)
            return reduce->pipeline.stage_count;
    return !reduce->across && reduce->slices == 1 && !reduce->shares_slices;
}

static void find_open_axes(struct reduce *reduce, uint32_t axes)
{
    const struct memory_desc *source = &reduce->dims[OVER_ELEMENTS];
    bool is_repeated = false;

    reduce->axes = axes;
    for (int i = 0; i < source->rank; i++) {
        int axis = reduce->views[OVER_ELEMENTS].order[i];

        if (!(axes >> axis & 1))
            continue;
        reduce->has_open_rows |= source->open[axis] != 0;
        reduce->has_gaps |= source->open[axis] && is_repeated;
        is_repeated |= source->dims[axis] > 1;
    }
}

rvg_status reduce_prepare(struct plan *plan, const struct reduce_desc *desc)
{
    const struct memory_desc *source = &plan->desc->args[SOURCE].memory;
    struct reduce *r;

    if (!dtype_is_float(source->dtype) &&
        !(is_integer_byte(source->dtype) && plan->desc->attributes.inner.count))
        return DECLINE("the source is %s", rvg_dtype_name(source->dtype));
    RVG_TRY(NEW(plan->kernels.arena, r, 1));
    r->plan = plan;
    plan->followed_axes = desc->axes;
    uint32_t axes = split_groups(r, desc);

    r->dims[OVER_ELEMENTS] = *source;
    r->dims[OVER_ROWS] = reduce_row_dims(source, axes);
    plan->state = r;
    r->across = goes_across(source, desc, axes);
    struct even_run rows = run_along(source, ~axes);

    r->side_by_side = r->across && rows.stride == 1;
    r->views[OVER_ELEMENTS] = view_of_layout(source, r->across ? ~axes : axes);
    r->views[OVER_ROWS] = view_of_layout(source, ~axes);
    r->elements = memory_elements(source) / memory_elements(&r->dims[OVER_ROWS]);
    find_open_axes(r, axes);
    list_sweeps(r, desc);
    cut_blocks(r, rows.length);
    cut_slices(r);
    count_items(r);
    RVG_TRY(row_pipeline_plan(r));
    if (r->has_open_rows && !r->across && !is_streamed(r)) /* shorter rows come in greater number */
        r->block_elements = r->most_rows * r->elements;
    if (is_streamed(r) || r->block_elements)
        r->most_rows = min_of(STREAMED_ROWS, memory_elements(&r->dims[OVER_ROWS]));
    plan_memory(r);
    RVG_TRY(plan_spans(r));
    for (int i = 0; i < r->sweep_count; i++)
        RVG_TRY(sweep_create_kernels(r, &r->sweeps[i]));
    return RVG_OK;
}
