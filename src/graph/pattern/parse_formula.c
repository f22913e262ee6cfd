/* Formulas, lists of them, and the shapes of variables. */
#include <math.h>
#include <string.h>

#include "base/spelling.h"
#include "graph/pattern/formula.h"
#include "graph/pattern/parser.h"

static const char *const measure_names[MEASURE_COUNT] = {"rank",  "shape",    "dim",
                                                         "least", "elements", "readers"};

static rvg_status parse_axis(struct lexer *lexer, double *axis)
{
    RVG_TRY(lexer_expect(lexer, "("));
    struct lexer start = *lexer;

    RVG_TRY(lexer_number(lexer, axis));
    if (*axis != floor(*axis) || fabs(*axis) > RVG_MAX_RANK)
        return lexer_fail(&start, "an axis");
    return lexer_expect(lexer, ")");
}

rvg_status parse_measure(struct parser *parser, const struct node **node)
{
    struct lexer *lexer = &parser->lexer;
    struct node draft = {NODE_VARIABLE, lexer->token.location};

    RVG_TRY(rule_known_variable(parser->scope->rule, &lexer->token, &draft.variable));
    if (parser->scope->rule->variables.items[draft.variable].role == VARIABLE_RUN)
        return FAIL_NEAR(draft.location, "'%s' is a run of dimensions, and no number",
                         lexer->token.text);
    lexer_take(lexer);
    if (!lexer_accept(lexer, "."))
        return node_make(parser->arena, &draft, node);
    struct spelling spelling = {lexer->token.text};

    for (draft.type = NODE_MEASURE; !lexer_accept(lexer, measure_names[draft.measure]);) {
        spelling_offer(&spelling, measure_names[draft.measure]);
        if (++draft.measure == MEASURE_COUNT)
            return at_location(lexer->token.location, spelling_fail(&spelling, "measure"));
    }
    if (draft.measure == MEASURE_DIM || draft.measure == MEASURE_LEAST)
        RVG_TRY(parse_axis(lexer, &draft.number));
    return node_make(parser->arena, &draft, node);
}

rvg_status parse_value(struct parser *parser, enum variable_role role, const struct node **value)
{
    enum variable_role outer = parser->new_role;

    parser->new_role = role;
    RVG_TRY(parse_choice(parser, value));
    parser->new_role = outer;
    return RVG_OK;
}

/* Whether all its variables are dimensions. */
static bool is_of_dimensions(const struct rule *rule, const struct node *formula)
{
    for (size_t i = 0; i < rule->variables.count; i++)
        if (formula->variables >> i & 1 && rule->variables.items[i].role != VARIABLE_DIMENSION)
            return false;
    return is_formula(formula);
}

rvg_status parse_integer(struct parser *parser, const struct node **value)
{
    struct lexer start = parser->lexer;
    bool is_true = lexer_accept(&parser->lexer, "true") || lexer_accept(&parser->lexer, "True");

    if (is_true || lexer_accept(&parser->lexer, "false") || lexer_accept(&parser->lexer, "False"))
        return node_make(parser->arena,
                         &(struct node){NODE_NUMBER, start.token.location, .number = is_true},
                         value);
    RVG_TRY(parse_value(parser, VARIABLE_DIMENSION, value));
    if ((*value)->type == NODE_NUMBER
            ? !is_whole((*value)->number)
            : !(*value)->variables || !is_of_dimensions(parser->scope->rule, *value))
        return lexer_fail(&start, "an integer, true, false or a formula of dimensions");
    return RVG_OK;
}

/* ... or name... */
static rvg_status parse_run(struct parser *parser, const struct node **node)
{
    struct node run = {NODE_RUN, parser->lexer.token.location, .variable = NO_VARIABLE};

    if (parser->lexer.token.type == TOKEN_NAME) {
        struct token name = lexer_take(&parser->lexer);

        RVG_TRY(declare_variable(parser, &name, VARIABLE_RUN, &run.variable));
        if (parser->scope->rule->variables.items[run.variable].role != VARIABLE_RUN)
            return FAIL_NEAR(run.location, "'%s' has no '...' where it first stands", name.text);
    }
    RVG_TRY(lexer_expect(&parser->lexer, "..."));
    return node_make(parser->arena, &run, node);
}

rvg_status parse_integers(struct parser *parser, const struct node **node)
{
    struct lexer *lexer = &parser->lexer;
    struct node list = {NODE_LIST, lexer->token.location};

    RVG_TRY(lexer_expect(lexer, "["));
    while (!lexer_accept(lexer, "]")) {
        const struct node *entry;

        if (list.children.count && !lexer_accept(lexer, ","))
            return lexer_fail(lexer, "',' or ']'");
        bool is_run = strcmp(lexer->token.text, "...") == 0 || lexer_second_is(lexer, "...");

        if (is_run && list_run_index(&list) < list.children.count)
            return FAIL_NEAR(lexer->token.location, "a list can hold only one '...'");
        RVG_TRY((is_run ? parse_run : parse_integer)(parser, &entry));
        RVG_TRY(PUSH(parser->arena, list.children, entry));
    }
    return node_make(parser->arena, &list, node);
}

/* A definition is parsed at each use, so the same text may give the shape again. */
rvg_status parse_shape(struct parser *parser, const struct node **node)
{
    struct rule *rule = parser->scope->rule;
    struct text_position location = parser->lexer.token.location;
    const struct node *shape;

    if ((*node)->type != NODE_VARIABLE ||
        rule->variables.items[(*node)->variable].role != VARIABLE_TENSOR)
        return FAIL_NEAR(location, "only a tensor's variable can have a shape");
    RVG_TRY(parse_integers(parser, &shape));
    struct variable *variable = &rule->variables.items[(*node)->variable];
    const struct node *known = variable->shape;

    if (known && known->location.item == location.item && known->location.offset == location.offset)
        return RVG_OK;
    if (known || parser->role == EXPRESSION_REPLACE)
        return FAIL_NEAR(location, "the shape of '%s' can be given only once, in the pattern",
                         variable->name);
    variable->shape = shape;
    return RVG_OK;
}
