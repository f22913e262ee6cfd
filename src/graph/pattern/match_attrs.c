/* An op's attributes against a pattern's. */
#include <string.h>

#include "graph/pattern/goal.h"

static int64_t from_front(int64_t axis, int rank)
{
    return axis < 0 && rank != RVG_UNKNOWN ? axis + rank : axis;
}

static bool has_axes(const struct op *op, const rvg_attr *wanted, int rank)
{
    uint32_t axes = 0;

    for (size_t i = 0; i < wanted->count; i++) {
        int64_t axis = from_front(wanted->value.integers[i], rank);

        if (axis < 0 || axis >= rank)
            return false;
        axes |= 1U << axis;
    }
    return axes == op->facts.axes;
}

/* An axis may be counted from either end. */
static bool has_attr(const struct op *op, const rvg_attr *wanted)
{
    const rvg_attr *attr = op_attr(op, wanted->name);
    int rank = op->input_count ? op->inputs[0]->desc.rank : 0;

    if (strcmp(wanted->name, "axes") == 0 && rank != RVG_UNKNOWN)
        return has_axes(op, wanted, rank);
    if (strstr(wanted->name, "axis"))
        return from_front(attr->value.integer, rank) == from_front(wanted->value.integer, rank);
    return attr_equal(attr, wanted);
}

static bool mentions(const struct node *node, const char *name)
{
    FOR_EACH (const struct attr_pattern, pattern, node->attrs)
        if (strcmp(pattern->attr.name, name) == 0)
            return true;
    return false;
}

/* A shape with variables is matched against the result, however the op spells it. */
static bool matches_result_shape(const struct node *node)
{
    FOR_EACH (const struct attr_pattern, pattern, node->attrs)
        if (pattern->formula && strcmp(pattern->attr.name, "shape") == 0)
            return true;
    return false;
}

/* A `replace` rule was checked with the defaults of the attributes that it leaves out. */
static const char *unchecked_attr(const struct op *op, const struct node *node)
{
    for (const struct attr_schema *attr = op_schema(op->kind)->attrs; attr->fallback.name; attr++) {
        const char *name = attr->fallback.name;
        bool affects_values = strcmp(name, "auto_broadcast") != 0 &&
                              strcmp(name, "keep_stats") != 0 &&
                              !(strcmp(name, "special_zero") == 0 && matches_result_shape(node));

        if (affects_values && !mentions(node, name) && !has_attr(op, &attr->fallback))
            return name;
    }
    return NULL;
}

bool match_attrs(struct matcher *m, const struct goal *goal)
{
    const struct op *op = goal->op;
    struct goal rest = *goal;

    while (rest.index < goal->node->attrs.count) {
        const struct attr_pattern *pattern = &goal->node->attrs.items[rest.index++];

        if (pattern->formula && pattern->attr.type != RVG_ATTR_FLOAT)
            return add_equation(m, (struct equation){op, pattern}, &rest);
        if (pattern->formula)
            return bind_variable(m, pattern->formula->variable,
                                 (struct binding){true, .number = op_float(op, pattern->attr.name)},
                                 &rest);
        if (!has_attr(op, &pattern->attr))
            return match_miss(m, (struct miss){CHECK_ATTRIBUTE, op, .detail = pattern->attr.name});
    }
    const char *unchecked = m->rule->replacement ? unchecked_attr(op, goal->node) : NULL;

    if (unchecked)
        return match_miss(m, (struct miss){CHECK_ATTRIBUTE, op, .detail = unchecked});
    return match_next(m, goal->next);
}
