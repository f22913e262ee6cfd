#include "graph/pattern/condition.h"

#include <string.h>

#include "base/dtype.h"
#include "base/spelling.h"
#include "base/tensor_desc.h"
#include "base/util.h"
#include "graph/literal.h"
#include "graph/pattern/formula.h"
#include "graph/pattern/parser.h"

static bool is_constant(const struct tensor *tensor)
{
    return tensor->data;
}

static bool is_literal(const struct tensor *tensor)
{
    double value;

    return literal_value(tensor, &value);
}

static bool is_scalar(const struct tensor *tensor)
{
    return rvg_desc_elements(&tensor->desc) == 1;
}

static bool is_zeros(const struct tensor *tensor)
{
    return constant_is_filled_with(tensor, 0);
}

static bool is_ones(const struct tensor *tensor)
{
    return constant_is_filled_with(tensor, 1);
}

static bool is_float(const struct tensor *tensor)
{
    return dtype_is_float(tensor->desc.dtype);
}

static bool is_convolved(const struct tensor *tensor)
{
    return tensor->producer && tensor->producer->kind == OP_Convolution &&
           tensor->producer->facts.window.rank;
}

static bool is_pointwise(const struct tensor *tensor)
{
    bool holds = is_convolved(tensor) && op_int(tensor->producer, "groups") == 1;

    for (int i = 0; holds && i < tensor->producer->facts.window.rank; i++)
        holds = tensor->producer->facts.window.size[i] == 1;
    return holds;
}

static bool is_depthwise(const struct tensor *tensor)
{
    const struct op *op = tensor->producer;

    return is_convolved(tensor) && op_int(op, "groups") > 1 &&
           op_int(op, "groups") == op->inputs[0]->desc.dims[op->facts.axis] &&
           op_int(op, "groups") == tensor->desc.dims[op->facts.axis];
}

enum { LITERAL, SCALAR, ZEROS, ONES };

static const struct property {
    const char *name;
    bool (*holds)(const struct tensor *tensor);
} properties[] = {
    [LITERAL] = {"literal", is_literal}, [SCALAR] = {"scalar", is_scalar},
    [ZEROS] = {"zeros", is_zeros},       [ONES] = {"ones", is_ones},
    {"constant", is_constant},           {"float", is_float},
    {"pointwise", is_pointwise},         {"depthwise", is_depthwise},
};

enum { BELOW = 1, EQUAL = 2, ABOVE = 4 };
static const char *const comparisons[] = {
    [BELOW] = "<", [BELOW | EQUAL] = "<=", [EQUAL] = "==",
    [ABOVE] = ">", [ABOVE | EQUAL] = ">=", [BELOW | ABOVE] = "!=",
};

struct condition {
    const char *text;
    const struct node *left, *right; /* formulas; `is` has only a variable, on the left */
    unsigned orders;                 /* that a comparison allows; 0 for `is` */
    bool negated;
    unsigned dtypes, properties; /* a bit for each that `is` lists */
};

static rvg_status parse_property(struct lexer *lexer, struct condition *condition)
{
    struct spelling spelling = {lexer->token.text};

    if (lexer->token.type != TOKEN_NAME)
        return lexer_fail(lexer, "a type or a property");
    for (size_t i = 0; i < COUNT_OF(properties); i++)
        if (lexer_accept(lexer, properties[i].name)) {
            condition->properties |= 1U << i;
            return RVG_OK;
        }
    for (rvg_dtype dtype = RVG_DTYPE_UNKNOWN + 1; dtype < RVG_DTYPE_COUNT; dtype++)
        if (lexer_accept(lexer, rvg_dtype_name(dtype))) {
            condition->dtypes |= 1U << dtype;
            return RVG_OK;
        }
    for (size_t i = 0; i < COUNT_OF(properties); i++)
        spelling_offer(&spelling, properties[i].name);
    for (rvg_dtype dtype = RVG_DTYPE_UNKNOWN + 1; dtype < RVG_DTYPE_COUNT; dtype++)
        spelling_offer(&spelling, rvg_dtype_name(dtype));
    return at_location(lexer->token.location, spelling_fail(&spelling, "type or property"));
}

static rvg_status parse_properties(struct lexer *lexer, struct condition *condition,
                                   struct variable *variable)
{
    condition->negated = lexer_accept(lexer, "not");
    do
        RVG_TRY(parse_property(lexer, condition));
    while (lexer_accept(lexer, "|"));
    if (condition->negated)
        return RVG_OK;
    if (!condition->dtypes) {
        variable->is_literal |= condition->properties == 1U << LITERAL;
        variable->is_zeros |= condition->properties == 1U << ZEROS;
        variable->is_ones |= condition->properties == 1U << ONES;
        variable->is_scalar |= !(condition->properties & ~(1U << LITERAL | 1U << SCALAR));
    }
    variable->is_boolean |= !condition->properties && condition->dtypes == 1U << RVG_BOOLEAN;
    return RVG_OK;
}

