#include "cpu/kernel_memo.h"

#include "base/hash.h"

#define HASH_FUNCTION(key, bytes, hash) ((hash) = hash_key(key, bytes))
#include "base/hash_table.h"

struct remembered_kernel {
    UT_hash_handle hh;
    struct generated_kernel generated;
};

static rvg_status copy_code(struct arena *arena, struct generated_kernel *generated)
{
    RVG_TRY(ALLOCATED(generated->name =
                          arena_copy(arena, generated->name, strlen(generated->name) + 1, 1)));
    return ALLOCATED(generated->words = arena_copy(arena, generated->words, generated->word_count,
                                                   sizeof *generated->words));
}

static rvg_status write_key(const struct kernel_set *set, const struct kernel_request *request)
{
    struct encoder *key = &set->memo->key;

    key->arena = &set->memo->arena;
    key->out.count = 0;
    put_bytes(key, &request->generate, sizeof request->generate);
    put_bytes(key, &set->target, sizeof set->target);
    for (size_t i = 0; i < MAX_IDENTITY_PARTS; i++) {
        put_number(key, request->identity[i].count);
        put_bytes(key, request->identity[i].bytes, request->identity[i].count);
    }
    return key->status;
}

static rvg_status remember(struct kernel_memo *memo, const struct generated_kernel *generated)
{
    const rvg_allocator *table_allocator = &memo->arena.allocator;
    size_t key_bytes = memo->key.out.count;
    struct remembered_kernel *entry;
    const void *key;

    RVG_TRY(NEW(&memo->arena, entry, 1));
    RVG_TRY(ALLOCATED(key = arena_copy(&memo->arena, memo->key.out.items, key_bytes, 1)));
    entry->generated = *generated;
    RVG_TRY(copy_code(&memo->arena, &entry->generated));
    HASH_ADD_KEYPTR(hh, memo->kernels, key, key_bytes, entry);
    return HASH_ADDED(entry);
}

rvg_status generate_once(struct kernel_set *set, const struct kernel_request *request,
                         struct kernel *kernel)
{
    struct kernel_memo *memo = set->memo;
    const struct remembered_kernel *found;

    if (!memo)
        return request->generate(set, request->desc, kernel);
    RVG_TRY(write_key(set, request));
    HASH_FIND(hh, memo->kernels, memo->key.out.items, memo->key.out.count, found);
    if (!found) {
        RVG_TRY(request->generate(set, request->desc, kernel));
        return remember(memo, &set->generated.items[set->generated.count - 1]);
    }
    struct generated_kernel copy = found->generated;

    copy.kernel = kernel;
    *kernel = (struct kernel){0};
    RVG_TRY(copy_code(set->arena, &copy));
    return PUSH(set->arena, set->generated, copy);
}

void kernel_memo_free(struct kernel_memo *memo)
{
    const rvg_allocator *table_allocator = &memo->arena.allocator;

    HASH_CLEAR(hh, memo->kernels);
    arena_free(&memo->arena);
}
