/* Gather, plain or as a weighted sum of taps. It is a chain over the result whose source is loaded
 * at offsets: one for each row where the columns run along the data, and else one for each column.
 */
#include "base/dtype.h"
#include "primitives/copy/copy.h"
#include "primitives/copy/gather_offsets.h"
#include "primitives/dependence.h"
#include "primitives/tiling.h"
#include "primitives/validate.h"

/* Up to MOST_UNROLLED taps are written out, and more make a loop. */
enum { MOST_UNROLLED = 4, MOST_TAPS = 1 << 26, MOST_AXES = 2 };
enum { SHORTEST_ROW = 128, LONGEST_TOUCHED = 512, CACHE_LINE = 64 };

struct gather {
    struct matrix_view view;
    struct chain chain;
    struct tiling tiling;
    struct kernel kernel;
    bool has_strided_columns; /* a strip then goes down the few rows that lie between them */
    int axis_count, data_port;
    struct gathered_axis {
        struct gather_offsets offsets;
        int weights_port; /* 0 for none */
        int64_t weights_tap_stride;
    } axes[MOST_AXES];
    int64_t touched_rows; /* how many are touched at a time before the kernel runs, or 0 */
};

/* That of the weights is the next. */
static int indices_slot(int gathered_axis)
{
    return gathered_axis ? GATHER_SECOND_INDICES : GATHER_INDICES;
}

static int64_t tap_stride_of(const struct primitive_desc *desc, int slot)
{
    const struct memory_desc *memory = &desc->args[slot].memory;

    return memory->strides[0] * dtype_bytes(memory->dtype);
}

/* Gives the slots strides over the result, at index 0 and tap 0, so that a chain can walk them.
 * Returns those that are present. */
static uint64_t spread_slots(const struct primitive_desc *desc, struct primitive_desc *spread)
{
    uint64_t present = 0;

    for (int slot = 0; slot < GATHER_SLOTS; slot++) {
        const struct memory_desc *given = &desc->args[slot].memory;
        struct memory_desc *memory = &spread->args[slot].memory;

        if (!memory_is_present(given))
            continue;
        *memory = (struct memory_desc){given->dtype, primitive_destination(desc)->rank};
        for (int axis = 0; axis < given->rank; axis++) {
            int along = dependence_of(desc, slot, axis).axis;

            if (along != WHOLE_AXIS)
                memory->strides[along] = given->strides[axis];
        }
        present |= 1U << slot;
    }
    return present;
}

/* The few channels of a pixel share a cache line, so they become the innermost rows. A loop over
 * tiles keeps them together, and leaves the kernel rows that fill its vectors. */
static void order_axes(struct plan *plan, const struct memory_desc *data, struct matrix_view *view)
{
    const struct memory_desc *result = primitive_destination(plan->desc);
    int64_t inside = 1;

    for (int i = 0; i < result->rank - view->column_axes; i++) {
        int axis = view->order[i];

        if (data->strides[axis] != 1 || result->dims[axis] >= SHORT_RUN)
            continue;
        plan->alignment[axis] = SHORT_RUN;
        if (i + 1 < result->rank - view->column_axes) {
            view->order[i] = view->order[i + 1];
            view->order[i + 1] = axis;
        }
    }
    for (int i = result->rank; i-- > 0 && inside < SHORTEST_ROW;) {
        plan->alignment[view->order[i]] =
            max_of(plan->alignment[view->order[i]], divide_up(SHORTEST_ROW, inside));
        inside *= result->dims[view->order[i]];
    }
}

/* The columns are the innermost axes along which every argument has one stride, or the next such.
 */
