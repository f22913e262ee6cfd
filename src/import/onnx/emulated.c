/* Constants and shape arithmetic in the types that graphs lack: double, int16, uint16, uint32 and
 * uint64. Such a value is described as s64, so that the mappings which only move elements need not
 * know of it, and a double's elements hold its bits. It never reaches the graph: each op on it is
 * folded, or refused. */
#include <math.h>
#include <string.h>

#include "import/onnx/mappings.h"
#include "import/onnx/number.h"

enum {
    DOUBLE = ONNX__TENSOR_PROTO__DATA_TYPE__DOUBLE,
    INT16 = ONNX__TENSOR_PROTO__DATA_TYPE__INT16,
    UINT64 = ONNX__TENSOR_PROTO__DATA_TYPE__UINT64,
};

bool onnx_is_double(const struct value *value)
{
    return value->emulated == DOUBLE;
}

int64_t onnx_wrap_emulated(int type, int64_t integer)
{
    int unused_bits = 64 - onnx_emulated_bits(type);

    return type == INT16 ? (int16_t)integer
                         : (int64_t)((uint64_t)integer << unused_bits >> unused_bits);
}

void onnx_check_emulated(struct node *node, const struct value *value, int64_t index)
{
    if (value->emulated == UINT64)
        onnx_supports(node, onnx_load(value, index).integer >= 0, "a uint64 of 2^63 or more");
}

static struct value *new_constant(struct node *node, int type, struct ints dims)
{
    struct value *constant = onnx_constant(node, RVG_S64, dims);

    constant->emulated = constant->data ? type : 0;
    return constant;
}

static struct value *converted(struct node *node, const struct value *x, struct value *result)
{
    for (int64_t i = 0; node->status == RVG_OK && i < rvg_desc_elements(&x->desc); i++) {
        struct number number = onnx_load(x, i);

        if (result->desc.dtype == RVG_BOOLEAN)
            number.integer = number.precise != 0;
        onnx_store(result, i, number);
        onnx_check_emulated(node, result, i);
    }
    return result;
}

static bool has_plain_elements(rvg_dtype dtype)
{
    return rvg_dtype_bits(dtype) >= 8 && !onnx_is_f8(dtype);
}

/* Whether the type holds all the values that `x` may have when the program runs. */
static bool holds(const struct node *node, int type, const struct value *x)
{
    if (!x->sizes)
        return type == DOUBLE && x->desc.dtype != RVG_S64;
    for (int64_t i = 0; i < rvg_desc_elements(&x->desc); i++) {
        rvg_dim_info bounds = onnx_bounds(node, x->sizes[i]);

        if (bounds.low < 0 || bounds.high > (onnx_emulated_bits(type) > 16 ? INT32_MAX : INT16_MAX))
            return false;
    }
    return true;
}

/* What is no constant can still be cast back, or tested, as PyTorch does before each IsInf. */
static struct value *cast_to_emulated(struct node *node, struct value *x, int type)
{
    if (x->data && has_plain_elements(x->desc.dtype))
        return converted(node, x, new_constant(node, type, DIMS(x->desc)));
    struct value *wide = onnx_value(node, &x->desc, NULL);

    wide->emulated = type;
    wide->narrow = x;
    if (!holds(node, type, x))
        onnx_check(node, onnx_check_tensor(wide));
    return wide;
}

static struct value *cast_to_plain(struct node *node, struct value *x, rvg_dtype dtype)
{
    if (x->logarithm)
        onnx_check(node, onnx_check_tensor(x));
    if (!x->emulated || x->logarithm)
        return onnx_wrap(node, x, dtype);
    rvg_dtype first = has_plain_elements(dtype) ? dtype : onnx_is_f8(dtype) ? RVG_F32 : RVG_S32;

    return onnx_wrap(node, converted(node, x, onnx_constant(node, first, DIMS(x->desc))), dtype);
}

static struct value *unwidened(struct value *x)
{
    return x->narrow ? x->narrow : x;
}

static void map_cast(struct node *node)
{
    struct value *x = unwidened(onnx_input(node, 0));
    const struct value *like = node->input_count > 1 ? onnx_input(node, 1) : NULL;
    int64_t type = like ? like->emulated : onnx_int(node, "to", 0);
    rvg_dtype dtype = like ? like->desc.dtype : RVG_S64;

    if (!like && !onnx_emulated_bits(type))
        onnx_check(node, onnx_dtype(type, &dtype));
    onnx_read_saturate(node, onnx_emulated_bits(type) ? RVG_S64 : dtype);
    onnx_attribute(node, "round_mode");
    if (node->status == RVG_OK)
        onnx_give(node, onnx_emulated_bits(type) ? cast_to_emulated(node, x, (int)type)
                                                 : cast_to_plain(node, x, dtype));
}

static void map_test(struct node *node)
{
    onnx_operand(node, 0);
    if (node->status != RVG_OK)
        return;
    node->inputs[0] = unwidened(node->inputs[0]);
    node->accepts_emulated = false;
    node->source->row->map(node);
}

