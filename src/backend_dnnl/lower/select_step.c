#include "backend_dnnl/lower/select_step.h"

#include "backend_dnnl/lower/chained_fold.h"
#include "backend_dnnl/lower/conversion.h"
#include "backend_dnnl/lower/forms.h"
#include "backend_dnnl/lower/steps.h"
#include "backend_dnnl/lower/view_ops.h"
#include "backend_dnnl/quantize/integer_forms.h"
#include "backend_dnnl/quantize/quantized.h"
#include "base/dtype.h"
#include "base/util.h"

struct form {
    bool (*build)(struct step_builder *builder);
    bool widens; /* it is worth converting narrow floats for */
};

/* Each list has the most fused first, and ends with null. */
static const struct form integer_forms[] = {{build_integer_product}, {build_integer_pooling}, {0}};
static const struct form weight_only_forms[] = {{build_weight_only_product, true}, {0}};
static const struct form plain_forms[] = {
    {build_chained_fold}, {build_elementwise}, {build_primitive, true}, {0}};

/* A set of layout_fallbacks to a primitive that declines. Bit 0 gives up the destinations' wishes,
 * and bit 1 + i reorders slot i. Counting up tries the cheap ones first. */
typedef unsigned layout_fallbacks;

static layout_fallbacks fallback_for(const struct step_builder *builder, unsigned arg)
{
    const struct step_arg *given = &builder->args[arg];

    if (!memory_is_present(&given->natural) || memory_equal(&given->view.memory, &given->natural))
        return 0;
    if (given->written)
        return 1;
    return given->view.buffer->constant && arg != SOURCE ? 0 : 2U << arg;
}

static bool is_narrow_slot(const struct step_builder *builder, unsigned arg)
{
    return arg < (unsigned)primitive_class_of(builder->desc.kind)->slot_count &&
           !builder->args[arg].written &&
           dtype_is_narrow_float(builder->args[arg].view.memory.dtype);
}

static void settle_layouts(struct step_builder *builder, layout_fallbacks granted, bool widens)
{
    for (unsigned i = 0; i < builder->desc.arg_count; i++) {
        const struct step_arg *arg = &builder->args[i];
        struct memory_desc memory =
            granted & fallback_for(builder, i) ? arg->natural : arg->view.memory;
        bool is_constant = !arg->written && arg->view.buffer && arg->view.buffer->constant;

        if (widens && is_narrow_slot(builder, i))
            memory =
                compact_like(memory_is_present(&arg->natural) ? &arg->natural : &memory, RVG_F32);
        builder->desc.args[i] = (struct arg){memory, (arg->written ? ARG_WRITTEN : 0) |
                                                         (is_constant ? ARG_CONSTANT : 0) |
                                                         (arg->is_rectified ? ARG_RECTIFIED : 0)};
    }
    if (widens)
        builder->desc.attributes.accumulation = RVG_ACCUMULATE_F32;
}

static rvg_status select_layouts(struct step_builder *builder, bool portable, bool widens,
                                 struct primitive **primitive)
{
    rvg_status status = RVG_UNSUPPORTED;
    layout_fallbacks possible = 0;

    for (unsigned i = 0; i < builder->desc.arg_count; i++)
        possible |= fallback_for(builder, i);
    for (layout_fallbacks granted = 0; granted <= possible && status == RVG_UNSUPPORTED; granted++)
        if ((granted & possible) == granted) {
            settle_layouts(builder, granted, widens);
            status = find_primitive(builder->lowering, &builder->desc, portable, primitive);
        }
    return status;
}

static rvg_status provide_args(struct step_builder *builder, struct view *views)
{
    for (unsigned i = 0; i < builder->desc.arg_count; i++) {
        const struct step_arg *arg = &builder->args[i];
        const struct memory_desc *agreed = &builder->desc.args[i].memory;
        bool as_given = memory_equal(agreed, &arg->view.memory);

        views[i] = arg->view;
        if (arg->written && !(as_given && arg->view.buffer))
            RVG_TRY(new_scratch(builder->lowering, agreed, &views[i]));
        else if (!as_given)
            RVG_TRY(convert_view(builder->lowering, &views[i], agreed));
    }
    return RVG_OK;
}