static rvg_status open_chain(struct plan *plan, struct gather *self, struct expr *e)
{
    const struct primitive_desc *desc = plan->desc;
    struct chain_desc chain =
        chain_of_post_ops(desc, view_of_run(primitive_destination(desc), 1, INT64_MAX));
    struct primitive_desc *spread = arena_copy(e->arena, desc, 1, primitive_desc_bytes(desc));

    RVG_TRY(ALLOCATED(spread));
    chain.slots = spread_slots(desc, spread);
    chain.desc = spread;
    RVG_TRY(chain_open(&self->chain, &chain, e));

    int64_t first = self->chain.columns.dims[0], second = self->chain.columns.dims[1];
    bool skips = prefers_next_run(first, second);

    chain.view = view_of_run(chain.dims, skips ? first : 1, skips ? first * second : first);
    order_axes(plan, &spread->args[GATHER_DATA].memory, &chain.view);
    self->view = chain.view;
    self->has_strided_columns = skips;
    *e = (struct expr){.arena = e->arena};
    return chain_open(&self->chain, &chain, e);
}

static rvg_status plan_axes(struct plan *plan, struct gather *self, struct expr *e)
{
    const struct primitive_desc *desc = plan->desc;
    const struct memory_desc *data = &desc->args[GATHER_DATA].memory;
    struct memory_span span = memory_span(data);
    bool is_near =
        !span.first && span.last < INT32_MAX / 8 && memory_elements(data) < INT32_MAX / 8;

    self->axis_count = 1 + memory_is_present(&desc->args[GATHER_SECOND_INDICES].memory);
    for (int i = 0; i < self->axis_count; i++) {
        struct gathered_axis *axis = &self->axes[i];
        int slot = indices_slot(i);

        axis->offsets.axis = i ? desc->params.gather.second_axis : desc->params.gather.axis;
        axis->offsets.indices_port = chain_port_of(&self->chain, slot);
        axis->offsets.indices_tap_stride = tap_stride_of(desc, slot);
        axis->offsets.taps = 1;
        if (gather_tap_axes(desc)) {
            axis->offsets.taps = desc->args[slot].memory.dims[0];
            axis->weights_port = chain_port_of(&self->chain, slot + 1);
            axis->weights_tap_stride = tap_stride_of(desc, slot + 1);
        }
        RVG_TRY(gather_offsets_plan(plan, &axis->offsets, is_near ? RVG_S32 : RVG_S64, e));
    }
    return RVG_OK;
}

/* The sum over the taps of the axes from `index` on. Those before have added up to `offsets`. */
static expr_id append_taps(const struct gather *self, struct expr *e, int index, expr_id offsets)
{
    if (index == self->axis_count)
        return expr_load_at(e, self->data_port, offsets);

    const struct gathered_axis *axis = &self->axes[index];
    bool loops = axis->offsets.taps > MOST_UNROLLED;
    expr_id sum = 0;

    if (loops)
        e->ports.items[axis->offsets.port].taps = e->ports.items[axis->weights_port].taps =
            TAPS_STEPPED;
    for (int64_t tap = 0; tap < (loops ? 1 : axis->offsets.taps); tap++) {
        expr_id own = expr_load(e, axis->offsets.port, tap * axis->offsets.tap_stride);
        expr_id x = append_taps(self, e, index + 1, index ? expr_add(e, offsets, own) : own);

        if (!axis->weights_port)
            return x;
        expr_id weight = expr_load(e, axis->weights_port, tap * axis->weights_tap_stride);

        x = expr_convert(e, TYPE_F32, x);
        sum = tap ? expr_fma(e, x, weight, sum) : expr_mul(e, x, weight);
    }
    return loops ? expr_fold_taps(e, EXPR_ADD, sum) : sum;
}

/* Rows that are short, in no known order, and too many for the cache. */
static int64_t rows_to_touch(const struct plan *plan, const struct gather *self, struct port data)
{
    const struct core_facts *core = target_core(&plan->kernels.target);
    const struct gather_offsets *offsets = &self->axes[0].offsets;
    int64_t row_bytes = self->chain.columns.extent * dtype_bytes(data.dtype);

    if (data.columns != COLUMNS_CONTIGUOUS || !offsets->by_row || row_bytes > LONGEST_TOUCHED ||
        offsets->bytes != sizeof(int32_t) || offsets->taps > 1 || self->axis_count > 1 ||
        memory_distinct_bytes(&plan->desc->args[GATHER_DATA].memory) <= core->l2_bytes / 2 ||
        plan->desc->args[GATHER_INDICES].flags & ARG_CONSTANT)
        return 0;
    return core->l1_bytes / 2 / (row_bytes + CACHE_LINE);
}

