/* Reshapes that merge open axes, as from [batch, length, width] to [batch * length, width].
 *
 * Memory is laid out for the bounds, so the graph has no such reshape. But exporters mostly merge
 * axes only to multiply or pick the rows, and then part them again. So the reshape waits: such
 * readers work on its source. For any other, its elements are gathered. */
#include <string.h>

#include "import/onnx/node.h"

static struct value *merged(struct node *node, struct value *source, struct ints dims)
{
    rvg_tensor_desc desc = {source->desc.dtype, (int)dims.count};

    memcpy(desc.dims, dims.items, dims.count * sizeof *dims.items);
    struct value *value = onnx_value(node, &desc, NULL);

    value->unmerged = node->status == RVG_OK ? source : NULL;
    return value;
}

/* Formulas that are multiplied out differently, as (n + 1) * n and n * n + n, do not compare equal.
 * So those with the same bounds pass here, and the program compares them. */
static bool may_be_equal(const struct node *node, int64_t a, int64_t b)
{
    rvg_dim_info left = onnx_bounds(node, a), right = onnx_bounds(node, b);

    return left.low == right.low && left.high == right.high;
}

/* The shape that a StaticReshape asks for, without its 0 and -1; rank RVG_UNKNOWN if it does not
 * hold the source's elements. */
static rvg_tensor_desc shape_asked_for(struct node *node, const struct op_call *op)
{
    const struct value *x = op->inputs[0];
    struct value result = onnx_reshape_target(op);
    struct node trial = {.import = node->import};
    int64_t elements = onnx_product(&trial, x, 0, x->desc.rank);
    bool is_inferred = false;

    for (int64_t *dim = result.desc.dims; dim < result.desc.dims + result.desc.rank; dim++)
        if (*dim == RVG_UNKNOWN) {
            is_inferred = true;
            *dim = 1;
            *dim = onnx_derive(&trial, RVG_DIM_DIVIDE, elements,
                               onnx_product(&trial, &result, 0, result.desc.rank));
        }
    int64_t asked = onnx_product(&trial, &result, 0, result.desc.rank);
    bool fits = asked == elements || (!is_inferred && may_be_equal(node, asked, elements));

    for (int axis = 0; axis < result.desc.rank; axis++)
        fits &= result.desc.dims[axis] >= 0;
    if (trial.status == RVG_OUT_OF_MEMORY)
        node->status = trial.status;
    if (!fits || !rvg_dim_is_open(elements) || trial.status != RVG_OK)
        result.desc.rank = RVG_UNKNOWN;
    return result.desc;
}

struct value *onnx_postpone_reshape(struct node *node, const struct op_call *op)
{
    if (node->status != RVG_UNSUPPORTED || strcmp(op->kind, "StaticReshape") != 0 ||
        node->import->relations->revision.kind)
        return &node->nothing;
    rvg_tensor_desc shape = shape_asked_for(node, op);

    if (shape.rank == RVG_UNKNOWN)
        return &node->nothing;
    node->status = RVG_OK;
    return merged(node, op->inputs[0], DIMS(shape));
}

/* The source, with the axes of `x` after the first. Null unless only that one is merged. */
static struct value *parted(struct node *node, const struct value *x)
{
    rvg_tensor_desc shape = x->unmerged->desc;
    int count = 1;

    while (count <= shape.rank && onnx_product(node, x->unmerged, 0, count) != x->desc.dims[0])
        count++;
    if (count > shape.rank || count + x->desc.rank - 1 > RVG_MAX_RANK)
        return NULL;
    for (int axis = 1; axis < x->desc.rank; axis++)
        shape.dims[count++] = x->desc.dims[axis];
    struct value *source = onnx_reshape(node, x->unmerged, (struct ints){shape.dims, count});

    return source->unmerged || node->status != RVG_OK ? NULL : source;
}

static bool have_the_same_rows(const struct value *a, const struct value *b, int row_rank)
{
    return a->desc.rank == b->desc.rank &&
           !memcmp(a->desc.dims, b->desc.dims, row_rank * sizeof *a->desc.dims);
}

/* Applies an op that treats each row of `x` alike to the source. Its other operands must have those
 * rows too, or be the same for all. */
