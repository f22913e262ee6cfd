/* A candidate is a form, a number of ops and a set of layout fallbacks. Its cost is the bytes that
 * its copies move, less those that fusing its ops saves. The step is the cheapest candidate that a
 * primitive accepts. A form's shorter steps cost more, so they are listed only after a refusal. */
#include "backend_dnnl/lower/select_step.h"

#include "backend_dnnl/lower/chained_fold.h"
#include "backend_dnnl/lower/conversion.h"
#include "backend_dnnl/lower/describe.h"
#include "backend_dnnl/lower/forms.h"
#include "backend_dnnl/lower/layout_fallbacks.h"
#include "backend_dnnl/lower/steps.h"
#include "backend_dnnl/lower/view_ops.h"
#include "backend_dnnl/quantize/integer_forms.h"
#include "backend_dnnl/quantize/quantized.h"
#include "backend_dnnl/sparse/product.h"

struct form {
    bool (*build)(struct step_builder *builder);
    unsigned barred; /* fallbacks that it never takes, since a plainer form would be better */
};

/* Each list ends with null, and needs more of the first op's inputs dequantised than the last. */
static const struct form integer_forms[] = {{build_integer_pooling, WIDEN},
                                            {build_integer_product, WIDEN},
                                            {build_integer_fold},
                                            {build_weight_only_gather, WIDEN},
                                            {0}};
static const struct form weight_only_forms[] = {{build_weight_only_product}, {0}};
static const struct form sparse_forms[] = {{build_sparse_product, WIDEN}, {0}};
static const struct form plain_forms[] = {{build_chained_fold, WIDEN}, {build_with_post_ops}, {0}};

struct step_candidate {
    const struct form *form;
    size_t op_count;
    double bytes;
    unsigned fallbacks;
    bool was_offered;
};

/* Building takes time, so a step that the builder already holds is kept. */
static bool build(struct step_builder *builder, const struct form *form, size_t op_count)
{
    if (builder->form == form && builder->taken == op_count)
        return true;
    builder->op_count = op_count;
    builder->taken = builder->quantized_inputs = 0;
    builder->form = form->build(builder) ? form : NULL;
    return builder->form;
}

/* A long chain loses a quarter, since each that is offered may cost a search for its registers. */
static size_t shorter_than(size_t op_count)
{
    return op_count > 8 ? op_count * 3 / 4 : op_count - 1;
}

/* Lists the form's longest step of at most `limit` ops, with each subset of its fallbacks. */
static rvg_status list_candidates(struct lowering *l, const struct form *form, size_t limit)
{
    struct step_builder *builder = l->builder;
    struct step_candidate c = {form};
    double saved = 0;

    for (; !build(builder, form, limit); limit = shorter_than(builder->taken))
        if (builder->taken <= 1)
            return RVG_OK;
    unsigned all = layout_fallbacks(builder) & ~form->barred;

    for (c.op_count = 1; c.op_count < builder->taken; c.op_count++) /* a write and a read each */
        saved += 2 * (double)rvg_desc_bytes(&builder->ops[c.op_count - 1]->outputs[0]->desc);
    do {
        c.bytes = select_layouts(builder, c.fallbacks) - saved;
        RVG_TRY(PUSH(&l->arena, l->candidates, c));
    } while ((c.fallbacks = (c.fallbacks - all) & all)); /* the next subset */
    return RVG_OK;
}

static struct step_candidate *cheapest_left(const struct lowering *l)
{
    struct step_candidate *cheapest = NULL;

    FOR_EACH (struct step_candidate, candidate, l->candidates)
        if (!candidate->was_offered && (!cheapest || candidate->bytes < cheapest->bytes))
            cheapest = candidate;
    return cheapest;
}

/* Leaves the chosen step in the builder. It emits nothing. */
static rvg_status select_among(struct lowering *l, const struct form *forms, size_t limit,
                               bool portable, struct primitive **primitive)
{
    l->candidates.count = 0;
    l->builder->form = NULL;
    for (const struct form *form = forms; form->build; form++)
        RVG_TRY(list_candidates(l, form, limit));
    for (struct step_candidate *next; (next = cheapest_left(l));) {
        next->was_offered = true;
        build(l->builder, next->form, next->op_count);
        select_layouts(l->builder, next->fallbacks);
        rvg_status status = find_primitive(l, &l->builder->desc, portable, primitive);

        if (status != RVG_UNSUPPORTED)
            return status;
        if (!next->fallbacks && next->op_count > 1)
            RVG_TRY(list_candidates(l, next->form, shorter_than(next->op_count)));
    }
    return l->candidates.count ? RVG_UNSUPPORTED
                               : RVG_FAIL(RVG_UNSUPPORTED, "no primitive takes its shapes");
}

/* The lists of forms do not compete by cost: one that reads integers computes faster too. */
static rvg_status select_step(struct lowering *l, size_t limit, struct primitive **primitive)
{
    const struct op *op = l->builder->ops[0];
    bool is_elementwise = op_has_class(op, CLASS_ELEMENTWISE);
    rvg_status status = select_among(l, integer_forms, limit, false, primitive);

    for (size_t i = 0; i < op->input_count && status == RVG_UNSUPPORTED; i++)
        if (is_elementwise ? !dequantizes_in_passing(placement_of(l, op->inputs[i]))
                           : i != WEIGHTS_INPUT)
            RVG_TRY(materialise(l, op->inputs[i]));
    if (status == RVG_UNSUPPORTED)
        status = select_among(l, weight_only_forms, limit, false, primitive);
    if (status == RVG_UNSUPPORTED) {
        RVG_TRY(choose_sparse_weights(l->builder));
        status = select_among(l, sparse_forms, limit, false, primitive);
    }
    if (status != RVG_UNSUPPORTED)
        return status;
    if (!is_elementwise)
        RVG_TRY(materialise_inputs(l, op));
    status = select_among(l, plain_forms, limit, false, primitive);
    if (status != RVG_UNSUPPORTED || !target_has_rvv(&l->request->target))
        return status;
    log_line(log_of(l), LOG_DECISIONS, "%s runs portable code: %s", op_label(op).text,
             rvg_last_error());
    return select_among(l, plain_forms, 1, true, primitive);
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

rvg_status lower_fused(struct lowering *l, struct op *const *ops, size_t count, size_t *taken)
{
    struct view views[MAX_ARGS];
    struct primitive *primitive = NULL;

    l->builder->ops = ops;
    RVG_TRY(select_step(l, count, &primitive));
    *taken = l->builder->taken;
    rvg_status status = provide_args(l->builder, views);

    if (status != RVG_OK) {
        shared_release(primitive);
        return status;
    }
    RVG_TRY(emit_step(l, primitive, views));
    return place_results(l->builder, views);
}
