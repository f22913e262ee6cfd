/* Top k. An item is a bundle of lines. Long ones are ranked one by one. Where k is small and lines
 * are short or lie side by side, each has a lane, in which a kernel keeps a sorted list. */
#include "base/dtype.h"
#include "cpu/pack.h"
#include "primitives/bundles.h"
#include "primitives/copy/copy.h"
#include "primitives/selection/ranking.h"
#include "primitives/validate.h"

enum { RESULT = TOP_K_SLOTS, ARGS };
enum { POSITION = TOP_K_SOURCE + 1, LISTS }; /* the kernels' other ports */
enum { MANY_STEPS, ONE_STEP, KERNELS }; /* the first keeps the lists in registers for a while */

enum { MOST_IN_LANES = 10, FEWEST_LANES = 8, SHORT_LINE = 256 };

/* Four runs of memory and the lists could overfill one set of L1. */
enum { STEPS_AT_ONCE = 3 };

/* The widths of bundles. The lists stay in L1, and so do lines that do not lie side by side. */
enum { LISTED_KEYS = 1024, BUNDLED_ELEMENTS = 2048, LANE_UNIT = 32 };

/* The key of 2^24. From there on, unequal integers may have equal keys. */
enum { INEXACT_KEY = 0x4b800000 };

struct top_k {
    int64_t width;
    int64_t listed; /* the length of each lane's list; 0 if lines are ranked one by one */
    int indices;    /* the argument that takes them */
    struct kernel insertions[KERNELS];
    struct ranking ranking;
};

/* Ranks integers by all their bits: a sort by the low word, and then a stable one by the high. */
static void rank_exactly(const struct job *job, const char *line, int64_t length,
                         const struct shortlist *list)
{
    rvg_dtype dtype = job->desc->args[TOP_K_SOURCE].memory.dtype;
    int64_t flip = job->desc->params.top_k.smallest ? -1 : 0;
    int64_t *by_high = list->entries, *by_low = by_high + length;

    for (int64_t i = 0; i < length; i++)
        by_low[i] = entry_of((int32_t)(dtype_read_index(dtype, line, i) ^ flip ^ INT32_MIN), i);
    entries_sort(by_low, length, 0, length);
    for (int64_t i = 0; i < length; i++)
        by_high[i] =
            entry_of(entry_key(dtype_read_index(dtype, line, entry_index(by_low[i])) ^ flip), i);
    entries_sort(by_high, length, 0, list->wanted);
    for (int64_t i = 0; i < list->wanted; i++)
        by_high[i] = by_low[entry_index(by_high[i])];
}

static char *element(const struct port_binding *port, int64_t line, int64_t position)
{
    return (char *)port->base + line * port->column_stride + position * port->row_stride;
}

static void rank_lines(const struct job *job, const struct short_stream_args *bundle, int64_t k)
{
    const struct top_k *top = job->state;

    for (int64_t line = 0; line < bundle->columns; line++) {
        const char *source = element(&bundle->ports[TOP_K_SOURCE], line, 0);
        struct shortlist list = {k, NO_THRESHOLD};

        ranking_collect(&top->ranking, job, source, bundle->rows, &list);
        entries_sort(list.entries, list.count, 0, k);
        if (dtype_is_index(job->desc->args[TOP_K_SOURCE].memory.dtype) &&
            (entry_key(list.entries[0]) >= INEXACT_KEY ||
             entry_key(list.entries[k - 1]) <= -INEXACT_KEY))
            rank_exactly(job, source, bundle->rows, &list);
        for (int64_t i = 0; i < k; i++)
            *(int64_t *)element(&bundle->ports[top->indices], line, i) =
                entry_index(list.entries[i]);
    }
}

/* The scratch holds the lanes' best keys, then their indices, then the second best keys, and so on.
 */
static void rank_in_lanes(const struct job *job, const struct short_stream_args *bundle, int64_t k)
{
    const struct top_k *top = job->state;
    const struct port_binding *indices = &bundle->ports[top->indices];
    int32_t *lists = (int32_t *)job->scratch;
    int64_t lanes = bundle->columns, spacing = indices->column_stride;
    struct short_stream_args walk = *bundle;

    for (int64_t i = 0; i < k; i++)
        for (int64_t lane = 0; lane < lanes; lane++)
            lists[2 * i * top->width + lane] = NO_THRESHOLD;
    walk.ports[POSITION] = (struct port_binding){.row_stride = 1};
    walk.ports[LISTS] = (struct port_binding){{lists}};
    advance_bundle(&walk, LISTS, &top->insertions[MANY_STEPS], walk.rows / STEPS_AT_ONCE,
                   STEPS_AT_ONCE);
    advance_bundle(&walk, LISTS, &top->insertions[ONE_STEP], walk.rows, 1);
    for (int64_t i = 0; i < k; i++) {
        const int32_t *found = lists + (2 * i + 1) * top->width, *end = found + lanes;

        for (char *to = element(indices, 0, i); found < end; to += spacing)
            *(int64_t *)to = *found++;
    }
}

static void copy_values(const struct short_stream_args *bundle, int64_t k, int64_t bytes)
{
    const struct port_binding *ports = bundle->ports;

    for (int64_t line = 0; line < bundle->columns; line++)
        for (int64_t i = 0; i < k; i++) {
            int64_t index = *(const int64_t *)element(&ports[TOP_K_INDICES], line, i);

            pack_element(element(&ports[RESULT], line, i),
                         element(&ports[TOP_K_SOURCE], line, index), bytes);
        }
}

