/* List scheduling. A step moves up if it can start sooner than those before it, and if there are
 * registers for its result all the way. */
#include "base/util.h"
#include "cpu/rv64/stream/pipeline.h"

/* How far up a step may move. A scalar gains little by it. */
enum { REACH = 40, SCALAR_REACH = 4 };

struct entry {
    int32_t position;    /* in the new order; 0 until it has one */
    int32_t users_left;  /* in its section, or too many to run out if it outlives that */
    int size;            /* vector registers that its result takes */
    int pressure;        /* vector registers in use after it, in the old order */
    int32_t follows;     /* a step that is no input, yet must stay before it */
    int32_t last_update; /* of an accumulator */
    int32_t awaits;      /* the step that it was last seen to wait for */
};

struct scheduler {
    struct layout *layout;
    struct entry *entries;
    struct pipeline pipeline;
    int registers;
};

static bool repeats_input(const struct step *step, int input)
{
    for (int i = 0; i < input; i++)
        if (step->inputs[i] == step->inputs[input])
            return true;
    return false;
}

static void measure(struct scheduler *s)
{
    struct layout *layout = s->layout;
    int32_t count = (int32_t)layout->steps.count;

    for (int32_t i = 1; i < count; i++) {
        const struct step *step = &layout->steps.items[i];
        int32_t released = (step->death + 1) / 2;
        int size = s->entries[i].size = step->op->updates ? 0 : registers_of(layout, step->op);

        s->entries[i].pressure += s->entries[i - 1].pressure + size;
        s->entries[max_of(i + 1, released)].pressure -= size;
        s->entries[i].users_left += released >= layout->ends[step->section] ? count : 0;
        for (int input = 0; input < OP_INPUTS; input++)
            s->entries[step->inputs[input]].users_left += !repeats_input(step, input);
        if (step->op->form == FORM_MERGE)
            s->registers = min_of(s->registers, VECTOR_REGISTERS - size);
    }
}

/* A port's accesses keep their order, and so do an accumulator's updates. */
static void chain_effects(struct scheduler *s)
{
    int32_t last_accesses[MAX_PORTS] = {0};

    for (int32_t i = 1; i < (int32_t)s->layout->steps.count; i++) {
        const struct step *step = &s->layout->steps.items[i];

        if (step->op->form != FORM_ACCESS && !step->op->updates)
            continue;
        int32_t *last = step->op->form == FORM_ACCESS
                            ? &last_accesses[step->op->port]
                            : &s->entries[accumulator_of(step)].last_update;

        s->entries[i].follows = *last;
        *last = i;
    }
}

/* How many more registers are in use once the step has run. */
static int growth_of(const struct scheduler *s, int32_t position)
{
    const struct step *step = &s->layout->steps.items[position];
    int growth = s->entries[position].size;

    for (int i = 0; i < OP_INPUTS; i++)
        if (!repeats_input(step, i) && s->entries[step->inputs[i]].users_left == 1 &&
            s->layout->steps.items[step->inputs[i]].section == step->section)
            growth -= s->entries[step->inputs[i]].size;
    return growth;
}

static bool is_pending(const struct scheduler *s, int32_t position)
{
    return position && !s->entries[position].position;
}

/* Most steps wait for many turns, so what holds one up is remembered. */
static bool is_ready(struct scheduler *s, int32_t position)
{
    struct entry *entry = &s->entries[position];

    if (is_pending(s, entry->awaits))
        return false;
    entry->awaits = is_pending(s, entry->follows) ? entry->follows : 0;
    for (int i = 0; i < OP_INPUTS; i++)
        if (is_pending(s, s->layout->steps.items[position].inputs[i]))
            entry->awaits = max_of(entry->awaits, s->layout->steps.items[position].inputs[i]);
    return !entry->awaits;
}

/* `first` is the earliest step that has no position yet. */
static int32_t choose_next(struct scheduler *s, int32_t first, int32_t end)
{
    int64_t soonest = INT64_MAX;
    int32_t best = first, passed = 0;
    int peak = 0;

    for (int32_t i = first; i < end && passed < REACH && soonest > s->pipeline.issue; i++) {
        const struct step *step = &s->layout->steps.items[i];

        if (s->entries[i].position)
            continue;
        if (is_ready(s, i) && (passed <= SCALAR_REACH || !op_is_scalar(step->op))) {
            int64_t start = pipeline_start(&s->pipeline, step);

            if (start < soonest && peak + growth_of(s, i) <= s->registers) {
                soonest = start;
                best = i;
            }
        }
        peak = max_of(peak, s->entries[i].pressure);
        passed++;
    }
    return best;
}

static void schedule_section(struct scheduler *s, enum section section)
{
    int32_t first = section_begin(s->layout, section), end = s->layout->ends[section];

    s->pipeline = pipeline_begin(s->layout);
    for (int32_t position = first; position < end; position++) {
        while (s->entries[first].position)
            first++;

        int32_t next = section == ENTRY ? first : choose_next(s, first, end);
        struct step *step = &s->layout->steps.items[next];
        int growth = growth_of(s, next);

        for (int32_t i = first; i < next; i++)
            s->entries[i].pressure += growth;
        for (int i = 0; i < OP_INPUTS; i++)
            s->entries[step->inputs[i]].users_left -= !repeats_input(step, i);
        s->entries[next].position = position;
        pipeline_issue(&s->pipeline, step);
    }
}

rvg_status schedule_steps(struct arena *arena, struct layout *layout)
{
    struct scheduler s = {layout, .registers = VECTOR_REGISTERS};
    struct step *ordered;

    RVG_TRY(NEW(arena, s.entries, layout->steps.count + 1));
    RVG_TRY(NEW(arena, ordered, layout->steps.count));
    measure(&s);
    chain_effects(&s);
    for (enum section section = 0; section < SECTION_COUNT; section++)
        if (section_size(layout, section))
            schedule_section(&s, section);
    for (size_t i = 0; i < layout->steps.count; i++) {
        struct step *step = &ordered[s.entries[i].position];

        *step = layout->steps.items[i];
        for (int input = 0; input < OP_INPUTS; input++)
            step->inputs[input] = s.entries[step->inputs[input]].position;
    }
    layout->steps.items = ordered;
    return RVG_OK;
}
