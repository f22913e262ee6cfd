#include "backend_dnnl/support/check.h"

#include "backend_dnnl/lower/describe.h"
#include "backend_dnnl/lower/recipes.h"
#include "backend_dnnl/quantize/scaling.h"
#include "backend_dnnl/support/table.h"
#include "cpu/function.h"
#include "graph/expand/expand.h"

struct cell {
    enum primitive_kind primitive;
    rvg_direction direction;
};

/* A composite op has no recipe, and counts as the primitive that it stands for. */
static const struct cell composites[OP_KIND_COUNT] = {
#define EXPANSION(kind, function, primitive, direction) \
    [OP_##kind] = {PRIMITIVE_##primitive, RVG_##direction},
#include "graph/expand/expansions.def"
#undef EXPANSION
};

static struct cell cell_of(const struct op *op)
{
    bool has_bias = (op->kind == OP_Convolution || op->kind == OP_MatMul) && op->input_count > 2;

    if (op_is_composite(op))
        return composites[op->kind];
    if (op->kind == OP_ConvolutionBackwardWeights)
        return (struct cell){PRIMITIVE_WEIGHTS_GRADIENT, RVG_BACKWARD_WEIGHTS};
    if (op_has_class(op, CLASS_BACKWARD))
        return (struct cell){PRIMITIVE_ELTWISE, RVG_BACKWARD_DATA};
    return (struct cell){recipe_of(op)->primitive,
                         has_bias ? RVG_FORWARD_INFERENCE_BIAS : RVG_FORWARD_INFERENCE};
}

static rvg_status check_type(const struct target *target, const struct op *op,
                             const struct tensor *tensor)
{
    struct cell cell = cell_of(op);
    rvg_dtype dtype = tensor->desc.dtype;

    if (dtype == RVG_DTYPE_UNKNOWN ||
        support_of(target, cell.primitive, dtype, cell.direction) != RVG_SUPPORT_NONE)
        return RVG_OK;
    return RVG_FAIL(RVG_UNSUPPORTED, "%s has no %s in %s on %s",
                    primitive_kind_name(cell.primitive), rvg_direction_name(cell.direction),
                    rvg_dtype_name(dtype), target_format(target).text);
}

static rvg_status check_function(const struct op *op)
{
    rvg_dtype dtype = op->inputs[op->input_count - 1]->desc.dtype;
    int function = function_of(op);
    bool is_plain = op->kind == OP_BatchNormInference
                        ? dtype_is_float(dtype)
                        : op->kind == OP_GenIndex || is_quantize(op) || is_dequantize(op);

    if (is_plain || dtype == RVG_DTYPE_UNKNOWN ||
        (function >= 0 && function_takes(function, storage_type(dtype))))
        return RVG_OK;
    return RVG_FAIL(RVG_UNSUPPORTED, "%s is not computed in %s", op_kind_name(op),
                    rvg_dtype_name(dtype));
}

/* The table lists these primitives for integers, but a graph reaches those through Dequantize. */
static rvg_status check_is_float(const struct op *op)
{
    if (op->kind != OP_MatMul && op->kind != OP_Convolution && op->kind != OP_AvgPool)
        return RVG_OK;
    rvg_dtype dtype = op->inputs[0]->desc.dtype;

    if (dtype == RVG_DTYPE_UNKNOWN || dtype_is_float(dtype))
        return RVG_OK;
    return RVG_FAIL(RVG_UNSUPPORTED, "%s takes floats, and %s must pass through Dequantize first",
                    op_kind_name(op), rvg_dtype_name(dtype));
}

/* Any others give a shape, positions, lengths, a mask or thresholds. */
static size_t computed_inputs(const struct op *op)
{
    if (op->kind == OP_RoiAlign)
        return 1;
    if (op->kind == OP_Attention)
        return ATTENTION_VALUE + 1;
    if (op->kind == OP_NonMaxSuppression)
        return SUPPRESSION_BOXES + 1;
    return op->kind == OP_ConvolutionBackwardWeights ? GRADIENT_SLOTS : op->input_count;
}

static bool has_results_of_fixed_type(const struct op *op)
{
    return recipe_of(op)->describe == describe_integer_product ||
           op->kind == OP_NonMaxSuppression || op->kind == OP_NonZero;
}

rvg_status check_lowerable(const struct target *target, const struct op *op)
{
    if (op_is_composite(op)) {
        RVG_TRY(check_type(target, op, op->inputs[0]));
        return check_composite(op);
    }
    if (!recipe_of(op))
        return RVG_FAIL(RVG_UNSUPPORTED, "there is no primitive for %s", op_kind_name(op));
    for (size_t i = 0; i < computed_inputs(op); i++)
        RVG_TRY(check_type(target, op, op->inputs[i]));
    for (size_t i = 0; i < op->output_count && !has_results_of_fixed_type(op); i++)
        RVG_TRY(check_type(target, op, op->outputs[i]));
    return op_has_class(op, CLASS_ELEMENTWISE) ? check_function(op) : check_is_float(op);
}
