/* Lowering: from ops to steps. It reads the ops alone, never the rule that grouped them, and runs
 * one by one whatever it cannot fuse. */
#ifndef BACKEND_DNNL_LOWER_H
#define BACKEND_DNNL_LOWER_H

#include "backend_dnnl/runtime/executable.h"
#include "graph/ir.h"

struct lowering_request {
    rvg_context *context;
    struct target target;
    const rvg_graph *graph;    /* with known shapes, supported ops and End ops */
    const rvg_ids *partitions; /* in execution order; null makes each op its own */
    size_t partition_count;
    const rvg_tensor_desc *outputs; /* one for each End; null takes the graph's own */
    /* For a graph that was cut out of another: its place there, and its ports' ids there. */
    size_t first_partition;
    const rvg_id *port_ids;
    bool is_temporary; /* it runs once, while the graph lives, so its constants need no keeping */
    const struct arithmetic *arithmetic; /* null takes the context's */
    bool is_quiet;                       /* it serves a pass, whose own lines its log would bury */
    /* For each partition, the extents of a tile along its loop's first and second tiled axis. An
     * extent of 0 is left to the cost rule. It is null if `partitions` is. */
    const int64_t (*tiles)[2];
};

rvg_status lower(const struct lowering_request *request, struct executable **executable);

/* If the graph has composite ops, points the request at a copy in which they are expanded. The
 * caller destroys the copy, also after a failure. */
rvg_status expand_request(struct arena *arena, struct lowering_request *request, rvg_graph **copy);

/* RVG_UNSUPPORTED, with the reason, unless the op can be lowered for the target. */
rvg_status check_lowerable(const struct target *target, const struct op *op);

#endif
