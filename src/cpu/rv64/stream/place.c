/* Decides where in the loop nest each op runs. */
#include "base/util.h"
#include "cpu/rv64/stream/code.h"

/* Scalars that may be held across a loop. The other registers are for addresses and temporaries. */
enum { HOISTED_X = 9, HOISTED_F = 26 };

struct op_placement {
    enum section section; /* the first in which its inputs are known */
    int deepest_user;     /* the most loops around a user, or -1 if it is not needed */
    bool floats;          /* it is not hoisted, but runs wherever a user does */
    int32_t instances[SECTION_COUNT];
};

struct placer {
    const struct code *code;
    struct arena *arena;
    rvg_status status;
    struct op_placement *placements;
    VEC(struct instance) instances; /* in order within each section */
};

static const int loops_around[SECTION_COUNT] = {
    [ENTRY] = 0, [OUTER] = 1, [BEFORE_TAPS] = 2, [TAPS] = 3, [BODY] = 2, [END] = 1};

static enum section section_of(const struct loop_layout *layout, const struct machine_op *op)
{
    if (op->variation & VARIES_AT_END)
        return END;
    if (op->variation & VARIES_BY_TAP)
        return TAPS;
    if (op->variation & (layout->down_rows ? VARIES_BY_ROW : VARIES_BY_COLUMN))
        return BODY;
    return op->variation ? OUTER : ENTRY;
}

/* Users come first, since the inputs of an op that stays in a loop may in turn be hoisted. */
static void choose_hoisted(struct placer *p, struct loop_layout *layout)
{
    int room[BANK_COUNT] = {[BANK_VECTOR] = layout->hoisted, [BANK_X] = HOISTED_X, HOISTED_F};

    for (size_t id = 0; id < p->code->ops.count; id++)
        p->placements[id] = (struct op_placement){section_of(layout, &p->code->ops.items[id]), -1};
    for (size_t id = p->code->ops.count; id-- > 1;) {
        const struct machine_op *op = &p->code->ops.items[id];
        struct op_placement *placement = &p->placements[id];
        int depth = loops_around[placement->section];

        if (op_has_effect(op))
            placement->deepest_user = depth;
        if (placement->deepest_user < 0)
            continue;
        if (placement->deepest_user > depth && !op->is_accumulator) {
            int *left = &room[op_is_scalar(op) ? op->bank : BANK_VECTOR];
            int needed = max_of(1, registers_of(layout, op));

            placement->floats = *left < needed;
            if (placement->floats)
                depth = placement->deepest_user;
            else
                *left -= needed;
        }
        for (int i = 0; i < OP_INPUTS; i++) {
            int *deepest = &p->placements[op->inputs[i]].deepest_user;

            *deepest = max_of(*deepest, depth);
        }
    }
    layout->hoisted -= room[BANK_VECTOR];
}

/* A constant or a loaded scalar, or a vector of one, is not worth a register between its uses. */
static bool is_trivial(const struct placer *p, const struct machine_op *op)
{
    if (!op->inputs[0])
        return op_is_scalar(op);
    return !op->inputs[1] && op_is_scalar(&p->code->ops.items[op->inputs[0]]);
}

/* Returns the instance that gives an op's result to a user in `section`. */
static int32_t place(struct placer *p, op_id id, enum section section)
{
    const struct machine_op *op = &p->code->ops.items[id];
    struct op_placement *placement = &p->placements[id];
    bool repeats = placement->floats && is_trivial(p, op);

    if (!id || p->status != RVG_OK)
        return 0;
    if (!placement->floats && placement->section != BODY)
        section = placement->section;
    else if (!placement->floats && (section == TAPS || placement->instances[BEFORE_TAPS]))
        section = BEFORE_TAPS;
    if (placement->instances[section] && !repeats)
        return placement->instances[section];

    struct instance instance = {op, .section = section};

    for (int i = 0; i < OP_INPUTS; i++)
        instance.inputs[i] = i && op->inputs[i] == op->inputs[i - 1]
                                 ? instance.inputs[i - 1]
                                 : place(p, op->inputs[i], section);
    if (p->status == RVG_OK)
        p->status = PUSH(p->arena, p->instances, instance);
    return placement->instances[section] = (int32_t)p->instances.count - 1;
}

/* Ops run in the order in which they were made, but a load, and what merely converts its elements,
 * waits for its first user. */
static bool waits(const struct placer *p, const struct machine_op *op)
{
    return !op_has_effect(op) && (!op->inputs[0] || op->is_accumulator ||
                                  (!op->inputs[1] && waits(p, &p->code->ops.items[op->inputs[0]])));
}

static void place_section(struct placer *p, enum section section)
{
    for (op_id id = 1; id < (op_id)p->code->ops.count; id++)
        if (p->placements[id].section == section && p->placements[id].deepest_user >= 0 &&
            !p->placements[id].floats && !waits(p, &p->code->ops.items[id]))
            place(p, id, section);
}

static rvg_status order_instances(const struct placer *p, struct loop_layout *layout)
{
    int32_t *positions, next = 1;

    RVG_TRY(NEW(p->arena, positions, p->instances.count));
    RVG_TRY(NEW(p->arena, layout->instances.items, p->instances.count));
    layout->instances.count = p->instances.count;
    layout->instances.items[0] = p->instances.items[0];
    for (enum section section = 0; section < SECTION_COUNT; section++) {
        for (size_t i = 1; i < p->instances.count; i++) {
            struct instance instance = p->instances.items[i];

            if (instance.section != section)
                continue;
            for (int input = 0; input < OP_INPUTS; input++)
                instance.inputs[input] = positions[instance.inputs[input]];
            positions[i] = next;
            layout->instances.items[next++] = instance;
        }
        layout->ends[section] = next;
    }
    return RVG_OK;
}

rvg_status place_instances(const struct code *code, struct arena *arena, struct loop_layout *layout)
{
    struct placer p = {code, arena};

    RVG_TRY(NEW(arena, p.placements, code->ops.count));
    RVG_TRY(PUSH(arena, p.instances, (struct instance){code->ops.items}));
    choose_hoisted(&p, layout);
    for (enum section section = TAPS; section < SECTION_COUNT; section++)
        place_section(&p, section);
    RVG_TRY(p.status);
    return order_instances(&p, layout);
}
