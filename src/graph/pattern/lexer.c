#include "graph/pattern/lexer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

/* Whatever the host program's locale. */
static bool is_letter(char c)
{
    return ((c | ' ') >= 'a' && (c | ' ') <= 'z') || c == '_';
}

/* The shipped rules are read at each start, where strspn would take a tenth of the time. */
static size_t count_digits(const char *text)
{
    size_t count = 0;

    while (text[count] >= '0' && text[count] <= '9')
        count++;
    return count;
}

/* Reads digits[.digits][e[sign]digits], and returns its length. The point is taken out before
 * strtod sees it, since the host program's locale may spell it otherwise. */
static size_t scan_number(const char *text, double *number)
{
    size_t whole = count_digits(text), point = text[whole] == '.';
    size_t fraction = point ? count_digits(text + whole + 1) : 0;
    size_t length = whole + point + fraction;
    char plain[2 * MAX_WORD_BYTES], *end;
    long exponent = 0;

    if (whole + fraction == 0)
        return 0;
    if ((text[length] == 'e' || text[length] == 'E') && text[length + 1] != ' ') {
        exponent = strtol(text + length + 1, &end, 10);
        length = end == text + length + 1 ? length : (size_t)(end - text);
    }
    if (length == 1) {
        *number = *text - '0';
        return length;
    }
    snprintf(plain, sizeof plain, "%.*s%.*se%.0f", (int)whole, text, (int)fraction,
             text + whole + point, (double)exponent - fraction);
    *number = strtod(plain, NULL);
    return length;
}

static size_t symbol_length(const char *text)
{
    size_t length = 1;

    if (text[0] == '.' && strncmp(text, "...", 3) == 0)
        return 3;
    if (strncmp(text, "->", 2) == 0 || (strchr("<>=!", text[0]) && text[1] == '='))
        return 2;
    while ((text[length] & 0xC0) == 0x80) /* the rest of a UTF-8 sequence */
        length++;
    return length;
}

struct token lexer_take(struct lexer *lexer)
{
    struct token taken = lexer->token, *token = &lexer->token;
    const char *all = token->location.item->text, *text = all + lexer->rest;
    size_t length = 0;

    while (*text == ' ' || *text == '\t' || *text == '\r' || *text == '\n')
        text++;
    token->location.offset = text - all;
    if (!*text) {
        token->type = TOKEN_END;
    } else if (is_letter(*text)) {
        token->type = TOKEN_NAME;
        while (is_letter(text[length]) || (text[length] >= '0' && text[length] <= '9'))
            length++;
    } else {
        length = scan_number(text, &token->number);
        token->type = length ? TOKEN_NUMBER : TOKEN_SYMBOL;
        length = length ? length : symbol_length(text);
    }
    if (length >= sizeof token->text)
        token->type = TOKEN_SYMBOL;
    *(char *)mempcpy(token->text, text, min_of(length, sizeof token->text - 1)) = '\0';
    if (strcmp(token->text, "inf") == 0) {
        token->type = TOKEN_NUMBER;
        token->number = INFINITY;
    }
    lexer->rest = token->location.offset + length;
    return taken;
}

rvg_status lexer_start(struct lexer *lexer, const struct item *item)
{
    *lexer = (struct lexer){.token.location.item = item};
    if (item->type != ITEM_TEXT)
        return FAIL_AT(item, "expected an expression, found a YAML %s",
                       item->type == ITEM_MAP ? "map" : "list");
    lexer_take(lexer);
    return RVG_OK;
}

bool lexer_accept(struct lexer *lexer, const char *text)
{
    bool found = lexer->token.text[0] == text[0] && strcmp(lexer->token.text, text) == 0;

    if (found)
        lexer_take(lexer);
    return found;
}

bool lexer_second_is(const struct lexer *lexer, const char *text)
{
    struct lexer ahead = *lexer;

    lexer_take(&ahead);
    return strcmp(ahead.token.text, text) == 0;
}

void lexer_report(const struct lexer *lexer, const char *what)
{
    const struct token *token = &lexer->token;

    if (token->type == TOKEN_END)
        rvg_set_error("expected %s, found the end", what);
    else if (lexer->rest - token->location.offset >= MAX_WORD_BYTES)
        rvg_set_error("'%s...' is past the limit of %d letters", token->text, MAX_WORD_BYTES - 1);
    else
        rvg_set_error("expected %s, found '%s'", what, token->text);
    item_locate_error(token->location.item, token->location.offset);
}

rvg_status lexer_expect(struct lexer *lexer, const char *text)
{
    char quoted[MAX_WORD_BYTES];

    if (lexer_accept(lexer, text))
        return RVG_OK;
    snprintf(quoted, sizeof quoted, "'%s'", text);
    return lexer_fail(lexer, quoted);
}

rvg_status lexer_expect_end(const struct lexer *lexer)
{
    return lexer->token.type == TOKEN_END ? RVG_OK : lexer_fail(lexer, "an operator or the end");
}

rvg_status lexer_number(struct lexer *lexer, double *number)
{
    double sign = lexer_accept(lexer, "-") ? -1 : 1;

    if (lexer->token.type != TOKEN_NUMBER)
        return lexer_fail(lexer, "a number");
    *number = sign * lexer_take(lexer).number;
    return RVG_OK;
}
