#include "cpu/kernel_memo.h"

#include "base/hash.h"
#include "base/hash_table.h"

struct memo_entry {
    struct table_entry in_table;
    void *record;
};

struct encoder *memo_begin_key(struct kernel_memo *memo, const char *subject,
                               const struct target *target)
{
    struct encoder *key = &memo->key;

    key->arena = &memo->arena;
    key->out.count = 0;
    put_bytes(key, subject, strlen(subject) + 1);
    put_bytes(key, target, sizeof *target);
    return key;
}

static rvg_status add_entry(struct kernel_memo *memo, unsigned hash, size_t bytes, void **record)
{
    size_t key_bytes = memo->key.out.count;
    struct memo_entry *entry;
    const void *key;

    RVG_TRY(NEW(&memo->arena, entry, 1));
    RVG_TRY(ALLOCATED(*record = entry->record = arena_allocate(&memo->arena, 1, bytes)));
    RVG_TRY(ALLOCATED(key = arena_copy(&memo->arena, memo->key.out.items, key_bytes, 1)));
    return table_add(&memo->arena.allocator, &memo->entries, &entry->in_table, key, key_bytes,
                     hash);
}

rvg_status memo_record(struct kernel_memo *memo, size_t bytes, void **record)
{
    RVG_TRY(memo->key.status);
    unsigned hash = hash_key(memo->key.out.items, memo->key.out.count);
    const struct memo_entry *found =
        table_find(memo->entries, memo->key.out.items, memo->key.out.count, hash);

    if (!found)
        return add_entry(memo, hash, bytes, record);
    *record = found->record;
    return RVG_OK;
}

static rvg_status copy_code(struct arena *arena, struct generated_kernel *generated)
{
    RVG_TRY(ALLOCATED(generated->name =
                          arena_copy(arena, generated->name, strlen(generated->name) + 1, 1)));
    return ALLOCATED(generated->words = arena_copy(arena, generated->words, generated->word_count,
                                                   sizeof *generated->words));
}

static rvg_status find_kernel(const struct kernel_set *set, const struct kernel_request *request,
                              void **record)
{
    struct encoder *key = memo_begin_key(set->memo, "kernel", &set->target);

    put_bytes(key, &request->generate, sizeof request->generate);
    for (size_t i = 0; i < MAX_IDENTITY_PARTS; i++) {
        put_number(key, request->identity[i].count);
        put_bytes(key, request->identity[i].bytes, request->identity[i].count);
    }
    return memo_record(set->memo, sizeof(struct generated_kernel), record);
}

static rvg_status keep(struct arena *arena, struct generated_kernel generated,
                       struct generated_kernel *kept)
{
    RVG_TRY(copy_code(arena, &generated));
    *kept = generated;
    return RVG_OK;
}

rvg_status generate_once(struct kernel_set *set, const struct kernel_request *request,
                         struct kernel *kernel)
{
    void *record;

    if (!set->memo)
        return request->generate(set, request->desc, kernel);
    RVG_TRY(find_kernel(set, request, &record));
    struct generated_kernel copy = *(const struct generated_kernel *)record;

    if (!copy.words) {
        RVG_TRY(request->generate(set, request->desc, kernel));
        return keep(&set->memo->arena, set->generated.items[set->generated.count - 1], record);
    }
    copy.kernel = kernel;
    *kernel = (struct kernel){0};
    RVG_TRY(copy_code(set->arena, &copy));
    return PUSH(set->arena, set->generated, copy);
}

void kernel_memo_free(struct kernel_memo *memo)
{
    const rvg_allocator *table_allocator = &memo->arena.allocator;

    HASH_CLEAR(hh, memo->entries);
    arena_free(&memo->arena);
}
