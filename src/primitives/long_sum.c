#include "primitives/long_sum.h"

#include <math.h>
#include <string.h>

#include "base/runtime_size.h"
#include "cpu/stream.h"

enum { PORT_SUMS, PORT_TOTALS, PORT_ERRORS, PORT_COUNT };

AT_LOAD rvg_status carrier_create(struct kernel_set *set, int64_t count, struct carrier *carrier)
{
    struct expr e = expr_make(set->arena);

    for (int port = 0; port < PORT_COUNT; port++)
        expr_port(&e, (struct port){RVG_F32});
    expr_id addend = expr_add(&e, expr_load(&e, PORT_SUMS, 0), expr_load(&e, PORT_ERRORS, 0));
    expr_id before = expr_load(&e, PORT_TOTALS, 0), after = expr_add(&e, before, addend);
    expr_id error = expr_sub(&e, addend, expr_sub(&e, after, before));
    /* An infinite total has no error to keep, and must not turn into NaN. */
    expr_id is_finite = expr_with(&e, EXPR_LESS, expr_unary(&e, EXPR_ABS, error), INFINITY);

    expr_store(&e, PORT_TOTALS, 0, after);
    expr_store(&e, PORT_ERRORS, 0, expr_select(&e, is_finite, error, expr_float(&e, 0)));
    carrier->scratch_bytes = round_up(2 * count * (int64_t)sizeof(float), RVG_ALIGNMENT);
    return stream_create_for(set, "carry", &e, ALONG_ROWS, 1, count, &carrier->kernel);
}

static size_t bytes_of(const struct long_sums *sums)
{
    return sums->count * sizeof(float);
}

void long_sums_begin(const struct long_sums *sums)
{
    if (sums->carrier->scratch_bytes)
        memset(sums->scratch, 0, 2 * bytes_of(sums));
}

static void add_to_totals(const struct long_sums *sums)
{
    struct short_stream_args stream;

    stream.rows = 1;
    stream.columns = sums->count;
    stream.taps = 0;
    stream.ports[PORT_SUMS] = (struct port_binding){{sums->sums}};
    stream.ports[PORT_TOTALS] = (struct port_binding){{sums->scratch}};
    stream.ports[PORT_ERRORS] = (struct port_binding){{sums->scratch + bytes_of(sums)}};
    kernel_call(&sums->carrier->kernel, &stream);
}

void long_sums_carry(const struct long_sums *sums)
{
    if (!sums->carrier->scratch_bytes)
        return;
    add_to_totals(sums);
    memset(sums->sums, 0, bytes_of(sums));
}

void long_sums_end(const struct long_sums *sums)
{
    if (!sums->carrier->scratch_bytes)
        return;
    add_to_totals(sums);
    memcpy(sums->sums, sums->scratch, bytes_of(sums));
}
