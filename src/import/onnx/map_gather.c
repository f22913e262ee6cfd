/* Gathers by element or by index tuple. Both are a Gather from the data as a list of
 * rows. An index becomes an offset through a table, so that it is checked against its own axis. */
#include "import/onnx/mappings.h"

struct selection {
    struct value *rows, *offsets;
};

static struct value *offset_table(struct node *node, struct ints dims, int64_t stride)
{
    struct value *table = onnx_constant(node, RVG_S64, dims);

    for (int64_t i = 0; table->data && i < rvg_desc_elements(&table->desc); i++)
        onnx_store(table, i, (struct number){i * stride});
    return table;
}

static struct selection select_elements(struct node *node)
{
    struct value *x = onnx_input(node, 0), *indices = onnx_input(node, 1);
    int rank = x->desc.rank, axis = onnx_axis(node, onnx_int(node, "axis", 0), rank);

    onnx_has_shape(node, x);
    onnx_has_shape(node, indices);
    if (!onnx_require(node, indices->desc.rank == rank, "its inputs must have one rank"))
        return (struct selection){x, indices};

    struct value *table =
        offset_table(node, INTS(x->desc.dims[axis]), onnx_extent(x, axis + 1, rank));
    struct value *offsets = onnx_gather(node, table, indices, 0);

    for (int a = 0; a < rank; a++) {
        int64_t column[RVG_MAX_RANK] = {indices->desc.dims[a], 1, 1, 1, 1, 1, 1, 1};

        if (a == axis || !onnx_require(node, column[0] <= x->desc.dims[a],
                                       "its indices are longer than its data on axis %d", a))
            continue;
        table = offset_table(node, (struct ints){column, rank - a}, onnx_extent(x, a + 1, rank));
        offsets = APPLY(node, "Add", offsets, table);
    }
    return (struct selection){onnx_reshape(node, x, INTS(onnx_extent(x, 0, rank))), offsets};
}

static struct selection select_tuples(struct node *node)
{
    struct value *x = onnx_input(node, 0), *indices = onnx_input(node, 1);
    int last = onnx_axis(node, -1, indices->desc.rank);
    int64_t given = onnx_int(node, "batch_dims", 0), depth = indices->desc.dims[last];

    onnx_has_shape(node, x);
    onnx_has_shape(node, indices);
    if (!onnx_require(node,
                      given >= 0 && given <= last && depth > 0 && depth <= x->desc.rank - given &&
                          onnx_extent(x, 0, (int)given) == onnx_extent(indices, 0, (int)given),
                      "its indices do not fit its data"))
        return (struct selection){x, indices};

    int batch = (int)given, end = batch + (int)depth;
    rvg_tensor_desc batches = indices->desc, rows = {.rank = 1, .dims = {onnx_extent(x, 0, end)}};

    for (int axis = batch; axis <= last; axis++)
        batches.dims[axis] = 1;

    struct value *offsets = offset_table(node, DIMS(batches), onnx_extent(x, batch, end));

    for (int axis = batch; axis < end; axis++) {
        struct value *table =
            offset_table(node, INTS(x->desc.dims[axis]), onnx_extent(x, axis + 1, end));
        struct value *index = onnx_slice(node, indices, last, axis - batch, 1);

        offsets = APPLY(node, "Add", onnx_gather(node, table, index, 0), offsets);
    }
    for (int axis = end; axis < x->desc.rank; axis++)
        rows.dims[rows.rank++] = x->desc.dims[axis];
    offsets = onnx_reshape(node, offsets, (struct ints){indices->desc.dims, last});
    return (struct selection){onnx_reshape(node, x, DIMS(rows)), offsets};
}

static void gather(struct node *node, struct selection selection)
{
    onnx_give(node, onnx_gather(node, selection.rows, selection.offsets, 0));
}

void onnx_map_gather_elements(struct node *node)
{
    gather(node, select_elements(node));
}

void onnx_map_gather_nd(struct node *node)
{
    gather(node, select_tuples(node));
}
