/* A descriptor made ready to run on one target. Immutable, shared, and safe from many threads. */
#ifndef PRIMITIVES_PRIMITIVE_H
#define PRIMITIVES_PRIMITIVE_H

#include "base/log.h"
#include "base/lru.h"
#include "base/shared.h"
#include "base/workers.h"
#include "primitives/implementation.h"

struct primitive {
    struct shared shared;
    struct arena arena;
    const struct implementation *implementation;
    struct plan plan;
    int64_t moved_bytes; /* of its arguments, each element once */
    bool is_open;        /* the work depends on the extents */
};

/* Where primitives come from. */
struct primitive_factory {
    const rvg_allocator *allocator;
    struct target target;
    bool executable; /* false when the code is for another machine */
    bool perf_map;   /* tells perf the names of generated kernels */
    struct lru *cache;
    const struct log *log;
    const struct linked_kernels *linked; /* if not null, the only code that may run */
    struct kernel_memo *memo;            /* or null */
};

const char *primitive_kind_name(enum primitive_kind kind);
const struct primitive_class *primitive_class_of(enum primitive_kind kind);

/* Makes the primitive with the first implementation that takes it, or with `only` if that is not
 * null. Where all decline, the status is RVG_UNSUPPORTED. Release it with shared_release. */
rvg_status primitive_create(const struct primitive_factory *factory,
                            const struct primitive_desc *desc, const struct implementation *only,
                            struct primitive **primitive);

/* Likewise, through the cache. */
rvg_status primitive_get(const struct primitive_factory *factory, const struct primitive_desc *desc,
                         struct primitive **primitive);

/* Null for an argument that is passed as it is. */
const struct packing *primitive_packing(const struct primitive *primitive, int arg);

/* The memory that it holds, generated code included. */
size_t primitive_bytes(const struct primitive *primitive);

size_t primitive_scratch_bytes(const struct primitive *primitive, int threads);

/* The share of the threads' time that is work, taking a phase's items as equal. */
double primitive_balance(const struct primitive *primitive, int threads);

/* Fails if the data is bad, or if the work cannot be done on cores of the target's VLEN.
 * `extents` is as in a job, and may be null if no argument is open. */
rvg_status primitive_execute(const struct primitive *primitive, char *const *args,
                             const int64_t *extents, char *scratch, const struct workers *workers);

#endif
