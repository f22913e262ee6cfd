#include "graph/dim_algebra.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/util.h"

/* The thread's message may be overwritten before anyone asks for the status. */
static int64_t keep_failure(rvg_dims *dims, rvg_status status, const char *message)
{
    if (dims->status == RVG_OK) {
        dims->status = status;
        snprintf(dims->message, sizeof dims->message, "%s", message);
    }
    return 0;
}

static int64_t fail(rvg_dims *dims, const char *message)
{
    return keep_failure(dims, RVG_UNSUPPORTED, message);
}

rvg_status dims_take_status(rvg_dims *dims)
{
    rvg_status status = dims->status;

    if (status == RVG_OK) /* without a write, since threads may share a graph that is not open */
        return RVG_OK;
    dims->status = RVG_OK;
    return RVG_FAIL(status, "%s", dims->message);
}

static int64_t intern(rvg_dims *dims, const struct formula *formula)
{
    int64_t dim;
    rvg_status status = dims_intern(dims, formula, &dim);

    return status == RVG_OK ? dim : keep_failure(dims, status, rvg_last_error());
}

static int64_t intern_operation(rvg_dims *dims, enum formula_kind kind, int64_t a, int64_t b)
{
    bool swaps = kind != FORMULA_QUOTIENT && b < a;

    return intern(dims, &(struct formula){kind, 0, 2, {{swaps ? b : a}, {swaps ? a : b}}});
}

static struct formula as_sum(const rvg_dims *dims, int64_t dim)
{
    if (!dim_is_open(dim))
        return (struct formula){FORMULA_SUM, dim};
    const struct formula *formula = &open_dim_of(dims, dim)->formula;

    return formula->kind == FORMULA_SUM ? *formula
                                        : (struct formula){FORMULA_SUM, 0, 1, {{dim, 1}}};
}

static int64_t intern_sum(rvg_dims *dims, const struct formula *sum)
{
    if (!sum->term_count)
        return dim_is_open(sum->constant) ? fail(dims, "a dimension overflows") : sum->constant;
    if (sum->term_count == 1 && sum->terms[0].factor == 1 && !sum->constant)
        return sum->terms[0].dim;
    return intern(dims, sum);
}

/* a + b * factor, in numbers. */
static int64_t add_scaled(rvg_dims *dims, int64_t a, int64_t b, int64_t factor)
{
    if (__builtin_mul_overflow(b, factor, &b) || __builtin_add_overflow(a, b, &a))
        return fail(dims, "a dimension overflows");
    return a;
}

/* a + b * factor, with each as one term. Neither is a number, since they have too many terms. */
static int64_t nest(rvg_dims *dims, int64_t a, int64_t b, int64_t factor)
{
    struct term left = {a, 1}, right = {b, factor};

    return intern(
        dims, &(struct formula){FORMULA_SUM, 0, 2, {a < b ? left : right, a < b ? right : left}});
}

/* a + b * factor, by merging their terms. */
static int64_t combine(rvg_dims *dims, int64_t a, int64_t b, int64_t factor)
{
    struct formula left = as_sum(dims, a), right = as_sum(dims, b);
    struct formula sum = {FORMULA_SUM, add_scaled(dims, left.constant, right.constant, factor)};

    for (int i = 0, j = 0; i < left.term_count || j < right.term_count;) {
        int64_t next_left = i < left.term_count ? left.terms[i].dim : INT64_MAX;
        int64_t next_right = j < right.term_count ? right.terms[j].dim : INT64_MAX;
        struct term term = {min_of(next_left, next_right)};

        if (term.dim == next_left)
            term.factor = left.terms[i++].factor;
        if (term.dim == next_right)
            term.factor = add_scaled(dims, term.factor, right.terms[j++].factor, factor);
        if (term.factor && sum.term_count == MAX_TERMS)
            return nest(dims, a, b, factor);
        if (term.factor)
            sum.terms[sum.term_count++] = term;
    }
    return intern_sum(dims, &sum);
}

int64_t dim_add(rvg_dims *dims, int64_t a, int64_t b)
{
    return combine(dims, a, b, 1);
}

int64_t dim_subtract(rvg_dims *dims, int64_t a, int64_t b)
{
    return combine(dims, a, b, -1);
}

static int64_t factor_of(const struct formula *sum)
{
    int64_t factor = imaxabs(sum->constant);

    for (int i = 0; i < sum->term_count; i++)
        factor = greatest_common_divisor(factor, imaxabs(sum->terms[i].factor));
    return factor;
}

int64_t dim_factor(const rvg_dims *dims, int64_t dim)
{
    struct formula sum = as_sum(dims, dim);

    return factor_of(&sum);
}

