/* What lowering is asked to do. */
#ifndef BACKEND_DNNL_LOWER_REQUEST_H
#define BACKEND_DNNL_LOWER_REQUEST_H

#include <graph/partition.h>

#include "backend_dnnl/runtime/context.h"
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
    bool is_temporary; /* it runs once, while the graph lives, so constants are read in place */
    const struct arithmetic *arithmetic; /* null takes the context's */
    bool is_quiet;                       /* it logs nothing, as when a pass evaluates constants */
    /* For each partition, the extents of a tile along its loop's first and second tiled axis. An
     * extent of 0 is left to the cost rule. It is null if `partitions` is. */
    const int64_t (*tiles)[2];
    const struct executable *general; /* whose plan for one row this is, and whose ports it has */
};

/* Composite ops are partitioned as they are, and expanded only here, where their shapes are known.
 * If the graph has any, or is open, this points the request at a copy in which they are expanded.
 * The caller destroys the copy, also after a failure. */
rvg_status expand_request(struct arena *arena, struct lowering_request *request, rvg_graph **copy);

#endif
