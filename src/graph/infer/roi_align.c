#include "base/dtype.h"
#include "graph/infer/infer.h"

enum { IMAGE_RANK = 4, BOX_COORDINATES = 4, MAX_BINS = 1 << 15, MAX_SAMPLES = 1 << 10 };

static rvg_status check_attributes(const struct op *op)
{
    int64_t samples = op_int(op, "sampling_ratio");
    bool has_sizes = op_attr(op, "sizes")->count == 2;

    for (int i = 0; i < 2; i++) {
        int64_t bins = op_list_item(op, "sizes", i, 0);

        has_sizes = has_sizes && bins >= 1 && bins <= MAX_BINS;
    }
    if (!has_sizes)
        return RVG_FAIL(RVG_INVALID, "'sizes' needs two values from 1 to %d", MAX_BINS);
    if (samples < 0 || samples > MAX_SAMPLES)
        return RVG_FAIL(RVG_INVALID, "'sampling_ratio' is not from 0 to %d", MAX_SAMPLES);
    return RVG_OK;
}

rvg_status infer_roi_align(struct inference *inference)
{
    const struct op *op = inference->op;
    const rvg_tensor_desc *source = inference->source, *boxes = input_desc(inference, 1);
    rvg_tensor_desc *result = inference->outputs;
    rvg_tensor_desc listed = RVG_DESC(RVG_F32, RVG_UNKNOWN, BOX_COORDINATES);

    RVG_TRY(check_attributes(op));
    if (boxes->dtype != RVG_F32 && boxes->dtype != RVG_DTYPE_UNKNOWN)
        return RVG_FAIL(RVG_INVALID, "the boxes are %s, and must be f32",
                        rvg_dtype_name(boxes->dtype));
    RVG_TRY_AT(unify_shapes(&listed, boxes), "the boxes");
    RVG_TRY(check_batch_indices(input_desc(inference, 2), "the images of the boxes", listed.dims));
    if (source->rank == RVG_UNKNOWN)
        return RVG_OK;
    if (source->rank != IMAGE_RANK)
        return RVG_FAIL(RVG_INVALID, "the source is %s, and must have two spatial axes",
                        rvg_desc_format(source).text);
    RVG_TRY(resolve_data_format(inference, IMAGE_RANK));
    RVG_TRY(check_fixed(source->dims[op->facts.axis], "the channels"));
    set_shape(result, source);
    result->dims[0] = listed.dims[0];
    for (int i = 0; i < 2; i++)
        result->dims[op->facts.order[2 + i]] = op_list_item(op, "sizes", i, 0);
    return RVG_OK;
}
