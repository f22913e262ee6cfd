/* List scheduling. An instance moves up if it can start sooner than those before it, and if there
 * are registers for its result all the way. */
#include "base/util.h"
#include "cpu/rv64/stream/pipeline.h"

/* How far up an instance may move. A scalar gains little by it. */
enum { REACH = 40, SCALAR_REACH = 4 };

struct entry {
    int32_t position;    /* in the new order; 0 until it has one */
    int32_t users_left;  /* in its section, or too many to run out if it outlives that */
    int size;            /* vector registers that its result takes */
    int pressure;        /* vector registers in use after it, in the old order */
    int32_t follows;     /* an instance that is no input, yet must stay before it */
    int32_t last_update; /* of an accumulator */
    int32_t awaits;      /* the instance that it was last seen to wait for */
};

struct list_scheduler {
    struct loop_layout *layout;
    struct entry *entries;
    struct pipeline pipeline;
    int registers;
};

static bool repeats_input(const struct instance *instance, int input)
{
    for (int i = 0; i < input; i++)
        if (instance->inputs[i] == instance->inputs[input])
            return true;
    return false;
}

static void measure(struct list_scheduler *s)
{
    struct loop_layout *layout = s->layout;
    int32_t count = (int32_t)layout->instances.count;

    for (int32_t i = 1; i < count; i++) {
        const struct instance *instance = &layout->instances.items[i];
        int32_t released = (instance->death + 1) / 2;
        int size = s->entries[i].size =
            instance->op->updates ? 0 : registers_of(layout, instance->op);

        s->entries[i].pressure += s->entries[i - 1].pressure + size;
        s->entries[max_of(i + 1, released)].pressure -= size;
        s->entries[i].users_left += released >= layout->ends[instance->section] ? count : 0;
        for (int input = 0; input < OP_INPUTS; input++)
            s->entries[instance->inputs[input]].users_left += !repeats_input(instance, input);
        if (instance->op->form == FORM_MERGE)
            s->registers = min_of(s->registers, VECTOR_REGISTERS - size);
    }
}

/* A port's accesses keep their order, and so do an accumulator's updates. */
static void chain_effects(struct list_scheduler *s)
{
    int32_t last_accesses[MAX_PORTS] = {0};

    for (int32_t i = 1; i < (int32_t)s->layout->instances.count; i++) {
        const struct instance *instance = &s->layout->instances.items[i];

        if (instance->op->form != FORM_ACCESS && !instance->op->updates)
            continue;
        int32_t *last = instance->op->form == FORM_ACCESS
                            ? &last_accesses[instance->op->port]
                            : &s->entries[accumulator_of(instance)].last_update;

        s->entries[i].follows = *last;
        *last = i;
    }
}

/* How many more registers are in use once the instance has run. */
static int growth_of(const struct list_scheduler *s, int32_t position)
{
    const struct instance *instance = &s->layout->instances.items[position];
    int growth = s->entries[position].size;

    for (int i = 0; i < OP_INPUTS; i++)
        if (!repeats_input(instance, i) && s->entries[instance->inputs[i]].users_left == 1 &&
            s->layout->instances.items[instance->inputs[i]].section == instance->section)
            growth -= s->entries[instance->inputs[i]].size;
    return growth;
}

static bool is_pending(const struct list_scheduler *s, int32_t position)
{
    return position && !s->entries[position].position;
}

/* Most instances wait for many turns, so what holds one up is remembered. */
static bool is_ready(struct list_scheduler *s, int32_t position)
{
    struct entry *entry = &s->entries[position];

    if (is_pending(s, entry->awaits))
        return false;
    entry->awaits = is_pending(s, entry->follows) ? entry->follows : 0;
    for (int i = 0; i < OP_INPUTS; i++)
        if (is_pending(s, s->layout->instances.items[position].inputs[i]))
            entry->awaits = max_of(entry->awaits, s->layout->instances.items[position].inputs[i]);
    return !entry->awaits;
}

/* `first` is the earliest instance that has no position yet. */
static int32_t choose_next(struct list_scheduler *s, int32_t first, int32_t end)
{
    int64_t soonest = INT64_MAX;
    int32_t best = first, passed = 0;
    int peak = 0;

    for (int32_t i = first; i < end && passed < REACH && soonest > s->pipeline.issue; i++) {
        const struct instance *instance = &s->layout->instances.items[i];

        if (s->entries[i].position)
            continue;
        if (is_ready(s, i) && (passed <= SCALAR_REACH || !op_is_scalar(instance->op))) {
            int64_t start = pipeline_start(&s->pipeline, instance);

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

static void schedule_section(struct list_scheduler *s, enum section section)
{
    int32_t first = section_begin(s->layout, section), end = s->layout->ends[section];

    s->pipeline = pipeline_begin(s->layout);
    for (int32_t position = first; position < end; position++) {
        while (s->entries[first].position)
            first++;

        int32_t next = section == ENTRY ? first : choose_next(s, first, end);
        struct instance *instance = &s->layout->instances.items[next];
        int growth = growth_of(s, next);

        for (int32_t i = first; i < next; i++)
            s->entries[i].pressure += growth;
        for (int i = 0; i < OP_INPUTS; i++)
            s->entries[instance->inputs[i]].users_left -= !repeats_input(instance, i);
        s->entries[next].position = position;
        pipeline_issue(&s->pipeline, instance);
    }
}

rvg_status schedule_instances(struct arena *arena, int registers, struct loop_layout *layout)
{
    struct list_scheduler s = {layout, .registers = registers};
    struct instance *ordered;

    RVG_TRY(NEW(arena, s.entries, layout->instances.count + 1));
    RVG_TRY(NEW(arena, ordered, layout->instances.count));
    measure(&s);
    chain_effects(&s);
    for (enum section section = 0; section < SECTION_COUNT; section++)
        if (section_size(layout, section))
            schedule_section(&s, section);
    for (size_t i = 0; i < layout->instances.count; i++) {
        struct instance *instance = &ordered[s.entries[i].position];

        *instance = layout->instances.items[i];
        for (int input = 0; input < OP_INPUTS; input++)
            instance->inputs[input] = s.entries[instance->inputs[input]].position;
    }
    layout->instances.items = ordered;
    return RVG_OK;
}
