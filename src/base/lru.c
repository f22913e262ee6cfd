#include "base/lru.h"

#include <pthread.h>
#include <utlist.h>

#include "base/allocator.h"
#include "base/arena.h"
#include "base/hash.h"
#include "base/hash_table.h"
#include "base/shared.h"

struct lru_entry {
    struct table_entry in_table;
    struct lru_entry *prev, *next; /* oldest first */
    struct shared *object;
    size_t bytes;
    char key[];
};

/* One lock serves every cache, so that `fork` can wait for it: a child must not inherit a lock that
 * a thread of its parent held. The library has no other. */
static pthread_mutex_t caches_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
    pthread_mutex_lock(&caches_lock);
}

static void unlock(void)
{
    pthread_mutex_unlock(&caches_lock);
}

static void lock_around_forks(void)
{
    pthread_atfork(lock, unlock, unlock);
}

void lru_init(struct lru *cache, const rvg_allocator *allocator, size_t limit_bytes,
              bool keeps_used)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, lock_around_forks);
    *cache = (struct lru){.allocator = allocator_copy(allocator),
                          .stats.limit_bytes = limit_bytes,
                          .keeps_used = keeps_used};
}

static void evict(struct lru *cache, struct lru_entry *entry)
{
    const rvg_allocator *table_allocator = &cache->allocator;

    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference) */
    HASH_DELETE(hh, cache->table, &entry->in_table);
    DL_DELETE(cache->by_age, entry);
    cache->stats.bytes -= entry->bytes;
    cache->stats.entries--;
    cache->stats.evictions++;
}

/* Objects are released outside the lock, since that can unmap memory and call the caller's code. */
void lru_trim(struct lru *cache, size_t bytes)
{
    struct lru_entry *evicted = NULL, *entry, *next;

    lock();
    for (entry = cache->by_age; entry && cache->stats.bytes > bytes; entry = next) {
        next = entry->next;
        if (!cache->keeps_used || entry->object->references == 1) {
            evict(cache, entry);
            LL_PREPEND(evicted, entry);
        }
    }
    unlock();
    for (entry = evicted; entry; entry = next) {
        next = entry->next;
        shared_release(entry->object);
        rvg_deallocate(&cache->allocator, entry);
    }
}

void lru_destroy(struct lru *cache)
{
    cache->keeps_used = false;
    lru_trim(cache, 0);
}

void *lru_find(struct lru *cache, const void *key, size_t key_bytes)
{
    unsigned hash = hash_key(key, key_bytes);
    void *object = NULL;

    lock();
    struct lru_entry *entry = table_find(cache->table, key, key_bytes, hash);

    if (entry) {
        DL_DELETE(cache->by_age, entry);
        DL_APPEND(cache->by_age, entry);
        object = shared_retain(entry->object);
        cache->stats.hits++;
    } else {
        cache->stats.misses++;
    }
    unlock();
    return object;
}

static rvg_status add(struct lru *cache, const void *key, size_t key_bytes, unsigned hash,
                      void *object, size_t object_bytes)
{
    struct lru_entry *entry = rvg_allocate(&cache->allocator, sizeof *entry + key_bytes);

    RVG_TRY(ALLOCATED(entry));
    memcpy(entry->key, key, key_bytes);
    if (table_add(&cache->allocator, &cache->table, &entry->in_table, entry->key, key_bytes,
                  hash) != RVG_OK) {
        rvg_deallocate(&cache->allocator, entry);
        return RVG_OUT_OF_MEMORY;
    }
    DL_APPEND(cache->by_age, entry);
    entry->object = shared_retain(object);
    entry->bytes = sizeof *entry + key_bytes + object_bytes;
    cache->stats.bytes += entry->bytes;
    cache->stats.entries++;
    return RVG_OK;
}

rvg_status lru_insert(struct lru *cache, const void *key, size_t key_bytes, void *object,
                      size_t object_bytes)
{
    unsigned hash = hash_key(key, key_bytes);
    rvg_status status = RVG_OK;

    lock();
    if (!table_find(cache->table, key, key_bytes, hash))
        status = add(cache, key, key_bytes, hash, object, object_bytes);
    unlock();
    lru_trim(cache, cache->stats.limit_bytes);
    return status;
}

rvg_cache_stats lru_stats(struct lru *cache)
{
    lock();
    rvg_cache_stats stats = cache->stats;

    unlock();
    return stats;
}
