/* Hashes of bytes. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <graph/memory.h>

/* Picks a cache's bucket. Keys are then compared whole, so any function would be correct. */
unsigned hash_key(const void *key, size_t bytes);

/* XXH64, which files hold. */
uint64_t checksum_of(const void *content, size_t bytes);

struct byte_span {
    const void *content; /* not null */
    size_t bytes;
};

/* The same, of spans that follow one another. */
uint64_t checksum_of_spans(const struct byte_span *spans, size_t count);

#endif
