/* The left-hand operand of a matrix unit: the inputs of a band of output pixels, in planes.
 *
 * A plane has a position for each pixel of the band, row after row, and each tap of the window
 * finds its inputs at one offset from those positions. So an input is copied once, however many
 * windows read it. The price is a few positions at the end of each row that stand for no pixel.
 * With a stride, taps that can share no input have separate phases of the plane.
 *
 * A matrix is an image of one row, with a window of one tap. */
#ifndef PRIMITIVES_GEMM_PLANES_H
#define PRIMITIVES_GEMM_PLANES_H

#include "cpu/matrix_unit.h"
#include "cpu/pack.h"
#include "primitives/window/geometry.h"

/* Tap t lies in phase t % phases, and (t / phases) * shift positions further on. */
struct plane_axis {
    int64_t taps, phases, shift;
    int64_t band;       /* its outputs */
    int64_t phase_step; /* in bytes */
};

struct planes {
    const struct matrix_unit *unit;
    struct window_geometry window;
    struct image source; /* its channels are those that one product reads */
    /* Where channels do not fill whole planes, the taps along a row count as more channels. */
    int64_t joined_taps;
    int64_t count, taps;

    /* These follow from the band. */
    struct plane_axis down, across;
    int64_t pitch;         /* the positions in a row */
    int64_t stride, bytes; /* of a plane, and of all */
    int64_t line_bytes;    /* of a padded copy of one row; 0 where the source is read in place */
    int64_t *tap_offsets;
    struct kernel pack, copy;
};

static inline bool has_dense_lines(const struct image *image)
{
    return image->stride[AXIS_WIDTH] == image->channels &&
           (image->channels == 1 || image->channel_stride == 1);
}

/* Leaves the band to be chosen. The window's depth has one tap and one output. */
struct planes planes_for(const struct matrix_unit *unit, const struct window_geometry *window,
                         const struct image *source);

/* The positions that a band has beyond its outputs, along one axis. */
static inline int64_t halo_of(const struct plane_axis *axis, int64_t phase)
{
    return (axis->taps - 1 - phase) / axis->phases * axis->shift;
}

/* Whether positions that stand for no pixel may lie between a band's rows. */
static inline bool has_gaps(const struct planes *planes)
{
    return planes->down.band > 1 && planes->pitch > planes->across.band;
}

/* For bands of about so many pixels. `planes` must not move afterwards. */
rvg_status planes_plan(struct kernel_set *set, struct planes *planes, int64_t pixels);

/* Some whole rows of one image, or a part of one row. */
struct plane_band {
    int64_t image, y, x, rows, columns;
    int64_t skipped, pixels; /* which of them are wanted */
};

/* As many of `pixels` as can be had at once. They are counted through all images. */
struct plane_band planes_band(const struct planes *planes, struct range pixels);

/* Of one of the band's pixels. */
static inline int64_t planes_position(const struct planes *planes, const struct plane_band *band,
                                      int64_t pixel)
{
    return pixel / band->columns * planes->pitch + pixel % band->columns;
}

struct plane_source {
    const char *first;                    /* channel, of the first image */
    const struct window_geometry *window; /* of this execution */
    uint8_t padding;
};

/* `scratch` has `bytes` for the planes, and then `line_bytes`. */
void planes_pack(const struct planes *planes, const struct plane_band *band,
                 const struct plane_source *source, char *scratch);

#endif