/* The divisor divides the factor of each term. */
static int64_t divide_terms(rvg_dims *dims, struct formula sum, int64_t divisor)
{
    sum.constant = divide_down(sum.constant, divisor);
    for (int i = 0; i < sum.term_count; i++)
        sum.terms[i].factor /= divisor;
    return intern_sum(dims, &sum);
}

static int64_t without_factor(rvg_dims *dims, int64_t dim)
{
    return divide_terms(dims, as_sum(dims, dim), dim_factor(dims, dim));
}

int64_t dim_multiply(rvg_dims *dims, int64_t a, int64_t b)
{
    if (!dim_is_open(a) || !dim_is_open(b))
        return dim_is_open(b) ? combine(dims, 0, b, a) : combine(dims, 0, a, b);
    int64_t left = without_factor(dims, a), right = without_factor(dims, b);
    int64_t product = intern_operation(dims, FORMULA_PRODUCT, left, right);

    return combine(dims, 0, product, add_scaled(dims, 0, dim_factor(dims, a), dim_factor(dims, b)));
}

/* The formula of `x / number`, if the sum is that plus a constant. */
static const struct formula *lone_quotient(const rvg_dims *dims, const struct formula *sum)
{
    if (sum->term_count != 1 || sum->terms[0].factor != 1)
        return NULL;
    const struct formula *term = &open_dim_of(dims, sum->terms[0].dim)->formula;

    return term->kind == FORMULA_QUOTIENT && !dim_is_open(term->terms[1].dim) ? term : NULL;
}

/* Quotients do not nest: (n / 5 + 1) / 2 is (n + 5) / 10.
 * Whole multiples of the divisor come out of the constant, so that (n + 3) / 2 is (n + 1) / 2 + 1.
 */
static int64_t divide_by_number(rvg_dims *dims, int64_t a, int64_t divisor)
{
    struct formula sum = as_sum(dims, a);
    const struct formula *inner = lone_quotient(dims, &sum);

    if (inner && divisor > 1 && divisor < DIM_LIMIT / inner->terms[1].dim) {
        int64_t first = inner->terms[1].dim;

        a = dim_add(dims, inner->terms[0].dim, add_scaled(dims, 0, sum.constant, first));
        return divide_by_number(dims, a, first * divisor);
    }
    int64_t whole = divide_down(sum.constant, divisor), rest = sum.constant - whole * divisor;

    sum.constant = 0;
    int64_t common = greatest_common_divisor(factor_of(&sum), divisor);

    sum.constant = rest;
    a = divide_terms(dims, sum, common);
    if (common < divisor)
        a = intern_operation(dims, FORMULA_QUOTIENT, a, divisor / common);
    return dim_add(dims, a, whole);
}

/* `*a` without the factor `b`, if it has it. Neither has a numeric factor. */
static bool cancel(rvg_dims *dims, int64_t *a, int64_t b)
{
    if (*a == b) {
        *a = 1;
        return true;
    }
    if (!dim_is_open(*a) || open_dim_of(dims, *a)->formula.kind != FORMULA_PRODUCT)
        return false;
    struct formula product = open_dim_of(dims, *a)->formula;

    for (int i = 0; i < 2; i++)
        if (product.terms[i].dim == b) {
            *a = product.terms[1 - i].dim;
            return true;
        }
    return false;
}

int64_t dim_divide(rvg_dims *dims, int64_t a, int64_t b)
{
    if (!dim_is_open(b))
        return b > 0 ? divide_by_number(dims, a, b)
                     : fail(dims, "a dimension is divided by less than 1");
    int64_t rest = dim_is_open(a) ? without_factor(dims, a) : a;

    if (!cancel(dims, &rest, without_factor(dims, b)))
        return intern_operation(dims, FORMULA_QUOTIENT, a, b);
    return divide_by_number(dims, dim_multiply(dims, rest, dim_factor(dims, a)),
                            dim_factor(dims, b));
}

static bool is_extreme_of(const rvg_dims *dims, enum formula_kind kind, int64_t dim,
                          int64_t operand)
{
    const struct formula *formula = dim_is_open(dim) ? &open_dim_of(dims, dim)->formula : NULL;

    return formula && formula->kind == kind &&
           (formula->terms[0].dim == operand || formula->terms[1].dim == operand);
}

/* The bounds come first, since a plain number may be too large to subtract. */
static bool is_at_most(rvg_dims *dims, int64_t a, int64_t b)
{
    rvg_dim_info left = rvg_dims_query(dims, a), right = rvg_dims_query(dims, b);

    if (left.high <= right.low || left.low > right.high)
        return left.high <= right.low;
    return is_extreme_of(dims, FORMULA_MIN, a, b) || is_extreme_of(dims, FORMULA_MAX, b, a) ||
           rvg_dims_query(dims, dim_subtract(dims, b, a)).low >= 0;
}

