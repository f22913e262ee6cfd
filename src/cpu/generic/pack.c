#include "cpu/pack.h"

#include <string.h>

#include "base/util.h"

/* Columns that go down the rows together, so that a transpose uses each cache line whole. */
enum { STRIP = 16 };

/* A forged file can make the two overlap. */
static void copy_rows(const struct pack_args *args, const struct pack_desc *desc)
{
    for (int64_t row = 0; row < args->rows; row++)
        memmove((char *)args->destination + row * desc->destination.row,
                (const char *)args->source + row * desc->source.row,
                args->columns * desc->element_bytes);
}

/* Inlined for each size, so that an element is one move. */
__attribute__((always_inline)) static inline void copy_sized(struct pack_args args,
                                                             struct pack_desc desc, size_t bytes)
{
    for (int64_t first = 0; first < args.columns; first += STRIP) {
        int64_t end = min_of(first + STRIP, args.columns);

        for (int64_t row = 0; row < args.rows; row++) {
            const char *from = (const char *)args.source + row * desc.source.row;
            char *to = (char *)args.destination + row * desc.destination.row;

            for (int64_t i = first; i < end; i++)
                pack_element(to + i * desc.destination.column, from + i * desc.source.column,
                             bytes);
        }
    }
}

static void copy_elements(const struct pack_args *args, const struct pack_desc *desc)
{
    switch (desc->element_bytes) {
    case 1: copy_sized(*args, *desc, 1); break;
    case 2: copy_sized(*args, *desc, 2); break;
    case 4: copy_sized(*args, *desc, 4); break;
    default: copy_sized(*args, *desc, 8);
    }
}

static void copy_batch(struct pack_args args, const struct pack_desc *desc, int loop)
{
    bool contiguous = desc->source.column == desc->element_bytes &&
                      desc->destination.column == desc->element_bytes;

    if (loop == PACK_BATCH_LOOPS) {
        for (int64_t i = 0; i <= desc->repeats; i++) {
            (contiguous ? copy_rows : copy_elements)(&args, desc);
            args.destination = (char *)args.destination + desc->repeat_stride;
        }
        return;
    }
    for (int64_t left = desc->batch[loop].destination ? args.batch[loop] : 1; left; left--) {
        copy_batch(args, desc, loop + 1);
        args.source = (const char *)args.source + desc->batch[loop].source;
        args.destination = (char *)args.destination + desc->batch[loop].destination;
    }
}

static void copy(const void *args, const void *desc)
{
    copy_batch(*(const struct pack_args *)args, desc, 0);
}

rvg_status generic_pack_create(struct kernel_set *set, const struct pack_desc *desc,
                               struct kernel *kernel)
{
    kernel->entry = copy;
    return ALLOCATED(kernel->data = arena_copy(set->arena, desc, 1, sizeof *desc));
}
