/* Scatters, which are ops of the same names. */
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

/* Bytes are reduced as s32, so that they wrap. */
static void scatter(struct node *node, int axis)
{
    static const char *const reductions[] = {"none", "add", "mul", "max", "min", NULL};
    struct value *inputs[] = {onnx_input(node, DATA), onnx_input(node, INDICES),
                              onnx_input(node, UPDATES)};
    int reduction = onnx_choice(node, "reduction", reductions);
    rvg_attr attrs[] = {RVG_STRING("reduction", reductions[reduction]), RVG_INT("axis", axis)};
    rvg_dtype dtype = inputs[DATA]->desc.dtype;
    bool is_evaluated = node->decides_shapes && !reduction;

    for (size_t i = 0; i < LENGTH(inputs); i++) {
        is_evaluated &= inputs[i]->data && onnx_is_readable(inputs[i]);
        if (i != INDICES && reduction && (dtype == RVG_S8 || dtype == RVG_U8))
            inputs[i] = onnx_cast(node, inputs[i], RVG_S32);
    }
    struct value *y = onnx_apply(
        node, (struct op_call){node->kind, inputs, LENGTH(inputs), attrs, 1 + (axis >= 0)});

    onnx_give(node, is_evaluated ? evaluate(node, inputs, axis) : onnx_wrap(node, y, dtype));
}

void onnx_map_scatter_elements(struct node *node)
{
    onnx_accept_open(node);
    scatter(node, onnx_axis(node, onnx_int(node, "axis", 0), onnx_input(node, DATA)->desc.rank));
}

void onnx_map_scatter_nd(struct node *node)
{
    onnx_accept_open(node);
    scatter(node, -1);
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
