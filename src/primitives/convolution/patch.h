/* The inputs of a band of output pixels, laid out so that a product can read every window at the
 * same offsets. That is the source itself, unless there is padding or the channels lie apart; then
 * it is a padded copy of as much as the band reads. */
#ifndef PRIMITIVES_CONVOLUTION_PATCH_H
#define PRIMITIVES_CONVOLUTION_PATCH_H

#include "cpu/pack.h"
#include "primitives/convolution/convolution.h"

enum { LEAST_BAND = 48 }; /* pixels: enough to repay a pass over the weights */

struct patch_axis {
    int64_t band; /* its outputs */
    /* In a copy, each tap has a piece of its own where windows would share too few inputs. */
    bool splits_taps;
    int64_t pitch;                 /* from one input to the next, in bytes */
    int64_t output_step, tap_step; /* likewise */
};

/* A band is some whole rows of one plane, or a part of one row. */
struct patch {
    const struct convolution *convolution;
    int64_t element_bytes;
    struct patch_axis axes[MAX_SPATIAL];
    int64_t copy_bytes; /* 0 where the source is read in place */
    int64_t segments;
    int64_t *segment_offsets, *pixel_offsets;
    bool copies_whole_lines; /* as one row, since their pixels are dense */
    struct kernel copy, fill;
};

/* Neither struct may move afterwards. */
rvg_status patch_plan(struct kernel_set *set, const struct convolution *convolution,
                      struct patch *patch);

/* Pixels of the result that lie in one band. */
struct band {
    int64_t image, first[MAX_SPATIAL], count[MAX_SPATIAL];
    int64_t pixels;
    const int64_t *pixel_offsets;
    const struct window_geometry *window; /* of this execution */
};

/* As many of `pixels` as can be had at once. They are counted through all images. */
struct band patch_band(const struct patch *patch, const struct window_geometry *window,
                       struct range pixels);

/* Returns what the offsets are added to. `source` is a group's first channel in the first image,
 * and `padding` is one element. */
const char *patch_read(const struct patch *patch, const struct band *band, const char *source,
                       const void *padding, char *copy);

#endif
