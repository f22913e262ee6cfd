#include "base/dims.h"

#include <inttypes.h>
#include <string.h>

#include "base/util.h"

bool rvg_dim_is_open(int64_t dim)
{
    return dim_is_open(dim);
}

size_t rvg_dims_count(const rvg_dims *dims)
{
    return dims ? dims->named.count : 0;
}

const rvg_dim_info *rvg_dims_get(const rvg_dims *dims, size_t index)
{
    return index < rvg_dims_count(dims) ? &open_dim_of(dims, dims->named.items[index])->info : NULL;
}

const rvg_dim_info *rvg_dims_get_computed(const rvg_dims *dims, size_t index)
{
    return dims && index < dims->computed.count
               ? &open_dim_of(dims, dims->computed.items[index])->info
               : NULL;
}

static bool holds(const rvg_dims *dims, int64_t dim)
{
    return dims && dim_index(dim) && dim_index(dim) <= dims->open.count &&
           open_dim_of(dims, dim)->info.dim == dim;
}

rvg_dim_info rvg_dims_query(const rvg_dims *dims, int64_t dim)
{
    return holds(dims, dim) ? open_dim_of(dims, dim)->info : (rvg_dim_info){NULL, dim, dim, dim};
}

bool rvg_dims_is_computed(const rvg_dims *dims, int64_t dim)
{
    return holds(dims, dim) && dim_stage(dims, dim);
}

bool desc_is_computed(const rvg_dims *dims, const rvg_tensor_desc *desc)
{
    bool is_computed = false;

    for (int axis = 0; axis < desc->rank; axis++)
        is_computed |= rvg_dims_is_computed(dims, desc->dims[axis]);
    return is_computed;
}

rvg_status dims_check(const rvg_dims *dims, int64_t dim)
{
    if (!dim_is_open(dim) || holds(dims, dim))
        return RVG_OK;
    return RVG_FAIL(RVG_INVALID, "%" PRId64 " is no size, and none of these open dimensions", dim);
}

rvg_status dims_check_desc(const rvg_dims *dims, const rvg_tensor_desc *desc)
{
    for (int axis = 0; axis < desc->rank; axis++)
        RVG_TRY_AT(dims_check(dims, desc->dims[axis]), "axis %d", axis);
    return RVG_OK;
}

static rvg_status append(rvg_dims *dims, struct open_dim open, int64_t *dim)
{
    if (dims->open.count == MAX_FORMULAS)
        return RVG_FAIL(RVG_UNSUPPORTED, "open dimensions are past the limit of %d formulas",
                        MAX_FORMULAS);
    *dim = open.info.dim = dim_of(dims->open.count + 1, max_of(open.info.high, 0));
    return PUSH(dims->arena, dims->open, open);
}

/* Adds a named or a computed dimension. */
static rvg_status add_symbol(rvg_dims *dims, rvg_dim_info info, enum formula_kind kind,
                             int64_t *dim)
{
    __typeof__(dims->named) *list = kind == FORMULA_NAMED ? &dims->named : &dims->computed;
    size_t stage = kind == FORMULA_NAMED ? 0 : dims->open.count + 1;

    if (!stage && list->count == RVG_MAX_NAMED_DIMS)
        return RVG_FAIL(RVG_UNSUPPORTED, "it is past the limit of %d", RVG_MAX_NAMED_DIMS);
    RVG_TRY(ALLOCATED(info.name = arena_printf(dims->arena, "%s", info.name)));
    RVG_TRY(append(dims, (struct open_dim){info, stage, {kind, list->count}}, dim));
    rvg_status status = PUSH(dims->arena, *list, *dim);

    dims->open.count -= status != RVG_OK;
    return status;
}

static rvg_status check_symbol(const rvg_dims *dims, const char *name, int64_t low, int64_t high,
                               const int64_t *dim)
{
    if (!dims || !name || !*name || !dim)
        return RVG_FAIL(RVG_INVALID, "adding a dimension: it has no name, or a pointer is null");
    if (low < 0 || low > high || high > INT32_MAX)
        return RVG_FAIL(RVG_INVALID,
                        "dimension '%s' cannot go from %" PRId64 " to %" PRId64
                        ": bounds rise, from 0 to at most %d",
                        name, low, high, INT32_MAX);
    return RVG_OK;
}

rvg_status dims_add_computed(rvg_dims *dims, const char *name, int64_t low, int64_t high,
                             int64_t *dim)
{
    RVG_TRY(check_symbol(dims, name, low, high, dim));
    return add_symbol(dims, (rvg_dim_info){name, 0, low, high}, FORMULA_COMPUTED, dim);
}

