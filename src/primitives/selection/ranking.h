/* Finds the best elements of a row.
 *
 * A kernel turns elements into *keys*: 32-bit integers in the order of their values as f32. Another
 * finds the best of each block of the row, so that only the blocks which may hold a winner are read
 * again. An *entry* joins a key and an index, so that the greatest is the best, and the earliest
 * among equals. */
#ifndef PRIMITIVES_SELECTION_RANKING_H
#define PRIMITIVES_SELECTION_RANKING_H

#include "cpu/expr.h"
#include "primitives/implementation.h"

/* Below all keys. */
enum { NO_THRESHOLD = INT32_MIN };

struct ranking {
    int64_t element_bytes, block;
    int64_t entries, block_keys, keys; /* places in a thread's scratch */
    struct kernel to_keys, to_maxima, maxima_to_keys;
};

/* For the rows of argument 0, of which usually about `usual` elements are wanted. There is room for
 * `entries`: four for each element that is wanted, or one for each in the row, whichever is less.
 */
rvg_status ranking_plan(struct plan *plan, struct ranking *ranking, struct top_k_params order,
                        int64_t usual, int64_t entries);

/* The entries that have a key above `threshold`. Any that are not among the `wanted` best may be
 * missing. */
struct shortlist {
    int64_t wanted;
    int32_t threshold;
    int64_t *entries, count; /* in no order */
};

/* Fills in the entries, in the job's scratch. */
void ranking_collect(const struct ranking *ranking, const struct job *job, const char *row,
                     int64_t length, struct shortlist *list);

/* The keys of port 0's elements, at an offset in bytes. */
expr_id ranking_key_of(struct expr *e, struct top_k_params order, int64_t offset);

/* The key of a number, in an order that has the largest first. */
int32_t ranking_key(const struct ranking *ranking, float number);

/* Puts at the places from `first` to below `end` the entries that a sort, best first, would put
 * there. Better ones come before them, and worse ones after. */
void entries_sort(int64_t *entries, int64_t count, int64_t first, int64_t end);

static inline int64_t entry_of(int32_t key, int64_t index)
{
    return key * (INT64_C(1) << 32) + (INT32_MAX - index);
}

static inline int32_t entry_key(int64_t entry)
{
    return (int32_t)(entry >> 32);
}

static inline int64_t entry_index(int64_t entry)
{
    return INT32_MAX - (int32_t)entry;
}

#endif
