/* Linear-scan allocation of vector registers, in aligned groups. */
#include "base/util.h"
#include "cpu/rv64/stream/code.h"

/* The other x registers are for loop counts and addresses. */
enum { MOST_X = 20, MOST_F = 32 };

/* The loops, outermost first, by their first and last sections. */
static const enum section loops[][2] = {{OUTER, END}, {PAIR, BODY}, {TAPS, TAPS}};

/* A value that comes from outside a loop lives as long as the loop. */
static int32_t needed_until(const struct loop_layout *layout, const struct instance *value,
                            int32_t user)
{
    enum section section = layout->instances.items[user].section;

    for (size_t i = 0; value->section < section && i < COUNT_OF(loops); i++)
        if (value->section < loops[i][0] && section >= loops[i][0] && section <= loops[i][1])
            return moment_after(layout->ends[loops[i][1]] - 1);
    return moment_of(user);
}

static void find_deaths(struct loop_layout *layout)
{
    FOR_EACH (struct instance, instance, layout->instances)
        instance->death = 0;
    for (int32_t user = 1; user < (int32_t)layout->instances.count; user++)
        for (int i = 0; i < OP_INPUTS; i++) {
            struct instance *value =
                &layout->instances.items[layout->instances.items[user].inputs[i]];

            if (value != layout->instances.items)
                value->death = max_of(value->death, needed_until(layout, value, user));
        }
}

struct allocator {
    struct loop_layout *layout;
    int32_t deaths[VECTOR_REGISTERS]; /* of what each register last held */
    int32_t x_deaths[MOST_X], f_deaths[MOST_F];
    bool merges; /* then v0 is for masks alone */
};

static void occupy(struct allocator *a, struct instance *instance, int first)
{
    instance->reg = V0 + first;
    for (int i = 0; i < registers_of(a->layout, instance->op); i++)
        a->deaths[first + i] = instance->death;
}

static bool is_free(const struct allocator *a, int first, int count, int32_t moment)
{
    for (int i = first; i < first + count; i++)
        if (a->deaths[i] >= moment)
            return false;
    return first || !a->merges;
}

/* Small groups come from the bottom and others from the top, so that the small stay together. */
static bool take_group(struct allocator *a, struct instance *instance, int32_t moment)
{
    int count = registers_of(a->layout, instance->op);
    bool small = instance->op->bank == BANK_SINGLE || instance->op->bytes < a->layout->usual_bytes;

    for (int i = 0; i < VECTOR_REGISTERS; i += count) {
        int first = small ? i : VECTOR_REGISTERS - count - i;

        if (is_free(a, first, count, moment)) {
            occupy(a, instance, first);
            return true;
        }
    }
    return false;
}

/* A mask may live in v0 if no merge needs another there meanwhile. */
static bool may_live_in_v0(const struct allocator *a, int32_t mask)
{
    const struct instance *instances = a->layout->instances.items;
    bool merges = false;

    for (int32_t i = mask + 1; moment_of(i) <= instances[mask].death; i++) {
        if (instances[i].op->form != FORM_MERGE)
            continue;
        if (instances[i].inputs[MERGE_MASK] != mask)
            return false;
        merges = true;
    }
    return merges && a->deaths[0] <= moment_of(mask);
}

/* Only groups of equal elements may overlap freely. */
static bool changes_width(const struct loop_layout *layout, const struct instance *instance)
{
    for (int i = 0; i < OP_INPUTS; i++) {
        const struct machine_op *input = layout->instances.items[instance->inputs[i]].op;

        if (input->bank == BANK_VECTOR &&
            (instance->op->bank != BANK_VECTOR || input->bytes != instance->op->bytes))
            return true;
    }
    return false;
}

static bool allocate_fma(struct allocator *a, int32_t position)
{
    struct instance *instances = a->layout->instances.items, *instance = &instances[position];

    for (instance->overwritten = FMA_ADDEND; instance->overwritten >= 0; instance->overwritten--) {
        const struct instance *input = &instances[instance->inputs[instance->overwritten]];

        if (input->op->bank == BANK_VECTOR && input->death == moment_of(position)) {
            occupy(a, instance, input->reg - V0);
            return true;
        }
    }
    instance->overwritten = FMA_ADDEND;
    return take_group(a, instance, moment_of(position));
}

/* Scalars are only counted here. */
static bool count_scalar(struct allocator *a, int32_t position)
{
    const struct instance *instance = &a->layout->instances.items[position];
    bool is_x = instance->op->bank == BANK_X;
    int32_t *deaths = is_x ? a->x_deaths : a->f_deaths;

    for (int i = 0; i < (is_x ? MOST_X : MOST_F); i++)
        if (deaths[i] < moment_of(position)) {
            deaths[i] = instance->death;
            a->layout->most_x = max_of(a->layout->most_x, is_x ? i + 1 : 0);
            return true;
        }
    return false;
}

static bool allocate_instance(struct allocator *a, int32_t position)
{
    struct instance *instances = a->layout->instances.items, *instance = &instances[position];

    if (instance->op->updates) {
        instance->overwritten = FMA_ADDEND;
        instance->reg = instances[accumulator_of(instance)].reg;
        return true;
    }
    if (op_is_scalar(instance->op))
        return count_scalar(a, position);
    if (!registers_of(a->layout, instance->op))
        return true;
    /* These are the only readers of the value that they overwrite. */
    if (instance->op->keeps_tail || instance->op->form == FORM_HUGE_ANGLE) {
        instance->overwritten = FMA_ADDEND;
        occupy(a, instance, instances[accumulator_of(instance)].reg - V0);
        return true;
    }
    if (instance->op->form == FORM_FMA)
        return allocate_fma(a, position);
    if (instance->op->bank == BANK_SINGLE && may_live_in_v0(a, position)) {
        occupy(a, instance, 0);
        return true;
    }
    return take_group(a, instance,
                      changes_width(a->layout, instance) ? moment_of(position)
                                                         : moment_after(position));
}

bool allocate_registers(struct loop_layout *layout)
{
    struct allocator a = {layout};

    layout->most_x = 0;
    find_deaths(layout);
    FOR_EACH (const struct instance, instance, layout->instances)
        a.merges |= instance->op->form == FORM_MERGE;
    for (int32_t position = 1; position < (int32_t)layout->instances.count; position++)
        if (!allocate_instance(&a, position))
            return false;
    return true;
}

int registers_of(const struct loop_layout *layout, const struct machine_op *op)
{
    if (op->bank != BANK_VECTOR)
        return op->bank == BANK_SINGLE;
    return lmul_for(layout, op->bytes) > 0 ? 1 << lmul_for(layout, op->bytes) : 1;
}

int32_t section_size(const struct loop_layout *layout, enum section section)
{
    return layout->ends[section] - section_begin(layout, section);
}
