#include "import/onnx/scope.h"

#include <string.h>

#define HASH_NONFATAL_OOM 1
#define uthash_malloc(bytes) arena_allocate(arena, 1, bytes)
#define uthash_free(memory, bytes) (void)(memory)
#include <uthash.h>

struct name {
    struct meaning meaning;
    struct name *came_from; /* while a chain of aliases is being followed */
    UT_hash_handle hh;
};

static struct name *find_here(const struct scope *scope, const char *text)
{
    struct name *name = NULL;

    if (text)
        HASH_FIND_STR(scope->names, text, name);
    return name;
}

rvg_status scope_define(struct arena *arena, struct scope *scope, const char *text,
                        struct meaning meaning)
{
    struct name *name;

    if (!text || !*text)
        return RVG_FAIL(RVG_INVALID, "an input or initializer has no name");
    if (find_here(scope, text))
        return RVG_FAIL(RVG_INVALID, "tensor '%s' is defined twice", text);
    RVG_TRY(NEW(arena, name, 1));
    name->meaning = meaning;
    HASH_ADD_KEYPTR(hh, scope->names, text, strlen(text), name);
    return ALLOCATED(name->hh.tbl);
}

struct symbol *scope_own_symbol(const struct scope *scope, const char *text)
{
    const struct name *name = find_here(scope, text);

    return name ? name->meaning.symbol : NULL;
}

static rvg_status find(const struct scope *scope, const char *text, struct name **name)
{
    for (; scope; scope = scope->outer)
        if ((*name = find_here(scope, text)))
            return RVG_OK;
    return RVG_FAIL(RVG_INVALID, "nothing defines tensor '%s'", text ? text : "");
}

/* Each alias on the way takes the meaning that is found, so no chain is followed twice. */
rvg_status scope_look_up(struct scope *scope, const char *text, struct symbol **symbol)
{
    struct name start = {{NULL, scope, text}}, *last = &start, *next;

    while (!last->meaning.symbol && (!last->meaning.alias || *last->meaning.alias)) {
        RVG_TRY(find(last->meaning.scope, last->meaning.alias, &next));
        if (next->came_from)
            return RVG_FAIL(RVG_INVALID, "tensor '%s' is part of a cycle", text);
        next->came_from = last;
        last = next;
    }
    for (struct name *name = last; name; name = next) {
        next = name->came_from;
        name->came_from = NULL;
        name->meaning = last->meaning;
    }
    *symbol = last->meaning.symbol;
    return RVG_OK;
}
