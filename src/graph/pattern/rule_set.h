/* The rules of a context; include/graph/patterns.h states the contracts. Many threads may match
 * with a set that none is changing. */
#ifndef GRAPH_PATTERN_RULE_SET_H
#define GRAPH_PATTERN_RULE_SET_H

#include <graph/patterns.h>

#include "graph/backend_hooks.h"

enum { MAX_TILE_EXTENT = 1000000 };

struct pass;
struct rule_set;
struct rules;

/* Starts with the rules of patterns/, and an entry for each pass that has a summary. */
rvg_status rule_set_create(const rvg_allocator *allocator, const struct pass *passes, size_t count,
                           struct rule_set **set);

/* Starts with the rules of `base`, which must outlive it. Adding to it leaves `base` as it is. */
rvg_status rule_set_extend(const struct rule_set *base, struct rule_set **set);
void rule_set_destroy(struct rule_set *set);

/* `backend` checks the `replace` rules; null is for the shipped rules, which are trusted. */
rvg_status rule_set_add_text(struct rule_set *set, const struct backend_hooks *backend,
                             const char *source, const char *text, size_t length);
rvg_status rule_set_add_file(struct rule_set *set, const struct backend_hooks *backend,
                             const char *path);

rvg_status rule_set_enable(struct rule_set *set, const char *name, bool enabled);

bool rule_set_disables_pass(const struct rule_set *set, const char *name);

/* In the order they are tried, and then the passes. */
const rvg_rule_info *rule_set_list(const struct rule_set *set, size_t *count);
const struct rules *rule_set_rules(const struct rule_set *set);

#endif
