#include "graph/infer/infer.h"

#include <inttypes.h>
#include <string.h>

#include "base/dtype.h"
#include "base/util.h"
#include "graph/edit.h"

static rvg_status infer_outputs(struct op *op)
{
    static const rvg_tensor_desc unknown = {.rank = RVG_UNKNOWN};
    struct inference inference = {op, op->input_count ? &op->inputs[0]->desc : &unknown};
    size_t count = min_of(op->output_count, MAX_INFERRED_OUTPUTS);

    for (size_t i = 0; i < MAX_INFERRED_OUTPUTS; i++)
        inference.outputs[i] = (rvg_tensor_desc){inference.source->dtype, RVG_UNKNOWN};
    rvg_status status = op_schema(op->kind)->infer(&inference);

    RVG_TRY(dims_take_status(op->dims));
    RVG_TRY(status);
    for (size_t i = 0; i < count; i++) {
        RVG_TRY_AT(desc_narrow(&inference.outputs[i], &op->outputs[i]->desc), "output %zu", i);
        op->outputs[i]->desc = inference.outputs[i];
    }
    return RVG_OK;
}

/* What does not fit as formulas may still fit as numbers, so it is not called invalid. */
static rvg_status refuse_open(const struct op *op)
{
    enum { LISTED = 3 };

    for (size_t i = 0; i < op->input_count && i < LISTED; i++)
        rvg_set_error("%s%s %s", rvg_last_error(), i ? "," : "; with open dimensions, it reads",
                      rvg_dims_format_desc(op->dims, &op->inputs[i]->desc).text);
    return RVG_UNSUPPORTED;
}

rvg_status infer_op(struct op *op)
{
    if (!op_is_open(op))
        return infer_outputs(op);
    rvg_status status = op_has_class(op, CLASS_BACKWARD) && !op_has_class(op, CLASS_ELEMENTWISE)
                            ? RVG_FAIL(RVG_UNSUPPORTED, "this gradient needs fixed shapes")
                            : infer_outputs(op);

    return status == RVG_INVALID || status == RVG_UNSUPPORTED ? refuse_open(op) : status;
}

rvg_status check_fixed(int64_t dim, const char *what)
{
    return dim_is_open(dim) ? RVG_FAIL(RVG_UNSUPPORTED, "%s cannot be open", what) : RVG_OK;
}

bool unify_dims(int64_t *dim, int64_t other)
{
    if (*dim == RVG_UNKNOWN)
        *dim = other;
    return other == RVG_UNKNOWN || *dim == other;
}

void set_shape(rvg_tensor_desc *desc, const rvg_tensor_desc *shape)
{
    desc->rank = shape->rank;
    memmove(desc->dims, shape->dims, sizeof desc->dims);
}

rvg_status unify_shapes(rvg_tensor_desc *desc, const rvg_tensor_desc *shape)
{
    rvg_tensor_desc other = {RVG_DTYPE_UNKNOWN};

    set_shape(&other, shape);
    if (desc_narrow(desc, &other) != RVG_OK)
        return RVG_FAIL(RVG_INVALID, "%s and %s differ in shape", rvg_desc_format(desc).text,
                        rvg_desc_format(shape).text);
    return RVG_OK;
}

static int64_t dim_from_end(const rvg_tensor_desc *desc, int back)
{
    return back <= desc->rank ? desc->dims[desc->rank - back] : 1;
}

rvg_status broadcast_shapes(rvg_tensor_desc *shape, const rvg_tensor_desc *other)
{
    rvg_tensor_desc result = {.rank = max_of(shape->rank, other->rank)};

    if (shape->rank == RVG_UNKNOWN || other->rank == RVG_UNKNOWN)
        result.rank = RVG_UNKNOWN;
    for (int back = 1; back <= result.rank; back++) {
        int64_t a = dim_from_end(shape, back), b = dim_from_end(other, back);

        if (a == 1)
            a = b;
        else if (b != 1 && !unify_dims(&a, b))
            return RVG_FAIL(RVG_INVALID, "%s and %s do not broadcast", rvg_desc_format(shape).text,
                            rvg_desc_format(other).text);
        result.dims[result.rank - back] = a;
    }
    set_shape(shape, &result);
    return RVG_OK;
}

