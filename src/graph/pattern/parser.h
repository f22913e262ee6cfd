/* What the parts of the parser share. */
#ifndef GRAPH_PATTERN_PARSER_H
#define GRAPH_PATTERN_PARSER_H

#include "graph/pattern/parse.h"

enum { MAX_PARAMETERS = 8, MAX_NESTING = 32, MAX_PARSED_TERMS = 4 * MAX_RULE_NODES };

/* Reads one text. The body of a definition gets a parser of its own. */
struct parser {
    const struct scope *scope;
    struct arena *arena;
    enum expression_role role;
    struct lexer lexer;
    const struct definition *definition; /* whose body this is, if any's */
    const struct node *const *arguments; /* for its parameters */
    int depth;
    size_t *terms;               /* read so far, in all the texts of the expression */
    enum variable_role new_role; /* of a variable that is met here for the first time */
};

/* Each reads what its name says, from the next token on. */
typedef rvg_status parse_function(struct parser *parser, const struct node **node);
parse_function parse_choice, parse_sum, parse_name;

/* parse_formula.c: a variable or its measure, in a condition; a whole number or a formula of
 * dimensions; a list of those; and the list after the variable `*node`. */
parse_function parse_measure, parse_integer, parse_integers, parse_shape;

/* An expression whose new variables have this role. */
rvg_status parse_value(struct parser *parser, enum variable_role role, const struct node **value);

/* Finds the variable, or adds it. Only the pattern may add one. */
rvg_status declare_variable(struct parser *parser, const struct token *name,
                            enum variable_role role, int *variable);

/* After the "(" that follows the op `*node`. */
parse_function parse_call;

/* The whole of `item`, which is the body of `parser->definition` if that is set. */
rvg_status parse_text(struct parser *parser, const struct item *item, const struct node **node);

/* Reports a variable where only an op can stand, with the nearest op, class or definition. */
rvg_status refuse_variable(const struct parser *parser, const struct node *node);

#endif
