#include "base/hash_table.h"

void *table_find(struct table_entry *table, const void *key, size_t key_bytes, unsigned hash)
{
    struct table_entry *entry;

    HASH_FIND_BYHASHVALUE(hh, table, key, key_bytes, hash, entry);
    return entry;
}

rvg_status table_add(const rvg_allocator *table_allocator, struct table_entry **table,
                     struct table_entry *entry, const void *key, size_t key_bytes, unsigned hash)
{
    HASH_ADD_KEYPTR_BYHASHVALUE(hh, *table, key, key_bytes, hash, entry);
    return HASH_ADDED(entry);
}
