/* The caller's allocator, and constant data that graphs and programs share. */
#ifndef GRAPH_MEMORY_H
#define GRAPH_MEMORY_H

#include <stddef.h>
#include <stdint.h>

#include "status.h"

enum { RVG_ALIGNMENT = 64 };

/* Both functions may be called from any thread. A null pointer to this struct, or a zeroed one,
 * means the C library's heap. The struct is copied wherever it is passed. */
typedef struct rvg_allocator {
    void *(*allocate)(void *user, size_t bytes, size_t alignment); /* null when it cannot */
    void (*deallocate)(void *user, void *memory);
    void *user;
} rvg_allocator;

/* Uninitialised memory aligned to RVG_ALIGNMENT, or null with the message set. */
RVG_API void *rvg_allocate(const rvg_allocator *allocator, size_t bytes);
RVG_API void rvg_deallocate(const rvg_allocator *allocator, void *memory);

/* 128 bits that stand for some bytes, to tell later whether they changed. It is no signature. */
typedef struct rvg_digest {
    uint64_t low, high;
} rvg_digest;

RVG_API rvg_digest rvg_digest_of(const void *content, size_t bytes);

/* Reference-counted bytes. They must not change once a graph holds them. */
typedef struct rvg_data rvg_data;

/* Copies `bytes` from `source`. With a null source the caller fills rvg_data_bytes() instead. */
RVG_API rvg_status rvg_data_create(const rvg_allocator *allocator, const void *source, size_t bytes,
                                   rvg_data **data);

/* Borrows `memory`, and calls `release` when the last reference goes; a failure does not call it.
 * With a null `release` it need only outlast graphs and partitions: programs make their own copy.
 */
RVG_API rvg_status rvg_data_wrap(const rvg_allocator *allocator, const void *memory, size_t bytes,
                                 void (*release)(void *user), void *user, rvg_data **data);

RVG_API void *rvg_data_bytes(const rvg_data *data);
RVG_API size_t rvg_data_size(const rvg_data *data);
RVG_API rvg_data *rvg_data_retain(rvg_data *data);

/* Like every release and destroy function, it accepts null. */
RVG_API void rvg_data_release(rvg_data *data);

#endif
