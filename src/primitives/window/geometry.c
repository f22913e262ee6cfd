#include "primitives/window/geometry.h"

#include <inttypes.h>

#include "base/tensor_desc.h"
#include "primitives/validate.h"

static bool within(int64_t value, int64_t lowest)
{
    return value >= lowest && value <= MAX_TENSOR_ELEMENTS;
}

/* Multiplies two counts, unless the product would pass the limit. */
static bool grow_within(int64_t *product, int64_t factor)
{
    return !__builtin_mul_overflow(*product, factor, product) && within(*product, 0);
}

static struct window_axis axis_of(const struct window *window, int i, int64_t input, int64_t output)
{
    return (struct window_axis){input,
                                output,
                                window->size[i],
                                window->stride[i],
                                window->dilation[i],
                                window->pad_begin[i],
                                window->pad_end[i]};
}

static rvg_status validate_params(const struct window *window, const struct memory_desc *source)
{
    int64_t taps = 1;

    REQUIRE(source->rank > 2 && source->rank <= 2 + MAX_SPATIAL,
            "the source has rank %d, and a window needs 3 to 5", source->rank);
    for (int i = 0; i < source->rank - 2; i++) {
        int64_t reach = window->dilation[i];

        REQUIRE(within(window->size[i], 1) && within(window->stride[i], 1) && within(reach, 1),
                "on spatial axis %d, the window's size, stride or dilation is out of range", i);
        REQUIRE(within(window->pad_begin[i], 0) && within(window->pad_end[i], 0),
                "on spatial axis %d, the padding is out of range", i);
        REQUIRE(grow_within(&reach, window->size[i] - 1) && grow_within(&taps, window->size[i]),
                "the window is too large");
    }
    return RVG_OK;
}

/* How far the first window can move within the padded input; negative if it does not fit. */
static int64_t travel(const struct window_axis *axis)
{
    return axis->pad_begin + axis->input + axis->pad_end - window_extent(axis);
}

rvg_status window_validate(const struct window *window, const struct memory_desc *source,
                           const struct memory_desc *result)
{
    RVG_TRY(validate_params(window, source));
    REQUIRE(result->rank == source->rank && memory_dim(result, 0) == memory_dim(source, 0),
            "the source and the result differ in rank or batch size");
    for (int i = 0; i < source->rank - 2; i++) {
        struct window_axis axis = axis_of(window, i, source->dims[2 + i], result->dims[2 + i]);
        int64_t room = travel(&axis) + axis.stride;

        REQUIRE(room > 0 && axis.output >= max_of(room / axis.stride, 1) &&
                    axis.output <= divide_up(room, axis.stride),
                "on spatial axis %d, the window does not give %" PRId64 " outputs from %" PRId64
                " inputs",
                i, axis.output, axis.input);
    }
    return RVG_OK;
}

struct window_geometry window_geometry(const struct window *window,
                                       const struct memory_desc *source,
                                       const struct memory_desc *result)
{
    struct window_geometry geometry = {.taps = 1};

    for (int axis = 0; axis < MAX_SPATIAL; axis++) {
        int i = axis - (2 + MAX_SPATIAL - source->rank);

        geometry.axes[axis] = i < 0 ? (struct window_axis){1, 1, 1, 1, 1}
                                    : axis_of(window, i, source->dims[2 + i], result->dims[2 + i]);
        geometry.taps *= geometry.axes[axis].size;
    }
    return geometry;
}

struct window_geometry present_window(struct window_geometry geometry,
                                      const struct memory_desc *source, const int64_t *extents)
{
    for (int axis = FIRST_SPATIAL; axis < source->rank; axis++)
        geometry.axes[axis + MAX_SPATIAL - source->rank].input =
            memory_extent(source, axis, extents);
    return geometry;
}

struct image image_of(const struct memory_desc *memory)
{
    struct image image = {.batch = memory->dims[0],
                          .channels = memory->dims[1],
                          .batch_stride = memory->strides[0],
                          .channel_stride = memory->strides[1],
                          .ring = INT64_MAX};

    for (int axis = 0; axis < MAX_SPATIAL; axis++) {
        int own = axis + memory->rank - MAX_SPATIAL;

        image.size[axis] = own < 2 ? 1 : memory->dims[own];
        image.stride[axis] = own < 2 ? 0 : memory->strides[own];
    }
    return image;
}

struct image image_of_arg(const struct arg *arg)
{
    struct image image = image_of(&arg->memory);

    if (arg->ring)
        image.ring = arg->ring;
    return image;
}

struct region image_region(const struct region *region, int rank)
{
    struct region image = {{region->axes[0], region->axes[1]}};

    for (int axis = FIRST_SPATIAL; axis < IMAGE_RANK; axis++) {
        int own = axis + rank - IMAGE_RANK;

        image.axes[axis] = own < FIRST_SPATIAL ? (struct range){0, 1} : region->axes[own];
    }
    return image;
}

/* The i below `count` for which start + i * step lies from 0 up to `limit`. */
static struct range steps_inside(int64_t start, int64_t step, int64_t count, int64_t limit)
{
    int64_t first = min_of(divide_up(max_of(-start, 0), step), count);
    int64_t end = min_of(divide_up(max_of(limit - start, 0), step), count);

    return (struct range){first, max_of(first, end)};
}

struct range window_taps(const struct window_axis *axis, int64_t output)
{
    return steps_inside(window_input(axis, output, 0), axis->dilation, axis->size, axis->input);
}

struct range window_outputs(const struct window_axis *axis, int64_t tap)
{
    return steps_inside(window_input(axis, 0, tap), axis->stride, axis->output, axis->input);
}

struct range window_interior(const struct window_axis *axis)
{
    int64_t first = window_outputs(axis, 0).first;

    return (struct range){first, max_of(first, window_outputs(axis, axis->size - 1).end)};
}

bool every_window_has_input(const struct window_geometry *geometry)
{
    for (const struct window_axis *axis = geometry->axes; axis < geometry->axes + MAX_SPATIAL;
         axis++)
        if (axis->dilation > axis->input || !range_size(window_taps(axis, 0)) ||
            !range_size(window_taps(axis, axis->output - 1)))
            return false;
    return true;
}
