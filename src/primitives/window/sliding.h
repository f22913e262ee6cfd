/* The convolutions that are computed by sliding down an image, a few rows at a time. */
#ifndef PRIMITIVES_WINDOW_SLIDING_H
#define PRIMITIVES_WINDOW_SLIDING_H

#include "primitives/implementation.h"

/* Each group has one source channel. */
extern const struct implementation depthwise_convolution;

/* It has a second stage. */
extern const struct implementation staged_convolution;

#endif
