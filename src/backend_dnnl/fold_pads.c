/* ONNX's Pad is a concatenation with constant borders on each axis. A window op that reads one can
 * often take the borders as its own padding, which saves a copy of the image. */
#include <math.h>
#include <string.h>

#include "backend_dnnl/backend.h"
#include "base/tensor_desc.h"
#include "base/util.h"
#include "graph/edit.h"
#include "graph/infer/infer.h"
#include "graph/literal.h"

/* An op's window as it would be on the tensor within some borders. */
struct unpadded {
    struct tensor *source;
    struct op_window window;
    struct op *pads[MAX_WINDOW_RANK]; /* the outermost first */
    int count;
};

/* A large border is not folded, and is still a broadcast. */
static bool is_border(const struct tensor *tensor, float fill)
{
    const struct op *producer = tensor->producer;

    return constant_is_filled_with(
        producer && producer->kind == OP_Broadcast ? producer->inputs[0] : tensor, fill);
}

/* -1 for the batch and the channels. */
static int spatial_axis(const struct op *op, int axis)
{
    for (int i = 0; i < op->facts.window.rank; i++)
        if (op->facts.order[2 + i] == axis)
            return i;
    return -1;
}

/* Takes the borders of one axis off the source, if it has any. */
static bool peel(const struct partitioning *state, const struct op *op, float fill,
                 struct unpadded *u)
{
    struct op *pad = u->source->producer;

    if (!pad || pad->kind != OP_Concat || pad->input_count > 3 || !backend_takes(state, pad))
        return false;
    int axis = pad->facts.axis, i = spatial_axis(op, axis);
    size_t middle = pad->input_count > 1 && is_border(pad->inputs[0], fill);
    struct tensor *inner = pad->inputs[middle];

    if (i < 0 || rvg_desc_elements(&inner->desc) <= 0 || inner->desc.dtype != u->source->desc.dtype)
        return false;
    for (size_t slot = middle + 1; slot < pad->input_count; slot++)
        if (!is_border(pad->inputs[slot], fill))
            return false;
    int64_t added = u->source->desc.dims[axis] - inner->desc.dims[axis];
    int64_t before = middle ? pad->inputs[0]->desc.dims[axis] : 0;

    if (added + u->window.pad_begin[i] + u->window.pad_end[i] > INT32_MAX)
        return false;
    u->window.pad_begin[i] += before;
    u->window.pad_end[i] += added - before;
    u->source = inner;
    u->pads[u->count++] = pad;
    return true;
}

static bool find_borders(const struct partitioning *state, const struct op *op, float fill,
                         struct unpadded *u)
{
    *u = (struct unpadded){op->inputs[0], op->facts.window};
    while (u->count < MAX_WINDOW_RANK && peel(state, op, fill, u))
        continue;
    return u->count > 0;
}

/* Rounding up treats padding and data differently, so it must have changed nothing. Each window
 * must also hold some data, since padding alone has no maximum. */
static bool pool_keeps_its_windows(const struct op *op, const struct unpadded *u)
{
    const struct op_window *window = &u->window;

    for (int i = 0; i < window->rank; i++) {
        int axis = (uint8_t)op->facts.order[2 + i];
        int64_t slack = window->pad_begin[i] + u->source->desc.dims[axis] + window->pad_end[i] -
                        window->size[i];

        if (window->dilation[i] != 1 || window->pad_begin[i] >= window->size[i] ||
            window->pad_end[i] >= window->size[i] || slack < 0 ||
            slack / window->stride[i] + 1 != op->outputs[0]->desc.dims[axis])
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

static bool is_never_negative(const struct tensor *tensor)
{
    const struct op *op = tensor->producer;

    return op && (op->kind == OP_ReLU ||
                  (op->kind == OP_Clamp && op_float(op, "min") >= 0 && op_float(op, "max") >= 0));
}

static bool can_take_borders(const struct partitioning *state, const struct op *op,
                             struct unpadded *u)
{
    switch (op->kind) {
    case OP_Convolution: return find_borders(state, op, 0, u);
    case OP_AvgPool:
        return averages_over_whole_windows(op) && find_borders(state, op, 0, u) &&
               pool_keeps_its_windows(op, u);
    case OP_MaxPool:
        return (find_borders(state, op, -INFINITY, u) ||
                (find_borders(state, op, 0, u) && is_never_negative(u->source))) &&
               pool_keeps_its_windows(op, u);
    default: return false;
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

static void remove_pad(rvg_graph *graph, struct op *pad, struct op *heir)
{
    graph_remove_op(graph, pad, heir);
    for (size_t slot = 0; slot < pad->input_count; slot++) {
        struct op *border = pad->inputs[slot]->producer;

        if (border && border->kind == OP_Broadcast && !op_is_read(border))
            graph_remove_op(graph, border, heir);
    }
}

static rvg_status take_borders(rvg_graph *graph, struct op *op, const struct unpadded *u)
{
    RVG_TRY(set_padding(graph, op, &u->window));
    graph_set_input(op, 0, u->source);
    for (int i = 0; i < u->count && !op_is_read(u->pads[i]); i++)
        remove_pad(graph, u->pads[i], op);
    return infer_op(op);
}

rvg_status fold_pads(struct partitioning *state)
{
    struct unpadded unpadded;

    FOR_EACH_OP (op, state->graph)
        if (state->rules && op->output_count && op->input_count &&
            desc_is_known(&op->inputs[0]->desc) && desc_is_known(&op->outputs[0]->desc) &&
            can_take_borders(state, op, &unpadded) && backend_takes(state, op))
            RVG_TRY_AT(take_borders(state->graph, op, &unpadded), "%s", op_label(op).text);
    return RVG_OK;
}
