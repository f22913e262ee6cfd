/* What a name means: the first of a parameter, a `let`, a `define`, a class, an op and a variable.
 */
#include <string.h>

#include "base/spelling.h"
#include "graph/pattern/parser.h"

int rule_variable(const struct rule *rule, const char *name)
{
    for (size_t i = 0; i < rule->variables.count; i++)
        if (strcmp(rule->variables.items[i].name, name) == 0)
            return i;
    return NO_VARIABLE;
}

rvg_status rule_known_variable(const struct rule *rule, const struct token *name, int *variable)
{
    struct spelling spelling = {name->text};

    *variable = rule_variable(rule, name->text);
    if (*variable != NO_VARIABLE)
        return RVG_OK;
    FOR_EACH (const struct variable, known, rule->variables)
        spelling_offer(&spelling, known->name);
    return at_location(name->location, spelling_fail(&spelling, "variable"));
}

static rvg_status refuse_op(const struct scope *scope, const char *name,
                            struct text_position location)
{
    struct spelling spelling = {name};

    offer_op_kinds(&spelling);
    for (const struct named_class *named = named_classes; named->name; named++)
        spelling_offer(&spelling, named->name);
    FOR_EACH (const struct definition, definition, *scope->defines)
        spelling_offer(&spelling, definition->name);
    FOR_EACH (const struct definition, definition, *scope->lets)
        spelling_offer(&spelling, definition->name);
    if (strcmp(spelling.nearest, name) == 0)
        return FAIL_NEAR(location, "'%s' needs its arguments", name);
    return at_location(location, spelling_fail(&spelling, "op"));
}

rvg_status refuse_variable(const struct parser *parser, const struct node *node)
{
    const struct scope *scope = parser->scope;

    if (node->type != NODE_VARIABLE)
        return FAIL_NEAR(node->location, "only ops can be called or repeated");
    return refuse_op(scope, scope->rule->variables.items[node->variable].name, node->location);
}

rvg_status declare_variable(struct parser *parser, const struct token *name,
                            enum variable_role role, int *variable)
{
    struct rule *rule = parser->scope->rule;
    struct variable added = {.role = role};

    if (parser->role == EXPRESSION_REPLACE)
        return rule_known_variable(rule, name, variable);
    *variable = rule_variable(rule, name->text);
    if (*variable != NO_VARIABLE)
        return RVG_OK;
    if (rule->variables.count == MAX_VARIABLES)
        return at_location(name->location,
                           RVG_FAIL(RVG_UNSUPPORTED, "'%s' is past the limit of %d variables",
                                    name->text, MAX_VARIABLES));
    *variable = rule->variables.count;
    RVG_TRY(ALLOCATED(added.name = arena_printf(parser->arena, "%s", name->text)));
    return PUSH(parser->arena, rule->variables, added);
}

static const char *const role_names[] = {[VARIABLE_TENSOR] = "a tensor",
                                         [VARIABLE_NUMBER] = "an attribute",
                                         [VARIABLE_LET] = "a 'let'",
                                         [VARIABLE_DIMENSION] = "a dimension"};

static rvg_status parse_variable(struct parser *parser, const struct token *name,
                                 const struct node **node)
{
    enum variable_role wanted = parser->new_role;
    struct node draft = {NODE_VARIABLE, name->location};

    RVG_TRY(declare_variable(parser, name, wanted, &draft.variable));
    enum variable_role role = parser->scope->rule->variables.items[draft.variable].role;

    if (role == VARIABLE_RUN)
        return FAIL_NEAR(name->location, "'%s' needs its '...'", name->text);
    /* Where a tensor can stand, a dimension stands for a literal. */
    if (parser->role != EXPRESSION_REPLACE && role != wanted &&
        !(role == VARIABLE_DIMENSION && wanted == VARIABLE_TENSOR))
        return FAIL_NEAR(name->location, "'%s' is both %s and %s", name->text,
                         role_names[role < wanted ? role : wanted],
                         role_names[role < wanted ? wanted : role]);
    return node_make(parser->arena, &draft, node);
}

static const struct definition *find(const struct definitions *definitions, const char *name)
{
    for (size_t i = definitions->count; i-- > 0;)
        if (definitions->items[i].name[0] == name[0] &&
            strcmp(definitions->items[i].name, name) == 0)
            return &definitions->items[i];
    return NULL;
}

static rvg_status expand(struct parser *parser, const struct definition *definition,
                         const struct node **node)
{
    const struct node *arguments[MAX_PARAMETERS];
    struct parser inner = *parser;

    for (size_t i = 0; i < definition->parameters.count; i++) {
        RVG_TRY(lexer_expect(&parser->lexer, i ? "," : "("));
        RVG_TRY(parse_choice(parser, &arguments[i]));
    }
    if (definition->parameters.count)
        RVG_TRY(lexer_expect(&parser->lexer, ")"));
    inner.definition = definition;
    inner.arguments = arguments;
    return parse_text(&inner, definition->body, node);
}

/* In a `replace`, the expression is computed anew, since the matched ops go. */
static rvg_status parse_let(struct parser *parser, const struct token *name,
                            const struct definition *let, const struct node **node)
{
    struct node draft = {NODE_LET, name->location};

    RVG_TRY(expand(parser, let, node));
    if (parser->role == EXPRESSION_REPLACE || (*node)->type == NODE_NUMBER)
        return RVG_OK;
    RVG_TRY(declare_variable(parser, name, VARIABLE_LET, &draft.variable));
    RVG_TRY(PUSH(parser->arena, draft.children, *node));
    return node_make(parser->arena, &draft, node);
}

static struct kind_set kinds_named(const char *name)
{
    enum op_kind kind = *name <= 'Z' ? op_kind_of(name) : OP_KIND_COUNT;
    const struct named_class *named = named_classes;
    struct kind_set kinds = {0};

    if (kind < OP_KIND_COUNT) {
        kind_set_add(&kinds, kind);
        return kinds;
    }
    while (named->name && strcmp(named->name, name) != 0)
        named++;
    for (kind = 0; named->name && kind < OP_KIND_COUNT; kind++)
        if (op_schema(kind)->classes & named->member)
            kind_set_add(&kinds, kind);
    return kinds;
}

rvg_status parse_name(struct parser *parser, const struct node **node)
{
    struct token name = lexer_take(&parser->lexer);
    bool is_called = parser->lexer.token.text[0] == '(';
    const struct definition *let = find(parser->scope->lets, name.text);
    const struct definition *define = find(parser->scope->defines, name.text);

    for (size_t i = 0; parser->definition && i < parser->definition->parameters.count; i++)
        if (strcmp(parser->definition->parameters.items[i], name.text) == 0) {
            *node = parser->arguments[i];
            return RVG_OK;
        }
    if (let)
        return parse_let(parser, &name, let, node);
    if (define && (is_called || !define->parameters.count))
        return expand(parser, define, node);
    struct node op = {NODE_OP, name.location, .kinds = kinds_named(name.text)};

    if (kind_set_count(&op.kinds))
        return node_make(parser->arena, &op, node);
    if (is_called || (name.text[0] >= 'A' && name.text[0] <= 'Z'))
        return refuse_op(parser->scope, name.text, name.location);
    return parse_variable(parser, &name, node);
}