rvg_status rvg_dims_add(rvg_dims *dims, const char *name, int64_t low, int64_t high, int64_t *dim)
{
    RVG_TRY(check_symbol(dims, name, low, high, dim));
    for (size_t i = 0; i < dims->named.count; i++) {
        const rvg_dim_info *known = rvg_dims_get(dims, i);

        if (strcmp(known->name, name) != 0)
            continue;
        *dim = known->dim;
        return known->low == low && known->high == high
                   ? RVG_OK
                   : RVG_FAIL(RVG_INVALID, "dimension '%s' already has other bounds", name);
    }
    *dim = low;
    if (low < high)
        RVG_TRY_AT(add_symbol(dims, (rvg_dim_info){name, 0, low, high}, FORMULA_NAMED, dim),
                   "dimension '%s'", name);
    return RVG_OK;
}

/* Of a formula that has two operands. False if it overflows or divides by less than 1. */
static bool compute(enum formula_kind kind, int64_t a, int64_t b, int64_t *result)
{
    switch (kind) {
    case FORMULA_PRODUCT: return !__builtin_mul_overflow(a, b, result);
    case FORMULA_QUOTIENT: *result = divide_down(a, max_of(b, 1)); return b > 0;
    case FORMULA_MIN: *result = min_of(a, b); return true;
    default: *result = max_of(a, b); return true;
    }
}

/* Each kind is monotonic in either operand, so its extremes lie where theirs do. */
static bool bound_operation(enum formula_kind kind, rvg_dim_info a, rvg_dim_info b,
                            rvg_dim_info *bounds)
{
    *bounds = (rvg_dim_info){.low = INT64_MAX, .high = INT64_MIN};
    for (int corner = 0; corner < 4; corner++) {
        int64_t value;

        if (!compute(kind, corner & 1 ? a.high : a.low, corner & 2 ? b.high : b.low, &value))
            return false;
        bounds->low = min_of(bounds->low, value);
        bounds->high = max_of(bounds->high, value);
    }
    return true;
}

static bool is_within_limit(rvg_dim_info bounds)
{
    return bounds.low > -DIM_LIMIT && bounds.high < DIM_LIMIT;
}

static bool find_bounds(const rvg_dims *dims, const struct formula *formula, rvg_dim_info *bounds)
{
    const struct term *terms = formula->terms;

    if (formula->kind != FORMULA_SUM)
        return bound_operation(formula->kind, rvg_dims_query(dims, terms[0].dim),
                               rvg_dims_query(dims, terms[1].dim), bounds) &&
               is_within_limit(*bounds);
    *bounds = (rvg_dim_info){.low = formula->constant, .high = formula->constant};
    for (int i = 0; i < formula->term_count && is_within_limit(*bounds); i++) {
        rvg_dim_info factor = {.low = terms[i].factor, .high = terms[i].factor}, term;

        if (!bound_operation(FORMULA_PRODUCT, rvg_dims_query(dims, terms[i].dim), factor, &term) ||
            !is_within_limit(term))
            return false;
        bounds->low += term.low;
        bounds->high += term.high;
    }
    return is_within_limit(*bounds);
}

rvg_status dims_intern(rvg_dims *dims, const struct formula *formula, int64_t *dim)
{
    struct open_dim open = {.formula = *formula};

    FOR_EACH (const struct open_dim, known, dims->open)
        if (memcmp(&known->formula, formula, sizeof *formula) == 0) {
            *dim = known->info.dim;
            return RVG_OK;
        }
    if (!find_bounds(dims, formula, &open.info))
        return RVG_FAIL(RVG_UNSUPPORTED,
                        "a formula of open dimensions may divide by less than 1, or pass 2^%d",
                        DIM_BOUND_BITS);
    for (int i = 0; i < formula->term_count; i++)
        open.stage = max_of(open.stage, dim_stage(dims, formula->terms[i].dim));
    *dim = open.info.low;
    return open.info.low == open.info.high ? RVG_OK : append(dims, open, dim);
}

rvg_status dims_copy(rvg_dims *dims, const rvg_dims *source)
{
    FOR_EACH (const struct open_dim, open, source->open) {
        int64_t dim;

        RVG_TRY(open->info.name ? add_symbol(dims, open->info, open->formula.kind, &dim)
                                : append(dims, *open, &dim));
    }
    return RVG_OK;
}

static void solve_axis(const rvg_dims *dims, int64_t dim, int64_t size, struct dim_values *named)
{
    const struct formula *formula = &open_dim_of(dims, dim)->formula;

    if (formula->kind == FORMULA_SUM && formula->term_count == 1 && formula->terms[0].factor > 0 &&
        dim_is_open(formula->terms[0].dim)) {
        size = (size - formula->constant) / formula->terms[0].factor;
        formula = &open_dim_of(dims, formula->terms[0].dim)->formula;
    }
    if (formula->kind == FORMULA_NAMED && !(named->known >> formula->constant & 1)) {
        named->known |= UINT64_C(1) << formula->constant;
        named->values[formula->constant] = size;
    }
}

