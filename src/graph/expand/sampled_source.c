/* A camera's frame is cast and scaled, and then most of it is dropped by a resize. So a gather goes
 * ahead of the casts and the affine ops before it, and reads their source through the same views. A
 * weighted one can, since an affine op commutes with a mean. */
#include <math.h>

#include "base/dtype.h"
#include "base/tensor_desc.h"
#include "graph/expand/images.h"

enum { LONGEST_WAY = 12, MOST_INPUTS = 5, NO_AXIS = -1 };

/* The ops before a gather, the nearest first. */
struct way {
    int count;
    struct passed {
        const struct op *op;
        int operand_axis; /* of the gather's data, along which its constant varies */
    } ops[LONGEST_WAY];
    struct tensor *source;
};

/* For each axis of a tensor on the way, that of the gather's data. */
struct axis_map {
    int axes[RVG_MAX_RANK];
};

static bool add_up_to_1(const struct tensor *weights)
{
    if (!weights->data || weights->desc.dtype != RVG_F32 ||
        weights->desc.layout == RVG_LAYOUT_STRIDED)
        return false;
    const float *table = rvg_data_bytes(weights->data);
    int64_t taps = weights->desc.dims[0], results = weights->desc.dims[1];

    for (int64_t i = 0; i < results; i++) {
        double sum = 0;

        for (int64_t tap = 0; tap < taps; tap++)
            sum += table[tap * results + i];
        if (!(fabs(sum - 1) < 1e-5))
            return false;
    }
    return true;
}

/* Whether the op picks elements, or each result's weights add up to 1. */
static bool takes_means(const struct op *op)
{
    for (size_t slot = 2; slot < op->input_count; slot += 2)
        if (!add_up_to_1(op->inputs[slot]))
            return false;
    return true;
}

static bool gathers_along(const struct op *op, int axis)
{
    return axis == op->facts.axis || (op->input_count > 3 && axis == op_int(op, "second_axis"));
}

/* From a view's result to its input. A reshape may only add and drop axes of size 1. */
static bool pass_view(const struct op *op, struct axis_map *map)
{
    const rvg_tensor_desc *input = &op->inputs[0]->desc, *result = &op->outputs[0]->desc;
    struct axis_map known = *map;

    for (int axis = 0, own = 0; axis < result->rank; axis++) {
        if (op->kind == OP_StaticTranspose) {
            map->axes[op->facts.order[axis]] = known.axes[axis];
            continue;
        }
        if (result->dims[axis] == 1)
            continue;
        while (own < input->rank && input->dims[own] == 1)
            own++;
        if (own == input->rank || input->dims[own] != result->dims[axis])
            return false;
        map->axes[own++] = known.axes[axis];
    }
    return true;
}

/* The slot of a binary op that is not its constant. */
static size_t varying_slot(const struct op *op)
{
    return op->input_count > 1 && op->inputs[0]->data;
}

/* The constant may vary along one axis, but not along the gathered one. */
static bool pass_binary(const struct op *gather, const struct axis_map *map, struct passed *passed)
{
    const struct op *op = passed->op;
    const struct tensor *x = op->inputs[varying_slot(op)],
                        *constant = op->inputs[!varying_slot(op)];
    int missing = x->desc.rank - constant->desc.rank;

    if (!constant->data || x->desc.dtype != RVG_F32 ||
        !desc_same_shape(&x->desc, &op->outputs[0]->desc) ||
        (op->kind == OP_Divide && varying_slot(op)))
        return false;
    for (int axis = 0; axis < constant->desc.rank; axis++) {
        if (constant->desc.dims[axis] == 1)
            continue;
        if (passed->operand_axis != NO_AXIS || gathers_along(gather, map->axes[missing + axis]))
            return false;
        passed->operand_axis = map->axes[missing + axis];
    }
    return true;
}

