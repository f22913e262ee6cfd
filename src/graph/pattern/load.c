/* The structure of a pattern file. patterns/schema.json states the same for editors. */
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/spelling.h"
#include "base/util.h"
#include "graph/pattern/condition.h"
#include "graph/pattern/parser.h"
#include "graph/pattern/rule_set.h"

enum { MAX_RULES = 4096, MAX_PRIORITY = 1000000 };

enum { DEFINE, RULES, FILE_KEYS };
static const char *const file_keys[FILE_KEYS] = {"define", "rules"};

enum { FUSE, MATCH, REPLACE, ABSORB, LET, WHERE, PRIORITY, ENABLED, TILE, RULE_KEYS };
static const char *const rule_keys[RULE_KEYS] = {"fuse",  "match",    "replace", "absorb", "let",
                                                 "where", "priority", "enabled", "tile"};

/* A key with nothing after it counts as an empty map. */
static rvg_status expect_map(const struct item *item, const char *entries)
{
    if (item->type == ITEM_MAP || (item->type == ITEM_TEXT && !*item->text))
        return RVG_OK;
    return FAIL_AT(item, "expected a map of %s", entries);
}

/* Sorts a map's entries by their keys into `values`, which start as null. */
static rvg_status read_fields(const struct item *map, const char *const *keys, size_t count,
                              const struct item **values)
{
    FOR_EACH (struct item *, entry, map->children) {
        struct spelling spelling = {(*entry)->key->text};
        size_t i = 0;

        while (i < count && strcmp(keys[i], spelling.word) != 0)
            i++;
        for (size_t key = 0; i == count && key < count; key++)
            spelling_offer(&spelling, keys[key]);
        if (i == count)
            return at_item((*entry)->key, 0, spelling_fail(&spelling, "key"));
        values[i] = *entry;
    }
    return RVG_OK;
}

static rvg_status read_name(struct arena *arena, struct lexer *lexer, const char **name)
{
    if (lexer->token.text[0] < 'a' || lexer->token.text[0] > 'z' || lexer->token.type != TOKEN_NAME)
        return lexer_fail(lexer, "a name that starts in lower case");
    return ALLOCATED(*name = arena_printf(arena, "%s", lexer_take(lexer).text));
}

/* name, or name(parameter, ...) */
static rvg_status read_definition(struct arena *arena, const struct item *entry,
                                  bool takes_parameters, struct definition *definition)
{
    struct lexer lexer;

    *definition = (struct definition){.body = entry};
    RVG_TRY(lexer_start(&lexer, entry->key));
    RVG_TRY(read_name(arena, &lexer, &definition->name));
    if (takes_parameters && lexer_accept(&lexer, "(")) {
        do {
            const char *parameter;

            RVG_TRY(read_name(arena, &lexer, &parameter));
            FOR_EACH (const char *, earlier, definition->parameters)
                if (strcmp(*earlier, parameter) == 0)
                    return FAIL_AT(entry->key, "duplicate parameter '%s'", parameter);
            RVG_TRY(PUSH(arena, definition->parameters, parameter));
        } while (definition->parameters.count < MAX_PARAMETERS && lexer_accept(&lexer, ","));
        RVG_TRY(lexer_expect(&lexer, ")"));
    }
    return lexer.token.type == TOKEN_END ? RVG_OK : lexer_fail(&lexer, "':'");
}

/* `definitions` is one of the scope's two lists. */
static rvg_status read_definitions(const struct scope *scope, const struct item *map,
                                   struct definitions *definitions)
{
    size_t first = definitions->count;

    RVG_TRY(expect_map(map, "names and expressions"));
    FOR_EACH (struct item *, entry, map->children) {
        struct definition definition;

        RVG_TRY(read_definition(scope->arena, *entry, definitions == scope->defines, &definition));
        for (size_t i = first; i < definitions->count; i++)
            if (strcmp(definitions->items[i].name, definition.name) == 0)
                return FAIL_AT((*entry)->key, "duplicate definition of '%s'", definition.name);
        RVG_TRY(PUSH(scope->arena, *definitions, definition));
    }
    for (size_t i = first; !scope->is_shipped && i < definitions->count; i++)
        RVG_TRY(parse_definition(scope, &definitions->items[i]));
    return RVG_OK;
}

