/* Nested loops that step through two tensors at once. */
#ifndef PRIMITIVES_NEST_H
#define PRIMITIVES_NEST_H

#include <graph/tensor.h>

enum { NEST_TENSORS = 2 };

struct nest_loop {
    int64_t count, strides[NEST_TENSORS];
};

/* Outermost first. All zeros is the nest with one position. */
struct nest {
    int depth;
    struct nest_loop loops[RVG_MAX_RANK];
};

/* Adds an innermost loop, merged into the one before where both tensors allow. */
void nest_add(struct nest *nest, struct nest_loop loop);

/* Takes a loop out; one of a single step if `index` is negative. */
struct nest_loop nest_remove(struct nest *nest, int index);

int64_t nest_positions(const struct nest *nest);

struct nest_cursor {
    int64_t at[RVG_MAX_RANK], offsets[NEST_TENSORS];
};

struct nest_cursor nest_seek(const struct nest *nest, int64_t position);

inline void nest_step(const struct nest *nest, struct nest_cursor *cursor)
{
    for (int i = nest->depth - 1; i >= 0; i--) {
        const struct nest_loop *loop = &nest->loops[i];
        int64_t steps = cursor->at[i] + 1 < loop->count ? 1 : -cursor->at[i];

        cursor->at[i] += steps;
        for (int tensor = 0; tensor < NEST_TENSORS; tensor++)
            cursor->offsets[tensor] += steps * loop->strides[tensor];
        if (cursor->at[i])
            return;
    }
}

#endif
