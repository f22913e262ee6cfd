#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/allocator.h"
#include "base/util.h"

/* Under AddressSanitizer, what was not handed out is poisoned, and a gap follows each object. */
#ifdef __has_feature
#if __has_feature(address_sanitizer) && !defined(__SANITIZE_ADDRESS__)
#define __SANITIZE_ADDRESS__ /* NOLINT(bugprone-reserved-identifier): as gcc spells it */
#endif
#endif
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { GAP_BYTES = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
enum { GAP_BYTES = 0 };
#endif

enum { SMALLEST_BLOCK = 1 << 10, LARGEST_BLOCK = 1 << 20, FIRST_CAPACITY = 2 };

struct arena_block {
    struct arena_block *older;
    size_t used, capacity;
    alignas(max_align_t) char memory[];
};

struct arena_reference {
    struct arena_reference *older;
    rvg_data *data;
};

struct arena arena_make(const rvg_allocator *allocator)
{
    return (struct arena){.allocator = allocator_copy(allocator)};
}

void arena_free(struct arena *arena)
{
    struct arena freed = *arena;

    *arena = arena_make(&freed.allocator);
    for (; freed.references; freed.references = freed.references->older)
        rvg_data_release(freed.references->data);
    while (freed.newest) {
        struct arena_block *block = freed.newest;

        freed.newest = block->older;
        ASAN_UNPOISON_MEMORY_REGION(block->memory, block->capacity);
        rvg_deallocate(&freed.allocator, block);
    }
}

/* Blocks grow with the arena, so that a small one stays small and a large one makes few calls. */
static struct arena_block *add_block(struct arena *arena, size_t bytes)
{
    size_t usual = min_of(max_of(arena->bytes / 2, SMALLEST_BLOCK), LARGEST_BLOCK);
    size_t capacity = max_of(bytes, usual);
    struct arena_block *block = rvg_allocate(&arena->allocator, sizeof *block + capacity);

    if (!block)
        return NULL;
    /* A block that one request fills goes behind the current one, which keeps its free space. */
    struct arena_block **link =
        bytes >= usual && arena->newest ? &arena->newest->older : &arena->newest;

    *block = (struct arena_block){.older = *link, .capacity = capacity};
    *link = block;
    ASAN_POISON_MEMORY_REGION(block->memory, capacity);
    arena->bytes += sizeof *block + capacity;
    return block;
}

void *arena_allocate(struct arena *arena, size_t count, size_t size)
{
    struct arena_block *block = arena->newest;
    size_t bytes;

    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) {
        rvg_set_error("cannot allocate %zu items of %zu bytes", count, size);
        return NULL;
    }
    size_t room = round_up(bytes + GAP_BYTES, alignof(max_align_t));

    if (!block || block->capacity - block->used < room)
        block = add_block(arena, room);
    if (!block)
        return NULL;
    char *memory = block->memory + block->used;

    block->used += room;
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    return memset(memory, 0, bytes);
}

void *arena_copy(struct arena *arena, const void *source, size_t count, size_t size)
{
    void *copy = arena_allocate(arena, count, size);

    return copy && count ? memcpy(copy, source, count * size) : copy;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);

    char *text = arena_allocate(arena, bytes, 1);

    if (text) {
        va_start(arguments, format);
        vsnprintf(text, bytes, format, arguments);
        va_end(arguments);
    }
    return text;
}

rvg_status arena_hold(struct arena *arena, rvg_data *data)
{
    struct arena_reference held = {arena->references, data};
    struct arena_reference *reference = arena_copy(arena, &held, 1, sizeof held);

    if (reference)
        arena->references = reference;
    else
        rvg_data_release(data);
    return ALLOCATED(reference);
}

rvg_status arena_data(struct arena *arena, const void *source, size_t bytes, rvg_data **data)
{
    RVG_TRY(rvg_data_create(&arena->allocator, source, bytes, data));
    return arena_hold(arena, *data);
}

rvg_status vec_grow(struct arena *arena, void *items_pointer, size_t *capacity, size_t size)
{
    size_t larger = *capacity ? 2 * *capacity : FIRST_CAPACITY;
    void *items = arena_allocate(arena, larger, size), *old;

    if (!items)
        return RVG_OUT_OF_MEMORY;
    memcpy(&old, items_pointer, sizeof old);
    if (old)
        memcpy(items, old, *capacity * size);
    memcpy(items_pointer, &items, sizeof items);
    *capacity = larger;
    return RVG_OK;
}

rvg_status vec_push(struct arena *arena, void *vec, const void *item, size_t size)
{
    struct __attribute__((may_alias)) any_vec {
        char *items;
        size_t count, capacity;
    } *any = vec;

    if (any->count == any->capacity)
        RVG_TRY(vec_grow(arena, &any->items, &any->capacity, size));
    memcpy(any->items + any->count++ * size, item, size);
    return RVG_OK;
}
