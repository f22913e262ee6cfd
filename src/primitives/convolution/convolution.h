/* What the implementations of a convolution share. */
#ifndef PRIMITIVES_CONVOLUTION_CONVOLUTION_H
#define PRIMITIVES_CONVOLUTION_CONVOLUTION_H

#include "primitives/implementation.h"
#include "primitives/window/geometry.h"

struct convolution {
    struct memory_desc result;
    struct window_geometry window;
    struct image source;
    int64_t source_bytes;            /* of an element */
    int64_t groups, inputs, outputs; /* the channels are those of one group */
    int64_t pixels;                  /* of one image of the result */
    bool has_open_window;            /* only the extents tell which windows reach the padding */
};

/* Refuses weights that do not lead from the source to the result. */
rvg_status validate_weights(const struct convolution_params *params,
                            const struct memory_desc *source, const struct memory_desc *weights,
                            const struct memory_desc *result);

/* Of a valid descriptor. */
struct convolution convolution_of(const struct primitive_desc *desc);

double convolution_flops(const struct convolution *convolution);

/* The stride of axes that are walked as one, outermost first; false if they have none. */
bool merged_stride(const struct memory_desc *memory, int first, int end, int64_t *stride);

/* Whether each pixel reads one of the source's, and these are evenly spaced, in elements. */
bool convolution_is_matrix(const struct primitive_desc *desc, const struct convolution *c,
                           int64_t *pixel_stride);

/* Sets the plan's alignment. Regions begin at a panel of channels, or at a group if there are
 * several, and at multiples of so many rows and columns of pixels. */
void convolution_align(struct plan *plan, int64_t panel, int64_t rows, int64_t columns);

extern const struct implementation ime_convolution, winograd_convolution, planar_convolution,
    direct_convolution;

#endif
