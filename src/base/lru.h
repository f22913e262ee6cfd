/* A thread-safe cache of reference-counted objects, bounded in bytes, that drops the least
 * recently used. Keys are bytes: hashed, then compared whole. */
#ifndef BASE_LRU_H
#define BASE_LRU_H

#include <graph/context.h>

struct lru {
    rvg_allocator allocator;
    struct table_entry *table;
    struct lru_entry *by_age;
    rvg_cache_stats stats;
    bool keeps_used; /* never drops an object that someone else holds: that would free nothing */
};

void lru_init(struct lru *cache, const rvg_allocator *allocator, size_t limit_bytes,
              bool keeps_used);
void lru_destroy(struct lru *cache);

/* A new reference to the key's `struct shared`, or null. */
void *lru_find(struct lru *cache, const void *key, size_t key_bytes);

/* Retains `object`, unless another thread has added the key meanwhile. */
rvg_status lru_insert(struct lru *cache, const void *key, size_t key_bytes, void *object,
                      size_t object_bytes);

/* Drops objects until at most `bytes` are held, or only used ones are. */
void lru_trim(struct lru *cache, size_t bytes);

rvg_cache_stats lru_stats(struct lru *cache);

#endif
