/* Hashes of bytes. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <graph/memory.h>

/* Picks a cache's bucket. Keys are then compared whole, so any function would be correct. */
unsigned hash_key(const void *key, size_t bytes);

/* XXH64, which files hold. */
uint64_t checksum_of(const void *content, size_t bytes);

#endif
