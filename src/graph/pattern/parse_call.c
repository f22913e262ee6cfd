/* The inputs and attributes of an op: Op(input, ..., name=value, ...). */
#include <string.h>

#include "graph/pattern/axis_attrs.h"
#include "graph/pattern/formula.h"
#include "graph/pattern/parser.h"

/* In a `replace`, a tensor can give an attribute its value. */
static rvg_status check_literals(const struct rule *rule, const struct node *formula)
{
    for (size_t i = 0; i < rule->variables.count; i++) {
        const struct variable *variable = &rule->variables.items[i];

        if (formula->variables >> i & 1 && variable->role != VARIABLE_NUMBER &&
            variable->role != VARIABLE_DIMENSION && !variable->is_literal)
            return FAIL_NEAR(formula->location,
                             "'%s' gives an attribute, so 'where' must say '%s is literal'",
                             variable->name, variable->name);
    }
    return RVG_OK;
}

static rvg_status parse_float(struct parser *parser, struct attr_pattern *pattern)
{
    struct lexer start = parser->lexer;
    const struct node *value;

    RVG_TRY(parse_value(parser, VARIABLE_NUMBER, &value));
    if (value->type == NODE_NUMBER) {
        pattern->attr.value.real = value->number;
        return RVG_OK;
    }
    pattern->formula = value;
    if (parser->role == EXPRESSION_REPLACE && is_formula(value))
        return check_literals(parser->scope->rule, value);
    return value->type == NODE_VARIABLE ? RVG_OK : lexer_fail(&start, "a number or a variable");
}

static rvg_status parse_int(struct parser *parser, struct attr_pattern *pattern)
{
    const struct node *value;

    RVG_TRY(parse_integer(parser, &value));
    pattern->attr.value.integer = value->type == NODE_NUMBER ? (int64_t)value->number : 0;
    pattern->formula = value->type == NODE_NUMBER ? NULL : value;
    return RVG_OK;
}

static rvg_status parse_ints(struct parser *parser, const struct node *op,
                             struct attr_pattern *pattern)
{
    const struct node *list;
    int64_t *integers;

    RVG_TRY(parse_integers(parser, &list));
    RVG_TRY(NEW(parser->arena, integers, list->children.count));
    pattern->attr.count = list->children.count;
    pattern->attr.value.integers = integers;
    FOR_EACH (const struct node *const, entry, list->children) {
        if ((*entry)->type == NODE_RUN && (*entry)->variable == NO_VARIABLE &&
            !attr_takes_ellipsis(&op->kinds, pattern->attr.name))
            return FAIL_NEAR((*entry)->location, "in '%s', '...' needs a name before it",
                             pattern->attr.name);
        if ((*entry)->type == NODE_NUMBER)
            *integers++ = (int64_t)(*entry)->number;
        else
            pattern->formula = list;
    }
    return RVG_OK;
}

static rvg_status parse_floats(struct parser *parser, rvg_attr *attr)
{
    VEC(float) reals = {0};

    RVG_TRY(lexer_expect(&parser->lexer, "["));
    for (attr->count = 0; !lexer_accept(&parser->lexer, "]"); attr->count++) {
        double real;

        if (attr->count && !lexer_accept(&parser->lexer, ","))
            return lexer_fail(&parser->lexer, "',' or ']'");
        RVG_TRY(lexer_number(&parser->lexer, &real));
        RVG_TRY(PUSH(parser->arena, reals, real));
        attr->value.reals = reals.items;
    }
    return RVG_OK;
}

static rvg_status parse_attr_value(struct parser *parser, const struct node *op,
                                   struct attr_pattern *pattern)
{
    rvg_attr *attr = &pattern->attr;

    switch (attr->type) {
    case RVG_ATTR_INT: return parse_int(parser, pattern);
    case RVG_ATTR_INTS: return parse_ints(parser, op, pattern);
    case RVG_ATTR_FLOAT: return parse_float(parser, pattern);
    case RVG_ATTR_STRING:
        if (parser->lexer.token.type != TOKEN_NAME)
            return lexer_fail(&parser->lexer, "a word, without quotes");
        return ALLOCATED(attr->value.string =
                             arena_printf(parser->arena, "%s", lexer_take(&parser->lexer).text));
    default: return parse_floats(parser, attr);
    }
}

/* Every kind of the op must have the attribute, and allow its value. */
static rvg_status parse_attr(struct parser *parser, struct node *op)
{
    struct token name = lexer_take(&parser->lexer);
    struct attr_pattern pattern = {0};
    const struct attr_schema *schema;

    lexer_take(&parser->lexer);
    struct text_position value = parser->lexer.token.location;

    FOR_EACH (const struct attr_pattern, earlier, op->attrs)
        if (strcmp(earlier->attr.name, name.text) == 0)
            return FAIL_NEAR(name.location, "'%s' is given twice", name.text);
    for (size_t i = 0; i < kind_set_count(&op->kinds); i++) {
        const struct op_schema *kind = op_schema(kind_set_member(&op->kinds, i));

        RVG_TRY(at_location(name.location, schema_attr_named(kind, name.text, &schema)));
        if (i == 0) {
            pattern.attr = schema->fallback;
            RVG_TRY(parse_attr_value(parser, op, &pattern));
        }
        RVG_TRY(at_location(value, attr_check(schema, &pattern.attr, &pattern.attr)));
    }
    return PUSH(parser->arena, op->attrs, pattern);
}

rvg_status parse_call(struct parser *parser, const struct node **node)
{
    struct lexer *lexer = &parser->lexer;
    struct node op = {NODE_OP, (*node)->location, .kinds = (*node)->kinds};

    if ((*node)->type != NODE_OP || (*node)->children.count || (*node)->attrs.count)
        return FAIL_NEAR(op.location, "only an op, a class or a choice of them takes arguments");
    for (bool is_first = true; !lexer_accept(lexer, ")"); is_first = false) {
        const struct node *input;

        if (!is_first && !lexer_accept(lexer, ","))
            return lexer_fail(lexer, "',' or ')'");
        if (lexer_second_is(lexer, "=")) {
            RVG_TRY(parse_attr(parser, &op));
            continue;
        }
        RVG_TRY(parse_choice(parser, &input));
        RVG_TRY(node_as_operand(parser->arena, &input));
        RVG_TRY(PUSH(parser->arena, op.children, input));
    }
    return node_make(parser->arena, &op, node);
}