static rvg_status read_integer(const struct item *item, const char *what, int least, int most,
                               int *integer)
{
    struct lexer lexer;
    double number;

    RVG_TRY(lexer_start(&lexer, item));
    RVG_TRY(lexer_number(&lexer, &number));
    if (number != floor(number) || number < least || number > most || lexer.token.type != TOKEN_END)
        return FAIL_AT(item, "%s '%.80s' is not an integer from %d to %d", what, item->text, least,
                       most);
    *integer = number;
    return RVG_OK;
}

/* extent, [extent] or [extent, extent] */
static rvg_status read_tile(const struct item *item, struct rule *rule)
{
    bool is_list = item->type == ITEM_LIST;
    size_t count = is_list ? item->children.count : 1;
    int extents[2] = {0};

    if (rule->replacement || !rule->pattern)
        return FAIL_AT(item->key, "only a 'fuse' rule has a tile");
    if (count < 1 || count > COUNT_OF(extents))
        return FAIL_AT(item, "a tile has one or two extents, not %zu", count);
    for (size_t i = 0; i < count; i++)
        RVG_TRY(read_integer(is_list ? item->children.items[i] : item, "the tile's extent", 1,
                             MAX_TILE_EXTENT, &extents[i]));
    rule->tile[0] = extents[0];
    rule->tile[1] = extents[1];
    return RVG_OK;
}

static rvg_status read_switch(const struct item *item, bool *on)
{
    *on = strcasecmp(item->text, "true") == 0;
    if (!*on && strcasecmp(item->text, "false") != 0)
        return FAIL_AT(item, "expected true or false, found '%.80s'", item->text);
    return RVG_OK;
}

static rvg_status read_conditions(const struct scope *scope, const struct item *where)
{
    if (where->type != ITEM_LIST)
        return parse_condition(scope, where);
    FOR_EACH (struct item *, condition, where->children)
        RVG_TRY(parse_condition(scope, *condition));
    return RVG_OK;
}

static rvg_status read_absorbed(const struct scope *scope, const struct item *absorb)
{
    if (absorb->type != ITEM_LIST)
        return parse_kinds(scope, absorb, &scope->rule->absorbs);
    FOR_EACH (struct item *, kinds, absorb->children)
        RVG_TRY(parse_kinds(scope, *kinds, &scope->rule->absorbs));
    return RVG_OK;
}

static rvg_status read_expressions(const struct scope *outer, const struct item *const *fields,
                                   struct rule *rule)
{
    const struct item *key = rule->item->key, *pattern = fields[fields[FUSE] ? FUSE : MATCH];
    struct definitions lets = {0};
    struct scope scope = {outer->arena, rule, outer->defines, &lets, outer->is_shipped};

    if (fields[FUSE] ? fields[MATCH] || fields[REPLACE] : !fields[MATCH] || !fields[REPLACE])
        return FAIL_AT(key, "the rule '%s' needs either 'fuse', or 'match' and 'replace'",
                       key->text);
    rule->info = (rvg_rule_info){key->text,
                                 fields[FUSE] ? "fuse" : "replace",
                                 key->document->name,
                                 key->line,
                                 .priority = rule->info.priority,
                                 .enabled = true,
                                 .text = pattern->text};
    if (fields[LET])
        RVG_TRY(read_definitions(&scope, fields[LET], &lets));
    RVG_TRY(parse_expression(&scope, fields[FUSE] ? EXPRESSION_FUSE : EXPRESSION_MATCH, pattern,
                             &rule->pattern));
    if (fields[FUSE] && !fields[ABSORB] && rule->pattern->max_ops < 2)
        return FAIL_AT(pattern, "'fuse' needs at least two ops");
    if (fields[ABSORB] && !fields[FUSE])
        return FAIL_AT(fields[ABSORB]->key, "only a 'fuse' rule can absorb");
    if (fields[ABSORB])
        RVG_TRY(read_absorbed(&scope, fields[ABSORB]));
    if (fields[WHERE])
        RVG_TRY(read_conditions(&scope, fields[WHERE]));
    if (fields[REPLACE])
        RVG_TRY(parse_expression(&scope, EXPRESSION_REPLACE, fields[REPLACE], &rule->replacement));
    return RVG_OK;
}

