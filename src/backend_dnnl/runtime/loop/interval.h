/* Intervals that move with the indices of a loop nest. */
#ifndef BACKEND_DNNL_RUNTIME_LOOP_INTERVAL_H
#define BACKEND_DNNL_RUNTIME_LOOP_INTERVAL_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_LOOP_AXES = 10 };

/* The axes that a loop may tile. Each is an axis of its last step's result, or a digit of one: a
 * position along the result's axis is the sum of each digit's index times its unit. */
struct loop_space {
    int count;
    struct loop_axis {
        int result_axis;
        int64_t unit, extent; /* at the bounds */
    } axes[MAX_LOOP_AXES];
};

/* With p the sum of steps[j] * index[j], the positions from p + low to p + high, both included.
 * Those that lie outside the tensor do not count. */
struct interval {
    int64_t steps[MAX_LOOP_AXES];
    int64_t low, high;
};

static inline struct interval interval_whole(int64_t size)
{
    return (struct interval){.high = size - 1};
}

bool interval_moves(const struct interval *interval);

/* Adds `factor` times another interval. */
void interval_add(struct interval *sum, const struct interval *term, int64_t factor);

/* Widens the interval over all indices of one axis, so that it no longer moves with it. */
void interval_drop_axis(struct interval *interval, const struct loop_space *space, int axis);

/* Widens the interval until it holds the given one, at every index. */
void interval_unite(struct interval *interval, const struct interval *given,
                    const struct loop_space *space);

/* Holds the quotient of each position, and leaves the remainders in `interval`. */
struct interval interval_divide(struct interval *interval, int64_t divisor,
                                const struct loop_space *space);

/* Splits an axis into two digits, if that would let interval_divide keep more of the movement. */
bool split_for_divisor(struct loop_space *space, const struct interval *interval, int64_t divisor);

/* Fits an interval to an axis of this size. One that strays far outside becomes the whole axis,
 * which also keeps all arithmetic from overflowing. */
void interval_confine(struct interval *interval, int64_t size, const struct loop_space *space);

/* The most positions that it covers, while each index j runs over tile[j] neighbours. */
int64_t interval_length(const struct interval *interval, const int64_t *tile);

#endif
