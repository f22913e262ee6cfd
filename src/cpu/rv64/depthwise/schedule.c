#include "cpu/rv64/depthwise/schedule.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"

enum { MAX_GROUPS = 32, NONE = -1, IN_USE = INT32_MAX };

/* How many actions after its last multiply a sum's register is best left alone. */
enum { LEAVING_ACTIONS = 12 };

enum { ARITHMETIC, MEMORY };

/* Whose elements something is as wide as. */
enum width { ANY, OF_INPUT, OF_WEIGHT, OF_SUM, OF_OUTPUT };

/* An action needs the vector type `type`, and keeps its unit `busy` cycles for each register that a
 * strip of `data` fills. Its result can be read `latency` cycles after it starts. */
static const struct timing {
    uint8_t unit, type, data, busy, latency;
} timings[] = {
    [LOAD_INPUT] = {MEMORY, ANY, OF_INPUT, 2, 4},
    [WIDEN] = {ARITHMETIC, OF_INPUT, OF_WEIGHT, 1, 4},
    [LOAD_WEIGHT] = {MEMORY, ANY, OF_WEIGHT, 2, 4},
    [BEGIN] = {ARITHMETIC, OF_WEIGHT, OF_SUM, 1, 4},
    [BEGIN_PRODUCT] = {ARITHMETIC, OF_WEIGHT, OF_SUM, 1, 5},
    [ACCUMULATE] = {ARITHMETIC, OF_WEIGHT, OF_SUM, 1, 5},
    [STORE] = {MEMORY, ANY, OF_OUTPUT, 4, 0},
    [TO_FLOAT] = {ARITHMETIC, OF_SUM, OF_SUM, 2, 5},
    [SCALE] = {ARITHMETIC, OF_SUM, OF_SUM, 1, 6},
    [REQUANTIZE] = {ARITHMETIC, OF_WEIGHT, OF_SUM, 3, 8},
    [ADD_BIAS] = {ARITHMETIC, OF_SUM, OF_SUM, 1, 4},
    [NARROW] = {ARITHMETIC, OF_OUTPUT, OF_SUM, 2, 4},
    [NEGATE] = {ARITHMETIC, OF_OUTPUT, OF_OUTPUT, 1, 4},
    [APPLY_HIGH] = {ARITHMETIC, OF_OUTPUT, OF_OUTPUT, 1, 4},
    [APPLY_LOW] = {ARITHMETIC, OF_OUTPUT, OF_OUTPUT, 1, 4},
};

static int64_t bytes_of(const struct depthwise_desc *desc, enum width width)
{
    const struct depthwise_facts *facts = depthwise_facts(desc->op);

    return (int64_t[]){0, facts->input_bytes, facts->weight_bytes, facts->sum_bytes,
                       desc->output_bytes}[width];
}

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

static int group_registers(const struct tile_shape *shape)
{
    return shape->groups < MAX_GROUPS ? 2 : 1;
}

static int weight_group(const struct tile_shape *shape, const struct action *action)
{
    return action->weight >> (group_registers(shape) - 1);
}

/* The bias and the weight that begin a sum stay as they are, so do not count as touched. */
static void add(struct tile_scheduler *s, struct action action)
{
    action.element_bytes = (int)bytes_of(s->shape->desc, timings[action.kind].type);
    action.written = (uint32_t)(action.kind != STORE) << action.group;
    action.touched =
        1U << action.group |
        (action.kind == ACCUMULATE ? 1U << action.input | 1U << weight_group(s->shape, &action)
                                   : 0);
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

    add(s, (struct action){kind, group, .weight = group * group_registers(s->shape),
                           .row = (int)row, .position = position});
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
    for (int stage = 0; stage < s->shape->stage_count; stage++)
        add(s, (struct action){s->shape->stages[stage], group});
    add(s, (struct action){STORE, group, .position = output});
    release(s, group, LEAVING_ACTIONS);
}

/* Reordering for an in-order core */

