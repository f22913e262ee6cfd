/* The operators, and what each role allows. */
#include <math.h>
#include <string.h>
#include <strings.h>

#include "graph/pattern/parser.h"

static rvg_status make_number(struct parser *parser, struct text_position location, double number,
                              const struct node **node)
{
    RVG_TRY(PUSH(parser->arena, parser->scope->rule->numbers, number));
    return node_make(parser->arena, &(struct node){NODE_NUMBER, location, .number = number}, node);
}

static rvg_status parse_primary(struct parser *parser, const struct node **node)
{
    struct lexer *lexer = &parser->lexer;
    struct text_position location = lexer->token.location;

    if (lexer_accept(lexer, "(")) {
        RVG_TRY(parse_choice(parser, node));
        return lexer_expect(lexer, ")");
    }
    if (parser->role == EXPRESSION_CONDITION && lexer->token.type != TOKEN_NUMBER)
        return lexer->token.type == TOKEN_NAME ? parse_measure(parser, node)
                                               : lexer_fail(lexer, "a number");
    if (lexer_accept(lexer, "."))
        return node_make(parser->arena, &(struct node){NODE_DOT, location}, node);
    if (lexer_accept(lexer, "_"))
        return node_make(parser->arena, &(struct node){NODE_ANY, location}, node);
    if (lexer->token.type == TOKEN_NUMBER)
        return make_number(parser, location, lexer_take(lexer).number, node);
    if (lexer->token.type == TOKEN_NAME)
        return parse_name(parser, node);
    return lexer_fail(lexer, "an op, a variable or a number");
}

static rvg_status parse_count(struct lexer *lexer, size_t least, size_t *count)
{
    double number = lexer->token.number;

    if (lexer->token.type != TOKEN_NUMBER || number != floor(number) || number < least)
        return lexer_fail(lexer,
                          least ? "a count that is positive, and not below the first" : "a count");
    *count = fmin(lexer_take(lexer).number, MAX_MATCH_OPS + 1);
    return RVG_OK;
}

/* After "{": m,n} or n} */
static rvg_status parse_counts(struct lexer *lexer, struct node *repeat)
{
    RVG_TRY(parse_count(lexer, !lexer_second_is(lexer, ","), &repeat->min));
    repeat->max = repeat->min;
    if (lexer_accept(lexer, ","))
        RVG_TRY(parse_count(lexer, repeat->min ? repeat->min : 1, &repeat->max));
    return lexer_expect(lexer, "}");
}

static rvg_status parse_postfix(struct parser *parser, const struct node **node)
{
    RVG_TRY(parse_primary(parser, node));
    if (parser->role == EXPRESSION_CONDITION)
        return RVG_OK;
    if (parser->lexer.token.text[0] == '[')
        RVG_TRY(parse_shape(parser, node));
    for (;;) {
        struct node repeat = {NODE_REPEAT, (*node)->location, .max = 1};

        if (lexer_accept(&parser->lexer, "(")) {
            RVG_TRY(parse_call(parser, node));
            continue;
        }
        if (lexer_accept(&parser->lexer, "{"))
            RVG_TRY(parse_counts(&parser->lexer, &repeat));
        else if (!lexer_accept(&parser->lexer, "?"))
            return RVG_OK;
        if ((*node)->max_ops == 0)
            return refuse_variable(parser, *node);
        RVG_TRY(PUSH(parser->arena, repeat.children, *node));
        RVG_TRY(node_make(parser->arena, &repeat, node));
    }
}

static rvg_status parse_signed(struct parser *parser, const struct node **node)
{
    struct node negation = {NODE_OP, parser->lexer.token.location};
    bool negated = lexer_accept(&parser->lexer, "-");

    if (++*parser->terms > MAX_PARSED_TERMS)
        return at_location(negation.location,
                           RVG_FAIL(RVG_UNSUPPORTED, "the expression is past the limit of %d terms",
                                    MAX_RULE_NODES));
    RVG_TRY(parse_postfix(parser, node));
    if (!negated)
        return RVG_OK;
    if ((*node)->type == NODE_NUMBER)
        return make_number(parser, negation.location, -(*node)->number, node);
    kind_set_add(&negation.kinds, OP_Negate);
    RVG_TRY(node_as_operand(parser->arena, node));
    RVG_TRY(PUSH(parser->arena, negation.children, *node));
    return node_make(parser->arena, &negation, node);
}

struct infix {
    const char *symbol;
    enum op_kind kind;
};

