/* The plugin's entry points, its factory, and a session's options. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "onnxruntime/group.h"

#define OPTION(name) "ep." PROVIDER_NAME "." name

static const char *provider_name(const OrtEp *provider)
{
    (void)provider;
    return PROVIDER_NAME;
}

static OrtStatus *get_capability(OrtEp *provider, const OrtGraph *graph,
                                 OrtEpGraphSupportInfo *support)
{
    /* It asks again after it inlines functions, but would give new groups the old ones' names. */
    if (((struct provider *)provider)->has_compiled)
        return NULL;
    return to_ort(claim_nodes((struct provider *)provider, graph, support));
}

static void release_groups(OrtEp *provider, OrtNodeComputeInfo **groups, size_t count)
{
    (void)provider;
    for (size_t i = 0; i < count; i++)
        group_destroy((struct group *)groups[i]);
}

static OrtStatus *compile(OrtEp *provider, const OrtGraph **graphs, const OrtNode **fused,
                          size_t count, OrtNodeComputeInfo **groups, OrtNode **context_nodes)
{
    ((struct provider *)provider)->has_compiled = true;
    for (size_t i = 0; i < count; i++) {
        struct group *group = NULL;
        rvg_status status = group_create((struct provider *)provider, graphs[i], fused[i], &group,
                                         context_nodes ? &context_nodes[i] : NULL);

        groups[i] = (OrtNodeComputeInfo *)group;
        if (status != RVG_OK) {
            release_groups(provider, groups, i + 1);
            memset(groups, 0, (i + 1) * sizeof *groups);
            return to_ort(status);
        }
    }
    return NULL;
}

/* "" for one that is not set. */
static const char *setting(const struct provider *provider, const char *key)
{
    const char *value = ort->GetKeyValue(provider->settings, key);

    return value ? value : "";
}

/* Leaves `*is_on` as it is if the option is not set. */
static rvg_status read_switch(const struct provider *provider, const char *key, bool *is_on)
{
    const char *value = setting(provider, key);

    if (*value && strcmp(value, "0") != 0 && strcmp(value, "1") != 0)
        return RVG_FAIL(RVG_INVALID, "the option '%s' is '%s', not 0 or 1",
                        key + strlen(OPTION("")), value);
    *is_on = *value ? *value == '1' : *is_on;
    return RVG_OK;
}

static rvg_status check_option(const char *key)
{
    static const char *const known[] = {OPTION("threads"),  OPTION("target"),
                                        OPTION("patterns"), OPTION("cache"),
                                        OPTION("winograd"), OPTION("small_groups")};
    bool is_wrong = strncmp(key, OPTION(""), strlen(OPTION(""))) == 0;

    for (size_t i = 0; i < COUNT_OF(known); i++)
        is_wrong &= strcmp(key, known[i]) != 0;
    if (is_wrong)
        return RVG_FAIL(
            RVG_INVALID,
            "the option '%s' is not threads, target, patterns, cache, winograd or small_groups",
            key + strlen(OPTION("")));
    return RVG_OK;
}

static rvg_status create_contexts(struct provider *provider)
{
    rvg_context_options options = {.parallel_for = run_on_session_threads};
    const char *target = setting(provider, OPTION("target"));
    const char *threads = setting(provider, OPTION("threads"));
    const char *patterns = setting(provider, OPTION("patterns"));
    const char *cache = setting(provider, OPTION("cache"));
    bool winograd = true;
    char *end;
    long count = strtol(threads, &end, 10);

    if (*end || count < 0 || count > INT_MAX)
        return RVG_FAIL(RVG_INVALID, "the option 'threads' is '%s', not a count", threads);
    RVG_TRY(read_switch(provider, OPTION("winograd"), &winograd));
    options.no_winograd = !winograd;
    options.target = *target ? target : NULL;
    options.threads = (int)count;
    RVG_TRY(rvg_context_create(&options, &provider->context));
    if (*patterns)
        RVG_TRY(rvg_context_add_patterns(provider->context, patterns));
    if (*cache)
        RVG_TRY(rvg_context_use_cache_folder(provider->context, cache, 0));
    if (rvg_context_why_generic(provider->context))
        say(provider->logger, ORT_LOGGING_LEVEL_WARNING, "using portable kernels: %s",
            rvg_context_why_generic(provider->context));
    options.no_fusion = true;
    return rvg_context_create(&options, &provider->probing);
}