enum { LOOKAHEAD = 24 };

struct clock {
    const struct tile_shape *shape;
    int64_t issue, units[2], groups[MAX_GROUPS]; /* when each is next free or ready */
    int64_t element_bytes;                       /* of the vector type */
};

/* A change of the vector type takes a cycle, so actions of one type gather. */
static int64_t start_of(const struct clock *clock, const struct action *action)
{
    int64_t start = max_of(clock->issue, clock->units[timings[action->kind].unit]);

    start += action->element_bytes && action->element_bytes != clock->element_bytes;
    start = max_of(start, clock->groups[action->group]);
    if (action->kind != ACCUMULATE)
        return start;
    return max_of(start, max_of(clock->groups[action->input],
                                clock->groups[weight_group(clock->shape, action)]));
}

static void advance(struct clock *clock, const struct action *action)
{
    const struct depthwise_desc *desc = clock->shape->desc;
    const struct timing *timing = &timings[action->kind];
    int64_t start = start_of(clock, action);

    clock->issue = start + 1;
    clock->units[timing->unit] = start + bytes_of(desc, timing->data) * timing->busy *
                                             group_registers(clock->shape) / bytes_of(desc, OF_SUM);
    clock->groups[action->group] = start + timing->latency;
    if (action->element_bytes)
        clock->element_bytes = action->kind == REQUANTIZE ? 1 : action->element_bytes;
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
    struct clock clock = {s->shape, .element_bytes = bytes_of(s->shape->desc, OF_WEIGHT)};

    FOR_EACH (struct action, slot, s->schedule->actions) {
        struct action *found =
            soonest(&clock, slot, s->schedule->actions.items + s->schedule->actions.count);
        struct action action = *found;

        memmove(slot + 1, slot, (found - slot) * sizeof action);
        *slot = action;
        advance(&clock, &action);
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

static int resident_weight(const struct tile_shape *shape, int64_t tap)
{
    int registers = group_registers(shape);

    return constant_groups(shape->desc) * registers +
           (int)tap * (depthwise_widens(depthwise_facts(shape->desc->op)) ? 1 : registers);
}

static int64_t resident_groups(const struct tile_shape *shape)
{
    return divide_up(resident_weight(shape, shape->desc->rows * shape->desc->columns),
                     group_registers(shape));
}

bool weights_can_stay(const struct tile_shape *shape)
{
    const int inputs = 2, leaving = 1;

    return shape->desc->rows <= MAX_RESIDENT_ROWS &&
           resident_groups(shape) + shape->desc->columns + leaving + inputs <= shape->groups;
}

rvg_status schedule_weights(const struct tile_shape *shape, struct tile_schedule *schedule)
{
    struct tile_scheduler s = begin(shape, schedule, 0);

    for (int64_t tap = 0; tap < shape->desc->rows * shape->desc->columns; tap++)
        add(&s,
            (struct action){LOAD_WEIGHT, .weight = resident_weight(shape, tap), .position = tap});
    return s.status;
}

static void begin_sum(struct tile_scheduler *s, int64_t output)
{
    s->sums[output] = take_group(s);
    add(s, (struct action){BEGIN, s->sums[output]});
}

/* Where it can, a sum begins in the register of an input that nothing else needs. */
static void add_term(struct tile_scheduler *s, const struct term *term, int input)
{
    int weight = resident_weight(s->shape, term->row * s->shape->desc->columns + term->column);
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
    struct tile_scheduler s = begin(shape, schedule, resident_groups(shape));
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

rvg_status schedule_beginning(const struct tile_shape *shape, struct tile_schedule *schedule)
{
    struct tile_scheduler s = begin(shape, schedule, 0);

    for (int output = 0; output < shape->outputs; output++)
        add(&s, (struct action){BEGIN, output});
    return s.status;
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
        add(&s,
            (struct action){ACCUMULATE, (int)term->output, input, weight * group_registers(shape)});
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
