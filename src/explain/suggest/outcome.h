/* Compiling a graph with more rules, to see what they do to the bytes that its steps move. */
#ifndef EXPLAIN_SUGGEST_OUTCOME_H
#define EXPLAIN_SUGGEST_OUTCOME_H

#include "backend_dnnl/compile.h"

struct partition_outcome {
    int64_t bytes;
    bool has_loop;
    /* Against the baseline, of the least set of partitions around it that has the same ops there.
     */
    int64_t saved_bytes;
};

/* Begin with zeros, and free it also after a failure. */
struct outcome {
    struct compilation compilation; /* owns the partitions, and keeps packed weights at hand */
    int64_t bytes;                  /* that all steps move */
    struct partition_outcome *partitions;
    size_t *partition_of; /* by the ids of live ops */
    bool splits_a_loop;   /* of the baseline */
};

static inline const rvg_partitions *outcome_partitions(const struct outcome *outcome)
{
    return outcome->compilation.partitions;
}

/* With the context's rules alone. */
rvg_status measure_baseline(rvg_context *context, const rvg_graph *graph, struct outcome *outcome);

/* With the rules of a YAML text as well. The context does not change. */
rvg_status measure_rules(const struct outcome *baseline, const char *yaml, struct outcome *outcome);

void outcome_free(struct outcome *outcome);

/* Whether this rule nominated the partition, and it has a loop and saves bytes. */
bool gains_at(const struct outcome *outcome, size_t partition, const char *rule);

/* Whether the rule gains somewhere and loses nowhere, and no loop was split. */
bool rule_pays(const struct outcome *outcome, const char *rule);

#endif
