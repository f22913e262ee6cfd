/* Sizes and positions are found in f32, step by step as in ONNX Runtime. More precision would pick
 * other elements: the f32 scale 0.2 is a little over a fifth, and only rounding makes 1 / 0.2 whole
 * again. */
#include "import/onnx/resizing.h"

#include <math.h>

#include "import/onnx/mappings.h"
#include "import/onnx/sampling.h"

enum aspect { STRETCH, NOT_LARGER, NOT_SMALLER };
enum { MAX_LENGTH = 1 << 24, MAX_DENOMINATOR = 1 << 16 };

static const float TIE = 1e-6F; /* how near to half-way counts as there */

/* Sizes */

/* Exporters leave empty the inputs that they do not use. */
static struct value *filled(struct node *node, size_t input)
{
    struct value *value = onnx_optional(node, input);

    return value && rvg_desc_elements(&value->desc) ? value : NULL;
}

static bool scales_alike(rvg_dim_info lengths, float scale, int64_t numerator, int64_t denominator)
{
    for (int64_t length = lengths.low; length <= lengths.high; length++)
        if ((int64_t)((float)length * scale) != length * numerator / denominator)
            return false;
    return true;
}

/* An open length is scaled by the simplest fraction that gives the same for every extent. */
static int64_t scaled_open_length(struct node *node, int64_t dim, float scale)
{
    rvg_dim_info lengths = onnx_bounds(node, dim);

    if (!onnx_supports(node, (double)lengths.high * fmax(scale, 1) <= MAX_LENGTH,
                       "resizing an open axis whose bound is over 2^24"))
        return dim;
    for (int64_t denominator = 1; denominator <= MAX_DENOMINATOR; denominator++) {
        int64_t numerator = llround((double)scale * (double)denominator);

        if ((float)((double)numerator / (double)denominator) != scale)
            continue;
        if (!scales_alike(lengths, scale, numerator, denominator))
            break;
        return onnx_derive(node, RVG_DIM_DIVIDE,
                           onnx_derive(node, RVG_DIM_MULTIPLY, dim, numerator), denominator);
    }
    onnx_supports(node, false, "resizing an open axis by a scale that is no simple fraction");
    return dim;
}

static void set_length(struct node *node, struct resized_axis *axis, double length)
{
    if (onnx_require(node, axis->numerator > 0 && length >= 0 && length <= MAX_LENGTH,
                     "a scale or a size is out of range"))
        axis->to = (int64_t)length;
}

static void set_scale(struct node *node, struct resized_axis *axis, float scale)
{
    axis->numerator = scale;
    if (!rvg_dim_is_open(axis->from))
        set_length(node, axis, (float)((double)axis->from * scale));
    else if (scale != 1 && onnx_require(node, scale > 0, "a scale is out of range"))
        axis->to = scaled_open_length(node, axis->from, scale);
}

static void set_size(struct node *node, struct resized_axis *axis, int64_t size)
{
    int64_t from = onnx_bounds(node, axis->from).high, to = onnx_bounds(node, size).high;

    axis->to = size;
    if (size == axis->from)
        return;
    axis->numerator = (double)to;
    axis->denominator = (double)from;
    if (!axis_is_open(axis)) {
        set_length(node, axis, from ? (double)to : -1);
    } else if (onnx_check_size(node, size) &&
               onnx_supports(node, from && from <= MAX_LENGTH && to <= MAX_LENGTH,
                             "resizing an open axis whose bound is over 2^24") &&
               /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): onnx_supports is false for 0 */
               (to % from || onnx_derive(node, RVG_DIM_MULTIPLY, axis->from, to / from) != size)) {
        axis->numerator = 0;
        axis->denominator = 1;
    }
}

static void keep_aspect(struct node *node, enum aspect aspect, unsigned named,
                        struct resized_axis *axes)
{
    struct resized_axis chosen = {0};

