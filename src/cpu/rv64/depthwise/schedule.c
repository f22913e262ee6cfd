#include "cpu/rv64/depthwise/schedule.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"

enum { MAX_GROUPS = 32, NONE = -1, IN_USE = INT32_MAX };

/* How many actions after its last multiply a sum's register is best left alone. */
enum { LEAVING_ACTIONS = 12 };

/* One product of an input and a weight. They sort by the first three fields. */
struct term {
    int64_t phase, input, row, output, column;
};

/* Lists actions in an order that is right, and gives them registers. Time counts the actions. */
struct tile_scheduler {
    const struct tile_shape *shape;
    struct tile_schedule *schedule;
    rvg_status status;
    int64_t free_since[MAX_GROUPS];
    int sums[MAX_TILE];
};

static struct tile_scheduler begin(const struct tile_shape *shape, struct tile_schedule *schedule,
                                   int64_t reserved)
{
    struct tile_scheduler s = {shape, schedule};

    schedule->actions.count = 0;
    for (int group = 0; group < reserved; group++)
        s.free_since[group] = IN_USE;
    return s;
}

/* The bias and the weight that begin a sum stay as they are, so do not count as touched. */
static void add(struct tile_scheduler *s, struct action action)
{
    action.written = (uint32_t)(action.kind != STORE) << action.group;
    action.touched = 1U << action.group |
                     (action.kind == ACCUMULATE ? 1U << action.input | 1U << action.weight : 0);
    if (s->status == RVG_OK)
        s->status = PUSH(s->schedule->arena, s->schedule->actions, action);
}

/* Takes the one that has been free for longest. A tile is so small that there is one. */
static int take_group(struct tile_scheduler *s)
{
    int best = 0;

    for (int group = 1; group < s->shape->groups; group++)
        if (s->free_since[group] < s->free_since[best])
            best = group;
    s->free_since[best] = IN_USE;
    return best;
}

static void release(struct tile_scheduler *s, int group, int delay)
{
    s->free_since[group] = (int64_t)s->schedule->actions.count + delay;
}

static int load(struct tile_scheduler *s, enum action_kind kind, int64_t row, int64_t position)
{
    int group = take_group(s);

    add(s, (struct action){kind, group, .row = (int)row, .position = position});
    return group;
}

static int load_input(struct tile_scheduler *s, const struct term *term)
{
    int group = load(s, LOAD_INPUT, term->row, term->input);

    if (depthwise_takes_bytes(s->shape->desc->op))
        add(s, (struct action){WIDEN, group});
    return group;
}

static void add_epilogue(struct tile_scheduler *s, int group, int64_t output)
{
    for (int stage = 0; stage < s->shape->stages; stage++)
        add(s, (struct action){EPILOGUE, group, .position = stage});
    add(s, (struct action){STORE, group, .position = output});
    release(s, group, LEAVING_ACTIONS);
}

/* Reordering for an in-order core */

enum { ARITHMETIC, MEMORY, LOOKAHEAD = 24 };

/* In cycles: how long an action keeps its unit for each register, and until its result can be read.
 */
static const struct timing {
    int unit, busy, latency;
} timings[] = {
    [LOAD_INPUT] = {MEMORY, 2, 4},     [LOAD_WEIGHT] = {MEMORY, 2, 4},
    [BEGIN] = {ARITHMETIC, 1, 4},      [BEGIN_PRODUCT] = {ARITHMETIC, 1, 5},
    [ACCUMULATE] = {ARITHMETIC, 1, 5}, [EPILOGUE] = {ARITHMETIC, 1, 4},
    [WIDEN] = {ARITHMETIC, 1, 4},      [STORE] = {MEMORY, 4, 0},
};

struct clock {
    int64_t issue, units[2], groups[MAX_GROUPS]; /* when each is next free or ready */
};