static void run(const struct job *job)
{
    const struct top_k *top = job->state;
    const struct memory_desc *source = &job->desc->args[TOP_K_SOURCE].memory;
    int64_t k = job_dim(job, RESULT, source->rank - 1);
    struct short_stream_args bundle;

    for (int64_t item = job->first; k && item < job->end; item++) {
        bind_bundle(job, top->width, item, ARGS, &bundle);
        if (k > bundle.rows) {
            *job->fault = "k is greater than the length of its axis";
            return;
        }
        if (top->listed)
            rank_in_lanes(job, &bundle, k);
        else
            rank_lines(job, &bundle, k);
        if (top->indices != RESULT)
            copy_values(&bundle, k, dtype_bytes(source->dtype));
    }
}

static int64_t count_items(const struct job *job)
{
    const struct top_k *top = job->state;

    return count_bundles(job->desc, top->width, job->extents);
}

/* An element takes the first place whose key it beats, and those from there on move down. */
static void insert(struct expr *e, expr_id *list, int64_t length, expr_id key, expr_id index)
{
    for (expr_id *place = list, moving = key; place < list + 2 * length; place += 2) {
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): the list is full */
        expr_id held = place[0], held_index = place[1], wins = expr_binary(e, EXPR_LESS, held, key);

        place[0] = expr_binary(e, EXPR_MAX, held, moving);
        place[1] = expr_select(e, wins, index, held_index);
        moving = expr_binary(e, EXPR_MIN, held, moving);
        index = expr_select(e, wins, held_index, index);
    }
}

static rvg_status create_insertion(struct plan *plan, struct top_k *top, int kernel)
{
    struct expr e = {.arena = plan->kernels.arena};
    int64_t stride = add_bundle_port(&e, &plan->desc->args[TOP_K_SOURCE].memory);
    int64_t row = top->width * (int64_t)sizeof(int32_t);
    expr_id list[2 * MOST_IN_LANES];

    expr_port(&e, (struct port){RVG_S32, COLUMNS_BROADCAST, .is_index = true});
    expr_port(&e, (struct port){RVG_S32});
    for (int64_t i = 0; i < 2 * top->listed; i++)
        list[i] = expr_load(&e, LISTS, i * row);
    for (int64_t step = 0; step < (kernel == MANY_STEPS ? STEPS_AT_ONCE : 1); step++) {
        expr_id key = expr_load(&e, TOP_K_SOURCE, step * stride);

        if (!is_integer_byte(plan->desc->args[TOP_K_SOURCE].memory.dtype))
            key = ranking_key_of(&e, plan->desc->params.top_k, step * stride);
        else if (plan->desc->params.top_k.smallest)
            key = expr_with(&e, EXPR_MUL, key, -1);

        insert(&e, list, top->listed, key, expr_load(&e, POSITION, step));
    }
    for (int64_t i = 0; i < 2 * top->listed; i++)
        expr_store(&e, LISTS, i * row, list[i]);
    return stream_create(&plan->kernels,
                         &(struct stream_desc){"insertion", &e, ROW_BY_ROW, 0, top->width},
                         &top->insertions[kernel]);
}

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    const struct memory_desc *source = &desc->args[TOP_K_SOURCE].memory;
    int across = source->rank - 2;
    int64_t length = source->dims[across + 1], k = desc->args[RESULT].memory.dims[across + 1];
    bool has_values = memory_is_present(&desc->args[TOP_K_INDICES].memory);
    bool is_wide = dtype_is_index(source->dtype), side_by_side = source->strides[across] == 1;
    struct top_k *top;

    if (!stores_unchanged(desc, has_values ? source->dtype : RVG_S64))
        return DECLINE("it only copies");
    RVG_TRY(NEW(plan->kernels.arena, top, 1));
    plan->state = top;
    top->indices = has_values ? TOP_K_INDICES : RESULT;
    top->width = BUNDLED_ELEMENTS / (length + 1) + 1;
    if (!is_wide && k <= MOST_IN_LANES && source->dims[across] >= FEWEST_LANES &&
        (side_by_side || length <= SHORT_LINE)) {
        int64_t width = min_of(LISTED_KEYS / k, side_by_side ? LISTED_KEYS : top->width);

        top->listed = k;
        top->width = min_of(round_up(width, LANE_UNIT), source->dims[across]);
    }
    plan->items[0] = count_bundles(desc, top->width, NULL);
    if (!top->listed)
        return ranking_plan(plan, &top->ranking, desc->params.top_k, k,
                            is_wide ? 2 * length : min_of(4 * k, length));
    plan_reserve(plan, 2 * k * top->width * (int64_t)sizeof(int32_t));
    RVG_TRY(create_insertion(plan, top, MANY_STEPS));
    return create_insertion(plan, top, ONE_STEP);
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *source = &desc->args[TOP_K_SOURCE].memory;
    const struct memory_desc *result = primitive_destination(desc);
    const struct arg *indices = &desc->args[TOP_K_INDICES];
    bool fits = result == &desc->args[RESULT].memory && dtype_bytes(source->dtype) &&
                source->rank >= 2 && source->rank == result->rank &&
                source->dims[source->rank - 1] <= INT32_MAX;

    (void)inner_dims;
    if (memory_is_present(&indices->memory))
        fits &= indices->memory.dtype == RVG_S64 && indices->flags & ARG_WRITTEN &&
                memory_same_dims(&indices->memory, result);
    for (int axis = 0; fits && axis < source->rank - 1; axis++)
        fits = memory_dim(source, axis) == memory_dim(result, axis);
    REQUIRE(fits, "its arguments do not fit together");
    return RVG_OK;
}

static const struct implementation by_keys = {"ranking", prepare, run, .count_items = count_items};

const struct primitive_class top_k_class = {TOP_K_SLOTS, validate,
                                            (const struct implementation *const[]){&by_keys, NULL}};
