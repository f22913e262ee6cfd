#include "backend_dnnl/runtime/context.h"

#include <sched.h>
#include <stdlib.h>
#include <strings.h>

#include "base/allocator.h"
#include "base/cpu_quota.h"
#include "base/util.h"
#include "cpu/ime_guard.h"
#include "cpu/kernel_memo.h"

/* About 10 microseconds: a system call to wake the thread, and the cache misses of its start. */
enum { WAKE_CYCLES = 16384 };

/* The kernels that are kept for the next compilation take at most this part of the primitives'
 * limit. */
enum { MEMO_SHARE = 8 };

static const size_t default_cache_bytes[RVG_CACHE_COUNT] = {
    [RVG_CACHE_PRIMITIVES] = 32 << 20,
    [RVG_CACHE_WEIGHTS] = 256 << 20,
    [RVG_CACHE_PROGRAMS] = 128 << 20,
};

static void destroy_memo(struct kernel_memo *memo)
{
    if (memo)
        kernel_memo_free(memo);
}

static void destroy(void *self)
{
    rvg_context *context = self;
    rvg_allocator allocator = context->allocator;

    for (int cache = 0; cache < RVG_CACHE_COUNT; cache++)
        lru_destroy(&context->caches[cache]);
    thread_pool_stop(&allocator, &context->workers);
    shared_release(context->rules);
    shared_release(context->store);
    destroy_memo(context->spare_memo);
    rvg_deallocate(&allocator, context->spare_scratchpad);
    rvg_deallocate(&allocator, context);
}

int rvg_default_threads(void)
{
    cpu_set_t set;
    int cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;

    return (int)min_of(cores, cpu_quota("/proc/self"));
}

static rvg_status start_workers(rvg_context *context, const rvg_context_options *options)
{
    int count = options->threads;

    if (!count)
        count = options->parallel_for || has_thread_pool ? rvg_default_threads() : 1;
    if (count < 1 || count > MAX_THREADS)
        return RVG_FAIL(RVG_INVALID, "%d threads: the number must be from 1 to %d", count,
                        MAX_THREADS);
    context->workers =
        (struct workers){count, options->parallel_for, options->parallel_for_user, WAKE_CYCLES};
    if (count == 1 || options->parallel_for)
        return RVG_OK;
    return thread_pool_start(&context->allocator, &context->workers);
}

static rvg_status choose_target(rvg_context *context, const char *name)
{
    const char *why_generic;

    context->target = context->host =
        context->linked ? target_detect_linked(&why_generic) : target_detect(&why_generic);
    if (name && strcasecmp(name, "native") != 0) {
        RVG_TRY(target_parse(name, &context->target));
    } else if (why_generic) {
        context->why_generic = why_generic;
        log_line(&context->log, LOG_DECISIONS, "using portable kernels: %s", why_generic);
    } else if (ime_why_unused()) {
        context->why_no_ime = ime_why_unused();
        log_line(&context->log, LOG_DECISIONS, "using no matrix instructions: %s",
                 context->why_no_ime);
    }
    context->target_text = target_format(&context->target);
    return RVG_OK;
}

static int default_verbosity(void)
{
    const char *setting = getenv("RVGRAPH_VERBOSE");
    char *end;

    if (!setting || !*setting)
        return 0;
    long level = strtol(setting, &end, 10);

    return *end ? LOG_DECISIONS : (level > 0) + (level > 1);
}

static rvg_status configure(rvg_context *context, const rvg_context_options *options)
{
    context->log = (struct log){options->verbosity ? options->verbosity : default_verbosity(),
                                options->log, options->log_user};
    context->no_fusion = options->no_fusion;
    context->perf_map = options->perf_map;
    context->arithmetic =
        (struct arithmetic){options->fpmath, options->fpmath_spares_integer_weights,
                            options->accumulation, options->no_winograd};
    if ((unsigned)options->accumulation > RVG_ACCUMULATE_F16)
        return RVG_FAIL(RVG_INVALID, "%d is not an accumulation mode", (int)options->accumulation);
    if ((unsigned)options->fpmath > RVG_FPMATH_ANY)
        return RVG_FAIL(RVG_INVALID, "%d is not an fpmath mode", (int)options->fpmath);
    RVG_TRY(choose_target(context, options->target));
    return start_workers(context, options);
}

