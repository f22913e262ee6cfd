#ifndef PRIMITIVES_ELTWISE_H
#define PRIMITIVES_ELTWISE_H

#include "primitives/implementation.h"

/* Runs the post-ops in any strides. For a kind that has slots, result 0 is the source. */
extern const struct implementation eltwise_stream;

#endif
