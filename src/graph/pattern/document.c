#include "graph/pattern/document.h"

#include <ctype.h>
#include <string.h>
#include <yaml.h>

#include "base/file_bytes.h"

struct reading {
    struct arena *arena;
    const struct document *document;
    yaml_parser_t parser;
    yaml_event_t event;
};

struct cursor {
    const char *at;
    int line, column;
};

static void step(struct cursor *cursor)
{
    char passed = *cursor->at++;

    if (passed == '\n' || (passed == '\r' && *cursor->at != '\n'))
        *cursor = (struct cursor){cursor->at, cursor->line + 1, 1};
    else if ((*cursor->at & 0xC0) != 0x80) /* not within a UTF-8 sequence */
        cursor->column++;
}

static struct cursor cursor_at(const struct document *document, int line, int column)
{
    static const char mark[] = "\xEF\xBB\xBF";
    struct cursor cursor = {document->text, 1, 1};

    if (strncmp(cursor.at, mark, strlen(mark)) == 0)
        cursor.at += strlen(mark);
    while (*cursor.at && (cursor.line < line || (cursor.line == line && cursor.column < column)))
        step(&cursor);
    return cursor;
}

/* YAML folds and indents white space, but keeps the other characters, so those are counted. */
void item_locate_error(const struct item *item, size_t offset)
{
    struct cursor cursor =
        item->is_block ? cursor_at(item->document, item->line + 1, 1)
                       : cursor_at(item->document, item->line, item->column + item->is_quoted);
    size_t visible = 0;

    for (size_t i = 0; i < offset; i++)
        visible += !isspace((unsigned char)item->text[i]);
    bool at_end = item->type != ITEM_TEXT || !item->text[offset];

    while (*cursor.at && (visible || (!at_end && isspace((unsigned char)*cursor.at)))) {
        visible -= !isspace((unsigned char)*cursor.at);
        step(&cursor);
    }
    if (cursor.line < item->line) /* the file is not UTF-8 */
        cursor = (struct cursor){NULL, item->line, item->column + offset};
    rvg_locate_error("%s:%d:%d", item->document->name, cursor.line, cursor.column);
}

static rvg_status fail_at_mark(const struct reading *reading, yaml_mark_t mark, rvg_status status)
{
    rvg_locate_error("%s:%zu:%zu", reading->document->name, mark.line + 1, mark.column + 1);
    return status;
}

static rvg_status next_event(struct reading *reading)
{
    const yaml_parser_t *parser = &reading->parser;

    yaml_event_delete(&reading->event);
    if (yaml_parser_parse(&reading->parser, &reading->event))
        return RVG_OK;
    if (!parser->problem)
        return RVG_FAIL(RVG_OUT_OF_MEMORY, "cannot allocate memory to read YAML");
    yaml_mark_t mark = parser->problem_mark;

    if (parser->error == YAML_READER_ERROR) {
        struct cursor cursor = cursor_at(reading->document, 1, 1);

        while (*cursor.at && cursor.at < reading->document->text + parser->problem_offset)
            step(&cursor);
        mark = (yaml_mark_t){.line = cursor.line - 1, .column = cursor.column - 1};
    }
    rvg_set_error("not valid YAML: %s%s%s%s", parser->problem, parser->context ? " " : "",
                  parser->context ? parser->context : "",
                  strchr(reading->document->text, '\t') ? " (tabs cannot indent)" : "");
    return fail_at_mark(reading, mark, RVG_INVALID);
}

static rvg_status read_text(struct reading *reading, struct item *item)
{
    const char *text = (const char *)reading->event.data.scalar.value;
    yaml_scalar_style_t style = reading->event.data.scalar.style;

    if (strlen(text) != reading->event.data.scalar.length)
        return FAIL_AT(item, "a text holds a zero byte");
    item->is_block = style == YAML_LITERAL_SCALAR_STYLE || style == YAML_FOLDED_SCALAR_STYLE;
    item->is_quoted = !item->is_block && style != YAML_PLAIN_SCALAR_STYLE;
    return ALLOCATED(item->text = arena_printf(reading->arena, "%s", text));
}

static rvg_status read_item(struct reading *reading, int depth, struct item **item);

static rvg_status read_key(struct reading *reading, const struct item *map, int depth,
                           struct item **key)
{
    RVG_TRY(read_item(reading, depth, key));
    if ((*key)->type != ITEM_TEXT)
        return FAIL_AT(*key, "a key must be a name");
    FOR_EACH (struct item *, entry, map->children)
        if (strcmp((*entry)->key->text, (*key)->text) == 0)
            return FAIL_AT(*key, "duplicate key '%.80s'; the first is on line %d", (*key)->text,
                           (*entry)->key->line);
    return next_event(reading);
}

