/* What a windowed stage is asked to compute, and where its input is. */
#ifndef PRIMITIVES_WINDOW_ROWS_H
#define PRIMITIVES_WINDOW_ROWS_H

#include "primitives/chain.h"
#include "primitives/window/geometry.h"

/* Rows of one plane of the result. A plane is one depth of one image. */
struct slab {
    int64_t plane;
    struct range rows, channels;
    struct range pixels; /* of each row, where a sweep takes rows in pieces */
};

/* A slab's input, with contiguous channels: in its tensor, or in a ring that holds a few rows. */
struct input_rows {
    const char *base;
    int64_t origin;     /* bytes to the slab's first channel, at the window's first depth */
    int64_t tap_stride; /* to the window's next depth */
    int64_t row_stride, pixel_stride;
    int64_t ring; /* row y lies where row y % ring does */
};

/* The offset from `base` of a row's first pixel. */
static inline int64_t input_row(const struct input_rows *input, int64_t depth_tap, int64_t y)
{
    return input->origin + depth_tap * input->tap_stride +
           (y < input->ring ? y : y % input->ring) * input->row_stride;
}

/* The slab as a part of the result's pixels by its channels. */
static inline struct tile slab_tile(const struct window_geometry *geometry, const struct slab *slab)
{
    int64_t width = geometry->axes[AXIS_WIDTH].output;

    return (struct tile){
        (slab->plane * geometry->axes[AXIS_HEIGHT].output + slab->rows.first) * width,
        slab->channels.first, range_size(slab->rows) * width, range_size(slab->channels)};
}

/* The rows of a tensor, for a slab that begins at `channel` of `plane`. */
struct input_rows rows_in_tensor(const struct window_geometry *geometry, const struct arg *arg,
                                 const char *data, int64_t plane, int64_t channel);

#endif
