/* Scatters, which are ops of the same names. */
#include <string.h>

#include "import/onnx/mappings.h"

enum { DATA, INDICES, UPDATES };

/* The offset in the data of one element of the updates; -1 if an index is out of range. `axis` is
 * -1 for indices that are tuples. */
static int64_t place_of(struct value *const *inputs, int axis, int64_t element)
{
    const struct value *data = inputs[DATA], *indices = inputs[INDICES];
    int rank = data->desc.rank;
    int depth = axis < 0 ? (int)indices->desc.dims[indices->desc.rank - 1] : rank;
    int64_t slice = onnx_extent(data, depth, rank), place = element % slice;

    for (int a = 0; a < depth; a++) {
        int64_t size = data->desc.dims[a], index;

        if (axis < 0 || a == axis)
            index = onnx_load(indices, axis < 0 ? element / slice * depth + a : element).integer;
        else
            index = element / onnx_extent(indices, a + 1, rank) % indices->desc.dims[a];
        if (index < -size || index >= size)
            return -1;
        place += (index < 0 ? index + size : index) * onnx_extent(data, a + 1, rank);
    }
    return place;
}

/* For shape arithmetic, which must be known while the graph is built. The op has checked the
 * inputs' shapes. */
static struct value *evaluate(struct node *node, struct value *const *inputs, int axis)
{
    struct value *result = onnx_constant(node, inputs[DATA]->desc.dtype, DIMS(inputs[DATA]->desc));

    for (int64_t i = 0; result->data && i < rvg_desc_elements(&result->desc); i++)
        onnx_store(result, i, onnx_load(inputs[DATA], i));
    for (int64_t i = 0; result->data && i < rvg_desc_elements(&inputs[UPDATES]->desc); i++) {
        int64_t place = place_of(inputs, axis, i);

        if (!onnx_require(node, place >= 0, "an index is out of range"))
            break;
        onnx_store(result, place, onnx_load(inputs[UPDATES], i));
    }
    return result;
}

enum reduction { REPLACE, ADD, MULTIPLY, MAXIMUM, MINIMUM, MEAN };
static const char *const reductions[] = {"none", "add", "mul", "max", "min", "mean", NULL};

/* In `dtype`. */
static struct value *apply(struct node *node, struct value *const *inputs, int axis,
                           enum reduction reduction, rvg_dtype dtype)
{
    rvg_attr attrs[] = {RVG_STRING("reduction", reductions[reduction]), RVG_INT("axis", axis)};
    struct value *data = onnx_cast(node, inputs[DATA], dtype);

    return onnx_apply(node, (struct op_call){node->kind,
                                             OPERANDS(data, inputs[INDICES],
                                                      onnx_cast(node, inputs[UPDATES], dtype)),
                                             attrs, 1 + (axis >= 0)});
}

/* Of each element and its updates. That of integers is rounded down, where a division truncates. */
static struct value *mean(struct node *node, struct value *const *inputs, int axis)
{
    rvg_dtype dtype = onnx_is_integral(inputs[DATA]->desc.dtype) ? RVG_S64 : RVG_F32;
    struct value *sum = apply(node, inputs, axis, ADD, dtype), *one = onnx_scalar(node, sum, 1);
    struct value *ones[] = {onnx_broadcast(node, one, DIMS(sum->desc)), inputs[INDICES],
                            onnx_broadcast(node, one, DIMS(inputs[UPDATES]->desc))};
    struct value *count = apply(node, ones, axis, ADD, dtype);
    struct value *quotient = APPLY(node, "Divide", sum, count);

    if (dtype == RVG_F32)
        return quotient;
    struct value *is_above = APPLY(node, "Greater", APPLY(node, "Multiply", quotient, count), sum);

    return APPLY(node, "Subtract", quotient, onnx_cast(node, is_above, dtype));
}

/* Bytes and booleans are reduced as s32, so that the former wrap. */
static struct value *scatter(struct node *node, struct value *const *inputs, int axis)
{
    enum reduction reduction = onnx_choice(node, "reduction", reductions);
    rvg_dtype dtype = inputs[DATA]->desc.dtype;
    bool is_widened = reduction && onnx_is_integral(dtype) && rvg_dtype_bits(dtype) < 32;
    bool is_evaluated = node->decides_shapes && !reduction;

    onnx_require(node, inputs[UPDATES]->desc.dtype == dtype,
                 "the data and the updates differ in type");
    for (int i = DATA; i <= UPDATES; i++)
        is_evaluated &= inputs[i]->data && onnx_is_readable(inputs[i]);
    struct value *y = reduction == MEAN
                          ? mean(node, inputs, axis)
                          : apply(node, inputs, axis, reduction, is_widened ? RVG_S32 : dtype);

    return is_evaluated ? evaluate(node, inputs, axis) : onnx_wrap(node, y, dtype);
}

void onnx_map_scatter_elements(struct node *node)
{
    onnx_accept_open(node);

    struct value *inputs[] = {onnx_input(node, DATA), onnx_input(node, INDICES),
                              onnx_input(node, UPDATES)};
    int axis = onnx_axis(node, onnx_int(node, "axis", 0), inputs[DATA]->desc.rank);

    onnx_give(node, scatter(node, inputs, axis));
}

/* An empty tuple picks all of the data, as [0] does under a new first axis. */
void onnx_map_scatter_nd(struct node *node)
{
    onnx_accept_open(node);

    struct value *inputs[] = {onnx_input(node, DATA), onnx_input(node, INDICES),
                              onnx_input(node, UPDATES)};
    rvg_tensor_desc data = inputs[DATA]->desc, tuples = inputs[INDICES]->desc;

    if (tuples.rank > 0 && tuples.dims[tuples.rank - 1] == 0 && data.rank < RVG_MAX_RANK) {
        rvg_tensor_desc stacked = {.rank = data.rank + 1, .dims = {1}};

        memcpy(stacked.dims + 1, data.dims, data.rank * sizeof *data.dims);
        tuples.dims[tuples.rank - 1] = 1;
        inputs[DATA] = onnx_reshape(node, inputs[DATA], DIMS(stacked));
        inputs[INDICES] =
            onnx_broadcast(node, onnx_integer(node, inputs[INDICES], 0), DIMS(tuples));
    }
    onnx_give(node, onnx_reshape(node, scatter(node, inputs, -1), DIMS(data)));
}

void onnx_map_tensor_scatter(struct node *node)
{
    onnx_accept_open(node);

    static const char *const modes[] = {"linear", "circular", NULL};
    struct op_call call = {
        node->kind, OPERANDS(onnx_input(node, 0), onnx_input(node, 1), onnx_optional(node, 2)),
        RVG_ATTRS(RVG_INT("axis", onnx_int(node, "axis", -2)),
                  RVG_STRING("mode", modes[onnx_choice(node, "mode", modes)]))};

    onnx_give(node, onnx_apply(node, call));
}
