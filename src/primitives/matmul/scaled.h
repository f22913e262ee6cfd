/* A matmul whose constant weights are 4- or 8-bit integers with scales. They stay that small in
 * memory. */
#ifndef PRIMITIVES_MATMUL_SCALED_H
#define PRIMITIVES_MATMUL_SCALED_H

#include "cpu/weight_only.h"
#include "primitives/implementation.h"

rvg_status validate_scaled_weights(const struct primitive_desc *desc);

/* Asks for the weights, the scale and the zero as cpu/weight_only.h reads them, panel by panel. */
rvg_status pack_scaled_weights(struct plan *plan, int64_t chunk);

extern const struct implementation scaled_matmul;

#endif
