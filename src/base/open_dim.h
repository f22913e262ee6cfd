/* How an int64_t stands for an open dimension: a tag, the index of its formula in a table, and its
 * upper bound. With the bound at hand, code that only plans memory needs no table. */
#ifndef BASE_OPEN_DIM_H
#define BASE_OPEN_DIM_H

#include <stdbool.h>
#include <stdint.h>

enum { DIM_BOUND_BITS = 44, DIM_INDEX_BITS = 16, DIM_TAG = 5 };

/* No open dim reaches this, in either direction. */
#define DIM_LIMIT (INT64_C(1) << DIM_BOUND_BITS)

static inline bool dim_is_open(int64_t dim)
{
    return (uint64_t)dim >> (DIM_BOUND_BITS + DIM_INDEX_BITS) == DIM_TAG;
}

/* The most that it can be, or 0 if that is negative. */
static inline int64_t dim_bound(int64_t dim)
{
    return dim_is_open(dim) ? dim & (DIM_LIMIT - 1) : dim;
}

/* Formulas count from 1, and 0 stands for a plain number. */
static inline uint16_t dim_index(int64_t dim)
{
    return dim_is_open(dim) ? (uint16_t)(dim >> DIM_BOUND_BITS) : 0;
}

static inline int64_t dim_of(uint16_t index, int64_t bound)
{
    return index ? ((int64_t)DIM_TAG << DIM_INDEX_BITS | index) << DIM_BOUND_BITS | bound : bound;
}

/* `extents` has the value of each formula, by its index. */
static inline int64_t dim_value(int64_t dim, const int64_t *extents)
{
    return dim_is_open(dim) ? extents[dim_index(dim)] : dim;
}

#endif