static bool ends_stage(const struct lexer *lexer)
{
    return lexer->token.type == TOKEN_END || strcmp(lexer->token.text, "->") == 0;
}

static rvg_status parse_infix(struct parser *parser, const struct infix operators[2],
                              parse_function *parse_operand, const struct node **node)
{
    RVG_TRY(parse_operand(parser, node));
    for (;;) {
        bool is_first = lexer_accept(&parser->lexer, operators[0].symbol);
        const struct node *right;

        if (!is_first && !lexer_accept(&parser->lexer, operators[1].symbol))
            return RVG_OK;
        if (is_first && parser->role == EXPRESSION_FUSE && ends_stage(&parser->lexer))
            return lexer_fail(&parser->lexer, "an operand (a repetition is written as {0,32})");
        RVG_TRY(parse_operand(parser, &right));
        RVG_TRY(node_arithmetic(parser->arena, operators[!is_first].kind,
                                parser->role != EXPRESSION_REPLACE, *node, right, node));
    }
}

static rvg_status parse_product(struct parser *parser, const struct node **node)
{
    static const struct infix operators[] = {{"*", OP_Multiply}, {"/", OP_Divide}};

    return parse_infix(parser, operators, parse_signed, node);
}

rvg_status parse_sum(struct parser *parser, const struct node **node)
{
    static const struct infix operators[] = {{"+", OP_Add}, {"-", OP_Subtract}};

    return parse_infix(parser, operators, parse_product, node);
}

/* In `matmul -> ReLU`, the first word would be a variable that matches anything. */
static bool is_op_in_lower_case(const struct parser *parser, const struct node *node)
{
    for (enum op_kind kind = 0; node->type == NODE_VARIABLE && kind < OP_KIND_COUNT; kind++)
        if (!strcasecmp(op_schema(kind)->name,
                        parser->scope->rule->variables.items[node->variable].name))
            return true;
    return false;
}

/* A misspelt class or definition reads as a variable, perhaps as one branch of a choice. */
static const struct node *stray_variable(const struct node *node)
{
    const struct node *found = node->type == NODE_VARIABLE ? node : NULL;

    if (node->type == NODE_CHOICE || node->type == NODE_REPEAT)
        for (size_t i = 0; !found && i < node->children.count; i++)
            found = stray_variable(node->children.items[i]);
    return found;
}

static rvg_status parse_pipe(struct parser *parser, const struct node **node)
{
    RVG_TRY(parse_sum(parser, node));
    while (lexer_accept(&parser->lexer, "->")) {
        const struct node *stage;

        if (is_op_in_lower_case(parser, *node))
            return refuse_variable(parser, *node);
        RVG_TRY(parse_sum(parser, &stage));
        if (stray_variable(stage))
            return refuse_variable(parser, stray_variable(stage));
        RVG_TRY(node_as_stage(parser->arena, parser->role != EXPRESSION_FUSE, &stage));
        RVG_TRY(node_join(parser->arena, NODE_PIPE, *node, stage, node));
    }
    return RVG_OK;
}

rvg_status parse_choice(struct parser *parser, const struct node **node)
{
    if (++parser->depth > MAX_NESTING)
        return at_location(
            parser->lexer.token.location,
            RVG_FAIL(RVG_UNSUPPORTED,
                     "nesting is past the limit of %d; does a definition use itself?",
                     MAX_NESTING));
    RVG_TRY(parse_pipe(parser, node));
    while (lexer_accept(&parser->lexer, "|")) {
        const struct node *other;

        RVG_TRY(parse_pipe(parser, &other));
        RVG_TRY(node_join(parser->arena, NODE_CHOICE, *node, other, node));
    }
    parser->depth--;
    return RVG_OK;
}

rvg_status parse_text(struct parser *parser, const struct item *item, const struct node **node)
{
    RVG_TRY(lexer_start(&parser->lexer, item));
    RVG_TRY(parse_choice(parser, node));
    return lexer_expect_end(&parser->lexer);
}

/* A `match` or a `replace` is built as a graph, so it must give all that its ops need. */
static rvg_status check_complete(const struct node *node, const struct op_schema *schema)
{
    if (node->children.count < schema->inputs.fewest)
        return FAIL_NEAR(node->location, "'%s' needs %zu inputs here, and has %zu", schema->name,
                         schema->inputs.fewest, node->children.count);
    for (const struct attr_schema *attr = schema->attrs; attr->fallback.name; attr++) {
        bool is_given = false;

        FOR_EACH (const struct attr_pattern, given, node->attrs)
            is_given = is_given || schema_attr(schema, given->attr.name) == attr;
        if (attr->required && !is_given)
            return FAIL_NEAR(node->location, "'%s' needs its attribute '%s' here", schema->name,
                             attr->fallback.name);
    }
    return RVG_OK;
}