static struct value *apply_to_rows(struct node *node, struct op_call op, const struct value *x,
                                   bool others_broadcast)
{
    struct value *source = parted(node, x),
                 **inputs = onnx_allocate(node, op.input_count, sizeof *inputs);

    if (!source || !inputs)
        return NULL;
    int row_rank = source->desc.rank - x->desc.rank + 1;

    for (size_t i = 0; i < op.input_count; i++) {
        struct value *input = op.inputs[i];

        inputs[i] = input && input->unmerged ? parted(node, input) : input;
        if (input && input->unmerged &&
            (!inputs[i] || input->desc.rank != x->desc.rank ||
             !have_the_same_rows(inputs[i], source, row_rank)))
            return NULL;
        if (input && !input->unmerged && others_broadcast && input->desc.rank >= x->desc.rank &&
            (input->desc.rank > x->desc.rank || input->desc.dims[0] != 1))
            return NULL;
    }
    op.inputs = inputs;
    struct value *y = onnx_add_op(node, op);
    rvg_tensor_desc shape = {.rank = 1, .dims = {x->desc.dims[0]}};

    for (int axis = row_rank; axis < y->desc.rank; axis++)
        shape.dims[shape.rank++] = y->desc.dims[axis];
    return merged(node, y, DIMS(shape));
}

static bool multiplies_rows(const struct op_call *op)
{
    const struct value *a = op->inputs[0], *b = op->inputs[1];
    const struct value *bias = op->input_count > 2 ? op->inputs[2] : NULL;

    return a->unmerged && a->desc.rank == 2 &&
           !onnx_op_attribute(op, "transpose_a")->value.integer && !b->unmerged &&
           b->desc.rank == 2 && (!bias || (!bias->unmerged && bias->desc.rank < 2));
}

struct value *onnx_positions(struct node *node, struct ints dims)
{
    struct value *grid = onnx_broadcast(node, onnx_scalar(node, &node->nothing, 0), dims);
    struct value *positions = NULL;

    for (size_t axis = 0; axis < dims.count; axis++) {
        if (dims.items[axis] == 1)
            continue;
        struct op_call along = {"GenIndex", OPERANDS(grid), RVG_ATTRS(RVG_INT("axis", axis))};
        struct value *index = onnx_cast(node, onnx_apply(node, along), RVG_S64);

        if (positions)
            positions = APPLY(node, "Multiply", positions, onnx_dim_value(node, dims.items[axis]));
        positions = positions ? APPLY(node, "Add", positions, index) : index;
    }
    return positions ? positions : onnx_cast(node, grid, RVG_S64);
}

/* Where the rows at these row-major positions lie in onnx_rows(source, row_rank). Each run of an
 * open axis that comes before a row has moved it by that axis's spare room. */
static struct value *places_of(struct node *node, const struct value *source, int row_rank,
                               struct value *positions)
{
    struct value *places = positions;

    for (int axis = 1; axis < row_rank; axis++) {
        int64_t dim = source->desc.dims[axis];

        if (!rvg_dim_is_open(dim) || onnx_extent(source, 0, axis) == 1)
            continue;
        int64_t spare = onnx_derive(node, RVG_DIM_SUBTRACT, onnx_bounds(node, dim).high, dim);
        int64_t gap = onnx_derive(node, RVG_DIM_MULTIPLY, spare,
                                  onnx_row_stride(node, source, axis, row_rank));
        struct value *run = onnx_dim_value(node, onnx_product(node, source, axis, row_rank));
        struct value *runs = APPLY(node, "Divide", positions, run);

        places =
            APPLY(node, "Add", places, APPLY(node, "Multiply", runs, onnx_dim_value(node, gap)));
    }
    return places;
}

/* Picks from the source as it lies in memory. A table gives each row's place there, and so an index
 * is checked against the number of rows. */
static struct value *gather_rows(struct node *node, const struct value *x, struct value *indices)
{
    struct value *source = parted(node, x);

    if (!source)
        return NULL;
    int row_rank = source->desc.rank - x->desc.rank + 1;
    struct value *places =
        places_of(node, source, row_rank, onnx_iota(node, RVG_S64, x->desc.dims[0]));

