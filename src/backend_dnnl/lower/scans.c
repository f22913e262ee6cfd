/* A row of a sequence is a view that advances with each turn. A state has two slots: a turn reads
 * one and writes the other, so it is never copied between turns, nor overwritten while it is read.
 */
#include "backend_dnnl/lower/scans.h"

#include <string.h>

#include "backend_dnnl/lower/steps.h"
#include "backend_dnnl/quantize/quantized.h"
#include "base/util.h"
#include "graph/infer/infer.h"

/* The scan whose body is being lowered. */
struct open_scan {
    size_t first_step;
    /* For each output of its end: where that will be, and where a turn writes to it. */
    struct view results[MAX_INFERRED_OUTPUTS], destinations[MAX_INFERRED_OUTPUTS];
};

/* Moves the view on by `stride` elements with each turn. */
static rvg_status set_advancing(struct lowering *l, struct view *view, int64_t stride,
                                bool alternates)
{
    struct buffer *whole = view->buffer;

    RVG_TRY(NEW(&l->arena, view->buffer, 1));
    *view->buffer = (struct buffer){
        whole->space,    whole->index,
        whole->constant, whole->bytes,
        .whole = whole,  .advance = {stride * dtype_bytes(view->memory.dtype), alternates}};
    return RVG_OK;
}

/* From a sequence to its row in each turn. */
static rvg_status take_row(struct lowering *l, const struct op *scan, struct view *view)
{
    const struct memory_desc sequence = view->memory;
    int64_t stride = sequence.strides[0];

    view->memory = (struct memory_desc){sequence.dtype, sequence.rank - 1};
    for (int axis = 1; axis < sequence.rank; axis++) {
        memory_set_dim(&view->memory, axis - 1, memory_dim(&sequence, axis));
        view->memory.strides[axis - 1] = sequence.strides[axis];
    }
    if (!op_int(scan, "reverse"))
        return set_advancing(l, view, stride, false);
    int64_t last = dim_add(dims_of(l), op_int(scan, "turns"), -1);

    view->offset = dim_add(dims_of(l), view->offset, dim_multiply(dims_of(l), last, stride));
    return set_advancing(l, view, -stride, false);
}

static rvg_status begin_state(struct lowering *l, const struct op *begin, size_t index)
{
    struct memory_desc memory = row_major(begin->outputs[index]);
    int64_t turns = op_int(begin, "turns");
    int64_t slot = round_up(memory_elements(&memory), RVG_ALIGNMENT / dtype_bytes(memory.dtype));
    int64_t pairs = dim_divide(dims_of(l), turns, 2);
    int64_t last_slot = dim_subtract(dims_of(l), turns, dim_multiply(dims_of(l), pairs, 2));
    struct view *next = &l->scan->destinations[index], now;

    RVG_TRY(new_scratch(l, &memory, &now));
    now.buffer->bytes = 2 * slot * dtype_bytes(memory.dtype);
    RVG_TRY(emit_copy(l, PRIMITIVE_REORDER, &placement_of(l, begin->inputs[index])->view, &now));
    l->scan->results[index] =
        (struct view){now.buffer, dim_multiply(dims_of(l), last_slot, slot), memory};
    *next = (struct view){now.buffer, slot, memory};
    RVG_TRY(set_advancing(l, next, -slot, true));
    RVG_TRY(set_advancing(l, &now, slot, true));
    return place_tensor(l, begin->outputs[index], &now);
}

static rvg_status begin_stacking(struct lowering *l, const struct op *end, size_t index)
{
    struct memory_desc memory = row_major(end->outputs[index]);
    struct view *stack = &l->scan->results[index];

    *stack = placement_of(l, end->outputs[index])->preferred_view;
    if (!stack->buffer)
        RVG_TRY(new_scratch(l, &memory, stack));
    l->scan->destinations[index] = *stack;
    return take_row(l, end, &l->scan->destinations[index]);
}

rvg_status lower_scan_begin(struct lowering *l, const struct op *op)
{
    size_t states = op_int(op, "states");
    const struct op *end = op;

    while (end->kind != OP_ScanEnd)
        end = end->next;
    RVG_TRY(NEW(&l->arena, l->scan, 1));
    RVG_TRY(materialise_inputs(l, op));
    for (size_t i = 0; i < states; i++)
        RVG_TRY(begin_state(l, op, i));
    for (size_t i = states; i < op->input_count; i++) {
        struct view row = placement_of(l, op->inputs[i])->view;

        RVG_TRY(take_row(l, op, &row));
        RVG_TRY(place_tensor(l, op->outputs[i], &row));
    }
    for (size_t i = states; i < end->input_count; i++)
        RVG_TRY(begin_stacking(l, end, i));
    for (size_t i = 0; i < end->input_count; i++)
        placement_of(l, end->inputs[i])->preferred_view = l->scan->destinations[i];
    l->scan->first_step = l->executable->steps.count;
    return RVG_OK;
}

/* Whether turns differ in what the step does. If so, they differ in the scratch that it writes. */
static bool mark_varying(const struct lowering *l, const struct step *step)
{
    bool varies = false;

    for (unsigned i = 0; i < step_arg_count(step); i++)
        varies |= step->args[i].advance.bytes || (step->args[i].space == SPACE_SCRATCH &&
                                                  l->scratch.items[step->args[i].index]->varies);
    for (unsigned i = 0; varies && i < step_arg_count(step); i++)
        if (step->args[i].space == SPACE_SCRATCH &&
            step->primitive->plan.desc->args[i].flags & ARG_WRITTEN)
            l->scratch.items[step->args[i].index]->varies = true;
    return varies;
}

/* Steps that are the same in all turns, such as one that converts weights, move ahead of the scan.
 * Later ops can then rely on their results even if there is no turn. */
static void hoist_invariants(struct lowering *l)
{
    struct step *steps = l->executable->steps.items;
    size_t *first = &l->scan->first_step;

    for (size_t index = *first; index < l->executable->steps.count; index++) {
        struct step step = steps[index];

        if (mark_varying(l, &step))
            continue;
        memmove(&steps[*first + 1], &steps[*first], (index - *first) * sizeof step);
        steps[(*first)++] = step;
    }
}

rvg_status lower_scan_end(struct lowering *l, const struct op *op)
{
    struct open_scan *scan = l->scan;
    struct executable *executable = l->executable;

    RVG_TRY(materialise_inputs(l, op));
    for (size_t i = 0; i < op->input_count; i++)
        RVG_TRY(emit_copy(l, PRIMITIVE_REORDER, &placement_of(l, op->inputs[i])->view,
                          &scan->destinations[i]));
    hoist_invariants(l);
    if (scan->first_step < executable->steps.count)
        executable->steps.items[scan->first_step].scan =
            (rvg_scan_info){executable->steps.count - scan->first_step, op_int(op, "turns")};
    for (size_t i = 0; i < op->output_count; i++)
        RVG_TRY(place_tensor(l, op->outputs[i], &scan->results[i]));
    return RVG_OK;
}
