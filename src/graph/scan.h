/* A scan runs its body once for each row of some sequences, and carries states from turn to turn.
 * The body is the ops between a ScanBegin and its ScanEnd.
 *
 *                 takes                    gives
 *     ScanBegin                            a token, which has no elements
 *                 the first states         the states as a turn finds them
 *                 sequences [turns, ...]   the turn's row of each
 *     ScanEnd     the token
 *                 the next states          the last states
 *                 the turn's results       each stacked as [turns, ...]
 *
 * A conditional scan ends at the first turn that finds state 0 false. The rows of that turn and of
 * later ones have no values.
 *
 * A body may read any earlier tensor, but only ScanEnd may read what differs from turn to turn.
 * Scans do not nest. */
#ifndef GRAPH_SCAN_H
#define GRAPH_SCAN_H

#include "graph/ir.h"

enum { SCAN_TOKEN };

/* Of ScanBegin's outputs or ScanEnd's inputs. These then line up with the op's other side. */
static inline struct tensor *const *after_token(struct tensor *const *tensors)
{
    return tensors + SCAN_TOKEN + 1;
}

static inline struct op *scan_begin_of(const struct op *end)
{
    return end->inputs[SCAN_TOKEN]->producer;
}

/* It holds after close_scans. */
static inline struct op *scan_end_of(const struct op *begin)
{
    return begin->outputs[SCAN_TOKEN]->readers->op;
}

#endif
