/* A mode that allows f16 promises that the operands and results of products fit it. It promises
 * nothing of masks, positions, squares or quotients, so three walks over the graph keep those in
 * f32: backwards for who needs all digits, forwards for what may not fit, and backwards for who
 * would only have to widen an f16 again. */
#include "backend_dnnl/lower/precision.h"

#include <math.h>
#include <string.h>

#include "base/util.h"

/* A constant beyond these takes ordinary values out of f16's range. */
static const float LARGEST_CONSTANT = 0x1p10f, SMALLEST_FACTOR = 0x1p-10f;

enum { LEAST_USES = 8 }; /* multiply-adds for each element that repay narrowing it first */

/* Whether a tensor fits f16. An op's result is usually as bad as its worst input. */
enum fit {
    FIT_SURE,
    FIT_UNKNOWN, /* it comes from a port, so it may be a mask; only a product narrows it */
    FIT_UNLIKELY,
};

/* What an op does to the fit of its inputs. */
enum effect {
    EFFECT_OPAQUE, /* it moves f32 about; an elementwise op that is not listed widens */
    EFFECT_KEEPS,
    EFFECT_SCALES, /* likewise, unless a constant input is tiny */
    EFFECT_BOUNDS, /* its result fits, whatever its first input is */
    EFFECT_WIDENS,
    EFFECT_MULTIPLIES, /* a product */
};

/* `exact_inputs` has a bit for each input in which rounding or underflow would be magnified. */
static const struct {
    uint8_t effect, exact_inputs;
} rules[OP_KIND_COUNT] = {
    [OP_Convolution] = {EFFECT_MULTIPLIES},
    [OP_MatMul] = {EFFECT_MULTIPLIES},

    [OP_Abs] = {EFFECT_KEEPS},
    [OP_Add] = {EFFECT_KEEPS},
    [OP_AvgPool] = {EFFECT_KEEPS},
    [OP_BiasAdd] = {EFFECT_KEEPS},
    [OP_Clamp] = {EFFECT_KEEPS},
    [OP_Concat] = {EFFECT_KEEPS},
    [OP_Dequantize] = {EFFECT_KEEPS},
    [OP_DynamicDequantize] = {EFFECT_KEEPS, 6},
    [OP_Elu] = {EFFECT_KEEPS},
    [OP_GELU] = {EFFECT_KEEPS},
    [OP_HardSwish] = {EFFECT_KEEPS},
    [OP_LeakyReLU] = {EFFECT_KEEPS},
    [OP_Maximum] = {EFFECT_KEEPS},
    [OP_MaxPool] = {EFFECT_KEEPS},
    [OP_Minimum] = {EFFECT_KEEPS},
    [OP_Mish] = {EFFECT_KEEPS},
    [OP_Negate] = {EFFECT_KEEPS},
    [OP_PReLU] = {EFFECT_KEEPS},
    [OP_ReduceMax] = {EFFECT_KEEPS},
    [OP_ReduceMean] = {EFFECT_KEEPS},
    [OP_ReduceMin] = {EFFECT_KEEPS},
    [OP_ReLU] = {EFFECT_KEEPS},
    [OP_Select] = {EFFECT_KEEPS},
    [OP_SiLU] = {EFFECT_KEEPS},
    [OP_SoftPlus] = {EFFECT_KEEPS},
    [OP_Subtract] = {EFFECT_KEEPS},
    [OP_TypeCast] = {EFFECT_KEEPS},
    [OP_WeightedGather] = {EFFECT_KEEPS, 20},

    [OP_Divide] = {EFFECT_SCALES, 2},
    [OP_Linear] = {EFFECT_SCALES},
    [OP_Multiply] = {EFFECT_SCALES},

    [OP_Atan] = {EFFECT_BOUNDS},
    [OP_Cos] = {EFFECT_BOUNDS, 1},
    [OP_Erf] = {EFFECT_BOUNDS},
    [OP_GroupNorm] = {EFFECT_BOUNDS},
    [OP_HardSigmoid] = {EFFECT_BOUNDS},
    [OP_LayerNorm] = {EFFECT_BOUNDS},
    [OP_Log] = {EFFECT_BOUNDS, 1},
    [OP_Log1p] = {EFFECT_BOUNDS, 1},
    [OP_RMSNorm] = {EFFECT_BOUNDS},
    [OP_Sigmoid] = {EFFECT_BOUNDS},
    [OP_Sign] = {EFFECT_BOUNDS, 1},
    [OP_Sin] = {EFFECT_BOUNDS, 1},
    [OP_SoftMax] = {EFFECT_BOUNDS},
    [OP_Tanh] = {EFFECT_BOUNDS},

    [OP_Ceil] = {EFFECT_WIDENS, 1},
    [OP_DynamicQuantize] = {EFFECT_WIDENS, 7},
    [OP_Equal] = {EFFECT_WIDENS, 3},
    [OP_Floor] = {EFFECT_WIDENS, 1},
    [OP_Fmod] = {EFFECT_WIDENS, 3},
    [OP_LogSoftmax] = {EFFECT_WIDENS},
    [OP_Quantize] = {EFFECT_WIDENS, 1},
    [OP_Reciprocal] = {EFFECT_WIDENS, 1},
    [OP_ReduceL1] = {EFFECT_WIDENS},
    [OP_ReduceL2] = {EFFECT_WIDENS},
    [OP_ReduceProd] = {EFFECT_WIDENS},
    [OP_ReduceSum] = {EFFECT_WIDENS},
    [OP_Round] = {EFFECT_WIDENS, 1},
    [OP_Sqrt] = {EFFECT_WIDENS, 1},
};

