/* The provider of one session. */
#ifndef ONNXRUNTIME_PROVIDER_H
#define ONNXRUNTIME_PROVIDER_H

#include "onnxruntime/ort.h"

struct provider {
    OrtEp base;
    struct arena arena;
    const OrtLogger *logger;
    OrtKeyValuePairs *settings; /* the session's, with our options among them */
    rvg_context *context;
    rvg_context *probing; /* for the same target, without fusion or threads */
    bool saves, embeds;   /* EPContext nodes, and their content */
    bool takes_small_groups;
    bool has_compiled;
    const char *context_path; /* of the EPContext model; may be empty */
};

/* capability.c: tells ONNX Runtime which groups of nodes to hand over. */
rvg_status claim_nodes(const struct provider *provider, const OrtGraph *graph,
                       OrtEpGraphSupportInfo *support);

#endif
