/* A rotary embedding is x * cos + Concat(-high, low) * sin, where `low` and `high` are the halves
 * of x's last axis. With that axis split in two, swapping the halves is a slice that steps
 * backwards, so nothing is copied and the arithmetic is one step. */
#include "backend_dnnl/backend.h"
#include "base/tensor_desc.h"
#include "graph/edit.h"
#include "graph/expand/expansion.h"

enum { SUM, STRAIGHT, CROSSED, CONCAT, NEGATE, HIGH, LOW, PARTS };

struct rotation {
    struct op *ops[PARTS];
    struct tensor *x, *cos, *sin;
};

static bool is_half(const struct op *slice, const struct tensor *x, int which)
{
    if (!slice || slice->inputs[0] != x)
        return false;
    for (int axis = 0; axis < x->desc.rank; axis++) {
        bool is_last = axis == x->desc.rank - 1;
        int64_t size = slice->outputs[0]->desc.dims[axis];

        if (size * (is_last ? 2 : 1) != x->desc.dims[axis] ||
            op_list_item(slice, "starts", axis, 0) != (is_last ? which * size : 0) ||
            op_list_item(slice, "steps", axis, 1) != 1)
            return false;
    }
    return true;
}

static bool swaps_halves(struct op *concat, struct rotation *r)
{
    if (!concat || concat->input_count != 2 ||
        concat->facts.axis != concat->outputs[0]->desc.rank - 1)
        return false;
    r->ops[CONCAT] = concat;
    r->ops[NEGATE] = sole_producer(concat->inputs[0], OP_Negate);
    r->ops[LOW] = sole_producer(concat->inputs[1], OP_Slice);
    if (!r->ops[NEGATE] || !r->ops[LOW])
        return false;
    r->ops[HIGH] = sole_producer(r->ops[NEGATE]->inputs[0], OP_Slice);
    r->x = r->ops[LOW]->inputs[0];
    return is_half(r->ops[LOW], r->x, 0) && is_half(r->ops[HIGH], r->x, 1);
}

static bool spans_last_axis(const struct tensor *table, const rvg_tensor_desc *x)
{
    const rvg_tensor_desc *desc = &table->desc;

    return desc_is_known(desc) && desc->dtype == x->dtype && desc->rank > 0 &&
           desc->dims[desc->rank - 1] == x->dims[x->rank - 1];
}

/* Bits 0 to 2 of `swaps` turn round the operands of the sum and of each product. */
static bool find_rotation(struct op *sum, unsigned swaps, struct rotation *r)
{
    unsigned term = swaps & 1, x_slot = swaps >> 1 & 1, concat_slot = swaps >> 2;
    struct op *straight = sole_producer(sum->inputs[term], OP_Multiply);
    struct op *crossed = sole_producer(sum->inputs[!term], OP_Multiply);

    if (!straight || !crossed)
        return false;
    *r = (struct rotation){{sum, straight, crossed},
                           .cos = straight->inputs[!x_slot],
                           .sin = crossed->inputs[!concat_slot]};
    return swaps_halves(sole_producer(crossed->inputs[concat_slot], OP_Concat), r) &&
           straight->inputs[x_slot] == r->x &&
           desc_same_shape(&r->x->desc, &sum->outputs[0]->desc) &&
           spans_last_axis(r->cos, &r->x->desc) && spans_last_axis(r->sin, &r->x->desc);
}

static bool can_rewrite(const struct partitioning *state, const struct rotation *r)
{
    for (int i = 0; i < PARTS; i++)
        if (r->ops[i]->outputs[0]->desc.dtype != RVG_F32 || !backend_takes(state, r->ops[i]))
            return false;
    return rvg_desc_elements(&r->x->desc) > 0 && r->x->desc.rank < RVG_MAX_RANK;
}

static struct tensor *in_halves(struct expansion *e, struct tensor *x)
{
    rvg_tensor_desc shape = x->desc;

    shape.dims[shape.rank] = shape.dims[shape.rank - 1] / 2;
    shape.dims[shape.rank++ - 1] = 2;
    return term_reshape(e, x, &shape);
}

static struct tensor *swap_halves(struct expansion *e, const struct tensor *halves)
{
    const rvg_tensor_desc *shape = &halves->desc;
    int64_t starts[RVG_MAX_RANK] = {0}, steps[RVG_MAX_RANK] = {0};

    for (int axis = 0; axis < shape->rank; axis++) {
        starts[axis] = axis == shape->rank - 2;
        steps[axis] = starts[axis] ? -1 : 1;
    }
    return term_of(e, (rvg_op_desc){"Slice", RVG_INPUTS(halves->id),
                                    RVG_ATTRS(RVG_INT_ARRAY("starts", starts, shape->rank),
                                              RVG_INT_ARRAY("sizes", shape->dims, shape->rank),
                                              RVG_INT_ARRAY("steps", steps, shape->rank))});
}

static rvg_status add_signs(rvg_graph *graph, struct tensor **tensor)
{
    static const float signs[] = {-1, 1};
    rvg_data *data;

    RVG_TRY(rvg_data_create(&graph->arena.allocator, signs, sizeof signs, &data));
    rvg_status status = graph_add_constant(graph, NULL, &RVG_DESC(RVG_F32, 2, 1), data, tensor);

    rvg_data_release(data);
    return status;
}

static rvg_status rewrite(rvg_graph *graph, const struct rotation *r)
{
    struct expansion *e = &(struct expansion){graph, r->ops[SUM]};
    struct tensor *signs;

    RVG_TRY(add_signs(graph, &signs));
    struct tensor *cos = in_halves(e, r->cos);
    struct tensor *sin = in_halves(e, r->sin);
    struct tensor *x = in_halves(e, r->x);
    struct tensor *crossed = MULTIPLY(MULTIPLY(swap_halves(e, x), sin), signs);
    struct tensor *sum = ADD(MULTIPLY(x, cos), crossed);
    struct tensor *result = term_reshape(e, sum, &r->x->desc);

    RVG_TRY(e->status);
    graph_swap_producers(r->ops[SUM]->outputs[0], result);
    for (int i = 0; i < PARTS; i++)
        graph_remove_op(graph, r->ops[i], sum->producer);
    return RVG_OK;
}

rvg_status address_rotations(struct partitioning *state)
{
    enum { SWAPS = 8 };
    struct rotation rotation;

    FOR_EACH_OP (op, state->graph)
        for (unsigned swaps = 0;
             state->rules && op->kind == OP_Add && !op->removed && swaps < SWAPS; swaps++)
            if (find_rotation(op, swaps, &rotation) && can_rewrite(state, &rotation))
                RVG_TRY_AT(rewrite(state->graph, &rotation), "%s", op_label(op).text);
    return RVG_OK;
}
