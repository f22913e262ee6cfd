#include "primitives/nest.h"

#include <string.h>

static bool continues(const struct nest_loop *outer, const struct nest_loop *inner)
{
    for (int tensor = 0; tensor < NEST_TENSORS; tensor++)
        if (outer->strides[tensor] != inner->count * inner->strides[tensor])
            return false;
    return true;
}

void nest_add(struct nest *nest, struct nest_loop loop)
{
    if (loop.count == 1)
        return;
    if (nest->depth && continues(&nest->loops[nest->depth - 1], &loop))
        loop.count *= nest->loops[--nest->depth].count;
    nest->loops[nest->depth++] = loop;
}

struct nest_loop nest_remove(struct nest *nest, int index)
{
    if (index < 0)
        return (struct nest_loop){.count = 1};
    struct nest_loop removed = nest->loops[index];

    nest->depth--;
    memmove(nest->loops + index, nest->loops + index + 1, (nest->depth - index) * sizeof removed);
    return removed;
}

int64_t nest_positions(const struct nest *nest)
{
    int64_t positions = 1;

    for (int i = 0; i < nest->depth; i++)
        positions *= nest->loops[i].count;
    return positions;
}

struct nest_cursor nest_seek(const struct nest *nest, int64_t position)
{
    struct nest_cursor cursor = {0};

    for (int i = nest->depth - 1; i >= 0 && position; i--) {
        const struct nest_loop *loop = &nest->loops[i];

        cursor.at[i] = position % loop->count;
        position /= loop->count;
        for (int tensor = 0; tensor < NEST_TENSORS; tensor++)
            cursor.offsets[tensor] += cursor.at[i] * loop->strides[tensor];
    }
    return cursor;
}

/* The one copy for callers that do not inline it. */
extern inline void nest_step(const struct nest *nest, struct nest_cursor *cursor);
