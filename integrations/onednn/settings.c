/* What is global in oneDNN: its version, verbosity, default precision and caches. */
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "onednn/api.h"

#define MODE(name, ours) [dnnl_fpmath_mode_##name] = {#name, RVG_FPMATH_##ours}
static const struct {
    const char *name;
    rvg_fpmath ours;
} fpmath_modes[] = {MODE(strict, STRICT), MODE(bf16, BF16), MODE(f16, F16), MODE(any, ANY),
                    MODE(tf32, TF32)};

static atomic_bool is_verbose;
static _Atomic dnnl_fpmath_mode_t default_fpmath;
static atomic_int partition_cache_capacity = 1024, primitive_cache_capacity = 1024;
static atomic_size_t constant_cache_megabytes;
static atomic_uint constant_cache_generation;
static int threads;

static const char *setting(const char *name)
{
    const char *value = getenv(name);

    return value ? value : "";
}

static bool is_on(const char *value)
{
    return *value && strcmp(value, "0") != 0 && strcmp(value, "none") != 0;
}

/* oneDNN still reads the variable's older name. */
static void read_default_fpmath(void)
{
    const char *name = setting("ONEDNN_DEFAULT_FPMATH_MODE");

    name = *name ? name : setting("DNNL_DEFAULT_FPMATH_MODE");
    for (size_t mode = 0; mode < COUNT_OF(fpmath_modes); mode++)
        if (strcasecmp(name, fpmath_modes[mode].name) == 0)
            default_fpmath = mode;
}

__attribute__((constructor)) static void read_environment(void)
{
    const char *capacity = strstr(setting("ONEDNN_GRAPH_CONSTANT_TENSOR_CACHE_CAPACITY"), "cpu:");
    long count = strtol(setting("OMP_NUM_THREADS"), NULL, 10);

    is_verbose = is_on(setting("ONEDNN_VERBOSE")) || is_on(setting("RVGRAPH_VERBOSE"));
    constant_cache_megabytes = capacity ? strtoull(capacity + strlen("cpu:"), NULL, 10) : 0;
    threads = count > 0 && count <= INT_MAX ? (int)count : 0;
    read_default_fpmath();
}

void remark(const char *text)
{
    if (is_verbose)
        fprintf(stderr, "rvgraph: %s\n", text);
}

dnnl_status_t answer(rvg_status status)
{
    static const dnnl_status_t statuses[] = {[RVG_OK] = dnnl_success,
                                             [RVG_INVALID] = dnnl_invalid_arguments,
                                             [RVG_UNSUPPORTED] = dnnl_unimplemented,
                                             [RVG_OUT_OF_MEMORY] = dnnl_out_of_memory,
                                             [RVG_SYSTEM_ERROR] = dnnl_runtime_error};

    if (status != RVG_OK)
        remark(rvg_last_error());
    return statuses[status];
}

const char *dnnl_status2str(dnnl_status_t v)
{
#define NAMED(name) [dnnl_##name] = #name
    static const char *const names[] = {
        NAMED(success),       NAMED(out_of_memory),     NAMED(invalid_arguments),
        NAMED(unimplemented), NAMED(last_impl_reached), NAMED(runtime_error),
        NAMED(not_required),  NAMED(invalid_graph),     NAMED(invalid_graph_op),
        NAMED(invalid_shape), NAMED(invalid_data_type)};

    return (size_t)v < COUNT_OF(names) ? names[v] : "unknown status";
}

const dnnl_version_t *dnnl_version(void)
{
    static const dnnl_version_t version = {DNNL_VERSION_MAJOR, DNNL_VERSION_MINOR,
                                           DNNL_VERSION_PATCH, "rvgraph",
                                           DNNL_RUNTIME_SEQ,   DNNL_RUNTIME_NONE};

    return &version;
}

dnnl_status_t dnnl_set_verbose(int level)
{
    REQUIRE(level >= 0 && level <= 2);
    is_verbose = level > 0;
    return dnnl_success;
}

