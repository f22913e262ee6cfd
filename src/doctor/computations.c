#include "doctor/computations.h"

#include <math.h>

enum { WINDOW = 3, TAPS = WINDOW * WINDOW, REQUANTIZING_SCALE = 1024 };

#define ADD_OP(graph, ...) rvg_graph_add_op(graph, &(rvg_op_desc){__VA_ARGS__}, &(rvg_id){0})
#define SAME_PADDING RVG_STRING("auto_pad", "SAME_UPPER")
#define SCALES(scale) ((rvg_attr){"scales", RVG_ATTR_FLOATS, 1, {.reals = &(float){scale}}})

static int64_t columns_of(const struct test_operand *x)
{
    return x->dims[x->rank - 1];
}

static double at(const struct test_operand *x, int64_t row, int64_t column)
{
    return x->values[row * columns_of(x) + column];
}

static const int64_t *dims_of(const rvg_graph *graph, rvg_id tensor)
{
    return rvg_graph_tensor_desc(graph, tensor)->dims;
}

static bool has_bytes(const rvg_graph *graph)
{
    return rvg_dtype_bits(rvg_graph_tensor_desc(graph, 0)->dtype) == 8;
}

static rvg_status add_tanh_of_product(rvg_graph *graph)
{
    RVG_TRY(ADD_OP(graph, "Multiply", RVG_INPUTS(0, 1)));
    return ADD_OP(graph, "Tanh", RVG_INPUTS(2));
}

static double tanh_of_product(const struct test_operand *x, int64_t position)
{
    return tanh(x[0].values[position] * x[1].values[position]);
}

static rvg_status add_softmax(rvg_graph *graph)
{
    return ADD_OP(graph, "SoftMax", RVG_INPUTS(0));
}

static double softmax(const struct test_operand *x, int64_t position)
{
    double sum = 0;

    for (int64_t column = 0; column < columns_of(x); column++)
        sum += exp(at(x, position / columns_of(x), column));
    return exp(x->values[position]) / sum;
}

static rvg_status add_transpose(rvg_graph *graph)
{
    return ADD_OP(graph, "StaticTranspose", RVG_INPUTS(0), RVG_ATTRS(RVG_INTS("order", 1, 0)));
}

static double transpose(const struct test_operand *x, int64_t position)
{
    return at(x, position % x->dims[0], position / x->dims[0]);
}

static rvg_status add_nonzero(rvg_graph *graph)
{
    rvg_id outputs[2];

    RVG_TRY(rvg_graph_add_op(graph, &(rvg_op_desc){"NonZero", RVG_INPUTS(0), .output_count = 2},
                             outputs));
    return rvg_graph_add_output(graph, "positions", outputs[0]);
}

static double nonzero(const struct test_operand *x, int64_t position)
{
    for (int64_t i = 0; i < x->dims[0]; i++)
        if (x->values[i] != 0 && position-- == 0)
            return (double)i;
    return NAN;
}

static rvg_status add_matmul(rvg_graph *graph)
{
    return ADD_OP(graph, has_bytes(graph) ? "IntegerMatMul" : "MatMul", RVG_INPUTS(0, 1));
}

static rvg_status add_matmul_in_mode(rvg_graph *graph, rvg_id weights, const char *mode)
{
    return ADD_OP(graph, "MatMul", RVG_INPUTS(0, weights),
                  RVG_ATTRS(RVG_STRING("accumulation_mode", mode)));
}

static rvg_status add_f16_sums(rvg_graph *graph)
{
    return add_matmul_in_mode(graph, 1, "f16");
}

static rvg_status add_dequantized_weights(rvg_graph *graph)
{
    return ADD_OP(graph, "DynamicDequantize", RVG_INPUTS(1, 2),
                  RVG_ATTRS(RVG_STRING("qtype", "per_group"),
                            RVG_INTS("group_shape", *dims_of(graph, 1) / *dims_of(graph, 2), 1)));
}

static rvg_status add_weight_only(rvg_graph *graph)
{
    RVG_TRY(add_dequantized_weights(graph));
    return add_matmul_in_mode(graph, 3, "strict");
}

static rvg_status add_rounded(rvg_graph *graph)
{
    RVG_TRY(add_dequantized_weights(graph));
    return add_matmul_in_mode(graph, 3, "s32");
}

static double product(const struct test_operand *x, int64_t position)
{
    const struct test_operand *a = &x[0], *b = &x[1], *scales = &x[2];
    int64_t row = position / columns_of(b), column = position % columns_of(b);
    int64_t depth = columns_of(a);
    double sum = 0;

    for (int64_t k = 0; k < depth; k++)
        sum += at(a, row, k) * at(b, k, column) *
               (scales->values ? at(scales, k * scales->dims[0] / depth, column) : 1);
    return sum;
}

