/* Small arithmetic that every layer uses. */
#ifndef BASE_UTIL_H
#define BASE_UTIL_H

#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static inline int64_t min_of(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max_of(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* These take a >= 0 and b > 0. */
static inline int64_t divide_up(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static inline int64_t round_up(int64_t a, int64_t b)
{
    return divide_up(a, b) * b;
}

static inline int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    return a ? greatest_common_divisor(b % a, a) : b;
}

#endif