static void map_constant_of_shape(struct node *node)
{
    const Onnx__AttributeProto *attribute = onnx_attribute(node, "value");
    struct value *fill = onnx_value(node, &node->nothing.desc, NULL);
    struct ints shape = onnx_elements(node, onnx_input(node, 0));

    if (!onnx_require(node, attribute && attribute->t, "it takes a shape in int64") || !attribute ||
        !onnx_check(node, onnx_decode_emulated(node->import->model, &node->import->arena,
                                               attribute->t, &fill->desc, &fill->data)))
        return;
    fill->emulated = attribute->t->data_type;
    onnx_give(node, onnx_broadcast(node, onnx_reshape(node, fill, (struct ints){0}), shape));
}

static void map_power(struct node *node)
{
    struct value *x = onnx_input(node, 0), *y = unwidened(onnx_input(node, 1));

    if (!onnx_is_double(x))
        onnx_check(node, onnx_check_tensor(x->emulated ? x : y));
    onnx_give(node, APPLY(node, "Power", x, cast_to_emulated(node, y, DOUBLE)));
}

static void map_range(struct node *node)
{
    double bounds[3];

    for (size_t i = 0; i < LENGTH(bounds); i++) {
        const struct value *bound = onnx_input(node, i);

        if (!onnx_supports(node, onnx_is_scalar_constant(bound),
                           "a range whose bounds are not constant scalars"))
            return;
        bounds[i] = onnx_load(bound, 0).precise;
    }
    if (!onnx_require(node, bounds[2] != 0, "its step is 0"))
        return;
    int64_t length = (int64_t)fmin(fmax(ceil((bounds[1] - bounds[0]) / bounds[2]), 0), 0x1p40);
    struct value *range = new_constant(node, node->inputs[0]->emulated, INTS(length));

    for (int64_t i = 0; range->data && i < length; i++)
        onnx_store(range, i, onnx_from_real(bounds[0] + (double)i * bounds[2]));
    onnx_give(node, range);
}

/* ONNX spells ReduceLogSumExp as Exp, ReduceSum and Log in double, so that nothing overflows. A sum
 * of exponentials is therefore held as its logarithm, which fits a float. */
static struct value *exponential_of(struct node *node, struct value *logarithm)
{
    struct value *wide = onnx_value(node, &logarithm->desc, NULL);

    wide->emulated = DOUBLE;
    wide->logarithm = logarithm;
    return wide;
}

static void map_exp(struct node *node)
{
    struct value *x = onnx_operand(node, 0);

    if (onnx_is_double(x) && x->narrow && !x->narrow->sizes)
        onnx_give(node, exponential_of(node, onnx_cast(node, x->narrow, RVG_F32)));
    else
        node->source->row->map(node);
}

static void map_sum(struct node *node)
{
    struct value *x = onnx_operand(node, 0);

    node->accepts_emulated = false;
    if (x->logarithm)
        onnx_give(node, exponential_of(node, onnx_log_sum_exp(node, x->logarithm)));
    else
        node->source->row->map(node);
}

static void map_log(struct node *node)
{
    struct value *x = onnx_operand(node, 0);

    if (x->logarithm)
        onnx_give(node, cast_to_emulated(node, x->logarithm, DOUBLE));
    else
        node->source->row->map(node);
}

static int64_t made_type(struct node *node)
{
    const char *name = node->source->row->name;

    if (!strcmp(name, "Cast"))
        return onnx_int(node, "to", 0);
    if (strcmp(name, "ConstantOfShape") != 0)
        return 0;
    const Onnx__AttributeProto *fill = onnx_attribute(node, "value");

    return fill && fill->t ? fill->t->data_type : 0;
}

static bool has_emulated_type(struct node *node)
{
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->emulated)
            return true;
    return onnx_emulated_bits(made_type(node));
}

/* Each is one graph op, or only moves elements. The first input is the only one that they take for
 * data, unless they take all. */
static bool is_transparent(const struct node *node)
{
    static const char *const movers[] = {"Expand",    "Flatten",   "Gather", "Reshape", "Shape",
                                         "Size",      "Slice",     "Split",  "Squeeze", "Tile",
                                         "Transpose", "Unsqueeze", NULL};
    const struct onnx_operator *row = node->source->row;

    if (row->map == onnx_map_directly || row->map == onnx_map_variadic ||
        row->map == onnx_map_concat)
        return true;
    for (size_t i = 1; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->emulated)
            return false;
    return onnx_is_among(row->name, movers);
}

onnx_mapping *onnx_emulate(struct node *node)
{
    static const struct {
        const char *name;
        onnx_mapping *map;
    } own[] = {
        {"Cast", map_cast},   {"CastLike", map_cast}, {"ConstantOfShape", map_constant_of_shape},
        {"IsInf", map_test},  {"IsNaN", map_test},    {"Pow", map_power},
        {"Range", map_range}, {"Exp", map_exp},       {"ReduceSum", map_sum},
        {"Log", map_log}};
    onnx_mapping *map = node->source->row->map;

    if (!has_emulated_type(node))
        return map;
    node->accepts_emulated = is_transparent(node);
    for (size_t i = 0; i < LENGTH(own); i++)
        if (!strcmp(own[i].name, node->source->row->name)) {
            map = own[i].map;
            node->accepts_emulated = node->accepts_open = true;
        }
    node->decides_shapes |= node->accepts_emulated; /* so that all of it is folded */
    return map;
}
