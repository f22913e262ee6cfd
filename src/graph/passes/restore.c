/* Forming partitions that were chosen earlier. */
#include <string.h>

#include "graph/passes/grouping.h"
#include "graph/passes/pass.h"

rvg_status restore_partitions(struct partitioning *state, const rvg_ids *ops,
                              const char *const *patterns, const int64_t (*tiles)[2], size_t count)
{
    struct rule *rules;

    RVG_TRY(close_scans(state));
    RVG_TRY(grouping_create(&state->arena, state->graph, &state->backend, &state->grouping));
    RVG_TRY(NEW(&state->arena, rules, count));
    for (size_t i = 0; i < count; i++) {
        struct group *groups = state->grouping->groups;
        struct group *last = &groups[ops[i].items[ops[i].count - 1]];

        rules[i].info.name = patterns[i];
        memcpy(rules[i].tile, tiles[i], sizeof rules[i].tile);
        last->rule = &rules[i];
        for (size_t op = 0; op + 1 < ops[i].count; op++)
            if (groups[ops[i].items[op]].leader->size == 1) /* else it is in a scan */
                grouping_absorb(state->grouping, last, &groups[ops[i].items[op]]);
    }
    RVG_TRY(form_partitions(state));
    FOR_EACH (rvg_edge_info, edge, state->edges)
        edge->check = "a compiled file keeps no reasons";
    return RVG_OK;
}
