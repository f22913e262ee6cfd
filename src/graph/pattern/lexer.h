/* The words of an expression or a condition. */
#ifndef GRAPH_PATTERN_LEXER_H
#define GRAPH_PATTERN_LEXER_H

#include "graph/pattern/document.h"

enum { MAX_WORD_BYTES = 64 };

/* A byte of an item's text. */
struct text_position {
    const struct item *item;
    size_t offset;
};

enum token_type { TOKEN_END, TOKEN_NAME, TOKEN_NUMBER, TOKEN_SYMBOL };

struct token {
    enum token_type type;
    struct text_position location;
    char text[MAX_WORD_BYTES]; /* a word that does not fit is a symbol that nothing accepts */
    double number;
};

struct lexer {
    struct token token; /* the next one */
    size_t rest;        /* the offset after it */
};

/* Fails unless the item is a text. */
rvg_status lexer_start(struct lexer *lexer, const struct item *item);

/* Passes the next token, and returns it. */
struct token lexer_take(struct lexer *lexer);

/* Passes the next token if it is this one. */
bool lexer_accept(struct lexer *lexer, const char *text);

/* Whether the token after the next is this one. */
bool lexer_second_is(const struct lexer *lexer, const char *text);

rvg_status lexer_expect(struct lexer *lexer, const char *text);
rvg_status lexer_expect_end(const struct lexer *lexer);

/* Reads a number, perhaps negative. */
rvg_status lexer_number(struct lexer *lexer, double *number);

/* Reports "expected WHAT, found ..." at the next token. */
void lexer_report(const struct lexer *lexer, const char *what);

static inline rvg_status lexer_fail(const struct lexer *lexer, const char *what)
{
    lexer_report(lexer, what);
    return RVG_INVALID;
}

static inline rvg_status at_location(struct text_position location, rvg_status status)
{
    return at_item(location.item, location.offset, status);
}

#define FAIL_NEAR(location, ...) at_location(location, RVG_FAIL(RVG_INVALID, __VA_ARGS__))

#endif