static rvg_status prepare(struct plan *plan)
{
    struct expr e = {.arena = plan->kernels.arena};
    struct gather *self;

    if (memory_is_present(&plan->desc->args[GATHER_SCALE].memory))
        return DECLINE("the data has a scale");
    RVG_TRY(NEW(e.arena, self, 1));
    RVG_TRY(open_chain(plan, self, &e));
    RVG_TRY(plan_axes(plan, self, &e));

    const struct chain *chain = &self->chain;
    int64_t taps = self->axes[0].offsets.taps * max_of(self->axes[1].offsets.taps, 1);

    self->data_port = chain_port_of(chain, GATHER_DATA);
    self->touched_rows = rows_to_touch(plan, self, e.ports.items[self->data_port]);
    self->tiling =
        tiling_make(chain->rows.extent, chain->columns.extent, ITEM_ELEMENTS / 2, ITEM_ELEMENTS);
    plan->state = self;
    plan->followed_axes = ~0U;
    plan->items[0] = tiling_count(&self->tiling);
    plan->flops = (double)(chain->rows.extent * chain->columns.extent) *
                  (double)(2 * gather_tap_axes(plan->desc) * taps + chain->ops->count);
    chain_append(chain, &e, append_taps(self, &e, 0, 0));

    struct tile usual = tiling_largest(&self->tiling);

    return stream_create(
        &plan->kernels,
        &(struct stream_desc){"gather", &e, self->has_strided_columns ? DOWN_ROWS : ANY_ORDER,
                              min_of(usual.rows, chain->rows.dims[0]), usual.columns},
        &self->kernel);
}

/* No prefetcher follows indices, and a kernel waits for each row in turn. The misses of scalar
 * loads overlap. */
static void touch_rows(const struct gather *self, const struct stream_args *call)
{
    const struct port_binding *data = &call->ports[self->data_port];
    const int32_t *offsets = call->ports[self->axes[0].offsets.port].base;

    for (int64_t row = 0; row < call->rows; row++) {
        const volatile char *first =
            (const char *)data->base + row * data->row_stride + offsets[row];

        for (int64_t at = 0; at < call->columns * data->column_stride; at += CACHE_LINE)
            (void)first[at];
    }
}

/* Runs the start of a tile, as far as the ports have one stride each way and the offsets fit. */
static void run_part(const struct job *job, struct tile part, struct stream_args *call)
{
    const struct gather *self = job->state;
    const struct gathered_axis *end = self->axes + self->axis_count;

    part = chain_bind(&self->chain, job->args, part, call->ports);
    call->rows = self->touched_rows ? min_of(part.rows, self->touched_rows) : part.rows;
    call->columns = part.columns;
    call->taps = self->axes[0].offsets.taps;
    call->ports[self->axes[0].weights_port].tap_stride = self->axes[0].weights_tap_stride;
    for (const struct gathered_axis *axis = self->axes; axis < end; axis++)
        gather_offsets_limit(&axis->offsets, call);
    for (const struct gathered_axis *axis = self->axes; axis < end; axis++)
        if (!gather_offsets_bind(job, &axis->offsets, call))
            return;
    if (self->touched_rows)
        touch_rows(self, call);
    kernel_call(&self->kernel, call);
}

static void run_tile(const struct job *job, struct tile tile)
{
    const struct gather *self = job->state;
    struct stream_args call;

    call.columns = 0;
    for (int i = 0; i < self->axis_count; i++)
        gather_offsets_forget(job, &self->axes[i].offsets);
    for (int64_t column = 0; column < tile.columns; column += call.columns)
        for (int64_t row = 0; row < tile.rows; row += call.rows)
            run_part(job,
                     (struct tile){tile.row + row, tile.column + column, tile.rows - row,
                                   tile.columns - column},
                     &call);
}

