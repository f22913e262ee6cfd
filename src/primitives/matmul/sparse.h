/* The weights of a sparse matmul, which lowering packs.
 *
 * The depth is cut into blocks, and the columns into panels. A *segment* is the groups of one panel
 * in one block; see cpu/sparse.h. The weights are 32-bit words: where each segment begins, block by
 * block, and where the last one ends; the segments; and SPARSE_OVERREAD_WORDS. In the first block a
 * segment has all its columns, and in the others only those that have weights. */
#ifndef PRIMITIVES_MATMUL_SPARSE_H
#define PRIMITIVES_MATMUL_SPARSE_H

#include "base/util.h"
#include "cpu/sparse.h"
#include "primitives/long_sum.h"

/* The blocks' sums are added one by one. */
enum { SPARSE_MOST_DEPTH = SPARSE_BLOCK * LONGEST_PLAIN_SUM };

/* So many columns share one copy of the source, and their sums stay in L2. */
enum { SPARSE_CHUNK = 16 * SPARSE_PANEL };

struct sparse_layout {
    int64_t depth, columns;
    int64_t block_depth, blocks, panels;
};

static inline struct sparse_layout sparse_layout_of(int64_t depth, int64_t columns)
{
    int64_t blocks = divide_up(depth, SPARSE_BLOCK);

    return (struct sparse_layout){depth, columns, divide_up(depth, blocks), blocks,
                                  divide_up(columns, SPARSE_PANEL)};
}

#endif
