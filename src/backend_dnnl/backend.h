/* The backend as the graph layer sees it, and the passes that it adds. */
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

/* Computes the ops whose inputs are all constant. */
rvg_status fold_constants(struct partitioning *state);

/* Moves constant batch-norm statistics into the weights of the convolution before them, or else
 * into elementwise arithmetic. */
rvg_status fold_batch_norms(struct partitioning *state);

/* Swaps the halves of a rotary embedding by addressing. */
rvg_status address_rotations(struct partitioning *state);

/* Makes one GroupNorm of an instance norm between two reshapes. */
rvg_status restore_group_norms(struct partitioning *state);

/* Lets a product broadcast the matrices that the graph repeats for it. */
rvg_status group_queries(struct partitioning *state);

#endif
