#include "graph/pattern/rule_set.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/allocator.h"
#include "graph/passes/pass.h"
#include "graph/pattern/rule.h"
#include "graph/pattern/shipped.h"
#include "graph/pattern/verify.h"

/* All the rules after one more file was added. Each edition has its own arena, so a file that fails
 * to load changes nothing. */
struct edition {
    struct arena arena;
    struct edition *earlier;
    struct definitions defines;
    struct rules rules; /* in the order they are tried */
    rvg_rule_info *infos;
};

struct rule_set {
    rvg_allocator allocator;
    struct edition *latest;
    const struct edition *borrowed; /* it and those before it are another set's */
};

static int compare_rules(const void *left, const void *right)
{
    const struct rule *a = *(struct rule *const *)left, *b = *(struct rule *const *)right;

    if (!a->pattern != !b->pattern)
        return a->pattern ? -1 : 1;
    if (!a->replacement != !b->replacement)
        return a->replacement ? -1 : 1;
    if (a->info.priority != b->info.priority)
        return b->info.priority - a->info.priority;
    if (a->pattern && a->pattern->max_ops != b->pattern->max_ops)
        return a->pattern->max_ops > b->pattern->max_ops ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static rvg_status read_edition(struct edition *edition, const struct backend_hooks *backend,
                               const struct item *root)
{
    struct arena *arena = &edition->arena;

    if (edition->earlier) {
        FOR_EACH (struct definition, define, edition->earlier->defines)
            RVG_TRY(PUSH(arena, edition->defines, *define));
        FOR_EACH (struct rule *, rule, edition->earlier->rules)
            RVG_TRY(PUSH(arena, edition->rules, *rule));
    }
    RVG_TRY(load_patterns(arena, root, !backend, &edition->defines, &edition->rules));
    FOR_EACH (struct rule *, rule, edition->rules)
        if (backend && (*rule)->replacement && (*rule)->item->document == root->document)
            RVG_TRY(at_item((*rule)->item->key, 0, verify_rule(&arena->allocator, backend, *rule)));
    if (edition->rules.items)
        qsort(edition->rules.items, edition->rules.count, sizeof(struct rule *), compare_rules);
    RVG_TRY(NEW(arena, edition->infos, edition->rules.count));
    for (size_t i = 0; i < edition->rules.count; i++)
        edition->infos[i] = edition->rules.items[i]->info;
    return RVG_OK;
}

rvg_status rule_set_add_text(struct rule_set *set, const struct backend_hooks *backend,
                             const char *source, const char *text, size_t length)
{
    struct arena arena = arena_make(&set->allocator);
    struct edition *edition;
    const struct item *root;

    if (!text)
        return RVG_FAIL(RVG_INVALID, "adding patterns: a null pointer was passed");
    RVG_TRY(NEW(&arena, edition, 1));
    *edition = (struct edition){arena, set->latest};
    rvg_status status =
        document_read(&edition->arena, source ? source : "patterns", text, length, &root);

    if (status == RVG_OK)
        status = read_edition(edition, backend, root);
    if (status == RVG_INVALID && memmem(text, length, "\xC2\xA0", 2))
        rvg_set_error("%s (the file holds a no-break space, which is no space)", rvg_last_error());
    if (status == RVG_OK)
        set->latest = edition;
    else
        arena_free(&edition->arena);
    return status;
}

/* Reads one byte past the limit, so that a longer file is refused. */
static rvg_status read_file(const char *path, char *text, size_t *length)
{
    FILE *file = fopen(path, "rb");

    *length = file ? fread(text, 1, MAX_DOCUMENT_BYTES + 1, file) : 0;
    rvg_status status = file && !ferror(file) ? RVG_OK
                                              : RVG_FAIL(RVG_SYSTEM_ERROR, "cannot read %s: %s",
                                                         path, strerror(errno));

    if (file)
        fclose(file);
    return status;
}

rvg_status rule_set_add_file(struct rule_set *set, const struct backend_hooks *backend,
                             const char *path)
{
    size_t length;
    char *text;

    if (!path)
        return RVG_FAIL(RVG_INVALID, "adding patterns: a null pointer was passed");
    RVG_TRY(ALLOCATED(text = rvg_allocate(&set->allocator, MAX_DOCUMENT_BYTES + 1)));
    rvg_status status = read_file(path, text, &length);

    if (status == RVG_OK)
        status = rule_set_add_text(set, backend, path, text, length);
    rvg_deallocate(&set->allocator, text);
    return status;
}

/* Makes the first edition. */
static rvg_status add_passes(struct rule_set *set, const struct pass *passes, size_t count)
{
    struct arena first = arena_make(&set->allocator);

    RVG_TRY(NEW(&first, set->latest, 1));
    struct arena *arena = &set->latest->arena;

    *arena = first;
    for (size_t i = 0; i < count; i++) {
        struct rule *rule;

        if (!passes[i].summary)
            continue;
        RVG_TRY(NEW(arena, rule, 1));
        rule->info =
            (rvg_rule_info){passes[i].name, "pass", "", .enabled = true, .text = passes[i].summary};
        rule->order = i;
        RVG_TRY(PUSH(arena, set->latest->rules, rule));
    }
    return RVG_OK;
}

rvg_status rule_set_create(const rvg_allocator *allocator, const struct pass *passes, size_t count,
                           struct rule_set **set)
{
    RVG_TRY(ALLOCATED(*set = rvg_allocate(allocator, sizeof **set)));
    **set = (struct rule_set){allocator_copy(allocator)};
    rvg_status status = add_passes(*set, passes, count);

    for (const struct shipped_file *file = shipped_files; file->name && status == RVG_OK; file++)
        status = rule_set_add_text(*set, NULL, file->name, (const char *)file->text, file->length);
    if (status != RVG_OK) {
        rule_set_destroy(*set);
        *set = NULL;
    }
    return status;
}

rvg_status rule_set_extend(const struct rule_set *base, struct rule_set **set)
{
    RVG_TRY(ALLOCATED(*set = rvg_allocate(&base->allocator, sizeof **set)));
    **set = (struct rule_set){base->allocator, base->latest, base->latest};
    return RVG_OK;
}

void rule_set_destroy(struct rule_set *set)
{
    if (!set)
        return;
    rvg_allocator allocator = set->allocator;

    while (set->latest != set->borrowed) {
        struct edition *edition = set->latest;

        set->latest = edition->earlier;
        arena_free(&edition->arena);
    }
    rvg_deallocate(&allocator, set);
}

rvg_status rule_set_enable(struct rule_set *set, const char *name, bool enabled)
{
    struct edition *edition = set->latest;
    size_t index;

    RVG_TRY(rule_named(&edition->rules, name ? name : "", &index));
    edition->infos[index].enabled = edition->rules.items[index]->info.enabled = enabled;
    return RVG_OK;
}

bool rule_set_disables_pass(const struct rule_set *set, const char *name)
{
    FOR_EACH (struct rule *const, rule, set->latest->rules)
        if (!(*rule)->pattern && strcmp((*rule)->info.name, name) == 0)
            return !(*rule)->info.enabled;
    return false;
}

const rvg_rule_info *rule_set_list(const struct rule_set *set, size_t *count)
{
    *count = set->latest->rules.count;
    return set->latest->infos;
}

const struct rules *rule_set_rules(const struct rule_set *set)
{
    return &set->latest->rules;
}
