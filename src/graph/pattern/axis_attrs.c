#include "graph/pattern/axis_attrs.h"

#include <string.h>

#include "base/util.h"
#include "graph/pattern/formula.h"

enum neutral { ZERO, ONE, THE_AXIS, THE_SIZE };

static const struct axis_attr {
    const char *name;
    enum op_kind kind;
    enum neutral neutral;
} axis_attrs[] = {
    {"order", OP_StaticTranspose, THE_AXIS},
    {"starts", OP_Slice, ZERO},
    {"sizes", OP_Slice, THE_SIZE},
    {"steps", OP_Slice, ONE},
    {"pads_begin", OP_Pad, ZERO},
    {"pads_end", OP_Pad, ZERO},
};

static const struct axis_attr *find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(axis_attrs); i++)
        if (strcmp(axis_attrs[i].name, name) == 0)
            return &axis_attrs[i];
    return NULL;
}

bool attr_takes_ellipsis(const struct kind_set *kinds, const char *name)
{
    const struct axis_attr *attr = find(name);

    return attr && kind_set_count(kinds) == 1 && kind_set_has(kinds, attr->kind);
}

struct dims unchanged_axes(const char *name, const struct node *list, const rvg_tensor_desc *input)
{
    const struct axis_attr *attr = find(name);
    int first = (int)list_run_index(list), count = input->rank + 1 - (int)list->children.count;
    struct dims entries = {0};

    for (int axis = first; attr && axis < first + count && axis < input->rank; axis++) {
        const int64_t neutrals[] = {
            [ZERO] = 0, [ONE] = 1, [THE_AXIS] = axis, [THE_SIZE] = input->dims[axis]};

        entries.items[entries.count++] = neutrals[attr->neutral];
    }
    return entries;
}