/* Only a literal has a value to compare. */
static void demand_literals(struct rule *rule, const struct node *formula)
{
    if (formula->type == NODE_VARIABLE) {
        struct variable *variable = &rule->variables.items[formula->variable];

        variable->is_literal = variable->is_scalar = true;
    }
    FOR_EACH (const struct node *const, child, formula->children)
        demand_literals(rule, *child);
}

/* Bit i of `measures` stands for measure i. */
static bool takes_measure(const struct node *formula, unsigned measures)
{
    FOR_EACH (const struct node *const, child, formula->children)
        if (takes_measure(*child, measures))
            return true;
    return formula->type == NODE_MEASURE && measures >> formula->measure & 1;
}

static bool is_shape(const struct node *formula)
{
    return formula->type == NODE_MEASURE && formula->measure == MEASURE_SHAPE;
}

static rvg_status parse_side(struct parser *parser, const struct node **side)
{
    struct lexer start = parser->lexer;

    RVG_TRY(parse_sum(parser, side));
    return is_formula(*side) ? RVG_OK : lexer_fail(&start, "a formula");
}

static rvg_status parse_comparison(struct parser *parser, struct condition *condition)
{
    struct lexer *lexer = &parser->lexer;
    struct text_position location = lexer->token.location;

    for (condition->orders = BELOW; !lexer_accept(lexer, comparisons[condition->orders]);)
        if (++condition->orders == COUNT_OF(comparisons))
            return lexer_fail(lexer, "'is' or a comparison");
    RVG_TRY(parse_side(parser, &condition->right));
    const struct node *left = condition->left, *right = condition->right;

    if ((takes_measure(left, 1U << MEASURE_SHAPE) || takes_measure(right, 1U << MEASURE_SHAPE)) &&
        !(is_shape(left) && is_shape(right) && condition->orders == EQUAL))
        return FAIL_NEAR(location, "a shape can only be compared as 'x.shape == y.shape'");
    demand_literals(parser->scope->rule, left);
    demand_literals(parser->scope->rule, right);
    return RVG_OK;
}

rvg_status parse_condition(const struct scope *scope, const struct item *item)
{
    struct rule *rule = scope->rule;
    size_t terms = 0, numbers = rule->numbers.count;
    struct parser parser = {scope, scope->arena, EXPRESSION_CONDITION, .terms = &terms};
    struct lexer *lexer = &parser.lexer;
    struct condition *condition;

    RVG_TRY(NEW(scope->arena, condition, 1));
    RVG_TRY(lexer_start(lexer, item));
    condition->text = item->text;
    RVG_TRY(parse_side(&parser, &condition->left));
    if (condition->left->type == NODE_VARIABLE && lexer_accept(lexer, "is"))
        RVG_TRY(
            parse_properties(lexer, condition, &rule->variables.items[condition->left->variable]));
    else
        RVG_TRY(parse_comparison(&parser, condition));
    if (lexer->token.type != TOKEN_END)
        return lexer_fail(lexer, "the end, since each condition is an entry of its own");
    /* Of its numbers, the check samples only around the bound that it compares with. */
    rule->numbers.count = numbers;
    RVG_TRY(PUSH(scope->arena, rule->numbers,
                 condition->left->number + (condition->right ? condition->right->number : 0)));
    return PUSH(scope->arena, rule->conditions, condition);
}

const char *condition_text(const struct condition *condition)
{
    return condition->text;
}

static bool has_property(const struct condition *condition, const struct tensor *tensor)
{
    if (!tensor)
        return condition->properties >> LITERAL & 1;
    for (size_t i = 0; i < COUNT_OF(properties); i++)
        if (condition->properties >> i & 1 && properties[i].holds(tensor))
            return true;
    return condition->dtypes >> tensor->desc.dtype & 1;
}

bool condition_holds(const struct condition *condition, const struct binding *bindings)
{
    const struct node *left = condition->left, *right = condition->right;

    if (unbound_variables(left, bindings) || (right && unbound_variables(right, bindings)))
        return true;
    if (!right)
        return has_property(condition, bindings[left->variable].tensor) != condition->negated;
    if (is_shape(left)) {
        const struct tensor *a = bindings[left->variable].tensor;
        const struct tensor *b = bindings[right->variable].tensor;

        return a && b && desc_is_known(&a->desc) && desc_same_shape(&a->desc, &b->desc);
    }
    double a = formula_value(left, bindings), b = formula_value(right, bindings);

    return condition->orders & ((a < b) * BELOW | (a == b) * EQUAL | (a > b) * ABOVE);
}

bool condition_narrows_check(const struct condition *condition)
{
    const unsigned sizes =
        1U << MEASURE_DIM | 1U << MEASURE_LEAST | 1U << MEASURE_ELEMENTS | 1U << MEASURE_READERS;

    if (!condition->right)
        return !condition->negated && !condition->dtypes;
    return !takes_measure(condition->left, sizes) && !takes_measure(condition->right, sizes);
}