rvg_status rule_named(const struct rules *rules, const char *name, size_t *index)
{
    struct spelling spelling = {name};

    for (*index = 0; *index < rules->count; ++*index)
        if (strcmp(rules->items[*index]->info.name, name) == 0)
            return RVG_OK;
    FOR_EACH (struct rule *, rule, *rules)
        spelling_offer(&spelling, (*rule)->info.name);
    return spelling_fail(&spelling, "rule");
}

/* With nothing but `priority`, `enabled` and `tile`, an entry adjusts its namesake. */
static rvg_status start_rule(const struct scope *scope, const struct item *const *fields,
                             const struct rules *rules, struct rule *rule)
{
    const struct item *key = rule->item->key;
    size_t settings = !!fields[PRIORITY] + !!fields[ENABLED] + !!fields[TILE], namesake;

    if (!settings || settings != rule->item->children.count)
        return read_expressions(scope, fields, rule);
    RVG_TRY(at_item(key, 0, rule_named(rules, key->text, &namesake)));
    *rule = *rules->items[namesake];
    return RVG_OK;
}

static rvg_status check_rule_name(const struct item *key)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
    size_t length = strspn(key->text, allowed);

    if (!length || length >= MAX_WORD_BYTES || key->text[length])
        return FAIL_AT(key, "the name '%.80s' must be 1 to %d letters, digits, '_', '-' or '.'",
                       key->text, MAX_WORD_BYTES - 1);
    if (strcmp(key->text, NO_RULE_NAME) == 0)
        return FAIL_AT(key, "the name '%s' stands for an op that no rule took", key->text);
    return RVG_OK;
}

static rvg_status read_rule(const struct scope *scope, const struct item *entry,
                            struct rules *rules)
{
    const struct item *fields[RULE_KEYS] = {0};
    struct rule *rule, **namesake = NULL;

    RVG_TRY(check_rule_name(entry->key));
    RVG_TRY(expect_map(entry, "'fuse', or of 'match' and 'replace'"));
    RVG_TRY(read_fields(entry, rule_keys, RULE_KEYS, fields));
    RVG_TRY(NEW(scope->arena, rule, 1));
    rule->item = entry;
    rule->is_shipped = scope->is_shipped;
    rule->info.priority = scope->is_shipped ? 0 : USER_PRIORITY;
    FOR_EACH (struct rule *, earlier, *rules) {
        rule->order = max_of(rule->order, (*earlier)->order + 1);
        if (strcmp((*earlier)->info.name, entry->key->text) == 0)
            namesake = earlier;
    }
    RVG_TRY(start_rule(scope, fields, rules, rule));
    if (fields[PRIORITY] && !rule->pattern)
        return FAIL_AT(fields[PRIORITY]->key, "'%s' is a pass, whose place is fixed",
                       rule->info.name);
    if (fields[PRIORITY])
        RVG_TRY(read_integer(fields[PRIORITY], "the priority", -MAX_PRIORITY, MAX_PRIORITY,
                             &rule->info.priority));
    if (fields[ENABLED])
        RVG_TRY(read_switch(fields[ENABLED], &rule->info.enabled));
    if (fields[TILE])
        RVG_TRY(read_tile(fields[TILE], rule));
    if (namesake) {
        *namesake = rule;
        return RVG_OK;
    }
    if (rules->count == MAX_RULES)
        return at_item(entry->key, 0,
                       RVG_FAIL(RVG_UNSUPPORTED, "this is past the limit of %d rules", MAX_RULES));
    return PUSH(scope->arena, *rules, rule);
}

rvg_status load_patterns(struct arena *arena, const struct item *root, bool is_shipped,
                         struct definitions *defines, struct rules *rules)
{
    const struct item *fields[FILE_KEYS] = {0};
    const struct definitions no_lets = {0};
    const struct scope scope = {arena, NULL, defines, &no_lets, is_shipped};

    RVG_TRY(expect_map(root, "'define' and 'rules'"));
    RVG_TRY(read_fields(root, file_keys, FILE_KEYS, fields));
    if (fields[DEFINE])
        RVG_TRY(read_definitions(&scope, fields[DEFINE], defines));
    if (!fields[RULES])
        return RVG_OK;
    RVG_TRY(expect_map(fields[RULES], "names and rules"));
    FOR_EACH (struct item *, entry, fields[RULES]->children)
        RVG_TRY(read_rule(&scope, *entry, rules));
    return RVG_OK;
}