static void run(const struct job *job)
{
    const struct gather *self = job->state;

    for (int64_t item = job->first; item < job->end;)
        run_tile(job, tiling_take(&self->tiling, &item, job->end));
}

static void run_region(const struct job *job, const struct region *region)
{
    const struct gather *self = job->state;

    region_run_tiles(job, region, primitive_destination(job->desc), &self->view, run_tile);
}

static bool has_taps(const struct primitive_desc *desc, int slot, int64_t most)
{
    const struct memory_desc *indices = &desc->args[slot].memory;
    const struct memory_desc *weights = &desc->args[slot + 1].memory;

    return dtype_is_index(indices->dtype) && dtype_is_float(weights->dtype) &&
           memory_same_dims(weights, indices) && !weights->open[0] && weights->rank &&
           weights->dims[0] > 0 && weights->dims[0] <= most;
}

static bool second_axis_fits(const struct primitive_desc *desc)
{
    const struct gather_params *params = &desc->params.gather;

    if (!memory_is_present(&desc->args[GATHER_SECOND_INDICES].memory))
        return !memory_is_present(&desc->args[GATHER_SECOND_WEIGHTS].memory);
    return has_taps(desc, GATHER_INDICES, MOST_TAPS) &&
           has_taps(desc, GATHER_SECOND_INDICES, MOST_UNROLLED) &&
           desc->args[GATHER_INDICES].memory.rank == 2 &&
           desc->args[GATHER_SECOND_INDICES].memory.rank == 2 && params->second_axis >= 0 &&
           params->second_axis < desc->args[GATHER_DATA].memory.rank &&
           params->second_axis != params->axis;
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *data = &desc->args[GATHER_DATA].memory;
    const struct memory_desc *indices = &desc->args[GATHER_INDICES].memory;
    const struct memory_desc *result = primitive_destination(desc);
    int tap_axes = gather_tap_axes(desc);

    (void)inner_dims;
    REQUIRE(memory_is_present(data), "there is no data");
    REQUIRE(dtype_is_index(indices->dtype), "the indices are not s32 or s64");
    REQUIRE(desc->params.gather.axis >= 0 && desc->params.gather.axis < data->rank,
            "the axis is out of range");
    REQUIRE((!tap_axes || has_taps(desc, GATHER_INDICES, MOST_TAPS)) && second_axis_fits(desc),
            "the taps do not fit");
    REQUIRE(result->rank == data->rank - 1 + indices->rank - tap_axes,
            "the result has the wrong rank");
    for (int slot = 0; slot < GATHER_SLOTS; slot++)
        for (int own = 0;
             memory_is_present(&desc->args[slot].memory) && own < desc->args[slot].memory.rank;
             own++) {
            int axis = dependence_of(desc, slot, own).axis;

            REQUIRE(axis == WHOLE_AXIS ||
                        memory_dim(result, axis) == memory_dim(&desc->args[slot].memory, own),
                    "the result has the wrong size on axis %d", axis);
        }
    if (!memory_is_present(&desc->args[GATHER_SCALE].memory)) {
        REQUIRE(!memory_is_present(&desc->args[GATHER_ZERO].memory), "a zero goes with a scale");
        return RVG_OK;
    }
    REQUIRE(data->rank == 2 && desc->params.gather.axis == 0 && !tap_axes,
            "a scale goes with rows of a matrix");
    return validate_scaled_weights(desc, gather_scaled_slots(desc));
}

static const struct implementation by_offsets = {"gather", prepare, run, run_region};

const struct primitive_class gather_class = {
    GATHER_SLOTS, validate,
    (const struct implementation *const[]){&by_offsets, &scaled_gather, NULL}};
