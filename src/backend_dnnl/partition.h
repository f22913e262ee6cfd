/* A graph after its passes, cut into partitions. */
#ifndef BACKEND_DNNL_PARTITION_H
#define BACKEND_DNNL_PARTITION_H

#include "backend_dnnl/runtime/context.h"
#include "graph/passes/pass.h"

struct rvg_partitions {
    rvg_context *context;
    struct partitioning state;
};

/* Cuts the same rewritten graph, with the same ids, by other `fuse` rules. */
rvg_status regroup_partitions(const rvg_partitions *old, const struct rule_set *rules,
                              rvg_partitions **partitions);

#endif
