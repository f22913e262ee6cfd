/* The geometry of convolution and pooling, always on three spatial axes. */
#ifndef PRIMITIVES_WINDOW_GEOMETRY_H
#define PRIMITIVES_WINDOW_GEOMETRY_H

#include "base/util.h"
#include "primitives/region.h"

/* A tensor with fewer spatial axes gets leading ones of size 1. */
enum { AXIS_DEPTH, AXIS_HEIGHT, AXIS_WIDTH };

struct window_axis {
    int64_t input, output;
    int64_t size, stride, dilation, pad_begin, pad_end;
};

struct window_geometry {
    struct window_axis axes[MAX_SPATIAL];
    int64_t taps; /* the product of the sizes */
};

/* [N, C, spatial...] seen as [N, C, D, H, W], with strides in elements. It also fits weights. */
struct image {
    int64_t batch, channels, size[MAX_SPATIAL];
    int64_t batch_stride, channel_stride, stride[MAX_SPATIAL];
    int64_t ring; /* row y lies where row y % ring does */
};

/* Refuses a window that does not lead from the source's spatial dims to the result's, whether
 * rounded down or up. Checks the ranks and the batch, not the channels. After it, positions and
 * `taps` are at most a few times MAX_TENSOR_ELEMENTS. The source may be empty; the result not. */
rvg_status window_validate(const struct window *window, const struct memory_desc *source,
                           const struct memory_desc *result);

/* Of a valid window. */
struct window_geometry window_geometry(const struct window *window,
                                       const struct memory_desc *source,
                                       const struct memory_desc *result);

/* Whether a spatial axis is open. */
static inline bool is_open_image(const struct memory_desc *memory)
{
    return memory->open[2] || memory->open[3] || memory->open[4];
}

/* The spatial axes, as plan.followed_axes has them. */
enum { SPATIAL_AXES = ((1 << MAX_SPATIAL) - 1) << 2 };

/* With the inputs of one execution, so that padding begins where they end. The outputs stay at
 * their bounds, by which pixels are numbered. */
struct window_geometry present_window(struct window_geometry geometry,
                                      const struct memory_desc *source, const int64_t *extents);

struct image image_of(const struct memory_desc *memory);

/* Likewise, of an argument that may be a ring. */
struct image image_of_arg(const struct arg *arg);

/* In elements, from row 0. */
static inline int64_t image_row(const struct image *image, int64_t y)
{
    return (y < image->ring ? y : y % image->ring) * image->stride[AXIS_HEIGHT];
}

/* A region of [N, C, spatial...] as one of [N, C, D, H, W]. */
enum { FIRST_SPATIAL = 2, IMAGE_RANK = FIRST_SPATIAL + MAX_SPATIAL };
struct region image_region(const struct region *region, int rank);

/* How many inputs a window reaches over. */
static inline int64_t window_extent(const struct window_axis *axis)
{
    return (axis->size - 1) * axis->dilation + 1;
}

/* The input that a tap reads; it may lie in the padding. */
static inline int64_t window_input(const struct window_axis *axis, int64_t output, int64_t tap)
{
    return output * axis->stride + tap * axis->dilation - axis->pad_begin;
}

/* The taps of this output that read no padding. */
struct range window_taps(const struct window_axis *axis, int64_t output);

/* The outputs for which this tap reads no padding. */
struct range window_outputs(const struct window_axis *axis, int64_t tap);

/* The outputs for which no tap does. */
struct range window_interior(const struct window_axis *axis);

/* False if some window may read nothing but padding. */
bool every_window_has_input(const struct window_geometry *geometry);

#endif
