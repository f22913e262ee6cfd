/* Attributes with an entry for each axis, in whose lists a bare `...` can stand. */
#ifndef GRAPH_PATTERN_AXIS_ATTRS_H
#define GRAPH_PATTERN_AXIS_ATTRS_H

#include "graph/pattern/rule.h"

bool attr_takes_ellipsis(const struct kind_set *kinds, const char *name);

/* What the bare `...` of an attribute's list stands for: the entries that leave the other axes of
 * `input` as they are. There are none if the list has no room for it. */
struct dims unchanged_axes(const char *name, const struct node *list, const rvg_tensor_desc *input);

#endif
