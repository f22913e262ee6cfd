#include "import/relations.h"

#include <inttypes.h>

static void list_names(const rvg_dims *dims, int64_t named[RVG_MAX_NAMED_DIMS])
{
    for (size_t i = 0; i < rvg_dims_count(dims); i++)
        named[i] = rvg_dims_get(dims, i)->dim;
}

static rvg_status follows(rvg_dims *dims, int64_t dim, size_t position, bool *does_follow)
{
    int64_t named[RVG_MAX_NAMED_DIMS], without;

    list_names(dims, named);
    named[position] = rvg_dims_get(dims, position)->high;
    RVG_TRY(rvg_dims_substitute(dims, dims, dim, named, &without));
    *does_follow = without != dim;
    return RVG_OK;
}

/* Notes the definition that makes `a` equal `b`, if the name is a plain term of `a`. A size that
 * could be negative, or never within the name's bounds, is no definition. */
static rvg_status solve(struct relations *relations, size_t position, int64_t a, int64_t b)
{
    rvg_dims *dims = relations->dims;
    rvg_dim_info name = *rvg_dims_get(dims, position);
    int64_t rest, definition;
    bool is_circular;

    if (relations->revision.kind)
        return RVG_OK;
    RVG_TRY(rvg_dims_derive(dims, RVG_DIM_SUBTRACT, a, name.dim, &rest));
    RVG_TRY(rvg_dims_derive(dims, RVG_DIM_SUBTRACT, b, rest, &definition));
    RVG_TRY(follows(dims, definition, position, &is_circular));
    rvg_dim_info range = rvg_dims_query(dims, definition);

    if (!is_circular && range.low >= 0 && range.low <= name.high && range.high >= name.low)
        relations->revision = (struct revision){REVISE_DEFINITION, position, definition};
    return RVG_OK;
}

/* A name that stands alone is defined first, and a later name before an earlier one. */
static rvg_status define(struct relations *relations, int64_t a, int64_t b)
{
    for (int must_be_alone = 1; must_be_alone >= 0 && a != b; must_be_alone--)
        for (size_t position = rvg_dims_count(relations->dims); position-- > 0;) {
            int64_t name = rvg_dims_get(relations->dims, position)->dim;

            if (!must_be_alone || a == name)
                RVG_TRY(solve(relations, position, a, b));
            if (!must_be_alone || b == name)
                RVG_TRY(solve(relations, position, b, a));
        }
    return RVG_OK;
}

/* Whether `dim` passes the limit for all extents at which the name has this value. */
static rvg_status passes(rvg_dims *dims, int64_t dim, int64_t limit, size_t position, int64_t value,
                         bool *does_pass)
{
    int64_t named[RVG_MAX_NAMED_DIMS];

    list_names(dims, named);
    named[position] = value;
    RVG_TRY(rvg_dims_substitute(dims, dims, dim, named, &dim));
    *does_pass = rvg_dims_query(dims, dim).low > limit;
    return RVG_OK;
}

/* Bisects between a value that can fit and one that cannot. */
static rvg_status narrow(struct relations *relations, size_t position, int64_t dim, int64_t limit)
{
    rvg_dim_info name = *rvg_dims_get(relations->dims, position);
    bool passes_at_low, does_pass;

    RVG_TRY(passes(relations->dims, dim, limit, position, name.low, &passes_at_low));
    RVG_TRY(passes(relations->dims, dim, limit, position, name.high, &does_pass));
    if (passes_at_low == does_pass)
        return RVG_OK;
    int64_t *inside = passes_at_low ? &name.low : &name.high, outside = *inside;

    for (*inside = passes_at_low ? name.high : name.low; imaxabs(outside - *inside) > 1;) {
        int64_t middle = (*inside + outside) / 2;

        RVG_TRY(passes(relations->dims, dim, limit, position, middle, &does_pass));
        *(does_pass ? &outside : inside) = middle;
    }
    relations->revision =
        (struct revision){REVISE_BOUNDS, position, .low = name.low, .high = name.high};
    return RVG_OK;
}

rvg_status relate_at_most(struct relations *relations, int64_t dim, int64_t limit)
{
    for (size_t i = 0; i < rvg_dims_count(relations->dims) && !relations->revision.kind; i++)
        RVG_TRY(narrow(relations, i, dim, limit));
    return RVG_OK;
}

rvg_status relate_at_least(struct relations *relations, int64_t dim, int64_t limit)
{
    RVG_TRY(rvg_dims_derive(relations->dims, RVG_DIM_SUBTRACT, 0, dim, &dim));
    return relate_at_most(relations, dim, -limit);
}

/* Against a number, bounds do what no definition can: 2 * n is 6 only if n goes from 3 to 3. */
rvg_status relate_equal(struct relations *relations, int64_t a, int64_t b)
{
    int64_t dim = rvg_dim_is_open(a) ? a : b, number = rvg_dim_is_open(a) ? b : a;
    rvg_dim_info range = rvg_dims_query(relations->dims, dim);

    if (!rvg_dim_is_open(number) && (number < range.low || number > range.high))
        return RVG_OK;
    RVG_TRY(define(relations, a, b));
    if (rvg_dim_is_open(number))
        return RVG_OK;
    RVG_TRY(relate_at_most(relations, dim, number));
    return relate_at_least(relations, dim, number);
}
