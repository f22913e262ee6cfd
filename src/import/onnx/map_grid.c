/* GridSample, AffineGrid and RoiAlign. A grid's sample is a gather, plain or weighted, from the
 * list of all pixels. */
#include "import/onnx/mappings.h"
#include "import/onnx/sampling.h"

enum padding { ZEROS, BORDER, REFLECTION };
enum { FIRST_SPATIAL = 2, MAX_SPATIAL = 3, FARTHEST_OUTSIDE = 1 << 22 };

/* A tap that is outside the image on any axis has a negative sum of offsets. */
enum { MAX_PIXELS = 1 << 29, OUTSIDE = -MAX_PIXELS };

struct grid_sampling {
    struct filter filter;
    enum padding padding;
    bool aligns_corners;
};

static struct grid_sampling read_sampling(struct node *node)
{
    static const char *const modes[] = {"linear", "nearest", "cubic", "bilinear", "bicubic", NULL};
    static const enum filter_kind kinds[] = {LINEAR, NEAREST, CUBIC, LINEAR, CUBIC};
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    struct grid_sampling sampling = {{kinds[onnx_choice(node, "mode", modes)], -0.75F, 1}};

    sampling.padding = onnx_choice(node, "padding_mode", paddings);
    sampling.aligns_corners = onnx_int(node, "align_corners", 0);
    return sampling;
}

/* From -1 and 1, which are the image's edges or the centres of its corners, to pixels. */
static struct value *denormalised(struct node *node, const struct grid_sampling *sampling,
                                  struct value *coordinates, int64_t dim)
{
    int64_t span = onnx_derive(node, RVG_DIM_SUBTRACT, dim, sampling->aligns_corners);
    struct value *twice = onnx_with(node, "Add", coordinates, 1);

    twice = APPLY(node, "Multiply", twice, onnx_real_size(node, span));
    twice = sampling->aligns_corners ? twice : onnx_with(node, "Subtract", twice, 1);
    return onnx_with(node, "Multiply", twice, 0.5F);
}

/* Further out, f32 could not tell a filter's taps apart, so their weights would not sum to 1. */
static struct value *within_reach(struct node *node, struct value *positions, int64_t dim)
{
    float reach = (float)(FARTHEST_OUTSIDE + onnx_bounds(node, dim).high);

    return onnx_apply(
        node, (struct op_call){"Clamp", OPERANDS(positions),
                               RVG_ATTRS(RVG_FLOAT("min", -reach), RVG_FLOAT("max", reach))});
}

static struct value *reflected(struct node *node, struct value *places, int64_t dim,
                               bool aligns_corners)
{
    int64_t span = onnx_derive(node, RVG_DIM_SUBTRACT, dim, aligns_corners);
    struct value *period = onnx_real_size(
        node, onnx_derive(node, RVG_DIM_MAX, onnx_derive(node, RVG_DIM_ADD, span, span), 1));
    struct value *periods = APPLY(node, "Floor", APPLY(node, "Divide", places, period));
    struct value *phase = APPLY(node, "Subtract", places, APPLY(node, "Multiply", periods, period));
    struct value *mirror = onnx_with(node, "Subtract", period, aligns_corners ? 0 : 1);

    return APPLY(node, "Minimum", phase, APPLY(node, "Subtract", mirror, phase));
}

/* The taps along one axis, whose places are s32 offsets in the list of pixels. The nearest mode has
 * one, with no weight and no axis of its own. */
static struct taps taps_along(struct node *node, const struct grid_sampling *sampling,
                              struct value *coordinates, int64_t dim, int64_t stride)
{
    struct value *positions = denormalised(node, sampling, coordinates, dim);
    struct taps taps = sampling->filter.kind == NEAREST
                           ? (struct taps){APPLY(node, "Round", positions)}
                           : onnx_taps(node, sampling->filter, within_reach(node, positions, dim));

    if (sampling->padding == REFLECTION)
        taps.places = reflected(node, taps.places, dim, sampling->aligns_corners);

    struct value *places = onnx_cast(node, taps.places, RVG_S32);
    struct value *indices = onnx_clamped_indices(node, places, dim);

    taps.places = stride == 1
                      ? indices
                      : APPLY(node, "Multiply", indices, onnx_integer(node, places, stride));
    if (sampling->padding == ZEROS) {
        struct value *is_inside = APPLY(node, "Equal", indices, places);

        taps.places =
            APPLY(node, "Select", is_inside, taps.places, onnx_integer(node, places, OUTSIDE));
    }
    return taps;
}

