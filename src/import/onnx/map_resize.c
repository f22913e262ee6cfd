/* Resize. The nearest mode on an image is one Interpolate. All else is a gather, plain or weighted,
 * along one axis after another. */
#include <string.h>

#include "import/onnx/mappings.h"
#include "import/onnx/resizing.h"
#include "import/onnx/sampling.h"

struct resize {
    struct filter filter;
    bool antialiases, excludes_outside;
    float outside; /* where a crop leaves the source */
    int rank;
    struct resized_axis axes[RVG_MAX_RANK];
};

static struct resize read_resize(struct node *node, const struct value *x)
{
    static const char *const filters[] = {"nearest", "linear", "cubic", NULL};
    struct resize resize = {{onnx_choice(node, "mode", filters)}, .rank = x->desc.rank};

    resize.antialiases = onnx_int(node, "antialias", 0);
    if (node->opset >= 11) {
        resize.filter.cubic = onnx_float(node, "cubic_coeff_a", -0.75F);
        resize.excludes_outside = onnx_int(node, "exclude_outside", 0);
        resize.outside = onnx_float(node, "extrapolation_value", 0);
    }
    onnx_read_resized_axes(node, x, resize.axes);
    return resize;
}

static bool crops(const struct resize *resize)
{
    return resize->rank && resize->axes[0].coordinates == CROP;
}

static bool keeps_shape(const struct resize *resize)
{
    for (int i = 0; i < resize->rank; i++)
        if (resize->axes[i].from != resize->axes[i].to)
            return false;
    return true;
}

/* The data_format under which only spatial axes change, or null. */
static const char *image_format(const struct resize *resize)
{
    const struct resized_axis *axes = resize->axes;
    int rank = resize->rank;

    if (rank < 3 || rank > 5 || !axis_is_unchanged(&axes[0]))
        return NULL;
    for (int i = 0; i < rank; i++)
        if (!axes[i].to)
            return NULL;
    if (axis_is_unchanged(&axes[1]) && !axis_is_open(&axes[1]))
        return "NCX";
    return axis_is_unchanged(&axes[rank - 1]) && !axis_is_open(&axes[rank - 1]) ? "NXC" : NULL;
}

static struct value *interpolate_by_indices(struct node *node, struct value *x, const char *format,
                                            const struct resized_axis *spatial)
{
    int64_t sizes[RVG_MAX_RANK], count = 0;
    int rank = x->desc.rank - 2;

    for (int i = 0; i < rank; i++)
        count += sizes[i] = spatial[i].to;
    int64_t *indices = onnx_allocate(node, count, sizeof *indices), *next = indices;

    for (const struct resized_axis *axis = spatial; indices && axis < spatial + rank; axis++)
        for (int64_t i = 0; i < axis->to; i++)
            *next++ = onnx_nearest_index(axis, i);
    return onnx_apply(node, (struct op_call){"Interpolate", OPERANDS(x),
                                             RVG_ATTRS(RVG_INT_ARRAY("sizes", sizes, rank),
                                                       RVG_STRING("data_format", format),
                                                       RVG_INT_ARRAY("indices", indices, count))});
}

/* Null if it is no Interpolate, which can only repeat the elements of an open axis. */
static struct value *interpolate(struct node *node, const struct resize *resize, struct value *x)
{
    const char *format = image_format(resize);
    float scales[RVG_MAX_RANK];
    bool repeats = true, is_open = false;

    if (!format || node->decides_shapes)
        return NULL;
    const struct resized_axis *spatial = resize->axes + (strcmp(format, "NCX") == 0 ? 2 : 1);

    for (int i = 0; i < resize->rank - 2; i++) {
        scales[i] = axis_scale(&spatial[i]);
        repeats = repeats && onnx_repeats_elements(node, &spatial[i]);
        is_open = is_open || axis_is_open(&spatial[i]);
    }
    if (!repeats)
        return is_open ? NULL : interpolate_by_indices(node, x, format, spatial);
    return onnx_apply(
        node,
        (struct op_call){
            "Interpolate", OPERANDS(x),
            RVG_ATTRS((rvg_attr){"scales", RVG_ATTR_FLOATS, resize->rank - 2, {.reals = scales}},
                      RVG_STRING("data_format", format))});
}

static struct value *is_inside(struct node *node, struct value *positions, int64_t dim)
{
    struct value *last = onnx_real_size(node, onnx_derive(node, RVG_DIM_SUBTRACT, dim, 1));
    struct value *is_early = APPLY(node, "LessEqual", positions, last);

    return APPLY(node, "And", onnx_with(node, "GreaterEqual", positions, 0), is_early);
}

/* Their places are s32 indices. */
static struct taps taps_along(struct node *node, const struct resize *resize, int index)
{
    const struct resized_axis *axis = &resize->axes[index];
    struct filter filter = resize->filter;
    bool decides_shapes = node->decides_shapes;

    onnx_supports(node, !resize->antialiases || axis->numerator,
                  "antialiasing an open axis by a ratio that varies");
    filter.narrowing =
        resize->antialiases && axis->numerator && axis_scale(axis) < 1 ? axis_scale(axis) : 1;
    node->decides_shapes = true; /* so that small tables are computed here, with no kernel */

    struct taps taps = onnx_taps(node, filter, onnx_source_positions(node, axis));

