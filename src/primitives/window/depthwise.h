/* The implementations that slide a depthwise kernel down an image, a few rows at a time. */
#ifndef PRIMITIVES_WINDOW_DEPTHWISE_H
#define PRIMITIVES_WINDOW_DEPTHWISE_H

#include "primitives/implementation.h"

extern const struct implementation depthwise_convolution, rectified_max_pooling;

#endif
