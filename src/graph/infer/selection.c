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

/* An open k is compared with the axis as the program runs. */
rvg_status infer_top_k(struct inference *inference)
{
    const struct op *op = inference->op;
    rvg_tensor_desc *values = &inference->outputs[0], *indices = &inference->outputs[1];
    int64_t k = op_int(op, "k");

    if (op->output_count < 2)
        return RVG_FAIL(RVG_INVALID, "it has two outputs: the values and their indices");
    indices->dtype = RVG_S64;
    RVG_TRY(resolve_own_axis(inference));
    if (values->rank == RVG_UNKNOWN)
        return RVG_OK;
    int64_t length = values->dims[op->facts.axis];

    if (!dim_is_open(k) && (k < 0 || (length != RVG_UNKNOWN && k > dim_bound(length))))
        return RVG_FAIL(RVG_INVALID, "k is %s, and the axis has %s elements",
                        rvg_dims_format(op->dims, k).text, rvg_dims_format(op->dims, length).text);
    values->dims[op->facts.axis] = k;
    set_shape(indices, values);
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
