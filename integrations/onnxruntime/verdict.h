/* What is known of each node while the provider chooses its groups. */
#ifndef ONNXRUNTIME_VERDICT_H
#define ONNXRUNTIME_VERDICT_H

#include "onnxruntime/provider.h"

/* What a node's outputs depend on. */
enum origin { FROM_CONSTANTS, FROM_SHAPES, FROM_DATA };

struct verdict {
    const OrtNode *node;
    size_t place; /* among all */
    const char *type;
    struct values inputs; /* and after them, what its subgraphs read from outside */
    struct values outputs;
    enum origin origin;
    bool has_subgraphs;
    bool is_claimed;
    bool is_exported; /* something outside its group reads an output */
    bool is_alias;    /* its output is an input of its group, reshaped */

    /* Nodes that pass one another a value which cannot be a port, such as a sequence or a tensor of
     * doubles, are a bundle: they are taken in one group or not at all. Most have one node. */
    struct verdict *bundle; /* its first node */
    struct verdict *next;   /* in the bundle */

    /* A path from a claimed node through another's to a claimed one rises a level. So the claimed
     * nodes of one level can run as one. */
    size_t level;
    size_t latest_level; /* at which all its readers can still have its outputs */
};

struct verdicts {
    struct verdict **items; /* each after its producers */
    size_t count, capacity;
};

struct choice {
    const struct provider *provider;
    const OrtGraph *graph;
    struct arena arena;
    struct verdicts all;
    struct verdict *by_id;
};

/* Null for a value that is left out, or that no node gives. */
static inline struct verdict *producer_of(const struct choice *c, const OrtValueInfo *value)
{
    const OrtNode *node = NULL;
    size_t id;

    if (!value || ORT(ValueInfo_GetValueProducer, value, &node, NULL) != RVG_OK || !node)
        return NULL;
    return ORT(Node_GetId, node, &id) == RVG_OK ? &c->by_id[id] : NULL;
}

static inline enum origin origin_of(const struct choice *c, const OrtValueInfo *value)
{
    const struct verdict *producer = producer_of(c, value);

    if (producer)
        return producer->origin;
    return !value || is_constant(value) ? FROM_CONSTANTS : FROM_DATA;
}

/* trial.c: asks the importer about the bundle that begins with `first`. A failure tells why not. */
rvg_status try_bundle(const struct choice *c, const struct verdict *first);

/* payoff.c: whether a group would gain more time than entering it costs. */
bool pays_off(const struct choice *c, struct verdicts group);

#endif
