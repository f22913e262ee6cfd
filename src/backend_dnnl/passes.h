/* The pipeline from a graph to its partitions. lower/lower.c has the rest of the way. */
#ifndef BACKEND_DNNL_PASSES_H
#define BACKEND_DNNL_PASSES_H

#include "graph/passes/pass.h"

extern const struct pass backend_passes[];
extern const size_t backend_pass_count;

#endif
