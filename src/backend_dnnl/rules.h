/* The rules of a context. */
#ifndef BACKEND_DNNL_RULES_H
#define BACKEND_DNNL_RULES_H

#include "backend_dnnl/runtime/context.h"
#include "graph/passes/pass.h"

/* They are loaded on first use. */
rvg_status context_rules(rvg_context *context, struct rule_set **rules);

/* A set for the caller to destroy, with the rules of a YAML text as well. */
rvg_status context_rules_with(rvg_context *context, const char *yaml, struct rule_set **rules);

#endif
