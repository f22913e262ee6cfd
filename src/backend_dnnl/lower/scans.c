/* A row of a sequence is a view that advances with each turn. A state has two slots: a turn reads
 * one and writes the other, so it is never copied between turns, nor overwritten while it is read.
 */
#include "backend_dnnl/lower/scans.h"

#include <string.h>

#include "backend_dnnl/lower/steps.h"
#include "backend_dnnl/quantize/quantized.h"
#include "base/util.h"
#include "graph/scan.h"

/* What a tensor was before a scan that reads it. */
struct outer_tensor {
    const struct tensor *tensor;
    struct placement placement;
};

/* The scan whose body is being lowered. */
struct open_scan {
    const struct op *begin, *end;
    size_t first_step, state_count;
    /* For each output of its end: where that will be, and where a turn writes to it. */
    struct view *results, *destinations;
    VEC(struct outer_tensor) outer_tensors;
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

static rvg_status copy_tensor(struct lowering *l, const struct tensor *tensor,
                              const struct view *to)
{
    return emit_copy(l, PRIMITIVE_REORDER, &placement_of(l, tensor)->view, to);
}

static rvg_status begin_state(struct lowering *l, size_t index)
{
    const struct op *begin = l->scan->begin;
    struct memory_desc memory = row_major(begin->inputs[index]);
    int64_t turns = op_int(begin, "turns");
    int64_t slot = round_up(memory_elements(&memory), RVG_ALIGNMENT / dtype_bytes(memory.dtype));
    int64_t pairs = dim_divide(dims_of(l), turns, 2);
    int64_t last_slot = dim_subtract(dims_of(l), turns, dim_multiply(dims_of(l), pairs, 2));
    struct view *next = &l->scan->destinations[index], now;

    RVG_TRY(new_scratch(l, &memory, &now));
    now.buffer->bytes = 2 * slot * dtype_bytes(memory.dtype);
    RVG_TRY(copy_tensor(l, begin->inputs[index], &now));
    l->scan->results[index] =
        (struct view){now.buffer, dim_multiply(dims_of(l), last_slot, slot), memory};
    *next = (struct view){now.buffer, slot, memory};
    RVG_TRY(set_advancing(l, next, -slot, true));
    RVG_TRY(set_advancing(l, &now, slot, true));
    return place_tensor(l, after_token(begin->outputs)[index], &now);
}

/* A conditional scan may end in either slot, so each turn also copies its states to one place. */
static bool keeps_apart(const struct open_scan *scan, size_t state)
{
    return op_int(scan->begin, "conditional") && scan->end->outputs[state]->readers;
}

static rvg_status begin_kept_state(struct lowering *l, size_t index)
{
    struct view *result = &l->scan->results[index];

    RVG_TRY(new_scratch(l, &result->memory, result));
    return copy_tensor(l, l->scan->begin->inputs[index], result);
}

/* Steps pack or convert a constant once, so one whose rows are taken in turn must be copied. */
static rvg_status begin_sequence(struct lowering *l, size_t index)
{
    const struct op *begin = l->scan->begin;
    struct view row = placement_of(l, begin->inputs[index])->view;

    if (row.buffer->constant) {
        struct memory_desc memory = row_major(begin->inputs[index]);

        RVG_TRY(new_scratch(l, &memory, &row));
        RVG_TRY(copy_tensor(l, begin->inputs[index], &row));
    }
    RVG_TRY(take_row(l, begin, &row));
    return place_tensor(l, after_token(begin->outputs)[index], &row);
}

static rvg_status begin_stacking(struct lowering *l, size_t index)
{
    const struct tensor *tensor = l->scan->end->outputs[index];
    struct memory_desc memory = row_major(tensor);
    struct view *stack = &l->scan->results[index];

    *stack = placement_of(l, tensor)->preferred_view;
    if (!stack->buffer || dim_stage(dims_of(l), stack->offset) > l->stage)
        RVG_TRY(new_scratch(l, &memory, stack));
    l->scan->destinations[index] = *stack;
    return take_row(l, l->scan->begin, &l->scan->destinations[index]);
}

/* The body may put a quantised tensor into memory, which later ops cannot rely on: there may be no
 * turn. */
static rvg_status list_outer_tensors(struct lowering *l, struct open_scan *scan)
{
    for (const struct op *op = scan->begin->next; op != scan->end->next; op = op->next)
        for (size_t i = 0; i < op->input_count; i++) {
            const struct placement *placement = placement_of(l, op->inputs[i]);

            if (placement->quantized)
                RVG_TRY(PUSH(&l->arena, scan->outer_tensors,
                             (struct outer_tensor){op->inputs[i], *placement}));
        }
    return RVG_OK;
}

static rvg_status open_scan(struct lowering *l, const struct op *begin)
{
    const struct op *end = scan_end_of(begin);

    if (l->scan)
        return RVG_FAIL(RVG_UNSUPPORTED, "a recurrent layer of several steps cannot be in a scan");
    RVG_TRY(NEW(&l->arena, l->scan, 1));
    *l->scan = (struct open_scan){begin, end, .state_count = op_int(begin, "states")};
    RVG_TRY(NEW(&l->arena, l->scan->results, end->output_count));
    RVG_TRY(NEW(&l->arena, l->scan->destinations, end->output_count));
    RVG_TRY(materialise_inputs(l, begin));
    return list_outer_tensors(l, l->scan);
}

/* The step is a copy. The execution knows it by its destination; see SPACE_EXTENTS. */
static rvg_status emit_condition(struct lowering *l, const struct tensor *condition)
{
    struct view to = {&l->extents, 0, row_major(condition)};

    to.memory.dtype = RVG_S64;
    return copy_tensor(l, condition, &to);
}

rvg_status lower_scan_begin(struct lowering *l, const struct op *op)
{
    RVG_TRY(open_scan(l, op));
    struct open_scan *scan = l->scan;

    for (size_t i = 0; i < op->input_count; i++)
        RVG_TRY((i < scan->state_count ? begin_state : begin_sequence)(l, i));
    for (size_t i = 0; i < scan->end->output_count; i++) {
        if (i >= scan->state_count)
            RVG_TRY(begin_stacking(l, i));
        else if (keeps_apart(scan, i))
            RVG_TRY(begin_kept_state(l, i));
        placement_of(l, after_token(scan->end->inputs)[i])->preferred_view = scan->destinations[i];
    }
    scan->first_step = l->executable->steps.count;
    return op_int(op, "conditional") ? emit_condition(l, after_token(op->outputs)[0]) : RVG_OK;
}

static bool writes(const struct step *step, unsigned arg)
{
    return step->primitive->plan.desc->args[arg].flags & ARG_WRITTEN;
}

/* Whether turns differ in what the step reads, or in the memory that it writes. */
static bool varies(const struct lowering *l, const struct step *step)
{
    for (unsigned i = 0; i < step_arg_count(step); i++)
        if (step->args[i].advance.bytes ||
            (writes(step, i) && step->args[i].space != SPACE_SCRATCH) ||
            (step->args[i].space == SPACE_SCRATCH && l->scratch.items[step->args[i].index]->varies))
            return true;
    return false;
}

/* Whether it has marked more scratch. */
static bool mark_varying(const struct lowering *l, const struct step *step)
{
    bool has_marked = false;

    for (unsigned i = 0; i < step_arg_count(step); i++) {
        if (step->args[i].space != SPACE_SCRATCH || !writes(step, i))
            continue;
        has_marked |= !l->scratch.items[step->args[i].index]->varies;
        l->scratch.items[step->args[i].index]->varies = true;
    }
    return has_marked;
}

/* Steps that are the same in all turns, such as one that converts weights, move ahead of the scan.
 * One stays if a later step changes its result in place, as a scatter does with its copy. */
static void hoist_invariants(struct lowering *l)
{
    struct step *steps = l->executable->steps.items;
    size_t *first = &l->scan->first_step, end = l->executable->steps.count;

    for (bool has_marked = true; has_marked;) {
        has_marked = false;
        for (size_t index = *first; index < end; index++)
            has_marked |= varies(l, &steps[index]) && mark_varying(l, &steps[index]);
    }
    for (size_t index = *first; index < end; index++) {
        struct step step = steps[index];

        if (varies(l, &step))
            continue;
        memmove(&steps[*first + 1], &steps[*first], (index - *first) * sizeof step);
        steps[(*first)++] = step;
    }
}

static void close_scan(struct lowering *l)
{
    struct open_scan *scan = l->scan;
    struct executable *executable = l->executable;
    int64_t turns = op_int(scan->begin, "turns");

    if (dim_bound(turns) > 1)
        hoist_invariants(l);
    while (!dim_bound(turns) && executable->steps.count > scan->first_step)
        shared_release(executable->steps.items[--executable->steps.count].primitive);
    if (scan->first_step < executable->steps.count)
        executable->steps.items[scan->first_step].scan =
            (rvg_scan_info){executable->steps.count - scan->first_step, turns};
    FOR_EACH (const struct outer_tensor, outer, scan->outer_tensors)
        *placement_of(l, outer->tensor) = outer->placement;
    l->scan = NULL;
}

rvg_status lower_scan_end(struct lowering *l, const struct op *op)
{
    const struct open_scan *scan = l->scan;

    for (size_t i = 0; i < op->output_count; i++) {
        RVG_TRY(emit_values(l, after_token(op->inputs)[i], NULL, &scan->destinations[i]));
        if (i < scan->state_count && keeps_apart(scan, i))
            RVG_TRY(emit_copy(l, PRIMITIVE_REORDER, &scan->destinations[i], &scan->results[i]));
    }
    close_scan(l);
    for (size_t i = 0; i < op->output_count; i++)
        RVG_TRY(place_tensor(l, op->outputs[i], &scan->results[i]));
    return RVG_OK;
}