static bool pass(const struct op *gather, struct axis_map *map, struct passed *passed)
{
    const struct op *op = passed->op;
    bool is_whole = op->input_count && dtype_bytes(op->inputs[0]->desc.dtype);

    if (op->outputs[0]->desc.dtype != RVG_F32)
        return false;
    switch (op->kind) {
    case OP_StaticReshape:
    case OP_StaticTranspose: return pass_view(op, map);
    case OP_TypeCast: return is_whole;
    case OP_Dequantize:
        return is_whole && gather->kind != OP_Gather && op_string_is(op, "qtype", "per_tensor") &&
               takes_means(gather);
    case OP_Add:
    case OP_Subtract:
    case OP_Multiply:
    case OP_Divide: return pass_binary(gather, map, passed) && takes_means(gather);
    default: return false;
    }
}

/* It ends at an op that is no view. */
static struct way way_to(const struct op *gather)
{
    struct axis_map map = {{0, 1, 2, 3, 4, 5, 6, 7}};
    struct way way = {.source = gather->inputs[0]};
    struct tensor *x = way.source;

    for (int i = 0; i < LONGEST_WAY && x->producer && x->reader_count == 1; i++) {
        way.ops[i] = (struct passed){x->producer, NO_AXIS};
        if (!pass(gather, &map, &way.ops[i]))
            break;
        x = x->producer->inputs[varying_slot(x->producer)];
        if (!op_has_class(way.ops[i].op, CLASS_VIEW)) {
            way.count = i + 1;
            way.source = x;
        }
    }
    return way;
}

bool samples_computed_source(const struct op *op, rvg_ids partition, size_t first_added)
{
    bool is_weighted = op->kind == OP_WeightedGather;

    if ((op->kind != OP_Gather && !is_weighted) || op->inputs[1]->desc.rank != 1 + is_weighted)
        return false;
    struct way way = way_to(op);

    for (int i = 0; i < way.count; i++)
        if (way.ops[i].op->id < first_added && !is_among(partition, way.ops[i].op))
            return false;
    return way.count &&
           (desc_most_elements(&op->outputs[0]->desc) < desc_most_elements(&way.source->desc) ||
            (is_weighted && way.source->desc.dtype != RVG_F32));
}

static struct tensor *repeat_arithmetic(struct expansion *e, struct passed passed, struct tensor *y)
{
    const struct op *op = passed.op;
    rvg_tensor_desc shape = {RVG_F32, y->desc.rank, {1, 1, 1, 1, 1, 1, 1, 1}};

    if (op->kind == OP_Dequantize) {
        y = SUBTRACT(y, term_number(e, (double)op_list_item(op, "zps", 0, 0)));
        return MULTIPLY(y, term_number(e, op_attr(op, "scales")->value.reals[0]));
    }
    if (passed.operand_axis != NO_AXIS)
        shape.dims[passed.operand_axis] = y->desc.dims[passed.operand_axis];
    struct tensor *constant = op->inputs[!varying_slot(op)];

    if (passed.operand_axis != NO_AXIS || constant->desc.rank > shape.rank)
        constant = term_reshape(e, constant, &shape);
    return varying_slot(op) ? term_binary(e, op_kind_name(op), constant, y)
                            : term_binary(e, op_kind_name(op), y, constant);
}

/* The same op on another first input. */
static struct tensor *repeat_on(struct expansion *e, const struct op *op, struct tensor *x)
{
    const rvg_tensor_desc typed = {op->kind == OP_WeightedGather ? RVG_F32 : x->desc.dtype,
                                   RVG_UNKNOWN};
    rvg_id inputs[MOST_INPUTS] = {x->id};

    for (size_t slot = 1; slot < op->input_count; slot++)
        inputs[slot] = op->inputs[slot]->id;
    return term_of(e, (rvg_op_desc){op_kind_name(op), op->name, inputs, op->input_count, op->attrs,
                                    op->attr_count, .output_descs = &typed});
}

void expand_sampler_of_computed(struct expansion *e)
{
    struct way way = way_to(e->op);
    struct tensor *y = way.source;

    for (int i = way.count; i-- > 0;)
        if (op_has_class(way.ops[i].op, CLASS_VIEW))
            y = repeat_on(e, way.ops[i].op, y);
    y = term_cast(e, repeat_on(e, e->op, y), RVG_F32);
    for (int i = way.count; i-- > 0;)
        if (way.ops[i].op->kind != OP_TypeCast && !op_has_class(way.ops[i].op, CLASS_VIEW))
            y = repeat_arithmetic(e, way.ops[i], y);
    e->results[0] = y;
}
