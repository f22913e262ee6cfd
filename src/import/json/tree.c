#include "import/json/tree.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

enum { ESCAPE_BYTES = 6 };

struct reading {
    struct arena *arena;
    yaml_parser_t parser;
    yaml_event_t event;
};

static rvg_status next_event(struct reading *reading)
{
    const yaml_parser_t *parser = &reading->parser;

    yaml_event_delete(&reading->event);
    if (yaml_parser_parse(&reading->parser, &reading->event))
        return RVG_OK;
    if (!parser->problem)
        return RVG_FAIL(RVG_OUT_OF_MEMORY, "cannot allocate memory to read JSON");
    if (parser->error == YAML_READER_ERROR)
        return RVG_FAIL(RVG_INVALID, "byte %zu: not UTF-8 text: %s", parser->problem_offset,
                        parser->problem);
    return RVG_FAIL(RVG_INVALID, "line %zu, column %zu: not valid JSON: %s",
                    parser->problem_mark.line + 1, parser->problem_mark.column + 1,
                    parser->problem);
}

/* YAML would take a comment for the start of a key, and so lose the member. */
static rvg_status read_text(struct reading *reading, const char **text)
{
    const yaml_event_t *event = &reading->event;

    if (event->type != YAML_SCALAR_EVENT || (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                                             strchr((char *)event->data.scalar.value, '/')))
        return RVG_FAIL(RVG_INVALID, "line %zu: not valid JSON, which has no comments or aliases",
                        event->start_mark.line + 1);
    return ALLOCATED(*text = arena_copy(reading->arena, event->data.scalar.value,
                                        event->data.scalar.length + 1, 1));
}

/* Reads the value that the current event starts. */
static rvg_status read_value(struct reading *reading, int depth, struct json **value)
{
    yaml_event_type_t type = reading->event.type;

    RVG_TRY(NEW(reading->arena, *value, 1));
    **value = (struct json){.text = "", .line = reading->event.start_mark.line + 1};
    if (type != YAML_SEQUENCE_START_EVENT && type != YAML_MAPPING_START_EVENT) {
        RVG_TRY(read_text(reading, &(*value)->text));
        (*value)->is_null = reading->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                            strcmp((*value)->text, "null") == 0;
        return RVG_OK;
    }
    if (depth == MAX_JSON_DEPTH)
        return RVG_FAIL(RVG_UNSUPPORTED, "line %u: nesting is past the limit of %d", (*value)->line,
                        MAX_JSON_DEPTH);
    (*value)->type = type == YAML_SEQUENCE_START_EVENT ? JSON_ARRAY : JSON_OBJECT;
    for (const struct json **link = &(*value)->first;; (*value)->count++) {
        const char *key = NULL;
        struct json *item;

        RVG_TRY(next_event(reading));
        if (reading->event.type == YAML_SEQUENCE_END_EVENT ||
            reading->event.type == YAML_MAPPING_END_EVENT)
            return RVG_OK;
        if ((*value)->type == JSON_OBJECT) {
            RVG_TRY(read_text(reading, &key));
            RVG_TRY(next_event(reading));
        }
        RVG_TRY(read_value(reading, depth + 1, &item));
        item->key = key;
        *link = item;
        link = &item->next;
    }
}

static rvg_status read_stream(struct reading *reading, struct json **root)
{
    RVG_TRY(next_event(reading));
    RVG_TRY(next_event(reading));
    if (reading->event.type == YAML_STREAM_END_EVENT)
        return RVG_FAIL(RVG_INVALID, "the file is blank");
    RVG_TRY(next_event(reading));
    RVG_TRY(read_value(reading, 0, root));
    RVG_TRY(next_event(reading));
    RVG_TRY(next_event(reading));
    if (reading->event.type != YAML_STREAM_END_EVENT)
        return RVG_FAIL(RVG_INVALID, "line %zu: more follows the JSON value",
                        reading->event.start_mark.line + 1);
    return RVG_OK;
}