    return onnx_gather(node, onnx_rows(node, source, row_rank),
                       onnx_gather(node, places, indices, 0), 0);
}

/* Merges the axes from `first` to below `end`, with room for the bounds of open ones. */
static struct value *rows_between(struct node *node, struct value *x, int first, int end)
{
    rvg_tensor_desc rows = x->desc;

    for (int axis = first + 1; axis < end; axis++)
        if (rvg_dim_is_open(x->desc.dims[axis]) && onnx_extent(x, first, axis) != 1)
            x = onnx_fill_to_bound(node, x, axis, onnx_scalar(node, x, 0));
    rows.dims[first] = onnx_product(node, x, first, end);
    rows.rank = first + 1;
    for (int axis = end; axis < x->desc.rank; axis++)
        rows.dims[rows.rank++] = x->desc.dims[axis];
    return onnx_reshape(node, x, DIMS(rows));
}

/* A zero that the program refuses to compute unless both have as many elements. */
static struct value *zero_if_alike(struct node *node, const struct value *a, const struct value *b)
{
    int64_t of_a = onnx_product(node, a, 0, a->desc.rank);
    int64_t excess =
        onnx_derive(node, RVG_DIM_SUBTRACT, onnx_product(node, b, 0, b->desc.rank), of_a);

    return excess ? onnx_slice(node, onnx_vector(node, INTS(0)), 0, excess, 1) : NULL;
}

/* The axes that both shapes begin or end with need no indices. */
void onnx_finish_reshape(struct node *node, struct value *x)
{
    struct value *source = x->unmerged, changed = {.desc = source->desc};
    const int64_t *from = source->desc.dims, *to = x->desc.dims;
    int first = 0, from_end = source->desc.rank, to_end = x->desc.rank;

    while (first + 1 < from_end && first + 1 < to_end && from[first] == to[first])
        first++;
    while (first + 1 < from_end && first + 1 < to_end && from[from_end - 1] == to[to_end - 1])
        from_end--, to_end--;
    changed.desc.rank = from_end - first;
    memcpy(changed.desc.dims, from + first, changed.desc.rank * sizeof *from);

    struct value *positions = onnx_positions(node, (struct ints){to + first, to_end - first});
    struct value *places = places_of(node, &changed, changed.desc.rank, positions);
    struct value *rows = rows_between(node, source, first, from_end);

    if (!onnx_supports(node, !rows->unmerged, "this reshape of open axes"))
        return;
    struct value *zero = zero_if_alike(node, source, x);
    struct value *picked =
        onnx_gather(node, rows, zero ? APPLY(node, "Add", places, zero) : places, first);

    if (node->status == RVG_OK) {
        x->id = picked->id;
        x->unmerged = NULL;
    }
}

struct value *onnx_apply_to_merged(struct node *node, const struct op_call *op)
{
    struct value *x = NULL;

    for (size_t i = op->input_count; i-- > 0;)
        x = op->inputs[i] && op->inputs[i]->unmerged ? op->inputs[i] : x;
    if (!x)
        return NULL;
    if (!strcmp(op->kind, "StaticReshape")) {
        rvg_tensor_desc shape = shape_asked_for(node, op);

        return shape.rank == RVG_UNKNOWN ? NULL : onnx_reshape(node, x->unmerged, DIMS(shape));
    }
    if (!strcmp(op->kind, "Gather") && onnx_op_attribute(op, "axis")->value.integer == 0)
        return x == op->inputs[0] ? gather_rows(node, x, op->inputs[1])
                                  : apply_to_rows(node, *op, x, false);
    if (!strcmp(op->kind, "MatMul") && multiplies_rows(op))
        return apply_to_rows(node, *op, x, false);
    return onnx_is_elementwise(op) ? apply_to_rows(node, *op, x, true) : NULL;
}

int64_t onnx_row_stride(const struct node *node, const struct value *x, int axis, int end)
{
    int64_t stride = 1;

    while (++axis < end)
        stride *= onnx_bounds(node, x->desc.dims[axis]).high;
    return stride;
}

struct value *onnx_rows(struct node *node, struct value *x, int end)
{
    return rows_between(node, x, 0, end);
}
