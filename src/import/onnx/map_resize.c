/* Resize. The nearest mode on an image is one Interpolate. All else goes one axis at a time: each
 * result is a weighted sum of a few gathered neighbours. */
#include <math.h>
#include <string.h>

#include "import/onnx/mappings.h"

enum filter { NEAREST, LINEAR, CUBIC };
enum rounding { HALF_DOWN, HALF_UP, DOWN, UP, BY_DIRECTION };
enum coordinates { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, TENSORFLOW };
enum aspect { STRETCH, NOT_LARGER, NOT_SMALLER };
enum { MAX_TAPS = 4, MAX_LENGTH = 1 << 24 };

struct sampling {
    enum filter filter;
    enum rounding rounding;
    enum coordinates coordinates;
    float cubic;
    bool excludes_outside;
};

/* The scale is a fraction, so that the sizes that follow from it are exact. */
struct stretch {
    int64_t from, to;
    double numerator, denominator;
};

static bool is_unchanged(struct stretch s)
{
    return s.from == s.to && s.numerator == s.denominator;
}

static struct sampling read_sampling(struct node *node)
{
    static const char *const filters[] = {"nearest", "linear", "cubic", NULL};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil", NULL};
    static const char *const coordinates[] = {"half_pixel",
                                              "half_pixel_symmetric",
                                              "pytorch_half_pixel",
                                              "align_corners",
                                              "asymmetric",
                                              "tf_half_pixel_for_nn",
                                              NULL};
    struct sampling sampling = {onnx_choice(node, "mode", filters), BY_DIRECTION, ASYMMETRIC};

    if (node->opset < 11)
        return sampling;
    sampling.rounding = onnx_choice(node, "nearest_mode", roundings);
    sampling.coordinates = onnx_choice(node, "coordinate_transformation_mode", coordinates);
    sampling.cubic = onnx_float(node, "cubic_coeff_a", -0.75F);
    sampling.excludes_outside = onnx_int(node, "exclude_outside", 0);
    onnx_attribute(node, "extrapolation_value"); /* for cropping, which is refused */
    return sampling;
}

/* The nearest element is found in f32, step by step as in ONNX Runtime. More precision would pick
 * others: the f32 scale 0.2 is a little over a fifth, and only rounding makes 1 / 0.2 whole again.
 */
static double rounded(const struct sampling *sampling, double x)
{
    return sampling->filter == NEAREST ? (float)x : x;
}

static double source_position(const struct sampling *sampling, struct stretch s, int64_t index)
{
    double i = (double)index, from = (double)s.from, to = (double)s.to;
    double scale = rounded(sampling, s.numerator / s.denominator);
    double centre = rounded(sampling, (i + 0.5) / scale);
    double covered = rounded(sampling, to / rounded(sampling, scale * from));

    switch (sampling->coordinates) {
    case SYMMETRIC: return rounded(sampling, from / 2 * (1 - covered)) + (i + 0.5) / scale - 0.5;
    case PYTORCH: return s.to > 1 ? centre - 0.5 : 0;
    case ALIGN_CORNERS: return s.to > 1 ? rounded(sampling, i * (from - 1)) / (to - 1) : 0;
    case ASYMMETRIC: return i / scale;
    case TENSORFLOW: return centre;
    default: return centre - 0.5;
    }
}

static double nearest(enum rounding rounding, struct stretch s, double position)
{
    const double tie = 1e-6; /* how near to half-way counts as there */

    switch (rounding) {
    case HALF_DOWN: return ceil(position - 0.5 - tie);
    case HALF_UP: return floor(position + 0.5 + tie);
    case DOWN: return floor(position);
    case UP: return ceil(position);
    default: return s.numerator < s.denominator ? ceil(position) : floor(position);
    }
}

