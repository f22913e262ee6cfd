#include "backend_dnnl/lower/layout_fallbacks.h"

#include "backend_dnnl/lower/conversion.h"

static bool is_constant(const struct step_arg *arg)
{
    return !arg->written && view_is_constant(&arg->view);
}

/* A constant that meets f16 sums or an f16 chain is narrowed once, and not in every strip. */
static bool is_narrowed(const struct step_builder *builder, int index)
{
    const struct step_arg *arg = &builder->args[index];
    bool meets_f16 = index < primitive_class_of(builder->desc.kind)->slot_count
                         ? builder->sums_in_f16 && computes_in_f16(builder->lowering, *builder->ops)
                         : builder->desc.attributes.chains_in_f16;

    return arg->is_narrowed || (meets_f16 && is_constant(arg) && arg->view.memory.dtype == RVG_F32);
}

/* A primitive takes constant weights in any strides. */
static unsigned fallbacks_of(const struct step_builder *builder, int index)
{
    const struct step_arg *arg = &builder->args[index];
    bool is_natural =
        !memory_is_present(&arg->natural) || memory_equal(&arg->view.memory, &arg->natural);

    if (arg->written)
        return is_natural ? 0 : WRITE_NATURAL;
    if (index >= primitive_class_of(builder->desc.kind)->slot_count)
        return 0;
    return (dtype_is_narrow_float(arg->view.memory.dtype) || is_narrowed(builder, index) ? WIDEN
                                                                                         : 0) |
           (is_natural || (is_constant(arg) && index != SOURCE) ? 0 : REORDER_SLOT << index);
}

unsigned layout_fallbacks(const struct step_builder *builder)
{
    unsigned fallbacks = 0;

    for (unsigned i = 0; i < builder->desc.arg_count; i++)
        fallbacks |= fallbacks_of(builder, (int)i);
    return fallbacks;
}

/* Returns the cost. A constant is copied at compile time, and costs only what it has grown by.
 * Narrowing counts as free, so that it comes before any fallback. */
static double select_layout(struct step_builder *builder, int index, unsigned fallbacks)
{
    const struct step_arg *arg = &builder->args[index];
    unsigned applied = fallbacks ? fallbacks & fallbacks_of(builder, index) : 0;
    struct memory_desc given = arg->view.memory;
    struct memory_desc memory = applied && memory_is_present(&arg->natural) ? arg->natural : given;

    if (is_narrowed(builder, index))
        given.dtype = RVG_F16;
    if (applied & WIDEN || given.dtype != arg->view.memory.dtype)
        memory = compact_like(&memory, applied & WIDEN ? RVG_F32 : RVG_F16);
    builder->desc.args[index] = (struct arg){memory, (arg->written ? ARG_WRITTEN : 0) |
                                                         (is_constant(arg) ? ARG_CONSTANT : 0) |
                                                         (arg->is_rectified ? ARG_RECTIFIED : 0)};
    if (!applied)
        return 0;
    return (double)memory_distinct_bytes(&memory) +
           (double)memory_distinct_bytes(&given) * (is_constant(arg) ? -1 : 1);
}

double select_layouts(struct step_builder *builder, unsigned fallbacks)
{
    double bytes = 0;

    for (unsigned i = 0; i < builder->desc.arg_count; i++)
        bytes += select_layout(builder, (int)i, fallbacks);
    builder->desc.attributes.accumulation =
        builder->sums_in_f16 && !(fallbacks & WIDEN) ? RVG_ACCUMULATE_F16 : RVG_ACCUMULATE_F32;
    return bytes;
}