    if (resize->excludes_outside)
        taps.weights = APPLY(node, "Multiply", taps.weights,
                             onnx_cast(node, is_inside(node, taps.places, axis->from), RVG_F32));
    if (resize->excludes_outside || filter.narrowing < 1)
        taps.weights = APPLY(node, "Divide", taps.weights,
                             onnx_reduce(node, "ReduceSum", taps.weights, 1, true));
    taps.places = onnx_clamped_indices(node, taps.places, axis->from);
    node->decides_shapes = decides_shapes;
    return taps;
}

static struct value *resize_axis(struct node *node, const struct resize *resize, struct value *x,
                                 int index)
{
    if (resize->filter.kind == NEAREST || !resize->axes[index].to)
        return onnx_gather(node, x, onnx_nearest_indices(node, &resize->axes[index]), index);

    struct taps taps = taps_along(node, resize, index);

    return onnx_weighted_gather(node, x, taps.places, taps.weights, index);
}

static struct value *resize_two_axes(struct node *node, const struct resize *resize,
                                     struct value *x, const int *indices)
{
    struct taps first = taps_along(node, resize, indices[1]);
    struct taps second = taps_along(node, resize, indices[0]);

    return onnx_apply(
        node,
        (struct op_call){"WeightedGather",
                         OPERANDS(x, first.places, first.weights, second.places, second.weights),
                         RVG_ATTRS(RVG_INT("axis", indices[1]), RVG_INT("second_axis", indices[0])),
                         .dtype = RVG_F32});
}

static double growth(const struct node *node, const struct resized_axis *axis)
{
    return (double)onnx_bounds(node, axis->to).high / (double)onnx_bounds(node, axis->from).high;
}

/* Along an inner axis a gather takes single elements, so it goes where the tensor is smallest: the
 * axes that shrink go from the outermost in, and then those that grow from the innermost out.
 * Returns how many there are. */
static int order_axes(const struct node *node, const struct resize *resize, int *order)
{
    int count = 0;

    for (int i = 0; i < resize->rank; i++)
        if (growth(node, &resize->axes[i]) < 1)
            order[count++] = i;
    for (int i = resize->rank; i-- > 0;)
        if (!(growth(node, &resize->axes[i]) < 1) && !axis_is_unchanged(&resize->axes[i]))
            order[count++] = i;
    return count;
}

/* Four taps at once are cheaper than two passes, if the result is well below the tensor between. */
static bool takes_both(const struct node *node, const struct resize *resize, const int *indices)
{
    const struct resized_axis *first = &resize->axes[indices[0]],
                              *second = &resize->axes[indices[1]];

    return resize->filter.kind == LINEAR && !resize->antialiases && first->to && second->to &&
           growth(node, second) < 0.75;
}

static struct value *resize_axes(struct node *node, const struct resize *resize, struct value *x)
{
    int order[RVG_MAX_RANK] = {0}, count = order_axes(node, resize, order);

    for (int i = 0; i < count && node->status == RVG_OK; i++)
        if (i + 1 < count && takes_both(node, resize, &order[i]))
            x = resize_two_axes(node, resize, x, &order[i++]);
        else
            x = resize_axis(node, resize, x, order[i]);
    return x;
}

static struct value *extrapolate(struct node *node, const struct resize *resize, struct value *y)
{
    for (int i = 0; i < resize->rank; i++) {
        const struct resized_axis *axis = &resize->axes[i];
        int64_t column[RVG_MAX_RANK] = {axis->to, 1, 1, 1, 1, 1, 1, 1};

        if (axis_is_unchanged(axis))
            continue;
        struct value *inside = is_inside(node, onnx_source_positions(node, axis), axis->from);

        inside = onnx_reshape(node, inside, (struct ints){column, resize->rank - i});
        y = APPLY(node, "Select", inside, y, onnx_scalar(node, y, resize->outside));
    }
    return y;
}

/* As in ONNX Runtime, a plain linear filter truncates to integers, and the others round. Bytes grow
 * a little first, so that the weights' own rounding does not darken an even area. */
static struct value *to_type(struct node *node, const struct resize *resize, struct value *y,
                             rvg_dtype dtype)
{
    if (y->desc.dtype == dtype || !onnx_is_integral(dtype))
        return onnx_cast(node, y, dtype);
    if (resize->filter.kind == CUBIC || resize->antialiases)
        return onnx_cast(node, rvg_dtype_bits(dtype) > 8 ? APPLY(node, "Round", y) : y, dtype);
    if (rvg_dtype_bits(dtype) == 8)
        y = onnx_cast(node, onnx_with(node, "Multiply", y, 1 + 0x1p-21F), RVG_S32);
    return onnx_cast(node, y, dtype);
}

void onnx_map_resize(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0), *y = NULL;
    struct resize resize = read_resize(node, x);

    if (node->status != RVG_OK)
        return;
    /* ONNX Runtime and PyTorch copy what keeps its shape, whatever the scales. */
    if (resize.filter.kind == NEAREST)
        y = keeps_shape(&resize) && !crops(&resize) ? x : interpolate(node, &resize, x);
    y = y ? y : resize_axes(node, &resize, x);
    y = crops(&resize) ? extrapolate(node, &resize, y) : y;
    onnx_give(node, to_type(node, &resize, y, x->desc.dtype));
}