struct facts {
    enum fit fit;
    bool is_exact;         /* a reader needs all of its digits */
    bool is_quantized;     /* it is a Dequantize's result, or a view of one */
    bool has_f32_reader;   /* that would widen it again */
    bool has_other_reader; /* than a product in f16 */
};

struct analysis {
    struct lowering *l;
    struct facts *facts; /* by tensor id */
    bool narrows_f32;    /* else only what is f16 already is computed so */
};

static struct facts *facts_of(const struct analysis *a, const struct tensor *tensor)
{
    return &a->facts[tensor->id];
}

static enum effect effect_of(const struct op *op)
{
    enum effect listed = rules[op->kind].effect;

    if (op_has_class(op, CLASS_VIEW))
        return EFFECT_KEEPS;
    if (op->kind == OP_Multiply && op->inputs[0] == op->inputs[1])
        return EFFECT_WIDENS;
    if (op->kind == OP_Divide && !op->inputs[1]->data)
        return EFFECT_WIDENS;
    return listed == EFFECT_OPAQUE && op_has_class(op, CLASS_ELEMENTWISE) ? EFFECT_WIDENS : listed;
}

/* Exactness */

static bool needs_exact(const struct analysis *a, const struct op *op, size_t input)
{
    enum effect effect = effect_of(op);

    if (op->kind == OP_End)
        return false;
    if (input < 8 && rules[op->kind].exact_inputs >> input & 1)
        return true;
    if (op->kind == OP_TypeCast && !dtype_is_float(op->outputs[0]->desc.dtype))
        return true;
    return facts_of(a, op->outputs[0])->is_exact && effect != EFFECT_MULTIPLIES &&
           effect != EFFECT_WIDENS;
}

/* Fits */

/* The least and the greatest magnitude. NaN is above all others. */
struct magnitudes {
    float least, greatest;
};

static struct magnitudes magnitudes_of(const struct tensor *constant)
{
    const char *bytes = rvg_data_bytes(constant->data);
    size_t size = rvg_desc_bytes(&constant->desc);
    uint32_t least = INT32_MAX, greatest = 0, bits;
    struct magnitudes found;

    for (size_t at = 0; at < size; at += sizeof bits) { /* magnitudes are in their bits' order */
        memcpy(&bits, bytes + at, sizeof bits);
        bits &= INT32_MAX;
        least = bits < least ? bits : least;
        greatest = bits > greatest ? bits : greatest;
    }
    memcpy(&found.least, &least, sizeof least);
    memcpy(&found.greatest, &greatest, sizeof greatest);
    return found;
}

static bool constant_fits(struct magnitudes m, bool is_factor)
{
    return m.greatest <= LARGEST_CONSTANT &&
           !(is_factor && m.greatest > 0 && m.greatest < SMALLEST_FACTOR);
}

static enum fit input_fit(const struct analysis *a, const struct op *op, size_t input)
{
    const struct tensor *tensor = op->inputs[input];
    enum effect effect = effect_of(op);
    bool is_factor = effect == EFFECT_SCALES || (effect == EFFECT_MULTIPLIES && input < 2) ||
                     (effect == EFFECT_BOUNDS && input == 1);