    for (int i = 0; i < RVG_MAX_RANK; i++) {
        bool is_less =
            axes[i].numerator * chosen.denominator < chosen.numerator * axes[i].denominator;

        if (named >> i & 1 && (!chosen.from || is_less == (aspect == NOT_LARGER)))
            chosen = axes[i];
    }
    for (struct resized_axis *axis = axes; named; axis++, named >>= 1) {
        if (!(named & 1) ||
            !onnx_supports(node, !axis_is_open(axis), "keeping the aspect ratio of an open axis"))
            continue;
        axis->numerator = chosen.numerator;
        axis->denominator = chosen.denominator;
        set_length(node, axis,
                   floor((double)axis->from * chosen.numerator / chosen.denominator + 0.5));
    }
}

static struct resized_axis read_modes(struct node *node)
{
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil", NULL};
    static const char *const coordinates[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
    struct resized_axis axis = {0, 0, 1, 1, 0, 1, ASYMMETRIC, BY_DIRECTION};

    if (node->opset < 11)
        return axis;
    axis.rounding = onnx_choice(node, "nearest_mode", roundings);
    axis.coordinates = onnx_choice(node, "coordinate_transformation_mode", coordinates);
    return axis;
}

void onnx_read_resized_axes(struct node *node, const struct value *x, struct resized_axis *axes)
{
    static const char *const aspects[] = {"stretch", "not_larger", "not_smaller", NULL};
    enum aspect aspect = onnx_choice(node, "keep_aspect_ratio_policy", aspects);
    struct resized_axis modes = read_modes(node);
    struct ints listed = onnx_ints(node, "axes"), sizes = onnx_sizes(node, filled(node, 3));
    struct floats scales = onnx_float_list(node, "scales", filled(node, node->opset < 11 ? 1 : 2));
    struct floats roi =
        onnx_float_list(node, "roi", modes.coordinates == CROP ? filled(node, 1) : NULL);
    size_t count = listed.given ? listed.count : (size_t)x->desc.rank;
    unsigned named = listed.given ? onnx_axis_set(node, listed, x->desc.rank) : (1U << count) - 1;

    onnx_has_dims(node, x);
    onnx_require(node, sizes.count + scales.count == count && !(sizes.count && scales.count),
                 "it needs either a scale or a size for each axis");
    onnx_require(node, !roi.count || roi.count == 2 * count,
                 "its roi needs a start and an end for each axis");
    for (int i = 0; i < x->desc.rank; i++) {
        axes[i] = modes;
        axes[i].from = axes[i].to = x->desc.dims[i];
    }
    for (size_t i = 0; i < count && node->status == RVG_OK; i++) {
        struct resized_axis *axis =
            &axes[onnx_axis(node, listed.given ? listed.items[i] : (int64_t)i, x->desc.rank)];

        if (sizes.count)
            set_size(node, axis, sizes.items[i]);
        else
            set_scale(node, axis, scales.items[i]);
        if (roi.count) {
            axis->start = roi.items[i];
            axis->end = roi.items[count + i];
        }
    }
    if (sizes.count && aspect != STRETCH && node->status == RVG_OK)
        keep_aspect(node, aspect, named, axes);
}

/* Positions */

static float source_position(const struct resized_axis *axis, int64_t result)
{
    float i = (float)result, from = (float)axis->from, to = (float)axis->to;
    float scale = axis_scale(axis), centre = (i + 0.5F) / scale;
    float first = axis->start * (from - 1), margin = from / 2 * (1 - to / (scale * from));

    switch (axis->coordinates) {
    case SYMMETRIC: return (float)(margin + (i + 0.5) / scale - 0.5);
    case PYTORCH: return axis->to > 1 ? centre - 0.5F : 0;
    case ALIGN_CORNERS: return axis->to > 1 ? i * (from - 1) / (to - 1) : 0;
    case ASYMMETRIC: return i / scale;
    case TENSORFLOW: return centre;
    case CROP:
        return axis->to > 1 ? first + i * (axis->end - axis->start) * (from - 1) / (to - 1)
                            : 0.5F * (axis->start + axis->end) * (from - 1);
    default: return centre - 0.5F;
    }
}

/* The same, computed when the program runs. */
static struct value *open_positions(struct node *node, const struct resized_axis *axis)
{
    struct value *i = onnx_iota(node, RVG_F32, axis->to), *to = onnx_real_size(node, axis->to);
    struct value *from = onnx_real_size(node, axis->from);