static rvg_status check_op(const struct node *node, enum expression_role role)
{
    bool fits = false;

    for (size_t i = 0; i < kind_set_count(&node->kinds) && !(fits && role == EXPRESSION_FUSE);
         i++) {
        enum op_kind kind = kind_set_member(&node->kinds, i);

        fits = fits || node->children.count <= op_schema(kind)->inputs.most;
        if (role != EXPRESSION_FUSE)
            RVG_TRY(check_complete(node, op_schema(kind)));
    }
    return fits
               ? RVG_OK
               : FAIL_NEAR(node->location, "'%s' cannot have %zu inputs",
                           op_schema(kind_set_member(&node->kinds, 0))->name, node->children.count);
}

static rvg_status check_tree(const struct node *node, enum expression_role role)
{
    if (role != EXPRESSION_FUSE && (node->type == NODE_ANY || node->max > 1))
        return FAIL_NEAR(node->location, "only 'fuse' may use '_' and repeat more than once");
    FOR_EACH (const struct node *, child, node->children)
        RVG_TRY(check_tree(*child, role));
    if (role == EXPRESSION_REPLACE && node->variants > 1)
        return FAIL_NEAR(node->location, "'replace' cannot hold a choice, a class or a '?'");
    return node->type == NODE_OP ? check_op(node, role) : RVG_OK;
}

static const struct node *first_dot(const struct node *node)
{
    FOR_EACH (const struct node *, child, node->children)
        if ((*child)->has_dot)
            return first_dot(*child);
    return node;
}

rvg_status parse_expression(const struct scope *scope, enum expression_role role,
                            const struct item *item, const struct node **node)
{
    size_t terms = 0;
    struct parser parser = {scope, scope->arena, role, .terms = &terms};

    RVG_TRY(parse_text(&parser, item, node));
    if ((*node)->has_dot)
        return FAIL_NEAR(first_dot(*node)->location, "no '->' feeds this '.'");
    if (role != EXPRESSION_REPLACE && stray_variable(*node))
        return refuse_variable(&parser, stray_variable(*node));
    if (role != EXPRESSION_FUSE)
        RVG_TRY(node_as_operand(scope->arena, node));
    if (!scope->is_shipped)
        RVG_TRY(check_tree(*node, role));
    if (role == EXPRESSION_MATCH && (*node)->min_ops < 1)
        return FAIL_AT(item, "'match' needs at least one op");
    return RVG_OK;
}

rvg_status parse_kinds(const struct scope *scope, const struct item *item, struct kind_set *kinds)
{
    const struct node *node;

    RVG_TRY(parse_expression(scope, EXPRESSION_FUSE, item, &node));
    kind_set_merge(kinds, &node->kinds);
    return node_is_bare_op(node) ? RVG_OK : FAIL_AT(item, "expected ops or classes, joined by '|'");
}

/* A parameter may stand for an op, a tensor or a number, so only the words are checked here. */
static rvg_status check_op_names(const struct item *body)
{
    struct lexer lexer;
    enum op_kind kind;

    RVG_TRY(lexer_start(&lexer, body));
    while (lexer.token.type != TOKEN_END) {
        struct token token = lexer_take(&lexer);

        if (token.text[0] == '=')
            lexer_take(&lexer);
        else if (token.text[0] >= 'A' && token.text[0] <= 'Z')
            RVG_TRY(at_location(token.location, op_kind_named(token.text, &kind)));
    }
    return RVG_OK;
}

rvg_status parse_definition(const struct scope *scope, const struct definition *definition)
{
    if (definition->parameters.count)
        return check_op_names(definition->body);
    struct arena arena = arena_make(&scope->arena->allocator);
    struct rule unused = {0};
    struct scope trial = {&arena, &unused, scope->defines, scope->lets};
    size_t terms = 0;
    struct parser parser = {&trial, &arena, EXPRESSION_FUSE, .terms = &terms};
    const struct node *node;
    rvg_status status = parse_text(&parser, definition->body, &node);

    arena_free(&arena);
    return status;
}
