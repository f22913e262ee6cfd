/* A sparse matrix that comes at run time is scattered into zeros. A bad index is moved out of
 * range, where the scatter refuses it. */
#include "graph/sparse.h"

#include "graph/expand/images.h"

static struct tensor *term_index(struct expansion *e, int64_t value)
{
    void *element;
    struct tensor *index = term_table(e, (rvg_tensor_desc){RVG_S64, 1, {1}}, &element);

    if (element)
        *(int64_t *)element = value;
    return index;
}

static struct tensor *repeated(struct expansion *e, struct tensor *x, int64_t count)
{
    return term_broadcast(e, x, &(rvg_tensor_desc){.rank = 1, {count}});
}

static struct tensor *is_outside(struct expansion *e, struct tensor *x, int64_t end)
{
    struct tensor *is_below = term_binary(e, "Less", x, term_index(e, 0));

    return term_binary(e, "Or", is_below, term_binary(e, "GreaterEqual", x, term_index(e, end)));
}

/* A vector of `length` zeros, with each value added at its place. It fails if any `is_bad`. */
static struct tensor *scattered(struct expansion *e, int64_t length, struct tensor *places,
                                struct tensor *is_bad, struct tensor *values)
{
    struct tensor *zero = values->desc.dtype == RVG_S64 ? term_index(e, 0) : term_number(e, 0);
    struct tensor *zeros = repeated(e, zero, length), *outside = term_index(e, length);

    places = SELECT(is_bad, outside, places);
    return term_of(e,
                   (rvg_op_desc){"ScatterElements", RVG_INPUTS(zeros->id, places->id, values->id),
                                 RVG_ATTRS(RVG_STRING("reduction", "add"))});
}

/* An entry's row is one less than the number of rows that start at or before it. Each start must
 * lie between the one before and the count; the first is 0, and the last is the count. */
static struct tensor *rows_of_entries(struct expansion *e, struct tensor *starts, int64_t count)
{
    int64_t rows = e->op->outputs[0]->desc.dims[0];
    struct tensor *zero = term_index(e, 0), *one = term_index(e, 1), *all = term_index(e, count);
    struct tensor *earlier = term_slice(e, starts, 0, (struct stretch){0, rows, 1});
    struct tensor *least = term_of(e, (rvg_op_desc){"Concat", RVG_INPUTS(zero->id, earlier->id),
                                                    RVG_ATTRS(RVG_INT("axis", 0))});
    struct tensor *first = term_slice(e, starts, 0, (struct stretch){0, 1, 1});
    struct tensor *last = term_slice(e, starts, 0, (struct stretch){rows, 1, 1});
    struct tensor *is_bad = term_binary(e, "Less", starts, least);

    is_bad = term_binary(e, "Or", is_bad, term_binary(e, "Greater", first, zero));
    is_bad = term_binary(e, "Or", is_bad, term_binary(e, "Less", last, all));
    struct tensor *marks = scattered(e, count + 1, starts, is_bad, repeated(e, one, rows + 1));

    return SUBTRACT(term_slice(e, term_unary(e, "CumSum", marks), 0, (struct stretch){0, count, 1}),
                    one);
}

void expand_sparse(struct expansion *e)
{
    const int64_t *dims = e->op->outputs[0]->desc.dims;
    struct tensor *rows = term_cast(e, e->op->inputs[SPARSE_ROWS], RVG_S64);
    struct tensor *columns = term_cast(e, e->op->inputs[SPARSE_COLUMNS], RVG_S64);

    if (op_string_is(e->op, "format", "csr"))
        rows = rows_of_entries(e, rows, sparse_entry_count(e->op));
    struct tensor *is_bad = is_outside(e, rows, dims[0]);
    struct tensor *places = ADD(MULTIPLY(rows, term_index(e, dims[1])), columns);

    is_bad = term_binary(e, "Or", is_bad, is_outside(e, columns, dims[1]));
    e->results[0] = scattered(e, dims[0] * dims[1], places, is_bad, term_input(e, SPARSE_VALUES));
}
