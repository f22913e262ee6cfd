/* Random operators. Each draw is a function of its node's key and its row-major position alone, as
 * the op RandomUniform gives it, so it fuses like any elementwise op. */
#include <math.h>
#include <string.h>

#include "import/onnx/mappings.h"

/* Keys that differ by a multiple of the generator's increment would give one sequence, shifted. A
 * seed's bits and a node's number are too small to come near that. */
static struct value *next_key(struct node *node)
{
    float seed = onnx_float(node, "seed", 0);
    uint32_t bits;

    memcpy(&bits, &seed, sizeof bits);
    int64_t key = node->import->random_streams++ << 32 | bits;

    return onnx_reshape(node, onnx_vector(node, INTS(key)), (struct ints){0});
}

/* f32 in [0, 1), in steps of 2^-24. */
static struct value *uniform(struct node *node, struct value *positions)
{
    return APPLY(node, "RandomUniform", positions, next_key(node));
}

static struct value *linear(struct node *node, struct value *x, float factor, float offset)
{
    return onnx_apply(
        node, (struct op_call){"Linear", OPERANDS(x),
                               RVG_ATTRS(RVG_FLOAT("alpha", factor), RVG_FLOAT("beta", offset))});
}

static rvg_dtype result_type(struct node *node, rvg_dtype fallback)
{
    if (onnx_attribute(node, "dtype"))
        onnx_check(node, onnx_dtype(onnx_int(node, "dtype", 0), &fallback));
    return fallback;
}

/* From the input, if the operator has one, or else from the attribute. */
static rvg_tensor_desc result_desc(struct node *node)
{
    onnx_accept_open(node);
    struct value *like = node->source->row->max_inputs ? onnx_input(node, 0) : NULL;
    struct ints shape = like ? DIMS(like->desc) : onnx_ints(node, "shape");
    rvg_tensor_desc desc = {result_type(node, like ? like->desc.dtype : RVG_F32)};

    if (like)
        onnx_has_dims(node, like);
    onnx_require(node, like || shape.given, "attribute 'shape' is missing");
    onnx_supports(node, shape.count <= RVG_MAX_RANK, "a shape of this rank");
    onnx_require(node, !onnx_is_integral(desc.dtype), "it cannot draw %s",
                 rvg_dtype_name(desc.dtype));
    for (size_t i = 0; i < shape.count && onnx_check_size(node, shape.items[i]); i++)
        desc.dims[desc.rank++] = shape.items[i];
    return desc;
}

void onnx_map_random_uniform(struct node *node)
{
    rvg_tensor_desc result = result_desc(node);
    float low = onnx_float(node, "low", 0), high = onnx_float(node, "high", 1);
    struct value *draws = uniform(node, onnx_positions(node, DIMS(result)));

    onnx_give_as(node, linear(node, draws, high - low, low), result.dtype);
}

/* By Box and Muller's method. The logarithm's argument is never 0. */
void onnx_map_random_normal(struct node *node)
{
    rvg_tensor_desc result = result_desc(node);
    float mean = onnx_float(node, "mean", 0), scale = onnx_float(node, "scale", 1);
    struct value *positions = onnx_positions(node, DIMS(result));
    struct value *height = APPLY(node, "Log", linear(node, uniform(node, positions), -1, 1));
    struct value *radius = APPLY(node, "Sqrt", linear(node, height, -2, 0));
    struct value *angle = linear(node, uniform(node, positions), (float)(2 * M_PI), (float)-M_PI);
    struct value *normal = APPLY(node, "Multiply", radius, APPLY(node, "Sin", angle));

    onnx_give_as(node, linear(node, normal, scale, mean), result.dtype);
}

void onnx_map_bernoulli(struct node *node)
{
    onnx_accept_open(node);
    struct value *chances = onnx_input(node, 0);

    if (!onnx_has_dims(node, chances))
        return;
    struct value *draws = uniform(node, onnx_positions(node, DIMS(chances->desc)));

    onnx_give_as(node, APPLY(node, "Less", draws, onnx_cast(node, chances, RVG_F32)),
                 result_type(node, chances->desc.dtype));
}

/* For each target, the first place in its row where the sums pass it, by bisection. */
static struct value *first_past(struct node *node, struct value *sums, struct value *targets)
{
    int64_t batch = sums->desc.dims[0], classes = sums->desc.dims[1];
    struct value *row = onnx_reshape(node, onnx_iota(node, RVG_S64, batch), INTS(batch, 1));
    struct value *stride = onnx_dim_value(node, onnx_row_stride(node, sums, 0, 2));
    struct value *start = APPLY(node, "Multiply", row, stride), *flat = onnx_rows(node, sums, 2);
    struct value *last = onnx_dim_value(node, onnx_derive(node, RVG_DIM_SUBTRACT, classes, 1));
    struct value *place = onnx_broadcast(node, start, DIMS(targets->desc));
    int64_t step = 1;

    last = APPLY(node, "Add", start, last);
    while (step < onnx_bounds(node, classes).high)
        step *= 2;
    while ((step /= 2) > 0) {
        struct value *probe = APPLY(node, "Add", place, onnx_dim_value(node, step - 1));
        struct value *sum = onnx_gather(node, flat, APPLY(node, "Minimum", probe, last), 0);
        struct value *is_short = APPLY(node, "LessEqual", sum, targets);
        struct value *further = APPLY(node, "Add", place, onnx_dim_value(node, step));

        place = APPLY(node, "Select", is_short, further, place);
    }
    return APPLY(node, "Subtract", place, start);
}

void onnx_map_multinomial(struct node *node)
{
    onnx_accept_open(node);
    struct value *logits = onnx_cast(node, onnx_input(node, 0), RVG_F32);
    int64_t samples = onnx_int(node, "sample_size", 1), classes = logits->desc.dims[1];
    rvg_dtype dtype = result_type(node, RVG_S32);

    onnx_require(node, dtype == RVG_S32 || dtype == RVG_S64, "its result must be int32 or int64");
    onnx_require(node, logits->desc.rank == 2 && classes, "its input must be [batch, classes]");
    if (!onnx_has_dims(node, logits) || !onnx_check_size(node, samples))
        return;
    struct value *chances = onnx_apply(
        node, (struct op_call){"SoftMax", OPERANDS(logits), RVG_ATTRS(RVG_INT("axis", 1))});
    struct value *sums = onnx_apply(
        node, (struct op_call){"CumSum", OPERANDS(chances), RVG_ATTRS(RVG_INT("axis", 1))});
    struct value *total =
        onnx_slice(node, sums, 1, onnx_derive(node, RVG_DIM_SUBTRACT, classes, 1), 1);
    struct value *draws = uniform(node, onnx_positions(node, INTS(logits->desc.dims[0], samples)));

    if (node->status == RVG_OK)
        onnx_give_as(node, first_past(node, sums, APPLY(node, "Multiply", draws, total)), dtype);
}
