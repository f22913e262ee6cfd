#include "graph/pattern/formula.h"

#include <math.h>

#include "graph/literal.h"

bool is_formula(const struct node *node)
{
    enum op_kind kind = kind_set_member(&node->kinds, 0);
    size_t operands = node->children.count;

    if (node->type != NODE_OP && node->type != NODE_CHAIN)
        return node->type == NODE_NUMBER || node->type == NODE_VARIABLE ||
               node->type == NODE_MEASURE;
    FOR_EACH (const struct node *const, child, node->children)
        if (!is_formula(*child))
            return false;
    if (kind_set_count(&node->kinds) > 1 || node->attrs.count)
        return false;
    if (kind == OP_Negate)
        return operands == 1;
    return operands > 1 &&
           (kind == OP_Add || kind == OP_Subtract || kind == OP_Multiply || kind == OP_Divide);
}

uint32_t unbound_variables(const struct node *node, const struct binding *bindings)
{
    uint32_t unbound = 0;

    for (uint32_t left = node->variables; left; left &= left - 1)
        if (!bindings[__builtin_ctz(left)].is_bound)
            unbound |= left & -left;
    return unbound;
}

static double known(int64_t size)
{
    return size == RVG_UNKNOWN || dim_is_open(size) ? NAN : (double)size;
}

static double take_measure(const struct node *node, const struct tensor *tensor)
{
    if (!tensor)
        return NAN;
    double axis = node->number + (node->number < 0 ? tensor->desc.rank : 0);
    int64_t dim =
        axis >= 0 && axis < tensor->desc.rank ? tensor->desc.dims[(int)axis] : RVG_UNKNOWN;

    switch (node->measure) {
    case MEASURE_RANK: return known(tensor->desc.rank);
    case MEASURE_DIM: return known(dim);
    case MEASURE_LEAST: return dim_is_open(dim) ? 0 : known(dim);
    case MEASURE_ELEMENTS: return known(rvg_desc_elements(&tensor->desc));
    case MEASURE_READERS: return tensor->reader_count;
    default: return NAN;
    }
}

static double value_of(const struct binding *binding)
{
    double value = NAN;

    if (!binding->tensor)
        return binding->number;
    literal_value(binding->tensor, &value);
    return value;
}

double formula_value(const struct node *formula, const struct binding *bindings)
{
    switch (formula->type) {
    case NODE_NUMBER: return formula->number;
    case NODE_VARIABLE: return value_of(&bindings[formula->variable]);
    case NODE_MEASURE: return take_measure(formula, bindings[formula->variable].tensor);
    default: break;
    }
    enum op_kind kind = kind_set_member(&formula->kinds, 0);
    double value = formula_value(formula->children.items[0], bindings);

    for (size_t i = 1; i < formula->children.count; i++)
        value = calculate(kind, value, formula_value(formula->children.items[i], bindings));
    return kind == OP_Negate ? -value : value;
}

rvg_status formula_integer(const struct node *formula, const struct binding *bindings,
                           int64_t *integer)
{
    double value = formula_value(formula, bindings);

    if (formula->type == NODE_VARIABLE && bindings[formula->variable].open_dim) {
        *integer = bindings[formula->variable].open_dim;
        return RVG_OK;
    }
    if (!is_whole(value))
        return RVG_FAIL(RVG_UNSUPPORTED, "%g is no whole number", value);
    *integer = (int64_t)value;
    return RVG_OK;
}

static rvg_status append(struct dims *values, const int64_t *items, int count)
{
    if (values->count + count > RVG_MAX_RANK)
        return RVG_FAIL(RVG_UNSUPPORTED, "a list is past the limit of %d axes", RVG_MAX_RANK);
    for (int i = 0; i < count; i++)
        values->items[values->count++] = items[i];
    return RVG_OK;
}

rvg_status list_values(const struct node *list, const struct binding *bindings,
                       const struct dims *rest, struct dims *values)
{
    values->count = 0;
    FOR_EACH (const struct node *const, item, list->children) {
        struct dims part = {.count = 1};

        if ((*item)->type != NODE_RUN)
            RVG_TRY(formula_integer(*item, bindings, part.items));
        else
            part = (*item)->variable == NO_VARIABLE ? *rest : *bindings[(*item)->variable].run;
        RVG_TRY(append(values, part.items, part.count));
    }
    return RVG_OK;
}

size_t list_run_index(const struct node *list)
{
    size_t index = 0;

    while (index < list->children.count && list->children.items[index]->type != NODE_RUN)
        index++;
    return index;
}
