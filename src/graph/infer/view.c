/* Ops that move elements without changing them. */
#include <inttypes.h>
#include <string.h>

#include "base/tensor_desc.h"
#include "graph/infer/infer.h"

static rvg_status check_rank(size_t rank)
{
    if (rank > RVG_MAX_RANK)
        return RVG_FAIL(RVG_UNSUPPORTED, "rank %zu is past the limit of %d", rank, RVG_MAX_RANK);
    return RVG_OK;
}

/* Gives the result the dims that an attribute lists, of which none is below `least`. */
static rvg_status read_shape(struct inference *inference, const char *name, int64_t least)
{
    const rvg_attr *shape = op_attr(inference->op, name);
    rvg_tensor_desc *result = inference->outputs;

    RVG_TRY(check_rank(shape->count));
    result->rank = shape->count;
    for (int axis = 0; axis < result->rank; axis++) {
        result->dims[axis] = shape->value.integers[axis];
        if (result->dims[axis] < least)
            return RVG_FAIL(RVG_INVALID, "'%s' holds %" PRId64, name, result->dims[axis]);
    }
    return desc_validate(result);
}

/* Under special_zero, a 0 stands for the source's dim. */
static rvg_status copy_zero_dims(struct inference *inference)
{
    const rvg_tensor_desc *source = inference->source;
    rvg_tensor_desc *result = inference->outputs;

    for (int axis = 0; axis < result->rank; axis++) {
        if (result->dims[axis] != 0)
            continue;
        if (source->rank != RVG_UNKNOWN && axis >= source->rank)
            return RVG_FAIL(RVG_INVALID, "'shape' copies axis %d, which %s lacks", axis,
                            rvg_desc_format(source).text);
        result->dims[axis] = source->rank == RVG_UNKNOWN ? RVG_UNKNOWN : source->dims[axis];
    }
    return desc_validate(result);
}

/* A shape, cut before each open axis. A run is its axes' product: a number, times the open axis's
 * formula without its numeric factor. The first run has no open axis. */
struct runs {
    int count;
    int64_t open[RVG_MAX_RANK + 1], sizes[RVG_MAX_RANK + 1];
    int64_t product; /* of the sizes */
};

static struct runs runs_of(rvg_dims *dims, const rvg_tensor_desc *desc)
{
    struct runs runs = {1, .sizes = {1}, .product = 1};

    for (int axis = 0; axis < desc->rank; axis++) {
        int64_t factor = dim_factor(dims, desc->dims[axis]);

        if (dim_is_open(desc->dims[axis])) {
            runs.open[runs.count] = dim_divide(dims, desc->dims[axis], factor);
            runs.sizes[runs.count++] = 1;
        }
        runs.sizes[runs.count - 1] = dim_multiply(dims, runs.sizes[runs.count - 1], factor);
        runs.product = dim_multiply(dims, runs.product, factor);
    }
    return runs;
}

/* What -1 stands for: the first open axis that the result lacks, if any, times a number. */
static int64_t missing_dim(rvg_dims *dims, const struct runs *source, const struct runs *others)
{
    int64_t size = source->product / others->product;

    for (int i = 1; size && i < source->count; i++)
        if (i >= others->count || source->open[i] != others->open[i])
            return dim_multiply(dims, source->open[i], size);
    return size;
}

/* Memory is laid out for the upper bounds, so an open axis has room to spare after its elements. A
 * reshape must leave that room where it is, which it does if both shapes have the same runs. */
static bool holds_the_same(const struct runs *a, const struct runs *b)
{
    if (!a->product || !b->product)
        return a->product == b->product;
    return memcmp(a->open, b->open, sizeof a->open) == 0 &&
           memcmp(a->sizes, b->sizes, sizeof a->sizes) == 0;
}

rvg_status infer_reshape(struct inference *inference)
{
    rvg_dims *dims = inference->op->dims;
    rvg_tensor_desc *result = inference->outputs;
    int64_t *missing = NULL;

    RVG_TRY(read_shape(inference, "shape", -1));
    for (int axis = 0; axis < result->rank; axis++) {
        if (result->dims[axis] == -1 && missing)
            return RVG_FAIL(RVG_INVALID, "'shape' holds -1 twice");
        if (result->dims[axis] == -1)
            missing = &result->dims[axis];
    }
    if (op_int(inference->op, "special_zero"))
        RVG_TRY(copy_zero_dims(inference));
    if (desc_most_elements(inference->source) == RVG_UNKNOWN)
        return RVG_OK;
    rvg_tensor_desc asked = *result;
    struct runs from = runs_of(dims, inference->source), to = runs_of(dims, result);

    if (missing && to.product) { /* in which -1 counted as 1 */
        *missing = missing_dim(dims, &from, &to);
        to = runs_of(dims, result);
    }
    if (desc_most_elements(result) != RVG_UNKNOWN && holds_the_same(&from, &to))
        return RVG_OK;
    return RVG_FAIL(RVG_INVALID, "%s cannot be reshaped to %s",
                    rvg_dims_format_desc(dims, inference->source).text,
                    rvg_dims_format_desc(dims, &asked).text);
}

