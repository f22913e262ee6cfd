/* Scans in formulas. The body is the ops that a formula adds between scan_begin and scan_end. Each
 * of those takes the scan's tensors, and leaves others in their place, as graph/scan.h tells. */
#ifndef GRAPH_EXPAND_SCAN_H
#define GRAPH_EXPAND_SCAN_H

#include "graph/expand/expansion.h"

struct scan {
    int64_t turns; /* it may be open, but is not the number 0 */
    bool is_reversed;
    size_t state_count, count; /* the states come first */
    struct tensor *tensors[MAX_INFERRED_OUTPUTS];
    struct tensor *token; /* set by scan_begin */
};

void scan_begin(struct expansion *e, struct scan *scan);
void scan_end(struct expansion *e, struct scan *scan);

#endif
