/* Ops gathered into groups, which become the partitions. The groups are kept in an order that they
 * can execute in, so that the search for a cycle need look only between the ends of a match. */
#ifndef GRAPH_PASSES_GROUPING_H
#define GRAPH_PASSES_GROUPING_H

#include "graph/backend_hooks.h"
#include "graph/pattern/miss.h"

/* One for each live op. A group is its last op's record, which leads the others. */
struct group {
    struct op *op;
    size_t rank;             /* of the op among the live ops */
    const char *unsupported; /* why the backend does not take the op; null if it does */
    struct miss *misses;     /* one for each input of the op */
    struct group *leader, *next_member;

    /* Of a leader. */
    const struct rule *rule; /* a group of one op remains free for other rules */
    size_t size;
    struct group *prev, *next;
    uint64_t position; /* grows along the order */
    size_t visit;
};

enum { MAX_CYCLE_SEARCH = 2048 };

struct grouping {
    struct group *groups; /* by the ops' ids */
    struct group *first;
    size_t visit;
    /* Groups that read the last match but stand before its last op. Merging moves them after it. */
    struct group *overtaken[MAX_CYCLE_SEARCH];
    size_t overtaken_count;
};

/* Makes each scan a group, and each other live op. */
rvg_status grouping_create(struct arena *arena, const rvg_graph *graph,
                           const struct backend_hooks *backend, struct grouping **grouping);

static inline struct group *group_of(const struct grouping *grouping, const struct op *op)
{
    return grouping->groups[op->id].leader;
}

/* Whether these free ops, which are marked as matched, can run as one node. If not, `*through` is
 * an op outside them that depends on one and feeds another, or null if the search was too long. */
bool grouping_can_merge(struct grouping *grouping, struct op *const *ops, size_t count,
                        const struct op **through);

/* Follows a grouping_can_merge of the same ops that gave true. */
void grouping_merge(struct grouping *grouping, struct op *const *ops, size_t count,
                    const struct rule *rule);

/* Moves `guest` into `host`, which alone reads it. */
void grouping_absorb(struct grouping *grouping, struct group *host, struct group *guest);

#endif