static int64_t start_of(const struct clock *clock, const struct action *action)
{
    int64_t start = max_of(clock->issue, clock->units[timings[action->kind].unit]);

    start = max_of(start, clock->groups[action->group]);
    if (action->kind != ACCUMULATE)
        return start;
    return max_of(start, max_of(clock->groups[action->input], clock->groups[action->weight]));
}

/* The action that can start soonest, among those that depend on none before them. */
static struct action *soonest(const struct clock *clock, struct action *first,
                              const struct action *end)
{
    struct action *best = first;
    int64_t best_start = INT64_MAX;
    int64_t earliest = max_of(clock->issue, min_of(clock->units[ARITHMETIC], clock->units[MEMORY]));
    uint32_t written = 0, touched = 0;

    for (struct action *action = first;
         action < end && action < first + LOOKAHEAD && best_start > earliest; action++) {
        if (!(action->touched & written) && !(action->written & touched) &&
            start_of(clock, action) < best_start) {
            best = action;
            best_start = start_of(clock, action);
        }
        written |= action->written;
        touched |= action->touched;
    }
    return best;
}

static rvg_status end(const struct tile_scheduler *s)
{
    struct clock clock = {0};
    int64_t registers = MAX_GROUPS / s->shape->groups;

    FOR_EACH (struct action, slot, s->schedule->actions) {
        struct action *found =
            soonest(&clock, slot, s->schedule->actions.items + s->schedule->actions.count);
        struct action action = *found;
        const struct timing *timing = &timings[action.kind];
        int64_t start = start_of(&clock, &action);

        memmove(slot + 1, slot, (found - slot) * sizeof action);
        *slot = action;
        clock.issue = start + 1;
        clock.units[timing->unit] = start + timing->busy * registers;
        clock.groups[action.group] = start + timing->latency;
    }
    return s->status;
}

/* Terms */

static int by_input(const void *left, const void *right)
{
    const struct term *a = left, *b = right;

    if (a->phase != b->phase)
        return a->phase < b->phase ? -1 : 1;
    if (a->input != b->input)
        return a->input < b->input ? -1 : 1;
    if (a->row != b->row)
        return a->row < b->row ? -1 : 1;
    return a->output < b->output ? -1 : 1;
}

/* Outputs whose inputs differ modulo the dilation share none. With that as `phases`, each such set
 * is finished before the next begins. */
static rvg_status list_terms(const struct tile_shape *shape, int64_t rows, int64_t phases,
                             struct tile_schedule *schedule)
{
    const struct depthwise_desc *desc = shape->desc;
    int64_t origin = shape->first * desc->stride - desc->padding;

    schedule->terms.count = 0;
    for (int64_t output = 0; output < shape->outputs; output++)
        for (int64_t column = 0; column < desc->columns; column++) {
            int64_t input = output * desc->stride + column * desc->dilation;
            bool is_inside = origin + input >= 0 && origin + input < desc->inputs;

            for (int64_t row = 0; row < rows && is_inside; row++)
                RVG_TRY(PUSH(schedule->arena, schedule->terms,
                             (struct term){input % phases, input, row, output, column}));
        }
    if (schedule->terms.count)
        qsort(schedule->terms.items, schedule->terms.count, sizeof(struct term), by_input);
    return RVG_OK;
}

static bool is_last_of_input(const struct tile_schedule *schedule, const struct term *term)
{
    return term + 1 == schedule->terms.items + schedule->terms.count ||
           term[1].input != term->input || term[1].row != term->row;
}

/* With weights in registers */

bool weights_can_stay(const struct depthwise_desc *desc, int groups)
{
    const int bias = 1, inputs = 2, leaving = 1;

    return desc->rows <= MAX_RESIDENT_ROWS &&
           bias + desc->rows * desc->columns + desc->columns + leaving + inputs <= groups;
}

static void begin_sum(struct tile_scheduler *s, int64_t output)
{
    s->sums[output] = take_group(s);
    add(s, (struct action){BEGIN, s->sums[output]});
}

