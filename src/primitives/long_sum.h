/* Sums of very many floats. Added one by one, n like terms drift by up to n * 2^-26 of their sum.
 * So a driver adds a span of them at a time, and carries each span's sum into a total whose
 * rounding errors are kept, by Kahan's method. The result then drifts no further than one span
 * does. */
#ifndef PRIMITIVES_LONG_SUM_H
#define PRIMITIVES_LONG_SUM_H

#include "base/util.h"
#include "cpu/kernel.h"

/* In terms. A span divides by the heights of block that products use. */
enum { LONGEST_PLAIN_SUM = 4096, SUM_SPAN = 1536 };

static inline bool is_long_sum(int64_t terms)
{
    return terms > LONGEST_PLAIN_SUM;
}

/* What a driver plans. If it is all zeros the sums are short, and the calls below do nothing. */
struct carrier {
    int64_t scratch_bytes; /* a multiple of RVG_ALIGNMENT */
    struct kernel kernel;
};

/* For up to `count` sums at once. */
rvg_status carrier_create(struct kernel_set *set, int64_t count, struct carrier *carrier);

/* Dense f32 sums that are under way. */
struct long_sums {
    const struct carrier *carrier;
    char *scratch; /* the carrier's own, from the beginning to the end */
    void *sums;    /* of the current span */
    int64_t count;
};

void long_sums_begin(const struct long_sums *sums);

/* Between two spans: moves the sums into the totals, and leaves zeros. */
void long_sums_carry(const struct long_sums *sums);

/* After the last span: leaves the totals in place of the sums. */
void long_sums_end(const struct long_sums *sums);

#endif
