/* uthash, on the caller's allocator. A function that adds to or deletes from a table has
 * `const rvg_allocator *table_allocator` in scope, and checks each addition with HASH_ADDED. */
#ifndef BASE_HASH_TABLE_H
#define BASE_HASH_TABLE_H

#include <graph/memory.h>

#define HASH_NONFATAL_OOM 1
#define uthash_malloc(bytes) rvg_allocate(table_allocator, bytes)
#define uthash_free(memory, bytes) rvg_deallocate(table_allocator, memory)
#include <uthash.h>

#define HASH_ADDED(entry) ((entry)->hh.tbl ? RVG_OK : RVG_OUT_OF_MEMORY)

/* uthash's macros are long. These expand them once, for entries that begin with a table_entry. */
struct table_entry {
    UT_hash_handle hh;
};

/* The entry, or null. `hash` is the key's hash_key. */
void *table_find(struct table_entry *table, const void *key, size_t key_bytes, unsigned hash);

/* The key must live as long as the entry. */
rvg_status table_add(const rvg_allocator *table_allocator, struct table_entry **table,
                     struct table_entry *entry, const void *key, size_t key_bytes, unsigned hash);

#endif
