/* The rules of a context: those of patterns/, and the caller's. See docs/patterns.md.
 * A change affects later partitioning only, and must not run at the same time as any. */
#ifndef GRAPH_PATTERNS_H
#define GRAPH_PATTERNS_H

#include "context.h"

typedef struct rvg_rule_info {
    const char *name;
    const char *kind;   /* "fuse", "replace", or "pass" for a rewrite that is written in C */
    const char *source; /* the file, or the name given with the text; empty for a pass */
    int line;
    int priority;
    bool enabled;
    const char *text; /* the `fuse` or `match` expression, or what the pass does */
} rvg_rule_info;

/* Adds every rule of a YAML file, or none. A rule replaces its namesake. Each `replace` rule is
 * checked numerically. A message starts with "file:line:column". */
RVG_API rvg_status rvg_context_add_patterns(rvg_context *context, const char *path);
RVG_API rvg_status rvg_context_add_pattern_text(rvg_context *context, const char *source,
                                                const char *text, size_t length);

RVG_API rvg_status rvg_context_enable_rule(rvg_context *context, const char *name, bool enabled);

/* The rules in the order they are tried, and then the passes. The array lives until the rules
 * change. */
RVG_API rvg_status rvg_context_rules(rvg_context *context, const rvg_rule_info **rules,
                                     size_t *count);

#endif
