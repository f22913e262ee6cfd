/* Det, by Householder reflections. They are stable with no pivoting, so a whole batch takes the
 * same steps. Each column adds its ops to the graph, which limits the size. */
#include <float.h>

#include "import/onnx/mappings.h"

enum { MAX_SIDE = 64 };

static struct value *nonzero(struct node *node, struct value *size)
{
    return onnx_with(node, "Maximum", size, FLT_MIN);
}

/* Reflects the first column onto its first element. Returns that element, negated since a
 * reflection's determinant is -1, and leaves the rest of the matrix without its first row. */
static struct value *eliminate(struct node *node, struct value **matrix, int rows, int64_t side)
{
    struct value *column = onnx_slice(node, *matrix, rows + 1, 0, 1);
    struct value *rest = onnx_slice(node, *matrix, rows + 1, 1, side - 1);
    struct value *scale = nonzero(node, onnx_reduce(node, "ReduceL1", column, 1U << rows, true));

    column = APPLY(node, "Divide", column, scale); /* so that its squares are in range */
    struct value *length = onnx_reduce(node, "ReduceL2", column, 1U << rows, true);
    struct value *head = onnx_slice(node, column, rows, 0, 1);
    struct value *is_negative = onnx_with(node, "Less", head, 0);

    length = APPLY(node, "Select", is_negative, APPLY(node, "Negate", length), length);

    /* The mirror's normal is the column, with `length` added to its head. */
    struct value *dots =
        onnx_reduce(node, "ReduceSum", APPLY(node, "Multiply", column, rest), 1U << rows, true);
    struct value *half_square = APPLY(node, "Multiply", APPLY(node, "Add", head, length), length);

    dots = APPLY(node, "Add", dots,
                 APPLY(node, "Multiply", onnx_slice(node, rest, rows, 0, 1), length));
    dots = APPLY(node, "Divide", dots, nonzero(node, half_square));

    struct value *change =
        APPLY(node, "Multiply", onnx_slice(node, column, rows, 1, side - 1), dots);

    *matrix = APPLY(node, "Subtract", onnx_slice(node, rest, rows, 1, side - 1), change);
    return APPLY(node, "Multiply", length, scale);
}

void onnx_map_det(struct node *node)
{
    onnx_accept_open(node);
    onnx_round_once(node);

    struct value *matrix = onnx_cast(node, onnx_input(node, 0), RVG_F32);
    struct value *product = onnx_scalar(node, matrix, 1);
    int rows = onnx_axis(node, -2, matrix->desc.rank);
    int64_t side = matrix->desc.dims[rows];
    struct ints batch = {onnx_input(node, 0)->desc.dims, rows};

    if (!onnx_has_dims(node, matrix) ||
        !onnx_equate(node, side, matrix->desc.dims[rows + 1], "the sides of a matrix") ||
        !onnx_supports(node, !rvg_dim_is_open(side) && side <= MAX_SIDE,
                       "a side that is open, or longer than 64"))
        return;
    for (; side > 1; side--)
        product = APPLY(node, "Multiply", product, eliminate(node, &matrix, rows, side));
    onnx_give(node, side ? onnx_reshape(node, APPLY(node, "Multiply", product, matrix), batch)
                         : onnx_broadcast(node, product, batch));
}