/* Where it can, a sum begins in the register of an input that nothing else needs. */
static void add_term(struct tile_scheduler *s, const struct term *term, int input)
{
    int weight = (int)(1 + term->row * s->shape->desc->columns + term->column);
    bool frees_input = is_last_of_input(s->schedule, term);

    if (s->sums[term->output] == NONE && frees_input) {
        s->sums[term->output] = input;
        add(s, (struct action){BEGIN_PRODUCT, input, .weight = weight});
        return;
    }
    if (s->sums[term->output] == NONE)
        begin_sum(s, term->output);
    add(s, (struct action){ACCUMULATE, s->sums[term->output], input, weight});
    if (frees_input)
        release(s, input, 0);
}

rvg_status schedule_resident(const struct tile_shape *shape, struct tile_schedule *schedule)
{
    const struct depthwise_desc *desc = shape->desc;
    struct tile_scheduler s = begin(shape, schedule, 1 + desc->rows * desc->columns);
    int terms_left[MAX_TILE] = {0}, input = NONE;

    RVG_TRY(list_terms(shape, desc->rows, desc->dilation, schedule));
    FOR_EACH (const struct term, term, schedule->terms)
        terms_left[term->output]++;
    for (int64_t output = 0; output < shape->outputs; output++) {
        s.sums[output] = NONE;
        if (!terms_left[output]) {
            begin_sum(&s, output);
            add_epilogue(&s, s.sums[output], output);
        }
    }
    FOR_EACH (const struct term, term, schedule->terms) {
        if (input == NONE)
            input = load_input(&s, term);
        add_term(&s, term, input);
        if (is_last_of_input(schedule, term))
            input = NONE;
        if (!--terms_left[term->output])
            add_epilogue(&s, s.sums[term->output], term->output);
    }
    return end(&s);
}

/* With sums in registers */

int64_t most_looping_outputs(const struct depthwise_desc *desc, int groups)
{
    const int inputs = 2;
    int64_t outputs = groups;

    while (outputs + min_of(desc->columns, (outputs - 1) * desc->stride / desc->dilation + 1) +
               inputs >
           groups)
        outputs--;
    return outputs;
}

/* The next output that uses the weight is the only one that could. */
static bool is_last_of_weight(const struct tile_shape *shape, const struct term *term)
{
    const struct depthwise_desc *desc = shape->desc;

    return term->output + 1 == shape->outputs ||
           (shape->first + 1) * desc->stride - desc->padding + term->input >= desc->inputs;
}

rvg_status schedule_window_row(const struct tile_shape *shape, struct tile_schedule *schedule)
{
    struct tile_scheduler s = begin(shape, schedule, shape->outputs);
    int64_t held_columns[MAX_GROUPS];
    int input = NONE;

    RVG_TRY(list_terms(shape, 1, 1, schedule));
    for (int group = 0; group < MAX_GROUPS; group++)
        held_columns[group] = NONE;
    FOR_EACH (const struct term, term, schedule->terms) {
        int weight = 0;

        if (input == NONE)
            input = load_input(&s, term);
        while (weight < MAX_GROUPS && held_columns[weight] != term->column)
            weight++;
        if (weight == MAX_GROUPS)
            weight = load(&s, LOAD_WEIGHT, 0, term->column);
        held_columns[weight] = term->column;
        add(&s, (struct action){ACCUMULATE, (int)term->output, input, weight});
        if (is_last_of_weight(shape, term)) {
            release(&s, weight, 0);
            held_columns[weight] = NONE;
        }
        if (is_last_of_input(schedule, term)) {
            release(&s, input, 0);
            input = NONE;
        }
    }
    return end(&s);
}

rvg_status schedule_epilogue(const struct tile_shape *shape, struct tile_schedule *schedule)
{
    struct tile_scheduler s = begin(shape, schedule, shape->outputs);

    for (int output = 0; output < shape->outputs; output++)
        add_epilogue(&s, output, output);
    return end(&s);
}