static rvg_status add_requantized(rvg_graph *graph)
{
    RVG_TRY(ADD_OP(graph, "Dequantize", RVG_INPUTS(0), RVG_ATTRS(SCALES(1))));
    RVG_TRY(ADD_OP(graph, "Dequantize", RVG_INPUTS(1), RVG_ATTRS(SCALES(1))));
    RVG_TRY(ADD_OP(graph, "MatMul", RVG_INPUTS(2, 3)));
    return ADD_OP(graph, "Quantize", RVG_INPUTS(4), RVG_ATTRS(SCALES(REQUANTIZING_SCALE)),
                  .output_descs = &(rvg_tensor_desc){RVG_S8, RVG_UNKNOWN});
}

static double requantized(const struct test_operand *x, int64_t position)
{
    return fmin(fmax(nearbyint(product(x, position) / REQUANTIZING_SCALE), INT8_MIN), INT8_MAX);
}

/* The channels under one tap of a pixel's window, or null in the padding. */
static const double *under_tap(const struct test_operand *image, int64_t pixel, int tap)
{
    int64_t height = image->dims[1], width = image->dims[2];
    int64_t y = pixel / width + tap / WINDOW - 1, x = pixel % width + tap % WINDOW - 1;

    if (y < 0 || y >= height || x < 0 || x >= width)
        return NULL;
    return image->values + (y * width + x) * columns_of(image);
}

static rvg_status add_convolution(rvg_graph *graph)
{
    int64_t groups = dims_of(graph, 0)[3] / dims_of(graph, 1)[2];

    return ADD_OP(graph, has_bytes(graph) ? "IntegerConvolution" : "Convolution", RVG_INPUTS(0, 1),
                  RVG_ATTRS(SAME_PADDING, RVG_INT("groups", groups)));
}

static double convolution(const struct test_operand *x, int64_t position)
{
    const struct test_operand *image = &x[0], *weights = &x[1];
    int64_t outputs = columns_of(weights), output = position % outputs, depth = weights->dims[2];
    int64_t group = output * (columns_of(image) / depth) / outputs;
    double sum = 0;

    for (int tap = 0; tap < TAPS; tap++) {
        const double *channels = under_tap(image, position / outputs, tap);

        for (int64_t k = 0; channels && k < depth; k++)
            sum += channels[group * depth + k] * at(weights, tap * depth + k, output);
    }
    return sum;
}

static rvg_status add_max_pool(rvg_graph *graph)
{
    return ADD_OP(graph, "MaxPool", RVG_INPUTS(0),
                  RVG_ATTRS(SAME_PADDING, RVG_INTS("kernel", WINDOW, WINDOW)));
}

static double max_pool(const struct test_operand *image, int64_t position)
{
    double largest = -INFINITY;

    for (int tap = 0; tap < TAPS; tap++) {
        const double *channels = under_tap(image, position / columns_of(image), tap);

        if (channels)
            largest = fmax(largest, channels[position % columns_of(image)]);
    }
    return largest;
}

static rvg_status add_attention(rvg_graph *graph)
{
    return ADD_OP(graph, "Attention", RVG_INPUTS(0, 1, 2),
                  RVG_ATTRS(RVG_FLOAT("scale", 1.0F / (float)dims_of(graph, 0)[3])));
}

static double attention(const struct test_operand *x, int64_t position)
{
    const struct test_operand *queries = &x[0], *keys = &x[1], *values = &x[2];
    int64_t size = columns_of(queries);
    double sum = 0, weights = 0;

    for (int64_t key = 0; key < keys->dims[2]; key++) {
        double score = 0;

        for (int64_t k = 0; k < size; k++)
            score += at(queries, position / size, k) * at(keys, key, k);
        double weight = exp(score / (double)size);

        weights += weight;
        sum += weight * at(values, key, position % size);
    }
    return sum / weights;
}

const struct computation tanh_of_product_computation = {add_tanh_of_product, tanh_of_product, 2};
const struct computation softmax_computation = {add_softmax, softmax, 1};
const struct computation transpose_computation = {add_transpose, transpose, 1};
const struct computation nonzero_computation = {add_nonzero, nonzero, 1};
const struct computation matmul_computation = {add_matmul, product, 1};
const struct computation f16_sums_computation = {add_f16_sums, product, 1};
const struct computation requantized_computation = {add_requantized, requantized, 1};
const struct computation weight_only_computation = {add_weight_only, product, 1};
const struct computation rounded_computation = {add_rounded, product, 1};
const struct computation convolution_computation = {add_convolution, convolution, 1};
const struct computation max_pool_computation = {add_max_pool, max_pool, 1};
const struct computation attention_computation = {add_attention, attention, 3};
