/* A convolution or pooling that reads a Pad can often take the borders as its own padding, which
 * saves a copy of the image. */
#include <math.h>
#include <string.h>

#include "base/tensor_desc.h"
#include "base/util.h"
#include "graph/edit.h"
#include "graph/infer/infer.h"
#include "graph/literal.h"
#include "graph/passes/pass.h"

enum { FIRST_SPATIAL = 2 };

static bool fills_with(const struct op *pad, float fill)
{
    return op_string_is(pad, "mode", "constant") &&
           (pad->input_count > 1 ? constant_is_filled_with(pad->inputs[1], fill) : fill == 0);
}

/* Adds the borders to the op's window. False if the batch or the channels have any. */
static bool add_borders(const struct op *op, const struct op *pad, struct op_window *window)
{
    for (int i = 0; i < FIRST_SPATIAL + window->rank; i++) {
        int64_t before = op_list_item(pad, "pads_begin", op->facts.order[i], 0);
        int64_t after = op_list_item(pad, "pads_end", op->facts.order[i], 0);
        int spatial = i - FIRST_SPATIAL;

        if (spatial < 0) {
            if (before || after)
                return false;
            continue;
        }
        window->pad_begin[spatial] += before;
        window->pad_end[spatial] += after;
        if (window->pad_begin[spatial] + window->pad_end[spatial] > INT32_MAX)
            return false;
    }
    return true;
}

/* Rounding up treats padding and data differently, so it must have changed nothing. Each window
 * must also hold some data, since padding alone has no maximum. */
static bool pool_keeps_its_windows(const struct op *op, const struct tensor *source,
                                   const struct op_window *window)
{
    for (int i = 0; i < window->rank; i++) {
        int axis = (uint8_t)op->facts.order[FIRST_SPATIAL + i];
        int64_t slack =
            window->pad_begin[i] + source->desc.dims[axis] + window->pad_end[i] - window->size[i];

        if (dim_is_open(source->desc.dims[axis]) || window->dilation[i] != 1 ||
            window->pad_begin[i] >= window->size[i] || window->pad_end[i] >= window->size[i] ||
            slack < 0 || slack / window->stride[i] + 1 != op->outputs[0]->desc.dims[axis])
            return false;
    }
    return true;
}

static bool averages_over_whole_windows(const struct op *op)
{
    const struct op_window *window = &op->facts.window;

    for (int i = 0; op_int(op, "exclude_pad") && i < window->rank; i++)
        if (window->pad_begin[i] || window->pad_end[i])
            return false;
    return true;
}

/* It looks through Pads that fill with 0. */
static bool is_never_negative(const struct tensor *tensor)
{
    const struct op *op = tensor->producer;

    while (op && op->kind == OP_Pad && fills_with(op, 0))
        op = op->inputs[0]->producer;
    return op && (op->kind == OP_ReLU ||
                  (op->kind == OP_Clamp && op_float(op, "min") >= 0 && op_float(op, "max") >= 0));
}

/* Whether the op, with `window`, gives the same on the Pad's input. */
static bool is_exact(const struct op *op, const struct op *pad, const struct op_window *window)
{
    const struct tensor *source = pad->inputs[0];

    switch (op->kind) {
    case OP_Convolution: return fills_with(pad, 0);
    case OP_AvgPool:
        return fills_with(pad, 0) && averages_over_whole_windows(op) &&
               pool_keeps_its_windows(op, source, window);
    default:
        return (fills_with(pad, -INFINITY) || (fills_with(pad, 0) && is_never_negative(source))) &&
               pool_keeps_its_windows(op, source, window);
    }
}

static rvg_status set_padding(rvg_graph *graph, struct op *op, const struct op_window *window)
{
    const rvg_attr changes[] = {
        {"pads_begin", RVG_ATTR_INTS, window->rank, .value.integers = window->pad_begin},
        {"pads_end", RVG_ATTR_INTS, window->rank, .value.integers = window->pad_end},
        RVG_STRING("auto_pad", "None"),
        RVG_STRING("rounding_type", "floor"),
        RVG_INT("exclude_pad", false),
    };
    rvg_attr attrs[MAX_OP_ATTRS];

    memcpy(attrs, op->attrs, op->attr_count * sizeof *attrs);
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        const rvg_attr *old = op_attr(op, changes[i].name);

        if (old)
            attrs[old - op->attrs] = changes[i];
    }
    return op_copy_attrs(&graph->arena, op, attrs);
}

static rvg_status take_borders(struct partitioning *state, struct op *op)
{
    for (struct op *pad; (pad = op->inputs[0]->producer) && pad->kind == OP_Pad;) {
        struct op_window window = op->facts.window;

        if (desc_most_elements(&pad->inputs[0]->desc) <= 0 || !add_borders(op, pad, &window) ||
            !is_exact(op, pad, &window) || !backend_takes(state, pad) || !backend_takes(state, op))
            break;
        RVG_TRY(set_padding(state->graph, op, &window));
        graph_set_input(op, 0, pad->inputs[0]);
        if (!op_is_read(pad))
            graph_remove_op(state->graph, pad, op);
        RVG_TRY(infer_op(op));
    }
    return RVG_OK;
}

rvg_status fold_pads(struct partitioning *state)
{
    FOR_EACH_OP (op, state->graph)
        if ((op->kind == OP_Convolution || op->kind == OP_AvgPool || op->kind == OP_MaxPool) &&
            desc_is_known(&op->inputs[0]->desc) && desc_is_known(&op->outputs[0]->desc))
            RVG_TRY_AT(take_borders(state, op), "%s", op_label(op).text);
    return RVG_OK;
}
