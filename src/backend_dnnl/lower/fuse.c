/* Finds the largest step that a primitive accepts, in the layouts that cost the fewest copies. */
#include "backend_dnnl/lower/draft.h"
#include "base/dtype.h"
#include "base/util.h"

struct form {
    bool (*draft)(struct draft *draft);
    bool widens; /* it is worth converting narrow floats for */
};

/* Each list has the most fused first, and ends with null. */
static const struct form integer_forms[] = {{draft_integer_product}, {draft_integer_pooling}, {0}};
static const struct form weight_only_forms[] = {{draft_weight_only_product, true}, {0}};
static const struct form plain_forms[] = {
    {draft_chained_fold}, {draft_elementwise}, {draft_primitive, true}, {0}};

/* A set of concessions to a primitive that declines. Bit 0 gives up the destinations' wishes, and
 * bit 1 + i reorders slot i. Counting up tries the cheap ones first. */
typedef unsigned concessions;

static concessions concession_for(const struct draft *draft, unsigned arg)
{
    const struct draft_arg *given = &draft->args[arg];

    if (!memory_is_present(&given->natural) || memory_equal(&given->view.memory, &given->natural))
        return 0;
    if (given->written)
        return 1;
    return given->view.buffer->constant && arg != SOURCE ? 0 : 2U << arg;
}

static bool is_narrow_slot(const struct draft *draft, unsigned arg)
{
    return arg < (unsigned)primitive_class_of(draft->desc.kind)->slot_count &&
           !draft->args[arg].written && dtype_is_narrow_float(draft->args[arg].view.memory.dtype);
}

static void settle_layouts(struct draft *draft, concessions granted, bool widens)
{
    for (unsigned i = 0; i < draft->desc.arg_count; i++) {
        const struct draft_arg *arg = &draft->args[i];
        struct memory_desc memory =
            granted & concession_for(draft, i) ? arg->natural : arg->view.memory;
        bool is_constant = !arg->written && arg->view.buffer && arg->view.buffer->constant;

        if (widens && is_narrow_slot(draft, i))
            memory =
                compact_like(memory_is_present(&arg->natural) ? &arg->natural : &memory, RVG_F32);
        draft->desc.args[i] = (struct arg){memory, (arg->written ? ARG_WRITTEN : 0) |
                                                       (is_constant ? ARG_CONSTANT : 0) |
                                                       (arg->is_rectified ? ARG_RECTIFIED : 0)};
    }
    if (widens)
        draft->desc.attributes.accumulation = RVG_ACCUMULATE_F32;
}

static rvg_status negotiate(struct draft *draft, bool portable, bool widens,
                            struct primitive **primitive)
{
    rvg_status status = RVG_UNSUPPORTED;
    concessions possible = 0;

    for (unsigned i = 0; i < draft->desc.arg_count; i++)
        possible |= concession_for(draft, i);
    for (concessions granted = 0; granted <= possible && status == RVG_UNSUPPORTED; granted++)
        if ((granted & possible) == granted) {
            settle_layouts(draft, granted, widens);
            status = find_primitive(draft->lowering, &draft->desc, portable, primitive);
        }
    return status;
}

static rvg_status provide_args(struct draft *draft, struct view *views)
{
    for (unsigned i = 0; i < draft->desc.arg_count; i++) {
        const struct draft_arg *arg = &draft->args[i];
        const struct memory_desc *agreed = &draft->desc.args[i].memory;
        bool as_given = memory_equal(agreed, &arg->view.memory);

        views[i] = arg->view;
        if (arg->written && !(as_given && arg->view.buffer))
            RVG_TRY(new_scratch(draft->lowering, agreed, &views[i]));
        else if (!as_given)
            RVG_TRY(convert_view(draft->lowering, &views[i], agreed));
    }
    return RVG_OK;
}

