/* A matmul whose constant weights are 4- or 8-bit integers with scales. */
#ifndef PRIMITIVES_MATMUL_SCALED_H
#define PRIMITIVES_MATMUL_SCALED_H

#include "primitives/matmul/batches.h"
#include "primitives/scaled_weights.h"

rvg_status validate_scaled_product(const struct primitive_desc *desc);

/* What both implementations plan alike. */
rvg_status scaled_product_plan(struct plan *plan, struct scaled_weights *weights,
                               struct batches *batches);

/* The first computes in integers, and the second in f32. */
extern const struct implementation rounded_matmul, scaled_matmul;

#endif
