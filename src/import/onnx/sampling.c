#include "import/onnx/sampling.h"

#include <math.h>

#include "import/onnx/mappings.h"

struct value *onnx_real_size(struct node *node, int64_t dim)
{
    return onnx_cast(node, onnx_dim_value(node, dim), RVG_F32);
}

/* With four coefficients, the highest first. */
static struct value *cubic_polynomial(struct node *node, struct value *x, const float *coefficients)
{
    struct value *sum = onnx_with(node, "Multiply", x, coefficients[0]);

    for (int i = 1; i < 3; i++)
        sum = APPLY(node, "Multiply", onnx_with(node, "Add", sum, coefficients[i]), x);
    return onnx_with(node, "Add", sum, coefficients[3]);
}

/* Keys' cubic, or a tent. */
static struct value *weights_at(struct node *node, struct filter filter, struct value *distance)
{
    float a = filter.cubic;

    if (filter.narrowing < 1)
        distance =
            onnx_with(node, "Minimum", onnx_with(node, "Multiply", distance, filter.narrowing),
                      filter.kind == CUBIC ? 2 : 1);
    if (filter.kind == LINEAR)
        return APPLY(node, "Subtract", onnx_scalar(node, distance, 1), distance);

    struct value *near = cubic_polynomial(node, distance, (float[]){a + 2, -a - 3, 0, 1});
    struct value *far = cubic_polynomial(node, distance, (float[]){a, -5 * a, 8 * a, -4 * a});

    return APPLY(node, "Select", onnx_with(node, "LessEqual", distance, 1), near, far);
}

struct taps onnx_taps(struct node *node, struct filter filter, struct value *positions)
{
    float reach = (filter.kind == CUBIC ? 2.0F : 1.0F) / filter.narrowing;
    int64_t column[RVG_MAX_RANK + 1] = {(int64_t)ceilf(2 * reach), 1, 1, 1, 1, 1, 1, 1, 1};
    struct value *steps = onnx_with(node, "Add", onnx_iota(node, RVG_F32, column[0]), 1);
    struct value *before = APPLY(node, "Floor", onnx_with(node, "Subtract", positions, reach));

    steps = onnx_reshape(node, steps, (struct ints){column, positions->desc.rank + 1});

    struct value *places = APPLY(node, "Add", before, steps);
    struct value *distance = APPLY(node, "Abs", APPLY(node, "Subtract", places, positions));

    return (struct taps){places, weights_at(node, filter, distance)};
}

/* Integers are clamped, so that a place that is NaN has an index too. */
struct value *onnx_clamped_indices(struct node *node, struct value *places, int64_t dim)
{
    struct value *last = onnx_dim_value(node, onnx_derive(node, RVG_DIM_SUBTRACT, dim, 1));

    last = onnx_cast(node, last, RVG_S32);
    return onnx_with(node, "Maximum",
                     APPLY(node, "Minimum", onnx_cast(node, places, RVG_S32), last), 0);
}

struct value *onnx_weighted_gather(struct node *node, struct value *x, struct value *indices,
                                   struct value *weights, int axis)
{
    return onnx_apply(node, (struct op_call){"WeightedGather", OPERANDS(x, indices, weights),
                                             RVG_ATTRS(RVG_INT("axis", axis)), .dtype = RVG_F32});
}