static rvg_status place_results(struct draft *draft, const struct view *views)
{
    for (unsigned i = 0; i < draft->desc.arg_count; i++) {
        const struct draft_arg *arg = &draft->args[i];
        struct view view = views[i];

        if (!arg->written)
            continue;
        frame_from_space(&arg->frame, &view.memory, &view.memory);
        RVG_TRY(place_tensor(draft->lowering, arg->written, &view));
    }
    for (size_t i = 0; i < draft->member_count; i++)
        if (draft->members[i].base && draft->members[i].is_wanted)
            RVG_TRY(lower_view(draft->lowering, draft->members[i].tensor->producer));
    return RVG_OK;
}

static bool has_narrow_slot(const struct draft *draft)
{
    for (unsigned i = 0; i < draft->desc.arg_count; i++)
        if (is_narrow_slot(draft, i))
            return true;
    return false;
}

static rvg_status commit(struct draft *draft, const struct form *form, bool portable)
{
    struct view views[MAX_ARGS];
    struct primitive *primitive = NULL;
    rvg_status status = negotiate(draft, portable, false, &primitive);

    if (status == RVG_UNSUPPORTED && form->widens && has_narrow_slot(draft))
        status = negotiate(draft, portable, true, &primitive);
    RVG_TRY(status);
    status = provide_args(draft, views);
    if (status != RVG_OK) {
        shared_release(primitive);
        return status;
    }
    RVG_TRY(emit_step(draft->lowering, primitive, views));
    return place_results(draft, views);
}

/* After RVG_UNSUPPORTED, `taken` is how many ops the last and plainest form tried. */
static rvg_status try_forms(struct draft *draft, const struct form *forms, bool portable)
{
    size_t steps_before = draft->lowering->executable->steps.count;
    rvg_status status = RVG_FAIL(RVG_UNSUPPORTED, "no primitive takes its shapes");

    draft->taken = 0;
    for (const struct form *form = forms; form->draft; form++) {
        if (!form->draft(draft))
            continue;
        status = commit(draft, form, portable);
        if (status != RVG_UNSUPPORTED)
            break;
        if (draft->lowering->executable->steps.count != steps_before)
            return RVG_INVALID; /* a plain copy was declined, half way */
    }
    return status;
}

static rvg_status try_ever_fewer(struct draft *draft, const struct form *forms, size_t count)
{
    enum { FEW = 8 };
    rvg_status status;

    draft->op_count = count;
    while ((status = try_forms(draft, forms, false)) == RVG_UNSUPPORTED && draft->taken > 1)
        draft->op_count = draft->taken > FEW ? draft->taken * 3 / 4 : draft->taken - 1;
    return status;
}

/* Each list of forms needs more of the first op's inputs dequantised than the one before. */
static rvg_status try_all_forms(struct draft *draft, size_t count)
{
    enum { WEIGHTS = 1 };
    struct lowering *l = draft->lowering;
    const struct op *op = draft->ops[0];
    bool is_elementwise = op_has_class(op, CLASS_ELEMENTWISE);
    rvg_status status = try_ever_fewer(draft, integer_forms, count);

    for (size_t i = 0; i < op->input_count && status == RVG_UNSUPPORTED; i++)
        if (is_elementwise ? !dequantizes_in_passing(placement_of(l, op->inputs[i])) : i != WEIGHTS)
            RVG_TRY(materialise(l, op->inputs[i]));
    if (status == RVG_UNSUPPORTED)
        status = try_ever_fewer(draft, weight_only_forms, count);
    if (status != RVG_UNSUPPORTED)
        return status;
    if (!is_elementwise)
        RVG_TRY(materialise_inputs(l, op));
    return try_ever_fewer(draft, plain_forms, count);
}

rvg_status lower_fused(struct lowering *l, struct op *const *ops, size_t count, size_t *taken)
{
    struct draft *draft = l->draft;

    draft->ops = ops;
    rvg_status status = try_all_forms(draft, count);

    if (status == RVG_UNSUPPORTED && target_has_rvv(&l->request->target)) {
        log_line(log_of(l), LOG_DECISIONS, "%s runs portable code: %s", op_label(ops[0]).text,
                 rvg_last_error());
        status = try_forms(draft, plain_forms, true);
    }
    *taken = draft->taken;
    return status;
}
