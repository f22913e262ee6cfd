/* A context holds what compilations share: the target, threads, patterns and caches.
 * Any number of threads may partition, compile and execute through one context at once. */
#ifndef GRAPH_CONTEXT_H
#define GRAPH_CONTEXT_H

#include "memory.h"
#include "tensor.h"

typedef struct rvg_context rvg_context;

/* Calls task(argument, i) once for each i below `count`, in any order and on any threads, and
 * returns when all are done. Tasks never wait for one another. */
typedef void rvg_parallel_for(void *user, void (*task)(void *argument, size_t index),
                              void *argument, size_t count);

/* The narrowest type that f32 arithmetic may be carried out in. */
typedef enum rvg_fpmath {
    RVG_FPMATH_STRICT,
    RVG_FPMATH_BF16,
    RVG_FPMATH_F16,
    RVG_FPMATH_TF32,
    RVG_FPMATH_ANY,
} rvg_fpmath;

/* The type in which products of f16 tensors are summed. Other floats always sum in f32. */
typedef enum rvg_accumulation { RVG_ACCUMULATE_F32, RVG_ACCUMULATE_F16 } rvg_accumulation;

typedef enum rvg_cache {
    RVG_CACHE_PRIMITIVES,
    RVG_CACHE_WEIGHTS, /* constants, packed or not; those that a program uses stay, whatever the
                          limit */
    RVG_CACHE_PROGRAMS,
    RVG_CACHE_COUNT,
} rvg_cache;

/* A zero in any field means its default. */
typedef struct rvg_context_options {
    /* "native" (the default), "generic", or an ISA string such as "rv64gcv_zvl256b". */
    const char *target;
    rvg_allocator allocator;
    int threads;                    /* default: rvg_default_threads() */
    rvg_parallel_for *parallel_for; /* replaces the library's own threads */
    void *parallel_for_user;
    bool no_fusion; /* applies no rule, so that each op is a partition */
    rvg_fpmath fpmath;
    bool fpmath_spares_integer_weights; /* products with such weights stay strict */
    rvg_accumulation accumulation;      /* for ops that do not name their own */
    size_t cache_bytes[RVG_CACHE_COUNT];
    /* 1 logs passes, cache look-ups and declined implementations; 2 adds a dump after each pass.
     * Default: the RVGRAPH_VERBOSE environment variable. */
    int verbosity;
    void (*log)(void *user, const char *line); /* default: standard error */
    void *log_user;
    bool perf_map;    /* names generated kernels in /tmp/perf-PID.map, for perf */
    bool no_winograd; /* convolutions are slower, but their weights stay as small as the model's */
    char end;         /* is not read; later releases add their fields before it */
} rvg_context_options;

/* A program tells the library how much of the options it knows, so it runs with any release: the
 * fields that it lacks have their defaults, and one that the library lacks must be 0. */
#define RVG_OPTIONS_BYTES offsetof(rvg_context_options, end)

/* `options` may be null. What was made from a context may outlive its release. Where the macro
 * cannot be used, call the first function: the second reads the options only through `perf_map`. */
RVG_API rvg_status rvg_context_create_sized(size_t options_bytes,
                                            const rvg_context_options *options,
                                            rvg_context **context);
RVG_API rvg_status rvg_context_create(const rvg_context_options *options, rvg_context **context);
#define rvg_context_create(...) rvg_context_create_sized(RVG_OPTIONS_BYTES, __VA_ARGS__)

RVG_API void rvg_context_release(rvg_context *context);

/* The target in its canonical spelling; never "native". */
RVG_API const char *rvg_context_target(const rvg_context *context);

/* Why "native" means portable kernels on a machine that has a vector unit; else null. */
RVG_API const char *rvg_context_why_generic(const rvg_context *context);

RVG_API int rvg_context_threads(const rvg_context *context);

/* One for each core that this thread may use, but no more than a cgroup's CPU quota, rounded up. */
RVG_API int rvg_default_threads(void);

typedef struct rvg_cache_stats {
    uint64_t hits, misses, evictions;
    size_t entries, bytes, limit_bytes;
} rvg_cache_stats;

RVG_API rvg_cache_stats rvg_context_cache_stats(rvg_context *context, rvg_cache cache);

typedef enum rvg_direction {
    RVG_FORWARD_INFERENCE,
    RVG_FORWARD_INFERENCE_BIAS,
    RVG_FORWARD_TRAINING,
    RVG_FORWARD_TRAINING_BIAS,
    RVG_BACKWARD_DATA,
    RVG_BACKWARD_WEIGHTS,
    RVG_BACKWARD_WEIGHTS_BIAS,
    RVG_DIRECTION_COUNT,
} rvg_direction;

typedef enum rvg_support {
    RVG_SUPPORT_NONE,
    RVG_SUPPORT_CONVERTED, /* computed in a wider type */
    RVG_SUPPORT_NATIVE,
} rvg_support;

/* The support table of the context's target. Primitives are numbered from 0; past the last,
 * the name is null. */
RVG_API const char *rvg_primitive_name(size_t primitive);
RVG_API const char *rvg_direction_name(rvg_direction direction);
RVG_API rvg_support rvg_context_support(const rvg_context *context, size_t primitive,
                                        rvg_dtype dtype, rvg_direction direction);

#endif