rvg_status context_read_options(size_t bytes, const rvg_context_options *given,
                                rvg_context_options *options)
{
    *options = (rvg_context_options){0};
    for (size_t i = 0; given && i < bytes; i++)
        if (i < RVG_OPTIONS_BYTES)
            ((char *)options)[i] = ((const char *)given)[i];
        else if (((const char *)given)[i])
            return RVG_FAIL(RVG_UNSUPPORTED, "an option of a later release is set");
    if (!options->allocator.allocate != !options->allocator.deallocate)
        return RVG_FAIL(RVG_INVALID, "an allocator needs both of its functions");
    return RVG_OK;
}

rvg_status context_create(const rvg_context_options *options, const struct linked_kernels *linked,
                          rvg_context **context)
{
    rvg_allocator allocator = options->allocator;
    rvg_context *created;

    RVG_TRY(ALLOCATED(created = allocate_zeroed(&allocator, sizeof *created)));
    shared_init(&created->shared, destroy);
    created->allocator = allocator;
    created->linked = linked;
    for (int cache = 0; cache < RVG_CACHE_COUNT; cache++)
        lru_init(&created->caches[cache], &allocator,
                 options->cache_bytes[cache] ? options->cache_bytes[cache]
                                             : default_cache_bytes[cache],
                 cache == RVG_CACHE_WEIGHTS);
    rvg_status status = configure(created, options);

    if (status == RVG_OK)
        *context = created;
    else
        destroy(created);
    return status;
}

rvg_status rvg_context_create_sized(size_t options_bytes, const rvg_context_options *options,
                                    rvg_context **context)
{
    rvg_context_options known;

    if (!context)
        return RVG_FAIL(RVG_INVALID, "rvg_context_create: the place for the result is null");
    *context = NULL;
    RVG_TRY(context_read_options(options_bytes, options, &known));
    return context_create(&known, NULL, context);
}

rvg_status(rvg_context_create)(const rvg_context_options *options, rvg_context **context)
{
    return rvg_context_create_sized(FIRST_OPTIONS_BYTES, options, context);
}

void rvg_context_release(rvg_context *context)
{
    shared_release(context);
}

const char *rvg_context_target(const rvg_context *context)
{
    return context->target_text.text;
}

const char *rvg_context_why_generic(const rvg_context *context)
{
    return context->why_generic;
}

int rvg_context_threads(const rvg_context *context)
{
    return context->workers.count;
}

rvg_cache_stats rvg_context_cache_stats(rvg_context *context, rvg_cache cache)
{
    return (unsigned)cache < RVG_CACHE_COUNT ? lru_stats(&context->caches[cache])
                                             : (rvg_cache_stats){0};
}

struct primitive_factory context_factory(rvg_context *context, const struct target *target)
{
    return (struct primitive_factory){.allocator = &context->allocator,
                                      .target = *target,
                                      .executable = target_runs_on(target, &context->host),
                                      .perf_map = context->perf_map,
                                      .cache = &context->caches[RVG_CACHE_PRIMITIVES],
                                      .log = &context->log,
                                      .linked = context->linked};
}

struct scratchpad {
    size_t bytes;
    _Alignas(RVG_ALIGNMENT) char memory[];
};

void *context_lend_scratchpad(rvg_context *context, size_t bytes)
{
    struct scratchpad *spare = atomic_exchange(&context->spare_scratchpad, NULL);

    if (spare && spare->bytes >= bytes)
        return spare->memory;
    rvg_deallocate(&context->allocator, spare);
    spare = rvg_allocate(&context->allocator, sizeof *spare + bytes);
    if (!spare)
        return NULL;
    spare->bytes = bytes;
    return spare->memory;
}

void context_return_scratchpad(rvg_context *context, void *memory)
{
    struct scratchpad *returned = (void *)((char *)memory - sizeof *returned);

    rvg_deallocate(&context->allocator, atomic_exchange(&context->spare_scratchpad, returned));
}

struct kernel_memo *context_lend_memo(rvg_context *context)
{
    struct kernel_memo *memo = atomic_exchange(&context->spare_memo, NULL);
    struct arena arena = arena_make(&context->allocator);

    if (!memo && NEW(&arena, memo, 1) == RVG_OK)
        memo->arena = arena;
    return memo;
}

void context_return_memo(rvg_context *context, struct kernel_memo *memo)
{
    size_t limit = lru_stats(&context->caches[RVG_CACHE_PRIMITIVES]).limit_bytes / MEMO_SHARE;
    bool is_kept = memo && memo->arena.bytes <= limit && memo->key.status == RVG_OK;

    destroy_memo(is_kept ? atomic_exchange(&context->spare_memo, memo) : memo);
}
