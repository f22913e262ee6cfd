/* Dimensions. Once the ops are matched, each entry of a shape or attribute that the pattern gives
 * with variables is an equation. Solving those binds the variables. */
#include <math.h>
#include <string.h>

#include "base/tensor_desc.h"
#include "graph/literal.h"
#include "graph/pattern/axis_attrs.h"
#include "graph/pattern/formula.h"
#include "graph/pattern/goal.h"

enum outcome { FAILED, WAITING, SOLVED };

/* Binds the one unknown of a formula such as `2 * h + 1`. It takes the formula for linear, and then
 * checks the answer. */
static enum outcome solve(struct matcher *m, const struct node *formula, double value)
{
    uint32_t unbound = unbound_variables(formula, m->bindings);

    if (unbound & (unbound - 1))
        return WAITING;
    if (unbound) {
        struct binding *binding = &m->bindings[__builtin_ctz(unbound)];

        *binding = (struct binding){true, .number = 0};
        double offset = formula_value(formula, m->bindings);

        binding->number = 1;
        binding->number = round((value - offset) / (formula_value(formula, m->bindings) - offset));
        if (!is_whole(binding->number) || binding->number < 0)
            return FAILED;
    }
    return formula_value(formula, m->bindings) == value ? SOLVED : FAILED;
}

static bool dims_equal(const struct dims *a, const struct dims *b)
{
    return a->count == b->count && memcmp(a->items, b->items, a->count * sizeof *a->items) == 0;
}

static bool bind_run(struct matcher *m, int variable, const struct dims *run)
{
    if (m->bindings[variable].is_bound)
        return dims_equal(m->bindings[variable].run, run);
    for (int i = 0; i < run->count; i++)
        if (run->items[i] < 0)
            return false;
    m->runs[variable] = *run;
    m->bindings[variable] = (struct binding){true, .run = &m->runs[variable]};
    return true;
}

/* A list as the graph has it, and how the pattern's entries are to be read. */
struct actual {
    struct dims values;
    const struct dims *rest; /* what a bare `...` must be; null lets it be anything */
    int rank;          /* if the entries are axes, which may be counted from the end; else 0 */
    bool has_wildcard; /* -1 stands for any size */
};

/* Only a variable by itself can stand for an open dimension, and it then has no number. */
static enum outcome bind_open_dim(struct matcher *m, const struct node *entry, int64_t dim)
{
    if (entry->type != NODE_VARIABLE)
        return FAILED;
    struct binding *binding = &m->bindings[entry->variable];

    if (!binding->is_bound)
        *binding = (struct binding){true, .number = NAN, .open_dim = dim};
    return binding->open_dim == dim ? SOLVED : FAILED;
}

static enum outcome solve_entry(struct matcher *m, const struct node *entry,
                                const struct actual *actual, int64_t value)
{
    if (entry->type == NODE_NUMBER && entry->number < 0)
        return actual->has_wildcard || entry->number + actual->rank == (double)value ? SOLVED
                                                                                     : FAILED;
    return dim_is_open(value) ? bind_open_dim(m, entry, value) : solve(m, entry, (double)value);
}

static enum outcome solve_list(struct matcher *m, const struct node *list,
                               const struct actual *actual)
{
    size_t place = list_run_index(list), count = list->children.count;
    struct dims run = {.count = actual->values.count + 1 - (int)count};
    enum outcome worst = SOLVED;

    if (place < count ? run.count < 0 : run.count != 1)
        return FAILED;
    for (size_t i = 0; i < count && worst != FAILED; i++) {
        const struct node *entry = list->children.items[i];
        const int64_t *values = actual->values.items + (i > place ? i + run.count - 1 : i);
        enum outcome outcome = SOLVED;

        if (i != place) {
            outcome = solve_entry(m, entry, actual, *values);
        } else {
            memcpy(run.items, values, run.count * sizeof *values);
            if (entry->variable != NO_VARIABLE ? !bind_run(m, entry->variable, &run)
                                               : actual->rest && !dims_equal(actual->rest, &run))
                outcome = FAILED;
        }
        worst = outcome < worst ? outcome : worst;
    }
    return worst;
}

/* The check of a rule sees no empty tensor, so a shape must be known and have elements. */
static enum outcome solve_shape(struct matcher *m, const struct node *list,
                                const rvg_tensor_desc *desc, bool has_wildcard)
{
    struct actual actual = {{.count = desc->rank}, .has_wildcard = has_wildcard};

    if (desc_most_elements(desc) <= 0)
        return FAILED;
    memcpy(actual.values.items, desc->dims, sizeof desc->dims);
    return solve_list(m, list, &actual);
}