    if (tensor->desc.dtype == RVG_F32 && tensor->data) {
        struct magnitudes m = magnitudes_of(tensor);

        if (op->kind == OP_Divide && input == 1)
            m = (struct magnitudes){1 / m.greatest, 1 / m.least};
        return constant_fits(m, is_factor) ? FIT_SURE : FIT_UNLIKELY;
    }
    if (!dtype_is_float(tensor->desc.dtype)) /* only a cast makes values of such an input */
        return op->kind == OP_TypeCast && dtype_bytes(tensor->desc.dtype) > 1 ? FIT_UNLIKELY
                                                                              : FIT_SURE;
    if (tensor->producer)
        return facts_of(a, tensor)->fit;
    return tensor->desc.dtype == RVG_F16 ? FIT_SURE : FIT_UNKNOWN;
}

static enum fit worst_input(const struct analysis *a, const struct op *op, size_t first)
{
    size_t end = op->kind == OP_Attention ? ATTENTION_VALUE + 1 : op->input_count;
    enum fit worst = FIT_SURE;

    for (size_t input = first; input < end; input++)
        worst = max_of(worst, input_fit(a, op, input));
    return worst;
}

/* A clamp's bound may also be no bound at all. */
static bool attributes_fit(const struct op *op)
{
    float values[MAX_OP_ATTRS];
    size_t count = op_has_class(op, CLASS_ELEMENTWISE) ? op_floats(op, values) : 0;

    if (op->kind == OP_Clamp)
        return op_float(op, "min") <= LARGEST_CONSTANT && op_float(op, "max") >= -LARGEST_CONSTANT;
    for (size_t i = 0; i < count; i++)
        if (!constant_fits((struct magnitudes){.greatest = fabsf(values[i])}, i == 0))
            return false;
    return true;
}

static double multiply_adds(const struct op *op)
{
    const rvg_tensor_desc *source = &op->inputs[0]->desc, *result = &op->outputs[0]->desc;
    double results = (double)desc_most_elements(result);

    if (op->kind == OP_Convolution)
        return results * (double)desc_most_elements(&op->inputs[1]->desc) /
               (double)max_of(dim_bound(result->dims[op->facts.axis]), 1);
    int depth_axis = max_of(source->rank - 1 - op_int(op, "transpose_a"), 0);

    return results * (double)dim_bound(source->dims[depth_axis]);
}

/* A cache of keys, for one, takes longer to narrow than to multiply by one query. */
static bool operands_repay_narrowing(const struct analysis *a, const struct op *op)
{
    for (size_t input = 0; input < 2; input++) {
        const struct tensor *operand = op->inputs[input];

        if (facts_of(a, operand)->is_quantized ||
            (!operand->data && input_fit(a, op, input) != FIT_SURE &&
             multiply_adds(op) < LEAST_USES * (double)desc_most_elements(&operand->desc)))
            return false;
    }
    return true;
}

static enum fit product_fit(const struct analysis *a, const struct op *op)
{
    if (op->outputs[0]->desc.dtype == RVG_F16)
        return FIT_SURE;
    if (worst_input(a, op, 0) == FIT_UNLIKELY)
        return FIT_UNLIKELY;
    bool has_unknown_bias = op->input_count > 2 && worst_input(a, op, 2) != FIT_SURE;

    return operands_repay_narrowing(a, op) && !has_unknown_bias ? FIT_SURE : FIT_UNKNOWN;
}

static enum fit result_fit(const struct analysis *a, const struct op *op)
{
    if (is_dequantize(op))
        return FIT_UNKNOWN;
    if (!attributes_fit(op))
        return FIT_UNLIKELY;
    switch (effect_of(op)) {
    case EFFECT_MULTIPLIES: return product_fit(a, op);
    case EFFECT_WIDENS: return FIT_UNLIKELY;
    case EFFECT_BOUNDS: return worst_input(a, op, 1);
    case EFFECT_OPAQUE: return max_of(worst_input(a, op, 0), FIT_UNKNOWN);
    default: return worst_input(a, op, 0);
    }
}

static bool may_be_f16(const struct analysis *a, const struct tensor *tensor)
{
    return !facts_of(a, tensor)->is_exact &&
           (tensor->desc.dtype == RVG_F16 || (tensor->desc.dtype == RVG_F32 && a->narrows_f32));
}

