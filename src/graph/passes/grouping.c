#include "graph/passes/grouping.h"

#include <stdlib.h>

#include "graph/list.h"
#include "graph/pattern/rule.h"
#include "graph/scan.h"

#define POSITION_GAP (UINT64_C(1) << 24)

static rvg_status ask_backend(struct arena *arena, const struct backend_hooks *backend,
                              struct group *group)
{
    if (group->op->kind == OP_End || group->op->kind == OP_Wildcard) {
        group->unsupported = "the caller runs it";
        return RVG_OK;
    }
    rvg_status status = backend->supports(backend->user, group->op);

    if (status != RVG_UNSUPPORTED)
        return status;
    return ALLOCATED(group->unsupported = arena_printf(arena, "%s", rvg_last_error()));
}

/* A scan runs as a whole, so the backend takes all of it or nothing. */
static rvg_status group_scan(struct arena *arena, struct grouping *grouping, const struct op *end)
{
    static const struct rule scan = {{.name = "scan"}};
    struct group *host = &grouping->groups[end->id];

    host->rule = &scan;
    for (const struct op *op = scan_begin_of(end); op != end; op = op->next) {
        struct group *guest = &grouping->groups[op->id];

        if (guest->unsupported && !host->unsupported)
            RVG_TRY(ALLOCATED(host->unsupported = arena_printf(arena, "%s: %s", op_label(op).text,
                                                               guest->unsupported)));
        grouping_absorb(grouping, host, guest);
    }
    return RVG_OK;
}

rvg_status grouping_create(struct arena *arena, const rvg_graph *graph,
                           const struct backend_hooks *backend, struct grouping **grouping)
{
    size_t rank = 0;

    RVG_TRY(NEW(arena, *grouping, 1));
    RVG_TRY(NEW(arena, (*grouping)->groups, graph->ops.count));
    FOR_EACH_OP (op, graph) {
        struct group *group = &(*grouping)->groups[op->id];

        *group =
            (struct group){op, rank, .leader = group, .size = 1, .position = rank * POSITION_GAP};
        rank++;
        DL_APPEND((*grouping)->first, group);
        RVG_TRY(NEW(arena, group->misses, op->input_count));
        RVG_TRY(ask_backend(arena, backend, group));
        if (op->kind == OP_ScanEnd)
            RVG_TRY(group_scan(arena, *grouping, op));
    }
    return RVG_OK;
}

static struct group *last_of(const struct grouping *grouping, struct op *const *ops, size_t count)
{
    struct group *last = group_of(grouping, ops[0]);

    for (size_t i = 1; i < count; i++)
        if (group_of(grouping, ops[i])->position > last->position)
            last = group_of(grouping, ops[i]);
    return last;
}

/* Queues the groups that read `op` and stand before `end`. They will move, which a SetExtent may
 * not. */
static bool visit_readers(struct grouping *grouping, const struct op *op, uint64_t end,
                          const struct op **through)
{
    for (size_t i = 0; i < op->output_count; i++)
        FOR_EACH_READER (reader, op->outputs[i]) {
            struct group *group = group_of(grouping, reader->op);

            if (reader->op->is_matched && !op->is_matched) {
                *through = op;
                return false;
            }
            if (reader->op->is_matched || group->position > end || group->visit == grouping->visit)
                continue;
            if (grouping->overtaken_count == MAX_CYCLE_SEARCH || reader->op->kind == OP_SetExtent)
                return false;
            group->visit = grouping->visit;
            grouping->overtaken[grouping->overtaken_count++] = group;
        }
    return true;
}

bool grouping_can_merge(struct grouping *grouping, struct op *const *ops, size_t count,
                        const struct op **through)
{
    uint64_t end = last_of(grouping, ops, count)->position;

    *through = NULL;
    grouping->visit++;
    grouping->overtaken_count = 0;
    for (size_t i = 0; i < count; i++)
        if (ops[i]->kind == OP_SetExtent || !visit_readers(grouping, ops[i], end, through))
            return false;
    for (size_t i = 0; i < grouping->overtaken_count; i++)
        for (struct group *member = grouping->overtaken[i]; member; member = member->next_member)
            if (!visit_readers(grouping, member->op, end, through))
                return false;
    return true;
}

/* Gives positions to the `count` groups after `anchor`, and to as many more as makes room. Asking
 * for a gap of count squared keeps the amortised cost logarithmic (Dietz and Sleator, 1987). */
static void renumber_after(struct group *anchor, size_t count)
{
    struct group *end = anchor->next;

    for (size_t i = 0; i < count; i++)
        end = end->next;
    for (; end && end->position - anchor->position <= (count + 1) * (count + 1); end = end->next)
        count++;
    uint64_t gap = end ? (end->position - anchor->position) / (count + 1) : POSITION_GAP;

    for (struct group *group = anchor->next; group != end; group = group->next)
        group->position = group->prev->position + gap;
}

static int compare_positions(const void *left, const void *right)
{
    uint64_t a = (*(struct group *const *)left)->position,
             b = (*(struct group *const *)right)->position;

    return (a > b) - (a < b);
}

void grouping_merge(struct grouping *grouping, struct op *const *ops, size_t count,
                    const struct rule *rule)
{
    struct group *host = last_of(grouping, ops, count);

    host->rule = rule;
    for (size_t i = 0; i < count; i++)
        if (ops[i] != host->op)
            grouping_absorb(grouping, host, group_of(grouping, ops[i]));
    qsort(grouping->overtaken, grouping->overtaken_count, sizeof(struct group *),
          compare_positions);
    for (size_t i = grouping->overtaken_count; grouping->first && i-- > 0;) {
        DL_DELETE(grouping->first, grouping->overtaken[i]);
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the list still holds the host */
        DL_APPEND_ELEM(grouping->first, host, grouping->overtaken[i]);
    }
    renumber_after(host, grouping->overtaken_count);
}

void grouping_absorb(struct grouping *grouping, struct group *host, struct group *guest)
{
    DL_DELETE(grouping->first, guest);
    host->size += guest->size;
    for (struct group *member = guest, *next; member; member = next) {
        next = member->next_member;
        member->leader = host;
        member->next_member = host->next_member;
        host->next_member = member;
    }
}