/* The attribute's entries as inference understood them. False if there are too many. */
static bool read_list(const struct op *op, const rvg_attr *attr, struct actual *actual)
{
    struct dims *values = &actual->values;
    int rank = op->inputs[0]->desc.rank;

    if (strcmp(attr->name, "axes") == 0) {
        actual->rank = rank;
        for (int axis = 0; axis < rank; axis++)
            if (op->facts.axes >> axis & 1)
                values->items[values->count++] = axis;
    } else if (op->kind == OP_StaticTranspose) {
        for (actual->rank = rank; values->count < rank; values->count++)
            values->items[values->count] = (uint8_t)op->facts.order[values->count];
    } else if (!attr->count && (op->kind == OP_Slice || op->kind == OP_Pad)) {
        while (values->count < rank)
            values->items[values->count++] = op->kind == OP_Slice; /* steps of 1, pads of 0 */
    } else {
        for (; (size_t)values->count < attr->count && values->count < RVG_MAX_RANK; values->count++)
            values->items[values->count] = attr->value.integers[values->count];
    }
    return attr->count <= RVG_MAX_RANK && rank != RVG_UNKNOWN;
}

static enum outcome solve_attr(struct matcher *m, const struct attr_pattern *pattern,
                               const struct op *op)
{
    const rvg_attr *attr = op_attr(op, pattern->attr.name);
    const rvg_tensor_desc *input = &(op->input_count ? op->inputs : op->outputs)[0]->desc;

    if (attr->type == RVG_ATTR_INT) {
        if (dim_is_open(attr->value.integer))
            return bind_open_dim(m, pattern->formula, attr->value.integer);
        bool is_from_end = strstr(attr->name, "axis") && attr->value.integer < 0 && input->rank > 0;

        return solve(m, pattern->formula,
                     (double)(attr->value.integer + (is_from_end ? input->rank : 0)));
    }
    if (op->kind == OP_StaticReshape)
        return solve_shape(m, pattern->formula, &op->outputs[0]->desc, true);
    struct dims rest = unchanged_axes(attr->name, pattern->formula, input);
    struct actual actual = {.rest = &rest};

    return read_list(op, attr, &actual) ? solve_list(m, pattern->formula, &actual) : FAILED;
}

static enum outcome solve_equation(struct matcher *m, const struct equation *equation,
                                   struct miss *miss)
{
    const struct tensor *tensor = equation->tensor;
    double value;

    if (equation->op) {
        *miss = (struct miss){CHECK_ATTRIBUTE, equation->op, .detail = equation->attr->attr.name};
        return solve_attr(m, equation->attr, equation->op);
    }
    const struct variable *variable = &m->rule->variables.items[equation->node->variable];

    *miss = (struct miss){CHECK_SHAPE, .detail = variable->name, .tensor = tensor};
    if (variable->shape)
        return solve_shape(m, variable->shape, &tensor->desc, false);
    miss->check = CHECK_DIMENSION;
    return literal_value(tensor, &value) ? solve(m, equation->node, value) : FAILED;
}

static uint32_t bound_variables(const struct matcher *m)
{
    uint32_t bound = 0;

    for (size_t i = 0; i < m->rule->variables.count; i++)
        bound |= (uint32_t)m->bindings[i].is_bound << i;
    return bound;
}

/* An equation that waits for a variable is tried again once another has bound one. */
static bool solve_equations(struct matcher *m)
{
    for (;;) {
        uint32_t before = bound_variables(m);
        bool is_waiting = false;
        struct miss miss;

        for (const struct equation *equation = m->equations; equation; equation = equation->next) {
            enum outcome outcome = solve_equation(m, equation, &miss);

            if (outcome == FAILED)
                return match_miss(m, miss);
            is_waiting |= outcome == WAITING;
        }
        if (!is_waiting)
            return true;
        if (bound_variables(m) == before)
            return match_miss(
                m, (struct miss){CHECK_FIT, .detail = "no entry has just one unknown dimension"});
    }
}

bool match_dims(struct matcher *m, bool (*then)(struct matcher *m))
{
    if (!m->equations)
        return then(m);
    uint32_t before = bound_variables(m);
    bool matched = solve_equations(m) && then(m);

    for (size_t i = 0; i < m->rule->variables.count; i++)
        m->bindings[i].is_bound = before >> i & 1;
    return matched;
}

bool add_equation(struct matcher *m, struct equation equation, const struct goal *next)
{
    equation.next = m->equations;
    m->equations = &equation;
    bool matched = match_next(m, next);

    m->equations = equation.next;
    return matched;
}
