#include "backend_dnnl/support/table.h"

#include "backend_dnnl/runtime/context.h"
#include "base/util.h"

#define KIND(name) (1U << PRIMITIVE_##name)
#define TYPE(name) (1U << RVG_##name)
#define DIRECTION(name) (1U << RVG_##name)

enum {
    MATMULS = KIND(MATMUL) | KIND(INNER_PRODUCT),
    WEIGHTED = KIND(CONVOLUTION) | MATMULS,
    ELEMENTWISE = KIND(ELTWISE) | KIND(BINARY),
    COPIES = KIND(REORDER) | KIND(CONCAT) | KIND(SHUFFLE) | KIND(GATHER) | KIND(SCATTER),
    WITH_FORWARD = ((1U << PRIMITIVE_KIND_COUNT) - 1) & ~KIND(WEIGHTS_GRADIENT) & ~KIND(NONZERO),
    WITH_BACKWARD =
        WEIGHTED | ELEMENTWISE | KIND(POOLING) | KIND(SOFTMAX) | KIND(NORMALIZATION) | KIND(GATHER),
    WITH_GRADIENT_OF_WEIGHTS = WEIGHTED | KIND(WEIGHTS_GRADIENT),

    NARROW_FLOATS = TYPE(F16) | TYPE(BF16) | TYPE(F8_E5M2) | TYPE(F8_E4M3),
    BYTES = TYPE(S8) | TYPE(U8),
    NIBBLES = TYPE(S4) | TYPE(U4),
    WHOLE = BYTES | TYPE(S32) | TYPE(S64) | TYPE(BOOLEAN),

    FORWARD = DIRECTION(FORWARD_INFERENCE) | DIRECTION(FORWARD_TRAINING),
    FORWARD_BIAS = DIRECTION(FORWARD_INFERENCE_BIAS) | DIRECTION(FORWARD_TRAINING_BIAS),
    BACKWARD_DATA = DIRECTION(BACKWARD_DATA),
    BACKWARD_WEIGHTS = DIRECTION(BACKWARD_WEIGHTS) | DIRECTION(BACKWARD_WEIGHTS_BIAS),
};

/* The first row that matches holds, so a native row stands before the converted one. */
static const struct support_row {
    unsigned kinds, types, directions;
    uint32_t extensions; /* that the target must have */
    rvg_support support;
} rows[] = {
    {WITH_FORWARD, TYPE(F32), FORWARD, 0, RVG_SUPPORT_NATIVE},
    {WEIGHTED, TYPE(F32), FORWARD_BIAS, 0, RVG_SUPPORT_NATIVE},
    {COPIES, NARROW_FLOATS | WHOLE, FORWARD, 0, RVG_SUPPORT_NATIVE},
    {ELEMENTWISE, WHOLE, FORWARD, 0, RVG_SUPPORT_NATIVE},
    {KIND(TOP_K), WHOLE, FORWARD, 0, RVG_SUPPORT_NATIVE},
    {KIND(CUMULATION), TYPE(S32) | TYPE(S64), FORWARD, 0, RVG_SUPPORT_NATIVE},
    {KIND(NONZERO), TYPE(BOOLEAN), FORWARD, 0, RVG_SUPPORT_NATIVE},
    {WEIGHTED, BYTES, FORWARD | FORWARD_BIAS, 0, RVG_SUPPORT_NATIVE},
    {KIND(POOLING), BYTES, FORWARD, 0, RVG_SUPPORT_NATIVE},
    {WEIGHTED, TYPE(F16), FORWARD | FORWARD_BIAS | BACKWARD_DATA, EXTENSION_ZVFH,
     RVG_SUPPORT_NATIVE},
    {KIND(ATTENTION), TYPE(F16), FORWARD, EXTENSION_ZVFH, RVG_SUPPORT_NATIVE},
    {WEIGHTED, TYPE(BF16), FORWARD | FORWARD_BIAS | BACKWARD_DATA, EXTENSION_ZVFBFWMA,
     RVG_SUPPORT_NATIVE},
    {WITH_FORWARD, NARROW_FLOATS, FORWARD, 0, RVG_SUPPORT_CONVERTED},
    {WEIGHTED, NARROW_FLOATS | NIBBLES, FORWARD | FORWARD_BIAS, 0, RVG_SUPPORT_CONVERTED},
    {ELEMENTWISE | COPIES, NIBBLES, FORWARD, 0, RVG_SUPPORT_CONVERTED},

    {WITH_BACKWARD, TYPE(F32), BACKWARD_DATA, 0, RVG_SUPPORT_NATIVE},
    {WITH_BACKWARD, NARROW_FLOATS, BACKWARD_DATA, 0, RVG_SUPPORT_CONVERTED},
    {KIND(ELTWISE), BYTES | TYPE(S32), BACKWARD_DATA, 0, RVG_SUPPORT_NATIVE},
    {WITH_GRADIENT_OF_WEIGHTS, TYPE(F32), BACKWARD_WEIGHTS, 0, RVG_SUPPORT_NATIVE},
    {MATMULS, TYPE(F16), BACKWARD_WEIGHTS, EXTENSION_ZVFH, RVG_SUPPORT_NATIVE},
    {MATMULS, TYPE(BF16), BACKWARD_WEIGHTS, EXTENSION_ZVFBFWMA, RVG_SUPPORT_NATIVE},
    {WITH_GRADIENT_OF_WEIGHTS, NARROW_FLOATS, BACKWARD_WEIGHTS, 0, RVG_SUPPORT_CONVERTED},
};

rvg_support support_of(const struct target *target, enum primitive_kind primitive, rvg_dtype dtype,
                       rvg_direction direction)
{
    for (const struct support_row *row = rows; row < rows + COUNT_OF(rows); row++)
        if (row->kinds >> primitive & row->types >> dtype & row->directions >> direction & 1 &&
            (target->extensions & row->extensions) == row->extensions)
            return row->support;
    return RVG_SUPPORT_NONE;
}

const char *rvg_primitive_name(size_t primitive)
{
    return primitive < PRIMITIVE_KIND_COUNT ? primitive_kind_name(primitive) : NULL;
}

const char *rvg_direction_name(rvg_direction direction)
{
    static const char *const names[RVG_DIRECTION_COUNT] = {
        [RVG_FORWARD_INFERENCE] = "forward_inference",
        [RVG_FORWARD_INFERENCE_BIAS] = "forward_inference_bias",
        [RVG_FORWARD_TRAINING] = "forward_training",
        [RVG_FORWARD_TRAINING_BIAS] = "forward_training_bias",
        [RVG_BACKWARD_DATA] = "backward_data",
        [RVG_BACKWARD_WEIGHTS] = "backward_weights",
        [RVG_BACKWARD_WEIGHTS_BIAS] = "backward_weights_bias",
    };

    return (unsigned)direction < RVG_DIRECTION_COUNT ? names[direction] : NULL;
}

rvg_support rvg_context_support(const rvg_context *context, size_t primitive, rvg_dtype dtype,
                                rvg_direction direction)
{
    if (primitive >= PRIMITIVE_KIND_COUNT || (unsigned)dtype >= RVG_DTYPE_COUNT ||
        (unsigned)direction >= RVG_DIRECTION_COUNT)
        return RVG_SUPPORT_NONE;
    return support_of(&context->target, primitive, dtype, direction);
}
