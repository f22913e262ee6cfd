/* Choosing a matrix view of a tensor, and cutting the matrix into items. */
#ifndef PRIMITIVES_TILING_H
#define PRIMITIVES_TILING_H

#include "primitives/chain.h"

/* About how many elements make an item worth a call, and worth waking a thread for. */
enum { ITEM_ELEMENTS = 8192 };

/* Tiles come in multiples of USUAL_THREADS where they can, and begin at multiples of COLUMN_UNIT so
 * that only a row's last one has a short strip. */
enum { USUAL_THREADS = 8, COLUMN_UNIT = 64 };

/* The axes as they lie in memory, with those in the set `columns` moved last as the columns. */
struct matrix_view view_of_layout(const struct memory_desc *memory, uint32_t columns);

/* Likewise, and the columns are the axes that span from `begin` to `end` elements. They end with an
 * open axis, since there is a gap beyond it. */
struct matrix_view view_of_run(const struct memory_desc *memory, int64_t begin, int64_t end);

/* Fewer elements leave most of a vector idle. */
enum { SHORT_RUN = 8 };

/* Whether strided access along the second run of a tensor is cheaper than its innermost run. */
static inline bool prefers_next_run(int64_t first, int64_t second)
{
    return first < SHORT_RUN && second > 2 * SHORT_RUN;
}

/* A grid of tiles of nearly equal size, numbered row by row. */
struct tiling {
    int64_t rows, columns; /* of the matrix */
    int64_t down, across;  /* how many tiles */
    struct cuts {
        int64_t each, larger; /* so many of the first parts have one more */
    } row_cuts, unit_cuts;
};

/* Tiles of about `elements`, and about `widest` columns at most. */
struct tiling tiling_make(int64_t rows, int64_t columns, int64_t widest, int64_t elements);

static inline int64_t tiling_count(const struct tiling *tiling)
{
    return tiling->down * tiling->across;
}

struct tile tiling_tile(const struct tiling *tiling, int64_t item);

/* Joins as many tiles from `*item` on as make a rectangle before `end`, and moves past them. */
struct tile tiling_take(const struct tiling *tiling, int64_t *item, int64_t end);

/* No tile has more rows or more columns than this. */
struct tile tiling_largest(const struct tiling *tiling);

#endif
