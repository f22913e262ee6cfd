/* What compilations and executions share. */
#ifndef BACKEND_DNNL_CONTEXT_H
#define BACKEND_DNNL_CONTEXT_H

#include "primitives/primitive.h"

struct executable;
struct lowering_request;

/* The options that change what a program computes. */
struct arithmetic {
    rvg_fpmath fpmath;
    bool spares_integer_weights;
    rvg_accumulation accumulation;
    bool no_winograd;
};

/* Stands in for lower(), and may find its result elsewhere. */
struct program_store {
    struct shared shared;
    rvg_status (*lower)(struct program_store *store, const struct lowering_request *request,
                        struct executable **executable);
};

struct rvg_context {
    struct shared shared;
    rvg_allocator allocator;
    struct log log;
    struct target target;
    struct target_text target_text;
    struct target host;
    const char *why_generic; /* why this machine's vector unit is not used, or null */
    const char *why_no_ime;  /* likewise its matrix instructions */
    bool no_fusion, perf_map;
    struct arithmetic arithmetic;
    struct workers workers;
    struct lru caches[RVG_CACHE_COUNT];
    atomic_size_t weights_in_use; /* what was left when cached programs last let go of theirs */
    struct program_store *store;  /* or null */
    const struct linked_kernels *linked; /* or null; see primitive_factory */

    /* Loaded on first use, so that the runtime needs no pattern code. */
    struct shared *_Atomic rules;
    struct scratchpad *_Atomic spare_scratchpad;
    struct kernel_memo *_Atomic spare_memo;
};

/* Those that the first release had. */
#define FIRST_OPTIONS_BYTES offsetof(rvg_context_options, no_winograd)

/* Makes this release's options of a caller's, which may be null, or of another release. */
rvg_status context_read_options(size_t bytes, const rvg_context_options *given,
                                rvg_context_options *options);

/* As rvg_context_create, with options that have been read. That passes null for `linked`. */
rvg_status context_create(const rvg_context_options *options, const struct linked_kernels *linked,
                          rvg_context **context);

/* A source of primitives for `target`, through the context's cache. */
struct primitive_factory context_factory(rvg_context *context, const struct target *target);

/* At least `bytes`, or null if there is no memory. */
void *context_lend_scratchpad(rvg_context *context, size_t bytes);
void context_return_scratchpad(rvg_context *context, void *memory);

/* The kernels of earlier compilations, so that one for wider bounds generates only what is new. A
 * memo serves one thread, so another thread gets an empty one meanwhile. Null if there is no
 * memory. */
struct kernel_memo *context_lend_memo(rvg_context *context);
void context_return_memo(rvg_context *context, struct kernel_memo *memo);

#endif