static rvg_status check_one_for_each_axis(const struct inference *inference, const char *name)
{
    size_t count = op_attr(inference->op, name)->count;

    if (count != (size_t)inference->source->rank)
        return RVG_FAIL(RVG_INVALID, "'%s' has %zu values for the axes of %s", name, count,
                        rvg_desc_format(inference->source).text);
    return RVG_OK;
}

/* An empty order reverses the axes. */
rvg_status infer_transpose(struct inference *inference)
{
    struct op *op = inference->op;
    int rank = inference->source->rank, from;
    unsigned seen = 0;

    if (rank != RVG_UNKNOWN && op_attr(op, "order")->count)
        RVG_TRY(check_one_for_each_axis(inference, "order"));
    inference->outputs[0].rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        RVG_TRY(resolve_axis(op_list_item(op, "order", axis, rank - 1 - axis), rank, &from));
        if (seen >> from & 1)
            return RVG_FAIL(RVG_INVALID, "'order' holds axis %d twice", from);
        seen |= 1U << from;
        op->facts.order[axis] = from;
        inference->outputs[0].dims[axis] = inference->source->dims[from];
    }
    return RVG_OK;
}

rvg_status infer_broadcast(struct inference *inference)
{
    RVG_TRY(read_shape(inference, "shape", 0));
    return check_broadcasts_to(inference->source, inference->outputs);
}

/* It must fit at the upper bounds, from the best start if that is open. The program checks the
 * rest.
 */
static bool slice_fits(int64_t start, int64_t size, int64_t step, int64_t dim)
{
    int64_t last;

    size = dim_bound(size);
    dim = dim_bound(dim);
    if (size == 0 || dim == RVG_UNKNOWN)
        return true;
    if (dim_is_open(start))
        start = step > 0 ? 0 : dim - 1;
    return start >= 0 && start < dim && !__builtin_mul_overflow(size - 1, step, &last) &&
           last >= -start && last < dim - start;
}

rvg_status infer_slice(struct inference *inference)
{
    const struct op *op = inference->op;

    RVG_TRY(read_shape(inference, "sizes", 0));
    if (inference->source->rank == RVG_UNKNOWN)
        return RVG_OK;
    RVG_TRY(check_one_for_each_axis(inference, "sizes"));
    RVG_TRY(check_one_for_each_axis(inference, "starts"));
    if (op_attr(op, "steps")->count)
        RVG_TRY(check_one_for_each_axis(inference, "steps"));
    for (int axis = 0; axis < inference->source->rank; axis++) {
        int64_t start = op_list_item(op, "starts", axis, 0);
        int64_t step = op_list_item(op, "steps", axis, 1), size = inference->outputs[0].dims[axis];

        RVG_TRY(check_fixed(step, "a step"));
        if (step == 0 || !slice_fits(start, size, step, inference->source->dims[axis]))
            return RVG_FAIL(RVG_INVALID,
                            "%s%" PRId64 " elements from %s in steps of %" PRId64
                            " do not fit axis %d of %s",
                            dim_is_open(size) ? "up to " : "", dim_bound(size),
                            rvg_dims_format(op->dims, start).text, step, axis,
                            rvg_desc_format(inference->source).text);
    }
    return RVG_OK;
}

static bool append_part(rvg_dims *dims, rvg_tensor_desc *whole, const rvg_tensor_desc *part,
                        int joined)
{
    bool fits = whole->rank == part->rank && whole->dtype == part->dtype;

    for (int axis = 0; fits && axis < whole->rank; axis++)
        if (axis != joined)
            fits = unify_dims(&whole->dims[axis], part->dims[axis]);
    if (!fits)
        return false;
    if (whole->dims[joined] == RVG_UNKNOWN || part->dims[joined] == RVG_UNKNOWN)
        whole->dims[joined] = RVG_UNKNOWN;
    else
        whole->dims[joined] = dim_add(dims, whole->dims[joined], part->dims[joined]);
    return true;
}