rvg_status check_broadcasts_to(const rvg_tensor_desc *shape, const rvg_tensor_desc *target)
{
    bool fits = shape->rank <= target->rank;

    if (target->rank == RVG_UNKNOWN)
        return RVG_OK;
    for (int back = 1; fits && back <= shape->rank; back++) {
        int64_t dim = dim_from_end(shape, back);

        fits = dim == 1 || unify_dims(&dim, dim_from_end(target, back));
    }
    return fits ? RVG_OK
                : RVG_FAIL(RVG_INVALID, "%s does not broadcast to %s", rvg_desc_format(shape).text,
                           rvg_desc_format(target).text);
}

rvg_status resolve_axis(int64_t given, int rank, int *axis)
{
    if (given < -rank || given >= rank)
        return RVG_FAIL(RVG_INVALID, "axis %" PRId64 " is out of range for rank %d", given, rank);
    *axis = given < 0 ? given + rank : given;
    return RVG_OK;
}

rvg_status resolve_data_format(struct inference *inference, int min_rank)
{
    struct op_facts *facts = &inference->op->facts;
    int rank = inference->source->rank;
    bool channels_last = rank == 1 || op_string_is(inference->op, "data_format", "NXC");

    if (rank < min_rank)
        return RVG_FAIL(RVG_INVALID, "the input is %s, and needs a rank of at least %d",
                        rvg_desc_format(inference->source).text, min_rank);
    facts->axis = channels_last ? rank - 1 : 1;
    facts->order[1] = facts->axis;
    for (int axis = 2; axis < rank; axis++)
        facts->order[axis] = axis - channels_last;
    return RVG_OK;
}

rvg_status check_vectors(const struct inference *inference, size_t first, int64_t length)
{
    for (size_t slot = first; slot < inference->op->input_count; slot++) {
        const rvg_tensor_desc *desc = input_desc(inference, slot);

        if (desc->rank != RVG_UNKNOWN && (desc->rank != 1 || !unify_dims(&length, desc->dims[0])))
            return RVG_FAIL(RVG_INVALID,
                            "input %zu is %s, and must hold one value for each of %s channels",
                            slot, rvg_desc_format(desc).text,
                            rvg_dims_format(inference->op->dims, length).text);
    }
    return RVG_OK;
}

rvg_status common_dtype(const struct inference *inference, size_t first, rvg_dtype *dtype)
{
    *dtype = input_desc(inference, first)->dtype;
    for (size_t slot = first + 1; slot < inference->op->input_count; slot++) {
        rvg_dtype other = input_desc(inference, slot)->dtype;

        if (*dtype == RVG_DTYPE_UNKNOWN || other == RVG_DTYPE_UNKNOWN)
            *dtype = RVG_DTYPE_UNKNOWN;
        else if (other != *dtype && !(dtype_is_float(other) && dtype_is_float(*dtype)))
            return RVG_FAIL(RVG_INVALID, "its inputs mix %s and %s", rvg_dtype_name(*dtype),
                            rvg_dtype_name(other));
        else if (other != *dtype)
            *dtype = RVG_F32;
    }
    return RVG_OK;
}

rvg_dtype declared_float(const struct inference *inference, size_t slot, rvg_dtype usual)
{
    const struct op *op = inference->op;

    return slot < op->output_count && dtype_is_float(op->outputs[slot]->desc.dtype)
               ? op->outputs[slot]->desc.dtype
               : usual;
}

void allow_declared_float(struct inference *inference)
{
    if (dtype_is_float(inference->outputs[0].dtype))
        inference->outputs[0].dtype = declared_float(inference, 0, inference->outputs[0].dtype);
}
