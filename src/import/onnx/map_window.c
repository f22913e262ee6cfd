/* Convolution and pooling. */
#include <math.h>
#include <string.h>

#include "import/onnx/mappings.h"

struct window {
    rvg_attr attrs[10];
    size_t count;
};

static void add(struct window *window, rvg_attr attr)
{
    window->attrs[window->count++] = attr;
}

/* A list of ones is the default, so it need not be passed on. */
static void add_steps(struct node *node, struct window *window, const char *name)
{
    struct ints steps = onnx_ints(node, name);
    bool is_default = true;

    for (size_t i = 0; i < steps.count; i++)
        is_default &= steps.items[i] == 1;
    if (!is_default)
        add(window, INTS_ATTR(name, steps));
}

enum padding { EXPLICIT, SAME_UPPER, SAME_LOWER, VALID };
static const char *const paddings[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", NULL};

rvg_attr onnx_data_format(const struct node *node)
{
    return RVG_STRING("data_format", node->is_channels_last ? "NXC" : "NCX");
}

static struct window read_steps(struct node *node)
{
    struct window window = {{onnx_data_format(node)}, 1};

    add_steps(node, &window, "strides");
    add_steps(node, &window, "dilations");
    return window;
}

static struct window read_window(struct node *node)
{
    enum padding padding = onnx_choice(node, "auto_pad", paddings);
    struct ints pads = onnx_ints(node, "pads");
    struct window window = read_steps(node);
    size_t half = pads.count / 2;

    if (padding != EXPLICIT) {
        add(&window, RVG_STRING("auto_pad", paddings[padding]));
    } else if (pads.count) {
        add(&window, RVG_INT_ARRAY("pads_begin", pads.items, half));
        add(&window, RVG_INT_ARRAY("pads_end", pads.items + half, pads.count - half));
    }
    return window;
}

static void add_filter(struct node *node, struct window *window, const struct value *weights,
                       const char *format)
{
    struct ints kernel = onnx_ints(node, "kernel_shape");
    bool agrees = !kernel.count || kernel.count + 2 == (size_t)weights->desc.rank;

    for (size_t i = 0; agrees && i < kernel.count; i++)
        agrees = weights->desc.dims[i + 2] == kernel.items[i] ||
                 weights->desc.dims[i + 2] == RVG_UNKNOWN;
    onnx_require(node, agrees, "kernel_shape does not agree with the weights, %s",
                 rvg_desc_format(&weights->desc).text);
    add(window, RVG_STRING("weights_format", format));
    add(window, RVG_INT("groups", onnx_int(node, "group", 1)));
}

/* An open length must be enough for one window, unless it may be 0. */
static struct value *slide(struct node *node, struct op_call op)
{
    struct value *y = onnx_apply(node, op);

    for (int axis = 2 - node->is_channels_last; axis < y->desc.rank - node->is_channels_last;
         axis++)
        onnx_narrow(node, y->desc.dims[axis],
                    onnx_bounds(node, op.inputs[0]->desc.dims[axis]).low > 0, INT64_MAX);
    return y;
}

struct value *onnx_convolve(struct node *node, const char *kind, struct value *const operands[4])
{
    struct window window = read_window(node);

    add_filter(node, &window, operands[1], "OIX");
    return slide(node, (struct op_call){kind, operands, 4, window.attrs, window.count});
}

void onnx_map_conv(struct node *node)
{
    onnx_accept_open(node);
    struct value *operands[4] = {onnx_input(node, 0), onnx_input(node, 1), onnx_optional(node, 2)};

    onnx_give(node, onnx_convolve(node, "Convolution", operands));
}

/* In floating point, which cannot overflow; the graph checks each value's range. */
static double item(struct ints list, size_t index, double fallback)
{
    return index < list.count ? (double)list.items[index] : fallback;
}

/* The pads that cut a transposed convolution down to `shape`. A larger shape grows at its end. With
 * no shape it is cut to the input's times the strides, and does not grow. */
static struct window window_for_shape(struct node *node, struct ints shape)
{
    const rvg_tensor_desc *x = &onnx_input(node, 0)->desc, *weights = &onnx_input(node, 1)->desc;
    bool is_upper = onnx_choice(node, "auto_pad", paddings) == SAME_UPPER;
    struct ints strides = onnx_ints(node, "strides"), dilations = onnx_ints(node, "dilations");
    struct ints extra = onnx_ints(node, "output_padding");
    struct window window = read_steps(node);
    size_t rank = x->rank > 2 ? x->rank - 2 : 0;
    int64_t(*lists)[RVG_MAX_RANK] = onnx_allocate(node, 3, sizeof *lists);

    onnx_attribute(node, "pads");
    onnx_has_dims(node, onnx_input(node, 0));
    onnx_has_shape(node, onnx_input(node, 1));
    onnx_require(node, !shape.count || shape.count >= rank,
                 "output_shape needs a size for each spatial axis");
    for (size_t i = 0; i < rank && node->status == RVG_OK; i++) {
        double spread = item(strides, i, 1) * (double)onnx_bounds(node, x->dims[i + 2]).high;
        double full = spread - item(strides, i, 1) + item(extra, i, 0) +
                      item(dilations, i, 1) * (double)(weights->dims[i + 2] - 1) + 1;
        double excess = full - item(shape, shape.count - rank + i, fmin(spread, full));

        if (!onnx_require(node, fabs(excess) + fabs(item(extra, i, 0)) <= INT32_MAX,
                          "output_shape is out of range") ||
            !onnx_supports(node, !shape.count || !rvg_dim_is_open(x->dims[i + 2]),
                           "output_shape on an open axis"))
            break;

        int64_t total = (int64_t)fmax(excess, 0);

        lists[0][i] = is_upper ? total / 2 : total - total / 2;
        lists[1][i] = total - lists[0][i];
        lists[2][i] = (int64_t)(item(extra, i, 0) + fmax(-excess, 0));
    }
    if (lists) {
        add(&window, RVG_INT_ARRAY("pads_begin", lists[0], rank));
        add(&window, RVG_INT_ARRAY("pads_end", lists[1], rank));
        add(&window, RVG_INT_ARRAY("output_padding", lists[2], rank));
    }
    return window;
}

void onnx_map_conv_transpose(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0), *weights = onnx_input(node, 1);
    struct ints shape = onnx_ints(node, "output_shape"), extra = onnx_ints(node, "output_padding");
    enum padding padding = onnx_choice(node, "auto_pad", paddings);
    /* ONNX counts output_padding within a SAME size, and the graph op adds it afterwards. */
    bool has_size =
        shape.count || (extra.count && (padding == SAME_UPPER || padding == SAME_LOWER));
    struct window window = has_size ? window_for_shape(node, shape) : read_window(node);

    if (!has_size)
        add(&window, INTS_ATTR("output_padding", extra));
    add_filter(node, &window, weights, "IOX");
    onnx_give(node, slide(node, (struct op_call){"ConvTranspose",
                                                 OPERANDS(x, weights, onnx_optional(node, 2)),
                                                 window.attrs, window.count}));
}