rvg_status infer_concat(struct inference *inference)
{
    struct op *op = inference->op;

    for (size_t slot = 0; slot < op->input_count; slot++)
        if (input_desc(inference, slot)->rank == RVG_UNKNOWN ||
            input_desc(inference, slot)->dtype == RVG_DTYPE_UNKNOWN)
            return RVG_OK;
    RVG_TRY(resolve_axis(op_int(op, "axis"), inference->source->rank, &op->facts.axis));
    set_shape(inference->outputs, inference->source);
    for (size_t slot = 1; slot < op->input_count; slot++)
        if (!append_part(op->dims, inference->outputs, input_desc(inference, slot), op->facts.axis))
            return RVG_FAIL(RVG_INVALID, "%s and %s cannot be joined along axis %d",
                            rvg_desc_format(inference->source).text,
                            rvg_desc_format(input_desc(inference, slot)).text, op->facts.axis);
    return RVG_OK;
}

static rvg_status pad_axis(struct inference *inference, int axis)
{
    int64_t before = op_list_item(inference->op, "pads_begin", axis, 0);
    int64_t after = op_list_item(inference->op, "pads_end", axis, 0);
    int64_t *dim = &inference->outputs[0].dims[axis];

    if (before < 0 || after < 0 || before > INT32_MAX || after > INT32_MAX)
        return RVG_FAIL(RVG_INVALID, "the pads of axis %d must be from 0 to %d", axis, INT32_MAX);
    if (*dim == 0 && before + after && !op_string_is(inference->op, "mode", "constant"))
        return RVG_FAIL(RVG_INVALID, "axis %d has no element to pad with", axis);
    if (*dim != RVG_UNKNOWN)
        *dim = dim_add(inference->op->dims, *dim, before + after);
    return RVG_OK;
}

static rvg_status check_fill(const rvg_tensor_desc *fill, rvg_dtype dtype)
{
    int64_t elements = desc_most_elements(fill);
    bool has_other_type =
        fill->dtype != dtype && fill->dtype != RVG_DTYPE_UNKNOWN && dtype != RVG_DTYPE_UNKNOWN;

    if (has_other_type || (elements != 1 && elements != RVG_UNKNOWN))
        return RVG_FAIL(RVG_INVALID, "the fill is %s, and must be one %s",
                        rvg_desc_format(fill).text, rvg_dtype_name(dtype));
    return RVG_OK;
}

rvg_status infer_pad(struct inference *inference)
{
    const struct op *op = inference->op;

    if (op->input_count > 1)
        RVG_TRY(check_fill(input_desc(inference, 1), inference->source->dtype));
    if (inference->source->rank == RVG_UNKNOWN)
        return RVG_OK;
    if (op_attr(op, "pads_begin")->count)
        RVG_TRY(check_one_for_each_axis(inference, "pads_begin"));
    if (op_attr(op, "pads_end")->count)
        RVG_TRY(check_one_for_each_axis(inference, "pads_end"));
    set_shape(inference->outputs, inference->source);
    for (int axis = 0; axis < inference->source->rank; axis++)
        RVG_TRY(pad_axis(inference, axis));
    return desc_validate(inference->outputs);
}

rvg_status infer_extent(struct inference *inference)
{
    inference->outputs[0] = (rvg_tensor_desc){RVG_S64};
    return RVG_OK;
}

rvg_status infer_nonzero(struct inference *inference)
{
    rvg_tensor_desc mask = RVG_DESC(RVG_BOOLEAN, RVG_UNKNOWN);

    if (inference->op->output_count < 2)
        return RVG_FAIL(RVG_INVALID, "it has two outputs: the positions and their count");
    RVG_TRY_AT(unify_shapes(&mask, inference->source), "the mask");
    if (!mask.dims[0] || dim_bound(mask.dims[0]) > INT32_MAX)
        return RVG_FAIL(RVG_UNSUPPORTED, "the mask must have from 1 to %d elements", INT32_MAX);
    inference->outputs[0] = RVG_DESC(RVG_S32, dim_bound(mask.dims[0]));
    inference->outputs[1] = (rvg_tensor_desc){RVG_S64};
    return RVG_OK;
}

rvg_status infer_set_extent(struct inference *inference)
{
    const rvg_tensor_desc *value = inference->source;

    if ((value->dtype != RVG_S32 && value->dtype != RVG_S64) || rvg_desc_elements(value) != 1)
        return RVG_FAIL(RVG_INVALID, "its input is %s, and must be one s32 or s64",
                        rvg_desc_format(value).text);
    if (!dim_is_open(op_int(inference->op, "dim")))
        return RVG_FAIL(RVG_INVALID, "its dim must be open");
    return infer_extent(inference);
}
