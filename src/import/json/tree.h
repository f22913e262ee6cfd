/* A JSON text as a tree. libyaml reads it, since JSON is nearly YAML, and a dump needs what
 * Debian's JSON libraries lack: ids of all 64 bits, the bare `inf` that a C++ stream prints, and
 * the line of each value for messages. */
#ifndef IMPORT_JSON_TREE_H
#define IMPORT_JSON_TREE_H

#include <stdint.h>

#include "import/model.h"

enum { MAX_JSON_DEPTH = 16 };

enum json_type { JSON_SCALAR, JSON_ARRAY, JSON_OBJECT };

struct json {
    const char *key;  /* in an object */
    const char *text; /* of a scalar, whether or not it was quoted */
    const struct json *first, *next;
    uint32_t count, line;
    enum json_type type;
    bool is_null; /* and not the string "null" */
};

#define FOR_EACH_JSON(item, parent)                                 \
    /* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */ \
    for (const struct json *item = (parent)->first; (item); (item) = (item)->next)

#define JSON_FAIL(json, ...) \
    (rvg_set_error(__VA_ARGS__), rvg_locate_error("line %u", (json)->line), RVG_INVALID)

rvg_status json_parse(struct arena *arena, struct file_bytes file, const struct json **root);

/* Null if it is not there. */
const struct json *json_find(const struct json *object, const char *key);

/* Fails unless it is there, and of this type. */
rvg_status json_member(const struct json *object, const char *key, enum json_type type,
                       const struct json **member);

/* The integers include true and false. */
rvg_status json_integer(const struct json *json, int64_t *integer);
rvg_status json_unsigned(const struct json *json, uint64_t *integer);
rvg_status json_real(const struct json *json, float *real);

#endif