/* Whether taking the maxima of a window's rows first saves more than half of the taps. */
static bool is_worth_separating(struct node *node, struct ints kernel)
{
    double height = item(kernel, 0, 1), width = item(kernel, 1, 1);

    return kernel.count == 2 &&
           height * width > 2 * (width * item(onnx_ints(node, "strides"), 0, 1) + height);
}

/* The window along one of two axes, with single elements along the other. */
static struct window along_one_axis(struct node *node, struct window window, int axis)
{
    for (rvg_attr *attr = window.attrs; attr < window.attrs + window.count; attr++) {
        if (attr->type != RVG_ATTR_INTS || attr->count != 2)
            continue;
        int64_t *pair = onnx_allocate(node, 2, sizeof *pair);

        if (!pair)
            break;
        pair[axis] = attr->value.integers[axis];
        pair[1 - axis] = strncmp(attr->name, "pads", strlen("pads")) ? 1 : 0;
        attr->value.integers = pair;
    }
    return window;
}

static struct value *pool(struct node *node, struct value *x, struct window window)
{
    return slide(node, (struct op_call){node->kind, OPERANDS(x), window.attrs, window.count});
}

void onnx_map_pool(struct node *node)
{
    onnx_accept_open(node);
    struct window window = read_window(node);
    struct ints kernel = onnx_ints(node, "kernel_shape");

    add(&window, INTS_ATTR("kernel", kernel));
    add(&window,
        RVG_STRING("rounding_type", onnx_int(node, "ceil_mode", 0) ? "ceil_inside" : "floor"));
    if (!strcmp(node->kind, "AvgPool"))
        add(&window, RVG_INT("exclude_pad", !onnx_int(node, "count_include_pad", 0)));
    onnx_attribute(node, "storage_order"); /* of the indices */

    bool is_maximum = !strcmp(node->kind, "MaxPool");
    struct value *y = onnx_input(node, 0);

    if (is_maximum && is_worth_separating(node, kernel)) {
        y = pool(node, y, along_one_axis(node, window, 1));
        window = along_one_axis(node, window, 0);
    }
    y = pool(node, y, window);
    onnx_give(node, y);
    if (is_maximum && onnx_wants(node, 1))
        onnx_give(node, onnx_pool_indices(node, y));
}

