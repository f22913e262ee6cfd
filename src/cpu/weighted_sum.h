/* Several weighted sums of the same few matrices, element by element.
 *
 * RVV has a generator for these, which is fastest where the results lie one after another. Other
 * targets, and terms that need converting, get a stream kernel. */
#ifndef CPU_WEIGHTED_SUM_H
#define CPU_WEIGHTED_SUM_H

#include "cpu/stream.h"

enum { MAX_SUM_TERMS = 6 };

/* With rows of up to so many vectors, each term is loaded only once for all the sums. */
enum { SHORT_ROW_VECTORS = 4 };

/* A kernel takes `struct stream_args`. The terms' ports begin at SUM_PORT_TERMS. */
enum { SUM_PORT_RESULTS, SUM_PORT_TERMS, SUM_PORT_ZERO = SUM_PORT_TERMS + MAX_SUM_TERMS };

/* What the sums are computed and stored in. Integers wrap around, and need RVV. */
enum sum_type { SUM_F32, SUM_F16, SUM_S32, SUM_S16 };

struct weighted_sums {
    const char *name;
    int terms, results;
    int64_t most_columns; /* of a call */
    /* The bytes from each to the next, in one port. If that of the terms is 0, each has a port of
     * its own, as `source` describes; bytes then count from the one at SUM_PORT_ZERO. */
    int64_t term_step, result_step;
    struct port source;
    enum sum_type type;
    float weights[MAX_SUM_TERMS][MAX_SUM_TERMS]; /* by result; some of each are not 0 */
};

rvg_status weighted_sums_create(struct kernel_set *set, const struct weighted_sums *desc,
                                struct kernel *kernel);

/* One of the sums in an expression, but not of SUM_S16. `port` is the first term's. */
expr_id weighted_sum(struct expr *e, int port, const struct weighted_sums *desc, int result);

static inline bool sums_are_floats(const struct weighted_sums *desc)
{
    return desc->type == SUM_F32 || desc->type == SUM_F16;
}

rvg_status rvv_weighted_sums_create(struct kernel_set *set, const void *desc,
                                    struct kernel *kernel);

#endif
