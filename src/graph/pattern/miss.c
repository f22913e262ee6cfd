#include "graph/pattern/miss.h"

#include <inttypes.h>
#include <stdio.h>

#include "graph/literal.h"

static int merit(const struct miss *miss)
{
    if (!miss->rule)
        return 0;
    if (miss->check > CHECK_NUMBER)
        return 4;
    return miss->was_crossed ? 3 : 1 + (miss->check == CHECK_COMPLETE);
}

bool miss_is_closer(const struct miss *miss, const struct miss *than)
{
    if (merit(miss) != merit(than))
        return merit(miss) > merit(than);
    return miss->depth != than->depth ? miss->depth > than->depth : miss->check > than->check;
}

static const char *describe_kind(struct arena *arena, const struct miss *miss, const char *op)
{
    enum { MOST_NAMED = 4 };
    const struct kind_set *wanted = &miss->node->opening;
    bool is_far = miss->check == CHECK_REACH;
    char names[160] = "";

    if (kind_set_count(wanted) > MOST_NAMED)
        return is_far ? arena_printf(arena, "the rest of the pattern is not in reach of %s", op)
                      : arena_printf(arena, "the pattern has no place for %s there", op);
    for (size_t i = 0, length = 0; i < kind_set_count(wanted); i++)
        length += snprintf(names + length, sizeof names - length, "%s%s", i ? " | " : "",
                           op_schema(kind_set_member(wanted, i))->name);
    return arena_printf(arena, "it wants %s, and found %s%s", names,
                        is_far ? "none in reach of " : "", op);
}

static const char *describe_number(struct arena *arena, const struct miss *miss)
{
    double found;

    return literal_value(miss->tensor, &found)
               ? arena_printf(arena, "it wants the constant %.9g, and found %.9g",
                              miss->node->number, found)
               : arena_printf(arena, "it wants the constant %.9g, and found a tensor",
                              miss->node->number);
}

/* As a pattern spells it. A long list is cut short. */
static void format_attr(const rvg_attr *attr, char *text, size_t size)
{
    size_t length = 0;

    if (attr->type == RVG_ATTR_INT) {
        snprintf(text, size, "%" PRId64, attr->value.integer);
    } else if (attr->type == RVG_ATTR_FLOAT) {
        snprintf(text, size, "%.9g", attr->value.real);
    } else if (attr->type == RVG_ATTR_STRING) {
        snprintf(text, size, "%s", attr->value.string);
    } else {
        for (size_t i = 0; i < attr->count && length < size; i++)
            length += snprintf(text + length, size - length, "%s%.9g", i ? ", " : "[",
                               attr->type == RVG_ATTR_INTS ? (double)attr->value.integers[i]
                                                           : attr->value.reals[i]);
        if (length < size)
            snprintf(text + length, size - length, "%s]", length ? "" : "[");
    }
}

static const char *describe_attr(struct arena *arena, const struct miss *miss)
{
    char value[80];

    format_attr(op_attr(miss->op, miss->detail), value, sizeof value);
    return arena_printf(arena, "%s has another '%s': %s", op_label(miss->op).text, miss->detail,
                        value);
}

const char *miss_describe(struct arena *arena, const struct miss *miss)
{
    struct op_label label = miss->op ? op_label(miss->op) : (struct op_label){"an input"};
    const char *op = label.text;

    switch (miss->check) {
    case CHECK_COMPLETE: return arena_printf(arena, "the pattern ends before %s", op);
    case CHECK_KIND:
    case CHECK_REACH: return describe_kind(arena, miss, op);
    case CHECK_INPUTS: return arena_printf(arena, "%s has other inputs than the pattern gives", op);
    case CHECK_NUMBER: return describe_number(arena, miss);
    case CHECK_VARIABLE: return arena_printf(arena, "'%s' would be two tensors", miss->detail);
    case CHECK_SHAPE:
        return arena_printf(arena, "'%s' has another shape: %s", miss->detail,
                            rvg_desc_format(&miss->tensor->desc).text);
    case CHECK_DIMENSION:
        return arena_printf(arena, "an operand is no constant that equals '%s'", miss->detail);
    case CHECK_ATTRIBUTE: return describe_attr(arena, miss);
    case CHECK_CONDITION: return arena_printf(arena, "'%s' does not hold", miss->detail);
    case CHECK_TAKEN: return arena_printf(arena, "the rule '%s' took %s first", miss->detail, op);
    case CHECK_COUNT:
        return arena_printf(arena, "%s is past the most repetitions, %zu", op, miss->node->max);
    case CHECK_BROADCAST:
        return arena_printf(arena, "%s broadcasts it, and is left to its larger input", op);
    case CHECK_SUPPORT: return arena_printf(arena, "%s is not supported: %s", op, miss->detail);
    case CHECK_CYCLE: return arena_printf(arena, "it would make a cycle through %s", op);
    case CHECK_FIT: return miss->detail;
    default: return "the search is past its limit of steps";
    }
}
