/* What the graph layer may ask of the backend: whether it supports an op, and to run a graph. */
#ifndef BACKEND_DNNL_HOOKS_H
#define BACKEND_DNNL_HOOKS_H

#include "backend_dnnl/runtime/context.h"
#include "graph/passes/pass.h"

struct backend_hooks backend_hooks_of(rvg_context *context);

#endif