/* The value of the escape \uXXXX at `offset`, or 0. */
static unsigned long escape_at(struct file_bytes file, size_t offset)
{
    char digits[sizeof "XXXX"] = "";

    if (!holds_at(file, offset, "\\u") || offset + ESCAPE_BYTES > file.size)
        return 0;
    return strtoul(memcpy(digits, file.bytes + offset + 2, sizeof digits - 1), NULL, 16);
}

/* The one thing that YAML spells otherwise: a surrogate pair becomes \UXXXXXXXX, which is shorter.
 */
static rvg_status join_surrogates(struct arena *arena, struct file_bytes *file)
{
    char *copy, *end;

    RVG_TRY(NEW(arena, copy, file->size));
    end = copy;
    for (size_t i = 0; i < file->size;) {
        unsigned long high = escape_at(*file, i) - 0xD800,
                      low = escape_at(*file, i + ESCAPE_BYTES) - 0xDC00;

        if (high < 0x400 && low < 0x400) {
            end += sprintf(end, "\\U%08lx", 0x10000 + (high << 10) + low);
            i += 2 * ESCAPE_BYTES;
            continue;
        }
        if (holds_at(*file, i, "\\\\"))
            *end++ = file->bytes[i++];
        *end++ = file->bytes[i++];
    }
    *file = (struct file_bytes){copy, end - copy};
    return RVG_OK;
}

rvg_status json_parse(struct arena *arena, struct file_bytes file, const struct json **root)
{
    struct reading reading = {arena};
    struct json *value = NULL;

    if (memmem(file.bytes, file.size, "\\ud", 3) || memmem(file.bytes, file.size, "\\uD", 3))
        RVG_TRY(join_surrogates(arena, &file));
    if (!yaml_parser_initialize(&reading.parser))
        return RVG_FAIL(RVG_OUT_OF_MEMORY, "cannot allocate memory to read JSON");
    yaml_parser_set_input_string(&reading.parser, (const unsigned char *)file.bytes, file.size);
    rvg_status status = read_stream(&reading, &value);

    yaml_event_delete(&reading.event);
    yaml_parser_delete(&reading.parser);
    *root = value;
    return status;
}

const struct json *json_find(const struct json *object, const char *key)
{
    FOR_EACH_JSON(member, object)
    if (member->key && strcmp(member->key, key) == 0)
        return member;
    return NULL;
}

rvg_status json_member(const struct json *object, const char *key, enum json_type type,
                       const struct json **member)
{
    static const char *const names[] = {"a string or a number", "an array", "an object"};

    if (!(*member = json_find(object, key)))
        return JSON_FAIL(object, "expected an object with the key \"%s\"", key);
    for (const struct json *later = (*member)->next; later; later = later->next)
        if (strcmp(later->key, key) == 0)
            return JSON_FAIL(later, "the key \"%s\" is given twice", key);
    return (*member)->type == type ? RVG_OK
                                   : JSON_FAIL(*member, "\"%s\" must be %s", key, names[type]);
}

static rvg_status check_number(const struct json *json, const char *end, const char *what)
{
    if (errno || end == json->text || (*end && strcmp(end, ".0") != 0))
        return JSON_FAIL(json, "expected %s, found '%.40s'", what, json->text);
    return RVG_OK;
}

rvg_status json_integer(const struct json *json, int64_t *integer)
{
    char *end;

    *integer = strcasecmp(json->text, "true") == 0;
    if (*integer || strcasecmp(json->text, "false") == 0)
        return RVG_OK;
    errno = 0;
    *integer = strtoll(json->text, &end, 10);
    return check_number(json, end, "an integer");
}

rvg_status json_unsigned(const struct json *json, uint64_t *integer)
{
    char *end;

    errno = 0;
    *integer = strtoull(json->text, &end, 10);
    return check_number(json, end, "an integer");
}

rvg_status json_real(const struct json *json, float *real)
{
    char *end;

    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);

    if (!plain)
        return RVG_FAIL(RVG_OUT_OF_MEMORY, "cannot allocate a locale");
    *real = strtof_l(json->text, &end, plain);
    freelocale(plain);
    errno = 0; /* what is out of range rounds to 0 or infinity */
    return check_number(json, end, "a number");
}
