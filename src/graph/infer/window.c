/* Ops that slide a window: convolutions and pools. */
#include <inttypes.h>

#include "base/tensor_desc.h"
#include "base/util.h"
#include "graph/infer/infer.h"

enum { MAX_WINDOW_VALUE = INT32_MAX }; /* so that the product of two cannot overflow */

/* An empty list gives `least` on every axis. */
static rvg_status read_list(const struct op *op, const char *name, int64_t least, int64_t *values)
{
    size_t count = op_attr(op, name)->count, rank = op->facts.window.rank;

    if (count && count != rank)
        return RVG_FAIL(RVG_INVALID, "'%s' has %zu values for %zu spatial axes", name, count, rank);
    for (size_t i = 0; i < rank; i++) {
        values[i] = op_list_item(op, name, i, least);
        if (values[i] < least || values[i] > MAX_WINDOW_VALUE)
            return RVG_FAIL(RVG_INVALID, "'%s' holds %" PRId64 ", outside %" PRId64 " to %d", name,
                            values[i], least, MAX_WINDOW_VALUE);
    }
    return RVG_OK;
}

/* Reads all of the window but its size, and starts the output as the source's shape. */
static rvg_status read_window(struct inference *inference)
{
    struct op *op = inference->op;
    struct op_window *window = &op->facts.window;

    RVG_TRY(resolve_data_format(inference, 3));
    *window = (struct op_window){.rank = inference->source->rank - 2};
    if (window->rank > MAX_WINDOW_RANK)
        return RVG_FAIL(RVG_UNSUPPORTED, "%d spatial axes are past the limit of %d", window->rank,
                        MAX_WINDOW_RANK);
    RVG_TRY(read_list(op, "strides", 1, window->stride));
    RVG_TRY(read_list(op, "dilations", 1, window->dilation));
    if (op_string_is(op, "auto_pad", "None")) {
        RVG_TRY(read_list(op, "pads_begin", 0, window->pad_begin));
        RVG_TRY(read_list(op, "pads_end", 0, window->pad_end));
    }
    set_shape(inference->outputs, inference->source);
    return RVG_OK;
}

static int64_t window_span(const struct op_window *window, int i)
{
    return (window->size[i] - 1) * window->dilation[i] + 1;
}

static bool pads_automatically(const struct op *op)
{
    return op_string_is(op, "auto_pad", "SAME_UPPER") || op_string_is(op, "auto_pad", "SAME_LOWER");
}

/* Under the SAME modes, shares `total` between the two ends. */
static void pad_automatically(struct op *op, int i, int64_t total)
{
    bool upper = op_string_is(op, "auto_pad", "SAME_UPPER");
    struct op_window *window = &op->facts.window;

    if (!pads_automatically(op))
        return;
    total = max_of(total, 0);
    window->pad_begin[i] = upper ? total / 2 : total - total / 2;
    window->pad_end[i] = total - window->pad_begin[i];
}

/* Turns the source's size on spatial axis `i` into the result's. */
typedef rvg_status resize_function(struct op *op, int i, int64_t *dim);

/* How many windows begin at or before position `dim + shift` of the padded axis. */
static int64_t windows_up_to(const struct op *op, int i, int64_t dim, int64_t shift)
{
    int64_t stride = op->facts.window.stride[i];

    return dim_divide(op->dims, dim_add(op->dims, dim, shift + stride), stride);
}

static rvg_status count_windows(struct op *op, int i, int64_t *dim)
{
    const struct op_window *window = &op->facts.window;
    int64_t stride = window->stride[i], span = window_span(window, i);
    int64_t most = dim_bound(*dim);
    bool stays_inside = op_string_is(op, "rounding_type", "ceil_inside");
    int64_t rounding = stays_inside || op_string_is(op, "rounding_type", "ceil") ? stride - 1 : 0;

    if (pads_automatically(op) && dim_factor(op->dims, *dim) % stride)
        RVG_TRY(check_fixed(*dim, "a length that decides its own padding"));
    pad_automatically(op, i, (divide_up(most, stride) - 1) * stride + span - most);
    int64_t pads = window->pad_begin[i] + window->pad_end[i];

    if (most + pads + rounding < span)
        return RVG_FAIL(RVG_INVALID,
                        "a window of %" PRId64 " does not fit a padded size of %" PRId64, span,
                        most + pads);
    int64_t count = windows_up_to(op, i, *dim, pads + rounding - span);

    if (stays_inside) { /* drops the last window if it begins past the data */
        int64_t inside = windows_up_to(op, i, *dim, window->pad_begin[i] - 1);

        inside = dim_min(op->dims, count, inside);
        count = dim_max(op->dims, inside, dim_add(op->dims, count, -1));
    }
    *dim = count;
    return RVG_OK;
}