/* A window that ceil_mode adds may reach past the pads, where an average would not count its
 * elements. Longer pads give the same windows. */
static struct window read_whole_windows(struct node *node, struct ints kernel)
{
    enum padding padding = onnx_choice(node, "auto_pad", paddings);
    struct ints pads = onnx_ints(node, "pads"), strides = onnx_ints(node, "strides");
    struct ints dilations = onnx_ints(node, "dilations");
    int64_t(*lists)[RVG_MAX_RANK] = onnx_allocate(node, 2, sizeof *lists);

    if (!onnx_int(node, "ceil_mode", 0) || padding == SAME_UPPER || padding == SAME_LOWER ||
        !lists || kernel.count > RVG_MAX_RANK)
        return read_window(node);
    struct window window = read_steps(node);

    pads.count = padding == EXPLICIT ? pads.count : 0;
    for (size_t i = 0; i < kernel.count; i++) {
        double end = item(pads, kernel.count + i, 0),
               reach = item(dilations, i, 1) * (item(kernel, i, 1) - 1);

        lists[0][i] = i < pads.count ? pads.items[i] : 0;
        lists[1][i] = (int64_t)fmin(fmax(end, fmin(end + item(strides, i, 1) - 1, reach)), 0x1p62);
    }
    add(&window, RVG_INT_ARRAY("pads_begin", lists[0], kernel.count));
    add(&window, RVG_INT_ARRAY("pads_end", lists[1], kernel.count));
    return window;
}

/* |x|^p. */
static struct value *powers_of_input(struct node *node, float *p)
{
    onnx_accept_open(node);
    onnx_round_once(node);
    *p = (float)onnx_int(node, "p", 2);
    onnx_require(node, *p > 0, "p must be positive");
    return onnx_with_parameter(node, "Pow", APPLY(node, "Abs", onnx_input(node, 0)), "beta", *p);
}

void onnx_map_lp_pool(struct node *node)
{
    float p, count = 1;
    struct value *powers = powers_of_input(node, &p);
    struct ints kernel = onnx_ints(node, "kernel_shape");
    struct window window = read_whole_windows(node, kernel);

    add(&window, INTS_ATTR("kernel", kernel));
    add(&window, RVG_INT("exclude_pad", false));
    for (size_t i = 0; i < kernel.count; i++)
        count *= (float)kernel.items[i];
    struct value *means =
        slide(node, (struct op_call){"AvgPool", OPERANDS(powers), window.attrs, window.count});

    onnx_give(node, onnx_with_parameter(node, "Pow", onnx_with(node, "Multiply", means, count),
                                        "beta", 1 / p));
}

void onnx_map_global_lp_pool(struct node *node)
{
    float p;
    struct value *sums = powers_of_input(node, &p);

    sums = sums->desc.rank > 2 ? onnx_reduce(node, "ReduceSum", sums, ~3U, true) : sums;
    onnx_give(node, onnx_with_parameter(node, "Pow", sums, "beta", 1 / p));
}

void onnx_map_global_pool(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    int channels = node->is_channels_last && x->desc.rank ? x->desc.rank - 1 : 1;
    unsigned axes = ~(1U | 1U << channels);

    onnx_give(node, x->desc.rank > 2 ? onnx_reduce(node, node->kind, x, axes, true) : x);
}
