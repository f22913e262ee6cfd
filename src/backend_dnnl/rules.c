#include "backend_dnnl/rules.h"

#include <string.h>

#include "backend_dnnl/hooks.h"
#include "backend_dnnl/passes.h"
#include "base/allocator.h"

struct shared_rules {
    struct shared shared;
    rvg_allocator allocator;
    struct rule_set *set;
};

static void destroy(void *self)
{
    struct shared_rules rules = *(struct shared_rules *)self;

    rule_set_destroy(rules.set);
    rvg_deallocate(&rules.allocator, self);
}

static rvg_status load_shipped(rvg_context *context)
{
    struct shared_rules *rules = allocate_zeroed(&context->allocator, sizeof *rules);

    RVG_TRY(ALLOCATED(rules));
    rvg_status status =
        rule_set_create(&context->allocator, backend_passes, backend_pass_count, &rules->set);

    if (status != RVG_OK) {
        rvg_deallocate(&context->allocator, rules);
        return status;
    }
    shared_init(&rules->shared, destroy);
    rules->allocator = context->allocator;
    if (!atomic_compare_exchange_strong(&context->rules, &(struct shared *){NULL}, &rules->shared))
        shared_release(rules); /* another thread was first */
    return RVG_OK;
}

rvg_status context_rules(rvg_context *context, struct rule_set **rules)
{
    if (!context)
        return RVG_FAIL(RVG_INVALID, "the context is null");
    if (!context->rules)
        RVG_TRY(load_shipped(context));
    *rules = ((struct shared_rules *)context->rules)->set;
    return RVG_OK;
}

rvg_status context_rules_with(rvg_context *context, const char *yaml, struct rule_set **rules)
{
    struct backend_hooks hooks = backend_hooks_of(context);
    struct rule_set *own;

    RVG_TRY(context_rules(context, &own));
    RVG_TRY(rule_set_extend(own, rules));
    rvg_status status = rule_set_add_text(*rules, &hooks, NULL, yaml, strlen(yaml));

    if (status != RVG_OK)
        rule_set_destroy(*rules);
    return status;
}

/* Programs that were compiled under the old rules must not be served again. */
static rvg_status rules_to_change(rvg_context *context, const void *argument,
                                  struct rule_set **rules)
{
    if (!argument)
        return RVG_FAIL(RVG_INVALID, "the name of a pattern file or rule is null");
    RVG_TRY(context_rules(context, rules));
    lru_trim(&context->caches[RVG_CACHE_PROGRAMS], 0);
    return RVG_OK;
}

rvg_status rvg_context_add_patterns(rvg_context *context, const char *path)
{
    struct backend_hooks hooks = backend_hooks_of(context);
    struct rule_set *rules;

    RVG_TRY(rules_to_change(context, path, &rules));
    return rule_set_add_file(rules, &hooks, path);
}

rvg_status rvg_context_add_pattern_text(rvg_context *context, const char *source, const char *text,
                                        size_t length)
{
    struct backend_hooks hooks = backend_hooks_of(context);
    struct rule_set *rules;

    if (!text)
        return RVG_FAIL(RVG_INVALID, "the text of the patterns is null");
    RVG_TRY(rules_to_change(context, source, &rules));
    return rule_set_add_text(rules, &hooks, source, text, length);
}

rvg_status rvg_context_enable_rule(rvg_context *context, const char *name, bool enabled)
{
    struct rule_set *rules;

    RVG_TRY(rules_to_change(context, name, &rules));
    return rule_set_enable(rules, name, enabled);
}

rvg_status rvg_context_rules(rvg_context *context, const rvg_rule_info **rules, size_t *count)
{
    struct rule_set *set;

    if (!rules || !count)
        return RVG_FAIL(RVG_INVALID, "rvg_context_rules: a place for the result is null");
    RVG_TRY(context_rules(context, &set));
    *rules = rule_set_list(set, count);
    return RVG_OK;
}