    onnx_supports(node, axis->coordinates != SYMMETRIC && axis->coordinates != CROP,
                  "cropping an open axis, or resizing it symmetrically");
    if (axis->coordinates == ALIGN_CORNERS) {
        i = APPLY(node, "Multiply", i, onnx_with(node, "Subtract", from, 1));
        return APPLY(node, "Divide", i,
                     onnx_with(node, "Maximum", onnx_with(node, "Subtract", to, 1), 1));
    }
    struct value *scale =
        axis->numerator ? onnx_scalar(node, i, axis_scale(axis)) : APPLY(node, "Divide", to, from);

    if (axis->coordinates == ASYMMETRIC)
        return APPLY(node, "Divide", i, scale);
    i = APPLY(node, "Divide", onnx_with(node, "Add", i, 0.5F), scale);
    if (axis->coordinates != TENSORFLOW)
        i = onnx_with(node, "Subtract", i, 0.5F);
    if (axis->coordinates != PYTORCH)
        return i;
    return APPLY(node, "Multiply", i,
                 onnx_with(node, "Minimum", onnx_with(node, "Subtract", to, 1), 1));
}

struct value *onnx_source_positions(struct node *node, const struct resized_axis *axis)
{
    if (axis_is_open(axis))
        return open_positions(node, axis);

    struct value *positions = onnx_constant(node, RVG_F32, INTS(axis->to));

    for (int64_t i = 0; positions->data && i < axis->to; i++)
        onnx_store(positions, i, (struct number){.real = source_position(axis, i)});
    return positions;
}

/* A position goes up to the next element if its fraction is greater than this. */
static float rounding_threshold(const struct resized_axis *axis)
{
    switch (axis->rounding) {
    case HALF_DOWN: return 0.5F + TIE;
    case HALF_UP: return 0.5F - TIE;
    case DOWN: return 1;
    case UP: return 0;
    default: return axis->numerator < axis->denominator ? 0 : 1;
    }
}

int64_t onnx_nearest_index(const struct resized_axis *axis, int64_t result)
{
    if (axis_is_unchanged(axis))
        return result;

    float position = source_position(axis, result), below = floorf(position);
    double nearest = (double)below + (position - below > rounding_threshold(axis));

    return (int64_t)fmin(fmax(nearest, 0), (double)axis->from - 1);
}

struct value *onnx_nearest_indices(struct node *node, const struct resized_axis *axis)
{
    if (axis_is_open(axis)) {
        struct value *positions = open_positions(node, axis);
        struct value *below = APPLY(node, "Floor", positions);
        struct value *goes_up = onnx_with(
            node, "Greater", APPLY(node, "Subtract", positions, below), rounding_threshold(axis));

        return onnx_clamped_indices(
            node, APPLY(node, "Add", below, onnx_cast(node, goes_up, RVG_F32)), axis->from);
    }
    struct value *indices = onnx_constant(node, RVG_S32, INTS(axis->to));

    for (int64_t i = 0; indices->data && i < axis->to; i++)
        onnx_store(indices, i, (struct number){onnx_nearest_index(axis, i)});
    return indices;
}

/* An open axis is tried at its bound, if its positions do not depend on its length. */
bool onnx_repeats_elements(const struct node *node, const struct resized_axis *axis)
{
    struct resized_axis longest = *axis;
    int64_t factor = (int64_t)axis_scale(axis);

    longest.from = onnx_bounds(node, axis->from).high;
    longest.to = onnx_bounds(node, axis->to).high;
    if (axis_is_unchanged(axis))
        return true;
    if (!factor || (float)factor != axis_scale(axis) || longest.to != longest.from * factor ||
        (axis_is_open(axis) && (axis->coordinates == ALIGN_CORNERS || axis->coordinates == CROP)))
        return false;
    for (int64_t i = 0; i < longest.to; i++)
        if (onnx_nearest_index(&longest, i) != i / factor)
            return false;
    return true;
}
