/* For a driver that works along the last axis of arguments which share all their other axes, of
 * which there is at least one. A *line* is the elements along that axis, and a *bundle* is up to
 * `width` lines that are neighbours along the axis before it. The extents are argument 0's. */
#ifndef PRIMITIVES_BUNDLES_H
#define PRIMITIVES_BUNDLES_H

#include "cpu/stream.h"
#include "primitives/implementation.h"

/* Null `extents` stand for the bounds. */
int64_t count_bundles(const struct primitive_desc *desc, int64_t width, const int64_t *extents);

/* Makes each line of a bundle a column, and each of the first `count` arguments a port. */
void bind_bundle(const struct job *job, int64_t width, int64_t bundle, int count,
                 struct short_stream_args *stream);

/* Calls a kernel for `turns` rows, of which each takes `steps` elements of the lines, and leaves
 * the first `count` ports and the rows at what remains. */
void advance_bundle(struct short_stream_args *stream, int count, const struct kernel *kernel,
                    int64_t turns, int64_t steps);

/* Adds the port that such a binding of an argument needs. Gives the bytes of a step along
 * its lines. */
int64_t add_bundle_port(struct expr *e, const struct memory_desc *memory);

#endif