/* Combines each tap of `outer` with each of `inner`. */
static struct value *paired(struct node *node, const char *kind, struct value *outer,
                            struct value *inner)
{
    rvg_tensor_desc apart = {.rank = outer->desc.rank + 1, .dims = {outer->desc.dims[0], 1}};
    rvg_tensor_desc merged = outer->desc;

    for (int axis = 1; axis < outer->desc.rank; axis++)
        apart.dims[axis + 1] = outer->desc.dims[axis];
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): either all axes have weights, or none */
    merged.dims[0] *= inner->desc.dims[0];
    outer = onnx_reshape(node, outer, DIMS(apart));
    return onnx_reshape(node, APPLY(node, kind, outer, inner), DIMS(merged));
}

/* `image` has its channels last. The grid lists the coordinates from the innermost axis out. */
static struct taps taps_of(struct node *node, const struct grid_sampling *sampling,
                           const struct value *image, struct value *grid)
{
    int last = grid->desc.rank - 1, channels = image->desc.rank - 1;
    int64_t column[RVG_MAX_RANK] = {image->desc.dims[0], 1, 1, 1, 1, 1, 1, 1};
    struct value *images = onnx_iota(node, RVG_S32, column[0]);
    struct taps all = {onnx_integer(node, images, onnx_row_stride(node, image, 0, channels))};

    all.places = onnx_reshape(node, APPLY(node, "Multiply", images, all.places),
                              (struct ints){column, last});
    for (int axis = 1; axis < channels && node->status == RVG_OK; axis++) {
        struct value *coordinates = onnx_slice(node, grid, last, channels - 1 - axis, 1);

        coordinates = onnx_reshape(node, coordinates, (struct ints){grid->desc.dims, last});

        struct taps taps =
            taps_along(node, sampling, onnx_cast(node, coordinates, RVG_F32),
                       image->desc.dims[axis], onnx_row_stride(node, image, axis, channels));

        if (!all.weights) {
            all = (struct taps){APPLY(node, "Add", taps.places, all.places), taps.weights};
            continue;
        }
        all.weights = paired(node, "Multiply", all.weights, taps.weights);
        all.places = paired(node, "Add", all.places, taps.places);
    }
    return all;
}

/* With each image's points along one axis, if none of theirs is open, which makes long vectors. */
static struct value *listed_points(struct node *node, struct value *grid)
{
    int last = grid->desc.rank - 1;
    int64_t count = onnx_extent(grid, 1, last);

    if (count == RVG_UNKNOWN)
        return grid;
    return onnx_reshape(node, grid, INTS(grid->desc.dims[0], count, grid->desc.dims[last]));
}

static struct value *move_channels(struct node *node, struct value *x, int from, int to)
{
    int64_t order[RVG_MAX_RANK] = {0};

    for (int axis = 0, next = 0; axis < x->desc.rank; axis++) {
        next += next == from;
        order[axis] = axis == to ? from : next++;
    }
    return onnx_transpose(node, x, (struct ints){order, x->desc.rank});
}

void onnx_map_grid_sample(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0), *grid = onnx_input(node, 1);
    struct grid_sampling sampling = read_sampling(node);
    int last = x->desc.rank - 1, spatial = x->desc.rank - FIRST_SPATIAL;

    if (!onnx_has_dims(node, x) || !onnx_has_dims(node, grid) ||
        !onnx_require(node, spatial > 0 && grid->desc.rank == x->desc.rank,
                      "its image and its grid must have one rank, of at least 3") ||
        !onnx_supports(node, spatial <= MAX_SPATIAL, "more than 3 spatial axes") ||
        !onnx_equate(node, grid->desc.dims[last], spatial,
                     "the coordinates and the spatial axes") ||
        !onnx_equate(node, x->desc.dims[0], grid->desc.dims[0], "the batches of image and grid"))
        return;

    struct value *image = move_channels(node, x, 1, last), *pixels = onnx_rows(node, image, last);

    if (!onnx_supports(node, onnx_bounds(node, pixels->desc.dims[0]).high < MAX_PIXELS,
                       "2^29 pixels or more"))
        return;
    struct taps taps = taps_of(node, &sampling, image, listed_points(node, grid));

    /* Taps outside read a last pixel of zeros. A weight of 0 would not hide an infinity. */
    if (sampling.padding == ZEROS) {
        pixels = onnx_pad(node, pixels, 0, 0, 1, onnx_scalar(node, x, 0));
        taps.places = onnx_with(node, "Maximum", taps.places, -1);
    }
    struct value *y = taps.weights
                          ? onnx_weighted_gather(node, pixels, taps.places, taps.weights, 0)
                          : onnx_gather(node, pixels, taps.places, 0);

    rvg_tensor_desc shape = grid->desc;

    shape.dims[last] = x->desc.dims[1];
    y = onnx_reshape(node, onnx_wrap(node, y, x->desc.dtype), DIMS(shape));
    onnx_give(node, move_channels(node, y, last, 1));
}

