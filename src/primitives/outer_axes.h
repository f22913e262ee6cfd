/* For a driver whose first arguments share their outer axes, and that works on one position of
 * those at a time. The extents are those of argument 0 in this execution. */
#ifndef PRIMITIVES_OUTER_AXES_H
#define PRIMITIVES_OUTER_AXES_H

#include "primitives/implementation.h"

/* The positions of all but the last `inner` axes. Null `extents` stand for the bounds. */
int64_t outer_positions(const struct primitive_desc *desc, int inner, const int64_t *extents);

/* Where one of them begins in each of the first `count` arguments. */
void outer_seek(const struct job *job, int inner, int64_t position, char **addresses, int count);

#endif
