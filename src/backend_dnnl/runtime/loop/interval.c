#include "backend_dnnl/runtime/loop/interval.h"

#include <stdlib.h>

#include "base/util.h"

bool interval_moves(const struct interval *interval)
{
    for (int j = 0; j < MAX_LOOP_AXES; j++)
        if (interval->steps[j])
            return true;
    return false;
}

void interval_add(struct interval *sum, const struct interval *term, int64_t factor)
{
    for (int j = 0; j < MAX_LOOP_AXES; j++)
        sum->steps[j] += factor * term->steps[j];
    sum->low += factor * (factor < 0 ? term->high : term->low);
    sum->high += factor * (factor < 0 ? term->low : term->high);
}

void interval_drop_axis(struct interval *interval, const struct loop_space *space, int axis)
{
    int64_t travel = interval->steps[axis] * (space->axes[axis].extent - 1);

    *(travel < 0 ? &interval->low : &interval->high) += travel;
    interval->steps[axis] = 0;
}

/* All that it covers in the whole loop. */
static struct interval hull_of(struct interval interval, const struct loop_space *space)
{
    for (int j = 0; j < space->count; j++)
        interval_drop_axis(&interval, space, j);
    return interval;
}

void interval_unite(struct interval *interval, const struct interval *given,
                    const struct loop_space *space)
{
    struct interval other = *given;

    for (int j = 0; j < space->count; j++)
        if (interval->steps[j] != other.steps[j]) {
            interval_drop_axis(interval, space, j);
            interval_drop_axis(&other, space, j);
        }
    interval->low = min_of(interval->low, other.low);
    interval->high = max_of(interval->high, other.high);
}

static int64_t divide_down(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

/* Steps that the divisor divides go to the quotient. If the others carry, the remainder is lost. */
struct interval interval_divide(struct interval *interval, int64_t divisor,
                                const struct loop_space *space)
{
    struct interval quotient = {0};

    for (int j = 0; j < space->count; j++)
        if (interval->steps[j] % divisor == 0) {
            quotient.steps[j] = interval->steps[j] / divisor;
            interval->steps[j] = 0;
        }
    struct interval rest = hull_of(*interval, space);

    quotient.low = divide_down(rest.low, divisor);
    quotient.high = divide_down(rest.high, divisor);
    interval->low -= quotient.low * divisor;
    interval->high -= quotient.low * divisor;
    if (quotient.low != quotient.high)
        *interval = interval_whole(divisor);
    return quotient;
}

/* Only the leading digit of a result's axis may run past that axis's end. */
static bool is_leading_digit(const struct loop_space *space, const struct loop_axis *digit)
{
    for (const struct loop_axis *other = space->axes; other < space->axes + space->count; other++)
        if (other->result_axis == digit->result_axis && other->unit > digit->unit)
            return false;
    return true;
}

bool split_for_divisor(struct loop_space *space, const struct interval *interval, int64_t divisor)
{
    for (int j = 0; j < space->count && space->count < MAX_LOOP_AXES; j++) {
        struct loop_axis *axis = &space->axes[j];
        int64_t inner = divisor / greatest_common_divisor(llabs(interval->steps[j]), divisor);

        if (inner == 1 || inner >= axis->extent ||
            (axis->extent % inner && !is_leading_digit(space, axis)))
            continue;
        space->axes[space->count++] = (struct loop_axis){axis->result_axis, axis->unit * inner,
                                                         divide_up(axis->extent, inner)};
        axis->extent = inner;
        return true;
    }
    return false;
}

void interval_confine(struct interval *interval, int64_t size, const struct loop_space *space)
{
    enum { MOST_SIZES_AWAY = 64 };
    struct interval hull = hull_of(*interval, space);

    if (!interval_moves(interval)) {
        interval->low = min_of(max_of(interval->low, 0), size - 1);
        interval->high = max_of(min_of(interval->high, size - 1), interval->low);
    } else if (size == 1 || max_of(-hull.low, hull.high) / MOST_SIZES_AWAY > size) {
        *interval = interval_whole(size);
    }
}

int64_t interval_length(const struct interval *interval, const int64_t *tile)
{
    int64_t length = interval->high - interval->low + 1;

    for (int j = 0; j < MAX_LOOP_AXES; j++)
        if (interval->steps[j])
            length += llabs(interval->steps[j]) * (tile[j] - 1);
    return length;
}