void dims_solve(const rvg_dims *dims, const rvg_tensor_desc *open, const rvg_tensor_desc *given,
                struct dim_values *named)
{
    for (int axis = 0; open->rank == given->rank && axis < open->rank; axis++)
        if (dim_is_open(open->dims[axis]) && given->dims[axis] >= 0 &&
            given->dims[axis] < DIM_LIMIT)
            solve_axis(dims, open->dims[axis], given->dims[axis], named);
}

rvg_status dims_admit(const rvg_dim_info *info, int64_t value)
{
    if (value >= info->low && value <= info->high)
        return RVG_OK;
    return RVG_FAIL(RVG_INVALID,
                    "dimension '%s' is %" PRId64 ", outside its bounds of %" PRId64 " to %" PRId64,
                    info->name, value, info->low, info->high);
}

/* Nothing overflows, since it did not at the bounds. */
static int64_t evaluate(const struct formula *formula, const int64_t *extents)
{
    const struct term *terms = formula->terms;
    int64_t value = formula->constant;

    if (formula->kind != FORMULA_SUM)
        compute(formula->kind, dim_value(terms[0].dim, extents), dim_value(terms[1].dim, extents),
                &value);
    for (int i = 0; formula->kind == FORMULA_SUM && i < formula->term_count; i++)
        value += dim_value(terms[i].dim, extents) * terms[i].factor;
    return value;
}

void dims_evaluate_stages(const rvg_dims *dims, struct stages stages, int64_t *extents)
{
    for (size_t index = max_of(stages.first, 1); index <= dims->open.count; index++) {
        const struct open_dim *open = &dims->open.items[index - 1];

        if (open->stage >= stages.first && open->stage <= stages.last && !open->info.name)
            extents[index] = evaluate(&open->formula, extents);
    }
}

rvg_status dims_evaluate(const rvg_dims *dims, const int64_t *named, int64_t *extents)
{
    FOR_EACH (const struct open_dim, open, dims->open) {
        int64_t *extent = &extents[dim_index(open->info.dim)];

        *extent = dim_bound(open->info.dim);
        if (open->formula.kind == FORMULA_NAMED)
            RVG_TRY(dims_admit(&open->info, *extent = named[open->formula.constant]));
    }
    dims_evaluate_stages(dims, (struct stages){0}, extents);
    return RVG_OK;
}

void put_dims(struct encoder *e, const rvg_dims *dims)
{
    put_number(e, dims->open.count);
    FOR_EACH (const struct open_dim, open, dims->open) {
        put_number(e, open->formula.kind);
        if (open->info.name) {
            put_text(e, open->info.name);
            put_number(e, open->info.low);
            put_number(e, open->info.high);
            continue;
        }
        put_signed(e, open->formula.constant);
        put_number(e, open->formula.term_count);
        for (int i = 0; i < open->formula.term_count; i++) {
            put_signed(e, open->formula.terms[i].dim);
            put_signed(e, open->formula.terms[i].factor);
        }
    }
}

static rvg_status get_formula(struct decoder *d, rvg_dims *dims, int64_t *dim)
{
    struct formula formula = {get_below(d, FORMULA_KINDS, "the kind of a formula")};

    if (formula.kind == FORMULA_NAMED || formula.kind == FORMULA_COMPUTED) {
        const char *name = get_text(d);
        int64_t low = get_below(d, DIM_LIMIT, "a bound"), high = get_below(d, DIM_LIMIT, "a bound");

        RVG_TRY(d->status);
        return (formula.kind == FORMULA_NAMED ? rvg_dims_add : dims_add_computed)(dims, name, low,
                                                                                  high, dim);
    }
    formula.constant = get_signed(d);
    formula.term_count = get_below(d, MAX_TERMS + 1, "the number of terms");
    for (int i = 0; i < formula.term_count; i++) {
        formula.terms[i].dim = get_signed(d);
        formula.terms[i].factor = get_signed(d);
        RVG_TRY(dims_check(dims, formula.terms[i].dim));
    }
    RVG_TRY(d->status);
    return dims_intern(dims, &formula, dim);
}

rvg_status get_dims(struct decoder *d, rvg_dims *dims)
{
    for (size_t index = 1, count = get_count(d); index <= count; index++) {
        int64_t dim;

        RVG_TRY_AT(get_formula(d, dims, &dim), "open dimension %zu", index);
        if (dim_index(dim) != index)
            return RVG_FAIL(RVG_INVALID, "open dimension %zu is fixed, or repeats another", index);
    }
    return d->status;
}