/* Of the pixels' centres along an axis, from -1 to 1. */
static struct value *normalised_centres(struct node *node, int64_t dim, bool aligns_corners)
{
    int64_t span = onnx_derive(node, RVG_DIM_SUBTRACT, dim, aligns_corners);
    struct value *twice = onnx_with(node, "Multiply", onnx_iota(node, RVG_F32, dim), 2);
    struct value *size = onnx_real_size(node, onnx_derive(node, RVG_DIM_MAX, span, 1));

    twice = aligns_corners ? twice : onnx_with(node, "Add", twice, 1);
    return onnx_with(node, "Subtract", APPLY(node, "Divide", twice, size), 1);
}

/* Column `index` of each matrix, in the rank of the grid. */
static struct value *matrix_column(struct node *node, struct value *theta, int index)
{
    int spatial = (int)theta->desc.dims[1];
    int64_t shape[RVG_MAX_RANK] = {theta->desc.dims[0], 1, 1, 1};

    shape[spatial + 1] = spatial;
    return onnx_reshape(node, onnx_slice(node, theta, 2, index, 1),
                        (struct ints){shape, spatial + 2});
}

void onnx_map_affine_grid(struct node *node)
{
    onnx_accept_open(node);
    struct value *theta = onnx_input(node, 0);
    struct ints size = onnx_sizes(node, onnx_input(node, 1));
    bool aligns_corners = onnx_int(node, "align_corners", 0);
    int spatial = (int)size.count - FIRST_SPATIAL;

    if (!onnx_has_dims(node, theta) ||
        !onnx_require(node,
                      (spatial == 2 || spatial == 3) && theta->desc.rank == 3 &&
                          theta->desc.dims[1] == spatial && theta->desc.dims[2] == spatial + 1,
                      "it needs matrices of 2 x 3 and 4 sizes, or of 3 x 4 and 5 sizes"))
        return;
    onnx_round_once(node);

    struct value *grid = matrix_column(node, theta, spatial);

    for (int i = 0; i < spatial && onnx_check_size(node, size.items[FIRST_SPATIAL + i]); i++) {
        int64_t column[] = {size.items[FIRST_SPATIAL + i], 1, 1, 1};
        struct value *centres = normalised_centres(node, column[0], aligns_corners);

        centres = onnx_reshape(node, centres, (struct ints){column, spatial - i + 1});
        grid = APPLY(node, "Add", grid,
                     APPLY(node, "Multiply", centres, matrix_column(node, theta, spatial - 1 - i)));
    }
    onnx_give(node, grid);
}

void onnx_map_roi_align(struct node *node)
{
    onnx_accept_open(node);
    static const char *const modes[] = {"avg", "max", NULL};
    static const char *const coordinates[] = {"half_pixel", "output_half_pixel", NULL};
    int64_t sizes[] = {onnx_int(node, "output_height", 1), onnx_int(node, "output_width", 1)};
    int mode = onnx_choice(node, "mode", modes);
    int chosen =
        node->opset < 16 ? 1 : onnx_choice(node, "coordinate_transformation_mode", coordinates);
    struct value *boxes = onnx_cast(node, onnx_input(node, 1), RVG_F32);
    struct op_call align = {
        "RoiAlign", OPERANDS(onnx_input(node, 0), boxes, onnx_input(node, 2)),
        RVG_ATTRS(RVG_INT_ARRAY("sizes", sizes, 2), RVG_STRING("mode", modes[mode]),
                  RVG_INT("sampling_ratio", onnx_int(node, "sampling_ratio", 0)),
                  RVG_FLOAT("spatial_scale", onnx_float(node, "spatial_scale", 1)),
                  RVG_STRING("coordinate_transformation_mode", coordinates[chosen]),
                  RVG_STRING("data_format", "NCX"))};

    if (onnx_has_dims(node, boxes) && onnx_has_dims(node, align.inputs[2]) && boxes->desc.rank &&
        align.inputs[2]->desc.rank)
        onnx_equate(node, boxes->desc.dims[0], align.inputs[2]->desc.dims[0],
                    "the numbers of boxes and of their images");
    onnx_give(node, onnx_apply(node, align));
}
