/* The support table: which primitive computes in which type and direction, on which target. */
#ifndef BACKEND_DNNL_SUPPORT_TABLE_H
#define BACKEND_DNNL_SUPPORT_TABLE_H

#include "cpu/target.h"
#include "primitives/descriptor.h"

rvg_support support_of(const struct target *target, enum primitive_kind primitive, rvg_dtype dtype,
                       rvg_direction direction);

#endif
