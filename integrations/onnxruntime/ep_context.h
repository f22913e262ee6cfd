/* EPContext nodes: groups that were saved ahead of time. One with fixed shapes is saved as an
 * archive, and any other as its ONNX submodel. */
#ifndef ONNXRUNTIME_EP_CONTEXT_H
#define ONNXRUNTIME_EP_CONTEXT_H

#include "onnxruntime/group.h"

bool is_our_context_node(const OrtNode *node);

/* Sets the group's `loaded` or its stated submodel. */
rvg_status read_context_node(struct group *group, const OrtGraph *graph, const OrtNode *node);

rvg_status write_context_node(struct group *group, struct selection selection, OrtNode **node);

#endif