static rvg_status place_results(struct step_builder *builder, const struct view *views)
{
    for (unsigned i = 0; i < builder->desc.arg_count; i++) {
        const struct step_arg *arg = &builder->args[i];
        struct view view = views[i];

        if (!arg->written)
            continue;
        frame_from_space(&arg->frame, &view.memory, &view.memory);
        RVG_TRY(place_tensor(builder->lowering, arg->written, &view));
    }
    for (size_t i = 0; i < builder->member_count; i++)
        if (builder->members[i].base && builder->members[i].is_wanted)
            RVG_TRY(lower_view(builder->lowering, builder->members[i].tensor->producer));
    return RVG_OK;
}

static bool has_narrow_slot(const struct step_builder *builder)
{
    for (unsigned i = 0; i < builder->desc.arg_count; i++)
        if (is_narrow_slot(builder, i))
            return true;
    return false;
}

static rvg_status commit(struct step_builder *builder, const struct form *form, bool portable)
{
    struct view views[MAX_ARGS];
    struct primitive *primitive = NULL;
    rvg_status status = select_layouts(builder, portable, false, &primitive);

    if (status == RVG_UNSUPPORTED && form->widens && has_narrow_slot(builder))
        status = select_layouts(builder, portable, true, &primitive);
    RVG_TRY(status);
    status = provide_args(builder, views);
    if (status != RVG_OK) {
        shared_release(primitive);
        return status;
    }
    RVG_TRY(emit_step(builder->lowering, primitive, views));
    return place_results(builder, views);
}

/* After RVG_UNSUPPORTED, `taken` is how many ops the last and plainest form tried. */
static rvg_status try_forms(struct step_builder *builder, const struct form *forms, bool portable)
{
    size_t steps_before = builder->lowering->executable->steps.count;
    rvg_status status = RVG_FAIL(RVG_UNSUPPORTED, "no primitive takes its shapes");

    builder->taken = 0;
    for (const struct form *form = forms; form->build; form++) {
        if (!form->build(builder))
            continue;
        status = commit(builder, form, portable);
        if (status != RVG_UNSUPPORTED)
            break;
        if (builder->lowering->executable->steps.count != steps_before)
            return RVG_INVALID; /* a plain copy was declined, half way */
    }
    return status;
}

static rvg_status try_ever_fewer(struct step_builder *builder, const struct form *forms,
                                 size_t count)
{
    enum { FEW = 8 };
    rvg_status status;

    builder->op_count = count;
    while ((status = try_forms(builder, forms, false)) == RVG_UNSUPPORTED && builder->taken > 1)
        builder->op_count = builder->taken > FEW ? builder->taken * 3 / 4 : builder->taken - 1;
    return status;
}

/* Each list of forms needs more of the first op's inputs dequantised than the one before. */
static rvg_status try_all_forms(struct step_builder *builder, size_t count)
{
    enum { WEIGHTS = 1 };
    struct lowering *l = builder->lowering;
    const struct op *op = builder->ops[0];
    bool is_elementwise = op_has_class(op, CLASS_ELEMENTWISE);
    rvg_status status = try_ever_fewer(builder, integer_forms, count);

    for (size_t i = 0; i < op->input_count && status == RVG_UNSUPPORTED; i++)
        if (is_elementwise ? !dequantizes_in_passing(placement_of(l, op->inputs[i])) : i != WEIGHTS)
            RVG_TRY(materialise(l, op->inputs[i]));
    if (status == RVG_UNSUPPORTED)
        status = try_ever_fewer(builder, weight_only_forms, count);
    if (status != RVG_UNSUPPORTED)
        return status;
    if (!is_elementwise)
        RVG_TRY(materialise_inputs(l, op));
    return try_ever_fewer(builder, plain_forms, count);
}

rvg_status lower_fused(struct lowering *l, struct op *const *ops, size_t count, size_t *taken)
{
    struct step_builder *builder = l->builder;

    builder->ops = ops;
    rvg_status status = try_all_forms(builder, count);

    if (status == RVG_UNSUPPORTED && target_has_rvv(&l->request->target)) {
        log_line(log_of(l), LOG_DECISIONS, "%s runs portable code: %s", op_label(ops[0]).text,
                 rvg_last_error());
        status = try_forms(builder, plain_forms, true);
    }
    *taken = builder->taken;
    return status;
}