static rvg_status spread_windows(struct op *op, int i, int64_t *dim)
{
    const struct op_window *window = &op->facts.window;
    int64_t extra[MAX_WINDOW_RANK] = {0}, stride = window->stride[i];

    RVG_TRY(read_list(op, "output_padding", 0, extra));
    if (dim_bound(*dim) > MAX_TENSOR_ELEMENTS / stride)
        return RVG_FAIL(RVG_UNSUPPORTED, "the result spans more than the limit of 2^40 elements");
    int64_t overhang = window_span(window, i) - stride;

    pad_automatically(op, i, overhang);
    overhang += extra[i] - window->pad_begin[i] - window->pad_end[i];
    if (dim_bound(*dim) * stride + overhang < 0)
        return RVG_FAIL(RVG_INVALID, "the pads are larger than the result");
    *dim = dim_add(op->dims, dim_multiply(op->dims, *dim, stride), overhang);
    return RVG_OK;
}

static rvg_status resize_spatial_axes(struct inference *inference, resize_function *resize)
{
    struct op *op = inference->op;

    for (int i = 0; i < op->facts.window.rank; i++) {
        int64_t *dim = &inference->outputs[0].dims[op->facts.order[2 + i]];
        int64_t size = op->facts.window.size[i];

        if (size == 0 || size > MAX_WINDOW_VALUE)
            return RVG_FAIL(RVG_INVALID, "a window cannot have size %" PRId64, size);
        if (size == RVG_UNKNOWN)
            *dim = RVG_UNKNOWN;
        if (*dim != RVG_UNKNOWN)
            RVG_TRY_AT(resize(op, i, dim), "spatial axis %d", i);
    }
    return RVG_OK;
}

rvg_status infer_pool(struct inference *inference)
{
    struct op *op = inference->op;

    if (!op_attr(op, "kernel")->count)
        return RVG_FAIL(RVG_INVALID, "'kernel' is empty");
    if (inference->source->rank == RVG_UNKNOWN)
        return RVG_OK;
    RVG_TRY(read_window(inference));
    RVG_TRY(read_list(op, "kernel", 1, op->facts.window.size));
    return resize_spatial_axes(inference, count_windows);
}

/* Sets the window's size, and gives the weights' dims as [O, I, spatial...]. */
static rvg_status read_weights(struct inference *inference, int64_t dims[RVG_MAX_RANK])
{
    struct op_facts *facts = &inference->op->facts;
    const rvg_tensor_desc *weights = input_desc(inference, 1);
    int rank = inference->source->rank, axis = 0;

    if (weights->rank != rank && weights->rank != RVG_UNKNOWN)
        return RVG_FAIL(RVG_INVALID, "the input is %s, so the weights cannot be %s",
                        rvg_desc_format(inference->source).text, rvg_desc_format(weights).text);
    for (const char *letter = op_string(inference->op, "weights_format"); *letter; letter++)
        if (*letter == 'X')
            for (int i = 2; i < rank; i++)
                facts->weights_order[i] = axis++;
        else
            facts->weights_order[*letter == 'I'] = axis++;
    for (int i = 0; i < rank; i++) {
        dims[i] = weights->rank == rank ? weights->dims[facts->weights_order[i]] : RVG_UNKNOWN;
        RVG_TRY(check_fixed(dims[i], "the weights"));
    }
    for (int i = 2; i < rank; i++)
        facts->window.size[i - 2] = dims[i];
    return RVG_OK;
}

/* The weights hold one group's input channels, or if `transposed` one group's output channels. */
static rvg_status infer_filter(struct inference *inference, bool transposed)
{
    int64_t groups = op_int(inference->op, "groups"), weights[RVG_MAX_RANK] = {0};

    if (groups < 1 || groups > MAX_WINDOW_VALUE)
        return RVG_FAIL(RVG_INVALID, "there cannot be %" PRId64 " groups", groups);
    RVG_TRY(common_dtype(inference, 0, &inference->outputs[0].dtype));
    allow_declared_float(inference);
    if (inference->source->rank == RVG_UNKNOWN)
        return RVG_OK;
    RVG_TRY(read_window(inference));
    RVG_TRY(read_weights(inference, weights));
    int64_t *channels = &inference->outputs[0].dims[inference->op->facts.axis];
    int64_t *grouped = &weights[!transposed], whole = weights[transposed];
    bool fits = whole == RVG_UNKNOWN || whole % groups == 0;

    if (*grouped != RVG_UNKNOWN)
        fits = !__builtin_mul_overflow(*grouped, groups, grouped) && fits;
    if (!fits || !unify_dims(channels, weights[1]))
        return RVG_FAIL(RVG_INVALID,
                        "the channels of %s (%s) do not suit weights %s (%s) in %" PRId64 " groups",
                        rvg_desc_format(inference->source).text,
                        op_string(inference->op, "data_format"),
                        rvg_desc_format(input_desc(inference, 1)).text,
                        op_string(inference->op, "weights_format"), groups);
    *channels = weights[0];
    RVG_TRY(check_vectors(inference, 2, *channels));
    return resize_spatial_axes(inference, transposed ? spread_windows : count_windows);
}

