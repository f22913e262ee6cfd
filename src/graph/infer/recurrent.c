/* Recurrent layers. */
#include "graph/recurrent.h"

#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "graph/infer/infer.h"

struct layer_sizes {
    int64_t steps, batch, depth, width;
};

/* Narrows each of `dims` to the size of the input's axis. */
static rvg_status match_dims(const struct inference *inference, size_t slot, const char *expected,
                             int rank, int64_t *const *dims)
{
    const rvg_tensor_desc *desc = input_desc(inference, slot);
    bool fits = desc->rank == rank;

    for (int axis = 0; fits && axis < rank; axis++)
        fits = unify_dims(dims[axis], desc->dims[axis]);
    return fits || desc->rank == RVG_UNKNOWN
               ? RVG_OK
               : RVG_FAIL(RVG_INVALID, "input %zu is %s, and must be %s", slot,
                          rvg_desc_format(desc).text, expected);
}

#define MATCH(slot, expected, ...)                                                                \
    match_dims(inference, slot, expected, sizeof((int64_t *[]){__VA_ARGS__}) / sizeof(int64_t *), \
               (int64_t *[]){__VA_ARGS__})

static int64_t times_width(const struct layer_sizes *sizes, int64_t count)
{
    return sizes->width == RVG_UNKNOWN ? RVG_UNKNOWN : count * sizes->width;
}

static rvg_status match_weights(const struct inference *inference, struct layer_sizes *sizes)
{
    const struct op *op = inference->op;
    int64_t sums = times_width(sizes, gate_count(op));
    int64_t biases = times_width(sizes, gate_count(op) + op_int(op, "linear_before_reset"));
    int64_t peepholes = times_width(sizes, PEEPHOLE_GATES);

    RVG_TRY(MATCH(LAYER_RECURRENT, "[gates * width, width]", &sums, &sizes->width));
    RVG_TRY(MATCH(LAYER_WEIGHTS, "[gates * width, depth]", &sums, &sizes->depth));
    RVG_TRY(MATCH(LAYER_BIAS, "[gates * width], with one more gate under linear_before_reset",
                  &biases));
    return op_int(op, "use_peepholes") ? MATCH(peepholes_slot(op), "[3 * width]", &peepholes)
                                       : RVG_OK;
}

static rvg_status check_layer_types(const struct inference *inference)
{
    size_t lengths = lengths_slot(inference->op), count = inference->op->input_count;

    if (count < lengths || count > lengths + 1)
        return RVG_FAIL(RVG_INVALID, "it has %zu inputs, and takes %zu before the lengths", count,
                        lengths);
    for (size_t slot = 0; slot < count; slot++) {
        rvg_dtype dtype = input_desc(inference, slot)->dtype;

        if (dtype != RVG_DTYPE_UNKNOWN &&
            (slot < lengths ? !dtype_is_float(dtype) : dtype != RVG_S32))
            return RVG_FAIL(slot ? RVG_INVALID : RVG_UNSUPPORTED, "input %zu is %s, and must be %s",
                            slot, rvg_dtype_name(dtype), slot < lengths ? "a float" : "s32");
    }
    return RVG_OK;
}

static rvg_status check_params(const struct op *op, const char *attribute)
{
    const rvg_attr *params = activation_params(op, attribute);

    if (params && params->count > ACTIVATION_PARAMS)
        return RVG_FAIL(RVG_INVALID, "'%s' holds an alpha and a beta at most", params->name);
    return RVG_OK;
}

static rvg_status check_attributes(const struct op *op)
{
    float scale = op_float(op, "hidden_scale");
    int64_t zero = op_int(op, "hidden_zero_point");

    RVG_TRY(check_params(op, "activation"));
    RVG_TRY(check_params(op, "gate_activation"));
    RVG_TRY(check_params(op, "cell_activation"));
    if (!(op_float(op, "clip") >= 0))
        return RVG_FAIL(RVG_INVALID, "'clip' must not be negative");
    if (!(scale >= 0 && scale < INFINITY) || zero < 0 || zero > UINT8_MAX || (zero && !scale))
        return RVG_FAIL(RVG_INVALID, "to round the hidden state, 'hidden_scale' must be positive "
                                     "and finite, and 'hidden_zero_point' from 0 to 255");
    if (scale && op_int(op, "quantize_hidden"))
        return RVG_FAIL(RVG_INVALID, "'quantize_hidden' finds its own scale, so it takes no "
                                     "'hidden_scale'");
    return RVG_OK;
}

static rvg_status match_layer(const struct inference *inference, struct layer_sizes *sizes)
{
    const struct op *op = inference->op;
    int64_t rows = RVG_UNKNOWN;

    *sizes = (struct layer_sizes){RVG_UNKNOWN, RVG_UNKNOWN, RVG_UNKNOWN, RVG_UNKNOWN};
    RVG_TRY(check_layer_types(inference));
    RVG_TRY(check_attributes(op));
    RVG_TRY(
        MATCH(LAYER_SOURCE, "[steps, batch, depth]", &sizes->steps, &sizes->batch, &sizes->depth));
    RVG_TRY(MATCH(LAYER_RECURRENT, "[gates * width, width]", &rows, &sizes->width));
    for (size_t i = 0; i < layer_state_count(op); i++)
        RVG_TRY(MATCH(LAYER_STATES + i, "[batch, width]", &sizes->batch, &sizes->width));
    if (op->input_count > lengths_slot(op))
        RVG_TRY(MATCH(lengths_slot(op), "[batch]", &sizes->batch));
    RVG_TRY(check_fixed(sizes->width, "the width"));
    return match_weights(inference, sizes);
}

rvg_status infer_recurrent(struct inference *inference)
{
    struct layer_sizes sizes;

    RVG_TRY(match_layer(inference, &sizes));
    for (size_t i = 0; i <= layer_state_count(inference->op); i++) {
        rvg_dtype dtype = declared_float(inference, i, inference->source->dtype);

        inference->outputs[i] =
            i ? (rvg_tensor_desc){dtype, 2, {sizes.batch, sizes.width}}
              : (rvg_tensor_desc){dtype, 3, {sizes.steps, sizes.batch, sizes.width}};
    }
    return RVG_OK;
}

rvg_status infer_recurrent_backward(struct inference *inference)
{
    const struct op *op = inference->op;
    size_t given = states_end(op);
    struct layer_sizes sizes;

    RVG_TRY(match_layer(inference, &sizes));
    for (size_t slot = given; slot < peepholes_slot(op); slot++)
        RVG_TRY(slot < given + STATE_GRADIENTS
                    ? MATCH(slot, "[steps, batch, width]", &sizes.steps, &sizes.batch, &sizes.width)
                    : MATCH(slot, "[batch, width]", &sizes.batch, &sizes.width));
    if (op->output_count > gradient_count(op))
        return RVG_FAIL(RVG_INVALID, "it has %zu outputs, and only %zu inputs have a gradient",
                        op->output_count, gradient_count(op));
    for (size_t i = 0; i < op->output_count; i++) {
        const rvg_tensor_desc *input = input_desc(inference, input_of_gradient(op, i));

        inference->outputs[i].dtype = declared_float(inference, i, input->dtype);
        set_shape(&inference->outputs[i], input);
    }
    return RVG_OK;
}