static rvg_status configure(struct provider *provider, const OrtSessionOptions *session)
{
    const char *const *keys, *const *values;
    size_t count;

    ORT_TRY(GetSessionOptionsConfigEntries, session, &provider->settings);
    ort->GetKeyValuePairs(provider->settings, &keys, &values, &count);
    for (size_t i = 0; i < count; i++)
        RVG_TRY(check_option(keys[i]));
    provider->saves = strcmp(setting(provider, "ep.context_enable"), "1") == 0;
    provider->embeds = strcmp(setting(provider, "ep.context_embed_mode"), "1") == 0;
    provider->context_path = setting(provider, "ep.context_file_path");
    RVG_TRY(read_switch(provider, OPTION("small_groups"), &provider->takes_small_groups));
    return create_contexts(provider);
}

static void release_provider(OrtEpFactory *factory, OrtEp *base)
{
    struct provider *provider = (struct provider *)base;

    (void)factory;
    rvg_context_release(provider->context);
    rvg_context_release(provider->probing);
    ort->ReleaseKeyValuePairs(provider->settings);
    arena_free(&provider->arena);
}

static OrtStatus *create_provider(OrtEpFactory *factory, const OrtHardwareDevice *const *devices,
                                  const OrtKeyValuePairs *const *metadata, size_t device_count,
                                  const OrtSessionOptions *session, const OrtLogger *logger,
                                  OrtEp **created)
{
    struct arena arena = {0};
    struct provider *provider;

    (void)devices, (void)metadata, (void)device_count;
    if (NEW(&arena, provider, 1) != RVG_OK)
        return to_ort(RVG_OUT_OF_MEMORY);
    *provider = (struct provider){
        {PLUGIN_API_VERSION, provider_name, get_capability, compile, release_groups},
        arena,
        logger};
    rvg_status status = configure(provider, session);

    if (status == RVG_OK)
        *created = &provider->base;
    else
        release_provider(factory, &provider->base);
    return to_ort(status);
}

static const char *factory_name(const OrtEpFactory *factory)
{
    (void)factory;
    return PROVIDER_NAME;
}

static const char *factory_version(const OrtEpFactory *factory)
{
    (void)factory;
    return rvg_version();
}

static uint32_t vendor_id(const OrtEpFactory *factory)
{
    (void)factory;
    return 0;
}

static OrtStatus *choose_devices(OrtEpFactory *factory, const OrtHardwareDevice *const *devices,
                                 size_t count, OrtEpDevice **chosen, size_t room,
                                 size_t *chosen_count)
{
    *chosen_count = 0;
    for (size_t i = 0; i < count && room; i++)
        if (ort->HardwareDevice_Type(devices[i]) == OrtHardwareDeviceType_CPU) {
            OrtStatus *status =
                ort->GetEpApi()->CreateEpDevice(factory, devices[i], NULL, NULL, chosen);

            *chosen_count = !status;
            return status;
        }
    return NULL;
}

/* Tensors stay in ordinary memory, so there is no allocator, transfer or stream to make. */
static OrtStatus *no_allocator(OrtEpFactory *factory, const OrtMemoryInfo *memory,
                               const OrtKeyValuePairs *options, OrtAllocator **allocator)
{
    (void)factory, (void)memory, (void)options;
    *allocator = NULL;
    return NULL;
}

static OrtStatus *no_transfer(OrtEpFactory *factory, OrtDataTransferImpl **transfer)
{
    (void)factory;
    *transfer = NULL;
    return NULL;
}

static bool no_streams(const OrtEpFactory *factory)
{
    (void)factory;
    return false;
}

RVG_API OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base,
                                     const OrtLogger *logger, OrtEpFactory **factories, size_t room,
                                     size_t *count);
RVG_API OrtStatus *ReleaseEpFactory(OrtEpFactory *factory);

OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                             OrtEpFactory **factories, size_t room, size_t *count)
{
    static OrtEpFactory factory = {.ort_version_supported = PLUGIN_API_VERSION,
                                   .GetName = factory_name,
                                   .GetVendor = factory_name,
                                   .GetVendorId = vendor_id,
                                   .GetVersion = factory_version,
                                   .GetSupportedDevices = choose_devices,
                                   .CreateEp = create_provider,
                                   .ReleaseEp = release_provider,
                                   .CreateAllocator = no_allocator,
                                   .CreateDataTransfer = no_transfer,
                                   .IsStreamAware = no_streams};

    (void)name, (void)logger;
    ort = base->GetApi(PLUGIN_API_VERSION);
    if (!ort)
        return base->GetApi(1)->CreateStatus(ORT_FAIL,
                                             "rvgraph needs ONNX Runtime 1.23.1 or later");
    *count = room > 0;
    if (room)
        factories[0] = &factory;
    return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *factory)
{
    (void)factory;
    return NULL;
}