rvg_status infer_convolution(struct inference *inference)
{
    return infer_filter(inference, false);
}

rvg_status infer_transposed_convolution(struct inference *inference)
{
    return infer_filter(inference, true);
}

static rvg_status check_indices(const struct inference *inference)
{
    const struct op *op = inference->op;
    const rvg_attr *indices = op_attr(op, "indices");
    size_t next = 0;

    if (!indices || !indices->count)
        return RVG_OK;
    if (!op_string_is(op, "mode", "nearest") || !op_attr(op, "sizes")->count)
        return RVG_FAIL(RVG_INVALID, "'indices' needs the mode nearest, and 'sizes'");
    for (int i = 2; i < inference->source->rank; i++) {
        int64_t inputs = inference->source->dims[op->facts.order[i]];
        size_t end = next + inference->outputs[0].dims[op->facts.order[i]];

        for (; next < end && next < indices->count; next++) {
            int64_t index = indices->value.integers[next];

            if (index < 0 || (inputs != RVG_UNKNOWN && index >= inputs))
                return RVG_FAIL(RVG_INVALID, "index %" PRId64 " is outside spatial axis %d of %s",
                                index, i - 2, rvg_desc_format(inference->source).text);
        }
        next = end;
    }
    if (next != indices->count)
        return RVG_FAIL(RVG_INVALID, "'indices' has %zu values, and 'sizes' adds up to %zu",
                        indices->count, next);
    return RVG_OK;
}

/* Whether each element becomes a block of a fixed size, which holds for open axes too. */
static bool only_repeats(const struct op *op)
{
    const rvg_attr *scales = op_attr(op, "scales");

    for (size_t i = 0; i < scales->count; i++) {
        float scale = scales->value.reals[i];

        if (!(scale >= 1 && scale <= (float)MAX_WINDOW_VALUE) || scale != (float)(int64_t)scale)
            return false;
    }
    return op->kind == OP_Interpolate && scales->count && op_string_is(op, "mode", "nearest") &&
           op_string_is(op, "coordinate_transformation_mode", "half_pixel");
}

/* With neither attribute, output_descs gives the sizes. */
rvg_status infer_interpolate(struct inference *inference)
{
    const struct op *op = inference->op;
    const rvg_attr *sizes = op_attr(op, "sizes"), *scales = op_attr(op, "scales");
    size_t count = sizes->count + scales->count;
    int rank = inference->source->rank - 2;

    if (inference->source->rank == RVG_UNKNOWN)
        return RVG_OK;
    RVG_TRY(resolve_data_format(inference, 3));
    if (rank > MAX_WINDOW_RANK || (sizes->count && scales->count) ||
        (count && count != (size_t)rank))
        return RVG_FAIL(
            RVG_INVALID,
            "either 'sizes' or 'scales' must have a value for each of 1 to %d spatial axes of %s",
            MAX_WINDOW_RANK, rvg_desc_format(inference->source).text);
    RVG_TRY(check_fixed(inference->source->dims[op->facts.axis], "the channels"));
    set_shape(inference->outputs, inference->source);
    for (int i = 0; i < rank; i++) {
        int64_t *dim = &inference->outputs[0].dims[op->facts.order[2 + i]];

        if (dim_is_open(*dim) && only_repeats(op)) {
            *dim = dim_multiply(op->dims, *dim, (int64_t)scales->value.reals[i]);
            continue;
        }
        RVG_TRY(check_fixed(*dim, "a resized axis"));
        if (!sizes->count && (!scales->count || *dim == RVG_UNKNOWN)) {
            *dim = RVG_UNKNOWN;
            continue;
        }
        double size =
            sizes->count ? (double)sizes->value.integers[i] : (float)*dim * scales->value.reals[i];

        if (!(size >= 1 && size <= MAX_WINDOW_VALUE) || *dim == 0)
            return RVG_FAIL(RVG_INVALID, "spatial axis %d cannot go from size %" PRId64 " to %g", i,
                            *dim, size);
        *dim = (int64_t)size;
    }
    return check_indices(inference);
}