static int64_t extreme(rvg_dims *dims, enum formula_kind kind, int64_t a, int64_t b)
{
    if (is_at_most(dims, a, b))
        return kind == FORMULA_MIN ? a : b;
    if (is_at_most(dims, b, a))
        return kind == FORMULA_MIN ? b : a;
    return intern_operation(dims, kind, a, b);
}

int64_t dim_min(rvg_dims *dims, int64_t a, int64_t b)
{
    return extreme(dims, FORMULA_MIN, a, b);
}

int64_t dim_max(rvg_dims *dims, int64_t a, int64_t b)
{
    return extreme(dims, FORMULA_MAX, a, b);
}

typedef int64_t dim_function(rvg_dims *dims, int64_t a, int64_t b);

rvg_status rvg_dims_derive(rvg_dims *dims, rvg_dim_op op, int64_t a, int64_t b, int64_t *dim)
{
    static dim_function *const functions[] = {
        [RVG_DIM_ADD] = dim_add,           [RVG_DIM_SUBTRACT] = dim_subtract,
        [RVG_DIM_MULTIPLY] = dim_multiply, [RVG_DIM_DIVIDE] = dim_divide,
        [RVG_DIM_MIN] = dim_min,           [RVG_DIM_MAX] = dim_max};

    if (!dims || !dim || (unsigned)op >= COUNT_OF(functions))
        return RVG_FAIL(RVG_INVALID,
                        "deriving a dimension: a pointer is null, or there is no op %d", (int)op);
    RVG_TRY(dims_check(dims, a));
    RVG_TRY(dims_check(dims, b));
    *dim = functions[op](dims, a, b);
    return dims_take_status(dims);
}

static int64_t substitute(rvg_dims *dims, const struct formula *formula, const int64_t *named,
                          const int64_t *mapped)
{
    static dim_function *const functions[FORMULA_KINDS] = {[FORMULA_PRODUCT] = dim_multiply,
                                                           [FORMULA_QUOTIENT] = dim_divide,
                                                           [FORMULA_MIN] = dim_min,
                                                           [FORMULA_MAX] = dim_max};
    const struct term *terms = formula->terms;
    int64_t sum = formula->constant;

    if (formula->kind == FORMULA_NAMED)
        return named[formula->constant];
    if (formula->kind != FORMULA_SUM)
        return functions[formula->kind](dims, dim_value(terms[0].dim, mapped),
                                        dim_value(terms[1].dim, mapped));
    for (int i = 0; i < formula->term_count; i++)
        sum = combine(dims, sum, dim_value(terms[i].dim, mapped), terms[i].factor);
    return sum;
}

/* Marks, by index, the formulas that a dim is made of. */
static void mark_parts(const rvg_dims *dims, int64_t dim, bool is_part[MAX_FORMULAS + 1])
{
    is_part[dim_index(dim)] = true;
    for (size_t index = dim_index(dim); index > 0; index--) {
        const struct formula *formula = &dims->open.items[index - 1].formula;

        for (int i = 0; is_part[index] && i < formula->term_count; i++)
            is_part[dim_index(formula->terms[i].dim)] = true;
    }
}

uint64_t dim_names(const rvg_dims *dims, int64_t dim)
{
    bool is_part[MAX_FORMULAS + 1] = {0};
    uint64_t names = 0;

    mark_parts(dims, dim, is_part);
    for (size_t i = 0; i < dims->named.count; i++)
        names |= (uint64_t)is_part[dim_index(dims->named.items[i])] << i;
    return names;
}

rvg_status rvg_dims_substitute(rvg_dims *dims, const rvg_dims *other, int64_t others_dim,
                               const int64_t *named, int64_t *dim)
{
    bool is_part[MAX_FORMULAS + 1] = {0};
    int64_t *mapped;

    if (!dims || !other || (!named && other->named.count) || !dim)
        return RVG_FAIL(RVG_INVALID, "substituting dimensions: a pointer is null");
    RVG_TRY(dims_check(other, others_dim));
    for (size_t i = 0; i < other->named.count; i++)
        RVG_TRY(dims_check(dims, named[i]));
    RVG_TRY(NEW(dims->arena, mapped, dim_index(others_dim) + 1));
    mark_parts(other, others_dim, is_part);
    for (size_t index = 1; index <= dim_index(others_dim); index++) {
        struct open_dim open = other->open.items[index - 1];

        if (is_part[index] && open.formula.kind != FORMULA_COMPUTED)
            mapped[index] = substitute(dims, &open.formula, named, mapped);
        else if (is_part[index])
            mapped[index] =
                dims == other ? open.info.dim : fail(dims, "a computed dimension has one table");
    }
    *dim = dim_value(others_dim, mapped);
    return dims_take_status(dims);
}