static void find_fit(const struct analysis *a, const struct op *op)
{
    const struct tensor *result = op->outputs[0];
    struct facts *facts = facts_of(a, result);
    enum effect effect = effect_of(op);

    /* What is made from an exact tensor, such as a product of scales, needs its digits too. */
    facts->fit = max_of(result_fit(a, op), facts->is_exact ? FIT_UNKNOWN : FIT_SURE);
    facts->is_quantized =
        is_dequantize(op) || ((op_has_class(op, CLASS_VIEW) || op->kind == OP_TypeCast) &&
                              facts_of(a, op->inputs[0])->is_quantized);
    for (size_t i = 1; i < op->output_count; i++) /* statistics, or a scan's other tensors */
        facts_of(a, op->outputs[i])->fit = effect == EFFECT_OPAQUE ? facts->fit : FIT_UNLIKELY;
    placement_of(a->l, result)->is_computed_in_f16 =
        facts->fit == FIT_SURE && may_be_f16(a, result) &&
        (effect != EFFECT_BOUNDS || input_fit(a, op, 0) == FIT_SURE);
}

/* Storage */

static void choose_storage(const struct analysis *a, const struct tensor *tensor)
{
    const struct facts *facts = facts_of(a, tensor);

    placement_of(a->l, tensor)->is_stored_in_f16 =
        tensor->desc.dtype == RVG_F32 && may_be_f16(a, tensor) && !facts->is_quantized &&
        !facts->has_f32_reader &&
        (facts->fit == FIT_SURE || (facts->fit == FIT_UNKNOWN && !facts->has_other_reader));
}

/* Tells an op's inputs how it reads them. */
static void note_reader(const struct analysis *a, const struct op *op)
{
    enum effect effect = effect_of(op);
    struct facts reader = {.has_f32_reader = effect == EFFECT_OPAQUE, .has_other_reader = true};

    if (op_has_class(op, CLASS_VIEW))
        reader = *facts_of(a, op->outputs[0]);
    else if (op->kind == OP_Concat)
        reader.has_f32_reader = !placement_of(a->l, op->outputs[0])->is_stored_in_f16;
    else if (effect == EFFECT_MULTIPLIES)
        reader.has_f32_reader = reader.has_other_reader =
            !placement_of(a->l, op->outputs[0])->is_computed_in_f16;
    for (size_t input = 0; input < op->input_count; input++) {
        facts_of(a, op->inputs[input])->has_f32_reader |= reader.has_f32_reader;
        facts_of(a, op->inputs[input])->has_other_reader |= reader.has_other_reader;
    }
}

/* Gradients are often too small for f16. Ops that were expanded are still listed. */
static bool has_gradients(const rvg_graph *graph)
{
    FOR_EACH (struct op *const, op, graph->ops)
        if (op_has_class(*op, CLASS_BACKWARD))
            return true;
    return false;
}

rvg_status choose_precisions(struct lowering *l)
{
    const struct arithmetic *arithmetic = arithmetic_of(l);
    const rvg_graph *graph = l->request->graph;
    bool allows_f16 = arithmetic->fpmath == RVG_FPMATH_F16 || arithmetic->fpmath == RVG_FPMATH_ANY;
    struct analysis a = {l, .narrows_f32 = allows_f16 && !has_gradients(graph)};

    /* Without partitions, a pass is folding constants or checking a rule. */
    if (!l->request->partitions || !(l->request->target.extensions & EXTENSION_ZVFH) ||
        !(allows_f16 || arithmetic->accumulation == RVG_ACCUMULATE_F16))
        return RVG_OK;
    RVG_TRY(NEW(&l->arena, a.facts, graph->tensors.count));
    for (const struct op *op = graph_last_op(graph); op; op = graph_op_before(graph, op))
        for (size_t input = 0; input < op->input_count; input++)
            facts_of(&a, op->inputs[input])->is_exact |= needs_exact(&a, op, input);
    FOR_EACH_OP (op, graph)
        if (op->kind != OP_End)
            find_fit(&a, op);
    for (const struct op *op = graph_last_op(graph); op; op = graph_op_before(graph, op)) {
        if (op->kind != OP_End && effect_of(op) != EFFECT_OPAQUE)
            choose_storage(&a, op->outputs[0]);
        note_reader(&a, op);
    }
    return RVG_OK;
}
