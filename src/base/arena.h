/* Memory that is freed all at once, and arrays that grow in it. It is built on the public API
 * alone, so that importers and integrations can use it too. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <graph/memory.h>

/* All zeros is an empty one, on the C library's heap. */
struct arena {
    rvg_allocator allocator;
    struct arena_block *newest;
    struct arena_reference *references;
    size_t bytes; /* taken from the allocator */
};

struct arena arena_make(const rvg_allocator *allocator);

/* The arena stays usable. The struct itself may lie in the memory that is freed. */
void arena_free(struct arena *arena);

/* These return null, with the message set, when memory runs out. New memory is zeroed. */
void *arena_allocate(struct arena *arena, size_t count, size_t size);
void *arena_copy(struct arena *arena, const void *source, size_t count, size_t size);
char *arena_printf(struct arena *arena, const char *format, ...) RVG_PRINTF(2);

/* As rvg_data_create, but the reference is the arena's, which releases it when it is freed. */
rvg_status arena_data(struct arena *arena, const void *source, size_t bytes, rvg_data **data);

/* Passes the caller's reference to the arena. A failure releases it. */
rvg_status arena_hold(struct arena *arena, rvg_data *data);

/* The status of an allocation: RVG_TRY(ALLOCATED(name = arena_printf(...))). */
#define ALLOCATED(pointer) ((pointer) ? RVG_OK : RVG_OUT_OF_MEMORY)

/* Points `pointer` at `count` zeroed elements, and yields a status. */
#define NEW(arena, pointer, count) \
    ALLOCATED((pointer) = arena_allocate(arena, count, sizeof *(pointer)))

/* A growing array; all zeros is the empty one. utarray cannot use the caller's allocator. */
#define VEC(type)                                                     \
    struct {                                                          \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type */ \
        size_t count, capacity;                                       \
    }

/* Appends an item, which may move the others, and yields a status. */
#define PUSH(arena, vec, ...) \
    vec_push(arena, &(vec), (__typeof__(*(vec).items)[1]){__VA_ARGS__}, sizeof *(vec).items)

/* Visits anything with `items` and `count` through a pointer. */
#define FOR_EACH(type, item, vec)                            \
    /* NOLINTNEXTLINE(bugprone-macro-parentheses): a type */ \
    for (type *item = (vec).items; (item) && (item) < (vec).items + (vec).count; (item)++)

rvg_status vec_push(struct arena *arena, void *vec, const void *item, size_t size);
rvg_status vec_grow(struct arena *arena, void *items_pointer, size_t *capacity, size_t size);

#endif
