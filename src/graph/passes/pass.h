/* The pass manager and the passes. A backend lists those that it wants, and ends with
 * apply_fuse_rules and form_partitions. The graph must not change after apply_fuse_rules. */
#ifndef GRAPH_PASSES_PASS_H
#define GRAPH_PASSES_PASS_H

#include <graph/partition.h>

#include "base/log.h"
#include "graph/backend_hooks.h"
#include "graph/pattern/rule_set.h"

struct partition {
    rvg_partition_info info;
    rvg_ids live_ops; /* what lowering reads, in topological order */
    int64_t tile[2];  /* that its rule fixes, or 0 */
};

/* The caller fills the first four fields and zeroes the rest. They need to last only while the
 * passes run: the results hold no pointer into them. */
struct partitioning {
    const struct rule_set *rules; /* may be null with no_fusion */
    struct backend_hooks backend;
    const struct log *log;
    bool no_fusion;

    struct arena arena;
    rvg_graph *graph; /* a clone of the caller's, with End ops for its outputs */
    size_t caller_op_count;
    struct grouping *grouping;        /* from apply_fuse_rules to form_partitions */
    VEC(struct partition) partitions; /* in execution order */
    VEC(rvg_edge_info) edges;
    VEC(rvg_idle_rule) idle_rules;
};

struct pass {
    const char *name;
    rvg_status (*run)(struct partitioning *state);
    bool serves_fusion; /* so no_fusion leaves it out */
    /* What it does, if it is a rewrite. It is then listed among the rules, and can be switched off.
     */
    const char *summary;
};

/* Clones `graph` and runs the passes on the clone. Release `state` whether or not it succeeds. */
rvg_status run_passes(struct partitioning *state, const rvg_allocator *allocator,
                      const rvg_graph *graph, const struct pass *passes, size_t count);
void partitioning_release(struct partitioning *state);

/* False for End and Wildcard too. */
bool backend_takes(const struct partitioning *state, const struct op *op);

/* Removes the ops that no output depends on. */
rvg_status remove_dead_ops(struct partitioning *state);

/* Computes the ops whose inputs are all constant. */
rvg_status fold_constants(struct partitioning *state);

/* Moves constant batch-norm statistics into the weights of the convolution before them, or else
 * into elementwise arithmetic. */
rvg_status fold_batch_norms(struct partitioning *state);

/* Makes a constant Pad the padding of the convolution or pooling that reads it. */
rvg_status fold_pads(struct partitioning *state);

/* Makes the products and the softmax of a few queries over a cache one op. */
rvg_status form_attention(struct partitioning *state);

/* Cancels a Dequantize and a Quantize around views and max pooling. */
rvg_status keep_bytes(struct partitioning *state);

/* Gives each reader of a Dequantize its own, so that each can compute on the integers. */
rvg_status unshare_dequantizes(struct partitioning *state);

/* Checks each scan's brackets, and moves ahead of it the ops that are also read after it. */
rvg_status close_scans(struct partitioning *state);

rvg_status apply_replace_rules(struct partitioning *state);
rvg_status apply_fuse_rules(struct partitioning *state);

/* Makes each remaining op a partition, orders them all, and finds their ports and edges. */
rvg_status form_partitions(struct partitioning *state);

/* In place of all passes, for a graph whose live ops are those of `ops`, in that order. */
rvg_status restore_partitions(struct partitioning *state, const rvg_ids *ops,
                              const char *const *patterns, const int64_t (*tiles)[2], size_t count);

#endif
