/* The largest buffer goes first, into the lowest gap among those that are alive with it. That is
 * quadratic, so it is done for a batch of buffers at a time, around the earlier ones still alive.
 */
#include "backend_dnnl/memory/offsets.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"

enum { BATCH = 256 };

/* In the order of their offsets. */
struct placed {
    struct live_range items[2 * BATCH];
    size_t count;
};

static int64_t end_of(const struct live_range *range)
{
    return range->offset + round_up(range->bytes, RVG_ALIGNMENT);
}

static void place(struct placed *placed, struct live_range *range)
{
    size_t position = placed->count;

    range->offset = 0;
    FOR_EACH (const struct live_range, other, *placed) {
        if (other->offset >= end_of(range))
            break;
        if (other->first_step <= range->last_step && range->first_step <= other->last_step)
            range->offset = max_of(range->offset, end_of(other));
    }
    while (position > 0 && placed->items[position - 1].offset > range->offset)
        position--;
    memmove(&placed->items[position + 1], &placed->items[position],
            (placed->count++ - position) * sizeof *range);
    placed->items[position] = *range;
}

/* Forgets what ended before `step`, and joins neighbours in pairs if there is still no room. */
static void make_room(struct placed *placed, size_t step)
{
    size_t kept = 0;

    for (size_t i = 0; i < placed->count; i++)
        if (placed->items[i].last_step >= step)
            placed->items[kept++] = placed->items[i];
    placed->count = kept > BATCH ? (kept + 1) / 2 : kept;
    for (size_t i = 0; kept > BATCH && i < kept; i += 2) {
        struct live_range low = placed->items[i], high = placed->items[min_of(i + 1, kept - 1)];

        low.bytes = max_of(end_of(&low), end_of(&high)) - low.offset;
        low.last_step = max_of(low.last_step, high.last_step);
        low.first_step = 0;
        placed->items[i / 2] = low;
    }
}

static int largest_first(const void *left, const void *right)
{
    const struct live_range *a = *(struct live_range *const *)left,
                            *b = *(struct live_range *const *)right;

    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return a < b ? -1 : 1;
}

static rvg_status measure_live(struct arena *arena, const struct live_range *ranges, size_t count,
                               int64_t *most)
{
    size_t steps = 0;
    int64_t *change, live = 0;

    for (size_t i = 0; i < count; i++)
        steps = max_of(steps, ranges[i].last_step + 1);
    RVG_TRY(NEW(arena, change, steps + 1));
    for (size_t i = 0; i < count; i++) {
        change[ranges[i].first_step] += ranges[i].bytes;
        change[ranges[i].last_step + 1] -= ranges[i].bytes;
    }
    for (size_t step = 0; step < steps; step++) {
        live += change[step];
        *most = max_of(*most, live);
    }
    return RVG_OK;
}

rvg_status plan_memory(struct arena *arena, struct live_range *ranges, size_t count,
                       struct memory_plan *plan)
{
    struct placed *placed;
    int64_t total = 0;

    *plan = (struct memory_plan){0};
    for (size_t i = 0; i < count; i++)
        if ((total += ranges[i].bytes) > INT64_MAX / 4)
            return RVG_FAIL(RVG_UNSUPPORTED, "the intermediate tensors take more than 2^61 bytes");
    RVG_TRY(NEW(arena, placed, 1));
    for (size_t first = 0; first < count; first += BATCH) {
        struct live_range *batch[BATCH];
        size_t size = min_of(BATCH, count - first);

        for (size_t i = 0; i < size; i++)
            batch[i] = &ranges[first + i];
        qsort(batch, size, sizeof *batch, largest_first);
        make_room(placed, ranges[first].first_step);
        for (size_t i = 0; i < size; i++) {
            place(placed, batch[i]);
            plan->bytes = max_of(plan->bytes, end_of(batch[i]));
        }
    }
    return measure_live(arena, ranges, count, &plan->live_bytes);
}