dnnl_status_t dnnl_verbose_profiling_enabled(int *enabled)
{
    REQUIRE(enabled);
    *enabled = 0;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_set_dump_mode(dnnl_graph_dump_mode_t modes)
{
    REQUIRE(modes == dnnl_graph_dump_mode_none);
    return dnnl_success;
}

bool is_fpmath_mode(dnnl_fpmath_mode_t mode)
{
    return (size_t)mode < COUNT_OF(fpmath_modes);
}

rvg_fpmath fpmath_of(dnnl_fpmath_mode_t mode)
{
    return fpmath_modes[mode].ours;
}

const char *dnnl_fpmath_mode2str(dnnl_fpmath_mode_t v)
{
    return is_fpmath_mode(v) ? fpmath_modes[v].name : "unknown fpmath_mode";
}

dnnl_status_t dnnl_get_default_fpmath_mode(dnnl_fpmath_mode_t *mode)
{
    REQUIRE(mode);
    *mode = default_fpmath;
    return dnnl_success;
}

dnnl_status_t dnnl_set_default_fpmath_mode(dnnl_fpmath_mode_t mode)
{
    REQUIRE(is_fpmath_mode(mode));
    default_fpmath = mode;
    return dnnl_success;
}

/* Programs for oneDNN expect two plain convolutions to be two partitions, and some assert it. */
static rvg_status create_context(const rvg_context_options *options, rvg_context **context)
{
    RVG_TRY(rvg_context_create(options, context));
    rvg_status status = rvg_context_enable_rule(*context, "convolution_pair", false);

    if (status != RVG_OK)
        rvg_context_release(*context);
    return status;
}

rvg_status shared_context(struct precision precision, rvg_context **context)
{
    static rvg_context *_Atomic contexts[COUNT_OF(fpmath_modes)][2];
    rvg_context *_Atomic *place = &contexts[precision.fpmath][precision.applies_to_integers];
    rvg_context_options options = {.threads = threads,
                                   .fpmath = fpmath_of(precision.fpmath),
                                   .fpmath_spares_integer_weights = !precision.applies_to_integers};
    rvg_context *made, *none = NULL;

    if (!*place) {
        RVG_TRY(create_context(&options, &made));
        if (!atomic_compare_exchange_strong(place, &none, made)) /* another thread was first */
            rvg_context_release(made);
    }
    *context = *place;
    return RVG_OK;
}

/* Both numbers are only kept: rvgraph bounds its cache of programs in bytes. */
dnnl_status_t dnnl_set_primitive_cache_capacity(int capacity)
{
    REQUIRE(capacity >= 0);
    primitive_cache_capacity = capacity;
    return dnnl_success;
}

dnnl_status_t dnnl_get_primitive_cache_capacity(int *capacity)
{
    REQUIRE(capacity);
    *capacity = primitive_cache_capacity;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_set_compiled_partition_cache_capacity(int capacity)
{
    REQUIRE(capacity >= 0);
    partition_cache_capacity = capacity;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_get_compiled_partition_cache_capacity(int *capacity)
{
    REQUIRE(capacity);
    *capacity = partition_cache_capacity;
    return dnnl_success;
}

bool caches_constants(unsigned *generation)
{
    *generation = constant_cache_generation;
    return constant_cache_megabytes > 0;
}

dnnl_status_t dnnl_graph_set_constant_tensor_cache_capacity(dnnl_engine_kind_t eng_kind,
                                                            size_t size)
{
    REQUIRE(eng_kind == dnnl_cpu || eng_kind == dnnl_gpu);
    if (eng_kind == dnnl_cpu) {
        constant_cache_megabytes = size;
        constant_cache_generation++;
    }
    return dnnl_success;
}

dnnl_status_t dnnl_graph_get_constant_tensor_cache_capacity(dnnl_engine_kind_t eng_kind,
                                                            size_t *size)
{
    REQUIRE(size);
    *size = eng_kind == dnnl_cpu ? constant_cache_megabytes : 0;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_set_constant_tensor_cache(int flag)
{
    REQUIRE(flag >= 0);
    return dnnl_graph_set_constant_tensor_cache_capacity(dnnl_cpu, flag ? SIZE_MAX : 0);
}

dnnl_status_t dnnl_graph_get_constant_tensor_cache(int *flag)
{
    REQUIRE(flag);
    *flag = constant_cache_megabytes > 0;
    return dnnl_success;
}
