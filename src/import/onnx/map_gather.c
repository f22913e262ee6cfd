/* Gathers by element or by index tuple. Both are a Gather from the data as a list of
 * rows. An index becomes an offset through a table, so that it is checked against its own axis. */
#include "import/onnx/mappings.h"

struct selection {
    struct value *rows, *offsets;
};

static rvg_dtype offset_type(struct node *node)
{
    const struct value *x = onnx_input(node, 0);

    return onnx_row_stride(node, x, -1, x->desc.rank) <= INT32_MAX ? RVG_S32 : RVG_S64;
}

/* The offsets of `count` positions, along the first of `rank` axes. */
static struct value *offset_table(struct node *node, int64_t count, int64_t stride, int rank)
{
    int64_t column[RVG_MAX_RANK] = {count, 1, 1, 1, 1, 1, 1, 1};
    struct value *table = onnx_iota(node, offset_type(node), count);

    for (int64_t i = 0; table->data && i < count; i++)
        onnx_store(table, i, (struct number){i * stride});
    if (!table->data && stride != 1)
        table = APPLY(node, "Multiply", table, onnx_integer(node, table, stride));
    return onnx_reshape(node, table, (struct ints){column, rank});
}

/* Of the positions that the indices pick along an axis, among the rows that end at axis `end`. */
static struct value *picked_offsets(struct node *node, const struct value *x, int axis, int end,
                                    struct value *indices)
{
    int64_t stride = onnx_row_stride(node, x, axis, end);

    return onnx_gather(node, offset_table(node, x->desc.dims[axis], stride, 1), indices, 0);
}

static struct selection select_elements(struct node *node)
{
    struct value *x = onnx_input(node, 0), *indices = onnx_input(node, 1);
    int rank = x->desc.rank, axis = onnx_axis(node, onnx_int(node, "axis", 0), rank);

    onnx_has_dims(node, x);
    onnx_has_dims(node, indices);
    if (!onnx_require(node, indices->desc.rank == rank, "its inputs must have one rank"))
        return (struct selection){x, indices};

    struct value *offsets = picked_offsets(node, x, axis, rank, indices);

    for (int a = 0; a < rank; a++) {
        int64_t count = indices->desc.dims[a];

        if (a == axis)
            continue;
        if (!rvg_dim_is_open(count))
            onnx_narrow(node, x->desc.dims[a], count, INT64_MAX);
        if (!onnx_is_at_most(node, count, x->desc.dims[a]))
            onnx_equate(node, count, x->desc.dims[a], "the lengths of its indices and its data");
        offsets = APPLY(node, "Add", offsets,
                        offset_table(node, count, onnx_row_stride(node, x, a, rank), rank - a));
    }
    return (struct selection){onnx_rows(node, x, rank), offsets};
}

static struct selection select_tuples(struct node *node)
{
    struct value *x = onnx_input(node, 0), *indices = onnx_input(node, 1), *offsets = NULL;
    int last = onnx_axis(node, -1, indices->desc.rank);
    int64_t given = onnx_int(node, "batch_dims", 0), depth = indices->desc.dims[last];

    onnx_has_dims(node, x);
    onnx_has_dims(node, indices);
    if (rvg_dim_is_open(depth))
        onnx_has_shape(node, indices);
    if (!onnx_require(node,
                      given >= 0 && given <= last && depth > 0 && depth <= x->desc.rank - given,
                      "its indices do not fit its data"))
        return (struct selection){x, indices};

    int batch = (int)given, end = batch + (int)depth;

    if (end == 1) /* the indices are the rows already */
        return (struct selection){
            x, onnx_reshape(node, indices, (struct ints){indices->desc.dims, last})};
    for (int axis = 0; axis < batch; axis++)
        onnx_equate(node, x->desc.dims[axis], indices->desc.dims[axis],
                    "the batches of its indices and its data");
    for (int axis = end - 1; axis >= 0; axis--) {
        struct value *part =
            axis < batch ? offset_table(node, x->desc.dims[axis],
                                        onnx_row_stride(node, x, axis, end), last + 1 - axis)
                         : picked_offsets(node, x, axis, end,
                                          onnx_slice(node, indices, last, axis - batch, 1));

        offsets = offsets ? APPLY(node, "Add", offsets, part) : part;
    }
    offsets = onnx_reshape(node, offsets, (struct ints){indices->desc.dims, last});
    return (struct selection){onnx_rows(node, x, end), offsets};
}

static void gather(struct node *node, struct selection selection)
{
    onnx_give(node, onnx_gather(node, selection.rows, selection.offsets, 0));
}

void onnx_map_gather_elements(struct node *node)
{
    onnx_accept_open(node);
    gather(node, select_elements(node));
}

void onnx_map_gather_nd(struct node *node)
{
    onnx_accept_open(node);
    gather(node, select_tuples(node));
}
