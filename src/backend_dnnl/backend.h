/* The backend as the graph layer sees it. */
#ifndef BACKEND_DNNL_BACKEND_H
#define BACKEND_DNNL_BACKEND_H

#include "backend_dnnl/runtime/context.h"
#include "graph/passes/pass.h"

struct rvg_partitions {
    rvg_context *context;
    struct partitioning state;
};

/* hooks.c */
struct backend_hooks backend_hooks_of(rvg_context *context);

/* rules.c: the context's rules, loaded on first use. */
rvg_status context_rules(rvg_context *context, struct rule_set **rules);

/* partition.c */
extern const struct pass backend_passes[];
extern const size_t backend_pass_count;

#endif
