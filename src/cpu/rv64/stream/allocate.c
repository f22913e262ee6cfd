/* Linear-scan allocation of vector registers, in aligned groups. */
#include "base/util.h"
#include "cpu/rv64/stream/code.h"

/* The other x registers are for loop counts and addresses. */
enum { MOST_X = 20, MOST_F = 32 };

/* The loops, outermost first, by their first and last sections. */
static const enum section loops[][2] = {{OUTER, END}, {PAIR, BODY}, {TAPS, TAPS}};

/* A value that comes from outside a loop lives as long as the loop. */
static int32_t needed_until(const struct layout *layout, const struct step *value, int32_t user)
{
    enum section section = layout->steps.items[user].section;

    for (size_t i = 0; value->section < section && i < COUNT_OF(loops); i++)
        if (value->section < loops[i][0] && section >= loops[i][0] && section <= loops[i][1])
            return moment_after(layout->ends[loops[i][1]] - 1);
    return moment_of(user);
}

static void find_deaths(struct layout *layout)
{
    FOR_EACH (struct step, step, layout->steps)
        step->death = 0;
    for (int32_t user = 1; user < (int32_t)layout->steps.count; user++)
        for (int i = 0; i < OP_INPUTS; i++) {
            struct step *value = &layout->steps.items[layout->steps.items[user].inputs[i]];

            if (value != layout->steps.items)
                value->death = max_of(value->death, needed_until(layout, value, user));
        }
}

struct allocator {
    struct layout *layout;
    int32_t deaths[VECTOR_REGISTERS]; /* of what each register last held */
    int32_t x_deaths[MOST_X], f_deaths[MOST_F];
    bool merges; /* then v0 is for masks alone */
};

static void occupy(struct allocator *a, struct step *step, int first)
{
    step->reg = V0 + first;
    for (int i = 0; i < registers_of(a->layout, step->op); i++)
        a->deaths[first + i] = step->death;
}

static bool is_free(const struct allocator *a, int first, int count, int32_t moment)
{
    for (int i = first; i < first + count; i++)
        if (a->deaths[i] >= moment)
            return false;
    return first || !a->merges;
}

/* Small groups come from the bottom and others from the top, so that the small stay together. */
static bool take_group(struct allocator *a, struct step *step, int32_t moment)
{
    int count = registers_of(a->layout, step->op);
    bool small = step->op->bank == BANK_SINGLE || step->op->bytes < WORD;

    for (int i = 0; i < VECTOR_REGISTERS; i += count) {
        int first = small ? i : VECTOR_REGISTERS - count - i;

        if (is_free(a, first, count, moment)) {
            occupy(a, step, first);
            return true;
        }
    }
    return false;
}

/* A mask may live in v0 if no merge needs another there meanwhile. */
static bool may_live_in_v0(const struct allocator *a, int32_t mask)
{
    const struct step *steps = a->layout->steps.items;
    bool merges = false;

    for (int32_t i = mask + 1; moment_of(i) <= steps[mask].death; i++) {
        if (steps[i].op->form != FORM_MERGE)
            continue;
        if (steps[i].inputs[MERGE_MASK] != mask)
            return false;
        merges = true;
    }
    return merges && a->deaths[0] <= moment_of(mask);
}

/* Only groups of equal elements may overlap freely. */
static bool changes_width(const struct layout *layout, const struct step *step)
{
    for (int i = 0; i < OP_INPUTS; i++) {
        const struct op *input = layout->steps.items[step->inputs[i]].op;

        if (input->bank == BANK_VECTOR &&
            (step->op->bank != BANK_VECTOR || input->bytes != step->op->bytes))
            return true;
    }
    return false;
}

static bool allocate_fma(struct allocator *a, int32_t position)
{
    struct step *steps = a->layout->steps.items, *step = &steps[position];

    for (step->overwritten = FMA_ADDEND; step->overwritten >= 0; step->overwritten--) {
        const struct step *input = &steps[step->inputs[step->overwritten]];

        if (input->op->bank == BANK_VECTOR && input->death == moment_of(position)) {
            occupy(a, step, input->reg - V0);
            return true;
        }
    }
    step->overwritten = FMA_ADDEND;
    return take_group(a, step, moment_of(position));
}

/* Scalars are only counted here. */
static bool count_scalar(struct allocator *a, int32_t position)
{
    const struct step *step = &a->layout->steps.items[position];
    bool is_x = step->op->bank == BANK_X;
    int32_t *deaths = is_x ? a->x_deaths : a->f_deaths;

    for (int i = 0; i < (is_x ? MOST_X : MOST_F); i++)
        if (deaths[i] < moment_of(position)) {
            deaths[i] = step->death;
            a->layout->most_x = max_of(a->layout->most_x, is_x ? i + 1 : 0);
            return true;
        }
    return false;
}

static bool allocate_step(struct allocator *a, int32_t position)
{
    struct step *steps = a->layout->steps.items, *step = &steps[position];

    if (step->op->updates) {
        step->overwritten = FMA_ADDEND;
        step->reg = steps[accumulator_of(step)].reg;
        return true;
    }
    if (op_is_scalar(step->op))
        return count_scalar(a, position);
    if (!registers_of(a->layout, step->op))
        return true;
    if (step->op->form == FORM_FMA)
        return allocate_fma(a, position);
    if (step->op->bank == BANK_SINGLE && may_live_in_v0(a, position)) {
        occupy(a, step, 0);
        return true;
    }
    return take_group(
        a, step, changes_width(a->layout, step) ? moment_of(position) : moment_after(position));
}

bool allocate_registers(struct layout *layout)
{
    struct allocator a = {layout};

    layout->most_x = 0;
    find_deaths(layout);
    FOR_EACH (const struct step, step, layout->steps)
        a.merges |= step->op->form == FORM_MERGE;
    for (int32_t position = 1; position < (int32_t)layout->steps.count; position++)
        if (!allocate_step(&a, position))
            return false;
    return true;
}
