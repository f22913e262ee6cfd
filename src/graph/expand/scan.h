/* A scan runs its body once for each row of some sequences, and carries states from turn to turn.
 *
 * The body is the ops that a formula adds between scan_begin and scan_end. Each of those takes the
 * scan's tensors, and leaves others in their place:
 *
 *                  takes                    leaves
 *     scan_begin   the first states         the states as a turn finds them
 *                  sequences [turns, ...]   the turn's row of each
 *     scan_end     the next states          the last states
 *                  the turn's results       each stacked as [turns, ...]
 *
 * A body may read any earlier tensor, but only scan_end may read the body's. Scans do not nest. */
#ifndef GRAPH_EXPAND_SCAN_H
#define GRAPH_EXPAND_SCAN_H

#include "graph/expand/expansion.h"

struct scan {
    int64_t turns; /* it may be open, but is not the number 0 */
    bool is_reversed;
    size_t state_count, count; /* the states come first */
    struct tensor *tensors[MAX_INFERRED_OUTPUTS];
};

void scan_begin(struct expansion *e, struct scan *scan);
void scan_end(struct expansion *e, struct scan *scan);

#endif
