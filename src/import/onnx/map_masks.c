/* Operators that pick by a mask, so that the length of their result is a computed dimension. */
#include "import/onnx/mappings.h"

static bool is_set(const struct value *x, int64_t index)
{
    struct number number = onnx_load(x, index);

    return onnx_is_integral(x->desc.dtype) ? number.integer != 0 : number.real != 0;
}

static struct value *constant_positions(struct node *node, const struct value *x)
{
    int64_t elements = rvg_desc_elements(&x->desc), count = 0;

    for (int64_t i = 0; i < elements; i++)
        count += is_set(x, i);
    struct value *positions = onnx_constant(node, RVG_S32, INTS(count));

    count = 0;
    for (int64_t i = 0; positions->data && i < elements; i++)
        if (is_set(x, i))
            onnx_store(positions, count++, (struct number){i});
    return positions;
}

static struct value *computed_positions(struct node *node, struct value *x)
{
    struct value *mask = onnx_rows(node, onnx_cast(node, x, RVG_BOOLEAN), x->desc.rank);
    struct value *results[2];

    onnx_add_results(node, (struct op_call){"NonZero", OPERANDS(mask)}, results, LENGTH(results));
    results[1]->name = results[0]->name;
    return onnx_slice(node, results[0], 0, 0,
                      onnx_count_dim(node, results[1], onnx_product(node, x, 0, x->desc.rank)));
}

/* Where the elements that are not 0 lie among onnx_rows. Exporters ask again for each tensor that
 * a mask picks from, and those results must have one length. */
static struct value *positions_of(struct node *node, struct value *x)
{
    if (!onnx_has_dims(node, x))
        return x;
    if (!x->nonzero)
        x->nonzero = onnx_is_readable(x) || !rvg_desc_bytes(&x->desc) ? constant_positions(node, x)
                                                                      : computed_positions(node, x);
    return x->nonzero;
}

/* From the outermost axis on, each takes its part of the positions and leaves the rest. */
void onnx_map_non_zero(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0), *rest = positions_of(node, x), *rows[RVG_MAX_RANK];
    int64_t count = rest->desc.dims[0];
    int rank = x->desc.rank;

    rest = onnx_reshape(node, rest, INTS(1, count));
    for (int axis = 0; axis < rank && node->status == RVG_OK; axis++) {
        int64_t stride = count ? onnx_row_stride(node, x, axis, rank) : 1;
        struct value *index = rest, *zero = onnx_integer(node, rest, 0);

        if (x->desc.dims[axis] == 1) {
            index = onnx_broadcast(node, zero, INTS(1, count));
        } else if (stride > 1) {
            struct value *divisor = onnx_integer(node, rest, stride);

            index = APPLY(node, "Divide", rest, divisor);
            rest = APPLY(node, "Subtract", rest, APPLY(node, "Multiply", index, divisor));
        }
        rows[axis] = onnx_cast(node, index, RVG_S64);
    }
    struct op_call join = {"Concat", rows, rank, RVG_ATTRS(RVG_INT("axis", 0))};

    if (rank == 0)
        onnx_give(node, onnx_slice(node, onnx_cast(node, rest, RVG_S64), 0, 0, 0));
    else if (node->status == RVG_OK)
        onnx_give(node, rank == 1 ? rows[0] : onnx_apply(node, join));
}

/* A condition may be shorter than its axis. What it has past the axis counts for nothing. */
void onnx_map_compress(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0), *condition = onnx_input(node, 1);

    onnx_has_dims(node, x);
    onnx_require(node, condition->desc.rank == 1, "its condition must be a vector");
    if (!onnx_attribute(node, "axis"))
        x = onnx_reshape(node, x, INTS(onnx_product(node, x, 0, x->desc.rank)));
    int axis = onnx_axis(node, onnx_int(node, "axis", 0), x->desc.rank);
    int64_t length = onnx_derive(node, RVG_DIM_MIN, condition->desc.dims[0], x->desc.dims[axis]);

    onnx_give(
        node,
        onnx_gather(node, x, positions_of(node, onnx_slice(node, condition, 0, 0, length)), axis));
}

/* Rising, and stable. */
static struct value *sorted(struct node *node, struct value *x, struct value **order)
{
    struct value *results[2];

    onnx_add_results(
        node,
        (struct op_call){"TopK", OPERANDS(x),
                         RVG_ATTRS(RVG_INT("k", x->desc.dims[0]), RVG_INT("largest", false))},
        results, LENGTH(results));
    *order = results[1];
    return results[0];
}

/* Puts element i at order[i]. */
static struct value *unsorted(struct node *node, struct value *x, struct value *order)
{
    return APPLY(node, "ScatterElements", x, order, x);
}

static struct value *begins_a_run(struct node *node, struct value *x)
{
    int64_t length = x->desc.dims[0];
    struct value *before = onnx_pad(node, x, 0, 1, 0, onnx_scalar(node, x, 0));
    struct value *repeats = APPLY(node, "Equal", x, onnx_slice(node, before, 0, 0, length));
    struct value *index = onnx_iota(node, RVG_S32, length);

    return APPLY(node, "Or", APPLY(node, "Not", repeats),
                 APPLY(node, "Equal", index, onnx_integer(node, index, 0)));
}

enum { VALUES, FIRST_INDICES, INVERSE, COUNTS, UNIQUE_RESULTS };

/* Equal values are runs of the sorted list. */
static void find_unique(struct node *node, struct value *x, struct value **results)
{
    struct value *order, *list = sorted(node, x, &order), *begins = begins_a_run(node, list);
    struct value *starts = onnx_cast(node, positions_of(node, begins), RVG_S64);
    struct value *ends = onnx_concat(node, starts, onnx_dim_vector(node, DIMS(x->desc)), 0);
    struct value *runs_so_far = APPLY(node, "CumSum", onnx_cast(node, begins, RVG_S64));

    results[VALUES] = onnx_gather(node, list, starts, 0);
    results[FIRST_INDICES] = onnx_gather(node, order, starts, 0);
    results[INVERSE] =
        unsorted(node, APPLY(node, "Subtract", runs_so_far, onnx_dim_value(node, 1)), order);
    results[COUNTS] =
        APPLY(node, "Subtract", onnx_slice(node, ends, 0, 1, starts->desc.dims[0]), starts);
}

static void order_by_appearance(struct node *node, struct value **results)
{
    struct value *order;

    results[FIRST_INDICES] = sorted(node, results[FIRST_INDICES], &order);
    results[VALUES] = onnx_gather(node, results[VALUES], order, 0);
    results[COUNTS] = onnx_gather(node, results[COUNTS], order, 0);
    results[INVERSE] =
        onnx_gather(node, unsorted(node, onnx_iota(node, RVG_S64, order->desc.dims[0]), order),
                    results[INVERSE], 0);
}

void onnx_map_unique(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0), *results[UNIQUE_RESULTS];

    onnx_has_dims(node, x);
    if (onnx_attribute(node, "axis") &&
        onnx_supports(node, x->desc.rank == 1, "an axis of more than a vector"))
        onnx_axis(node, onnx_int(node, "axis", 0), 1);
    find_unique(node, onnx_reshape(node, x, INTS(onnx_product(node, x, 0, x->desc.rank))), results);
    if (!onnx_int(node, "sorted", 1))
        order_by_appearance(node, results);
    for (size_t i = 0; i < node->output_count && i < UNIQUE_RESULTS; i++)
        onnx_give(node, results[i]);
}