static double weight_at(const struct sampling *sampling, double distance)
{
    double a = sampling->cubic, d = fabs(distance);

    if (sampling->filter != CUBIC)
        return sampling->filter == LINEAR ? 1 - d : 1;
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

struct taps {
    int count;
    struct value *indices[MAX_TAPS], *weights[MAX_TAPS];
};

static void set_taps(const struct sampling *sampling, struct stretch s, int64_t i,
                     const struct taps *taps)
{
    double position = rounded(sampling, source_position(sampling, s, i));
    double weights[MAX_TAPS], total = 0;
    double first = sampling->filter == NEAREST ? nearest(sampling->rounding, s, position)
                                               : floor(position) - (sampling->filter == CUBIC);

    for (int t = 0; t < taps->count; t++) {
        double inside = fmin(fmax(first + t, 0), (double)s.from - 1);
        bool is_excluded = sampling->excludes_outside && inside != first + t;

        total += weights[t] = is_excluded ? 0 : weight_at(sampling, first + t - position);
        onnx_store(taps->indices[t], i, (struct number){(int64_t)inside});
    }
    for (int t = 0; t < taps->count; t++)
        onnx_store(taps->weights[t], i, (struct number){.real = (float)(weights[t] / total)});
}

static struct value *resize_axis(struct node *node, const struct sampling *sampling,
                                 struct value *x, int axis, struct stretch s)
{
    int64_t column[RVG_MAX_RANK] = {s.to, 1, 1, 1, 1, 1, 1, 1};
    struct taps taps = {1 << sampling->filter};
    struct value *sum = NULL;

    if (is_unchanged(s))
        return x;
    for (int t = 0; t < taps.count; t++) {
        taps.indices[t] = onnx_constant(node, RVG_S32, INTS(s.to));
        taps.weights[t] = onnx_constant(node, RVG_F32, (struct ints){column, x->desc.rank - axis});
    }
    for (int64_t i = 0; i < s.to && node->status == RVG_OK; i++)
        set_taps(sampling, s, i, &taps);
    if (sampling->filter == NEAREST)
        return onnx_gather(node, x, taps.indices[0], axis);
    for (int t = 0; t < taps.count; t++) {
        struct value *term =
            APPLY(node, "Multiply", onnx_gather(node, x, taps.indices[t], axis), taps.weights[t]);

        sum = sum ? APPLY(node, "Add", sum, term) : term;
    }
    return sum;
}

/* Exporters leave the one of scales and sizes that they do not use empty. */
static struct value *filled(struct node *node, size_t input)
{
    struct value *value = onnx_optional(node, input);

    return value && rvg_desc_elements(&value->desc) ? value : NULL;
}

static void keep_aspect(enum aspect aspect, unsigned axes, struct stretch *stretches)
{
    struct stretch chosen = {0};

    for (int axis = 0; axis < RVG_MAX_RANK; axis++) {
        struct stretch s = stretches[axis];
        bool is_less = s.numerator * chosen.denominator < chosen.numerator * s.denominator;

        if (axes >> axis & 1 && (!chosen.from || is_less == (aspect == NOT_LARGER)))
            chosen = s;
    }
    for (int axis = 0; axis < RVG_MAX_RANK; axis++)
        if (axes >> axis & 1) {
            stretches[axis].numerator = chosen.numerator;
            stretches[axis].denominator = chosen.denominator;
        }
}

/* An open axis must stay as it is, and counts as one of length 1. */
static struct stretch unchanged(int64_t dim)
{
    return (struct stretch){rvg_dim_is_open(dim) ? 1 : dim, 0, 1, 1};
}

static struct stretch to_size(struct node *node, int64_t dim, int64_t size, enum aspect aspect)
{
    if (!rvg_dim_is_open(dim) && !rvg_dim_is_open(size))
        return (struct stretch){dim, 0, (double)size, (double)dim};
    onnx_supports(node, size == dim && aspect == STRETCH, "resizing an open axis");
    return unchanged(dim);
}

static struct stretch by_scale(struct node *node, int64_t dim, float scale)
{
    onnx_supports(node, !rvg_dim_is_open(dim) || scale == 1, "resizing an open axis");
    return (struct stretch){unchanged(dim).from, 0, scale, 1};
}

static void read_stretches(struct node *node, const struct value *x, struct stretch *stretches)
{
    static const char *const aspects[] = {"stretch", "not_larger", "not_smaller", NULL};
    enum aspect aspect = onnx_choice(node, "keep_aspect_ratio_policy", aspects);
    struct ints axes = onnx_ints(node, "axes"), sizes = onnx_sizes(node, filled(node, 3));
    struct floats scales = onnx_float_list(node, "scales", filled(node, node->opset < 11 ? 1 : 2));
    size_t count = axes.given ? axes.count : (size_t)x->desc.rank;
    unsigned named = axes.given ? onnx_axis_set(node, axes, x->desc.rank) : (1U << count) - 1;

    onnx_require(node, sizes.count + scales.count == count && !(sizes.count && scales.count),
                 "it needs either a scale or a size for each axis");
    for (int axis = 0; axis < x->desc.rank; axis++)
        stretches[axis] = unchanged(x->desc.dims[axis]);
    for (size_t i = 0; i < count && node->status == RVG_OK; i++) {
        int axis = onnx_axis(node, axes.given ? axes.items[i] : (int64_t)i, x->desc.rank);

        stretches[axis] = sizes.count ? to_size(node, x->desc.dims[axis], sizes.items[i], aspect)
                                      : by_scale(node, x->desc.dims[axis], scales.items[i]);
    }
    if (sizes.count && aspect != STRETCH)
        keep_aspect(aspect, named, stretches);
    for (struct stretch *s = stretches; s < stretches + x->desc.rank; s++) {
        double exact = (double)s->from * s->numerator / s->denominator;
        double length = sizes.count ? floor(exact + 0.5) : (float)exact;

        if (onnx_require(node, s->numerator > 0 && length >= 0 && length <= MAX_LENGTH,
                         "a scale or a size is out of range"))
            s->to = (int64_t)length;
    }
}

static bool keeps_shape(const struct stretch *stretches, int rank)
{
    bool keeps = true;

    for (int axis = 0; axis < rank; axis++)
        keeps &= stretches[axis].from == stretches[axis].to;
    return keeps;
}

static int64_t nearest_index(const struct sampling *sampling, struct stretch s, int64_t i)
{
    double position = rounded(sampling, source_position(sampling, s, i));

    if (is_unchanged(s))
        return i;
    return (int64_t)fmin(fmax(nearest(sampling->rounding, s, position), 0), (double)s.from - 1);
}

/* The data_format under which only spatial axes change, or null. */
static const char *image_format(const struct value *x, const struct stretch *stretches)
{
    int rank = x->desc.rank;

    if (rank < 3 || rank > 5 || !is_unchanged(stretches[0]) || onnx_extent(x, 1, rank) <= 0 ||
        !x->desc.dims[0])
        return NULL;
    for (int axis = 0; axis < rank; axis++)
        if (!stretches[axis].to)
            return NULL;
    return is_unchanged(stretches[1]) ? "NCX" : is_unchanged(stretches[rank - 1]) ? "NXC" : NULL;
}

/* The indices are left out where each element is repeated, which is what Interpolate does anyway.
 */
static struct value *interpolate(struct node *node, const struct sampling *sampling,
                                 struct value *x, const struct stretch *stretches,
                                 const char *format)
{
    const struct stretch *spatial = stretches + (strcmp(format, "NCX") == 0 ? 2 : 1);
    int64_t sizes[RVG_MAX_RANK], count = 0;
    int rank = x->desc.rank - 2;
    bool repeats = true;

    for (int axis = 0; axis < rank; axis++)
        count += sizes[axis] = spatial[axis].to;
    int64_t *indices = onnx_allocate(node, count, sizeof *indices), *next = indices;

    for (const struct stretch *s = spatial; indices && s < spatial + rank; s++)
        for (int64_t i = 0; i < s->to; i++, next++) {
            *next = nearest_index(sampling, *s, i);
            repeats = repeats && s->to % s->from == 0 && *next == i / (s->to / s->from);
        }
    return onnx_apply(
        node, (struct op_call){"Interpolate", OPERANDS(x),
                               RVG_ATTRS(RVG_INT_ARRAY("sizes", sizes, rank),
                                         RVG_STRING("data_format", format),
                                         RVG_INT_ARRAY("indices", indices, repeats ? 0 : count))});
}

void onnx_map_resize(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    struct sampling sampling = read_sampling(node);
    struct stretch stretches[RVG_MAX_RANK] = {0};
    rvg_dtype dtype = x->desc.dtype;
    bool is_image = x->desc.rank == 4;

    onnx_supports(node, !onnx_int(node, "antialias", 0), "antialiasing");
    onnx_supports(node, sampling.filter == NEAREST || !onnx_is_integral(dtype),
                  "interpolating integers");
    if (onnx_has_dims(node, x))
        read_stretches(node, x, stretches);
    if (sampling.filter == NEAREST && keeps_shape(stretches, x->desc.rank)) {
        onnx_give(node, x); /* whatever the scales, in ONNX Runtime and PyTorch */
        return;
    }
    const char *format =
        sampling.filter == NEAREST && node->status == RVG_OK && !node->decides_shapes
            ? image_format(x, stretches)
            : NULL;

    if (format) {
        onnx_give(node, interpolate(node, &sampling, x, stretches, format));
        return;
    }

    /* Between convolutions the channels are innermost, and so a gather copies whole pixels. */
    const int64_t *order = is_image ? (int64_t[]){0, 2, 3, 1} : NULL;

    x = is_image ? onnx_transpose(node, x, (struct ints){order, 4}) : x;
    for (int axis = x->desc.rank - 1; axis >= 0 && node->status == RVG_OK; axis--)
        x = resize_axis(node, &sampling, x, axis, stretches[is_image ? order[axis] : axis]);
    x = onnx_cast(node, x, dtype);
    onnx_give(node, is_image ? onnx_transpose(node, x, INTS(0, 3, 1, 2)) : x);
}
