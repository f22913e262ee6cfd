/* The table of open dimensions: what each stands for, its bounds, and its value in one execution.
 */
#ifndef BASE_DIMS_H
#define BASE_DIMS_H

#include <graph/dims.h>

#include "base/codec.h"
#include "base/open_dim.h"

enum { MAX_FORMULAS = 4096, MAX_TERMS = 8 };

/* Files store these numbers. */
enum formula_kind {
    FORMULA_NAMED,
    FORMULA_SUM,
    FORMULA_PRODUCT,
    FORMULA_QUOTIENT,
    FORMULA_MIN,
    FORMULA_MAX,
    FORMULA_COMPUTED,
    FORMULA_KINDS
};

/* A sum is its constant, plus each term's dim times its factor. Those dims are open and rising.
 * They are no sums unless there would be too many terms, so that equal sums have equal bytes. The
 * next four kinds have their operands as two terms. A named dimension's constant is its position
 * among those.
 */
struct formula {
    int64_t kind, constant, term_count;
    struct term {
        int64_t dim, factor;
    } terms[MAX_TERMS];
};

struct open_dim {
    rvg_dim_info info;
    size_t stage;           /* see dim_stage */
    struct formula formula; /* of dims that stand earlier in the table */
};

/* Start with {arena}. */
struct rvg_dims {
    struct arena *arena;
    VEC(struct open_dim) open; /* by index, less one */
    VEC(int64_t) named, computed;
    rvg_status status; /* and its message; see dim_algebra.h */
    char message[96];
};

/* `dim` is an open one of this table. */
static inline const struct open_dim *open_dim_of(const rvg_dims *dims, int64_t dim)
{
    return &dims->open.items[dim_index(dim) - 1];
}

/* An execution sets the computed dimensions in the table's order. This is the index of the last
 * that a dim follows, or 0 if it is known from the start. */
static inline size_t dim_stage(const rvg_dims *dims, int64_t dim)
{
    return dim_is_open(dim) ? open_dim_of(dims, dim)->stage : 0;
}

/* The length of an array that holds the value of each formula by its index. */
static inline size_t extent_count(const rvg_dims *dims)
{
    return dims->open.count ? dims->open.count + 1 : 0;
}

bool desc_is_computed(const rvg_dims *dims, const rvg_tensor_desc *desc); /* in any axis */

/* Each refuses an open dim that is not of this table. */
rvg_status dims_check(const rvg_dims *dims, int64_t dim);
rvg_status dims_check_desc(const rvg_dims *dims, const rvg_tensor_desc *desc);

/* The dim of a formula that is not named, which is added if it is new and can vary. */
rvg_status dims_intern(rvg_dims *dims, const struct formula *formula, int64_t *dim);

rvg_status dims_add_computed(rvg_dims *dims, const char *name, int64_t low, int64_t high,
                             int64_t *dim);

/* Fills an empty table, in which every dim of `source` then holds. */
rvg_status dims_copy(rvg_dims *dims, const rvg_dims *source);

/* The values of some named dimensions, by their positions. */
struct dim_values {
    uint64_t known; /* a bit for each */
    int64_t values[RVG_MAX_NAMED_DIMS];
};

/* Where `open` has an axis that follows one named dimension whose value is not known, and `given`
 * has a size, this takes the value from there. It checks nothing. */
void dims_solve(const rvg_dims *dims, const rvg_tensor_desc *open, const rvg_tensor_desc *given,
                struct dim_values *named);

/* Refuses, by name, a value that is outside the dimension's bounds. */
rvg_status dims_admit(const rvg_dim_info *info, int64_t value);

/* Fills `extents` from the values of the named dimensions, or names one that is out of bounds. A
 * dim of a later stage gets its upper bound for now. */
rvg_status dims_evaluate(const rvg_dims *dims, const int64_t *named, int64_t *extents);

/* Both included. */
struct stages {
    size_t first, last;
};

/* Gives the formulas of these stages their values, from those of the dimensions. */
void dims_evaluate_stages(const rvg_dims *dims, struct stages stages, int64_t *extents);

/* A table in a file. Reading fills an empty one, and derives the bounds again. */
void put_dims(struct encoder *e, const rvg_dims *dims);
rvg_status get_dims(struct decoder *d, rvg_dims *dims);

static inline int64_t divide_down(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

#endif
