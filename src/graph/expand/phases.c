/* Spread windows, phase by phase: see images.h. */
#include "base/tensor_desc.h"
#include "base/util.h"
#include "graph/expand/images.h"

/* Up to this many phases, a step for each is better than a copy that sorts merged ones. */
enum { MOST_SEPARATE_PHASES = 16 };

struct weave {
    phase_function *compute;
    const void *context;
    struct op_window window;
    int64_t groups;
    bool merges[MAX_WINDOW_RANK];
    rvg_tensor_desc result;
    struct phase phase;
    int axis;          /* the spatial axis whose phases are being made */
    int64_t remainder; /* of its next phase */
};

static int64_t remainders_along(const struct weave *weave, int axis)
{
    int64_t results = weave->result.dims[FIRST_SPATIAL + axis], stride = weave->window.stride[axis];

    return dim_is_open(results) ? stride : min_of(stride, results);
}

/* Without dilation, phases read the same inputs until they have a tap less, or pass a stride. */
static int64_t merged_from(const struct weave *weave, int axis, int64_t remainder)
{
    int64_t stride = weave->window.stride[axis], longer = weave->window.size[axis] % stride;
    int64_t tap = (remainder + weave->window.pad_begin[axis]) % stride;

    if (!weave->merges[axis])
        return 1;
    return min_of((tap < longer ? longer : stride) - tap,
                  remainders_along(weave, axis) - remainder);
}

static int64_t phases_along(const struct weave *weave, int axis)
{
    int64_t count = 0;

    if (!weave->merges[axis])
        return remainders_along(weave, axis);
    for (int64_t remainder = 0; remainder < remainders_along(weave, axis); count++)
        remainder += merged_from(weave, axis, remainder);
    return count;
}

/* Tap k takes input i to result i * stride + k * dilation - pad_begin. Later taps read earlier
 * inputs, so the taps are listed backwards. */
static struct phase_axis next_phase(rvg_dims *dims, const struct weave *weave)
{
    const struct op_window *window = &weave->window;
    int axis = weave->axis;
    int64_t stride = window->stride[axis], dilation = window->dilation[axis];
    int64_t period = stride / greatest_common_divisor(stride, dilation),
            position = weave->remainder + window->pad_begin[axis];
    int64_t rounded_up = dim_add(dims, weave->result.dims[FIRST_SPATIAL + axis], stride - 1);
    struct phase_axis phase = {dim_divide(dims, rounded_up, stride),
                               merged_from(weave, axis, weave->remainder),
                               .dilation = period * dilation / stride};

    for (int64_t tap = window->size[axis] - 1; tap >= max_of(window->size[axis] - period, 0); tap--)
        if ((position - tap * dilation) % stride == 0) {
            phase.taps = (struct stretch){tap, tap / period + 1, -period};
            phase.first_input = (position - tap * dilation) / stride;
        }
    return phase;
}

/* Takes `merged` phases out of the channels, onto a new axis after `axis`. */
static struct tensor *unmerge(struct expansion *e, struct tensor *x, int axis, int64_t groups,
                              int64_t merged)
{
    rvg_tensor_desc shape = {x->desc.dtype, x->desc.rank + 1};

    if (merged > 1) {
        x = term_part_axis(e, term_part_axis(e, x, 1, groups), 2, merged);
        return term_join_axes(e, term_move_axis(e, x, 2, axis + 2), 1);
    }
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i == axis + 1 ? 1 : x->desc.dims[i - (i > axis)];
    return term_reshape(e, x, &shape);
}

static struct tensor *weave_from(struct expansion *e, struct weave weave);

/* With an axis after the phase's own, along which its neighbours join it. */
static struct tensor *phase_part(struct expansion *e, void *context, int64_t index)
{
    struct weave *outer = context, inner = *outer;
    struct phase_axis along = next_phase(e->op->dims, outer);
    int axis = FIRST_SPATIAL + outer->axis;

    (void)index;
    outer->remainder += along.merged;
    inner.phase.axes[inner.axis++] = along;
    inner.phase.shape.dims[1] *= along.merged;
    inner.phase.shape.dims[axis] = along.count;
    inner.phase.has_taps &= along.taps.count > 0;
    struct tensor *part = weave_from(e, inner);

    if (outer->window.stride[outer->axis] == 1 || e->status != RVG_OK)
        return part;
    return unmerge(e, part, axis, outer->groups, along.merged);
}

static struct tensor *weave_from(struct expansion *e, struct weave weave)
{
    if (weave.axis == weave.window.rank)
        return weave.compute(e, weave.context, &weave.phase);
    int axis = FIRST_SPATIAL + weave.axis;

    weave.remainder = 0;
    struct tensor *woven =
        term_concat(e, axis + 1, phases_along(&weave, weave.axis), phase_part, &weave);

    if (weave.window.stride[weave.axis] == 1)
        return woven;
    return term_slice(e, term_join_axes(e, woven, axis), axis,
                      (struct stretch){0, weave.result.dims[axis], 1});
}

/* With channels last and one group, the merged phases of the last axis lie as the result needs
 * them, and so do those of an axis that has only single inputs after it. A single input can have
 * any stride. With the largest, no product is spent on padding. */
static int64_t plan_phases(struct weave *weave, const rvg_tensor_desc *input)
{
    struct op_window *window = &weave->window;
    bool is_in_place = weave->groups == 1;
    int64_t phases = 1;

    for (int axis = window->rank; axis-- > 0;) {
        bool can_merge = weave->groups && window->dilation[axis] == 1;
        bool is_single = input->dims[FIRST_SPATIAL + axis] == 1;
        int64_t reach = weave->result.dims[FIRST_SPATIAL + axis] + window->pad_begin[axis];

        if (is_single)
            window->stride[axis] = can_merge && is_in_place ? max_of(window->size[axis], reach) : 1;
        weave->merges[axis] = can_merge && (is_in_place || phases * remainders_along(weave, axis) >
                                                               MOST_SEPARATE_PHASES);
        is_in_place &= is_single;
        phases *= phases_along(weave, axis);
    }
    return phases;
}

struct tensor *term_phases(struct expansion *e, const struct tensor *input, int64_t groups,
                           phase_function *compute, const void *context)
{
    rvg_tensor_desc result = image_result(e->op);
    struct weave weave = {compute, context,          e->op->facts.window,
                          groups,  .result = result, .phase = {.shape = result}};

    weave.phase.has_taps = desc_most_elements(&input->desc) > 0 && desc_most_elements(&result) > 0;
    if (!weave.phase.has_taps)
        return compute(e, context, &weave.phase);
    return expansion_allows(e, plan_phases(&weave, &input->desc), "phases") ? weave_from(e, weave)
                                                                            : e->op->inputs[0];
}
