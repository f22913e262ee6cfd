/* Which elements of its arguments a primitive needs for a region of its result. */
#ifndef PRIMITIVES_DEPENDENCE_H
#define PRIMITIVES_DEPENDENCE_H

#include "primitives/implementation.h"

enum { WHOLE_AXIS = -1 };

/* Along one axis of an argument, position i on the result's `axis` needs the positions from
 * i / divisor * stride + low to i / divisor * stride + high, of which some may be padding. With
 * WHOLE_AXIS, every result needs all of them. A broadcast is an axis whose stride in memory is 0.
 */
struct dependence {
    int axis;
    int64_t divisor, stride, low, high;
};

/* Of a valid descriptor whose implementation has `run_region`. */
struct dependence dependence_of(const struct primitive_desc *desc, unsigned arg, int axis);

bool is_same_position(const struct dependence *d);

/* The axes along which a softmax, a normalisation or a reduction folds. Bit i is axis i. */
uint32_t folded_axes(const struct primitive_desc *desc);

/* Whether the driver can read this axis of this argument from a ring of rows; see `struct arg`. */
bool can_read_ring(const struct primitive_desc *desc, unsigned arg, int axis);

/* Along this axis of the result, a region begins at a multiple of this, and ends at one or at the
 * axis's end. An axis that cannot be cut gives its length. */
int64_t region_alignment(const struct plan *plan, int axis);

#endif
