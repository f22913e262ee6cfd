#include "cpu/rv64/stream/code.h"

struct pairing {
    const struct loop_layout *single;
    struct instance *instances;
    int32_t count;
    int32_t *positions[2]; /* of each old instance, in either copy */
};

static void copy_instance(struct pairing *p, int32_t old, enum section section, bool is_second)
{
    struct instance instance = p->single->instances.items[old];

    for (int i = 0; i < OP_INPUTS; i++)
        instance.inputs[i] = p->positions[is_second][instance.inputs[i]];
    instance.section = section;
    instance.is_second = is_second;
    p->positions[is_second][old] = p->count;
    if (section != PAIR)
        p->positions[true][old] = p->count;
    p->instances[p->count++] = instance;
}

rvg_status pair_instances(struct arena *arena, int32_t lag, struct loop_layout *layout)
{
    int32_t first = section_begin(layout, BODY), size = section_size(layout, BODY);
    struct pairing p = {layout};

    RVG_TRY(NEW(arena, p.instances, layout->instances.count + 2 * (size_t)size));
    RVG_TRY(NEW(arena, p.positions[false], layout->instances.count));
    RVG_TRY(NEW(arena, p.positions[true], layout->instances.count));
    for (int32_t old = 0; old < first; old++)
        copy_instance(&p, old, layout->instances.items[old].section, false);
    for (int32_t turn = 0; turn < size + lag; turn++) {
        if (turn < size)
            copy_instance(&p, first + turn, PAIR, false);
        if (turn >= lag)
            copy_instance(&p, first + turn - lag, PAIR, true);
    }
    for (int32_t old = first; old < (int32_t)layout->instances.count; old++)
        copy_instance(&p, old, layout->instances.items[old].section, false);
    layout->instances.items = p.instances;
    layout->instances.count = p.count;
    for (enum section section = PAIR; section < SECTION_COUNT; section++)
        layout->ends[section] += 2 * size;
    return RVG_OK;
}
