/* What the implementations of a convolution share. */
#ifndef PRIMITIVES_CONVOLUTION_CONVOLUTION_H
#define PRIMITIVES_CONVOLUTION_CONVOLUTION_H

#include "primitives/implementation.h"
#include "primitives/window/geometry.h"

/* The convolution itself, without any second stage. */
struct convolution {
    struct memory_desc result; /* its dims; with a stage, those of the inner chain */
    struct window_geometry window;
    struct image source;
    int64_t source_bytes;            /* of an element */
    int64_t groups, inputs, outputs; /* the channels are those of one group */
    int64_t pixels;                  /* of one image of the result */
};

/* Refuses weights that do not lead from the source to the result. */
rvg_status validate_weights(const struct convolution_params *params,
                            const struct memory_desc *source, const struct memory_desc *weights,
                            const struct memory_desc *result);

/* Of a valid descriptor. */
struct convolution convolution_of(const struct primitive_desc *desc);

double convolution_flops(const struct convolution *convolution);

/* Whether Winograd's method can compute the convolution, and would beat the direct one. */
bool winograd_is_cheaper(const struct target *target, const struct primitive_desc *desc);

extern const struct implementation winograd_convolution, planar_convolution, direct_convolution;

#endif
