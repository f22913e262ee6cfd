/* Ops that rank elements, and running sums and products. */
#include "base/dtype.h"
#include "base/util.h"
#include "graph/infer/infer.h"

static rvg_status resolve_own_axis(struct inference *inference)
{
    struct op *op = inference->op;

    set_shape(inference->outputs, inference->source);
    return inference->source->rank == RVG_UNKNOWN
               ? RVG_OK
               : resolve_axis(op_int(op, "axis"), inference->source->rank, &op->facts.axis);
}

rvg_status infer_cumulation(struct inference *inference)
{
    if (dtype_is_float(inference->source->dtype))
        inference->outputs[0].dtype = RVG_F32;
    return resolve_own_axis(inference);
}

/* Gives the first output `k` elements along the axis. An open k or axis is compared as the program
 * runs. */
static rvg_status keep_best(struct inference *inference, int64_t k)
{
    const struct op *op = inference->op;

    RVG_TRY(resolve_own_axis(inference));
    if (inference->source->rank == RVG_UNKNOWN)
        return RVG_OK;
    int64_t length = inference->source->dims[op->facts.axis];

    if (dim_bound(length) > INT32_MAX)
        return RVG_FAIL(RVG_UNSUPPORTED, "the axis has 2^31 elements or more");
    if (!dim_is_open(k) && (k < 0 || (length != RVG_UNKNOWN && k > dim_bound(length))))
        return RVG_FAIL(RVG_INVALID, "it cannot pick %s of the %s elements of its axis",
                        rvg_dims_format(op->dims, k).text, rvg_dims_format(op->dims, length).text);
    inference->outputs[0].dims[op->facts.axis] = k;
    return RVG_OK;
}

rvg_status infer_arg_extreme(struct inference *inference)
{
    inference->outputs[0].dtype = RVG_S64;
    return keep_best(inference, 1);
}

rvg_status infer_top_k(struct inference *inference)
{
    if (inference->op->output_count < 2)
        return RVG_FAIL(RVG_INVALID, "it has two outputs: the values and their indices");
    RVG_TRY(keep_best(inference, op_int(inference->op, "k")));
    inference->outputs[1] = inference->outputs[0];
    inference->outputs[1].dtype = RVG_S64;
    return RVG_OK;
}

static rvg_status check_thresholds(const struct inference *inference)
{
    enum { LIMIT = 2 };

    for (size_t slot = LIMIT; slot < inference->op->input_count; slot++) {
        const rvg_tensor_desc *desc = input_desc(inference, slot);
        bool has_type = slot == LIMIT ? desc->dtype == RVG_S64 : dtype_is_float(desc->dtype);

        if ((desc->dtype && !has_type) || desc->rank > 0)
            return RVG_FAIL(RVG_INVALID, "input %zu is %s, and must be %s", slot,
                            rvg_desc_format(desc).text,
                            slot == LIMIT ? "an s64 scalar" : "a float scalar");
    }
    return RVG_OK;
}

rvg_status infer_suppression(struct inference *inference)
{
    const struct op *op = inference->op;
    rvg_tensor_desc boxes = {.rank = 3, {RVG_UNKNOWN, RVG_UNKNOWN, 4}};
    rvg_tensor_desc scores = {.rank = 3, {RVG_UNKNOWN, RVG_UNKNOWN, RVG_UNKNOWN}};
    int64_t bound = op_int(op, "bound"), *rows = inference->outputs[0].dims;

    if (op->output_count < 2)
        return RVG_FAIL(RVG_INVALID, "it has two outputs: the rows and their count");
    RVG_TRY(check_thresholds(inference));
    RVG_TRY_AT(unify_shapes(&boxes, input_desc(inference, 0)), "the boxes");
    scores.dims[0] = boxes.dims[0];
    scores.dims[2] = boxes.dims[1];
    RVG_TRY_AT(unify_shapes(&scores, input_desc(inference, 1)), "the scores");
    inference->outputs[0] = (rvg_tensor_desc){RVG_S64, 2, {1, 3}};
    inference->outputs[1] = (rvg_tensor_desc){RVG_S64};
    for (int axis = 0; axis < scores.rank && *rows != RVG_UNKNOWN; axis++) {
        int64_t size = dim_bound(scores.dims[axis]);

        if (scores.dims[axis] == RVG_UNKNOWN)
            *rows = RVG_UNKNOWN;
        else
            *rows *= axis == 2 && bound > 0 ? min_of(size, bound) : size;
    }
    return *rows ? RVG_OK : RVG_FAIL(RVG_UNSUPPORTED, "it needs at least one score");
}