static rvg_status read_children(struct reading *reading, struct item *parent, int depth)
{
    for (;;) {
        struct item *key = NULL, *child;

        RVG_TRY(next_event(reading));
        if (reading->event.type == YAML_SEQUENCE_END_EVENT ||
            reading->event.type == YAML_MAPPING_END_EVENT)
            return RVG_OK;
        if (parent->children.count == MAX_DOCUMENT_ITEMS)
            return at_item(parent, 0,
                           RVG_FAIL(RVG_UNSUPPORTED, "its entries are past the limit of %d",
                                    MAX_DOCUMENT_ITEMS));
        if (parent->type == ITEM_MAP)
            RVG_TRY(read_key(reading, parent, depth, &key));
        RVG_TRY(read_item(reading, depth, &child));
        child->key = key;
        RVG_TRY(PUSH(reading->arena, parent->children, child));
    }
}

/* Reads the item that the current event starts. */
static rvg_status read_item(struct reading *reading, int depth, struct item **item)
{
    const yaml_event_t *event = &reading->event;

    RVG_TRY(NEW(reading->arena, *item, 1));
    **item = (struct item){ITEM_TEXT, reading->document, event->start_mark.line + 1,
                           event->start_mark.column + 1, .text = ""};
    if (depth > MAX_DOCUMENT_DEPTH)
        return fail_at_mark(
            reading, event->start_mark,
            RVG_FAIL(RVG_UNSUPPORTED, "nesting is past the limit of %d", MAX_DOCUMENT_DEPTH));
    switch (event->type) {
    case YAML_SCALAR_EVENT: return read_text(reading, *item);
    case YAML_SEQUENCE_START_EVENT: (*item)->type = ITEM_LIST; break;
    case YAML_MAPPING_START_EVENT: (*item)->type = ITEM_MAP; break;
    case YAML_ALIAS_EVENT: return FAIL_AT(*item, "YAML aliases are not read; use 'define'");
    default: return RVG_OK;
    }
    return read_children(reading, *item, depth + 1);
}

static rvg_status read_stream(struct reading *reading, struct item **root)
{
    RVG_TRY(next_event(reading));
    RVG_TRY(next_event(reading));
    if (reading->event.type == YAML_STREAM_END_EVENT)
        return read_item(reading, 0, root);
    RVG_TRY(next_event(reading));
    RVG_TRY(read_item(reading, 0, root));
    RVG_TRY(next_event(reading));
    RVG_TRY(next_event(reading));
    if (reading->event.type != YAML_STREAM_END_EVENT)
        return fail_at_mark(reading, reading->event.start_mark,
                            RVG_FAIL(RVG_INVALID, "a pattern file holds one YAML document"));
    return RVG_OK;
}

/* YAML's own complaints about these would not name the cause. */
static rvg_status check_is_text(const char *text, size_t length)
{
    RVG_TRY(refuse_lfs_pointer((struct file_bytes){text, length}));
    if (length >= 2 && !text[0] != !text[1])
        return RVG_FAIL(RVG_INVALID,
                        "this looks like UTF-16 with no byte order mark; save it as UTF-8");
    return RVG_OK;
}

rvg_status document_read(struct arena *arena, const char *name, const char *text, size_t length,
                         const struct item **root)
{
    struct document *document;
    struct item *item = NULL;
    char *copy;

    if (length > MAX_DOCUMENT_BYTES)
        return RVG_FAIL(RVG_UNSUPPORTED, "%s:1:1: the file is past the limit of %d bytes", name,
                        MAX_DOCUMENT_BYTES);
    RVG_TRY_AT(check_is_text(text, length), "%s:1:1", name);
    RVG_TRY(NEW(arena, document, 1));
    RVG_TRY(NEW(arena, copy, length + 1));
    *document = (struct document){NULL, memcpy(copy, text, length)};
    RVG_TRY(ALLOCATED(document->name = arena_printf(arena, "%s", name)));
    struct reading reading = {arena, document};

    if (!yaml_parser_initialize(&reading.parser))
        return RVG_FAIL(RVG_OUT_OF_MEMORY, "cannot allocate memory to read YAML");
    yaml_parser_set_input_string(&reading.parser, (const unsigned char *)copy, length);
    rvg_status status = read_stream(&reading, &item);

    yaml_event_delete(&reading.event);
    yaml_parser_delete(&reading.parser);
    *root = item;
    return status;
}
